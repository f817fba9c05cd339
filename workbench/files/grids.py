"""Grids of text cells, from CSV and from spreadsheets, and finding the header in one."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, TextIO

from workbench.errors import InputError, choices
from workbench.files.cells import as_text, plain, unguard_formula

Grid = list[list[str]]

BOM = "\ufeff"
"""Files that were joined have one where each began."""
MAX_UNPACKED_BYTES = 2_000_000_000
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
    return "_".join(split_type(column)[0].casefold().replace("-", " ").split())


def with_keys(columns: Collection[str]) -> set[str]:
    """Code that asks for `district` means the column "District", and must hear that they differ."""
    return {*columns, *map(column_key, columns)}


def find_header(grid: Grid, known: Collection[str]) -> int | None:
    """The position of the header, below any title. `known` names are likely to be in it."""
    filled = ((i, [cell for cell in row if cell.strip()]) for i, row in enumerate(grid))
    top = dict(islice(((i, cells) for i, cells in filled if cells), _HEADER_WITHIN))
    if not top:
        return None
    named = {i: _count_known(cells, known) for i, cells in top.items()}

    def could_be_title(above: int, header: int) -> bool:
        is_narrower = len(top[above]) < max(len(top[header]), 2)
        return is_narrower or (named[header] > 1 and not named[above])

    likely = [i for i in top if named[i] and all(could_be_title(j, i) for j in top if j < i)]
    if likely:
        return max(likely, key=lambda i: (named[i], len(top[i])))
    widest = max(map(len, top.values()))
    return next(i for i, cells in top.items() if len(cells) > widest / 2)


def _count_known(row: list[str], known: Collection[str]) -> int:
    return len({key for cell in row if len(cell) < 60 and (key := column_key(cell)) in known})


def without_markdown(grid: Grid, header: int) -> Grid:
    """A table that was copied from a chat, less its code fence, or its rule and its padding."""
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
        separator = max((_ONE_COLUMN, *",\t;|"), key=lambda mark: _fit(start, mark, known))
    sample = _sample(start, separator)
    header = sample[find_header(sample, known) or 0] if sample else []
    spaced = any(cell.startswith(" ") for cell in header[1:])
    lines = (line.removeprefix(BOM) for line in chain(io.StringIO(start, newline=""), file))
    rows = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=spaced)
    return separator, _unguarded(rows, name)


def _unguarded(rows: Iterator[list[str]], name: str) -> Iterator[list[str]]:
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


def _fit(text: str, separator: str, known: Collection[str]) -> tuple[int, float, int]:
    """How well a separator suits: known names in the header, then rows of the header's width."""
    grid = _sample(text, separator)
    if (at := find_header(grid, known)) is None:
        return 0, 0, 0
    header, body = grid[at], grid[at + 1 :]
    named = _count_known(header, known)
    if len(header) == 1:
        return named, 0.5, 1
    even = sum(len(row) == len(header) for row in body) / len(body) if body else float(at == 0)
    return named, even, len(header)


def read_sheet(path: Path, known: Collection[str], sheet: str | None) -> tuple[str, Grid]:
    """The name and cells of the sheet that was asked for, or else the one that holds the table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_size(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(
                f'{path.name} has no sheet "{sheet}". {choices(sheet, book.sheet_names)}'
            )
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        grids = {}
        for name in visible if sheet is None else [sheet]:
            cells = book.get_sheet_by_name(name, load_merged_cells=True)
            rows = cells.to_python(skip_empty_area=False)
            grid = [[c if type(c) is str else as_text(plain(c)) for c in row] for row in rows]
            for (first, column), (last, _) in cells.merged_cell_ranges:
                for row in grid[first + 1 : last + 1]:  # A cell merged downwards is in each row.
                    row[column : column + 1] = grid[first][column : column + 1]
            grids[name] = grid
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} can't be read as a spreadsheet ({error}). Save it again as .xlsx, "
            "with no password."
        ) from None
    headers = {n: g[at] for n, g in grids.items() if (at := find_header(g, known)) is not None}
    likely = (
        [n for n, header in headers.items() if _count_known(header, known)]
        or [n for n, header in headers.items() if sum(map(bool, header)) > 1]  # Not mere notes.
        or list(headers)
    )
    if len(likely) > 1:
        raise InputError(
            f"{path.name} has several sheets with a table: {', '.join(likely)}. "
            f'Choose one, as in sheet="{likely[0]}" (in a shell, --sheet).'
        )
    return (likely[0], grids[likely[0]]) if likely else ("", [])


def _check_size(path: Path) -> None:
    """Refuse a small file that would fill the memory. A sheet is held as a full rectangle."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path.name} unpacks to more than 2 GB. Split it into smaller files.")
        for part in archive.namelist():
            with archive.open(part) as file:
                column, row = _last_cell(file) if "worksheets/" in part else (b"A", 1)
            width = sum((letter - 64) * 26**i for i, letter in enumerate(column[::-1]))
            if width * row > MAX_CELLS:
                raise InputError(
                    f"{path.name} reaches to cell {column.decode()}{row}, and the limit is "
                    f"{MAX_CELLS:,} cells. Copy the table alone to a new file."
                )


def _last_cell(sheet: IO[bytes]) -> tuple[bytes, int]:
    """As the sheet declares it. Programs that write a row at a time leave that out."""
    text = sheet.read(4096)
    if corner := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', text):
        return corner[1], int(corner[2])
    columns, row = {b"A"}, 1
    while text:
        columns.update(re.findall(rb' r="([A-Z]{1,3})\d', text))
        row = max([row, *map(int, re.findall(rb' r="(\d{1,9})"', text))])
        text = (more := sheet.read(2**20)) and text[-20:] + more
    return max(columns, key=lambda column: (len(column), column)), row
