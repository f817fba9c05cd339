"""A comparison at a glance."""

from __future__ import annotations

import math
from html import escape
from typing import TYPE_CHECKING, Any

from workbench.analysis import markup
from workbench.analysis.display import number
from workbench.text.wording import counted

if TYPE_CHECKING:
    from workbench.analysis.compare import Comparison

TONES = {"better": markup.GOOD, "worse": markup.BAD, "unclear": markup.NEUTRAL}


def headline(comparison: Comparison) -> str:
    old, new = comparison.names
    return f"{old} → {new}: {counted(comparison.n, 'paired case')}"


def heads(comparison: Comparison) -> list[str]:
    """Long names, which the headline has, would push the change out of sight."""
    sides = comparison.names if max(map(len, comparison.names)) <= 20 else ("baseline", "candidate")
    return ["evaluator", "verdict", *sides, "change [95% interval]", "cases"]


def figures(row: Any) -> list[str]:
    """A table row's two sides, its difference, and how many cases went each way."""
    if not row.n:
        return ["", "", "nothing scored on both sides", ""]
    # Less than this is the error of adding floats.
    least = 1e-12 * max(abs(row.baseline), abs(row.candidate))
    steps = [0 if abs(x) <= least else x for x in (row.diff, row.low, row.high)]
    if row.pass_fail:
        places = int(row.high - row.low < 0.1)
        sides = [f"{rate:.{places}%}" for rate in (row.baseline, row.candidate)]
        diff, low, high = (f"{100 * step:+.{places}f}" for step in steps)
    else:
        sides = [number(row.baseline), number(row.candidate)]
        diff, low, high = (number(step, 2, "+") for step in steps)
    change = (
        diff + " points" * row.pass_fail + f" [{low}, {high}]" * math.isfinite(row.high - row.low)
    )
    better, worse = (row.down, row.up) if row.lower_is_better else (row.up, row.down)
    moved = f"{better:,} better, {worse:,} worse, of {row.n:,}"
    moved += f"; {row.unscored:,} unscored" * bool(row.unscored)
    return [*sides, change + ", by labels" * (row.basis == "labels"), moved]


def as_html(comparison: Comparison) -> str:
    rows = [
        [
            escape(row.evaluator),
            markup.badge(row.verdict, TONES[row.verdict]),
            *map(markup.unbroken, figures(row)),
        ]
        for row in comparison.table.itertuples()
    ]
    table = markup.table(heads(comparison), rows)
    return markup.card(headline(comparison), table, comparison.sentences, comparison.notes)
