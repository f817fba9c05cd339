"""Opening a session: from a run or a task, or again, for labels that a dead kernel left behind."""

from __future__ import annotations

from typing import Any

from workbench.analysis.items import questions_for
from workbench.annotation.queues import queue_named
from workbench.annotation.session import Session, rater_name
from workbench.annotation.tasks import Task
from workbench.errors import InputError
from workbench.evaluators.question import Question
from workbench.run import Run, checked_run
from workbench.store.runs import stored_runs
from workbench.store.tasks import stored_tasks
from workbench.store.workspace import Workspace


def labelling(
    run: Run | Task,
    rater: str,
    evaluators: Any = None,
    *,
    queue: str = "random",
    blind: bool = True,
) -> Session:
    """Label from code, just as `wb.widgets.label` does: read `.item`, then call `.label(...)`."""
    if not isinstance(run, Task):
        run = checked_run(run)
        name, questions = rater_name(rater), questions_for(run.stored, evaluators)
        return Session(queue_named(queue, run, questions, blind), name, blind)
    if evaluators is not None or queue != "random" or not blind:
        raise InputError(
            "A task is blind, and has its own evaluators and items. Give only a rater."
        )
    return run.labelling(rater)


def recipe_of(session: Session, source: Run | Task, queue: str) -> dict[str, Any]:
    """What the browser keeps beside each action, from which `rescue` makes the session again."""
    if isinstance(source, Task):
        return {"rater": session.rater, "task": source.id}
    run = checked_run(source)
    return {
        "rater": session.rater,
        "run": run.id,
        "agent": run.agents[0] if len(run.agents) == 1 else None,
        "queue": queue,
        "blind": session.blind,
        "questions": [question.describe() for question in session.queue.questions],
    }


def rescue(workspace: Workspace, recipe: dict[str, Any], actions: list[Any]) -> bool:
    """Store the actions. False if they belong to another workspace."""
    if "task" in recipe:
        if not (tasks := stored_tasks(workspace, recipe["task"])):
            return False
        session = Task(workspace, tasks[0]).labelling(recipe["rater"])
    else:
        if not (runs := stored_runs(workspace, "id = ?", recipe["run"])):
            return False
        run, blind = Run(runs[0], recipe["agent"]), recipe["blind"]
        questions = [Question.from_description(each) for each in recipe["questions"]]
        queue = queue_named(recipe["queue"], run, questions, blind)
        session = Session(queue, recipe["rater"], blind)
    session.sync(actions, ahead=0)
    return True
