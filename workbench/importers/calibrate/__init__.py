"""Calibrate's configs, as our cases, agents and evaluators."""
