"""Scripts: fixed conversations, in which each of the user's turns is a case."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.errors import InputError
from workbench.records import Case
from workbench.tables import schema
from workbench.tables.case_rows import cases_from, row_of
from workbench.tables.reader import Row, Table
from workbench.text.json_values import as_text
from workbench.text.names import find_name, name_key

SCRIPT_ID, TURN, TURNS = "script_id", "turn", "turns"
MAX_TURNS = 500
_OF_LAST_TURN = ("expected", "criteria", "key_points", "expected_tool_calls", "expected_state")
_FORM = '["Hello", {"input": "Cancel it", "expected": "..."}]'


def script_of(case: Case) -> str | None:
    """Return the name of the script in which this case is a turn, if it is one."""
    return script_named_in(case.fields)


def script_named_in(fields: Mapping[str, Any]) -> str | None:
    """`script_of`, from a case's fields."""
    name = fields.get(SCRIPT_ID)
    return None if name is None or fields.get(TURN) is None else as_text(name)


def scripts_in(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """Return each script's turns in order. Raises `InputError` if one is missing or doubled."""
    scripts: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        if (name := script_of(case)) is not None:
            scripts[name].append(case)
    for case in cases if scripts else ():
        if script_of(case) is None and as_text(case.fields.get(SCRIPT_ID)) in scripts:
            raise InputError(f'The case "{case.id}" is in a script, but has no "{TURN}".')
    for name, turns in scripts.items():
        numbers = [as_text(turn.fields.get(TURN)) for turn in turns]
        if {*numbers} != {str(number + 1) for number in range(len(turns))}:
            raise InputError(
                f'The script "{name}" has the turns {", ".join(numbers):.80}. '
                f'Expected each "{TURN}" from 1 on, once, since a turn needs all those before it.'
            )
        if len(turns) > MAX_TURNS:
            raise InputError(f'The script "{name}" has over {MAX_TURNS} turns. Split it.')
        turns.sort(key=lambda turn: int(as_text(turn.fields[TURN])))
    return dict(scripts)


def with_turns_as_cases(cases: list[Case], table: Table) -> list[Case]:
    """Replace each case that lists its `turns` with a case for each of them."""
    if (column := find_name(TURNS, table.columns)) is None:
        return cases
    whole = []
    for case, row in zip(cases, table.rows, strict=True):
        given = case.fields.get(column)
        has_input = bool(case.audio) or (case.messages and case.messages[-1]["role"] == "user")
        if isinstance(given, list) and has_input and any(map(_is_turn_object, given)):
            raise InputError(f'{row.where} has "input" beside its "{column}". Make it the first.')
        if given is None or has_input or case.output:
            whole.append(case)
        elif isinstance(given, list):
            whole += _turn_cases(case, column, row, table)
        elif isinstance(given, str):
            raise InputError(f'{row.where}: "{column}" is not a list. Expected: {_FORM}')
        else:
            whole.append(case)
    return whole


def _is_turn_object(given: Any) -> bool:
    return isinstance(given, dict) and find_name("input", given) is not None


def _turn_cases(case: Case, column: str, row: Row, table: Table) -> list[Case]:
    """A script's fields go to all its turns, its history to the first, its answer to the last."""
    shared = row_of(case)
    turns = [_as_cells(each, row, number) for number, each in enumerate(shared.pop(column), 1)]
    if not turns:
        raise InputError(f'{row.where}: "{column}" is empty. Expected: {_FORM}')
    for name in shared.keys() & {"history", *_OF_LAST_TURN}:
        turn = turns[0 if name == "history" else -1]
        if name in turn:
            raise InputError(f'{row.where} has "{name}" for its script and its turn. Keep one.')
        turn[name] = shared.pop(name)
    rows = []
    for number, turn in enumerate(turns, 1):
        own = {"id": f"{case.id}, turn {number}", SCRIPT_ID: case.id, TURN: number}
        cells = shared | own | {k: v for k, v in turn.items() if k not in (SCRIPT_ID, TURN)}
        if isinstance(shared.get("mocks"), dict) and isinstance(turn.get("mocks"), dict):
            cells["mocks"] = shared["mocks"] | turn["mocks"]
        rows.append(Row(cells, f"{row.where}, turn", number))
    columns = [*{name: None for each in rows for name in each}]
    return cases_from(Table(table.name, columns, rows, folder=table.folder))


def _as_cells(turn: Any, row: Row, number: int) -> dict[str, Any]:
    match turn:
        case str() | int() | float() if as_text(turn).strip():
            return {"input": as_text(turn)}
        case {"role": "user", "content": said, **rest}:
            turn = {"input": said, **rest}
    if isinstance(turn, dict):
        known = schema.known_names("cases")
        names = {k: key if (key := name_key(str(k))) in known else str(k) for k in turn}
        cells = {names[k]: v for k, v in turn.items() if v is not None}
        if cells.keys() & {"input", "audio"}:
            return cells
    raise InputError(
        f'{row.where}: turn {number} has no "input". A script has only what the user says, as in '
        f"{_FORM}. To grade a recorded conversation, use wb.load_conversations."
    )
