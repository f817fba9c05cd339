"""Recorded traces."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from workbench.store._sql import connect, transaction
from workbench.store.workspace import Workspace

BATCH = 20_000
LOCKED_AFTER_MS = 200

TraceRow = tuple[str, float, str]
"""The id, the time in seconds since 1970, and the other columns as a JSON object."""


def add_traces(workspace: Workspace, rows: list[TraceRow]) -> bool:
    """False if another writer holds the workspace, so that nothing was saved."""
    with closing(connect(workspace)) as db:
        db.execute(f"PRAGMA busy_timeout = {LOCKED_AFTER_MS}")
        try:
            with transaction(db):
                db.executemany("INSERT INTO traces VALUES (?, ?, ?)", rows)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                return False
            raise
    return True


def read_traces(workspace: Workspace, since: float, until: float) -> Iterator[list[TraceRow]]:
    if workspace.path.exists():
        with closing(connect(workspace)) as db, workspace.explaining():
            found = db.execute("SELECT * FROM traces WHERE at >= ? AND at < ?", (since, until))
            while rows := found.fetchmany(BATCH):
                yield rows
