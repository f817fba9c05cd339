# ruff: noqa: F401  TEMPORARY
from workbench.analysis.correcting import BY_LABELS, label_notes, pass_rates
