"""A reply that came in pieces, from a generator or from a service, as one `Output`."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from io import StringIO
from itertools import pairwise
from typing import Any, NamedTuple

from workbench.agents.base import AgentFailed
from workbench.agents.outputs import UnreadableReply, as_output
from workbench.agents.pauses import Paused
from workbench.agents.reply_paths import (
    MAX_CALLS,
    MISSING,
    Details,
    ReplyPaths,
    find,
    no_text,
    objects_in,
    reported,
    too_many_calls,
)
from workbench.errors import InputError
from workbench.loops import in_thread
from workbench.messages import read_messages, read_tool_call
from workbench.messages.formats import is_turn
from workbench.messages.states import ends_in_result, runnable_calls, with_direct_reply
from workbench.messages.streams import is_chunk, join_chunks, split_streams, texts_in
from workbench.messages.tool_calls import is_marked_failed, read_arguments, unwrapped
from workbench.messages.values import as_json, fields_of, first_of
from workbench.models.http import MAX_REPLY_MB
from workbench.models.meter import Meter, current_meter
from workbench.records import (
    Message,
    Output,
    ToolCall,
    assistant_message,
    failure_mark,
    text_of,
    text_or_json,
)
from workbench.spans.recorder import Tree, current

TTFT = "ttft_s"
MAX_EVENTS = 200_000
MAX_OTHER_EVENTS = 200
DONE = "[DONE]"

_TEXT_KEYS = ("delta", "token", "chunk", "content", "text", "response", "answer")
_LAST = re.compile(
    r"((message|stream|run|workflow|response|chat)_?)?"
    r"(done|end|eos|stop|close|final|finish|finished|complete|completed)|end_of_stream"
)
_ERROR = re.compile(r"error|exception|fail|abort|cancel")
_PAUSE = re.compile(r"interrupt|approval|paused|requires_action")
_TOOL = re.compile(r"tool|function_call")
_RESULT = re.compile(r"result|output|response|return|end|error")
_THOUGHT = re.compile(r"reasoning|thinking|thought")
_ASIDE = re.compile(r"status|progress|ping|heartbeat|keep_?alive|metadata|(^|_)(log|debug|info)$")


class Event(NamedTuple):
    value: Any
    at_s: float
    """When it came, in seconds after the agent was asked."""
    name: str = ""
    """A server-sent event's own."""


