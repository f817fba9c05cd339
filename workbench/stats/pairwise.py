"""Pairs that were judged in both orders.

A verdict is a credit to the candidate: 1 if it won, 0.5 for a tie and 0 if it lost.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from workbench.stats.intervals import Clusters, Figures, Z


class BothOrders(NamedTuple):
    """Each is a figure for one pair, whose mean is the figure for all."""

    win_rate: Any
    """The credit, if both orders gave the same. Otherwise the pair is a tie."""
    consistent: Any
    picks_first: Any
    """The credit that went to whichever reply was shown first. Without bias its mean is 0.5."""


def both_orders(shown_first: Any, shown_second: Any) -> BothOrders:
    """From the candidate's credit in each place, as numbers or as arrays."""
    same = (shown_first == shown_second) * 1.0
    return BothOrders(0.5 + same * (shown_first - 0.5), same, (shown_first + 1 - shown_second) / 2)


@np.errstate(divide="ignore", invalid="ignore")
def shares(
    group: ArrayLike, cluster: ArrayLike, credit: ArrayLike, weight: ArrayLike | None, n_groups: int
) -> Figures:
    """Each group's mean credit, with Agresti and Coull's interval, extended to fractions.

    About two imagined wins and two losses keep it honest where all pairs went the same way.
    """
    cases = Clusters(group, cluster, credit, weight, n_groups)
    mean, n = cases.mean, cases.total**2 / cases.sum(cases.weight**2)
    spread = n * cases.sum(cases.residual**2) / cases.total**2
    size, imagined = n + Z**2, Z**2 / 2
    centre = (n * mean + imagined) / size
    half = Z * np.sqrt(((n * (spread + mean**2) + imagined) / size - centre**2) / size)
    return mean, np.clip(centre - half, 0, mean), np.clip(centre + half, mean, 1)
