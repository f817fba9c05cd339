"""Evaluators that are plain code: free, instant, and the same every time."""

from workbench.evaluators.checks.calls import tool_calls
from workbench.evaluators.checks.data import structured
from workbench.evaluators.checks.limits import latency, length
from workbench.evaluators.checks.retrieval import mrr, ndcg, precision, recall
from workbench.evaluators.checks.schemas import json_schema
from workbench.evaluators.checks.scripts import script
from workbench.evaluators.checks.stated import expected_in_conversation
from workbench.evaluators.checks.text import contains, equals, excludes, one_of, regex
from workbench.evaluators.checks.trajectory import ended, keeps_trying, never_calls, no_loop, stops
from workbench.evaluators.checks.turn_count import turns

__all__ = [
    "contains",
    "ended",
    "equals",
    "excludes",
    "expected_in_conversation",
    "json_schema",
    "keeps_trying",
    "latency",
    "length",
    "mrr",
    "ndcg",
    "never_calls",
    "no_loop",
    "one_of",
    "precision",
    "recall",
    "regex",
    "script",
    "stops",
    "structured",
    "tool_calls",
    "turns",
]
