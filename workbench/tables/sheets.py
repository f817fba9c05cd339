"""A spreadsheet's cells as a grid of text."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Collection, Iterable
from itertools import product
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import ParseError

from workbench.errors import InputError, choices
from workbench.tables.cell_formats import as_shown, column_number, error_values, number_formats
from workbench.tables.cells import plain
from workbench.tables.grids import MAX_CELLS, Grid, column_key, count_known, find_header, part_name
from workbench.text.json_values import as_text

Merged = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of a merged range's first cell, and of its last."""
MAX_UNPACKED_BYTES = 2_000_000_000
# As programs write a formula. A spreadsheet saves its value too, or else marks it as empty text.
_NO_VALUE = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,9})"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


def read_sheet(
    path: Path, known: Collection[str], sheet: str | None, as_typed: Collection[str] | None = ()
) -> tuple[str, Grid]:
    """The name and cells of the sheet that was asked for, or else the one that holds the table.

    In the columns `as_typed`, or in all if that is None, a time or a share is "10:30" or "5%", as
    in the spreadsheet.
    """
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
        grids, headings = {}, dict[str, int]()
        for name in visible if sheet is None else [sheet]:
            cells = book.get_sheet_by_name(name, load_merged_cells=True)
            rows = cells.to_python(skip_empty_area=False)
            grid = [[c if type(c) is str else as_text(plain(c)) for c in row] for row in rows]
            header = [] if (at := find_header(grid, known)) is None else grid[at]
            typed = {
                x for x, c in enumerate(header) if as_typed is None or column_key(c) in as_typed
            }
            if any(type(row[x]) is not str for x in typed for row in rows):
                for (y, x), code in number_formats(path, name).items():
                    if y < len(rows) and x in typed:
                        grid[y][x] = as_shown(rows[y][x], code) or grid[y][x]
            if any(row[x] == "" for x in typed for row in rows):  # The library blanks an error.
                for (y, x), error in error_values(path, name).items():
                    if y < len(rows) and x in typed:
                        grid[y][x] = error
            if heading := _unmerge(grid, at, cells.merged_cell_ranges):
                headings[name] = heading
            grids[name] = grid
    except (CalamineError, zipfile.BadZipFile, ParseError) as error:
        raise InputError(
            f"{path.name} can't be read as a spreadsheet ({error}). Save it again as .xlsx, "
            "with no password."
        ) from None
    headers = {n: g[at] for n, g in grids.items() if (at := find_header(g, known)) is not None}
    likely = (
        [n for n, header in headers.items() if count_known(header, known)]
        or [n for n, header in headers.items() if sum(map(bool, header)) > 1]  # Not mere notes.
        or list(headers)
    )
    if len(likely) > 1:
        raise InputError(
            f"{path.name} has several sheets with a table: {', '.join(likely)}. "
            f'Choose one, as in sheet="{likely[0]}" (in a shell, --sheet). To use them '
            "together, copy their rows into one sheet, with a column that tells them apart."
        )
    if not likely:
        return "", []
    if heading := headings.get(likely[0]):
        raise InputError(
            f"{path.name} row {heading} is one cell merged across the table, as a heading or a "
            "note is. Remove such rows, and put a section's name in a column of its own."
        )
    _refuse_uncalculated(path, grids[likely[0]])
    _join_parts(grids[likely[0]])
    return likely[0], grids[likely[0]]


def _unmerge(grid: Grid, header: int | None, ranges: Iterable[Merged]) -> int | None:
    """Put each merged cell in all its rows and named columns. Return a heading's row number."""
    headings = []
    for (top, left), (bottom, right) in ranges:
        if header is None or not header <= top < len(grid) or left >= len(grid[top]):
            continue
        cell, columns = grid[top][left], [left]
        if top > header:
            headings += [top + 1] if right > left and [*filter(None, grid[top])] == [cell] else []
            columns += [x for x in range(left + 1, right + 1) if any(grid[header][x : x + 1])]
        for row, x in product(grid[top : bottom + 1], columns):
            row[x] = cell
    return min(headings, default=None)


def _join_parts(grid: Grid) -> None:
    """Put together the long texts that we wrote across several columns."""
    header = [*grid[0]]
    for first, column in enumerate(header):
        end = first + 1
        while header[end : end + 1] == [part_name(column, end - first + 1)]:
            end += 1
        for row in grid if end > first + 1 else ():
            whole = column if row is grid[0] else "".join(row[first:end])
            row[first:end] = [whole, *[""] * (end - first - 1)]


def _refuse_uncalculated(path: Path, grid: Grid) -> None:
    """Refuse a formula that has no saved value, which would read as a blank cell."""
    if not zipfile.is_zipfile(path) or all(map(all, grid)):
        return
    with zipfile.ZipFile(path) as archive:
        for part in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(part) as file:
                while text := file.read(2**22):
                    for column, row in _NO_VALUE.findall(text) if b"<f>" in text else ():
                        y, x = int(row) - 1, column_number(column) - 1
                        if y < len(grid) and grid[y][x : x + 1] == [""]:
                            raise InputError(
                                f"{path.name} cell {column.decode()}{y + 1} is a formula with no "
                                "saved value. Open the file in a spreadsheet, and save it."
                            )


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
            if column_number(column) * row > MAX_CELLS:
                raise InputError(
                    f"{path.name} reaches to cell {column.decode()}{row}, and the limit is "
                    f"{MAX_CELLS:,} cells. Copy the table alone to a new file."
                )


def _last_cell(sheet: IO[bytes]) -> tuple[bytes, int]:
    """Return the last column and row, as declared or else by scanning the sheet."""
    text = sheet.read(4096)
    if corner := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', text):
        return corner[1], int(corner[2])
    columns, row = {b"A"}, 1
    while text:
        columns.update(re.findall(rb' r="([A-Z]{1,3})\d', text))
        row = max([row, *map(int, re.findall(rb' r="(\d{1,9})"', text))])
        text = (more := sheet.read(2**20)) and text[-20:] + more
    return max(columns, key=lambda column: (len(column), column)), row
