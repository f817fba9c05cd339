from workbench.stats.significance import sign_flip_p  # noqa: F401  TEMPORARY
