"""The one reader for users' tables, from any file, frame, data set or list of dicts."""

from __future__ import annotations

import glob
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from workbench.errors import InputError, choices
from workbench.tables import label_studio, schema
from workbench.tables.arrow import arrow_rows, is_arrow, parquet_rows
from workbench.tables.cells import decoder, plain
from workbench.tables.grids import (
    BOM,
    MAX_CELLS,
    Grid,
    column_key,
    find_header,
    split_lines,
    split_type,
    without_markdown,
)
from workbench.tables.nested import lift_paths
from workbench.tables.printed import TOO_DEEP
from workbench.tables.sheets import read_sheet
from workbench.tables.writer import frame_rows, is_frame

MAX_BYTES = 500_000_000
MAX_ROWS = 2_000_000
EXACT = "wb.exact"
"""The key in a DataFrame's `attrs` that sets `Table.is_exact`."""
DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls")
_JSON = (".json", ".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
TABLE_SUFFIXES = (*DELIMITED, *_SPREADSHEETS, *_JSON, *_YAML, ".parquet")
_ROW_LISTS = ("cases", "test_cases", "tests", "examples", "data", "rows", "records", "items")
_NOT_SPACE = re.compile(rf"[^\s{BOM}]")


class Row(dict[str, Any]):
    """A row's cells by column. Blank and missing cells are left out."""

    __slots__ = ("number", "source")

    def __init__(self, cells: Any, source: str, number: int) -> None:
        super().__init__(cells)
        self.source, self.number = source, number

    @property
    def where(self) -> str:
        """Such as `cases.csv row 14`, numbered as the user's editor shows it."""
        return f"{self.source} {self.number}"


@dataclass(slots=True)
class Table:
    name: str
    columns: list[str]
    rows: list[Row]
    is_text: bool = False
    """True if every cell is text, as from CSV or a spreadsheet. Otherwise cells are JSON values."""
    folder: Path = Path()
    """What the paths in its cells are relative to."""
    separator: str = ""
    is_grid: bool = False
    """True for text and for a DataFrame, in which people add rows of notes and totals."""
    is_exact: bool = False
    """True for a DataFrame that we made, in which a blank cell never stands for empty text."""
    made_by: str = ""
    """The tool whose export it was, if we rewrote it."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each thing that was left out."""

    @property
    def decimal_comma(self) -> bool:
        """Spreadsheets put semicolons between cells where they write one and a half as 1,5."""
        return self.separator == ";"

    def rename(self, names: Mapping[str, str]) -> None:
        names = {old: new for old, new in names.items() if old != new}
        if not names:
            return
        sources: dict[str, str] = {}
        for old in self.columns:
            new = names.get(old, old)
            if (other := sources.setdefault(new, old)) != old:
                raise InputError(
                    f'{self.name}: the columns "{other}" and "{old}" would both be "{new}". '
                    "Rename or remove one."
                )
        self.columns = list(sources)
        self.rows = [
            Row({names.get(k, k): v for k, v in row.items()}, row.source, row.number)
            for row in self.rows
        ]

    def rewrite(self, rows_of: Callable[[Row], Iterable[Mapping[str, Any]]]) -> None:
        """Replace each row with any number of others, which keep its place in the file."""
        self.rows = [Row(new, row.source, row.number) for row in self.rows for new in rows_of(row)]
        self.columns = list({column: None for row in self.rows for column in row})


def read_table(
    source: Any,
    columns: Mapping[str, str] | None = None,
    *,
    kind: schema.Kind | None = None,
    known: Collection[str] = (),
    sheet: str | None = None,
) -> Table:
    """Read a path, a DataFrame, a Hugging Face data set or a list of dicts.

    `columns` renames, from the table's names or paths to ours. The columns of its `kind` get their
    names in the schema. They, and any other `known` names, are recognised in any letter case, and
    help to find the header.
    """
    columns = checked_renames(columns)
    known = {*known, *(schema.known_names(kind) if kind else ())}
    if isinstance(source, str | os.PathLike):
        names, texts = {*known, *map(column_key, columns)}, {"input", "output", "expected"}
        texts |= {column_key(old) for old, new in columns.items() if column_key(new) in texts}
        as_typed = None if kind in ("clips", "texts") else texts
        table = read_file(Path(source).expanduser(), names, sheet, as_typed)
    else:
        refuse_sheet(sheet, f"a {type(source).__name__}")
        table = _from_memory(source)
    lift_paths(table, columns)
    if kind and "data" not in columns:
        label_studio.translate(table, kind)
    table.rename(_new_names(table, columns, known))
    # Labels may name their output in several ways at once, and choose among them row by row.
    if kind and kind != "labels":
        table.rename(usual_names(table.columns, kind))
    return table


def _from_memory(source: Any) -> Table:
    if is_frame(source):
        table = from_dicts("the DataFrame", "row", enumerate(frame_rows(source)[1]))
        table.is_grid, table.is_exact = True, _is_ours(source)
        return table
    if is_arrow(source):
        return from_dicts("the data set", "row", enumerate(arrow_rows(source)))
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        return from_dicts("the list", "item", enumerate(source))
    raise InputError(
        "Expected a path, a DataFrame, a data set or a list of dicts, but got "
        f"{type(source).__name__}."
    )


def _is_ours(frame: Any) -> bool:
    """Whether it holds cases, which are marked, or traces, whose `at` has a time zone."""
    return bool(frame.attrs.get(EXACT) or getattr(frame.dtypes.get("at"), "tz", None))


def refuse_sheet(sheet: str | None, what: str) -> None:
    if sheet is not None:
        raise InputError(f'The sheet "{sheet}" was asked for, but {what} has no sheets.')


def usual_names(columns: Collection[str], kind: schema.Kind) -> dict[str, str]:
    """Our name for each column that is there only under another. The likeliest alias wins."""
    present = {split_type(column)[0]: column for column in columns}
    names = {}
    for ours, others in schema.aliases(kind).items():
        if ours not in present and (other := next((o for o in others if o in present), None)):
            names[present[other]] = ours + present[other].removeprefix(other)
    return names


def checked_renames(columns: Any) -> Mapping[str, str]:
    columns = columns or {}
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns):
        raise InputError(f'columns is {columns!r:.60}. Expected a dict: {{"question": "input"}}.')
    return columns


