"""Which items a rater is given, in what order, and what their labels may be used for."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from workbench.errors import InputError, choices
from workbench.evaluators.question import Question
from workbench.records import digest
from workbench.runs.items import Item, hash_of, items_named, shared_items
from workbench.store.labels import read_labels
from workbench.store.runs import StoredRun, stored_runs

if TYPE_CHECKING:
    from workbench.runs.run import Run

Asks = Mapping[str, Collection[str]]
"""The names of the questions to ask of an item, where its other rows may take the rest."""


@dataclass(frozen=True)
class Queue:
    id: str
    run: StoredRun
    questions: list[Question]
    rows: dict[str, int]
    """Each item, with the first row that holds it, in the order in which they are asked."""
    asks: Asks
    picked: Literal["random", "chosen"]
    weights: Mapping[str, float] = field(default_factory=dict)
    """For items whose chance of being picked is not that of a plain random sample."""
    note: str | None = None
    """What a rater should know about this queue."""


def queue_named(name: str, run: Run, questions: list[Question], blind: bool) -> Queue:
    if name not in (names := ("random", "doubtful")):
        raise InputError(f'There is no queue "{name}". {choices(str(name), names)}')
    rows, asks = random_order(run, questions)
    note = why_not_random(run)
    if name == "doubtful":
        doubts = doubts_about(run, questions)
        first = sorted((i for i in rows if hash_of(i) in doubts), key=lambda i: -doubts[hash_of(i)])
        rows = {item: rows[item] for item in first} | rows
        note = "These labels help to tune a judge, and stay out of estimates."
        if not first:
            note += " Nothing casts doubt on any item yet, so the order is random."
    asked = [(question.name, question.scale, question.variables) for question in questions]
    id = digest(name, run.stored.origin, run.agents, asked, blind)
    return Queue(id, run.stored, questions, rows, asks, "chosen" if note else "random", note=note)


def random_order(run: Run, questions: list[Question]) -> tuple[dict[str, int], Asks]:
    """One order for all raters and every rescoring, so that any first part is a random sample."""
    where = f"item IS NOT NULL AND record IS NOT NULL AND {run.where}"
    rows = dict(reversed(run.stored.select("item, row", "outputs", where)))
    if not rows:
        raise InputError(f"The run {run.name or run.id} has no output to label.")
    may_differ = len(rows) < run.stored.plan.rows and _depends_on_the_case(run.stored, questions)
    shared = shared_items(run.stored, run.where) if may_differ else []
    places, asks = each_rubric_once(items_named(run.stored, shared, run.where), questions)
    rows |= places
    return {item: rows[item] for item in shuffled(run.stored, rows)}, asks


def _depends_on_the_case(run: StoredRun, questions: list[Question]) -> bool:
    names_its_own = "json_extract(record, '$.evaluators') IS NOT NULL"
    return any(q.variables for q in questions) or bool(
        run.select("position", "cases", names_its_own)
    )


def each_rubric_once(
    items: Iterable[Item], questions: list[Question]
) -> tuple[dict[str, int], dict[str, list[str]]]:
    """A queue's `rows` and `asks`. Each item has one place for each question and rubric.

    A second place would double its chance of being picked.
    """
    rows: dict[str, int] = {}
    asks, seen = {}, set[tuple[str, str, str]]()
    for item in items:
        rubrics = {(item.id, q.name, q.rubric(item.case)) for q in applicable(questions, item)}
        if new := rubrics - seen:
            seen |= new
            id = f"{item.id}.{digest(sorted(new))[:8]}" if item.id in rows else item.id
            rows[id] = item.row
            if new != rubrics:
                asks[id] = sorted(name for _, name, _ in new)
    return rows, asks


def shuffled(run: StoredRun, items: Iterable[str]) -> list[str]:
    seed = run.origin
    return sorted(items, key=lambda item: hashlib.sha256(f"{seed} {item}".encode()).digest())


def why_not_random(run: Run) -> str | None:
    """A sample of a part of a run is no sample of the run."""
    origin, *_ = *stored_runs(run.stored.workspace, "id = ?", run.stored.origin), run.stored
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


def applicable(questions: list[Question], item: Item) -> list[Question]:
    return [
        q for q in questions if not (q.not_applicable(item.case) or q.lacks_images(item.output))
    ]


def asked_of(item: Item, questions: list[Question], only: Collection[str] | None) -> list[Question]:
    return [q for q in applicable(questions, item) if only is None or q.name in only]


def doubts_about(run: Run, questions: list[Question]) -> dict[str, int]:
    """How much doubt there is about each item that has any.

    Only disagreements and errors count. Were every verdict reversed, the result would be the
    same, so an item's place in the queue does not say which way its verdict went.
    """
    doubts: dict[str, int] = defaultdict(int)
    kin = "? IN (id, json_extract(plan, '$.outputs_from'))"
    scorings = stored_runs(run.stored.workspace, kin, run.stored.origin)
    history = read_labels(run.stored.workspace, run.stored)
    people = {(x.item, x.evaluator, x.rubric, x.rater): x.label for x in history}
    for question in questions:
        # Verdicts under different criteria may differ with no one in the wrong.
        varied = {*shared_items(run.stored, run.where)} if question.variables else set()
        rubrics = {
            run.stored.plan.place(item.row)[1]: question.rubric(item.case)
            for item in items_named(run.stored, varied)
        }
        said = [
            ((item, rubrics.get(scoring.plan.place(row)[1]) if item in varied else None), verdict)
            for scoring in scorings
            for item, row, verdict in _verdicts(scoring, question)
        ]
        said += [
            ((item, rubric if item in varied else None), label)
            for (item, evaluator, rubric, _), label in people.items()
            if evaluator == question.name and isinstance(label, int)
        ]
        first: dict[tuple[str, str | None], float] = {}
        for item in {key[0] for key, v in said if v is None or first.setdefault(key, v) != v}:
            doubts[item] += 2
    for item in _at_odds(run, {question.name for question in questions}):
        doubts[item] += 1
    return dict(doubts)


def _verdicts(run: StoredRun, question: Question) -> list[tuple[str, int, float | None]]:
    """Each item and row, with the verdict under this name and scale, or None for an error."""
    for number, each in enumerate(run.plan.evaluators):
        if each["name"] == question.name and dict(each["scale"] or ()) == (question.scale or {}):
            query = f"""SELECT item, row, {"value" if question.scale else "passed"}
                FROM scores JOIN outputs USING (run, row)
                WHERE run = ? AND evaluator = ? AND scores.status IN ('ok', 'error')"""
            return run.workspace.read(query, run.number, number)
    return []


def _at_odds(run: Run, names: set[str]) -> set[str]:
    """Items on which one of these evaluators stands alone against all the others."""
    numbers = ", ".join(str(n) for n, name in enumerate(run.evaluators) if name in names)
    query = f"""SELECT item FROM outputs WHERE run = ?1 AND row IN (
        SELECT row FROM scores WHERE run = ?1 AND status = 'ok' AND passed IS NOT NULL
        GROUP BY row HAVING count(*) > 1 AND (
            sum(passed) = 1 AND max(passed AND evaluator IN ({numbers}))
            OR sum(NOT passed) = 1 AND max(NOT passed AND evaluator IN ({numbers}))))"""
    return {item for (item,) in run.stored.workspace.read(query, run.stored.number)}
