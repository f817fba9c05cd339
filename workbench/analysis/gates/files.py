# ruff: noqa: F401  TEMPORARY
from workbench.analysis.gates.report import junit, markdown, write
