"""A judge's pass rate, corrected by people's labels on a random few of its items.

Rows are split by the judge's verdict. The judge tells how large each part is, and the labels how
often each part truly passes. Rows on which it gave no verdict are parts too, and so are those that
it was tuned on, where its verdict is no guide. A common item's label speaks for its own rows alone.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from workbench.errors import InputError
from workbench.records import Estimate
from workbench.stats.common_items import common_items
from workbench.stats.intervals import Clusters, Z
from workbench.stats.scales import read_verdicts
from workbench.text.wording import UNKNOWN, Explained, counted, explained, percent, percent_range

FAILS, PASSES, ERRORED, DECLINED, UNSEEN, TUNED, COMMON = range(7)
"""The parts: the judge's two verdicts, its errors, its "n/a", rows with nothing to label, and rows
whose verdict came from tuning on them. From `COMMON` on are the rows of labelled common items:
those that the judge failed, those that it passed, and the rest."""
PARTS = COMMON + 3
_BY_VERDICT = np.array([[FAILS, PASSES], [COMMON + FAILS, COMMON + PASSES]])
ENOUGH_LABELS = 20
"""With fewer, one label moves the rate by over five points."""
MIN_LABELS = 10
"""With fewer, a rate is given only if they decide, and it stays as near the judge's as it can."""


class Design(TypedDict, total=False):
    """How rows and labels were drawn: the options of `corrected_rate`."""

    weight: pd.Series | None
    case: ArrayLike | None
    failed: ArrayLike | None
    sealed: ArrayLike | None
    sample_weight: ArrayLike | None


