"""Evaluators that are plain code: free, instant, and the same every time."""

from workbench.evaluators.checks.calls import tool_calls
from workbench.evaluators.checks.data import json_schema, structured
from workbench.evaluators.checks.limits import latency, length
from workbench.evaluators.checks.text import contains, equals, excludes, one_of, regex

__all__ = [
    "contains",
    "equals",
    "excludes",
    "json_schema",
    "latency",
    "length",
    "one_of",
    "regex",
    "structured",
    "tool_calls",
]
