"""Loading, saving and choosing cases."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from workbench.errors import InputError, choices
from workbench.markup import tag, without_math
from workbench.memory import gc_paused
from workbench.records import Case, dump_json, text_of
from workbench.tables import calibrate
from workbench.tables.case_rows import (
    COLUMNS,
    cases_from,
    columns_of,
    find_conversation,
    row_of,
    survives_as_text,
)
from workbench.tables.cells import plain
from workbench.tables.extra_rows import first_extra_row
from workbench.tables.git_files import write_records
from workbench.tables.grouping import group_key
from workbench.tables.reader import EXACT, Table, read_table, refuse_sheet
from workbench.tables.scripts import with_turns_as_cases
from workbench.tables.writer import write_table
from workbench.text.json_values import as_text
from workbench.text.wording import counted, truncated

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import CasesLike, PathLike

_SHOWN_ROWS, _SHOWN_CHARACTERS = 10, 160
_OF_FAILURES = {"agent", "case_id", "repeat", "evaluator", "status", "reason"}


class Cases(Sequence[Case]):
    """Cases with unique ids. Index by position, slice or id, and join with `+`.

    Args:
        cases: `Case` objects. To make them from a file or from dicts, use `load_cases`.
    """

    def __init__(self, cases: Iterable[Case] = ()) -> None:
        self._cases = list(cases)
        self._by_id = {case.id: case for case in self._cases}
        if len(self._by_id) < len(self._cases):
            twice = Counter(case.id for case in self._cases).most_common(1)[0][0]
            raise InputError(f'Two cases have the id "{twice}". Give each case its own id.')

    def __len__(self) -> int:
        return len(self._cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases)

    @overload
    def __getitem__(self, key: int | str) -> Case: ...
    @overload
    def __getitem__(self, key: slice) -> Cases: ...
    def __getitem__(self, key: int | str | slice) -> Case | Cases:
        if isinstance(key, str):
            if key not in self._by_id:
                raise InputError(f'No case has the id "{key}". {choices(key, self._by_id)}')
            return self._by_id[key]
        return Cases(self._cases[key]) if isinstance(key, slice) else self._cases[key]

    def __add__(self, other: Any) -> Cases:
        return Cases([*self, *load_cases(other)]) if len(other) else self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cases | list) and self._cases == list(other)

    def where(self, **wanted: Any) -> Cases:
        """Choose the cases whose columns have these values.

        Args:
            wanted: A value for each column or field, or a list that stands for any of its items.
                A field's value matches in any letter case, as it would be grouped.

        Returns:
            The cases that match all of them, in their order.
        """
        rows = [row_of(case) for case in self]
        columns = columns_of(rows)
        kept = list(range(len(rows)))
        for name, value in wanted.items():
            if rows and name not in columns:
                raise InputError(f'No case has "{name}". {choices(name, columns)}')
            options = [value, *value] if isinstance(value, list | tuple | set) else [value]
            key_of = str if name in COLUMNS else group_key
            texts = {key_of(as_text(plain(option))) for option in options}
            kept = [i for i in kept if key_of(as_text(rows[i].get(name))) in texts]
        return Cases(self._cases[i] for i in kept)

    def to_frame(self) -> pd.DataFrame:
        """Show the cases as a table.

        Returns:
            One row for each case, which `load_cases` reads back.
        """
        import pandas as pd

        rows = [row_of(case) for case in self]
        frame = pd.DataFrame(rows, columns=columns_of(rows) or ["id"])
        frame.attrs[EXACT] = True
        return frame

    def __repr__(self) -> str:
        columns = columns_of([row_of(case) for case in self[:1000]])
        return f"<{counted(len(self), 'case')}: {', '.join(columns)}>"

    def _repr_html_(self) -> str:
        rows = [row_of(case) for case in self._cases[:_SHOWN_ROWS]]
        columns = columns_of(rows)
        style = "text-align:left;vertical-align:top;white-space:pre-line"
        head = tag("tr", [tag("th", name, style=style) for name in columns])
        body = [
            tag("tr", [tag("td", _preview(name, row.get(name)), style=style) for name in columns])
            for row in rows
        ]
        table = tag("table", tag("thead", head), tag("tbody", body), class_="dataframe")
        count = counted(len(self), "case")
        if len(self) > len(rows):
            count += f", of which the first {len(rows)} are shown"
        return without_math(table, tag("p", count), style="overflow-x:auto")


def _preview(column: str, value: Any) -> str:
    if column != "history" or not value:
        return truncated(as_text(value), _SHOWN_CHARACTERS)
    lines = [f"({len(value) - 2} earlier)"] if len(value) > 2 else []
    lines += [f"{turn['role']}: {text_of(turn)}" for turn in value[-2:]]
    return "\n".join(truncated(line, _SHOWN_CHARACTERS) for line in lines)


def load_cases(
    source: CasesLike | Case, columns: Mapping[str, str] | None = None, *, sheet: str | None = None
) -> Cases:
    """Load cases from a file or from a table in memory.

    The columns `id`, `input`, `history`, `expected`, `criteria`, `key_points`,
    `expected_tool_calls`, `output` and `audio` are among those with a meaning. Any column without
    one becomes a field, which agents and evaluators can ask for by name.

    Args:
        source: A CSV, TSV, XLSX, JSON, JSON Lines, YAML or Parquet file, a DataFrame, a Hugging
            Face data set, or a list of dicts or cases.
        columns: Renames, from the table's names or paths to ours, as in
            `{"question": "input", "answers.text[0]": "expected"}`.
        sheet: The sheet to read, if a workbook has several with a table.

    Returns:
        The cases, in the table's order. One with no id gets a hash of its content.

    Example:
        >>> rows = [{"question": "Where is Gaya?", "expected": "Bihar", "topic": "places"}]
        >>> cases = wb.load_cases(rows, {"question": "input"})
        >>> cases[0].input, cases[0].fields
        ('Where is Gaya?', {'topic': 'places'})
    """
    if not isinstance(source, str | os.PathLike):
        refuse_sheet(sheet, f"a {type(source).__name__}")
    if isinstance(source, Cases) and not columns:
        return source
    if isinstance(source, Case):
        source = [source]
    elif isinstance(source, Iterator):
        source = list(source)
    if isinstance(source, Cases | list | tuple) and any(isinstance(c, Case) for c in source):
        if not columns and all(isinstance(case, Case) for case in source):
            return Cases(source)
        source = [row_of(item) if isinstance(item, Case) else item for item in source]
    with gc_paused():
        # The table is gone by the end, or the collector would go through its rows at once.
        return cases_in(read_case_table(source, columns, sheet))


def cases_in(table: Table) -> Cases:
    if _OF_FAILURES.issubset(table.columns):
        raise InputError(
            f"{table.name} lists a run's scores, as run.failures() does. They lack their cases' "
            "history and expectations, so they would be other cases. To run the failures again, "
            "use wb.evaluate(cases, agent, evaluators, failures_of=run). To keep them, save "
            "run.cases.where(id=list(run.failures().case_id))."
        )
    calibrate.translate(table)
    find_conversation(table)
    return Cases(with_turns_as_cases(cases_from(table), table))


def read_case_table(
    source: Any, columns: Mapping[str, str] | None = None, sheet: str | None = None
) -> Table:
    table = read_table(source, columns, kind="cases", known=calibrate.COLUMNS, sheet=sheet)
    if not table.rows:
        raise InputError(f"There are no cases in {table.name}.")
    return table


def save_cases(cases: CasesLike, path: PathLike, *, sort: bool = False) -> Path:
    """Save cases so that `load_cases` gives them back unchanged.

    Args:
        cases: Anything that `load_cases` reads.
        path: A file whose name ends in .csv, .tsv, .xlsx, .json or .jsonl. It is replaced.
        sort: Write a .jsonl file for git: in the order of the ids, and so that branches merge.

    Returns:
        The file's path.
    """
    path = Path(path).expanduser()
    rows = [plain(row_of(case)) for case in load_cases(cases)]
    for row in rows:
        if "audio" in row:
            row["audio"] = relative_path(row["audio"], path.resolve().parent)
    if sort:
        return write_records(sorted(rows, key=lambda row: row["id"]), path)
    if path.suffix.lower() in (".json", ".jsonl"):
        return write_table(rows, path)
    as_json = {column for column in columns_of(rows) if not survives_as_text(column, rows)}
    table = _as_cells(rows, as_json)
    filled = [{name: cell for name, cell in row.items() if cell not in (None, "")} for row in table]
    if first_extra_row(filled, range(len(filled))):  # A declared type says that all rows are cases.
        table = _as_cells(rows, as_json | {"id"})
    return write_table(table, path)


def _as_cells(rows: list[dict[str, Any]], as_json: set[str]) -> list[dict[str, Any]]:
    table: list[dict[str, Any]] = [{} for _ in rows]
    for column in columns_of(rows):
        for cells, row in zip(table, rows, strict=True):
            if column in as_json:
                cells[f"{column}:json"] = dump_json(row[column]) if column in row else None
            else:
                cells[column] = row.get(column)
    return table


def relative_path(file: str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # It is on another drive.
        return file
