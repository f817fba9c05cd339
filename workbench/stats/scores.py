"""A frame of scores, read one evaluator at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from workbench.stats.panels import positions


def by_evaluator(scores: pd.DataFrame) -> Iterator[tuple[Any, np.ndarray, np.ndarray, bool]]:
    """Each evaluator's name, its rows, their scores or NaN, and whether they are pass/fail.

    An evaluator is read by `passed`, unless it gave a `value` with no verdict.
    """
    passed, value = numbers(scores, "passed", np.nan), numbers(scores, "value", np.nan)
    evaluator, names = pd.factorize(scores["evaluator"], use_na_sentinel=False)
    for code, rows in positions(evaluator):
        pass_fail = not (np.isnan(passed[rows]) & ~np.isnan(value[rows])).any()
        score = (passed if pass_fail else value)[rows]
        yield names[code], rows, np.where(np.isfinite(score), score, np.nan), pass_fail


def numbers(frame: pd.DataFrame, column: str, default: float) -> np.ndarray:
    if column not in frame:
        return np.full(len(frame), default)
    if frame[column].dtype == float:
        return frame[column].to_numpy()
    return frame[column].astype("Float64").to_numpy(float, na_value=default)
