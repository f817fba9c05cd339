"""The runs that the lab, `wb.align` and `wb.audit` make to try a judge."""

from __future__ import annotations

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from workbench.analysis.items import Item, clusters_of
from workbench.analysis.labels import as_category
from workbench.analysis.order import shuffled
from workbench.engine import Budget, Evaluation, NewRun, Order, RunOptions, check_options
from workbench.errors import InputError, RunStopped
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.judge import Judge
from workbench.evaluators.question import Answer
from workbench.records import Case, EvaluatorSpec, Output, Score
from workbench.stats.sequential import EARLY_LEVEL, p_above
from workbench.store.runs import StoredRun, note_sources
from workbench.store.stops import Stop, Until
from workbench.store.workspace import Workspace

Reply = tuple[Case, Output]


class _Stopped(Exception):
    pass


class Background(ABC):
    """Work on a thread, which a panel starts, may stop, and polls for `done` and `running`."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.error: Exception | None = None
        """What ended it, such as a wrong key."""
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._work_and_keep_error, name="workbench-lab", daemon=True
        )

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
        """How much of `total` is done."""

    @abstractmethod
    def _work(self) -> None:
        """Do the work, calling `_raise_if_stopped` often."""

    def _work_and_keep_error(self) -> None:
        try:
            with suppress(_Stopped):
                self._work()
        except Exception as error:
            self.error = error

    def _raise_if_stopped(self) -> None:
        if self._stopping.is_set():
            raise _Stopped


class Contest:
    """A judge against a rival's known verdicts. It drops a judge that is clearly the worse.

    Args:
        items: The labelled items, which are taken in a shuffled order.
        to_beat: By an item's position, people's answer and whether the rival gave it. Sealed items
            are not among these.
        prompts: How many judges meet this rival, and share the chance of a wrong drop.
    """

    def __init__(
        self, items: Sequence[Item], to_beat: Mapping[int, tuple[Answer, bool]], prompts: int = 1
    ) -> None:
        self._ids, self._clusters = [item.id for item in items], clusters_of(items)
        self._to_beat, self.until = to_beat, Until(prompts)
        self.dropped_after: list[int] | None = None
        """The positions of the items that it had judged by then, if it was dropped."""

    def entered(self, work: NewRun) -> NewRun:
        """Return the work, whose cases are these items, to be done under this contest's eye."""
        return replace(work, order=self._order, referee=self._watch if self._to_beat else None)

    def _order(self, *_: object) -> Order:
        return shuffled(self._ids, self._clusters.tolist())

    def _watch(self, run: StoredRun) -> Contest:
        self._run = run
        return self

    def look(self, so_far: Stop, going: Collection[int]) -> Mapping[int, int | None]:
        seen = [at for at in so_far.order if at in self._to_beat]
        scores = {each.row: each.as_score() for each in self._run.scores(seen)}

        def rivals_lead(at: int) -> int:
            (people, is_right), score = self._to_beat[at], scores[at]
            return is_right - (score.status == "error" or verdict_of(score) == people)

        size = np.bincount(self._clusters[seen])
        lead = np.bincount(self._clusters[seen], [*map(rivals_lead, seen)])[size > 0]
        stake = size[size > 0] / np.bincount(self._clusters[[*self._to_beat]]).max()
        if p_above(0.5 + lead / size[size > 0] / 2, stake, 0.5) >= EARLY_LEVEL / self.until.pairs:
            return {}
        self.dropped_after = sorted(seen)
        return dict.fromkeys(going)


class Trial(Background):
    """One version of a judge, scoring the labelled items. Verdicts are stored as they arrive."""

    def __init__(
        self,
        judge: Judge,
        items: Sequence[Item],
        options: RunOptions,
        rival: int | None,
        to_beat: Mapping[int, tuple[Answer, bool]],
    ) -> None:
        check_workspace(items[0].run.workspace)
        cases = [replace(item.case, id=item.id, output=item.output) for item in items]
        self._contest, self._rival = Contest(items, to_beat), rival
        work = self._contest.entered(NewRun(cases, None, [judge]))
        self._evaluation = Evaluation(work, options, purpose="trial")
        self.judge = judge
        super().__init__(len(items))

    def run(self) -> None:
        """Run to the end on this thread, with a progress bar."""
        self._evaluation.run()
        if self.dropped:
            print(self.dropped, file=sys.stderr)

    @property
    def dropped(self) -> str | None:
        """Why it stopped early, if its prompt was hopeless."""
        if (seen := self._contest.dropped_after) is None:
            return None
        return (
            f"Stopped early: after {len(seen):,} tuning items, this prompt is clearly worse than "
            f"version {self._rival}. Run it again to judge the rest."
        )

    @property
    def has_verdicts(self) -> bool:
        return any(each.status != "error" for each in self._evaluation.stored.scores())

    @property
    def done(self) -> int:
        return self._evaluation.stored.count_scores()

    def _work(self) -> None:
        self._evaluation.run(lambda _: self._raise_if_stopped())


