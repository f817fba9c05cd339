"""The panel for editing a judge's prompt against people's labels."""

from __future__ import annotations

from typing import Any, Unpack

from workbench import markup
from workbench.alignment import lab_view
from workbench.alignment.aligning import Aligning, Alignment
from workbench.alignment.judge_lab import Lab
from workbench.alignment.judge_runs import Background, Trial
from workbench.engine import RunOptions
from workbench.errors import InputError
from workbench.evaluators.judge import Judge
from workbench.run import Run
from workbench.secrets import redact_error
from workbench_widgets.panel import Panel, action, same_run


class JudgeLabPanel(Panel):
    """A view of `lab`. The browser polls a trial, since Colab drops what other threads send."""

    view = "lab"

    def __init__(self, lab: Lab, rater: str | None, options: RunOptions) -> None:
        self.lab, self._options = lab, options
        self._aligning: Aligning | None = None
        self.alignment: Alignment | None = None
        """What the Align button last found."""
        super().__init__({"rater": rater}, same_run(lab.source))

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
        """Return what aligning found. A recommended version becomes the current one."""
        found = self._aligning.result if self._aligning else None
        if not found:
            return None
        self.alignment = found
        if found.recommended:
            self.lab.adopt(found.judge)
        prompt = found.candidate.prompt if found.candidate else None
        return {"recommended": found.recommended, "sentence": found.sentence, "prompt": prompt}

    @action
    def progress(self) -> dict[str, Any] | None:
        if not (trial := self._job):
            return None
        running = trial.running
        error = trial.error and redact_error(str(trial.error))
        state = {"running": running, "done": trial.done, "total": trial.total, "error": error}
        dropped = trial.dropped if isinstance(trial, Trial) else None
        return state | {"aligning": trial is self._aligning, "dropped": dropped}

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
        return markup.paragraphs(repr(self.lab).splitlines())


def judge_lab(
    judge: Judge, run: Run, *, rater: str | None = None, **options: Unpack[RunOptions]
) -> JudgeLabPanel:
    """Edit a judge's prompt until it agrees with people's labels on a run.

    Args:
        judge: The judge to start from.
        run: A run whose outputs people have labelled.
        rater: The name under which the panel offers to correct labels.
        **options: Options of `wb.evaluate` for the trials, such as `concurrency` and `max_cost`.

    Returns:
        The panel. Its `.judge` is the current version, and its `.lab` does from code all that
        the panel does.
    """
    return JudgeLabPanel(Lab(judge, run, **options), rater, options)
