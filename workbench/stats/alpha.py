"""Agreement among any number of raters: Krippendorff's alpha, and Fleiss' kappa."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, hstack

from workbench.records import Estimate
from workbench.stats.panels import tally
from workbench.stats.resampling import estimate, imagined_pairs
from workbench.stats.scales import Scale


def alpha(
    item: np.ndarray, code: np.ndarray, scale: Scale, cluster: np.ndarray | None = None
) -> Estimate:
    """Krippendorff's alpha. Every item has two labels or more, and two classes or more occur.

    `cluster` has an entry for each item's number.
    """
    code, distance = scale.distances(code, by_rank=scale.level == "ordinal")
    items, item = np.unique(item, return_inverse=True)
    cluster = None if cluster is None else cluster[items]

    def figures(item: np.ndarray, code: np.ndarray) -> csr_array:
        """Each item's disagreement, and then its votes for each class."""
        votes = tally(item, code, (item.max() + 1, len(distance)))
        within = _distance_within(votes, distance) / (votes.sum(axis=1) - 1)
        return csr_array(hstack([csr_array(within[:, None]), votes]))

    def coefficient(totals: np.ndarray) -> np.ndarray:
        votes = totals[:, 1:]
        by_chance = (votes @ distance * votes).sum(axis=1) / (votes.sum(axis=1) - 1)
        return 1 - totals[:, 0] / by_chance

    first, second = imagined_pairs(len(distance))
    imagined = figures(np.tile(np.arange(len(first)), 2), np.concatenate([first, second]))
    return estimate(coefficient, figures(item, code), imagined, first == second, cluster)


def pair_agreement(votes: csr_array) -> float:
    """The share of all pairs of labels on one item that are the same."""
    raters = votes.sum(axis=1)
    return float(votes.data @ (votes.data - 1) / (raters @ (raters - 1)))


def fleiss_kappa(votes: csr_array) -> float:
    """Fleiss' kappa, pooled over pairs, so that items may differ in their number of raters."""
    by_chance = np.sum((votes.sum(axis=0) / votes.sum()) ** 2)
    return float((pair_agreement(votes) - by_chance) / (1 - by_chance))


def _distance_within(votes: csr_array, distance: np.ndarray) -> np.ndarray:
    """The distances between each item's labels, summed. Worked in slices, to bound the memory."""
    step = 2_000_000 // len(distance)
    slices = (votes[start : start + step] for start in range(0, votes.shape[0], step))
    return np.concatenate([part.multiply(part @ distance).sum(axis=1) for part in slices])
