"""Rows that should have a score and have none, and how they could have fallen.

An evaluator that broke, an outage or a stopped run is often the very failure under test. So each
figure is also taken with those rows at their lowest and at their highest, and whatever decides
something must hold for both.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE


def due_from_all(marks: pd.DataFrame) -> pd.DataFrame:
    """Count an agent's "n/a" as unscored where another agent has a score on that case.

    The evaluator applies to the case, so what kept it from scoring was this agent's output.
    """
    skipped = marks["status"] == NOT_APPLICABLE
    if not skipped.any():
        return marks
    asked = marks["case"] * (marks["evaluator"].max() + 1) + marks["evaluator"]
    own = asked * (marks["agent"].max() + 1) + marks["agent"]
    alone = asked.isin(asked[marks["status"] <= AGENT_ERROR]) & ~own.isin(own[~skipped])
    return marks.assign(status=marks["status"].mask(alone, ERROR))


def counted_scores(
    marks: pd.DataFrame, specs: list[dict[str, Any]], lower_is_better: Collection[str] = ()
) -> pd.DataFrame:
    """The marks, with the worst value for each agent's error, and the ends of each score.

    `passed_low`, `passed_high`, `value_low` and `value_high` are the score itself where there is
    one. `lower_is_better` names evaluators whose number is a cost, besides those that say so.
    """
    is_cost = np.array(
        [bool(spec.get("lower_is_better")) or spec["name"] in lower_is_better for spec in specs],
        bool,
    )
    marks = _with_worst_costs(marks, is_cost)
    passed, value = marks["passed"], marks["value"]
    crashed = (marks["status"] == AGENT_ERROR) & value.isna()  # Some have a value of their own.
    unscored = marks["status"] == ERROR
    if not (lost := crashed | unscored).any():
        return marks.assign(
            passed_low=passed, passed_high=passed, value_low=value, value_high=value
        )

    valued = marks[value.notna()]
    own = valued.groupby("evaluator")
    seen = own.agg(low=("value", "min"), high=("value", "max"), verdicts=("passed", "count"))
    seen = seen.reindex(range(len(specs))).itertuples()
    ends = np.array([*map(_ends, specs, seen, is_cost)], float)
    floor, ceiling, worst_seen = ends[marks["evaluator"]].T
    cost = is_cost[marks["evaluator"]]
    value = value.mask(crashed, worst_seen)

    # In a pooled rate it weighs what its case does elsewhere, or else what the average case does.
    keys = ["evaluator", "case"]
    of_case = valued[valued["case"].isin(marks["case"][lost])].groupby(keys)["weight"].max()
    weight = marks.loc[lost, keys].join(of_case, on=keys)["weight"]
    weight = weight.fillna(marks["evaluator"][lost].map(own["weight"].mean()))
    return marks.assign(
        value=value,
        weight=marks["weight"].mask(lost, weight.fillna(1.0)),
        passed_low=passed.mask(unscored, 0.0),
        passed_high=passed.mask(unscored, 1.0),
        value_low=value.mask(unscored | (crashed & ~cost), floor),
        value_high=value.mask(unscored | (crashed & cost), ceiling),
    )


def _with_worst_costs(marks: pd.DataFrame, is_cost: np.ndarray) -> pd.DataFrame:
    """An error rate has no ceiling, so a failure's own is raised to the worst on its case."""
    failed = (marks["status"] == AGENT_ERROR) & marks["value"].notna()
    if not failed.any():
        return marks
    worst = marks.groupby(["evaluator", "case"])["value"].transform("max")
    return marks.assign(value=marks["value"].mask(failed & is_cost[marks["evaluator"]], worst))


def _ends(spec: dict[str, Any], seen: Any, is_cost: bool) -> tuple[float, float, float]:
    """The least and the most that an evaluator's number can be, and the value of a crash.

    With no scale, the ends are 0 and 1. On a side where a number went past those, there is none.
    """
    if spec["kind"] == "human" or (not spec["scale"] and np.isnan(seen.low)):
        return np.nan, np.nan, np.nan
    if spec["scale"]:
        floor, ceiling = spec["scale"][0][0], spec["scale"][-1][0]
        return floor, ceiling, ceiling if is_cost else floor
    # A cost with no verdict is taken for an error rate, where 1 is "all wrong".
    highest = seen.high if seen.verdicts else max(1, seen.high)
    is_error_rate = spec.get("lower_is_better") and not seen.verdicts
    ceiling = highest if is_error_rate else 1 if seen.high <= 1 and not seen.verdicts else np.inf
    return 0 if seen.low >= 0 else -np.inf, ceiling, highest if is_cost else min(0, seen.low)
