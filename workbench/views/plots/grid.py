"""How well cases cover a grid of dimensions."""

from __future__ import annotations

from collections import Counter
from typing import Any

import plotly.graph_objects as go

from workbench.errors import InputError
from workbench.records import Case
from workbench.tables.cases import load_cases
from workbench.tables.spellings import group_key
from workbench.views.coverage import dimensions_of, wanted_cases
from workbench.views.plots.theme import CLEAR, COLOURS, INK, check_cells, heat_map, label

_BLUES = [[0, "rgba(42, 127, 193, 0.04)"], [1, "rgba(42, 127, 193, 0.3)"]]


def coverage(cases: Any, rows: str | None = None, columns: str | None = None) -> go.Figure:
    """A heat map of how many cases have each pair of values of two fields.

    For what `generate` returned, it shows how many were wanted too, and outlines any shortfall.
    """
    wanted = wanted_cases(cases)
    have = cases.cases if wanted else load_cases(cases)
    named = [name for name in (rows, columns) if name]
    values = dimensions_of([*wanted, *have], named)
    values |= dimensions_of(wanted, cases.dimensions) if wanted else dimensions_of(have)
    spare = (name for name in values if name not in named)
    rows, columns = rows or next(spare, None), columns or next(spare, None)
    if rows is None:
        raise InputError("The cases have no field to group by. Name one, as in rows='script'.")
    down, across = values[rows], values[columns] if columns else [""]
    check_cells(len(down) * len(across), "Name fields with fewer values.")

    row_of, column_of = ({group_key(value): value for value in side} for side in (down, across))

    def place(case: Case) -> tuple[str | None, str | None]:
        row, column = (group_key(case.fields.get(name or "")) for name in (rows, columns))
        return row_of.get(row), column_of.get(column)

    got, asked = Counter(map(place, have)), Counter(map(place, wanted))

    def words(cell: tuple[str, str]) -> str:
        if wanted and not asked[cell]:
            return ""
        return f"{got[cell]} of {asked[cell]}" if got[cell] < asked[cell] else str(got[cell])

    gaps = [
        {"type": "rect", "x0": x - 0.497, "x1": x + 0.497, "y0": y - 0.46, "y1": y + 0.46}
        | {"line": {"color": COLOURS[4], "width": 2}, "fillcolor": CLEAR}
        for y, a in enumerate(down)
        for x, b in enumerate(across)
        if got[a, b] < (asked[a, b] if wanted else 1)
    ]
    title = f"{len(have):,} of {len(wanted):,} cases accepted" if wanted else f"{len(have):,} cases"
    plot = heat_map(
        title,
        140 + 44 * len(down),
        [label(value, 24) for value in across],
        map(label, down),
        z=[[got[a, b] if words((a, b)) else None for b in across] for a in down],
        text=[[words((a, b)) for b in across] for a in down],
        textfont={"color": INK, "size": 15, "weight": 600},
        hoverinfo="skip",
        colorscale=_BLUES,
        zmax=max(got.values(), default=1),
    )
    titles = {"xaxis_title": label(columns or ""), "yaxis_title": label(rows)}
    return plot.update_layout(shapes=gaps, **titles)
