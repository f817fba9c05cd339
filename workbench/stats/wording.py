"""How a result reads: its figures with a plain sentence beside them."""

from __future__ import annotations

from workbench.records import Estimate

UNKNOWN = Estimate(float("nan"), float("nan"), float("nan"))


class Explained(Estimate):
    """An estimate that prints with a sentence on what it means."""

    sentence: str = ""

    def __repr__(self) -> str:
        return f"{Estimate.__str__(self)}  {self.sentence}"

    __str__ = __repr__


def explained(value: float, low: float, high: float, sentence: str) -> Explained:
    estimate = Explained(float(value), float(low), float(high))
    estimate.sentence = sentence
    return estimate


def counted(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def percent(share: float) -> str:
    """A share in whole points, which never rounds to all or to none."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def percent_range(value: float, low: float, high: float) -> str:
    return f"{percent(value)} (likely {low:.0%} to {high:.0%})"
