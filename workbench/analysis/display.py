"""A run at a glance, as text for a terminal and as HTML for a cell."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from workbench import markup
from workbench.markup import Html, tag
from workbench.records import Estimate
from workbench.text.wording import counted, dollars, one_line

if TYPE_CHECKING:
    from workbench.run import Run

_HEADS = ["agent", "evaluator", "result [95% interval]", "passed", "n/a", "agent errors", "errors"]


def headline(run: Run) -> str:
    plan = run.stored.plan
    parts = [counted(plan.cases, "case")]
    if plan.repeats > 1:
        parts.append(counted(plan.repeats, "repeat"))
    parts.append(run.agents[0] if len(run.agents) == 1 else counted(len(run.agents), "agent"))
    if run.cost:
        parts.append(f"{dollars(run.cost)} spent")
    return " · ".join(parts)


def notes(run: Run) -> list[str]:
    """What a reader must know before trusting the figures."""
    from workbench.analysis.deciding import label_notes
    from workbench.analysis.served import mixed_model_notes

    found = label_notes(run) + mixed_model_notes(run)
    if (clusters := run.tables.clusters.max() + 1) < run.stored.plan.cases:
        alike = run.stored.plan.cluster or "seed, conversation or clip"
        found.append(
            f"Cases of one {alike} are not independent, so the intervals rest on "
            f"{counted(clusters, 'cluster')}."
        )
    if (weights := run.tables.sample_weights).min() < weights.max():
        found.append(
            "The rates are weighted back to all that these cases were drawn from "
            f"(about {weights.sum():,.0f}). The counts are the sample's."
        )
    for agent, caveat in (run.stored.plan.caveats or {}).items():
        if agent in run.agents:
            found.append(caveat.strip() if len(run.agents) == 1 else f"{agent}: {caveat}")
    if not run.finished:
        found.append("Unfinished: the intervals allow for the rows that are still to do.")
    for status, table, cause, noun, meaning in [
        ("agent_error", "outputs", "error", "row", "The agent failed on {}, counted against it."),
        ("error", "scores", "reason", "score", "{} met an error, and may have gone either way."),
    ]:
        where = f"status = '{status}' AND {run.where}"
        if causes := run.stored.select(cause, table, where):
            first = one_line(causes[0][0], 200)
            found.append(f"{meaning.format(counted(len(causes), noun))} First: {first}")
    return found + _never_applied(run)


def _never_applied(run: Run) -> list[str]:
    """An evaluator that is `n/a` on every row must not pass for a clean run."""
    from workbench.analysis.reader import NOT_APPLICABLE, OK

    found, marks = [], run.tables.marks
    for (agent, number), own in marks.groupby(["agent", "evaluator"]):
        spec = run.stored.plan.evaluators[number]
        skipped = own["row"][own["status"] == NOT_APPLICABLE]
        if skipped.empty or (own["status"] == OK).any() or spec["kind"] == "human":
            continue
        where = f"row = {skipped.min()} AND evaluator = {number}"
        ((reason,),) = run.stored.select("reason", "scores", where)
        whose = f" of {run.tables.agents[agent]}" * (len(run.agents) > 1)
        found.append(
            f'"{spec["name"]}" scored nothing{whose}: it was n/a on '
            f"{counted(len(skipped), 'row')}. First: {one_line(reason or 'no reason was given')}"
        )
    return found


def number(value: float, digits: int = 3, sign: str = "") -> str:
    """So many significant digits, or else every whole one, and never an exponent."""
    rounded = f"{value:.0f}" if abs(value) >= 10**digits else f"{value:.{digits}g}"
    return f"{Decimal(rounded):{sign},f}"


def figure(row: Any) -> str:
    """A summary row's rate or mean, with its interval."""
    people = None
    if hasattr(row, "corrected_low") and row.labels:
        people = Estimate(row.corrected, row.corrected_low, row.corrected_high)
    corrected = f", corrected {people}" if people else ""
    if not math.isnan(row.rate):
        mean = "" if math.isnan(row.mean) else f", mean {number(row.mean)}"
        return f"{_with_ends(row, row.rate)}{mean}{corrected}"
    if math.isnan(row.mean):
        return f"{people} by people" if people else "nothing scored"
    return f"mean {_with_ends(row, row.mean)}"


def _with_ends(row: Any, value: float) -> str:
    """Where rows have no score, the figure is given from its worst to its best."""
    if not getattr(row, "unscored", 0) or row.worst == row.best:
        return str(Estimate(value, row.low, row.high))
    least, most = sorted([row.worst, row.best])
    if math.isinf(most - least):
        return f"{number(value)} of those scored, and no bound"
    start = str(Estimate(least, row.low, row.high)).partition(" ")[0]
    return f"{start} to {Estimate(most, row.low, row.high)}"


def mark(row: Any) -> list[float] | None:
    """The rate and its interval, to draw. With unscored rows, the mark is at the worst."""
    if math.isnan(row.rate):
        return None
    return [row.worst if getattr(row, "unscored", 0) else row.rate, row.low, row.high]


def bar(row: Any) -> list[float] | None:
    """As `mark`, where there is room for one figure only: people's, if they have labelled."""
    if hasattr(row, "corrected_low") and row.labels:
        return [row.corrected, row.corrected_low, row.corrected_high]
    return mark(row)


def tally(row: Any) -> str:
    if math.isnan(row.rate) and hasattr(row, "corrected_low") and row.labels:
        return f"({row.labels:,} labelled)"
    if math.isnan(row.rate):
        return f"({0 if math.isnan(row.mean) else row.n:,} scored)"
    return f"{row.passed:,} of {row.n:,}"


def aside(row: Any) -> str:
    """A summary row's other outcomes, where it has any."""
    parts = [f"{row.not_applicable:,} not applicable"] if row.not_applicable else []
    others = {"agent error": row.agent_errors, "error": row.errors}
    return " · ".join(parts + [counted(n, noun) for noun, n in others.items() if n])


def as_text(run: Run) -> str:
    first = _first_column(run)
    rows = [_HEADS[first:], *(_cells(row)[first:] for row in run.summary().itertuples())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    title = f"Run {run.name or run.id}: {headline(run)}"
    return "\n".join([title, "", *(table if len(rows) > 1 else []), "", *notes(run), _saved(run)])


def as_html(run: Run) -> str:
    title = tag("b", run.name or "Run") + f" · {headline(run)}"
    cautions = markup.cautions(notes(run))
    return markup.without_math(title, summary_html(run), cautions, markup.footer(_saved(run)))


def summary_html(run: Run) -> Html:
    first = _first_column(run)
    rows, agent_above = [], None
    for row in run.summary().itertuples():
        agent, evaluator, result, *counts = _cells(row)
        cells = ["" if agent == agent_above else agent, evaluator]
        cells += [markup.unbroken(_bar_html(row), result), *map(markup.unbroken, counts)]
        rows.append(cells[first:])
        agent_above = agent
    return markup.table(_HEADS[first:], rows)


def _saved(run: Run) -> str:
    return f"Saved as {run.id} in {run.path}"


def _first_column(run: Run) -> int:
    """The agent's column is left out if there is only one."""
    return 1 if len(run.agents) == 1 else 0


def _cells(row: Any) -> list[str]:
    counts = [f"{n:,}" for n in (row.not_applicable, row.agent_errors, row.errors)]
    return [row.agent, row.evaluator, figure(row), tally(row), *counts]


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
