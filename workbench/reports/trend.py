"""Runs of one name, over time."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import pandas as pd
import plotly.graph_objects as go

from workbench.analysis.leaderboard import costs_of
from workbench.errors import InputError
from workbench.run import Run
from workbench.store.runs import stored_runs
from workbench.store.workspace import Workspace
from workbench.views.plots import theme
from workbench.views.plots.runs import deciding_points, mean_words

_PLOT_PX, _GAP_PX, _MAX_TICKS = 130, 48, 6


def newest_run() -> Run:
    workspace = Workspace.find()
    for stored in stored_runs(workspace):
        if not (stored.plan.purpose or stored.plan.failures_of):
            return Run(stored)
    raise InputError(f"There is no run in {workspace.folder} yet. Make one with workbench run.")


def start_time(run: Run, form: str = "%d %b %Y, %H:%M UTC") -> str:
    return f"{datetime.fromisoformat(run.stored.started):{form}}".lstrip("0")


def trend(runs: Sequence[Run], lower_is_better: Sequence[str], baseline: Run | None) -> go.Figure:
    """Plot each of the last run's evaluators. A line breaks where it or the cases changed."""
    points = pd.concat([_points(run, place) for place, run in enumerate(runs)], ignore_index=True)
    plots = [own for name in runs[-1].evaluators if len(own := points[points["evaluator"] == name])]
    total = max(len(plots), 1) * (_PLOT_PX + _GAP_PX) - _GAP_PX
    figure = theme.figure(height=total + 104, margin={"t": 34, "b": 70}, showlegend=False)
    ticks = range(len(runs) - 1, -1, -(1 + (len(runs) - 1) // _MAX_TICKS))
    roles = {runs[-1].id: "this run"} | ({baseline.id: "baseline"} if baseline else {})
    figure.layout.xaxis = {
        "anchor": f"y{len(plots) if len(plots) > 1 else ''}",
        "range": [-0.5, len(runs) - 0.5],
        "tickvals": list(ticks),
        "ticktext": [_tick(runs[t], roles.get(runs[t].id)) for t in ticks],
        "tickfont": {"size": 11},
        "showgrid": False,
        "fixedrange": True,
    }
    for number, own in enumerate(plots):
        axis, top = number + 1 if number else "", total - number * (_PLOT_PX + _GAP_PX)
        is_rate = own["is_rate"].all()
        scale = theme.RATE_AXIS | {"dtick": 0.5, "range": [-0.06, 1.06]} if is_rate else {}
        domain = [(top - _PLOT_PX) / total, top / total]
        figure.layout[f"yaxis{axis}"] = {"domain": domain, "fixedrange": True, **scale}
        name = own["evaluator"].iloc[0]
        what = (
            "pass rate"
            if is_rate
            else mean_words(name in costs_of(runs[-1].reader, lower_is_better))
        )
        hollow = ", hollow where labels correct it" if own["corrected"].any() else ""
        figure.add_annotation(
            text=f"<b>{theme.label(name)}</b>: {what}{hollow}",
            y=top / total,
            **theme.SUBTITLE,
        )
        for _, line in own.groupby((own["test"] != own["test"].shift()).cumsum()):
            symbols = ["circle-open" if each else "circle" for each in line["corrected"]]
            figure.add_scatter(
                x=line["place"].tolist(),
                y=line["value"].tolist(),
                yaxis=f"y{axis}",
                mode="lines+markers",
                marker={"color": theme.COLOURS[0], "size": 7, "symbol": symbols},
                error_y=theme.whiskers(line["value"], line["low"], line["high"]) | {"thickness": 1},
                hovertext=line["hover"].tolist(),
                hoverinfo="text",
            )
    return figure


def _tick(run: Run, role: str | None) -> str:
    lines = [start_time(run, "%d %b"), run.stored.plan.commit, role and f"<b>{role}</b>"]
    return "<br>".join(filter(None, lines))


def _points(run: Run, place: int) -> pd.DataFrame:
    summary, plan = run.summary(), run.stored.plan
    tests = {each["name"]: each["version"] + plan.cases_hash for each in plan.evaluators}
    label = f"{start_time(run)}<br>commit {plan.commit or 'not known'}"
    points = deciding_points(run, summary)
    return points.assign(
        place=place,
        test=points["evaluator"].map(tests),
        hover=f"{label}<br>" + points["hover"],
    ).dropna(subset="value")
