"""Logs and exports as traces: their files, their columns, their cells, and an id for each row."""

from __future__ import annotations

import glob
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.errors import InputError, choices
from workbench.messages.endings import ending_for
from workbench.secrets import is_secret_name
from workbench.tables import schema
from workbench.tables.column_types import READERS, field_reader, measure_reader
from workbench.tables.grids import column_key
from workbench.tables.nested import lift_paths
from workbench.tables.reader import (
    Row,
    Table,
    checked_renames,
    read_table,
    refuse_sheet,
    usual_names,
)
from workbench.tables.records import format_of
from workbench.tables.schema import DAMAGED, PAUSED_TRACE, UNRECORDED
from workbench.tables.streams import PART_ROWS, read_parts
from workbench.tables.writer import is_frame
from workbench.text.json_values import as_text, simplify
from workbench.traces.columns import OURS, Columns
from workbench.traces.conversations import (
    CONVERSATION_KEYS,
    may_hold_messages,
    split_conversation,
    unfinished_error,
)
from workbench.traces.exports.gathering import Exports, is_export
from workbench.traces.times import read_times

if TYPE_CHECKING:
    from workbench._typing import LogsLike

MAX_TRACES = 5_000_000
MAX_COLUMNS = 500
_KNOWN = schema.known_names("logs")
_TYPES = schema.types("logs")
_NUMBERS = {name for name, type in _TYPES.items() if type in ("number", "count")}
_IN_A_FOLDER = (".json", ".jsonl", ".ndjson", ".csv", ".parquet")
_EXPORTS = "exports"
_CLOCK = "at:clock"
"""The column of the time of day, in a log that keeps it apart from the date."""


def read_logs(
    source: LogsLike,
    given: Mapping[str, str] | None,
    zone: str | None,
    dayfirst: bool | None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Return the traces in one or more logs. `given` renames their columns."""
    given, exports = checked_renames(given), Exports()
    traces = _frame(_tables(source, given, sheet, exports), given, zone, dayfirst, exports)
    exports.warn()
    return traces


def read_exports(records: Iterable[Any], name: str, zone: str | None) -> pd.DataFrame | None:
    """Return the traces in some OTLP exports, or None if there are none. Damage only warns."""
    exports = Exports()
    exports.read(records, name, is_known=True)
    tables = [*_export_tables(exports)]
    traces = _frame(zip(repeat(0), tables), {}, zone, None, None) if tables else None
    exports.warn()
    return traces


def _frame(
    tables: Iterable[tuple[int, Table]],
    given: Mapping[str, str],
    zone: str | None,
    dayfirst: bool | None,
    exports: Exports | None,
) -> pd.DataFrame:
    renames = {column_key(old): new for old, new in given.items()}
    columns, locations = Columns(), _RowLocations()
    is_text = decimal_comma = False
    seen: dict[str, str] = {}  # Each column's name as it was first written, by its key.
    logs: list[int] = []  # The number of each row's log.
    for log, table in tables:
        lift_paths(table, given)
        for name in table.columns:
            seen.setdefault(column_key(name), name)
        if table.made_by == _EXPORTS:
            kept = (name for name in table.columns if not is_secret_name(name))
            names = {name: renames.get(column_key(name), name) for name in kept}
        else:
            names = _column_names(table, renames, seen)
            _merge_alias_columns(table, names)
            _split_conversations(table, names)
        columns.add(table.rows, names)
        locations.add(table)
        logs += [log] * len(table.rows)
        is_text |= table.is_text
        decimal_comma |= table.decimal_comma
        if columns.count > MAX_TRACES or len(seen) > MAX_COLUMNS:
            raise InputError(
                f"{table.name} takes the log over the limit of {MAX_TRACES:,} traces or "
                f"{MAX_COLUMNS} columns. Load a part at a time."
            )
    if exports and (exports.names or exports.problems) and columns.count == len(exports.damaged):
        raise InputError(f"{exports.name} has no trace that can be graded. {exports.report()}")
    _check_columns(columns, seen, renames, locations.name)
    if is_text:
        _parse_text_columns(columns, locations.where, decimal_comma)
    times = read_times(_pop_times(columns), locations.where, zone, dayfirst)
    _convert_known_columns(columns, locations.where)
    traces = columns.frame()
    traces["at"] = times
    return _without_failed_replies(_with_ids(traces, logs))


def _tables(
    source: Any, given: Mapping[str, str], sheet: str | None, exports: Exports
) -> Iterator[tuple[int, Table]]:
    """Yield each part of each log, with the log's number, and then the traces of any exports."""
    known, numbers = {*_KNOWN, *map(column_key, given)}, count()
    # One who says where the time, the question or the reply is wants each row read as it stands.
    is_a_log = not {"at", "input", "output", "history"}.isdisjoint(given.values())

    def unless_exported(parts: Iterable[Table]) -> Iterator[tuple[int, Table]]:
        number = next(numbers)
        for table in parts:
            if not is_a_log and exports.read(table.rows, table.name):
                continue
            if is_a_log and "output_tool_calls" not in given.values() and is_export(table.rows):
                table.rewrite(lambda row: [row | {UNRECORDED: "tool_calls"}])
            yield number, table

    if isinstance(source, str | os.PathLike):
        source = [source]
    elif hasattr(source, "model_dump") or isinstance(source, Iterator | Mapping):
        source = [*source] if isinstance(source, Iterator) else [source]
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike):
        for path, is_in_folder in _paths(source):
            if path.is_file() and exports.read_file(path, otlp_only=is_a_log):
                refuse_sheet(sheet, path.name)
            elif not is_in_folder:
                yield from unless_exported(read_parts(path, known, sheet))
            else:
                exports.skip(path)
    elif is_frame(source) and not (is_a_log or sheet) and is_export(_rows_of(source.head(20))):
        exports.read(_rows_of(source), "the DataFrame")
    else:
        if isinstance(source, list | tuple) and source and hasattr(source[0], "model_dump"):
            source = [*map(_dumped, source)]
        yield from unless_exported([read_table(source, sheet=sheet)])
    yield from zip(repeat(next(numbers)), _export_tables(exports))


