"""Pacing, retries, timeouts and metering: the one path that every remote call takes."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

from workbench.errors import RunStopped
from workbench.models.backend import (
    Backend,
    GaveUp,
    Reply,
    Request,
    Throttled,
    TimedOut,
    Unavailable,
    Unreachable,
)
from workbench.models.meter import Meter, current_meter
from workbench.models.pacing import Pacer, pacer_for

T = TypeVar("T")

ATTEMPTS = 8
FIRST_WAIT_S = 0.25
LONGEST_WAIT_S = 8.0
LONGEST_RETRY_AFTER_S = 300.0
TIMEOUT_COSTS_ATTEMPTS = 3
"""Timeouts are slow and may be billed, so they use up the attempts sooner."""
DEAD_AFTER_S = 1.5
RESTART_TAKES_S = 6.0
GIVE_UPS_BEFORE_STOPPING = 25

_jitter = random.Random()  # Our own, so that retries don't disturb the user's seeded draws.


async def complete(backend: Backend, request: Request) -> Reply:
    """Get one reply, and charge it to the current job."""
    meter = current_meter.get() or Meter()
    useful_s = 0.0

    async def send() -> Reply:
        nonlocal useful_s
        meter.pay()
        began = monotonic()
        try:
            async with asyncio.timeout(backend.timeout):
                reply = await backend.send(request)
        except TimeoutError:
            raise TimedOut(f"{backend.name} gave no reply in {backend.timeout:g} s") from None
        except Unavailable:
            meter.calls.give_back()  # A rejected call is not billed.
            raise
        useful_s = monotonic() - began if reply.latency_s is None else reply.latency_s
        return reply

    end_call = meter.start_call()
    try:
        reply = await with_retries(backend.server, send)
    except RunStopped as stop:
        meter.stop = stop
        raise
    finally:
        end_call(useful_s)
    meter.add(backend.name, reply)
    return reply


async def with_retries(server: str, send: Callable[[], Awaitable[T]]) -> T:
    """Call `send` at the server's pace until it stops raising `Unavailable`."""
    pacer = pacer_for(server)
    patience = None
    while True:
        if not pacer.try_enter():
            await pacer.wait_to_enter()
        began = monotonic()
        try:
            result = await send()
        except Unavailable as error:
            if isinstance(error, Throttled):
                pacer.throttled()
            patience = patience or _Patience(pacer, began)
            wait_s = patience.wait_after(error)
        else:
            pacer.succeeded()
            return result
        finally:
            pacer.leave()
        await asyncio.sleep(wait_s)


class _Patience:
    """Decides, after each failure of one call, whether to wait, give up or stop the run."""

    def __init__(self, pacer: Pacer, began: float) -> None:
        self.pacer = pacer
        self.failures = 0.0
        self.answered = pacer.answered
        self.silent_since = began

    def wait_after(self, error: Unavailable) -> float:
        pacer = self.pacer
        others_succeed = pacer.answered > self.answered
        if others_succeed:
            self.answered, self.silent_since = pacer.answered, monotonic()

        asked_s = (error.wait_s or 0.0) if isinstance(error, Throttled) else 0.0
        if asked_s > LONGEST_RETRY_AFTER_S:
            raise RunStopped(f"{error} It asks for a wait of {asked_s / 60:.0f} minutes.")
        grace_s = RESTART_TAKES_S if pacer.answered else DEAD_AFTER_S
        if isinstance(error, Unreachable) and monotonic() - self.silent_since > grace_s:
            raise RunStopped(f"{error} Check the address, and that the server is running.")

        if isinstance(error, TimedOut):
            self.failures += TIMEOUT_COSTS_ATTEMPTS
        elif isinstance(error, Throttled) and others_succeed:
            self.failures += 0.25  # The server is working through a queue: our turn will come.
        else:
            self.failures += 1
        if self.failures >= ATTEMPTS:
            pacer.given_up += 1
            if pacer.given_up >= GIVE_UPS_BEFORE_STOPPING:
                pacer.given_up = 0
                raise RunStopped(f"Every call is failing. {error} Try again when it is back.")
            raise GaveUp(f"{error} Several attempts failed.") from error

        backoff_s = min(LONGEST_WAIT_S, FIRST_WAIT_S * 2 ** max(self.failures - 1, 0))
        if isinstance(error, Unreachable):
            backoff_s = min(backoff_s, 1.0 + bool(pacer.answered))
        return max(asked_s, backoff_s * 0.5) + _jitter.random() * backoff_s * 0.5
