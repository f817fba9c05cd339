"""A trace's outline: how its reply and its list of calls were spread over messages.

It is the messages without what the trace holds elsewhere, so that whoever masks, cuts or edits the
reply or a call has no second copy to find. An entry's `calls` are places in the list of calls, and
their results follow it. The entry with no `content` is the reply.
"""

from __future__ import annotations

from typing import Any

from workbench.messages.speakers import as_agents
from workbench.records import (
    Message,
    ToolCall,
    assistant_message,
    text_of,
    tool_calls_of,
    tool_message,
)

Outline = list[dict[str, Any]]

_KEPT = ("role", "content", "from_tool", "tool_call_id", "failed")
"""Thinking is not among them, as a redaction hook would not look there for what a user said."""
_REPLY = {"role": "assistant"}


def outline_of(turns: list[Message], reply: str, calls: list[ToolCall]) -> Outline | None:
    """Return the outline of some turns, or None if `Output.turns` needs none to rebuild them."""
    outline: Outline = []
    free, answerable = [*range(len(calls))], list[Any]()
    for turn in turns:
        if turn["role"] == "tool" and turn.get("tool_call_id") in answerable:
            answerable.remove(turn.get("tool_call_id"))
            continue
        entry = {"content": ""} | {key: turn[key] for key in _KEPT if turn.get(key)}
        if turn.get("tool_calls"):
            asked = tool_calls_of(turn)
            answerable += [call.get("id") for call in asked]
            places = [_take(call, calls, free) for call in asked]
            entry["calls"] = [place for place in places if place is not None]
        outline.append(entry)
    last = next((each for each in reversed(outline) if each["role"] == "assistant"), None)
    if last and last["content"] == reply:
        del last["content"]
    elif reply and not (last and text_of(last) == reply):
        outline.append({**_REPLY})
    batch = _REPLY | {"calls": [*range(len(calls))]}
    is_answered = any("output" in call for call in calls)
    flat = [batch | {"content": ""}, _REPLY] if is_answered and reply else [batch]
    is_flat = outline in ([], [_REPLY], flat)
    return None if is_flat else outline


def _take(call: ToolCall, calls: list[ToolCall], free: list[int]) -> int | None:
    """Return the place of a message's call among those not yet taken."""
    named = [at for at in free if calls[at]["name"] == call["name"]]
    found = [at for at in named if calls[at].get("id", 0) == call.get("id")]
    if found := found or [at for at in named if calls[at]["args"] == call["args"]]:
        free.remove(found[0])
        return found[0]
    return None


def is_outline(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(each, dict)
        and isinstance(each.get("role"), str)
        and isinstance(each.get("content", ""), str | list)
        and isinstance(places := each.get("calls", []), list)
        and all(type(place) is int for place in places)
        for each in value
    )


def turns_of(outline: Outline, reply: str, calls: list[ToolCall]) -> list[Message]:
    """Return the turns that an outline describes. A call that it lacks is a message of its own."""
    placed = {place for entry in outline for place in entry.get("calls", ())}
    unplaced = [at for at in range(len(calls)) if at not in placed]
    turns: list[Message] = []
    for entry in outline:
        own = [at for at in entry.get("calls", ()) if 0 <= at < len(calls)]
        before = own[0] if own else 0 if "content" in entry else len(calls)
        while unplaced and unplaced[0] < before:
            turns += _with_results(_REPLY | {"content": ""}, [calls[unplaced.pop(0)]])
        turn = as_agents({"role": entry["role"], "content": reply} | entry)
        if turn.pop("calls", None) is None or own or turn["content"]:
            turns += _with_results(turn, [calls[at] for at in own])
    for at in unplaced:
        turns += _with_results(_REPLY | {"content": ""}, [calls[at]])
    return turns


def _with_results(turn: Message, calls: list[ToolCall]) -> list[Message]:
    if not calls:
        return [turn]
    sent = assistant_message("", calls)["tool_calls"]
    results = [
        tool_message(each["id"], call["output"], call.get("failed", False))
        for call, each in zip(calls, sent, strict=True)
        if "output" in call
    ]
    return [turn | {"tool_calls": sent}, *results]
