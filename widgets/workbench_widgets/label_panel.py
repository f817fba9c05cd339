"""The panel in which a person labels one item at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from workbench import markup
from workbench.annotation import opening
from workbench.annotation.blind_wording import BlindWording
from workbench.annotation.cards import Render
from workbench.annotation.earlier_work import earlier_work
from workbench.annotation.session import Session
from workbench.annotation.tasks import Task
from workbench.run import Run
from workbench_widgets.panel import Panel, action, same_run

if TYPE_CHECKING:
    from collections.abc import Collection

    from workbench.evaluators.base import Evaluator


class LabelPanel(Panel):
    view = "label"
    quiet = (*Panel.quiet, "sync", "rescue")

    def __init__(self, session: Session, recipe: dict[str, Any], render: Render | None) -> None:
        self.session, self._render = session, render
        data = session.heading() | {"note": session.queue.note, "recipe": recipe}
        warning = "" if "task" in recipe else _warning(session)
        super().__init__(data, same_run(Run(session.queue.run)), warning)

    def revision(self) -> object:
        return self.session.progress()

    @action
    def sync(self, actions: list[Any], have: list[str]) -> dict[str, Any]:
        return self.session.sync(actions, have, self._render)

    @action
    def rescue(self, recipe: dict[str, Any], actions: list[Any]) -> bool:
        return opening.rescue(self.session.queue.run.workspace, recipe, actions)

    def static_html(self) -> str:
        return markup.tag("p", f"Run this notebook to label as {self.session.rater}.")


def _warning(session: Session) -> str:
    queue = session.queue
    wording = BlindWording(queue.run.workspace, queue.rows)
    reworded = wording.notices(queue.questions) if session.blind else []
    return " ".join(filter(None, [earlier_work(session), *reworded]))


def label(
    run: Run | Task,
    rater: str,
    evaluators: str | Evaluator | Collection[str | Evaluator] | None = None,
    *,
    queue: str = "random",
    render: Render | None = None,
    blind: bool = True,
) -> LabelPanel:
    """Label a run's outputs, or one rater's share of a task. It goes on where the rater stopped.

    Args:
        run: The run whose outputs to label, or a task from `wb.task`.
        rater: The name of the person who labels.
        evaluators: What to ask: names, judges or `wb.Question`s. By default, the run's judges.
        queue: "random", whose labels measure, or "doubtful", whose labels only tune.
        render: A function from an item (`.case`, `.output`) to text, or to something with an HTML
            display, to show in place of the transcript.
        blind: False shows the verdicts and others' labels, and keeps these out of estimates.

    Returns:
        The panel. Its `.session` is what `wb.labelling` returns.
    """
    session = opening.labelling(run, rater, evaluators, queue=queue, blind=blind)
    return LabelPanel(session, opening.recipe_of(session, run, queue), render)
