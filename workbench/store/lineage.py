"""The runs from which another inherits labels, and what stays of them once they are deleted.

A label is a random sample only of the run that it was drawn from. So deleting that run leaves a
note, with no text in it, by which later runs can still tell which outputs the sample stands for.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

from workbench.records import digest, to_json
from workbench.store._sql import connect, listed, read
from workbench.store.runs import Plan, StoredRun, origins_of, run_with_id
from workbench.store.workspace import Workspace

NO_RUN = 0
"""The number under which `checks` keeps these notes. Runs are numbered from 1."""


class Items(NamedTuple):
    """A run's different items."""

    known: set[str]
    """All of them or, of a deleted run, those that had a label or were in another run."""
    total: int


class Source(NamedTuple):
    """A run that `reuse=` copied from."""

    origins: set[str]
    items: Callable[[], Items]


@dataclass(frozen=True)
class _Note:
    id: str
    origin: str
    reused_from: str | None
    cases_hash: str
    is_recorded: bool
    outputs: str | None
    """A hash of all its items in order, if it was whole."""
    items: list[str]
    total: int


def reused_sources(run: StoredRun) -> Iterator[Source]:
    """The run that this one reused, then the one that that reused, and so on."""
    id, workspace = run.plan.reused_from, run.workspace
    while id:
        if source := run_with_id(workspace, id):
            yield Source(source.origins(), partial(_items_of, source))
            id = source.plan.reused_from
        elif note := _note_on(workspace, id):
            origins = origins_of(
                workspace, note.origin, note.cases_hash if note.is_recorded else None
            )
            yield Source(origins, partial(Items, {*note.items}, note.total))
            id = note.reused_from
        else:
            return


def repeats_outputs(run: StoredRun, id: str) -> bool:
    """`run.has_outputs_of` the run with this id, which may have been deleted."""
    if other := run_with_id(run.workspace, id):
        return run.has_outputs_of(other)
    note = _note_on(run.workspace, id)
    if not (note and note.outputs and note.cases_hash == run.plan.cases_hash):
        return False
    with closing(connect(run.workspace)) as db, run.workspace.explaining():
        return note.outputs == _outputs_hash(db, run.number, run.plan)


def inherits_from(run: StoredRun, ids: Collection[str]) -> bool:
    """Whether labels that were drawn from any of these runs may be a sample of this one."""
    own = run.origin_run() or run
    return any(repeats_outputs(own, id) for id in ids) or any(
        not source.origins.isdisjoint(ids) for source in reused_sources(run)
    )


def leave_notes(db: sqlite3.Connection, runs: Sequence[tuple[int, str, Plan]]) -> None:
    """Call this before deleting these runs, each given by its number, id and plan."""
    drawn = """SELECT DISTINCT json_extract(record, '$.source_run') FROM labels
        WHERE instr(record, '"picked":"random"')"""
    sampled = {origin for (origin,) in db.execute(drawn)} if runs else set()
    own = "FROM outputs o WHERE run = ? AND item IS NOT NULL AND record IS NOT NULL"
    staying = f"""SELECT DISTINCT item {own} AND (item IN (SELECT item FROM labels) OR EXISTS (
        SELECT 1 FROM outputs INDEXED BY outputs_by_item
        WHERE item = o.item AND run NOT IN {listed(number for number, _, _ in runs)}))"""
    for number, id, plan in runs:
        origin = plan.outputs_from or id
        # A recorded run has the labels of any other that graded the same outputs.
        is_sampled = origin in sampled or bool(sampled and plan.is_recorded)
        items = [item for (item,) in db.execute(staying, (number,))] if is_sampled else []
        if items or plan.reused_from:
            (total,) = db.execute(f"SELECT count(DISTINCT item) {own}", (number,)).fetchone()
            outputs = _outputs_hash(db, number, plan) if items else None
            about = plan.reused_from, plan.cases_hash, plan.is_recorded
            note = to_json(asdict(_Note(id, origin, *about, outputs, sorted(items), total)))
            db.execute("DELETE FROM checks WHERE run = ? AND at = ?", (NO_RUN, id))
            db.execute("INSERT INTO checks VALUES (?, ?, ?)", (NO_RUN, id, note))


def _note_on(workspace: Workspace, id: str) -> _Note | None:
    """The id, which begins with a time, stands in `at`. After a merge there may be several."""
    found = read(workspace, "SELECT record FROM checks WHERE run = ? AND at = ?", NO_RUN, id)
    notes = [json.loads(record) for (record,) in found]
    items = sorted({item for note in notes for item in note["items"]})
    fullest = max(notes, key=lambda note: len(note["items"]), default=None)
    return fullest and _Note(**fullest | {"items": items})


def _items_of(run: StoredRun) -> Items:
    items = {item for item, _ in run.item_rows()}
    return Items(items, len(items))


def _outputs_hash(db: sqlite3.Connection, number: int, plan: Plan) -> str | None:
    query = "SELECT item FROM outputs WHERE run = ? ORDER BY row"
    items = [item for (item,) in db.execute(query, (number,))]
    return digest(items) if len(items) == plan.rows else None
