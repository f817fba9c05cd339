"""What travels between the caller and a worker, which may share no disk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from workbench.errors import WorkbenchError
from workbench.evaluators.base import Attempt
from workbench.models.meter import Meter
from workbench.records import Case, Output, Span
from workbench.secrets import redact

Event = Literal["began", "owner", "pay", "refund", "enter", "leave", "succeeded", "throttled"]
"""What a worker tells or asks the caller: for the code, for budget, or for a pacer's slot."""


@dataclass
class RemoteCall:
    """One call of a offloadable method."""

    topic: str
    """Where the worker's questions go. It also names the run's state on the worker."""
    number: int
    owner: int
    """The method's object, which a worker asks for once."""
    method: str
    args: list[Any]
    kwargs: dict[str, Any]
    timeout: float
    has_budget: bool
    uses_langchain: bool
    span_name: str | None = None
    """The name of the span in which the caller makes it, if it is to be recorded."""
    files: dict[str, bytes] = field(default_factory=dict)


class Failure(NamedTuple):
    """An exception in parts, since not every one can be pickled."""

    kind: type[BaseException]
    message: str
    details: dict[str, Any]
    cause: Failure | None

    @classmethod
    def of(cls, error: BaseException, with_cause: bool = True) -> Failure:
        """Our own errors keep their kind. Any other travels as its name and its message."""
        kind, message = type(error), redact(str(error), in_error=True)
        if kind.__module__.startswith("workbench."):
            cause = cls.of(error.__cause__, False) if with_cause and error.__cause__ else None
            return cls(kind, message, vars(error), cause)
        text = message if isinstance(error, WorkbenchError) else f"{kind.__name__}: {message}"
        return cls(WorkbenchError, text, {}, None)

    def rebuilt(self) -> BaseException:
        error = self.kind.__new__(self.kind, self.message)
        vars(error).update(self.details)
        error.__cause__ = self.cause.rebuilt() if self.cause else None
        return error


@dataclass
class RemoteResult:
    """The result of a `RemoteCall`, or its failure, with what it spent."""

    meter: Meter
    busy_s: float = 0.0
    result: Any = None
    failure: Failure | None = None
    spans: list[Span] | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    """The worker's keys that the result holds, which the caller could not otherwise hide."""
    written: list[tuple[str, float, float, float]] = field(default_factory=list)
    """Each path that was returned, when it was written, and when the call began and ended."""


def with_files(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a case, an output or an attempt, with the path of each file changed."""
    if isinstance(value, Attempt):
        return Attempt(
            with_files(value.case, change), with_files(value.output, change), value.repeat
        )
    if isinstance(value, Case):
        audio = value.audio and change(value.audio)
        return replace(value, audio=audio, output=with_files(value.output, change))
    if isinstance(value, Output) and value.files:
        return replace(value, files=[change(path) for path in value.files])
    return value


def packed(value: Any, files: dict[str, bytes]) -> Any:
    """Add the contents of a value's files to `files`, and return the value."""

    def pack(path: str) -> str:
        files[path] = Path(path).read_bytes()
        return path

    return with_files(value, pack)
