"""Labels that a dead kernel left in the browser, whose own panel may never be opened again."""

from __future__ import annotations

from typing import Any

from workbench.evaluators.question import Question
from workbench.review.labelling.queues import queue_named
from workbench.review.labelling.session import Session
from workbench.review.labelling.tasks import Task
from workbench.runs.run import Run
from workbench.store.runs import stored_runs
from workbench.store.tasks import stored_tasks
from workbench.store.workspace import Workspace


def recipe_of(session: Session, source: Run | Task, queue: str) -> dict[str, Any]:
    """What the browser keeps beside each action, from which `rescue` makes the session again."""
    if isinstance(source, Task):
        return {"rater": session.rater, "task": source.id}
    return {
        "rater": session.rater,
        "run": source.id,
        "agent": source.agents[0] if len(source.agents) == 1 else None,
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
