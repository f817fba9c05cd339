"""How each persona fared in each scenario."""

from __future__ import annotations

import pandas as pd
import plotly.graph_objects as go

from workbench.analysis.reader import AGENT_ERROR
from workbench.errors import InputError
from workbench.run import Run, checked_run
from workbench.views.filters import check_known
from workbench.views.plots import theme

_FAIL_TO_PASS = [
    [0, "rgba(213, 94, 0, 0.26)"],
    [0.5, "rgba(150, 150, 150, 0.1)"],
    [1, "rgba(42, 127, 193, 0.2)"],
]


def simulation(run: Run | str, evaluator: str | None = None) -> go.Figure:
    """Persona by scenario: how many conversations passed, and how they most often ended.

    They pass every evaluator, or the one named. Each agent has its own rows.
    """
    run = checked_run(run)
    talks = run.outputs
    if not {"persona", "scenario"} <= {*talks}:
        raise InputError("This plot needs a run from wb.simulate, with personas and scenarios.")
    keys = ["agent", "case_id", "repeat"]
    if evaluator is None:
        talks = talks.assign(passed=talks["passed"].where(run.tables.outcomes["counted"].values))
    else:
        check_known("evaluator", evaluator, run.evaluators)
        scores = run.scores[run.scores["evaluator"] == evaluator]
        talks = talks.drop(columns="passed").merge(scores[[*keys, "passed"]], "left", keys)
    crashed = run.tables.rows["status"].map({AGENT_ERROR: "agent error"}).fillna("error").values
    ended = talks.reindex(columns=["ended"])["ended"].astype(object)
    talks = talks.assign(ended=ended.where(ended.notna(), crashed))

    down = [(agent, p) for agent in run.agents for p in talks["persona"].unique()]
    across = list(talks["scenario"].unique())
    theme.check_cells(len(down) * len(across), 'Try wb.plots.scores(run, by="persona").')
    cells = {key: _cell(own) for key, own in talks.groupby(["agent", "persona", "scenario"])}
    grid = [[cells.get((*row, column), (None, "")) for column in across] for row in down]
    names = [
        theme.label(persona) + f"<br><b>{theme.label(agent)}</b>" * (len(run.agents) > 1)
        for agent, persona in down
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


def _cell(talks: pd.DataFrame) -> tuple[float, str]:
    verdicts = talks["passed"].dropna()
    ended = theme.label(talks["ended"].mode()[0].replace("_", " "))
    if verdicts.empty:
        return 0.5, f"no verdict<br>{ended}"
    return float(verdicts.mean()), f"<b>{verdicts.sum()} of {len(verdicts)}</b><br>{ended}"
