"""Holding a run to its limits. Whatever can't be measured fails: a gate never passes by default."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.analysis.correcting import corrected_summary, pass_rates
from workbench.analysis.gates.limits import Limits, by_name
from workbench.analysis.gates.pooling import pooling_gates
from workbench.analysis.gates.report import EXAMPLES_SHOWN, Gate, GateFailed, GateReport, too_early
from workbench.analysis.gates.scores import (
    evaluator_gates,
    example_line,
    gated_evaluators,
    reason_lines,
    usage_gates,
)
from workbench.analysis.reader import AGENT_ERROR, ERROR, RunReader
from workbench.analysis.selection import FAILURES_ONLY
from workbench.errors import InputError, one_or_more
from workbench.store.runs import save_check, saved_checks
from workbench.text.wording import counted, one_line

listeners: list[Callable[[GateReport], None]] = []
"""Each is told of every `check`. This is how a report learns of its notebook's gates."""


def check(run: RunReader, limits: Limits) -> GateReport:
    __tracebackhide__ = True
    return enforce(recorded_report(run, limits))


def recorded_report(run: RunReader, limits: Limits) -> GateReport:
    """The gates, whose limits are kept with the run, so that a report on it knows of them."""
    report = gate_report(run, limits)
    asked = limits.as_record()
    if asked.get("baseline") == run.id:  # Another of its own agents, which an id can't name.
        asked = {k: v for k, v in asked.items() if k not in ("baseline", "max_drop", "accept")}
    save_check(run.stored, {"agents": run.agents, "limits": asked})
    return report


def limits_for(run: RunReader, given: Mapping[str, Any]) -> dict[str, Any]:
    """The limits that a run was last checked against, with those `given` laid over them."""
    checks = [c for c in saved_checks(run.stored) if {*run.agents} <= {*c.get("agents", ())}]
    limits = dict(checks[-1]["limits"]) if checks else {}
    for name, value in given.items():
        if value is None or (isinstance(value, str | list) and not value):
            continue
        if isinstance(kept := limits.get(name), dict):
            value = kept | by_name(value)
        elif isinstance(kept, list):
            value = [*dict.fromkeys([*kept, *one_or_more(value)])]
        limits[name] = value
    return limits


def enforce(report: GateReport) -> GateReport:
    """Tell the listeners, and raise `GateFailed` unless the report passed."""
    __tracebackhide__ = True
    for listener in listeners:
        listener(report)
    if not report.passed:
        failure = GateFailed(repr(report))
        failure.report = report
        raise failure
    return report


def gate_report(run: RunReader, limits: Limits) -> GateReport:
    """Every gate of a run: the two that all runs have, and those that the limits ask for."""
    summary = corrected_summary(run)
    asks_rates = limits.min_rate is not None or limits.min_lower_bound is not None
    rates = pass_rates(run) if asks_rates else None
    gates = [_completeness(run, summary, limits), _errors(run, limits.max_errors)]
    for agent in run.agents:
        part = run if len(run.agents) == 1 else run[agent]
        own = [*evaluator_gates(part, summary, rates, limits), *usage_gates(part, limits)]
        if part.is_early[part.agent_numbers[0]]:
            own = [*map(_if_settled, own)]
        own += pooling_gates(part)
        if limits.baseline is not None:
            own += _against_baseline(part, limits)
        gates += [replace(gate, agent=None if part is run else agent) for gate in own]
    gates = [replace(gate, found=one_line(gate.found, 600)) for gate in gates]
    return GateReport(run.name or run.id, run.id, run.plan.commit, gates)


def _if_settled(gate: Gate) -> Gate:
    """A part of a run passes a gate only if the rest could not undo that."""
    if not gate.passed or gate.is_settled:
        return gate
    found = f"not settled before the run stopped: {gate.found}"
    return replace(gate, passed=False, found=found, finding=too_early(gate.name))


def _against_baseline(run: RunReader, limits: Limits) -> list[Gate]:
    # Comparing needs SciPy, which is slow to import.
    from workbench.analysis.gates.baseline import baseline_gates, find_baseline, incomparable

    if limits.accept == run.id:
        return [Gate("This run was accepted", True, "it is the baseline from now on")]
    try:
        baseline = find_baseline(run, limits)
    except InputError as error:
        return [incomparable(str(error))]
    return baseline_gates(run, baseline, limits)


def _completeness(run: RunReader, summary: pd.DataFrame, limits: Limits) -> Gate:
    name, plan = "The run is complete", run.plan
    done, planned = len(run.rows), plan.cases * plan.repeats * len(run.agents)
    if plan.failures_of:
        found = f"it has {FAILURES_ONLY}. Run every case."
        return Gate(name, False, found, finding="The run covers only earlier failures")
    is_clear = bool(run.stop and run.stop.reason == "clear")
    if not (run.stored.finished or is_clear):
        found = f"unfinished, with {done:,} of {planned:,} outputs. Resume it."
        return Gate(name, False, found, finding="The run did not finish")
    named = {*by_name(limits.min_rate), *by_name(limits.min_lower_bound), *limits.never}
    has_usage_limit = limits.max_latency is not None or limits.max_cost_per_case is not None
    if not (gated_evaluators(run) or has_usage_limit or named & {*run.evaluators}):
        found = "it has no evaluator, so nothing was scored"
        return Gate(name, False, found, finding="Nothing was scored")
    scored = summary[summary["n"] > summary["agent_errors"]]
    pairs = {*zip(scored["evaluator"], scored["agent"], strict=True)}
    if idle := [(e, a) for e in gated_evaluators(run) for a in run.agents if (e, a) not in pairs]:
        which, whose = (", ".join(dict.fromkeys(names)) for names in zip(*idle, strict=True))
        whose = f" for {whose}" if len(run.agents) > 1 else ""
        found = f"nothing was scored by {which}{whose}"
        return Gate(name, False, found, finding=f"{which} gave no score{whose}")
    outputs = counted(done, "output")
    if is_clear:
        outputs = f"it stopped where the answer was clear, after {done:,} of {planned:,} outputs"
    return Gate(name, True, f"{outputs}, {counted(len(gated_evaluators(run)), 'evaluator')}")


def _errors(run: RunReader, most: int) -> Gate:
    """The gate on errors. It counts outputs, not scores."""
    rows, scores = run.rows, run.coded_scores
    unanswered = rows.index[rows["status"].isin([AGENT_ERROR, ERROR])]
    unscored = scores[(scores["status"] == ERROR) & ~scores["row"].isin(unanswered)]
    unscored = unscored.drop_duplicates("row")
    total, others = len(unanswered) + len(unscored), (rows["status"] == ERROR).sum()
    found = f"{total:,} of {counted(len(rows), 'output')}"
    if total:
        found += f" ({len(unanswered) - others:,} from the agent, {len(unscored):,} from evaluators"
        found += f", {others:,} from a case or a service that the run needs)" if others else ")"
    gate = Gate(f"At most {counted(most, 'error')}" if most else "No errors", total <= most, found)
    if gate.passed:
        return gate
    first = unanswered[:EXAMPLES_SHOWN]
    sources = rows["status"][first].map({AGENT_ERROR: "(the agent)", ERROR: "(not answered)"})
    examples = [example_line(run, row, sources[row], rows.loc[row, "error"]) for row in first]
    examples += reason_lines(run, unscored.head(EXAMPLES_SHOWN - len(examples)), named=True)
    finding = f"{counted(total, 'output')} met an error"
    return replace(gate, examples=examples, more=total - len(examples), finding=finding)
