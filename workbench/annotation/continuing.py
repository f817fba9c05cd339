"""Running a notebook's cells again continues a task, so that its links and labels go on."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from workbench.analysis.items import hash_of
from workbench.annotation.queues import variables_of, why_not_random
from workbench.evaluators.question import Question
from workbench.run import Run
from workbench.store.lineage import Population
from workbench.store.runs import StoredRun, run_with_id
from workbench.store.tasks import StoredTask, TaskPlan, stored_tasks
from workbench.text.names import find_name
from workbench.text.wording import counted


def first_run(run: Run, name: str | None, questions: list[Question]) -> Run:
    """Return the run of the task with this name if `run` only repeats it, and otherwise `run`."""
    if name is None or why_not_random(run):
        return run
    for task, earlier in _namesakes(run.stored, name, questions):
        if _has_same_items(run.stored, earlier, questions):
            break
        if not task.plan["note"] and _set_up(earlier) == _set_up(run.stored):
            warnings.warn(
                f'The task "{name}" goes on with the outputs of the run {earlier.id}, which had '
                "the same cases and agent. Its labels are on task.run, as in wb.labels(task.run). "
                "To label the new outputs, give another name.",
                stacklevel=3,
            )
            return Run(earlier)
    return run


def continued(run: StoredRun, asked: StoredTask) -> StoredTask:
    """Return the stored task that `asked` continues, with what it adds; or else `asked` itself."""
    new = asked.plan
    questions = [*map(Question.from_description, new["questions"])]
    for task, earlier in _namesakes(run, asked.name, questions):
        old = task.plan
        both = zip(old["items"], new["items"], strict=False)
        is_same_draw = old["note"] == new["note"] and all(
            (a[0], a[2]) == (b[0], b[2]) for a, b in both
        )
        if not (is_same_draw and _has_same_items(run, earlier, questions)):
            continue
        if not (moved := _on_rows_of(earlier, new)):
            continue
        if asked.name or old["raters"] == new["raters"]:
            _warn_of_what_stays(task, new)
            return replace(task, plan=_grown(old, moved))
    return asked


def _has_same_items(run: StoredRun, earlier: StoredRun, questions: list[Question]) -> bool:
    return Population.of(run).is_that_of(earlier.origin, variables_of(questions))


def _on_rows_of(run: StoredRun, plan: TaskPlan) -> TaskPlan | None:
    """Return the plan with its items' rows in this run, or None if it lacks one."""
    held = run.item_rows()
    first, same = dict(reversed(held)), {*held}
    items = []
    for id, row, weight in plan["items"]:
        if (there := row if (hash_of(id), row) in same else first.get(id)) is None:
            return None
        items.append((id, there, weight))
    return plan | {"items": items}


def _namesakes(
    run: StoredRun, name: str | None, questions: list[Question]
) -> Iterable[tuple[StoredTask, StoredRun]]:
    """Yield each task, with its run, that has this name and takes the same answers."""
    for task in stored_tasks(run.workspace, name):
        own = map(Question.from_description, task.plan["questions"])
        if task.name != name or _rubrics(own) != _rubrics(questions):
            continue
        if earlier := run_with_id(run.workspace, task.run):
            yield task, earlier


def _rubrics(questions: Iterable[Question]) -> dict[str, Any]:
    return {q.name: (q.scale, sorted(q.choices or ()), q.variables, q.allow_na) for q in questions}


def _set_up(run: StoredRun) -> tuple[Any, ...]:
    origin = run.origin_run() or run
    return origin.name, origin.plan.cases_hash, origin.plan.agents, origin.plan.repeats


def _grown(old: TaskPlan, new: TaskPlan) -> TaskPlan:
    """Add the new raters, items and overlap. Nobody loses an item, since a packet may hold it."""
    shares = {rater: {*share} for rater, share in old["raters"].items()}
    wanted = {find_name(r, old["raters"]) or r: {*share} for r, share in new["raters"].items()}
    shares |= {rater: {*share} for rater, share in wanted.items() if rater not in shares}
    for index in range(len(new["items"])):
        team = [rater for rater, share in wanted.items() if index in share]
        lacking = len(team) - sum(index in share for share in shares.values())
        for rater in [rater for rater in team if index not in shares[rater]][: max(lacking, 0)]:
            shares[rater].add(index)
    return new | {
        "items": max(old["items"], new["items"], key=len),
        "asks": old["asks"] | new["asks"],
        "raters": {rater: sorted(share) for rater, share in shares.items()},
    }


def _warn_of_what_stays(task: StoredTask, new: TaskPlan) -> None:
    kept = [rater for rater in task.raters if not find_name(rater, new["raters"])]
    if len(task.plan["items"]) > len(new["items"]):
        kept.append(f"its {counted(len(task.plan['items']), 'item')}")
    if kept:
        warnings.warn(
            f'The task "{task.name}" exists, and only grows, so it keeps {", ".join(kept)}. '
            "Give another name for a new task. task.revoke(rater) stops a link.",
            stacklevel=5,
        )
