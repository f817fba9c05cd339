"""Messages and conversations in any provider's or framework's form, as ours."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, cast

from workbench.errors import InputError, excerpt
from workbench.messages.endings import STILL_THINKING, ending_for, ending_of
from workbench.messages.formats import ROLES, Turn, is_turn, parse_turns
from workbench.messages.media import Part, media_of
from workbench.messages.parts import (
    TEXT_TYPES,
    Call,
    Piece,
    Refusal,
    Result,
    Thought,
    is_mcp_result,
    is_part,
    read_part,
    text_part,
)
from workbench.messages.streams import from_stream
from workbench.messages.thinking import split_thinking
from workbench.messages.values import as_json, fields_of, is_langchain_message
from workbench.records import Message, assistant_message, failure_mark, text_of, text_or_json

_PLAIN_ROLES = ("user", "system", "assistant")
_PLAIN_TYPES = {"human": "user", "system": "system"}
_ONLY_IN_MESSAGES = ("tool_use", "server_tool_use", "tool_call", "thinking", "function")


def read_messages(value: Any, source: str | None = None) -> list[Message]:
    """Read one message, response or conversation. An `InputError` says which turn can't be read.

    `source` is the server that wrote it. Its signatures will be sent back to that server only.
    """
    messages: list[Message] = []
    for number, given in enumerate(_as_list(value), 1):
        if plain := _as_plain(given):
            _append(messages, [plain], is_item=False)
            continue
        try:
            for turn in parse_turns(as_json(given)):
                _append(messages, _to_messages(turn, source), turn.is_item)
        except InputError as problem:
            raise InputError(f"{problem} in turn {number}") from None
        except (LookupError, TypeError, AttributeError, ValueError):
            shown = excerpt(repr(given), 80)
            raise InputError(f"has a malformed turn {number}: {shown}") from None
    _pair_results(messages)
    if messages and _is_only_thinking(messages[-1]) and ending_of(messages[-1]) == "finished":
        messages[-1]["finish_reason"] = STILL_THINKING
    return messages


def as_messages(value: Any, speaker: str | None = None) -> list[Message] | None:
    """Like `read_messages`, but None for text, data or anything else that holds no message.

    With a `speaker`, the parts of a message will do without the message around them.
    """
    if value is None or isinstance(value, str | int | float):
        return None
    items = _as_list(value)
    if all(map(_as_plain, items)):
        return read_messages(items) or None
    try:
        items = [item if isinstance(item, dict) else as_json(item) for item in items]
    except InputError:
        return None
    if speaker and _are_parts(items) and not any(map(is_turn, items)):
        return read_messages({"role": speaker, "content": items})
    pairs = all(_is_pair(item) for item in items)
    if speaker and len(items) == 1 and is_mcp_result(items[0]):
        result = read_part(as_json(items[0]) | {"type": "tool_result"})[0]
        reason = "error" if fields_of(items[0])["is_error"] else None
        said = cast(Result, result).content
        return read_messages({"role": speaker, "content": said, "finish_reason": reason})
    return read_messages(items) if pairs or any(map(is_turn, items)) else None


def _as_list(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple) or (isinstance(value, tuple) and _is_pair(value)):
        return [value]
    whole = from_stream(value)
    return list(value) if whole is None else [whole]


def with_lone_pair(messages: Any) -> Any:
    """Return a graph's recorded `messages`, with a lone `("user", "Hi")` as one message.

    JSON has made a list of that tuple, which anywhere else would be data.
    """
    return [messages] if _is_pair(messages) else messages


def _is_pair(value: Any) -> bool:
    if not isinstance(value, list | tuple) or len(value) != 2:
        return False
    return isinstance(value[0], str) and value[0] in ROLES and isinstance(value[1], str)


def _as_plain(given: Any) -> Message | None:
    """Return the usual message, a role and its text, by a fast path. None for any other."""
    if type(given) is dict and len(given) == 2:
        role, text = given.get("role"), given.get("content")
    elif is_langchain_message(given) and not (given.name or given.additional_kwargs):
        role, text = _PLAIN_TYPES.get(given.type), given.content
    else:
        return None
    if type(text) is not str or role not in _PLAIN_ROLES:
        return None
    is_plain = role != "assistant" or split_thinking(text).answer is text
    return {"role": role, "content": text} if is_plain else None


def _are_parts(items: list[Any]) -> bool:
    """Whether these can only be parts of a message. Data may have a "type" or a "text" too."""
    if not all(isinstance(item, Mapping) for item in items):
        return False
    for item in items:
        kind, fields = item.get("type"), fields_of(item)
        is_call = "function_call" in fields or "tool_use" in fields
        is_reasoning = kind in ("reasoning", "image_url") and len(items) > 1
        is_reasoning |= fields.get("thought") is True or "reasoning_content" in fields
        if kind == "function" and "arguments" not in str(fields.get("function")):
            continue  # A tool's schema.
        if (is_call or is_reasoning or kind in _ONLY_IN_MESSAGES) and is_part(item):
            return True
    about_text = {"type", "text", "citations", "annotations", "id", "index", "extras"}
    return all(i.get("type") == "text" and "text" in i and i.keys() <= about_text for i in items)


def _to_messages(turn: Turn, source: str | None) -> list[Message]:
    """Return a turn as messages: several, if it holds tools' results."""
    messages: list[Message] = []
    pending: list[Piece] = []
    for piece in _with_results(turn.pieces):
        if not isinstance(piece, Result):
            pending.append(piece)
            continue
        # A result must follow its call at once, so what a user said before it comes after.
        if pending and turn.role == "assistant":
            messages.append(_to_message(turn, pending))
            pending = []
        about = {"tool_call_id": piece.id} if piece.id else {"name": piece.name}
        result = {"role": "tool", "content": piece.content} | fields_of(about)
        messages.append(result | failure_mark(piece.failed))
    if pending or not (messages or turn.is_item):
        messages.append(_to_message(turn, pending))
    own = [message for message in messages if message["role"] == turn.role]
    if own:
        if own[-1]["content"] == "" and turn.has_no_content:
            del own[-1]["content"]
        own[-1].update(turn.other_fields | own[-1])
        if turn.replay or "replay" in own[-1]:
            origin = {"source": source} if source else {}
            own[-1]["replay"] = origin | own[-1].get("replay", {}) | turn.replay
        if turn.role == "assistant" and ending_for(turn.finish_reason) != "finished":
            own[-1]["finish_reason"] = str(turn.finish_reason)
    return messages


