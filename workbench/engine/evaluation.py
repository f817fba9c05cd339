"""The way into the engine."""

from __future__ import annotations

from collections.abc import Callable

from workbench.engine.budget import Budget
from workbench.engine.core import Options
from workbench.engine.options import RunOptions, check_options
from workbench.engine.planning import NewRun, Rescore, plan_rescore, plan_run
from workbench.engine.progress import adrive, drive
from workbench.loops import run_sync
from workbench.store.runs import StoredRun


class Evaluation:
    """A run that is checked and stored when this is made, and carried out by `run` or `arun`.

    Args:
        work: New cases and agents, or a stored run to score again.
        options: As the user gave them.
        purpose: What an internal run is for, such as "audit". It is left out of `list_runs`.
        budget: One that several runs share, in place of the options' `max_calls` and `max_cost`.
    """

    def __init__(
        self,
        work: NewRun | Rescore,
        options: RunOptions,
        *,
        purpose: str | None = None,
        budget: Budget | None = None,
    ) -> None:
        checked = Options(**vars(check_options(options)), purpose=purpose)
        if isinstance(work, NewRun):
            self._engine = plan_run(
                work.cases,
                work.agent,
                work.evaluators,
                work.name,
                work.repeats,
                work.resume,
                checked,
            )
        else:
            self._engine = plan_rescore(work.run, work.agent, work.evaluators, work.name, checked)
        self._engine.budget = budget or self._engine.budget
        self.stored: StoredRun = self._engine.run

    @property
    def out_of_budget(self) -> bool:
        """Whether `max_calls` or `max_cost` stopped it."""
        return self._engine.out_of_budget

    def run(self, on_progress: Callable[[float], None] | None = None) -> StoredRun:
        """Do what the run still lacks, and return it.

        `on_progress` replaces the progress bar. It is called on this thread with the share that
        is done, and may raise to stop the run.
        """
        if on_progress:
            run_sync(self._engine.work(), lambda: on_progress(self._engine.progress))
        else:
            drive(self._engine)
        return self.stored

    async def arun(self) -> StoredRun:
        """`run`, on the caller's event loop."""
        await adrive(self._engine)
        return self.stored
