"""Grids of text cells, reading one from CSV, and finding the header in one."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TextIO

from workbench.errors import InputError
from workbench.tables.cells import unguard_formula
from workbench.text.names import name_key

Grid = list[list[str]]

BOM = "\ufeff"
"""Files that were joined have one where each began."""
MAX_CELLS = 50_000_000
_HEADER_WITHIN = 30  # Filled rows from the top.
_ONE_COLUMN = "\x1f"
_LONGEST_CELL = 2**31 - 1
_FENCE = "```"
_RULE = re.compile(r" *:?---+:? *")


def split_type(column: str) -> tuple[str, str]:
    """A column's name, and the `text` or `json` that it may declare after a colon."""
    name, _, kind = column.rpartition(":")
    kind = kind.strip().lower()
    return (name.strip(), kind) if name and kind in ("text", "json") else (column, "")


def column_key(column: str) -> str:
    """A column's name without its letter case, spacing and declared type."""
    return name_key(split_type(column)[0])


def part_name(column: str, number: int) -> str:
    """Name one of the columns across which text too long for a spreadsheet's cell is split."""
    return f"{column} (part {number})" if number > 1 else column


def with_keys(columns: Collection[str]) -> set[str]:
    """Return the names and their keys, to tell code that wants `district` about "District"."""
    return {*columns, *map(column_key, columns)}


def find_header(grid: Grid, known: Collection[str]) -> int | None:
    """The position of the header, below any title. `known` names are likely to be in it."""
    filled = ((i, [cell for cell in row if cell.strip()]) for i, row in enumerate(grid))
    top = dict(islice(((i, cells) for i, cells in filled if cells), _HEADER_WITHIN))
    if not top:
        return None
    named = {i: count_known(cells, known) for i, cells in top.items()}

    def could_be_title(above: int, header: int) -> bool:
        is_narrower = len(top[above]) < max(len(top[header]), 2)
        return is_narrower or (named[header] > 1 and not named[above])

    likely = [i for i in top if named[i] and all(could_be_title(j, i) for j in top if j < i)]
    if likely:
        return max(likely, key=lambda i: (named[i], len(top[i])))
    widest = max(map(len, top.values()))
    return next(i for i, cells in top.items() if len(cells) > widest / 2)


def count_known(row: list[str], known: Collection[str]) -> int:
    return len({key for cell in row if len(cell) < 60 and (key := column_key(cell)) in known})


def without_markdown(grid: Grid, header: int) -> Grid:
    """Strip the code fence, or the rule and padding, from a table that was copied from a chat."""
    if any("".join(row).startswith(_FENCE) for row in grid[:header]):
        ends = [i for i, row in enumerate(grid) if i > header and "".join(row).strip() == _FENCE]
        grid = grid[: max(ends, default=None)]
    under = grid[header + 1] if header + 1 < len(grid) else []
    if len(under) > 1 and any(under) and all(map(_RULE.fullmatch, filter(None, under))):
        grid = [[cell.strip() for cell in row] if row is not under else [] for row in grid]
    return grid


