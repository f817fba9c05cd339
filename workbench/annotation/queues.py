"""Which items a rater is given, in what order, and what their labels may be used for."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Literal

from workbench.analysis.items import Item, hash_of, items_at, split_of
from workbench.annotation.notes import is_note, signs_of_trouble
from workbench.errors import InputError, choices
from workbench.evaluators.base import Evaluator
from workbench.evaluators.question import NOT_APPLICABLE, Question
from workbench.media.kinds import missing_content
from workbench.records import Case, Label, digest
from workbench.stats.common_items import common_items
from workbench.store.cases import case_hashes, names_evaluators, positions_without_messages
from workbench.store.labels import read_labels
from workbench.store.lineage import Population
from workbench.store.runs import StoredRun
from workbench.store.tasks import StoredTask
from workbench.store.verdicts import case_verdicts, lone_verdicts, unsure_verdicts

if TYPE_CHECKING:
    from workbench.run import Run

QuestionsLike = str | Evaluator | Collection[str | Evaluator] | None
"""What to ask raters: evaluators or their names. None is the run's judges."""
ItemQuestions = tuple[Item, list[Question]]


@dataclass(frozen=True)
class Queue:
    """The items that a rater is asked about, in order, and the questions to ask."""

    id: str
    run: StoredRun
    questions: list[Question]
    rows: dict[str, int]
    """The row of each id, in the order of asking. An id is an item's hash or, for a variant of the
    item that another case holds under other criteria, `hash.position`."""
    picked: Literal["random", "chosen"]
    weights: Mapping[str, float] = field(default_factory=dict)
    """For items whose chance of being picked is not that of a plain random sample."""
    asks: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The names of the questions to ask of an item, where another variant is asked the rest."""
    note: str | None = None
    """What a rater should know about this queue."""
    signs: Mapping[str, list[str]] = field(default_factory=dict)
    """Why an item looks wrong, where that put it first."""

    @cached_property
    def variants(self) -> dict[str, list[str]]:
        """By item's hash, its ids besides the hash itself."""
        found = defaultdict(list)
        for id in self.rows:
            if "." in id:
                found[hash_of(id)].append(id)
        return dict(found)

    def ids_of(self, item: str) -> list[str]:
        return [id for id in (item, *self.variants.get(item, ())) if id in self.rows]

    def read(self, ids: Iterable[str]) -> Iterator[ItemQuestions]:
        """Yield these items and all their variants, each with the questions to ask of it."""
        wanted = {self.rows[id]: id for item in {*map(hash_of, ids)} for id in self.ids_of(item)}
        items = items_at(self.run, sorted(wanted))
        for item in items:
            item.id = wanted[item.row]
        for item, questions in questions_by_item(items, self.questions):
            only = self.asks.get(item.id)
            yield item, [q for q in questions if only is None or q.name in only]


def queue_named(name: str, run: Run, questions: list[Question], blind: bool) -> Queue:
    """Return the "random", the "doubtful" or the "suspicious" queue of a run."""
    if name not in (names := ("random", "doubtful", "suspicious")):
        raise InputError(f'There is no queue "{name}". {choices(str(name), names)}')
    asked = [(question.name, question.scale, question.variables) for question in questions]
    id = digest(name, _first_run(run.stored, questions).origin, run.agents, asked, blind)
    note = why_not_random(run)
    rows = shuffled_rows(run.stored, questions, run.stored.item_rows(run.agents))
    if not rows:
        raise InputError(f"The run {run.name or run.id} has no output to label.")
    if any(map(is_note, questions)):
        if len(questions) > 1:
            raise InputError("Notes are taken by themselves. Ask the other questions apart.")
        rows = _halves_in_turn(run.stored, rows)
    queue = Queue(id, run.stored, questions, rows, "chosen" if note else "random", note=note)
    if name == "random":
        return queue
    if name == "suspicious":
        return _suspicious_first(queue)
    scores = _doubts(queue)
    first = sorted((id for id in rows if id in scores), key=lambda id: -scores[id])
    note = "These labels help to tune a judge, and stay out of estimates."
    if not first:
        note += " Nothing casts doubt on any item yet, so the order is random."
    return replace(queue, rows={id: rows[id] for id in first} | rows, picked="chosen", note=note)


