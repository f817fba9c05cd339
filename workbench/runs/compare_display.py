"""A comparison at a glance."""

from __future__ import annotations

import math
from html import escape
from typing import TYPE_CHECKING, Any

from workbench.runs import markup
from workbench.stats.wording import counted

if TYPE_CHECKING:
    from workbench.runs.compare import Comparison

TONES = {"better": markup.GOOD, "worse": markup.BAD, "unclear": markup.NEUTRAL}


def headline(comparison: Comparison) -> str:
    old, new = comparison.names
    return f"{old} → {new}: {counted(comparison.n, 'paired case')}"


def heads(comparison: Comparison) -> list[str]:
    return ["evaluator", "verdict", *comparison.names, "change [95% interval]", "cases"]


def figures(row: Any) -> list[str]:
    """A table row's two sides, its difference, and how many cases went each way."""
    if not row.n:
        return ["", "", "nothing scored on both sides", ""]
    scale, side, step = (100, ".0%", "+.0f") if row.pass_fail else (1, ".3g", "+.2g")
    if row.pass_fail and row.high - row.low < 0.1:
        side, step = ".1%", "+.1f"
    # Less than this is the error of adding floats.
    least = 1e-12 * max(abs(row.baseline), abs(row.candidate))
    diff, low, high = (0 if abs(x) <= least else scale * x for x in (row.diff, row.low, row.high))
    change = f"{diff:{step}}{' points' if row.pass_fail else ''}"
    if not math.isnan(low):
        change += f" [{low:{step}}, {high:{step}}]"
    better, worse = (row.down, row.up) if row.lower_is_better else (row.up, row.down)
    moved = f"{better:,} better, {worse:,} worse, of {row.n:,}"
    return [f"{row.baseline:{side}}", f"{row.candidate:{side}}", change, moved]


def as_html(comparison: Comparison) -> str:
    rows = [
        [
            escape(row.evaluator),
            markup.badge(row.verdict, TONES[row.verdict]),
            *map(escape, figures(row)),
        ]
        for row in comparison.table.itertuples()
    ]
    table = markup.table(heads(comparison), rows)
    return markup.card(headline(comparison), table, comparison.sentences, comparison.notes)
