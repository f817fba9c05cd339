"""The tool calls that wait for a result when a graph pauses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workbench.errors import InputError
from workbench.messages import as_messages
from workbench.messages.states import since_the_user
from workbench.records import Span, ToolCall, calls_in
from workbench.spans.trees import readable


def calls_waiting(state: Any, spans: list[Span]) -> list[ToolCall]:
    """Return the turn's calls that have no result in the graph's state or in any span.

    A subgraph's messages reach its parent's state only when it ends, so only the spans have them.
    """
    calls: dict[str, ToolCall] = {}
    for said in _conversations(state, spans):
        with suppress(InputError):
            for call in calls_in(since_the_user(as_messages(said) or [])):
                if call.get("id") and calls.get(call["id"], {}).get("output") is None:
                    calls[call["id"]] = call
    return [call for call in calls.values() if call.get("output") is None]


def _conversations(state: Any, spans: list[Span]) -> Iterator[Any]:
    if isinstance(state, dict):
        yield state.get("messages")
    for span in readable(spans):
        if span["kind"] == "model":
            yield from (span["input"], span["output"])
        elif span["kind"] == "chain" and isinstance(span["input"], dict):
            yield span["input"].get("messages")
