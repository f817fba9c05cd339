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
MAX_BASELINE = 56
MAX_ROWS_PER_PERIOD = 900
"""A cap on a period's effective rows: at 90%, a real day is a point off whatever its size."""
OUTAGE = 0.02
"""A period is an outage if this much more of it is unscored than is usual."""
LARGEST_STEPS = 0.15
LOST_BY_CLIPPING = 1.5
IMAGINED_CALM_STEPS = 3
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


def changes(
    rate: np.ndarray, n: np.ndarray, z: float, smallest: float, unscored: np.ndarray | None = None
) -> list[Change]:
    """Each change that was clear at `z`, by what was known then. Every period must have rows.

    `unscored` is the share of each period that has no verdict, which `rate` counts as failing. A
    change must be clear however those rows would have fallen.
    """
    if len(n) < 2:
        return []
    n = 1 / (1 / n + 1 / MAX_ROWS_PER_PERIOD)
    unscored = np.zeros(len(n)) if unscored is None else unscored
    # An outage says little of the earlier level, and would hide any change for weeks after it.
    usual = unscored <= np.quantile(unscored, 0.25) + OUTAGE
    earlier, later = (
        [np.append(0, np.cumsum(each * rows)).tolist() for each in (rate, rate + unscored, 1)]
        for rows in (n * usual, n)
    )

    def closest(first: int, since: int, after: int) -> tuple[float, float, float, float]:
        """Each side's passes and rows, with the unscored rows set to make the sides most alike."""
        old_low, old_high, n_old = (total[since] - total[first] for total in earlier)
        new_low, new_high, n_new = (total[after] - total[since] for total in later)
        if new_high * n_old < old_low * n_new:
            return old_low, n_old, new_high, n_new
        if new_low * n_old > old_high * n_new:
            return old_high, n_old, new_low, n_new
        return 0, 0, 0, 0

    def contrast(first: int, since: int, after: int) -> float:
        return z_between(*closest(first, since, after))

    steps = np.array([contrast(at - 1, at, at + 1) for at in range(1, len(n))])
    found: list[tuple[int, int, int]] = []
    level = 0
    for after in range(2, len(n) + 1):
        for since in (after - window for window in WINDOWS if after - window > level):
            first = max(level, since - MAX_BASELINE)
            if abs(seen := contrast(first, since, after)) < z:
                continue
            old, n_old, new, n_new = closest(first, since, after)
            dispersion = _overdispersion(steps[: since - 1][-MAX_BASELINE:])
            if abs(seen) < z * dispersion or abs(new / n_new - old / n_old) < smallest:
                continue
            level = max(range(first + 1, after), key=lambda at: contrast(first, at, after) * seen)
            found.append((first, level, after - 1))
            break
    ends = [*(since for _, since, _ in found[1:]), len(n)]
    return [Change(*each, end) for each, end in zip(found, ends, strict=False)]


def _overdispersion(steps: np.ndarray) -> float:
    """How many times further than sampling explains a rate moves from one period to the next.

    Real days differ, as weekends do from weekdays. The largest steps may be true changes, so they
    count only as much as the next largest, and the sum is scaled up to allow for that.
    """
    squares = np.sort(steps**2)
    if (kept := len(squares) - max(2, round(LARGEST_STEPS * len(squares)))) < 1:
        return 1.0
    total = LOST_BY_CLIPPING * np.minimum(squares, squares[kept - 1]).sum()
    return math.sqrt(max(1, (total + IMAGINED_CALM_STEPS) / (len(squares) + IMAGINED_CALM_STEPS)))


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
    moved: float, later: np.ndarray, gap: np.ndarray, weight: np.ndarray, cluster: np.ndarray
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
        influence = np.bincount(cluster[side], w * (own - mean)) / w.sum()
        # One imagined disagreement keeps a few labels that all agree from passing for proof.
        variance += (n * influence @ influence + 1 / n) / (n + 1)
    log_odds = (moved**2 / 2 - (means[1] - means[0]) * moved) / variance
    return None if abs(log_odds) < math.log(CLEAR_ODDS) else bool(log_odds > 0)
