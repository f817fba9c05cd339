"""Long frames of labels and of scores, split by evaluator into arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from workbench.errors import InputError
from workbench.stats.scales import Scale, read_labels

UNNAMED = "label"
"""What the evaluator is called in a frame that has no `evaluator` column."""


@dataclass
class Panel:
    """The labels that count for one evaluator. Each array has one entry a label."""

    evaluator: Any
    scale: Scale
    raters: pd.DataFrame
    """`rater kind version`: one row for a person, and one for each version of a judge."""
    row: np.ndarray
    """The label's position in the frame that it came from."""
    item: np.ndarray
    rater: np.ndarray
    code: np.ndarray
    settles: np.ndarray
    """Whether it is a correction made in the lab, which settles a tie."""

    @cached_property
    def human(self) -> np.ndarray:
        return (self.raters["kind"] == "human").to_numpy()[self.rater]

    @cached_property
    def votes(self) -> csr_array:
        """How many people put each item (a row) in each class (a column)."""
        shape = (self.item.max(initial=0) + 1, max(len(self.scale), 1))
        return tally(self.item[self.human], self.code[self.human], shape)

    @cached_property
    def people(self) -> np.ndarray:
        """How many people labelled each item."""
        return self.votes.sum(axis=1)

    @cached_property
    def consensus(self) -> np.ndarray:
        """Each item's most frequent human label: -1 on an unsettled tie, or if it has none."""
        settling = tally(self.item[self.settles], self.code[self.settles], self.votes.shape)
        votes = (self.votes + settling.sign() / 2).tocoo()
        most = np.zeros(len(self.people))
        np.maximum.at(most, votes.row, votes.data)
        top = votes.data == most[votes.row]
        consensus = np.full(len(most), -1)
        consensus[votes.row[top]] = votes.col[top]
        consensus[np.bincount(votes.row[top], minlength=len(most)) > 1] = -1
        return consensus

    def judges(self) -> Iterator[tuple[Any, Any, np.ndarray]]:
        """Each judge's name and version, and the positions of its labels in the arrays."""
        judged = np.flatnonzero(~self.human)
        for rater, own in positions(self.rater[judged]):
            name, _, version = self.raters.iloc[rater]
            yield name, version, judged[own]


def tally(item: np.ndarray, code: np.ndarray, shape: tuple[int, int]) -> csr_array:
    votes = csr_array((np.ones(len(item)), (item, code)), shape=shape)
    votes.sum_duplicates()  # SciPy 1.13 does not do it unasked.
    return votes


def positions(codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each code that occurs, with where it does."""
    small = np.abs(codes).max(initial=0) < 2**15  # NumPy sorts these in linear time.
    order = np.argsort(codes.astype(np.int16) if small else codes, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        if len(part):
            yield int(codes[part[0]]), part


def require(frame: pd.DataFrame, what: str, columns: list[str]) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{what} must be a DataFrame, not a {type(frame).__name__}.")
    if missing := [name for name in columns if name not in frame]:
        raise InputError(
            f'{what} need the columns {", ".join(columns)}, but have no "{missing[0]}". '
            f"They have: {', '.join(map(str, frame.columns))}."
        )


def panels(labels: pd.DataFrame, level: str | None = None) -> list[Panel]:
    """Split `item rater kind label` by evaluator, keeping each rater's latest word on an item.

    The latest is by `at`, and else the last in the frame. If it is empty, the label is withdrawn.
    """
    require(labels, "The labels", ["item", "rater", "kind", "label"])
    item, _ = _codes(labels, "item")
    rater, names = _codes(labels, "rater")
    kind, kinds = _codes(labels, "kind")
    spelt = np.array([str(name).strip().lower() for name in kinds], object)
    if odd := sorted(set(spelt) - {"human", "llm"}):
        raise InputError(f'"kind" must be "human" or "llm", but one is "{odd[0]}".')
    human = (spelt == "human")[kind]
    folded = pd.factorize(pd.Index(names).astype(str).str.casefold())[0]
    rater = np.where(human, np.unique(folded, return_index=True)[1][folded][rater], rater)
    evaluator, evaluators = np.zeros(len(labels), int), np.array([UNNAMED])
    if "evaluator" in labels:
        evaluator, evaluators = _codes(labels, "evaluator")
    version, versions = np.full(len(labels), -1), np.array([], object)
    if "version" in labels:
        version, versions = pd.factorize(labels["version"])
    # A person is one rater, whichever version of the judge was current when they labelled.
    version = np.where(human, -1, version)
    identity = (rater * (len(versions) + 1) + version + 1) * 2 + human
    versions = np.append(np.asarray(versions, object), np.array([None]))

    settles = human & ("picked" in labels and labels["picked"].isin(["corrected"]).to_numpy())

    found = []
    for code, rows in positions(evaluator):
        if "version" not in labels:
            _require_one_verdict(labels, rows[~human[rows]], rater * len(labels) + item)
        rows = _latest(labels, rows, pd.factorize(identity[rows])[0] * len(labels) + item[rows])
        codes, scale = read_labels(labels["label"].iloc[rows], level)
        rows, codes = rows[codes >= 0], codes[codes >= 0]
        who = pd.factorize(identity[rows])[0]
        first = rows[np.unique(who, return_index=True)[1]]
        raters = pd.DataFrame(
            {
                "rater": np.asarray(names, object)[rater[first]],
                "kind": spelt[kind[first]],
                "version": versions[version[first]],
            },
            dtype=object,
        )
        items = pd.factorize(item[rows])[0]
        found.append(Panel(evaluators[code], scale, raters, rows, items, who, codes, settles[rows]))
    return found


def _codes(labels: pd.DataFrame, column: str) -> tuple[np.ndarray, Any]:
    codes, names = pd.factorize(labels[column])
    if (codes < 0).any():
        raise InputError(f'Row {labels.index[codes.argmin()]} of the labels has no "{column}".')
    return codes, names


def _require_one_verdict(labels: pd.DataFrame, rows: np.ndarray, key: np.ndarray) -> None:
    rows = rows[pd.Series(key[rows]).duplicated(keep=False).to_numpy()]
    said = pd.DataFrame({"key": key[rows], "label": labels["label"].iloc[rows].to_numpy()}, rows)
    if (second := said.drop_duplicates()["key"].duplicated()).any():
        row = labels.iloc[int(second.idxmax())]
        raise InputError(
            f'The judge "{row["rater"]}" has two verdicts on the item "{row["item"]}". If they '
            'come from two versions of it, add a column "version". Otherwise, keep one.'
        )


def _latest(labels: pd.DataFrame, rows: np.ndarray, key: np.ndarray) -> np.ndarray:
    keys = pd.Series(key)
    repeated = keys[keys.duplicated(keep=False)]
    if "at" in labels and len(repeated):
        at = labels["at"].iloc[rows[repeated.index]].set_axis(repeated.index)
        if not pd.api.types.is_numeric_dtype(at):
            try:
                at = pd.to_datetime(at, utc=True, format="ISO8601")
            except ValueError as error:
                raise InputError(
                    'A rater labelled an item twice, and "at" does not say which came last. '
                    "Write times as 2027-01-31 14:05, or convert them with pd.to_datetime."
                ) from error
        repeated = repeated.loc[at.sort_values(kind="stable", na_position="first").index]
    return np.delete(rows, repeated.index[repeated.duplicated(keep="last")])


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
