"""What a refined agent is told, and what is kept from it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from workbench.evaluators.base import EXPECTATIONS, FROM_OUTPUT, Attempt, Evaluator
from workbench.evaluators.steps import step_name
from workbench.text.words import words_of

FEEDBACK = "feedback"


def feedback_on(reasons: dict[str, str]) -> str:
    failed = [f"- {name}: {reason}" if reason else f"- {name}" for name, reason in reasons.items()]
    again = "Write the whole reply again, with that mended. Do not mention this feedback."
    return "\n".join(["That reply failed these checks:", *failed, again])


def is_safe_to_tell(
    evaluator: Evaluator, reason: str, attempt: Attempt, agent_needs: Collection[str]
) -> bool:
    """Whether the evaluator saw only what the agent saw or made, and quotes nothing expected."""
    case, steps = attempt.case, attempt.output.steps or {}
    for name in evaluator.reads():
        if name in FROM_OUTPUT or name in ("input", "messages") or step_name(name) in steps:
            continue
        has_own = any(field.endswith(f"/{name}") for field in case.fields)
        if has_own or (name not in agent_needs and evaluator.from_case(case, name) is not None):
            return False
    # A function may look the answer up for itself. What the agent has said is no secret.
    told, known = _spaced(reason), _spaced(attempt.output.text)
    secrets = map(_spaced, _leaves([getattr(case, name) for name in EXPECTATIONS]))
    return not any(each.strip() and each in told and each not in known for each in secrets)


def _spaced(text: str) -> str:
    return f" {' '.join(words_of(text))} "


def _leaves(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in _leaves(part)]
    return [] if value is None else [str(value)]
