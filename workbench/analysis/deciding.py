"""The figures that decide: people's where they have labelled, and else the evaluator's own."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.analysis.correcting import labelled, samples
from workbench.analysis.summary import Groups
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.run import Run
from workbench.store.labels import labelling_began
from workbench.store.runs import stored_runs
from workbench.text.wording import counted, percent

if TYPE_CHECKING:
    from workbench.stats.corrected import Evidence

BY_EVALUATOR, BY_LABELS = "evaluator", "labels"
FIGURES = ["rate", "low", "high", "worst", "best"]


def labels_decide(evidence: Iterable[Evidence | None]) -> bool:
    """Whether the sides that have labels are to be read by them, all alike.

    A handful of labels decides only by ruling out the evaluator's own rate.
    """
    return any(each.is_enough or each.contradicts for each in evidence if each)


def figures_of(evidence: Evidence) -> list[float]:
    return [*evidence.estimate(), *evidence.ends()]


def pass_rates(run: Run) -> pd.DataFrame:
    """`agent evaluator rate low high worst best unscored basis labels too_few`, for each pass rate.

    `worst` and `best` are the rate if the unscored rows all fail, or all pass. `too_few` marks
    a question that has only a handful of labels.
    """
    groups = Groups(run.tables)
    frame = groups.names.assign(
        **dict(zip(FIGURES, groups.rates(), strict=True)),
        unscored=groups.unscored(),
        basis=BY_EVALUATOR,
        labels=0,
        too_few=False,
    )
    found = [*samples(run)]
    for each in found:
        frame.loc[each.group, "labels"] = each.labels
        peers = (other.evidence for other in found if other.evaluator == each.evaluator)
        if each.evidence and (each.people_only or labels_decide(peers)):
            frame.loc[each.group, [*FIGURES, "basis"]] = [*figures_of(each.evidence), BY_LABELS]
            frame.loc[each.group, "too_few"] = each.people_only and not each.evidence.is_enough
    return frame[groups.has_rate | (frame["basis"] == BY_LABELS)]


def mean_scores(run: Run, lower_is_better: Collection[str] = ()) -> pd.DataFrame:
    """`agent evaluator mean low high worst best unscored`, for each evaluator that gives numbers.

    `worst` is infinite where a row has no score, and the evaluator's numbers have no known limit.
    """
    groups = Groups(run.tables, None, lower_is_better)
    found = groups.means()
    worst, best = found.worst_and_best(groups.is_cost)
    frame = groups.names.assign(mean=found.value, low=found.low, high=found.high)
    frame = frame.assign(worst=worst, best=best, unscored=groups.unscored())
    return frame[~np.isnan(worst)]


def label_notes(run: Run) -> list[str]:
    """What labels say of each evaluator: this run's, or else those of the last run to have any."""
    found, notes = [*samples(run)], []
    for each in found:
        note = each.estimate().sentence
        peers = (other.evidence for other in found if other.evaluator == each.evaluator)
        if each.evidence and not (each.people_only or labels_decide(peers)):
            note += " That is too few to decide a gate or a comparison, so label 20 or more."
        notes.append(note)
    unlabelled = {*run.evaluators} - {each.evaluator for each in found if each.evidence}
    return [*notes, *track_records(run, unlabelled).values()]


def track_records(run: Run, evaluators: Collection[str]) -> dict[str, str]:
    """By name, how this version did against people when last measured, and what that implies."""
    workspace, found = run.stored.workspace, {}
    began = labelling_began(workspace)
    wanted = {
        (spec["name"], spec["version"])
        for number, spec in enumerate(run.stored.plan.evaluators)
        if spec["name"] in began and spec["name"] in evaluators and run.tables.has_rate[number]
    }
    sources = _labelled_origins(run) if wanted else set()
    for stored in stored_runs(workspace) if sources else ():
        same = wanted & {(spec["name"], spec["version"]) for spec in stored.plan.evaluators}
        if not same or stored.plan.purpose or stored.id == run.id or not stored.origins() & sources:
            continue
        earlier = Run(stored)
        for name, own in labelled(earlier).items():
            key = next((key for key in same if key[0] == name), None)
            then, now = (each.served().get(("evaluator", name)) for each in (stored, run.stored))
            if then and now and then != now:  # Another model answered under the same name.
                continue
            evidence = own.evidence(earlier.tables) if key and not own.saw_labels else None
            if key and evidence and evidence.is_enough:
                found[name] = _track_record(run, name, earlier, evidence)
                wanted.remove(key)
    return found


def _labelled_origins(run: Run) -> set[str]:
    query = """SELECT DISTINCT json_extract(record, '$.source_run') FROM labels
        WHERE instr(record, '"picked":"random"') AND json_extract(record, '$.label') != ?"""
    return {origin for (origin,) in run.stored.workspace.read(query, NOT_APPLICABLE)}


def _track_record(run: Run, name: str, earlier: Run, evidence: Evidence) -> str:
    from workbench.stats.corrected import accuracy, implied_rate

    caught, cleared = accuracy(evidence)
    did = [f"caught {percent(caught)} of failures"] * (not np.isnan(caught))
    did += [f"passed {percent(cleared)} of good outputs"] * (not np.isnan(cleared))
    said = (
        f"{name} has no labels on this run. It {' and '.join(did)} when last measured "
        f"({counted(evidence.labelled, 'label')} on {earlier.name or earlier.id})."
    )
    implied = []
    for row in _own_rates(run, name):
        low, high = implied_rate(evidence, row.low, row.high)
        whose = f" for {row.agent}" * (len(run.agents) > 1)
        implied.append(f"{low:.0%} to {high:.0%} where it says {percent(row.rate)}{whose}")
    guess = f" If it errs as it did then, people would pass {'; '.join(implied)}."
    return said + guess * bool(implied)


def _own_rates(run: Run, name: str) -> Iterable[Any]:
    groups = Groups(run.tables)
    frame = groups.names.assign(**dict(zip(FIGURES, groups.rates(), strict=True)))
    return frame[frame["evaluator"] == name].dropna(subset="rate").itertuples()
