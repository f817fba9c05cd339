"""Which items a rater is given, in what order, and what their labels may be used for."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from workbench.analysis.items import Item, hash_of, items_at
from workbench.annotation.doubts import doubts_about
from workbench.errors import InputError, choices
from workbench.evaluators.question import Question
from workbench.records import digest
from workbench.store.runs import StoredRun

if TYPE_CHECKING:
    from workbench.run import Run

Asked = tuple[Item, list[Question]]


@dataclass(frozen=True)
class Queue:
    id: str
    run: StoredRun
    questions: list[Question]
    rows: dict[str, int]
    """Each of the `places`, with its row, in the order in which they are asked."""
    picked: Literal["random", "chosen"]
    weights: Mapping[str, float] = field(default_factory=dict)
    """For items whose chance of being picked is not that of a plain random sample."""
    asks: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The names of the questions to ask of an item, where a place elsewhere has the rest."""
    note: str | None = None
    """What a rater should know about this queue."""

    @cached_property
    def later_places(self) -> dict[str, list[str]]:
        """By item, the places that it has besides its first."""
        found = defaultdict(list)
        for id in self.rows:
            if "." in id:
                found[hash_of(id)].append(id)
        return dict(found)

    def places_of(self, item: str) -> list[str]:
        return [id for id in (item, *self.later_places.get(item, ())) if id in self.rows]

    def read(self, ids: Iterable[str]) -> Iterator[Asked]:
        """These places, and the others of their items, each with what is asked there."""
        wanted = {self.rows[id]: id for item in {*map(hash_of, ids)} for id in self.places_of(item)}
        items = items_at(self.run, sorted(wanted))
        for item in items:
            item.id = wanted[item.row]
        for item, questions in each_rubric_once(items, self.questions):
            only = self.asks.get(item.id)
            yield item, [q for q in questions if only is None or q.name in only]


def queue_named(name: str, run: Run, questions: list[Question], blind: bool) -> Queue:
    if name not in (names := ("random", "doubtful")):
        raise InputError(f'There is no queue "{name}". {choices(str(name), names)}')
    asked = [(question.name, question.scale, question.variables) for question in questions]
    id = digest(name, min(run.stored.origins()), run.agents, asked, blind)
    note = why_not_random(run)
    where = f"item IS NOT NULL AND record IS NOT NULL AND {run.where}"
    if not (
        rows := places(run.stored, questions, run.stored.select("item, row", "outputs", where))
    ):
        raise InputError(f"The run {run.name or run.id} has no output to label.")
    queue = Queue(id, run.stored, questions, rows, "chosen" if note else "random", note=note)
    if name == "random":
        return queue
    doubts = doubts_about(queue)
    first = sorted((id for id in rows if id in doubts), key=lambda id: -doubts[id])
    note = "These labels help to tune a judge, and stay out of estimates."
    if not first:
        note += " Nothing casts doubt on any item yet, so the order is random."
    return replace(queue, rows={id: rows[id] for id in first} | rows, picked="chosen", note=note)


def places(
    run: StoredRun, questions: list[Question], held: list[tuple[str, int]]
) -> dict[str, int]:
    """Items and their rows, shuffled alike for all raters and every rescoring.

    Any first part is a random sample. If rubrics may differ, each further case that holds an item
    gives it another place, `hash.position`. Whether that asks anything new is seen when it is read.
    """
    rows = dict(reversed(held))
    if len(rows) < len(held) and _depends_on_the_case(run, questions):
        per_case = run.plan.rows // run.plan.cases
        later = [(item, row) for item, row in held if row // per_case > rows[item] // per_case]
        rows |= {f"{item}.{row // per_case}": row for item, row in reversed(later)}
    # People who grade the same recorded outputs in their own workspaces then meet the same items.
    seed = run.plan.cases_hash if run.plan.is_recorded else run.origin
    order = sorted(rows, key=lambda id: hashlib.sha256(f"{seed} {id}".encode()).digest())
    return {id: rows[id] for id in order}


def _depends_on_the_case(run: StoredRun, questions: list[Question]) -> bool:
    names_its_own = "json_extract(record, '$.evaluators') IS NOT NULL"
    return any(q.variables for q in questions) or bool(
        run.select("position", "cases", names_its_own)
    )


def each_rubric_once(items: Iterable[Item], questions: list[Question]) -> Iterator[Asked]:
    """Each row, with the questions that apply to it under a rubric that is new for its item.

    To ask twice would double the chance of being picked.
    """
    seen: set[tuple[str, str, str]] = set()
    for item in items:
        rubrics = {
            (item.hash, q.name, q.rubric(item.case)): q
            for q in questions
            if not (q.not_applicable(item.case) or q.lacks_images(item.output))
        }
        yield item, [question for key, question in rubrics.items() if key not in seen]
        seen.update(rubrics)


def why_not_random(run: Run) -> str | None:
    """A sample of a part of a run is no sample of the run."""
    origin = run.stored.origin_run() or run.stored
    if len(run.agents) < len(origin.plan.agents):
        part = "This is one agent's part of a run"
    elif not _has_every_row(run.stored):
        part = "This run is unfinished"
    else:
        return None
    return (
        f"{part}, so these labels stay out of estimates until the whole run's queue reaches them."
    )


def _has_every_row(run: StoredRun) -> bool:
    query = "SELECT count(*) FROM outputs WHERE run = ?"
    return run.workspace.read(query, run.number)[0][0] == run.plan.rows