def _new_names(table: Table, columns: Mapping[str, str], known: Collection[str]) -> dict[str, str]:
    names = {}
    for name in table.columns:
        if column_key(name) in known:
            names[name] = f"{column_key(name)}:{split_type(name)[1]}".rstrip(":")
    by_key = {column_key(name): name for name in table.columns}
    for old, new in columns.items():
        found = old if old in table.columns else by_key.get(column_key(old))
        if found is None:
            hint = choices(old, table.columns)
            if new in table.columns:
                hint = f'The table\'s name comes first: columns={{"{new}": "{old}"}}.'
            elif "." in old or "[" in old:
                hint = f"Nor has any row a value at that path. {hint}"
            raise InputError(f'{table.name} has no column "{old}" to rename. {hint}')
        names[found] = new
    return names


def read_file(
    path: Path, known: Collection[str], sheet: str | None, as_typed: Collection[str] | None = ()
) -> Table:
    _check_file(path)
    suffix = path.suffix.lower()
    if suffix not in _SPREADSHEETS:
        refuse_sheet(sheet, path.name)
    if suffix in DELIMITED:
        separator, rows = split_lines(io.StringIO(read_text(path), newline=""), path.name, known)
        table = from_grid(path.name, _within_limits(rows, path.name), known)
        table.separator = separator
    elif suffix in _SPREADSHEETS:
        sheet, grid = read_sheet(path, known, sheet, as_typed)
        table = from_grid(f'{path.name} sheet "{sheet}"' if sheet else path.name, grid, known)
    elif suffix in _JSON:
        table = _from_documents(read_json(path), path, known)
    elif suffix in _YAML:
        from workbench.tables.yaml_rows import read_yaml

        table = _from_documents(read_yaml(read_text(path), path.name), path, known)
    elif suffix == ".parquet":
        table = from_dicts(path.name, "row", enumerate(parquet_rows(path), 1))
    else:
        raise InputError(
            f"{path.name}: a table's name ends in .csv, .tsv, .txt, .xlsx, .json, .jsonl, .yaml "
            "or .parquet."
        )
    table.folder = path.absolute().parent
    return table


