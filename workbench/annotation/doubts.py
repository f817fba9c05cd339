"""Which of a queue's items are most worth a look.

Only disagreements and errors count. Were every verdict reversed, the result would be the same, so
an item's place in the queue does not say which way its verdict went.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.evaluators.question import Question
from workbench.records import Label
from workbench.store.labels import read_labels
from workbench.store.runs import StoredRun, among, stored_runs

if TYPE_CHECKING:
    from workbench.annotation.queues import Queue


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
