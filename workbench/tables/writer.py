"""The one writer for tables: CSV, TSV, XLSX, JSON and JSON Lines."""

from __future__ import annotations

import csv
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.records import dump_json
from workbench.tables.cells import guard_formula, plain
from workbench.tables.grids import part_name
from workbench.text.json_values import as_text

_XLSX_CHARACTERS, _XLSX_ROWS, _XLSX_COLUMNS = 32_767, 1_048_576, 16_384

Rows = list[dict[str, Any]]


def write_table(table: Any, path: str | os.PathLike[str]) -> Path:
    """Write a DataFrame or a list of dicts, in the format that the path's ending names."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return write_tables({"Sheet1": table}, path)
    if suffix not in (".csv", ".tsv", ".json", ".jsonl"):
        raise InputError(f"{path.name}: a table is saved as .csv, .tsv, .xlsx, .json or .jsonl.")
    columns, rows = _columns_and_rows(table)
    encoding = "utf-8" if "json" in suffix else "utf-8-sig"  # Excel needs the byte-order mark.
    with (
        replacing(path) as draft,
        draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if suffix == ".jsonl":
            file.writelines(dump_json(row) + "\n" for row in rows)
        elif suffix == ".json":
            file.write("[\n" + ",\n".join(map(dump_json, rows)) + "\n]\n")
        else:
            dialect = "excel-tab" if suffix == ".tsv" else "excel"
            writer = csv.writer(file, dialect, quoting=csv.QUOTE_ALL)
            writer.writerow(map(_csv_cell, columns))
            writer.writerows([_csv_cell(row.get(column)) for column in columns] for row in rows)
    return path


def write_tables(tables: Mapping[str, Any], path: str | os.PathLike[str]) -> Path:
    """Write an XLSX file with one sheet for each table."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    path = Path(path).expanduser()
    if path.suffix.lower() != ".xlsx":
        raise InputError(f"{path.name}: only an .xlsx file holds several tables.")
    with replacing(path) as draft:
        try:
            with Workbook(draft, {"use_zip64": True}) as book:
                for name, table in tables.items():
                    title = re.sub(r"[][:*?/\\']", "_", name)[:31]
                    _write_sheet(book, title, *_columns_and_rows(table), path.name)
        except FileCreateError as error:
            raise error.args[0] from None
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` only once it is complete."""
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} can't be written: {error.strerror}. Close it if it is open in another "
            "program, or choose another place."
        ) from None


def is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def frame_rows(frame: Any) -> tuple[list[str], Rows]:
    """A DataFrame's columns and rows. A named index counts as a column."""
    if named := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(named)
    columns = [str(column) for column in frame.columns]
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f'The DataFrame has two columns named "{twice}". Rename one.')
    cells = []
    for _, column in frame.items():
        # One blank turns a column of whole numbers into floats.
        if column.dtype.kind == "f" and column.hasnans:
            known = column.dropna()
            if ((known % 1 == 0) & (known.abs() < 2**53)).all():
                column = column.astype("Int64")
        cells.append(column.tolist())
    return columns, [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _columns_and_rows(table: Any) -> tuple[list[str], Rows]:
    columns, given = frame_rows(table) if is_frame(table) else ([], table)
    rows = [plain(row) for row in given]
    return columns or list({column: None for row in rows for column in row}), rows


def _csv_cell(value: Any) -> str:
    return guard_formula(value) if isinstance(value, str) else as_text(value)


def _write_sheet(book: Any, title: str, columns: list[str], rows: Rows, file: str) -> None:
    parts = [part for column in columns for part in _in_parts(column, rows)]
    if len(rows) >= _XLSX_ROWS or len(parts) > _XLSX_COLUMNS:
        raise InputError(f"{file}: the table is larger than a sheet can be. Save it as .csv.")
    sheet = book.add_worksheet(title)
    sheet.freeze_panes(1, 0)
    bold, text_format = book.add_format({"bold": True}), book.add_format({"num_format": "@"})
    for x, (name, cells) in enumerate(parts):
        sheet.write_string(0, x, name, bold)
        lengths = [len(str(cell)) for cell in islice(cells.values(), 50)]
        sheet.set_column(x, x, min(max([len(name), *lengths]) + 2, 60))
        for y, cell in cells.items():
            if isinstance(cell, bool):
                sheet.write_boolean(y, x, cell)
            elif isinstance(cell, str):
                # The text format keeps 007 as text when edited, but Excel hides long cells in it.
                sheet.write_string(y, x, cell, text_format if len(cell) < 256 else None)
            else:
                sheet.write_number(y, x, cell)


def _in_parts(column: str, rows: Rows) -> list[tuple[str, dict[int, Any]]]:
    """A column's name and its cells by row, and further columns for what a cell can't hold."""
    parts: list[dict[int, Any]] = [{}]
    for y, row in enumerate(rows, 1):
        value = row.get(column)
        if isinstance(value, int | float) and abs(value) < 1e15:
            parts[0][y] = value
            continue
        text = as_text(value).encode(errors="backslashreplace").decode()
        # Excel counts an emoji as two characters.
        size = _XLSX_CHARACTERS // (2 if len(text) > 16_000 and max(text) > "\uffff" else 1)
        for number, start in enumerate(range(0, len(text), size)):
            if number == len(parts):
                parts.append({})
            parts[number][y] = text[start : start + size]
    return [(part_name(str(column), number), cells) for number, cells in enumerate(parts, 1)]
