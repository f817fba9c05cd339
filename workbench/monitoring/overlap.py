"""One weight for each trace, from samples of traffic that may overlap.

Each sample is unbiased for the traffic that it was drawn from, whatever its seed, share and strata.
So is any average of such samples, as long as the shares in it do not depend on what was drawn.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

CLEARLY_MISSING = 5
"""A sample with none of a value, where this many were expected, is of a log that lacked it."""


class _Day(NamedTuple):
    traces: np.ndarray
    samples: np.ndarray
    weight: np.ndarray
    """By sample and trace: the trace's weight there, or 0 if it was not drawn."""
    covers: np.ndarray
    """By sample and trace: whether it could have been drawn."""
    filtered: np.ndarray
    """By sample and trace: whether it has a value that the sample's log lacked."""


def pooled_weights(draws: pd.DataFrame, traces: pd.DataFrame, fields: pd.DataFrame) -> np.ndarray:
    """How many traces of all the samples' traffic each trace stands for.

    `draws` has `sample trace weight`, where `trace` is a row number of `traces`, which has
    `time day`, and of `fields`, which has codes. Each day, a trace's part of the traffic is
    estimated by the samples of the largest log that holds it. A trace that only a sample of a
    smaller log drew has no weight, as its chance in the larger one is not known.
    """
    draws = draws.assign(sample=pd.factorize(draws["sample"])[0])
    draws = draws.join(traces, on="trace").sort_values("time", kind="stable")
    logs = draws.groupby("sample").agg(
        first=("time", "min"), last=("time", "max"), heaviest=("weight", "max")
    )
    in_order = logs.sort_values("first")
    is_whole = logs["heaviest"].to_numpy() <= 1
    pooled = np.zeros(len(traces))
    if (in_order["first"].to_numpy()[1:] > in_order["last"].cummax().to_numpy()[:-1]).all():
        pooled[draws["trace"]] = draws["weight"]
        return pooled

    whole = is_whole[draws["sample"]]
    days = [*_days(draws[~whole], traces, fields, logs)]
    same_source = _same_source(days, len(logs))
    for day in days:
        total, heaviest = day.weight.sum(axis=1), day.weight.max(axis=1)
        effective_n = total**2 / (day.weight**2).sum(axis=1)
        for own, sample in enumerate(day.samples):
            drawn = np.flatnonzero(day.weight[own])
            sharing = day.covers[:, drawn] & same_source[sample, day.samples, None]
            # A total is off by up to one trace, from rounding each stratum's share.
            largest = ((total - heaviest)[:, None] * sharing).max(axis=0)
            sharing &= (total + heaviest)[:, None] >= largest
            share = sharing[own] * effective_n[own] / (effective_n @ sharing)
            pooled[day.traces[drawn]] += day.weight[own, drawn] * share
    # A run that was not sampled holds all of its log, and leaves only the rest to the others.
    pooled[draws["trace"][whole]] = draws["weight"][whole]
    return pooled


def _days(
    draws: pd.DataFrame, traces: pd.DataFrame, fields: pd.DataFrame, logs: pd.DataFrame
) -> Iterator[_Day]:
    """A sample covers the time from its first trace to its last, less the values that it lacks."""
    time, first, last = (each.to_numpy() for each in (traces["time"], logs["first"], logs["last"]))
    codes = [fields[name].to_numpy() for name in fields]
    lacks = [_lacked_values(draws, code, logs) for code in codes]
    for _, own in draws.groupby("day"):
        (row, samples), (column, found) = (
            pd.factorize(own[name].to_numpy()) for name in ("sample", "trace")
        )
        weight = np.zeros((len(samples), len(found)))
        weight[row, column] = own["weight"]
        covers = (first[samples, None] <= time[found]) & (time[found] <= last[samples, None])
        filtered = np.zeros_like(covers)
        for code, lacked in zip(codes, lacks, strict=True):
            filtered |= lacked[np.ix_(samples, code[found])]
        yield _Day(found, samples, weight, covers & ~filtered, filtered)


def _lacked_values(draws: pd.DataFrame, code: np.ndarray, logs: pd.DataFrame) -> np.ndarray:
    """By sample and value of a field, whether the sample's log clearly had none of it."""
    shape = len(logs), code.max() + 1
    cell = draws["sample"].to_numpy() * shape[1] + code[draws["trace"]]
    time, weight = draws["time"].to_numpy(), draws["weight"].to_numpy()
    drawn, expected = np.zeros(shape, bool), np.zeros(shape)
    drawn.flat[cell] = True
    for sample, first, last, heaviest in logs.itertuples():
        within = slice(time.searchsorted(first), time.searchsorted(last, "right"))
        # How many this sample should have drawn, going by each of the others.
        chances = np.minimum(weight[within] / heaviest, 1)
        expected[sample] = (
            np.bincount(cell[within], chances, expected.size).reshape(shape).max(axis=0)
        )
    return ~drawn & (expected >= CLEARLY_MISSING)


def _same_source(days: list[_Day], samples: int) -> np.ndarray:
    """For each pair of samples, whether their logs overlap, as two servers' logs do not.

    A trace that both drew shows it. Where they are too small to expect one, so does a log that
    looks like a selection from the other.
    """
    shared, expected, outside = np.zeros((3, samples, samples))
    for day in days:
        pairs, drawn = np.ix_(day.samples, day.samples), (day.weight > 0).astype(float)
        chance = drawn.sum(axis=1) / day.weight.sum(axis=1)
        shared[pairs] += drawn @ drawn.T
        expected[pairs] += (day.covers * chance[:, None]) @ drawn.T
        outside[pairs] += day.filtered @ drawn.T
    too_small = np.minimum(expected, expected.T) < CLEARLY_MISSING
    is_selection = np.maximum(outside, outside.T) >= CLEARLY_MISSING
    return (shared > 0) | (too_small & is_selection)
