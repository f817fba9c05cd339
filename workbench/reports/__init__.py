"""Notebooks run without a person: `workbench report`, its page and its templates."""
