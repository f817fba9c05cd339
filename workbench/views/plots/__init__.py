"""`wb.plots`: plain plotly figures in one theme. Each family of plots has a file."""

from workbench.views.plots.grid import coverage
from workbench.views.plots.runs import leaderboard, scores

__all__ = ["coverage", "leaderboard", "scores"]
