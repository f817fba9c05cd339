"""Numbers that nobody called good or bad, such as a word count, and what users are told of them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pandas as pd

from workbench.analysis.summary import scale_ends
from workbench.records import EvaluatorSpec


def unscaled(
    specs: Sequence[EvaluatorSpec], scores: pd.DataFrame, directed: Collection[str]
) -> list[str]:
    """The evaluators whose number goes past 1 with no scale. `directed` are costs and verdicts."""
    beyond = {*scores["evaluator"][scores["value"].abs() > 1].unique()}
    return [
        spec["name"]
        for number, spec in enumerate(specs)
        if number in beyond and not (scale_ends(spec) or spec["name"] in directed)
    ]


def scale_notes(names: Sequence[str], among: int) -> list[str]:
    """What is made of these `unscaled` evaluators, `among` so many, and how to declare them."""
    if not names:
        return []
    taken = "Such a number picks no winner and stops no run, though a gate fails if it falls."
    if len(names) == among:
        taken = "Higher is taken to be better."
    return [
        f"No scale is declared for {', '.join(names)}. {taken} For a score, set "
        "your_function.scale = (0, 10), worst to best, and rescore. For a cost, name it in "
        "lower_is_better."
    ]
