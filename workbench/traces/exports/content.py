"""What a span was given and what it returned, out of each library's wrappings."""

from __future__ import annotations

import re
from typing import Any

from workbench.errors import InputError
from workbench.messages import as_messages, split_thinking
from workbench.messages.endings import ending_for
from workbench.messages.formats import ROLES
from workbench.messages.parts import is_part
from workbench.records import Message, dump_json, text_of
from workbench.tables import schema
from workbench.tables.cells import as_text
from workbench.tables.turns import read_output
from workbench.traces.exports.spans import unpacked

_HISTORY = schema.names_of("history", "calls")
_OPENS_MESSAGES = re.compile(
    r'[\[{\s]+"(?:.{0,300}?")?(?:role|parts|messages|generations|choices|tool_calls)":', re.S
)
_USUAL_KEYS = {"role", "content", "parts", "tool_calls", "tool_call_id", "finish_reason"}
_HARMLESS_KEYS = {"type", "id", "name", "usage_metadata", "response_metadata", "additional_kwargs"}
_USUAL_KEYS |= _HARMLESS_KEYS | {"status"}


def unwrapped(value: Any) -> Any:
    """Return arguments or a result, without what a tracing library put around them."""
    value = unpacked(value)
    while type(value) is dict:
        if "kwargs" in value and "lc" not in value:
            if "args" in value and len(value) == 2:  # A decorated function's arguments.
                args, named = value["args"] or [], value["kwargs"] or {}
                if len(args) == 1 and not named:
                    return args[0]
                return {"args": args} | named if args else named
            for key in ("inputs", "input_str", "outputs", "output"):  # OpenLLMetry's callbacks.
                if value.get(key) is not None:
                    return value[key]
        if len(value) != 1 or "output" not in value:
            break
        value = value["output"]
    return value


def prompt_in(value: Any) -> list[Message]:
    """Return what a model was sent. Raises `InputError` if that can't be read."""
    value = whole(value)
    if found := conversation_in(value):
        return found
    if isinstance(value, dict):
        value = next((value[k] for k in ("prompts", "prompt", "input") if k in value), value)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return [{"role": "user", "content": as_text(value)}]


def conversation_in(value: Any) -> list[Message] | None:
    """Return the messages in a request, a graph's state or a list. None if it holds none."""
    system = None
    if isinstance(value, dict) and "role" not in value:
        system = value.get("system") or value.get("instructions")
        key = next((key for key in (*_HISTORY, "input") if value.get(key)), None)
        if key is None:
            return as_messages(value)
        value = whole(value[key])
        if isinstance(value, str) and (system or key == "messages"):
            value = [{"role": "user", "content": value}]
    if not isinstance(value, list | dict):
        return None
    match value:
        case [[dict(), *_] as batch]:  # LangChain's models take a batch of prompts.
            value = batch
    found = _turns(value if isinstance(value, list) else [value], "user")
    if found and system:
        parts = system if isinstance(system, list) else [{"type": "text", "content": system}]
        return (_turns([{"role": "system", "parts": parts}], "user") or []) + found
    return found


def reply_in(value: Any) -> list[Message]:
    """Return what a model said. Of several choices, the first counts."""
    value = whole(value)
    match value:
        case [{"role": _} as first, *_]:
            value = first
        case {"generations": [[dict(first), *_], *_] | [dict(first), *_]}:
            reason = (first.get("generation_info") or {}).get("finish_reason")
            said = {"role": "assistant", "content": first.get("text"), "finish_reason": reason}
            value = first.get("message") or said
        case {"choices": [{"message": {"role": _} as first} as choice, *_]}:
            value = first | {"finish_reason": choice.get("finish_reason")}
    return turns_in(value) or said_as_text(value)


def turns_in(value: Any) -> list[Message] | None:
    """Return the assistant's messages in a result, and any between them. None for data."""
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        value = value["messages"]
    if isinstance(value, list | dict):
        return _turns(value if isinstance(value, list) else [value], "assistant")
    return None


def said_as_text(value: Any) -> list[Message]:
    """Return a reply that is text or data as its messages, with any calls that the data holds."""
    output = read_output(value, [])
    return output.turns() if output else [{"role": "assistant", "content": as_text(value)}]


def result_of(value: Any) -> Any:
    """Return what a tool gave, without the message that LangChain puts it in."""
    if type(value) is dict and ("lc" in value or value.get("type") == "tool"):
        fields = value.get("kwargs") or value.get("data") or value
        if isinstance(fields, dict) and "tool_call_id" in fields:
            return fields.get("content")
    return value