def _dumped(record: Any) -> Any:
    """Return an SDK's own object as a dict. The dump of a LangSmith tree omits its children."""
    if children := getattr(record, "child_runs", None):
        return simplify(record) | {"child_runs": [*map(_dumped, children)]}
    return simplify(record)


def _rows_of(frame: Any) -> Iterator[Row]:
    for start in range(0, len(frame), PART_ROWS):
        yield from read_table(frame.iloc[start : start + PART_ROWS]).rows


def _paths(sources: Iterable[Any]) -> Iterator[tuple[Path, bool]]:
    """Yield each file, and whether it was found in a folder, as a bulk export leaves them."""
    for given in sources:
        pattern = os.path.expanduser(given)  # noqa: PTH111, as a pattern is not yet a path
        if os.path.isdir(pattern):  # noqa: PTH112
            found = sorted(p for p in Path(pattern).rglob("*.*") if format_of(p) in _IN_A_FOLDER)
            if not found:
                raise InputError(f"The folder {pattern} has no JSON, CSV or Parquet file.")
            yield from zip(found, repeat(True))
        else:
            is_file = os.path.isfile(pattern)  # noqa: PTH113
            names = [] if is_file else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
            yield from zip(map(Path, names or [pattern]), repeat(False))


def _export_tables(exports: Exports) -> Iterator[Table]:
    name, rows = exports.name, enumerate(exports.rows(), 1)
    source = f"{name} trace"
    while part := [Row(row, source, number) for number, row in islice(rows, PART_ROWS)]:
        columns = dict[str, Any].fromkeys(["input", "output"])
        for row in part:
            columns |= row
        yield Table(name, [*columns], part, made_by=_EXPORTS)


class _RowLocations:
    """Where in its file each row was."""

    def __init__(self) -> None:
        self.name = "the log"
        self._starts = [0]
        self._parts: list[tuple[str, np.ndarray]] = []

    def add(self, table: Table) -> None:
        self.name = table.name
        if rows := table.rows:
            self._parts.append((rows[0].source, np.array([row.number for row in rows])))
            self._starts.append(self._starts[-1] + len(rows))

    def where(self, place: int) -> str:
        part = bisect_right(self._starts, place) - 1
        source, numbers = self._parts[part]
        return f"{source} {numbers[place - self._starts[part]]}"


