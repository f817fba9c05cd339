"""Marks the work that is worth sending to a cluster. All that surrounds it stays on the caller."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Awaitable[Any]])

current_sender: ContextVar[Callable[..., Awaitable[Any]] | None] = ContextVar(
    "workbench_sender", default=None
)


def movable(method: Method) -> Method:
    """Run this on a worker, if the run has an executor and the method's object `is_heavy`."""

    @wraps(method)
    def here_or_there(self: Any, *given: Any, **named: Any) -> Awaitable[Any]:
        if (send := current_sender.get()) and self.is_heavy:
            return send(self, method.__name__, given, named)
        return method(self, *given, **named)

    return cast(Method, here_or_there)
