"""A request to a local model, with the OpenAI-style parameters that it takes."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.errors import InputError, choices
from workbench.models.backend import Reply, Request


@dataclass(frozen=True, slots=True)
class Options:
    temperature: float = 0.0
    top_p: float = 1.0
    max_tokens: int = 512
    stop: tuple[str, ...] = ()
    seed: int | None = None
    tool_choice: str | dict[str, Any] = "auto"
    reasons: Literal["none", "failures", "all"] = "none"
    quantize: bool | None = None


def _is_tool_choice(value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("function"), dict) and "name" in value["function"]
    return value in ("auto", "none", "required")


_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "temperature": ("a number, 0 or more", lambda v: isinstance(v, int | float) and v >= 0),
    "top_p": ("a number from 0 to 1", lambda v: isinstance(v, int | float) and 0 <= v <= 1),
    "max_tokens": ("a whole number, 1 or more", lambda v: isinstance(v, int) and v > 0),
    "stop": (
        "a text or a list of texts",
        lambda v: isinstance(v, list | tuple) and all(isinstance(s, str) and s for s in v),
    ),
    "seed": ("a whole number", lambda v: isinstance(v, int)),
    "tool_choice": (
        '"auto", "none", "required" or {"type": "function", "function": {"name": ...}}',
        _is_tool_choice,
    ),
    "reasons": ('"none", "failures" or "all"', lambda v: v in ("none", "failures", "all")),
    "quantize": ("True or False", lambda v: isinstance(v, bool)),
}


def read_options(params: dict[str, Any]) -> Options:
    values = {name: value for name, value in params.items() if value is not None}
    if "max_completion_tokens" in values:
        values["max_tokens"] = values.pop("max_completion_tokens")
    if isinstance(values.get("stop"), str):
        values["stop"] = [values["stop"]]
    for name, value in values.items():
        if name not in _RULES:
            raise InputError(f'A local model has no parameter "{name}". {choices(name, _RULES)}')
        expected, holds = _RULES[name]
        if not holds(value):
            raise InputError(f"{name} must be {expected}, not {value!r}.")
    values["stop"] = tuple(values.get("stop", ()))
    return Options(**values)


@dataclass(slots=True)
class Job:
    request: Request
    options: Options
    future: Future[Reply] = field(default_factory=Future)
    """Never marked as running, so that the caller can cancel it at any time."""

    def settle(self, outcome: Reply | Exception) -> None:
        with suppress(InvalidStateError):
            if isinstance(outcome, Exception):
                self.future.set_exception(outcome)
            else:
                self.future.set_result(outcome)
