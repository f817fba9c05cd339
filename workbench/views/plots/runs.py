"""Plots of one run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench.analysis import display
from workbench.analysis.correcting import BY_LABELS, pass_rates
from workbench.analysis.leaderboard import costs_of, headline_of
from workbench.analysis.summary import details
from workbench.errors import InputError
from workbench.records import Estimate
from workbench.run import Run, checked_run
from workbench.text.json_values import as_text
from workbench.text.wording import counted, dollars, duration
from workbench.views.filters import check_known
from workbench.views.plots import theme

if TYPE_CHECKING:
    from workbench._typing import RunLike

MAX_POINTS = 1000
BASELINE = "The baseline"
_RATE_TITLE = "Pass rate, with 95% interval"


def scores(
    run: RunLike,
    by: str | Sequence[str] | None = None,
    *,
    baseline: RunLike | None = None,
    lower_is_better: str | Sequence[str] = (),
) -> go.Figure:
    """Plot each evaluator's pass rate or mean with its 95% interval, for each agent.

    Rates share an axis. Each evaluator that only gives numbers has its own. A rate that people's
    labels have corrected is a hollow mark beneath the evaluator's own. A row with no score counts
    as a fail for the mark, and either way for the interval.

    Args:
        run: A run, or its name or id.
        by: One or more fields of the cases. Each of their values gets a line.
        baseline: An earlier run of one agent to draw in grey, for the evaluators that it shares.
        lower_is_better: Your own evaluators whose number is a cost, so that their axes say so.

    Returns:
        A plotly figure.

    Example:
        >>> cases = [{"input": "hi", "expected": "hi"}, {"input": "bye", "expected": "ciao"}]
        >>> run = wb.evaluate(cases, lambda input: input, [wb.checks.equals()], progress=False)
        >>> wb.plots.scores(run).data[0].x
        (0.5,)
    """
    run = checked_run(run)
    costs, agents = costs_of(run.reader, lower_is_better), run.agents
    points = _score_points(run, by, costs)
    if baseline is not None:
        earlier = checked_run(baseline)
        if len(earlier.agents) > 1:
            raise InputError(
                f'The baseline has several agents. Choose one: ["{earlier.agents[0]}"].'
            )
        shared = {name for name, _ in _versions(run) & _versions(earlier)}
        before = _score_points(earlier, by, costs).assign(agent=BASELINE)
        if len(agents) == 1:
            agents, points = ["This run"], points.assign(agent="This run")
        agents = [*agents, BASELINE]
        points = pd.concat([points, before[before["evaluator"].isin(shared)]], ignore_index=True)
    if len(points) > MAX_POINTS:
        raise InputError(
            f"That plot would have {len(points):,} points, and the limit is {MAX_POINTS:,}. "
            "Group by a field with fewer values, or read run.summary(by=...)."
        )
    axis = points["evaluator"].where(points["title"] != _RATE_TITLE, "")
    return _stacked([own for _, own in points.groupby(axis, sort=False)], agents)


def mean_words(is_cost: bool) -> str:
    return "mean (lower is better)" if is_cost else "mean"


def _versions(run: Run) -> set[tuple[str, str]]:
    return {(spec["name"], spec["version"]) for spec in run.stored.plan.evaluators}


def _score_points(run: Run, by: str | Sequence[str] | None, costs: set[str]) -> pd.DataFrame:
    """Return the summary's points, each with its `line` and its plot's `title`."""
    headline, unused, _ = headline_of(run.reader)
    unused |= details(run.reader.plan.evaluators)
    summary = run.summary(by).sort_values(
        "evaluator", key=lambda name: name != headline, kind="stable"
    )
    summary = summary.reset_index(drop=True)
    groups = list(summary.columns[2 : summary.columns.get_loc("n")])
    is_mean = summary["rate"].isna() & summary["mean"].notna()
    # With a field, each evaluator has a plot whose lines are the field's values.
    titles = [
        f"{theme.label(name)}: {mean_words(name in costs) if mean else 'pass rate'}"
        ", with 95% interval"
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
    return points[~points["evaluator"].isin(unused)].dropna(subset="value").reset_index(drop=True)


def _points(summary: pd.DataFrame) -> pd.DataFrame:
    """Return each row's rate or mean, by the evaluator's own scores."""
    rows = [*summary.itertuples()]
    return summary[["agent", "evaluator", "low", "high"]].assign(
        value=np.array([(display.raw_rate(row) or [row.mean])[0] for row in rows], float),
        is_rate=summary["rate"].notna() | summary["mean"].isna(),
        corrected=False,
        hover=pd.Series(
            [_hover(display.result_text(row), row) for row in rows], summary.index, object
        ),
    )


def deciding_points(run: Run, summary: pd.DataFrame) -> pd.DataFrame:
    """Return each summary row at the figure that gates use, which labels may have corrected."""
    points, rates = _points(summary), pass_rates(run.reader)
    by_labels = rates[rates["basis"] == BY_LABELS]
    for row in by_labels.itertuples():
        own = (points["agent"] == row.agent) & (points["evaluator"] == row.evaluator)
        points.loc[own, ["value", "low", "high"]] = row.worst, row.low, row.high
        points.loc[own, "corrected"] = True
    return points


def _hover(figure: str, row: Any) -> str:
    unscored = getattr(row, "unscored", 0)
    text = f"{figure}<br>n={row.n:,}"
    return f"{text}, {unscored:,} unscored" if unscored else text


def passing_all(board: pd.DataFrame) -> str:
    """Return the title for a leaderboard's `rate`."""
    has_means = any(column.endswith("_low") for column in board)
    title = "Known to pass every" if "unscored" in board else "Passed every"
    title += " pass/fail evaluator" if has_means else " evaluator"
    is_corrected = "basis" in board and (board["basis"] == BY_LABELS).any()
    return f"{title}, corrected by labels" if is_corrected else title


