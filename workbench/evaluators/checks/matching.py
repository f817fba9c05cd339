"""Comparing a JSON value with an expected one, which may hold matchers at any depth."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.errors import InputError, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown, span, verdict
from workbench.messages.conversations import with_turn_prefix
from workbench.models.backend import Backend
from workbench.records import Case, Output, Score, dump_json
from workbench.text import patterns
from workbench.text.wording import shortened
from workbench.text.words import nfc

if TYPE_CHECKING:
    from workbench._typing import ModelLike

MAX_DEPTH = 50
MAX_ROUNDED = 1e12
"""Past this, rounding to 15 digits could make one amount of money equal another."""


class _Absent:
    """Stands for a key or a list item that is not there. Unlike null, it is not a value."""


ABSENT: Any = _Absent()

# Each matcher: how it is written, and a test of its operand.
_MATCHERS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "$any": ("true", lambda operand: operand is True),
    "$judge": ('"criteria"', lambda operand: isinstance(operand, str) and operand.strip()),
    "$one_of": ("[value, ...]", lambda operand: _kind(operand) == "list" and operand),
    "$optional": ("value", lambda operand: True),
    "$range": ("[low, high]", lambda operand: _is_range(operand)),
    "$regex": ('"pattern"', lambda operand: isinstance(operand, str)),
}
_KINDS = {
    str: "text",
    bool: "boolean",
    int: "number",
    float: "number",
    dict: "object",
    list: "list",
    tuple: "list",
    type(None): "null",
    _Absent: "absent",
}


class PendingJudgement(NamedTuple):
    """A `$judge` matcher that has not been put to the judge yet."""

    path: str
    criteria: str
    value: str


@dataclass(slots=True)
class Mismatch:
    """Worded only when shown, since most belong to pairings that are not chosen."""

    path: str
    expected: Any
    actual: Any
    why: str = ""

    def __str__(self) -> str:
        text = f"expected {_wanted(self.expected)}, got {_described(self.actual)}"
        text = f"{self.path}: {text}" if self.path else text
        return f"{text}: {self.why}" if self.why else text


Finding = PendingJudgement | Mismatch | str
Answers = dict[PendingJudgement, Score]


def count_faults(findings: list[Finding]) -> int:
    """How many findings fail, whatever a judge may say."""
    return sum(not isinstance(finding, PendingJudgement) for finding in findings)


def compare(expected: Any, actual: Any, path: str, answers: Answers) -> list[Finding]:
    """Every way in which `actual` differs from `expected`, and what a judge has yet to decide."""
    kind = _kind(expected)
    if kind == "object" and (matcher := _matcher(expected)):
        return _apply(matcher, expected, actual, path, answers)
    if kind != _kind(actual):
        return [Mismatch(path, expected, actual)]
    findings: list[Finding] = []
    if kind == "object":
        wanted = {k[1:] if k.startswith("$$") else k: value for k, value in expected.items()}
        for key, value in wanted.items():
            findings += compare(value, actual.get(key, ABSENT), _child(path, key), answers)
        for key in actual:
            if key not in wanted:
                findings.append(Mismatch(_child(path, key), ABSENT, actual[key]))
    elif kind == "list":
        for position, pair in enumerate(zip_longest(expected, actual, fillvalue=ABSENT)):
            findings += compare(*pair, f"{path}[{position}]", answers)
    elif expected != actual and _plain(expected) != _plain(actual):
        findings.append(Mismatch(path, expected, actual))
    return findings


def _plain(value: Any) -> Any:
    """Text in one Unicode form, and a fraction without the error of 0.1 + 0.2."""
    if isinstance(value, float) and not value.is_integer() and abs(value) < MAX_ROUNDED:
        return float(f"{value:.15g}")
    return nfc(value) if isinstance(value, str) else value


def _apply(matcher: str, expected: Any, actual: Any, path: str, answers: Answers) -> list[Finding]:
    operand = expected[matcher]
    if matcher == "$optional":
        return [] if actual is ABSENT else compare(operand, actual, path, answers)
    if matcher == "$one_of":
        undecided = None
        for option in operand:
            findings = compare(option, actual, path, answers)
            if not findings:
                return []
            if undecided is None and not count_faults(findings):
                undecided = findings
        return undecided or [Mismatch(path, expected, actual)]
    why = ""
    if actual is ABSENT or (isinstance(actual, float) and not isfinite(actual)):
        fits = False
    elif matcher == "$regex":
        fits = isinstance(actual, str) and patterns.found(
            operand, actual, whole=True, for_data=True
        )
    elif matcher == "$range":
        low, high = operand
        fits = (
            _kind(actual) == "number"
            and (low is None or low <= actual)
            and (high is None or actual <= high)
        )
    elif matcher == "$judge":
        question = PendingJudgement(path, operand, dump_json(actual))
        if question not in answers:
            return [question]
        fits, why = bool(answers[question].passed), answers[question].reason
    else:
        fits = True
    return [] if fits else [Mismatch(path, expected, actual, why)]


def validate(expected: Any, path: str, *, can_judge: bool, depth: int = 0) -> None:
    """Raise `InputError` at the first matcher that is malformed or can't be used."""
    if depth > MAX_DEPTH:
        raise InputError(f"{shortened(path)} is nested more than {MAX_DEPTH} deep.")
    kind = _kind(expected)
    children: list[tuple[str, Any]] = []
    if kind == "list":
        children = [(f"{path}[{position}]", value) for position, value in enumerate(expected)]
    elif kind == "object":
        for key, value in expected.items():
            if not isinstance(key, str):
                raise InputError(f"{path}: the key {key!r} must be text, as in JSON.")
            if not key.startswith("$") or key.startswith("$$"):
                children.append((_child(path, key), value))
                continue
            if problem := _malformed(key, expected, can_judge):
                raise InputError(f"{path}: {problem}")
            if key in ("$one_of", "$optional"):
                children = [(path, option) for option in (value if key == "$one_of" else [value])]
    for where, child in children:
        validate(child, where, can_judge=can_judge, depth=depth + 1)


