"""What all checks share: a version made from their settings, and the wording of a failure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.errors import InputError
from workbench.evaluators.base import Evaluator
from workbench.records import Case, Score, digest, dump_json
from workbench.text.wording import shortened

MAX_SHOWN_PROBLEMS = 5


class Check(Evaluator):
    """The base of built-in checks. A subclass states its `version_name`, and writes `score`.

    `settings` are all the arguments that can change a score. They are hashed into the version.
    """

    waits = False

    def __init__(self, name: str, needs: tuple[str, ...], *settings: Any) -> None:
        self.name = name
        self.needs = needs
        revision = [self.revision] if self.revision else []
        self.version = digest(self.version_name, needs, settings, *revision)

    def __repr__(self) -> str:
        return f"<check {self.name!r}>"

    def refusal(self, case: Case, problem: object) -> InputError:
        """Return the error to raise for a case that this check can't score."""
        return InputError(f'Case "{case.id}" can\'t be scored by "{self.name}": {problem}')


def verdict(problems: Sequence[object]) -> Score:
    """A pass if there is no problem, else a fail that gives the first few."""
    if not problems:
        return Score(True)
    reasons = [str(problem) for problem in problems[:MAX_SHOWN_PROBLEMS]]
    if hidden := len(problems) - len(reasons):
        reasons.append(f"and {hidden} more")
    return Score(False, reason="; ".join(reasons))


def count_within(count: int, low: int | None, high: int | None, things: str) -> Score:
    """A pass if the count is within its limits. Either way, the count is the value."""
    if (low or 0) <= count and (high is None or count <= high):
        return Score(True, count)
    wanted = low if low == high else span(low, high)
    return Score(False, count, f"expected {wanted} {things}, got {count}")


def shown(value: Any) -> str:
    """A value as JSON, short enough for a reason."""
    return shortened(dump_json(value))


def span(low: float | None, high: float | None) -> str:
    """A range in words. None is an open end."""
    if low is None:
        return f"at most {high}"
    return f"at least {low}" if high is None else f"{low} to {high}"
