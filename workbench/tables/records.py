"""The records in a file that a program wrote, one at a time, reading on past damage."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import orjson

from workbench.errors import InputError
from workbench.tables.cells import decoder
from workbench.tables.grids import BOM, find_header, split_lines
from workbench.tables.reader import DELIMITED, open_text
from workbench.tables.streams import LINES, MAX_BYTES, line_value

READ_AHEAD = 2_000_000
"""A JSON value of up to so many characters is parsed whole."""
MAX_RECORD_LENGTH = 200_000_000
_BATCH = 500
_NOT_SPACE = re.compile(rf"[^\s,:{BOM}]")
_NO_VALUE = ("", "\\N")  # ClickHouse writes \N.


class Unreadable(NamedTuple):
    """Stands in the place of a record."""

    problem: str
    text: str = ""
    is_the_rest: bool = False
    """Nothing after it could be read either."""


def format_of(path: Path) -> str:
    """Return a file's suffix, or if it is compressed, the one before that."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_records(path: Path, lists: Collection[str], known: Collection[str]) -> Iterator[Any]:
    """Yield each line, item or row. A fault in the file is an `Unreadable`, and is not raised.

    A large JSON object comes as several, each with a part of its list whose key is in `lists`.
    `known` columns help to find a header. A file of another kind, such as XLSX, gives nothing.
    """
    suffix = format_of(path)
    if path.stat().st_size > MAX_BYTES and suffix in (".json", *LINES, *DELIMITED):
        raise InputError(f"{path.name} is over the limit of 4 GB. Split it into smaller files.")
    try:
        if suffix == ".parquet":
            yield from _parquet_records(path)
        elif suffix in (".json", *LINES, *DELIMITED):
            with open_text(path) as file:
                if suffix in DELIMITED:
                    yield from _grid_records(file, path.name, known)
                else:
                    yield from _json_records(file, path.name, lists, suffix in LINES)
    except InputError as error:
        yield Unreadable(str(error), is_the_rest=True)


def _json_records(file: TextIO, name: str, lists: Collection[str], is_lines: bool) -> Iterator[Any]:
    first = file.readline(READ_AHEAD)
    try:
        is_lines = isinstance(orjson.loads(first), dict)
    except ValueError:  # It may be a damaged line, or the start of a document.
        is_lines &= first.endswith("\n") and first.strip() not in "[{"
    if not is_lines:
        yield from _Documents(first, file, name, lists).records()
        return
    file.seek(0)
    # orjson reads UTF-8 itself, and a bad byte then spoils only its own line.
    source = file.buffer if file.encoding == "utf-8" else file
    line: Any
    for number, line in enumerate(
        iter(partial(source.readline, MAX_RECORD_LENGTH), source.read(0)), 1
    ):
        try:
            yield orjson.loads(line)
        except ValueError:
            yield from _odd_line(line, name, number)


def _odd_line(line: str | bytes, name: str, number: int) -> Iterator[Any]:
    text = line if isinstance(line, str) else line.decode(errors="replace")
    if isinstance(line, bytes) and text.encode() != line:
        yield Unreadable(f"{name} line {number} is not UTF-8 text.", text)
    elif not text.isspace():
        try:
            yield line_value(text, name, number)
        except InputError as error:
            yield Unreadable(str(error), text)


class _Documents:
    """JSON that may be too large to parse at once, or may be cut short."""

    def __init__(self, start: str, file: TextIO, name: str, lists: Collection[str]) -> None:
        self.text, self.at, self.file, self.name, self.lists = start, 0, file, name, lists
        self.lines_before = 0

    def records(self) -> Iterator[Any]:
        try:
            while self._next():
                yield from self._parts()
        except (ValueError, RecursionError) as error:
            if isinstance(error, InputError | UnicodeError):
                raise
            line = self.lines_before + getattr(error, "lineno", 1)
            problem = f"{self.name} is cut short, or is not JSON, from line {line}."
            yield Unreadable(problem, self.text[self.at :], is_the_rest=True)

    def _next(self) -> str:
        """Move to the next value or closing bracket, and return its first character."""
        while not (found := _NOT_SPACE.search(self.text, self.at)):
            if not self._read_more(READ_AHEAD):
                return ""
        self.at = found.start()
        return found[0]

    def _read_more(self, size: int) -> bool:
        if more := self.file.read(size):
            self.lines_before += self.text.count("\n", 0, self.at)
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def _value(self, longest: int) -> Any:
        while True:
            try:
                value, end = decoder.raw_decode(self.text, self.at)
                if end < len(self.text) or not self._read_more(1):  # A number may go on.
                    self.at = end
                    return value
            except json.JSONDecodeError:
                held = len(self.text) - self.at
                if held >= longest or not self._read_more(max(held, READ_AHEAD)):
                    raise

    def _parts(self) -> Iterator[Any]:
        """Yield a list's items, or any other value, which if it is large comes in parts."""
        if (opening := self._next()) == "[":
            self.at += 1
            while self._next() != "]":
                yield from self._parts()
            self.at += 1
            return
        try:
            whole = self._value(READ_AHEAD)
        except json.JSONDecodeError:
            if opening != "{":
                raise
            yield from self._object_parts()
        else:
            yield whole

    def _object_parts(self) -> Iterator[dict[str, Any]]:
        others, was_split = dict[str, Any](), False
        self.at += 1
        while self._next() != "}":
            key = str(self._value(READ_AHEAD))
            if self._next() == "[" and key in self.lists:
                was_split = True
                yield from (others | {key: [item]} for item in self._parts())
            else:
                others[key] = self._value(MAX_RECORD_LENGTH)
        self.at += 1
        if not was_split:
            yield others


def _grid_records(file: TextIO, name: str, known: Collection[str]) -> Iterator[Any]:
    rows = split_lines(file, name, known)[1]
    top: list[list[str]] = []
    fault = None
    try:
        top.extend(islice(rows, _BATCH))
    except InputError as error:  # The rows above it are still good.
        fault = error
    start = (find_header(top, known) or 0) + 1
    header = [cell.strip() for cell in top[start - 1]] if top else []
    for number, cells in enumerate(chain(top[start:], rows), start + 1):
        if cells == header or not any(map(str.strip, cells)):
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            problem = f"{name} row {number} has {len(cells)} cells, and not {len(header)}."
            yield Unreadable(problem, ",".join(cells))
        else:
            yield {k: v for k, v in zip(header, cells, strict=False) if v not in _NO_VALUE}
    if fault:
        raise fault


def _parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    def values(column: Any) -> list[Any]:
        if pa.types.is_timestamp(column.type):  # Far quicker as numbers.
            column = column.cast(pa.int64())
        cells = column.to_pylist()
        return [cell and dict(cell) for cell in cells] if pa.types.is_map(column.type) else cells

    try:
        with ParquetFile(path) as file:
            for batch in file.iter_batches(_BATCH, use_threads=False):
                named = zip(batch.schema.names, batch.columns, strict=True)
                filled = {name: values(each) for name, each in named if each.null_count < len(each)}
                for cells in zip(*filled.values(), strict=True):
                    yield dict(zip(filled, cells, strict=True))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} can't be read as Parquet ({error}).") from None
