"""Labels as people write them, read as the classes of one scale."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.errors import InputError, choices
from workbench.text.missing import MAYBE_MISSING, MISSING
from workbench.text.verdicts import verdict_in_cell

LEVELS = ("nominal", "ordinal", "interval", "ratio")
MAX_CLASSES = 1000
_STEPS = 200


class Category(str):
    """A label that is known to name a class, even if it reads as a verdict or as "none"."""


@dataclass(frozen=True)
class Scale:
    """The classes that labels fall into. A label's code is the position of its class."""

    level: str
    names: np.ndarray
    """Each class as it was first written."""
    values: np.ndarray | None
    """Each class as a number, in rising order. None for text that has no order."""
    passes: np.ndarray | None
    """Whether each class is a pass. None unless the scale is pass/fail."""

    def __len__(self) -> int:
        return len(self.names)

    def distances(self, codes: np.ndarray, by_rank: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """`codes` renumbered over the classes in use, and the squared distances between those.

        Numbers with a great many values are gathered into 200 steps, so that the table stays small.
        """
        counts = np.bincount(codes, minlength=len(self))
        used = counts > 0
        codes, counts = (np.cumsum(used) - 1)[codes], counts[used]
        if self.level == "nominal" or self.values is None:
            return codes, 1 - np.eye(len(counts))
        x = np.cumsum(counts) - counts / 2 if by_rank else self.values[used]
        if len(x) > _STEPS:
            # Steps of equal width serve the tails, and steps of equal count the crowded middle.
            along = (x - x[0]) / np.ptp(x) + np.cumsum(counts) / counts.sum()
            step = pd.factorize((along * _STEPS / 2).astype(int))[0]
            codes, x = step[codes], np.bincount(step, x * counts) / np.bincount(step, counts)
        gaps = x[:, None] - x
        if self.level == "ratio":
            gaps = np.divide(gaps, x[:, None] + x, out=np.zeros_like(gaps), where=gaps != 0)
        return codes, gaps**2


def read_labels(labels: pd.Series, level: str | None = None) -> tuple[np.ndarray, Scale]:
    """Each label's code (-1 where there is no label), and the scale.

    `True`, `1` and `"Pass"` are one class, as are `4` and `"4.0"`, or `"Tie"` and `"tie "`.
    Without `level`, text and pass/fail are nominal, whole numbers ordinal, and others interval.
    """
    if level is not None and level not in LEVELS:
        raise InputError(f'There is no level "{level}". {choices(level, LEVELS)}')
    codes, found = pd.factorize(labels)
    written = np.asarray(found, object)
    if labels.dtype == object and Category in {*map(type, labels.tolist())}:
        meanings = pd.Series([None if name in MISSING else str(name) for name in written])
    elif pd.api.types.is_numeric_dtype(labels):
        meanings = pd.Series(np.asarray(found, float)).replace([np.inf, -np.inf], np.nan)
    else:
        meanings = pd.Series(_meanings(written, level))
    numeric = pd.api.types.is_numeric_dtype(meanings) or meanings.isna().all()
    pass_fail = numeric and meanings.dropna().isin((0, 1)).all()
    if not numeric and isinstance(labels.dtype, pd.CategoricalDtype) and labels.dtype.ordered:
        numeric, meanings = True, pd.Series(labels.dtype.categories.get_indexer(written))
    classes, distinct = pd.factorize(meanings, sort=True)
    seen, first = np.unique(classes, return_index=True)
    names, values = written[first[seen >= 0]], np.asarray(distinct, float) if numeric else None

    if values is None and level not in (None, "nominal"):
        word = next(meaning for meaning in distinct if isinstance(meaning, str))
        raise InputError(
            f'level="{level}" needs labels with an order, but one is "{word}". '
            'Use numbers, an ordered Categorical or level="nominal".'
        )
    if level is None:
        if values is None and any(type(m) is float and m not in (0, 1) for m in distinct):
            word = next(meaning for meaning in distinct if isinstance(meaning, str))
            raise InputError(
                f'The labels mix ratings with text, such as "{word:.40}". Leave those cells blank, '
                'or pass level="nominal" if the numbers are only names of classes.'
            )
        if values is None or pass_fail:
            level = "nominal"
        else:
            level = "ordinal" if (values % 1 == 0).all() else "interval"
    if level == "nominal" and len(names) > MAX_CLASSES:
        raise InputError(
            f"The labels take {len(names):,} different values, and at most {MAX_CLASSES:,} classes "
            'can be compared. Is "label" a column of free text?'
        )
    passes = np.asarray(distinct, bool) if pass_fail else None
    return np.append(classes, -1)[codes], Scale(level, names, values, passes)


def read_verdicts(verdicts: pd.Series, name: str) -> np.ndarray:
    """Pass/fail verdicts as 1 and 0, with NaN where there is none."""
    codes, scale = read_labels(verdicts)
    if scale.passes is None:
        odd = next(label for label in scale.names if _meaning(label) not in (0, 1))
        raise InputError(
            f'{name} must hold pass or fail verdicts (True or False), but holds "{odd}". '
            "Turn ratings into verdicts first, as in `ratings >= 4`."
        )
    return np.append(scale.passes, np.nan)[codes]


def no_labels(texts: list[str]) -> set[str]:
    """Those of a column's texts that mark a missing label."""
    return {t for t, m in zip(texts, _meanings(texts, "nominal"), strict=True) if m is None}


def _meanings(labels: np.ndarray | list[str], level: str | None) -> list[float | str | None]:
    """A mark such as "-" is no label among verdicts or ratings. Among words it may be a class."""
    meanings = [_meaning(label) for label in labels]
    if not {meaning for meaning in meanings if isinstance(meaning, str)} - MAYBE_MISSING:
        return [None if meaning in MAYBE_MISSING else meaning for meaning in meanings]
    for label, meaning in zip(labels, meanings, strict=True):
        if level is None and meaning in MAYBE_MISSING and label != "none":
            raise InputError(
                f'The label "{label}" may be a class, or may mark a missing label. Leave those '
                'cells blank, or pass level="nominal" if it is a class.'
            )
    return meanings


def _meaning(label: Any) -> float | str | None:
    text = str(label).strip().casefold()
    with suppress(ValueError):
        return number if math.isfinite(number := float(text)) else None
    if (passed := verdict_in_cell(text)) is not None:
        return float(passed)
    text = text.removesuffix(".") or text
    return None if text in MISSING else text
