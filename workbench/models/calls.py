"""Pacing, retries, timeouts and metering: the one path that every remote call takes."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import TypeVar

from workbench.errors import RunStopped
from workbench.loops import Deadline, DeadlineExceeded
from workbench.models.backend import (
    Backend,
    GaveUp,
    Refused,
    Reply,
    Request,
    Throttled,
    TimedOut,
    Unavailable,
    Unreachable,
)
from workbench.models.meter import Meter, current_meter, watched_meter
from workbench.models.pacing import Pacer, countdown, pacer_for
from workbench.records import assistant_message
from workbench.spans.recorder import Call, current, current_call, model_call

T = TypeVar("T")

ATTEMPTS = 8
FIRST_WAIT_S = 0.25
MAX_WAIT_S = 8.0
MAX_RETRY_AFTER_S = 900.0
TIMEOUT_COSTS_ATTEMPTS = 3
"""Timeouts are slow and may be billed, so they use up the attempts sooner."""
DEAD_AFTER_S = 1.5
RESTART_TAKES_S = 15.0
GIVE_UPS_BEFORE_STOPPING = 25

_jitter = random.Random()  # Our own, so that retries don't disturb the user's seeded draws.


async def complete(backend: Backend, request: Request) -> Reply:
    """Get one reply, and charge it to the current job."""
    if current_call.get() and (parent := current()) and not parent.is_sending:
        return await _recorded(parent, backend, request)
    meter = current_meter.get() or Meter()
    answer_s = 0.0

    async def send() -> Reply:
        nonlocal answer_s
        meter.pay()
        began = monotonic()
        try:
            with Deadline(backend.timeout, meter.queue_s):
                reply = await backend.send(request)
        except (DeadlineExceeded, TimeoutError):
            raise TimedOut(f"{backend.name} gave no reply in {backend.timeout:g} s") from None
        except Unavailable:
            meter.calls.give_back()  # A rejected call is not billed.
            raise
        answer_s = monotonic() - began if reply.latency_s is None else reply.latency_s
        return reply

    meter.server = backend.server
    end_call = meter.start_call()
    try:
        # Providers limit each model apart, so each has its own pace.
        reply = await with_retries(f"{backend.name} at {backend.server}", send)
    except RunStopped as stop:
        meter.stop = stop
        raise
    except Refused as refusal:
        meter.failure = refusal
        raise
    finally:
        end_call(answer_s)
    meter.add(backend.name, reply)
    return reply


async def _recorded(parent: Call, backend: Backend, request: Request) -> Reply:
    call = model_call(parent, backend.name, request.messages)
    outer, call.is_sending = current_call.get(), True
    current_call.set(call)
    try:
        reply = await complete(backend, request)
    except BaseException as error:
        if call is not parent:
            call.end(error=error)
        raise
    finally:
        call.is_sending = False
        current_call.set(outer)
    call.input_tokens, call.output_tokens = reply.input_tokens, reply.output_tokens
    call.cost = reply.cost
    if call is not parent:
        ending = {} if reply.ending == "finished" else {"finish_reason": reply.ending}
        call.end(assistant_message(reply.text, reply.tool_calls) | ending)
    return reply


async def with_retries(
    server: str, send: Callable[[], Awaitable[T]], clock: Meter | None = None
) -> T:
    """Call `send` at the server's pace until it stops raising `Unavailable`.

    Waits and failed attempts are left out of the time on `clock`.
    """
    pacer = pacer_for(server)
    retries = None
    while True:
        if not pacer.try_enter():
            show_wait(server, pacer.waiting_for)
            await untimed(pacer.wait_to_enter(), clock)
        began = monotonic()
        # This request is metered here, so the SDK wrappers must not count it again.
        token = watched_meter.set(None) if watched_meter.get() else None
        try:
            result = await send()
        except Unavailable as error:
            if clock:
                clock.waited_s += monotonic() - began
            retries = retries or _RetryState(server, pacer, began)
            wait_s = retries.wait_after(error)
        else:
            pacer.succeeded()
            return result
        finally:
            pacer.leave()
            if token:
                watched_meter.reset(token)
        await untimed(asyncio.sleep(wait_s), clock)


async def untimed(wait: Awaitable[T], clock: Meter | None) -> T:
    """Await something, leaving the wait out of the latency and the timeout on `clock`."""
    if clock is None:
        return await wait
    end_wait = clock.start_call()
    try:
        return await wait
    finally:
        end_wait(0.0)


def show_wait(key: str, words: Callable[[], str | None]) -> None:
    """Have the progress bar say `words()`, whenever that is not None."""
    if meter := current_meter.get():
        meter.waits[key] = words


class _RetryState:
    """Decides, after each failure of one call, whether to wait, give up or stop the run."""

    def __init__(self, server: str, pacer: Pacer, began: float) -> None:
        self.server, self.pacer = server, pacer
        self.failures = self.refusals = 0
        self.answered = pacer.answered
        self.silent_since = began

    def wait_after(self, error: Unavailable) -> float:
        """Return the seconds to wait before the next attempt, or raise if there is to be none."""
        pacer = self.pacer
        if pacer.answered > self.answered:
            self.answered, self.silent_since, self.refusals = pacer.answered, monotonic(), 0
        asked_s = max(error.wait_s or 0.0, 0.0)
        if asked_s > MAX_RETRY_AFTER_S:
            raise RunStopped(f"{error} It asks for a wait of {asked_s / 60:.0f} minutes.")
        if isinstance(error, Throttled):
            return self._wait_for_limit(error, asked_s)

        grace_s = RESTART_TAKES_S if pacer.answered else DEAD_AFTER_S
        if not isinstance(error, Unreachable):
            self.failures += TIMEOUT_COSTS_ATTEMPTS if isinstance(error, TimedOut) else 1
            if self.failures >= ATTEMPTS:
                raise give_up(pacer, f"{error} Several attempts failed.") from error
            wait_s = max(asked_s, _backoff_s(self.failures, MAX_WAIT_S))
        elif monotonic() - self.silent_since > grace_s:
            raise RunStopped(f"{error} Check the address, and that the server is running.")
        else:
            self.refusals += 1
            wait_s = _backoff_s(self.refusals, 1.0)
        what = f"{self.server} to recover"
        show_wait(what, partial(countdown, monotonic() + wait_s, what))
        return wait_s

    def _wait_for_limit(self, error: Throttled, asked_s: float) -> float:
        """Return the wait after a 429, which uses up no attempt."""
        if self.pacer.stalled:
            self.pacer.stalled = False
            raise RunStopped(f"{error} It has refused every call for minutes. Try again later.")
        limit = f"the limit of {error.limit}" if error.limit else "the rate limit"
        self.pacer.throttled(asked_s, f"{limit} on {self.server}")
        show_wait(self.server, self.pacer.waiting_for)
        if self.pacer.waiting_for():
            return 0.0
        self.refusals += 1
        return max(asked_s, _backoff_s(self.refusals, 1.0))


def give_up(pacer: Pacer, why: str) -> GaveUp | RunStopped:
    """Return the error for a call that failed for good. Many in a row stop the run."""
    pacer.given_up += 1
    if pacer.given_up < GIVE_UPS_BEFORE_STOPPING:
        return GaveUp(why)
    pacer.given_up = 0
    return RunStopped(f"Every call is failing. {why} Try again when it is back.")


def _backoff_s(failures: int, longest_s: float) -> float:
    return min(longest_s, FIRST_WAIT_S * 2 ** min(failures - 1, 20)) * _jitter.uniform(0.5, 1)
