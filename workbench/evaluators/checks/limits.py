"""Checking how long a reply is, and how long it took."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Literal

from workbench.errors import InputError, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, count_within
from workbench.evaluators.steps import lacking
from workbench.records import Score
from workbench.text.patterns import compiled

Unit = Literal["characters", "words", "lines"]

_LETTER = compiled(r"[\p{L}\p{N}]")
_GRAPHEME = compiled(r"\X")
_FLAG = compiled(r"\p{Regional_Indicator}{2}")
_UNSPACED = compiled(r"[\p{Han}\p{Hiragana}\p{Katakana}]")


def _characters(text: str) -> int:
    if text.isascii() and "\r" not in text:
        return len(text)
    return len(_GRAPHEME.findall(_FLAG.sub("🏁", text)))  # \X is quadratic in a run of flags.


def _words(text: str) -> int:
    """Chinese and Japanese have no spaces, so each character counts, as in a word processor."""
    spaced = text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)
    return sum(word[0].isalnum() or bool(_LETTER.search(word)) for word in spaced.split())


COUNTS: dict[str, Callable[[str], int]] = {
    "characters": _characters,
    "words": _words,
    "lines": lambda text: sum(bool(line.strip()) for line in text.splitlines()),
}


def length(
    *,
    min: int | None = None,
    max: int | None = None,
    unit: Unit = "characters",
    name: str = "length",
) -> Evaluator:
    """Check the length of the reply.

    A character is what a reader sees as one: कि is one, and so is an emoji.

    Args:
        min: The least that passes.
        max: The most that passes.
        unit: "characters", "words" or "lines".
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each reply, with the count as its value.
    """
    if unit not in COUNTS:
        raise InputError(f'"{unit}" is not a unit of length. {choices(str(unit), COUNTS)}')
    limits = [limit for limit in (min, max) if limit is not None]
    if not limits or not all(map(_is_amount, limits)) or limits[0] > limits[-1]:
        raise InputError(
            f"length needs min, max or both, as numbers in that order; got min={min!r}, "
            f'max={max!r}. For example: length(max=30, unit="words")'
        )
    return Length(name, min, max, unit)


def latency(max_s: float, *, name: str = "latency") -> Evaluator:
    """Check how long the agent took.

    Args:
        max_s: The most seconds that pass.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output, with the seconds as its value.
    """
    if not _is_amount(max_s):
        raise InputError(f"latency takes a number of seconds, such as 2.5, not {max_s!r}.")
    return Latency(name, float(max_s))


def _is_amount(value: object) -> bool:
    return isinstance(value, Real) and float(value) >= 0


class Length(Check):
    version_name = "Length"

    def __init__(self, name: str, low: int | None, high: int | None, unit: Unit) -> None:
        super().__init__(name, ("output",), low, high, unit)
        self.low, self.high, self.unit = low, high, unit

    async def score(self, attempt: Attempt) -> Score:
        count = COUNTS[self.unit](attempt.output.text.strip())
        return count_within(count, self.low, self.high, self.unit)


class Latency(Check):
    version_name = "Latency"
    lower_is_better = True
    revision = 1

    def __init__(self, name: str, max_s: float) -> None:
        super().__init__(name, ("latency_s",), max_s)
        self.max_s = max_s

    async def score(self, attempt: Attempt) -> Score:
        taken = attempt.output.latency_s
        if taken is None:
            return Score(status="error", reason=lacking("latency_s", attempt.output))
        if taken <= self.max_s:
            return Score(True, taken)
        return Score(False, taken, f"expected at most {self.max_s:g} s, took {taken:.3f} s")
