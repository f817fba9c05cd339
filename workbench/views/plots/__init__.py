"""`wb.plots`: plain plotly figures in one theme. Each family of plots has a file."""

from workbench.views.plots.agreeing import agreement, agreement_over_time, disagreements, raters
from workbench.views.plots.comparing import differences, tradeoff
from workbench.views.plots.grid import coverage
from workbench.views.plots.monitoring import drift, themes
from workbench.views.plots.noise import robustness
from workbench.views.plots.runs import leaderboard, scores
from workbench.views.plots.simulations import simulation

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
