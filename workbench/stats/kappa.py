"""How well one rater matches a reference: agreement, Cohen's kappa, TPR, TNR and the confusion."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from workbench.errors import InputError
from workbench.records import Estimate
from workbench.stats.intervals import rates
from workbench.stats.resampling import MIN_ITEMS, estimate, imagined_pairs
from workbench.stats.scales import Scale, read_labels
from workbench.text.verdicts import pass_or_fail
from workbench.text.wording import UNKNOWN, counted, percent

_STRENGTHS = ((0.8, "very good"), (0.6, "good"), (0.4, "moderate"), (-np.inf, "weak"))


@dataclass(frozen=True)
class Match:
    """A judge against people on `n` items. A figure that can't be given is NaN; `note` says why."""

    n: int
    agreement: Estimate
    kappa: Estimate
    """Quadratically weighted, unless the scale is nominal."""
    tpr: Estimate
    """Of the items that people pass, the share that the judge passes."""
    tnr: Estimate
    """Of the items that people fail, the share that the judge fails."""
    note: str
    scale: Scale = field(repr=False)
    codes: tuple[np.ndarray, np.ndarray] = field(repr=False, compare=False)

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of items, with people's labels down the side and the judge's along the top."""
        human, judge = self.codes
        names: Any = self.scale.names
        if self.scale.passes is not None:
            names = ["fail", "pass"]
            human, judge = (self.scale.passes[codes].astype(int) for codes in self.codes)
        counts = np.bincount(human * len(names) + judge, minlength=len(names) ** 2)
        return pd.DataFrame(
            counts.reshape(len(names), len(names)),
            index=pd.Index(list(names), name="human"),
            columns=pd.Index(list(names), name="judge"),
        )

    def sentence(self, judge: str = "The judge") -> str:
        if self.note:
            return f"{judge} can't be measured yet: {self.note}."
        name = "kappa" if self.scale.level == "nominal" else "weighted kappa"
        text = (
            f"{judge} matches people on {percent(self.agreement.value)} of "
            f"{counted(self.n, 'item')}: {strength(self.kappa)} ({name} {self.kappa})"
        )
        if self.scale.passes is not None:
            text += (
                f"; it passes {percent(self.tpr.value)} of what they pass, "
                f"and fails {percent(self.tnr.value)} of what they fail"
            )
        return text + "."

    def __str__(self) -> str:
        return self.sentence()


def match(
    human: Any,
    judge: Any,
    level: str | None = None,
    cluster: np.ndarray | None = None,
    half: str = "",
) -> Match:
    """Compare two sequences of labels, position by position. Pairs with a gap are left out.

    `half` is "tune" or "sealed", if the labels are only those of that half.
    """
    if len(human) != len(judge):
        raise InputError(f"There are {len(human)} human labels but {len(judge)} from the judge.")
    codes, scale = read_labels(pd.Series([*human, *judge], dtype=object), level)
    pairs = codes.reshape(2, len(human))
    both = (pairs >= 0).all(axis=0)
    cluster = np.arange(len(human)) if cluster is None else cluster
    return match_codes(pairs[0, both], pairs[1, both], scale, cluster[both], half)


def match_codes(
    human: np.ndarray, judge: np.ndarray, scale: Scale, cluster: np.ndarray, half: str = ""
) -> Match:
    same = human == judge
    tpr = tnr = UNKNOWN
    if scale.passes is not None:
        passes = scale.passes[human]
        tpr, tnr = (_share(same[part], cluster[part]) for part in (passes, ~passes))
    note = shortfall(len(human), human, scale, "by both", half)
    coefficient = UNKNOWN if note else kappa(human, judge, scale, cluster)
    agreement = _share(same, cluster)
    return Match(len(human), agreement, coefficient, tpr, tnr, note, scale, (human, judge))


def kappa(
    first: np.ndarray, second: np.ndarray, scale: Scale, cluster: np.ndarray | None = None
) -> Estimate:
    """Cohen's kappa of two arrays of codes, in which two classes or more occur."""
    codes, distance = scale.distances(np.concatenate([first, second]))
    k = len(distance)

    def figures(first: np.ndarray, second: np.ndarray) -> csr_array:
        """Each item's disagreement, the first rater's class, and the second's."""
        n = len(first)
        values = np.column_stack([distance[first, second], np.ones((n, 2))])
        columns = np.column_stack([np.zeros(n, int), 1 + first, 1 + k + second])
        return csr_array((values.ravel(), columns.ravel(), np.arange(n + 1) * 3), (n, 1 + 2 * k))

    def coefficient(totals: np.ndarray) -> np.ndarray:
        rows, columns = totals[:, 1 : 1 + k], totals[:, 1 + k :]
        return 1 - totals[:, 0] * rows.sum(axis=1) / (rows @ distance * columns).sum(axis=1)

    one, other = imagined_pairs(k)
    real, imagined = figures(*codes.reshape(2, -1)), figures(one, other)
    return estimate(coefficient, real, imagined, one == other, cluster)


def shortfall(items: int, human: np.ndarray, scale: Scale, labelled: str, half: str = "") -> str:
    """Why these human labels can't measure agreement, or nothing if they can."""
    kind = {"": "item", "tune": "tuning item", "sealed": "sealed item"}[half]
    if items < MIN_ITEMS:
        return f"too few labels ({counted(items, kind)} labelled {labelled}; {MIN_ITEMS} needed)"
    if (human == human[0]).all():
        only = scale.names[human[0]]
        if scale.passes is not None:
            only = pass_or_fail(scale.passes[human[0]])
        if half:  # A rater can't choose the half, and may have given other labels in the other.
            return f'one class only (people gave every {kind} "{only}"; label more items)'
        return f'one class only (every human label is "{only}"; label some that are not)'
    return ""


def strength(coefficient: Estimate) -> str:
    """An alpha or a kappa in words, from both ends of its interval."""
    if coefficient.low <= 0:
        return "not clearly better than chance"
    low, high = (next(w for floor, w in _STRENGTHS if end >= floor) for end in coefficient[1:])
    return f"{low} agreement" if low == high else f"{low} to {high} agreement"


def _share(hits: np.ndarray, cluster: np.ndarray) -> Estimate:
    if not len(hits):
        return UNKNOWN
    return Estimate(*(float(each[0]) for each in rates(np.zeros_like(cluster), cluster, hits, 1)))
