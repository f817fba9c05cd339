"""A service's reply as it arrives: server-sent events, lines of JSON, or one whole body."""

from __future__ import annotations

import asyncio
import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from time import monotonic
from typing import Any

from workbench.agents.base import AgentFailed
from workbench.agents.streams import DONE, MAX_EVENTS, Event
from workbench.models.http import Address, Response

CLOSE_WITHIN_S = 1.0
"""How long to wait after the last event for the stream to close, or to fail after all."""

_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*(data|event|id|retry|):")
_FIRST_OBJECT = re.compile(rb"\{[^\n]*\}[\r\n]+")
_LINE = re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)")
_JSON_LINES = re.compile(r"ndjson|jsonl|json-?lines|stream\+json")
_SIGNALS = {"error", "done", "type", "event", "usage", "finish_reason", "tool_calls"}


class Arrival:
    """Posts a request, and notes when each part of the reply came."""

    def __init__(self, done: str | None) -> None:
        self.chunks: list[bytes] = []
        self.was_left_open = False
        self._last = re.compile(
            rb"[\r\n](data|event): ?%b *[\r\n]" % re.escape(done or DONE).encode()
        )
        self._tail = b"\n"
        self._sizes, self._times = [0], [0.0]

    async def post(self, address: Address, body: Any) -> Response:
        self._began = monotonic()
        try:
            async with asyncio.timeout(None) as self._closing:
                return await address.post(body, self._watch)
        except TimeoutError:
            if not self._closing.expired():
                raise
        self.was_left_open = True
        return Response(200, b"".join(self.chunks), {"Content-Type": "text/event-stream"})

    def _watch(self, chunk: bytes) -> None:
        self.chunks.append(chunk)
        self._sizes.append(self._sizes[-1] + len(chunk))
        self._times.append(monotonic() - self._began)
        self._tail = self._tail[-200:] + chunk
        if self._closing.when() is None and self._last.search(self._tail):
            self._closing.reschedule(asyncio.get_running_loop().time() + CLOSE_WITHIN_S)

    @property
    def is_stream(self) -> bool:
        """Whether what has come so far is server-sent events or lines of JSON."""
        start = b"".join(self.chunks)
        return bool(_OPENING.match(start) or _FIRST_OBJECT.match(start))

    @property
    def last_s(self) -> float:
        return self._times[-1]

    def first_s(self) -> float:
        return self._time_of(1) if self.chunks else 0.0

    def events(self, response: Response, text_is_json: bool) -> list[Event] | None:
        """Return the events, or None if this is no stream. Raises if one was cut short."""
        kind = response.headers.get("Content-Type", "").lower()
        if _OPENING.match(response.body):
            return _decoded(
                [*islice(self._server_sent(response.body), MAX_EVENTS + 1)], text_is_json
            )
        first = _FIRST_OBJECT.match(response.body)
        if _JSON_LINES.search(kind) or (first and response.body.startswith(b"{", first.end())):
            lines = (Event(*each) for each in self._lines(response.body) if each[0])
            return _decoded([*islice(lines, MAX_EVENTS + 1)], True)
        return None

    def _time_of(self, offset: int) -> float:
        return self._times[bisect_left(self._sizes, offset)]

    def _lines(self, body: bytes) -> Iterator[tuple[str, float]]:
        for line in _LINE.finditer(body, 3 if body.startswith(b"\xef\xbb\xbf") else 0):
            if line[0]:
                yield line[1].decode(errors="replace"), self._time_of(line.end())

    def _server_sent(self, body: bytes) -> Iterator[Event]:
        name, data = "", list[str]()
        for line, at_s in self._lines(body):
            field, _, value = line.partition(":")
            if field == "data":
                data.append(value.removeprefix(" "))
            elif field == "event":
                name = value.strip()
            elif not line:
                yield from _dispatched(name, data, at_s)
                name, data = "", []
            elif field not in ("", "id", "retry"):
                # A piece with a line break of its own, which a browser would drop.
                raise AgentFailed(
                    f"The stream has the line {line!r:.80}, which is no part of an event. Send "
                    'each line of a piece after its own "data: ", or send the piece as JSON.'
                )
        if name or data:
            last = data[-1].strip() if data else ""
            if not (last == DONE or isinstance(_json(last), dict) or self.was_left_open):
                raise AgentFailed("The stream broke off in the middle of an event.")
            yield from _dispatched(name, data, self.last_s)


def _dispatched(name: str, data: list[str], at_s: float) -> Iterator[Event]:
    """Yield one event, or one for each line if a service left no blank line between them."""
    are_several = len(data) > 1 and all(e == DONE or isinstance(_json(e), dict) for e in data)
    if name or data:
        for each in data if are_several else ["\n".join(data)]:
            yield Event(each, at_s, "" if name == "message" else name)


def _json(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[", '"')) else None
    except (ValueError, RecursionError):
        return None


def _decoded(events: list[Event], text_is_json: bool) -> list[Event]:
    """Read each event's data as JSON, unless its kind is plain text, where `"a"` and `{}` are."""
    parsed = [_json(event.value) for event in events]
    votes = Counter[str]()
    for event, value in zip(events, parsed, strict=True):
        if event.value.strip() not in ("", DONE):
            votes[event.name] += -1 if value is None else 1
    decoded = []
    for event, value in zip(events, parsed, strict=True):
        is_json = text_is_json or votes[event.name] > 0
        if value is None and is_json and event.value.lstrip().startswith(("{", '"')):
            raise AgentFailed(f"The stream has an event that is not whole JSON: {event.value:.80}")
        if value is not None and (is_json or (isinstance(value, dict) and _SIGNALS & {*value})):
            event = event._replace(value=value)
        decoded.append(event)
    return decoded