def _column_names(
    table: Table, renames: Mapping[str, str], seen: Mapping[str, str]
) -> dict[str, str]:
    """Return our name for each column. One that is named as a credential is left out."""
    names = {}
    for name in table.columns:
        key = column_key(name)
        if key in renames or not is_secret_name(key):
            usual = name if seen[key] in table.columns else seen[key]
            names[name] = renames.get(key, key if key in _KNOWN else usual)
    usual_name = usual_names(names.values(), "logs")
    if usual_name.get("date") == "at":
        usual_name["time"] = _CLOCK
    names = {old: usual_name.get(new, new) for old, new in names.items()}
    taken = [*names.values()]
    if len(set(taken)) < len(taken):
        twice = next(name for name in taken if taken.count(name) > 1)
        raise InputError(f'{table.name}: two columns would be "{twice}". Rename or remove one.')
    return names


def _merge_alias_columns(table: Table, names: dict[str, str]) -> None:
    """Merge two names for one column, as when a log renames a key, unless a row has both."""
    present = {new: old for old, new in names.items()}
    if {"date", "time"} <= {*map(column_key, names)}:  # Neither is a whole time.
        present.pop("at", None)
    for ours, others in schema.aliases("logs").items():
        for other in (present[name] for name in others if name in present and ours in present):
            rows = [row for row in table.rows if row.get(other, "") != ""]
            if all(row.get(present[ours], "") in ("", row[other]) for row in rows):
                for row in rows:
                    row[present[ours]] = row[other]
                del names[other]


def _check_columns(
    columns: Columns, seen: Mapping[str, str], renames: Mapping[str, str], name: str
) -> None:
    if not columns.count:
        raise InputError(f"There are no traces in {name}.")
    for old in renames.keys() - seen.keys():
        raise InputError(f'{name} has no column "{old}" to rename. {choices(old, seen.values())}')
    present = {*columns.cells}
    for wanted, what, others in [
        ("at", "time", ()),
        ("input", "user's message", ("history",)),
        ("output", "reply", ("history", "output_tool_calls", "error")),
    ]:
        if not present & {wanted, *others}:
            raise InputError(
                f"{name} has no column for the {what}. It has {', '.join(seen.values()):.300}. "
                f'Name it, as in columns={{"your column": "{wanted}"}}.'
            )


def _with_ids(traces: pd.DataFrame, logs: list[int]) -> pd.DataFrame:
    """Give each trace an id of its own, and drop those that overlapping logs repeat.

    A missing id is made from the trace's time and text. One that several traces share, such as a
    conversation's, gets that as a suffix.
    """
    ids = traces["id"] if "id" in traces else pd.Series(None, traces.index, object)
    unnamed = ids.isna()
    unclear = unnamed | ids.duplicated(keep=False)
    if unclear.any():
        said = traces.loc[unclear, [name for name in ("input", "output") if name in traces]]
        said = said.assign(at=traces["at"][unclear].dt.tz_convert(None).astype("int64"))
        hashes = pd.util.hash_pandas_object(said, index=False, categorize=False)
        made = pd.Series([f"{number:016x}" for number in hashes.tolist()], said.index, object)
        repeated = ~unnamed & pd.DataFrame({"id": ids, "made": made}).duplicated()
        if logs[0] != logs[-1]:
            alike = traces[unnamed & ids.mask(unnamed, made).duplicated(keep=False)]
            repeated[alike.index] = _in_an_earlier_log(alike, np.array(logs)[alike.index])
        is_reused = ids[~repeated].duplicated(keep=False).reindex_like(ids).eq(1)
        shared = ~unnamed & ~repeated & is_reused
        ids = ids.mask(unnamed, made).mask(shared, ids[shared] + "-" + made[shared])
        ids, traces = ids[~repeated], traces[~repeated]
        if (twins := ids.duplicated(keep=False)).any():
            ids[twins] += "-" + ids[twins].groupby(ids[twins]).cumcount().astype(str).astype(object)
    return traces.assign(id=ids)


def _in_an_earlier_log(rows: pd.DataFrame, logs: np.ndarray) -> pd.Series:
    """Whether each row with no id repeats another log's. Equal rows in one log are two requests."""
    content = pd.util.hash_pandas_object(rows, index=False, categorize=False)
    nth = content.groupby([content, logs]).cumcount()
    # Where times are only to the minute, different requests are often equal.
    has_seconds = rows["at"].dt.second + rows["at"].dt.microsecond > 0
    return pd.DataFrame({"content": content, "nth": nth}).duplicated() & has_seconds


