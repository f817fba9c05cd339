"""Runs' verdicts along the calendar, each with people's verdict where there is one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.analysis.clustering import cluster_codes, joined
from workbench.analysis.items import is_pass
from workbench.analysis.labels import edited_versions, labels_on, latest
from workbench.analysis.reader import AGENT_ERROR, ERROR, OK
from workbench.errors import InputError
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.monitoring.fields import MAX_VALUES, NONE, groupings
from workbench.monitoring.overlap import pooled_weights
from workbench.records import SAMPLE_WEIGHT
from workbench.run import Run, checked_run, load_run
from workbench.store.runs import runs_with_name
from workbench.store.workspace import Workspace
from workbench.tables.grouping import unify_spellings
from workbench.traces.times import times_as_written

if TYPE_CHECKING:
    from workbench._typing import RunLike


def runs_from(given: RunLike | Sequence[RunLike]) -> list[Run]:
    """Return the runs meant, the oldest first. A name stands for every run that has it."""
    runs: list[Run] = []
    listed: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    for each in listed:
        if isinstance(each, str):
            named = runs_with_name(Workspace.find(), each)
            runs += [Run(stored) for stored in named] or [load_run(each)]
        else:
            runs.append(checked_run(each))
    if not runs:
        raise InputError("There are no runs. Expected a run of a sample, or a list of them.")
    for run in runs:
        if len(run.agents) > 1:
            raise InputError(f'Drift is for one agent. Choose one, as in run["{run.agents[0]}"].')
    return sorted(runs, key=lambda run: run.stored.started)


def dated_verdicts(
    runs: list[Run], by: str | Sequence[str] | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row for each verdict that is due, and beside it the case's fields.

    `passed` is NaN where there is none. Of two verdicts on one trace, the newer counts.
    """
    cases = pd.concat([_cases(run).assign(sample=n) for n, run in enumerate(runs)])
    cases = cases.reset_index(drop=True)
    cases["trace"] = cases.groupby(["case_id", "at"], sort=False, dropna=False).ngroup()
    cases["cluster"] = _clusters(runs, cases)
    starts = np.cumsum([0, *(run.stored.plan.cases for run in runs)])
    verdicts = pd.concat(
        [_verdicts(run).assign(run=n) for n, run in enumerate(runs)], ignore_index=True
    )
    verdicts["place"] = starts[verdicts["run"]] + verdicts["case"]
    verdicts = verdicts.join(cases[["case_id", "day", "trace", "cluster"]], on="place")
    verdicts = verdicts.loc[verdicts["has_verdict"].sort_values(kind="stable").index]
    verdicts = verdicts.drop_duplicates(["trace", "repeat", "evaluator"], keep="last").sort_index()
    verdicts["weight"] = _weights(runs, cases, verdicts)
    verdicts = verdicts[verdicts["applies"] & (verdicts["weight"] > 0)].reset_index(drop=True)
    fields = pd.concat([groupings(run, by) for run in runs], ignore_index=True)
    fields = fields.take(verdicts["place"]).reset_index(drop=True)
    # An output that many users got has one label, which is one piece of evidence on one day.
    labelled = verdicts.dropna(subset="people").sample(frac=1, random_state=0)
    again = labelled.index[labelled.duplicated(["evaluator", "version", "item"])]
    verdicts.loc[again, "people"] = np.nan
    fields = fields.mask(fields.isna(), NONE)
    for name in fields if len(runs) > 1 else ():  # Each run has chosen its own spellings.
        fields[name] = pd.Series(unify_spellings(fields[name].tolist()), dtype=object)
    return verdicts, fields


def _cases(run: Run) -> pd.DataFrame:
    reader, (at, day) = run.reader, times(run)
    columns = {"case_id": reader.case_ids, "at": at, "day": day, "weight": reader.sample_weights}
    return pd.DataFrame(columns | {"cluster": reader.clusters})


def _clusters(runs: list[Run], cases: pd.DataFrame) -> np.ndarray:
    """Each run's own clusters, joined where runs hold the same case or one conversation's turns."""
    if len(runs) == 1:
        return cases["cluster"].to_numpy()
    case, ids = pd.factorize(cases["case_id"])
    fields = pd.concat([run.reader.fields for run in runs], ignore_index=True)
    fields = fields[~cases["case_id"].duplicated()].reset_index(drop=True)
    across = cluster_codes([*ids], fields, runs[-1].stored.plan.cluster)[case]
    within = cases.groupby(["sample", "cluster"]).ngroup()
    return joined(len(cases), [(cases.index, across), (cases.index, within)])


