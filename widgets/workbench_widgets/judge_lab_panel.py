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
from workbench.store.changes import marks
from workbench_widgets.panel import Panel, action, same_run


class JudgeLabPanel(Panel):
    """A view of `lab`. The browser polls a trial, since Colab drops what other threads send."""

    view = "lab"

    def __init__(self, lab: Lab, rater: str | None, options: RunOptions) -> None:
        self.lab, self._options = lab, options
        self._aligning: Aligning | None = None
        self._alignment: Alignment | None = None
        self._concluded: Background | None = None
        self._outcome: dict[str, Any] = {}
        """How the last job ended. It is kept here, as the page may be closed by then."""
        self._read_at = marks(lab.source.stored.workspace)
        super().__init__({"rater": rater}, same_run(lab.source))

    @property
    def judge(self) -> Judge:
        """The current version."""
        self._conclude()
        return self.lab.judge

    @property
    def alignment(self) -> Alignment | None:
        """What the Align button last found."""
        self._conclude()
        return self._alignment

    def revision(self) -> object:
        verdicts = sum(len(row.verdicts) for row in (*self.lab.tune, *self.lab.sealed))
        return self.lab.judge.version, verdicts, marks(self.lab.source.stored.workspace)

    @action
    def overview(self, against: int | None = None, fresh: bool = False) -> dict[str, Any]:
        self._conclude()
        if (now := marks(self.lab.source.stored.workspace)) != self._read_at or fresh:
            self._read_at = now
            self.lab.refresh()
        if self._outcome.get("version") != self.lab.judge.version:
            self._outcome = {}
        is_running = self._job not in (None, self._concluded)
        own = {"outcome": self._outcome or None, "running": is_running}
        return lab_view.overview(self.lab, against) | own

    @action
    def listing(self, show: Any, number: int, against: int | None, start: int) -> dict[str, Any]:
        return lab_view.listing(self.lab, show, number, against, start)

    @action
    def detail(self, item: str) -> dict[str, Any]:
        return lab_view.detail(self.lab, item)

    @action
    def start(self, prompt: str) -> None:
        self._begin()
        self.lab.start(prompt)

    @action
    def align(self, number: int) -> None:
        """Align the version on screen, even if a cell has since made another one current."""
        self._begin()
        self._aligning = Aligning(self.lab.use(number), self.lab.source, **self._options)
        self._aligning.start()

    @action
    def progress(self) -> dict[str, Any] | None:
        if not (job := self._job):
            return None
        state = {"running": job.running, "done": job.done, "total": job.total}
        return state | {"aligning": job is self._aligning}

    @action
    def stop(self) -> None:
        if self._job:
            self._job.stop()

    @action
    def use(self, number: int) -> None:
        self.lab.use(number)

    @action
    def correct(self, item: str, rater: str, label: Any, reason: str) -> Any:
        """Save a label, and return what people now say of the row."""
        self.lab.correct(item, rater, label, reason)
        self._outcome = {}
        return lab_view.people_say(self.lab.row(item))

    @property
    def _job(self) -> Background | None:
        return self._aligning or self.lab.trial

    def _begin(self) -> None:
        if self._job and self._job.running:
            raise InputError("A trial is still running. Wait for it, or stop it.")
        self._conclude()
        self._outcome = {}

    def _conclude(self) -> None:
        """Take in a job that has ended. A version that Align recommends becomes the current one."""
        with self.lock:
            if not (job := self._job) or job.running or job is self._concluded:
                return
            self._aligning, self._concluded = None, self.lab.trial
            if isinstance(job, Aligning) and job.result:
                self._alignment = job.result
                if job.result.recommended:
                    self.lab.adopt(job.result.judge)
            self.lab.refresh()
            if outcome := _outcome(job, self.lab.judge):
                self._outcome = outcome | {"version": self.lab.judge.version}

    def static_html(self) -> str:
        return markup.paragraphs(repr(self.lab).splitlines())


def _outcome(job: Background, current: Judge) -> dict[str, Any] | None:
    """Return the `words` and `tone` for a job's end, and any `prompt` that made no version."""
    if job.error:
        words = redact_error(str(job.error))
        if isinstance(job, Trial) and job.judge is not current:
            words += "\nNo version was made."
            return {"words": words, "tone": "fail", "prompt": job.judge.prompt}
        return {"words": words, "tone": "fail"}
    if isinstance(job, Aligning):
        if not (found := job.result):
            return {"words": "Stopped. The judge is as it was.", "tone": "info"}
        if found.recommended:
            return {"words": found.sentence, "tone": "pass"}
        prompt = found.candidate and found.candidate.prompt
        return {"words": found.sentence, "tone": "info", "prompt": prompt}
    if isinstance(job, Trial) and job.dropped:
        return {"words": job.dropped, "tone": "info"}
    if job.done < job.total:
        words = f"Stopped after {job.done:,} of {job.total:,}. Run goes on from there."
        return {"words": words, "tone": "info"}
    return None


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