def half_of_rows(run: StoredRun, rows: Iterable[int]) -> list[str]:
    """Return "tune" or "sealed" for each row, reading only the cases that have no conversation."""
    hashes, bare = case_hashes(run), run.cases(positions_without_messages(run))
    spoken = Case("", [{"role": "user"}])
    positions = (run.plan.place(row)[1] for row in rows)
    return [split_of(hashes[at], bare.get(at, spoken)) for at in positions]


def _halves_in_turn(run: StoredRun, rows: dict[str, int]) -> dict[str, int]:
    """Deal from the two halves in turn, so that a short reading fills both.

    A hash decides the half, so any first part is still a random sample.
    """
    halves: dict[str, list[str]] = {"tune": [], "sealed": []}
    for id, half in zip(rows, half_of_rows(run, rows.values()), strict=True):
        halves[half].append(id)
    return {id: rows[id] for id in chain(*zip_longest(*halves.values())) if id}


def _suspicious_first(queue: Queue) -> Queue:
    found = items_at(queue.run, queue.rows.values())
    by_row = {item.row: signs_of_trouble(item.case, item.output) for item in found}
    signs = {id: by_row[row] for id, row in queue.rows.items() if by_row.get(row)}
    first = {id: queue.rows[id] for id in sorted(signs, key=lambda id: -len(signs[id]))}
    note = f"{len(signs):,} look wrong, and come first. This order gives no rates."
    return replace(queue, rows=first | queue.rows, picked="chosen", note=note, signs=signs)


def task_queue(run: StoredRun, task: StoredTask, rater: str) -> Queue:
    """Return one rater's share of a task."""
    plan = task.plan
    share = [plan["items"][index] for index in plan["raters"][rater]]
    return Queue(
        task.id,
        run,
        [Question.from_description(spec) for spec in plan["questions"]],
        rows={id: row for id, row, _ in share},
        picked="chosen" if plan["note"] else "random",
        weights={id: weight for id, _, weight in share},
        asks=plan["asks"],
    )


