"""The one recorder, for evaluated agents and traced applications alike.

A call is noted quickly while it runs, and is made into a span afterwards.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter
from traceback import StackSummary, TracebackException
from typing import Any

from workbench.errors import WorkbenchError, excerpt
from workbench.records import Span, SpanKind
from workbench.secrets import redact_error, redact_reason
from workbench.spans.snapshots import snapshot, value_of

UNCLAIMED = "ran meanwhile on another thread: "
"""It opens the name of a span that stands for a tool which may or may not be this request's."""
MAX_FRAMES = 30
MAX_TRACEBACK_LENGTH = 10_000
_PLUMBING = re.compile(
    r"[/\\](langchain_core|langgraph|asyncio|concurrent|workbench[/\\](spans|traces|engine|agents))"
    r"[/\\]|workbench[/\\]loops\.py$|[/\\]contextlib\.py$"
)


@dataclass(slots=True, eq=False, repr=False)
class Call:
    """A span that is being recorded."""

    tree: Tree
    parent: Call | None
    name: str
    kind: SpanKind
    given: Any
    """A `snapshot` of the input, or a dict of them by the arguments' names."""
    is_link: bool = False
    """It is a chain within a LangChain run, such as a graph's node."""
    number: int = 0
    """Its position in the tree. If there was no room for it, its parent's."""
    is_function: bool = False
    """It is a traced function's call, so another of its name within it is a recursion."""
    result: Any = None
    error: str | None = None
    traceback: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    is_sending: bool = False
    """Our own client is making this model call, so the layers beneath must not record it again."""
    covers: Call | None = None
    yields_when_over: bool = False
    """A callback made it current and can't undo that, so once over it stands for what it covers."""
    is_over: bool = False
    waits_for: list[Any] | None = None
    """If it paused, the values of its interrupts. A breakpoint has none."""
    raised: list[Any] | None = None
    """The values of the interrupts that stopped this node or tool."""
    updates: list[Any] | None = None
    """A graph's messages as its latest node was given them, and then what nodes have added."""
    is_cut_short: bool = False
    """Its caller stopped reading before it had replied."""
    began: float = field(default_factory=perf_counter)

    def begin(self, name: str, kind: SpanKind, given: Any, is_link: bool = False) -> Call:
        """Start a call within this one."""
        call = Call(self.tree, self, name, kind, given, is_link, self.number)
        self.tree.add(call)
        return call

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        self.seconds, self.is_over = perf_counter() - self.began, True
        if error is not None:
            self.error = f"{type(error).__name__}: {error}".removesuffix(": ")
            self.traceback = self.traceback or self.tree.traceback_of(error)
        elif result is not None:
            self.result = snapshot(result, brief=self.is_link or not self.tree.needs_metadata)
        if self.parent is None:
            for tool, at in _unclaimed.copy().items():
                if at >= self.began:
                    marker = Call(self.tree, self, UNCLAIMED + tool, "chain", None, began=at)
                    Tree.add(self.tree, marker)  # Even if the tree is full.
            self.tree.finish()

    def span(self) -> Span:
        error = self.traceback or self.error
        tokens = self.input_tokens
        if self.output_tokens is not None:
            tokens = (tokens or 0) + self.output_tokens
        is_root = self.parent is None  # Its input and result are the case's and the output's.
        return {
            "name": self.name,
            "kind": self.kind,
            "parent": self.parent.number if self.parent else None,
            "start": round(self.began - self.tree.root.began, 6),
            "seconds": self.seconds and round(self.seconds, 6),
            "input": None if is_root else value_of(self.given),
            "output": None if is_root else value_of(self.result),
            "error": error and span_error(error),
            "tokens": tokens,
            "cost": self.cost,
        }

    def adopt(self, spans: list[Span]) -> None:
        """Take in the tree that a worker recorded for this call, and has just ended."""
        calls, began = [self], perf_counter() - (spans[0]["seconds"] or 0.0)
        self.traceback = spans[0]["error"]
        for each in spans[1:]:
            call = calls[each["parent"] or 0].begin(
                each["name"], each["kind"], snapshot(each["input"])
            )
            call.began, call.seconds = began + each["start"], each["seconds"]
            call.result, call.traceback = snapshot(each["output"]), each["error"]
            call.input_tokens, call.cost = each["tokens"], each["cost"]
            calls.append(call)


