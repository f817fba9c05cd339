"""Keeps our own concurrency from making an agent slower than it is.

One call goes alone, and then the rest go together. If most of those take much longer, a few more go
alone. If these are quick again, the calls were queueing behind each other, and from then on only as
many are in flight as the agent can work on.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from math import inf, log
from statistics import fmean, median
from time import monotonic
from urllib.parse import urlsplit

from workbench.agents.base import Agent
from workbench.evaluators.base import Evaluator
from workbench.models.meter import Meter
from workbench.models.providers import PROVIDERS

SLOWER = 1.75
"""A call is slow if it takes this many times as long as one alone, and `NOISE_S` longer."""
NOISE_S = 0.025
INSTANT_NOISE_S = 0.15
HARMLESS_QUEUE_S = 0.01
LONGEST_FIRST_CALL_S = 10.0
"""The others wait for the first call no longer than this."""
CALLS_ALONE = 3
VOTES = 5
FIRST_RISE_AFTER = 40
"""After so many calls a limit is tested by doubling it, in case the agent was only busy."""
_HOSTED = {urlsplit(each.origin).netloc for each in PROVIDERS.values() if each.keys_at}
_HOSTED |= {"api.openai.com", "api.anthropic.com", "ChatAnthropic", "ChatGoogleGenerativeAI"}
"""Too large for one run to slow. Past their limits they refuse calls, and don't queue them."""


class _Phase(Enum):
    FIRST_CALL = auto()
    FIRST_BATCH = auto()
    WATCHING = auto()
    ALONE = auto()


@dataclass(slots=True, eq=False)
class Turn:
    """One job's time at a `Capacity`."""

    capacity: Capacity
    is_timed: bool
    row: int | None
    load: int = 0
    """How many were in flight when it began, itself included."""
    began: float = 0.0
    ended: float = 0.0
    seconds: float = 0.0
    is_suspect: bool = False
    """It went with more calls than were known to be harmless."""

    def overtime(self, timeout: float) -> float:
        return self.capacity.overtime(self, timeout)


