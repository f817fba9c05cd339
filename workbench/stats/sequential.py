"""Tests and intervals that stay valid however often they are looked at.

A gambler who starts with 1, and bets on fair games, reaches 1 / level with a chance of at most
`level`, however long the play goes on (Ville's inequality). So to rule out a mean, we bet cluster
by cluster that the values lie above it. The means that can't be ruled out are the interval.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from workbench.stats.intervals import Clusters, Figures, Z

EARLY_LEVEL = FINAL_LEVEL = 0.025
"""Half of the 5% goes to all the early looks together, and half to the usual test at the end."""
BETS = np.array([0.05, 0.12, 0.22, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
"""The shares of their wealth that the gamblers stake. Their mean wealth is the evidence."""
FEWEST_WITH_NO_LIMIT = 30
"""So many clusters must show the range of a number that has no known limit."""
_HALVINGS = 24


@dataclass(frozen=True)
class Looks:
    """How a comparison was watched while its cases came in."""

    is_early: bool
    """Whether it is taken before the last case."""
    pairs: int = 1
    """How many comparisons were watched together."""
    evaluators: int = 1
    heaviest: float = 1.0
    """The weight of the largest cluster, whether or not it has been reached."""
    spans: Mapping[str, float] = field(default_factory=dict)
    """By evaluator, the width of its scale, where that is known."""
    was_watched: bool = True
    """False if it is only one of several that are made together, at the end."""

    @property
    def level(self) -> float:
        """The chance of a false verdict that one comparison may take."""
        final = FINAL_LEVEL if self.was_watched else EARLY_LEVEL + FINAL_LEVEL
        return (EARLY_LEVEL if self.is_early else final) / self.pairs


def z_at(level: float) -> float:
    return NormalDist().inv_cdf(1 - level / 2)


def widened(value: ArrayLike, low: ArrayLike, high: ArrayLike, level: float) -> Figures:
    """A 95% interval, stretched to miss with the chance `level`."""
    centre, factor = np.asarray(value), z_at(level) / Z
    return centre, centre - factor * (centre - low), centre + factor * (high - centre)


def p_above(value: np.ndarray, stake: np.ndarray, mean: float) -> float:
    """The two-sided p-value for the claim that values from 0 to 1 average more than `mean`.

    `stake` is each cluster's weight, as a share of the most that a cluster can weigh.
    """
    wealth = _log_wealth(stake * (value / mean - 1), np.zeros(len(value), int), 1.0, 1)
    return float(np.exp(min(0.0, np.log(2) - wealth[0])))


def bounds(
    group: np.ndarray, value: np.ndarray, stake: np.ndarray, n_groups: int, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each group of values from 0 to 1, the means that `p_above` leaves, from either side."""
    alike, count = np.unique(np.round([group, value, stake], 9), axis=1, return_counts=True)
    # The upper bound is the lower bound of the mirrored values, so both are found at once.
    side = np.concatenate([alike[0], alike[0] + n_groups]).astype(int)
    value = np.clip(np.concatenate([alike[1], 1 - alike[1]]), 0, 1)
    stake, count = np.tile(alike[2], 2), np.tile(count, 2)
    bound = np.zeros(2 * n_groups)
    for halving in range(1, _HALVINGS + 1):
        tried = bound + 0.5**halving
        wealth = _log_wealth(stake * (value / tried[side] - 1), side, count, len(bound))
        bound = np.where(wealth > np.log(2 / level), tried, bound)
    return bound[:n_groups], 1 - bound[n_groups:]


def _log_wealth(
    payoff: np.ndarray, group: np.ndarray, count: np.ndarray | float, n_groups: int
) -> np.ndarray:
    gains = count * np.log1p(np.multiply.outer(BETS, payoff))
    cell = np.add.outer(np.arange(len(BETS)) * n_groups, group)
    each = np.bincount(cell.ravel(), gains.ravel(), len(BETS) * n_groups).reshape(-1, n_groups)
    return np.logaddexp.reduce(each) - np.log(len(BETS))


@np.errstate(divide="ignore", invalid="ignore")
def anytime_means(clusters: Clusters, ends: np.ndarray, heaviest: float, level: float) -> Figures:
    """Each group's mean, with an interval that holds wherever the run was stopped.

    `ends` has the least and the most that each group's values can be.
    """
    floor, span = ends[0], ends[1] - ends[0]
    own, most = clusters.group, np.full(clusters.n_groups, heaviest, float)
    np.maximum.at(most, own, clusters.weight)
    value = (clusters.mean[own] + clusters.residual / clusters.weight - floor[own]) / span[own]
    found = bounds(own, np.nan_to_num(value), clusters.weight / most[own], clusters.n_groups, level)
    low, high = (np.where(clusters.count > 0, floor + span * end, np.nan) for end in found)
    return clusters.mean, low, high


def anytime_change(
    change: np.ndarray, stake: np.ndarray, span: float, level: float
) -> tuple[float, float, float]:
    """The interval and the p-value of a mean change, where no cluster moves by more than `span`."""
    value = np.clip(0.5 + change / (2 * span), 0, 1)
    (low,), (high,) = bounds(np.zeros(len(value)), value, stake, 1, level)
    p = p_above(value if stake @ change > 0 else 1 - value, stake, 0.5)
    return span * (2 * low - 1), span * (2 * high - 1), p
