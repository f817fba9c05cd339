"""`wb.widgets.judge_lab`."""

from __future__ import annotations

from html import escape
from typing import Any

from workbench.evaluators.judge import Judge
from workbench.review import lab_view
from workbench.review.lab import Lab
from workbench.runs.run import Run
from workbench.secrets import redact_error
from workbench_widgets.panel import Panel, action


class JudgeLab(Panel):
    """A view of `lab`. The browser asks how far a trial is, since Colab hears no other thread."""

    view = "lab"

    def __init__(self, lab: Lab, rater: str | None) -> None:
        self.lab = lab
        super().__init__({"rater": rater})

    @property
    def judge(self) -> Judge:
        """The current version."""
        return self.lab.judge

    @action
    def overview(self, against: int | None = None, fresh: bool = False) -> dict[str, Any]:
        if fresh:
            self.lab.refresh()
        return lab_view.overview(self.lab, against)

    @action
    def listing(self, show: Any, number: int, against: int | None, start: int) -> dict[str, Any]:
        return lab_view.listing(self.lab, show, number, against, start)

    @action
    def detail(self, item: str) -> dict[str, Any]:
        return lab_view.detail(self.lab, item)

    @action
    def start(self, prompt: str) -> None:
        self.lab.start(prompt)

    @action
    def progress(self) -> dict[str, Any] | None:
        if not (trial := self.lab.trial):
            return None
        running = trial.running
        error = trial.error and redact_error(str(trial.error))
        return {"running": running, "done": trial.done, "total": trial.total, "error": error}

    @action
    def stop(self) -> None:
        if self.lab.trial:
            self.lab.trial.stop()

    @action
    def use(self, number: int) -> None:
        self.lab.use(number)

    @action
    def correct(self, item: str, rater: str, label: Any, reason: str) -> None:
        self.lab.correct(item, rater, label, reason)

    def static_html(self) -> str:
        return "".join(f"<p>{escape(line)}</p>" for line in repr(self.lab).splitlines())


def judge_lab(judge: Judge, run: Run, *, rater: str | None = None, **options: Any) -> JudgeLab:
    """Edit a judge's prompt until it agrees with people's labels on a run.

    `panel.judge` is the current version, and `panel.lab` does all that the panel does. `rater` is
    the name under which corrections are offered. `options` are those of `evaluate`.
    """
    return JudgeLab(Lab(judge, run, **options), rater)
