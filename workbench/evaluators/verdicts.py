"""Reads whatever an evaluator returned as a `Score`. Truthiness is never used."""

from __future__ import annotations

import inspect
import math
import numbers
from collections.abc import Awaitable, Mapping
from enum import Enum, EnumType
from types import UnionType
from typing import Any, Literal, Union, cast, get_args, get_origin

from workbench.errors import WorkbenchError
from workbench.evaluators.question import (
    MAX_CATEGORY_LENGTH,
    NOT_APPLICABLE,
    checked_choices,
    find_choice,
)
from workbench.evaluators.verdict_text import GraderInput, find_verdict
from workbench.messages import Unfinished, read_response, split_thinking
from workbench.models.meter import Meter, current_meter
from workbench.models.structured import whole_json
from workbench.records import Score
from workbench.secrets import public_name
from workbench.store.named_scores import NamedScores
from workbench.text.json_values import is_model, simplify
from workbench.text.verdicts import VERDICT_WORDS, normalise_answer, pass_or_fail

_ONE_VERDICT_KEYS = ("passed", "pass", "verdict", "decision", "result", "label")
VERDICT_KEYS = (*_ONE_VERDICT_KEYS, "match", "correct")
GOOD_IF_TRUE = ("correct", "ok", "valid", "good", "success", "acceptable", "accepted", "passes")
"""Another name, such as `is_toxic`, does not say which way is a pass."""
NUMBER_KEYS = ("value", "score", "rating", "grade")
REASON_KEYS = ("reason", "reasoning", "explanation", "rationale", "comment")

UNKNOWN = GraderInput()


class NoVerdict(WorkbenchError):
    def __init__(self, returned: Any, problem: str = "is not a verdict") -> None:
        super().__init__(
            f"The evaluator returned {returned!r:.200}, which {problem}. Expected True or False, "
            'a number, None, a wb.Score, {"passed": ..., "reason": ...}, text such as "PASS", '
            '{"category": ...}, or a dict of named scores.'
        )


def canonical_verdict(answer: Any) -> str:
    """One spelling for each verdict: "pass" for `Yes`, "fail" for `False`, and "3" for `3.0`."""
    said = normalise_answer(answer)
    return pass_or_fail(VERDICT_WORDS[said]) if said in VERDICT_WORDS else said


async def final_score(
    call: Awaitable[Any], shown: GraderInput, choices: Mapping[str, str] | None = None
) -> Score:
    """What a user's evaluator returned, unless the last model that it asked did not finish.

    A parser drops a reply's ending, and can make a verdict of half a reply. `choices` are the
    categories that the evaluator is declared to return.
    """
    meter = current_meter.get() or Meter()
    earlier = meter.last_reply
    returned = await call
    reply = meter.last_reply
    if reply and reply is not earlier and reply.ending != "finished":
        raise Unfinished(reply.ending, "The grader", reply.detail)
    if choices and returned is not None:
        given = returned.value if isinstance(returned, Enum) else returned
        if normalise_answer(given) == NOT_APPLICABLE:
            return Score(status="n/a")
        if not (chosen := find_choice(given, choices)):
            raise WorkbenchError(
                f"The evaluator returned {returned!r:.200}. Expected one of: {', '.join(choices)}."
            )
        return Score(category=chosen)
    if isinstance(returned, dict) and _names_scores(returned):
        named = {key: each for key, each in returned.items() if not _is_reason(key, each)}
        reason = next((each for key, each in returned.items() if _is_reason(key, each)), "")
        scores = {key: as_score(each, shown) for key, each in named.items()}
        for score in scores.values():
            if score.status == "error":  # Or a resumed run would not know to try it again.
                return score
            score.reason = score.reason or reason
        return NamedScores(scores=scores)
    return as_score(returned, shown)


def declared_choices(function: Any) -> dict[str, str] | None:
    """The categories in a function's `-> Literal[...]` or `-> SomeEnum`, if it has any."""
    try:
        returns = inspect.signature(function, eval_str=True).return_annotation
    except (NameError, AttributeError, TypeError, SyntaxError):  # It is for a type checker alone.
        return None
    options = get_args(returns) if get_origin(returns) in (Union, UnionType) else [returns]
    names: list[Any] = []
    for each in options:
        if get_origin(each) is Literal:
            names += get_args(each)
        elif isinstance(each, EnumType):
            names += [member.value for member in cast("type[Enum]", each)]
        elif each is not type(None):
            return None
    if not _are_categories(names):
        return None
    return checked_choices(
        getattr(function, "__name__", "the function"),
        [name for name in names if normalise_answer(name) != NOT_APPLICABLE],
    )


def _are_categories(names: list[Any]) -> bool:
    """Whether these are words, none of them a verdict or a rating such as "pass" or "3"."""
    if not all(isinstance(name, str) for name in names):
        return False
    said = {*map(normalise_answer, names)} - {NOT_APPLICABLE}
    return len(said) > 1 and not any(word in VERDICT_WORDS or word.isdecimal() for word in said)


def _is_reason(key: Any, value: Any) -> bool:
    return str(key).lower() in REASON_KEYS and isinstance(value, str)


