"""One row an agent, ranked by what holds however its unscored rows would have fallen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from workbench.analysis.correcting import (
    BY_EVALUATOR,
    BY_LABELS,
    LabelledRows,
    figures_of,
    labelled,
    labels_decide,
    mean_scores,
    pass_rates,
)
from workbench.analysis.findings import findings
from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK, RunReader
from workbench.analysis.summary import flag_one_sided_skips, rate_method
from workbench.engine.jobs import RETRIES
from workbench.errors import one_or_more
from workbench.spans.totals import FIGURES
from workbench.stats.intervals import Figures, between

if TYPE_CHECKING:
    from workbench.stats.corrected import Evidence


def leaderboard(run: RunReader) -> pd.DataFrame:
    by_evaluator = pass_rates(run)
    board = pd.concat([_passing_all(run, by_evaluator), _usage(run)], axis=1)

    def insert(heading: str, figure: pd.Series) -> None:
        at = board.columns.get_loc("latency_p50")
        board.insert(at, heading, board["agent"].map(figure), allow_duplicates=True)

    headline, unused, notes = headline_of(run)
    costs = costs_of(run)
    means = mean_scores(run, costs)
    keys = {"rate": -board["rate"]}  # Ties, as where nothing gives a verdict, go by each mean.
    for spec in run.plan.evaluators:
        name = spec["name"]
        column = f"evaluator_{name}" if name in board else name
        rate, mean = (f[f["evaluator"] == name].set_index("agent") for f in (by_evaluator, means))
        if not spec.get("is_summarised") or name in run.only_categories or name in unused:
            continue
        if rate["worst"].notna().any() or mean.empty:
            insert(column, rate["worst"])
            continue
        insert(column, mean["mean"])
        for end in ("low", "high"):
            insert(f"{column}_{end}", mean[end])
        sign = 1 if name in costs else -1
        keys[column] = sign * board["agent"].map(mean["worst"])
        keys[f"{column}, as scored"] = sign * board["agent"].map(mean["mean"])

    order = [column for column in keys if keys[column].notna().any()]
    order.sort(key=lambda column: column != headline)
    # A tie on the first figure goes against faults.
    faults = [board["agent_errors"], board["errors"]]
    ranked = [keys[column] for column in order]
    rank = np.lexsort([*ranked[:1], *faults, *ranked[1:]][::-1])
    if run.stop:
        rank = _below_their_betters([*rank], run.stop.beaten_by)
    board = board.iloc[rank[np.isin(rank, run.agent_numbers)]].reset_index(drop=True)
    if order and order[0] != "rate":
        board = _deciding_first(board, order[0], run)
    if order and any(spec.get("is_error_rate") for spec in run.plan.evaluators):
        return findings(board, notes, _details(board, order[0], run))
    return findings(board, notes) if notes else board


def costs_of(run: RunReader, named: str | Sequence[str] = ()) -> set[str]:
    """The evaluators for which lower is better: those that say so, and those named."""
    declared = {spec["name"] for spec in run.plan.evaluators if spec.get("lower_is_better")}
    return {*declared, *one_or_more(named), *(run.until.lower_is_better if run.until else ())}


def headline_of(run: RunReader) -> tuple[str | None, set[str], list[str]]:
    """The evaluator that ranks before all else, the stand-ins that add nothing, and any notes."""
    specs = run.plan.evaluators
    headline = specs[0]["name"] if specs and specs[0].get("is_headline") else None
    unused, notes = set(), []
    for spec in specs:
        if (stands_in := spec.get("stands_in")) and stands_in["evaluator"] in run.evaluators:
            whole = run if run.agent is None else RunReader(run.stored)
            name, usual = spec["name"], stands_in["evaluator"]
            ours, theirs = (whole.scores_of(n).set_index("row")["value"] for n in (name, usual))
            if not (ours - theirs).abs().gt(0).any():
                unused.add(name)
            elif usual == headline:
                headline = name
                notes.append(f'{stands_in["why"]}, so "{name}" ranks the agents, not "{usual}".')
    return headline, unused, notes


def _deciding_first(board: pd.DataFrame, headline: str, run: RunReader) -> pd.DataFrame:
    """Open with the figure that ranks, its peers, time, cost and faults. Empty columns go last."""
    peers = [spec["name"] for spec in run.plan.evaluators if spec.get("is_headline")]
    first = ["agent", headline, f"{headline}_low", f"{headline}_high", *peers]
    first += ["latency_p50", "cost", "agent_errors", "errors"]

    def place(at: int) -> tuple[bool, int]:
        name = board.columns[at]
        return board.iloc[:, at].isna().all(), first.index(name) if name in first else len(first)

    return board.iloc[:, sorted(range(board.shape[1]), key=place)]


def _details(board: pd.DataFrame, headline: str, run: RunReader) -> list[str]:
    """All but the figure that ranks, its interval, the other figures, speed, cost and faults."""
    specs = run.plan.evaluators
    others = [spec["name"] for spec in specs if spec["name"] != headline]
    hidden = {f"{name}_{end}" for name in others for end in ("low", "high")}
    hidden |= {spec["name"] for spec in specs if spec.get("is_detail")} - {headline}
    hidden |= {"n", "latency_p95", "input_tokens", "output_tokens", "audio_s_p50"}
    hidden |= {name for name in ("agent_errors", "errors") if not board[name].any()}
    if headline != "rate":
        hidden |= {"rate", "low", "high"}
    return [name for name, cells in board.items() if name in hidden or cells.isna().all()]


def _below_their_betters(rank: list[int], beaten_by: list[int | None]) -> np.ndarray:
    """Move each dropped agent below the one that beat it, as its few cases may have been easy."""
    for _ in beaten_by:
        for loser, winner in enumerate(beaten_by):
            if winner is not None and rank.index(loser) < rank.index(winner):
                rank.remove(loser)
                rank.insert(rank.index(winner) + 1, loser)
    return np.array(rank)


def _passing_all(run: RunReader, by_evaluator: pd.DataFrame) -> pd.DataFrame:
    """`rate` is the share that is known to pass every evaluator. `high` allows for the unscored."""
    size = len(run.agent_names)
    verdicts = run.verdicts(scores=flag_one_sided_skips(run.planned_scores))
    agent, case = verdicts["agent"].to_numpy(), verdicts["case"].to_numpy()

    method = rate_method(run, range(size))

    def estimate(passed: np.ndarray) -> Figures:
        weight = run.sample_weights[case]
        return method(agent, run.clusters[case], passed, weight=weight, n_groups=size)

    ends = (verdicts[column].to_numpy() for column in ("passed_low", "passed_low", "passed_high"))
    found = between(estimate, agent, *ends)
    scored = verdicts if run.has_rate.any() else run.rows.query(f"status <= {AGENT_ERROR}")
    board = pd.DataFrame(
        {"agent": run.agent_names, "n": np.bincount(scored["agent"], minlength=size)}
    )
    board = board.assign(rate=found.least, low=found.low, high=found.high)
    if (unscored := verdicts["passed_low"] < verdicts["passed_high"]).any():
        board["unscored"] = np.bincount(agent[unscored], minlength=size)

    by_evaluator = by_evaluator[~by_evaluator.groupby("evaluator")["too_few"].transform("all")]
    corrected = {*by_evaluator["evaluator"][by_evaluator["basis"] == BY_LABELS]}
    if corrected:
        board["basis"] = BY_EVALUATOR
        skipped = run.coded_scores["evaluator"][run.coded_scores["status"] == NOT_APPLICABLE]
        skipping = run.evaluator_names[skipped.unique()]
        given = {name: own for name, own in labelled(run).items() if name in corrected}
        for number, evidence in _passing_all_by_labels(run, given).items():
            _, low, high, worst, _ = figures_of(evidence)
            # Passing everything can't be commoner than passing one thing that applies throughout.
            own = by_evaluator[by_evaluator["agent"] == run.agent_names[number]]
            own = own[~own["evaluator"].isin(skipping)]
            worst, low = min([worst, *own["worst"]]), min([low, *own["low"]])
            board.loc[number, ["rate", "low", "high", "basis"]] = worst, low, high, BY_LABELS
    return board


def _passing_all_by_labels(run: RunReader, given: dict[str, LabelledRows]) -> dict[int, Evidence]:
    """Each agent's rate of passing everything, with labels in the place of their evaluators.

    If they were labelled on different items, each is taken in turn, and the lowest rate stands.
    """

    def by_agent(some: dict[str, LabelledRows]) -> dict[int, Evidence]:
        joint = _joint_verdict(run, some)
        parts = joint.rows.groupby("agent").indices
        return {n: found for n, at in parts.items() if (found := joint.evidence(run, at))}

    together = by_agent(given)
    if len(given) == 1 or labels_decide(together.values()):
        return together
    apart = [each for name, own in given.items() for each in by_agent({name: own}).items()]
    return dict(sorted(apart, key=lambda each: -each[1].estimate().value))


def _joint_verdict(run: RunReader, given: dict[str, LabelledRows]) -> LabelledRows:
    """Passing every evaluator as one verdict, labelled where all of `given` have a label."""
    by_machine, scores = run.verdicts(), run.planned_scores
    index = by_machine.index
    for own in given.values():
        index = index.union(own.rows.index)
    agent, case, _ = run.plan.place(index.to_numpy())
    rows = pd.DataFrame({"agent": agent, "case": case, "item": index, "sealed": True}, index)
    rows["failed"] = run.rows["status"].reindex(index) == AGENT_ERROR
    rows["verdict"] = by_machine["passed"]
    rows["declined"], rows["new"] = ~index.isin(by_machine.index), False

    others = (run.has_rate & ~np.isin(run.evaluator_names, [*given]))[scores["evaluator"]]
    spoilt = scores["row"][others & ((scores["passed"] == 0) | (scores["status"] == ERROR))]
    passed, weight = pd.Series(~index.isin(spoilt) * 1.0, index), pd.Series(np.nan, index)
    reused = pd.Series(False, index)
    for own in given.values():
        labels = own.labels.fillna(1.0).groupby(level=0).mean()
        on_rows = labels.reindex(own.rows["item"]).set_axis(own.rows.index)
        passed[own.rows.index] *= on_rows["passed"]
        weight = weight.fillna(on_rows["weight"])
        rows.loc[own.rows.index, "sealed"] &= own.rows["sealed"]
        rows.loc[own.rows.index, "new"] |= own.rows["new"]
        reused[own.rows.index] |= on_rows["reused"] == 1
        rows.loc[own.rows.index, "item"] = own.rows["item"]
    labels = pd.DataFrame({"passed": passed, "weight": weight, "reused": reused})
    labels = labels.set_axis(rows["item"]).dropna()
    people_only = any(own.people_only for own in given.values())
    return LabelledRows(rows, labels, people_only, any(own.saw_labels for own in given.values()))


def _usage(run: RunReader) -> pd.DataFrame:
    rows, size = run.rows, len(run.agent_names)
    broken = run.coded_scores[run.coded_scores["status"] == ERROR].drop_duplicates("row")
    measures = run.measures.drop(columns=RETRIES, errors="ignore")
    answered = rows["status"] == OK
    spent = run.usage[[*FIGURES]]
    is_unknown = spent[answered].isna().groupby(rows["agent"]).any()
    totals = spent.groupby(rows["agent"]).sum(min_count=1)
    paused = np.bincount(rows["agent"][run.paused_rows], minlength=size)
    # Past the part that was reached, only the quick rows were done.
    latency = run.usage["latency_s"].where(run.reached[rows["agent"], rows["case"]])
    return pd.DataFrame(index=range(size)).assign(
        latency_p50=latency.groupby(rows["agent"]).agg(run.quantile, 0.5),
        latency_p95=latency.groupby(rows["agent"]).agg(run.quantile, 0.95),
        **measures.groupby(rows["agent"]).median().add_suffix("_p50"),
        **totals.mask(is_unknown.reindex(totals.index, fill_value=False)),
        agent_errors=np.bincount(rows["agent"][rows["status"] == AGENT_ERROR], minlength=size),
        errors=np.bincount(broken["agent"], minlength=size),
        **({"paused": paused} if paused.any() else {}),
    )
