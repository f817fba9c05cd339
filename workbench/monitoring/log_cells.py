"""What a log's cells mean: conversations, numbers, errors and times, however they were saved."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from workbench.errors import InputError
from workbench.files.cells import as_text, json_or_text
from workbench.files.column_types import NO_NUMBER, plain_numbers, reader_for
from workbench.files.tables import Table
from workbench.monitoring.columns import MEASURES, OURS, Columns
from workbench.monitoring.conversations import settle

_SAID = ("input", "output", "history", "output_tool_calls")
_NUMBERS = {*MEASURES, "latency_ms"}
_NOTHING = {"", "none", "null", "nan", "na", "n/a", "-"}
_NO_ERROR = {*_NOTHING, "false", "0", "0.0", "no", "{}", "[]", "ok", "success"}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. ]\d\d\d?)*[,. ]\d{3}")


def settle_rows(table: Table, names: dict[str, str]) -> None:
    """Give each row that has a conversation its last message and its reply."""
    theirs = {ours: f"our {ours}" for ours in _SAID} | {new: old for old, new in names.items()}
    names |= {theirs[ours]: ours for ours in _SAID}
    for row in table.rows:
        if theirs["history"] in row:
            try:
                settled = settle({ours: row.get(theirs[ours]) for ours in _SAID})
            except InputError as error:
                raise InputError(f"{row.where}: the conversation {error}.") from None
            row.update({theirs[ours]: settled.get(ours) for ours in _SAID})


def read_text_columns(columns: Columns, where: Callable[[int], str], decimal_comma: bool) -> None:
    """In a grid every cell is text, and a blank is all that can be said for an empty reply."""
    for name in columns.cells.keys() - {*OURS, "at:clock"} | columns.cells.keys() & _NUMBERS:
        cells = columns.filled(name)
        texts = {cell: cell.strip() for cell in set(cells) if isinstance(cell, str)}
        if name in _NUMBERS:
            marked = {text for text in texts.values() if "," in text or not text.isascii()}
            spelt = plain_numbers(marked, decimal_comma)
            values = {cell: spelt.get(text, text) for cell, text in texts.items()}
        else:
            read = reader_for(texts.values())
            read = str if read is json_or_text else read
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
    for name in _NUMBERS & cells.keys():
        cells[name] = _numbers(columns.filled(name), name, where)
    if "latency_ms" in cells and "latency_s" not in cells:
        cells["latency_s"] = [ms and ms / 1000 for ms in cells.pop("latency_ms")]
    for name in {"id", "input", "output", "error"} & cells.keys():
        cells[name] = [c if c is None or type(c) is str else as_text(c) for c in cells[name]]
    if "error" in cells:
        errors = [e if e and e.strip().lower() not in _NO_ERROR else None for e in cells["error"]]
        cells["error"], replies = errors, columns.filled("output")
        for place in (place for place, error in enumerate(errors) if error):
            replies[place] = replies[place] or None


def without_failed_replies(traces: pd.DataFrame) -> pd.DataFrame:
    """A request that met an error has no reply to grade, whatever its user was shown."""
    if "error" in traces:
        failed = traces["error"].notna()
        for name in {"output", "output_tool_calls"} & {*traces}:
            traces[name] = traces[name].where(~failed, None)
    return traces


def _numbers(cells: list[Any], name: str, where: Callable[[int], str]) -> list[Any]:
    numbers: list[Any] = []
    for cell in cells:
        try:
            numbers.append(_number(cell, "tokens" in name))
        except (ValueError, OverflowError):
            raise InputError(
                f'{where(len(numbers))}: "{name}" is "{cell!s:.40}". Expected a plain number, '
                "like 1250 or 1.25."
            ) from None
    return numbers


def _number(cell: Any, is_count: bool) -> float | None:
    if isinstance(cell, str):
        if (cell := cell.strip()).lower() in _NOTHING or cell in NO_NUMBER:
            return None
        if is_count and _GROUPED.fullmatch(cell):
            cell = re.sub(r"\D", "", cell)
        elif "," in cell and not _GROUPED.fullmatch(cell):
            cell = cell.replace(",", ".")
    if cell is None or not math.isfinite(number := float(cell)):
        return None
    return int(number) if is_count else number
