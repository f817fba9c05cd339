"""What each column of a table of cases means: rows to cases, and back."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.messages import as_messages
from workbench.messages.endings import ending_for
from workbench.records import Case, Message, Output, Span, as_record, digest
from workbench.spans.trees import as_tree
from workbench.tables import schema, turns
from workbench.tables.cells import json_or_text, parse_json
from workbench.tables.column_types import (
    DETAILS,
    FORMULA_ERRORS,
    READERS,
    Reader,
    answer_reader,
    field_reader,
)
from workbench.tables.extra_rows import refuse_extra_rows
from workbench.tables.grids import BOM, column_key, split_type
from workbench.tables.reader import Row, Table
from workbench.text.json_values import as_text
from workbench.text.names import name_key

_TYPES = schema.types("cases")
COLUMNS = tuple(name for name, type in _TYPES.items() if type != "any")
_OPENS_OBJECT = re.compile(r"\s*(\[\s*)?\{")
_OPENS_MESSAGE = re.compile(r"""\s*(\[\s*)?\{\s*['"]role['"]""")
_SPEAKERS = ("user", "assistant", "model")
_FAILED = ("agent_error", "error", "failed", "timeout")
_MAX_CACHED_CELLS = 1000
_NOT_IN_ID = ("output", "output_tool_calls", "output_details", schema.OUTLINE)
# What a spreadsheet saves for a phone number with its country code, for text such as "+ thanks",
# for Hindi and ₹ in a plain "CSV", and for Hindi that it opened as Western letters.
_CORRUPTED = re.compile(
    r"[1-9]([.,][0-9]{1,5})?E\+1[1-5]|#NAME\?|#ERROR!|(?=[ -@]*+\Z).*\?\? \?\?.*"
    r"|(?=[ -~]*+\Z)(.* )?\?\d.*|(?s:.*?(?:à[¤-µ].){3}.*)"
)


def _text_reader(type: schema.Type, cells: Collection[str]) -> Reader:
    """How a column of a CSV file or a spreadsheet gets its values."""
    if any(map(_CORRUPTED.fullmatch, cells)):
        return _refuse_corrupted
    if type in ("text", "answer") and not FORMULA_ERRORS.isdisjoint(cells):
        return _refuse_formula_error
    if type == "text":
        return str
    if type in READERS:
        return str.strip
    read = (answer_reader if type == "answer" else field_reader)(map(str.strip, cells))
    return lambda cell: read(cell.strip())


def _refuse_corrupted(cell: str) -> str:
    if _CORRUPTED.fullmatch(cell):
        raise InputError(
            f'is "{cell:.40}", which a spreadsheet saves in place of a long number, of text that '
            'starts like a formula, or of letters that only "CSV UTF-8" and XLSX can hold'
        )
    return cell


def _refuse_formula_error(cell: str) -> str:
    if cell in FORMULA_ERRORS:
        raise InputError(f'is "{cell}", which a spreadsheet saves for a formula that failed')
    return cell


def cases_from(table: Table, kind: schema.Kind = "cases") -> list[Case]:
    """Turn a table's rows into cases. The table's cells are converted in place."""
    # In a grid, a blank output is an empty reply. In a text table, a blank input is a mistake.
    has_replies = not {"output", "output:text"}.isdisjoint(table.columns)
    blank_is_empty = table.is_grid and not table.is_exact and has_replies
    needs_input = (
        table.is_text and "input:json" not in table.columns and "history:json" not in table.columns
    )
    _refuse_two_spellings(table)
    if table.is_grid:
        refuse_extra_rows(table)
    literal = {name for name, declared in map(split_type, table.columns) if declared}
    _read_columns(table, schema.types(kind))
    if kind == "cases":
        _read_calls_beside_outputs(table)
    for column in {"input", "output"} - literal if table.is_grid else ():
        if any("{" in cell for row in table.rows if type(cell := row.get(column)) is str):
            read = _reply_or_text if column == "output" else _messages_or_text
            _convert(table, column, _for_text(read))
    if blank_is_empty:
        _fill_empty_replies(table.rows)
    cases, places = [], dict[str, Row]()
    copies = Counter[str]()
    for row in table.rows:
        case = _case(row, table.folder, literal)
        if not case.id:
            content = _content_id(case, row)
            copies[content] += 1
            case.id = content if copies[content] == 1 else f"{content}-{copies[content]}"
        if (first := places.setdefault(case.id, row)) is not row:
            raise InputError(
                f'{row.where}: the id "{case.id}" is also that of {first.where}. Give each case '
                "its own id, or leave the column out."
            )
        cases.append(case)
    if needs_input and {"input", "history"} & set(table.columns):
        for case in cases:
            if not (case.messages or case.audio or "turns" in map(str.casefold, case.fields)):
                raise InputError(
                    f'{places[case.id].where} has no "input" or "history". '
                    "Fill it in, or remove the row."
                )
    return cases


def _read_calls_beside_outputs(table: Table) -> None:
    """Among recorded outputs, `tool_calls` holds their calls, as in a log or in `run.outputs`.

    It is a field where there are no outputs, or where `output_tool_calls` has their calls.
    """
    column = next(filter(_names_calls, table.columns), None)
    if column is None or not any("output" in row for row in table.rows):
        return
    if any("output_tool_calls" in row and not _has_failed(row) for row in table.rows):
        return
    advice = (
        'Beside "output" it holds the calls that were made. If it is something else, rename it, '
        f'as with columns={{"{column}": "case_tool_calls"}}.'
    )
    _convert(table, column, _for_text(lambda cell: cell if cell.strip() else None))
    _convert(table, column, READERS["calls"][0], advice)
    for row in table.rows:
        if calls := row.pop(column, None):
            row["output_tool_calls"] = calls


def _names_calls(column: str) -> bool:
    return name_key(column) == "tool_calls"


def _has_failed(cells: Mapping[str, Any]) -> bool:
    """Whether a row has a failure in place of a reply."""
    has_reply = cells.get("output") is not None or "output_details" in cells
    return not has_reply and bool(cells.get("error") or failure_in(cells))


def _fill_empty_replies(rows: list[Row]) -> None:
    """Among recorded replies a blank is an empty one, unless its row says that there was none."""
    if any("output" in row or "output_tool_calls" in row for row in rows):
        for row in rows:
            if not ("output" in row or failure_in(row) or row.get(schema.DAMAGED)):
                row["output"] = ""


def failure_in(cells: Mapping[str, Any], agent: str = "") -> str | None:
    """What a row says went wrong, in `error` or `status`, or in an agent's `NAME_error`."""
    named = {column_key(column): cell for column, cell in cells.items()}
    prefix = f"{column_key(agent)}_" if agent else ""
    status = as_text(named.get(f"{prefix}status")).strip().lower()
    return READERS["error"][0](named.get(f"{prefix}error")) or (
        f"Its status is {status}." if status in _FAILED else None
    )


def _refuse_two_spellings(table: Table) -> None:
    """Refuse a key that rows spell in different letter cases, which would make two fields."""
    first: dict[str, str] = {}
    for column in table.columns:
        other = first.setdefault(column.casefold(), column)
        if other != column and not any(other in row and column in row for row in table.rows):
            raise InputError(f'{table.name} has both "{other}" and "{column}". Spell them alike.')


def _read_columns(table: Table, types: Mapping[str, schema.Type]) -> None:
    """Turn cells into values in place, and take any `:text` or `:json` off the columns' names."""
    names = {}
    for column in table.columns:
        name, declared = split_type(column)
        names[column], type = name, types.get(name, "any")
        if declared:
            _convert(table, column, _for_text(parse_json) if declared == "json" else as_text)
        elif table.is_text:
            cells = {cell for row in table.rows if isinstance(cell := row.get(name), str)}
            if (read := _text_reader(type, cells)) is not str:
                advice = f'Mend it, or name the column "{name}:text" to keep its cells as they are.'
                _convert(table, column, _for_text(read), advice)
        elif name in COLUMNS and name not in ("input", "output"):
            _convert(table, column, _for_text(lambda cell: cell if cell.strip() else None))
        if type in READERS:
            read, form = READERS[type]
            _convert(table, column, read, f"Expected: {form}")
    table.rename(names)


def _for_text(read: Reader) -> Reader:
    return lambda cell: read(cell) if isinstance(cell, str) else cell


def _convert(table: Table, column: str, read: Reader, advice: str = "") -> None:
    known: dict[str, Any] = {}  # Most columns repeat a few cells.
    for row in table.rows:
        if column not in row:
            continue
        is_text = type(cell := row[column]) is str
        if is_text and cell in known:
            row[column] = known[cell]
            continue
        try:
            row[column] = value = read(cell)
        except InputError as error:
            raise InputError(f'{row.where}: "{column}" {error}. {advice}'.strip()) from None
        if value is None:
            del row[column]
        elif is_text and len(known) < _MAX_CACHED_CELLS and isinstance(value, str | int | float):
            known[cell] = value


def _json_in(cell: str) -> Any:
    """Parse a cell that holds objects as JSON or as Python prints them. Return others as is."""
    try:
        return json_or_text(cell.strip()) if _OPENS_OBJECT.match(cell) else cell
    except InputError:
        if _OPENS_MESSAGE.match(cell):
            raise
        return cell


def _messages_or_text(cell: str) -> Any:
    return value if _turns_in(value := _json_in(cell)) else cell


def _reply_or_text(cell: str) -> Any:
    value = _json_in(cell)
    return value if not isinstance(value, str) and turns.read_output(value, []) else cell


def _turns_in(value: Any) -> list[Message] | None:
    """Return the messages in a conversation, a message or its parts. None for other data."""
    if isinstance(value, str) or (isinstance(value, dict) and value.get("role") not in _SPEAKERS):
        return None
    typed = isinstance(value, list) and all(isinstance(p, dict) and "type" in p for p in value)
    return as_messages(value, speaker="user" if typed else None) if value else None


def find_conversation(table: Table) -> None:
    """With no input or history, a column such as `messages` that holds turns is the history."""
    if {"input", "history"} & {split_type(column)[0] for column in table.columns}:
        return
    for column in table.columns:
        if name_key(column) not in schema.aliases("conversations")["history"]:
            continue
        try:
            cells = [_for_text(_messages_or_text)(row.get(column)) for row in table.rows]
            conversations = [found for cell in cells if (found := _turns_in(cell))]
        except InputError as error:
            raise InputError(f'{table.name}: "{column}" {error}.') from None
        if any(each[-1]["role"] == "assistant" for each in conversations):
            raise InputError(
                f'{table.name}: "{column}" ends with the assistant\'s reply. To grade that, use '
                f'wb.load_conversations. To go on from it, pass columns={{"{column}": "history"}}.'
            )
        if conversations:
            table.rename({column: "history"})
            return


def _case(row: Row, folder: Path, literal: Collection[str]) -> Case:
    """Make a case from a row. The text of a `literal` column is never read as a message."""
    fields = dict(row)
    take = fields.pop
    messages, said, turns_given = take("history", []), take("input", None), None
    try:
        column = "input"
        if said is not None:
            turns_given = None if type(said) is str else _turns_in(said)
            asked = turns_given or [{"role": "user", "content": as_text(said)}]
            messages = _joined(messages, asked) if messages else asked
        column = "output"
        output = _output(fields, messages, "output" in literal)
    except InputError as error:
        raise InputError(
            f'{row.where}: "{column}" {str(error).removesuffix(".")}. If it is no message, name '
            f'the column "{column}:text".'
        ) from None
    if (outline := take(schema.OUTLINE, None)) and output:
        output = outlined(output, outline, row)
    if "spans" in fields and (spans := spans_in(fields["spans"])):
        if output:
            output.spans = spans
            del fields["spans"]
        else:  # A trace that failed.
            fields["spans"] = spans
    audio = take("audio", None)
    if audio is not None:
        audio = (folder / Path(audio).expanduser()).resolve()
        if not audio.is_file():
            raise InputError(
                f'{row.where}: there is no audio file {audio}. "audio" is a path from the '
                "table's own folder."
            )
    return Case(
        id=take("id", ""),
        messages=messages,
        expected=take("expected", None),
        criteria=take("criteria", None),
        key_points=take("key_points", None),
        expected_tool_calls=take("expected_tool_calls", None),
        output=output,
        audio=audio and str(audio),
        evaluators=take("evaluators", None),
        fields=fields,
        structured=(isinstance(said, (list, dict)) and not turns_given) or None,
    )


def outlined(output: Output, outline: Any, row: Row) -> Output:
    """Return a trace's output with its messages. A refusal names the row."""
    try:
        return turns.with_outline(output, outline)
    except InputError as error:
        raise InputError(f'{row.where}: "{schema.OUTLINE}" {error}.') from None


def spans_in(cell: Any) -> list[Span] | None:
    """Return a trace's spans. A column of that name that holds anything else stays a field."""
    with suppress(InputError):
        return as_tree(json_or_text(cell) if isinstance(cell, str) else cell)
    return None


def _joined(history: list[Message], said: list[Message]) -> list[Message]:
    """Append the input to the history, unless one already holds the other."""
    if len(said) == 1 and not said[0].get("content"):
        return history
    if len(said) == 1 and said[0].items() <= history[-1].items():
        return history
    return said if said[: len(history)] == history else history + said


def _output(cells: dict[str, Any], asked: list[Message], is_literal: bool) -> Output | None:
    """Take the cells that make up a recorded output."""
    if ("error" in cells or "output_tool_calls" in cells) and _has_failed(cells):
        cells.pop("output", None)
        return None  # Any calls before the error are no reply, and stay as a field.
    reply, calls = cells.pop("output", None), cells.pop("output_tool_calls", None)
    details = cells.pop("output_details", None)
    if reply is None and calls is None and details is None:
        return None
    reason = cells.get("finish_reason") or cells.get("stop_reason")
    if reason and (ending := ending_for(reason)) in ("cut_off", "filtered", "refused"):
        details = {"finish_reason": ending} | (details or {})
    may_be_message = bool(reply) and not (is_literal and isinstance(reply, str))
    if may_be_message and (said := turns.read_output(reply, asked)):
        return replace(said, tool_calls=calls or said.tool_calls, **(details or {}))
    if isinstance(reply, (list, dict)):
        details = {"data": reply} | (details or {})
    return Output(as_text(reply), calls or [], **(details or {}))


def _content_id(case: Case, row: Row) -> str:
    """A hash of the cells, the same whether a file's format keeps 31 as a number or as text."""
    cells = {
        name.casefold(): value if isinstance(value, list | dict) else as_text(value).strip()
        for name, value in row.items()
        if name not in _NOT_IN_ID and name not in ("input", "history") and value != ""
    }
    turns = [{k: v for k, v in each.items() if k != "failed"} for each in case.messages]
    return digest(turns, cells)[:12]


def row_of(case: Case) -> dict[str, Any]:
    """A case as cells, with a field that has one of our names as `case_<name>`."""
    history, said = case.messages, None
    if history and (len(history) == 1 or case.structured):
        last = history[-1].get("content")
        if isinstance(last, str) and history[-1] == {"role": "user", "content": last}:
            history, said = history[:-1], case.input_value
    output = as_record(case.output) if case.output else {}
    row = {
        "id": case.id,
        "input": said,
        "history": history or None,
        "expected": case.expected,
        "criteria": case.criteria,
        "key_points": case.key_points,
        "expected_tool_calls": case.expected_tool_calls,
        "output": output.get("text"),
        "output_tool_calls": output.get("tool_calls") or None,
        "output_details": {
            k: v for k, v in output.items() if k in DETAILS and (k, v) != ("messages", [])
        }
        or None,
        "audio": case.audio,
        "evaluators": case.evaluators,
    }
    fields = dict(case.fields)
    if case.output is None and "output_tool_calls" in fields and _has_failed(fields):
        row["output_tool_calls"] = fields.pop("output_tool_calls")
    elif case.output and any(map(_names_calls, fields)):  # So that the field stays one.
        row["output_tool_calls"] = output.get("tool_calls") or []
    row |= {f"case_{name}" if name in COLUMNS else name: v for name, v in fields.items()}
    return {name: value for name, value in row.items() if value is not None}


def columns_of(rows: list[dict[str, Any]]) -> list[str]:
    """Our columns in their usual order, and then the fields."""
    present = {name: None for row in rows for name in row}
    return [name for name in COLUMNS if name in present] + [n for n in present if n not in COLUMNS]


def survives_as_text(column: str, rows: list[dict[str, Any]]) -> bool:
    """Whether a column would come back the same from a CSV file or a spreadsheet."""
    values = [row[column] for row in rows if column in row]
    cells = [as_text(value) for value in values]
    if any(_CORRUPTED.fullmatch(c) or BOM in c or c.casefold() == column.casefold() for c in cells):
        return False
    if column in ("input", "output") and any(map(_OPENS_OBJECT.match, cells)):
        return False
    if column == "output":
        is_whole = len(values) == len(rows) and any(values) and not any(map(str.isspace, values))
        return is_whole and FORMULA_ERRORS.isdisjoint(cells)
    if column in ("input", "history") and not all(
        {"input", "history", "audio"} & row.keys() for row in rows
    ):
        return False
    if not all(cell.strip() for cell in cells):
        return False
    if (type := _TYPES.get(column, "any")) in READERS:
        return all(cell == cell.strip() for cell in cells)
    read = _text_reader(type, cells)
    try:
        return all(_same(read(cell), value) for cell, value in zip(cells, values, strict=True))
    except InputError:
        return False


def _same(read: Any, value: Any) -> bool:
    if isinstance(value, float):
        return bool(read == value == float(f"{value:.16g}"))  # XLSX is written to 16 digits.
    return bool(read == value) and isinstance(read, bool) == isinstance(value, bool)
