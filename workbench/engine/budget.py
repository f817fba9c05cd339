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
    """A call's cost is known only afterwards, so jobs start only while the dearest would fit."""

    def __init__(self, max_calls: int | None = None, max_cost: float | None = None) -> None:
        self.calls = CallCount(inf if max_calls is None else max_calls)
        self.max_calls, self.max_cost = max_calls, max_cost
        self.cost = 0.0
        self.unseen: Counter[object] = Counter()
        """How many answers each agent has given with no cost, until it gives one with a cost."""
        self._running: Counter[object] = Counter()
        self._dearest: dict[object, float] = {}
        self._seen: set[object] = set()
        self._job_ended = asyncio.Event()

    async def admit(self, worker: object) -> None:
        """Wait until a job of this agent or evaluator can't overspend by more than its own cost."""
        if self.max_cost is None:
            return
        while self._running.total() and self._committed() >= self.max_cost > self.cost:
            self._job_ended.clear()
            await self._job_ended.wait()
        self._running[worker] += 1

    def settle(self, worker: object, meter: Meter) -> None:
        self.cost += meter.cost or 0.0
        if self.max_cost is None:
            return
        self._running[worker] -= 1
        self._job_ended.set()
        if meter.cost is not None or worker not in self._dearest:
            self._dearest[worker] = max(self._dearest.get(worker, 0.0), meter.cost or 0.0)
        if meter.cost is not None or meter.unpriced:
            self._seen.add(worker)
            del self.unseen[worker]
        elif isinstance(worker, Agent) and worker not in self._seen and not meter.failure:
            self.unseen[worker] += 1
        if self.cost >= self.max_cost:
            self.calls.limit = 0
        if meter.unpriced:
            meter.stop = RunStopped(
                f"max_cost can't be kept, since the price of {meter.unpriced} is not known. Give "
                "it, in dollars for a million tokens, as wb.model(..., price=(0.15, 0.60)), or "
                "have a function return wb.Output(..., cost=), or use max_calls."
            )

    def _committed(self) -> float:
        running = (+self._running).items()
        return self.cost + sum(self._dearest.get(worker, inf) * jobs for worker, jobs in running)

    def __str__(self) -> str:
        if self.max_cost is not None and self.cost >= self.max_cost:
            return f"max_cost={self.max_cost:g} ({dollars(self.cost)} spent)"
        return f"max_calls={self.max_calls}"
