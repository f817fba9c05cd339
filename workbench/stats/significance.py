"""The sign-flip test, and corrections for testing several things at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, ndtr

LEVEL = 0.05
_MAX_COUNTED = 300
# Divisible by 1 to 8, so that differences between ratings or between repeats lose nothing.
_GRID = 840


def holm(p: ArrayLike) -> np.ndarray:
    """Holm's adjusted p-values. A NaN is no test, and stays NaN."""
    adjusted = np.array(p, float)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def discoveries(p: ArrayLike) -> int:
    """How many tests Benjamini and Yekutieli's procedure rejects."""
    ordered = np.sort(p)
    rank = np.arange(1, len(ordered) + 1)
    return int(rank[ordered <= rank / len(rank) * LEVEL / np.sum(1 / rank)].max(initial=0))


def sign_flip_p(differences: np.ndarray) -> float:
    """The two-sided p-value of the sign-flip test: is a case as likely to go up as down?

    On differences of one size, it is McNemar's exact test.
    Other differences are counted exactly up to 300 of them, with their sizes rounded to a fine
    grid. Rounding looks at no sign, so the test keeps its level.
    """
    changed = differences[differences != 0]
    n, up, sizes = len(changed), changed > 0, np.abs(changed)
    if not n:
        return 1.0
    steps = np.maximum(np.round(sizes / sizes.max() * _GRID), 1).astype(np.int64)
    unit = np.gcd.reduce(steps)
    steps //= unit
    smaller = int(min(steps[up].sum(), steps[~up].sum()))
    if steps.max() == 1:
        tail = bdtr(smaller, n, 0.5)
    elif n <= _MAX_COUNTED:
        chance = np.zeros(smaller + 1)  # Of each total up to the one seen.
        chance[0] = 1
        for step in steps:
            chance[step:] += chance[:-step]
        tail = chance.sum() / 2.0**n
    else:
        continuity = unit / _GRID * sizes.max() if unit > 1 else 0
        tail = ndtr((continuity - abs(changed.sum())) / np.sqrt(sizes @ sizes))
    return min(1.0, 2 * float(tail))
