"""What people's labels say of a comparison: of each side's rate, and of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.correcting import (
    BY_EVALUATOR,
    BY_LABELS,
    labelled,
    labels_decide,
)
from workbench.analysis.label_notes import track_records, verdicts_in
from workbench.analysis.pairing import SIDES
from workbench.analysis.reader import RunReader
from workbench.records import Estimate
from workbench.stats.corrected import Evidence
from workbench.stats.intervals import wilson
from workbench.stats.paired import corrected_difference
from workbench.stats.sequential import widened
from workbench.stats.significance import LEVEL
from workbench.text.wording import counted, percent, percent_range


class LabelEvidence:
    """Each evaluator's corrected rate on each side, over the paired cases."""

    def __init__(
        self,
        runs: Sequence[RunReader],
        scores: Sequence[pd.DataFrame],
        evaluators: list[str],
        clusters: np.ndarray,
    ) -> None:
        self._candidate, self._evaluators = runs[1], evaluators
        specs = runs[1].plan.evaluators
        self._questions = {spec["name"] for spec in specs if spec["kind"] == "human"}
        self._evidence: dict[str, list[Evidence | None]] = {}
        influence: dict[str, list[np.ndarray]] = {}
        given = [labelled(run) for run in runs]
        for side, (run, own_scores) in enumerate(zip(runs, scores, strict=True)):
            for name, own in given[side].items():
                if name not in evaluators:
                    continue
                paired = own_scores[own_scores["evaluator"] == evaluators.index(name)]
                chosen = np.flatnonzero(own.rows.index.isin(paired["row"]))
                if len(chosen) and (found := own.evidence(run, chosen)):
                    self._evidence.setdefault(name, [None, None])[side] = found
                    rows = paired.set_index("row").loc[own.rows.index[chosen]]
                    influence.setdefault(name, []).append(_influence(found, rows, clusters))

        self.differences: dict[str, dict[str, float]] = {}
        """For the evaluators that labels decide on both sides."""
        for name, sides in self._evidence.items():
            if name not in self._questions and labels_decide(sides):
                # A corrected rate must not be set against one that is hardly corrected.
                sides[:] = [None if each and each.is_too_few else each for each in sides]
            old, new = sides
            if old and new and labels_decide([old, new]):
                covariance, worst = (
                    influence[name][0] @ influence[name][1],
                    new.ends()[0] - old.ends()[1],
                )
                ends = old.estimate(), new.estimate()
                self.differences[name] = corrected_difference(*ends, covariance, worst)
        self.verdicts = [verdicts_in({n: own[n] for n in self.differences}) for own in given]
        """For each side, by row and evaluator, what most people said. Only for `differences`."""

    def relabelled(
        self, sides: Sequence[pd.DataFrame], moved: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each side's scores, with its `verdicts` in their places.

        A label on one side alone may undo a change among those that `moved`, but makes none, since
        the evaluator may be as wrong on the other side.
        """
        names = [np.array(self._evaluators, object)[own["evaluator"]] for own in sides]
        said, cases = [], []
        for own, name, given in zip(sides, names, self.verdicts, strict=True):
            rows = pd.MultiIndex.from_arrays([own["row"], name])
            said.append(pd.Series(given, dtype=float).reindex(rows).to_numpy())
            cases.append(pd.MultiIndex.from_arrays([name, own["case"]]))
        on_both = cases[0][~np.isnan(said[0])].intersection(cases[1][~np.isnan(said[1])])
        counts = [*on_both, *zip(moved["evaluator"], moved["case_id"], strict=True)]
        old, new = (
            own.assign(passed=own["passed"].mask(keys.isin(counts) & ~np.isnan(given), given))
            for own, keys, given in zip(sides, cases, said, strict=True)
        )
        return old, new

    def apply(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """The table with its `basis` and without the verdicts that labels undo, and notes."""
        decided = table["evaluator"].isin(self.differences)
        table, notes = table.assign(basis=np.where(decided, BY_LABELS, BY_EVALUATOR)), []
        for row in table.itertuples():
            old, new = sides = self._evidence.get(row.evaluator, [None, None])
            if row.evaluator in self._questions:
                if old and new:
                    given = _labelled_items(old, new)
                    notes.append(f"{row.evaluator} is compared by people's answers: {given}.")
                else:  # Its labels are all on cases that are not paired.
                    table.loc[row.Index, ["n", "verdict"]] = 0, "unclear"
            elif old and new:
                given = _labelled_items(old, new)
                notes.append(
                    f"{row.evaluator} is compared by its corrected rates, from {given}. By its own "
                    f"verdicts it went from {percent(old.judged)} to {percent(new.judged)}."
                    if row.basis == BY_LABELS
                    else f"{row.evaluator} is compared by its own verdicts: {given} are too few."
                )
            elif only := old or new:
                side, other = SIDES if old else SIDES[::-1]
                notes.append(
                    f"{row.evaluator} is compared by its own verdicts, since the {other} has too "
                    f"few labels. Corrected, the {side} passes {percent_range(*only.estimate())}, "
                    f"where {row.evaluator} says {percent(only.judged)}. Label the {other} too."
                )
                if only.contradicts and row.n:
                    for column, value in _in_doubt(row, sides).items():
                        table.loc[row.Index, column] = value
        unlabelled = [name for name in self._evaluators if name not in self._evidence]
        return table, [*notes, *track_records(self._candidate, unlabelled).values()]


def _labelled_items(old: Evidence, new: Evidence) -> str:
    return f"{old.labelled:,} and {counted(new.labelled, 'labelled item')}"


def one_of_several(found: dict[str, float], among: int) -> dict[str, float]:
    """A corrected difference that is one of several."""
    if among == 1:
        return found
    _, low, high = widened(found["diff"], found["low"], found["high"], LEVEL / among)
    p = min(1.0, found["p"] * among)
    return found | {"low": float(low), "high": float(high), "p": p, "p_alone": p}


def _influence(evidence: Evidence, rows: pd.DataFrame, clusters: np.ndarray) -> np.ndarray:
    """Each cluster's influence on a corrected rate. Two sides' product is their covariance."""
    expected = np.asarray(evidence.expected)
    weight = np.where(np.isnan(expected), 0, rows["sample_weight"])
    expected, weight = np.nan_to_num(expected), weight / weight.sum()
    off = weight * (expected - weight @ expected)
    return np.bincount(clusters[rows["case"]], off, clusters.max() + 1)


def _in_doubt(row: Any, sides: list[Evidence | None]) -> dict[str, Any]:
    """Changes to a row whose evaluator is contradicted by one side's labels."""
    old, new = (
        side.estimate() if side else Estimate(rate, *wilson(rate * row.clusters, row.clusters))
        for side, rate in zip(sides, (row.baseline, row.candidate), strict=True)
    )
    mixed = corrected_difference(old, new, 0.0, np.nan)
    low, high = min(row.low, mixed["low"]), max(row.high, mixed["high"])
    found = {"low": low, "high": high}
    if sides[1]:  # The same doubt of the baseline would fail every later run that has no labels.
        found |= {"regressed": row.regressed or mixed["high"] < 0}
        found |= {"worst": min(row.worst, mixed["diff"])}
    if low <= 0 <= high:
        found |= {"verdict": "unclear", "p": 1.0, "p_alone": 1.0}
    return found
