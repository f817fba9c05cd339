"""Plots of one run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from workbench.errors import InputError
from workbench.records import Estimate
from workbench.runs import display
from workbench.runs.run import Run
from workbench.views.plots import theme
from workbench.views.results import check_run

MAX_POINTS = 1000
_RATE_TITLE = "Pass rate, with 95% interval"
_GAP_PX = 76


def scores(run: Run, by: str | Sequence[str] | None = None) -> go.Figure:
    """Each evaluator's pass rate or mean with its 95% interval, for each agent and value of `by`.

    Rates share an axis. Each evaluator that only gives numbers has its own.
    """
    check_run(run, "scores")
    summary = run.summary(by)
    groups = list(summary.columns[2 : summary.columns.get_loc("n")])
    summary = summary.assign(value=summary["rate"].fillna(summary["mean"])).dropna(subset="value")
    if len(summary) > MAX_POINTS:
        raise InputError(
            f"That plot would have {len(summary):,} points, and the limit is {MAX_POINTS:,}. "
            "Group by a field with fewer values, or read run.summary(by=...)."
        )
    # With a field, each evaluator has a plot whose lines are the field's values.
    titles = [
        _RATE_TITLE
        if pd.notna(row.rate) and not groups
        else f"{theme.label(row.evaluator)}: {'mean' if pd.isna(row.rate) else 'pass rate'}, "
        "with 95% interval"
        for row in summary.itertuples()
    ]
    points = summary[["agent", "evaluator", "rate", "value", "low", "high"]].assign(
        title=titles,
        line=[
            ", ".join("(none)" if pd.isna(value) else str(value) for value in values)
            for values in summary[groups or ["evaluator"]].itertuples(index=False)
        ],
        hover=[f"{display.figure(row)}<br>n={row.n:,}" for row in summary.itertuples()],
    )
    plots = [own for _, own in points.groupby(["title", *["evaluator"] * bool(groups)], sort=False)]
    return _stacked(plots, run.agents)


def leaderboard(run: Run) -> go.Figure:
    """The share of outputs that passed every evaluator, for each agent, with latency and cost.

    Where no evaluator gives a verdict, it shows the first one's mean, such as the word error rate.
    """
    check_run(run, "leaderboard")
    board = run.leaderboard()
    value, title = board["rate"], "Passed every evaluator, with 95% interval"
    if value.isna().all() and (means := [n for n in run.evaluators if f"{n}_low" in board]):
        value, title = board[means[0]], f"{theme.label(means[0])}: mean, with 95% interval"
        board = board.assign(low=board[f"{means[0]}_low"], high=board[f"{means[0]}_high"])
    board = board.assign(value=value).dropna(subset="value")
    points = board[["agent", "rate", "value", "low", "high"]].assign(
        title=title,
        line=board["agent"],
        hover=[f"{Estimate(r.value, r.low, r.high)}<br>n={r.n:,}" for r in board.itertuples()],
    )
    figure = _stacked([points] if len(points) else [], run.agents, dodge=False)
    figure.update_yaxes(
        ticktext=[f"<b>{theme.label(r.agent)}</b>{_expense(r)}" for r in board.itertuples()]
    )
    return figure


def _expense(row: Any) -> str:
    parts = []
    if pd.notna(row.latency_p50):
        parts.append(f"p50 {display.seconds(row.latency_p50)}")
        parts.append(f"p95 {display.seconds(row.latency_p95)}")
    if pd.notna(row.cost):
        parts.append(theme.label(f"${row.cost:.4f}"))
    return f'<br><span style="font-size:11px">{" · ".join(parts)}</span>' if parts else ""


def _stacked(plots: list[pd.DataFrame], agents: list[str], dodge: bool = True) -> go.Figure:
    """Dot plots, one above another. With `dodge`, a line has room for every agent."""
    if not plots:
        hidden = {"visible": False}
        note = {"text": "Nothing has been scored.", "showarrow": False}
        return theme.figure(height=140, xaxis=hidden, yaxis=hidden, annotations=[note])
    lanes = len(agents) if dodge else 1
    line_px = 22 + 14 * lanes if dodge else 52
    heights = [plot["line"].nunique() * line_px for plot in plots]
    total = sum(heights) + _GAP_PX * (len(plots) - 1)
    top, bottom = 48 if lanes > 1 else 28, 56
    figure = theme.figure(
        height=total + top + bottom, margin={"t": top, "b": bottom}, showlegend=lanes > 1
    )
    used, named = 0, set()
    for number, (plot, height) in enumerate(zip(plots, heights, strict=True), 1):
        place, lines = pd.factorize(plot["line"])
        axis = "" if number == 1 else number
        scale = theme.RATE_AXIS if plot["rate"].notna().all() else {"rangemode": "tozero"}
        figure.layout[f"xaxis{axis}"] = {
            "anchor": f"y{axis}",
            "title": plot["title"].iloc[0],
        } | scale
        figure.layout[f"yaxis{axis}"] = {
            "anchor": f"x{axis}",
            "domain": [(total - used - height) / total, (total - used) / total],
            "range": [len(lines) - 0.5, -0.5],
            "tickvals": list(range(len(lines))),
            "ticktext": [theme.label(line) for line in lines],
            "showgrid": False,
            "fixedrange": True,
        }
        used += height + _GAP_PX
        for lane, agent in enumerate(agents):
            if (own := plot["agent"] == agent).any():
                shift = (lane - (lanes - 1) / 2) * 14 / line_px if dodge else 0
                figure.add_scatter(
                    **_dots(plot[own], agent),
                    y=(place[own] + shift).tolist(),
                    xaxis=f"x{axis}",
                    yaxis=f"y{axis}",
                    marker=theme.series(lane),
                    legendgroup=str(lane),
                    showlegend=agent not in named,
                )
                named.add(agent)
    return figure


def _dots(points: pd.DataFrame, agent: str) -> dict[str, Any]:
    return {
        "name": theme.label(agent),
        "mode": "markers",
        "x": points["value"].tolist(),
        "error_x": theme.whiskers(points["value"], points["low"], points["high"]),
        "hovertext": [
            f"<b>{theme.label(p.line, 120)}</b><br>{p.hover}" for p in points.itertuples()
        ],
        "hoverinfo": "text",
    }
