"""Labelling tasks, revoked links, and what each rater has done."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.records import Label, now, to_json
from workbench.secrets import public_name, redact_json
from workbench.store.labels import label_record, labels_from
from workbench.store.runs import among
from workbench.store.workspace import Workspace


@dataclass(frozen=True)
class StoredTask:
    id: str
    name: str | None
    run: str
    at: str
    plan: dict[str, Any]


class Action(NamedTuple):
    """One thing that a rater did: `label`, `skip`, `undo`, or `again` for the skipped items."""

    id: str
    kind: str
    item: str | None
    labels: list[Label]


def save_task(workspace: Workspace, task: StoredTask) -> None:
    name = task.name and public_name(task.name)
    row = task.id, name, task.run, task.at, redact_json(to_json(task.plan))
    with workspace.writing() as db:
        db.execute("INSERT OR IGNORE INTO tasks VALUES (?, ?, ?, ?, ?)", row)


def stored_tasks(workspace: Workspace, id_or_name: str | None = None) -> list[StoredTask]:
    """The newest first."""
    if not workspace.path.exists():
        return []
    query = "SELECT * FROM tasks WHERE coalesce(?, id) IN (id, name) ORDER BY at DESC"
    found = workspace.read(query, id_or_name)
    return [StoredTask(id, name, run, at, json.loads(plan)) for id, name, run, at, plan in found]


def revoke_link(workspace: Workspace, task: str, rater: str) -> None:
    with workspace.writing() as db:
        db.execute("INSERT OR IGNORE INTO revocations VALUES (?, ?, ?)", (task, rater, now()))


def times_revoked(workspace: Workspace, task: str, rater: str) -> int:
    query = "SELECT count(*) FROM revocations WHERE task = ? AND rater = ?"
    return workspace.read(query, task, rater)[0][0]


def save_actions(db: sqlite3.Connection, queue: str, rater: str, actions: list[Action]) -> int:
    """Returns how many were new."""
    rows = [
        (queue, rater, id, kind, item, now(), redact_json(to_json([*map(label_record, labels)])))
        for id, kind, item, labels in actions
    ]
    query = "INSERT OR IGNORE INTO actions VALUES (?, ?, ?, ?, ?, ?, ?)"
    return db.executemany(query, rows).rowcount


def read_actions(
    db: sqlite3.Connection, queue: str, rater: str, ids: Iterable[str]
) -> dict[str, Action]:
    named, listed = among("id", ids)
    query = f"SELECT id, kind, item, labels FROM actions WHERE queue = ? AND rater = ? AND {named}"
    return {
        id: Action(id, kind, item, labels_from(labels))
        for id, kind, item, labels in db.execute(query, (queue, rater, listed))
    }


def steps_taken(workspace: Workspace, queue: str, rater: str) -> list[tuple[str, str | None]]:
    """The kind and the item of each action, the oldest first."""
    query = "SELECT kind, item FROM actions WHERE queue = ? AND rater = ? ORDER BY at, rowid"
    return workspace.read(query, queue, rater)


def last_active(workspace: Workspace, queue: str) -> dict[str, str]:
    query = "SELECT rater, max(at) FROM actions WHERE queue = ? GROUP BY rater"
    return dict(workspace.read(query, queue))
