"""Recorded traces, and deleting them together with every copy of their text."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from workbench.errors import WorkbenchError
from workbench.records import SAMPLE_WEIGHT, to_json
from workbench.store.runs import among, stored_runs
from workbench.store.workspace import Workspace, transaction

DELETED = "[deleted]"
BATCH = 20_000
LOCKED_AFTER_MS = 200

TraceRow = tuple[str, float, str]
"""The id, the time in seconds since 1970, and the other columns as a JSON object."""


def add_traces(workspace: Workspace, rows: list[TraceRow]) -> bool:
    """False if another writer holds the workspace, so that nothing was saved."""
    with closing(workspace.connect()) as db:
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
        with closing(workspace.connect()) as db, workspace.explaining():
            found = db.execute("SELECT * FROM traces WHERE at >= ? AND at < ?", (since, until))
            while rows := found.fetchmany(BATCH):
                yield rows


def remove_traces(workspace: Workspace, ids: list[str]) -> None:
    """Runs keep their verdicts on these traces, and labels stay. The words go."""
    runs = stored_runs(workspace)
    with closing(workspace.connect()) as db, workspace.explaining():
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("CREATE TEMP TABLE gone (id TEXT PRIMARY KEY)")
        db.execute("CREATE TEMP TABLE said (reason TEXT PRIMARY KEY)")
        with transaction(db):
            db.executemany("INSERT OR IGNORE INTO gone VALUES (?)", zip(ids))
            db.execute("DELETE FROM traces WHERE id IN gone")
            for run in runs:
                _blank(db, run.number, run.plan.repeats * len(run.plan.agents))
            quoting = "SELECT 1 FROM json_tree(answer) WHERE atom IN said"
            db.execute(f"DELETE FROM answers WHERE EXISTS ({quoting})")
        # Deleted text lingers in free pages and in the log until both are written afresh.
        db.execute("PRAGMA temp_store = DEFAULT")
        db.execute("VACUUM")
        (busy, *_) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise WorkbenchError(
            f"The traces are deleted, but another program is reading {workspace.path}, so their "
            "text may still be on the disk. Delete again when it has finished."
        )


def _blank(db: sqlite3.Connection, run: int, rows_a_case: int) -> None:
    # A case made from a trace has its id, perhaps followed by "#" and more.
    query = """SELECT position, id, fields FROM cases
        WHERE run = ? AND substr(id, 1, instr(id || '#', '#') - 1) IN gone"""
    cases = db.execute(query, (run,)).fetchall()
    if not cases:
        return
    for position, id, fields in cases:
        kept = {k: v for k, v in json.loads(fields).items() if k in ("at", SAMPLE_WEIGHT)}
        record = {"id": id, "messages": [{"role": "user", "content": DELETED}]}
        db.execute(
            "UPDATE cases SET fields = ?, record = ? WHERE run = ? AND position = ?",
            (to_json(kept), to_json(record), run, position),
        )
    where, listed = among(f"row / {rows_a_case}", (position for position, *_ in cases))
    own = f"run = {run} AND {where}"
    own_words = f"{own} AND reason NOT IN ('', 'for people to label')"
    db.execute(f"INSERT OR IGNORE INTO said SELECT reason FROM scores WHERE {own_words}", (listed,))
    db.execute(f"UPDATE scores SET reason = '{DELETED}' WHERE {own_words}", (listed,))
    words = "'$.tool_calls', '$.data', '$.messages', '$.files', '$.steps'"
    db.execute(
        f"""UPDATE outputs SET error = iif(error IS NULL, NULL, '{DELETED}'),
            record = json_set(json_remove(record, {words}), '$.text', '{DELETED}') WHERE {own}""",
        (listed,),
    )
