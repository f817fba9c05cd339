"""`wb.plots`: plain plotly figures in one theme. Each family of plots has a file."""

from workbench.views.plots.comparisons import differences, tradeoff
from workbench.views.plots.heat_maps import coverage, simulation
from workbench.views.plots.monitoring import drift, themes
from workbench.views.plots.rater_agreement import (
    agreement,
    agreement_over_time,
    disagreements,
    raters,
)
from workbench.views.plots.runs import leaderboard, robustness, scores

__all__ = [
    "agreement",
    "agreement_over_time",
    "coverage",
    "differences",
    "disagreements",
    "drift",
    "leaderboard",
    "raters",
    "robustness",
    "scores",
    "simulation",
    "themes",
    "tradeoff",
]
