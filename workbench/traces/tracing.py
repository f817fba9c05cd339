"""`wb.trace`: recording an application's calls without slowing or breaking it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from workbench.errors import InputError
from workbench.secrets import remember_environment
from workbench.traces.hooks import Redact
from workbench.traces.tracer import Function, Tracer

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

    from workbench.traces.callback import TracingCallback


@overload
def trace(
    target: None = None, /, *, redact: Redact | None = None, tool: bool = False, **fields: object
) -> TracingCallback: ...
@overload
def trace(
    target: Runnable[Any, Any],
    /,
    *,
    redact: Redact | None = None,
    tool: bool = False,
    **fields: object,
) -> Runnable[Any, Any]: ...
@overload
def trace(
    target: Function, /, *, redact: Redact | None = None, tool: bool = False, **fields: object
) -> Function: ...
def trace(
    target: Callable[..., Any] | Runnable[Any, Any] | None = None,
    /,
    *,
    redact: Redact | None = None,
    tool: bool = False,
    **fields: object,
) -> Callable[..., Any] | Runnable[Any, Any]:
    """Record each call of a function or a LangChain runnable, for `wb.load_traces`.

    A traced call inside another is a step of that one. Calls made by `wb.evaluate` are tests, and
    are not recorded.

    Args:
        target: A function (plain, async or a generator), a chain or a graph.
        redact: Gets each trace as a dict before it is saved. It returns it, changed, or None to
            drop it. If it raises, the trace is dropped.
        tool: The function is one of the agent's tools, so its calls are tool calls.
        **fields: Saved with each trace, as are the function's other plain arguments.

    Returns:
        The target, traced. With no target, a decorator that is also a LangChain callback.

    Example:
        >>> @wb.trace(version="v3")
        ... def answer(question, district):
        ...     return "Your card is ready."
        >>> answer("Is my card ready?", district="Gaya")
        'Your card is ready.'
        >>> wb.load_traces()[["input", "district", "version"]].values.tolist()
        [['Is my card ready?', 'Gaya', 'v3']]
    """
    if redact is not None and not callable(redact):
        raise InputError(f"redact is {redact!r:.40}. Expected a function from a trace to a trace.")
    remember_environment()
    if target is not None and not hasattr(target, "with_config"):
        return Tracer(redact, tool, fields).wrap(target)
    from workbench.traces.callback import TracingCallback  # LangChain is slow to import.

    callback = TracingCallback(redact, tool, fields)
    return callback if target is None else callback(target)
