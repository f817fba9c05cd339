"""The panel in which a person labels one item at a time."""

from __future__ import annotations

from html import escape
from typing import Any

from workbench.errors import InputError
from workbench.review.cards import Render
from workbench.review.session import Session, labelling
from workbench.review.tasks import Task
from workbench.runs.run import Run
from workbench_widgets.panel import Panel, action


class LabelPanel(Panel):
    view = "label"

    def __init__(self, session: Session, render: Render | None) -> None:
        self.session, self._render = session, render
        super().__init__(session.heading() | {"note": session.queue.note})

    @action
    def sync(self, actions: list[Any], have: list[str]) -> dict[str, Any]:
        return self.session.sync(actions, have, self._render)

    def static_html(self) -> str:
        return f"<p>Run this notebook to label as {escape(self.session.rater)}.</p>"


def label(
    run: Run | Task,
    rater: str,
    evaluators: Any = None,
    *,
    queue: str = "random",
    render: Render | None = None,
    blind: bool = True,
) -> LabelPanel:
    """Label a run's outputs, or one rater's share of a task. It goes on where the rater stopped.

    Args:
        evaluators: What to ask: names, judges or `wb.Question`s. By default, the run's judges.
        queue: "random", whose labels measure, or "doubtful", whose labels only tune.
        render: A function from an item (`.case`, `.output`) to text, or to something with an HTML
            display, to show in place of the transcript.
        blind: False shows the verdicts and others' labels, and keeps these out of estimates.
    """
    if not isinstance(run, Task):
        return LabelPanel(labelling(run, rater, evaluators, queue=queue, blind=blind), render)
    if evaluators is not None or queue != "random" or not blind:
        raise InputError(
            "A task has its own evaluators and items, and is blind. Give only a rater."
        )
    return LabelPanel(run.labelling(rater), render)
