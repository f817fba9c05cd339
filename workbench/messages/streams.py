"""The chunks of a streamed reply, put together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.messages.tool_calls import read_arguments
from workbench.messages.values import as_json, fields_of, first_of

_ANTHROPIC_EVENTS = {
    *("message_start", "message_delta", "message_stop"),
    *("content_block_start", "content_block_delta", "content_block_stop"),
}


def is_chunk(value: Any) -> bool:
    """Whether this JSON value is a piece of a stream in a protocol that `from_stream` reads."""
    if not isinstance(value, dict):
        return False
    kind = str(value.get("type"))
    return (
        _is_openai_chunk(value)
        or kind in _ANTHROPIC_EVENTS
        or kind == "AIMessageChunk"
        or (kind.startswith("response.") and kind.islower())
        or isinstance(value.get("candidates"), list)
        or ("done" in value and _field(value.get("message"), "role") == "assistant")
    )


def split_streams(values: list[Any]) -> list[list[Any]]:
    """Group the chunks of each model call. A value that is no chunk is a group of its own."""
    groups: list[list[Any]] = []
    open_group, id = False, None
    for value in values:
        is_piece = is_chunk(value)
        own = value.get("id") if value.get("type") == "AIMessageChunk" else None
        opens = value.get("type") in ("message_start", "response.created")
        if _is_openai_chunk(value):  # Some servers give each chunk an id of its own.
            says_more = any(
                any((c.get("delta") or {}).values()) for c in value.get("choices") or ()
            )
            opens = open_group and says_more and any(map(_has_ending, groups[-1][-3:]))
        is_closing = value.get("chunk_position") == "last" and not value.get("content")
        if not (is_piece and open_group) or opens or (own and id and own != id and not is_closing):
            groups.append([])
        groups[-1].append(value)
        open_group, id = is_piece, own or id
    return groups


def join_chunks(chunks: list[dict[str, Any]], is_over: bool) -> Any:
    """As `from_stream`, but Gemini's or Ollama's one chunk will do if it has an ending."""
    if (whole := from_stream(chunks, is_over)) or len(chunks) > 1:
        return whole
    first = fields_of((chunks[0].get("candidates") or chunks)[0])
    return chunks[0] if first_of(first, "finish_reason", "done") else None


def texts_in(value: Any) -> list[str]:
    """Return the pieces of the answer in one event of a stream."""
    if isinstance(value, list):
        return [text for each in value for text in texts_in(each)]
    if not isinstance(value, dict) or value.get("thought"):
        return [value] if isinstance(value, str) else []
    keys = ("choices", "candidates", "delta", "message", "content", "parts", "text")
    return texts_in(first_of(value, *keys))


def from_stream(chunks: Sequence[Any], is_over: bool = False) -> Any:
    """Return one message or response if these are the chunks of one stream, or else None.

    With `is_over`, the stream said that it was whole, so its chunks need give no finish reason.
    """
    if not chunks or isinstance(chunks[0], str):
        return None
    if all(_field(chunk, "type") == "AIMessageChunk" for chunk in chunks):
        return _join_langchain(chunks)
    if all(map(_is_openai_chunk, chunks)):
        return _join_openai(chunks, "stop" if is_over else "incomplete")
    if _field(chunks[0], "type") == "message_start" and _field(
        _field(chunks[0], "message"), "role"
    ):
        return _join_anthropic(as_json(chunks))
    if _field(chunks[0], "type") == "response.created":
        return _field(chunks[-1], "response")  # The last event holds the whole of it.
    if _field(chunks[0], "done") is False and all(
        _field(_field(chunk, "message"), "role") == "assistant" for chunk in chunks
    ):
        return _join_ollama(as_json(chunks))
    if len(chunks) > 1 and isinstance(_field(chunks[0], "candidates"), list):
        return _join_gemini(
            [fields_of(chunk) for chunk in as_json(chunks) if isinstance(chunk, dict)]
        )
    return None


def _field(chunk: Any, name: str) -> Any:
    return chunk.get(name) if isinstance(chunk, dict) else getattr(chunk, name, None)


def _is_openai_chunk(chunk: Any) -> bool:
    """Azure's first chunk has an empty "object", and a service that imitates it may have none."""
    if (kind := _field(chunk, "object")) is not None:
        return kind in ("chat.completion.chunk", "")
    choices = _field(chunk, "choices")
    if not isinstance(choices, list):
        return False
    if not choices:
        return isinstance(_field(chunk, "usage"), dict)
    return all(isinstance(_field(choice, "delta"), dict) for choice in choices)


