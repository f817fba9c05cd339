"""Reads whatever an agent returned as an `Output`."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import AsyncIterator, Iterator
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from workbench.agents.base import AgentFailed
from workbench.agents.callables import State
from workbench.agents.contract import read_reply
from workbench.agents.made_files import as_file
from workbench.agents.turns import as_message, as_messages, from_turns, new_turns
from workbench.records import (
    Message,
    Output,
    assistant_message,
    dump_json,
    text_of,
    to_json,
    tool_calls_of,
)

REPLY_KEYS = ("output", "answer", "final_answer", "response", "reply", "generation", "result")


def as_output(returned: Any, asked: list[Message]) -> Output:
    """`asked` is the case's conversation, which a returned conversation may repeat."""
    if isinstance(returned, Enum):
        returned = returned.value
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
    if message := as_message(returned):
        return from_turns([message])
    if turns := as_messages(returned):
        return from_turns(new_turns(turns, asked))
    if isinstance(returned, dict) and (turns := as_messages(returned.get("messages"))):
        return _from_messages_state(returned, new_turns(turns, asked))
    if isinstance(returned, dict) and returned.keys() == {"raw", "parsed", "parsing_error"}:
        if returned["parsed"] is None:
            raise AgentFailed(f"The reply could not be parsed: {returned['parsing_error']}")
        return as_output(returned["parsed"], asked)
    if isinstance(returned, State):
        return _from_state(returned)
    if isinstance(returned, dict) and _is_url_agents_reply(returned):
        return read_reply(to_json(returned).encode())
    if returned is None:
        raise AgentFailed("The agent returned None. Is a return statement missing?")
    if isinstance(returned, Iterator | AsyncIterator):
        raise AgentFailed(
            "The agent returned a stream. Return the whole reply: call invoke in place of stream, "
            'or join the pieces, as with "".join(...).'
        )
    data = json_value(returned)
    return Output(dump_json(data), data=data)


def _from_messages_state(state: dict[str, Any], turns: list[Message]) -> Output:
    if not any(turn["role"] == "assistant" for turn in turns) and any(map(state.get, REPLY_KEYS)):
        return _from_state(State({k: v for k, v in state.items() if k != "messages"}))
    data = json_value(state.get("structured_response"))
    if data is not None and len(turns) > 1 and turns[-1]["role"] == "tool":
        *before, call, result = turns
        # `create_agent` has it answer through a made-up tool.
        args = [each["args"] for each in tool_calls_of(call)]
        says_so = text_of(result).startswith("Returning structured response")
        if args == [data] or (len(args) == 1 and says_so):
            turns = [*before, assistant_message(dump_json(data), [])]
    return dataclasses.replace(from_turns(turns), data=data)


def _from_state(state: State) -> Output:
    """The reply is one key of the state. The others, such as retrieved passages, are steps."""
    texts = {
        key: text_of(message) if message else value
        for key, value in state.items()
        if (message := as_message(value)) or isinstance(value, str)
    }
    data = json.loads(json.dumps(state, default=_simplify_or_name))
    key = next((key for key in REPLY_KEYS if key in texts), None)
    if "__interrupt__" in state and not texts.get(key or ""):
        raise AgentFailed("The graph paused at an interrupt before it had a reply.")
    if key is None and not (len(state) == len(texts) == 1):
        return Output(dump_json(data), data=data)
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
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal | UUID):
        return str(value)
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise AgentFailed(
        f"The agent returned a {type(value).__name__}. Expected text, a message, a list of "
        "messages, structured data, a Path or a wb.Output."
    )


def _is_call(call: Any) -> bool:
    return isinstance(call, dict) and isinstance(call.get("name"), str) and "args" in call
