"""Runs' verdicts along the calendar, each with people's verdict where there is one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from workbench.errors import InputError
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.files.spellings import one_spelling
from workbench.monitoring.fields import NONE, groupings
from workbench.monitoring.times import as_written
from workbench.runs.labels import edited_versions, labels_on, latest
from workbench.runs.run import Run, checked_run, load_run
from workbench.runs.tables import AGENT_ERROR, OK
from workbench.store.runs import stored_runs
from workbench.store.workspace import Workspace


def runs_from(given: Any) -> list[Run]:
    """The oldest first. A name stands for every run that has it."""
    runs: list[Run] = []
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, str):
            named = stored_runs(Workspace.find(), "name = ?", each)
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
    """One row a verdict, and beside it the case's fields. Of two on one trace, the newer counts."""
    parts = [_verdicts(run).assign(run=number) for number, run in enumerate(runs)]
    fields = pd.concat(
        [groupings(run, by).take(part["case"]) for run, part in zip(runs, parts, strict=True)],
        ignore_index=True,
    )
    verdicts = pd.concat(parts, ignore_index=True)
    same = verdicts.groupby(["case_id", "at", "repeat", "evaluator"], sort=False, dropna=False)
    kept = same.cumcount(ascending=False) == 0
    # Samples draw the same lots, so the denser holds the sparser, and its weights hold for both.
    verdicts = verdicts.assign(weight=same["weight"].transform("min"))
    verdicts, fields = (frame[kept].reset_index(drop=True) for frame in (verdicts, fields))
    # An output that many users got has one label, which is one piece of evidence on one day.
    labelled = verdicts.dropna(subset="people").sample(frac=1, random_state=0)
    again = labelled.index[labelled.duplicated(["evaluator", "version", "item"])]
    verdicts.loc[again, "people"] = np.nan
    fields = fields.mask(fields.isna(), NONE)
    for name in fields if len(runs) > 1 else ():  # Each run has chosen its own spellings.
        fields[name] = pd.Series(one_spelling(fields[name].tolist()), dtype=object)
    return verdicts, fields


def _verdicts(run: Run) -> pd.DataFrame:
    tables, specs = run.tables, run.stored.plan.evaluators
    marks = tables.marks.dropna(subset="passed")
    marks = marks[tables.has_rate[marks["evaluator"]]]
    case, evaluator = marks["case"].to_numpy(), marks["evaluator"].to_numpy()
    at, day = _times(run)
    item = tables.rows["item"].reindex(marks["row"]).to_numpy()
    said = _people(run)
    people = [said.get(key, np.nan) for key in zip(evaluator.tolist(), marks["row"], strict=True)]
    return marks[["row", "case", "repeat", "passed"]].assign(
        case_id=tables.case_ids[case],
        at=at[case],
        day=day[case],
        evaluator=tables.evaluators[evaluator],
        version=np.array([spec["version"] for spec in specs], object)[evaluator],
        is_code=np.array([spec["kind"] == "code" for spec in specs], bool)[evaluator],
        crashed=marks["status"] == AGENT_ERROR,
        weight=tables.sample_weights[case],
        item=item,
        people=np.where(marks["status"] == OK, np.array(people, float), np.nan),
    )


def _times(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Each case's time as it is written, and its day by that clock. With none, the run's."""
    fields, ids = run.tables.fields, run.tables.case_ids
    at = fields["at"] if "at" in fields else pd.Series(run.stored.started, fields.index)
    try:
        day = pd.to_datetime(at.astype(str).str[:10], format="%Y-%m-%d")
    except ValueError:
        day = pd.Series(pd.NaT)
    if day.isna().any():
        read, _ = as_written(at.tolist(), lambda place: f'The case "{ids[place]}"', None)
        day = read.tz_localize(None).normalize()
    return at.to_numpy(object), day.to_numpy("datetime64[ns]")


def _people(run: Run) -> dict[tuple[int, int], float]:
    """By evaluator and row, the share of its blind, random labels that pass it."""
    specs = {spec["name"]: (n, spec) for n, spec in enumerate(run.stored.plan.evaluators)}
    edited = edited_versions(run.stored.workspace)
    votes = defaultdict(list)
    history, _, items = labels_on(run)
    for label in latest(x for x in history if x.picked == "random" and x.blind):
        if label.evaluator not in specs or label.label == NOT_APPLICABLE:
            continue
        number, spec = specs[label.evaluator]
        tuned = (spec["name"], spec["version"]) in edited and label.version != spec["version"]
        if (tuned and label.split != "sealed") or (spec["scale"] and spec["pass_at"] is None):
            continue
        passed = label.label >= spec["pass_at"] if spec["scale"] else label.label
        for item in items[label.item]:
            votes[number, item.row].append(bool(passed))
    return {key: fmean(each) for key, each in votes.items()}
