"""The one engine: a pool of workers that makes outputs, and scores each as soon as it exists."""

from __future__ import annotations

import asyncio
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.agents.base import Agent
from workbench.errors import InputError, RunStopped, check_count, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.models.backend import DEFAULT_TIMEOUT_S
from workbench.models.meter import BudgetSpent, Meter, current_meter
from workbench.records import Case, Score, item_hash
from workbench.runs import jobs
from workbench.runs.budget import Budget
from workbench.runs.recording import Produced, replayed
from workbench.store.journal import FLUSH_EVERY_S, Journal
from workbench.store.runs import StoredRun

if TYPE_CHECKING:
    from workbench.runs.cluster.caller import Cluster

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    concurrency: int = 32
    timeout: float = DEFAULT_TIMEOUT_S
    max_calls: int | None = None
    max_cost: float | None = None
    cache: bool = True
    progress: bool = True
    purpose: str | None = None
    executor: Any = None
    cluster: str | None = None

    def __new__(cls, *_: Any, **given: Any) -> Options:
        known = {field.name for field in fields(cls)}
        for name in given.keys() - known:
            raise InputError(f'There is no option "{name}". {choices(name, known - {"purpose"})}')
        return super().__new__(cls)

    def __post_init__(self) -> None:
        check_count("concurrency", self.concurrency, 10_000)
        for name in ("timeout", "max_calls", "max_cost"):
            value = getattr(self, name)
            absent = value is None and name != "timeout"
            if not absent and not (isinstance(value, int | float) and value > 0):
                raise InputError(f"{name} is {value!r}. Expected a number above 0.")