class RunSeries:
    """Internal runs that make up one job, and share its `max_calls` and `max_cost`."""

    def __init__(self, purpose: str, workspace: Workspace, options: RunOptions) -> None:
        check_workspace(workspace)
        checked = check_options(options)
        self.budget = Budget(checked.max_calls, checked.max_cost)
        self.on_progress: Callable[[float], None] | None = None
        """Replaces the progress bar. It is given the share of a run that is done, and may raise."""
        self._purpose, self._options = purpose, options
        self._earlier: list[StoredRun] = []

    def run(self, work: NewRun) -> StoredRun:
        evaluation = Evaluation(work, self._options, purpose=self._purpose, budget=self.budget)
        note_sources(evaluation.stored, self._earlier)  # It may quote or alter what those held.
        self._earlier.append(evaluation.stored)
        if self.on_progress:
            self.on_progress(0)
        evaluation.run(self.on_progress)
        if evaluation.out_of_budget:
            raise RunStopped(f"Stopped at {self.budget}, before there was a result. Allow more.")
        return evaluation.stored

    def score(
        self,
        judge: Evaluator,
        replies: Sequence[Reply],
        repeats: int = 1,
        contest: Contest | None = None,
    ) -> list[Score]:
        """Return a score for each reply and repeat, in that order. The lab sees none of them.

        If the `contest` drops the judge, they are those of its `dropped_after`.
        """
        cases = [replace(case, id=str(n), output=said) for n, (case, said) in enumerate(replies)]
        if not cases:
            return []
        work = NewRun(cases, None, [_UnlistedJudge(judge)], repeats=repeats)
        stored = self.run(contest.entered(work) if contest else work)
        rows = contest.dropped_after if contest else None
        return [row.as_score() for row in stored.scores(rows)]

    def record(self, judge: Judge, items: Sequence[Item], scores: Sequence[Score]) -> None:
        """Make this version, and the scores that it has just given, known to the lab."""
        cases = [replace(item.case, id=item.id, output=item.output) for item in items]
        given = {item.id: score for item, score in zip(items, scores, strict=True)}
        self.run(NewRun(cases, None, [_ReplayedJudge(judge, given)]))


def check_workspace(workspace: Workspace) -> None:
    if workspace != Workspace.find():
        raise InputError(
            f"The run is in {workspace.folder}, which is no longer the workspace in use. Set "
            "WORKBENCH_DIR to it, or go back to the folder in which the run was loaded."
        )


def replies_of(items: Sequence[Item]) -> list[Reply]:
    return [(item.case, item.output) for item in items]


def verdict_of(score: Score) -> Answer | None:
    """Return a judge's score as a label, or None if it gave no verdict."""
    if score.status != "ok":
        return None
    if score.category is not None:
        return as_category(score.category)
    return score.passed if score.value is None else int(score.value)


class _UnlistedJudge(Evaluator):
    """Asks just what the judge would, but adds no version to the lab and no verdict to labels."""

    def __init__(self, judge: Evaluator) -> None:
        self.judge, self.name, self.version = judge, judge.name, judge.version
        self.needs, self.scale, self.pass_at = judge.needs, judge.scale, judge.pass_at

    async def score(self, attempt: Attempt) -> Score:
        return await self.judge.score(attempt)


class _ReplayedJudge(_UnlistedJudge):
    """The judge under its own name, with no further call."""

    waits = False

    def __init__(self, judge: Judge, scores: dict[str, Score]) -> None:
        super().__init__(judge)
        self._scores = scores

    async def score(self, attempt: Attempt) -> Score:
        return self._scores[attempt.case.id]

    def describe(self) -> EvaluatorSpec:
        return self.judge.describe()
