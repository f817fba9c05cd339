"""Evaluators that are made of others.

When a part raises, the whole has a verdict only if that part could not have changed it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from math import isclose
from typing import Any

from workbench.errors import InputError, RunStopped, WorkbenchError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.code import listed_evaluators
from workbench.evaluators.self_test import SelfTesting
from workbench.messages.conversations import turn_in_reason, with_turn_prefix
from workbench.models import failures
from workbench.models.backend import Backend, Unavailable
from workbench.records import Case, EvaluatorSpec, Score, digest
from workbench.secrets import redact_error
from workbench.text.verdicts import pass_or_fail
from workbench.text.words import single_spaced

SIGNS = {True: "✓", False: "✕", None: "–"}
_NO_VERDICT = (
    "gives a category or several scores, and a part must give one verdict or number. Give a "
    "judge's choices passing=[...], or have a function return one score."
)


def as_parts(given: Any) -> list[Evaluator]:
    """Return one or more evaluators as a list. Raises if it is empty or holds a `Question`."""
    parts = listed_evaluators(given)
    if not parts:
        raise InputError("Expected one or more evaluators, but the list is empty.")
    for part in parts:
        if part.kind == "human":
            raise InputError(f'Only people answer "{part.name}", so it can\'t be a part of this.')
        if getattr(part, "choices", None) and not getattr(part, "passing", None):
            raise InputError(f'"{part.name}" {_NO_VERDICT}')
    return parts


def sample_number(sample: int, draw: Any) -> int:
    """The sample number of a further draw, so that no stored verdict is counted twice."""
    return int(digest(sample, draw)[:7], 16) if draw else sample


def reaches(value: float, mark: float) -> bool:
    """Whether `value >= mark`, allowing for floating-point error such as that of 0.1 + 0.7."""
    return bool(value >= mark or isclose(value, mark))


def format_verdict(part: Evaluator, score: Score) -> str:
    """Return a score as "pass", "fail", its number or its status."""
    if score.status != "ok":
        return score.status
    if score.passed is None or (part.scale and score.value is not None):
        return f"{score.value:.3g}"
    return pass_or_fail(score.passed)


def reason_line(name: str, score: Score, verdict: str) -> str:
    """One part's line in a reason."""
    reason = single_spaced(score.reason)
    line = f"{SIGNS[score.passed]} {name}: {verdict}"
    return f"{line} · {reason}" if reason else line


def full_reason(heading: str, lines: list[str], scores: Sequence[Score] = ()) -> str:
    """A whole reason. In a conversation, it opens with the first turn that a part faulted."""
    turns = [turn for score in scores if (turn := turn_in_reason(score.reason))]
    return with_turn_prefix(min(turns, default=None), "\n".join([heading, *lines]))


def resolve_errors(worst: Score, best: Score, named: Iterable[tuple[str, Score]]) -> Score:
    """Return one score, given the worst and the best that the parts with errors could lead to.

    If both have the same verdict, the result is `worst`. Otherwise it is an error that names the
    first such part in `named`.
    """
    broken = [(name, score) for name, score in named if score.status == "error"]
    agree = worst.passed == best.passed and (worst.passed is not None or worst.value == best.value)
    if not broken or (agree and worst.status == best.status != "error"):
        return worst
    name, score = broken[0]
    return Score(status="error", reason=f'"{name}" broke, so there is no verdict. {score.reason}')


class Composite(SelfTesting):
    """An evaluator made of `parts`, asked one at a time so that a run's `concurrency` holds."""

    prompt: str
    """What people are asked, when they label the same outputs."""
    allow_na = False
    revision = 1

    def __init__(self, name: str, parts: list[Evaluator], *settings: Any) -> None:
        if not (isinstance(name, str) and name):
            raise InputError(f'{name!r:.60} is not a name. Expected text, such as "quality".')
        self.name, self.parts, self._settings = name, parts, settings
        self.needs = tuple(dict.fromkeys(need for part in parts for need in part.needs))
        self.waits = any(part.waits for part in parts)
        self.is_users_code = any(part.is_users_code for part in parts)

    @property
    def version(self) -> str:  # type: ignore[override]
        versions = [part.version for part in self.parts]
        return digest(self.version_name, versions, self._settings, self.revision)

    @property
    def kind(self) -> str:  # type: ignore[override]
        """It counts as a judge if it holds one, and gives a verdict that a label could match."""
        holds_judge = any(part.kind == "llm" for part in self.parts)
        return "llm" if holds_judge and (self.scale or self.gives_verdicts()) else "code"

    def gives_verdicts(self) -> bool:
        return True

    def notices(self) -> list[str]:
        return [notice for part in self.parts for notice in part.notices()]

    def backends(self) -> list[Backend]:
        return [backend for part in self.parts for backend in part.backends()]

    def reads(self) -> set[str]:
        return {*self.needs}.union(*(part.reads() for part in self.parts))

    def describe(self) -> EvaluatorSpec:
        models = ", ".join(dict.fromkeys(backend.name for backend in self.backends()))
        return super().describe() | {
            "prompt": self.prompt,
            "allow_na": self.allow_na,
            "model": models,
            "parts": [part.name for part in self.parts],
        }

    def from_case(self, case: Case, name: str) -> Any:
        found = [super().from_case(case, name), *(p.from_case(case, name) for p in self.parts)]
        return next((value for value in found if value is not None), None)

    def not_applicable(self, case: Case) -> str | None:
        if reason := self.left_out(case):
            return reason
        case = self._for_parts(case)
        reasons = [part.not_applicable(case) for part in self.parts]
        return reasons[0] if all(reasons) else None

    def check_case(self, case: Case) -> None:
        case = self._for_parts(case)
        for part in self.parts:
            if part.not_applicable(case) is None:
                part.check_case(case)

    def check_cases(self, cases: Sequence[Case]) -> None:
        cases = [self._for_parts(case) for case in cases if not self.left_out(case)]
        for part in self.parts:
            part.check_cases(cases)

    def check_tools(self, tools: Set[str], cases: Sequence[Case]) -> None:
        cases = [self._for_parts(case) for case in cases if not self.left_out(case)]
        for part in self.parts:
            part.check_tools(tools, cases)

    async def ask(self, part: Evaluator, attempt: Attempt) -> Score:
        """A part's score, which is an `error` if the part breaks."""
        attempt = Attempt(self._for_parts(attempt.case), attempt.output, attempt.repeat)
        if reason := part.not_applicable(attempt.case):
            return Score(status="n/a", reason=reason)
        try:
            score = await part.score(attempt)
            if score.status == "ok" and score.passed is None and score.value is None:
                raise WorkbenchError(f"It {_NO_VERDICT}")
            return score
        except RunStopped:
            raise
        except Exception as error:
            outage = part.is_users_code and (failures.from_exception(part.name, error) or error)
            if isinstance(outage, Unavailable | RunStopped):
                raise  # The engine retries, or stops.
            kind = "" if isinstance(error, WorkbenchError) else f"{type(error).__name__}: "
            return Score(status="error", reason=redact_error(f"{kind}{error}"))

    def _for_parts(self, case: Case) -> Case:
        """Return the case with its `<this name>/<field>` values as plain fields, for the parts."""
        prefix = f"{self.name}/"
        own = {n.removeprefix(prefix): v for n, v in case.fields.items() if n.startswith(prefix)}
        if own or case.evaluators is not None:
            return replace(case, evaluators=None, fields=case.fields | own)
        return case

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {', '.join(p.name for p in self.parts)}>"
