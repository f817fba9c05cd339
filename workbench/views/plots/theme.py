"""One look for every plot. Its paper is clear and its inks are mid-tones, for light and dark."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go
import regex

from workbench.errors import InputError
from workbench.text.wording import one_line

# After Okabe and Ito's palette for colour-blind readers. Series also differ in their symbols.
COLOURS = ["#2a7fc1", "#d98a00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c8c8c"]
SYMBOLS = ["circle", "diamond", "square", "triangle-up", "x", "triangle-down", "star", "cross"]
INK = "#777d87"
GRID = "rgba(128, 134, 144, 0.22)"
CLEAR = "rgba(0, 0, 0, 0)"
RATE_AXIS = {"range": [-0.03, 1.03], "tickformat": ".0%", "tick0": 0, "dtick": 0.25}
# An annotation above one of several plots, at the left.
SUBTITLE = {
    "xref": "paper",
    "yref": "paper",
    "x": 0,
    "xanchor": "left",
    "yanchor": "bottom",
    "showarrow": False,
}

MAX_CELLS = 2000
_GAP_PX = 76
_FONT = (
    'system-ui, "Segoe UI", Roboto, "Noto Sans", "Noto Sans Devanagari", "Noto Sans Tamil", '
    "sans-serif"
)
_NEEDLESS_BUTTONS = ["sendChartToCloud", "select", "lasso", "zoomIn", "zoomOut", "autoScale"]
_AXIS = {
    "gridcolor": GRID,
    "zeroline": False,
    "automargin": True,
    "ticklabelstandoff": 4,
    "title": {"standoff": 10, "font": {"size": 12}},
}
TEMPLATE = {
    "layout": {
        "colorway": COLOURS,
        "font": {"family": _FONT, "size": 13, "color": INK},
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "margin": {"l": 16, "r": 24, "t": 48, "b": 48},
        "title": {"x": 0, "pad": {"l": 12}, "font": {"size": 15}},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hoverlabel": {"font": {"family": _FONT}, "align": "left"},
        "modebar": {
            "bgcolor": CLEAR,
            "color": GRID,
            "activecolor": INK,
            "remove": _NEEDLESS_BUTTONS,
        },
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


def figure(**layout: Any) -> go.Figure:
    """Return an empty figure in the theme."""
    return go.Figure(layout={"template": TEMPLATE, **layout})


def label(name: Any, limit: int = 40) -> str:
    """Return a name, escaped and cut in the middle, as versions mostly differ at the end."""
    letters = regex.findall(r"\X", one_line(name, 1000))
    if len(letters) > limit:
        letters[limit // 2 : -(limit // 2 - 1)] = "…"
    return _safe("".join(letters))


def prose(text: Any, width: int = 60, lines: int = 4) -> str:
    """Return a sentence, escaped and wrapped on a few lines."""
    wrapped = textwrap.wrap(one_line(text, 1000), width, max_lines=lines, placeholder="…")
    return "<br>".join(map(_safe, wrapped))


def _safe(words: str) -> str:
    """Escape what plotly would interpret: tags, `%{...}` and TeX between dollars."""
    return escape(words, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def series(number: int) -> dict[str, Any]:
    """Return the marker of the nth series."""
    colour, symbol = COLOURS[number % len(COLOURS)], SYMBOLS[number % len(SYMBOLS)]
    return {"color": colour, "symbol": symbol, "size": 10}


def whiskers(value: Any, low: Any, high: Any) -> dict[str, Any]:
    """Return intervals as `error_x` or `error_y`, from three Series or arrays."""
    above, below = (high - value).tolist(), (value - low).tolist()
    return {"type": "data", "array": above, "arrayminus": below, "thickness": 2, "width": 0}


def ticks(texts: Iterable[str]) -> dict[str, Any]:
    """Return an axis whose places 0, 1, 2, ... have these labels."""
    names = list(texts)
    places = list(range(len(names)))
    return {"tickvals": places, "ticktext": names, "showgrid": False, "fixedrange": True}


def placeholder(why: str) -> go.Figure:
    """Return a figure that shows a sentence in place of a plot."""
    hidden = {"visible": False}
    note = {"text": why, "showarrow": False}
    return figure(height=140, xaxis=hidden, yaxis=hidden, annotations=[note])


def check_cells(cells: int, instead: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"That plot would have {cells:,} cells, and the limit is {MAX_CELLS:,}. {instead}"
        )


def heat_map(
    title: str, height: int, across: Iterable[str], down: Iterable[str], **cells: Any
) -> go.Figure:
    """Return a grid whose cells show their `text`, shaded by `z` from 0 to `zmax`."""
    bare = {"tickcolor": CLEAR}
    axes = {"xaxis": ticks(across) | bare, "yaxis": ticks(down) | bare | {"autorange": "reversed"}}
    return figure(title=title, height=height, **axes).add_heatmap(
        texttemplate="%{text}", showscale=False, zmin=0, xgap=3, ygap=3, **cells
    )


def stack_px(heights: Sequence[int]) -> int:
    """Return the total height of plots that stand one above another."""
    return sum(heights) + _GAP_PX * len(heights[1:])


def add_to_stack(
    stack: go.Figure, heights: Sequence[int], place: int, lines: list[str], scale: dict[str, Any]
) -> dict[str, str]:
    """Lay out one dot plot, with `lines` down its side. Returns the axes for its traces."""
    total, above = stack_px(heights), sum(heights[:place]) + _GAP_PX * place
    axis = place + 1 if place else ""
    stack.layout[f"xaxis{axis}"] = {"anchor": f"y{axis}"} | scale
    stack.layout[f"yaxis{axis}"] = ticks(lines) | {
        "anchor": f"x{axis}",
        "domain": [(total - above - heights[place]) / total, (total - above) / total],
        "range": [len(lines) - 0.5, -0.5],
    }
    return {"xaxis": f"x{axis}", "yaxis": f"y{axis}"}
