"""Reads whatever an agent returned as an `Output`."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from workbench.agents.base import AgentFailed
from workbench.agents.callables import State
from workbench.agents.contract import read_reply
from workbench.agents.made_files import as_file
from workbench.conversations import calls_in
from workbench.records import Message, Output, text_of, to_json

REPLY_KEYS = ("output", "answer", "final_answer", "response", "reply", "generation", "result")


def as_output(returned: Any, asked: list[Message]) -> Output:
    """`asked` is the case's conversation, which a returned conversation may repeat."""
    if isinstance(returned, str):
        return Output(str(returned))
    if isinstance(returned, Output):
        if not isinstance(returned.text, str) or not all(map(_is_call, returned.tool_calls)):
            raise AgentFailed(
                'An Output needs text, and tool_calls like [{"name": ..., "args": {...}}].'
            )
        if not isinstance(returned.files, list | tuple | None):
            raise AgentFailed('The files of an Output are a list of paths, like ["reply.wav"].')
        if not isinstance(returned.steps, dict | None):
            raise AgentFailed('The steps of an Output are a dict, like {"context": passages}.')
        measures = returned.measures and {str(k): float(v) for k, v in returned.measures.items()}
        steps = returned.steps and json_value(returned.steps)
        files = returned.files and [as_file(file) or file for file in returned.files]
        return dataclasses.replace(returned, measures=measures, steps=steps, files=files)
    several = returned if isinstance(returned, list | tuple) else [returned]
    if files := [file for each in several if (file := as_file(each))]:
        if len(files) < len(several):
            raise AgentFailed("To return text beside files, use wb.Output(text, files=[...]).")
        return Output(files=files)
    if message := _as_message(returned):
        return _from_turns([message])
    if turns := _as_messages(returned):
        return _from_turns(_new_turns(turns, asked))
    if isinstance(returned, dict) and (turns := _as_messages(returned.get("messages"))):
        output = _from_turns(_new_turns(turns, asked))
        output.data = json_value(returned.get("structured_response"))
        return output
    if isinstance(returned, State):
        return _from_state(returned)
    if isinstance(returned, dict) and _is_url_agents_reply(returned):
        return read_reply(to_json(returned).encode())
    if returned is None:
        raise AgentFailed("The agent returned None. Is a return statement missing?")
    data = json_value(returned)
    return Output(json.dumps(data, ensure_ascii=False), data=data)


def _from_state(state: State) -> Output:
    """The reply is one key of the state. The others, such as retrieved passages, are steps."""
    texts = {
        key: text_of(message) if message else value
        for key, value in state.items()
        if (message := _as_message(value)) or isinstance(value, str)
    }
    data = json.loads(json.dumps(state, default=_simplify_or_name))
    key = next((key for key in REPLY_KEYS if key in texts), None)
    if key is None and not (len(state) == len(texts) == 1):
        return Output(json.dumps(data, ensure_ascii=False), data=data)
    key = key or next(iter(texts))
    steps = {name: value for name, value in data.items() if name != key}
    return Output(texts[key], data=data, steps=steps or None)


def _simplify_or_name(value: Any) -> Any:
    try:
        return _simplify(value)
    except AgentFailed:
        return f"<{type(value).__name__}>"


def _is_url_agents_reply(returned: dict[str, Any]) -> bool:
    keys = returned.keys() - {"metrics"}
    return keys in ({"tool_calls"}, {"response", "tool_calls"}) or (
        keys == {"response"} and isinstance(returned["response"], str)
    )


def json_value(value: Any) -> Any:
    return json.loads(json.dumps(value, default=_simplify))


def _simplify(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise AgentFailed(
        f"The agent returned a {type(value).__name__}. Expected text, a message, a list of "
        "messages, structured data, a Path or a wb.Output."
    )


def _is_call(call: Any) -> bool:
    return isinstance(call, dict) and isinstance(call.get("name"), str) and "args" in call


def _as_message(value: Any) -> Message | None:
    if hasattr(value, "additional_kwargs") and hasattr(value, "content"):
        from workbench.models.messages import from_langchain

        return from_langchain(value)
    if hasattr(value, "role") and hasattr(value, "model_dump"):
        value = value.model_dump(mode="json")
    is_message = isinstance(value, dict) and value.get("role") in _ROLES
    return value if is_message and ("content" in value or "tool_calls" in value) else None


_ROLES = ("assistant", "user", "tool", "system", "developer")


def _as_messages(value: Any) -> list[Message]:
    if not isinstance(value, list | tuple):
        return []
    messages = [message for item in value if (message := _as_message(item))]
    return messages if len(messages) == len(value) else []


def _new_turns(turns: list[Message], asked: list[Message]) -> list[Message]:
    """Drop the case's own turns, so that a past tool call is not taken for a new one."""
    said = [(turn["role"], text_of(turn)) for turn in turns]
    given = [(turn["role"], text_of(turn)) for turn in asked]
    for start in range(len(given)):  # The agent may have dropped or summarised early turns.
        tail = given[start:]
        if all(role == "assistant" for role, _ in tail):
            break
        for offset in range(len(said) - len(tail) + 1):
            if said[offset : offset + len(tail)] == tail:
                return turns[offset + len(tail) :]
    roles = [role for role, _ in said]
    return turns[roles.index("assistant") :] if "assistant" in roles else []


def _from_turns(turns: list[Message]) -> Output:
    replies = [turn for turn in turns if turn["role"] == "assistant"]
    if not replies:
        raise AgentFailed("The agent added no assistant message to the conversation.")
    return Output(text_of(replies[-1]), calls_in(turns), messages=turns if len(turns) > 1 else [])
