"""The engine's loop: a pool of workers that makes outputs, and scores each as soon as it exists."""

from __future__ import annotations

import asyncio
import sys
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from time import monotonic
from typing import Any, TypeVar

from workbench.agents.base import Agent
from workbench.engine import jobs
from workbench.engine.billing import Bills, JobCalls
from workbench.engine.budget import Budget
from workbench.engine.capacity import Capacities, Turn
from workbench.engine.options import CheckedOptions
from workbench.engine.planning import PlannedRun
from workbench.engine.recording import Produced, RedactionCheck, recorded, replayed
from workbench.engine.recovery import FirstCalls, InFlightLog, Outages
from workbench.engine.schedule import Schedule
from workbench.errors import RunStopped
from workbench.evaluators.base import Attempt, Evaluator
from workbench.memory import gc_relaxed
from workbench.models.meter import BudgetSpent, Meter, current_meter
from workbench.records import Case, Output, Score
from workbench.secrets import public_name
from workbench.store.cases import case_hashes
from workbench.store.journal import FLUSH_EVERY_S, Journal, current_row
from workbench.store.stops import StopReason, complete_rows, save_stop, stop_of

T = TypeVar("T", Produced, Score)

IN_FLIGHT_AT_CRASH = "It was in flight when the agent went down. A resume will send it alone."
_TIMED_OUT_IN_QUEUE = (
    "It passed its timeout, perhaps behind our other calls. Resume to try it again."
)
_ENDED_THE_PROCESS = "The process died on this case, also when it was run alone."
_RETIMED = "The run stopped before this was scored with its corrected latency."


