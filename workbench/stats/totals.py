"""The total of an amount that is never negative, such as a cost, from a small random sample."""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from workbench.records import Estimate
from workbench.stats.intervals import means

UNSEEN_BELOW, UNSEEN_ABOVE = 3, 5
"""A sample of n misses a kind that is 3 in n of the units one time in twenty. So the interval has
room for 3 in n that cost nothing, and for 3 in n that cost over twice the most that was seen."""


def total(seen: np.ndarray, sizes: np.ndarray, unseen_sizes: np.ndarray) -> Estimate:
    """The sum over the sampled units and the rest, with a 95% prediction interval.

    `sizes` has a row for each sampled unit, and a column for each thing that is known of all the
    units and may add to the amount: the number of cases first, and then their length, say.
    """
    n, known, rest = len(seen), float(seen.sum()), len(unseen_sizes)
    if not rest:
        return Estimate(known, known, known)
    to_come = unseen_sizes.sum(axis=0)

    def predicted(used: np.ndarray) -> float:
        return float(nnls(sizes[used], seen[used])[0] @ to_come)

    units = np.arange(n)
    value = predicted(units)
    # Tukey's pseudo-values, whose spread is also that of an error in the slopes.
    pseudo = n * value - (n - 1) * np.array([predicted(np.delete(units, i)) for i in units])
    mean, low, high = (end[0] for end in means(0 * units, units, pseudo, None, 1))
    # The rest have luck of their own.
    below, above = np.nan_to_num([mean - low, high - mean]) * np.sqrt(1 + n / rest)
    fitted = sizes @ nnls(sizes, seen)[0]
    dearest = (seen / np.where(fitted > 0, fitted, np.inf)).max()
    below = np.hypot(below, value * UNSEEN_BELOW / n)
    above = np.hypot(above, value * dearest * UNSEEN_ABOVE / n)
    return Estimate(
        known + value, known + max(float(value - below), 0), known + value + float(above)
    )
