"""Which row comes next, whether it may start yet, and what part of a stopped run counts.

Clusters are taken in a given order, each with all its cases, repeats and agents. If that order is a
shuffle, any first part of it is a random sample.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, chain
from math import inf, sqrt
from typing import Protocol, TypeAlias

from workbench.engine.budget import Budget
from workbench.loops import in_thread
from workbench.store.runs import Plan
from workbench.store.stops import Stop, StopReason, Until

Order: TypeAlias = Sequence[Sequence[int]]
"""Clusters, each as the positions of its cases."""

FIRST_LOOK = 10
LAST_LOOK_SHARE = 0.8
"""Past this share of the clusters there is little to save, and the final test is the stronger."""
ROWS_AHEAD = 64
"""Rows may start this far past the next look, or a quarter as far again as it lies."""


class Referee(Protocol):
    """Says when the answer is clear."""

    until: Until

    def look(self, so_far: Stop, going: Collection[int]) -> Mapping[int, int | None]:
        """Return the agents that are to stop here, each with the one that beat it, if any."""


def looks(clusters: int) -> list[int]:
    """After how many clusters to look. They are fixed, so timing has no say in where a run ends."""
    found, at = [], FIRST_LOOK
    while at <= LAST_LOOK_SHARE * clusters:
        found.append(at)
        at += max(4, at // 16)
    return found


class Schedule:
    """Deals out a run's rows. With a budget or a referee, it holds back those not needed yet."""

    def __init__(
        self,
        plan: Plan,
        order: Order | None,
        referee: Referee | None,
        budget: Budget,
        calls_per_row: int,
    ) -> None:
        self._plan, self._referee, self._budget = plan, referee, budget
        self._calls_per_row = calls_per_row
        self._agents = len(plan.agents)
        self._width = plan.repeats * self._agents
        self._positions = range(plan.cases) if order is None else [*chain.from_iterable(order)]
        self.rows = len(self._positions) * self._width
        """How many it deals: all the run's, unless the order is a pilot's."""
        self._is_sample = order is not None and self.rows == plan.rows
        self._ends = [*accumulate(map(len, order or ()))]
        """After each cluster, how many cases have been taken."""
        self._looks = [self._ends[n - 1] for n in looks(len(self._ends))][::-1] if referee else []
        self._is_looking = self._is_spent = False
        self._ended: dict[int, tuple[int, int | None]] = {}
        """By agent that the referee stopped: after how many cases, and who beat it."""
        self.is_paced = bool(referee or budget.max_calls or budget.max_cost)
        """Whether it must be told of each job."""
        self.dealt = 0
        self._open: dict[int, list[int]] = {}
        """By row that is under way, the oldest first: its turn, and how many jobs it has left."""
        self._begun = 0
        self._spent_before = budget.calls.made, budget.cost

    @property
    def is_settled(self) -> bool:
        """Whether the referee has ended every agent's work."""
        return len(self._ended) == self._agents

    @property
    def may_stop_early(self) -> bool:
        return bool(self._looks)

    @property
    def has_dropped(self) -> bool:
        return bool(self._ended)

    def next_row(self) -> int | None:
        """Return a row to start, or None if there is none, or none for now."""
        while (turn := self.dealt) < self.rows:
            case, within = divmod(turn, self._width)
            row = self._positions[case] * self._width + within
            if self.is_paced:
                if within % self._agents in self._ended:
                    self.dealt = turn + 1
                    continue
                if not (self._may_be_needed(turn) and self._is_affordable()):
                    return None
                self._open[row] = [turn, 1]
                self._begun += 1
            self.dealt = turn + 1
            return row
        return None

    def _may_be_needed(self, turn: int) -> bool:
        """Calls in flight are paid for, so a slow row must not let the rest run far ahead."""
        if not self._looks:
            return True
        look = self._looks[-1] * self._width
        ahead = max(ROWS_AHEAD * self._agents // (self._agents - len(self._ended)), look // 4)
        # The last case waits for every look, so that timing never decides whether a run finishes.
        return not self._is_looking and turn < min(look + ahead, self.rows - self._width)

    def _is_affordable(self) -> bool:
        """Whether the budget would finish one more row. Else the slow ones would lack scores."""
        if not self._open or self._is_spent:
            return True
        budget, wanted, done = self._budget, len(self._open) + 1, self._begun - len(self._open)
        calls, cost = budget.calls.made - self._spent_before[0], budget.cost - self._spent_before[1]
        each = max(self._calls_per_row, calls / self._begun)
        if budget.max_calls and wanted * each > budget.max_calls - budget.calls.made:
            return False
        dollars = wanted * cost / done if done else inf
        return not budget.max_cost or dollars <= budget.max_cost - budget.cost

    def add_jobs(self, row: int, count: int) -> None:
        self._open[row][1] += count

    def end_job(self, row: int, was_paid_for: bool) -> None:
        """A row that an earlier call paid for says nothing of what one costs."""
        if found := self._open.get(row):
            found[1] -= 1
            if not found[1]:
                del self._open[row]
                self._begun -= was_paid_for

    def stop_pacing(self) -> None:
        """The budget is spent. What is left is free, or is passed over."""
        self._looks, self._is_spent = [], True

    def is_look_due(self) -> bool:
        """Whether every row before the next look is done. Slow rows are waited for."""
        if not self._looks or self._is_looking:
            return False
        first_undone = next(iter(self._open.values()))[0] if self._open else self.dealt
        return first_undone >= self._looks[-1] * self._width

    async def look(self) -> None:
        assert self._referee
        cases, self._is_looking = self._looks.pop(), True
        going = [agent for agent in range(self._agents) if agent not in self._ended]
        ending = await in_thread(self._referee.look, self._stop("clear", cases), going)
        self._ended |= {agent: (cases, winner) for agent, winner in ending.items()}
        self._is_looking = False
        if self.is_settled:
            self._looks, self.dealt = [], self.rows

    def stop(self, reason: StopReason, complete: Collection[int]) -> Stop | None:
        """Return the part that counts, given the rows that are complete. None is all of it.

        The rows that a stop leaves undone are the slow ones, so they can't be passed over. The
        part is a first stretch of the order, in which they count as unscored. Its length is the
        one that leaves the narrowest interval.
        """
        if not self._is_sample:
            return None
        slots = [n for n in range(self._width) if n % self._agents not in self._ended]
        done = [
            sum(position * self._width + slot in complete for slot in slots)
            for position in self._positions
        ]
        so_far = [0, *accumulate(done)]
        if not so_far[-1]:
            return self._stop(reason, self._plan.cases) if self._ended else None
        touched = bisect_right(self._ends, so_far.index(so_far[-1]) - 1) + 1

        def width(clusters: int) -> float:
            cases = self._ends[clusters - 1]
            return 1 - so_far[cases] / (cases * len(slots)) + 2 / sqrt(clusters)

        return self._stop(reason, self._ends[min(range(1, touched + 1), key=width) - 1])

    def _stop(self, reason: StopReason, cases: int) -> Stop:
        ends = [self._ended.get(agent, (cases, None)) for agent in range(self._agents)]
        reached = [count for count, _ in ends]
        order = [*self._positions[: max(reached)]]
        return Stop(reason, order, reached, [winner for _, winner in ends])