def passages_in(value: Any) -> Any:
    """Return the texts that a retriever found."""
    if isinstance(value, dict):
        value = value.get("documents", value)
    if not isinstance(value, list):
        return value
    found = [each.get("kwargs", each) if isinstance(each, dict) else each for each in value]
    return [each.get("page_content", each) if isinstance(each, dict) else each for each in found]


def last_question(turns: list[Message]) -> str | None:
    for turn in reversed(turns):
        if turn["role"] == "user":
            return text_of(turn)
    return None


def whole(value: Any) -> Any:
    """Return a value as `unwrapped` does. Raises `InputError` if it is a part of some messages."""
    if type(value := unwrapped(value)) is str and _OPENS_MESSAGES.match(value):
        raise InputError("is cut short")
    return value


def _turns(given: list[Any], speaker: str) -> list[Message] | None:
    turns = []
    for message in given:
        if not (type(message) is dict and (turn := _usual_turn(message))):
            break
        turns.append(turn)
    else:
        return turns or None
    return as_messages([*map(_readable, filter(_is_said, given))], speaker)


def _usual_turn(given: dict[str, Any]) -> Message | None:
    """Read text, calls or a result by a fast path, as `read_messages` would. None for all else."""
    if "role" not in given:  # One of LangChain's.
        given = given.get("kwargs") or given.get("data") or given
        if type(given) is not dict or "content" not in given or len(given) < 3:
            return None
    role = ROLES.get(str(given.get("role") or given.get("type")))
    if role is None or not (given.keys() <= _USUAL_KEYS or _adds_nothing(given)):
        return None
    content, calls, answers = given.get("content"), given.get("tool_calls"), None
    if "parts" in given:
        match given["parts"]:
            case [{"type": "text", "content": str(content)}]:
                pass
            case [{"type": "tool_call_response", "id": str(answers)} as part]:
                role, content = "tool", as_text(part.get("response", part.get("result")))
            case [{"type": "tool_call"}, *_] as calls:
                pass
            case _:
                return None
    if type(content) is not str and not (content is None and calls):
        return None
    turn = {"role": role, "content": content or ""}
    if role == "tool":
        turn["tool_call_id"] = answers = answers or given.get("tool_call_id")
        return turn if answers else None
    if role != "assistant":
        return None if calls else turn
    reason, extra = given.get("finish_reason"), given.get("additional_kwargs")
    if about := given.get("response_metadata"):
        reason = about.get("finish_reason") or about.get("stop_reason") or "unknown ending"
    if ending_for(reason) != "finished" or (extra and any(extra.values())):
        return None
    if content and split_thinking(content).answer is not content:
        return None
    if calls:
        turn["tool_calls"] = [*map(_usual_call, calls)]
        return turn if all(turn["tool_calls"]) else None
    return turn


def _adds_nothing(given: dict[str, Any]) -> bool:
    return not any(given[key] for key in given.keys() - _USUAL_KEYS)


def _usual_call(given: Any) -> dict[str, Any] | None:
    match given:
        case {"id": str(id), "function": {"name": str(name), "arguments": str(args)}}:
            pass
        case {"id": str(id), "name": str(name), "type": "tool_call"}:
            args = given.get("arguments", given.get("args"))
            if type(args) is dict:
                args = dump_json(args)
        case _:
            return None
    function = {"name": name, "arguments": args}
    return {"id": id, "type": "function", "function": function} if type(args) is str else None


def _is_said(message: Any) -> bool:
    """Langfuse lists the tools that a model may call among its messages."""
    match message:
        case {"role": "tool", "content": {"function": dict()} | {"name": _, "description": _}}:
            return "tool_call_id" in message
    return True


def _readable(message: Any) -> Any:
    """Return a message of the GenAI conventions as `read_messages` takes it, any other as it is."""
    match message:
        case {"role": role, "parts": list(given)} if all("type" in part for part in given):
            pass
        case _:
            return message
    parts: list[dict[str, Any]] = []
    for part in given:
        if part["type"] in ("blob", "uri", "file") and not is_part(part):  # Noted, but not kept.
            part = {"type": "text", "content": f"[{part.get('modality') or 'file'}]"}
        if parts and parts[-1]["type"] == part["type"] == "text":
            texts = (each.get("content", each.get("text")) for each in (parts.pop(), part))
            part = {"type": "text", "content": "\n".join(texts)}
        elif part["type"] == "tool_call_response":
            part = part | {"content": as_text(part.get("response", part.get("result")))}
        elif part["type"] in ("server_tool_call", "server_tool_call_response"):
            key = "arguments" if part["type"] == "server_tool_call" else "content"
            part = part | {key: part.get(part["type"]), "type": part["type"][len("server_") :]}
        parts.append(part)
    role = role if role in ("user", "system", "developer") else "assistant"
    return {"role": role, "parts": parts, "finish_reason": message.get("finish_reason")}
