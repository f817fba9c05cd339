"""Heat maps of cases by two fields: how many there are, and how simulated conversations went."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import pandas as pd
import plotly.graph_objects as go

from workbench.analysis.reader import AGENT_ERROR
from workbench.errors import InputError
from workbench.records import Case
from workbench.run import checked_run
from workbench.tables.cases import load_cases
from workbench.tables.grouping import group_key
from workbench.views.coverage import dimensions_of, wanted_cases
from workbench.views.filters import check_known
from workbench.views.plots import theme

if TYPE_CHECKING:
    from workbench._typing import CasesLike, RunLike
    from workbench.generation.generated import Generated

_BLUES = [[0, "rgba(42, 127, 193, 0.04)"], [1, "rgba(42, 127, 193, 0.3)"]]
_FAIL_TO_PASS = [
    [0, "rgba(213, 94, 0, 0.26)"],
    [0.5, "rgba(150, 150, 150, 0.1)"],
    [1, "rgba(42, 127, 193, 0.2)"],
]


def coverage(
    cases: CasesLike | Generated, rows: str | None = None, columns: str | None = None
) -> go.Figure:
    """Plot a heat map of how many cases have each pair of values of two fields.

    Args:
        cases: Anything that `wb.load_cases` reads. Given what `wb.generate` returned, the plot
            also shows how many were wanted, and outlines any shortfall.
        rows: The field down the side. By default, the first that has a few short values.
        columns: The field along the bottom. By default, the next such field.

    Returns:
        A plotly figure.
    """
    wanted = wanted_cases(cases)
    source: Any = cases  # Only a `Generated`, from a higher layer, has wanted cases.
    have = source.cases if wanted else load_cases(source)
    named = [name for name in (rows, columns) if name]
    values = dimensions_of([*wanted, *have], named)
    values |= dimensions_of(wanted, source.dimensions) if wanted else dimensions_of(have)
    spare = (name for name in values if name not in named)
    rows, columns = rows or next(spare, None), columns or next(spare, None)
    if rows is None:
        raise InputError("The cases have no field to group by. Name one, as in rows='script'.")
    down, across = values[rows], values[columns] if columns else [""]
    theme.check_cells(len(down) * len(across), "Name fields with fewer values.")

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
        | {"line": {"color": theme.COLOURS[4], "width": 2}, "fillcolor": theme.CLEAR}
        for y, a in enumerate(down)
        for x, b in enumerate(across)
        if got[a, b] < (asked[a, b] if wanted else 1)
    ]
    title = f"{len(have):,} of {len(wanted):,} cases accepted" if wanted else f"{len(have):,} cases"
    plot = theme.heat_map(
        title,
        140 + 44 * len(down),
        [theme.label(value, 24) for value in across],
        map(theme.label, down),
        z=[[got[a, b] if words((a, b)) else None for b in across] for a in down],
        text=[[words((a, b)) for b in across] for a in down],
        textfont={"color": theme.INK, "size": 15, "weight": 600},
        hoverinfo="skip",
        colorscale=_BLUES,
        zmax=max(got.values(), default=1),
    )
    titles = {"xaxis_title": theme.label(columns or ""), "yaxis_title": theme.label(rows)}
    return plot.update_layout(shapes=gaps, **titles)


def simulation(run: RunLike, evaluator: str | None = None) -> go.Figure:
    """Plot persona by scenario: how many conversations passed, and how they most often ended.

    Args:
        run: A run from `wb.simulate`, or its name or id. Each agent has its own rows.
        evaluator: The evaluator that a conversation must pass. By default, every one.

    Returns:
        A plotly figure.
    """
    run = checked_run(run)
    outputs = run.outputs
    if not {"persona", "scenario"} <= {*outputs}:
        raise InputError("This plot needs a run from wb.simulate, with personas and scenarios.")
    keys = ["agent", "case_id", "repeat"]
    if evaluator is None:
        outputs = outputs.assign(
            passed=outputs["passed"].where(run.reader.outcomes["counted"].values)
        )
    else:
        check_known("evaluator", evaluator, run.evaluators)
        scores = run.scores[run.scores["evaluator"] == evaluator]
        outputs = outputs.drop(columns="passed").merge(scores[[*keys, "passed"]], "left", keys)
    crashed = run.reader.rows["status"].map({AGENT_ERROR: "agent error"}).fillna("error")
    crashed = crashed.mask(crashed.index.isin(run.reader.paused_rows), "paused").values
    ended = outputs.reindex(columns=["ended"])["ended"].astype(object)
    outputs = outputs.assign(ended=ended.where(ended.notna(), crashed))

    down = [(agent, p) for agent in run.agents for p in outputs["persona"].unique()]
    across = list(outputs["scenario"].unique())
    theme.check_cells(len(down) * len(across), 'Try wb.plots.scores(run, by="persona").')
    cells = {key: _cell(own) for key, own in outputs.groupby(["agent", "persona", "scenario"])}
    grid = [[cells.get((*row, column), (None, "")) for column in across] for row in down]
    names = [theme.label(persona) for _, persona in down]
    if len(run.agents) > 1:
        names = [
            f"{theme.label(persona)}<br><b>{theme.label(agent)}</b>" for agent, persona in down
        ]
    passing = "every evaluator" if evaluator is None else theme.label(evaluator)
    return theme.heat_map(
        f"Conversations that passed {passing}, and how most ended",
        130 + 56 * len(down),
        [theme.prose(name, 14, 3) for name in across],
        names,
        z=[[rate for rate, _ in row] for row in grid],
        text=[[words for _, words in row] for row in grid],
        textfont={"color": theme.INK, "size": 14},
        hoverinfo="skip",
        colorscale=_FAIL_TO_PASS,
        zmax=1,
    )


def _cell(outputs: pd.DataFrame) -> tuple[float, str]:
    """Return a cell's pass rate and its text."""
    verdicts = outputs["passed"].dropna()
    ended = theme.label(outputs["ended"].mode()[0].replace("_", " "))
    if verdicts.empty:
        return 0.5, f"no verdict<br>{ended}"
    return float(verdicts.mean()), f"<b>{verdicts.sum()} of {len(verdicts)}</b><br>{ended}"