class Engine:
    """Does whatever a stored run still lacks. With no agents, it makes no new outputs."""

    def __init__(self, planned: PlannedRun, options: CheckedOptions, budget: Budget) -> None:
        self.run = run = planned.stored
        self.agents = agents = planned.agents
        self.evaluators = evaluators = planned.evaluators
        self.cases, self._executor = planned.cases, planned.executor
        self.options, self.budget = options, budget
        self.out_of_budget = False
        self.progress = 0.0
        """From 0 to 1. Each row has an equal share, split among its jobs that take time."""
        self._results_missing = run.plan.rows * (1 + len(evaluators))
        self._journal = Journal(run, options.cache)
        self._to_score: deque[tuple[int, int, Attempt, float]] = deque()
        """Each waiting score's row, evaluator's number, attempt and share of `progress`."""
        self._agent_names = [*run.plan.agents]
        self._agents_with_effects = {agent for agent in agents if agent and agent.may_act()}
        self._outages = Outages()
        self._capacities = Capacities(agents, evaluators, options.concurrency, bool(self._executor))
        self._crowded_rows: dict[int, tuple[Produced, Meter]] = {}
        """Rows that shared their agent with more calls than it was known to take."""
        self._to_run_alone: deque[int] = deque()
        """Rows that were in flight when an earlier process died."""
        self._waits: dict[str, Callable[[], str | None]] = {}
        self._resent_count = self._crowded_count = 0
        self._has_errors = False
        calls_per_row = any(agents) + sum(bool(each.backends()) for each in evaluators)
        self._schedule = Schedule(run.plan, planned.order, planned.referee, budget, calls_per_row)
        self.worker_count = 0
        self.bills: Bills | None = None
        """Set for a pilot."""
        self.goes_on = False
        """Whether it takes every row of a run that already has outputs."""
        self.done_before: set[int] = set()
        """If so, the rows that needed nothing more, of which `passed_over` have had their turn."""
        self.passed_over = 0

    async def work(self) -> None:
        """Run until nothing is missing, the budget is spent, or something stops the run."""
        with self._journal, gc_relaxed():
            self._load_progress()
            self._watch_users_calls()
            began = monotonic()
            has_budget = bool(self.options.max_calls or self.options.max_cost)
            serving = self._executor and self._executor.serving(self.run.workspace, has_budget)
            reason: StopReason | None = None
            try:
                async with serving or nullcontext(), asyncio.TaskGroup() as self._tasks:
                    self._flusher = self._tasks.create_task(self._flush_periodically())
                    self._start_workers(self._schedule.rows or 1)
                self.out_of_budget &= not self._schedule.is_settled
                if self.out_of_budget:
                    reason = "budget"
                elif self._schedule.has_dropped:
                    reason = "clear"
            except (asyncio.CancelledError, KeyboardInterrupt):
                reason = "interrupt"
                raise
            except ExceptionGroup as failures:
                if isinstance(failures.exceptions[0], RunStopped):
                    self._mark_outage_for_retry()
                raise failures.exceptions[0] from None
            finally:
                if self.bills and self._schedule.rows:
                    self.bills.seconds += monotonic() - began
                    self.bills.was_held_up |= bool(self._waits or self._capacities.limits())
                self._correct_crowded_rows()
                self._in_flight.close(keep=bool(self._results_missing or self._has_errors))
                self._journal.flush()
                for number, evaluator in enumerate(self.evaluators):
                    if evaluator.is_users_code:
                        self._journal.refuse_mixed(number)
                if reason and self._results_missing:
                    self._save_stop("clear" if self._schedule.is_settled else reason)
            self._journal.flush(finished=not self._results_missing)

    def _save_stop(self, reason: StopReason) -> None:
        """Record the part that counts. After a fault there is none, as it may hide failures."""
        if stop := self._schedule.stop(reason, complete_rows(self.run)):
            save_stop(self.run, stop)

    @property
    def may_stop_early(self) -> bool:
        return self._schedule.may_stop_early

    def waiting_for(self) -> str:
        """Return what holds the run up. This and `notices` may be called from any thread."""
        waits = [said for words in [*self._waits.values()] if (said := words())]
        return ", ".join(waits[:2]) or self._capacities.limits()

    def notices(self, has_ended: bool) -> Iterator[str]:
        """Yield warnings about what the user can't see in the scores."""
        for evaluator in self.evaluators:
            yield from evaluator.notices()
        for agent, answers in [*self.budget.answers_without_cost.items()]:
            is_certain = has_ended or answers >= 3
            if isinstance(agent, Agent) and is_certain and not self.run.plan.purpose:
                yield (
                    f'max_cost can\'t be enforced for "{agent.name}", which reports no cost, and '
                    "calls no model that can be seen. If it spends money, have it return "
                    'wb.Output(..., cost=) or "metrics": {"cost": ...}, or use max_calls.'
                )
        if has_ended and self._resent_count:
            yield (
                f"{self._resent_count} of the cases were retried after a failure or a stop, so "
                f'their tools may have run twice. See "{jobs.RETRIES}" in run.outputs.'
            )
        if has_ended and self._crowded_count:
            yield (
                f"The latency of {self._crowded_count} of the outputs includes a wait behind "
                "this run's other calls. To time every case alone, pass concurrency=1."
            )

    def _watch_users_calls(self) -> None:
        has_users_code = any(evaluator.is_users_code for evaluator in self.evaluators) or any(
            agent.may_have_steps for agent in self.agents if agent
        )
        jobs.meter_users_calls(langchain="langchain_core" in sys.modules, sdks=has_users_code)

    def _load_progress(self) -> None:
        """Read what earlier calls stored for this run."""
        if self.agents and stop_of(self.run):
            save_stop(self.run, None)
        self._case_hashes = case_hashes(self.run)
        self._in_flight = InFlightLog(self.run)
        self._redactions = RedactionCheck(self.run)
        records = self.run.output_records()
        self._earlier_errors = {each.row: each.error for each in records if each.status == "error"}
        # A provider's outage is tried again, if there are agents. An agent's own failure stands.
        self._saved_outputs = {
            each.row: each for each in records if each.status != "error" or not self.agents
        }
        self._scored = self.run.scored()

        plan = self.run.plan
        self.goes_on = bool(self._saved_outputs) and self._schedule.rows == plan.rows
        numbers = range(len(self.evaluators))
        self.done_before = {
            row
            for row in (self._saved_outputs if self.goes_on else ())
            if all((row, n) in self._scored for n in numbers)
        }
        unscored = self.run.score_errors()
        unanswered = Counter(plan.place(row)[0] for row in self._earlier_errors)
        self._first_calls: dict[object, FirstCalls] = {
            each: FirstCalls.of(plan.rows, unscored[n]) for n, each in enumerate(self.evaluators)
        }
        for number, agent in enumerate(self.agents):
            self._first_calls[agent] = FirstCalls.of(plan.cases * plan.repeats, unanswered[number])

    def _mark_outage_for_retry(self) -> None:
        rows = self._outages.rows_to_retry(
            {*self._earlier_errors}, self._schedule.dealt < self._schedule.rows
        )
        rows += [row for agent in self.agents for row in self._first_calls[agent].rows]
        self._journal.excuse(rows)
        self.progress -= len(rows) / self._schedule.rows

    async def _flush_periodically(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_EVERY_S)
            self._journal.flush()

    def _start_workers(self, wanted: int) -> None:
        for _ in range(min(wanted, self.options.concurrency - self.worker_count)):
            self.worker_count += 1
            self._tasks.create_task(self._work_until_idle())

    async def _work_until_idle(self) -> None:
        """One worker. Scores go before new rows, and the last worker left does what needs quiet."""
        schedule = self._schedule
        while True:
            row, was_paid_for = None, False
            try:
                if self._to_score:
                    row = self._to_score[0][0]
                    await self._score(*self._to_score.popleft())
                elif (row := schedule.next_row()) is not None:
                    if row in self._in_flight.suspects and self._needs_users_code(row):
                        self._to_run_alone.append(row)
                        continue
                    if schedule.is_paced and not self.out_of_budget:
                        was_paid_for = row in self._saved_outputs
                        self._start_workers(1)  # Those that found no room have left.
                    await self._start_row(row)
                elif self.worker_count == 1 and self._to_run_alone:
                    await self._start_row(row := self._to_run_alone.popleft())
                elif self.worker_count == 1 and self._crowded_rows:
                    self._correct_crowded_rows()
                else:
                    break
            except BudgetSpent:
                self.out_of_budget = True
                schedule.stop_pacing()
            if schedule.is_paced and row is not None:
                schedule.end_job(row, was_paid_for)
                while schedule.is_look_due():
                    self._journal.flush()
                    await schedule.look()
            if self._journal.is_due():
                self._journal.flush()
                await asyncio.sleep(0)  # Jobs that never wait must not hog the loop.
        self.worker_count -= 1
        if not self.worker_count:
            self._flusher.cancel()

    def _needs_users_code(self, row: int) -> bool:
        """Whether this row still needs the user's code, which can bring this process down."""
        agent = self._agent_of(row) if self.agents and row not in self._saved_outputs else None
        return bool(agent and agent.is_users_code)

    async def _start_row(self, row: int) -> None:
        """Get a row's output, give the scores that take no time, and queue the others."""
        agent_number, position, repeat = self.run.plan.place(row)
        case = self.cases[position]
        agent = self.agents[agent_number] if self.agents else None
        current_row.set(row)
        is_saved = row in self._saved_outputs
        if is_saved:
            produced = Produced.from_store(self.run, self._saved_outputs.pop(row))
        elif not self.agents or self.out_of_budget:
            return
        elif refused := self._redactions.unanswerable(position, case, agent):
            produced = self._save_output(row, refused)
        elif row in self._in_flight.culprits and self._needs_users_code(row):
            produced = self._save_output(row, Produced("agent_error", error=_ENDED_THE_PROCESS))
        elif agent:
            produced = await self._produce(row, agent, case, repeat)
        else:
            produced = self._save_output(row, replayed(self.run, case))
        self._results_missing -= 1

        attempt = Attempt(case, produced.output, repeat) if produced.output else None
        waiting = []
        for number, evaluator in enumerate(self.evaluators):
            if (row, number) in self._scored:
                self._results_missing -= 1
            elif reason := self._redactions.ungradable(position, case, produced, evaluator):
                self._save_score(row, number, Score(status="error", reason=reason))
            elif score := _implied_score(evaluator, case, produced):
                self._save_score(row, number, score)
            elif attempt and evaluator.waits:
                waiting.append((row, number, attempt))
            elif attempt:
                self._save_score(row, number, await jobs.score(evaluator, attempt, _NO_METER))
        share = 1 / self._schedule.rows
        if not waiting:
            self.progress += share
            self.passed_over += row in self.done_before
        elif agent and not is_saved:
            share /= len(waiting) + 1
            self.progress += share
        else:
            share /= len(waiting)
        for job in waiting:
            self._to_score.append((*job, share))
        if self._schedule.is_paced:
            self._schedule.add_jobs(row, len(waiting))
        self._start_workers(len(self._to_score) - 1)

    async def _produce(self, row: int, agent: Agent, case: Case, repeat: int) -> Produced:
        meter = Meter(self.budget.calls, self.options.timeout, None, self._waits)
        meter.saw_crash = self._earlier_errors.get(row) == IN_FLIGHT_AT_CRASH
        meter.resent = self._in_flight.before.get(row, 0)
        if row in self._in_flight.suspects:
            self._journal.flush()
        try:
            produced = await self._run_job(row, meter, jobs.produce, agent, self.run, case, repeat)
        except BaseException:
            if meter.saw_crash:
                self._save_failure(row, Produced("error", error=IN_FLIGHT_AT_CRASH))
            raise
        self._save_output(row, produced)
        if meter.resent:
            self._resent_count += 1
        agent_number = self.run.plan.place(row)[0]
        if meter.served:
            self._journal.add_served("agent", self._agent_names[agent_number], meter.served)
        if produced.output:
            self._outages.answered(agent_number)
            if meter.overran or (isinstance(meter.turn, Turn) and meter.turn.is_suspect):
                self._crowded_rows[row] = produced, meter
        elif produced.was_down:
            self._outages.found_down(agent_number, row)
        return produced

    async def _score(self, row: int, number: int, attempt: Attempt, share: float) -> None:
        meter = Meter(self.budget.calls, self.options.timeout, None, self._waits)
        evaluator = self.evaluators[number]
        current_row.set(row)
        self._save_score(
            row, number, await self._run_job(row, meter, jobs.score, evaluator, attempt)
        )
        if meter.served:
            self._journal.add_served("evaluator", evaluator.name, meter.served)
        self.progress += share

    async def _run_job(
        self,
        row: int,
        meter: Meter,
        job: Callable[..., Awaitable[T]],
        subject: Agent | Evaluator,
        *args: Any,
    ) -> T:
        """Do one job, when the budget and its agent or server have room for it."""
        await self.budget.admit(subject)
        first_calls = self._first_calls[subject]
        is_first = first_calls.start()
        meter.turn = turn = self._capacities.turn(subject, row)
        if turn and not turn.capacity.try_enter(turn):
            await turn.capacity.wait_to_enter(turn)
        meter.started, succeeded = monotonic(), False
        if self.bills:
            meter.calls = JobCalls(meter.calls)
        current_meter.set(meter)
        has_effects = subject in self._agents_with_effects
        if has_effects and meter.calls.made < meter.calls.limit:  # Else it can make no call.
            self._in_flight.begin(row)
        try:
            result = await job(subject, *args, meter)
            succeeded = result.status not in ("error", "agent_error")
        finally:
            if has_effects:
                self._in_flight.end(row)
            did_work = bool(meter.server or subject.is_users_code)  # Else it was cached.
            if turn:
                self._capacities.end(turn, meter, succeeded and did_work)
            self.budget.settle(subject, meter)
            if self.bills:
                agent, position, _ = self.run.plan.place(row)
                name = self._agent_names[agent] if isinstance(subject, Agent) else subject.name
                self.bills.add(position, public_name(name), meter)
            self._journal.unsaved_cost += meter.cost or 0.0
        if did_work and not first_calls.is_cleared:
            stop = first_calls.end(row, is_first, None if succeeded else meter.failure)
            meter.stop = meter.stop or stop
        if meter.stop:
            raise meter.stop
        return result

    def _correct_crowded_rows(self) -> None:
        """Subtract queueing that this run caused from latencies, and enforce deferred timeouts."""
        self._capacities.close()
        reviewed, self._crowded_rows = self._crowded_rows, {}
        for row, (produced, meter) in reviewed.items():
            assert produced.output and isinstance(meter.turn, Turn)
            queued_s = meter.turn.capacity.queued_s(meter.turn)
            if meter.overran and row in meter.turn.capacity.undecided:
                self._save_failure(row, Produced("error", error=_TIMED_OUT_IN_QUEUE))
            elif queued_s is None or (queued_s and not meter.timed_output):
                is_ours = meter.timed_output or self._agent_of(row).meters_itself
                if is_ours and not meter.turn.capacity.is_instant():
                    self._crowded_count += 1
            elif meter.overran and meter.turn.seconds - queued_s > meter.overran:
                failed = Produced("agent_error", error=jobs.timed_out(meter.overran))
                self._save_failure(row, failed)
            elif queued_s:
                self._save_latency(row, produced.output, meter.turn.seconds - queued_s)

    def _save_latency(self, row: int, output: Output, latency_s: float) -> None:
        """Store a corrected latency, and queue again the evaluators that read it."""
        output = replace(output, latency_s=latency_s)
        self._save_output(row, recorded(self.run, output))
        _, position, repeat = self.run.plan.place(row)
        attempt = Attempt(self.cases[position], output, repeat)
        for number, evaluator in enumerate(self.evaluators):
            if "latency_s" in evaluator.reads() and not evaluator.not_applicable(attempt.case):
                self._journal.add_score(row, number, Score(status="error", reason=_RETIMED))
                self._results_missing += 1
                self._to_score.append((row, number, attempt, 0.0))

    def _save_failure(self, row: int, produced: Produced) -> None:
        self._save_output(row, produced)
        case = self.cases[self.run.plan.place(row)[1]]
        for number, evaluator in enumerate(self.evaluators):
            if score := _implied_score(evaluator, case, produced):
                self._journal.add_score(row, number, score)

    def _save_output(self, row: int, produced: Produced) -> Produced:
        self._has_errors |= produced.status == "error"
        item = produced.item(self._case_hashes[self.run.plan.place(row)[1]])
        self._journal.add_output(
            row, item, produced.status, produced.error, produced.record, produced.spans
        )
        return produced

    def _agent_of(self, row: int) -> Any:
        return self.agents[self.run.plan.place(row)[0]]

    def _save_score(self, row: int, number: int, score: Score) -> None:
        self._journal.add_score(row, number, score)
        self._results_missing -= 1


def _implied_score(evaluator: Evaluator, case: Case, produced: Produced) -> Score | None:
    """Return the score of a row that is not applicable or has no output. Else None."""
    if reason := evaluator.not_applicable(case):
        return Score(status="n/a", reason=reason)
    if produced.output:
        return None
    lost = evaluator.on_failure(case) if produced.status == "agent_error" else Score()
    return replace(lost, reason=produced.error or "", status=produced.status)


_NO_METER = Meter()
