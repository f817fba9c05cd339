"""Counts what one job (one output, or one score) spends on models."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from time import monotonic
from typing import Any, Protocol

from workbench.errors import RunStopped, WorkbenchError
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


class Queued(Protocol):
    """A job that may be waiting behind our own other jobs, where we can't see it."""

    def overtime(self, timeout: float) -> float: ...


@dataclass(slots=True)
class Meter:
    """The usage, timing and failures of one job. Calls find it through `current_meter`."""

    calls: CallCount = field(default_factory=CallCount)
    timeout: float = DEFAULT_TIMEOUT_S
    """The seconds that the job's agent or evaluator may take."""
    turn: Queued | None = None
    """Its place among the run's calls to the same agent or server."""
    waits: dict[str, Callable[[], str | None]] = field(default_factory=dict)
    """The run's waits so far. Each returns text for the progress bar, or None once it is over."""
    input_tokens: int | None = None
    """Like `output_tokens` and `cost`, the sum of what is known. `totals` has the job's own."""
    output_tokens: int | None = None
    cost: float | None = None
    lacks_price: dict[object, str] = field(default_factory=dict)
    """The name of each model or stream whose cost is not known."""
    lacks_tokens: set[object] = field(default_factory=set)
    stop: RunStopped | None = None
    """What stopped the run. It is kept here because the user's code may swallow the exception."""
    failure: WorkbenchError | None = None
    """How its last call to a model failed, if it did."""
    last_reply: Reply | None = None
    served: set[tuple[str, str]] = field(default_factory=set)
    """Each model that was asked for, with the name that its server reported."""
    server: str | None = None
    """The last server that it called."""
    sdk_replies: int = 0
    """Replies that were metered as they came over HTTP, and must not be counted again."""
    resent: int = 0
    """Requests that were sent again to an agent that may already have acted on them."""
    saw_crash: bool = False
    """Its case was in flight when the agent went down, in this call of `evaluate` or before."""
    overran: float | None = None
    """A timeout that it passed, which was not enforced since it may have been queueing."""
    timed_output: bool = False
    """The output's latency is from this clock, and not the agent's own report."""
    has_ended: bool = False
    """A thread that outlives its timeout sees this, and stops waiting for its turn."""
    prepaid: int = 0
    """Calls that the budget has counted, and that have not been seen yet."""
    started: float = field(default_factory=monotonic)
    waited_s: float = 0.0
    """Time lost to pacing, queueing and retries, which is not the agent's doing."""
    slowest_call_s: float = 0.0
    _calling: int = 0
    _calling_since: float = 0.0

    @property
    def unpriced(self) -> str | None:
        """A model that was called, and whose price is not known."""
        return next(iter(self.lacks_price.values()), None)

    def totals(self) -> dict[str, Any]:
        """Return the tokens and the cost, each None if any call's is unknown."""
        tokens = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        tokens = dict.fromkeys(tokens) if self.lacks_tokens else tokens
        return tokens | {"cost": None if self.lacks_price else self.cost}

    def prepay(self) -> None:
        """Count one call for code that may call a model out of our sight."""
        self.calls.take()
        self.prepaid += 1

    def pay(self) -> None:
        """Count one call against the budget. Raises `BudgetSpent` if none is left."""
        if self.prepaid:
            self.prepaid -= 1
        else:
            self.calls.take()

    def add(self, model: str, reply: Reply, has_tokens: bool = True) -> None:
        """Charge for a call. A speech service's has no tokens, so it leaves their total known."""
        self.charge(model, reply)
        if reply.cost is None:
            self.lacks_price[model] = model
        if has_tokens and reply.input_tokens is None:
            self.lacks_tokens.add(model)

    def note_stream(self, stream: object, name: str, so_far: Reply) -> None:
        """Note what a stream has yet to report, in place of what it lacked before."""
        self.lacks_price.pop(stream, None)
        self.lacks_tokens.discard(stream)
        if so_far.cost is None:
            self.lacks_price[stream] = name
        if so_far.input_tokens is None:
            self.lacks_tokens.add(stream)

    def charge(self, model: str, reply: Reply) -> None:
        """Add the figures that a reply, or a part of a stream, has."""
        self.last_reply, self.failure = reply, None
        if reply.model:
            self.served.add((model, reply.model))
        if reply.input_tokens is not None:
            self.input_tokens = (self.input_tokens or 0) + reply.input_tokens
        if reply.output_tokens is not None:
            self.output_tokens = (self.output_tokens or 0) + reply.output_tokens
        if reply.cost is not None:
            self.cost = (self.cost or 0.0) + reply.cost

    def absorb(self, other: Meter) -> None:
        """Add what a part of this job spent on another machine."""
        for name in ("input_tokens", "output_tokens"):
            if (spent := getattr(other, name)) is not None:
                setattr(self, name, (getattr(self, name) or 0) + spent)
        self.lacks_tokens |= other.lacks_tokens
        self.stop = self.stop or other.stop
        self.add_step(other)

    def add_step(self, step: Meter) -> None:
        """Add a step's cost and failures, but not its tokens, to this job."""
        if step.cost is not None:
            self.cost = (self.cost or 0.0) + step.cost
        self.lacks_price |= step.lacks_price
        self.overran = self.overran or step.overran
        self.server, self.failure = step.server or self.server, step.failure
        self.saw_crash |= step.saw_crash
        self.served |= step.served
        self.resent += step.resent

    def queue_s(self, timeout: float) -> float:
        """Return how much longer to wait for a call past its timeout, as it may be queueing."""
        return self.turn.overtime(timeout) if self.turn else 0.0

    def overtime(self, timeout: float) -> float:
        """`queue_s` for an agent's own timeout, which is enforced later if there was no queue."""
        if (more_s := self.queue_s(timeout)) > 0:
            self.overran = timeout
        return more_s

    def start_call(self) -> Callable[[float], None]:
        """Pause the clock. Return a function that restarts it, given the seconds to count."""
        began = monotonic()
        if not self._calling:
            self._calling_since = began
        self._calling += 1

        def end_call(answer_s: float) -> None:
            self._calling -= 1
            self.waited_s += monotonic() - began - answer_s
            self.slowest_call_s = max(self.slowest_call_s, answer_s)

        return end_call

    def busy_s(self) -> float:
        """The job's own time so far. A call in flight has a timeout of its own, and is left out."""
        until = self._calling_since if self._calling else monotonic()
        return max(until - self.started - self.waited_s, self.slowest_call_s)


current_meter: ContextVar[Meter | None] = ContextVar("workbench_meter", default=None)
watched_meter: ContextVar[Meter | None] = ContextVar("workbench_watched", default=None)
"""Set while the user's own code runs, whose requests to models are charged to this meter."""


@contextmanager
def step_meter() -> Iterator[Meter]:
    """Meter one step of the current job separately. The job's budget still pays for it."""
    job = current_meter.get() or Meter()
    step = Meter(job.calls, job.timeout, job.turn, job.waits, saw_crash=job.saw_crash)
    token = current_meter.set(step)
    try:
        yield step
    finally:
        current_meter.reset(token)
        job.add_step(step)
        job.waited_s += step.waited_s
    if step.stop:
        raise step.stop
