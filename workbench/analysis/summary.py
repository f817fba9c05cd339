"""Each evaluator's rate or mean, with an interval that allows for rows that lack a score.

An evaluator that broke, an outage or a stopped run is often the very failure under test. So each
figure is also taken with those rows at their lowest and at their highest, and whatever decides
something must hold for both.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK, RunReader
from workbench.errors import InputError, choices, one_or_more
from workbench.records import EvaluatorSpec
from workbench.stats.intervals import (
    Clusters,
    Figures,
    Range,
    between,
    error_rate_means,
    means,
    rates,
)
from workbench.stats.pairwise import shares
from workbench.stats.sequential import EARLY_LEVEL, FINAL_LEVEL, anytime_means, widened
from workbench.tables.grouping import unify_spellings


class Groups:
    """A run's scores by agent, evaluator and `by`. Each array has one entry a group."""

    def __init__(
        self,
        run: RunReader,
        by: str | Sequence[str] | None = None,
        lower_is_better: Collection[str] = (),
    ) -> None:
        self.run, self.specs = run, run.plan.evaluators
        self.scores = with_score_bounds(run.planned_scores, self.specs, lower_is_better)
        self.group, self.names = grouped(run, self.scores, by)
        self.evaluator = np.zeros(len(self.names), int)
        self.evaluator[self.group] = self.scores["evaluator"]
        self.agent = np.zeros(len(self.names), int)
        self.agent[self.group] = self.scores["agent"]
        self.has_rate = run.has_rate[self.evaluator]
        self.is_cost = self.declares("lower_is_better") | np.isin(
            run.evaluator_names[self.evaluator], [*lower_is_better]
        )

    def declares(self, key: str) -> np.ndarray:
        """Whether each group's evaluator has this flag in its spec."""
        return np.array([bool(spec.get(key)) for spec in self.specs], bool)[self.evaluator]

    def count(self, chosen: np.ndarray | pd.Series) -> np.ndarray:
        """How many of each group's scores are chosen."""
        return np.bincount(self.group[np.asarray(chosen)], minlength=len(self.names))

    def unscored(self) -> np.ndarray:
        machine = np.array([spec["kind"] != "human" for spec in self.specs], bool)
        return self.count(self.scores["status"] == ERROR) * machine[self.evaluator]

    def rates(self) -> Range:
        return self._between(rates, "passed", self.has_rate[self.group], 1.0)

    def means(self) -> Range:
        weight = self.scores["weight"].to_numpy()
        found = self._between(means, "value", True, weight)
        for kind, method in ("is_share", shares), ("is_error_rate", error_rate_means):
            if (is_kind := self.declares(kind)).any():
                own = self._between(method, "value", is_kind[self.group], weight)
                found = Range(*np.where(is_kind, own, found))
        return found

    def _between(
        self,
        method: Callable[..., Figures],
        column: str,
        chosen: np.ndarray | bool,
        weight: np.ndarray | float,
    ) -> Range:
        case = self.scores["case"].to_numpy()
        cluster, weights = self.run.clusters[case], self.run.sample_weights[case] * weight

        if self.run.until:
            method = _allowing_for_looks(method, self.run, self.agent, self._ends(column))

        def estimate(scores: np.ndarray) -> Figures:
            rows = chosen & ~np.isnan(scores)
            given = self.group[rows], cluster[rows], scores[rows]
            return method(*given, weight=weights[rows], n_groups=len(self.names))

        ends = (self.scores[column + end].to_numpy() for end in ("", "_low", "_high"))
        return between(estimate, self.group, *ends)

    def _ends(self, column: str) -> np.ndarray:
        """The least and the most that each group's scores can be, or else have been."""
        ends = np.tile([0.0, 1.0], (len(self.specs), 1))
        for number, spec in enumerate(self.specs if column == "value" else ()):
            seen = self.scores["value"][self.scores["evaluator"] == number]
            ends[number] = known_ends(spec) or (np.fmin(0, seen.min()), np.fmax(0, seen.max()))
        return ends[self.evaluator].T


def scale_ends(spec: EvaluatorSpec) -> tuple[float, float] | None:
    """The lowest and the highest of a judge's ratings, or of a function's declared scale."""
    if spec["scale"]:
        return spec["scale"][0][0], spec["scale"][-1][0]
    return (ends[0], ends[1]) if (ends := spec.get("ends")) else None


def known_ends(spec: EvaluatorSpec) -> tuple[float, float] | None:
    """The least and the most that an evaluator's number can be, if it says so."""
    return scale_ends(spec) or ((0, 1) if spec.get("is_share") else None)


