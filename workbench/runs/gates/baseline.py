"""The gates that hold a run against an earlier one."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from workbench.errors import InputError, choices
from workbench.runs.compare import Comparison, compare
from workbench.runs.compare_display import figures
from workbench.runs.gates.examples import marks_of
from workbench.runs.gates.limits import OTHERS, Limits, by_name
from workbench.runs.gates.report import EXAMPLES_SHOWN, Gate
from workbench.runs.pairing import shared_evaluators
from workbench.runs.run import Run, checked_run
from workbench.runs.tables import AGENT_ERROR, NOT_APPLICABLE, OK
from workbench.stats.wording import counted, one_line
from workbench.store.runs import among, names_of, stored_runs


def find_baseline(run: Run, wanted: Any) -> Run:
    """The side to compare one agent's run with. A name is its newest finished run but this one."""
    if isinstance(wanted, str):
        named = stored_runs(run.stored.workspace, "? IN (id, name) AND id != ?", wanted, run.id)
        if wanted == run.name:
            named = [each for each in named if each.started < run.stored.started]
        if not named:
            others = stored_runs(run.stored.workspace, "id != ?", run.id)
            hint = choices(wanted, names_of(others) - {wanted})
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
        specs = shared_evaluators(baseline, run, None)
        shared = [spec["name"] for spec in specs]
        for name in by_name(limits.max_drop).keys() - {OTHERS, *shared}:
            raise InputError(f'"{name}" is not being compared. {choices(name, shared)}')
        compared = partial(compare, baseline, run, lower_is_better=_costs(run, specs, limits))
        comparison = compared()
    except InputError as error:
        return [Gate(whole, False, str(error))]
    cases, called = baseline.stored.plan.cases, f"{baseline.name or 'run'} ({baseline.id})"
    enough = 2 * comparison.n >= cases
    found = f"{comparison.n:,} cases are paired with {called}."
    if not enough:
        found = f"only {comparison.n:,} of the {cases:,} cases of {called} are paired."
    crashed = baseline.tables.rows["status"] == AGENT_ERROR
    usable = baseline.finished and enough and bool(2 * crashed.sum() <= len(crashed))
    gates = [Gate(whole, usable, " ".join([found, *comparison.notes]))]
    held = {
        row.evaluator: _no_worse(comparison, row, limits) for row in comparison.table.itertuples()
    }
    # The cases that recover from the baseline's outage must not make up for others that broke.
    if crashed.any():
        answered = compared(answered_only=True)
        for row in answered.table.query("n > 0").itertuples():
            gate = _no_worse(answered, row, limits)
            if held[row.evaluator].passed and not gate.passed:
                held[row.evaluator] = replace(
                    gate, found=f"where both agents answered, {gate.found}"
                )
    return [*gates, *held.values()]


def _costs(run: Run, specs: list[dict[str, Any]], limits: Limits) -> list[str]:
    """The evaluators whose number is said to be a cost, or shown to be by `max_mean`."""
    floors, caps = by_name(limits.min_mean), by_name(limits.max_mean)
    unknown = [
        name
        for spec in specs
        if (name := spec["name"]) not in floors
        and not spec.get("lower_is_better")
        and not run.tables.gives_verdicts[run.evaluators.index(name)]
    ]
    costs = [*limits.lower_is_better, *(name for name in unknown if name in caps)]
    if limits.lower_is_better or OTHERS not in caps or OTHERS in floors:
        return costs
    if len(rest := [name for name in unknown if name not in caps]) > 1:
        raise InputError(
            f"One max_mean holds for {', '.join(rest)}, which does not show for which of them "
            "lower is better. Name those in lower_is_better, or give max_mean by name."
        )
    return costs + rest


def _turned_not_applicable(comparison: Comparison, evaluator: str) -> list[str]:
    """The ids of the paired cases that the baseline scored, and that are now n/a throughout."""

    def cases(run: Run, *statuses: int) -> set[str]:
        marks = marks_of(run, evaluator)
        return {*run.tables.case_ids[marks["case"][marks["status"].isin(statuses)].unique()]}

    if not (now := cases(comparison.candidate, NOT_APPLICABLE)):
        return []
    now -= cases(comparison.candidate, OK, AGENT_ERROR)
    now -= {*comparison.left_out.query("why == 'edited'")["case_id"]}
    return sorted(now & cases(comparison.baseline, OK))


def _most_drop(row: Any, limits: Limits) -> float | None:
    drops = by_name(limits.max_drop)
    most = drops.get(row.evaluator, drops.get(OTHERS))
    if most is not None and row.pass_fail and most > 1:
        raise InputError(
            f'max_drop is {most:g} for "{row.evaluator}", which has a rate. Expected a share from '
            "0 to 1, such as 0.05 for 5 points."
        )
    return most


def _no_worse(comparison: Comparison, row: Any, limits: Limits) -> Gate:
    name = row.evaluator + " (lower is better)" * row.lower_is_better
    name += " is not clearly worse than the baseline"
    way, sign = ("up", 1) if row.lower_is_better else ("down", -1)
    if (most := _most_drop(row, limits)) is not None:
        amount = f"{100 * most:g} points" if row.pass_fail else f"{most:g}"
        name += f", nor {way} by more than {amount}"
    if lost := _turned_not_applicable(comparison, row.evaluator):
        found = f"now n/a on {counted(len(lost), 'case')} that the baseline scored"
        found += f", and {row.n:,} can still be compared"
        examples = [one_line(f"{case_id}: now n/a") for case_id in lost[:EXAMPLES_SHOWN]]
        return Gate(name, False, found, examples, len(lost) - len(examples))
    if not row.n:
        return Gate(name, False, "no case was scored on both sides")
    if row.only_baseline > row.n:
        found = f"only {row.n:,} of the {row.n + row.only_baseline:,} cases that the baseline"
        return Gate(name, False, f"{found} scored have a score now")
    before, after, change, cases = figures(row)
    verdict = "no clear change" if row.verdict == "unclear" else row.verdict
    passed = row.verdict != "worse"
    if passed and most is not None and sign * row.diff > most + 1e-9:
        passed, verdict = False, f"{way} too far"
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
