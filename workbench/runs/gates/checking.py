"""Holding a run to its limits. Whatever can't be measured fails: a gate never passes by default."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.errors import InputError, choices
from workbench.runs import display
from workbench.runs.gates.baseline import baseline_gates
from workbench.runs.gates.limits import OTHERS, Limits, name_of
from workbench.runs.gates.report import (
    EXAMPLES_SHOWN,
    Gate,
    GateFailed,
    GateReport,
    dollars,
    one_line,
    share,
)
from workbench.runs.run import Run
from workbench.runs.tables import AGENT_ERROR, ERROR, OK
from workbench.stats.intervals import Z
from workbench.stats.wording import counted
from workbench.store.runs import among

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
        own = [*_evaluator_gates(part, rows, limits), *_usage_gates(part, limits)]
        if limits.baseline is not None:
            own += baseline_gates(part, limits)
        gates += [replace(gate, agent=None if part is run else agent) for gate in own]
    gates = [replace(gate, found=one_line(gate.found, 600)) for gate in gates]
    return GateReport(run.name or run.id, run.id, run.stored.plan.commit, gates)


def _scorers(run: Run) -> list[str]:
    """The evaluators, less the questions that only people answer, and a pair's choice of place."""
    specs = run.stored.plan.evaluators
    return [each["name"] for each in specs if each["kind"] != "human" and "sides" not in each]


