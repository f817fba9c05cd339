"""What a span was given and what it returned, out of each library's wrappings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from workbench.errors import InputError
from workbench.messages import as_messages, split_thinking
from workbench.messages.endings import ending_for
from workbench.messages.formats import ROLES
from workbench.messages.parts import is_part
from workbench.messages.reading import with_lone_pair
from workbench.messages.tool_calls import is_marked_failed
from workbench.records import Message, text_of
from workbench.tables import schema
from workbench.tables.turns import read_output
from workbench.text.json_values import as_text
from workbench.traces.exports.spans import ExportedSpan, as_json, unpacked

_CONVERSATIONS = (*schema.names_of("history", "calls"), "input")
_OPENS_MESSAGES = re.compile(
    r'[\[{\s]+"(?:.{0,300}?")?(?:role|parts|messages|generations|choices|tool_calls)":', re.S
)
_USUAL_KEYS = {"role", "content", "parts", "tool_calls", "tool_call_id", "finish_reason"}
_HARMLESS_KEYS = {"type", "id", "name", "usage_metadata", "response_metadata", "additional_kwargs"}
_USUAL_KEYS |= _HARMLESS_KEYS | {"status"}


def unwrapped(value: Any) -> Any:
    """Return arguments or a result, without what a tracing library put around them."""
    value = unpacked(value)
    while type(value) is dict and ("kwargs" in value or "output" in value):
        if "kwargs" in value and "lc" not in value:
            if "args" in value and len(value) == 2:  # A decorated function's arguments.
                args, named = value["args"] or [], value["kwargs"] or {}
                if len(args) == 1 and not named:
                    return args[0]
                return {"args": args} | named if args else named
            for key in ("inputs", "input_str", "outputs", "output"):  # OpenLLMetry's callbacks.
                if value.get(key) is not None:
                    return value[key]
            if "inputs" in value:  # A graph that goes on from a breakpoint is given None.
                return None
        if len(value) != 1 or "output" not in value:
            break
        value = value["output"]
    return value


class Prompts(dict[ExportedSpan, list[Message]]):
    """What each model in a trace was sent, read when it is first wanted.

    In a loop of calls each prompt is the last and a little more, so only that is read again.
    """

    _last: ExportedSpan | None = None

    def __missing__(self, span: ExportedSpan) -> list[Message]:
        last, given, turns = self._last, span.input, None
        if last and type(given) is type(before := last.input) and before[-1:] in ("]", b"]"):
            end = len(before) - 1
            if given[end : end + 1] in (",", b",") and given.startswith(before[:end]):
                more = unpacked(before[:1] + given[end + 1 :])
                if type(more) is list and (added := _usual_turns(more)):
                    turns = self[last] + added
        self[span], self._last = turns or prompt_in(given), span
        return self[span]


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
        key = next(filter(value.get, _CONVERSATIONS), None)
        if key is None:  # It may be one of LangChain's messages.
            return as_messages(value) if "type" in value else None
        value = value[key] if type(value[key]) is list else whole(value[key])
        value = with_lone_pair(value) if key == "messages" else value
        if isinstance(value, str) and (system or key == "messages"):
            value = [{"role": "user", "content": value}]
    if type(value) not in (list, dict):
        return None
    if type(value) is dict:
        value = [value]
    elif len(value) == 1 and type(value[0]) is list and value[0] and type(value[0][0]) is dict:
        value = value[0]  # LangChain's models take a batch of prompts.
    found = _turns(value, "user")
    if found and system:
        parts = system if isinstance(system, list) else [{"type": "text", "content": system}]
        return (_turns([{"role": "system", "parts": parts}], "user") or []) + found
    return found


def reply_in(value: Any) -> list[Message]:
    """Return what a model said. Of several choices, the first counts."""
    value = whole(value)
    if type(value) is list and (turns := _turns(value, "assistant")):
        return turns[:1] if len(turns) > 1 and _are_choices(value, turns) else turns
    if type(value) is dict and "role" in value:
        return _turns([value], "assistant") or said_as_text(value)
    match value:
        case {"generations": [[dict(first), *_], *_] | [dict(first), *_]}:
            reason = (first.get("generation_info") or {}).get("finish_reason")
            said = {"role": "assistant", "content": first.get("text"), "finish_reason": reason}
            value = first.get("message") or said
        case {"choices": [{"message": {"role": _} as first} as choice, *_]}:
            value = {k: v for k, v in first.items() if v is not None or k == "content"}
            value["finish_reason"] = choice.get("finish_reason")
    return turns_in(value) or said_as_text(value)


def _are_choices(given: list[Any], turns: list[Message]) -> bool:
    """Several messages may instead be the parts of one reply, as the Responses API gives them."""
    if any(turn["role"] != "assistant" for turn in turns):
        return False
    if all(isinstance(each, dict) and each.get("finish_reason") for each in given):
        return True
    return all(text_of(turn) and not turn.get("tool_calls") for turn in turns[1:]) and bool(
        text_of(turns[0]) or turns[0].get("tool_calls")
    )


def turns_in(value: Any) -> list[Message] | None:
    """Return the assistant's messages in a result, and any between them. None for data."""
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        value = value["messages"]
    if isinstance(value, list | dict):
        return _turns(value if isinstance(value, list) else [value], "assistant")
    return None


