"""Finds which case brought an agent down, by trying alone each that was in flight."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import monotonic
from typing import TypeVar
from weakref import WeakKeyDictionary

from workbench.agents.base import AgentFailed
from workbench.errors import RunStopped, WorkbenchError
from workbench.models import calls
from workbench.models.backend import Refused, Unavailable
from workbench.models.http import Address
from workbench.models.meter import Meter
from workbench.models.pacing import pacer_for

T = TypeVar("T")

GATEWAY_ERRORS = (502, 504)
PROBE_EVERY_S = 0.1
PROBE_TIMEOUT_S = 2.0


class Crashed(WorkbenchError):
    """The request reached the agent, and its connection broke or a gateway lost it."""


class Isolation:
    """A readers-writer lock: calls run `together`, or one runs `alone` and has priority."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._in_flight = 0
        self._idle = asyncio.Event()

    @asynccontextmanager
    async def together(self, clock: Meter | None = None) -> AsyncIterator[None]:
        if self._lock.locked():
            await calls.untimed(self._lock.acquire(), clock)
            self._lock.release()
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()

    @asynccontextmanager
    async def alone(self, clock: Meter | None = None) -> AsyncIterator[None]:
        await calls.untimed(self._lock.acquire(), clock)
        try:
            while self._in_flight:
                self._idle.clear()
                await calls.untimed(self._idle.wait(), clock)
            yield
        finally:
            self._lock.release()


class CrashRecovery:
    """Sends to the agent at one address, and after a crash retries each case alone."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._isolation: WeakKeyDictionary[asyncio.AbstractEventLoop, Isolation] = (
            WeakKeyDictionary()
        )
        self._has_just_answered = False
        self._probe_sees_crashes = False
        self._is_down = False

    async def send(self, send: Callable[[], Awaitable[T]], meter: Meter) -> T:
        """Return `send()`. Raises `AgentFailed` or `GaveUp` if it also crashes when alone."""
        loop = asyncio.get_running_loop()
        isolation = self._isolation.get(loop) or self._isolation.setdefault(loop, Isolation())
        if not meter.saw_crash:
            async with isolation.together(meter):
                if not isinstance(result := await self._try(send, meter), Crashed):
                    return result
        async with isolation.alone(meter):
            return await self._try_alone(send, meter)

    async def _try(self, send: Callable[[], Awaitable[T]], meter: Meter) -> T | Crashed:
        began = monotonic()
        try:
            result = await send()
        except Crashed as crash:
            meter.waited_s += monotonic() - began
            meter.saw_crash, self._has_just_answered = True, False
            return crash
        meter.saw_crash, self._has_just_answered = False, True
        return result

    async def _try_alone(self, send: Callable[[], Awaitable[T]], meter: Meter) -> T:
        if not await calls.untimed(self._wait_until_up(), meter):
            raise RunStopped(
                f"The agent at {self._address.shown} went down, and has not come back. Start it "
                "again. The cases that were in flight will then be tried one at a time."
            )
        # A crash says less of the case if the agent may still have been down from the last one.
        is_known_up = self._has_just_answered or self._probe_sees_crashes
        tries = 2 if is_known_up else 3
        for number in range(tries):
            if not (self._has_just_answered or self._probe_sees_crashes):
                await calls.untimed(asyncio.sleep(calls.FIRST_WAIT_S * 2**number), meter)
            try:
                if not isinstance(result := await self._try(send, meter), Crashed):
                    return result
            except RunStopped:
                if not number:
                    raise
                break  # It was still going down when it was probed.
            if not await calls.untimed(self._wait_until_up(), meter):
                break
        meter.saw_crash = False
        said = f"This case brought the agent down, also when it was sent alone. {result}"
        if self._probe_sees_crashes:
            raise AgentFailed(said)
        meter.saw_crash = True  # It may yet prove to be an outage.
        raise calls.give_up(pacer_for(self._address.shown), said)

    async def _wait_until_up(self) -> bool:
        """Return whether the agent came up in time. It is probed by GET, which has no effect."""
        what = f"waiting for {self._address.shown} to restart"
        calls.show_wait(what, lambda: what if self._is_down else None)
        # Once it has failed to come back, the cases behind don't each wait for it again.
        give_up_at = monotonic() + (0 if self._is_down else calls.RESTART_TAKES_S)
        while not await self.is_up():
            self._is_down = self._probe_sees_crashes = True
            if monotonic() > give_up_at:
                return False
            await asyncio.sleep(PROBE_EVERY_S)
        self._is_down = False
        return True

    async def is_up(self) -> bool:
        try:
            async with asyncio.timeout(PROBE_TIMEOUT_S):
                return (await self._address.get()).status not in (*GATEWAY_ERRORS, 503)
        except (TimeoutError, Refused):
            return True  # Busy, or a stream that stays open.
        except Unavailable:
            return False
