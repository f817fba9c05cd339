"""Users' functions and chains, called by their parameters' names. Evaluators use this too."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from workbench.agents.fingerprint import fingerprint
from workbench.loops import in_thread


class UsersCode(ABC):
    """A function or chain, with the names of the inputs that it takes."""

    name: str
    required: list[str]
    optional: list[str]
    state_keys: tuple[str, ...] = ()
    """Those of `optional` that are only keys of a graph's state, which it may mean to write."""
    takes_dict = False
    """Whether it is given one dict of its inputs, as most chains and graphs are."""
    prompt = ""
    """The text of its prompt templates, where we can see them."""
    is_heavy = True
    """Whether it is worth sending to a cluster's worker."""

    @abstractmethod
    async def call(self, values: dict[str, Any], repeat: int) -> Any: ...

    @abstractmethod
    def settings(self) -> Any:
        """Return its version, computed from the code as it is now."""


class State(dict[str, Any]):
    """What a graph or a chain added to its input."""


def own_copy(value: Any) -> Any:
    """Return a copy that the user's code may change without harming the next caller."""
    try:
        return _copied(value)
    except RecursionError:  # It holds itself.
        return deepcopy(value)


def _copied(value: Any) -> Any:
    """Several times as fast as `deepcopy` on JSON values, such as a whole conversation."""
    if type(value) is dict:
        return {key: each if type(each) is str else _copied(each) for key, each in value.items()}
    if type(value) is list:
        return [*map(_copied, value)]
    return value if isinstance(value, str | int | float | None) else deepcopy(value)


class Function(UsersCode):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        inner = getattr(function, "func", function)
        self.name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
        kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        listed = [p for p in inspect.signature(function).parameters.values() if p.kind not in kinds]
        preset = getattr(function, "keywords", {})
        self.required = [p.name for p in listed if p.default is p.empty]
        self.optional = [p.name for p in listed if p.name not in (*self.required, *preset)]
        self._positional = [p.name for p in listed if p.kind is p.POSITIONAL_ONLY]
        self._is_async = inspect.iscoroutinefunction(function)

    async def call(self, values: dict[str, Any], repeat: int) -> Any:
        first = [values.pop(name) for name in self._positional if name in values]
        if self._is_async:
            return await self.function(*first, **values)
        result = await in_thread(self.function, *first, **values)
        return await result if inspect.isawaitable(result) else result

    def settings(self) -> Any:
        return fingerprint(self.function)
