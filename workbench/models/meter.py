"""Counts what one job (one output, or one score) spends on models."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from workbench.errors import RunStopped
from workbench.models.backend import DEFAULT_TIMEOUT_S, Reply


class BudgetSpent(BaseException):
    """Ends a job that the budget can't pay for. Like a cancellation, it is no one's failure."""


@dataclass(slots=True)
class CallCount:
    """The calls that a run has paid for or has in flight."""

    limit: float = inf
    made: int = 0

    def take(self) -> None:
        if self.made >= self.limit:
            raise BudgetSpent
        self.made += 1

    def give_back(self) -> None:
        self.made -= 1


@dataclass(slots=True)
class Meter:
    calls: CallCount = field(default_factory=CallCount)
    timeout: float = DEFAULT_TIMEOUT_S
    """The seconds that the job's agent or evaluator may take."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    unpriced: str | None = None
    """A model that was called, and whose price is not known."""
    stop: RunStopped | None = None
    """Kept here because the user's code may swallow the exception."""
    prepaid: bool = False
    started: float = field(default_factory=monotonic)
    waited_s: float = 0.0
    """Time lost to pacing, queueing and retries, which is not the agent's doing."""
    slowest_call_s: float = 0.0
    _calling: int = 0
    _calling_since: float = 0.0

    def prepay(self) -> None:
        """Count one call for code that may call a model out of our sight."""
        self.calls.take()
        self.prepaid = True

    def pay(self) -> None:
        if self.prepaid:
            self.prepaid = False
        else:
            self.calls.take()

    def add(self, model: str, reply: Reply) -> None:
        if reply.input_tokens is not None:
            self.input_tokens = (self.input_tokens or 0) + reply.input_tokens
        if reply.output_tokens is not None:
            self.output_tokens = (self.output_tokens or 0) + reply.output_tokens
        if reply.cost is None:
            self.unpriced = model
        else:
            self.cost = (self.cost or 0.0) + reply.cost

    def absorb(self, other: Meter) -> None:
        """Add what a part of this job spent on another machine."""
        for name in ("input_tokens", "output_tokens", "cost"):
            if (spent := getattr(other, name)) is not None:
                setattr(self, name, (getattr(self, name) or 0) + spent)
        self.unpriced, self.stop = self.unpriced or other.unpriced, self.stop or other.stop

    def start_call(self) -> Callable[[float], None]:
        """Returns what to call when it ends, with the time that the answering attempt took."""
        began = monotonic()
        if not self._calling:
            self._calling_since = began
        self._calling += 1

        def end_call(useful_s: float) -> None:
            self._calling -= 1
            self.waited_s += monotonic() - began - useful_s
            self.slowest_call_s = max(self.slowest_call_s, useful_s)

        return end_call

    def busy_s(self) -> float:
        """The job's own time so far. A call in flight has a timeout of its own, and is left out."""
        until = self._calling_since if self._calling else monotonic()
        return max(until - self.started - self.waited_s, self.slowest_call_s)


current_meter: ContextVar[Meter | None] = ContextVar("workbench_meter", default=None)


@contextmanager
def own_meter() -> Iterator[Meter]:
    """A meter and a clock for one step of the current job, whose budget still pays for it."""
    job = current_meter.get() or Meter()
    token = current_meter.set(step := Meter(job.calls, job.timeout))
    try:
        yield step
    finally:
        current_meter.reset(token)
        job.unpriced = job.unpriced or step.unpriced
        if step.cost is not None:
            job.cost = (job.cost or 0.0) + step.cost
    if step.stop:
        raise step.stop
