"""Plots of one run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench.analysis import display
from workbench.analysis.deciding import BY_LABELS, pass_rates
from workbench.errors import InputError
from workbench.records import Estimate
from workbench.run import Run, checked_run
from workbench.tables.cells import as_text
from workbench.text.wording import counted, dollars, duration
from workbench.views.plots import theme

MAX_POINTS = 1000
_RATE_TITLE = "Pass rate, with 95% interval"


def scores(run: Run | str, by: str | Sequence[str] | None = None) -> go.Figure:
    """Each evaluator's pass rate or mean with its 95% interval, for each agent and value of `by`.

    Rates share an axis. Each evaluator that only gives numbers has its own. A rate that people's
    labels have corrected is a hollow mark beneath the evaluator's own. A row with no score counts
    as a fail for the mark, and either way for the interval.
    """
    run = checked_run(run)
    summary = run.summary(by)
    groups = list(summary.columns[2 : summary.columns.get_loc("n")])
    is_mean = summary["rate"].isna() & summary["mean"].notna()
    # With a field, each evaluator has a plot whose lines are the field's values.
    titles = [
        f"{theme.label(name)}: {'mean' if mean else 'pass rate'}, with 95% interval"
        if mean or groups
        else _RATE_TITLE
        for name, mean in zip(summary["evaluator"], is_mean, strict=True)
    ]
    points = _points(summary).assign(
        title=titles,
        line=[
            ", ".join(
                "(none)" if pd.isna(value) else as_text(value) or "(blank)" for value in values
            )
            for values in summary[groups or ["evaluator"]].itertuples(index=False)
        ],
    )
    if "corrected_low" in summary.columns.drop(groups):
        points = pd.concat([points, _corrected(points, summary)]).sort_index(kind="stable")
    points = points.dropna(subset="value").reset_index(drop=True)
    if len(points) > MAX_POINTS:
        raise InputError(
            f"That plot would have {len(points):,} points, and the limit is {MAX_POINTS:,}. "
            "Group by a field with fewer values, or read run.summary(by=...)."
        )
    axis = points["evaluator"].where(points["title"] != _RATE_TITLE, "")
    plots = [own for _, own in points.groupby(axis, sort=False)]
    return _stacked(plots, run.agents)


def _points(summary: pd.DataFrame) -> pd.DataFrame:
    """Each row's rate or mean, by the evaluator's own scores."""
    rows = [*summary.itertuples()]
    return summary[["agent", "evaluator", "low", "high"]].assign(
        value=np.array([(display.mark(row) or [row.mean])[0] for row in rows], float),
        is_rate=summary["rate"].notna() | summary["mean"].isna(),
        corrected=False,
        hover=pd.Series([_hover(display.figure(row), row) for row in rows], summary.index, object),
    )


def deciding_points(run: Run, summary: pd.DataFrame) -> pd.DataFrame:
    """Each row of `run.summary()` at the figure that gates use: people's, where labels decide."""
    points, rates = _points(summary), pass_rates(run)
    by_labels = rates[rates["basis"] == BY_LABELS]
    for row in by_labels.itertuples():
        own = (points["agent"] == row.agent) & (points["evaluator"] == row.evaluator)
        points.loc[own, ["value", "low", "high"]] = row.worst, row.low, row.high
        points.loc[own, "corrected"] = True
    return points


def _hover(figure: str, row: Any) -> str:
    unscored = getattr(row, "unscored", 0)
    return f"{figure}<br>n={row.n:,}" + f", {unscored:,} unscored" * bool(unscored)


def passing_all(board: pd.DataFrame) -> str:
    """What a leaderboard's `rate` is."""
    title = "Known to pass every evaluator" if "unscored" in board else "Passed every evaluator"
    is_corrected = "basis" in board and (board["basis"] == BY_LABELS).any()
    return title + ", corrected by labels" * bool(is_corrected)


