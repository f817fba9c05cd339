"""How a recogniser holds up as the sound gets worse."""

from __future__ import annotations

import plotly.graph_objects as go

from workbench.analysis import display
from workbench.errors import InputError
from workbench.run import Run, checked_run
from workbench.views.filters import check_known
from workbench.views.plots import theme


def robustness(run: Run | str, evaluator: str = "wer") -> go.Figure:
    """An error rate in each condition of `wb.speech.degrade`, with 95% intervals."""
    run = checked_run(run)
    check_known("evaluator", evaluator, run.evaluators)
    if "condition" not in run.tables.fields:
        raise InputError("The run has no conditions. Make its clips with wb.speech.degrade(clips).")
    summary = run.summary(by="condition")
    summary = summary[summary["evaluator"] == evaluator]
    summary = summary.assign(value=summary["rate"].fillna(summary["mean"]))
    conditions = run.tables.fields["condition"].dropna().unique().tolist()
    # One clip on which a model loops can stretch an interval far enough to flatten all the rest.
    top = min(summary[["value", "high"]].max(axis=None), max(1, summary["value"].max())) or 1
    figure = theme.figure(
        height=380,
        showlegend=True,
        xaxis=theme.ticks(map(theme.label, conditions)),
        yaxis={
            "title": f"{theme.label(evaluator)}, with 95% interval",
            "range": [-0.03 * top, 1.1 * top],
            "tickformat": ".2~%",
        },
    )
    for lane, agent in enumerate(run.agents):
        own = summary[summary["agent"] == agent].set_index("condition").reindex(conditions)
        shift = (lane - (len(run.agents) - 1) / 2) * 0.3 / len(run.agents)
        own = own.assign(x=[place + shift for place in range(len(own))]).dropna(subset="value")
        on_the_line = own.index != "telephone"  # It is no step on the scale of noise.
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
                hovertext=[f"{display.figure(row)}<br>n={row.n:,}" for row in points.itertuples()],
                hoverinfo="text+name",
            )
    return figure
