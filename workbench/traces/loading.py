"""`wb.load_traces` and `wb.delete_traces`. Traces are a plain frame, which also loads as cases."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
import pandas as pd

from workbench.alignment.drafts import without_quotes
from workbench.analysis.clustering import MAY_LINK
from workbench.errors import InputError, choices
from workbench.memory import gc_paused
from workbench.messages.speakers import as_agents
from workbench.records import text_of
from workbench.store.deletion import remove_traces
from workbench.store.received import read_received, remove_received
from workbench.store.traces import read_traces
from workbench.store.workspace import Workspace
from workbench.tables.cells import plain
from workbench.tables.grouping import group_key
from workbench.tables.schema import OUTLINE, RESUMED
from workbench.tables.sessions import SESSIONS
from workbench.text.json_values import as_text
from workbench.traces import writer
from workbench.traces.columns import Columns, sort_traces
from workbench.traces.exports.spans import as_json, unpacked
from workbench.traces.logs import read_exports, read_logs
from workbench.traces.times import from_seconds, moment, parse_timezone

if TYPE_CHECKING:
    from workbench._typing import LogsLike, TimeLike


def load_traces(
    source: LogsLike | None = None,
    columns: Mapping[str, str] | None = None,
    *,
    since: TimeLike | None = None,
    until: TimeLike | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Load the traces that were recorded here, or those in your logs or another tool's export.

    Args:
        source: Nothing, for what `wb.trace` recorded and `workbench serve` received. Or a log
            (JSON Lines, CSV, XLSX), or an export from Langfuse, LangSmith, Phoenix or
            OpenTelemetry. It may be a file, a pattern like "logs/*.jsonl", a list of paths, an
            export's folder, a DataFrame, or a list of dicts or of an SDK's objects.
        columns: Renames, as in `{"user_query": "input"}`.
        since: The earliest time: a date, or an age like "30 days".
        until: The time to stop before, in the same forms.
        timezone: Where days begin and end, and the zone of times that name none. UTC by default.
        dayfirst: Whether 01/02/2027 is in February, if no date in the log shows it.
        sheet: Which of a workbook's sheets to read.

    Returns:
        One row a trace, the oldest first: `id at input output`, any details, and the fields.
        A warning counts and names any that are damaged or left out.

    Example:
        >>> log = [{"at": "2027-01-31 14:05", "user_query": "Is it ready?", "output": "Yes."}]
        >>> traces = wb.load_traces(log, {"user_query": "input"}, timezone="Asia/Kolkata")
        >>> list(traces.columns)
        ['id', 'at', 'input', 'output']
    """
    if source is None and (columns or sheet or dayfirst is not None):
        raise InputError("columns, sheet and dayfirst are for a log. Name one, or leave them out.")
    zone = parse_timezone(timezone)
    start = -np.inf if since is None else moment(since, "since", zone).timestamp()
    end = np.inf if until is None else moment(until, "until", zone).timestamp()
    with gc_paused():
        if source is None:
            traces = _recorded(start, end)
            traces["at"] = traces["at"].dt.tz_convert(zone)
            records = read_received(Workspace.find(), start, end)
            if (received := read_exports(records, "The received spans", timezone)) is not None:
                received = _between(received, start, end)
                traces = _together(traces, received) if len(traces) else received
        else:
            traces = _between(read_logs(source, columns, timezone, dayfirst, sheet), start, end)
    return _with_speakers(sort_traces(traces))


def _with_speakers(traces: pd.DataFrame) -> pd.DataFrame:
    """Mark, in each history, what the session's traces show that the agent wrote as the user."""
    names = [name for name in SESSIONS if name in traces]
    if not (names and OUTLINE in traces and "history" in traces):
        return traces
    outlines = traces[OUTLINE].tolist()
    if not (places := [at for at, cell in enumerate(outlines) if '"user"' in str(cell)]):
        return traces
    ids = traces[names].astype(object).where(traces[names].notna(), None).to_numpy()
    sessions = [next(filter(None, map(as_text, row)), "") for row in ids]
    own: dict[str, set[str]] = defaultdict(set)
    for at in places:
        own[sessions[at]].update(map(text_of, filter(_has_users_role, _listed(outlines[at]))))
    own.pop("", None)
    # The input of a trace that resumed is only inferred.
    asked = traces["input"].mask(traces[RESUMED].notna()) if RESUMED in traces else traces["input"]
    for session, said in zip(sessions, asked, strict=True):
        if session in own:
            own[session].discard(said)
    histories = traces["history"].tolist()
    for at, session in enumerate(sessions):
        if (texts := own.get(session)) and (turns := _listed(histories[at])):
            marked = [
                as_agents(turn) if _has_users_role(turn) and text_of(turn) in texts else turn
                for turn in turns[:-1]
            ]
            histories[at] = as_json([*marked, turns[-1]]).decode()
    return traces.assign(history=pd.Series(histories, dtype=object))


