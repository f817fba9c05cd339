"""Wraps a function so that each of its calls is recorded."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from workbench.errors import InputError
from workbench.messages import from_stream
from workbench.secrets import holds_a_secret
from workbench.store.journal import current_journal
from workbench.store.workspace import Workspace
from workbench.traces import writer
from workbench.traces.calls import Call, Redact
from workbench.traces.snapshots import snapshot

MAX_DEFAULT_LENGTH = 31
"""A parameter's default is recorded up to this length. A longer one may be a key."""

Function = TypeVar("Function", bound=Callable[..., Any])
Begin = Callable[[tuple[Any, ...], dict[str, Any]], Call | None]

current_call: ContextVar[Call | None] = ContextVar("workbench_call", default=None)


class Tracer:
    """Starts and ends calls, and hands each finished request to the writer."""

    def __init__(self, redact: Redact | None, tool: bool, fields: dict[str, Any]) -> None:
        self.redact, self.fields = redact, fields
        self.kind = "tool" if tool else "function"
        self.workspace = Workspace.find()

    def begin(self, name: str, kind: str, given: Any, parent: Call | None) -> Call | None:
        """Return a new call, which is a step if it has a `parent`. None during an evaluation."""
        if current_journal.get():
            return None
        root = parent and (parent.root or parent)
        call = Call(name, kind, given, root)
        if root is None:
            call.fields, call.redact = self.fields, self.redact
        elif self.redact and self.redact is not root.redact:
            root.redact = _chain_hooks(self.redact, root.redact)
        return call

    def end(self, call: Call | None, result: Any, error: BaseException | None = None) -> None:
        """End a call. A fault in recording is logged, and never reaches the application."""
        try:
            if call:
                call.end(result, error)
                if call.root is None and call.kind != "tool":
                    writer.add(self.workspace, call)
        except Exception as fault:
            writer.lose(f"recording one raised {type(fault).__name__}")

    def wrap(self, function: Function) -> Function:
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
            wrapper = _wrap_async_generator
        elif inspect.isgeneratorfunction(function):
            wrapper = _wrap_generator
        elif any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
            wrapper = _wrap_coroutine
        else:
            wrapper = _wrap_function
        return cast(Function, wraps(function)(wrapper(function, begin, self.end)))


def _chain_hooks(first: Redact, then: Redact | None) -> Redact:
    """Return a hook that runs both, each once. A step's hook also covers the trace it is in."""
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
    """Return the name of each positional parameter ("" to skip it), and the defaults to record."""
    try:
        listed = inspect.signature(function).parameters.values()
    except ValueError:
        return ["input"], {}
    names = [p.name for p in listed if p.kind <= p.VAR_POSITIONAL]
    defaults = {p.name: p.default for p in listed if _is_recordable(p.default)}
    return ["" if name in ("self", "cls") else name for name in names], defaults


def _is_recordable(default: Any) -> bool:
    if isinstance(default, str):
        return len(default) <= MAX_DEFAULT_LENGTH and not holds_a_secret(default)
    return isinstance(default, int | float)


def _wrap_function(function: Any, begin: Begin, end: Callable[..., None]) -> Any:
    def traced(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        token = current_call.set(call)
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


def _wrap_coroutine(function: Any, begin: Begin, end: Callable[..., None]) -> Any:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        parent = current_call.get()
        call = begin(args, kwargs)
        current_call.set(call)
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            end(call, None, error)
            raise
        finally:  # Not `reset`, which raises if an abandoned coroutine is closed elsewhere.
            current_call.set(parent)
        end(call, result)
        return result

    return traced


class _Stream:
    """A streamed reply. The call is current only while the generator itself is running."""

    def __init__(self, call: Call | None) -> None:
        self.call = call
        self.chunks: list[Any] = []

    def __enter__(self) -> None:
        self._parent = current_call.get()
        current_call.set(self.call)

    def __exit__(self, *_: object) -> None:
        current_call.set(self._parent)

    def keep(self, chunk: Any) -> Any:
        self.chunks.append(chunk)
        return chunk

    def finish(self, end: Callable[..., None], error: BaseException) -> None:
        if not isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit):
            return end(self.call, None, error)
        if (reply := from_stream(self.chunks)) is not None:
            return end(self.call, reply)
        texts = [getattr(chunk, "content", chunk) for chunk in self.chunks]
        whole = all(isinstance(text, str) for text in texts)
        return end(self.call, "".join(texts) if whole else self.chunks)


def _wrap_generator(function: Any, begin: Begin, end: Callable[..., None]) -> Any:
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


def _wrap_async_generator(function: Any, begin: Begin, end: Callable[..., None]) -> Any:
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