class Capacity:
    """How many jobs one server, or one function, can work on without slowing each.

    Agents and judges that share a server share this. Only the jobs of the first to come are timed,
    since each takes its own time.
    """

    def __init__(self, timed: Agent | Evaluator, run: Capacities) -> None:
        self.timed, self._run = timed, run
        self.limit = inf
        self.scales = False
        """It takes about all that the run can send, and need not be watched any longer."""
        self.slots: int | None = None
        """How many it works on at once, if it has been shown to queue the rest."""
        self._queued: dict[int | None, float | None] = {}
        self.undecided: set[int | None] = set()
        """The rows that may have queued, if the run ended before that could be tested."""
        self._phase = _Phase.FIRST_CALL
        self._running = 0
        self._waiting: deque[tuple[Turn, asyncio.Future[None]]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._usual_s: float | None = None
        self._harmless_load = 1.0
        self._votes_needed = VOTES
        self._quick: list[Turn] = []
        self._slow: list[Turn] = []
        self._log: list[Turn] = []
        self._alone_s: list[float] = []
        self._failed_alone = 0
        self._passed_at = self._answered_at = self._suspected_at = 0.0
        self._until_rise = inf
        self._limits_set = 0

    def try_enter(self, turn: Turn) -> bool:
        if self._run.testing and self._must_keep_quiet():
            return False
        if self._phase is _Phase.FIRST_CALL and not self._running:
            self._timer = asyncio.get_running_loop().call_later(
                LONGEST_FIRST_CALL_S, self._start_batch
            )
        elif self._phase is _Phase.FIRST_BATCH and not turn.is_timed:
            pass  # The batch may be waiting for a rate limit that this job does not share.
        elif self._phase is not _Phase.WATCHING or self._waiting or self._running >= self.limit:
            return False
        turn.load = self._running = self._running + 1
        turn.began = monotonic()
        return True

    async def wait_to_enter(self, turn: Turn) -> None:
        called = asyncio.get_running_loop().create_future()
        self._waiting.append((turn, called))
        self._admit()
        try:
            await called
        except asyncio.CancelledError:
            if not called.cancelled():
                self.leave(turn, None)
            raise
        turn.load, turn.began = self._running, monotonic()

    def leave(self, turn: Turn, seconds: float | None) -> None:
        """`seconds` is how long the job took, or None if it failed or made no call."""
        self._running -= 1
        was_testing = self._phase is _Phase.ALONE
        if seconds is not None:
            turn.seconds = seconds
            turn.ended = self._answered_at = monotonic()
            is_settled = self._phase is _Phase.WATCHING and self._usual_s and not self.slots
            if not is_settled or turn.load > 1.5 * self._harmless_load:
                turn.is_suspect = turn.load > (self.slots or 1)
                self._observe(turn)
            else:
                self._passed_at = turn.ended
        elif was_testing and turn.is_timed and turn.began > self._suspected_at:
            self._failed_alone += self._is_slow(monotonic() - turn.began)
            if self._failed_alone >= 2 and not self._alone_s:  # It times out alone too.
                self._compare_alone(inf)
        if self._phase is _Phase.FIRST_CALL:
            self._start_batch()
        elif self._phase is _Phase.FIRST_BATCH and not self._running:
            self._watch()
        if self._run.testing or was_testing:
            for capacity in self._run.every:
                capacity._admit()
        elif self._waiting:
            self._admit()

    def overtime(self, turn: Turn, timeout: float) -> float:
        """Seconds more for a job that is out of time, if a queue of our own could explain that."""
        load = max(turn.load, self._running)
        if load == 1:
            return 0.0
        if self._passed_at > turn.began:
            # Others have been quick since, but an unfair lock can leave one waiting.
            return turn.began + 3 * timeout - monotonic() if self._is_past_slots(turn) else 0.0
        cleared_at = max(turn.began + 2 * (load - 1) * (self._usual_s or 0.0), self._answered_at)
        return cleared_at + timeout - monotonic()

    def queued_s(self, turn: Turn) -> float | None:
        """The seconds that a row spent behind our other jobs, or None if that is not clear."""
        may_have_queued = self._is_past_slots(turn) and self._is_slow(turn.seconds)
        return self._queued.get(turn.row, None if may_have_queued else 0.0)

    def is_instant(self) -> bool:
        """Whether it answers so fast that only a busy machine could have slowed it."""
        return (self._usual_s or 0.0) < HARMLESS_QUEUE_S

    def _is_past_slots(self, turn: Turn) -> bool:
        return self.slots is not None and turn.load > self.slots

    def close(self) -> None:
        """The run has ended. A small one may have had only two calls left to make alone."""
        if self._timer:
            self._timer.cancel()
        if self._phase is _Phase.ALONE and len(self._alone_s) >= 2:
            self._set_limit()
        elif self._phase in (_Phase.ALONE, _Phase.FIRST_BATCH):
            self.undecided = {turn.row for turn in self._log}

    def _start_batch(self) -> None:
        """Let the waiting jobs go, except a few that may be needed to go alone."""
        if self._timer:
            self._timer.cancel()
        timed = [entry for entry in self._waiting if entry[0].is_timed]
        if len(timed) < 4:
            self._watch()
        else:
            kept = timed[-CALLS_ALONE:] if len(timed) >= 8 else timed[-2:]
            batch = [entry for entry in self._waiting if entry not in kept]
            self._phase, self._waiting = _Phase.FIRST_BATCH, deque(kept)
            self._votes_needed = (len(timed) - len(kept) + 1) // 2
            for _, called in batch:
                self._call(called)
        self._admit()

    def _must_keep_quiet(self) -> bool:
        """A call that goes alone does so in the whole run, since agents may share a lock."""
        return any(
            each._running or any(turn.is_timed for turn, _ in each._waiting)
            for each in self._run.testing
        )

    def _admit(self) -> None:
        if self._phase is _Phase.ALONE and not any(each._running for each in self._run.every):
            for entry in [entry for entry in self._waiting if entry[0].is_timed]:
                self._waiting.remove(entry)
                if self._call(entry[1]):
                    return
        if self._run.testing and self._must_keep_quiet():
            return
        if self._phase is _Phase.FIRST_CALL and not self._running:
            self._watch()  # Its first call had to keep quiet.
        if self._phase in (_Phase.FIRST_CALL, _Phase.FIRST_BATCH):
            return
        while self._waiting and self._running < self.limit:
            self._call(self._waiting.popleft()[1])

    def _call(self, called: asyncio.Future[None]) -> bool:
        if called.cancelled():
            return False
        self._running += 1
        called.set_result(None)
        return True

    def _observe(self, turn: Turn) -> None:
        if self._phase is _Phase.ALONE:
            if turn.began < self._suspected_at:
                self._log.append(turn)
            elif turn.is_timed:
                self._compare_alone(turn.seconds)
            return
        if self._usual_s is None:
            if turn.is_timed:
                self._usual_s = turn.seconds
            return
        self._log.append(turn)
        if not turn.is_timed:
            del self._log[:-10_000]
            return
        if len(self._quick) + len(self._slow) == 0 and not self._passed_at:
            # The first call may have had to load a model. Nothing queued ahead of this one.
            self._usual_s = min(self._usual_s, 4 * turn.seconds)
        self._until_rise -= 1
        votes = self._slow if self._is_slow(turn.seconds) else self._quick
        votes.append(turn)
        if len(votes) < self._votes_needed:
            return
        if votes is self._slow:
            self._phase, self._suspected_at, self._alone_s = _Phase.ALONE, monotonic(), []
            self._failed_alone = 0
            self._run.testing.add(self)
        else:
            self._pass(fmean(each.load for each in votes))

    def _is_slow(self, seconds: float) -> bool:
        usual_s = self._usual_s or inf
        noise_s = INSTANT_NOISE_S if self.is_instant() else NOISE_S
        return seconds > max(SLOWER * usual_s, usual_s + noise_s)

    def _pass(self, load: float) -> None:
        """So many at once did no harm."""
        self._harmless_load = max(self._harmless_load, load)
        self._passed_at = monotonic()
        del self._log[: -2 * VOTES]
        if self.slots and load >= 4 * self.slots + self._harmless_queue(self.slots):
            self.slots, self.limit = None, inf  # It was not our calls that slowed it.
            self._queued.clear()
        elif self._until_rise <= 0 and load > self.limit / 2 and not self._slow:
            self.limit *= 2
        self.scales = not self.slots and 1.5 * self._harmless_load >= self._run.concurrency
        self._watch()

    def _watch(self) -> None:
        self._phase, self._quick, self._slow = _Phase.WATCHING, [], []
        self._run.testing.discard(self)
        self._votes_needed = max(VOTES, int(self.limit) // 4) if self.slots else VOTES

    def _compare_alone(self, seconds: float) -> None:
        slow_s = median(turn.seconds for turn in self._slow)
        if 1.5 * seconds > slow_s:  # These cases just take longer.
            self._usual_s, self._until_rise = slow_s, 0
            load, self._slow = fmean(turn.load for turn in self._slow), []
            self._pass(load)
            return
        self._alone_s.append(seconds)
        if len(self._alone_s) == CALLS_ALONE:
            self._set_limit()

    def _set_limit(self) -> None:
        self._usual_s = usual_s = fmean(self._alone_s)
        turns = sorted(self._log, key=lambda turn: turn.ended)
        busy_s = turns[-1].ended - min(turn.ended - turn.seconds for turn in turns)
        load = fmean(turn.load for turn in self._slow)
        if self.slots and load <= self.slots:  # It was slowed by another's calls.
            self._run.join_limited(self)
        self.slots = max(1, round(min(len(turns) * usual_s / busy_s, load / SLOWER)))
        self._harmless_load = self.limit = self.slots + self._harmless_queue(self.slots)
        self._until_rise = max(FIRST_RISE_AFTER, self.limit) * 4**self._limits_set
        self._limits_set += 1
        own_s = _own_seconds(turns, self.slots, usual_s)
        others = [each for each in self._run.every if each is not self]
        may_share = any(each.slots or each in self._run.testing for each in others)
        for number, turn in enumerate(turns):
            if turn.row is not None and turn.is_suspect and turn.load > self.slots:
                least_s = max(own_s[number], min(self._alone_s)) if own_s else None
                if may_share and least_s and least_s > 3 * usual_s:
                    least_s = None  # It may have waited for the other's calls.
                self._queued[turn.row] = least_s and max(turn.seconds - least_s, 0.0)
        self._log = []
        self._watch()

    def _harmless_queue(self, slots: int) -> int:
        return int(slots * HARMLESS_QUEUE_S / max(self._usual_s or 0.0, 1e-5))


class Capacities:
    """A run's capacities: one for each server, and one for each function or chain."""

    def __init__(
        self,
        agents: Sequence[Agent | None],
        evaluators: Sequence[Evaluator],
        concurrency: int,
        on_cluster: bool,
    ) -> None:
        self.concurrency = concurrency
        self._places: dict[object, object] = {}
        self._capacities: dict[object, Capacity] = {}
        self.every: list[Capacity] = []
        self.testing: set[Capacity] = set()
        """Those whose calls are going alone."""
        workers: list[Agent | Evaluator] = [*filter(None, agents), *evaluators]
        for worker in workers:
            servers = [backend.server for backend in worker.backends()]
            servers = worker.servers() if isinstance(worker, Agent) else servers
            # A local model and a cluster keep their own queues, which are not timed.
            if any(server.startswith("local:") for server in servers):
                continue
            if servers and all(_host(server) in _HOSTED for server in servers):
                continue
            if worker.is_users_code and not on_cluster:
                self._places[worker] = worker
            elif servers and not worker.is_users_code:
                self._places[worker] = _host(servers[0])

    def turn(self, worker: Agent | Evaluator, row: int) -> Turn | None:
        if (place := self._places.get(worker)) is None:
            return None
        if (capacity := self._capacities.get(place)) is None:
            capacity = self._capacities[place] = Capacity(worker, self)
            self.every.append(capacity)
        if capacity.scales:
            return None
        return Turn(capacity, capacity.timed is worker, row if isinstance(worker, Agent) else None)

    def end(self, turn: Turn, meter: Meter, is_timed: bool) -> None:
        if meter.server and turn.is_timed and turn.capacity.timed.is_users_code:
            # Judges on the server that a function calls would queue ahead of it.
            self._capacities.setdefault(_host(meter.server), turn.capacity)
        turn.capacity.leave(turn, meter.busy_s() if is_timed else None)

    def join_limited(self, shared: Capacity) -> None:
        """All that queue are taken to share one queue."""
        self._capacities |= {
            place: shared for place, each in self._capacities.items() if each.slots
        }

    def limits(self) -> str:
        limited = {each for each in [*self._capacities.values()] if each.slots}
        return ", ".join(f"{each.timed.name} takes {each.slots} at a time" for each in limited)

    def close(self) -> None:
        for capacity in self.every:
            capacity.close()


@lru_cache(256)
def _host(server: str) -> str:
    return urlsplit(server).netloc or server


def _own_seconds(turns: Sequence[Turn], slots: int, usual_s: float) -> list[float] | None:
    """Each job's time without its wait for the others, if one of two kinds of queue explains it."""

    def misfit(own_s: list[float]) -> float:
        timed = [s for s, turn in zip(own_s, turns, strict=True) if turn.is_timed]
        errors = sorted(abs(log(max(s, 1e-9) / usual_s)) for s in timed)
        return errors[len(errors) * 3 // 4]

    best = min(_taking_turns(turns, slots), _sharing(turns, slots), key=misfit)
    return best if misfit(best) < log(3) else None


def _taking_turns(turns: Sequence[Turn], slots: int) -> list[float]:
    """As at a lock: a job's work began when an earlier one ended."""
    waited = [
        turn.ended - earlier.ended for earlier, turn in zip(turns, turns[slots:], strict=False)
    ]
    return [min(turn.seconds, s) for turn, s in zip(turns, [inf] * slots + waited, strict=False)]


def _sharing(turns: Sequence[Turn], slots: int) -> list[float]:
    """As on a processor: every job in flight had an equal share."""
    events = sorted(
        event for turn in turns for event in [(turn.ended - turn.seconds, 1), (turn.ended, -1)]
    )
    share_by: dict[float, float] = {}
    share_s, load, last = 0.0, 0, events[0][0]
    for at, change in events:
        share_s += (at - last) * min(1.0, slots / max(load, 1))
        share_by[at], load, last = share_s, load + change, at
    return [share_by[turn.ended] - share_by[turn.ended - turn.seconds] for turn in turns]
