"""The parts of a message that are not text, such as images."""

from __future__ import annotations

from typing import Any

from workbench.records import Message


def media_in(message: Message) -> list[dict[str, Any]]:
    parts = content if isinstance(content := message.get("content"), list) else []
    return [part for part in parts if isinstance(part, dict) and "text" not in part]


def with_text(message: Message, text: str) -> Message:
    """The message in other words. Its media and tool calls stay."""
    text, media = text.strip(), media_in(message)
    return message | {"content": [{"type": "text", "text": text}, *media] if media else text}
