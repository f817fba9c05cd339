"""95% intervals for rates and means, for many groups at once.

`group` and `cluster` hold one integer code a row, from 0. A cluster is a unit of evidence,
such as a case with its repeats. Its rows are not independent, so they count for less.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Z = 1.959963984540054
"""The normal distribution's 97.5th percentile."""

Figures = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A value, its lower bound and its upper bound, each with one entry a group."""


class Range(NamedTuple):
    """A figure of the scored rows, with an interval that holds however the others would fall."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    least: np.ndarray
    """The figure if every unscored row is at its lowest."""
    most: np.ndarray

    def worst_and_best(self, lower_is_better: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        worst, best = np.where(lower_is_better, [self.most, self.least], [self.least, self.most])
        return worst, best


def between(
    estimate: Callable[[np.ndarray], Figures],
    group: np.ndarray,
    scores: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
) -> Range:
    """`estimate` of the rows' scores, and of the lowest and the highest that they could be.

    An end is infinite in a group that has an unscored row with no limit on that side.
    """
    found = estimate(scores)

    def end(filled: np.ndarray, side: int, unlimited: float) -> np.ndarray:
        if np.array_equal(filled, scores, equal_nan=True):
            return np.array([found[0], found[side]])
        figures = estimate(filled)
        is_open = np.bincount(group, np.isinf(filled), len(found[0])) > 0
        return np.where(is_open, unlimited, [figures[0], figures[side]])

    (least, low), (most, high) = end(lowest, 1, -np.inf), end(highest, 2, np.inf)
    # Rows that are all alike give no bound, but the unscored ones still give a range.
    bounds = np.where(np.isnan([low, high]) & (least < most), [least, most], [low, high])
    return Range(found[0], bounds[0], bounds[1], least, most)


@np.errstate(divide="ignore", invalid="ignore")
def wilson(passed: ArrayLike, n: ArrayLike) -> tuple[Any, Any]:
    """Wilson's interval for `passed` out of `n`, on scalars or arrays. NaN where `n` is 0."""
    k, total = np.asarray(passed, float), np.asarray(n, float)
    half = Z * np.sqrt(k * (total - k) / total + Z**2 / 4)
    low, high = ((k + Z**2 / 2 + side) / (total + Z**2) for side in (-half, half))
    # Rounding must not leave 0% or 100% just outside its own interval.
    low = np.where((k == 0) & (total > 0), 0.0, low)
    high = np.where((k == total) & (total > 0), 1.0, high)
    return low[()], high[()]


def rates(
    group: ArrayLike,
    cluster: ArrayLike,
    passed: ArrayLike,
    n_groups: int,
    weight: ArrayLike | None = None,
) -> Figures:
    """Each group's pass rate, with Wilson's interval on its effective number of rows.

    `weight` is the inverse of a row's chance of being sampled.
    """
    clusters = Clusters(group, cluster, passed, weight, n_groups)
    rate, n = np.clip(clusters.mean, 0, 1), clusters.effective_rows()
    return (rate, *wilson(rate * n, n))


def means(
    group: ArrayLike,
    cluster: ArrayLike,
    value: ArrayLike,
    weight: ArrayLike | None,
    n_groups: int,
) -> Figures:
    """Each group's weighted mean, with a jackknife t interval stretched towards any long tail.

    The bounds are NaN for one case, or cases that are all alike: they show nothing of the spread.
    Where no value is negative, neither is the lower bound.
    """
    clusters = Clusters(group, cluster, value, weight, n_groups)
    low, high = clusters.mean_bounds()
    signed = np.bincount(clusters.row_group, np.asarray(value, float) < 0, n_groups) > 0
    return clusters.mean, np.where(signed, low, np.maximum(low, 0)), high


@np.errstate(divide="ignore", invalid="ignore")
def error_rate_means(
    group: ArrayLike,
    cluster: ArrayLike,
    value: ArrayLike,
    weight: ArrayLike | None,
    n_groups: int,
) -> Figures:
    """`means` of rates that end at 1, or else at the highest in their group.

    The upper bound allows for clusters that are all wrong, and too rare to have turned up. Rates
    vary most if each cluster is all right or all wrong, so it is at most Wilson's for such
    clusters. Those that are all alike show no spread, and get both of Wilson's bounds.
    """
    clusters = Clusters(group, cluster, value, weight, n_groups)
    low, high = clusters.mean_bounds()
    top = np.ones(n_groups)
    np.fmax.at(top, clusters.row_group, np.asarray(value, float))
    n = clusters.total**2 / clusters.sum(clusters.weight**2)
    unseen = (top - clusters.mean) * wilson(0 * n, n)[1]
    high = clusters.mean + np.hypot(high - clusters.mean, unseen)
    least, most = top * np.array(wilson(n * np.minimum(clusters.mean / top, 1), n))
    return clusters.mean, np.where(np.isnan(low), least, np.maximum(low, 0)), np.fmin(high, most)


class Clusters:
    """Rows added up within each group's clusters. Rows with no value or no weight are left out."""

    @np.errstate(divide="ignore", invalid="ignore")
    def __init__(
        self,
        group: ArrayLike,
        cluster: ArrayLike,
        value: ArrayLike,
        weight: ArrayLike | None,
        n_groups: int,
    ) -> None:
        self.n_groups = n_groups
        self.row_group = np.asarray(group, np.int64)
        cases, values = np.asarray(cluster, np.int64), np.asarray(value, float)
        weights = np.ones(len(values)) if weight is None else np.asarray(weight, float)
        counted = np.isfinite(values) & (weights > 0)
        if not counted.all():
            values, weights = np.where(counted, values, 0), np.where(counted, weights, 0)

        width = int(cases.max(initial=0)) + 1
        cell = self.row_group * width + cases
        keys = None
        if n_groups * width > 4 * len(cell):  # Mostly empty cells: number those in use.
            keys, cell = np.unique(cell, return_inverse=True)
        cell_weight = np.bincount(cell, weights)
        used = np.flatnonzero(cell_weight)

        self.group = (used if keys is None else keys[used]) // width
        self.weight = cell_weight[used]
        amount = np.bincount(cell, weights * values)[used]
        self.count = np.bincount(self.group, minlength=n_groups)
        self.total = self.sum(self.weight)
        self.mean = self.sum(amount) / self.total
        self.residual = amount - self.mean[self.group] * self.weight
        self.row_squares = np.bincount(self.row_group, weights**2, n_groups)
        self._rows = cell, used, values, weights, amount

    def sum(self, per_cluster: np.ndarray) -> np.ndarray:
        return np.bincount(self.group, per_cluster, self.n_groups)

    @np.errstate(divide="ignore", invalid="ignore")
    def effective_rows(self) -> np.ndarray:
        """How many independent rows would tell as much about a rate as these do."""
        squares = self.sum(self.weight**2)
        fewest = self.total**2 / squares  # If a case's repeats always agreed.
        most = self.total**2 / self.row_squares  # If they were independent.
        # One imagined case of full spread keeps a few alike cases from passing for independent.
        imagined = squares / self.count
        possible, seen = self.mean * (1 - self.mean) * squares, self.sum(self.residual**2)
        seen = np.fmax(seen, self._expected_spread())
        return np.minimum(fewest * (possible + imagined) / (seen + imagined), most)

    def _expected_spread(self) -> np.ndarray | float:
        """The squared residuals that follow from how alike a cluster's rows are.

        Those that were seen are too small whenever the largest clusters happen to be typical.
        """
        cell, used, values, weights, amount = self._rows
        if len(used) == np.count_nonzero(weights):
            return 0.0
        squares = np.bincount(self.row_group, weights * values**2, self.n_groups)
        variance = squares / self.total - self.mean**2
        within = squares - self.sum(amount**2 / self.weight)
        freedom = self.total - self.sum(np.bincount(cell, weights**2)[used] / self.weight)
        alike = 1 - within / (variance * freedom)
        return variance * ((1 - alike) * self.row_squares + alike * self.sum(self.weight**2))

    @np.errstate(divide="ignore", invalid="ignore")
    def mean_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import stdtrit  # Slow to import, and pass rates do without it.

        n = self.count
        # How far the mean moves when each case is left out.
        influence = self.residual / (self.total[self.group] - self.weight)
        spread = self.sum(influence * influence)
        error = np.sqrt(spread * (n - 1) / n)
        error[(n < 2) | (error <= 1e-12 * np.abs(self.mean))] = np.nan
        t = stdtrit(n - 1, 0.975)
        # The Cornish-Fisher term, enlarged: a small sample shows little of its population's skew.
        skew = self.sum(influence * influence * influence) / spread**1.5
        stretch = skew * (2 * t**2 + 1) / 6 * (1.5 + 10 / n)
        below, above = t + np.maximum(-stretch, 0), t + np.maximum(stretch, 0)
        return self.mean - error * below, self.mean + error * above
