"""Checking how many turns a conversation has."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, count_within, shown
from workbench.messages.speakers import speaker_of
from workbench.records import Case, Score
from workbench.text.verdicts import normalise_answer


def turns(
    count: int | None = None,
    *,
    min: int | None = None,
    max: int | None = None,
    field: str = "history_turns",
    name: str = "turns",
) -> Evaluator:
    """Check how many times the user speaks in the conversation.

    Args:
        count: The exact number of turns.
        min: The fewest turns, in place of `count`.
        max: The most turns, in place of `count`.
        field: The column that holds each case's count, if none of the above is given.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each conversation, with the count as its value.
    """
    limits = [limit for limit in (count, min, max) if limit is not None]
    is_whole = all(as_count(limit) == limit for limit in limits)
    if not is_whole or limits != sorted(limits) or (count is not None and len(limits) > 1):
        raise InputError(
            "turns takes a count, or else min, max or both, as whole numbers in that order; got "
            f"{count!r}, min={min!r}, max={max!r}. For example: turns(max=6)"
        )
    return Turns(name, *((min, max) if count is None else (count, count)), field)


def as_count(value: Any) -> int | None:
    """Return a whole number, such as 3, 3.0 or "3", as an int, and anything else as None."""
    text = normalise_answer(value)
    return int(text) if text.isdecimal() else None


class Turns(Check):
    version_name = "Turns"

    def __init__(self, name: str, low: int | None, high: int | None, field: str) -> None:
        self.low, self.high = low, high
        self.field = field if low is None and high is None else None
        needs = ("transcript", self.field) if self.field else ("transcript",)
        super().__init__(name, needs, low, high)

    def check_case(self, case: Case) -> None:
        if self.field and as_count(value := self.from_case(case, self.field)) is None:
            raise self.refusal(case, f'"{self.field}" is {shown(value)}, not a whole number.')

    async def score(self, attempt: Attempt) -> Score:
        low, high = self.low, self.high
        if self.field:
            low = high = as_count(self.from_case(attempt.case, self.field))
        count = [*map(speaker_of, self.value(attempt, "transcript"))].count("user")
        return count_within(count, low, high, "turns of the user")
