"""The sign-flip test: if two sides are alike, each case is as likely to go up as down."""

from __future__ import annotations

import numpy as np
from scipy.special import bdtr, ndtr

_MAX_COUNTED = 300
# Divisible by 1 to 8, so that differences between ratings or between repeats lose nothing.
_GRID = 840


def sign_flip_p(differences: np.ndarray) -> float:
    """The two-sided p-value. On differences of one size, it is McNemar's exact test.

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
