"""Did it get better? Two sides' scores, compared case by case."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from workbench.errors import one_or_more
from workbench.records import Estimate
from workbench.stats.intervals import Clusters, Z
from workbench.stats.panels import by_evaluator, numbers, require
from workbench.stats.sequential import FEWEST_WITH_NO_LIMIT, Looks, anytime_change, widened, z_at
from workbench.stats.significance import LEVEL, holm, sign_flip_p
from workbench.text.wording import counted, percent

FEWEST_CHANGES = 6
"""Five changes all go the same way by luck more than once in twenty times."""

_Cells = dict[str, Any]
"""Some of the cells of a row of `Paired.table`, by column."""
_WANTED = r"^(evaluator|case_id|cluster|(sample_)?weight|(passed|value)(_low|_high)?)$"
_COLUMNS = [
    *("evaluator", "n", "baseline", "candidate", "diff", "low", "high", "p", "verdict"),
    *("p_alone", "up", "down", "only_baseline", "only_candidate", "pass_fail"),
    *("clusters", "unscored", "worst", "regressed"),
]


class Paired(NamedTuple):
    table: pd.DataFrame
    """One row an evaluator. `p` allows for their number, and `p_alone` does not.

    `worst` is `diff` if every unscored row went against the candidate, and `regressed` tells
    whether it would then be clearly worse.
    """
    changed: pd.DataFrame
    """`evaluator case_id baseline candidate diff`, for each case whose mean score moved."""

    @property
    def sentences(self) -> list[str]:
        return [sentence(row) for row in self.table.itertuples()]


class _Sides(NamedTuple):
    """One evaluator's rows. Each array has an entry a row."""

    is_candidate: np.ndarray
    case: np.ndarray
    weight: np.ndarray
    cluster_of: np.ndarray
    """By case."""
    pass_fail: bool
    is_share: bool
    looks: Looks | None
    span: float | None
    """The most that a case can change, if that is known."""

    def case_means(self, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Repeats, weight and mean score, each with a row a side and a column a case."""
        scored, cases = ~np.isnan(score), len(self.cluster_of)
        cell, weight = (self.is_candidate * cases + self.case)[scored], self.weight[scored]
        repeats, total, amount = (
            np.bincount(cell, w, 2 * cases).reshape(2, cases)
            for w in (None, weight, weight * score[scored])
        )
        with np.errstate(invalid="ignore"):
            return repeats, total, amount / total

    def difference(self, repeats: np.ndarray, total: np.ndarray, means: np.ndarray) -> _Cells:
        both = (total > 0).all(axis=0)
        repeats, total, means = (each.compress(both, 1) for each in (repeats, total, means))
        if not both.any():
            return {}
        even = bool((repeats[0] == repeats[1]).all())
        return _difference(self, means, total / repeats, self.cluster_of[both], even)

    def at_end(self, low: np.ndarray, high: np.ndarray, sign: int) -> _Cells:
        """The difference if the unscored rows make it as high (1) or as low (-1) as they can."""
        score = np.where(self.is_candidate == (sign > 0), high, low)
        if np.isinf(score).any():
            end = sign * np.inf
            return {"diff": end, "low": end, "high": end, "p_alone": 0.0, "p": 0.0}
        return self.difference(*self.case_means(score))


def paired(
    baseline: pd.DataFrame,
    candidate: pd.DataFrame,
    lower_is_better: Collection[str] = (),
    by_labels: Mapping[str, _Cells] | None = None,
    looks: Looks | None = None,
    details: Collection[str] = (),
    shares: Collection[str] = (),
) -> Paired:
    """Compare two frames of `evaluator case_id`, with `passed` or `value` and perhaps `weight`.

    A case's repeats are averaged, and the cases of a `cluster` count as one. A row with no score
    may have ends, such as `passed_low` and `passed_high`: then a verdict must hold for both. The
    interval leaves out zero only where the verdict is `better` or `worse`.

    `lower_is_better` names evaluators whose `value` is a cost, such as an error rate. `by_labels`
    has a `corrected_difference` for those that people's labels decide. `looks` is given if the
    scores had a say in where the run stopped. `details` decide nothing, so the others are not
    corrected for them. `shares` lie from 0 to 1.
    """
    for frame in baseline, candidate:
        require(frame, "The scores", ["evaluator", "case_id"])
    sides = [frame.filter(regex=_WANTED) for frame in (baseline, candidate)]
    scores = pd.concat([side for side in sides if len(side)] or sides[:1], ignore_index=True)
    case, ids = pd.factorize(scores["case_id"], use_na_sentinel=False)
    cluster_of = np.arange(len(ids))
    if "cluster" in scores:
        cluster_of[case] = scores["cluster"]
    weight, stands_for = numbers(scores, "weight", 1.0), numbers(scores, "sample_weight", 1.0)

    results, changed = [], []
    for name, rows, score, pass_fail in by_evaluator(scores):
        weights = stands_for[rows] * (1 if pass_fail else weight[rows])
        span = 1.0 if pass_fail else looks.spans.get(name) if looks else None
        kind = pass_fail, name in shares, looks, span
        own = _Sides(rows >= len(baseline), case[rows], weights, cluster_of, *kind)
        repeats, total, means = own.case_means(score)
        both = (total > 0).all(axis=0)
        old, new = means.compress(both, 1)
        moved = ~np.isclose(old, new, rtol=1e-12, atol=0)
        only = (total > 0).sum(axis=1) - both.sum()
        row = {"evaluator": name, "n": both.sum(), "pass_fail": pass_fail}
        row |= {"up": (new > old)[moved].sum(), "down": (new < old)[moved].sum()}
        row |= {"only_baseline": only[0], "only_candidate": only[1]}
        row |= {"clusters": np.count_nonzero(np.bincount(cluster_of[both]))}

        lowest = highest = found = own.difference(repeats, total, means)
        column = "passed" if pass_fail else "value"
        low, high = (
            scores[f"{column}_{end}"].to_numpy()[rows] if f"{column}_{end}" in scores else score
            for end in ("low", "high")
        )
        if unscored := np.count_nonzero(low < high):
            lowest, highest = own.at_end(low, high, -1), own.at_end(low, high, 1)
        is_cost = name in one_or_more(lower_is_better) and not pass_fail
        row |= _over_range(found, lowest, highest, is_cost) | {"unscored": unscored}
        if people := (by_labels or {}).get(name):
            row |= _with_labels(row, people)
        results.append(row)
        flipped = {"case_id": ids[both][moved], "baseline": old[moved]}
        changed.append(pd.DataFrame({"evaluator": name, **flipped, "candidate": new[moved]}))

    empty = pd.DataFrame(columns=["evaluator", "case_id", "baseline", "candidate"])
    flips = pd.concat([part for part in changed if len(part)] or [empty], ignore_index=True)
    flips["diff"] = flips["candidate"] - flips["baseline"]
    table = pd.DataFrame(results, columns=[*_COLUMNS, "gain", "p_worse"])
    return Paired(_decide(table, looks, details), flips)


def _over_range(found: _Cells, lowest: _Cells, highest: _Cells, is_cost: bool) -> _Cells:
    """`found`, with an interval and a test that hold from the lowest reading to the highest."""
    if not (lowest and highest):
        return found
    sign, worst = (-1, highest) if is_cost else (1, lowest)
    nearest = None  # The reading nearest to zero, where both lie on one side of it.
    if lowest["diff"] > 0:
        nearest = lowest
    elif highest["diff"] < 0:
        nearest = highest
    p = nearest["p_alone"] if nearest else 1.0
    could_count = not (np.isnan(lowest["p"]) and np.isnan(highest["p"]))
    low, high = lowest["low"], highest["high"]
    if lowest["diff"] < highest["diff"]:
        low, high = np.fmin(low, lowest["diff"]), np.fmax(high, highest["diff"])
    return found | {
        "low": low,
        "high": high,
        "p_alone": p,
        "p": p if could_count else np.nan,
        "gain": sign * (nearest or lowest)["diff"],
        "worst": worst["diff"],
        "p_worse": worst["p_alone"] if sign * worst["diff"] < 0 else 1.0,
    }


def corrected_difference(
    old: Estimate, new: Estimate, covariance: float, worst: float
) -> dict[str, float]:
    """The change between two corrected rates, by Newcombe's rule for joining their intervals."""
    spread = (old.high - old.low) * (new.high - new.low) / (2 * Z) ** 2
    together = float(np.clip(covariance / spread, -1, 0.8))

    def reach(one: float, other: float) -> float:
        return float(np.sqrt(one**2 + other**2 - 2 * together * one * other))

    diff = new.value - old.value
    below = reach(new.value - new.low, old.high - old.value)
    above = reach(new.high - new.value, old.value - old.low)
    p = 2 * float(ndtr(-Z * abs(diff) / max(below if diff > 0 else above, 1e-12)))
    found = {"baseline": old.value, "candidate": new.value, "diff": diff, "worst": worst}
    return found | {"low": diff - below, "high": diff + above, "p_alone": p, "p": p}


def _with_labels(row: _Cells, people: _Cells) -> _Cells:
    """Use the labels' figures. A fall that the evaluator saw stands, unless labels show none."""
    by_evaluator = row.get("p_worse", 1.0) if people["worst"] < 0 else 1.0
    by_people = people["p"] if people["diff"] < 0 else 1.0
    return people | {"gain": people["diff"], "p_worse": min(by_evaluator, by_people)}


def _difference(
    own: _Sides, means: np.ndarray, weights: np.ndarray, cluster: np.ndarray, even: bool
) -> _Cells:
    """Compare two rows of case means, each weighted by its row of `weights`."""
    share = weights / weights.sum(axis=1, keepdims=True)
    pooled = np.average(means, axis=1, weights=weights)
    weight = share.mean(axis=0)
    # Each case's part in the difference: just its own change, where both sides weigh it alike.
    change = means[1] - means[0]
    change += (share[1] - share[0]) / weight * (means - pooled[:, None]).mean(axis=0)
    change[np.abs(change) <= 1e-12 * np.abs(means).max(axis=0)] = 0
    diff = float(weight @ change)
    if (sizes := np.bincount(cluster)).max() > 1:
        amount, weight = (np.bincount(cluster, w)[sizes > 0] for w in (weight * change, weight))
        change = np.where(np.abs(amount) > 1e-12 * weight * np.abs(means).max(), amount, 0) / weight
    sides = {"baseline": pooled[0], "candidate": pooled[1], "diff": diff}
    looks = own.looks
    if looks and looks.is_early:
        weight = weight * weights.sum(axis=1).mean()
        span = own.span or np.ptp([0, means.min(), means.max()]) or 1.0
        stake = weight / max(looks.heaviest, weight.max())
        low, high, p = anytime_change(change, stake, span, looks.level)
        if not own.span and len(change) < FEWEST_WITH_NO_LIMIT:
            low, high, p = np.nan, np.nan, 1.0
        p = min(1.0, p * LEVEL / looks.level)
        return sides | {"low": low, "high": high, "p_alone": p, "p": p}

    low, high = (_rate_bounds if own.pass_fail else _mean_bounds)(change, weight)
    if own.is_share and not own.pass_fail:  # It can vary no more than a verdict can.
        least, most = _rate_bounds(change, weight)
        low, high = np.maximum(low, least), np.minimum(high, most)
    level, z = (looks.level, z_at(looks.level)) if looks else (LEVEL, Z)
    if looks:
        limit = own.span or np.inf
        low, high = np.clip(widened(diff, low, high, level)[1:], -limit, limit)
    p = sign_flip_p(weight * change)
    # The test takes changes to be symmetric, which they are not if the sides differ in repeats,
    # and it can't see a rare change the other way. In both events the interval has the last word.
    if diff and (low <= 0 <= high if even else np.isfinite(low)) and (p < level or not even):
        reach = diff - low if diff > 0 else high - diff
        p = max(p, 2 * float(ndtr(-z * abs(diff) / reach)))
    p = min(1.0, p * LEVEL / level)
    could_count = np.count_nonzero(change) >= FEWEST_CHANGES
    return sides | {"low": low, "high": high, "p_alone": p, "p": p if could_count else np.nan}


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


def _decide(table: pd.DataFrame, looks: Looks | None, details: Collection[str]) -> pd.DataFrame:
    # Means that agree to the last digit are one test, as two error rates may be.
    figures = table[["baseline", "candidate", "up", "down", "p", "p_worse"]]
    rows = zip(figures.itertuples(index=False), table["pass_fail"], strict=True)
    test = pd.factorize(
        pd.Series([at if rate else str(row) for at, (row, rate) in enumerate(rows)])
    )[0]
    family = np.unique(test[~table["evaluator"].isin(details)])

    def adjusted(p: pd.Series) -> np.ndarray:
        """Early on, each of the run's evaluators could have stopped it, compared here or not."""
        if looks and looks.is_early:
            return np.minimum(p.to_numpy(float) * looks.evaluators, 1)
        own = p.to_numpy(float)[np.unique(test, return_index=True)[1]]
        found = np.minimum(own * max(np.isfinite(own[family]).sum(), 1), 1)
        found[family] = holm(own[family])
        return found[test]

    # An evaluator on which too few cases changed can raise no false alarm, so it costs the rest
    # nothing (after Tarone).
    tested = table["p"].notna()
    table["p"] = table["p_alone"].mask(tested, adjusted(table["p"]))
    clear = table["p"] < LEVEL
    table["verdict"] = np.where(clear, np.where(table["gain"] > 0, "better", "worse"), "unclear")
    table["low"] = table["low"].where(clear, table["low"].clip(upper=0))
    table["high"] = table["high"].where(clear, table["high"].clip(lower=0))
    at_worst = adjusted(table["p_worse"].where(tested)) < LEVEL
    table["regressed"] = at_worst | (table["verdict"] == "worse")
    return table[_COLUMNS]


def sentence(row: Any, verdicts: Mapping[str, str] | None = None) -> str:
    """A row of `Paired.table` in words. `verdicts` has other words for "better" and the like."""
    words = {"unclear": "no clear change", **(verdicts or {})}
    if not row.n:
        return f"{row.evaluator}: no case was scored on both sides."
    if row.pass_fail:
        sides = f"{percent(row.baseline)} to {percent(row.candidate)}"
        span = f"{100 * row.low:+.1f} to {100 * row.high:+.1f} points"
    else:
        sides, span = (
            f"{row.baseline:.3g} to {row.candidate:.3g}",
            " to ".join(f"{Decimal(f'{end:.2g}'):+f}" for end in (row.low, row.high)),
        )
    text = f"{row.evaluator}: {words.get(row.verdict, row.verdict)}"
    by_people = getattr(row, "basis", None) == "labels"
    text += f", from {sides}"
    if by_people:
        text += " as corrected by labels,"
    text += f" on {counted(row.n, 'case')}"
    if row.clusters < row.n:
        text += f" in {counted(row.clusters, 'cluster')}"
    if not by_people:  # These counts are the evaluator's, and may point the other way.
        text += f" ({row.up:,} up, {row.down:,} down)"
    if np.isfinite([row.low, row.high]).all():
        text += f"; the true change is likely {span}"
    if row.unscored:
        text += f"; that allows for {counted(row.unscored, 'row')} with no score"
    if row.verdict == "unclear" and row.regressed:
        text += f"; it {words.get('may be worse', 'may be worse')}"
    elif row.verdict == "unclear" and row.p_alone < LEVEL:
        text += "; alone it would count, but among several evaluators it may be luck"
    if not row.unscored and (left_out := row.only_baseline + row.only_candidate):
        text += f"; left out, as scored on one side only: {counted(left_out, 'case')}"
    return text + "."