def _weights(runs: list[Run], cases: pd.DataFrame, verdicts: pd.DataFrame) -> np.ndarray:
    """Each verdict's weight, pooled over the runs that have its evaluator."""
    if len(runs) == 1:
        return cases["weight"].to_numpy()[verdicts["place"]]
    first = ~cases["trace"].duplicated()
    traces = cases[first].reset_index(drop=True)
    time = pd.to_datetime(traces["at"].astype(str), utc=True, format="ISO8601", errors="coerce")
    time = time.dt.tz_localize(None).fillna(traces["day"])
    traces = traces[["day"]].assign(time=time.to_numpy("datetime64[ns]").astype("int64"))
    fields = pd.concat([run.reader.fields for run in runs], join="inner", ignore_index=True)
    fields = fields[first].drop(columns=["at", SAMPLE_WEIGHT], errors="ignore").astype(str)
    codes = pd.DataFrame(
        {
            name: pd.factorize(column, use_na_sentinel=False)[0]
            for name, column in fields.items()
            if column.nunique() <= MAX_VALUES
        }
    )

    @cache
    def pooled(samples: tuple[int, ...]) -> np.ndarray:
        draws = cases.loc[cases["sample"].isin(samples), ["sample", "trace", "weight"]]
        return pooled_weights(draws, traces, codes)

    weights, trace = np.zeros(len(verdicts)), verdicts["trace"].to_numpy()
    for name, rows in verdicts.groupby("evaluator").indices.items():
        having = tuple(n for n, run in enumerate(runs) if name in run.evaluators)
        weights[rows] = pooled(having)[trace[rows]]
    return weights


def _verdicts(run: Run) -> pd.DataFrame:
    reader, specs = run.reader, run.stored.plan.evaluators
    due = reader.planned_scores[reader.has_rate[reader.planned_scores["evaluator"]]]
    evaluator, status = due["evaluator"].to_numpy(), due["status"].to_numpy()
    said = _human_pass_shares(run)
    keys = zip(evaluator.tolist(), due["row"].tolist(), strict=True)
    people = np.array([said.get(key, np.nan) for key in keys], float)
    passed = due["passed"].to_numpy()
    return due[["row", "case", "repeat"]].assign(
        # Where the evaluator gave no verdict, people's stands in for it.
        passed=np.where(np.isnan(passed), people, passed),
        has_verdict=status != ERROR,
        applies=(status == ERROR) | ~np.isnan(passed) | ~np.isnan(people),
        evaluator=reader.evaluator_names[evaluator],
        version=np.array([spec["version"] for spec in specs], object)[evaluator],
        is_code=np.array([spec["kind"] == "code" for spec in specs], bool)[evaluator],
        crashed=status == AGENT_ERROR,
        item=reader.rows["item"].reindex(due["row"]).to_numpy(),
        people=np.where(status == OK, people, np.nan),
    )


def times(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Each case's time as it is written, and its day by that clock. With none, the run's."""
    fields, ids = run.reader.fields, run.reader.case_ids
    at = fields["at"] if "at" in fields else pd.Series(run.stored.started, fields.index)
    try:
        day = pd.to_datetime(at.astype(str).str[:10], format="%Y-%m-%d")
    except ValueError:
        day = pd.Series(pd.NaT)
    if day.isna().any():
        read, _ = times_as_written(at.tolist(), lambda place: f'The case "{ids[place]}"', None)
        day = read.tz_localize(None).normalize()
    return at.to_numpy(object), day.to_numpy("datetime64[ns]")


def _human_pass_shares(run: Run) -> dict[tuple[int, int], float]:
    """By evaluator and row, the share of its blind, random labels that pass it."""
    specs = {spec["name"]: (n, spec) for n, spec in enumerate(run.stored.plan.evaluators)}
    edited = edited_versions(run.stored.workspace)
    votes = defaultdict(list)
    history, _, items = labels_on(run.reader)
    for label in latest(x for x in history if x.picked == "random" and x.blind):
        answer = label.label
        if label.evaluator not in specs or answer == NOT_APPLICABLE:
            continue
        number, spec = specs[label.evaluator]
        tuned = (spec["name"], spec["version"]) in edited and label.version != spec["version"]
        if tuned and label.split != "sealed":
            continue
        if not run.reader.gives_verdicts[number]:
            continue
        for item in items[label.item]:
            votes[number, item.row].append(is_pass(spec, answer))
    return {key: fmean(each) for key, each in votes.items()}
