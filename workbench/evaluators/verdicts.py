"""Reads whatever an evaluator returned as a `Score`. Truthiness is never used."""

from __future__ import annotations

import math
import numbers
from collections.abc import Awaitable
from typing import Any

from workbench.errors import WorkbenchError
from workbench.evaluators.verdict_text import GraderInput, find_verdict
from workbench.messages import Unfinished, read_response, split_thinking
from workbench.models.meter import Meter, current_meter
from workbench.models.structured import whole_json
from workbench.records import Score
from workbench.text.json_values import is_model, simplify
from workbench.text.verdicts import VERDICT_WORDS, normalise_answer, pass_or_fail

VERDICT_KEYS = ("passed", "pass", "verdict", "decision", "match", "correct", "result", "label")
GOOD_IF_TRUE = ("correct", "ok", "valid", "good", "success", "acceptable", "accepted", "passes")
"""Another name, such as `is_toxic`, does not say which way is a pass."""
NUMBER_KEYS = ("value", "score", "rating", "grade")
REASON_KEYS = ("reason", "reasoning", "explanation", "rationale", "comment")

UNKNOWN = GraderInput()


class NoVerdict(WorkbenchError):
    def __init__(self, returned: Any, problem: str = "is not a verdict") -> None:
        super().__init__(
            f"The evaluator returned {returned!r:.200}, which {problem}. Expected True or False, "
            'a number, None, a wb.Score, {"passed": ..., "reason": ...} or text such as "PASS".'
        )


def canonical_verdict(answer: Any) -> str:
    """One spelling for each verdict: "pass" for `Yes`, "fail" for `False`, and "3" for `3.0`."""
    said = normalise_answer(answer)
    return pass_or_fail(VERDICT_WORDS[said]) if said in VERDICT_WORDS else said


async def final_score(call: Awaitable[Any], shown: GraderInput) -> Score:
    """What a user's evaluator returned, unless the last model that it asked did not finish.

    A parser drops a reply's ending, and can make a verdict of half a reply.
    """
    meter = current_meter.get() or Meter()
    earlier = meter.last_reply
    returned = await call
    reply = meter.last_reply
    if reply and reply is not earlier and reply.ending != "finished":
        raise Unfinished(reply.ending, "The grader", reply.detail)
    return as_score(returned, shown)


def as_score(returned: Any, shown: GraderInput = UNKNOWN) -> Score:
    if isinstance(returned, bool):
        return Score(returned)
    if returned is None:
        return Score(status="n/a", reason="the evaluator returned None")
    if isinstance(returned, Score):
        return _checked(returned)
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
    if score.passed is None and score.value is None:
        return Score(status="n/a", reason=reason)
    if score.passed is not None and type(score.passed).__name__ not in ("bool", "bool_"):
        raise NoVerdict(score, "has a `passed` that is not True or False")
    value = None if score.value is None else float(score.value)
    if not math.isfinite((value or 0) + score.weight) or score.weight < 0:
        raise NoVerdict(score, "holds a number that is not finite, or a negative weight")
    passed = None if score.passed is None else bool(score.passed)
    return Score(passed, value, reason, float(score.weight))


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
    if not scores or len(verdicts) > 1 or len(values) > 1:
        raise NoVerdict(returned, "does not hold one verdict")
    return _checked(Score(next(iter(verdicts), None), next(iter(values), None), reason))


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
