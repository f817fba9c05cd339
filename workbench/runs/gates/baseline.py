"""The gates that hold a run against an earlier one."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError, choices
from workbench.runs.compare import Comparison, compare
from workbench.runs.compare_display import figures
from workbench.runs.gates.limits import Limits
from workbench.runs.gates.report import EXAMPLES_SHOWN, Gate
from workbench.runs.run import Run, checked_run
from workbench.stats.wording import one_line
from workbench.store.runs import among, stored_runs


def find_baseline(run: Run, wanted: Any) -> Run:
    """The side to compare one agent's run with. A name is its newest finished run but this one."""
    if isinstance(wanted, str):
        named = stored_runs(run.stored.workspace, "? IN (id, name) AND id != ?", wanted, run.id)
        if wanted == run.name:
            named = [each for each in named if each.started < run.stored.started]
        if not named:
            others = stored_runs(run.stored.workspace, "id != ?", run.id)
            hint = choices(wanted, {each.name or each.id for each in others} - {wanted})
            raise InputError(f'No other run is called "{wanted}". {hint}')
        wanted = Run(next((each for each in named if each.finished), named[0]))
    baseline = checked_run(wanted)
    if len(baseline.agents) > 1:
        baseline = baseline[run.agents[0]]
    if (baseline.id, baseline.agents) == (run.id, run.agents):
        raise InputError("The baseline is this very run. Choose an earlier one.")
    return baseline


def baseline_gates(run: Run, limits: Limits) -> list[Gate]:
    whole = "The baseline can be compared"
    try:
        baseline = find_baseline(run, limits.baseline)
        comparison = compare(baseline, run)
    except InputError as error:
        return [Gate(whole, False, str(error))]
    found = [f"{comparison.n:,} cases are paired with {baseline.name or 'run'} ({baseline.id})."]
    gates = [Gate(whole, baseline.finished, " ".join(found + comparison.notes))]
    return gates + [_no_worse(comparison, row, limits) for row in comparison.table.itertuples()]


def _no_worse(comparison: Comparison, row: Any, limits: Limits) -> Gate:
    name = f"{row.evaluator} is not clearly worse than the baseline"
    most = limits.max_drop if row.pass_fail else None
    if most is not None:
        name += f", nor down by more than {100 * most:g} points"
    if not row.n:
        return Gate(name, False, "no case was scored on both sides")
    before, after, change, cases = figures(row)
    verdict = "no clear change" if row.verdict == "unclear" else row.verdict
    passed = row.verdict != "worse"
    if passed and most is not None and -row.diff > most + 1e-9:
        passed, verdict = False, "down too far"
    gate = Gate(name, passed, f"{verdict}: from {before} to {after}, {change}; {cases}")
    if not passed:
        flips, run = comparison.flips, comparison.candidate
        worse = flips[(flips["evaluator"] == row.evaluator) & (flips["change"] == "worse")]
        first = worse.head(EXAMPLES_SHOWN)
        rows, listed = among("row", first["candidate_row"])
        where = f"evaluator = {run.evaluators.index(row.evaluator)} AND {rows}"
        reasons = dict(run.stored.select("row, reason", "scores", where, listed))
        gate.examples = [
            one_line(f"{flip.case_id}: {reasons[flip.candidate_row] or 'got worse'}")
            for flip in first.itertuples()
        ]
        gate.more = len(worse) - len(first)
    return gate
