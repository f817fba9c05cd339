"""Finds how many calls a server allows at once."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from math import inf
from time import monotonic
from weakref import WeakKeyDictionary

FORGET_AFTER_S = 60.0


class Pacer:
    """No limit until the first 429. Then one less for each 429, and one more for a good round."""

    def __init__(self) -> None:
        self.limit = inf
        self.in_flight = 0
        self.answered = 0
        """Calls that succeeded. A caller that sees it rise knows that the server is alive."""
        self.given_up = 0
        """Calls that failed for good since the last success."""
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._used_at = monotonic()

    def try_enter(self) -> bool:
        if not self.in_flight and monotonic() - self._used_at > FORGET_AFTER_S:
            self.limit, self.given_up = inf, 0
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
        self._admit()

    def succeeded(self) -> None:
        self.answered += 1
        self.given_up = 0
        if self._waiting:
            self.limit += 1 / self.limit

    def throttled(self) -> None:
        self.limit = max(1, (self.in_flight if self.limit == inf else self.limit) - 1)

    def _admit(self) -> None:
        while self._waiting and self.in_flight + 1 <= self.limit:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self.in_flight += 1
                turn.set_result(None)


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
