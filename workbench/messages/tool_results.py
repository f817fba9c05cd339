"""What a tool returned, as a recorder saw it."""

from __future__ import annotations

import re
from typing import Any

from workbench.messages.tool_calls import is_marked_failed
from workbench.messages.values import first_of

_COMMAND = re.compile(r'\[?(?:Command\(|\{"(?:graph|update|goto|lc)":)')


def tool_result(returned: Any) -> tuple[Any, bool]:
    """Return what a tool gave, out of LangChain's message or `Command`, and whether it failed."""
    match returned:
        case {"update": {"messages": list(messages)}}:
            fields = next(filter(None, map(_message_fields, reversed(messages))), None)
        case _:
            fields = _message_fields(returned)
    return (fields.get("content", ""), is_marked_failed(fields)) if fields else (returned, False)


def is_result(text: str | None) -> bool:
    """Whether a span's output is a tool's result, and no `Command` that `tool_result` left shut."""
    return text is not None and not _COMMAND.match(text)


def _message_fields(value: Any) -> dict[str, Any] | None:
    if type(value) is dict and ("lc" in value or first_of(value, "type", "role") == "tool"):
        fields = value.get("kwargs") or value.get("data") or value
        if isinstance(fields, dict) and "tool_call_id" in fields:
            return fields
    return None