def details(specs: Sequence[EvaluatorSpec]) -> set[str]:
    """The raw error rates, if there is another. They move with mere case and punctuation."""
    rates = [spec for spec in specs if spec.get("is_error_rate")]
    raw = {spec["name"] for spec in rates if spec.get("is_detail")}
    return raw if len(raw) < len(rates) else set()


def rate_method(run: RunReader, agents: Sequence[int] | np.ndarray) -> Callable[..., Figures]:
    """`rates`, or what stands in for it in this run, where each group is one of these agents."""
    ends = np.tile([[0.0], [1.0]], len(agents))
    return _allowing_for_looks(rates, run, np.asarray(agents), ends) if run.until else rates


def _allowing_for_looks(
    method: Callable[..., Figures], run: RunReader, agent: np.ndarray, ends: np.ndarray
) -> Callable[..., Figures]:
    """`rates` or the like, for a run whose scores had a say in where it stopped.

    `agent` and `ends` have an entry a group.
    """
    assert run.until
    is_early, gated = run.is_early[agent], max(run.until.gated * run.has_rate.sum(), 1)

    def estimate(*given: np.ndarray, weight: np.ndarray, n_groups: int) -> Figures:
        if is_early.any():
            clusters = Clusters(given[0], given[1], given[2], weight, n_groups)
            early = anytime_means(
                clusters, ends, run.heaviest * run.plan.repeats, EARLY_LEVEL / gated
            )
            if is_early.all():
                return early
        value, low, high = widened(*method(*given, weight=weight, n_groups=n_groups), FINAL_LEVEL)
        found = np.array([value, np.maximum(low, ends[0]), np.minimum(high, ends[1])])
        value, low, high = np.where(is_early, early, found) if is_early.any() else found
        return value, low, high

    return estimate


