"""A deck's one score, made of a judge's verdict on each slide, which its reason lists."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import fmean

from workbench.records import Score
from workbench.text.verdicts import pass_or_fail
from workbench.text.words import single_spaced

_LINE = re.compile(r"^Slide (\d+) · (.*?) · (.*)$", re.M)


def joined_score(pages: Sequence[tuple[int, Score]]) -> Score:
    """It passes if every slide does, and its value is their mean."""
    reason = "\n".join(
        f"Slide {number} · {_verdict(score)} · {single_spaced(score.reason)}"
        for number, score in pages
    )
    scores = [score for _, score in pages if score.status != "n/a"]
    if not scores or any(score.status == "error" for score in scores):
        return Score(status="error" if scores else "n/a", reason=reason)
    verdicts = [score.passed for score in scores if score.passed is not None]
    values = [score.value for score in scores if score.value is not None]
    return Score(all(verdicts) if verdicts else None, fmean(values) if values else None, reason)


def page_scores(reason: str) -> list[tuple[int, str, str]]:
    """Each slide's number, verdict and reason, from what `joined_score` wrote."""
    return [(int(number), verdict, why) for number, verdict, why in _LINE.findall(reason)]


def _verdict(score: Score) -> str:
    if score.status != "ok":
        return score.status
    return pass_or_fail(bool(score.passed)) if score.value is None else f"{score.value:g}"