class Stream:
    """Sorts events into text, providers' chunks, whole messages, tool calls and the rest."""

    def __init__(self, events: list[Event], reply: ReplyPaths, done: str | None = None) -> None:
        self.details = Details(reply)
        self.is_marked = False
        """Whether an event said that the stream was over, and no text came after it."""
        self._others: list[Event] = []
        self._reply, self._done = reply, done
        self._texts: dict[str, list[Event]] = defaultdict(list)
        self._last_kinds: set[str] = set()
        self._thoughts: list[str] = []
        self._messages: list[Event] = []
        self._calls: list[ToolCall] = []
        self._calls_by_id: dict[str, ToolCall] = {}
        self._given: Output | None = None
        self._can_pause = False
        """Whether it is from a graph that keeps a thread, whose `messages` events show no pause."""
        if len(events) > MAX_EVENTS:
            raise _too_long()
        try:
            for event in events:
                self._add(event)
        except InputError as problem:
            raise UnreadableReply(f"The stream {problem}.") from None

    @property
    def has_own_ending(self) -> bool:
        """Whether it is in a provider's protocol, whose last message says how it ended."""
        last = self._messages[-1].value if self._messages and not self._texts else None
        return is_chunk(last) and _field_of(last, "type") != "AIMessageChunk"

    def _add(self, event: Event) -> None:
        value = event.value
        if isinstance(value, Output):
            self._given = value
            return
        if is_of_a_node := _is_with_its_node(value):
            self._can_pause |= "thread_id" in value[1]
            event = event._replace(value=(value := value[0]))
        fields = fields_of(value) if isinstance(value, dict) else {}
        given = [event.name, *(fields.get(key) for key in ("type", "event"))]
        labels = [label for label in given if label and isinstance(label, str)]
        kind = "/".join(dict.fromkeys(labels))
        words = re.sub(r"[\W_]+", "_", kind.lower())
        is_named = bool({*labels} & {*self._reply.events})
        if is_chunk(value) or (
            (is_of_a_node or self._reply.text is None) and _is_whole_message(value)
        ):
            if error := fields.get("error") or _field_of(fields.get("response"), "error"):
                raise reported(error)
            self._messages.append(event)
            self.is_marked = False
            return
        names_a_tool = any(map(fields.get, ("tool", "tool_name", "tool_call")))
        if (names_a_tool or _TOOL.search(words)) and not (is_named or _PAUSE.search(words)):
            if "tool_calls" in self._reply.paths:
                self.details.add(value)
            else:
                self._add_tool_event(kind, words, value)
            self.is_marked = False
            if not any(map(_LAST.fullmatch, labels)):
                return
        if _ERROR.search(words):
            raise reported(first_of(fields, "error", "message", "error_text") or value or kind)
        if (_PAUSE.search(words) or "__interrupt__" in fields) and not is_named:
            raise Paused([value])
        is_last = self._is_last(value, fields, labels)
        self.is_marked |= is_last
        if fields:
            self.details.add(value)
        is_marker = isinstance(value, str) and value.strip() in (DONE, self._done)
        key, text = (None, "") if is_marker else self._text_in(value)
        if not text:
            if value and not (key or is_last or is_marker or words == "ping"):
                self._others.append(event._replace(name=kind))
        elif _THOUGHT.search(words) and not is_named:
            self._thoughts.append(text)
        elif not is_named and (self._reply.events or _ASIDE.search(words)):
            self._others.append(event._replace(name=kind))
        elif not (is_last and isinstance(value, str) and self._texts):  # As in "data: bye".
            kind = f"{kind or 'message'}" + (f' ("{key}")' if key else "")
            self._texts[kind].append(event._replace(value=text))
            self.is_marked = is_last
            if is_last:
                self._last_kinds.add(kind)

    def _is_last(self, value: Any, fields: dict[str, Any], labels: list[str]) -> bool:
        said = value.strip() if isinstance(value, str) else None
        if self._done:
            return self._done in (said, *labels, fields.get("status")) or (
                fields.get(self._done) is True
            )
        flags = ("done", "finished", "final", "is_final", "end")
        names = [*labels, str(fields.get("status"))]
        return (
            said == DONE
            or any(fields.get(flag) is True for flag in flags)
            or bool(first_of(fields, "finish_reason", "stop_reason"))
            or any(_LAST.fullmatch(re.sub(r"\W", "_", name.lower())) for name in names)
        )

    def _text_in(self, value: Any) -> tuple[str | None, str]:
        """Return the key that was guessed to hold an event's text, if any, and that text."""
        path, key = self._reply.text, None
        if path is None and isinstance(value, dict):
            key = next((key for key in _TEXT_KEYS if isinstance(value.get(key), str)), None)
            return key, value[key] if key else ""
        if isinstance(value, str) and value.startswith("[ERROR]"):
            raise reported(value)
        found = find(value, path or ())
        if found is MISSING or found is None:
            return None, ""
        if type(found) not in (str, int, float):
            raise AgentFailed(
                f"The stream holds a {type(found).__name__} ({found!r:.80}). Expected pieces of "
                "text, a model's chunks or messages."
            )
        return None, str(found)

    def _add_tool_event(self, kind: str, words: str, value: Any) -> None:
        """A call may come whole, or as its start, pieces of its arguments and its result."""
        fields = unwrapped(value) if isinstance(value, dict) else {}
        if isinstance(inner := fields.get("data"), dict):
            fields |= unwrapped(inner)
        if isinstance(listed := fields.get("tool_calls"), list):
            self._calls += [{"args": {}} | read_tool_call(call) for call in listed]
            return
        id = first_of(fields, "tool_call_id", "call_id", "tool_use_id", "id", "run_id")
        name = first_of(fields, "name", "tool", "tool_name", "tool_call_name")
        args = first_of(fields, "args", "arguments", "input", "parameters", "tool_input")
        result = first_of(fields, "output", "result")
        if result is None and _RESULT.search(words):
            result = first_of(fields, "content", "error", "error_text")
        if id is not None:
            call = self._calls_by_id.get(str(id))
        elif _RESULT.search(words) or (result is not None and args is None):
            waiting = (c for c in self._calls if "output" not in c and name in (None, c["name"]))
            call = next(waiting, None)
        else:
            call = None
        if call is None:
            if not isinstance(name, str):
                raise AgentFailed(
                    f'The event "{kind}" names no tool: {text_or_json(value):.200}. Say where the '
                    'calls are, as in reply={"text": ..., "tool_calls": "data.call"}.'
                )
            self._calls.append(call := {"name": name, "args": StringIO()})
            if id is not None:
                self._calls_by_id[str(id)], call["id"] = call, str(id)
            if len(self._calls) > MAX_CALLS:
                raise too_many_calls()
        piece = first_of(fields, "delta", "input_text_delta")
        if args is not None:
            call["args"] = args
        elif isinstance(piece, str) and isinstance(call["args"], StringIO):
            call["args"].write(piece)
        if result is not None:
            call["output"] = result
        is_result_marked = isinstance(result, dict) and is_turn(result) and is_marked_failed(result)
        call |= failure_mark("error" in words or is_marked_failed(fields) or is_result_marked)

    def output(self, asked: list[Message], is_over: bool = False) -> Output:
        """Return the reply. `is_over` says that it is whole, even if no chunk gave an ending."""
        pieces = self._pieces()
        text = _joined([piece.value for piece in pieces])
        calls = [call | {"args": _arguments(call["args"])} for call in self._calls]
        if self._given:
            output = as_output(replace(self._given, text=self._given.text or text), asked)
        elif self._messages:
            output = as_output(self._turns(text, is_over), asked)
            if self._can_pause and (waiting := runnable_calls(output.turns())):
                raise Paused(waiting, can_resume=False)
        elif pieces or ((calls or self.details.calls) and not self._may_hold_the_reply()):
            output = as_output(text, asked)
        elif self._others:
            raise no_text("The stream", [event.value for event in self._others], self._reply.text)
        else:
            raise AgentFailed("The stream ended with no reply.")
        output.tool_calls = calls + output.tool_calls
        output.reasoning = output.reasoning or "".join(self._thoughts) or None
        spoken = (event for event in self._messages if _speaks(event.value))
        if firsts := [first.at_s for first in (*pieces[:1], next(spoken, None)) if first]:
            output.measures = {TTFT: min(firsts)} | (output.measures or {})
        self._record_others(output)
        return self.details.complete(output)

    def _may_hold_the_reply(self) -> bool:
        """Whether text came that was not understood, so that the calls are not all there was."""
        return any(
            isinstance(text := each.get(key), str) and text.strip()
            for event in self._others
            if not _ASIDE.search(event.name.lower())
            for each in objects_in(event.value)
            for key in _TEXT_KEYS
        )

    def _record_others(self, output: Output) -> None:
        """Keep each event that is no part of the reply as a span, so that none is lost."""
        if not self._others:
            return
        parent = current() or (own := Tree("stream")).root
        for event in self._others[:MAX_OTHER_EVENTS]:
            call = parent.begin(event.name or "event", "chain", None)
            call.end(event.value)
            call.began, call.seconds = parent.began + event.at_s, 0.0
        if (more := len(self._others) - MAX_OTHER_EVENTS) > 0:
            parent.begin(f"{more:,} more events", "chain", None).end()
        if not current():
            output.spans = output.spans or own.spans()

    def _pieces(self) -> list[Event]:
        """Return the pieces of text. A last event that repeats them all is left out."""
        kinds = dict(self._texts)
        for kind in [*kinds] if len(kinds) > 1 else self._last_kinds:
            *before, last = kinds[kind]
            rest = [e for other in kinds if other != kind for e in kinds[other]] + before
            if rest and last.value.strip() == _joined([e.value for e in rest]).strip():
                return rest
        if len(kinds) > 1 and not self._reply.events:
            raise AgentFailed(
                f"The stream has text in several kinds of event: {', '.join(kinds)}. Say which is "
                'the reply, as in reply={"event": "token", "text": "content"}.'
            )
        return sorted((e for each in kinds.values() for e in each), key=lambda event: event.at_s)

    def _turns(self, text: str, is_over: bool) -> Any:
        """Return the one response, or else the turns, that the chunks and messages make up."""
        wholes = []
        for chunks in split_streams([event.value for event in self._messages]):
            whole = join_chunks(chunks, is_over) if is_chunk(chunks[0]) else chunks[0]
            if whole is None:
                raise AgentFailed("The stream broke off, or its chunks don't make a whole reply.")
            wholes.append(whole)
        if len(wholes) == 1 and not text:
            return wholes[0]
        try:
            turns = read_messages(wholes)
        except InputError as problem:
            raise UnreadableReply(f"The stream {problem}.") from None
        if not text and ends_in_result(wholes):
            return with_direct_reply(turns)
        said = "".join(text_of(turn) for turn in turns if turn["role"] == "assistant")
        return turns if text.strip() in said else [*turns, assistant_message(text, [])]


