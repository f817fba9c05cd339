"""What each span of a request was given and returned, read once."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from typing import Any

from workbench.errors import InputError
from workbench.messages.tool_results import tool_result
from workbench.records import Message, Span
from workbench.text.json_values import as_text
from workbench.traces.exports import content
from workbench.traces.exports.spans import INTERRUPT, ExportedSpan, is_pause
from workbench.traces.exports.trees import UNREADABLE, Request

_HANDOFFS = ("ParentCommand", "langgraph.errors.ParentCommand", "Command(")
"""A subgraph hands over to its parent by raising, which is no failure."""
_TRACEBACK = "Traceback (most recent call last)"
_TEXT = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_TEXT_OR_OBJECT = re.compile(rf"({_TEXT})|<[^<>\n]*>")
"""In a repr: a string, or an object such as `<class 'bool'>`."""
_REPR = re.compile(rf"\w+\(({_TEXT})\)\Z")
MAX_DEPTH = 100


class Damaged(Exception):
    """A trace can't be graded. The message says why."""


class Readings:
    """A request's spans, read. Raises `Damaged` if something that decides a score can't be."""

    def __init__(self, request: Request) -> None:
        self.request, self.models = request, request.models
        self.prompts: dict[ExportedSpan, list[Message]] = {}
        self.replies: dict[ExportedSpan, list[Message]] = {}
        self.values: dict[ExportedSpan, tuple[Any, Any]] = {}
        self.has_tools = False
        for span in request.spans:
            self._read(span)
        self.inner = _within_tools(request) if self.has_tools else set()

    def _read(self, span: ExportedSpan) -> None:
        if span.damage:
            raise Damaged(f'the span "{span.name}" {span.damage}')
        if span.error:  # LangChain's tracers put nothing between an error and its traceback.
            text = str(span.error).replace(f"){_TRACEBACK}", f")\n{_TRACEBACK}", 1).strip()
            span.error = None if text.startswith(_HANDOFFS) else text or "error"
        given = said = None
        part = "input"
        try:
            if span.kind == "model":
                if span.input is not None:
                    given = self.prompts[span] = self.request.prompts[span]
                part = "output"
                if span.output is not None:
                    turns = self.replies[span] = content.reply_in(span.output)
                    said = turns[0] if len(turns) == 1 else turns
            elif span.input is not None or span.output is not None:
                given, said = content.unwrapped(span.input), content.unwrapped(span.output)
                if span.kind == "tool":
                    said, has_failed = tool_result(said)
                    if has_failed and not span.error:
                        span.error = as_text(said) or "error"
                elif span.kind == "retriever":
                    said = content.passages_in(said)
        except UNREADABLE as error:
            raise unreadable(span, part, error) from None
        self.has_tools |= span.kind == "tool"
        self.values[span] = given, said

    def tree(self) -> list[Span]:
        spans = self.request.spans
        began = min([span.start for span in spans])
        places: dict[ExportedSpan | None, int] = {span: n for n, span in enumerate(spans)}
        tree: list[Span] = []
        for span, (given, said) in self.values.items():
            kind = span.kind
            is_own = kind == "model" or kind == "other"
            tokens = (span.input_tokens or 0) + (span.output_tokens or 0) if is_own else 0
            is_paused = is_interrupt(span)  # It has neither ended nor failed.
            tree.append(
                {
                    "name": span.name,
                    "kind": "chain" if kind == "agent" or kind == "other" else kind,
                    "parent": places.get(span.above),
                    "start": rounded(span.start - began),
                    "seconds": None if is_paused else span.end and rounded(span.end - span.start),
                    "input": given,
                    "output": said,
                    "error": None if is_paused else span.error,
                    "tokens": tokens or None,
                    "cost": span.cost or None if is_own else None,
                }
            )
        return tree


def rounded(seconds: float) -> float:
    return (seconds * 1e6 + 0.5) // 1 / 1e6  # Far quicker than `round`.


def is_interrupt(span: ExportedSpan) -> bool:
    return is_pause(span.error)


def questions_of(span: ExportedSpan) -> list[Any]:
    """Return the texts that an interrupted span asked: each value, or the values of a dict.

    Tracers keep only the repr of its interrupts. One that can't be read gives none.
    """
    line = str(span.error).partition("\n")[0].removeprefix(f"{INTERRUPT}: ")
    try:
        tree = ast.parse(_TEXT_OR_OBJECT.sub(lambda found: found[1] or "None", line), mode="eval")
    except (SyntaxError, MemoryError, *UNREADABLE):
        return []
    asked: list[ast.expr] = []
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("Interrupt"), _, [ast.keyword("value", value), *_]):
                asked += value.values if isinstance(value, ast.Dict) else [value]
    return [each.value for each in asked if isinstance(each, ast.Constant)]


def without_traceback(error: str) -> str:
    """Return the exception's own words. Tracers give its repr and a traceback, or only that."""
    head, _, frames = error.partition(_TRACEBACK)
    if head := head.strip():
        with suppress(SyntaxError, MemoryError, *UNREADABLE):
            match _REPR.match(head) and ast.parse(head, mode="eval").body:
                case ast.Call(ast.Name(name), [ast.Constant(str(message))], []):
                    return f"{name}: {message}"
        return head
    lines = frames.rpartition(_TRACEBACK)[2].splitlines()[1:]
    return next((line for line in lines if line[:1].strip()), error)


def unreadable(span: ExportedSpan, part: str, error: Exception) -> Damaged:
    problem = error if isinstance(error, InputError) else f"can't be read ({error!r:.100})"
    return Damaged(f'the {part} of "{span.name}" {problem}')


def ancestors(span: ExportedSpan) -> list[ExportedSpan]:
    found: list[ExportedSpan] = []
    while span.above and len(found) < MAX_DEPTH:
        found.append(span := span.above)
    return found


def _within_tools(request: Request) -> set[ExportedSpan]:
    """Return the spans that work for one of the request's tools, such as a sub-agent's."""
    around = ancestors(request.head or request.models[-1])
    inner: set[ExportedSpan] = set()
    for span in request.spans:
        if (at := span.above) and (at in inner or (at.kind == "tool" and at not in around)):
            inner.add(span)
    return inner
