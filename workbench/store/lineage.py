"""Which runs a random sample stands for, and what stays of a sampled run once it is deleted.

A label is a random sample only of the items that it was drawn from, under the values that its rater
saw. Their order, their ids and other columns play no part. Deleting a run leaves a note, with no
text in it, by which later runs can still tell which outputs the sample stands for.
"""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import NamedTuple

from workbench.records import Label, digest, to_json
from workbench.store._sql import connect, listed, read
from workbench.store.runs import Plan, StoredRun, run_with_id, runs_holding, runs_with_origin
from workbench.store.workspace import Workspace

NO_RUN = 0
"""The number under which `checks` keeps these notes. Runs are numbered from 1."""

_WITH_ITEM = "FROM outputs o WHERE run = ? AND item IS NOT NULL AND record IS NOT NULL"
_ASKED = "{asked}"
"""Stands for what decides, for any question, whether a case is asked and in which half it is."""


class Items(NamedTuple):
    """A run's different items."""

    known: set[str]
    """All of them or, of a deleted run, those that had a label or were in another run."""
    total: int


@dataclass(frozen=True)
class _Note:
    id: str
    origin: str
    reused_from: str | None
    outputs: str | None
    """`Population.key`."""
    items: list[str]
    total: int
    columns: dict[str, str]


class Population:
    """The items from which the labels of one run, and of its rescorings, are drawn."""

    def __init__(self, workspace: Workspace, origin: str) -> None:
        self.workspace, self.origin = workspace, origin
        self._others: dict[str, Population] = {}

    @classmethod
    def of(cls, run: StoredRun) -> Population:
        return cls(run.workspace, run.origin)

    def has_in_sample(self, label: Label) -> bool:
        """Whether a label was drawn at random from these very items, in whichever run."""
        return label.picked == "random" and self.is_that_of(label.source_run, label.saw)

    def is_that_of(self, origin: str | None, variables: Collection[str] = ()) -> bool:
        """Whether that run had the same items, with the same values for these variables."""
        if origin is None or origin == self.origin:
            return origin is not None
        other = self._others.setdefault(origin, Population(self.workspace, origin))
        if self._recorded_cases and self._recorded_cases == other._recorded_cases:
            return True  # Even if one of them stopped before it had stored them all.
        if self.key is None or self.key != other.key:
            return False
        names = map(_column, [_ASKED, *variables])
        return all(self._columns.get(name) == other._columns.get(name) for name in names)

    def runs(self, variables: Collection[str] = ()) -> Iterator[StoredRun]:
        """Yield each run with the same items and values, the oldest first."""
        some = [item for (item,) in self._read(f"SELECT item {_WITH_ITEM} LIMIT 1")]
        for run in reversed(runs_holding(self.workspace, some)):
            if self.is_that_of(run.origin, variables):
                yield run

    @cached_property
    def key(self) -> str | None:
        """A hash of the set of items, which is the same in any workspace. None if it has none."""
        if self._note:
            return self._note.outputs
        return _key({item for (item,) in self._read(f"SELECT item {_WITH_ITEM}")})

    @cached_property
    def _columns(self) -> dict[str, str]:
        if self._note or not self._run:
            return self._note.columns if self._note else {}
        with closing(connect(self.workspace)) as db, self.workspace.explaining():
            return _column_hashes(db, self._run.number, self._run.plan)

    @cached_property
    def _recorded_cases(self) -> str | None:
        """The hash of its cases, if its outputs came with them."""
        if self._run:
            return self._run.plan.cases_hash if self._run.plan.is_recorded else None
        found = read(self.workspace, "SELECT recorded FROM deleted_runs WHERE id = ?", self.origin)
        return found[0][0] if found else None

    @cached_property
    def _run(self) -> StoredRun | None:
        """The run that made the outputs or, once that is deleted, its fullest rescoring."""
        if made := run_with_id(self.workspace, self.origin):
            return made
        rescored = runs_with_origin(self.workspace, [self.origin])
        return max(rescored, key=lambda run: len(run.plan.agents), default=None)

    @cached_property
    def _note(self) -> _Note | None:
        is_there = self._run and self._run.id == self.origin
        note = None if is_there else _note_on(self.workspace, self.origin)
        return note if note and note.outputs else None

    def _read(self, query: str) -> list[tuple[str]]:
        return read(self.workspace, query, self._run.number) if self._run else []