def failures_in(value: Any, depth: int = 5) -> Iterator[Message]:
    """Yield LangChain's failed tool messages since the user spoke, in a state or an update."""
    if not depth or type(value) not in (dict, list):
        return
    for each in value.values() if type(value) is dict else reversed(value):
        fields = each.get("kwargs") or each.get("data") or each if type(each) is dict else None
        if type(fields) is not dict or "content" not in fields:
            yield from failures_in(each, depth - 1)
        elif fields.get("status") == "error" and "tool_call_id" in fields:
            yield from _turns([each], "assistant") or ()
        elif type(value) is list and fields.get("role", fields.get("type")) in ("user", "human"):
            return


def said_as_text(value: Any) -> list[Message]:
    """Return a reply that is text or data as its messages, with any calls that the data holds."""
    output = read_output(value, [])
    return output.turns() if output else [{"role": "assistant", "content": as_text(value)}]


def passages_in(value: Any) -> Any:
    """Return what a retriever found: each passage's text, with its id if it has one."""
    if isinstance(value, dict):
        value = value.get("documents", value)
    if not isinstance(value, list):
        return value
    found = [each.get("kwargs", each) if isinstance(each, dict) else each for each in value]
    return [*map(_passage, found)]


def _passage(given: Any) -> Any:
    if not (isinstance(given, dict) and "page_content" in given):
        return given
    about = given["metadata"] if isinstance(given.get("metadata"), dict) else {}
    ids = (about.get("id"), given.get("id"), about.get("source"))
    id = next((each for each in ids if each is not None), None)
    return given["page_content"] if id is None else {"id": id, "text": given["page_content"]}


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
    if not given:
        return None
    return _usual_turns(given) or as_messages([*map(_readable, filter(_is_said, given))], speaker)


def _usual_turns(given: list[Any]) -> list[Message] | None:
    turns = []
    for message in given:
        if not (type(message) is dict and (turn := _usual_turn(message))):
            return None
        turns.append(turn)
    return turns


def _usual_turn(given: dict[str, Any]) -> Message | None:
    """Read text, calls or a result by a fast path, as `read_messages` would. None for all else."""
    if "role" in given:
        role = given["role"]
    else:  # One of LangChain's.
        given = given.get("kwargs") or given.get("data") or given
        if type(given) is not dict or "content" not in given or len(given) < 3:
            return None
        role = ROLES.get(str(given.get("type")))
    is_bare = len(given) == 2
    if not (is_bare or _USUAL_KEYS.issuperset(given) or _adds_nothing(given)):
        return None
    answers = calls = content = None
    if "parts" not in given:
        content, calls = given.get("content"), given.get("tool_calls")
    elif type(parts := given["parts"]) is list and parts and type(part := parts[0]) is dict:
        kind = part.get("type")
        if kind == "tool_call":
            calls = parts
        elif len(parts) > 1:
            return None
        elif kind == "text":
            content = part.get("content")
        elif kind == "tool_call_response":
            role, answers = "tool", part.get("id")
            content = as_text(part.get("response", part.get("result")))
    if type(content) is not str and not (content is None and calls):
        return None
    if role == "user" or role == "system":
        return None if calls else {"role": role, "content": content}
    if role == "tool":
        answers = answers or given.get("tool_call_id")
        if not answers or is_marked_failed(given):
            return None
        return {"role": role, "content": content, "tool_call_id": answers}
    if role != "assistant" or not (is_bare or _is_finished(given)):
        return None
    if content and split_thinking(content).answer is not content:
        return None
    if not calls:
        return {"role": role, "content": content}
    calls = [*map(_usual_call, calls)]
    return None if None in calls else {"role": role, "content": content or "", "tool_calls": calls}


def _is_finished(reply: dict[str, Any]) -> bool:
    reason, extra = reply.get("finish_reason"), reply.get("additional_kwargs")
    if about := reply.get("response_metadata"):
        reason = about.get("finish_reason") or about.get("stop_reason") or "unknown ending"
    return (not reason or ending_for(reason) == "finished") and not (extra and any(extra.values()))


def _adds_nothing(given: dict[str, Any]) -> bool:
    return not any(given[key] for key in given.keys() - _USUAL_KEYS)


def _usual_call(given: Any) -> dict[str, Any] | None:
    if type(given) is not dict or not (id := given.get("id")):
        return None
    if given.get("type") == "tool_call":
        name, args = given.get("name"), given.get("arguments") or given.get("args")
    elif type(function := given.get("function")) is dict:
        name, args = function.get("name"), function.get("arguments")
    else:
        return None
    if type(args) is dict:
        args = as_json(args).decode()
    if type(name) is not str or type(args) is not str:
        return None
    return {"id": id, "type": "function", "function": {"name": name, "arguments": args}}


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
            texts: list[Any] = [p.get("content", p.get("text")) for p in (parts.pop(), part)]
            part = {"type": "text", "content": "\n".join(texts)}
        elif part["type"] == "tool_call_response":
            part = part | {"content": as_text(part.get("response", part.get("result")))}
        elif part["type"] in ("server_tool_call", "server_tool_call_response"):
            key = "arguments" if part["type"] == "server_tool_call" else "content"
            part = part | {key: part.get(part["type"]), "type": part["type"][len("server_") :]}
        parts.append(part)
    role = role if role in ("user", "system", "developer") else "assistant"
    return {"role": role, "parts": parts, "finish_reason": message.get("finish_reason")}
