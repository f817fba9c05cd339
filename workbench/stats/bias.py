"""Tests for a judge's faults. Each gives a figure, its interval and a p-value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, ndtr

from workbench.stats.intervals import Z, wilson


class Tested(NamedTuple):
    n: int = 0
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan


def more_often_than(hits: np.ndarray, tolerance: float) -> Tested:
    """The share of hits, with the exact binomial test that it is above `tolerance`."""
    return _share(hits, float(bdtrc(hits.sum() - 1, len(hits), tolerance)))


def more_often_than_control(hits: np.ndarray, control: np.ndarray, among: np.ndarray) -> Tested:
    """The share of hits `among` some items, with McNemar's one-sided test against `control`."""
    more, fewer = int((hits & ~control).sum()), int((control & ~hits).sum())
    return _share(hits[among], float(bdtrc(more - 1, more + fewer, 0.5)))


def _share(hits: np.ndarray, p: float) -> Tested:
    if not len(hits):
        return Tested()
    return Tested(len(hits), float(hits.mean()), *wilson(hits.sum(), len(hits)), p)


def leniency(score: np.ndarray, human: np.ndarray, inside: np.ndarray) -> Tested:
    """How much higher a judge's `score` (0 to 1) is `inside` a group, for the same human label.

    Holding the label fixed matters: a judge that errs at random passes more bad replies wherever
    more are bad. The two-sided test is Cochran, Mantel and Haenszel's.
    """
    weights, gaps, spreads = [], [], []
    n, variance = 0, 0.0
    for label in np.unique(human):
        same = human == label
        parts = score[same & inside], score[same & ~inside]
        if all(map(len, parts)):
            weights.append(len(parts[0]) * len(parts[1]) / same.sum())
            gaps.append(parts[0].mean() - parts[1].mean())
            # An imagined pass and fail on each side keep the interval open, as in Agresti-Caffo.
            spreads.append(sum(np.append(part, [0, 1]).var() / (len(part) + 2) for part in parts))
            variance += weights[-1] * score[same].var(ddof=1)
            n += same.sum()
    if not weights:
        return Tested()
    share, excess = np.divide(weights, sum(weights)), np.dot(weights, gaps)
    gap, half = share @ gaps, Z * np.sqrt(share**2 @ spreads)
    p = 1.0
    if variance:
        step = np.diff(np.unique(score)).min()
        p = min(1.0, 2 * float(ndtr((step / 2 - abs(excess)) / np.sqrt(variance))))
    return Tested(int(n), gap, max(gap - half, -1), min(gap + half, 1), p)