def span_error(text: str) -> str:
    """Return a span's error as it is stored. Of a traceback, the end says most."""
    if "Traceback (most recent call last):" not in text:
        return redact_error(text)
    clean = excerpt(redact_reason(text, in_error=True), MAX_TRACEBACK_LENGTH, from_end=True)
    return clean.encode(errors="replace").decode()


class Tree:
    """The calls made for one request, in the order in which they began."""

    needs_metadata = False
    """Whether results are read for more than is shown, such as their finish reasons."""

    def __init__(self, name: str, kind: SpanKind = "chain", given: Any = None) -> None:
        self.root = Call(self, None, name, kind, given)
        self.calls = [self.root]
        self._errors: set[tuple[int, int, type]] = set()

    def add(self, call: Call) -> None:
        self.calls.append(call)
        call.number = len(self.calls) - 1
        if self.calls[call.number] is not call:  # Another thread added one meanwhile.
            call.number = self.calls.index(call)

    def note_state(self, state: Any) -> None:
        """Called with the input of each node of a graph."""

    def note_thread(self, thread_id: Any) -> None:
        """Called with the thread of each run within, if it has one."""

    def note_answer(self, answer: Any) -> None:
        """Called with the value of each `Command(resume=...)` that a run is given."""

    def note_resume(self) -> None:
        """Called when a graph goes on from a pause."""

    def finish(self) -> None:
        """Called when the root has ended."""

    def traceback_of(self, error: BaseException) -> str | None:
        """Return an error's traceback, but only for the first call that it ends: the innermost."""
        if not isinstance(error, Exception) or isinstance(error, WorkbenchError):
            return None
        last = error.__traceback__
        while last and last.tb_next:
            last = last.tb_next
        if (key := (id(error), id(last), type(error))) in self._errors:
            return None
        self._errors.add(key)
        found = TracebackException.from_exception(error, lookup_lines=False)
        frames = [frame for frame in found.stack if not _PLUMBING.search(frame.filename)]
        found.stack = StackSummary.from_list(frames[-MAX_FRAMES:])
        return "".join(found.format()).strip().encode(errors="replace").decode()

    def spans(self) -> list[Span] | None:
        """Return the tree, or None if it would say no more than the output does."""
        if len(self.calls) == 1 and not self.root.traceback:
            return None
        return [call.span() for call in self.calls[:]]


current_call: ContextVar[Call | None] = ContextVar("workbench_call", default=None)
_unclaimed: dict[str, float] = {}


def note_tool(tool: str, parent: Call | None) -> None:
    """Note when a tool runs for no request that we know of. Any under way may have run it."""
    if parent is None or parent.tree.root.is_over:
        _unclaimed[tool] = perf_counter()


def current() -> Call | None:
    """Return the call that is running, if anything is being recorded."""
    call = current_call.get()
    while call and call.yields_when_over and call.is_over:
        call = call.covers
    return call


@contextmanager
def running(call: Call) -> Iterator[Call]:
    """Make a call current, and end it afterwards with any error."""
    outer = current_call.get()
    current_call.set(call)
    try:
        yield call
    except BaseException as error:
        call.end(error=error)
        raise
    else:
        call.end()
    finally:  # Not `reset`, which raises if an abandoned coroutine is closed elsewhere.
        current_call.set(outer)


@dataclass(slots=True)
class Outcome:
    """What the code within `span` says of it."""

    output: Any = None
    error: str | None = None
    tokens: int | None = None
    cost: float | None = None


@contextmanager
def span(name: str, kind: SpanKind, input: Any = None) -> Iterator[Outcome]:
    """Record a block as a span, if anything is being recorded."""
    outcome = Outcome()
    if (parent := current()) is None:
        yield outcome
        return
    with running(parent.begin(name, kind, snapshot(input))) as call:
        yield outcome
        call.result, call.error = snapshot(outcome.output), outcome.error or call.error
        call.input_tokens, call.cost = outcome.tokens, outcome.cost


def is_wrapper(parent: Call, name: str, kind: SpanKind) -> bool:
    """Whether a call would only repeat its parent, as a node's or a tool's own function does."""
    return name == parent.name and kind in (parent.kind, "chain")


def model_call(parent: Call, name: str, prompt: Any) -> Call:
    """Return the call for a request to a model: a new one, unless LangChain has begun it."""
    if parent.kind == "model" and not parent.is_over:
        return parent
    return parent.begin(name, "model", snapshot(prompt))
