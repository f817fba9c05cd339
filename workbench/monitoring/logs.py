"""Users' own logs as traces."""

from __future__ import annotations

import glob
import math
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.errors import InputError, choices
from workbench.files.cells import as_text, json_or_text, reader_for
from workbench.files.grids import column_key
from workbench.files.streams import read_parts
from workbench.files.tables import Table, read_table
from workbench.monitoring import otlp
from workbench.monitoring.columns import MEASURES, OURS, Columns
from workbench.monitoring.conversations import settle
from workbench.monitoring.times import read_times
from workbench.secrets import is_secret_name

MAX_TRACES = 5_000_000
MAX_COLUMNS = 500
_ALSO_CALLED = {
    "id": ["trace_id", "request_id"],
    "at": ["timestamp", "@timestamp", "datetime", "created_at", "ts", "date", "time"],
    "input": ["user_message", "question", "query", "prompt"],
    "output": ["response", "reply", "answer", "completion"],
    "history": ["messages"],
    "output_tool_calls": ["tool_calls"],
}
_KNOWN = {*OURS, "latency_ms", *(name for names in _ALSO_CALLED.values() for name in names)}
_NOTHING = {"", "none", "null", "nan", "na", "n/a", "-"}
_NO_ERROR = {*_NOTHING, "false", "0", "no"}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. ]\d\d\d?)*[,. ]\d{3}")


def read_logs(
    source: Any, renames: Mapping[str, str], zone: str | None, dayfirst: bool | None
) -> pd.DataFrame:
    if not isinstance(renames, Mapping):
        raise InputError(f'columns is {renames!r:.60}. Expected a dict: {{"question": "input"}}.')
    renames = {column_key(str(old)): new for old, new in renames.items()}
    columns, places, seen, is_text = Columns(), _Places(), dict[str, None](), False
    for table in _tables(source, {*_KNOWN, *renames}):
        names = _our_names(table, renames)
        if not table.is_text and "history" in names.values():
            _settle_rows(table, names)
        columns.add(table.rows, names)
        places.add(table)
        seen |= dict.fromkeys(table.columns)
        is_text |= table.is_text
        if columns.count > MAX_TRACES or len(seen) > MAX_COLUMNS:
            raise InputError(
                f"{table.name} takes the log over the limit of {MAX_TRACES:,} traces or "
                f"{MAX_COLUMNS} columns. Load a part at a time."
            )
    _check_columns(columns, seen, renames, places.name)
    if is_text:
        _read_text_columns(columns, places.where)
    times = read_times(_time_cells(columns), places.where, zone, dayfirst)
    _tidy(columns, places.where)
    traces = columns.frame()
    traces["at"] = times
    return _with_ids(traces)


def _tables(source: Any, known: set[str]) -> Iterator[Table]:
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not (
        isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike)
    ):
        yield read_table(source)
        return
    spans = otlp.Spans()
    for given in source:
        pattern = os.path.expanduser(given)  # noqa: PTH111, as a pattern is not yet a path
        found = [] if os.path.isfile(pattern) else sorted(glob.glob(pattern))  # noqa: PTH113, PTH207
        for path in map(Path, found or [pattern]):
            if otlp.is_otlp(path):
                spans.read(path)
            else:
                yield from read_parts(path, known)
    if spans.names:
        yield spans.table()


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


def _our_names(table: Table, renames: Mapping[str, str]) -> dict[str, str]:
    names = {}
    for name in table.columns:
        key = column_key(name)
        if key in renames or not is_secret_name(key):
            names[name] = renames.get(key, key if key in _KNOWN else name)
    for ours, others in _ALSO_CALLED.items():
        present = {new: old for old, new in names.items()}
        if ours not in present and (other := next((o for o in others if o in present), None)):
            names[present[other]] = ours
            if other == "date" and "time" in present:
                names[present["time"]] = "at:clock"
    if len(set(taken := [*names.values()])) < len(taken):
        twice = next(name for name in taken if taken.count(name) > 1)
        raise InputError(f'{table.name}: two columns would be "{twice}". Rename or remove one.')
    return names


def _check_columns(
    columns: Columns, seen: Mapping[str, None], renames: Mapping[str, str], name: str
) -> None:
    if not columns.count:
        raise InputError(f"There are no traces in {name}.")
    for old in renames.keys() - map(column_key, seen):
        raise InputError(f'{name} has no column "{old}" to rename. {choices(old, seen)}')
    present = {*columns.cells}
    for wanted, what, others in [
        ("at", "time", ()),
        ("input", "user's message", ("history",)),
        ("output", "reply", ("history", "output_tool_calls", "error")),
    ]:
        if not present & {wanted, *others}:
            raise InputError(
                f"{name} has no column for the {what}. Its columns are {', '.join(seen):.300}. "
                f'Name it, as in columns={{"your column": "{wanted}"}}.'
            )


