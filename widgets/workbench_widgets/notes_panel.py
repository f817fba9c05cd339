"""The panel in which a person reads and notes, sorts the failure modes, and makes a judge."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any, Unpack

from workbench import markup
from workbench.alignment.judge_lab import Lab
from workbench.annotation import opening
from workbench.annotation.cards import Render
from workbench.annotation.session import Session
from workbench.annotation.tasks import Task
from workbench.engine import RunOptions
from workbench.errors import InputError
from workbench.evaluators.judge import Judge
from workbench.monitoring import mode_view, modes
from workbench.monitoring.grouping import MAX_MODES, OTHER, Grouper
from workbench.monitoring.noted import Sources
from workbench_widgets.judge_lab_panel import JudgeLabPanel
from workbench_widgets.label_panel import LabelPanel
from workbench_widgets.panel import action

if TYPE_CHECKING:
    from workbench._typing import ModelLike, RunLike

_WAIT_S = 0.2


class NotesPanel(LabelPanel):
    """Grouping runs on a thread and is polled, so that loading a model holds up no note."""

    view = "notes"
    quiet = (*LabelPanel.quiet, "saturation", "has_lab")

    def __init__(
        self,
        session: Session,
        recipe: dict[str, Any],
        render: Render | None,
        notes: modes.Notes,
        options: RunOptions,
    ) -> None:
        self.notes, self._options = notes, options
        # While a person reads, no chat model is paid and no judge's reason is shown.
        self._own = modes.Notes(notes.run, Sources(notes.run, []), Grouper(notes.run, MAX_MODES))
        self._thread = ThreadPoolExecutor(1, "workbench-notes")
        self._jobs: dict[str, Future[Any]] = {}
        self._lab: JudgeLabPanel | None = None
        super().__init__(session, recipe, render)
        notes.on_edit = lambda: self.tell("edited")

    @property
    def lab(self) -> Lab:
        """The lab of the judge that was last made here."""
        if self._lab is None:
            raise InputError(
                'No judge is open in this panel. Press "Make a judge" on a failure mode, or call '
                "panel.notes.judge(0)."
            )
        return self._lab.lab

    @property
    def judge(self) -> Judge:
        """That judge's current version."""
        return self.lab.judge

    def revision(self) -> object:
        return super().revision(), self._lab and self._lab.revision()

    @action
    def saturation(self) -> dict[str, Any] | None:
        return self._polled("saturation", lambda: mode_view.saturation(self._own))

    @action
    def overview(self) -> dict[str, Any] | None:
        return self._polled("overview", lambda: mode_view.overview(self.notes))

    @action
    def members(self, mode: str, count: int) -> list[dict[str, Any]]:
        return mode_view.members(self.notes, self._current(mode), count)

    @action
    def rename(self, mode: str, name: str, fault: str) -> None:
        self.notes.rename(self._current(mode), name, fault)

    @action
    def merge(self, mode: str, into: str) -> None:
        self.notes.merge(self._current(into), self._current(mode))

    @action
    def split(self, mode: str, keys: list[str]) -> None:
        self.notes.split(self._current(mode), keys)

    @action
    def move(self, keys: list[str], to: str) -> None:
        self.notes.move(keys, self._current(to))

    @action
    def make_judge(self, mode: str) -> None:
        """Open a mode's judge in the lab, and start to measure it."""
        judge = self.notes.judge(self._current(mode))
        if self._lab:
            self._lab.stop()
        lab = Lab(judge, self.notes.run, **self._options)
        self._lab = JudgeLabPanel(lab, self.session.rater, self._options)
        lab.start()

    @action
    def has_lab(self) -> bool:
        return self._lab is not None

    @action
    def in_lab(self, method: str, args: dict[str, Any]) -> Any:
        if not hasattr(getattr(JudgeLabPanel, method, None), "is_action"):
            raise InputError(f'The lab has no action "{method}".')
        return getattr(self._lab, method)(**args)

    def _current(self, mode: str) -> str:
        if mode not in {*self.notes.state().modes, OTHER}:
            raise InputError("New notes have changed that mode. Look at it again, and repeat this.")
        return mode

    def _polled(self, name: str, work: Callable[[], Any]) -> Any:
        """Return the work's result, or None if it is still going and should be asked for again."""
        if name not in self._jobs:
            self._jobs[name] = self._thread.submit(work)
        return self._jobs.pop(name).result() if wait([self._jobs[name]], _WAIT_S).done else None

    def static_html(self) -> str:
        return markup.tag("p", f"Run this notebook to read and note as {self.session.rater}.")


def notes(
    run: RunLike | Task,
    rater: str,
    *,
    queue: str = "random",
    model: ModelLike = None,
    render: Render | None = None,
    **options: Unpack[RunOptions],
) -> NotesPanel:
    """Read a run's conversations, note what goes wrong, and turn a failure mode into a judge.

    Args:
        run: The run to read, its name, or a task from `wb.notes(run).task`.
        rater: The name of the person who reads.
        queue: "random", which gives rates; or "suspicious", with what looks wrong first.
        model: As for `wb.notes`: it groups the notes, and runs the judges.
        render: As for `wb.widgets.label`.
        **options: Options of `wb.evaluate` for the model's calls, such as `max_cost`.

    Returns:
        The panel. Its `.notes` is what `wb.notes` returns, and its `.judge` and `.lab` are those of
        the judge that was last made in it.
    """
    asked = None if isinstance(run, Task) else modes.Notes.question
    session = opening.labelling(run, rater, asked, queue=queue)
    if not session.heading()["takesNotes"]:
        raise InputError("That task asks questions, and takes no notes. Use wb.widgets.label.")
    source = run.run if isinstance(run, Task) else run
    quietly: RunOptions = {**options, "progress": False}
    found = modes.notes(source, model=model, **quietly)
    return NotesPanel(session, opening.recipe_of(session, run, queue), render, found, options)
