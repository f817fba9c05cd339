"""A run at a glance, as text for a terminal and as HTML for a cell."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from workbench import markup
from workbench.agents.pauses import is_pause
from workbench.analysis.amounts import scale_notes, unscaled
from workbench.analysis.correcting import corrected_summary
from workbench.analysis.label_notes import label_notes
from workbench.analysis.leaderboard import costs_of, headline_of
from workbench.analysis.reader import NOT_APPLICABLE, OK, RunReader
from workbench.analysis.selection import FAILURES_ONLY
from workbench.analysis.served import mixed_model_notes
from workbench.markup import Html, tag
from workbench.records import Estimate
from workbench.store.stops import Stop
from workbench.text.wording import counted, dollars, one_line

MANY_FAILS = 20
"""A judge that fails so many outputs, and passes none, may have a faulty prompt."""
_HEADS = ["agent", "evaluator", "result [95% interval]", "passed", "n/a", "agent errors", "errors"]


def headline(run: RunReader) -> str:
    parts = [counted(run.plan.cases, "case")]
    if run.plan.repeats > 1:
        parts.append(counted(run.plan.repeats, "repeat"))
    parts.append(run.agents[0] if len(run.agents) == 1 else counted(len(run.agents), "agent"))
    if cost := run.stored.cost:
        parts.append(f"{dollars(cost)} spent")
    return " · ".join(parts)


def notes(run: RunReader) -> list[str]:
    """Return what a reader must know before trusting the figures."""
    found = _source_notes(run) + headline_of(run)[2] + label_notes(run) + mixed_model_notes(run)
    clusters, weights = run.clusters.max() + 1, run.sample_weights
    if clusters < run.plan.cases:
        alike = run.plan.cluster or "seed, conversation or clip"
        found.append(
            f"Cases of one {alike} are not independent, so the intervals rest on "
            f"{counted(clusters, 'cluster')}."
        )
    if (weights != 1).any():
        found.append(
            "The rates are weighted back to all that these cases were drawn from "
            f"(about {weights.sum():,.0f}). The counts are the sample's."
        )
    for agent, caveat in (run.plan.caveats or {}).items():
        if agent in run.agents:
            found.append(caveat.strip() if len(run.agents) == 1 else f"{agent}: {caveat}")
    if run.stop:
        found += _stop_notes(run, run.stop)
    elif not run.stored.finished:
        found.append("Unfinished: the intervals allow for the rows that are still to do.")
    if run.until and len(run.agents) > 1 and not (run.until.gated or run.until.baselines):
        directed = {*costs_of(run), *run.evaluator_names[run.gives_verdicts]}
        plain = unscaled(run.plan.evaluators, run.coded_scores, directed)
        found += scale_notes(plain, len(run.evaluators))
    failed = run.stored.output_rows(agents=run.agents, status="agent_error")
    if pauses := [each for each in failed if is_pause(each.error)]:
        found.append(
            f"A pause left {counted(len(pauses), 'row')} with no output, counted against the "
            f"agent. First: {one_line(pauses[0].error, 300)}"
        )
    if crashes := [each for each in failed if not is_pause(each.error)]:
        found.append(
            f"{_whose(run, crashes)} failed on {counted(len(crashes), 'row')}, counted against it. "
            f"First: {one_line(crashes[0].error, 200)}"
        )
    if errors := run.stored.scores(agents=run.agents, status="error"):
        found.append(
            f"{counted(len(errors), 'score')} met an error, and may have gone either way. "
            f"First: {one_line(errors[0].reason, 200)}"
        )
    return found + _never_applied(run) + _never_passed(run)


def _whose(run: RunReader, rows: Sequence[Any]) -> str:
    """Name the one agent, among several, that all these rows belong to."""
    if len(run.agents) == 1:
        return "The agent"
    agents = {run.plan.place(each.row)[0] for each in rows}
    return run.agent_names[agents.pop()] if len(agents) == 1 else "An agent"


def _source_notes(run: RunReader) -> list[str]:
    """Return where its cases and outputs came from, if from another run."""
    plan = run.plan
    found = [f"This run has {FAILURES_ONLY}."] if plan.failures_of else []
    for rows, source in (plan.reused_rows, plan.reused_from), (plan.pilot_rows, "a pilot"):
        if rows:
            found.append(f"Reused from {source}: {rows:,} of {counted(plan.rows, 'output')}.")
    return found


def _stop_notes(run: RunReader, stop: Stop) -> list[str]:
    """Return why the run stopped early, and what its figures rest on."""
    why = {
        "clear": "Stopped early where the answer was clear",
        "budget": "Unfinished, as the budget was spent",
        "interrupt": "Unfinished, as it was interrupted",
        "pilot": "This is an estimate's pilot",
    }[stop.reason]
    most, cases = max(stop.reached[n] for n in run.agent_numbers), run.plan.cases
    part = f": the figures are estimates for all {cases:,} cases, from a random {most:,}"
    found = [f"{why}{part if most < cases else ''}."]
    for number in run.agent_numbers:
        name, after = run.agent_names[number], counted(stop.reached[number], "case")
        if (winner := stop.beaten_by[number]) is not None:
            better = run.agent_names[winner]
            found.append(f"{name} was dropped after {after}, as clearly worse than {better}.")
        elif stop.reached[number] < most:
            found.append(f"{name} was settled after {after}.")
    return found


def _never_applied(run: RunReader) -> list[str]:
    """Return a note for each evaluator that was n/a on every row, which could pass for clean."""
    found = []
    for (agent, evaluator), own in run.coded_scores.groupby(["agent", "evaluator"]):
        spec = run.plan.evaluators[evaluator]
        skipped = own["row"][own["status"] == NOT_APPLICABLE]
        if skipped.empty or (own["status"] == OK).any() or spec["kind"] == "human":
            continue
        (first,) = run.stored.scores([int(skipped.min())], evaluator=evaluator)
        whose = f" of {run.agent_names[agent]}" if len(run.agents) > 1 else ""
        reason = one_line(first.reason or "no reason was given")
        found.append(
            f'"{spec["name"]}" scored nothing{whose}: it was n/a on '
            f"{counted(len(skipped), 'row')}. First: {reason}"
        )
    return found


def _never_passed(run: RunReader) -> list[str]:
    """Return a note for each judge that failed many outputs and passed none."""
    verdicts = run.coded_scores[run.coded_scores["status"] == OK].groupby("evaluator")["passed"]
    return [
        f'"{run.evaluators[at]}" failed all {own.count():,} outputs. Read a few of its reasons: '
        "the fault may be in its prompt."
        for at, own in verdicts
        if run.plan.evaluators[at]["kind"] == "llm" and own.count() >= MANY_FAILS and not own.any()
    ]


def number(value: float, digits: int = 3, sign: str = "") -> str:
    """Format a number to `digits` significant digits, with every whole digit and no exponent."""
    rounded = f"{value:.0f}" if abs(value) >= 10**digits else f"{value:.{digits}g}"
    return f"{Decimal(rounded):{sign},f}"


# Below, a `row` is one of `run.summary().itertuples()`.


def result_text(row: Any) -> str:
    """Return the rate or mean with its interval, and any rate corrected by labels."""
    people = None
    if _has_labels(row):
        people = Estimate(row.corrected, row.corrected_low, row.corrected_high)
    counts = getattr(row, "category_counts", "")
    corrected = (f", corrected {people}" if people else "") + (counts and f"; {counts}")
    if not math.isnan(row.rate):
        mean = "" if math.isnan(row.mean) else f", mean {number(row.mean)}"
        return f"{_estimate_text(row, row.rate)}{mean}{corrected}"
    if math.isnan(row.mean):
        return f"{people} by people" if people else counts or "nothing scored"
    return f"mean {_estimate_text(row, row.mean)}" + (counts and f"; {counts}")


def _has_labels(row: Any) -> bool:
    return hasattr(row, "corrected_low") and not math.isnan(row.corrected_low)


def _estimate_text(row: Any, value: float) -> str:
    """Return a value and its interval. If some rows have no score, the value is a range."""
    if not getattr(row, "unscored", 0) or row.worst == row.best:
        return str(Estimate(value, row.low, row.high))
    least, most = sorted([row.worst, row.best])
    if math.isinf(most - least):
        return f"{number(value)} of those scored, and no bound"
    start = str(Estimate(least, row.low, row.high)).partition(" ")[0]
    return f"{start} to {Estimate(most, row.low, row.high)}"


def raw_rate(row: Any) -> list[float] | None:
    """Return the evaluator's own rate and its interval. Unscored rows count as failed."""
    if math.isnan(row.rate):
        return None
    return [row.worst if getattr(row, "unscored", 0) else row.rate, row.low, row.high]


