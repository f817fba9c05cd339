"""The tool calls that wait for a result when a graph pauses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workbench.errors import InputError
from workbench.messages import as_messages
from workbench.messages.states import since_the_user
from workbench.records import Message, Span, ToolCall, calls_in
from workbench.spans.trees import discarded_replies, readable


def calls_waiting(state: Any, spans: list[Span]) -> list[ToolCall]:
    """Return the turn's calls that have no result in the graph's state or in any span.

    A subgraph's messages reach its parent's state only when it ends, so only the spans have them.
    """
    calls: dict[tuple[str, int], ToolCall] = {}
    for said in _conversations(state, spans):
        uses = Counter[str]()  # A model may number the calls of each response afresh.
        for call in calls_in(since_the_user(said)):
            if id := call.get("id"):
                uses[id] += 1
                if calls.get((id, uses[id]), {}).get("output") is None:
                    calls[id, uses[id]] = call
    return [call for call in calls.values() if call.get("output") is None]


def _conversations(state: Any, spans: list[Span]) -> Iterator[list[Message]]:
    if isinstance(state, dict):
        yield _turns(state.get("messages"))
    discarded = discarded_replies(spans)
    for at, span in enumerate(readable(spans)):
        if span["kind"] == "model" and at not in discarded:
            yield _turns(span["input"]) + _turns(span["output"])
        elif span["kind"] == "chain" and isinstance(span["input"], dict):
            yield _turns(span["input"].get("messages"))


def _turns(said: Any) -> list[Message]:
    with suppress(InputError):
        return as_messages(said) or []
    return []