def _split_conversations(table: Table, names: dict[str, str]) -> None:
    """Give each row that holds messages its last message and its reply, or else its error."""
    theirs = {ours: f"our {ours}" for ours in CONVERSATION_KEYS} | {
        new: old for old, new in names.items()
    }
    history, said, reply, error = (theirs[n] for n in ("history", "input", "output", "error"))
    ending = theirs.get("finish_reason", theirs.get("stop_reason", ""))
    has_changed = False
    for row in table.rows:
        if history in row or may_hold_messages(row.get(said)) or may_hold_messages(row.get(reply)):
            try:
                split = split_conversation(
                    {ours: row.get(theirs[ours]) for ours in CONVERSATION_KEYS}
                )
            except InputError as fault:
                raise InputError(f"{row.where}: the conversation {fault}.") from None
            row.update({theirs[ours]: split.get(ours) for ours in CONVERSATION_KEYS})
            has_changed = True
        if ending in row and (how := ending_for(row[ending])) in ("cut_off", "filtered"):
            row[error] = READERS["error"][0](row.get(error)) or unfinished_error(how, row[ending])
            has_changed = True
    if has_changed:
        names |= {theirs[ours]: ours for ours in CONVERSATION_KEYS}


def _parse_text_columns(columns: Columns, where: Callable[[int], str], decimal_comma: bool) -> None:
    """Parse the fields and measures of a log whose cells are all text. A blank reply is empty."""
    fields = columns.cells.keys() - {*OURS, _CLOCK}
    for name in fields | (columns.cells.keys() & _NUMBERS):
        cells = columns.filled(name)
        texts = {cell: cell.strip() for cell in set(cells) if isinstance(cell, str)}
        if name in _NUMBERS:
            # A count has no decimals, so its points and commas can only part thousands.
            read = measure_reader(texts.values(), decimal_comma and _TYPES[name] == "number")
        else:
            read = field_reader(texts.values(), lists=False)
        try:
            values = {cell: read(text) for cell, text in texts.items()}
        except InputError as error:
            raise InputError(f'{where(0)} or later: "{name}" {error}.') from None
        cells[:] = [values.get(cell, cell) for cell in cells]
    columns.cells["output"] = [cell or "" for cell in columns.filled("output")]


def _pop_times(columns: Columns) -> list[Any]:
    """Remove the time columns, and return each row's date and time as one cell."""
    cells = columns.filled("at")
    if _CLOCK in columns.cells:
        clocks = columns.filled(_CLOCK)
        cells = [f"{d} {c}" if d and c else d for d, c in zip(cells, clocks, strict=True)]
    for name in ("at", _CLOCK):
        columns.cells.pop(name, None)
    return cells


def _convert_known_columns(columns: Columns, where: Callable[[int], str]) -> None:
    """Convert measures, errors, ids and texts to their types, in place."""
    cells = columns.cells
    for name in {*_NUMBERS, "error"} & cells.keys():
        cells[name] = _convert(columns.filled(name), name, where)
    if "latency_ms" in cells and "latency_s" not in cells:
        cells["latency_s"] = [ms and ms / 1000 for ms in cells.pop("latency_ms")]
    for name in {"id", "input", "output"} & cells.keys():
        cells[name] = [c if c is None or type(c) is str else as_text(c) for c in cells[name]]
    if "error" in cells:
        replies = columns.filled("output")
        for place in (place for place, error in enumerate(cells["error"]) if error):
            replies[place] = replies[place] or None


def _without_failed_replies(traces: pd.DataFrame) -> pd.DataFrame:
    """Blank the reply of each request that met an error, whatever its user was shown.

    The calls that it made before the error stay.
    """
    reply = {"output", schema.OUTLINE}
    whole = reply | {"output_tool_calls"}
    failures = [(traces["error"].notna(), reply)] if "error" in traces else []
    if {DAMAGED, UNRECORDED} <= {*traces}:  # A blank cell of a damaged trace is no empty reply.
        failures.append((traces[DAMAGED].notna() & traces[UNRECORDED].notna(), whole))
    if DAMAGED in traces:
        failures.append((traces[DAMAGED].isin([PAUSED_TRACE]), whole))
    for failed, names in failures:
        for name in names & {*traces}:
            traces[name] = traces[name].where(~failed, None)
    return traces


def _convert(cells: list[Any], name: str, where: Callable[[int], str]) -> list[Any]:
    read, form = READERS[_TYPES[name]]
    values = []
    try:
        for cell in cells:
            values.append(read(cell))
    except InputError as error:
        raise InputError(f'{where(len(values))}: "{name}" {error}. Expected {form}.') from None
    return values
