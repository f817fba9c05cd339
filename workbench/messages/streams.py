"""The chunks of a streamed reply, put together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.messages.values import as_json


def from_stream(chunks: Sequence[Any]) -> Any:
    """One message or response, if these are all LangChain's chunks or OpenAI's. Otherwise None."""
    if not chunks:
        return None
    if all(getattr(chunk, "type", None) == "AIMessageChunk" for chunk in chunks):
        return chunks[0] + list(chunks[1:])
    if not all(_object(chunk) in ("chat.completion.chunk", "") for chunk in chunks):
        return None  # Azure's first chunk has an empty "object".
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
                _extend(calls.setdefault(call.pop("index", None) or _place(call, calls), {}), call)
            _extend(message, delta)
            reason = choice.get("finish_reason") or reason
    message = _whole(message) | {"role": "assistant", "tool_calls": [*map(_whole, calls.values())]}
    choice = {"message": message, "finish_reason": reason or "incomplete"}
    return {"object": "chat.completion", "choices": [choice], "usage": usage}


def _object(chunk: Any) -> Any:
    return chunk.get("object") if isinstance(chunk, dict) else getattr(chunk, "object", None)


def _place(call: dict[str, Any], calls: dict[Any, Any]) -> Any:
    """Gemini numbers every call 0, or not at all, and gives each whole."""
    return len(calls) if call.get("id") and calls and calls[0].get("id") != call["id"] else 0


def _extend(so_far: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _extend(so_far.setdefault(key, {}), value)
        elif isinstance(value, str) and key not in ("role", "id", "type", "name"):
            so_far.setdefault(key, _Pieces()).append(value)
        elif value:
            so_far[key] = value


class _Pieces(list[str]):
    """Text that is joined once, at the end."""


def _whole(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    return "".join(value) if isinstance(value, _Pieces) else value
