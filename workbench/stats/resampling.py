"""The interval that alpha and kappa share: a Bayesian bootstrap over items, with imagined ones.

A plain bootstrap collapses where raters always agree. A few imagined items, on which two raters
do and do not agree, keep the interval open: as wide as the number of real items warrants.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from workbench.records import Estimate

MIN_ITEMS = 10
"""With fewer items than this, no coefficient is given."""

_DRAWS = 2000
_MAX_KINDS = 1000
# How many imagined items agree and disagree, for the lower bound and for the upper.
_IMAGINED = ((0.8, 1.0), (1.2, 0.2))


def imagined_pairs(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Two raters' labels on the imagined items: every pairing of up to five classes."""
    classes = np.linspace(0, n_classes - 1, min(n_classes, 5)).round().astype(int)
    return np.repeat(classes, len(classes)), np.tile(classes, len(classes))


def estimate(
    coefficient: Callable[[np.ndarray], np.ndarray],
    real: Any,
    imagined: Any,
    agree: np.ndarray,
    cluster: np.ndarray | None = None,
) -> Estimate:
    """`coefficient` of the real items' totals, with its interval.

    `real` and `imagined` are sparse, with a row of additive figures for each item. `coefficient`
    takes one row of totals a draw. `agree` tells which imagined items are agreements. The items of
    a `cluster` are drawn as one.
    """
    if cluster is not None:
        _, unit, members = np.unique(cluster, return_inverse=True, return_counts=True)
        if members.max() > 1:
            real = csr_array((np.ones(len(unit)), (unit, np.arange(len(unit))))) @ real
            imagined = imagined * members[unit].mean()
    random = np.random.default_rng(0)
    n = real.shape[0]
    value = float(coefficient(np.asarray(real.sum(axis=0), float).reshape(1, -1))[0])
    # Items that are alike are drawn as one. Sorted so, the order of the rows changes nothing.
    fingerprint = real @ random.random(real.shape[1])
    _, first, sizes = np.unique(fingerprint, return_index=True, return_counts=True)
    kinds = real[first]
    if len(sizes) > _MAX_KINDS:  # Random blocks of items vary as much as the items do.
        blocks = random.integers(_MAX_KINDS, size=n), np.argsort(fingerprint)
        kinds = csr_array((np.ones(n), blocks), shape=(_MAX_KINDS, n)) @ real
        sizes = np.ones(_MAX_KINDS, int)
    weights = random.standard_gamma(sizes, (_DRAWS, len(sizes)))
    figures = vstack([kinds, imagined]).toarray()
    totals = weights @ figures[: len(sizes)]

    bounds = []
    for (agreeing, differing), tail in zip(_IMAGINED, (0.025, 0.975), strict=True):
        mass = np.where(agree, agreeing / agree.sum(), differing / (~agree).sum())
        added = random.standard_gamma(mass, (_DRAWS, len(mass))) @ figures[len(sizes) :]
        bounds.append(float(np.quantile(coefficient(totals + added), tail)))
    return Estimate(value, min(max(bounds[0], -1.0), value), max(bounds[1], value))
