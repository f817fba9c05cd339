"""Keeps a run within its `max_calls` and `max_cost`."""

from __future__ import annotations

import asyncio
from collections import Counter
from math import inf

from workbench.agents.base import Agent
from workbench.errors import RunStopped
from workbench.models.meter import CallCount, Meter
from workbench.text.wording import dollars


class Budget:
    """What one run, or several, may still spend.

    A job's cost is known only afterwards, so each running job is assumed to cost as much as the
    dearest so far of its agent or evaluator (its `spender`).
    """

    def __init__(self, max_calls: int | None = None, max_cost: float | None = None) -> None:
        self.calls = CallCount(inf if max_calls is None else max_calls)
        self.max_calls, self.max_cost = max_calls, max_cost
        self.cost = 0.0
        self.answers_without_cost: Counter[object] = Counter()
        """How many answers each agent has given with no cost, until it gives one with a cost."""
        self._running: Counter[object] = Counter()
        self._max_job_cost: dict[object, float] = {}
        self._reports_cost: set[object] = set()
        self._job_ended = asyncio.Event()

    async def admit(self, spender: object) -> None:
        """Wait until starting a job can't overspend by more than that job's own cost."""
        if self.max_cost is None:
            return
        while self._running.total() and self._committed() >= self.max_cost > self.cost:
            self._job_ended.clear()
            await self._job_ended.wait()
        self._running[spender] += 1

    def settle(self, spender: object, meter: Meter) -> None:
        """Record what a finished job cost."""
        self.cost += meter.cost or 0.0
        if self.max_cost is None:
            return
        self._running[spender] -= 1
        self._job_ended.set()
        if meter.cost is not None or spender not in self._max_job_cost:
            self._max_job_cost[spender] = max(
                self._max_job_cost.get(spender, 0.0), meter.cost or 0.0
            )
        if meter.cost is not None or meter.unpriced:
            self._reports_cost.add(spender)
            del self.answers_without_cost[spender]
        elif isinstance(spender, Agent) and spender not in self._reports_cost and not meter.failure:
            self.answers_without_cost[spender] += 1
        if self.cost >= self.max_cost:
            self.calls.limit = 0
        if meter.unpriced:
            meter.stop = RunStopped(
                f"max_cost can't be kept, since the price of {meter.unpriced} is not known. Give "
                "it, in dollars for a million tokens, as wb.model(..., price=(0.15, 0.60)), or "
                "have a function return wb.Output(..., cost=), or use max_calls."
            )

    def _committed(self) -> float:
        running = [(spender, jobs) for spender, jobs in self._running.items() if jobs > 0]
        return self.cost + sum(
            self._max_job_cost.get(spender, inf) * jobs for spender, jobs in running
        )

    def __str__(self) -> str:
        if self.max_cost is not None and self.cost >= self.max_cost:
            return f"max_cost={self.max_cost:g} ({dollars(self.cost)} spent)"
        return f"max_calls={self.max_calls}"