def _corrected(points: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """The same lines, at the rates that people would give."""
    figures = summary[["corrected", "corrected_low", "corrected_high", "labels"]]
    return points.assign(
        value=summary["corrected"],
        low=summary["corrected_low"],
        high=summary["corrected_high"],
        corrected=True,
        hover=[
            f"{Estimate(*rate)}<br>corrected by {counted(labels, 'label')}"
            for *rate, labels in figures.itertuples(index=False)
        ],
    )


def leaderboard(run: Run | str) -> go.Figure:
    """The share of outputs that passed every evaluator, for each agent, with latency and cost.

    Where no evaluator gives a verdict, it shows the first one's mean, such as the word error rate.
    """
    run = checked_run(run)
    board = run.leaderboard()
    value, title = board["rate"], f"{passing_all(board)}, with 95% interval"
    if value.isna().all() and (means := [n for n in run.evaluators if f"{n}_low" in board]):
        value, title = board[means[0]], f"{theme.label(means[0])}: mean, with 95% interval"
        board = board.assign(low=board[f"{means[0]}_low"], high=board[f"{means[0]}_high"])
    board = board.assign(value=value).dropna(subset="value")
    points = board[["agent", "value", "low", "high"]].assign(
        is_rate=board["rate"].notna(),
        corrected=False,
        title=title,
        line=board["agent"],
        hover=[_hover(str(Estimate(r.value, r.low, r.high)), r) for r in board.itertuples()],
    )
    figure = _stacked([points] if len(points) else [], run.agents, dodge=False)
    figure.update_yaxes(
        ticktext=[f"<b>{theme.label(r.agent, 30)}</b>{_expense(r)}" for r in board.itertuples()]
    )
    return figure


def _expense(row: Any) -> str:
    parts = []
    if pd.notna(row.latency_p50):
        parts.append(f"p50 {duration(row.latency_p50)}")
        parts.append(f"p95 {duration(row.latency_p95)}")
    if pd.notna(row.cost):
        parts.append(theme.label(dollars(row.cost)))
    return f'<br><span style="font-size:11px">{" · ".join(parts)}</span>' if parts else ""


def _stacked(plots: list[pd.DataFrame], agents: list[str], dodge: bool = True) -> go.Figure:
    """Dot plots, one above another. With `dodge`, a line has a lane for every series."""
    if not plots:
        return theme.nothing("Nothing has been scored.")
    kinds = [False, True] if any(plot["corrected"].any() for plot in plots) else [False]
    series = list(product(agents, kinds))
    lanes = len(series) if dodge else 1
    line_px = 22 + 14 * lanes if dodge else 52
    heights = [plot["line"].nunique() * line_px for plot in plots]
    top, bottom = 48 if lanes > 1 else 28, 56
    figure = theme.figure(
        height=theme.stack_px(heights) + top + bottom,
        margin={"t": top, "b": bottom},
        showlegend=lanes > 1,
    )
    named = set()
    for number, plot in enumerate(plots):
        place, lines = pd.factorize(plot["line"])
        scale = theme.RATE_AXIS if plot["is_rate"].all() else {"rangemode": "tozero"}
        scale = scale | {"title": plot["title"].iloc[0]}
        axes = theme.add_to_stack(figure, heights, number, [*map(theme.label, lines)], scale)
        for lane, (agent, corrected) in enumerate(series):
            if (own := (plot["agent"] == agent) & (plot["corrected"] == corrected)).any():
                shift = (lane - (lanes - 1) / 2) * 14 / line_px if dodge else 0
                marker = theme.series(agents.index(agent))
                if corrected:
                    marker |= {"symbol": f"{marker['symbol']}-open", "line": {"width": 2}}
                figure.add_scatter(
                    **_dots(plot[own]),
                    **axes,
                    name=theme.label(agent) + ", corrected by people's labels" * corrected,
                    y=(place[own] + shift).tolist(),
                    marker=marker,
                    legendgroup=str(lane),
                    showlegend=lane not in named,
                )
                named.add(lane)
    return figure


def _dots(points: pd.DataFrame) -> dict[str, Any]:
    return {
        "mode": "markers",
        "x": points["value"].tolist(),
        "error_x": theme.whiskers(points["value"], points["low"], points["high"]),
        "hovertext": [
            f"<b>{theme.label(p.line, 120)}</b><br>{p.hover}" for p in points.itertuples()
        ],
        "hoverinfo": "text",
    }