def _has_ending(chunk: dict[str, Any]) -> bool:
    return any(choice.get("finish_reason") for choice in chunk.get("choices") or ())


def _join_anthropic(events: list[dict[str, Any]]) -> dict[str, Any]:
    message = events[0]["message"] | {"stop_reason": "incomplete"}
    blocks: dict[int, dict[str, Any]] = {}
    added: dict[int, dict[str, Any]] = {}
    for event in events:
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            delta = {key: value for key, value in event["delta"].items() if key != "type"}
            _extend(added.setdefault(event["index"], {}), delta)
        elif event["type"] == "message_delta":
            usage = fields_of(message.get("usage") or {}) | fields_of(event.get("usage") or {})
            message |= fields_of(event["delta"]) | {"usage": usage}
    for index, more in _join_pieces(added).items():
        if arguments := more.pop("partial_json", None):
            more["input"] = read_arguments(arguments)
        blocks[index] |= more
    return message | {"content": [*blocks.values()]}


def _join_langchain(chunks: Sequence[Any]) -> Any:
    from langchain_core.messages import AIMessageChunk

    first, *rest = (AIMessageChunk(**c.get("data", c)) if type(c) is dict else c for c in chunks)
    return first + rest


def _join_ollama(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    calls: list[Any] = []
    for chunk in chunks:
        calls += chunk["message"].pop("tool_calls", None) or ()
        _extend(message, chunk["message"])
    return chunks[-1] | {"message": _join_pieces(message) | {"tool_calls": calls}}


def _join_gemini(chunks: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Each chunk has the form of a whole response, but only the last has an ending."""
    listed = [chunk.get("candidates") for chunk in chunks]
    firsts = [each[0] for each in listed if each and isinstance(each, list)]
    if not firsts or not all(isinstance(first, dict) for first in firsts):
        return None
    firsts = [fields_of(first) for first in firsts]
    contents = [first["content"] for first in firsts if isinstance(first.get("content"), dict)]
    parts = [part for content in contents for part in content.get("parts") or ()]
    if not parts or "finish_reason" in firsts[0]:
        return None
    whole = {"finish_reason": "incomplete"} | {k: v for first in firsts for k, v in first.items()}
    return chunks[-1] | {"candidates": [whole | {"content": {"role": "model", "parts": parts}}]}


def _join_openai(chunks: Sequence[Any], if_no_reason: str) -> dict[str, Any]:
    message: dict[str, Any] = {}
    calls: dict[Any, dict[str, Any]] = {}
    reason, usage, model = None, None, None
    for chunk in as_json(chunks):
        usage, model = chunk.get("usage") or usage, chunk.get("model") or model
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            delta = choice.get("delta") or {}
            for call in delta.pop("tool_calls", None) or ():
                _extend(
                    calls.setdefault(call.pop("index", None) or _call_index(call, calls), {}), call
                )
            _extend(message, delta)
            reason = choice.get("finish_reason") or reason
    message = _join_pieces(message) | {
        "role": "assistant",
        "tool_calls": [*map(_join_pieces, calls.values())],
    }
    choice = {"message": message, "finish_reason": reason or if_no_reason}
    return {"object": "chat.completion", "model": model, "choices": [choice], "usage": usage}


def _call_index(call: dict[str, Any], calls: dict[Any, Any]) -> Any:
    """Return the index of a call that Gemini numbered 0, or not at all, and gave whole."""
    return len(calls) if call.get("id") and calls and calls[0].get("id") != call["id"] else 0


def _extend(so_far: dict[str, Any], delta: dict[str, Any]) -> None:
    """Add a chunk's delta to what has come so far."""
    for key, value in delta.items():
        if isinstance(value, dict):
            _extend(so_far.setdefault(key, {}), value)
        elif isinstance(value, str) and key not in ("role", "id", "type", "name"):
            so_far.setdefault(key, _Pieces()).append(value)
        elif value:
            so_far[key] = value


class _Pieces(list[str]):
    """Text that is joined once, at the end."""


def _join_pieces(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _join_pieces(item) for key, item in value.items()}
    return "".join(value) if isinstance(value, _Pieces) else value