def _completeness(run: Run, summary: pd.DataFrame, limits: Limits) -> Gate:
    name, plan = "The run is complete", run.stored.plan
    done, planned = len(run.tables.rows), plan.cases * plan.repeats * len(run.agents)
    if not run.finished:
        return Gate(name, False, f"unfinished, with {done:,} of {planned:,} outputs. Resume it.")
    if not _scorers(run) and limits.max_latency is None and limits.max_cost_per_case is None:
        return Gate(name, False, "it has no evaluator, so nothing was scored")
    scored = summary[summary["n"] > summary["agent_errors"]]["evaluator"].value_counts()
    if idle := [each for each in _scorers(run) if scored.get(each, 0) < len(run.agents)]:
        return Gate(name, False, f"nothing was scored by {', '.join(idle)}")
    return Gate(
        name, True, f"{counted(done, 'output')}, {counted(len(_scorers(run)), 'evaluator')}"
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
    examples = [_example(run, row, "(the agent)", rows.loc[row, "error"]) for row in first]
    examples += _reasons(run, unscored.head(EXAMPLES_SHOWN - len(examples)), named=True)
    return replace(gate, examples=examples, more=total - len(examples))


def _evaluator_gates(run: Run, rows: dict[str, Any], limits: Limits) -> Iterator[Gate]:
    kinds: list[tuple[Any, str, str, Callable[[Run, Any, float], tuple[bool, str]]]] = [
        (limits.min_rate, "rate", "{} passes at least {:.6g}%", _rate),
        (limits.min_lower_bound, "rate", "{} passes at least {:.6g}%, at its lower bound", _bound),
        (dict.fromkeys(limits.never, 1), "rate", "{} never fails", _never),
        (limits.min_mean, "mean", "{} averages at least {:.6g}", _high_mean),
        (limits.max_mean, "mean", "{} averages at most {:.6g}", _low_mean),
    ]
    for given, figure, wording, test in kinds:
        for evaluator, limit in _per_evaluator(run, rows, given, figure).items():
            name = wording.format(evaluator, limit * 100 if figure == "rate" else limit)
            if evaluator not in run.evaluators:
                hint = choices(evaluator, run.evaluators)
                yield Gate(name, False, f'the run has no evaluator "{evaluator}". {hint}')
            elif evaluator not in rows or math.isnan(getattr(rows[evaluator], figure)):
                yield Gate(name, False, "it scored nothing")
            else:
                gate = Gate(name, *test(run, rows[evaluator], limit))
                if not gate.passed and figure == "rate":
                    failed = _marks(run, evaluator).query("passed == 0")
                    gate.examples = _reasons(run, failed.head(EXAMPLES_SHOWN))
                    gate.more = len(failed) - len(gate.examples)
                yield gate


def _per_evaluator(run: Run, rows: dict[str, Any], given: Any, figure: str) -> dict[str, float]:
    """Each evaluator's limit. One number holds for all that have that figure."""
    if given is None:
        return {}

    def lacks(name: str) -> bool:
        if figure == "rate":
            return not run.tables.gives_verdicts[run.evaluators.index(name)]
        return (
            name in rows and rows[name].n > rows[name].agent_errors and math.isnan(rows[name].mean)
        )

    scorers = _scorers(run)
    given = given if isinstance(given, Mapping) else {OTHERS: given}
    wanted = {name_of(evaluator): limit for evaluator, limit in given.items()}
    if (limit := wanted.pop(OTHERS, None)) is not None:
        fitting = [name for name in scorers if not lacks(name)]
        wanted = dict.fromkeys(fitting or run.evaluators or [OTHERS], limit) | wanted
    for name in filter(run.evaluators.__contains__, wanted):
        if name not in scorers:
            raise InputError(f'Only people answer "{name}", so no gate can be put on it.')
        if lacks(name):
            raise InputError(
                f'"{name}" gives numbers and no verdicts, so it has no pass rate. Give it a '
                "pass_at, or gate it with min_mean or max_mean."
                if figure == "rate"
                else f'"{name}" gives verdicts and no numbers, so it has no mean. Use min_rate.'
            )
    return wanted


def _rate(run: Run, row: Any, least: float) -> tuple[bool, str]:
    found = f"{share(row.rate, least)} ({row.passed:,} of {row.n:,}; "
    return _reaches(row.rate, least), f"{found}likely {share(row.low)} to {share(row.high)})"


def _bound(run: Run, row: Any, least: float) -> tuple[bool, str]:
    found = f"{share(row.rate)} ({row.passed:,} of {row.n:,}), and the lower bound is "
    found += share(row.low, least)
    if row.low < least < 1 and row.passed == row.n:
        found += f". It takes {math.ceil(Z**2 * least / (1 - least)):,} cases, all passing"
    return _reaches(row.low, least), found


def _never(run: Run, row: Any, _limit: float) -> tuple[bool, str]:
    found = f"{row.n - row.passed:,} of {row.n:,}"
    if row.passed < row.n:
        return False, f"{found} failed"
    # The exact one-sided 95% bound. A case's repeats may all behave alike, so they count once.
    # In a sample, failures could hide best where each case stands for most.
    weights = run.tables.sample_weights[
        _marks(run, row.evaluator).dropna(subset="passed")["case"].unique()
    ]
    cases = len(weights)
    risk = math.ceil(1000 * (1 - 0.05 ** (weights.max() / weights.sum()))) / 1000
    found += f" in {counted(cases, 'case')}" * (cases != row.n)
    return True, f"{found}; at most {share(risk)} of such cases would fail, with 95% confidence"


def _high_mean(run: Run, row: Any, least: float) -> tuple[bool, str]:
    return _reaches(row.mean, least), f"{row.mean:.4g} over {counted(row.n, 'output')}"


def _low_mean(run: Run, row: Any, most: float) -> tuple[bool, str]:
    return _reaches(most, row.mean), _high_mean(run, row, most)[1]


def _reaches(value: float, least: float) -> bool:
    return bool(value >= least or math.isclose(value, least))


def _usage_gates(run: Run, limits: Limits) -> Iterator[Gate]:
    if limits.max_latency is None and limits.max_cost_per_case is None:
        return
    usage = run.tables.usage[run.tables.rows["status"] == OK]

    def unknown(column: str) -> str | None:
        missing = usage[column].isna().sum()
        if missing or usage.empty:
            return f"not known for {missing:,} of {counted(len(usage), 'answer')}"
        return None

    if (most := limits.max_latency) is not None:
        name = f"95% of answers take at most {most:g} s"
        if gap := unknown("latency_s"):
            yield Gate(name, False, f"the latency is {gap}")
        else:
            yield _latency(run, name, usage["latency_s"], most)
    if (most := limits.max_cost_per_case) is not None:
        name = f"The agent costs at most ${most:g} a case"
        if gap := unknown("cost"):
            hint = "Give a price, as in wb.model(..., price=(0.15, 0.60))."
            yield Gate(name, False, f"the cost is {gap}. {hint}")
        else:
            weights, total = run.tables.weights_of(usage["cost"]), usage["cost"].sum()
            mean = usage["cost"] @ weights / weights.sum()
            found = f"{dollars(mean)} a case, {dollars(total)} in all"
            yield Gate(name, _reaches(most, mean), found)


def _latency(run: Run, name: str, latency: pd.Series, most: float) -> Gate:
    p50, p95 = (run.tables.quantile(latency, part) for part in (0.5, 0.95))
    found = f"{display.seconds(p95)}, and half take at most {display.seconds(p50)}"
    # A timeout has no latency of its own, and must not make the agent look quick.
    crashed, slow = run.tables.rows.query(f"status == {AGENT_ERROR}"), latency[latency > most]
    lost, late, answered = (run.tables.weights_of(each).sum() for each in (crashed, slow, latency))
    crashes = len(crashed)
    if _reaches(most, p95) and not (crashes and late + lost > 0.05 * (answered + lost)):
        return Gate(name, True, found)
    found += f"; {counted(crashes, 'more case')} got no answer" * bool(crashes)
    slowest = slow.nlargest(EXAMPLES_SHOWN).items()
    examples = [_example(run, row, "", display.seconds(seconds)) for row, seconds in slowest]
    return Gate(name, False, found, examples, len(slow) - len(examples))


def _marks(run: Run, evaluator: str) -> pd.DataFrame:
    marks = run.tables.marks
    return marks[marks["evaluator"] == run.evaluators.index(evaluator)]


def _reasons(run: Run, marks: pd.DataFrame, named: bool = False) -> list[str]:
    """Each of these scores as a line: the case, what the agent said, and the reason."""
    outputs = run.stored.outputs(marks["row"])
    found = run.stored.select("row, evaluator, reason", "scores", *among("row", marks["row"]))
    reasons = {(row, evaluator): reason for row, evaluator, reason in found}
    lines = []
    for row, evaluator in zip(marks["row"], marks["evaluator"], strict=True):
        reason = one_line(reasons[row, evaluator] or "failed", 200)
        if row in outputs and outputs[row].text and not named:
            reason += f' (output: "{one_line(outputs[row].text, 100)}")'
        lines.append(_example(run, row, f"({run.evaluators[evaluator]})" * named, reason))
    return lines


def _example(run: Run, row: Any, source: str, reason: Any) -> str:
    plan = run.stored.plan
    agent, case, repeat = plan.place(int(row))
    where = [run.tables.case_ids[case], f"#{repeat + 1}" * (plan.repeats > 1)]
    where += [f"of {run.tables.agents[agent]}" * (len(run.agents) > 1), source]
    return f"{one_line(' '.join(where), 100)}: {one_line(reason, 320)}"
