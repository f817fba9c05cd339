"""Corrections for asking several questions at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

LEVEL = 0.05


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
