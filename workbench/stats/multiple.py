from workbench.stats.significance import LEVEL, holm  # noqa: F401  TEMPORARY
