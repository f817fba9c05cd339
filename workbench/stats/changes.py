"""Finding, period by period, when a rate moved, and what may account for it.

Counts are effective ones: `n` independent rows would tell as much as a period's weighted rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

WINDOWS = (1, 2, 4, 7, 14)
"""How many of the latest periods are held against those before them."""
LONGEST_BASELINE = 56
IMAGINED_CALM_PERIODS = 2
CLEAR_ODDS = 20


@dataclass(frozen=True)
class Change:
    """Periods by number. The rate stood at one level from `start`, and at another from `since`."""

    start: int
    since: int
    raised: int
    """The first period in which the change was clear."""
    end: int
    """The period after the last at the new level."""


def threshold(false_alarms: float, tests: float) -> float:
    """The z that chance passes `false_alarms` times in this many periods of all the series."""
    return -NormalDist().inv_cdf(min(false_alarms / tests / len(WINDOWS), 0.01) / 2)


def z_between(hits_a: float, n_a: float, hits_b: float, n_b: float) -> float:
    """The signed root of the likelihood-ratio statistic for two rates: above 0 if b is higher."""

    def fit(hits: float, n: float) -> float:
        return sum(k * math.log(k / n) for k in (hits, n - hits) if k > 1e-9)

    if not (n_a > 0 and n_b > 0):
        return 0.0
    gain = fit(hits_a, n_a) + fit(hits_b, n_b) - fit(hits_a + hits_b, n_a + n_b)
    return math.copysign(math.sqrt(max(2 * gain, 0)), hits_b / n_b - hits_a / n_a)


def changes(rate: np.ndarray, n: np.ndarray, z: float, smallest: float) -> list[Change]:
    """Each change that was clear at `z`, by what was known then. Every period must have rows."""
    hits, rows = (np.append(0, np.cumsum(each)).tolist() for each in (rate * n, n))
    squares = np.append(0, np.cumsum(rate * rate * n)).tolist()

    def counts(first: int, after: int) -> tuple[float, float]:
        return hits[after] - hits[first], rows[after] - rows[first]

    def contrast(first: int, since: int, after: int) -> float:
        return z_between(*counts(first, since), *counts(since, after))

    def scatter(first: int, after: int) -> tuple[float, int]:
        """Pearson's statistic among these periods, and its degrees of freedom."""
        k, total = counts(first, after)
        spread = k / total * (1 - k / total)
        excess = squares[after] - squares[first] - k * k / total
        return (excess / spread, after - first - 1) if spread > 1e-9 else (0.0, 0)

    found: list[tuple[int, int, int]] = []
    level, calm, calm_periods = 0, float(IMAGINED_CALM_PERIODS), IMAGINED_CALM_PERIODS
    for after in range(2, len(n) + 1):
        for since in (after - window for window in WINDOWS if after - window > level):
            first = max(level, since - LONGEST_BASELINE)
            if abs(seen := contrast(first, since, after)) < z:
                continue
            # Real days differ by more than sampling does, as weekends do from weekdays.
            excess, periods = scatter(first, since)
            unrest = max(1, (calm + excess) / (calm_periods + periods))
            (old, n_old), (new, n_new) = counts(first, since), counts(since, after)
            if abs(seen) < z * math.sqrt(unrest) or abs(new / n_new - old / n_old) < smallest:
                continue
            since = max(range(first + 1, after), key=lambda at: contrast(first, at, after) * seen)
            found.append((first, since, after - 1))
            excess, periods = scatter(first, since)
            level, calm, calm_periods = since, calm + excess, calm_periods + periods
            break
    ends = [*(since for _, since, _ in found[1:]), len(n)]
    return [Change(*each, end) for each, end in zip(found, ends, strict=False)]


@np.errstate(divide="ignore", invalid="ignore")
def mix_effect(
    group: np.ndarray, later: np.ndarray, value: np.ndarray, weight: np.ndarray
) -> tuple[float, int, np.ndarray]:
    """How far a mean would have moved if only the groups' shares had (after Kitagawa).

    Also the group that moved it most, and that group's share before and after. A group that is
    seen on one side only is taken to have had the same mean on the other.
    """
    size = int(group.max()) + 1
    total, amount = (
        np.bincount(later * size + group, w, 2 * size).reshape(2, size)
        for w in (weight, weight * value)
    )
    share, mean = total / total.sum(axis=1, keepdims=True), amount / total
    mean = np.nan_to_num(np.where(total[0] > 0, mean[0], mean[1]))
    parts = (share[1] - share[0]) * (mean - share[0] @ mean)
    most = int(np.argmax(parts * np.sign(parts.sum())))
    return float(parts.sum()), most, share[:, most]


def people_saw_it(
    moved: float, later: np.ndarray, gap: np.ndarray, weight: np.ndarray
) -> bool | None:
    """Did people's verdicts move with a judge's? None if the labels can't tell.

    `gap` is the judge's verdict less theirs. It stays put if they did, and takes all of the
    change, `moved`, if they did not.
    """
    if later.all() or not later.any():
        return None
    means, variance = [], 0.0
    for side in ~later, later:
        own, w = gap[side], weight[side]
        means.append(mean := np.average(own, weights=w))
        n = w.sum() ** 2 / (w @ w)
        # One imagined disagreement keeps a few labels that all agree from passing for proof.
        variance += (n * np.average((own - mean) ** 2, weights=w) + 1) / (n + 1) / n
    log_odds = (moved**2 / 2 - (means[1] - means[0]) * moved) / variance
    return None if abs(log_odds) < math.log(CLEAR_ODDS) else bool(log_odds > 0)