def bar(row: Any) -> list[float] | None:
    """Return the rate and interval to draw as a bar: corrected by labels, if there are any."""
    if _has_labels(row):
        return [row.corrected, row.corrected_low, row.corrected_high]
    return raw_rate(row)


def passed_text(row: Any) -> str:
    """Return how many passed or, where there is no pass rate, how many have a label or score."""
    if not math.isnan(row.rate):
        return f"{row.passed:,} of {row.n:,}"
    if _has_labels(row):
        return f"({row.labels:,} labelled)"
    if math.isnan(row.mean) and getattr(row, "category_counts", None):
        return f"({row.n - row.agent_errors:,} scored)"
    return f"({0 if math.isnan(row.mean) else row.n:,} scored)"


def other_outcomes_text(row: Any) -> str:
    parts = [f"{row.not_applicable:,} not applicable"] if row.not_applicable else []
    others = {"pause": _pauses(row), "agent error": row.agent_errors - _pauses(row)}
    others["error"] = row.errors
    return " · ".join(parts + [counted(n, noun) for noun, n in others.items() if n])


def _pauses(row: Any) -> int:
    return getattr(row, "paused", 0)


def as_text(run: RunReader) -> str:
    first = _first_column(run)
    rows = [_HEADS[first:], *(_cells(row)[first:] for row in corrected_summary(run).itertuples())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    title = f"Run {run.stored.title or run.id}: {headline(run)}"
    return "\n".join([title, "", *(table if len(rows) > 1 else []), "", *notes(run), _saved(run)])


def as_html(run: RunReader) -> str:
    title = tag("b", run.stored.title or "Run") + f" · {headline(run)}"
    cautions = markup.cautions(notes(run))
    return markup.without_math(title, summary_html(run), cautions, markup.footer(_saved(run)))


def summary_html(run: RunReader) -> Html:
    first = _first_column(run)
    rows, agent_above = [], None
    for row in corrected_summary(run).itertuples():
        agent, evaluator, result, *counts = _cells(row)
        cells = ["" if agent == agent_above else agent, evaluator]
        cells += [markup.unbroken(_bar_html(row), result), *map(markup.unbroken, counts)]
        rows.append(cells[first:])
        agent_above = agent
    return markup.table(_HEADS[first:], rows)


def _saved(run: RunReader) -> str:
    return f"Saved as {run.id} in {run.workspace.folder}"


def _first_column(run: RunReader) -> int:
    """The agent's column is left out if there is only one."""
    return 1 if len(run.agents) == 1 else 0


def _cells(row: Any) -> list[str]:
    counts = [f"{n:,}" for n in (row.not_applicable, row.agent_errors, row.errors)]
    if _pauses(row):
        counts[1] += f" ({_pauses(row):,} paused)"
    return [row.agent, row.evaluator, result_text(row), passed_text(row), *counts]


def _bar_html(row: Any) -> Html:
    """Return the interval as a band on a track from 0 to 1, with a mark at the rate."""
    if not (drawn := bar(row)):
        return Html()
    at, low, high = drawn
    box = "position:absolute;top:0;height:100%;border-radius:4px;background:#2a7fc1"
    return tag(
        "span",
        tag("span", style=f"{box}66;left:{low:.1%};width:{high - low:.1%}"),
        tag("span", style=f"{box};left:calc({at:.1%} - 1px);width:3px;top:-3px;height:14px"),
        style="display:inline-block;position:relative;width:110px;height:8px;"
        "margin-right:10px;border-radius:4px;background:#8883",
    )
