"""Labelling tasks, revoked links, and what each rater has done."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from workbench.records import EvaluatorSpec, Label, now, to_json
from workbench.secrets import public_name, redact_json
from workbench.store._sql import among, connect, read, transaction, writing
from workbench.store.backup import back_up_labels
from workbench.store.labels import insert_labels, label_record, labels_from, labels_since
from workbench.store.workspace import Workspace


class TaskPlan(TypedDict):
    """What a task asks, of which items, and of whom."""

    questions: list[EvaluatorSpec]
    items: list[tuple[str, int, float]]
    """Each item's id in the queue, its row in the run, and its sampling weight."""
    asks: dict[str, list[str]]
    """The names of the questions to ask, for each item that is not asked all of them."""
    raters: dict[str, list[int]]
    """Each rater's share, as indices into `items`."""
    note: str | None
    """Why the items are not a random sample of the run, if they are not."""


@dataclass(frozen=True)
class StoredTask:
    id: str
    name: str | None
    run: str
    at: str
    plan: TaskPlan

    @property
    def raters(self) -> list[str]:
        return list(self.plan["raters"])

    @property
    def title(self) -> str:
        return self.name or ", ".join(question["name"] for question in self.plan["questions"])


class Action(NamedTuple):
    """One thing that a rater did: `label`, `skip`, `undo`, or `again` for the skipped items."""

    id: str
    kind: str
    item: str | None
    labels: list[Label]


def save_task(workspace: Workspace, task: StoredTask) -> None:
    """Store a new task, or the present plan of one that has grown."""
    name = task.name and public_name(task.name)
    row = task.id, name, task.run, task.at, redact_json(to_json(task.plan))
    query = """INSERT INTO tasks VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET plan = excluded.plan"""
    with writing(workspace) as db:
        db.execute(query, row)


def stored_tasks(workspace: Workspace, id_or_name: str | None = None) -> list[StoredTask]:
    """Return all tasks, or those with this id or name, the newest first."""
    if not workspace.path.exists():
        return []
    query = "SELECT * FROM tasks WHERE coalesce(?, id) IN (id, name) ORDER BY at DESC"
    found = read(workspace, query, id_or_name)
    return [StoredTask(id, name, run, at, json.loads(plan)) for id, name, run, at, plan in found]


def revoke_link(workspace: Workspace, task: str, rater: str) -> None:
    with writing(workspace) as db:
        db.execute("INSERT OR IGNORE INTO revocations VALUES (?, ?, ?)", (task, rater, now()))


def times_revoked(workspace: Workspace, task: str, rater: str) -> int:
    query = "SELECT count(*) FROM revocations WHERE task = ? AND rater = ?"
    return read(workspace, query, task, rater)[0][0]


def last_active(workspace: Workspace, queue: str) -> dict[str, str]:
    """Return the time of each rater's latest action in a queue."""
    query = "SELECT rater, max(at) FROM actions WHERE queue = ? GROUP BY rater"
    return dict(read(workspace, query, queue))


@contextmanager
def open_action_log(workspace: Workspace, queue: str, rater: str) -> Iterator[ActionLog]:
    """Open a rater's log. All that is done in the block shares one connection."""
    with closing(connect(workspace)) as db, workspace.explaining():
        yield ActionLog(db, queue, rater)
    back_up_labels(workspace)


class ActionLog:
    """One rater's actions in one queue. Each is stored once, with the labels that it gave."""

    def __init__(self, db: sqlite3.Connection, queue: str, rater: str) -> None:
        self._db, self._queue, self._rater = db, queue, rater

    def history(self) -> list[tuple[str, str | None]]:
        """Return the kind and the item of each action, the oldest first."""
        query = "SELECT kind, item FROM actions WHERE queue = ? AND rater = ? ORDER BY at, rowid"
        return self._db.execute(query, (self._queue, self._rater)).fetchall()

    def labels_after(self, cursor: int) -> tuple[list[Label], int]:
        """Return the rater's labels, from any source, stored after `cursor`; and a new cursor."""
        return labels_since(self._db, self._rater, cursor)

    def find(self, ids: Iterable[str]) -> dict[str, Action]:
        """Return, by id, those of these actions that are stored."""
        named, listed = among("id", ids)
        query = f"""SELECT id, kind, item, labels FROM actions
            WHERE queue = ? AND rater = ? AND {named}"""
        rows = self._db.execute(query, (self._queue, self._rater, listed))
        return {id: Action(id, kind, item, labels_from(labels)) for id, kind, item, labels in rows}

    def commit(
        self,
        sent: Sequence[str],
        stored: Mapping[str, Action],
        new: list[Action],
        with_labels: bool,
    ) -> tuple[list[Label], bool]:
        """Store a batch in one transaction, which is on the disk when this returns.

        Args:
            sent: The ids in the batch, in order.
            stored: The actions that `find` gave.
            new: The rest of the batch, less any action that was refused.
            with_labels: Whether to store the batch's labels too.

        Returns:
            The batch's labels, and whether another process had just stored one of the new
            actions. If it had, that process's labels count.
        """
        actions = {**stored, **{action.id: action for action in new}}
        with transaction(self._db):
            lost_race = self._insert(new) < len(new)
            if lost_race:
                actions = self.find(sent)
            accepted = [actions[id] for id in dict.fromkeys(sent) if id in actions]
            labels = [label for action in accepted for label in action.labels]
            if with_labels:
                insert_labels(self._db, labels)
        return labels, lost_race

    def _insert(self, actions: list[Action]) -> int:
        rows = []
        for id, kind, item, labels in actions:
            records = redact_json(to_json([label_record(label) for label in labels]))
            rows.append((self._queue, self._rater, id, kind, item, now(), records))
        query = "INSERT OR IGNORE INTO actions VALUES (?, ?, ?, ?, ?, ?, ?)"
        return self._db.executemany(query, rows).rowcount