class Source(NamedTuple):
    """A run that `reuse=` copied from."""

    population: Population
    items: Callable[[], Items]


def reused_sources(run: StoredRun) -> Iterator[Source]:
    """The run that this one reused, then the one that that reused, and so on."""
    id, workspace = run.plan.reused_from, run.workspace
    while id:
        if source := run_with_id(workspace, id):
            yield Source(Population.of(source), partial(_items_of, source))
            id = source.plan.reused_from
        elif note := _note_on(workspace, id):
            yield Source(
                Population(workspace, note.origin), partial(Items, {*note.items}, note.total)
            )
            id = note.reused_from
        else:
            return


def inherits_from(run: StoredRun, ids: Collection[str]) -> bool:
    """Whether labels that were drawn from any of these runs may be a sample of this one."""
    if run.origin in ids:
        return True
    # Only the runs that its own items were labelled in, as comparing two runs reads them whole.
    query = """SELECT DISTINCT json_extract(record, '$.source_run') FROM labels WHERE EXISTS (
        SELECT 1 FROM outputs INDEXED BY outputs_by_item WHERE item = labels.item AND run = ?)"""
    sources = [id for (id,) in read(run.workspace, query, run.number) if id in ids]
    populations = [Population.of(run), *(source.population for source in reused_sources(run))]
    return any(each.is_that_of(id) for each in populations for id in sources)


def leave_notes(db: sqlite3.Connection, runs: Sequence[tuple[int, str, Plan]]) -> None:
    """Call this before deleting these runs, each given by its number, id and plan."""
    drawn = """SELECT DISTINCT json_extract(record, '$.source_run') FROM labels
        WHERE instr(record, '"picked":"random"')"""
    sampled = {origin for (origin,) in db.execute(drawn)} if runs else set()
    has_label = "item IN (SELECT item FROM labels)"
    staying = f"""SELECT DISTINCT item {_WITH_ITEM} AND ({has_label} OR EXISTS (
        SELECT 1 FROM outputs INDEXED BY outputs_by_item
        WHERE item = o.item AND run NOT IN {listed(number for number, _, _ in runs)}))"""
    for number, id, plan in runs:
        origin = plan.outputs_from or id
        # A run has the labels of any other with the same items.
        is_sampled = origin in sampled or bool(
            sampled and db.execute(f"SELECT 1 {_WITH_ITEM} AND {has_label}", (number,)).fetchone()
        )
        items = [item for (item,) in db.execute(staying, (number,))] if is_sampled else []
        if items or plan.reused_from:
            own = {item for (item,) in db.execute(f"SELECT item {_WITH_ITEM}", (number,))}
            key, columns = (_key(own), _column_hashes(db, number, plan)) if items else (None, {})
            about = id, origin, plan.reused_from
            note = to_json(asdict(_Note(*about, key, sorted(items), len(own), columns)))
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


def _key(items: set[str]) -> str | None:
    return digest(sorted(items)) if items else None


def _column(name: str) -> str:
    """A variable's key in `_column_hashes`. It shares one with every `<evaluator>/<name>`."""
    return digest(name.rpartition("/")[2])


def _column_hashes(db: sqlite3.Connection, number: int, plan: Plan) -> dict[str, str]:
    """For each thing that a question may read of a case, a hash of which item has which value."""
    # A case with no conversation is in the half that its id decides.
    query = """SELECT position, fields, json_extract(record, '$.criteria', '$.key_points',
        '$.evaluators'), CASE WHEN NOT json_array_length(record, '$.messages')
        AND json_extract(record, '$.audio') IS NULL THEN id END FROM cases WHERE run = ?"""
    cases = {}
    for position, fields, parts, id in db.execute(query, (number,)):
        criteria, key_points, evaluators = json.loads(parts)
        asked = [evaluators, id] if evaluators is not None or id else None
        own = {"criteria": criteria, "key_points": key_points, _ASKED: asked}
        cases[position] = [*json.loads(fields).items(), *own.items()]
    pairs: dict[str, set[str]] = defaultdict(set)
    for row, item in db.execute(f"SELECT row, item {_WITH_ITEM}", (number,)):
        for name, value in cases[plan.place(row)[1]]:
            if value is not None:
                pairs[name].add(f"{item} {value!r}")
    columns = defaultdict(list)
    for name in sorted(pairs):
        columns[_column(name)].append(digest(name, sorted(pairs[name])))
    return {key: digest(hashes) for key, hashes in columns.items()}