def _settle_rows(table: Table, names: dict[str, str]) -> None:
    """Give each row that has a conversation its last message and its reply."""
    parts = ("input", "output", "history", "output_tool_calls")
    theirs = {ours: f"our {ours}" for ours in parts} | {new: old for old, new in names.items()}
    names |= {theirs[ours]: ours for ours in parts}
    for row in table.rows:
        if theirs["history"] in row:
            try:
                settled = settle({ours: row.get(theirs[ours]) for ours in parts})
            except InputError as error:
                raise InputError(f"{row.where}: the conversation {error}.") from None
            row.update({theirs[ours]: settled.get(ours) for ours in parts})


def _read_text_columns(columns: Columns, where: Callable[[int], str]) -> None:
    """In a grid every cell is text, and a blank is all that can be said for an empty reply."""
    for name in [*columns.cells]:
        cells = columns.filled(name)
        if name not in OURS and name not in ("at:clock", "latency_ms"):
            texts = {cell for cell in set(cells) if isinstance(cell, str)}
            read = reader_for(text.strip() for text in texts)
            read = str if read is json_or_text else read
            try:
                values = {text: read(text.strip()) for text in texts}
            except InputError as error:
                raise InputError(f'{where(0)} or later: "{name}" {error}.') from None
            cells[:] = [values.get(cell, cell) for cell in cells]
    if "history" in columns.cells:
        parts = {n: columns.filled(n) for n in ("input", "output", "history", "output_tool_calls")}
        for place, history in enumerate(parts["history"]):
            if history is not None:
                try:
                    settled = settle({name: cells[place] for name, cells in parts.items()})
                except InputError as error:
                    raise InputError(f"{where(place)}: the conversation {error}.") from None
                for name, cells in parts.items():
                    cells[place] = as_text(settled.get(name)) or None
    columns.cells["output"] = [cell or "" for cell in columns.filled("output")]


def _time_cells(columns: Columns) -> list[Any]:
    cells = columns.filled("at")
    if "at:clock" in columns.cells:
        clocks = columns.filled("at:clock")
        cells = [f"{d} {c}" if d and c else d for d, c in zip(cells, clocks, strict=True)]
    for name in ("at", "at:clock"):
        columns.cells.pop(name, None)
    return cells


def _tidy(columns: Columns, where: Callable[[int], str]) -> None:
    cells = columns.cells
    for name in {*MEASURES, "latency_ms"} & cells.keys():
        cells[name] = _numbers(columns.filled(name), name, where)
    if "latency_ms" in cells and "latency_s" not in cells:
        cells["latency_s"] = [ms and ms / 1000 for ms in cells.pop("latency_ms")]
    for name in {"id", "input", "output", "error"} & cells.keys():
        cells[name] = [c if c is None or type(c) is str else as_text(c) for c in cells[name]]
    if "error" in cells:
        errors = [e if e and e.strip().lower() not in _NO_ERROR else None for e in cells["error"]]
        cells["error"], replies = errors, columns.filled("output")
        for place in (place for place, error in enumerate(errors) if error):
            replies[place] = replies[place] or None


def _numbers(cells: list[Any], name: str, where: Callable[[int], str]) -> list[Any]:
    numbers: list[Any] = []
    for cell in cells:
        try:
            numbers.append(_number(cell, "tokens" in name))
        except (ValueError, OverflowError):
            raise InputError(
                f'{where(len(numbers))}: "{name}" is "{cell!s:.40}". Expected a plain number, '
                "like 1250 or 1.25."
            ) from None
    return numbers


def _number(cell: Any, is_count: bool) -> float | None:
    if isinstance(cell, str):
        if (cell := cell.strip()).lower() in _NOTHING:
            return None
        if is_count and _GROUPED.fullmatch(cell):
            cell = re.sub(r"\D", "", cell)
        elif "," in cell and not _GROUPED.fullmatch(cell):
            cell = cell.replace(",", ".")
    if cell is None or not math.isfinite(number := float(cell)):
        return None
    return int(number) if is_count else number


def _with_ids(traces: pd.DataFrame) -> pd.DataFrame:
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
        shared = (
            ~unnamed & ~repeated & ids[~repeated].duplicated(keep=False).reindex_like(ids).eq(1)
        )
        ids = ids.mask(unnamed, made).mask(shared, ids[shared] + "-" + made[shared])
        ids, traces = ids[~repeated], traces[~repeated]
        if (twins := ids.duplicated(keep=False)).any():
            ids[twins] += "-" + ids[twins].groupby(ids[twins]).cumcount().astype(str).astype(object)
    return traces.assign(id=ids)
