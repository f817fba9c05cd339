"""The way into the engine."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from workbench.engine.billing import Bills
from workbench.engine.budget import Budget
from workbench.engine.core import Engine
from workbench.engine.options import RunOptions, check_options
from workbench.engine.planning import NewRun, Rescore, plan_rescore, plan_run
from workbench.engine.progress import showing_progress
from workbench.loops import POLL_S, run_sync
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
        checked = check_options(options)
        if isinstance(work, NewRun):
            planned = plan_run(work, checked, purpose)
        else:
            planned = plan_rescore(work, checked, purpose)
        self.stored = planned.stored
        budget = budget or Budget(checked.max_calls, checked.max_cost)
        self._engine = Engine(planned, checked, budget)

    @property
    def out_of_budget(self) -> bool:
        """Whether `max_calls` or `max_cost` stopped it."""
        return self._engine.out_of_budget

    def bill_each_case(self, bills: Bills) -> Bills:
        """Have what each case takes added to `bills`, and return that."""
        self._engine.bills = bills
        return bills

    def run(self, on_progress: Callable[[float], None] | None = None) -> StoredRun:
        """Do what the run still lacks, and return it.

        `on_progress` replaces the progress bar. It is called on this thread with the share that
        is done, and may raise to stop the run.
        """
        if on_progress:
            run_sync(self._engine.work(), lambda: on_progress(self._engine.progress))
        else:
            with showing_progress(self._engine) as bar:
                run_sync(self._engine.work(), bar.update)
        return self.stored

    async def arun(self) -> StoredRun:
        """`run`, on the caller's event loop."""
        with showing_progress(self._engine) as bar:
            task = asyncio.create_task(self._engine.work())
            try:
                await asyncio.wait([task], timeout=POLL_S)
                while not task.done():
                    bar.update()
                    await asyncio.wait([task], timeout=POLL_S)
            finally:
                task.cancel()
                await asyncio.wait([task])
            task.result()
        return self.stored