@dataclass(frozen=True)
class Evidence:
    """What a corrected rate rests on. The arrays have an entry for each part."""

    share: np.ndarray
    """Of the rows that are not known failures, how many are in each part."""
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
    common: int = 0
    """How many of the labelled items are common ones."""
    items: int = 0
    applies: float = 1.0
    """Of the rows that the judge called n/a, the share to which people give a verdict."""
    asked: float = 0.0
    """The labels behind `applies`."""
    judged: float = np.nan
    """The judge's own rate."""
    expected: np.ndarray | None = None
    """For each row, its label or else its part's rate."""
    possible: tuple[float, float] = 0.0, 1.0
    """The rate of these very rows if all those with no label fail, and if they all pass."""

    @property
    def is_enough(self) -> bool:
        return self.labelled >= min(ENOUGH_LABELS, self.items)

    @property
    def contradicts(self) -> bool:
        """Whether the labels rule out the judge's own rate."""
        (_, low, high), (least, most) = self._unshrunk, self.possible
        return not max(low, least) - 1e-9 <= self.judged <= min(high, most) + 1e-9

    @property
    def is_too_few(self) -> bool:
        """Whether the labels are so few that their figure would be little but the judge's."""
        return self.labelled < MIN_LABELS and not (self.is_enough or self.contradicts)

    @cached_property
    def _unshrunk(self) -> Estimate:
        value, low, high = self._value(np.nan), self._bound(upper=False), self._bound(upper=True)
        return Estimate(value, min(low, value), max(high, value))

    def estimate(self) -> Estimate:
        value, low, high = self._unshrunk
        value = self._held(self._shrunk(value, self.judged), low, high)
        return Estimate(value, min(low, value), max(high, value))

    def ends(self) -> tuple[float, float]:
        """The rate if the rows that neither the judge nor a label speaks for all fail, or pass."""
        _, low, high = self.estimate()
        if np.isnan(self.judged) and not self.is_enough:
            return low, high  # With no judge to lean on, a few labels show no more than this.
        share, answered = self._counted(self.applies)
        unjudged = answered * float(share[ERRORED:TUNED].sum())
        worst, best = (
            self._shrunk(self._value(end), self.judged * (1 - unjudged) + end * unjudged)
            for end in (0, 1)
        )
        return self._held(worst, low, high), self._held(best, low, high)

    def _held(self, value: float, low: float, high: float) -> float:
        """Keep a figure within its interval and, above all, within what the labels leave open."""
        least, most = self.possible
        return min(max(min(max(value, low), high), least), most)

    def _shrunk(self, value: float, judged: float) -> float:
        """Shrink a figure towards the judge's own, while labels are too few to overrule it."""
        is_overruled = self.is_enough or (self.labelled >= MIN_LABELS and self.contradicts)
        if is_overruled or np.isnan(judged):
            return value
        return judged + (value - judged) * self.labelled / min(ENOUGH_LABELS, self.items)

    def _counted(self, applies: float) -> tuple[np.ndarray, float]:
        """Each part's share among the rows that count, and the share that is not known to fail."""
        share = self.share * np.where(np.arange(len(self.share)) == DECLINED, applies, 1)
        answered, lost = self.answered * share.sum(), 1 - self.answered
        return share / share.sum(), answered / (answered + lost)

    def _value(self, unknown: float) -> float:
        share, answered = self._counted(self.applies)
        rate = np.where(np.isnan(self.rate), unknown, self.rate)
        known = ~np.isnan(rate) & (share > 0)
        return answered * float(np.average(rate[known], weights=share[known]))

    def _bound(self, upper: bool) -> float:
        """One end of the interval. The upper bound on passes is a lower bound on fails."""
        unknown = np.isnan(self.rate)
        hits = self.labels * np.nan_to_num(1 - self.rate if upper else self.rate)
        # People may yet contradict an "n/a" that their labels so far bear out.
        applies = (self.applies * self.asked + 0.25) / (self.asked + 0.5)
        share, answered = self._counted(applies)
        # Jeffreys' prior, leaning away from the bound: more so in a part that has no hit, or that
        # holds nearly every row. Plain Jeffreys covers as little as 84% at some rates.
        a = hits + np.where(hits > 1e-9, 0.4, 0.05)
        b = self.labels - hits + 0.5 + 0.3 * share**4
        rate = np.where(unknown, 0, a / (a + b))
        mean = float(share @ rate)
        variance = share**2 @ (rate * (1 - rate) / (a + b + 1))
        variance += share @ (rate - mean) ** 2 / (self.rows + 1)
        if len(share) > DECLINED:
            influence = share[DECLINED] * (rate[DECLINED] - mean)
            variance += influence**2 * (1 - applies) / applies / (self.asked + 1.5)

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

    Args:
        judge: Pass/fail verdicts, indexed by item. An item may repeat, and the rate counts rows.
            Where there is no verdict, the labels on such rows speak for them; with none, the
            interval allows for either.
        human: People's pass/fail labels, indexed by item.
        weight: By item, the inverse of a label's chance of being picked.
        case: For each row of `judge`, its case, which tells which rows are repeats.
        failed: For each row, whether it fails without a verdict, as an agent's error does.
        sealed: For each row, whether it is in the random part that a judge's tuning never saw.
            Only those verdicts are used, as the judge is too often right on the rest. There the
            labels speak alone.
        sample_weight: For each row, how many it stands for, if the judged rows are a sample.

    Returns:
        An `Estimate` with its 95% interval, and a `sentence` that explains it.
    """
    evidence = gather(
        judge,
        human,
        weight=weight,
        case=case,
        failed=failed,
        sealed=sealed,
        sample_weight=sample_weight,
    )
    if evidence is None:
        return explained(*UNKNOWN, "None of the judged items has a label yet.")
    return explain(evidence)


def explain(evidence: Evidence) -> Explained:
    found = evidence.estimate()
    alone = (
        "" if np.isnan(evidence.judged) else f"; the judge alone says {percent(evidence.judged)}"
    )
    return explained(
        *found,
        f"Corrected by {counted(evidence.labelled, 'label')}, the pass rate is "
        f"{percent_range(*found)}{alone}.",
    )


def accuracy(evidence: Evidence) -> tuple[float, float]:
    """Of what people fail, the share that the judge fails, and likewise for passes."""
    share, rate = evidence.share[_BY_VERDICT], evidence.rate[_BY_VERDICT]
    good, bad = (share * rate).sum(axis=0), (share * (1 - rate)).sum(axis=0)
    with np.errstate(invalid="ignore"):
        return bad[FAILS] / bad.sum(), good[PASSES] / good.sum()


def implied_rate(evidence: Evidence, low: float, high: float) -> tuple[float, float]:
    """The true rates at which a judge that errs as it did here would say from `low` to `high`.

    This is Rogan and Gladen's correction, over the doubt that the labels leave.
    """
    parts = np.array([n for n in _BY_VERDICT.flat if n < COMMON or evidence.share[n]])
    random, size = np.random.default_rng(0), (4000, len(parts))
    labels, hits = evidence.labels[parts], (evidence.labels * evidence.rate)[parts]
    rate = random.beta(hits + 0.5, labels - hits + 0.5, size)
    share = random.dirichlet(evidence.share[parts] * evidence.rows + 0.5, len(rate))
    good, bad = share * rate, share * (1 - rate)
    cleared, missed = (each @ (parts % COMMON == PASSES) / each.sum(axis=1) for each in (good, bad))
    useful, gap = cleared > missed, np.maximum(cleared - missed, 1e-9)
    said = random.normal((low + high) / 2, (high - low) / (2 * Z), len(rate))
    true = np.clip((said - missed) / gap, 0, 1)
    lowest, highest = np.where(useful, true, 0), np.where(useful, true, 1)
    return float(np.quantile(lowest, 0.025)), float(np.quantile(highest, 0.975))


def labels_needed(
    judge: pd.Series, human: pd.Series, width: float, **design: Unpack[Design]
) -> int | None:
    """About how many more random labels would bring `high - low` down to `width`.

    None if labelling every item would not do: then the run needs more cases.
    """
    return more_labels(gather(judge, human, **design), width)


def more_labels(now: Evidence | None, width: float) -> int | None:
    if not 0 < width <= 1:
        raise InputError(f"width is high - low, above 0 and at most 1 (such as 0.1), not {width}.")
    if now is None:
        raise InputError("None of the judged items has a label. Label about 30 at random first.")
    if np.ptp(now.estimate()[1:]) <= width:
        return 0
    # A few labels that all agree with the judge do not promise that the next hundred will.
    rate = (np.nan_to_num(now.rate) * now.labels + 0.25) / (now.labels + 0.5)
    sampled, worth = now.labelled - now.common, np.zeros(PARTS)
    each = now.labels[:COMMON].sum() / sampled if sampled else 1.0
    worth[:COMMON] = each * now.share[:COMMON] / (now.share[:COMMON].sum() or 1)
    rate[UNSEEN], worth[UNSEEN] = np.nan, 0
    asked, worth[DECLINED] = worth[DECLINED], worth[DECLINED] * now.applies

    def enough(more: int) -> bool:
        labels = now.labels + more * worth
        later = replace(now, rate=rate, labels=labels, asked=now.asked + more * asked).estimate()
        return later.high - later.low <= width

    left = now.items - now.labelled
    more = bisect_left(range(left + 1), True, lo=1, key=enough)
    return more if more <= left else None


def gather(
    judge: pd.Series,
    human: pd.Series,
    *,
    weight: pd.Series | None = None,
    case: ArrayLike | None = None,
    failed: ArrayLike | None = None,
    sealed: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    declined: np.ndarray | None = None,
    unseen: np.ndarray | None = None,
    waived: np.ndarray | None = None,
    common: np.ndarray | None = None,
    shares: bool = False,
) -> Evidence | None:
    """The evidence, or None if no usable row has a label. The options are `corrected_rate`'s.

    `declined` marks the rows that the judge called n/a, and `unseen` those with no output. `waived`
    has the items that people called n/a. `common` marks the rows of `common_items`, where these
    rows are only a part of the run. With `shares`, `human` holds numbers from 0 to 1.
    """
    if not (isinstance(judge, pd.Series) and isinstance(human, pd.Series)):
        raise InputError("judge and human must be pandas Series of verdicts, indexed by item.")
    verdict = read_verdicts(judge, "judge")
    item, items = pd.factorize(judge.index, use_na_sentinel=False)
    # Where several people labelled an item, it passes by the share of them that passed it.
    given = human if shares else pd.Series(read_verdicts(human, "human"), human.index)
    by_item = given.dropna().groupby(level=0).mean()
    label = by_item.reindex(items).to_numpy()[item]
    if len(by_item) and len(items) and np.isnan(label).all():
        raise InputError(
            f"No labelled item is among the judge's. Index both by item: human has "
            f"{by_item.index[0]!r}, and judge has {items[0]!r}."
        )
    cluster = item if case is None else pd.factorize(_per_row(case, "case", judge))[0] + 1
    lost = np.zeros(len(item), bool) if failed is None else _flags(failed, "failed", judge)
    part = np.where(np.isnan(verdict), ERRORED, verdict).astype(int)
    if sealed is not None:
        part[(part < ERRORED) & ~_flags(sealed, "sealed", judge)] = TUNED
    part[_says_not_applicable(judge) if declined is None else declined] = DECLINED
    if unseen is not None:
        part[unseen] = UNSEEN
    used = ~lost
    known = used & ~np.isnan(label)
    if not known.any():
        return None

    waived = human.index[_says_not_applicable(human)] if waived is None else waived
    waived = used & ~known & items.isin(waived)[item]
    common = np.isin(item, common_items(item.tolist())) if common is None else common
    part = np.where(common & known, COMMON + np.minimum(part, ERRORED), part)
    counts = used & ~(common & waived)
    stands_for = np.ones(len(item))
    if sample_weight is not None:
        stands_for = _per_row(sample_weight, "sample_weight", judge).to_numpy(float)
    picks = np.ones(len(item))
    if weight is not None:
        picks = weight.groupby(level=0).last().reindex(items).to_numpy(float)[item]
        if not (np.isfinite(picks) & (picks > 0))[known].all():
            raise InputError("weight must give a number above 0 for every labelled item.")
    picks = np.nan_to_num(picks, nan=1.0) * stands_for
    picks[common] = stands_for[common]
    weights = picks[known]
    parts = Clusters(part[known], cluster[known], label[known], weights, PARTS)
    labelled, sampled = np.bincount(item[known]) > 0, known & ~common
    # Rows that share an item share one label, so they are worth no more than that label.
    shared = Clusters(part[known], item[known], label[known], weights, PARTS)
    with np.errstate(invalid="ignore"):
        most = shared.total**2 / shared.sum(shared.weight**2)
    most[COMMON:] = np.inf  # But a common item's label stands for no other item.
    labels = np.nan_to_num(np.minimum(parts.effective_rows(), most))
    can_be_labelled, drawn = used & (part != UNSEEN), len(np.unique(item[sampled]))
    # An item with many rows adds doubt, even if it was not picked.
    if drawn and np.ptp(picks[sampled]) == 0:
        copies = np.bincount(item[can_be_labelled & counts & (part < COMMON)]).astype(float)
        evenness = copies.sum() ** 2 / (copies @ copies) / np.count_nonzero(copies)
        labels[:COMMON] *= min(1, drawn * evenness / labels[:COMMON].sum())

    # With no label in a part, the judge's word stands, where it gave one.
    rate = np.where(labels > 0, parts.mean, [0, 1, np.nan, np.nan, np.nan, np.nan, 0, 1, np.nan])
    applies, asked = 0.0, 0.0
    if (disputable := (known | waived) & counts & (part == DECLINED)).any():
        applies, asked = _share(known, cluster, picks, disputable)
    expected = np.where(known, label, rate[part])
    answered, all_rows = _share(~lost, cluster, stands_for, np.ones(len(item), bool))
    size = _halves_by_labels(np.where(counts, stands_for, 0), part, np.where(known, picks, 0))
    share = np.bincount(part, size, PARTS)
    total, passes = stands_for[~waived].sum(), stands_for[known] @ label[known]
    unknown = stands_for[used & ~known & ~waived].sum()
    judged = ~np.isnan(verdict) | lost
    own = _share(~lost & (verdict == 1), cluster, stands_for, judged)[0] if judged.any() else np.nan
    return Evidence(
        share=share / share.sum(),
        rate=rate,
        labels=labels,
        rows=_share(part % COMMON == PASSES, cluster, size, size > 0)[1],
        answered=answered,
        all_rows=all_rows,
        labelled=int(labelled.sum()),
        common=int(labelled.sum()) - drawn,
        items=len(np.unique(item[can_be_labelled])) - len(np.unique(item[waived])),
        applies=applies,
        asked=asked,
        judged=own,
        expected=np.where(lost, 0, expected),
        possible=(float(passes / total), float((passes + unknown) / total)),
    )


def _halves_by_labels(size: np.ndarray, part: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """Each row's size, once the sealed and the tuned rows weigh as much as their labels do.

    Both are a random part of the rows that have a verdict, so either can speak for the other.
    """
    halves = [part < ERRORED, part == TUNED]
    labels = np.array([picks[half].sum() for half in halves])
    if not size[halves[1]].any():
        return size
    if not labels.any():  # The sealed verdicts are then all that is known.
        labels = np.array([1.0, 0.0] if size[halves[0]].any() else [0.0, 1.0])
    total, size = size[halves[0] | halves[1]].sum(), size.copy()
    for half, own in zip(halves, labels / labels.sum(), strict=True):
        size[half] *= own and own * total / size[half].sum()
    return size


def _says_not_applicable(answers: pd.Series) -> np.ndarray:
    if answers.dtype.kind in "bif":
        return np.zeros(len(answers), bool)
    return answers.astype(str).str.strip().str.lower().eq("n/a").to_numpy(bool, na_value=False)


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
