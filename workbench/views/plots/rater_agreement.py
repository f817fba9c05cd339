"""Plots of agreement. Each takes what `wb.agreement` takes, and shows one evaluator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd
import plotly.graph_objects as go

from workbench.records import Estimate
from workbench.views.agreement import MAX_RATERS, AgreementView
from workbench.views.plots import theme

if TYPE_CHECKING:
    from workbench._typing import RunLike, TableLike

_PEOPLE = theme.COLOURS[1]
_CELL_INK = "#1c2128"
_LOW_TO_HIGH = [[0, "#f0b27a"], [0.5, "#ececec"], [1, "#8fc1e8"]]
_TOO_FEW = "There are too few labels to measure agreement."


def agreement(
    labels: RunLike | TableLike, evaluator: str | None = None, level: str | None = None
) -> go.Figure:
    """Plot each judge version's kappa with its 95% interval, and people's agreement as a line.

    Args:
        labels: A labelled run, its name or id, or a table of labels, as for `wb.agreement`.
        evaluator: The evaluator to show. By default, the first that has labels.
        level: The labels' level of measurement, as for `wb.agreement`.

    Returns:
        A plotly figure.
    """
    view = AgreementView(labels, evaluator, level)
    versions, people = view.versions, view.people
    has_people = people is not None and pd.notna(people["value"])
    if versions["value"].isna().all() and not has_people:
        return theme.placeholder(_TOO_FEW)
    figure = _kappa_figure(view, "agreement with people, by version", versions["low"])
    figure.update_xaxes(
        tickvals=list(range(len(versions))),
        ticktext=[
            f"{theme.label(row.name)}<br>n={row.n:,}{' sealed' if row.rows == 'sealed' else ''}"
            for row in versions.itertuples()
        ],
        range=[-0.5, max(len(versions), 1) - 0.5],
        showgrid=False,
    )
    figure.add_scatter(
        x=list(range(len(versions))), mode="markers", marker=theme.series(0), **_points(versions)
    )
    figure.update_traces(name="Judge (kappa)")
    if people and has_people:
        figure.add_hrect(
            people["low"], people["high"], fillcolor=_PEOPLE, opacity=0.12, line_width=0
        )
        figure.add_scatter(
            x=[-0.5, max(len(versions), 1) - 0.5],
            y=[people["value"]] * 2,
            name=f"People with each other (alpha, n={people['n']:,})",
            mode="lines",
            line={"color": _PEOPLE, "dash": "dash"},
        )
    return figure


def agreement_over_time(
    labels: RunLike | TableLike, evaluator: str | None = None, level: str | None = None
) -> go.Figure:
    """Plot the newest version's kappa, and people's alpha, on the labels given up to each time.

    Args:
        labels: A labelled run, its name or id, or a table of labels, as for `wb.agreement`.
        evaluator: The evaluator to show. By default, the first that has labels.
        level: The labels' level of measurement, as for `wb.agreement`.

    Returns:
        A plotly figure.
    """
    view = AgreementView(labels, evaluator, level)
    if view.over_time.empty:
        return theme.placeholder(
            _TOO_FEW if "at" in view.labels else 'The labels have no column "at".'
        )
    figure = _kappa_figure(view, "agreement as the labels came in", view.over_time["low"])
    figure.update_xaxes(title="Labels given up to (UTC)", showgrid=False)
    for name, own in view.over_time.groupby("name", sort=False):
        is_people = name == "People"
        marker = theme.series(1 if is_people else 0)
        figure.add_scatter(
            x=[at.isoformat() for at in own["at"]],
            name="People with each other (alpha)" if is_people else f"{theme.label(name)} (kappa)",
            mode="lines+markers",
            marker=marker,
            line={"dash": "dash" if is_people else "solid", "color": marker["color"]},
            **_points(own),
        )
    return figure


def raters(
    labels: RunLike | TableLike, evaluator: str | None = None, level: str | None = None
) -> go.Figure:
    """Plot rater against rater, judges included: kappa on the items that both labelled.

    Args:
        labels: A labelled run, its name or id, or a table of labels, as for `wb.agreement`.
        evaluator: The evaluator to show. By default, the first that has labels.
        level: The labels' level of measurement, as for `wb.agreement`.

    Returns:
        A plotly figure.
    """
    view = AgreementView(labels, evaluator, level)
    pairs = view.pairs.dropna(subset="kappa")
    if pairs.empty:
        return theme.placeholder(_TOO_FEW)
    names = list(dict.fromkeys(view.pairs["first"]))
    cells = {
        (pair.first, pair.second): (
            (pair.kappa + 1) / 2,
            f"{pair.kappa:.2f}",
            f"The same label on {pair.agreement:.0%} of {pair.n:,} items",
        )
        for pair in pairs.itertuples()
    }
    return _grid(
        view, "kappa, rater against rater", dict(zip(names, names, strict=True)), names, cells
    )


def disagreements(
    labels: RunLike | TableLike, evaluator: str | None = None, level: str | None = None
) -> go.Figure:
    """Plot each rater's label on the most disputed items. Sealed items are left out.

    Args:
        labels: A labelled run, its name or id, or a table of labels, as for `wb.agreement`.
        evaluator: The evaluator to show. By default, the first that has labels.
        level: The labels' level of measurement, as for `wb.agreement`.

    Returns:
        A plotly figure.
    """
    view = AgreementView(labels, evaluator, level)
    if (contested := view.contested).empty:
        return theme.placeholder("No one disagrees on an item that can be shown.")
    rows = {i: view.items[i].case.id if i in view.items else i for i in contested["item"]}
    people_first = contested.sort_values("human", ascending=False, kind="stable")["name"]
    cells = {
        (said.item, said.name): (said.shade, said.word, said.reason)
        for said in contested.fillna({"reason": ""}).itertuples()
    }
    return _grid(view, "where raters disagree", rows, [*people_first.unique()[:MAX_RATERS]], cells)


def _title(view: AgreementView, words: str) -> str:
    return f"{theme.label(view.evaluator)}: {words}" if view.evaluator else words.capitalize()


def _kappa_figure(view: AgreementView, title: str, lows: pd.Series) -> go.Figure:
    return theme.figure(
        title={"text": _title(view, title), "y": 0.96},
        height=380,
        margin={"t": 76},
        showlegend=True,
        yaxis={
            "title": "Beyond chance, with 95% interval",
            "range": [min([0, *lows.dropna()]) - 0.05, 1.05],
            "zeroline": True,
            "zerolinecolor": theme.INK,
            "zerolinewidth": 1,
        },
    )


def _points(rows: pd.DataFrame) -> dict[str, Any]:
    return {
        "y": rows["value"].tolist(),
        "error_y": theme.whiskers(rows["value"], rows["low"], rows["high"]),
        "hovertext": [
            f"{Estimate(r.value, r.low, r.high)}<br>The same label on {r.agreement:.0%} of {r.n:,}"
            for r in rows.itertuples()
        ],
        "hoverinfo": "text",
    }


def _grid(
    view: AgreementView,
    title: str,
    rows: dict[Any, Any],
    columns: list[str],
    cells: dict[tuple[Any, Any], tuple[float, str, str]],
) -> go.Figure:
    """Draw a heat map. Each cell is a shade from 0 to 1, its text, and its hover text."""

    def layer(part: int) -> list[list[Any]]:
        return [[cells.get((r, c), (None, "", ""))[part] for c in columns] for r in rows]

    return theme.heat_map(
        _title(view, title),
        130 + len(rows) * (40 if len(rows) < 10 else 24),
        map(theme.label, columns),
        map(theme.label, rows.values()),
        z=layer(0),
        text=[[theme.label(words, 16) for words in row] for row in layer(1)],
        hovertext=[[theme.prose(words) for words in row] for row in layer(2)],
        textfont={"color": _CELL_INK, "size": 12},
        hoverinfo="text",
        hoverongaps=False,
        colorscale=_LOW_TO_HIGH,
        zmax=1,
    )
