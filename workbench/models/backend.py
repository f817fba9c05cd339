"""What a back end is given, what it returns, and the ways in which it can fail."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from workbench.errors import RunStopped, WorkbenchError
from workbench.records import Ending, Message, ToolCall

DEFAULT_TIMEOUT_S = 120.0


class Claim(NamedTuple):
    """A statement about a text, for an entailment model to weigh."""

    text: str
    statement: str
    wanted: bool = True
    """False if the claim is met where the statement does not hold."""
    unless: tuple[Claim, ...] = ()
    """Claims of which any one excuses this one."""
    subject: str = ""
    """How a reason opens if this claim decides, where a quote of `text` would not be enough."""


class Weighing(NamedTuple):
    """How a model leans between the answers that it was offered."""

    logits: list[float]
    """One for each answer. Their softmax gives the chances."""
    state: list[float] | None = None
    """The hidden state from which a local model read them."""
    claim: Claim | None = None
    """The claim that decided."""
    sentences: tuple[tuple[str, float], ...] = ()
    """Those of that claim's text, each with the log-odds that it alone meets the claim."""
    parts: int = 1
    """In how many parts that text had to be read."""


@dataclass(slots=True)
class Request:
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    """In OpenAI's format: `{"type": "function", "function": {...}}`."""
    schema: dict[str, Any] | None = None
    """A JSON Schema for the reply. The messages describe it too, since servers may ignore it."""
    params: dict[str, Any] | None = None
    """OpenAI-style parameters for this call alone, such as `stop` or `tool_choice`."""
    sample: int = 0
    """Requests that differ only in this number are independent draws."""
    answers: list[str] | None = None
    """Asks for a `Weighing` of these: a JSON reply's verdicts or, with no schema, first words."""
    claims: list[list[Claim]] | None = None
    """For an entailment model: for each answer, the claims that must all be met. An answer with
    none has a logit of 0."""


@dataclass(slots=True)
class Reply:
    text: str = ""
    """The answer, without any thinking."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    input_tokens: int | None = None
    """Including those read from a cache, or written to one."""
    output_tokens: int | None = None
    """Including thinking."""
    cost: float | None = None
    latency_s: float | None = None
    """Set by a back end that knows better than the caller's clock, as when it queues."""
    ending: Ending = "finished"
    detail: str | None = None
    """The provider's own word for the ending."""
    message: Message | None = None
    """The whole turn, with the reasoning and the signatures that the next request sends back."""
    model: str | None = None
    """The model that the server says answered."""
    weighing: Weighing | None = None


class Backend(ABC):
    """Sends one request, once. Pacing, retries and timeouts are `workbench.models.calls`'s job."""

    name: str
    """What to call the model in messages and runs."""
    server: str
    """Back ends with the same server share one pace."""
    identity: str | None
    """A hash of all that decides the replies, or None if that can't be known."""
    timeout: float | None = DEFAULT_TIMEOUT_S
    is_small: bool = False
    weighs: Literal["words", "claims"] | None = None
    """Set if it gives a verdict in one pass: from a reply's first word, or by entailment."""
    reasons: Literal["none", "failures", "all"] = "none"
    """The verdicts, of those weighed by their first word, for which it then writes a reason."""
    reported: str | None = None
    """The model that the server named in its latest reply."""
    reply_headers: Mapping[str, str] = {}
    """Those of the latest response, where we can see them."""

    @property
    def version(self) -> str:
        """The identity, or else as much of it as can be seen."""
        return self.identity or self.name

    async def is_listed(self) -> bool:
        """Whether we can tell, without paying for a call, that `name` is still being served."""
        return True

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Raises `Unavailable`, `Refused`, or `RunStopped` if no request could succeed."""


class Refused(WorkbenchError):
    """This request can't be served, though others may be: it is too long, say."""

    def __init__(self, message: str, signature: str | None = None) -> None:
        super().__init__(message)
        self.signature = signature or re.sub(r"\d[\d,.]*", "#", message)
        """Equal for refusals with one cause, whatever sizes and ids their messages hold."""


class SchemaRefused(Refused):
    """The server won't hold a reply to this schema."""


class QuotaSpent(RunStopped):
    """The day's quota or the account's credit is used up."""


class Unavailable(WorkbenchError):
    """The provider failed in a way that may pass."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = wait_s
        """The wait that it asked for, in a header or in the body."""


class RateLimit(NamedTuple):
    """A limit that a provider names. A part that it does not state is None."""

    unit: Literal["requests", "tokens"]
    period_s: float | None = None
    size: int | None = None

    def __str__(self) -> str:
        periods = {1: " a second", 60: " a minute", 3600: " an hour", 86400: " a day"}
        size = f"{self.size:,} " if self.size is not None else ""
        return f"{size}{self.unit}{periods.get(round(self.period_s or 0), '')}"


class Throttled(Unavailable):
    """The provider asked us to slow down."""

    def __init__(
        self, message: str, wait_s: float | None = None, limit: RateLimit | None = None
    ) -> None:
        super().__init__(message, wait_s)
        self.limit = limit


class Unreachable(Unavailable):
    """No connection could be made."""


class TimedOut(Unavailable):
    """No reply came in time."""


class GaveUp(WorkbenchError):
    """The provider stayed unavailable through every attempt, the last of which is `__cause__`."""
