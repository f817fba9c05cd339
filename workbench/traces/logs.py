"""Users' own logs as traces: their files, their columns' names, and an id for each row."""

from __future__ import annotations

import glob
import os
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import count, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.errors import InputError, choices
from workbench.secrets import is_secret_name
from workbench.tables import schema
from workbench.tables.grids import column_key
from workbench.tables.nested import lift_paths
from workbench.tables.reader import Table, checked_renames, read_table, refuse_sheet, usual_names
from workbench.tables.streams import read_parts
from workbench.traces import log_cells, otlp
from workbench.traces.columns import Columns
from workbench.traces.times import read_times

MAX_TRACES = 5_000_000
MAX_COLUMNS = 500
_KNOWN = schema.known_names("logs")


def read_logs(
    source: Any,
    given: Mapping[str, str] | None,
    zone: str | None,
    dayfirst: bool | None,
    sheet: str | None = None,
) -> pd.DataFrame:
    given = checked_renames(given)
    renames = {column_key(old): new for old, new in given.items()}
    columns, places, is_text, decimal_comma = Columns(), _Places(), False, False
    seen: dict[str, str] = {}  # Each column's name as it was first written, by its key.
    logs: list[int] = []  # The number of each row's log.
    for log, table in _tables(source, {*_KNOWN, *renames}, sheet):
        lift_paths(table, given)
        for name in table.columns:
            seen.setdefault(column_key(name), name)
        names = _our_names(table, renames, seen)
        _join_other_names(table, names)
        log_cells.settle_rows(table, names)
        columns.add(table.rows, names)
        places.add(table)
        logs += [log] * len(table.rows)
        is_text |= table.is_text
        decimal_comma |= table.decimal_comma
        if columns.count > MAX_TRACES or len(seen) > MAX_COLUMNS:
            raise InputError(
                f"{table.name} takes the log over the limit of {MAX_TRACES:,} traces or "
                f"{MAX_COLUMNS} columns. Load a part at a time."
            )
    _check_columns(columns, seen, renames, places.name)
    if is_text:
        log_cells.read_text_columns(columns, places.where, decimal_comma)
    times = read_times(log_cells.time_cells(columns), places.where, zone, dayfirst)
    log_cells.tidy(columns, places.where)
    traces = columns.frame()
    traces["at"] = times
    return log_cells.without_failed_replies(_with_ids(traces, logs))


def _tables(source: Any, known: set[str], sheet: str | None) -> Iterator[tuple[int, Table]]:
    """Each part of each log, with the log's number."""
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not (
        isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike)
    ):
        yield 0, read_table(source, sheet=sheet)
        return
    spans, numbers = otlp.Spans(), count()
    for given in source:
        pattern = os.path.expanduser(given)  # noqa: PTH111, as a pattern is not yet a path
        found = [] if os.path.isfile(pattern) else sorted(glob.glob(pattern))  # noqa: PTH113, PTH207
        for path in map(Path, found or [pattern]):
            if otlp.is_otlp(path):
                refuse_sheet(sheet, path.name)
                spans.read(path)
            else:
                yield from zip(repeat(next(numbers)), read_parts(path, known, sheet))
    if spans.names:
        yield next(numbers), spans.table()


class _Places:
    """Where in its file each row was."""

    def __init__(self) -> None:
        self.name = "the log"
        self._starts, self._parts = [0], list[tuple[str, np.ndarray]]()

    def add(self, table: Table) -> None:
        self.name = table.name
        if rows := table.rows:
            self._parts.append((rows[0].source, np.array([row.number for row in rows])))
            self._starts.append(self._starts[-1] + len(rows))

    def where(self, place: int) -> str:
        part = bisect_right(self._starts, place) - 1
        source, numbers = self._parts[part]
        return f"{source} {numbers[place - self._starts[part]]}"


def _our_names(table: Table, renames: Mapping[str, str], seen: Mapping[str, str]) -> dict[str, str]:
    names = {}
    for name in table.columns:
        key = column_key(name)
        if key in renames or not is_secret_name(key):
            usual = name if seen[key] in table.columns else seen[key]
            names[name] = renames.get(key, key if key in _KNOWN else usual)
    usual_name = usual_names(names.values(), "logs")
    if usual_name.get("date") == "at":
        usual_name["time"] = "at:clock"
    names = {old: usual_name.get(new, new) for old, new in names.items()}
    if len(set(taken := [*names.values()])) < len(taken):
        twice = next(name for name in taken if taken.count(name) > 1)
        raise InputError(f'{table.name}: two columns would be "{twice}". Rename or remove one.')
    return names


def _join_other_names(table: Table, names: dict[str, str]) -> None:
    """A log may rename a key partway. Two that differ in a row are two things, and stay apart."""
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
    """Logs that overlap repeat a trace. An id that is a conversation's is made one a turn."""
    ids = traces["id"] if "id" in traces else pd.Series(None, traces.index, object)
    unnamed = ids.isna()
    unclear = unnamed | ids.duplicated(keep=False)
    if unclear.any():
        said = traces.loc[unclear, [name for name in ("input", "output") if name in traces]]
        said = said.assign(at=traces["at"][unclear].dt.tz_convert(None).astype("int64"))
        hashes = pd.util.hash_pandas_object(said, index=False, categorize=False)
        made = pd.Series([f"{number:016x}" for number in hashes.tolist()], said.index, object)
        repeated = ~unnamed & pd.DataFrame({"id": ids, "made": made}).duplicated()
        if logs[0] != logs[-1]:  # With no id, rows that are alike within one log are two requests.
            alike = traces[unnamed & ids.mask(unnamed, made).duplicated(keep=False)]
            whole = pd.util.hash_pandas_object(alike, index=False, categorize=False)
            nth = whole.groupby([whole, np.array(logs)[alike.index]]).cumcount()
            timed = alike["at"].dt.second + alike["at"].dt.microsecond > 0  # Else many are alike.
            repeated[alike.index] = pd.DataFrame({"whole": whole, "nth": nth}).duplicated() & timed
        shared = (
            ~unnamed & ~repeated & ids[~repeated].duplicated(keep=False).reindex_like(ids).eq(1)
        )
        ids = ids.mask(unnamed, made).mask(shared, ids[shared] + "-" + made[shared])
        ids, traces = ids[~repeated], traces[~repeated]
        if (twins := ids.duplicated(keep=False)).any():
            ids[twins] += "-" + ids[twins].groupby(ids[twins]).cumcount().astype(str).astype(object)
    return traces.assign(id=ids)
