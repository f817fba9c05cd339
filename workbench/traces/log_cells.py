"""What a log's cells mean: conversations, numbers, errors and times, however they were saved."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd

from workbench.errors import InputError
from workbench.messages.endings import ending_for
from workbench.tables import schema
from workbench.tables.cells import as_text
from workbench.tables.column_types import READERS, measure_reader, reader_for
from workbench.tables.reader import Table
from workbench.traces.columns import OURS, Columns
from workbench.traces.conversations import SAID, may_hold_messages, settle, unfinished_error

_TYPES = schema.types("logs")
_NUMBERS = {name for name, type in _TYPES.items() if type in ("number", "count")}


def settle_rows(table: Table, names: dict[str, str]) -> None:
    """Give each row that holds messages its last message and its reply, or else its error."""
    theirs = {ours: f"our {ours}" for ours in SAID} | {new: old for old, new in names.items()}
    history, said, reply, error = (theirs[n] for n in ("history", "input", "output", "error"))
    ending = theirs.get("finish_reason", theirs.get("stop_reason", ""))
    has_changed = False
    for row in table.rows:
        if history in row or may_hold_messages(row.get(said)) or may_hold_messages(row.get(reply)):
            try:
                settled = settle({ours: row.get(theirs[ours]) for ours in SAID})
            except InputError as fault:
                raise InputError(f"{row.where}: the conversation {fault}.") from None
            row.update({theirs[ours]: settled.get(ours) for ours in SAID})
            has_changed = True
        if ending in row and (how := ending_for(row[ending])) in ("cut_off", "filtered"):
            row[error] = READERS["error"][0](row.get(error)) or unfinished_error(how, row[ending])
            has_changed = True
    if has_changed:
        names |= {theirs[ours]: ours for ours in SAID}


def read_text_columns(columns: Columns, where: Callable[[int], str], decimal_comma: bool) -> None:
    """In a grid every cell is text, and a blank is all that can be said for an empty reply."""
    for name in columns.cells.keys() - {*OURS, "at:clock"} | columns.cells.keys() & _NUMBERS:
        cells = columns.filled(name)
        texts = {cell: cell.strip() for cell in set(cells) if isinstance(cell, str)}
        if name in _NUMBERS:
            # A count has no decimals, so its points and commas can only part thousands.
            read = measure_reader(texts.values(), decimal_comma and _TYPES[name] == "number")
        else:
            read = reader_for(texts.values(), lists=False)
        try:
            values = {cell: read(text) for cell, text in texts.items()}
        except InputError as error:
            raise InputError(f'{where(0)} or later: "{name}" {error}.') from None
        cells[:] = [values.get(cell, cell) for cell in cells]
    columns.cells["output"] = [cell or "" for cell in columns.filled("output")]


def time_cells(columns: Columns) -> list[Any]:
    cells = columns.filled("at")
    if "at:clock" in columns.cells:
        clocks = columns.filled("at:clock")
        cells = [f"{d} {c}" if d and c else d for d, c in zip(cells, clocks, strict=True)]
    for name in ("at", "at:clock"):
        columns.cells.pop(name, None)
    return cells


def tidy(columns: Columns, where: Callable[[int], str]) -> None:
    cells = columns.cells
    for name in {*_NUMBERS, "error"} & cells.keys():
        cells[name] = _read(columns.filled(name), name, where)
    if "latency_ms" in cells and "latency_s" not in cells:
        cells["latency_s"] = [ms and ms / 1000 for ms in cells.pop("latency_ms")]
    for name in {"id", "input", "output"} & cells.keys():
        cells[name] = [c if c is None or type(c) is str else as_text(c) for c in cells[name]]
    if "error" in cells:
        replies = columns.filled("output")
        for place in (place for place, error in enumerate(cells["error"]) if error):
            replies[place] = replies[place] or None


def without_failed_replies(traces: pd.DataFrame) -> pd.DataFrame:
    """A request that met an error has no reply to grade, whatever its user was shown."""
    if "error" in traces:
        failed = traces["error"].notna()
        for name in {"output", "output_tool_calls"} & {*traces}:
            traces[name] = traces[name].where(~failed, None)
    return traces


def _read(cells: list[Any], name: str, where: Callable[[int], str]) -> list[Any]:
    (read, form), values = READERS[_TYPES[name]], []
    try:
        for cell in cells:
            values.append(read(cell))
    except InputError as error:
        raise InputError(f'{where(len(values))}: "{name}" {error}. Expected {form}.') from None
    return values
