"""Chooses how to read a service's response, and decides whether a stream was whole."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import orjson

from workbench.agents.base import AgentFailed
from workbench.agents.http_reply import read_reply
from workbench.agents.http_stream import Arrival
from workbench.agents.outputs import UnreadableReply, as_output
from workbench.agents.reply_paths import MISSING, Details, ReplyPaths, find, no_text
from workbench.agents.streams import DONE, TTFT, Event, Stream
from workbench.agents.threads import CONVERSATION_ID
from workbench.errors import InputError, RunStopped
from workbench.messages import read_output
from workbench.models.http import Response
from workbench.records import Message, Output
from workbench.secrets import redact_error

_TEXT_TYPES = ("text/plain", "text/markdown", "text/event-stream")
"""Services often name the last for bare pieces of text."""


class Read(NamedTuple):
    output: Output
    conversation_id: Any = None


class ReplyReader:
    def __init__(
        self, reply: ReplyPaths, done: str | Literal[False] | None, is_custom: bool
    ) -> None:
        self.reply, self.done = reply, done
        self.is_custom = is_custom or reply != ReplyPaths() or done is not None
        self._marks_ends: bool | None = None
        """Whether this service ends its streams with an event, once that is known."""

    def settings(self) -> Any:
        return self.reply.paths, self.reply.events, self.done

    def read(self, response: Response, arrival: Arrival, asked: list[Message]) -> Read:
        is_text = response.headers.get("Content-Type", "").startswith(_TEXT_TYPES)
        if (events := arrival.events(response, bool(self.reply.text))) is not None:
            return self._read_stream(events, response, arrival, asked)
        try:
            body = orjson.loads(response.body.removeprefix(b"\xef\xbb\xbf"))
        except ValueError:
            body = MISSING
        is_bare = self.reply.text == () and not (isinstance(body, dict | list | str))
        if is_bare or (is_text and self.is_custom and not self.reply.text and body is MISSING):
            if not response.body:
                raise AgentFailed("The reply is empty.")
            output = as_output(response.text, asked)
            if "Content-Length" not in response.headers:
                output.measures = {TTFT: arrival.first_s()}
            return Read(output)
        if not self.is_custom:
            return Read(read_reply(response.body))
        if body is MISSING:
            raise AgentFailed(f"The reply is not JSON: {redact_error(response.text)[:100]!r}")
        try:
            return self._read_json(body, response, asked)
        except InputError as problem:
            raise UnreadableReply(f"The reply {problem}.") from None

    def _read_json(self, body: Any, response: Response, asked: list[Message]) -> Read:
        details, path = Details(self.reply), self.reply.text
        details.add(body)
        if path is None:
            output = as_output(body, asked) if isinstance(body, str) else read_reply(response.body)
        else:
            # A provider's response has tool calls and an ending in places of its own.
            whole = read_output(body, asked) if path else None
            if whole:
                details.calls = whole.tool_calls or details.calls
                details.found.setdefault("finish_reason", whole.finish_reason)
            if (found := find(body, path)) in (None, MISSING):
                details.complete(Output())
                if not details.calls:
                    raise no_text("The reply", [body], path)
                found = ""
            output = as_output(found, asked)
        return Read(details.complete(output), details.found.get(CONVERSATION_ID))

    def _read_stream(
        self, events: list[Event], response: Response, arrival: Arrival, asked: list[Message]
    ) -> Read:
        stream = Stream(events, self.reply, self.done or None)
        is_over = stream.is_marked or self.done is False
        if stream.is_marked and self.done is None:
            was_trusted, self._marks_ends = self._marks_ends is False, True
            if was_trusted:
                raise RunStopped(
                    "This agent ends its streams with an event, so the earlier ones without it "
                    "broke off, and were wrongly scored. Start a new run, and name that event, as "
                    f'in done="{DONE}". If all were whole, pass done=False.'
                )
        if self.done and not is_over:
            raise AgentFailed(f'The stream broke off: it ended with no "{self.done}" event.')
        output = stream.output(asked, is_over)
        if not (is_over or stream.has_own_ending):
            self._trust_unmarked(response)
        if arrival.was_left_open:
            output.latency_s = events[-1].at_s
        return Read(output, stream.details.found.get(CONVERSATION_ID))

    def _trust_unmarked(self, response: Response) -> None:
        """Take a stream that no event ended as whole, or raise if there is reason not to."""
        if self._marks_ends:
            raise AgentFailed(
                "The stream broke off: it lacks the last event that this agent's others have. If "
                "it is whole all the same, pass done=False."
            )
        if not ("Transfer-Encoding" in response.headers or "Content-Length" in response.headers):
            raise AgentFailed(
                "The stream has no last event, such as [DONE], and its server does not mark the "
                "end of a response, so it may have broken off. If it is whole, pass done=False."
            )
        self._marks_ends = False
