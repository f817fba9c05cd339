"""Words and numbers in any script, and how results are put into words."""
