"""The tool calls in a graph's or an executor's state, as a service sends it."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError
from workbench.messages.formats import is_turn
from workbench.messages.reading import read_messages
from workbench.messages.values import first_of
from workbench.records import Message, ToolCall, result_in, text_or_json, tool_calls_of

_OF_CALLS = ("content", "name", "tool_calls", "tool_call_id", "status")


def note_calls(state: dict[str, Any], calls: dict[str, ToolCall]) -> None:
    """Add the calls since the user spoke, in a state or an update of it, to those known so far."""
    if isinstance(messages := state.get("messages"), list):
        for turn in since_the_user(read_messages(_latest(messages))):
            for call in tool_calls_of(turn):
                known = calls.get(call["id"])
                if known and (known["name"], known["args"]) != (call["name"], call["args"]):
                    calls[text_or_json(known)] = calls.pop(call["id"])  # Its id is used again.
                calls.setdefault(call["id"], call)
            id, name = str(turn.get("tool_call_id")), turn.get("name")
            if turn["role"] == "tool" and (id in calls or name):
                calls.setdefault(id, {"name": name, "args": {}}).update(result_in(turn))
    if isinstance(steps := state.get("intermediate_steps"), list):
        calls |= {f"step {number}": _executors_call(step) for number, step in enumerate(steps)}


def _latest(messages: list[Any]) -> list[dict[str, Any]]:
    """Return the items that may bear on this turn's calls. A service may have trimmed them."""
    kept = []
    for each in (each for each in reversed(messages) if isinstance(each, dict)):
        role = first_of(each, "role", "type")
        if role == "human" or (role == "user" and isinstance(each.get("content"), str)):
            break
        if is_turn(each):
            kept.append(each)
        elif role == "tool" or each.get("tool_calls"):
            trimmed = {key: each[key] for key in _OF_CALLS if key in each}
            kept.append(trimmed | {"role": "tool" if role == "tool" else "assistant"})
    return kept[::-1]


def _executors_call(step: Any) -> ToolCall:
    """Read a step of LangChain's AgentExecutor: a pair of an action and its result."""
    match step:
        case [{"tool": str(name), "tool_input": given}, result]:
            args = given if isinstance(given, dict) else {"input": given}
            return {"name": name, "args": args, "output": result}
    raise InputError(
        f"has {text_or_json(step):.80} in intermediate_steps. Expected an action and its result. "
        'Name the calls yourself, with reply={"tool_calls": ...}'
    )


def since_the_user(turns: list[Message]) -> list[Message]:
    place = len(turns)
    while place and turns[place - 1]["role"] != "user":
        place -= 1
    return turns[place:]


def open_calls(turns: list[Message]) -> list[ToolCall]:
    """Return the calls in the assistant's last message that no result follows."""
    answered = set()
    for turn in reversed(turns):
        if turn["role"] != "tool":
            return [call for call in tool_calls_of(turn) if call.get("id") not in answered]
        answered.add(turn.get("tool_call_id"))
    return []
