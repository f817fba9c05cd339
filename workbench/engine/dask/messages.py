"""What travels between the caller and a worker, which may share no disk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from workbench.errors import WorkbenchError
from workbench.evaluators.base import Attempt
from workbench.models.meter import Meter
from workbench.records import Case, Output
from workbench.secrets import redact


@dataclass
class Order:
    """One call of a movable method."""

    topic: str
    """Where the worker's questions go. It also names the run's state on the worker."""
    number: int
    owner: int
    """The method's object, which a worker asks for once."""
    method: str
    given: list[Any]
    named: dict[str, Any]
    timeout: float
    has_budget: bool
    uses_langchain: bool
    files: dict[str, bytes] = field(default_factory=dict)


class Failure(NamedTuple):
    """An exception in parts, since not every one can be pickled."""

    kind: type[BaseException]
    words: str
    details: dict[str, Any]
    cause: Failure | None

    @classmethod
    def of(cls, error: BaseException, with_cause: bool = True) -> Failure:
        """Our own errors keep their kind. Any other travels as its name and its words."""
        kind, words = type(error), redact(str(error), in_error=True)
        if kind.__module__.startswith("workbench."):
            cause = cls.of(error.__cause__, False) if with_cause and error.__cause__ else None
            return cls(kind, words, vars(error), cause)
        named = words if isinstance(error, WorkbenchError) else f"{kind.__name__}: {words}"
        return cls(WorkbenchError, named, {}, None)

    def rebuilt(self) -> BaseException:
        error = self.kind.__new__(self.kind, self.words)
        vars(error).update(self.details)
        error.__cause__ = self.cause.rebuilt() if self.cause else None
        return error


@dataclass
class Receipt:
    """What came of an order."""

    meter: Meter
    busy_s: float = 0.0
    result: Any = None
    failure: Failure | None = None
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
    """The value, once the bytes of its files are in `files`."""

    def pack(path: str) -> str:
        files[path] = Path(path).read_bytes()
        return path

    return with_files(value, pack)
