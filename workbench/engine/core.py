"""The one engine: a pool of workers that makes outputs, and scores each as soon as it exists."""

from __future__ import annotations

import asyncio
import sys
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.agents.base import Agent
from workbench.engine import jobs
from workbench.engine.budget import Budget
from workbench.engine.capacity import Capacities, Turn
from workbench.engine.outages import FirstCalls, Outages
from workbench.engine.recording import Originals, Produced, recorded
from workbench.engine.starts import Starts
from workbench.errors import InputError, RunStopped, check_count, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.models.backend import DEFAULT_TIMEOUT_S
from workbench.models.meter import BudgetSpent, Meter, current_meter
from workbench.records import Case, Output, Score
from workbench.store.journal import FLUSH_EVERY_S, Journal, current_row
from workbench.store.runs import StoredRun

if TYPE_CHECKING:
    from workbench.engine.dask.caller import Cluster

T = TypeVar("T", Produced, Score)

IN_FLIGHT_AT_CRASH = "It was in flight when the agent went down. A resume will send it alone."
_LATE_IN_A_CROWD = "It passed its timeout, perhaps behind our other calls. Resume to try it again."
_ENDED_THE_PROCESS = "The process died on this case, also when it was run alone."
_RETIMED = "The run stopped before this was scored with its corrected latency."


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
        self._agent_names = [*run.plan.agents]
        self._acting = {agent for agent in agents if agent and agent.may_act()}
        self._outages = Outages()
        self._capacities = Capacities(agents, evaluators, options.concurrency, bool(cluster))
        self._to_review: dict[int, tuple[Produced, Meter]] = {}
        """Rows that shared their agent with more calls than it was known to take."""
        self._to_run_alone: deque[int] = deque()
        self._waits: dict[str, Callable[[], str | None]] = {}
        self._resent = self._crowded = 0
        self._has_errors = False
        self._next_row = 0
        self._workers = 0

    async def work(self) -> None:
        with self._journal:
            self._load_progress()
            self._watch_users_calls()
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
                self._review_crowded_rows()
                self._starts.close(keep=bool(self._missing or self._has_errors))
                self._journal.flush()
                for number, evaluator in enumerate(self.evaluators):
                    if evaluator.is_users_code:
                        self._journal.refuse_mixed(number)
            self._journal.flush(finished=not self._missing)

    def waiting_for(self) -> str:
        """What the run is held up by. This and `notices` may be called from any thread."""
        waits = [said for words in [*self._waits.values()] if (said := words())]
        return ", ".join(waits[:2]) or self._capacities.limits()

    def notices(self, has_ended: bool) -> Iterator[str]:
        """What the user must know, and can't see in a score."""
        for agent, answers in [*self.budget.unseen.items()]:
            if (
                isinstance(agent, Agent)
                and (has_ended or answers >= 3)
                and not self.run.plan.purpose
            ):
                yield (
                    f'max_cost can\'t be enforced for "{agent.name}", which reports no cost, and '
                    "calls no model that can be seen. If it spends money, have it return "
                    'wb.Output(..., cost=) or "metrics": {"cost": ...}, or use max_calls.'
                )
        if has_ended and self._resent:
            yield (
                f"{self._resent} of the cases were retried after a failure or a stop, so "
                f'their tools may have run twice. See "{jobs.RETRIES}" in run.outputs.'
            )
        if has_ended and self._crowded:
            yield (
                f"The latency of {self._crowded} of the outputs includes a wait behind this run's "
                "other calls. To time every case alone, pass concurrency=1."
            )

    def _watch_users_calls(self) -> None:
        if "langchain_core" in sys.modules:
            from workbench.models.langchain_usage import watch

            watch()
        agents = filter(None, self.agents)
        if any(e.is_users_code for e in self.evaluators) or any(a.may_have_steps for a in agents):
            from workbench.models import sdk_calls

            sdk_calls.install()

    def _load_progress(self) -> None:
        self._hashes = [case_hash for (case_hash,) in self.run.select("hash", "cases")]
        self._starts = Starts(self.run)
        self._originals = Originals(self.run)
        # A provider's outage is tried again. An agent's own failure stands.
        where = "status != 'error'" if self.agents else "1"
        rows = self.run.select("row, status, record, error", "outputs", where)
        self._stored = {row: rest for row, *rest in rows}
        self._retried = dict(self.run.select("row, error", "outputs", "status = 'error'"))
        self._scored = set(self.run.select("row, evaluator", "scores", "status != 'error'"))

        plan = self.run.plan
        unscored = Counter(n for (n,) in self.run.select("evaluator", "scores", "status = 'error'"))
        unanswered = Counter(plan.place(row)[0] for row in self._retried)
        self._first_calls: dict[object, FirstCalls] = {
            each: FirstCalls.of(plan.rows, unscored[n]) for n, each in enumerate(self.evaluators)
        }
        for number, agent in enumerate(self.agents):
            self._first_calls[agent] = FirstCalls.of(plan.cases * plan.repeats, unanswered[number])

    def _excuse_outage(self) -> None:
        rows = self._outages.excused({*self._retried}, self._next_row < self.run.plan.rows)
        rows += [row for agent in self.agents for row in self._first_calls[agent].rows]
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
        while True:
            try:
                if self._to_score:
                    await self._score(*self._to_score.popleft())
                elif self._next_row < self.run.plan.rows:
                    row, self._next_row = self._next_row, self._next_row + 1
                    if row in self._starts.suspects and self._is_run_here(row):
                        self._to_run_alone.append(row)
                    else:
                        await self._start_row(row)
                elif self._workers == 1 and self._to_run_alone:
                    await self._start_row(self._to_run_alone.popleft())
                elif self._workers == 1 and self._to_review:
                    self._review_crowded_rows()
                else:
                    break
            except BudgetSpent:
                self.out_of_budget = True
            if self._journal.is_due():
                self._journal.flush()
                await asyncio.sleep(0)  # Jobs that never wait must not hog the loop.
        self._workers -= 1
        if not self._workers:
            self._flusher.cancel()

    def _is_run_here(self, row: int) -> bool:
        """Whether this row still needs the user's code, which can bring this process down."""
        agent = self._agent_of(row) if self.agents and row not in self._stored else None
        return bool(agent and agent.is_users_code)

    async def _start_row(self, row: int) -> None:
        agent_number, position, repeat = self.run.plan.place(row)
        case = self.cases[position]
        current_row.set(row)
        called = row not in self._stored and bool(self.agents and self.agents[agent_number])
        if row in self._stored:
            produced = Produced.from_store(self.run, *self._stored.pop(row))
        elif not self.agents or self.out_of_budget:
            return
        elif refused := self._originals.unanswerable(position, case, self.agents[agent_number]):
            self._save(row, produced := refused)
        elif row in self._starts.culprits and self._is_run_here(row):
            self._save(row, produced := Produced("agent_error", error=_ENDED_THE_PROCESS))
        elif agent := self.agents[agent_number]:
            produced = await self._produce(row, agent, case, repeat)
        else:
            self._save(row, produced := jobs.replay(self.run, case))
        self._missing -= 1

        attempt = Attempt(case, produced.output, repeat) if produced.output else None
        waiting = []
        for number, evaluator in enumerate(self.evaluators):
            if (row, number) in self._scored:
                self._missing -= 1
            elif reason := self._originals.ungradable(position, case, produced, evaluator):
                self._record(row, number, Score(status="error", reason=reason))
            elif score := _without_asking(evaluator, case, produced):
                self._record(row, number, score)
            elif attempt and evaluator.waits:
                waiting.append((row, number, attempt))
            elif attempt:
                self._record(row, number, await jobs.score(evaluator, attempt, _NO_METER))
        part = 1 / self.run.plan.rows / max(called + len(waiting), 1)
        self.progress += part * (called or not waiting)
        for job in waiting:
            self._to_score.append((*job, part))
        self._hire(len(self._to_score) - 1)

    async def _produce(self, row: int, agent: Agent, case: Case, repeat: int) -> Produced:
        meter = Meter(self.budget.calls, self.options.timeout, None, self._waits)
        meter.saw_crash = self._retried.get(row) == IN_FLIGHT_AT_CRASH
        meter.resent = self._starts.before.get(row, 0)
        if row in self._starts.suspects:
            self._journal.flush()
        try:
            produced = await self._metered(row, meter, jobs.produce, agent, self.run, case, repeat)
        except BaseException:
            if meter.saw_crash:
                self._save_failure(row, Produced("error", error=IN_FLIGHT_AT_CRASH))
            raise
        self._save(row, produced)
        self._resent += bool(meter.resent)
        agent_number = self.run.plan.place(row)[0]
        if meter.served:
            self._journal.add_served("agent", self._agent_names[agent_number], meter.served)
        if produced.output:
            self._outages.answered(agent_number)
            if meter.overran or (isinstance(meter.turn, Turn) and meter.turn.is_suspect):
                self._to_review[row] = produced, meter
        elif produced.was_down:
            self._outages.found_down(agent_number, row)
        return produced

    async def _score(self, row: int, number: int, attempt: Attempt, part: float) -> None:
        meter = Meter(self.budget.calls, self.options.timeout, None, self._waits)
        evaluator = self.evaluators[number]
        current_row.set(row)
        self._record(row, number, await self._metered(row, meter, jobs.score, evaluator, attempt))
        if meter.served:
            self._journal.add_served("evaluator", evaluator.name, meter.served)
        self.progress += part

    async def _metered(
        self,
        row: int,
        meter: Meter,
        job: Callable[..., Awaitable[T]],
        worker: Agent | Evaluator,
        *given: Any,
    ) -> T:
        """Do one job, when the budget and its agent or server have room for it."""
        await self.budget.admit(worker)
        first_calls = self._first_calls[worker]
        is_first = first_calls.start()
        meter.turn = turn = self._capacities.turn(worker, row)
        if turn and not turn.capacity.try_enter(turn):
            await turn.capacity.wait_to_enter(turn)
        meter.started, succeeded = monotonic(), False
        current_meter.set(meter)
        if acts := worker in self._acting:
            self._starts.begin(row)
        try:
            result = await job(worker, *given, meter)
            succeeded = result.status not in ("error", "agent_error")
        finally:
            if acts:
                self._starts.end(row)
            did_work = bool(meter.server or worker.is_users_code)  # It was not in the cache.
            if turn:
                self._capacities.end(turn, meter, succeeded and did_work)
            self.budget.settle(worker, meter)
            self._journal.unsaved_cost += meter.cost or 0.0
        if did_work and not first_calls.is_cleared:
            stop = first_calls.end(row, is_first, None if succeeded else meter.failure)
            meter.stop = meter.stop or stop
        if meter.stop:
            raise meter.stop
        return result

    def _review_crowded_rows(self) -> None:
        """Take our own queue out of latencies, and time out what was slow without one."""
        self._capacities.close()
        reviewed, self._to_review = self._to_review, {}
        for row, (produced, meter) in reviewed.items():
            assert produced.output and isinstance(meter.turn, Turn)
            queued_s = meter.turn.capacity.queued_s(meter.turn)
            if meter.overran and row in meter.turn.capacity.undecided:
                self._save_failure(row, Produced("error", error=_LATE_IN_A_CROWD))
            elif queued_s is None or (queued_s and not meter.timed_output):
                is_ours = meter.timed_output or self._agent_of(row).meters_itself
                self._crowded += is_ours and not meter.turn.capacity.is_instant()
            elif meter.overran and meter.turn.seconds - queued_s > meter.overran:
                failed = Produced("agent_error", error=jobs.timed_out(meter.overran))
                self._save_failure(row, failed)
            elif queued_s:
                self._save_latency(row, produced.output, meter.turn.seconds - queued_s)

    def _save_latency(self, row: int, output: Output, latency_s: float) -> None:
        output = replace(output, latency_s=latency_s)
        self._save(row, recorded(self.run, output))
        _, position, repeat = self.run.plan.place(row)
        attempt = Attempt(self.cases[position], output, repeat)
        for number, evaluator in enumerate(self.evaluators):
            if "latency_s" in evaluator.reads() and not evaluator.not_applicable(attempt.case):
                self._journal.add_score(row, number, Score(status="error", reason=_RETIMED))
                self._missing += 1
                self._to_score.append((row, number, attempt, 0.0))

    def _save_failure(self, row: int, produced: Produced) -> None:
        self._save(row, produced)
        case = self.cases[self.run.plan.place(row)[1]]
        for number, evaluator in enumerate(self.evaluators):
            if score := _without_asking(evaluator, case, produced):
                self._journal.add_score(row, number, score)

    def _save(self, row: int, produced: Produced) -> None:
        self._has_errors |= produced.status == "error"
        item = produced.item(self._hashes[self.run.plan.place(row)[1]])
        self._journal.add_output(row, item, produced.status, produced.error, produced.record)

    def _agent_of(self, row: int) -> Any:
        return self.agents[self.run.plan.place(row)[0]]

    def _record(self, row: int, number: int, score: Score) -> None:
        self._journal.add_score(row, number, score)
        self._missing -= 1


def _without_asking(evaluator: Evaluator, case: Case, produced: Produced) -> Score | None:
    """The score of a row that the evaluator need not see."""
    if reason := evaluator.not_applicable(case):
        return Score(status="n/a", reason=reason)
    if produced.output:
        return None
    lost = evaluator.on_failure(case) if produced.status == "agent_error" else Score()
    return replace(lost, reason=produced.error or "", status=produced.status)


_NO_METER = Meter()
