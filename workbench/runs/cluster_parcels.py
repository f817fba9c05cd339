"""What travels between the caller and a worker, which may share no disk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.evaluators.base import Attempt
from workbench.models.meter import Meter
from workbench.records import Case, Output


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


@dataclass
class Receipt:
    """What came of an order."""

    meter: Meter
    busy_s: float = 0.0
    result: Any = None
    error: BaseException | None = None
    cause: BaseException | None = None
    files: dict[str, bytes] = field(default_factory=dict)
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
