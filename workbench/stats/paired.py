"""Did it get better? Two sides' scores, compared case by case."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from workbench.errors import one_or_more
from workbench.stats.intervals import Clusters, Z
from workbench.stats.multiple import LEVEL, holm
from workbench.stats.panels import require
from workbench.stats.scores import by_evaluator, numbers
from workbench.stats.sign_flip import sign_flip_p
from workbench.stats.wording import counted, percent

FEWEST_CHANGES = 6
"""Five changes all go the same way by luck more than once in twenty times."""

_COLUMNS = [
    *("evaluator", "n", "baseline", "candidate", "diff", "low", "high", "p", "verdict"),
    *("p_alone", "up", "down", "only_baseline", "only_candidate", "pass_fail"),
]


class Paired(NamedTuple):
    table: pd.DataFrame
    """One row an evaluator. `p` allows for their number, and `p_alone` does not."""
    changed: pd.DataFrame
    """`evaluator case_id baseline candidate diff`, for each case whose mean score moved."""
    sentences: list[str]
    """One for each row of `table`."""


def paired(
    baseline: pd.DataFrame, candidate: pd.DataFrame, lower_is_better: Collection[str] = ()
) -> Paired:
    """Compare two frames of `evaluator case_id`, with `passed` or `value` and perhaps `weight`.

    A case's repeats are averaged, and only cases scored on both sides count. The interval leaves
    out zero only where the verdict is `better` or `worse`. `lower_is_better` names evaluators
    whose `value` is a cost, such as an error rate.
    """
    for frame in baseline, candidate:
        require(frame, "The scores", ["evaluator", "case_id"])
    wanted = ["evaluator", "case_id", "passed", "value", "weight", "sample_weight"]
    sides = [frame.filter(wanted) for frame in (baseline, candidate)]
    scores = pd.concat([side for side in sides if len(side)] or sides[:1], ignore_index=True)
    case, ids = pd.factorize(scores["case_id"], use_na_sentinel=False)
    weight, stands_for = numbers(scores, "weight", 1.0), numbers(scores, "sample_weight", 1.0)

    results, changed = [], []
    for name, rows, score, pass_fail in by_evaluator(scores):
        weights = stands_for[rows] * (1 if pass_fail else weight[rows])
        cell = (rows >= len(baseline)) * len(ids) + case[rows]
        repeats, total, amount = (
            np.bincount(cell, w, 2 * len(ids)).reshape(2, len(ids))
            for w in (None, weights, weights * score)
        )
        scored = total > 0
        both = scored.all(axis=0)
        repeats, total, amount = (each.compress(both, 1) for each in (repeats, total, amount))
        old, new = means = amount / total
        moved = ~np.isclose(old, new, rtol=1e-12, atol=0)
        only = scored.sum(axis=1) - both.sum()
        row = {"evaluator": name, "n": both.sum(), "pass_fail": pass_fail}
        row |= {"up": (new > old)[moved].sum(), "down": (new < old)[moved].sum()}
        row |= {"only_baseline": only[0], "only_candidate": only[1]}
        if both.any():
            even = bool((repeats[0] == repeats[1]).all())
            row |= _difference(means, total / repeats, pass_fail, even)
        results.append(row)
        flipped = {"case_id": ids[both][moved], "baseline": old[moved]}
        changed.append(pd.DataFrame({"evaluator": name, **flipped, "candidate": new[moved]}))

    table = _decide(pd.DataFrame(results, columns=_COLUMNS), lower_is_better)
    empty = pd.DataFrame(columns=["evaluator", "case_id", "baseline", "candidate"])
    flips = pd.concat([part for part in changed if len(part)] or [empty], ignore_index=True)
    flips["diff"] = flips["candidate"] - flips["baseline"]
    return Paired(table, flips, [_sentence(row) for row in table.itertuples()])


def _difference(
    means: np.ndarray, weights: np.ndarray, pass_fail: bool, even: bool
) -> dict[str, float]:
    """Compare two rows of case means, each weighted by its row of `weights`."""
    share = weights / weights.sum(axis=1, keepdims=True)
    pooled = np.average(means, axis=1, weights=weights)
    weight = share.mean(axis=0)
    # Each case's part in the difference: just its own change, where both sides weigh it alike.
    change = means[1] - means[0]
    change += (share[1] - share[0]) / weight * (means - pooled[:, None]).mean(axis=0)
    change[np.abs(change) <= 1e-12 * np.abs(means).max(axis=0)] = 0
    diff = float(weight @ change)
    low, high = (_rate_bounds if pass_fail else _mean_bounds)(change, weight)

    p = sign_flip_p(weight * change)
    # The test takes changes to be symmetric, which they are not if the sides differ in repeats,
    # and it can't see a rare change the other way. In both events the interval has the last word.
    if diff and (low <= 0 <= high if even else np.isfinite(low)) and (p < LEVEL or not even):
        reach = diff - low if diff > 0 else high - diff
        p = max(p, 2 * float(ndtr(-Z * abs(diff) / reach)))
    sides = {"baseline": pooled[0], "candidate": pooled[1]}
    could_count = np.count_nonzero(change) >= FEWEST_CHANGES
    return {
        **sides,
        "diff": diff,
        "low": low,
        "high": high,
        "p_alone": p,
        "p": p if could_count else np.nan,
    }


def _rate_bounds(change: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Bonett and Price's interval: Wald's, with two imagined cases, one mended and one broken."""
    # Among many cases that moved by only a repeat or two, the imagined ones move less as well.
    imagined = 2 * (change @ change + 1) / (np.abs(change).sum() + 1)
    weight = weight * len(weight)
    change, imagined = change * weight, imagined * np.mean(weight**2)
    n, squares = len(change) + 2, change @ change
    centre = change.sum() / n
    half = Z * np.sqrt(((squares + imagined) / n - centre**2) / n)
    return max(-1, min(centre - half, change.mean())), min(1, max(centre + half, change.mean()))


