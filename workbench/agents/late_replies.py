"""A reply in a key of a graph's state, which counts only if a node wrote it, and wrote it last."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from workbench.agents.outputs import REPLY_KEYS
from workbench.errors import InputError
from workbench.messages import as_messages
from workbench.records import Span, text_of
from workbench.spans.recorder import current

_KEYS = [key for key in REPLY_KEYS if key != "result"]
"""After a reply, a `result` is as likely to be that of saving or checking it."""


def spans_so_far() -> list[Span]:
    """Return the spans that have begun within the call that is running."""
    call = current()
    return [each.span() for each in call.tree.calls[call.number + 1 :]] if call else []


def with_late_reply(state: Any, spans: Callable[[], list[Span]] = spans_so_far) -> Any:
    """Return a state with its reply as the last message, if a node wrote that after the others."""
    if not (isinstance(state, dict) and isinstance(state.get("messages"), list)):
        return state
    texts = {key: text for key in _KEYS if isinstance(text := state.get(key), str) and text}
    if not texts or state.get("structured_response") is not None:
        return state
    if (draft := _last_said(state)) is None or draft in texts.values():
        return state
    nodes = [each for each in spans() if each["kind"] == "chain" and each["seconds"] is not None]
    drafted = [
        (round(node["start"] + (node["seconds"] or 0), 6), node["start"])
        for node in nodes
        if _last_said(_update_of(node)) == draft
    ]
    if not drafted:
        return state
    ended, began = min(drafted)
    later = [node for node in nodes if node["start"] >= ended and node["start"] > began]
    for key, text in texts.items():
        if any(_wrote(node, key, text) for node in later):
            return state | {
                "messages": [*state["messages"], {"role": "assistant", "content": text}]
            }
    return state


def without_kept_reply(state: Any, spans: Callable[[], list[Span]] = spans_so_far) -> Any:
    """Return a thread's state less any reply that it began with, and that no node wrote again."""
    if not isinstance(state, dict):
        return state
    texts = {key: text for key in REPLY_KEYS if isinstance(text := state.get(key), str) and text}
    nodes = spans() if texts else []
    kept = {key for key, text in texts.items() if _was_kept(nodes, key, text)}
    return {key: value for key, value in state.items() if key not in kept} if kept else state


def _was_kept(spans: list[Span], key: str, text: str) -> bool:
    """Whether the first node was given this text. The spans before that one only enclose it."""
    for at, span in enumerate(spans):
        if isinstance(given := span["input"], dict) and given.get(key) == text:
            ends = (each["start"] + (each["seconds"] or 0) for each in spans[:at])
            return all(round(end, 6) > span["start"] for end in ends) and not any(
                key in _update_of(node) or _wrote(node, key, text) for node in spans[at:]
            )
    return False


def _update_of(node: Span) -> dict[str, Any]:
    match node["output"]:
        case [*_, {"update": dict(update)}] | {"goto": _, "update": dict(update)} | dict(update):
            return update
    return {}


def _wrote(node: Span, key: str, text: str) -> bool:
    """A node that returns the whole state has written only what it changed."""
    if isinstance(said := node["output"], str):  # An export has a lone value, or a Command's repr.
        return said == text or f"{key!r}: {text!r}" in _unquoted(said)
    update, given = _update_of(node), node["input"]
    is_passed_on = "messages" in update and isinstance(given, dict) and given.get(key) == text
    return update.get(key) == text and not is_passed_on


def _unquoted(text: str) -> str:
    with suppress(ValueError):
        return json.loads(text) if text.startswith('"') else text
    return text


def _last_said(state: dict[str, Any]) -> str | None:
    """Return the text of a state's or an update's last message, if it is the assistant's."""
    messages = state.get("messages")
    last = messages[-1:] if isinstance(messages, list) else [messages]
    match last:
        case [{"type": "ai", "content": content}] | [["ai" | "assistant", content]]:
            last = [{"role": "assistant", "content": content}]
    with suppress(InputError):
        if (turns := as_messages(last)) and turns[-1]["role"] == "assistant":
            return text_of(turns[-1])
    return None
