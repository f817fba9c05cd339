"""Which items a rater is given, in what order, and what their labels may be used for."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from workbench.analysis.items import Item, hash_of, items_at
from workbench.errors import InputError, choices
from workbench.evaluators.question import Question
from workbench.records import Label, digest
from workbench.store.labels import read_labels
from workbench.store.runs import StoredRun, among, stored_runs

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


def doubts_about(queue: Queue) -> Counter[str]:
    """How much doubt there is at each place that has any."""
    run, doubts = queue.run, Counter[str]()
    kin = among("coalesce(json_extract(plan, '$.outputs_from'), id)", run.origins())
    scorings, people = stored_runs(run.workspace, *kin), [*_labels(queue)]
    for question in queue.questions:
        # Verdicts under different criteria may differ with no one in the wrong.
        said = [
            (_place(queue, item, position) if question.variables else item, verdict)
            for scoring in scorings
            for item, position, verdict in _verdicts(scoring, question)
        ]
        said += [(id, label) for id, name, label in people if name == question.name]
        first: dict[str, float] = {}
        for id in {id for id, v in said if v is None or first.setdefault(id, v) != v}:
            doubts[id] += 2
    doubts.update({_place(queue, *each) for each in _at_odds(run, queue.questions)})
    return doubts


def _place(queue: Queue, item: str, position: int) -> str:
    later = f"{item}.{position}"
    return later if later in queue.rows else item


def _labels(queue: Queue) -> Iterator[tuple[str, str, int]]:
    """The place, the question and the answer of each rater's last word."""
    given: dict[tuple[str, str], list[Label]] = defaultdict(list)
    history = read_labels(queue.run.workspace, queue.run)
    for label in {(x.item, x.evaluator, x.rubric, x.rater): x for x in history}.values():
        given[label.item, label.evaluator].append(label)
    for item, questions in queue.read(item for item, _ in given):
        for question in questions:
            for label in given[item.hash, question.name]:
                if isinstance(label.label, int) and item.fits(label, question):
                    yield item.id, question.name, label.label


def _verdicts(run: StoredRun, question: Question) -> list[tuple[str, int, float | None]]:
    """Each item and case, with the verdict under this name and scale, or None for an error."""
    for number, each in enumerate(run.plan.evaluators):
        if each["name"] == question.name and dict(each["scale"] or ()) == (question.scale or {}):
            query = f"""SELECT item, row / ?, {"value" if question.scale else "passed"}
                FROM scores JOIN outputs USING (run, row)
                WHERE run = ? AND evaluator = ? AND scores.status IN ('ok', 'error')"""
            return run.workspace.read(query, run.plan.rows // run.plan.cases, run.number, number)
    return []


def _at_odds(run: StoredRun, questions: list[Question]) -> list[tuple[str, int]]:
    """Each item and case on which one of these evaluators stands alone against all the others."""
    names = {question.name for question in questions}
    numbers = ", ".join(str(n) for n, e in enumerate(run.plan.evaluators) if e["name"] in names)
    query = f"""SELECT item, row / ?2 FROM outputs WHERE run = ?1 AND row IN (
        SELECT row FROM scores WHERE run = ?1 AND status = 'ok' AND passed IS NOT NULL
        GROUP BY row HAVING count(*) > 1 AND (
            sum(passed) = 1 AND max(passed AND evaluator IN ({numbers}))
            OR sum(NOT passed) = 1 AND max(NOT passed AND evaluator IN ({numbers}))))"""
    return run.workspace.read(query, run.number, run.plan.rows // run.plan.cases)
