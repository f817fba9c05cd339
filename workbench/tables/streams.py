"""A table too large to hold as rows, read a part at a time."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import orjson

from workbench.errors import InputError
from workbench.tables import reader as tables
from workbench.tables.cells import decoder
from workbench.tables.grids import BOM, find_header, split_lines
from workbench.tables.reader import Table

WHOLE_UP_TO_BYTES = 8_000_000
MAX_BYTES = 4_000_000_000
PART_ROWS = 10_000
LINES = (".jsonl", ".ndjson", ".log")


def read_parts(path: Path, known: Collection[str], sheet: str | None = None) -> Iterator[Table]:
    """What `read_table` gives, with the columns as the file names them."""
    suffix = path.suffix.lower()
    size = path.stat().st_size if path.is_file() else 0
    streams = size > WHOLE_UP_TO_BYTES and suffix in (*LINES, *tables.DELIMITED)
    if not streams and not (size and suffix == ".log"):
        yield tables.read_file(path, known, sheet)
        return
    tables.refuse_sheet(sheet, path.name)
    if size > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of 4 GB. Split it into smaller files.")
    with tables.open_text(path) as file:
        yield from (_json_parts if suffix in LINES else _grid_parts)(file, path.name, known)


def _json_parts(file: Any, name: str, _known: Collection[str]) -> Iterator[Table]:
    values = (
        (n, line_value(line, name, n)) for n, line in enumerate(file, 1) if not line.isspace()
    )
    while part := list(islice(values, PART_ROWS)):
        yield tables.from_dicts(name, "line", part)


def line_value(line: str, name: str, number: int) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        try:
            return decoder.decode(line.removeprefix(BOM))  # It takes the NaN that loggers write.
        except (ValueError, RecursionError) as error:
            fault = error.msg.lower() if isinstance(error, json.JSONDecodeError) else "too large"
            raise InputError(f"{name} line {number} is not JSON ({fault}).") from None


def _grid_parts(file: Any, name: str, known: Collection[str]) -> Iterator[Table]:
    separator, rows = split_lines(file, name, known)
    grid = list(islice(rows, PART_ROWS))
    header = grid[find_header(grid, known) or 0]
    yield replace(tables.from_grid(name, grid, known), separator=separator)
    for done in count(PART_ROWS, PART_ROWS):
        if not (grid := list(islice(rows, PART_ROWS))):
            return
        yield replace(tables.under_header(name, header, grid, done), separator=separator)