def split_lines(file: TextIO, name: str, known: Collection[str]) -> tuple[str, Iterator[list[str]]]:
    """The separator and the rows of a CSV or TSV file that was opened with `newline=""`."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    start = file.read(200_000) + file.readline()
    if declared := re.match(r'"?sep=([,;|\t:^~])"?(?=[\r\n])', start):
        separator, start = declared[1], start[declared.end() :]
    else:
        separator = max(
            (_ONE_COLUMN, *",\t;|"), key=lambda mark: _separator_score(start, mark, known)
        )
    sample = _sample(start, separator)
    header = sample[find_header(sample, known) or 0] if sample else []
    spaced = any(cell.startswith(" ") for cell in header[1:])

    def lines() -> Iterator[str]:
        file.seek(0)
        file.read(declared.end() if declared else 0)
        return (line.removeprefix(BOM) for line in file)

    if separator == _ONE_COLUMN and not name.lower().endswith(".csv"):
        is_unquoted = _is_unquoted_column(lines(), name)
    else:
        is_unquoted = separator in "\t|" and _is_unquoted(lines(), separator, header)
    rows = csv.reader(
        lines(),
        delimiter=separator,
        strict=True,
        skipinitialspace=spaced,
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
    )
    return separator, _without_formula_guards(rows, name)


def _is_unquoted(lines: Iterable[str], separator: str, header: list[str]) -> bool:
    """Whether quotes are plain text, as many programs that write tabs or bars leave them.

    They are if reading them as quoting fails or swallows a row, and no cell needs it.
    """
    taken: list[str] = []

    def recording_lines() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    def is_row(line: str) -> bool:
        return line.count(separator) == len(header) - 1

    rows, misreads = csv.reader(recording_lines(), delimiter=separator, strict=True), False
    while True:
        taken.clear()
        try:
            cells = next(rows)
        except StopIteration:
            return misreads
        except csv.Error:
            misreads = True
            continue
        if cells == header and taken[0].startswith('"'):
            return False
        if len(taken) == 1:
            misreads |= len(cells) < len(header) and is_row(taken[0])
            continue
        swallows = is_row(taken[0]) and any(is_row(x) and x[0] != separator for x in taken[1:])
        is_ragged = len(cells) != len(header) and separator in "".join(cells)
        if not (swallows or is_ragged):
            return False
        misreads = True


def _is_unquoted_column(lines: Iterable[str], name: str) -> bool:
    """Whether quotes are plain text in a file with one column.

    Quotes around several lines may hold one cell or several, and a doubtful file is refused.
    A program that quotes cells leaves no quote bare, and doubles those inside a cell.
    """
    written = list(lines)
    rows = csv.reader(written, delimiter=_ONE_COLUMN, strict=True)
    start, doubtful, has_bare_quote, is_quoted = 0, "", False, False
    try:
        for cell in map("".join, rows):
            first, last = written[start], written[rows.line_num - 1]
            if not first.startswith('"'):
                has_bare_quote |= '"' in first
            elif start == 0 or '"' in cell:
                is_quoted = True
            elif rows.line_num - start > 1:
                # Excel ends a row with CR LF, and a line within a cell with LF.
                is_quoted |= not first.endswith("\r\n") and last.endswith("\r\n")
                doubtful = doubtful or f"lines {start + 1} to {rows.line_num}"
            start = rows.line_num
    except csv.Error:
        return True
    if doubtful and not (is_quoted or has_bare_quote):
        raise InputError(
            f"{name} {doubtful} are within quotes, and may be one cell or several rows. If they "
            "are one cell, end the file's name in .csv. If not, add a second column, such as id."
        )
    return bool(doubtful) and not is_quoted


def _without_formula_guards(rows: Iterator[list[str]], name: str) -> Iterator[list[str]]:
    done = 0
    try:
        for row in rows:
            done += 1
            guarded = "'" in "".join(row)
            yield [unguard_formula(c) if c[:1] == "'" else c for c in row] if guarded else row
    except csv.Error:
        raise InputError(
            f"{name} row {done + 1}: a quoted cell does not end where it should. Put the "
            'whole cell in quotes, and double each quote inside it: "She said ""yes""".'
        ) from None


def _sample(text: str, separator: str) -> Grid:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    return list(islice((row for row in rows if "".join(row).strip()), _HEADER_WITHIN))


def _separator_score(text: str, separator: str, known: Collection[str]) -> tuple[int, float, int]:
    """How well a separator suits: known names in the header, then rows of the header's width."""
    grid = _sample(text, separator)
    if (at := find_header(grid, known)) is None:
        return 0, 0, 0
    header, body = grid[at], grid[at + 1 :]
    named = count_known(header, known)
    if len(header) == 1:
        return named, 0.5, 1
    even = sum(len(row) == len(header) for row in body) / len(body) if body else float(at == 0)
    return named, even, len(header)