def _check_file(path: Path) -> None:
    if not os.path.isfile(path):  # noqa: PTH113, as Path.is_file raises on a very long name
        alike = [f"{glob.escape(path.stem[:100])}.*"]
        if path.suffix:
            alike.append(f"*{path.suffix}")
        beside = [name for each in alike for name in glob.glob(each, root_dir=path.parent)]  # noqa: PTH207
        hint = choices(path.name, beside) if beside else ""
        raise InputError(f"There is no file {path.absolute()!s:.300}. {hint}".strip())
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of 500 MB. Split it into smaller files.")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a file of UTF-8, or of UTF-16, which Excel saves as "Unicode text"."""
    try:
        file: Any
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), newline="")
    except UnicodeError:
        raise InputError(
            f'{path.name} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8") or as .xlsx.'
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path.name} is cut short, or is not compressed with gzip.") from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def _within_limits(rows: Iterable[list[str]], name: str) -> Grid:
    grid, cells = [], 0
    for row in rows:
        grid.append(row)
        if len(grid) > MAX_ROWS + 1:
            raise _too_long(name)
        if (cells := cells + len(row)) > MAX_CELLS:
            raise InputError(
                f"{name} is over the limit of {MAX_CELLS:,} cells. Split it into parts."
            )
    return grid


def from_grid(name: str, grid: Grid, known: Collection[str]) -> Table:
    if (at := find_header(grid, known)) is None:
        return Table(name, [], [], is_text=True)
    if len(grid) - at > MAX_ROWS + 1:
        raise _too_long(name)
    grid = without_markdown(grid, at)
    return under_header(name, grid[at], grid[at + 1 :], at + 1)


def under_header(name: str, written: list[str], body: Grid, above: int) -> Table:
    """Make a table from a header and its rows. `above` is the header's row number."""
    header = [cell.strip() for cell in written]
    columns = [column for column in header if column]
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f'{name} row {above}: two columns are named "{twice}". Rename one.')
    source, width, rows = f"{name} row", len(header), []
    names = [cell.casefold() for cell in header]
    for number, cells in enumerate(body, above + 1):
        # Files that were joined repeat their header.
        if cells == written or (
            len(columns) > 1
            and len(cells) == width
            and cells[-1].strip().casefold() in names
            and _is_header(cells, names, f"{source} {number}")
        ):
            continue
        filled = {k: v for k, v in zip(header, cells, strict=False) if v and not v.isspace()}
        if len(cells) > width or "" in filled:
            filled.pop("", None)
            _refuse_unnamed(header, cells, f"{source} {number}")
        if filled:
            rows.append(Row(filled, source, number))
    return Table(name, columns, rows, is_text=True, is_grid=True)


def _is_header(cells: list[str], names: list[str], where: str) -> bool:
    own = [cell.strip().casefold() for cell in cells]
    if own != names and sorted(own) == sorted(names):
        raise InputError(f"{where} names the columns again, in another order. Put them in one.")
    return own == names


