"""What each column of a table of cases means: rows to cases, and back."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.files import turns
from workbench.files.cells import as_path, as_text, json_or_text, parse_json
from workbench.files.column_types import reader_for
from workbench.files.grids import BOM, split_type
from workbench.files.tables import Row, Table
from workbench.records import Case, Output, as_record, digest

COLUMNS = (
    "id",
    "input",
    "history",
    "expected",
    "criteria",
    "key_points",
    "expected_tool_calls",
    "output",
    "output_tool_calls",
    "output_details",
    "audio",
    "evaluators",
)
_DETAILS = (
    *("data", "messages", "ended", "latency_s"),
    *("input_tokens", "output_tokens", "cost", "measures", "steps"),
)
PROSE = ("input", "output")
_NOT_IN_ID = ("output", "output_tool_calls", "output_details")
# What a spreadsheet saves for a phone number with its country code, for text such as "+ thanks",
# and for Hindi in a plain "CSV".
_SPOILT = re.compile(r"[1-9]([.,][0-9]{1,5})?E\+1[1-5]|#NAME\?|#ERROR!|(?=[ -@]*+\Z).*\?\? \?\?.*")
_TOTALS = re.compile(r"\s*((grand )?totals?|कुल( योग)?):?\s*", re.I)
_A_SUM = re.compile(r"[\d\s.,%₹$-]+")

Reader = Callable[[Any], Any]


def _names(value: Any) -> list[str]:
    value = json_or_text(value) if isinstance(value, str) else value
    names = re.split(r"[,;\n]", value) if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"is {value!r:.40}")
    return [name.strip() for name in names if name.strip()]


def _details(value: Any) -> dict[str, Any]:
    value = parse_json(value) if isinstance(value, str) else value
    if not isinstance(value, dict) or value.keys() - set(_DETAILS):
        raise InputError(f"is {value!r:.40}")
    return value


def _criteria(value: Any) -> str:
    return "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


# How each column is checked and tidied, and the form to show when that fails.
_MEANINGS: dict[str, tuple[Reader, str]] = {
    "id": (lambda value: as_text(value).strip(), ""),
    "criteria": (_criteria, ""),
    "audio": (as_path, ""),
    "history": (turns.read_history, turns.HISTORY_FORM),
    "expected_tool_calls": (turns.read_expected_calls, turns.CALLS_FORM),
    "output_tool_calls": (turns.read_output_calls, turns.CALLS_FORM),
    "output_details": (_details, f"an object with any of {', '.join(_DETAILS)}"),
    "evaluators": (_names, "names, with commas between them"),
}


def _text_reader(column: str, cells: list[str], prose: Sequence[str] = PROSE) -> Reader:
    """How a column of a CSV file or a spreadsheet gets its values."""
    if any(map(_SPOILT.fullmatch, cells)):
        return _unspoilt
    if column in prose:
        return str
    if column in _MEANINGS:
        return str.strip
    read = json_or_text if column in COLUMNS else reader_for(map(str.strip, cells))
    return lambda cell: read(cell.strip())


def _unspoilt(cell: str) -> str:
    if _SPOILT.fullmatch(cell):
        raise InputError(
            f'is "{cell:.40}", which a spreadsheet saves in place of a long number, of text that '
            'starts like a formula, or of letters that only "CSV UTF-8" and XLSX can hold'
        )
    return cell


def cases_from(table: Table, prose: Sequence[str] = PROSE) -> list[Case]:
    """In a grid, the `prose` columns stay text, even a cell such as "[noise] 007"."""
    # In a grid, blank is all that can be said for an empty reply or a forgotten input.
    blank_is_empty = table.is_text and "output" in table.columns
    needs_input = (
        table.is_text and "input:json" not in table.columns and "history:json" not in table.columns
    )
    _refuse_respelt(table)
    if table.is_text and len(table.rows) > 2 and _is_totals(table.rows[-1]):
        raise InputError(f"{table.rows[-1].where} is a row of totals, not a case. Remove it.")
    _read_columns(table, prose)
    blank_is_empty &= any("output" in row or "output_tool_calls" in row for row in table.rows)
    cases, places = [], dict[str, Row]()
    copies = Counter[str]()
    for row in table.rows:
        if blank_is_empty:
            row.setdefault("output", "")
        case = _case(row, table.folder)
        if not case.id:
            copies[content := _content_id(case, row)] += 1
            case.id = content if copies[content] == 1 else f"{content}-{copies[content]}"
        if (first := places.setdefault(case.id, row)) is not row:
            raise InputError(
                f'{row.where}: the id "{case.id}" is also that of {first.where}. Give each case '
                "its own id, or leave the column out."
            )
        cases.append(case)
    if needs_input and {"input", "history"} & set(table.columns):
        for case in cases:
            if not case.messages and not case.audio:
                raise InputError(
                    f'{places[case.id].where} has no "input" or "history". '
                    "Fill it in, or remove the row."
                )
    return cases


def _refuse_respelt(table: Table) -> None:
    """Each row of a JSON file spells its own keys, and a field in two spellings would be two."""
    first: dict[str, str] = {}
    for column in table.columns:
        other = first.setdefault(column.casefold(), column)
        if other != column and not any(other in row and column in row for row in table.rows):
            raise InputError(f'{table.name} has both "{other}" and "{column}". Spell them alike.')


def _is_totals(row: Row) -> bool:
    label, *sums = map(as_text, row.values())
    return bool(sums and _TOTALS.fullmatch(label) and all(map(_A_SUM.fullmatch, sums)))


def _read_columns(table: Table, prose: Sequence[str]) -> None:
    """Turn cells into values in place, and take any `:text` or `:json` off the columns' names."""
    names = {}
    for column in table.columns:
        name, declared = split_type(column)
        names[column] = name
        if declared:
            _convert(table, column, _for_text(parse_json) if declared == "json" else as_text)
        elif table.is_text:
            cells = [cell for row in table.rows if isinstance(cell := row.get(name), str)]
            read = _text_reader(name, cells, prose)
            advice = f'Mend it, or name the column "{name}:text" to keep its cells as they are.'
            _convert(table, column, _for_text(read), advice)
        elif name in COLUMNS and name not in ("input", "output"):
            _convert(table, column, _for_text(lambda cell: cell if cell.strip() else None))
        if name in _MEANINGS:
            read, form = _MEANINGS[name]
            _convert(table, column, read, f"Expected: {form}")
    table.rename(names)


