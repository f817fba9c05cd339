"""One row an agent, ranked by what holds however its unscored rows would have fallen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from workbench.analysis.correcting import Labelled, labelled
from workbench.analysis.deciding import (
    BY_EVALUATOR,
    BY_LABELS,
    figures_of,
    labels_decide,
    mean_scores,
    pass_rates,
)
from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK, Tables
from workbench.analysis.unscored import due_from_all
from workbench.engine.jobs import RETRIES
from workbench.run import Run
from workbench.stats.intervals import between, rates

if TYPE_CHECKING:
    from workbench.stats.corrected import Evidence


def leaderboard(run: Run) -> pd.DataFrame:
    tables, by_evaluator = run.tables, pass_rates(run)
    board = pd.concat([_passing_all(run, by_evaluator), _usage(tables)], axis=1)

    def insert(heading: str, figure: pd.Series) -> None:
        at = board.columns.get_loc("latency_p50")
        board.insert(at, heading, board["agent"].map(figure), allow_duplicates=True)

    means = mean_scores(run)
    keys = {"rate": -board["rate"]}  # Ties, as where nothing gives a verdict, go by each mean.
    for spec in tables.run.plan.evaluators:
        name = spec["name"]
        column = f"evaluator_{name}" if name in board else name
        rate, mean = (f[f["evaluator"] == name].set_index("agent") for f in (by_evaluator, means))
        if "sides" in spec:
            continue
        if rate["worst"].notna().any() or mean.empty:
            insert(column, rate["worst"])
            continue
        insert(column, mean["mean"])
        for end in ("low", "high"):
            insert(f"{column}_{end}", mean[end])
        sign = 1 if spec.get("lower_is_better") else -1
        keys[column] = sign * board["agent"].map(mean["worst"])
        keys[f"{column}, as scored"] = sign * board["agent"].map(mean["mean"])

    order = [column for column in keys if keys[column].notna().any()]
    first = next(iter(tables.run.plan.evaluators), {})
    if first.get("lower_is_better") and first["name"] in {"wer", "cer"} & {*order}:
        order.sort(key=lambda column: column != first["name"])  # Whole clips are a cruder measure.
    # A tie on the first figure goes against faults.
    faults = [board["agent_errors"], board["errors"]]
    ranked = [keys[column] for column in order]
    rank = np.lexsort([*ranked[:1], *faults, *ranked[1:]][::-1])
    return board.iloc[rank[np.isin(rank, tables.agent_numbers)]].reset_index(drop=True)


def _passing_all(run: Run, by_evaluator: pd.DataFrame) -> pd.DataFrame:
    """`rate` is the share that is known to pass every evaluator. `high` allows for the unscored."""
    tables, size = run.tables, len(run.tables.agents)
    verdicts = tables.verdicts(marks=due_from_all(tables.due))
    agent, case = verdicts["agent"].to_numpy(), verdicts["case"].to_numpy()

    def estimate(passed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return rates(agent, tables.clusters[case], passed, size, tables.sample_weights[case])

    ends = (verdicts[column].to_numpy() for column in ("passed_low", "passed_low", "passed_high"))
    found = between(estimate, agent, *ends)
    scored = verdicts if tables.has_rate.any() else tables.rows.query(f"status <= {AGENT_ERROR}")
    board = pd.DataFrame(
        {"agent": tables.agents, "n": np.bincount(scored["agent"], minlength=size)}
    )
    board = board.assign(rate=found.least, low=found.low, high=found.high)
    if (unscored := verdicts["passed_low"] < verdicts["passed_high"]).any():
        board["unscored"] = np.bincount(agent[unscored], minlength=size)

    by_evaluator = by_evaluator[~by_evaluator.groupby("evaluator")["too_few"].transform("all")]
    corrected = {*by_evaluator["evaluator"][by_evaluator["basis"] == BY_LABELS]}
    if corrected:
        board["basis"] = BY_EVALUATOR
        skipped = tables.marks["evaluator"][tables.marks["status"] == NOT_APPLICABLE]
        skipping = tables.evaluators[skipped.unique()]
        given = {name: own for name, own in labelled(run).items() if name in corrected}
        for number, evidence in _by_people(tables, given).items():
            _, low, high, worst, _ = figures_of(evidence)
            # Passing everything can't be commoner than passing one thing that applies throughout.
            own = by_evaluator[by_evaluator["agent"] == tables.agents[number]]
            own = own[~own["evaluator"].isin(skipping)]
            worst, low = min([worst, *own["worst"]]), min([low, *own["low"]])
            board.loc[number, ["rate", "low", "high", "basis"]] = worst, low, high, BY_LABELS
    return board


def _by_people(tables: Tables, given: dict[str, Labelled]) -> dict[int, Evidence]:
    """Each agent's rate of passing everything, with labels in the place of their evaluators.

    If they were labelled on different items, each is taken in turn, and the lowest rate stands.
    """

    def by_agent(some: dict[str, Labelled]) -> dict[int, Evidence]:
        joint = _joined(tables, some)
        parts = joint.rows.groupby("agent").indices
        return {n: found for n, at in parts.items() if (found := joint.evidence(tables, at))}

    together = by_agent(given)
    if len(given) == 1 or labels_decide(together.values()):
        return together
    apart = [each for name, own in given.items() for each in by_agent({name: own}).items()]
    return dict(sorted(apart, key=lambda each: -each[1].estimate().value))


def _joined(tables: Tables, given: dict[str, Labelled]) -> Labelled:
    """Passing every evaluator as one verdict, labelled where all of `given` have a label."""
    by_machine, marks = tables.verdicts(), tables.due
    index = by_machine.index
    for own in given.values():
        index = index.union(own.rows.index)
    agent, case, _ = tables.run.plan.place(index.to_numpy())
    rows = pd.DataFrame({"agent": agent, "case": case, "item": index, "sealed": True}, index)
    rows["failed"] = tables.rows["status"].reindex(index) == AGENT_ERROR
    rows["verdict"] = by_machine["passed"]
    rows["declined"] = ~index.isin(by_machine.index)

    others = (tables.has_rate & ~np.isin(tables.evaluators, [*given]))[marks["evaluator"]]
    spoilt = marks["row"][others & ((marks["passed"] == 0) | (marks["status"] == ERROR))]
    passed, weight = pd.Series(~index.isin(spoilt) * 1.0, index), pd.Series(np.nan, index)
    for own in given.values():
        labels = own.labels.fillna(1.0).groupby(level=0).mean()
        on_rows = labels.reindex(own.rows["item"]).set_axis(own.rows.index)
        passed[own.rows.index] *= on_rows["passed"]
        weight = weight.fillna(on_rows["weight"])
        rows.loc[own.rows.index, "sealed"] &= own.rows["sealed"]
        rows.loc[own.rows.index, "item"] = own.rows["item"]
    labels = pd.DataFrame({"passed": passed, "weight": weight}).set_axis(rows["item"]).dropna()
    people_only = any(own.people_only for own in given.values())
    return Labelled(rows, labels, people_only, any(own.saw_labels for own in given.values()))


def _usage(tables: Tables) -> pd.DataFrame:
    rows, size = tables.rows, len(tables.agents)
    usage = tables.usage.groupby(rows["agent"])
    broken = tables.marks[tables.marks["status"] == ERROR].drop_duplicates("row")
    measures = tables.measures.drop(columns=RETRIES, errors="ignore")
    answered = rows["status"] == OK
    unpriced = (tables.usage["cost"].isna() & answered).groupby(rows["agent"]).any()
    return pd.DataFrame(index=range(size)).assign(
        latency_p50=usage["latency_s"].agg(tables.quantile, 0.5),
        latency_p95=usage["latency_s"].agg(tables.quantile, 0.95),
        **measures.groupby(rows["agent"]).median().add_suffix("_p50"),
        input_tokens=usage["input_tokens"].sum(min_count=1),
        output_tokens=usage["output_tokens"].sum(min_count=1),
        cost=usage["cost"].sum(min_count=1).mask(unpriced),
        agent_errors=np.bincount(rows["agent"][rows["status"] == AGENT_ERROR], minlength=size),
        errors=np.bincount(broken["agent"], minlength=size),
    )
