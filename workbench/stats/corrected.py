"""A judge's pass rate, corrected by people's labels on a random few of its items.

Rows are split by the judge's verdict. The judge tells how large each part is, and the labels how
often each part truly passes.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from workbench.errors import InputError
from workbench.records import Estimate
from workbench.stats.intervals import Clusters
from workbench.stats.scales import read_verdicts
from workbench.stats.wording import UNKNOWN, Explained, counted, explained, percent, percent_range


@dataclass(frozen=True)
class Evidence:
    """What a corrected rate rests on. The arrays are for the judge's fails, and then its passes."""

    share: np.ndarray
    """Of the judged rows, how many are in each part."""
    rate: np.ndarray
    """How often people pass each part."""
    labels: np.ndarray
    """The effective number of labels in each part."""
    rows: float
    """The effective number of judged rows."""
    answered: float = 1.0
    """The share of all rows that are not known failures."""
    all_rows: float = 1.0
    labelled: int = 0
    items: int = 0

    def estimate(self) -> Estimate:
        value = self.answered * float(self.share @ self.rate)
        low, high = self._bound(upper=False), self._bound(upper=True)
        return Estimate(value, min(low, value), max(high, value))

    def _bound(self, upper: bool) -> float:
        """One end of the interval. The upper bound on passes is a lower bound on fails."""
        hits = self.labels * (1 - self.rate if upper else self.rate)
        # Jeffreys' prior, leaning away from the bound: more so in a part that has no hit, or that
        # holds nearly every row. Plain Jeffreys covers as little as 84% at some rates.
        a = hits + np.where(hits > 1e-9, 0.4, 0.05)
        b = self.labels - hits + 0.5 + 0.3 * self.share**4
        rate = a / (a + b)
        mean = float(self.share @ rate)
        variance = self.share**2 @ (rate * (1 - rate) / (a + b + 1))
        variance += np.ptp(rate) ** 2 * self.share.prod() / (self.rows + 1)

        answered = self.answered
        floor = 1 - answered if upper else 0.0
        passing = 1 - mean if upper else mean
        variance = answered**2 * variance + passing**2 * answered * (1 - answered) / self.all_rows
        mean = floor + answered * mean
        size = max(mean * (1 - mean) / variance - 1, 1e-6)
        bound = betaincinv(mean * size, (1 - mean) * size, 0.025)
        # One or two hits may be luck, whatever the judge says: allow what the exact interval does.
        few, n = hits.sum(), self.labels.sum()
        if few < 2.5:
            exact = betaincinv(few, n - few + 1, 0.025) if few > 1e-9 else 0.0
            lost = floor * self.all_rows
            floor = betaincinv(lost, self.all_rows - lost + 1, 0.025) if lost else 0.0
            bound = min(bound, floor + (1 - floor if upper else answered) * exact)
        return float(1 - bound if upper else bound)


