"""Calibrate's tests and saved outputs, rewritten in our columns."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from workbench.errors import InputError
from workbench.tables.case_rows import COLUMNS as OURS
from workbench.tables.reader import Row, Table
from workbench.text.json_values import as_text

COLUMNS = ("conversation_history", "agent_response")
_RENAMED = {
    "name": "id",
    "conversation_history": "history",
    "tool_calls": "expected_tool_calls",
    "agent_response": "output",
}
_ON, _OFF = {"true", "yes", "y", "1", ""}, {"false", "no", "n", "0"}


def translate(table: Table, evaluators: Collection[str] = ()) -> None:
    """Rewrite a table in place if it is one of Calibrate's. `evaluators` are its config's."""
    if _is_upload(table, evaluators):
        _translate_upload(table, evaluators)
    elif _is_test(table.rows[0]):
        table.rewrite(lambda row: [_flatten(row)])
    elif set(table.columns) == {"id", "input", "output", "arguments"} and not table.is_text:
        table.rewrite(lambda row: [_spread_arguments(row)])


def _spread_arguments(row: Row) -> dict[str, Any]:
    """A row of a `general` dataset, whose `arguments` holds each evaluator's variables."""
    given = row.get("arguments")
    if isinstance(given, dict) and all(isinstance(values, dict) for values in given.values()):
        for evaluator, values in row.pop("arguments").items():
            row.update(_variables(evaluator, values))
    return row


def _is_test(row: Row) -> bool:
    test = row.get("test_case", row)
    if not isinstance(test, dict):
        return False
    if isinstance(evaluation := test.get("evaluation"), dict):
        return "type" in evaluation and bool({"criteria", "tool_calls"} & evaluation.keys())
    return False


def _flatten(row: Row) -> dict[str, Any]:
    """A JSON test, with or without its saved output."""
    test: Any = row.get("test_case", row)
    evaluation = test.get("evaluation") if isinstance(test, dict) else None
    if not isinstance(evaluation, dict):
        raise InputError(f'{row.where} has no "evaluation", unlike the first test.')
    cells = {key: value for key, value in test.items() if key not in ("evaluation", "settings")}
    if isinstance(settings := test.get("settings"), dict):
        cells = settings | cells
    kind = cells["test_type"] = evaluation.get("type")
    if kind == "tool_call":
        if evaluation.get("tool_calls") is None:
            raise InputError(f'{row.where}: a tool_call test needs "tool_calls".')
        cells |= {"expected_tool_calls": evaluation["tool_calls"], "evaluators": ["tool_calls"]}
    elif kind in ("response", "conversation", "general"):
        cells |= _criteria(evaluation.get("criteria"), row.where)
    else:
        raise InputError(
            f'{row.where}: the evaluation type is "{kind}". Expected response, conversation, '
            "general or tool_call."
        )
    if isinstance(output := row.get("output"), dict):
        cells["output"] = output.get("response") or ""
        cells["output_tool_calls"] = output.get("tool_calls")
    return {key: value for key, value in cells.items() if value is not None}


def _criteria(criteria: Any, where: str) -> dict[str, Any]:
    if criteria and isinstance(criteria, str):
        return {"criteria": criteria, "evaluators": ["correctness"]}
    cells: dict[str, Any] = {"evaluators": []}
    entries: list[Any] = criteria if criteria and isinstance(criteria, list) else [None]
    for entry in entries:
        match entry:
            case {"name": str(name)} if isinstance(given := entry.get("arguments") or {}, dict):
                name = "correctness" if name == "default" else name
                cells["evaluators"].append(name)
                cells |= _variables(name, given)
            case _:
                raise InputError(
                    f'{where}: "criteria" must be text, or a list such as '
                    '[{"name": "tone", "arguments": {...}}].'
                )
    return cells


def _variables(evaluator: str, values: dict[str, Any]) -> dict[str, Any]:
    """The cells that hold one evaluator's variables."""
    cells = {f"{evaluator}/{name}": value for name, value in values.items()}
    if evaluator.casefold() == "correctness" and "criteria" in values:
        cells["criteria"] = values["criteria"]
    return cells


def _is_upload(table: Table, evaluators: Collection[str]) -> bool:
    columns = {column.casefold(): column for column in table.columns}
    if "conversation_history" in columns:
        return "history" not in columns
    if not {"name", "input"} <= columns.keys():
        return False
    others = columns.keys() - {"name", "input"}
    named = {name.casefold() for name in evaluators}
    if "correctness/criteria" in others or any(c.partition("/")[0] in named for c in others):
        return True
    # Anyone's table may have a name and an input, so all the other columns must be Calibrate's.
    telling = {column for column in others if "/" in column or column == "tool_calls"}
    return bool(telling) and all(_is_switch(table, columns[c]) for c in others - telling)


def _translate_upload(table: Table, configured: Collection[str]) -> None:
    """A bulk-upload CSV: a switch for each evaluator, and a column for each of its variables."""
    has_switches = "id" not in table.columns and "name" in map(str.casefold, table.columns)
    spelling = {name.casefold(): name for name in configured}
    renamed = {}
    for column in table.columns:
        evaluator, slash, variable = column.partition("/")
        ours = spelling.get(evaluator.casefold(), evaluator) + slash + variable
        renamed[column] = _RENAMED.get(column.casefold(), ours)
    table.rename({old: new for old, new in renamed.items() if new not in table.columns})
    named = [*configured, *(column.partition("/")[0] for column in table.columns if "/" in column)]
    others = [column for column in table.columns if "/" not in column and column not in OURS]
    switches = [c for c in others if c in named or (has_switches and _is_switch(table, c))]
    evaluators = list(dict.fromkeys(switches + named))
    stock = [column for column in table.columns if column.casefold() == "correctness/criteria"]
    for row in table.rows:
        if off := [name for name in switches if _is_off(row, name)]:
            row["evaluators"] = [name for name in evaluators if name not in off]
        for name in switches:
            row.pop(name, None)
        if stock and stock[0] in row:
            row.setdefault("criteria", row[stock[0]])
    table.columns = [column for column in table.columns if column not in switches]
    table.columns += [name for name in ("criteria", "evaluators") if name not in table.columns]


def _is_switch(table: Table, column: str) -> bool:
    words = {_word(row, column) for row in table.rows}
    return words != {""} and words <= _ON | _OFF


def _is_off(row: Row, column: str) -> bool:
    if _word(row, column) not in _ON | _OFF:
        raise InputError(
            f'{row.where}: "{column}" is "{row[column]}". It turns that evaluator on or off, so '
            "expected true or false."
        )
    return _word(row, column) in _OFF


def _word(row: Row, column: str) -> str:
    return as_text(row.get(column)).strip().lower()
