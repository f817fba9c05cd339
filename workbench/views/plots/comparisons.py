"""Plots that weigh one agent against another."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import pandas as pd
import plotly.graph_objects as go

from workbench.analysis import compare_display
from workbench.analysis.compare import Comparison
from workbench.analysis.correcting import BY_LABELS
from workbench.errors import InputError
from workbench.records import Estimate
from workbench.run import checked_run
from workbench.text.wording import counted, dollars, duration
from workbench.views.filters import check_known
from workbench.views.plots import theme
from workbench.views.plots.runs import deciding_points, passing_all

if TYPE_CHECKING:
    from workbench._typing import RunLike

_SYMBOLS = {"better": "diamond", "worse": "x", "unclear": "circle"}
_LINE_PX = 38


def differences(comparison: Comparison) -> go.Figure:
    """Plot each evaluator's change with its 95% interval. Rates share an axis; a mean has its own.

    Args:
        comparison: What `wb.compare` returned.

    Returns:
        A plotly figure.
    """
    if not isinstance(comparison, Comparison):
        raise InputError(
            f"differences needs what wb.compare(...) gives, not a {type(comparison).__name__}."
        )
    table = comparison.table[comparison.table["n"] > 0]
    if table.empty:
        return theme.placeholder("Nothing was scored on both sides.")
    rates = table[table["pass_fail"]]
    means = [table.loc[[n]] for n in table.index.difference(rates.index)]
    plots = [rates, *means] if len(rates) else means
    amounts = comparison.undirected
    heights = [len(plot) * _LINE_PX for plot in plots]
    old, new = (theme.label(name, 52) for name in comparison.names)
    figure = theme.figure(
        title=f"{old} → {new}: {counted(comparison.n, 'case')}",
        height=theme.stack_px(heights) + 112,
        margin={"t": 52, "b": 60},
        showlegend=False,
    )
    for place, plot in enumerate(plots):
        first = plot.iloc[0]
        ends = plot[["diff", "low", "high"]] * (100 if first.pass_fail else 1)
        reach = 1.1 * ends.abs().replace(math.inf, 0).max(axis=None) or 1
        what = "pass rate, in points" if first.pass_fail else "the mean"
        hint = " (lower is better)" if first.lower_is_better else ""
        scale = {
            "title": f"Change in {what}, with 95% interval{hint}",
            "range": [-reach, reach],
            "zeroline": True,
            "zerolinecolor": theme.INK,
        }
        rows = list(plot.itertuples())
        lines = [f"<b>{theme.label(row.evaluator)}</b>: {_verdict(row, amounts)}" for row in rows]
        axes = theme.add_to_stack(figure, heights, place, lines, scale)
        for line, row in enumerate(rows):
            mark = "unclear" if row.evaluator in amounts else row.verdict
            own, colour = ends.iloc[[line]], compare_display.TONES[mark]
            figures = compare_display.table_cells(row, amounts)[1:]
            figure.add_scatter(
                name=theme.label(row.evaluator),
                mode="markers",
                x=own["diff"].tolist(),
                y=[line],
                **axes,
                error_x=theme.whiskers(own["diff"], own["low"], own["high"]) | {"color": colour},
                marker={"color": colour, "symbol": _SYMBOLS[mark], "size": 11},
                hovertext="{} → {}<br>{}<br>{}".format(*figures),
                hoverinfo="text",
            )
    return figure


def _verdict(row: Any, amounts: list[str]) -> str:
    verdict = compare_display.shown_verdict(row, amounts)
    return f"{verdict}, by labels" if row.basis == BY_LABELS else verdict


def tradeoff(run: RunLike, evaluator: str | None = None) -> go.Figure:
    """Plot each agent's quality against its cost and its latency, where those are known.

    Args:
        run: A run, or its name or id.
        evaluator: The evaluator whose rate or mean is the quality. By default, quality is the
            share of outputs that passed every evaluator.

    Returns:
        A plotly figure.
    """
    run = checked_run(run)
    board = run.leaderboard().set_index("agent").loc[run.agents]
    quality, title = board.assign(value=board["rate"], is_rate=True), passing_all(board)
    if evaluator is not None:
        check_known("evaluator", evaluator, run.evaluators)
        points = deciding_points(run, run.summary())
        points = points[points["evaluator"] == evaluator]
        quality = points.set_index("agent").reindex(run.agents)
        title = f"{theme.label(evaluator)}: {'pass rate' if points['is_rate'].all() else 'mean'}"
        if points["corrected"].any():
            title += ", corrected by labels"
    value, is_rate = quality["value"], quality["is_rate"].all()
    if value.isna().all():
        raise InputError("There is no pass rate to plot. Name an evaluator that gives numbers.")

    answered = run.reader.usage["cost"].groupby(run.reader.rows["agent"]).count()
    answered = answered.set_axis(run.reader.agent_names[answered.index])
    expenses = {
        "Dollars for 1,000 outputs": 1000 * board["cost"] / answered.reindex(board.index),
        "Median latency, in seconds": board["latency_p50"],
    }
    expenses = {name: own for name, own in expenses.items() if (own > 0).any()}
    if not expenses:
        raise InputError("The run has no cost or latency, as its outputs were recorded without.")
    scale = theme.RATE_AXIS if is_rate else {"rangemode": "tozero"}
    figure = theme.figure(height=380, yaxis={"title": f"{title},<br>with 95% interval"} | scale)
    for number, (name, expense) in enumerate(expenses.items()):
        axis, width = number + 1 if number else "", 1 / len(expenses)
        gap_after = 0.03 if number + 1 < len(expenses) else 0
        figure.layout[f"xaxis{axis}"] = {
            "title": name,
            "anchor": "y",
            "domain": [number * (width + 0.03), (number + 1) * width - gap_after],
            "range": [0, 1.15 * expense.max()],
        }
        for lane, agent in enumerate(run.agents):
            own = quality.loc[[agent]]
            figure.add_scatter(
                name=theme.label(agent),
                mode="markers",
                x=expense[[agent]].tolist(),
                y=value[[agent]].tolist(),
                xaxis=f"x{axis}",
                error_y=theme.whiskers(value[[agent]], own["low"], own["high"]),
                marker=theme.series(lane),
                legendgroup=str(lane),
                showlegend=not number,
                hovertext=_hover(agent, value[agent], own.iloc[0], board.loc[agent]),
                hoverinfo="text",
            )
    return figure.update_layout(showlegend=True)


def _hover(agent: str, value: float, quality: Any, usage: Any) -> str:
    lines = [f"<b>{theme.label(agent, 120)}</b>"]
    lines.append(str(Estimate(value, quality.low, quality.high)))
    if pd.notna(usage.latency_p50):
        lines.append(f"p50 {duration(usage.latency_p50)}")
    if pd.notna(usage.cost):
        lines.append(theme.label(f"{dollars(usage.cost)} in all"))
    return "<br>".join(lines)