def corrected_rate(
    judge: pd.Series,
    human: pd.Series,
    *,
    weight: pd.Series | None = None,
    case: ArrayLike | None = None,
    failed: ArrayLike | None = None,
    sealed: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Explained:
    """The pass rate that people would give, from a judge's verdicts on all and theirs on a few.

    `judge` and `human` are pass/fail, indexed by item. An item may repeat in `judge`, and the rate
    counts rows. `weight`, also by item, is the inverse of a label's chance of being picked.

    The others have one entry for each row of `judge`. `case` tells which rows are repeats.
    `failed` marks rows that fail without a verdict, such as an agent's errors. For a judge that
    was tuned, `sealed` marks the random part that tuning never saw: only its verdicts and labels
    are used, as the judge is too often right on the rest. Where the judged rows are themselves a
    sample, `sample_weight` is how many each stands for.
    """
    evidence, judged = _gather(judge, human, weight, case, failed, sealed, sample_weight)
    if evidence is None:
        return explained(*UNKNOWN, "None of the judged items has a label yet.")
    found = evidence.estimate()
    return explained(
        *found,
        f"Corrected by {counted(evidence.labelled, 'label')}, the pass rate is "
        f"{percent_range(*found)}; the judge alone says {percent(judged)}.",
    )


def labels_needed(
    judge: pd.Series,
    human: pd.Series,
    width: float,
    *,
    weight: pd.Series | None = None,
    case: ArrayLike | None = None,
    failed: ArrayLike | None = None,
    sealed: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> int | None:
    """About how many more random labels would bring `high - low` down to `width`.

    None if labelling every item would not do: then the run needs more cases.
    """
    if not 0 < width <= 1:
        raise InputError(f"width is high - low, above 0 and at most 1 (such as 0.1), not {width}.")
    now, _ = _gather(judge, human, weight, case, failed, sealed, sample_weight)
    if now is None:
        raise InputError("None of the judged items has a label. Label about 30 at random first.")
    if np.ptp(now.estimate()[1:]) <= width:
        return 0
    # A few labels that all agree with the judge do not promise that the next hundred will.
    rate = (now.rate * now.labels + 0.25) / (now.labels + 0.5)
    worth = now.labels.sum() / now.labelled * now.share

    def enough(more: int) -> bool:
        later = replace(now, rate=rate, labels=now.labels + more * worth).estimate()
        return later.high - later.low <= width

    left = now.items - now.labelled
    more = bisect_left(range(left + 1), True, lo=1, key=enough)
    return more if more <= left else None


def _gather(
    judge: pd.Series,
    human: pd.Series,
    weight: pd.Series | None,
    case: ArrayLike | None,
    failed: ArrayLike | None,
    sealed: ArrayLike | None,
    sample_weight: ArrayLike | None,
) -> tuple[Evidence | None, float]:
    """The evidence, or None if no usable row has a label; and the uncorrected rate."""
    if not (isinstance(judge, pd.Series) and isinstance(human, pd.Series)):
        raise InputError("judge and human must be pandas Series of verdicts, indexed by item.")
    verdict = read_verdicts(judge, "judge")
    item, items = pd.factorize(judge.index, use_na_sentinel=False)
    # Where several people labelled an item, it passes by the share of them that passed it.
    by_item = pd.Series(read_verdicts(human, "human"), human.index).dropna().groupby(level=0).mean()
    label = by_item.reindex(items).to_numpy()[item]
    if len(by_item) and len(items) and np.isnan(label).all():
        raise InputError(
            f"No labelled item is among the judge's. Index both by item: human has "
            f"{by_item.index[0]!r}, and judge has {items[0]!r}."
        )
    cluster = item if case is None else pd.factorize(_per_row(case, "case", judge))[0] + 1
    lost = np.zeros(len(item), bool) if failed is None else _flags(failed, "failed", judge)
    judged = ~np.isnan(verdict) & ~lost
    used = judged if sealed is None else judged & _flags(sealed, "sealed", judge)
    known = used & ~np.isnan(label)
    if not known.any():
        return None, np.nan

    weights = np.ones(known.sum())
    if weight is not None:
        weights = weight.groupby(level=0).last().reindex(items).to_numpy(float)[item[known]]
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("weight must give a number above 0 for every labelled item.")
    stands_for = np.ones(len(item))
    if sample_weight is not None:
        stands_for = _per_row(sample_weight, "sample_weight", judge).to_numpy(float)
    weights = weights * stands_for[known]
    parts = Clusters(verdict[known], cluster[known], label[known], weights, 2)
    labelled = np.bincount(item[known]) > 0
    # Rows that share an item share one label, so they are worth no more than that label.
    shared = Clusters(verdict[known], item[known], label[known], weights, 2)
    with np.errstate(invalid="ignore"):
        labels = np.fmin(parts.effective_rows(), shared.total**2 / shared.sum(shared.weight**2))
    labels = np.nan_to_num(labels)
    copies = np.bincount(item[used]).astype(float)
    if np.ptp(weights) == 0:  # An item with many rows adds doubt even if it was not picked.
        evenness = copies.sum() ** 2 / (copies @ copies) / np.count_nonzero(copies)
        labels *= min(1, labelled.sum() * evenness / labels.sum())

    passes, rows = _share(verdict, cluster, stands_for, used)
    answered, all_rows = _share(~lost, cluster, stands_for, judged | lost)
    evidence = Evidence(
        share=np.array([1 - passes, passes]),
        rate=np.where(labels > 0, parts.mean, [0, 1]),  # With no label, the judge's word stands.
        labels=labels,
        rows=rows,
        answered=answered,
        all_rows=all_rows,
        labelled=int(labelled.sum()),
        items=int(np.count_nonzero(copies)),
    )
    return evidence, answered * float(np.average(verdict[judged], weights=stands_for[judged]))


def _share(
    value: np.ndarray, cluster: np.ndarray, weight: np.ndarray, rows: np.ndarray
) -> tuple[float, float]:
    clusters = Clusters(np.zeros(rows.sum(), int), cluster[rows], value[rows], weight[rows], 1)
    return float(clusters.mean[0]), float(clusters.effective_rows()[0])


def _per_row(values: ArrayLike, name: str, judge: pd.Series) -> pd.Series:
    series = pd.Series(values)
    if len(series) != len(judge):
        raise InputError(f"{name} needs one entry a row of judge: {len(judge)}, not {len(series)}.")
    return series


def _flags(values: ArrayLike, name: str, judge: pd.Series) -> np.ndarray:
    return read_verdicts(_per_row(values, name, judge), name) == 1
