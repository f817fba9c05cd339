"""A comparison's flips in the order, and in the words, in which panels and reports show them."""

from __future__ import annotations

import pandas as pd

from workbench.analysis.compare import Comparison
from workbench.analysis.display import number
from workbench.text.wording import percent

CHANGES = ("worse", "better", "moved")


def shown_flips(comparison: Comparison, undirected: list[str]) -> pd.DataFrame:
    """Return the flips, the worse first. Within a change, verdicts lead, and then large moves.

    Those of the `undirected` evaluators have "moved" for their `change`.
    """
    flips, table = comparison.flips, comparison.table
    change = flips["change"].mask(flips["evaluator"].isin(undirected), "moved")
    flips = flips.assign(
        change=change,
        place=change.map(CHANGES.index),
        is_number=~flips["evaluator"].isin(table.query("pass_fail")["evaluator"]),
        size=flips["diff"].abs().groupby(flips["evaluator"]).rank(pct=True, ascending=False),
    )
    return flips.sort_values(["place", "is_number", "size"], kind="stable")


def flip_words(comparison: Comparison, flips: pd.DataFrame) -> list[str]:
    """Name each of `shown_flips`, with both sides' figures unless it is one verdict on each."""
    repeated = any(run.plan.repeats > 1 for run in comparison.sides.values())
    words = []
    for flip in flips.itertuples():
        if flip.is_number:
            sides = f" {number(flip.baseline)} → {number(flip.candidate)}"
            sides += " on average" * repeated
        else:
            sides = f" {percent(flip.baseline)} → {percent(flip.candidate)} of repeats" * repeated
        words.append(f"{flip.evaluator}{sides}")
    return words