def _names_scores(returned: dict[Any, Any]) -> bool:
    """Whether a dict holds several scores by name, and not one verdict with its details."""
    named = {key: each for key, each in returned.items() if not _is_reason(key, each)}
    if not all(isinstance(key, str) and key.strip() for key in named):
        return False
    if any(isinstance(each, Score) for each in named.values()):
        return True
    keys = {key.lower().removeprefix("is_") for key in named}
    if keys & {*_ONE_VERDICT_KEYS, *NUMBER_KEYS, "category"}:
        return False
    if any(
        isinstance(each, str | list | tuple) and not _is_category(each) for each in named.values()
    ):
        return False
    others = keys - {*VERDICT_KEYS, *GOOD_IF_TRUE, "confidence"}
    # A lone `is_toxic` is a grader's verdict, which does not say which way is a pass.
    is_verdict = len(keys - {"confidence"}) == 1 and (
        len(named) < len(returned) or any(key.lower().startswith("is_") for key in named)
    )
    return bool(others) and not is_verdict


def _is_category(returned: Any) -> bool:
    """Whether it is the member of an enum, other than a verdict such as `Grade.PASS`."""
    return isinstance(returned, Enum) and _are_categories([each.value for each in type(returned)])


def as_score(returned: Any, shown: GraderInput = UNKNOWN) -> Score:
    if isinstance(returned, bool):
        return Score(returned)
    if returned is None:
        return Score(status="n/a", reason="the evaluator returned None")
    if isinstance(returned, Score):
        return _checked(returned)
    if _is_category(returned):
        return _checked(Score(category=returned.value))
    if isinstance(returned, str):
        return _from_text(returned, shown)
    if hasattr(returned, "item") and getattr(returned, "shape", None) == ():
        return as_score(returned.item())
    if isinstance(returned, numbers.Real):
        return _checked(Score(value=float(returned)))
    is_message = isinstance(returned, dict) and returned.get("role") == "assistant"
    if (is_message or hasattr(returned, "model_dump")) and (reply := read_response(returned)):
        if reply.ending != "finished":
            raise Unfinished(reply.ending, "The grader", reply.detail)
        return _from_text(reply.text, shown)
    if is_model(returned):
        return _from_dict(simplify(returned), shown)
    if isinstance(returned, dict):
        return _from_dict(returned, shown)
    raise NoVerdict(returned)


def _checked(score: Score) -> Score:
    reason = str(score.reason or "")
    if score.status in ("n/a", "error"):
        return Score(status=score.status, reason=reason)
    if score.passed is None and score.value is None and score.category is None:
        return Score(status="n/a", reason=reason)
    if score.passed is not None and type(score.passed).__name__ not in ("bool", "bool_"):
        raise NoVerdict(score, "has a `passed` that is not True or False")
    value = None if score.value is None else float(score.value)
    if not math.isfinite((value or 0) + score.weight) or score.weight < 0:
        raise NoVerdict(score, "holds a number that is not finite, or a negative weight")
    passed = None if score.passed is None else bool(score.passed)
    confidence = None if score.confidence is None else float(score.confidence)
    if not 0 <= (confidence or 0) <= 1:
        raise NoVerdict(score, "has a `confidence` that is not from 0 to 1")
    category = score.category.value if isinstance(score.category, Enum) else score.category
    if category is not None:
        if not (isinstance(category, str) and 0 < len(category.strip()) <= MAX_CATEGORY_LENGTH):
            raise NoVerdict(score, "has a `category` that is not a short name")
        category = public_name(" ".join(category.split()))
    return Score(passed, value, reason, float(score.weight), "ok", category, confidence)


def _from_dict(returned: dict[Any, Any], shown: GraderInput) -> Score:
    given = {str(key).lower(): value for key, value in returned.items()}
    reason = next((str(given[key]) for key in REASON_KEYS if given.get(key)), "")
    stated = [value for key, value in given.items() if key in VERDICT_KEYS + NUMBER_KEYS]
    scores = [as_score(value, shown) for value in stated]
    if all(score.passed is None for score in scores):
        named = [v for key, v in given.items() if key.removeprefix("is_") in GOOD_IF_TRUE]
        scores += [
            as_score(value, shown) for value in named if not stated or isinstance(value, bool)
        ]
    verdicts = {score.passed for score in scores} - {None}
    values = {score.value for score in scores} - {None}
    category = given.get("category")
    if not (isinstance(category, str) and 0 < len(category.strip()) <= MAX_CATEGORY_LENGTH):
        category = None
    if not (scores or category) or len(verdicts) > 1 or len(values) > 1:
        raise NoVerdict(returned, "does not hold one verdict")
    passed, value = next(iter(verdicts), None), next(iter(values), None)
    if scores and passed is None and value is None:  # It does not apply.
        category = None
    return _checked(Score(passed, value, reason, category=category))


def _from_text(text: str, shown: GraderInput) -> Score:
    _, answer_text, closed = split_thinking(text)
    if not closed:
        raise Unfinished("cut_off", "The grader", "still thinking")
    text = answer_text.strip()
    try:
        parsed = whole_json(text.removeprefix("```json").strip("`"))
    except ValueError:
        raise NoVerdict(text, "holds verdicts that differ") from None
    if isinstance(parsed, dict | int | float):
        return as_score(parsed, shown)
    try:
        answer = find_verdict(text, shown)
    except ValueError as problem:
        raise NoVerdict(text, str(problem)) from None
    reason = "" if text.lower() in VERDICT_WORDS else text
    if isinstance(answer, bool):
        return Score(answer, reason=reason)
    return _checked(Score(value=None if answer == "n/a" else float(answer), reason=reason))
