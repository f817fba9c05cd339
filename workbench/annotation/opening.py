"""`wb.labelling`, and reopening a session to store the actions that a dead kernel left unsaved."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from workbench.analysis.items import questions_for
from workbench.annotation.queues import QuestionsLike, queue_named
from workbench.annotation.session import Session, rater_name
from workbench.annotation.tasks import Task
from workbench.errors import InputError
from workbench.evaluators.question import Question
from workbench.run import Run, checked_run
from workbench.store.runs import run_with_id
from workbench.store.tasks import stored_tasks
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import RunLike


def labelling(
    run: RunLike | Task,
    rater: str,
    evaluators: QuestionsLike = None,
    *,
    queue: str = "random",
    blind: bool = True,
) -> Session:
    """Label from code, just as `wb.widgets.label` does.

    Args:
        run: A run, its name, or a task.
        rater: The name of the person who labels.
        evaluators: What to ask: names, judges or `wb.Question`s. By default, the run's judges.
        queue: "random", whose labels measure; or "doubtful" or "suspicious", whose labels tune.
        blind: False says that verdicts were in view, and keeps these labels out of estimates.

    Returns:
        A session that goes on where the rater stopped: read `.item`, then call `.label(...)`.

    Example:
        >>> run = wb.evaluate(wb.example("form_filling_replies")[:6], None, progress=False)
        >>> session = wb.labelling(run, "asha", wb.Question("polite", "It is polite."))
        >>> session.label(True, "It says please.")
        >>> session.progress()["done"]
        1
    """
    if not isinstance(run, Task):
        run = checked_run(run)
        name, questions = rater_name(rater), questions_for(run.stored, evaluators)
        return Session(queue_named(queue, run, questions, blind), name, blind)
    if evaluators is not None or queue != "random" or not blind:
        raise InputError(
            "A task is blind, and has its own evaluators and items. Give only a rater."
        )
    return run.labelling(rater)


def recipe_of(session: Session, source: RunLike | Task, queue: str) -> dict[str, Any]:
    """Return the JSON that the browser keeps with each action, for `rescue` to reopen from."""
    if isinstance(source, Task):
        return {"rater": session.rater, "task": source.id}
    run = checked_run(source)
    return {
        "rater": session.rater,
        "run": run.id,
        "agent": run.agents[0] if len(run.agents) == 1 else None,
        "queue": queue,
        "blind": session.blind,
        "questions": [*map(_without_wording, session.queue.questions)],
    }


def _without_wording(question: Question) -> dict[str, Any]:
    """A wording may hold people's labels, and storing an answer needs only its version."""
    choices = question.choices and dict.fromkeys(question.choices, "")
    return {**question.describe(), "prompt": "", "choices": choices}


def rescue(workspace: Workspace, recipe: dict[str, Any], actions: list[Any]) -> bool:
    """Reopen a session and store the actions. Return False if it is of another workspace."""
    if "task" in recipe:
        if not (tasks := stored_tasks(workspace, recipe["task"])):
            return False
        session = Task(workspace, tasks[0]).labelling(recipe["rater"])
    else:
        if not (stored := run_with_id(workspace, recipe["run"])):
            return False
        run, blind = Run(stored, recipe["agent"]), recipe["blind"]
        questions = [Question.from_description(each) for each in recipe["questions"]]
        queue = queue_named(recipe["queue"], run, questions, blind)
        session = Session(queue, recipe["rater"], blind)
    session.sync(actions, ahead=0)
    return True
