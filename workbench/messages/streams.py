"""The chunks of a streamed reply, put together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.messages.values import as_json, fields_of


def from_stream(chunks: Sequence[Any]) -> Any:
    """Return one message or response if these are the chunks of one stream, or else None."""
    if not chunks or isinstance(chunks[0], str):
        return None
    if all(_field(chunk, "type") == "AIMessageChunk" for chunk in chunks):
        return _join_langchain(chunks)
    # Azure's first chunk has an empty "object".
    if all(_field(chunk, "object") in ("chat.completion.chunk", "") for chunk in chunks):
        return _join_openai(chunks)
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


def _join_openai(chunks: Sequence[Any]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    calls: dict[Any, dict[str, Any]] = {}
    reason, usage = None, None
    for chunk in as_json(chunks):
        usage = chunk.get("usage") or usage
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
    choice = {"message": message, "finish_reason": reason or "incomplete"}
    return {"object": "chat.completion", "choices": [choice], "usage": usage}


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
