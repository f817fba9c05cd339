"""Plots of what `wb.drift` and `wb.failure_themes` give."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import plotly.graph_objects as go

from workbench.errors import InputError, choices
from workbench.records import Estimate
from workbench.views.plots import theme

if TYPE_CHECKING:
    from workbench.monitoring.drift import Drift
    from workbench.monitoring.themes import Themes

MAX_THEMES = 15
_PLOT_PX, _GAP_PX = 170, 64
_ALARM = theme.COLOURS[4]
_GROUP_COLOURS = theme.COLOURS[1], theme.COLOURS[3]


class _Measure(NamedTuple):
    """Its title, its columns in the drift table, and its series in the theme."""

    title: str
    low: str
    high: str
    n: str
    series: int


_MEASURES = {
    "rate": _Measure("pass rate", "low", "high", "n", 0),
    "agreement": _Measure("agreement with people", "agreement_low", "agreement_high", "labels", 2),
}


def drift(found: Drift, evaluator: str | None = None) -> go.Figure:
    """Plot each pass rate, and each judge's agreement with people, with the alarms and causes.

    A group whose own rate fell is a dotted line.

    Args:
        found: What `wb.drift` returned.
        evaluator: Show only this evaluator.

    Returns:
        A plotly figure.
    """
    _check(found, "alarms", "drift", "wb.drift(run)")
    table = found.table
    if evaluator is not None:
        if evaluator not in (names := table["evaluator"].unique()):
            raise InputError(f'"{evaluator}" was not watched. {choices(str(evaluator), names)}')
        table = table[table["evaluator"] == evaluator]
    plots = [
        (name, measure, own.dropna(subset=_MEASURES[measure].low))
        for name, own in table.groupby("evaluator", sort=False)
        for measure in _MEASURES
        if own[measure].notna().any()
    ]
    if not plots:
        return theme.placeholder("There is no pass rate to watch.")
    total = len(plots) * (_PLOT_PX + _GAP_PX) - _GAP_PX
    figure = theme.figure(height=total + 76, margin={"t": 36, "b": 40}, showlegend=False)
    half = pd.Timedelta(days=0.5 if found.every == "day" else 3.5)
    first, last = table["period"].min(), table["period"].max()
    for number, (name, measure, own) in enumerate(plots):
        axis = str(number + 1) if number else ""
        x, y, top = f"x{axis}", f"y{axis}", 1 - number * (_PLOT_PX + _GAP_PX) / total
        falls = [f for f in found.group_falls if (f.evaluator, "rate") == (name, measure)]
        groups = [*{f"{f.field}: {f.value}": f.rates for f in falls}.items()][
            -len(_GROUP_COLOURS) :
        ]
        floor = min([own[_MEASURES[measure].low].min(), *(rates.min() for _, rates in groups)])
        figure.layout[f"xaxis{axis}"] = {
            "anchor": y,
            "type": "date",
            "range": [str(first - half), str(last + half)],
            "tickformat": "%-d %b",
            "matches": "x" if number else None,
            "showgrid": False,
        } | ({"tickvals": _days(table["period"].unique())} if last - first < 16 * half else {})
        figure.layout[f"yaxis{axis}"] = {
            "anchor": x,
            "domain": [max(top - _PLOT_PX / total, 0), top],
            "range": [floor - (1 - floor) * 0.22, 1 + (1 - floor) * 0.05],
            "tickformat": ".0%" if floor < 0.95 else ".1%",
        }
        title = f"<b>{theme.label(name)}</b>: {_MEASURES[measure].title}, with 95% interval"
        for (group, rates), colour in zip(groups, _GROUP_COLOURS, strict=False):
            title += f' · <span style="color:{colour}"><b>┄ {theme.label(group, 30)}</b></span>'
            figure.add_scatter(
                x=_days(rates.index),
                y=rates.tolist(),
                mode="lines",
                line={"color": colour, "width": 1.5, "dash": "dot"},
                hovertext=[
                    f"<b>{theme.label(group)}</b><br>{d:%d %b}: {r:.0%}" for d, r in rates.items()
                ],
                hoverinfo="text",
                xaxis=x,
                yaxis=y,
            )
        figure.add_annotation(text=title, y=top, yshift=4, **theme.SUBTITLE)
        _add_series(figure, own, measure, {"xaxis": x, "yaxis": y})
        alarms = found.alarms[found.alarms["evaluator"] == name]
        alarms = alarms[alarms["measure"].replace("known", "rate") == measure]
        for nth, alarm in enumerate(alarms.itertuples()):
            late = alarm.since - first > (last - first) * 0.85
            _add_alarm(figure, alarm, half, late, nth % 2, x, y)
    return figure


def _days(periods: Any) -> list[str]:
    return [f"{day:%Y-%m-%d}" for day in periods]


def _add_series(figure: go.Figure, own: pd.DataFrame, measure: str, axes: dict[str, str]) -> None:
    _, low, high, n, series = _MEASURES[measure]
    days, marker = _days(own["period"]), theme.series(series)
    figure.add_scatter(
        x=days + days[::-1],
        y=[*own[high], *own[low][::-1]],
        mode="lines",
        fill="toself",
        fillcolor=marker["color"],
        opacity=0.15,
        line={"width": 6 if len(days) == 1 else 0, "color": marker["color"]},
        hoverinfo="skip",
        **axes,
    )
    points = zip(own["period"], own[measure], own[low], own[high], own[n], strict=True)
    gaps = [f"<br>{count:,} unscored" if count else "" for count in own["unscored"]]
    figure.add_scatter(
        x=days,
        y=own[measure].tolist(),
        mode="lines+markers" if len(days) <= 90 else "lines",
        marker=marker | {"size": 6},
        line={"color": marker["color"], "width": 1.5},
        hovertext=[
            f"<b>{day:%a %d %b}</b><br>{Estimate(*estimate)}<br>n={count:,}{gap}"
            for (day, *estimate, count), gap in zip(points, gaps, strict=True)
        ],
        hoverinfo="text",
        **axes,
    )


def _add_alarm(
    figure: go.Figure, alarm: Any, half: pd.Timedelta, late: bool, line_up: int, x: str, y: str
) -> None:
    at, fell = str(alarm.since - half), alarm.after < alarm.before
    colour, where = _ALARM if fell else theme.INK, {"xref": x, "yref": f"{y} domain"}
    line = {"color": colour, "width": 1.5, "dash": "dot"}
    figure.add_shape(type="line", x0=at, x1=at, y0=0, y1=1, line=line, **where)
    figure.add_annotation(
        text=f"{'▼' if fell else '▲'} {'unscored' if alarm.measure == 'known' else alarm.cause}",
        hovertext=f"{alarm.before:.0%} to {alarm.after:.0%}<br>{theme.prose(alarm.evidence)}",
        x=at,
        y=0,
        yshift=16 * line_up,
        xanchor="right" if late else "left",
        yanchor="bottom",
        font={"color": colour},
        showarrow=False,
        **where,
    )


def themes(found: Themes) -> go.Figure:
    """Plot the largest failure themes, by the share of all outputs that has each.

    Args:
        found: What `wb.failure_themes` returned.

    Returns:
        A plotly figure.
    """
    _check(found, "hotspots", "themes", "wb.failure_themes(run)")
    if (table := found.table.head(MAX_THEMES)).empty:
        return theme.placeholder("Nothing failed.")
    figure = theme.figure(
        height=110 + 40 * len(table),
        margin={"t": 40, "b": 56},
        xaxis={"title": "Share of all outputs", "tickformat": ".1~%"},
        yaxis=theme.ticks(theme.prose(name, 40, 2) for name in table["theme"])
        | {"range": [len(table) - 0.5, -0.5]},
        barmode="overlay",
        showlegend=True,
    )
    for number, (name, own) in enumerate(table.groupby("evaluator", sort=False)):
        figure.add_bar(
            name=theme.label(name),
            orientation="h",
            x=own["rate"].tolist(),
            y=own.index.tolist(),
            width=0.7,
            marker={"color": theme.series(number)["color"], "line": {"width": 0}},
            text=[f"{count:,}" for count in own["count"]],
            textposition="outside",
            cliponaxis=False,
            hovertext=[theme.prose(reason) for reason in own["reason"]],
            hoverinfo="text",
        )
    return figure


def _check(found: Any, has: str, plot: str, maker: str) -> None:
    if not hasattr(found, has):
        raise InputError(
            f"Expected wb.plots.{plot}({maker}), but got {type(found).__name__} as its argument."
        )
