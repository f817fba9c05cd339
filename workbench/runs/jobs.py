"""The two kinds of job, making one output and giving one score, and what their failures mean."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from time import monotonic, time
from typing import TypeVar

from workbench.agents.base import Agent, BadCase
from workbench.agents.made_files import check_not_shared
from workbench.errors import RunStopped, WorkbenchError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.models import failures
from workbench.models.backend import GaveUp, Throttled, Unavailable
from workbench.models.calls import with_retries
from workbench.models.meter import Meter
from workbench.records import Case, Output, Score
from workbench.runs.recording import Produced, recorded
from workbench.secrets import redact_error
from workbench.store.runs import StoredRun

T = TypeVar("T")


async def answer(agent: Agent, case: Case, repeat: int, meter: Meter) -> Output:
    """The agent's output, within the timeout, and with what it took."""
    if agent.is_users_code:
        meter.prepay()
        output = await with_retries(
            f"agent {agent.name}", lambda: guarded(agent.answer(case, repeat), meter)
        )
    else:
        output = await agent.answer(case, repeat)
    return output if agent.meters_itself else _metered(output, meter)


async def produce(agent: Agent, run: StoredRun, case: Case, repeat: int, meter: Meter) -> Produced:
    try:
        started = time()
        output = await answer(agent, case, repeat, meter)
        if output.files:
            check_not_shared(output.files, started, run.workspace)
        return recorded(run, output)
    except RunStopped:
        raise
    except Exception as error:
        excused = isinstance(error, BadCase)
        if isinstance(error, GaveUp):
            excused = isinstance(error.__cause__, Throttled) or not agent.provider_is_under_test
        was_down = isinstance(error, GaveUp) or isinstance(error.__cause__, GaveUp)
        return Produced("error" if excused else "agent_error", None, None, cause(error), was_down)


async def score(evaluator: Evaluator, attempt: Attempt, meter: Meter) -> Score:
    try:
        if not evaluator.is_users_code:
            return await evaluator.score(attempt)
        return await with_retries(
            f"evaluator {evaluator.name}",
            lambda: guarded(evaluator.score(attempt), meter),
        )
    except RunStopped:
        raise
    except Exception as error:
        return Score(status="error", reason=cause(error))


async def guarded(work: Awaitable[T], meter: Meter) -> T:
    """Run the user's code with a timeout, and tell its provider's failures from its own."""
    meter.started, meter.waited_s = monotonic(), 0.0
    loop = asyncio.get_running_loop()
    scope = asyncio.timeout(None)
    timer: asyncio.TimerHandle

    def check_time() -> None:
        nonlocal timer
        if (left := meter.timeout - meter.busy_s()) > 0:
            timer = loop.call_later(max(left, 0.05), check_time)
        else:
            scope.reschedule(loop.time())

    timer = loop.call_later(meter.timeout, check_time)
    try:
        async with scope:
            return await work
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise WorkbenchError("It raised CancelledError.") from None
    except Exception as error:
        if scope.expired():
            raise WorkbenchError(f"It timed out: no answer in {meter.timeout:g} s.") from None
        failure = failures.from_exception("The model's provider", error)
        if isinstance(failure, Unavailable | RunStopped):
            raise failure from None
        raise
    finally:
        timer.cancel()


def _metered(output: Output, meter: Meter) -> Output:
    """Add what was metered to what the agent reported."""
    if output.cost is None:
        output.cost = None if meter.unpriced else meter.cost
    else:
        meter.cost = max(meter.cost or 0.0, output.cost)
    if output.input_tokens is None and output.output_tokens is None:
        output.input_tokens, output.output_tokens = meter.input_tokens, meter.output_tokens
    if output.latency_s is None:
        output.latency_s = meter.busy_s()
    return output


def cause(error: Exception) -> str:
    ours = isinstance(error, WorkbenchError)
    return redact_error(str(error) if ours else f"{type(error).__name__}: {error}")