def summarise(run: RunReader, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    """The summary by the evaluators' own scores, with no correction by labels."""
    groups = Groups(run, by)
    status, has_rate = groups.scores["status"], groups.has_rate
    rate, mean = groups.rates(), groups.means()
    figure = Range(*np.where(has_rate, rate, mean))
    summary = groups.names.assign(
        n=groups.count((status == OK) | (status == AGENT_ERROR)),
        passed=pd.arrays.IntegerArray(groups.count(groups.scores["passed"] == 1), ~has_rate),
        rate=rate.value,
        low=figure.low,
        high=figure.high,
        mean=mean.value,
        not_applicable=groups.count(status == NOT_APPLICABLE),
        agent_errors=groups.count(status == AGENT_ERROR),
        errors=groups.count((status == ERROR) & (status.index < len(run.coded_scores))),
    )
    if (paused := groups.count(run.is_paused(groups.scores))).any():
        summary = with_columns(summary, {"paused": paused})
    if (unscored := groups.unscored()).any():
        worst, best = figure.worst_and_best(groups.is_cost & ~has_rate)
        summary = with_columns(summary, {"unscored": unscored, "worst": worst, "best": best})
    shown = groups.declares("is_summarised")
    return summary if shown.all() else summary[shown]


def with_columns(summary: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Add optional columns to a summary. A field of the same name becomes `case_<name>`."""
    return summary.rename(columns={name: f"case_{name}" for name in columns}).assign(**columns)


def grouped(
    run: RunReader, scores: pd.DataFrame, by: str | Sequence[str] | None
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each score's group number, and each group's agent, evaluator and `by` values."""
    codes = {"agent": scores["agent"].to_numpy(), "evaluator": scores["evaluator"].to_numpy()}
    values = {"agent": run.agent_names, "evaluator": run.evaluator_names}
    for name in one_or_more(by or ()):
        if name == "repeat":
            codes[name], values[name] = scores[name].to_numpy(), np.arange(run.plan.repeats)
        elif name not in codes or f"case_{name}" in run.fields:
            column = case_column(run, name)
            of_case, distinct = pd.factorize(column, sort=True, use_na_sentinel=False)
            codes[column.name], values[column.name] = of_case[scores["case"].to_numpy()], distinct

    group = np.zeros(len(scores), np.int64)
    for name, code in codes.items():
        group = pd.factorize(group * len(values[name]) + code, sort=True)[0]
    member = np.zeros(group.max(initial=-1) + 1, int)
    member[group] = np.arange(len(group))
    return group, pd.DataFrame({name: values[name][code[member]] for name, code in codes.items()})


def case_column(run: RunReader, name: str) -> pd.Series:
    """A field's value for each case, with its spellings made one."""
    if name == "case_id":
        return pd.Series(run.case_ids, name=name)
    for column in (name, f"case_{name}"):
        if column in run.fields:
            values = run.fields[column]
            if values.dtype.kind != "O":
                return values
            return pd.Series(unify_spellings(values.tolist()), name=column)
    known = [*run.fields, "case_id", "repeat"]
    raise InputError(f'No case has a field called "{name}". {choices(name, known)}')


def flag_one_sided_skips(scores: pd.DataFrame) -> pd.DataFrame:
    """Count an agent's "n/a" as unscored where another agent has a score on that case.

    The evaluator applies to the case, so what kept it from scoring was this agent's output.
    """
    skipped = scores["status"] == NOT_APPLICABLE
    if not skipped.any():
        return scores
    asked = scores["case"] * (scores["evaluator"].max() + 1) + scores["evaluator"]
    own = asked * (scores["agent"].max() + 1) + scores["agent"]
    alone = asked.isin(asked[scores["status"] <= AGENT_ERROR]) & ~own.isin(own[~skipped])
    return scores.assign(status=scores["status"].mask(alone, ERROR))


def with_score_bounds(
    scores: pd.DataFrame, specs: list[EvaluatorSpec], lower_is_better: Collection[str] = ()
) -> pd.DataFrame:
    """The scores, with the worst value for each agent's error, and the ends of each score.

    `passed_low`, `passed_high`, `value_low` and `value_high` are the score itself where there is
    one. `lower_is_better` names evaluators whose number is a cost, besides those that say so.
    """
    is_cost = np.array(
        [bool(spec.get("lower_is_better")) or spec["name"] in lower_is_better for spec in specs],
        bool,
    )
    scores = _with_worst_costs(scores, is_cost)
    passed, value = scores["passed"], scores["value"]
    crashed = (scores["status"] == AGENT_ERROR) & value.isna()  # Some have a value of their own.
    unscored = scores["status"] == ERROR
    if not (lost := crashed | unscored).any():
        return scores.assign(
            passed_low=passed, passed_high=passed, value_low=value, value_high=value
        )

    valued = scores[value.notna()]
    own = valued.groupby("evaluator")
    seen = own.agg(low=("value", "min"), high=("value", "max"), verdicts=("passed", "count"))
    seen = seen.reindex(range(len(specs))).itertuples()
    ends = np.array([*map(_value_range, specs, seen, is_cost)], float)
    floor, ceiling, worst_seen = ends[scores["evaluator"]].T
    cost = is_cost[scores["evaluator"]]
    value = value.mask(crashed, worst_seen)

    # In a pooled rate it weighs what its case does elsewhere, or else what the average case does.
    keys = ["evaluator", "case"]
    of_case = valued[valued["case"].isin(scores["case"][lost])].groupby(keys)["weight"].max()
    weight = scores.loc[lost, keys].join(of_case, on=keys)["weight"]
    weight = weight.fillna(scores["evaluator"][lost].map(own["weight"].mean()))
    return scores.assign(
        value=value,
        weight=scores["weight"].mask(lost, weight.fillna(1.0)),
        passed_low=passed.mask(unscored, 0.0),
        passed_high=passed.mask(unscored, 1.0),
        value_low=value.mask(unscored | (crashed & ~cost), floor),
        value_high=value.mask(unscored | (crashed & cost), ceiling),
    )


def _with_worst_costs(scores: pd.DataFrame, is_cost: np.ndarray) -> pd.DataFrame:
    """Raise the cost of each agent's error to the highest on its case, as costs have no cap."""
    failed = (scores["status"] == AGENT_ERROR) & scores["value"].notna()
    if not failed.any():
        return scores
    worst = scores.groupby(["evaluator", "case"])["value"].transform("max")
    return scores.assign(value=scores["value"].mask(failed & is_cost[scores["evaluator"]], worst))


def _value_range(spec: EvaluatorSpec, seen: Any, is_cost: bool) -> tuple[float, float, float]:
    """The least and the most that an evaluator's number can be, and the value of a crash.

    With no scale, the ends are 0 and 1. On a side where a number went past those, there is none.
    """
    if spec["kind"] == "human" or (not scale_ends(spec) and np.isnan(seen.low)):
        return np.nan, np.nan, np.nan
    if ends := scale_ends(spec):
        floor, ceiling = ends
        return floor, ceiling, ceiling if is_cost else floor
    # A cost with no verdict is taken for an error rate, where 1 is "all wrong".
    highest = seen.high if seen.verdicts else max(1, seen.high)
    is_error_rate = spec.get("lower_is_better") and not seen.verdicts
    if is_error_rate:
        top = highest
    elif seen.high <= 1 and not seen.verdicts:
        top = 1
    else:
        top = np.inf
    bottom = 0 if seen.low >= 0 else -np.inf
    return bottom, top, highest if is_cost else min(0, seen.low)
