"""Rates, means and the leaderboard, each with its interval."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.errors import InputError, choices, one_or_more
from workbench.files.spellings import one_spelling
from workbench.records import dump_json
from workbench.runs.tables import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK, Tables
from workbench.stats.intervals import means, rates
from workbench.stats.pairwise import shares


def summarise(tables: Tables, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    specs = tables.run.plan.evaluators
    marks = counted_scores(tables.marks, specs)
    group, names = grouped(tables, marks, by)
    size = len(names)
    status, case = marks["status"].to_numpy(), marks["case"].to_numpy()
    evaluator = np.zeros(size, int)
    evaluator[group] = marks["evaluator"]
    has_rate = tables.has_rate[evaluator]

    def count(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(group[chosen], minlength=size)

    passed = marks["passed"].to_numpy()
    judged = has_rate[group] & ~np.isnan(passed)
    stands_for = tables.sample_weights[case]
    rate, low, high = rates(group[judged], case[judged], passed[judged], size, stands_for[judged])
    mean = np.full(size, np.nan)
    value = marks["value"].to_numpy()
    if (valued := ~np.isnan(value)).any():
        weight = (marks["weight"].to_numpy() * stands_for)[valued]
        mean, mean_low, mean_high = means(group[valued], case[valued], value[valued], weight, size)
        if (is_share := np.array([e.get("is_share", False) for e in specs])[evaluator]).any():
            _, *bounds = shares(group[valued], case[valued], value[valued], weight, size)
            mean_low, mean_high = np.where(is_share, bounds, [mean_low, mean_high])
        low, high = np.where(has_rate, low, mean_low), np.where(has_rate, high, mean_high)

    summary = names.assign(
        n=count((status == OK) | (status == AGENT_ERROR)),
        passed=pd.arrays.IntegerArray(count(passed == 1), ~has_rate),
        rate=rate,
        low=low,
        high=high,
        mean=mean,
        not_applicable=count(status == NOT_APPLICABLE),
        agent_errors=count(status == AGENT_ERROR),
        errors=count(status == ERROR),
    )
    # A pair's replies are in a random order, so a mean of which place won would say nothing.
    by_place = np.array(["sides" in spec for spec in specs], bool)[evaluator]
    return summary[~by_place] if by_place.any() else summary


def counted_scores(marks: pd.DataFrame, specs: list[dict[str, Any]]) -> pd.DataFrame:
    """The marks, with the worst value for each agent's error, so that a crash can't help a mean."""
    marks = _with_worst_costs(marks, specs)
    crashed = (marks["status"] == AGENT_ERROR) & marks["value"].isna()  # Some have their own.
    if not crashed.any():
        return marks
    valued, lost = marks[marks["value"].notna()], marks[crashed]
    own = valued.groupby("evaluator")
    seen = own.agg(low=("value", "min"), high=("value", "max"), verdicts=("passed", "count"))
    seen = seen.reindex(range(len(specs))).itertuples()
    worst = np.array([_worst(spec, row) for spec, row in zip(specs, seen, strict=True)], float)
    # In a pooled rate it weighs what its case does elsewhere, or else what the average case does.
    keys = ["evaluator", "case"]
    of_case = valued[valued["case"].isin(lost["case"])].groupby(keys)["weight"].max()
    weight = lost[keys].join(of_case, on=keys)["weight"]
    weight = weight.fillna(lost["evaluator"].map(own["weight"].mean()))
    return marks.assign(
        value=marks["value"].mask(crashed, worst[marks["evaluator"]]),
        weight=marks["weight"].mask(crashed, weight.fillna(1.0)),
    )


def _with_worst_costs(marks: pd.DataFrame, specs: list[dict[str, Any]]) -> pd.DataFrame:
    """An error rate has no ceiling, so a failure's own is raised to the worst on its case."""
    is_cost = np.array([bool(spec.get("lower_is_better")) for spec in specs], bool)
    failed = (marks["status"] == AGENT_ERROR) & marks["value"].notna()
    if not failed.any():
        return marks
    worst = marks.groupby(["evaluator", "case"])["value"].transform("max")
    return marks.assign(value=marks["value"].mask(failed & is_cost[marks["evaluator"]], worst))


