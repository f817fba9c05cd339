# ruff: noqa: F401  TEMPORARY
from workbench.analysis.gates.baseline import baseline_among, find_baseline, runs_named
