"""Spans and events as they came over OTLP. They become traces only when they are loaded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import orjson

from workbench.store._sql import connect, writing
from workbench.store.workspace import Workspace

BATCH = 500

_WHOLE_TRACES = """SELECT record FROM received WHERE trace IN (
    SELECT trace FROM received WHERE at >= ? AND at < ?) ORDER BY trace, at, rowid"""


class Received(NamedTuple):
    trace: str
    key: str
    """A span's id, or an event's hash."""
    at: float
    """When it began, in seconds since 1970."""
    record: str
    """One item of OTLP JSON's `resourceSpans` or `resourceLogs`, which holds just this one."""


def add_received(workspace: Workspace, rows: list[Received]) -> None:
    """Save them all or none. One that is sent again takes the place of its earlier copy."""
    with writing(workspace) as db:
        db.executemany("REPLACE INTO received VALUES (?, ?, ?, ?)", rows)


def read_received(workspace: Workspace, since: float, until: float) -> Iterator[dict[str, Any]]:
    """Yield, as OTLP JSON exports, the whole of each trace that has a span in this time."""
    if not workspace.path.exists():
        return
    with closing(connect(workspace)) as db, workspace.explaining():
        found = db.execute(_WHOLE_TRACES, (since, until))
        while rows := found.fetchmany(BATCH):
            groups = [orjson.loads(record) for (record,) in rows]
            for kind in ("Spans", "Logs"):
                if own := [group for group in groups if f"scope{kind}" in group]:
                    yield {f"resource{kind}": own}


def remove_received(workspace: Workspace, before: float) -> None:
    """Delete all of each trace that began before a time, even one that could not be loaded."""
    with writing(workspace) as db:
        db.execute("PRAGMA secure_delete = ON")
        old = "SELECT trace FROM received WHERE at < ?"
        db.execute(f"DELETE FROM received WHERE trace IN ({old})", (before,))