def _corrected(points: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """Return the same points at the rates corrected by labels."""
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


def leaderboard(run: RunLike) -> go.Figure:
    """Plot each agent's share of outputs that passed every evaluator, with latency and cost.

    Where a mean ranks the agents, as the word error rate does, it shows that instead.

    Args:
        run: A run, or its name or id.

    Returns:
        A plotly figure.
    """
    run = checked_run(run)
    board = run.leaderboard()
    value, title = board["rate"], f"{passing_all(board)}, with 95% interval"
    ranking = [headline_of(run.reader)[0], *(run.evaluators if value.isna().all() else ())]
    if mean := next((name for name in ranking if name and f"{name}_low" in board), None):
        value, what = board[mean], mean_words(mean in costs_of(run.reader))
        title = f"{theme.label(mean)}: {what}, with 95% interval"
        board = board.assign(low=board[f"{mean}_low"], high=board[f"{mean}_high"])
    board = board.assign(value=value).dropna(subset="value")
    points = board[["agent", "value", "low", "high"]].assign(
        is_rate=not mean,
        corrected=False,
        title=title,
        line=board["agent"],
        hover=[_hover(str(Estimate(r.value, r.low, r.high)), r) for r in board.itertuples()],
    )
    figure = _stacked([points] if len(points) else [], run.agents, dodge=False)
    figure.update_yaxes(
        ticktext=[f"<b>{theme.label(r.agent, 30)}</b>{_usage_text(r)}" for r in board.itertuples()]
    )
    return figure


def _usage_text(row: Any) -> str:
    parts = []
    if pd.notna(row.latency_p50):
        parts.append(f"p50 {duration(row.latency_p50)}")
        parts.append(f"p95 {duration(row.latency_p95)}")
    if pd.notna(row.cost):
        parts.append(theme.label(dollars(row.cost)))
    return f'<br><span style="font-size:11px">{" · ".join(parts)}</span>' if parts else ""


def _stacked(plots: list[pd.DataFrame], agents: list[str], dodge: bool = True) -> go.Figure:
    """Draw dot plots, one above another. With `dodge`, a line has a lane for every series."""
    if not plots:
        return theme.placeholder("Nothing has been scored.")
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
            own = (plot["agent"] == agent) & (plot["corrected"] == corrected)
            if own.any():
                shift = (lane - (lanes - 1) / 2) * 14 / line_px if dodge else 0
                marker = theme.series(agents.index(agent))
                marker |= {"color": theme.INK} if agent == BASELINE else {}
                name = theme.label(agent)
                if corrected:
                    name += ", corrected by people's labels"
                    marker |= {"symbol": f"{marker['symbol']}-open", "line": {"width": 2}}
                figure.add_scatter(
                    **_dots(plot[own]),
                    **axes,
                    name=name,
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


def robustness(run: RunLike, evaluator: str | None = None) -> go.Figure:
    """Plot an error rate in each condition of `wb.speech.degrade`, with 95% intervals.

    Args:
        run: A run on degraded clips, or its name or id.
        evaluator: The error rate to plot. By default, the one that ranks the leaderboard.

    Returns:
        A plotly figure.
    """
    run = checked_run(run)
    evaluator = evaluator or headline_of(run.reader)[0] or "wer"
    check_known("evaluator", evaluator, run.evaluators)
    if "condition" not in run.reader.fields:
        raise InputError("The run has no conditions. Make its clips with wb.speech.degrade(clips).")
    summary = run.summary(by="condition")
    summary = summary[summary["evaluator"] == evaluator]
    summary = summary.assign(value=summary["rate"].fillna(summary["mean"]))
    conditions = run.reader.fields["condition"].dropna().unique().tolist()
    # One clip on which a model loops can stretch an interval far enough to flatten all the rest.
    top = min(summary[["value", "high"]].max(axis=None), max(1, summary["value"].max())) or 1
    figure = theme.figure(
        height=380,
        showlegend=True,
        xaxis=theme.ticks(map(theme.label, conditions)),
        yaxis={
            "title": f"{theme.label(evaluator)}, with 95% interval",
            "range": [-0.03 * top, 1.1 * top],
        },
    )
    for lane, agent in enumerate(run.agents):
        own = summary[summary["agent"] == agent].set_index("condition").reindex(conditions)
        shift = (lane - (len(run.agents) - 1) / 2) * 0.3 / len(run.agents)
        own = own.assign(x=[place + shift for place in range(len(own))]).dropna(subset="value")
        for cut in own[own["high"] > 1.1 * top].itertuples():
            note = {"text": f"▲ {cut.high:.2g}", "showarrow": False, "yanchor": "bottom"}
            figure.add_annotation(note, x=cut.x, y=1, yref="paper", font_size=11)
        on_the_line = own.index != "telephone"  # It is not a level of noise.
        for points, mode in ((own[on_the_line], "lines+markers"), (own[~on_the_line], "markers")):
            figure.add_scatter(
                name=theme.label(agent),
                mode=mode,
                x=points["x"].tolist(),
                y=points["value"].tolist(),
                error_y=theme.whiskers(points["value"], points["low"], points["high"]),
                marker=theme.series(lane),
                legendgroup=str(lane),
                showlegend=mode != "markers",
                hovertext=[
                    f"{display.result_text(row)}<br>n={row.n:,}" for row in points.itertuples()
                ],
                hoverinfo="text+name",
            )
    return figure