def _is_with_its_node(value: Any) -> bool:
    """Whether it is a pair of LangGraph's `stream_mode="messages"`, as its server sends them."""
    match value:
        case [dict(), {"langgraph_node": _}]:
            return True
    return False


def _arguments(given: Any) -> Any:
    return read_arguments(given.getvalue() if isinstance(given, StringIO) else given)


def _field_of(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _is_whole_message(value: Any) -> bool:
    """A bare `{"role": "assistant", "content": "..."}` is how some services send each piece."""
    if not is_turn(value):
        return False
    is_text = value.get("role") == "assistant" and isinstance(value.get("content"), str)
    return not is_text or bool(value.get("tool_calls"))


def _speaks(value: Any) -> bool:
    return "tool" not in (value.get("role"), value.get("type")) and any(texts_in(value))


def _joined(pieces: list[str]) -> str:
    """Join pieces, unless each is all the text so far, as Gradio's and pydantic-ai's are."""
    grows = len(pieces) > 1 and len(pieces[-2]) > 3 and len(pieces[-1]) > len(pieces[0])
    if grows and all(later.startswith(earlier) for earlier, later in pairwise(pieces)):
        return pieces[-1]
    # A service in JavaScript may split an emoji between two events.
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _too_long() -> AgentFailed:
    return AgentFailed(f"The stream went on past {MAX_EVENTS:,} pieces or {MAX_REPLY_MB} MB.")


def is_stream(returned: Any) -> bool:
    return isinstance(returned, Iterator | AsyncIterator)


async def read_stream(stream: Any, asked: list[Message]) -> Output:
    """Read all that a function yields."""
    meter = current_meter.get() or Meter()
    events: list[Event] = []
    decoder, size, is_wanted = codecs.getincrementaldecoder("utf-8")("replace"), 0, True

    def add(piece: Any) -> bool:
        nonlocal size
        if isinstance(piece, bytes):
            piece = decoder.decode(piece)
        elif isinstance(piece, tuple) and len(piece) == 2 and isinstance(piece[1], dict):
            piece = piece[0]  # LangGraph's stream_mode="messages" gives each with its node.
        if not isinstance(piece, str | Output):
            piece = as_json(piece)
        size += len(piece) if isinstance(piece, str) else 0
        events.append(Event(piece, meter.busy_s()))
        if len(events) > MAX_EVENTS or size > MAX_REPLY_MB * 2**20:
            raise _too_long()
        return is_wanted

    def drain() -> None:
        try:
            all(map(add, stream))
        finally:
            getattr(stream, "close", lambda: None)()

    try:
        if isinstance(stream, AsyncIterator):
            async for piece in stream:
                add(piece)
        else:
            await in_thread(drain)
    finally:
        is_wanted = False  # After a timeout, the thread stops at its next piece.
        if hasattr(stream, "aclose"):
            await stream.aclose()
    return Stream(events, ReplyPaths()).output(asked)
