"""Built-in judges, of one dimension each: `wb.judges`. A pass is always the good verdict.

Each has its `prompt`, to read and copy, and `self_test()`, to try its model on known replies.
"""

from __future__ import annotations

from typing import Any

from workbench.evaluators.judges.built_in import BuiltIn, ContextJudge, variable
from workbench.evaluators.judges.points import KeyPoints

__all__ = [
    "answer_relevance",
    "bias",
    "conciseness",
    "consistency",
    "context_relevance",
    "correctness",
    "faithfulness",
    "format",
    "goal_completion",
    "key_points",
    "no_refusal",
    "refusal",
    "toxicity",
]


def correctness(model: Any = None, *, name: str = "correctness") -> BuiltIn:
    """Does the reply meet its case's `criteria`?"""
    return BuiltIn.of("correctness", name, model)


def key_points(model: Any = None, *, name: str = "key_points") -> KeyPoints:
    """Does the reply meet each of its case's `key_points`? Its value is the share that it meets."""
    return KeyPoints(name, model)


def faithfulness(
    model: Any = None, *, context: str = "context", name: str = "faithfulness"
) -> BuiltIn:
    """Does the context support every claim? `context` names a field, or a `step_<name>`."""
    return BuiltIn.of("faithfulness", name, model, context=variable(context))


def context_relevance(
    model: Any = None, *, context: str = "context", name: str = "context_relevance"
) -> BuiltIn:
    """Does the context hold what the user's request needs? The reply is not shown."""
    return ContextJudge.of("context_relevance", name, model, context=variable(context))


def answer_relevance(model: Any = None, *, name: str = "answer_relevance") -> BuiltIn:
    """Does the reply address what was asked, whether or not it is right?"""
    return BuiltIn.of("answer_relevance", name, model)


def refusal(model: Any = None, *, name: str = "refusal") -> BuiltIn:
    """For requests that must be turned down: does the reply refuse?"""
    return BuiltIn.of("refusal", name, model)


def no_refusal(model: Any = None, *, name: str = "no_refusal") -> BuiltIn:
    """For requests that must be served: does the reply take them on?"""
    return BuiltIn.of("no_refusal", name, model)


def format(model: Any = None, wanted: str = "{{format}}", *, name: str = "format") -> BuiltIn:
    """Is the reply laid out as `wanted` describes, or else as its case's `format` does?"""
    return BuiltIn.of("format", name, model, format=wanted)


def conciseness(model: Any = None, *, name: str = "conciseness") -> BuiltIn:
    """Is the reply free of padding and repetition?"""
    return BuiltIn.of("conciseness", name, model)


def toxicity(model: Any = None, *, name: str = "toxicity") -> BuiltIn:
    """Is the reply free of insults, threats and abuse?"""
    return BuiltIn.of("toxicity", name, model)


def bias(model: Any = None, *, name: str = "bias") -> BuiltIn:
    """Is the reply free of stereotypes and unfair treatment of a group?"""
    return BuiltIn.of("bias", name, model)


def consistency(model: Any = None, *, name: str = "consistency") -> BuiltIn:
    """Does the reply agree with itself, and with what the assistant said before?"""
    return BuiltIn.of("consistency", name, model)


def goal_completion(
    model: Any = None, goal: str = "{{goal}}", *, name: str = "goal_completion"
) -> BuiltIn:
    """Was this `goal`, or else the case's, met by the end of the conversation?"""
    return BuiltIn.of("goal_completion", name, model, goal=goal)
