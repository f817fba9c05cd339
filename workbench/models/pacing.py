"""Finds how many calls a server allows at once, and holds all of them while it asks for a wait."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from math import ceil, inf
from time import monotonic
from weakref import WeakKeyDictionary

FORGET_AFTER_S = 60.0
SHORT_WAIT_S = 1.0
"""A 429 that asks for no more than this usually means too many at once, not a spent limit."""
MINUTE_S = 61.0
MIN_PAUSE_S = 0.2
PAUSE_SHARE = 0.1
"""With no stated wait, a pause is this share of the wait so far, and so overshoots by no more."""
STALLED_AFTER_PAUSES = 4


class Pacer:
    """Limits the calls in flight to one model, or to one address.

    There is no limit until the first 429. Then the limit falls by one for each 429, and rises by
    one for each round of successes. A spent rate limit pauses every call, and afterwards as many
    are admitted as got through the last time.
    """

    def __init__(self) -> None:
        self.limit = inf
        self.in_flight = 0
        self.answered = 0
        """Calls that succeeded. A caller that sees it rise knows that the server is alive."""
        self.given_up = 0
        """Calls that failed for good since the last success."""
        self.stalled = False
        """Whether it has refused every call for minutes, whatever we waited."""
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._used_at = monotonic()
        self._refusals = self._pauses = 0
        self._refused_since = 0.0
        self._pause: asyncio.TimerHandle | None = None
        self._paused_until = 0.0
        self._waiting_for = ""
        self._answered_at_resume = self._burst = 0
        self._resuming = False

    def try_enter(self) -> bool:
        if self._pause:
            return False
        if not self.in_flight and monotonic() - self._used_at > FORGET_AFTER_S:
            self.limit, self.given_up, self._refusals, self._pauses = inf, 0, 0, 0
        if self._waiting or self.in_flight + 1 > self.limit:
            return False
        self.in_flight += 1
        return True

    async def wait_to_enter(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self.in_flight -= 1
        self._used_at = monotonic()
        if self._waiting:
            self._admit()

    def succeeded(self) -> None:
        self.answered += 1
        self.given_up = self._refusals = self._pauses = 0
        self.stalled = False
        if self._resuming:
            self.limit = max(self.limit + 2, self._burst + 1)
        elif self._waiting:
            self.limit += 1 / self.limit

    def throttled(self, wait_s: float | None, waiting_for: str) -> None:
        """Record a 429: pause every call if a limit is spent, or else admit one call fewer."""
        if not self._refusals:
            self._refused_since, self.stalled = monotonic(), False
        self._refusals += 1
        self._resuming = False
        refused_for_s = monotonic() - self._refused_since
        refused_alone = self._refusals > 1 and self.in_flight <= 1
        if wait_s and (wait_s > SHORT_WAIT_S or refused_alone):
            self._hold(wait_s, waiting_for, is_stated=True)
        elif refused_alone:
            # Some servers count refused calls too, so after a minute of trying we keep silent.
            guess_s = max(MIN_PAUSE_S, refused_for_s * PAUSE_SHARE)
            self._hold(MINUTE_S if refused_for_s > MINUTE_S else guess_s, waiting_for, False)
        else:
            self.limit = max(1, (self.in_flight if self.limit == inf else self.limit) - 1)
        if self._pauses >= STALLED_AFTER_PAUSES and refused_for_s > 2 * MINUTE_S:
            self.stalled, self._refusals, self._pauses = True, 0, 0

    def _hold(self, seconds: float, waiting_for: str, is_stated: bool) -> None:
        if self._pause:
            if monotonic() + seconds <= self._paused_until:
                return
            self._pause.cancel()
        else:
            self._pauses += 1
        self._paused_until, self._waiting_for = monotonic() + seconds, waiting_for
        self._pause = asyncio.get_running_loop().call_later(seconds, self._resume, is_stated)

    def _resume(self, is_stated: bool) -> None:
        self._pause, self._resuming, self._used_at = None, True, monotonic()
        self._burst = self.answered - self._answered_at_resume or self._burst
        self._answered_at_resume = self.answered
        self.limit = self._burst + 1 if is_stated else 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and not self._pause and self.in_flight + 1 <= self.limit:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self.in_flight += 1
                turn.set_result(None)

    def waiting_for(self) -> str | None:
        """Return text for the progress bar while calls are paused."""
        return countdown(self._paused_until, self._waiting_for)


def countdown(until: float, what: str) -> str | None:
    left_s = until - monotonic()
    return f"waiting {ceil(left_s)} s for {what}" if left_s > 0 else None


_pacers: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, Pacer]] = WeakKeyDictionary()
current_pacers: ContextVar[Callable[[str], Pacer] | None] = ContextVar(
    "workbench_pacers", default=None
)
"""Set on a cluster's worker, whose calls go at the caller's pace."""


def pacer_for(server: str) -> Pacer:
    if borrowed := current_pacers.get():
        return borrowed(server)
    pacers = _pacers.setdefault(asyncio.get_running_loop(), {})
    return pacers.get(server) or pacers.setdefault(server, Pacer())
