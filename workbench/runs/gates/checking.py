"""Holding a run to its limits. Whatever can't be measured fails: a gate never passes by default."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from workbench.runs.gates.examples import example_line, reason_lines
from workbench.runs.gates.limits import Limits
from workbench.runs.gates.report import EXAMPLES_SHOWN, Gate, GateFailed, GateReport
from workbench.runs.gates.scores import evaluator_gates, scorers_of
from workbench.runs.gates.usage import usage_gates
from workbench.runs.run import Run
from workbench.runs.tables import AGENT_ERROR, ERROR
from workbench.stats.wording import counted, one_line

listeners: list[Callable[[GateReport], None]] = []
"""Each is told of every `check`. This is how a report learns of its notebook's gates."""


def check(run: Run, limits: Limits) -> GateReport:
    __tracebackhide__ = True
    return enforce(gate_report(run, limits))


def enforce(report: GateReport) -> GateReport:
    __tracebackhide__ = True
    for listener in listeners:
        listener(report)
    if not report.passed:
        failure = GateFailed(repr(report))
        failure.report = report
        raise failure
    return report


def gate_report(run: Run, limits: Limits) -> GateReport:
    summary = run.summary()
    gates = [_completeness(run, summary, limits), _errors(run, limits.max_errors)]
    for agent in run.agents:
        part = run if len(run.agents) == 1 else run[agent]
        rows = {row.evaluator: row for row in summary[summary["agent"] == agent].itertuples()}
        own = [*evaluator_gates(part, rows, limits), *usage_gates(part, limits)]
        if limits.baseline is not None:
            from workbench.runs.gates.baseline import baseline_gates  # It needs scipy.

            own += baseline_gates(part, limits)
        gates += [replace(gate, agent=None if part is run else agent) for gate in own]
    gates = [replace(gate, found=one_line(gate.found, 600)) for gate in gates]
    return GateReport(run.name or run.id, run.id, run.stored.plan.commit, gates)


def _completeness(run: Run, summary: pd.DataFrame, limits: Limits) -> Gate:
    name, plan = "The run is complete", run.stored.plan
    done, planned = len(run.tables.rows), plan.cases * plan.repeats * len(run.agents)
    if not run.finished:
        return Gate(name, False, f"unfinished, with {done:,} of {planned:,} outputs. Resume it.")
    if not scorers_of(run) and limits.max_latency is None and limits.max_cost_per_case is None:
        return Gate(name, False, "it has no evaluator, so nothing was scored")
    scored = summary[summary["n"] > summary["agent_errors"]]["evaluator"].value_counts()
    if idle := [each for each in scorers_of(run) if scored.get(each, 0) < len(run.agents)]:
        return Gate(name, False, f"nothing was scored by {', '.join(idle)}")
    return Gate(
        name, True, f"{counted(done, 'output')}, {counted(len(scorers_of(run)), 'evaluator')}"
    )


def _errors(run: Run, most: int) -> Gate:
    """Counts outputs, however many evaluators an error took with it."""
    rows, marks = run.tables.rows, run.tables.marks
    unanswered = rows.index[rows["status"].isin([AGENT_ERROR, ERROR])]
    unscored = marks[(marks["status"] == ERROR) & ~marks["row"].isin(unanswered)]
    unscored = unscored.drop_duplicates("row")
    total = len(unanswered) + len(unscored)
    found = f"{total:,} of {counted(len(rows), 'output')}"
    if total:
        found += f" ({len(unanswered):,} from the agent, {len(unscored):,} from evaluators)"
    gate = Gate(f"At most {counted(most, 'error')}" if most else "No errors", total <= most, found)
    if gate.passed:
        return gate
    first = unanswered[:EXAMPLES_SHOWN]
    examples = [example_line(run, row, "(the agent)", rows.loc[row, "error"]) for row in first]
    examples += reason_lines(run, unscored.head(EXAMPLES_SHOWN - len(examples)), named=True)
    return replace(gate, examples=examples, more=total - len(examples))
