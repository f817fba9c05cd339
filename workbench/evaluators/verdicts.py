"""Reads whatever an evaluator returned as a `Score`. Truthiness is never used."""

from __future__ import annotations

import dataclasses
import json
import math
import numbers
import re
from typing import Any

from workbench.errors import WorkbenchError
from workbench.records import WORDS, Score, text_of

VERDICT_KEYS = ("passed", "pass", "verdict", "decision", "match", "correct", "result", "label")
GOOD_IF_TRUE = ("correct", "ok", "valid", "good", "success", "acceptable", "accepted", "passes")
"""Another name, such as `is_toxic`, does not say which way is a pass."""
NUMBER_KEYS = ("value", "score", "rating", "grade")
REASON_KEYS = ("reason", "reasoning", "explanation", "rationale", "comment")

_ANSWER = rf"(n/a|{'|'.join(WORDS)}|-?\d+(?:\.\d+)?)"
_THEN_ENDS = r"[*_\"'`]*(?:[ \t]*$|[.!,;:](?:\s|$)|\s+[-–—(])"
_LABELLED = re.compile(
    rf"(?:^|(?<=[.!] ))[\W_]*(?:final )?(?:decision|verdict|answer|result|grade|score|rating)"
    rf"[*_]*\s*[:=][\s*_\"'`]*{_ANSWER}{_THEN_ENDS}",
    re.I | re.M,
)
_OPENING = re.compile(rf"[\s*_\"'`]*{_ANSWER}{_THEN_ENDS}", re.I | re.M)
_OWN_LINE = re.compile(rf"^[ \t*_]*({'|'.join(WORDS)})[ \t*_.!]*$", re.I | re.M)


class NoVerdict(WorkbenchError):
    def __init__(self, returned: Any, problem: str = "is not a verdict") -> None:
        super().__init__(
            f"The evaluator returned {returned!r:.200}, which {problem}. Expected True or False, "
            'a number, None, a wb.Score, {"passed": ..., "reason": ...} or text such as "PASS".'
        )


def spelt_plainly(answer: Any) -> str:
    """One spelling for each verdict: "pass" for `Yes`, "fail" for `False`, and "3" for `3.0`."""
    said = str(answer).strip().lower().removesuffix(".0")
    return ("pass" if WORDS[said] else "fail") if said in WORDS else said


def as_score(returned: Any) -> Score:
    if isinstance(returned, bool):
        return Score(returned)
    if returned is None:
        return Score(status="n/a", reason="the evaluator returned None")
    if isinstance(returned, Score):
        return _checked(returned)
    if isinstance(returned, str):
        return _from_text(returned)
    if hasattr(returned, "item") and getattr(returned, "shape", None) == ():
        return as_score(returned.item())
    if isinstance(returned, numbers.Real):
        return _checked(Score(value=float(returned)))
    if hasattr(returned, "additional_kwargs"):
        return _from_text(text_of({"content": returned.content}))
    if hasattr(returned, "model_dump"):
        return _from_dict(returned.model_dump(mode="json"))
    if dataclasses.is_dataclass(returned) and not isinstance(returned, type):
        return _from_dict(dataclasses.asdict(returned))
    if isinstance(returned, dict):
        is_message = returned.get("role") == "assistant"
        return _from_text(text_of(returned)) if is_message else _from_dict(returned)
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


def _from_dict(returned: dict[Any, Any]) -> Score:
    given = {str(key).lower(): value for key, value in returned.items()}
    reason = next((str(given[key]) for key in REASON_KEYS if given.get(key)), "")
    stated = [value for key, value in given.items() if key in VERDICT_KEYS + NUMBER_KEYS]
    scores = [as_score(value) for value in stated]
    if all(score.passed is None for score in scores):
        named = [v for key, v in given.items() if key.removeprefix("is_") in GOOD_IF_TRUE]
        scores += [as_score(value) for value in named if not stated or isinstance(value, bool)]
    verdicts = {score.passed for score in scores} - {None}
    values = {score.value for score in scores} - {None}
    if not scores or len(verdicts) > 1 or len(values) > 1:
        raise NoVerdict(returned, "does not hold one verdict")
    return _checked(Score(next(iter(verdicts), None), next(iter(values), None), reason))


def _from_text(text: str) -> Score:
    text = text.rpartition("</think>")[2].strip()
    try:
        parsed = json.loads(text.removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        parsed = None
    if isinstance(parsed, dict | int | float):
        return as_score(parsed)

    stated = _LABELLED.findall(text) + _OWN_LINE.findall(text)
    if (opening := _OPENING.match(text)) and not opening[1][-1].isdigit():
        stated.append(opening[1])
    answers = {WORDS.get(word.lower(), word.lower()) for word in stated}
    if len(answers) != 1:
        raise NoVerdict(
            text, "holds verdicts that differ" if answers else "is not plainly a verdict"
        )
    (answer,) = answers
    reason = "" if text.lower() in WORDS else text
    if isinstance(answer, bool):
        return Score(answer, reason=reason)
    return _checked(Score(value=None if answer == "n/a" else float(answer), reason=reason))
