"""The reply and the tool calls in a graph's or an executor's state."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from workbench.errors import InputError, excerpt
from workbench.messages.conversations import HANG_UP
from workbench.messages.formats import is_turn
from workbench.messages.outputs import from_turns
from workbench.messages.reading import read_messages
from workbench.messages.tool_calls import has_failed
from workbench.messages.values import first_of
from workbench.records import (
    Message,
    Output,
    ToolCall,
    assistant_message,
    calls_in,
    dump_json,
    result_in,
    text_of,
    text_or_json,
    tool_calls_of,
)

INSTRUCTIONS = ("system", "developer")
_OF_CALLS = ("content", "name", "tool_calls", "tool_call_id", "status")
_OUTPUT_TOOL_RESULTS = ("Returning structured response", "Final result processed")


def from_state(turns: list[Message], data: Any = None) -> Output:
    """Return the output of a graph that finished, from its new turns and its structured reply."""
    if data is None:
        return from_turns(with_direct_reply(turns))
    if len(turns) > 1 and turns[-1]["role"] == "tool":
        *before, call, result = turns
        # `create_agent` and pydantic-ai return structured output through a tool of their own.
        args = [each["args"] for each in tool_calls_of(call)]
        if args == [data] or (len(args) == 1 and text_of(result).startswith(_OUTPUT_TOOL_RESULTS)):
            ending = {key: call[key] for key in ("finish_reason", "reasoning") if key in call}
            turns = [*before, assistant_message(dump_json(data), []) | ending]
    return replace(from_turns(turns), data=data)


def with_direct_reply(turns: list[Message]) -> list[Message]:
    """Return a graph's turns, with the tools' results on which it finished as a reply after them.

    Those are what its user gets, as from a tool with `return_direct`. A failure or a hang-up is no
    reply. Nor is the result of a tool after which the model went on before: that loop was stopped.
    """
    asking = [at for at, turn in enumerate(turns) if turn["role"] == "assistant"]
    if not asking or not (calls := calls_in(turns[asking[-1] :])):
        return turns
    if any("output" not in call or call["name"] == HANG_UP for call in calls):
        return turns
    names = {call["name"] for call in calls}
    earlier = ({call["name"] for call in tool_calls_of(turns[at])} for at in asking[:-1])
    said = "\n".join(call["output"] for call in calls if not has_failed(call))
    if not said.strip() or any(each and each <= names for each in earlier):
        return turns
    ending = {key: value for key, value in turns[asking[-1]].items() if key == "finish_reason"}
    return [*turns, assistant_message(said, []) | ending | {"from_tool": True}]


def without_earlier(state: Any, held: list[Any]) -> Any:
    """Return a recorded state less the messages that its thread `held` before the request.

    That matters where the question is not among the messages, to mark where its turn begins.
    """
    if not (held and isinstance(state, dict) and isinstance(state.get("messages"), list)):
        return state
    messages, ids = state["messages"], {*map(_id_of, held)} - {None}
    new = messages[len(held) :] if messages[: len(held)] == held else messages
    return state | {"messages": [each for each in new if _id_of(each) not in ids]}


def _id_of(message: Any) -> str | None:
    if isinstance(message, dict):
        fields = message.get("kwargs") or message.get("data") or message
        if isinstance(fields, dict) and isinstance(fields.get("id"), str):
            return fields["id"]
    return None


def as_state(value: Any) -> Any:
    """Return LangChain's messages as the state that they are of, if they end in a tool's result."""
    return {"messages": value} if ends_in_result(value) else value


def ends_in_result(value: Any) -> bool:
    """Whether this is a list of LangChain's messages, of which the last is a tool's."""
    last = value[-1] if isinstance(value, list) and len(value) > 1 else None
    if isinstance(last, dict):
        return last.get("type") == "tool" and "tool_call_id" in last
    return getattr(last, "type", None) == "tool"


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
        f"has {excerpt(text_or_json(step), 80)} in intermediate_steps. Expected an action and its "
        'result. Name the calls yourself, with reply={"tool_calls": ...}'
    )


def split_instructions(
    turns: list[Message], passed: list[Message]
) -> tuple[list[Message], list[Message]]:
    """Return a conversation less the instructions that its caller never `passed`, and those.

    An application adds them to each request, so one that was sent them again would have two sets.
    """
    theirs = [text_of(turn) for turn in passed if turn["role"] in INSTRUCTIONS]
    own = [turn for turn in turns if turn["role"] in INSTRUCTIONS and text_of(turn) not in theirs]
    rest = [turn for turn in turns if turn not in own]
    return (rest, own) if rest else (turns, [])


def since_the_user(turns: list[Message]) -> list[Message]:
    place = len(turns)
    while place and turns[place - 1]["role"] != "user":
        place -= 1
    return turns[place:]


def runnable_calls(turns: list[Message]) -> list[ToolCall]:
    """Return the open calls at which a graph may have paused. It never runs a malformed one."""
    return [call for call in open_calls(turns) if isinstance(call["args"], dict)]


def open_calls(turns: list[Message]) -> list[ToolCall]:
    """Return the calls in the assistant's last message that no result follows."""
    answered = set()
    for turn in reversed(turns):
        if turn["role"] != "tool":
            return [call for call in tool_calls_of(turn) if call.get("id") not in answered]
        answered.add(turn.get("tool_call_id"))
    return []
