"""Limits that a run must meet, and the report of whether it did."""
