"""Plots, saved pages, and the JSON and JavaScript that panels and pages show."""