def shuffled_rows(
    run: StoredRun, questions: list[Question], item_rows: list[tuple[str, int]]
) -> dict[str, int]:
    """Return `Queue.rows`, in an order that is the same for all raters and every rescoring.

    Common items take every other place until they run out. Of the rest, any first part is a random
    sample. If rubrics may differ, each further case that holds an item adds a variant of it.
    Whether a variant asks anything new is seen only when it is read.
    """
    rows = dict(reversed(item_rows))  # The first row of each.
    if len(rows) < len(item_rows) and _depends_on_the_case(run, questions):
        per_case = run.plan.rows // run.plan.cases
        later = [(item, row) for item, row in item_rows if row // per_case > rows[item] // per_case]
        rows |= {f"{item}.{row // per_case}": row for item, row in reversed(later)}
    seed = _seed(run)
    order = sorted(rows, key=lambda id: hashlib.sha256(f"{seed} {id}".encode()).digest())
    if common := common_items((item for item, _ in item_rows), len(run.plan.agents)):
        first = {*common}
        others = (id for id in order if id not in first)
        order = [id for id in chain(*zip_longest(common, others)) if id]
    return {id: rows[id] for id in order}


def _seed(run: StoredRun) -> str | None:
    """Return what a run's shuffle hangs on. Other items must have another, or a reply that was
    labelled and left as it was would come first in every later run.
    """
    population = Population.of(run)
    alike = (each for each in population.runs() if each.plan.is_recorded == run.plan.is_recorded)
    first = next(alike, run)
    if not run.plan.is_recorded:
        return first.origin  # It stays while the run is resumed, and its items grow.
    # Work that began in format 1 keeps its order. Any other is the same in every workspace.
    return first.plan.cases_hash if first.plan.sources is None else population.key


def variables_of(questions: Iterable[Question]) -> set[str]:
    return {name for question in questions for name in question.variables}


def _first_run(run: StoredRun, questions: list[Question]) -> StoredRun:
    return next(Population.of(run).runs(variables_of(questions)), run)


def _depends_on_the_case(run: StoredRun, questions: list[Question]) -> bool:
    return any(question.variables for question in questions) or names_evaluators(run)


def questions_by_item(items: Iterable[Item], questions: list[Question]) -> Iterator[ItemQuestions]:
    """Yield each item with the questions that apply to it, less those asked under the same rubric.

    To ask twice would double the item's chance of being picked.
    """
    seen: set[tuple[str, str, str]] = set()
    for item in items:
        rubrics = {
            (item.hash, q.name, item.rubric(q)): q
            for q in questions
            if not (q.not_applicable(item.case) or missing_content(item.output.files, q.needs))
        }
        yield item, [question for key, question in rubrics.items() if key not in seen]
        seen.update(rubrics)


def why_not_random(run: Run) -> str | None:
    """Return why a sample of these outputs is no sample of the whole run, or None if it is."""
    origin = run.stored.origin_run() or run.stored
    if len(run.agents) < len(origin.plan.agents):
        part = "This is one agent's part of a run"
    elif run.stored.count_outputs() != run.stored.plan.rows:
        part = "This run is unfinished"
    else:
        return None
    return (
        f"{part}, so these labels stay out of estimates until the whole run's queue reaches them."
    )


def _doubts(queue: Queue) -> dict[str, float]:
    """Return, by id, how much doubt there is about each item on which there is any.

    Disagreements and errors count most, and then a confidence near a half. Were every verdict
    reversed, the result would be the same, so an item's position does not give its verdict away.
    """
    run, scores = queue.run, defaultdict[str, float](float)
    scorings = [*Population.of(run).runs(variables_of(queue.questions))]
    people = [*_human_labels(queue)]
    for question in queue.questions:
        # Verdicts under different criteria may differ with no one in the wrong.
        said: list[tuple[str, object]] = [
            (_queue_id(queue, item, position) if question.variables else item, verdict)
            for scoring in scorings
            for item, position, verdict in _verdicts(scoring, question)
        ]
        said += [(id, label) for id, name, label in people if name == question.name]
        answers = defaultdict(set)
        for id, answer in said:
            answers[id].add(answer)
        for id, given in answers.items():
            if len(given) > 1 or None in given:  # None is an evaluator's error.
                scores[id] += 2
    names = {question.name for question in queue.questions}
    numbers = [n for n, spec in enumerate(run.plan.evaluators) if spec["name"] in names]
    for id in {_queue_id(queue, *each) for each in lone_verdicts(run, numbers)}:
        scores[id] += 1
    unsure = sorted(unsure_verdicts(run, numbers), key=lambda each: each[2])
    for id, doubt in {_queue_id(queue, item, at): doubt for item, at, doubt in unsure}.items():
        scores[id] += doubt
    return scores


def _queue_id(queue: Queue, item: str, position: int) -> str:
    """Return the id under which the queue holds an item for the case at this position."""
    later = f"{item}.{position}"
    return later if later in queue.rows else item


def _human_labels(queue: Queue) -> Iterator[tuple[str, str, object]]:
    """Yield the id, the question's name and the answer of each rater's latest label."""
    given: dict[tuple[str, str], list[Label]] = defaultdict(list)
    history = read_labels(queue.run.workspace, queue.run)
    for label in {(x.item, x.evaluator, x.rubric, x.rater): x for x in history}.values():
        given[label.item, label.evaluator].append(label)
    for item, questions in queue.read(item for item, _ in given):
        for question in questions:
            for label in given[item.hash, question.name]:
                if label.label not in (None, NOT_APPLICABLE) and item.fits(label, question):
                    yield item.id, question.name, label.label


def _verdicts(run: StoredRun, question: Question) -> list[tuple[str, int, float | None]]:
    """Each item and case, with the verdict under this name and scale, or None for an error."""
    for number, each in enumerate(run.plan.evaluators):
        if each["name"] == question.name and question.shares_answers(
            Question.from_description(each)
        ):
            return case_verdicts(run, number, rated=bool(question.scale))
    return []
