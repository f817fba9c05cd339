"""Wraps a function so that each of its calls is recorded."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from workbench.errors import InputError
from workbench.messages import from_stream
from workbench.models import sdk_calls
from workbench.records import SpanKind
from workbench.secrets import holds_a_secret
from workbench.spans.recorder import Call, current, current_call, is_wrapper, note_tool
from workbench.spans.snapshots import snapshot
from workbench.store.journal import current_journal
from workbench.store.workspace import Workspace
from workbench.traces import writer
from workbench.traces.calls import Trace
from workbench.traces.conversations import is_state_update
from workbench.traces.hooks import Redact

MAX_DEFAULT_LENGTH = 31
"""A parameter's default is recorded up to this length. A longer one may be a key."""

Function = TypeVar("Function", bound=Callable[..., Any])
Begin = Callable[[tuple[Any, ...], dict[str, Any]], Call | None]


class _SavedTrace(Trace):
    def finish(self) -> None:
        is_update = not self.root.is_function and is_state_update(self.root.name, self.fields)
        if self.root.kind != "tool" and not is_update:
            writer.add(self.workspace, self)


class Tracer:
    """Starts and ends calls, and hands each finished request to the writer."""

    def __init__(self, redact: Redact | None, tool: bool, fields: dict[str, Any]) -> None:
        self.redact, self.fields = redact, fields
        self.kind: SpanKind = "tool" if tool else "chain"
        self.workspace = Workspace.find()

    def begin_trace(
        self, name: str, kind: SpanKind, given: Any, fields: dict[str, Any], defaults: Any = None
    ) -> Call | None:
        """Return the root of a new trace. None during an evaluation, which is no traffic."""
        if current_journal.get():
            return None
        _watch_libraries(len(sys.modules))
        trace = _SavedTrace(name, kind, given, fields, defaults, self.redact, self.workspace)
        trace.root.is_function = defaults is not None
        return trace.root

    def cover(self, call: Call) -> None:
        """Have this tracer's hook cover the trace that a call is in."""
        if self.redact and isinstance(call.tree, Trace):
            call.tree.redact = _chain_hooks(self.redact, call.tree.redact)

    def end(self, call: Call | None, result: Any, error: BaseException | None = None) -> None:
        """End a call. A fault in recording is logged, and never reaches the application."""
        try:
            if call:
                call.end(result, error)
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
            parent = current()
            if self.kind == "tool" and not current_journal.get():
                note_tool(name, parent)
            if parent is None:
                return self.begin_trace(name, self.kind, given, self.fields, defaults)
            self.cover(parent)
            is_first = parent.tree.calls[-1] is parent and not parent.is_over
            if is_first and not parent.is_function and is_wrapper(parent, name, self.kind):
                parent.is_function = True  # The agent, node or tool that this function is.
                return None
            call = parent.begin(name, self.kind, given)
            call.is_function = True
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


@lru_cache(1)
def _watch_libraries(module_count: int) -> None:
    """Record calls through the libraries that the application uses. It imports none for us."""
    sdk_calls.install(only_imported=True)
    if "langchain_core" in sys.modules:
        from workbench.models.langchain_usage import watch

        watch()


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
        token = current_call.set(call or current())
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
        current_call.set(call or parent)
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
        current_call.set(self.call or self._parent)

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