def _listed(cell: Any) -> list[Any]:
    """Return the list in a cell of JSON. Any other cell is refused when it is read as a case."""
    return found if isinstance(found := unpacked(cell), list) else []


def _has_users_role(turn: Any) -> bool:
    return isinstance(turn, dict) and turn.get("role") == "user"


def _between(traces: pd.DataFrame, start: float, end: float) -> pd.DataFrame:
    if start > -np.inf:
        traces = traces[traces["at"] >= from_seconds(np.array([start]))[0]]
    if end < np.inf:
        traces = traces[traces["at"] < from_seconds(np.array([end]))[0]]
    return traces


def _together(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    both = pd.concat([first, second], ignore_index=True)
    for name in both.columns[both.dtypes == "object"]:  # What one of them lacks is None, as usual.
        both[name] = both[name].where(both[name].notna(), None)
    return both


def as_traces(given: LogsLike) -> pd.DataFrame:
    """Return a frame from `load_traces`, perhaps filtered since, as it is. Load anything else."""
    if isinstance(given, pd.DataFrame) and {"id", "at"} <= {*given}:
        if isinstance(given["at"].dtype, pd.DatetimeTZDtype) and given["at"].notna().all():
            return given if given["id"].is_unique else given.drop_duplicates("id")
    elif given is None or (isinstance(given, str | os.PathLike) and not str(given)):
        raise InputError("Expected traces, such as those that wb.load_traces() gives.")
    return load_traces(given)


def delete_traces(older_than: TimeLike | None = None, **fields: object) -> int:
    """Delete the recorded traces that meet every condition.

    Every copy of their text in the workspace goes too. Verdicts and people's labels stay.

    Args:
        older_than: An age like "30 days", or a date.
        **fields: Values to match, as in `user="u17"`. A list stands for any of its items, and a
            value matches as summaries group it.

    Returns:
        How many traces were deleted.
    """
    if older_than is None and not fields:
        raise InputError('Say which to delete, as in older_than="30 days" or user="u17".')
    before = None if older_than is None else moment(older_than, "older_than", parse_timezone(None))
    traces = load_traces(until=None if fields else before)
    chosen = np.ones(len(traces), bool) if before is None else traces["at"] < before
    for name, value in fields.items() if len(traces) else ():
        if name not in traces:
            raise InputError(f'No trace has "{name}". {choices(name, traces.columns)}')
        options: Any = value if pd.api.types.is_list_like(value) else [value]
        if not all(as_text(plain(option)).strip() for option in options):
            raise InputError(f"{name} is {value!r}. Expected the value whose traces are to go.")
        key = str if name == "id" else group_key
        wanted = {*map(key, options)}
        chosen &= np.array([key(cell) in wanted for cell in traces[name].tolist()])
    if (workspace := Workspace.find()).path.exists():
        if before is not None and not fields:  # Spans that never became a trace grow old too.
            remove_received(workspace, before.timestamp())
        remove_traces(workspace, traces["id"][chosen].tolist(), without_quotes, MAY_LINK)
    return int(chosen.sum())


def _recorded(start: float, end: float) -> pd.DataFrame:
    writer.flush()
    columns, ids, seconds = Columns(), [], []
    for rows in read_traces(Workspace.find(), start, end):
        columns.add([orjson.loads(record) for _, _, record in rows])
        ids += [row[0] for row in rows]
        seconds += [row[1] for row in rows]
    frame = columns.frame()
    frame["id"], frame["at"] = pd.Series(ids, dtype=object), from_seconds(np.array(seconds, float))
    return frame
