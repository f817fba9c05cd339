"""The runs that the lab, `wb.align` and `wb.audit` make to try a judge."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.analysis.items import Item
from workbench.engine.budget import Budget
from workbench.engine.core import Options
from workbench.engine.planning import plan_run
from workbench.engine.progress import drive
from workbench.errors import InputError, RunStopped
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.judge import Judge
from workbench.loops import run_sync
from workbench.records import Case, Output, Score
from workbench.run import Run
from workbench.store.runs import StoredRun, note_sources
from workbench.store.workspace import Workspace

Reply = tuple[Case, Output]


class _Stopped(Exception):
    pass


class Background(ABC):
    """Nothing is drawn from its thread: ask for `done` and `running`."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.error: Exception | None = None
        """What ended it, such as a wrong key."""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._guarded, name="workbench-lab", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self.running:
            self._thread.join()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    @property
    @abstractmethod
    def done(self) -> int:
        """How much of `total`."""

    @abstractmethod
    def _work(self) -> None:
        """It calls `_check` often."""

    def _guarded(self) -> None:
        try:
            with suppress(_Stopped):
                self._work()
        except Exception as error:
            self.error = error

    def _check(self) -> None:
        if self._stopping.is_set():
            raise _Stopped


class Trial(Background):
    """Verdicts are stored as they arrive, so one that is stopped loses nothing."""

    def __init__(self, judge: Judge, items: Sequence[Item], **options: Any) -> None:
        check_home(items[0].run.workspace)
        cases = [replace(item.case, id=item.id, output=item.output) for item in items]
        settings = Options(purpose="trial", **options)
        self._engine = plan_run(cases, None, [judge], None, 1, False, settings)
        self.judge = judge
        super().__init__(len(items))

    def run(self) -> None:
        """To the end, with a progress bar."""
        drive(self._engine)

    @property
    def done(self) -> int:
        return self._engine.run.select("count(*)", "scores")[0][0]

    def _work(self) -> None:
        run_sync(self._engine.work(), self._check)


class Steps:
    """`options` are those of `evaluate`. Its `max_calls` and `max_cost` are for all the steps."""

    def __init__(self, purpose: str, home: Workspace, **options: Any) -> None:
        check_home(home)
        self._options = Options(purpose=purpose, **options)
        self.budget = Budget(self._options.max_calls, self._options.max_cost)
        self._done: list[StoredRun] = []
        self.watch: Callable[[float], None] | None = None
        """Takes the progress bar's place. It is told how much of a step is done, and may raise."""

    def run(self, cases: Sequence[Case], agent: Any, evaluators: Any, repeats: int = 1) -> Run:
        engine = plan_run(cases, agent, evaluators, None, repeats, False, self._options)
        note_sources(engine.run, self._done)  # A step may quote or alter what earlier ones held.
        self._done.append(engine.run)
        engine.budget = self.budget
        if watch := self.watch:
            watch(0)
            run_sync(engine.work(), lambda: watch(engine.progress))
        else:
            drive(engine)
        if engine.out_of_budget:
            raise RunStopped(f"Stopped at {self.budget}, before there was a result. Allow more.")
        return Run(engine.run)

    def score(self, judge: Judge, replies: Sequence[Reply], repeats: int = 1) -> list[Score]:
        """A score for each reply and repeat, in that order. None counts as the judge's record."""
        cases = [replace(case, id=str(n), output=said) for n, (case, said) in enumerate(replies)]
        if not cases:
            return []
        stored = self.run(cases, None, [_OffTheRecord(judge)], repeats).stored
        found = stored.select("passed, value, reason, weight, status", "scores")
        return [Score(None if passed is None else bool(passed), *rest) for passed, *rest in found]

    def record(self, judge: Judge, items: Sequence[Item], scores: Sequence[Score]) -> None:
        """Make this version, and the scores that it has just given, known to the lab."""
        cases = [replace(item.case, id=item.id, output=item.output) for item in items]
        given = {item.id: score for item, score in zip(items, scores, strict=True)}
        self.run(cases, None, [_Replayed(judge, given)])


def check_home(home: Workspace) -> None:
    if home != Workspace.find():
        raise InputError(
            f"The run is in {home.folder}, which is no longer the workspace in use. Set "
            "WORKBENCH_DIR to it, or go back to the folder in which the run was loaded."
        )


def replies_of(items: Sequence[Item]) -> list[Reply]:
    return [(item.case, item.output) for item in items]


def verdict_of(score: Score) -> bool | int | None:
    """A judge's score as a label."""
    if score.status != "ok":
        return None
    return score.passed if score.value is None else int(score.value)


def in_words(verdict: Any) -> str:
    return ("pass" if verdict else "fail") if isinstance(verdict, bool) else str(verdict)


class _OffTheRecord(Evaluator):
    """Asks just what the judge would, but adds no version to the lab and no verdict to labels."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.name, self.version = judge, judge.name, judge.version
        self.needs, self.scale, self.pass_at = judge.needs, judge.scale, judge.pass_at

    async def score(self, attempt: Attempt) -> Score:
        return await self.judge.score(attempt)


class _Replayed(_OffTheRecord):
    """The judge under its own name, with no further call."""

    waits = False

    def __init__(self, judge: Judge, scores: dict[str, Score]) -> None:
        super().__init__(judge)
        self._scores = scores

    async def score(self, attempt: Attempt) -> Score:
        return self._scores[attempt.case.id]

    def describe(self) -> dict[str, Any]:
        return self.judge.describe()
