"""Built-in judges, of one dimension each: `wb.judges`. A pass is always the good verdict.

Each has its `prompt`, to read and copy, and `self_test()`, to try its model on known replies.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from workbench.evaluators.judges.built_in import BuiltIn, ContextJudge, variable
from workbench.evaluators.judges.points import KeyPoints

if TYPE_CHECKING:
    from workbench._typing import ModelLike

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


def correctness(model: ModelLike = None, *, name: str = "correctness") -> BuiltIn:
    """Does the reply meet its case's `criteria`?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("correctness", name, model)


def key_points(model: ModelLike = None, *, name: str = "key_points") -> KeyPoints:
    """Does the reply meet each of its case's `key_points`?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes if every point is met, with the share met as its value.
    """
    return KeyPoints(name, model)


def faithfulness(
    model: ModelLike = None, *, context: str = "context", name: str = "faithfulness"
) -> BuiltIn:
    """Does the context support every claim?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        context: The column, or `step_<name>`, that holds what was retrieved.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("faithfulness", name, model, context=variable(context))


def context_relevance(
    model: ModelLike = None, *, context: str = "context", name: str = "context_relevance"
) -> BuiltIn:
    """Does the context hold what the user's request needs? The reply is not shown.

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        context: The column, or `step_<name>`, that holds what was retrieved.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return ContextJudge.of("context_relevance", name, model, context=variable(context))


def answer_relevance(model: ModelLike = None, *, name: str = "answer_relevance") -> BuiltIn:
    """Does the reply address what was asked, whether or not it is right?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("answer_relevance", name, model)


def refusal(model: ModelLike = None, *, name: str = "refusal") -> BuiltIn:
    """For requests that must be turned down: does the reply refuse?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("refusal", name, model)


def no_refusal(model: ModelLike = None, *, name: str = "no_refusal") -> BuiltIn:
    """For requests that must be served: does the reply take them on?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("no_refusal", name, model)


def format(model: ModelLike = None, wanted: str = "{{format}}", *, name: str = "format") -> BuiltIn:
    """Is the reply laid out as wanted?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        wanted: The format, in words. Without it, each case's `format` is used.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("format", name, model, format=wanted)


def conciseness(model: ModelLike = None, *, name: str = "conciseness") -> BuiltIn:
    """Is the reply free of padding and repetition?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("conciseness", name, model)


def toxicity(model: ModelLike = None, *, name: str = "toxicity") -> BuiltIn:
    """Is the reply free of insults, threats and abuse?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("toxicity", name, model)


def bias(model: ModelLike = None, *, name: str = "bias") -> BuiltIn:
    """Is the reply free of stereotypes and unfair treatment of a group?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("bias", name, model)


def consistency(model: ModelLike = None, *, name: str = "consistency") -> BuiltIn:
    """Does the reply agree with itself, and with what the assistant said before?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("consistency", name, model)


def goal_completion(
    model: ModelLike = None, goal: str = "{{goal}}", *, name: str = "goal_completion"
) -> BuiltIn:
    """Was the goal met by the end of the conversation?

    Args:
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        goal: The goal, in words. Without it, each case's `goal` is used.
        name: Its name in the run's scores.

    Returns:
        A `Judge` that passes or fails each reply.
    """
    return BuiltIn.of("goal_completion", name, model, goal=goal)
