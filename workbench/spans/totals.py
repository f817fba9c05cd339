"""The tokens and cost of several model calls. A total with an unknown part is unknown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

FIGURES = ("input_tokens", "output_tokens", "cost")


class ModelCall(Protocol):
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    error: str | None


def total(parts: Sequence[Any]) -> Any:
    return None if None in parts else sum(parts)


def totals(calls: Sequence[ModelCall]) -> dict[str, Any]:
    """Return each figure that any call has. A call that failed without one adds nothing to it."""
    found = {}
    for name in FIGURES:
        parts = [n for call in calls if (n := getattr(call, name)) is not None or not call.error]
        if parts.count(None) < len(parts):
            found[name] = total(parts)
    return found
