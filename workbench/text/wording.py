"""How a result reads: its figures with a plain sentence beside them."""

from __future__ import annotations

import re
from decimal import Decimal

from workbench.records import Estimate

MAX_SHOWN_CHARACTERS = 200
UNKNOWN = Estimate(float("nan"), float("nan"), float("nan"))
# Spaces, and what XML forbids or a terminal would obey. Indic scripts' joiners are kept.
_UNPRINTABLE = re.compile(
    r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+"
)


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
    """Return a number with its noun, as in "1 case" and "1,200 cases"."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def percent(share: float) -> str:
    """Return a share as a whole percentage, which never rounds to 0% or 100%."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def percent_range(value: float, low: float, high: float) -> str:
    return f"{percent(value)} (likely {low:.0%} to {high:.0%})"


def one_line(text: object, limit: int = 300) -> str:
    """Return any text on one line of at most `limit` characters, without control characters."""
    words = _UNPRINTABLE.sub(" ", str(text)).strip()
    return words if len(words) <= limit else words[: limit - 1] + "…"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def dollars(amount: float) -> str:
    """Return a sum to the cent, or under a dollar to three significant figures."""
    return f"${amount:,.2f}" if amount >= 1 else f"${Decimal(f'{amount:.3g}'):f}"


def shortened(text: str, limit: int = MAX_SHOWN_CHARACTERS, gap: str = "…") -> str:
    """Return text of over `limit` characters with `gap` in place of its middle."""
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}{gap}{text[-half:]}"


def truncated(text: str, limit: int, ending: str = "…") -> str:
    """Return the first `limit` characters, followed by `ending` if there were more."""
    return text if len(text) <= limit else text[:limit] + ending
