"""Marks the methods that a run's executor may call on a worker. All else stays on the caller."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Awaitable[Any]])

current_sender: ContextVar[Callable[..., Awaitable[Any]] | None] = ContextVar(
    "workbench_sender", default=None
)


def offloadable(method: Method) -> Method:
    """Run this on a worker, if the run has an executor and the method's object `is_heavy`."""

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        if (send := current_sender.get()) and self.is_heavy:
            return send(self, method.__name__, args, kwargs)
        return method(self, *args, **kwargs)

    return cast(Method, wrapper)
