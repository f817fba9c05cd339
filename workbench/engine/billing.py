"""What each row of a pilot took, from which the whole run's bill is estimated."""

from __future__ import annotations

from dataclasses import dataclass, field

from workbench.models.meter import CallCount, Meter


class JobCalls(CallCount):
    """One job's share of a run's calls."""

    def __init__(self, run: CallCount) -> None:
        super().__init__()
        self._run = run

    def take(self) -> None:
        self._run.take()
        self.made += 1

    def give_back(self) -> None:
        self._run.give_back()
        self.made -= 1


@dataclass
class Bills:
    """It holds JSON values only, as it is kept with the pilot."""

    cases: dict[str, list[float]] = field(default_factory=dict)
    """By a case's position: its calls, its dollars, and the seconds for which its jobs worked."""
    has_cost: dict[str, bool] = field(default_factory=dict)
    """By each agent or evaluator that made a call: whether any of them had a known cost."""
    unpriced: str | None = None
    """A model whose price is not known."""
    seconds: float = 0.0
    """On the clock."""
    was_held_up: bool = False
    """Whether a server made calls wait: for its rate limit, its queue or a retry."""

    def add(self, position: int, spender: str, meter: Meter) -> None:
        bill = self.cases.setdefault(str(position), [0.0] * 3)
        bill[0] += meter.calls.made
        bill[1] += meter.cost or 0.0
        bill[2] += meter.busy_s()
        self.unpriced = self.unpriced or meter.unpriced
        if meter.calls.made or meter.cost is not None:
            self.has_cost[spender] = self.has_cost.get(spender) or meter.cost is not None