def _malformed(matcher: str, expected: dict[str, Any], can_judge: bool) -> str | None:
    if matcher not in _MATCHERS:
        return (
            f'"{matcher}" is not a matcher. {choices(matcher, _MATCHERS)} '
            f'For a key that really starts with $, write "${matcher}".'
        )
    form, accepts = _MATCHERS[matcher]
    if len(expected) > 1 or not accepts(expected[matcher]):
        return f'expected {{"{matcher}": {form}}}, got {shown(expected)}.'
    if matcher == "$judge" and not can_judge:
        return '"$judge" needs a model. Give the check one, as in model=wb.model("local").'
    if matcher == "$regex":
        try:
            patterns.compiled(expected[matcher])
        except InputError as error:
            return str(error)
    return None


def _is_range(operand: Any) -> bool:
    if _kind(operand) != "list" or len(operand) != 2:
        return False
    ends = [end for end in operand if end is not None]
    return bool(ends) and all(_kind(end) == "number" for end in ends) and ends[0] <= ends[-1]


def _matcher(expected: dict[str, Any]) -> str | None:
    key = next(iter(expected), None)
    return key if key in _MATCHERS else None


def _kind(value: Any) -> str:
    """The JSON type of a value."""
    return _KINDS.get(type(value)) or next(
        (kind for base, kind in _KINDS.items() if isinstance(value, base)), type(value).__name__
    )


def _child(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _described(value: Any) -> str:
    if value is ABSENT:
        return "nothing"
    return "null" if value is None else f"{shown(value)} ({_kind(value)})"


def _wanted(expected: Any) -> str:
    match expected:
        case {"$any": _}:
            return "any value"
        case {"$judge": criteria}:
            return f"a value that meets {shown(criteria)}"
        case {"$one_of": options}:
            return f"one of {shown(options)}"
        case {"$range": [low, high]}:
            return f"a number, {span(low, high)}"
        case {"$regex": pattern}:
            return f"text that matches /{shortened(pattern)}/ in full"
    return _described(expected)


JUDGE_PROMPT = (
    "The reply is one named value that the assistant produced. "
    "It passes if that value meets this requirement: {{criteria}}"
)


class MatchedCheck(Check):
    """A check whose expected values hold matchers, and so may need a judge."""

    revision = 1

    def __init__(self, name: str, needs: tuple[str, ...], model: ModelLike, *settings: Any) -> None:
        self.judge: Evaluator | None = None
        if model is not None:
            from workbench.evaluators.judge import Judge  # Most checks need no model client.

            self.judge = Judge(name, JUDGE_PROMPT, model=model)
            self.waits = True
        super().__init__(name, needs, self.judge and self.judge.version, *settings)

    @abstractmethod
    def expectations(self, case: Case) -> list[tuple[str, Any]]:
        """Each expected value in a case, with its path."""

    @abstractmethod
    def findings(self, attempt: Attempt, answers: Answers) -> list[Finding]:
        """How the output differs from what is expected, given the judge's answers so far."""

    def turn_at_fault(self, attempt: Attempt, answers: Answers) -> int | None:
        """The turn in which a whole conversation went wrong, if that can be told."""
        return None

    def backends(self) -> list[Backend]:
        return self.judge.backends() if self.judge else []

    def check_case(self, case: Case) -> None:
        try:
            for path, expected in self.expectations(case):
                validate(expected, path, can_judge=self.judge is not None)
        except InputError as error:
            raise self.refusal(case, error) from None

    async def score(self, attempt: Attempt) -> Score:
        """The judge is asked only while its answer could still change the verdict."""
        answers: Answers = {}
        while True:
            findings = self.findings(attempt, answers)
            questions = [finding for finding in findings if isinstance(finding, PendingJudgement)]
            if not questions or len(questions) < len(findings):
                score = verdict([f for f in findings if not isinstance(f, PendingJudgement)])
                if attempt.output.ended and not score.passed:
                    turn = self.turn_at_fault(attempt, answers)
                    score.reason = with_turn_prefix(turn, score.reason)
                return score
            answer = answers[questions[0]] = await self._ask(questions[0], attempt)
            if answer.status != "ok":
                return Score(status="error", reason=f"{questions[0].path}: {answer.reason}")

    async def _ask(self, question: PendingJudgement, attempt: Attempt) -> Score:
        assert self.judge, "check_case refuses a $judge matcher when there is no model"
        case = Case(attempt.case.id, attempt.case.messages, criteria=question.criteria)
        output = Output(f"{question.path or 'value'} = {question.value}")
        return await self.judge.score(Attempt(case, output, attempt.repeat))
