"""What may be asked of a run, checked before anything is paid for."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from workbench.errors import InputError, choices

if TYPE_CHECKING:
    from workbench._typing import EvaluatorLike, PathLike, RunLike
    from workbench.analysis.reader import RunReader

PerEvaluator: TypeAlias = "float | Mapping[str, float] | Mapping[EvaluatorLike, float] | None"
"""One limit for every evaluator, or a dict of them by evaluator."""
EvaluatorNames: TypeAlias = "str | EvaluatorLike | Collection[str | EvaluatorLike]"
OTHERS = "*"
"""In a dict of limits, every evaluator that has none of its own."""
STOPPING_LIMITS = ("min_rate", "baseline", "accept", "max_drop", "lower_is_better")
"""Those that a part of a run can settle."""
_SHARE = (0, 1, "a share from 0 to 1, such as 0.9 for 90%")
_AMOUNT = (0, math.inf, "a number, 0 or more")
_NUMBER = (-math.inf, math.inf, "a number")
_PER_EVALUATOR = {
    "min_rate": _SHARE,
    "min_lower_bound": _SHARE,
    "min_mean": _NUMBER,
    "max_mean": _NUMBER,
    "max_drop": _SHARE,
}
_WHOLE_RUN = {
    "max_errors": _AMOUNT,
    "max_latency": _AMOUNT,
    "max_cost_per_case": _AMOUNT,
}


class FurtherLimits(TypedDict, total=False):
    """The limits that `Run.check` takes by keyword only."""

    min_lower_bound: PerEvaluator
    min_mean: PerEvaluator
    max_mean: PerEvaluator
    baseline: RunLike | PathLike | None
    accept: RunLike | None
    max_drop: PerEvaluator
    lower_is_better: EvaluatorNames
    max_latency: float | None
    max_cost_per_case: float | None


class AllLimits(FurtherLimits, total=False):
    """Every limit that `Run.check` and `Run.gates` take."""

    min_rate: PerEvaluator
    never: EvaluatorNames
    max_errors: int


@dataclass
class Limits:
    """The arguments of `Run.check`, which explains them, checked and in one form."""

    min_rate: PerEvaluator = None
    never: Sequence[str] = ()
    max_errors: int = 0
    min_lower_bound: PerEvaluator = None
    min_mean: PerEvaluator = None
    max_mean: PerEvaluator = None
    baseline: RunReader | str | None = None
    accept: str | None = None
    max_drop: PerEvaluator = None
    lower_is_better: Sequence[str] = ()
    max_latency: float | None = None
    max_cost_per_case: float | None = None

    @classmethod
    def of(cls, **given: Any) -> Limits:
        """From limits as a user gives them. None stands for no limit."""
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise InputError(f'There is no gate "{name}". {choices(name, known)}')
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        # A user gives a `Run`, which this layer can't name.
        self.baseline = getattr(self.baseline, "reader", self.baseline)
        if isinstance(self.baseline, os.PathLike):
            self.baseline = os.fspath(self.baseline)
        self.accept = getattr(self.accept, "id", self.accept)
        self.never, self.lower_is_better = _names(self.never), _names(self.lower_is_better)
        for name, allowed in (_PER_EVALUATOR | _WHOLE_RUN).items():
            if (given := getattr(self, name)) is None:
                continue
            several = isinstance(given, Mapping) and name in _PER_EVALUATOR
            for evaluator, value in given.items() if several else [(OTHERS, given)]:
                in_own_units = name == "max_drop" and evaluator != OTHERS
                low, high, expected = _AMOUNT if in_own_units else allowed
                if (
                    isinstance(value, bool)
                    or not isinstance(value, Real)
                    or not low <= float(value) <= high
                ):
                    raise InputError(f"{name} is {value!r}. Expected {expected}.")
        if self.max_drop is not None and self.baseline is None:
            raise InputError("max_drop is measured from a baseline. Name one as well.")
        if self.accept is not None and not isinstance(self.accept, str):
            raise InputError(f"accept is {self.accept!r}. Expected the id of the run to accept.")
        if self.accept is not None and self.baseline is None:
            raise InputError(
                "accept chooses among the runs of a baseline's name. Name one as well."
            )

    def as_record(self) -> dict[str, Any]:
        """The limits that were given, as JSON holds them. A baseline is its name or its id."""
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in _PER_EVALUATOR:
            record[name] = {each: float(limit) for each, limit in by_name(record[name]).items()}
        record["baseline"] = getattr(self.baseline, "id", self.baseline)
        return {name: value for name, value in record.items() if value not in (None, [], {})}


def _names(given: Any) -> list[str]:
    return [name_of(each) for each in (given if isinstance(given, list | tuple | set) else [given])]


def by_name(given: PerEvaluator) -> dict[str, float]:
    """A limit as a dict by evaluator's name, however it was given."""
    if isinstance(given, Mapping):
        return {name_of(evaluator): limit for evaluator, limit in given.items()}
    return {} if given is None else {OTHERS: given}


def name_of(evaluator: Any) -> str:
    """An evaluator may be named by itself."""
    return str(getattr(evaluator, "name", None) or getattr(evaluator, "__name__", evaluator))