def _worst(spec: dict[str, Any], seen: Any) -> float:
    cost = spec.get("lower_is_better")
    if spec["kind"] == "human":
        return np.nan
    if spec["scale"]:
        return spec["scale"][-1 if cost else 0][0]
    if cost:  # A cost with no verdict is taken for an error rate, where 1 is "all wrong".
        return seen.high if seen.verdicts else np.maximum(1, seen.high)
    return np.minimum(0, seen.low)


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
            return pd.Series(one_spelling([*map(_groupable, values.tolist())]), name=column)
    known = [*tables.fields, "case_id", "repeat"]
    raise InputError(f'No case has a field called "{name}". {choices(name, known)}')


def _groupable(value: object) -> object:
    return dump_json(value) if isinstance(value, list | dict) else value


def leaderboard(tables: Tables) -> pd.DataFrame:
    rows, size = tables.rows, len(tables.agents)
    counted = rows[tables.outcomes["counted"]]
    scored = counted if tables.has_rate.any() else rows[rows["status"] <= AGENT_ERROR]
    passed = tables.outcomes["passed"][counted.index].to_numpy(bool)
    weight = tables.sample_weights[counted["case"]]
    rate, low, high = rates(counted["agent"], counted["case"], passed, size, weight)
    usage = tables.usage.groupby(rows["agent"])
    broken = tables.marks[tables.marks["status"] == ERROR].drop_duplicates("row")
    answered = rows["status"] == OK
    unpriced = (tables.usage["cost"].isna() & answered).groupby(rows["agent"]).any()
    board = pd.DataFrame(
        {
            "agent": tables.agents,
            "n": np.bincount(scored["agent"], minlength=size),
            "rate": rate,
            "low": low,
            "high": high,
        }
    ).assign(
        latency_p50=usage["latency_s"].agg(tables.quantile, 0.5),
        latency_p95=usage["latency_s"].agg(tables.quantile, 0.95),
        **tables.measures.groupby(rows["agent"]).median().add_suffix("_p50"),
        input_tokens=usage["input_tokens"].sum(min_count=1),
        output_tokens=usage["output_tokens"].sum(min_count=1),
        cost=usage["cost"].sum(min_count=1).mask(unpriced),
        agent_errors=np.bincount(rows["agent"][rows["status"] == AGENT_ERROR], minlength=size),
        errors=np.bincount(broken["agent"], minlength=size),
    )
    summary = summarise(tables)
    costs = {spec["name"] for spec in tables.run.plan.evaluators if spec.get("lower_is_better")}
    ascending = {"rate": False}  # Ties, as where nothing gives a verdict, go by each mean in turn.
    for name, own in summary.set_index("agent").groupby("evaluator", sort=False):
        column = f"evaluator_{name}" if name in board else name
        figures = {column: own["rate"].fillna(own["mean"])}
        if own["rate"].isna().all() and own["mean"].notna().any():
            figures |= {f"{column}_{end}": own[end] for end in ("low", "high")}
            ascending[column] = name in costs
        for heading, figure in figures.items():
            at = board.columns.get_loc("latency_p50")
            board.insert(at, heading, board["agent"].map(figure), allow_duplicates=True)
    order = [column for column in ascending if board[column].notna().any()]
    if (first := next(iter(tables.evaluators), None)) in costs & {"wer", "cer"} & {*order}:
        order.sort(key=lambda column: column != first)  # Passing whole clips is a cruder measure.
    order.insert(1, "agent_errors")  # A tie on the first figure goes against failures.
    return board.iloc[tables.agent_numbers].sort_values(
        order, ascending=[ascending.get(c, True) for c in order], kind="stable", ignore_index=True
    )
