"""Calibrate's tests and saved outputs, rewritten in our columns."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError
from workbench.files.cells import as_text
from workbench.files.tables import Row, Table

COLUMNS = ("conversation_history", "agent_response")
_RENAMED = {
    "name": "id",
    "conversation_history": "history",
    "tool_calls": "expected_tool_calls",
    "agent_response": "output",
}
_ON, _OFF = {"true", "yes", "y", "1", ""}, {"false", "no", "n", "0"}


def translate(table: Table) -> None:
    """Rewrite a table in place if it is one of Calibrate's."""
    if _is_upload(table):
        _translate_upload(table)
    elif any(map(_is_test, table.rows[:1])):
        table.rows = [Row(_flatten(row), row.source, row.number) for row in table.rows]
        table.columns = list({column: None for row in table.rows for column in row})


def _is_test(row: Row) -> bool:
    test = row.get("test_case", row)
    if not isinstance(test, dict):
        return False
    if isinstance(evaluation := test.get("evaluation"), dict):
        return "type" in evaluation and bool({"criteria", "tool_calls"} & evaluation.keys())
    return False


def _flatten(row: Row) -> dict[str, Any]:
    """A JSON test, with or without its saved output."""
    test = row.get("test_case", row)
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
    for entry in criteria if criteria and isinstance(criteria, list) else [None]:
        match entry:
            case {"name": str(name)} if isinstance(given := entry.get("arguments") or {}, dict):
                name = "correctness" if name == "default" else name
                cells["evaluators"].append(name)
                cells |= variables(name, given)
            case _:
                raise InputError(
                    f'{where}: "criteria" must be text, or a list such as '
                    '[{"name": "tone", "arguments": {...}}].'
                )
    return cells


def variables(evaluator: str, values: dict[str, Any]) -> dict[str, Any]:
    """The cells that hold one evaluator's variables."""
    cells = {f"{evaluator}/{name}": value for name, value in values.items()}
    if evaluator.casefold() == "correctness" and "criteria" in values:
        cells["criteria"] = values["criteria"]
    return cells


def _is_upload(table: Table) -> bool:
    columns = {column.casefold() for column in table.columns}
    if "conversation_history" in columns:
        return "history" not in columns
    telling = any("/" in column for column in columns) or (
        "tool_calls" in columns and not {"output", "expected_tool_calls"} & columns
    )
    return telling and {"name", "input"} <= columns and not {"id", "evaluators"} & columns


def _translate_upload(table: Table) -> None:
    """A bulk-upload CSV: a switch for each evaluator, and a column for each of its variables."""
    renamed = {name: _RENAMED.get(name.casefold(), name) for name in table.columns}
    table.rename({old: new for old, new in renamed.items() if new not in table.columns})
    with_variables = [column.rpartition("/")[0] for column in table.columns if "/" in column]
    switches = [
        column
        for column in table.columns
        if column in with_variables or (column not in _NO_SWITCH and _is_switch(table, column))
    ]
    evaluators = list(dict.fromkeys(switches + with_variables))
    stock = [column for column in table.columns if column.casefold() == "correctness/criteria"]
    for row in table.rows:
        off = [name for name in switches if _is_off(row, name)]
        for name in switches:
            row.pop(name, None)
        if off:
            row["evaluators"] = [name for name in evaluators if name not in off]
        if stock and stock[0] in row:
            row.setdefault("criteria", row[stock[0]])
    table.columns = [column for column in table.columns if column not in switches]
    table.columns += [name for name in ("criteria", "evaluators") if name not in table.columns]


_NO_SWITCH = {"id", "input", "history", "output", "expected", "criteria", "expected_tool_calls"}


def _is_switch(table: Table, column: str) -> bool:
    is_calibrates = table.is_text and "id" in table.columns and "/" not in column
    return is_calibrates and all(_word(row, column) in _ON | _OFF for row in table.rows)


def _is_off(row: Row, column: str) -> bool:
    if _word(row, column) not in _ON | _OFF:
        raise InputError(
            f'{row.where}: "{column}" is "{row[column]}". It turns that evaluator on or off, so '
            "expected true or false."
        )
    return _word(row, column) in _OFF


def _word(row: Row, column: str) -> str:
    return as_text(row.get(column)).strip().lower()