def _mean_bounds(change: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    n, moved = len(change), change[change != 0]
    clusters = Clusters(np.zeros(n, int), np.arange(n), change, weight, 1)
    (low,), (high,), (diff,) = *clusters.mean_bounds(), clusters.mean
    if not len(moved):
        return np.nan, np.nan
    # Where most cases are unchanged, the few that moved understate the spread: imagine two more.
    imagined = Z * np.sqrt(2 * np.mean(moved**2) * (1 - len(moved) / n)) / n
    return diff - np.hypot(diff - low, imagined), diff + np.hypot(high - diff, imagined)


def _decide(table: pd.DataFrame, lower_is_better: Collection[str]) -> pd.DataFrame:
    # An evaluator on which too few cases changed can raise no false alarm, so it costs the rest
    # nothing (after Tarone).
    table["p"] = table["p_alone"].mask(table["p"].notna(), holm(table["p"]))
    clear = table["p"] < LEVEL
    costs = one_or_more(lower_is_better)
    cost = table["evaluator"].isin(costs) & ~table["pass_fail"].astype(bool)
    direction = np.where((table["diff"] > 0) != cost, "better", "worse")
    table["verdict"] = np.where(clear, direction, "unclear")
    table["low"] = table["low"].where(clear, table["low"].clip(upper=0))
    table["high"] = table["high"].where(clear, table["high"].clip(lower=0))
    return table


def _sentence(row: Any) -> str:
    if not row.n:
        return f"{row.evaluator}: no case was scored on both sides."
    if row.pass_fail:
        sides = f"{percent(row.baseline)} to {percent(row.candidate)}"
        span = f"{100 * row.low:+.1f} to {100 * row.high:+.1f} points"
    else:
        sides, span = (
            f"{row.baseline:.3g} to {row.candidate:.3g}",
            f"{row.low:+.2g} to {row.high:+.2g}",
        )
    text = f"{row.evaluator}: {'no clear change' if row.verdict == 'unclear' else row.verdict}"
    text += f", from {sides} on {counted(row.n, 'case')} ({row.up:,} up, {row.down:,} down)"
    if np.isfinite(row.low):
        text += f"; the true change is likely {span}"
    if row.verdict == "unclear" and row.p_alone < LEVEL:
        text += "; alone it would count, but among several evaluators it may be luck"
    if left_out := row.only_baseline + row.only_candidate:
        text += f"; left out, as scored on one side only: {counted(left_out, 'case')}"
    return text + "."