def _for_text(read: Reader) -> Reader:
    return lambda cell: read(cell) if isinstance(cell, str) else cell


def _convert(table: Table, column: str, read: Reader, advice: str = "") -> None:
    for row in table.rows:
        if column in row:
            try:
                row[column] = value = read(row[column])
            except InputError as error:
                raise InputError(f'{row.where}: "{column}" {error}. {advice}'.strip()) from None
            if value is None:
                del row[column]


def _case(row: Row, folder: Path) -> Case:
    fields = dict(row)
    take = fields.pop
    messages = take("history", [])
    if (said := take("input", None)) is not None:
        messages = _with_input(messages, said, row)
    audio = take("audio", None)
    if audio is not None and not (audio := (folder / Path(audio).expanduser()).resolve()).is_file():
        raise InputError(
            f'{row.where}: there is no audio file {audio}. "audio" is a path from the table\'s '
            "own folder."
        )
    return Case(
        id=take("id", ""),
        messages=messages,
        expected=take("expected", None),
        criteria=take("criteria", None),
        key_points=take("key_points", None),
        expected_tool_calls=take("expected_tool_calls", None),
        output=_output(
            take("output", None), take("output_tool_calls", None), take("output_details", None)
        ),
        audio=audio and str(audio),
        evaluators=take("evaluators", None),
        fields=fields,
    )


def _with_input(history: list[Any], said: Any, row: Row) -> list[Any]:
    """`input` is the turn that follows any history, unless the history already ends with it."""
    if isinstance(said, list) and said and all(isinstance(t, dict) and "role" in t for t in said):
        raise InputError(
            f'{row.where}: "input" holds a conversation. '
            'Load it with columns={"input": "history"}.'
        )
    turn = {"role": "user", "content": as_text(said)}
    if history and (not turn["content"] or turn.items() <= history[-1].items()):
        return history
    return [*history, turn]


def _output(reply: Any, calls: Any, details: Any) -> Output | None:
    if reply is None and calls is None and details is None:
        return None
    if isinstance(reply, list | dict):
        details = {"data": reply} | (details or {})
    return Output(as_text(reply), calls or [], **(details or {}))


def _content_id(case: Case, row: Row) -> str:
    """A hash of the cells, the same whether a file's format keeps 31 as a number or as text."""
    cells = {
        name.casefold(): value if isinstance(value, list | dict) else as_text(value).strip()
        for name, value in row.items()
        if name not in _NOT_IN_ID and name not in ("input", "history") and value != ""
    }
    return digest(case.messages, cells)[:12]


def row_of(case: Case) -> dict[str, Any]:
    """A case as cells, with a field that has one of our names as `case_<name>`."""
    messages = case.messages
    said = messages[0].get("content") if len(messages) == 1 else None
    is_single = isinstance(said, str) and messages[0] == {"role": "user", "content": said}
    output = as_record(case.output) if case.output else {}
    row = {
        "id": case.id,
        "input": said if is_single else None,
        "history": None if is_single else messages or None,
        "expected": case.expected,
        "criteria": case.criteria,
        "key_points": case.key_points,
        "expected_tool_calls": case.expected_tool_calls,
        "output": output.get("text"),
        "output_tool_calls": output.get("tool_calls") or None,
        "output_details": {
            k: v for k, v in output.items() if k in _DETAILS and (k, v) != ("messages", [])
        }
        or None,
        "audio": case.audio,
        "evaluators": case.evaluators,
    }
    row |= {f"case_{name}" if name in COLUMNS else name: v for name, v in case.fields.items()}
    return {name: value for name, value in row.items() if value is not None}


def columns_of(rows: list[dict[str, Any]]) -> list[str]:
    """Our columns in their usual order, and then the fields."""
    present = {name: None for row in rows for name in row}
    return [name for name in COLUMNS if name in present] + [n for n in present if n not in COLUMNS]


def survives_as_text(column: str, rows: list[dict[str, Any]]) -> bool:
    """Whether a column would come back the same from a CSV file or a spreadsheet."""
    values = [row[column] for row in rows if column in row]
    cells = [as_text(value) for value in values]
    if any(_SPOILT.fullmatch(c) or BOM in c or c.casefold() == column.casefold() for c in cells):
        return False
    if column == "output":
        return len(values) == len(rows) and all(not v.isspace() for v in values) and any(values)
    if column in ("input", "history") and not all(
        {"input", "history", "audio"} & row.keys() for row in rows
    ):
        return False
    if not all(cell.strip() for cell in cells):
        return False
    if column in _MEANINGS:
        return all(cell == cell.strip() for cell in cells)
    read = _text_reader(column, cells)
    try:
        return all(_same(read(cell), value) for cell, value in zip(cells, values, strict=True))
    except InputError:
        return False


def _same(read: Any, value: Any) -> bool:
    if isinstance(value, float):
        return bool(read == value == float(f"{value:.16g}"))  # XLSX is written to 16 digits.
    return bool(read == value) and isinstance(read, bool) == isinstance(value, bool)
