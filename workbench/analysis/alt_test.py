from workbench.run_analysis import alt_test  # noqa: F401  TEMPORARY
