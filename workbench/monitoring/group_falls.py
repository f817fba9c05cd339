"""Falls within one group of the traffic, which may be too small to move the whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.monitoring.causes import MOSTLY, means_before_and_after
from workbench.stats.changes import changes, threshold
from workbench.stats.intervals import Clusters

FALSE_ALARMS_A_YEAR = 0.25
"""Over all evaluators and groups together."""
MIN_TRACES = 30
GONE_AFTER = 14
"""A group with no traffic in this many periods, like a retired version, has no lasting fall."""


class GroupFall(NamedTuple):
    """Where `field` is `value`, a pass rate fell from `before` to `after`, and elsewhere held."""

    evaluator: str
    field: str
    value: str
    since: pd.Timestamp
    raised: pd.Timestamp
    before: float
    after: float
    lasts: bool
    """Whether no later level has been nearer the old one than the fallen one."""
    rates: pd.Series
    """The group's pass rate, by period."""


def group_falls(
    verdicts: pd.DataFrame, fields: pd.DataFrame, periods_a_year: int, smallest: float
) -> list[GroupFall]:
    """Return the falls, the oldest first. Of groups that hold the same traces, the worst stands."""
    groups = [
        (str(evaluator), str(name), own, column, column.value_counts())
        for evaluator, own in verdicts.groupby("evaluator", sort=False)
        for name in fields
        if (column := fields[name][own.index]).nunique() > 1
    ]
    series = sum((counts >= MIN_TRACES).sum() for *_, counts in groups)
    z = threshold(FALSE_ALARMS_A_YEAR, periods_a_year * max(series, 1))
    found = [
        each
        for evaluator, name, own, column, _ in groups
        for each in _falls(evaluator, name, own, column, z, smallest)
    ]
    kept: list[tuple[GroupFall, pd.Index]] = []
    for fall, rows in sorted(found, key=lambda each: each[0].after - each[0].before):
        # Outside the worse group, this one may well have held.
        if not any(2 * rows.isin(other).sum() > min(len(rows), len(other)) for _, other in kept):
            kept.append((fall, rows))
    return sorted((fall for fall, _ in kept), key=lambda fall: fall.since)


def _falls(
    evaluator: str, field: str, own: pd.DataFrame, column: pd.Series, z: float, smallest: float
) -> Iterator[tuple[GroupFall, pd.Index]]:
    """Yield one field's falls, each with the group's verdicts at the fallen level."""
    (group, values), (period, periods) = (
        pd.factorize(column),
        pd.factorize(own["period"], sort=True),
    )
    cell, shape = group * len(periods) + period, (len(values), len(periods))
    low, high = (
        Clusters(
            cell, own["cluster"], own["passed"].fillna(end), own["weight"], shape[0] * shape[1]
        )
        for end in (0, 1)
    )
    worst, best = (np.clip(each.mean, 0, 1).reshape(shape) for each in (low, high))
    n = np.minimum(low.effective_rows(), high.effective_rows()).reshape(shape)
    for at in np.flatnonzero(np.bincount(group) >= MIN_TRACES):
        seen = n[at] > 0
        rate, size, days = worst[at, seen], n[at, seen], periods[seen]
        found = changes(rate, size, z, smallest, best[at, seen] - rate)
        levels = [np.average(rate[c.since : c.end], weights=size[c.since : c.end]) for c in found]
        for nth, change in enumerate(found):
            rows = own.assign(later=own["period"] >= days[change.since], here=group == at)
            rows = rows[rows["period"].between(days[change.start], days[change.end - 1])]
            rows = rows.dropna(subset="passed")
            if rows.groupby(["here", "later"]).ngroups < 4:
                continue
            here, elsewhere = rows[rows["here"]], rows[~rows["here"]]
            before, after = means_before_and_after(here, "passed")
            old, new = means_before_and_after(elsewhere, "passed")
            if after < before and old - new < (1 - MOSTLY) * (before - after):
                lasts = all(level < (before + after) / 2 for level in levels[nth + 1 :])
                lasts &= bool(seen[-GONE_AFTER:].any())
                since, raised, rates = (
                    days[change.since],
                    days[change.raised],
                    pd.Series(rate, days),
                )
                fall = GroupFall(
                    evaluator, field, values[at], since, raised, before, after, lasts, rates
                )
                yield fall, here.index[here["later"]]
