"""A comparison at a glance."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from workbench import markup
from workbench.analysis.agent_diff import agent_diff
from workbench.analysis.display import number
from workbench.stats.paired import sentence
from workbench.text.wording import counted

if TYPE_CHECKING:
    from workbench.analysis.compare import Comparison

TONES = {
    "better": markup.GOOD,
    "worse": markup.BAD,
    "may be worse": markup.BAD,
    "unclear": markup.NEUTRAL,
}
_RISES = {"better": "higher", "worse": "lower", "may be worse": "may be lower"}
_FALLS = {"better": "lower", "worse": "higher", "may be worse": "may be higher"}
TONES |= dict.fromkeys([*_RISES.values(), *_FALLS.values()], markup.NEUTRAL)


def _other_words(row: Any, undirected: Collection[str]) -> dict[str, str]:
    """An `undirected` number only goes up or down."""
    if row.evaluator not in undirected:
        return {}
    return _FALLS if row.lower_is_better else _RISES


def shown_verdict(row: Any, undirected: Collection[str] = ()) -> str:
    """The verdict, unless rows with no score could be hiding a clear fall."""
    verdict = "may be worse" if row.regressed and row.verdict != "worse" else row.verdict
    return _other_words(row, undirected).get(verdict, verdict)


def in_words(row: Any, undirected: Collection[str]) -> str:
    return sentence(row, _other_words(row, undirected))


def headline(comparison: Comparison) -> str:
    old, new = comparison.names
    return f"{old} → {new}: {counted(comparison.n, 'paired case')}"


def heads(comparison: Comparison) -> list[str]:
    """Return the table's headings. Long agent names would push the change out of sight."""
    sides = comparison.names if max(map(len, comparison.names)) <= 20 else ("baseline", "candidate")
    return ["evaluator", "verdict", *sides, "change [95% interval]", "cases"]


def figures(row: Any) -> list[str]:
    """Return a table row as text: both sides, the change, and how many cases went each way."""
    if not row.n:
        return ["", "", "nothing scored on both sides", ""]
    # A smaller change than this is only floating-point error.
    least = 1e-12 * max(abs(row.baseline), abs(row.candidate))
    steps = [0 if abs(x) <= least else x for x in (row.diff, row.low, row.high)]
    if row.pass_fail:
        places = 1 if row.high - row.low < 0.1 else 0
        sides = [f"{rate:.{places}%}" for rate in (row.baseline, row.candidate)]
        diff, low, high = (f"{100 * step:+.{places}f}" for step in steps)
        if any(step and not float(text) for step, text in zip(steps[1:], (low, high), strict=True)):
            low, high = (f"{100 * step:+.{places + 1}f}" for step in steps[1:])  # Not "-0".
    else:
        sides = [number(row.baseline), number(row.candidate)]
        diff, low, high = (number(step, 2, "+") for step in steps)
    change = f"{diff} points" if row.pass_fail else diff
    if math.isfinite(row.high - row.low):
        change += f" [{low}, {high}]"
    better, worse = (row.down, row.up) if row.lower_is_better else (row.up, row.down)
    moved = f"{better:,} better, {worse:,} worse, of {row.n:,}"
    if row.basis == "labels":  # Those counts are the evaluator's, and may point the other way.
        change, moved = f"{change}, by labels", f"{row.n:,}"
    if row.unscored:
        moved += f"; {row.unscored:,} unscored"
    return [*sides, change, moved]


def table_cells(row: Any, undirected: Collection[str]) -> list[str]:
    """Return a table row's verdict and figures."""
    *shown, cases = figures(row)
    if row.evaluator in undirected:
        better, worse = ("down", "up") if row.lower_is_better else ("up", "down")
        cases = cases.replace("better", better).replace("worse", worse)
    return [shown_verdict(row, undirected), *shown, cases]


def cells(row: Any, undirected: Collection[str]) -> list[str]:
    """Return a table row as HTML."""
    verdict, *shown = table_cells(row, undirected)
    return [row.evaluator, markup.badge(verdict, TONES[verdict]), *map(markup.unbroken, shown)]


def as_html(comparison: Comparison) -> str:
    rows = [cells(row, comparison.undirected) for row in comparison.table.itertuples()]
    body = markup.table(heads(comparison), rows)
    if (changed := agent_diff(*comparison.sides.values())) is not None:
        body += changed.as_html()
    return markup.card(headline(comparison), body, comparison.sentences, comparison.notes)