class Engine:
    """Does whatever a stored run still lacks. With no agents, it makes no new outputs."""

    def __init__(
        self,
        run: StoredRun,
        cases: Sequence[Case],
        agents: Sequence[Agent | None],
        evaluators: Sequence[Evaluator],
        options: Options,
        cluster: Cluster | None = None,
    ) -> None:
        self.run, self.cases, self.agents, self.evaluators = run, cases, agents, evaluators
        self.options, self._cluster = options, cluster
        self.budget = Budget(options.max_calls, options.max_cost)
        self.out_of_budget = False
        self.progress = 0.0
        """From 0 to 1. Each row's equal part is shared by its jobs that take time."""
        self._missing = run.plan.rows * (1 + len(evaluators))
        self._journal = Journal(run, options.cache)
        self._to_score: deque[tuple[int, int, Attempt, float]] = deque()
        self._found_down: dict[int, list[int]] = {}
        self._answered: set[int] = set()
        self._next_row = 0
        self._workers = 0

    async def work(self) -> None:
        with self._journal:
            self._load_progress()
            if "langchain_core" in sys.modules:
                from workbench.models.langchain_usage import watch

                watch()
            has_budget = bool(self.options.max_calls or self.options.max_cost)
            serving = self._cluster and self._cluster.serving(self.run.workspace, has_budget)
            try:
                async with serving or nullcontext(), asyncio.TaskGroup() as self._tasks:
                    self._flusher = self._tasks.create_task(self._keep_flushing())
                    self._hire(self.run.plan.rows)
            except ExceptionGroup as failures:
                if isinstance(failures.exceptions[0], RunStopped):
                    self._excuse_outage()
                raise failures.exceptions[0] from None
            finally:
                self._journal.flush()
                for number, evaluator in enumerate(self.evaluators):
                    if evaluator.is_users_code:
                        self._journal.refuse_mixed(number)
            self._journal.flush(finished=not self._missing)

    def _load_progress(self) -> None:
        self._hashes = [case_hash for (case_hash,) in self.run.select("hash", "cases")]
        # A provider's outage is tried again. An agent's own failure stands.
        where = "status != 'error'" if self.agents else "1"
        rows = self.run.select("row, status, record, error", "outputs", where)
        self._stored = {row: rest for row, *rest in rows}
        self._retried = {row for (row,) in self.run.select("row", "outputs", "status = 'error'")}
        self._scored = set(self.run.select("row, evaluator", "scores", "status != 'error'"))

    def _excuse_outage(self) -> None:
        """The rows that found their agent down since it last answered are tried again on resume.

        That is once, as a case that brings the agent down must count against it in the end,
        unless the resume met nothing but the same outage.
        """
        cut_short = self._next_row < self.run.plan.rows
        rows = [
            row
            for agent, found_down in self._found_down.items()
            for row in found_down
            if row not in self._retried or (cut_short and agent not in self._answered)
        ]
        self._journal.excuse(rows)
        self.progress -= len(rows) / self.run.plan.rows

    async def _keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_EVERY_S)
            self._journal.flush()

    def _hire(self, wanted: int) -> None:
        for _ in range(min(wanted, self.options.concurrency - self._workers)):
            self._workers += 1
            self._tasks.create_task(self._keep_working())

    async def _keep_working(self) -> None:
        while self._to_score or self._next_row < self.run.plan.rows:
            try:
                if self._to_score:
                    await self._score(*self._to_score.popleft())
                else:
                    self._next_row += 1
                    await self._start_row(self._next_row - 1)
            except BudgetSpent:
                self.out_of_budget = True
            if self._journal.is_due():
                self._journal.flush()
                await asyncio.sleep(0)  # Jobs that never wait must not hog the loop.
        self._workers -= 1
        if not self._workers:
            self._flusher.cancel()

    async def _start_row(self, row: int) -> None:
        agent_number, position, repeat = self.run.plan.place(row)
        case = self.cases[position]
        called = row not in self._stored and bool(self.agents and self.agents[agent_number])
        if row in self._stored:
            produced = Produced.from_store(self.run, *self._stored.pop(row))
        elif self.agents and not self.out_of_budget:
            produced = await self._produce(self.agents[agent_number], case, repeat)
            item = item_hash(self._hashes[position], produced.output) if produced.output else None
            self._journal.add_output(row, item, produced.status, produced.error, produced.record)
            if produced.output:
                self._answered.add(agent_number)
                self._found_down.pop(agent_number, None)
            elif produced.was_down:
                self._found_down.setdefault(agent_number, []).append(row)
        else:
            return
        self._missing -= 1

        attempt = Attempt(case, produced.output, repeat) if produced.output else None
        waiting = []
        for number, evaluator in enumerate(self.evaluators):
            if (row, number) in self._scored:
                self._missing -= 1
            elif reason := evaluator.not_applicable(case):
                self._record(row, number, Score(status="n/a", reason=reason))
            elif attempt is None:
                lost = evaluator.on_failure(case) if produced.status == "agent_error" else Score()
                reason = produced.error or ""
                self._record(row, number, replace(lost, reason=reason, status=produced.status))
            elif evaluator.waits:
                waiting.append((row, number, attempt))
            else:
                self._record(row, number, await jobs.score(evaluator, attempt, _NO_METER))
        part = 1 / self.run.plan.rows / max(called + len(waiting), 1)
        self.progress += part * (called or not waiting)
        for job in waiting:
            self._to_score.append((*job, part))
        self._hire(len(self._to_score) - 1)

    async def _produce(self, agent: Agent | None, case: Case, repeat: int) -> Produced:
        if agent is None:
            return replayed(self.run, case)
        return await self._metered(jobs.produce, agent, self.run, case, repeat)

    async def _score(self, row: int, number: int, attempt: Attempt, part: float) -> None:
        self._record(row, number, await self._metered(jobs.score, self.evaluators[number], attempt))
        self.progress += part

    async def _metered(self, job: Callable[..., Awaitable[T]], worker: object, *given: Any) -> T:
        await self.budget.admit(worker)
        meter = Meter(self.budget.calls, self.options.timeout)
        current_meter.set(meter)
        try:
            result = await job(worker, *given, meter)
        finally:
            self.budget.settle(worker, meter)
            self._journal.unsaved_cost += meter.cost or 0.0
        if meter.stop:
            raise meter.stop
        return result

    def _record(self, row: int, number: int, score: Score) -> None:
        self._journal.add_score(row, number, score)
        self._missing -= 1


_NO_METER = Meter()
