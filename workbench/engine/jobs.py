"""The two kinds of job, making one output and giving one score, and what their failures mean."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from time import monotonic, time
from typing import TypeVar

from workbench.agents.base import Agent, BadCase
from workbench.agents.made_files import check_not_shared
from workbench.engine.recording import (
    Produced,
    answer_with_spans,
    current_trees,
    failed,
    recorded,
    spans_of,
    with_conversation,
)
from workbench.errors import RunStopped, WorkbenchError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.loops import POLL_S, DeadlineExceeded, within
from workbench.messages import Unfinished, require_finished
from workbench.messages.conversations import UNFINISHED
from workbench.models import failures
from workbench.models.backend import GaveUp, Unavailable
from workbench.models.calls import give_up, with_retries
from workbench.models.meter import Meter, watched_meter
from workbench.models.pacing import pacer_for
from workbench.records import Case, Output, Score, Status
from workbench.secrets import redact_error
from workbench.spans.recorder import Tree
from workbench.spans.trees import with_calls_seen
from workbench.store.runs import StoredRun

T = TypeVar("T")

RETRIES = "retries"
"""A column of `outputs`: how often a case was sent again to an agent that may have acted on it."""
_NOT_RUN_AGAIN = "The agent was not run again, since it may already have acted. A resume will."


async def answer(agent: Agent, case: Case, repeat: int, meter: Meter) -> Output:
    """Return the agent's output, with its usage and latency. Users' code gets a timeout."""
    if agent.is_users_code:
        meter.prepay()
        pacer = pacer_for(f"agent {agent.name}")
        try:
            output = await guarded(_answering(agent, case, repeat), meter)
        except Unavailable as error:
            raise give_up(pacer, f"{error} {_NOT_RUN_AGAIN}") from error
        pacer.succeeded()
    elif agent.tool_names():
        token = watched_meter.set(meter)  # Its tools are the user's code.
        try:
            output = await _answering(agent, case, repeat)
        finally:
            watched_meter.reset(token)
    else:
        output = await agent.answer(case, repeat)
    return output if agent.meters_itself else _metered(output, meter)


def _answering(agent: Agent, case: Case, repeat: int) -> Awaitable[Output]:
    """An agent that is made of others has their spans. One call to a model needs none."""
    if agent.meters_itself or getattr(agent, "is_one_call", False):
        return agent.answer(case, repeat)
    return answer_with_spans(agent, case, repeat)


async def produce(agent: Agent, run: StoredRun, case: Case, repeat: int, meter: Meter) -> Produced:
    """Return the agent's output ready to store, or else its failure."""
    trees: list[Tree] = []
    current_trees.set(trees)
    output = None
    try:
        started = time()
        output = await answer(agent, case, repeat, meter)
        if trees and not output.spans:
            output.spans = spans_of(trees)
        if output.spans:
            output.tool_calls = with_calls_seen(output.tool_calls, output.spans)
        require_finished(output.finish_reason, "The agent")
        if output.files:
            check_not_shared(output.files, started, run.workspace)
        if meter.resent:
            output.measures = (output.measures or {}) | {RETRIES: meter.resent}
        return recorded(run, output)
    except RunStopped:
        raise
    except Exception as error:
        is_excused = isinstance(error, BadCase)
        if isinstance(error, GaveUp):
            is_excused = not agent.provider_is_under_test
        was_down = isinstance(error, GaveUp) or isinstance(error.__cause__, GaveUp)
        message = cause(error)
        if meter.resent:
            message += f" (tried {meter.resent + 1} times)"
        status: Status = "error" if is_excused else "agent_error"
        said = output.messages if output and output.ended else vars(error).get(UNFINISHED)
        return failed(status, message, with_conversation(spans_of(trees, message), said), was_down)


async def score(evaluator: Evaluator, attempt: Attempt, meter: Meter) -> Score:
    """Return the evaluator's score. Its failure is a score with the status `error`."""
    try:
        if not evaluator.is_users_code:
            return await evaluator.score(attempt)
        return await with_retries(
            f"evaluator {evaluator.name}",
            lambda: guarded(evaluator.score(attempt), meter, extra_turns=3),
        )
    except RunStopped:
        raise
    except Exception as error:
        return Score(status="error", reason=cause(error))


async def guarded(work: Awaitable[T], meter: Meter, extra_turns: int = 0) -> T:
    """Run the user's code with a timeout, and tell its provider's failures from its own.

    With `extra_turns` of the event loop, an answer that a blocked loop held up can still arrive.
    """
    meter.started, meter.waited_s, meter.has_ended = monotonic(), 0.0, False

    def time_left(timeout: float) -> float:
        nonlocal extra_turns
        if (left_s := timeout - meter.busy_s()) > 0:
            return left_s
        extra_turns -= 1
        return POLL_S if extra_turns >= 0 else meter.overtime(timeout)

    token = watched_meter.set(meter)
    try:
        return await within(work, meter.timeout, time_left)
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise WorkbenchError("It raised CancelledError.") from None
    except DeadlineExceeded:
        raise WorkbenchError(timed_out(meter.timeout)) from None
    except Exception as error:
        if isinstance(meter.failure, GaveUp | Unfinished):
            raise meter.failure from meter.failure.__cause__
        failure = failures.from_exception("The model's provider", error)
        if isinstance(failure, Unavailable | RunStopped | Unfinished):
            raise failure from None
        meter.failure = meter.failure or failure
        raise
    finally:
        watched_meter.reset(token)
        meter.has_ended = True
        if isinstance(meter.failure, RunStopped):  # Even if the user's code swallowed it.
            meter.stop = meter.failure


def meter_users_calls(*, langchain: bool, sdks: bool) -> None:
    """Start to meter the models that users' code calls through LangChain, or through any SDK."""
    if langchain:
        from workbench.models.langchain_usage import watch

        watch()
    if sdks:
        from workbench.models.sdk_calls import install

        install()


def timed_out(timeout: float) -> str:
    return f"It timed out: no answer in {timeout:g} s."


def _metered(output: Output, meter: Meter) -> Output:
    """Fill in from the meter the usage and latency that the agent did not report."""
    spent = meter.totals()
    if output.cost is None:
        output.cost = spent["cost"]
    else:
        meter.cost, meter.lacks_price = max(meter.cost or 0.0, output.cost), {}
    if output.input_tokens is None and output.output_tokens is None:
        output.input_tokens, output.output_tokens = spent["input_tokens"], spent["output_tokens"]
    if output.latency_s is None:
        output.latency_s, meter.timed_output = meter.busy_s(), True
    return output


def cause(error: Exception) -> str:
    """Return an error's message for a stored row, with credentials hidden."""
    ours = isinstance(error, WorkbenchError)
    return redact_error(str(error) if ours else f"{type(error).__name__}: {error}")
