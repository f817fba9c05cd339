"""`wb.trace`: recording an application's calls without slowing or breaking it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from workbench.errors import InputError
from workbench.messages import from_stream
from workbench.secrets import holds_a_secret, remember_environment
from workbench.store.journal import current_journal
from workbench.store.workspace import Workspace
from workbench.traces import writer
from workbench.traces.calls import Call, Redact
from workbench.traces.snapshots import snapshot

LONGEST_DEFAULT = 31
"""A longer one may be a key, whatever its name."""

current_call: ContextVar[Call | None] = ContextVar("workbench_call", default=None)


def trace(
    target: Any = None, /, *, redact: Redact | None = None, tool: bool = False, **fields: Any
) -> Any:
    """Record each call of a function or a LangChain runnable, for `wb.load_traces`.

    With no target it gives a decorator that is also a LangChain callback. A traced call inside
    another is a step of that one. Calls made by `wb.evaluate` are tests, and are not recorded.

    Args:
        redact: Gets each trace as a dict before it is saved. It returns it, changed, or None to
            drop it. If it raises, the trace is dropped.
        tool: The function is one of the agent's tools, so its calls are tool calls.
        fields: Saved with each trace, as are the function's other plain arguments.
    """
    if redact is not None and not callable(redact):
        raise InputError(f"redact is {redact!r:.40}. Expected a function from a trace to a trace.")
    remember_environment()
    if target is not None and not hasattr(target, "with_config"):
        return Tracer(redact, tool, fields)(target)
    from workbench.traces.callback import TracingCallback

    callback = TracingCallback(redact, tool, fields)
    return callback if target is None else callback(target)


class Tracer:
    def __init__(self, redact: Redact | None, tool: bool, fields: dict[str, Any]) -> None:
        self.redact, self.fields = redact, fields
        self.kind = "tool" if tool else "function"
        self.workspace = Workspace.find()

    def begin(self, name: str, kind: str, given: Any, within: Call | None) -> Call | None:
        if current_journal.get():
            return None
        root = within and (within.root or within)
        call = Call(name, kind, given, root)
        if root is None:
            call.fields, call.redact = self.fields, self.redact
        elif self.redact and self.redact is not root.redact:
            root.redact = _both(self.redact, root.redact)
        return call

    def end(self, call: Call | None, result: Any, error: BaseException | None = None) -> None:
        try:
            if call:
                call.end(result, error)
                if call.root is None and call.kind != "tool":
                    writer.add((self.workspace, Call.row, call))
        except Exception as fault:
            writer.lose(f"recording one raised {type(fault).__name__}")

    def __call__(self, function: Callable[..., Any]) -> Any:
        if not callable(function):
            raise InputError(f"wb.trace takes a function or a chain, not {function!r:.40}.")
        name = getattr(function, "__name__", type(function).__name__)
        names, defaults = _parameters(function)

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
            given = {n: snapshot(v) for n, v in zip(names, args, strict=False) if n}
            for key, value in kwargs.items():
                given[key] = snapshot(value)
            if call := self.begin(name, self.kind, given, current_call.get()):
                call.defaults = defaults
            return call

        if inspect.isasyncgenfunction(function):
            return wraps(function)(_async_streaming(function, begin, self.end))
        if inspect.isgeneratorfunction(function):
            return wraps(function)(_streaming(function, begin, self.end))
        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        return wraps(function)((_awaiting if is_async else _calling)(function, begin, self.end))


def _both(first: Redact, then: Redact | None) -> Redact:
    """A step's own hook also covers the trace that the step is in."""
    if then is None:
        return first
    if first in (hooks := getattr(then, "hooks", (then,))):
        return then

    def both(trace: dict[str, Any]) -> dict[str, Any] | None:
        kept = first(trace)
        return kept and then(kept)

    both.hooks = (first, *hooks)  # type: ignore[attr-defined]
    return both


def _parameters(function: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
    """A name for each position, or "" for what is not recorded; and the defaults to record."""
    try:
        listed = inspect.signature(function).parameters.values()
    except ValueError:
        return ["input"], {}
    names = [p.name for p in listed if p.kind <= p.VAR_POSITIONAL]
    defaults = {p.name: p.default for p in listed if _is_setting(p.default)}
    return ["" if name in ("self", "cls") else name for name in names], defaults


def _is_setting(default: Any) -> bool:
    if isinstance(default, str):
        return len(default) <= LONGEST_DEFAULT and not holds_a_secret(default)
    return isinstance(default, int | float)


def _calling(function: Any, begin: Any, end: Any) -> Any:
    def traced(*args: Any, **kwargs: Any) -> Any:
        token = current_call.set(call := begin(args, kwargs))
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            end(call, None, error)
            raise
        finally:
            current_call.reset(token)
        end(call, result)
        return result

    return traced


def _awaiting(function: Any, begin: Any, end: Any) -> Any:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        within = current_call.get()
        current_call.set(call := begin(args, kwargs))
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            end(call, None, error)
            raise
        finally:  # Not `reset`, which raises if an abandoned coroutine is closed elsewhere.
            current_call.set(within)
        end(call, result)
        return result

    return traced


class _Stream:
    """A streamed reply. The call is current only while the generator itself is running."""

    def __init__(self, call: Call | None) -> None:
        self.call, self.chunks = call, list[Any]()

    def __enter__(self) -> None:
        self._within = current_call.get()
        current_call.set(self.call)

    def __exit__(self, *_: object) -> None:
        current_call.set(self._within)

    def keep(self, chunk: Any) -> Any:
        self.chunks.append(chunk)
        return chunk

    def finish(self, end: Any, error: BaseException) -> None:
        if not isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit):
            return end(self.call, None, error)
        if (reply := from_stream(self.chunks)) is not None:
            return end(self.call, reply)
        texts = [getattr(chunk, "content", chunk) for chunk in self.chunks]
        whole = all(isinstance(text, str) for text in texts)
        return end(self.call, "".join(texts) if whole else self.chunks)


def _streaming(function: Any, begin: Any, end: Any) -> Any:
    def traced(*args: Any, **kwargs: Any) -> Any:
        source, stream = function(*args, **kwargs), _Stream(begin(args, kwargs))
        resume, sent = source.send, None
        try:
            while True:
                with stream:
                    chunk = resume(sent)
                try:
                    resume, sent = source.send, (yield stream.keep(chunk))
                except BaseException as thrown:
                    resume, sent = source.throw, thrown
        except BaseException as error:
            stream.finish(end, error)
            if isinstance(error, StopIteration):
                return error.value
            raise

    return traced


def _async_streaming(function: Any, begin: Any, end: Any) -> Any:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        source, stream = function(*args, **kwargs), _Stream(begin(args, kwargs))
        resume, sent = source.asend, None
        try:
            while True:
                with stream:
                    chunk = await resume(sent)
                try:
                    resume, sent = source.asend, (yield stream.keep(chunk))
                except BaseException as thrown:
                    resume, sent = source.athrow, thrown
        except BaseException as error:
            stream.finish(end, error)
            if not isinstance(error, StopAsyncIteration):
                raise

    return traced
