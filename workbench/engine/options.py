"""The options of a run: as users pass them, and checked with their defaults filled in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypedDict

from workbench.errors import InputError, check_count, choices
from workbench.models.backend import DEFAULT_TIMEOUT_S

if TYPE_CHECKING:
    from distributed import Client


class _CommonOptions(TypedDict, total=False):
    timeout: float
    """The seconds that a function or chain gets for one case."""
    max_cost: float | None
    """Dollars. The run stops there, and can be resumed."""
    cache: bool
    """False asks judges afresh."""
    progress: bool
    """False hides the bar."""
    executor: Client | None
    """A Dask client, whose workers run functions, chains and local models."""
    cluster: str | None
    """A field whose cases are one unit of evidence, such as "patient"."""


class EvaluateOptions(_CommonOptions, total=False):
    """`RunOptions`, for a function that has its own `concurrency` parameter."""

    max_calls: int | None
    """The run stops after this many calls, and can be resumed."""


class StepOptions(_CommonOptions, total=False):
    """`RunOptions`, for a function that has its own `max_calls` parameter."""

    concurrency: int
    """The most calls in flight."""


class RunOptions(EvaluateOptions, StepOptions, total=False):
    """How a run is carried out."""


class NamedRunOptions(RunOptions, total=False):
    """`RunOptions`, for a run that can be loaded or resumed by name."""

    name: str | None
    resume: bool


class AllRunOptions(NamedRunOptions, total=False):
    """Every keyword argument of `evaluate`."""

    repeats: int


@dataclass(frozen=True)
class CheckedOptions:
    concurrency: int = 32
    timeout: float = DEFAULT_TIMEOUT_S
    max_calls: int | None = None
    max_cost: float | None = None
    cache: bool = True
    progress: bool = True
    executor: Client | None = None
    cluster: str | None = None


def check_options(given: Mapping[str, Any]) -> CheckedOptions:
    """`RunOptions` with their defaults. Raises `InputError` for a wrong name or value."""
    known = {field.name for field in fields(CheckedOptions)}
    for name in given.keys() - known:
        raise InputError(f'There is no option "{name}". {choices(name, known)}')
    options = CheckedOptions(**given)
    check_count("concurrency", options.concurrency, 10_000)
    for name in ("timeout", "max_calls", "max_cost"):
        value = getattr(options, name)
        if value is None and name != "timeout":
            continue
        if not (isinstance(value, int | float) and value > 0):
            raise InputError(f"{name} is {value!r}. Expected a number above 0.")
    return options
