"""Each evaluator's rate or mean, with its interval."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd

from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK, Tables
from workbench.analysis.unscored import counted_scores
from workbench.errors import InputError, choices, one_or_more
from workbench.stats.intervals import Figures, Range, between, means, rates
from workbench.stats.pairwise import shares
from workbench.tables.spellings import one_spelling


class Groups:
    """A run's scores by agent, evaluator and `by`. Each array has one entry a group."""

    def __init__(
        self,
        tables: Tables,
        by: str | Sequence[str] | None = None,
        lower_is_better: Collection[str] = (),
    ) -> None:
        self.tables, self.specs = tables, tables.run.plan.evaluators
        self.marks = counted_scores(tables.due, self.specs, lower_is_better)
        self.group, self.names = grouped(tables, self.marks, by)
        self.evaluator = np.zeros(len(self.names), int)
        self.evaluator[self.group] = self.marks["evaluator"]
        self.has_rate = tables.has_rate[self.evaluator]
        self.is_cost = self.declares("lower_is_better") | np.isin(
            tables.evaluators[self.evaluator], [*lower_is_better]
        )

    def declares(self, key: str) -> np.ndarray:
        return np.array([bool(spec.get(key)) for spec in self.specs], bool)[self.evaluator]

    def count(self, chosen: np.ndarray | pd.Series) -> np.ndarray:
        return np.bincount(self.group[np.asarray(chosen)], minlength=len(self.names))

    def unscored(self) -> np.ndarray:
        machine = np.array([spec["kind"] != "human" for spec in self.specs], bool)
        return self.count(self.marks["status"] == ERROR) * machine[self.evaluator]

    def rates(self) -> Range:
        return self._between(rates, "passed", self.has_rate[self.group], 1.0)

    def means(self) -> Range:
        weight = self.marks["weight"].to_numpy()
        found = self._between(means, "value", True, weight)
        if (is_share := self.declares("is_share")).any():
            as_shares = self._between(shares, "value", is_share[self.group], weight)
            return Range(*np.where(is_share, as_shares, found))
        return found

    def _between(
        self,
        method: Callable[..., Figures],
        column: str,
        chosen: np.ndarray | bool,
        weight: np.ndarray | float,
    ) -> Range:
        case = self.marks["case"].to_numpy()
        cluster, weights = self.tables.clusters[case], self.tables.sample_weights[case] * weight

        def estimate(scores: np.ndarray) -> Figures:
            rows = chosen & ~np.isnan(scores)
            given = self.group[rows], cluster[rows], scores[rows]
            return method(*given, weight=weights[rows], n_groups=len(self.names))

        scores = (self.marks[column + end].to_numpy() for end in ("", "_low", "_high"))
        return between(estimate, self.group, *scores)


def summarise(tables: Tables, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    groups = Groups(tables, by)
    status, has_rate = groups.marks["status"], groups.has_rate
    rate, mean = groups.rates(), groups.means()
    figure = Range(*np.where(has_rate, rate, mean))
    summary = groups.names.assign(
        n=groups.count((status == OK) | (status == AGENT_ERROR)),
        passed=pd.arrays.IntegerArray(groups.count(groups.marks["passed"] == 1), ~has_rate),
        rate=rate.value,
        low=figure.low,
        high=figure.high,
        mean=mean.value,
        not_applicable=groups.count(status == NOT_APPLICABLE),
        agent_errors=groups.count(status == AGENT_ERROR),
        errors=groups.count((status == ERROR) & (status.index < len(tables.marks))),
    )
    if (unscored := groups.unscored()).any():
        worst, best = figure.worst_and_best(groups.is_cost & ~has_rate)
        summary = with_columns(summary, {"unscored": unscored, "worst": worst, "best": best})
    # A pair's replies are in a random order, so a mean of which place won would say nothing.
    by_place = groups.declares("sides")
    return summary[~by_place] if by_place.any() else summary


def with_columns(summary: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Columns that a summary has only at times. A field of the same name makes way."""
    return summary.rename(columns={name: f"case_{name}" for name in columns}).assign(**columns)


def grouped(
    tables: Tables, marks: pd.DataFrame, by: str | Sequence[str] | None
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each mark's group number, and each group's agent, evaluator and `by` values."""
    codes = {"agent": marks["agent"].to_numpy(), "evaluator": marks["evaluator"].to_numpy()}
    values = {"agent": tables.agents, "evaluator": tables.evaluators}
    for name in one_or_more(by or ()):
        if name == "repeat":
            codes[name], values[name] = marks[name].to_numpy(), np.arange(tables.run.plan.repeats)
        elif name not in codes or f"case_{name}" in tables.fields:
            column = case_column(tables, name)
            of_case, distinct = pd.factorize(column, sort=True, use_na_sentinel=False)
            codes[column.name], values[column.name] = of_case[marks["case"].to_numpy()], distinct

    group = np.zeros(len(marks), np.int64)
    for name, code in codes.items():
        group = pd.factorize(group * len(values[name]) + code, sort=True)[0]
    member = np.zeros(group.max(initial=-1) + 1, int)
    member[group] = np.arange(len(group))
    return group, pd.DataFrame({name: values[name][code[member]] for name, code in codes.items()})


def case_column(tables: Tables, name: str) -> pd.Series:
    if name == "case_id":
        return pd.Series(tables.case_ids, name=name)
    for column in (name, f"case_{name}"):
        if column in tables.fields:
            values = tables.fields[column]
            if values.dtype.kind != "O":
                return values
            return pd.Series(one_spelling(values.tolist()), name=column)
    known = [*tables.fields, "case_id", "repeat"]
    raise InputError(f'No case has a field called "{name}". {choices(name, known)}')
