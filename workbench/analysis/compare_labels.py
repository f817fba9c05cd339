"""What people's labels add to a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.correcting import labelled
from workbench.analysis.deciding import BY_EVALUATOR, BY_LABELS, labels_decide, track_records
from workbench.records import Estimate
from workbench.run import Run
from workbench.stats.corrected import Evidence
from workbench.stats.intervals import wilson
from workbench.stats.paired import corrected_difference
from workbench.text.wording import counted, percent, percent_range

SIDES = ("baseline", "candidate")


class People:
    """Each evaluator's corrected rate on each side, over the paired cases."""

    def __init__(
        self,
        runs: Sequence[Run],
        marks: Sequence[pd.DataFrame],
        evaluators: list[str],
        clusters: np.ndarray,
    ) -> None:
        self._candidate, self._evaluators = runs[1], evaluators
        specs = runs[1].stored.plan.evaluators
        self._questions = {spec["name"] for spec in specs if spec["kind"] == "human"}
        self._evidence: dict[str, list[Evidence | None]] = {}
        pulls: dict[str, list[np.ndarray]] = {}
        for side, (run, own_marks) in enumerate(zip(runs, marks, strict=True)):
            for name, own in labelled(run).items():
                if name not in evaluators:
                    continue
                paired = own_marks[own_marks["evaluator"] == evaluators.index(name)]
                chosen = np.flatnonzero(own.rows.index.isin(paired["row"]))
                if len(chosen) and (found := own.evidence(run.tables, chosen)):
                    self._evidence.setdefault(name, [None, None])[side] = found
                    rows = paired.set_index("row").loc[own.rows.index[chosen]]
                    pulls.setdefault(name, []).append(_pulls(found, rows, clusters))

        self.differences: dict[str, dict[str, float]] = {}
        """For the evaluators that labels decide on both sides."""
        for name, (old, new) in self._evidence.items():
            if old and new and labels_decide([old, new]):
                covariance, worst = pulls[name][0] @ pulls[name][1], new.ends()[0] - old.ends()[1]
                ends = old.estimate(), new.estimate()
                self.differences[name] = corrected_difference(*ends, covariance, worst)

    def settle(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """The table with its `basis`, less any verdict that one side's labels undo; and notes."""
        decided = table["evaluator"].isin(self.differences)
        table, notes = table.assign(basis=np.where(decided, BY_LABELS, BY_EVALUATOR)), []
        for row in table.itertuples():
            old, new = sides = self._evidence.get(row.evaluator, [None, None])
            if row.evaluator in self._questions:
                if old and new:
                    given = f"{old.labelled:,} and {counted(new.labelled, 'label')}"
                    notes.append(f"{row.evaluator} is compared by people's answers: {given}.")
                else:  # Its labels are all on cases that are not paired.
                    table.loc[row.Index, ["n", "verdict"]] = 0, "unclear"
            elif old and new:
                given = f"{old.labelled:,} and {counted(new.labelled, 'label')}"
                notes.append(
                    f"{row.evaluator} is compared by its corrected rates, from {given}. By its own "
                    f"verdicts it went from {percent(old.judged)} to {percent(new.judged)}."
                    if row.basis == BY_LABELS
                    else f"{row.evaluator} is compared by its own verdicts: {given} are too few."
                )
            elif only := old or new:
                side, other = SIDES if old else SIDES[::-1]
                notes.append(
                    f"{row.evaluator} is compared by its own verdicts, since only the {side} has "
                    f"labels. Corrected, that passes {percent_range(*only.estimate())}, where "
                    f"{row.evaluator} says {percent(only.judged)}. Label the {other} too."
                )
                if only.contradicts and row.n:
                    for column, value in _in_doubt(row, sides).items():
                        table.loc[row.Index, column] = value
        unlabelled = [name for name in self._evaluators if name not in self._evidence]
        return table, [*notes, *track_records(self._candidate, unlabelled).values()]


def _pulls(evidence: Evidence, rows: pd.DataFrame, clusters: np.ndarray) -> np.ndarray:
    """How far each cluster pulls the corrected rate, by which the two sides move together."""
    expected = np.asarray(evidence.expected)
    weight = np.where(np.isnan(expected), 0, rows["sample_weight"])
    expected, weight = np.nan_to_num(expected), weight / weight.sum()
    off = weight * (expected - weight @ expected)
    return np.bincount(clusters[rows["case"]], off, clusters.max() + 1)


def _in_doubt(row: Any, sides: list[Evidence | None]) -> dict[str, Any]:
    """Labels show the evaluator wrong on one side, so its verdict must hold with them too."""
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
