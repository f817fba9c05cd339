"""Recorded traces."""

from __future__ import annotations

import hmac
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress

from filelock import FileLock

from workbench.store._sql import connect, transaction
from workbench.store.workspace import Workspace

BATCH = 20_000
LOCKED_AFTER_MS = 200
KEY_FILE = "threads.key"
KEY_BYTES = 32
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")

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


def pseudonym(workspace: Workspace, thread_id: str) -> str:
    """Return a name for a thread that only someone with the workspace's key can tie to its id.

    It has no digits, which a redact hook could take for a phone number.
    """
    signed = hmac.digest(_key(workspace), thread_id.encode(errors="surrogatepass"), "sha256")
    return signed[:12].hex().translate(_AS_LETTERS)


def _key(workspace: Workspace) -> bytes:
    """Return the key that all processes share. It is in no table, and so in no export."""
    path = workspace.folder / KEY_FILE
    with suppress(FileNotFoundError):
        if len(key := path.read_bytes()) >= KEY_BYTES:
            return key
    workspace.make_folder()
    with FileLock(workspace.folder / "threads.lock"):
        path.touch(mode=0o600)
        if path.stat().st_size < KEY_BYTES:
            path.write_bytes(os.urandom(KEY_BYTES))
        return path.read_bytes()


def read_traces(workspace: Workspace, since: float, until: float) -> Iterator[list[TraceRow]]:
    if workspace.path.exists():
        with closing(connect(workspace)) as db, workspace.explaining():
            found = db.execute("SELECT * FROM traces WHERE at >= ? AND at < ?", (since, until))
            while rows := found.fetchmany(BATCH):
                yield rows
