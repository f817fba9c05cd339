"""Words, numbers, names and verdicts in any script, and how results are put into words."""