def _with_results(pieces: list[Piece]) -> Iterator[Piece]:
    """Yield the pieces. Results that calls carry themselves follow that group of calls."""
    for is_call, group in groupby(pieces, lambda piece: isinstance(piece, Call)):
        together: list[Any] = list(group)
        yield from together
        for call in (piece.call for piece in together if is_call and "output" in piece.call):
            said = text_or_json(call["output"])
            yield Result(call.get("id"), call["name"], said, "failed" in call)


def _to_message(turn: Turn, pieces: list[Piece]) -> Message:
    thoughts = [piece for piece in pieces if isinstance(piece, Thought)]
    calls = [piece for piece in pieces if isinstance(piece, Call)]
    refusals = [text_part(piece.text) for piece in pieces if isinstance(piece, Refusal)]
    parts: list[Part] = [piece for piece in pieces if isinstance(piece, dict)] + refusals
    if calls and turn.role != "assistant":
        raise InputError(f'has a call of "{calls[0].call["name"]}" by the {turn.role}')

    message: Message = {"role": turn.role, "content": parts}
    media = [part for part in parts if part["type"] not in TEXT_TYPES]
    if not parts or (not media and (not turn.keeps_parts or refusals)):
        message["content"] = ("" if turn.role == "assistant" else "\n").join(
            part["text"] for part in parts
        )
    elif turn.role == "assistant" and not turn.keeps_parts:
        message["content"] = [text_part(text_of(message)), *media]
    if turn.role == "assistant":
        split = split_thinking(said := text_of(message))
        if split.answer is not said:
            thoughts.append(Thought(split.thinking))
            message["content"] = [text_part(split.answer), *media] if media else split.answer
        if not split.closed:
            message["finish_reason"] = STILL_THINKING
    if refusals:
        message["finish_reason"] = "refusal"
    if calls:
        written = assistant_message("", [{"args": {}} | each.call for each in calls])["tool_calls"]
        message["tool_calls"] = [
            call | {"id": each.call.get("id")} for call, each in zip(written, calls, strict=True)
        ]
    if thoughts:
        message["reasoning"] = "\n".join(filter(None, (thought.text for thought in thoughts)))
    if signed := [thought.signed for thought in thoughts if thought.signed]:
        message["replay"] = {"blocks": signed}
    if any(each.extra_content for each in calls):
        message.setdefault("replay", {})["calls"] = [each.extra_content for each in calls]
    return message


def _append(messages: list[Message], new: list[Message], is_item: bool) -> None:
    """Add messages, joining the items in which the Responses API gives one message."""
    if messages and new and messages[-1]["role"] == new[0]["role"] == "assistant":
        last, first = messages[-1], new[0]
        if (is_item and not first.get("content")) or _is_only_thinking(last):
            new = [_joined(messages.pop(), first), *new[1:]]
    messages += new


def _joined(first: Message, second: Message) -> Message:
    """Return two of the assistant's messages as one."""
    message = first | second
    if not second.get("content"):
        message["content"] = first.get("content") or ""
    elif first.get("content"):
        both = [each["content"] for each in (first, second)]
        if all(isinstance(content, str) for content in both):
            message["content"] = "".join(both)
        else:
            listed = (c if isinstance(c, list) else [text_part(c)] for c in both)
            message["content"] = [part for content in listed for part in content]
    for key in ("tool_calls", "reasoning"):
        if first.get(key):
            message[key] = first[key] + second[key] if second.get(key) else first[key]
    if first.get("finish_reason") == STILL_THINKING and "finish_reason" not in second:
        del message["finish_reason"]
    return message


def _is_only_thinking(message: Message) -> bool:
    if message.get("reasoning") is None or message.get("tool_calls") or media_of([message]):
        return False
    return message["role"] == "assistant" and not text_of(message).strip()


def _pair_results(messages: list[Message]) -> None:
    """Give each call an id, and each result that lacks one the id of the call that it answers."""
    waiting: list[dict[str, Any]] = []
    for number, message in enumerate(messages, 1):
        if calls := message.get("tool_calls"):
            for position, call in enumerate(calls):
                call["id"] = call["id"] or f"call_{number}_{position}"
            waiting = list(calls)
        elif message["role"] == "tool":
            given, name = message.get("tool_call_id"), message.get("name")
            answered = next((call for call in waiting if call["id"] == given), None)
            if given is None and waiting:
                named = (call for call in waiting if call["function"]["name"] == name)
                answered = next(named, waiting[0])
                message["tool_call_id"] = answered["id"]
            if answered:
                waiting.remove(answered)
