"""`wb.widgets.judge_lab`."""

from __future__ import annotations

from html import escape
from typing import Any

from workbench.alignment.align.aligner import Aligning
from workbench.alignment.align.alignment import Alignment
from workbench.alignment.lab import view as lab_view
from workbench.alignment.lab.background import Background
from workbench.alignment.lab.lab import Lab
from workbench.errors import InputError
from workbench.evaluators.judge import Judge
from workbench.run import Run
from workbench.secrets import redact_error
from workbench_widgets.panel import Panel, action


class JudgeLab(Panel):
    """A view of `lab`. The browser asks how far a trial is, since Colab hears no other thread."""

    view = "lab"

    def __init__(self, lab: Lab, rater: str | None, options: dict[str, Any]) -> None:
        self.lab, self._options = lab, options
        self._aligning: Aligning | None = None
        self.alignment: Alignment | None = None
        """What the Align button last found."""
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
        self._check_idle()
        self._aligning = None
        self.lab.start(prompt)

    @action
    def align(self) -> None:
        self._check_idle()
        self._aligning = Aligning(self.lab.judge, self.lab.source, **self._options)
        self._aligning.start()

    @action
    def aligned(self) -> dict[str, Any] | None:
        """What aligning found. A recommended version becomes the current one."""
        if not (found := self._aligning and self._aligning.result):
            return None
        self.alignment = found
        if found.recommended:
            self.lab.adopt(found.judge)
        prompt = found.candidate and found.candidate.prompt
        return {"recommended": found.recommended, "sentence": found.sentence, "prompt": prompt}

    @action
    def progress(self) -> dict[str, Any] | None:
        if not (trial := self._job):
            return None
        running = trial.running
        error = trial.error and redact_error(str(trial.error))
        state = {"running": running, "done": trial.done, "total": trial.total, "error": error}
        return state | {"aligning": trial is self._aligning}

    @action
    def stop(self) -> None:
        if self._job:
            self._job.stop()

    @action
    def use(self, number: int) -> None:
        self.lab.use(number)

    @action
    def correct(self, item: str, rater: str, label: Any, reason: str) -> None:
        self.lab.correct(item, rater, label, reason)

    @property
    def _job(self) -> Background | None:
        return self._aligning or self.lab.trial

    def _check_idle(self) -> None:
        if self._job and self._job.running:
            raise InputError("A trial is still running. Wait for it, or stop it.")

    def static_html(self) -> str:
        return "".join(f"<p>{escape(line)}</p>" for line in repr(self.lab).splitlines())


def judge_lab(judge: Judge, run: Run, *, rater: str | None = None, **options: Any) -> JudgeLab:
    """Edit a judge's prompt until it agrees with people's labels on a run.

    `panel.judge` is the current version, and `panel.lab` does all that the panel does. `rater` is
    the name under which corrections are offered. `options` are those of `evaluate`.
    """
    return JudgeLab(Lab(judge, run, **options), rater, options)