def _refuse_unnamed(header: list[str], cells: list[str], where: str) -> None:
    for position, cell in enumerate(cells):
        is_index = position == 0 and cell.isdigit()  # As DataFrame.to_csv writes it.
        if cell.strip() and not is_index and not "".join(header[position : position + 1]):
            raise InputError(
                f'{where}: "{cell[:40]}" is in column {position + 1}, which has no name. Name each '
                "column in one row of headers. In a CSV file, put quotes around a cell that holds "
                "the separator."
            )


def read_json(path: Path) -> list[tuple[int, Any]]:
    """Each JSON value in a file, with the line that it starts on. Plain JSON has just one."""
    _check_file(path)
    text, values, line, start, end = read_text(path), [], 1, 0, 0
    try:
        while found := _NOT_SPACE.search(text, end):
            line += text.count("\n", start, found.start())
            start = found.start()
            value, end = decoder.raw_decode(text, start)
            values.append((line, value))
            if len(values) > MAX_ROWS:
                break
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path.name} line {error.lineno} is not JSON ({error.msg.removesuffix(' at').lower()} "
            f"at character {error.colno}). JSON has double quotes, no comments or code fences, "
            "and no comma before a closing bracket."
        ) from None
    except RecursionError:
        raise InputError(f"{path.name} line {line} {TOO_DEEP}.") from None
    except ValueError:
        raise InputError(f"{path.name} line {line} has a number too long to read.") from None
    if len(values) > MAX_ROWS:
        raise _too_long(path.name)
    return values


def _from_documents(values: list[tuple[int, Any]], path: Path, known: Collection[str]) -> Table:
    """Make a table with a row for each document, or from a lone document's list of rows."""
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and path.suffix.lower() in (".json", *_YAML):
        whole = _rows_within(whole, path.name, known)
    unit = "item" if isinstance(whole, list) else "line"
    if isinstance(whole, list):
        if len(whole) > MAX_ROWS:
            raise _too_long(path.name)
        values = list(enumerate(whole, 1))
    if path.suffix.lower() in _YAML:
        from workbench.tables.yaml_rows import keep_digits

        keep_digits([row for _, row in values])
    return from_dicts(path.name, unit, values)


def _rows_within(document: dict[str, Any], name: str, known: Collection[str]) -> list[Any]:
    """The rows of a JSON object: a list that it wraps, or the object itself."""
    nested = [key for key, value in document.items() if isinstance(value, list | dict)]
    if not {"input", "history"} & document.keys():
        is_wrapper = len(nested) == 1 and not any(key in known for key in document)
        for key in nested if is_wrapper else _ROW_LISTS:
            if isinstance(rows := document.get(key), list) and all(type(r) is dict for r in rows):
                return rows
    if isinstance(document.get("history"), list) or (document.keys() - nested) & set(known):
        return [document]
    raise InputError(
        f"{name} holds an object with {', '.join(list(document)[:8]) or 'nothing'}. Expected a "
        'list with one object for each row: [{...}, {...}]. From pandas, use orient="records".'
    )


def from_dicts(name: str, unit: str, numbered: Iterable[tuple[int, Any]]) -> Table:
    source, columns = f"{name} {unit}", dict[str, Any]()
    rows: list[Row] = []
    for number, item in numbered:
        if not isinstance(item, dict | Mapping):
            raise InputError(
                f"{source} {number} is {item!r:.60}, but each row must name its cells, as in "
                '{"input": "Hello"}.'
            )
        try:
            row = Row(_filled(item), source, number)
        except InputError as error:
            raise InputError(f"{source} {number} {error}.") from None
        columns.update(item)
        if row:
            rows.append(row)
        if len(rows) > MAX_ROWS:
            raise _too_long(name)
    table = Table(name, list(columns), rows)
    table.rename({column: str(column).strip() for column in columns})
    return table


def _filled(item: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in item.items():
        if type(value) is str or (value := plain(value)) is not None:
            yield key, value


def _too_long(name: str) -> InputError:
    return InputError(f"{name} is over the limit of {MAX_ROWS:,} rows. Split it into parts.")
