"""Conversations and values as a judge sees them: fenced, so that they can't pass for orders."""

from __future__ import annotations

import json
import re
from typing import Any

from workbench.conversations import NOTES, in_turns
from workbench.records import Case, Message, as_record, text_of, tool_calls_of

_TAGS = (
    "conversation|turn|interrupted|reply|criterion|system|developer|user|assistant|tool|tool_call|"
    "input|output|messages|transcript|tool_calls|data|context"
)
_OUR_TAG = re.compile(rf"<(?=\s*/?\s*(?:{_TAGS})\b)", re.I)


def defused(text: str) -> str:
    """Text in which nothing can open or close one of our fences."""
    return _OUR_TAG.sub("&lt;", text) if "<" in text else text


def turns(messages: list[Message]) -> str:
    return "\n".join(f"<{m['role']}>{contents(m)}</{m['role']}>" for m in messages)


def numbered_turns(messages: list[Message]) -> str:
    """A whole conversation, in which a judge can name a turn."""
    shown = []
    for number, turn in enumerate(in_turns(messages), 1):
        cut = any((message.get(NOTES) or {}).get("unsaid") for message in turn)
        note = "\n<interrupted>The user cut the assistant off here.</interrupted>" * cut
        shown.append(f'<turn number="{number}">\n{turns(turn)}{note}\n</turn>')
    return "\n".join(shown)


def contents(message: Message) -> str:
    calls = (
        f"<tool_call>{defused(call['name'] + ' ' + _plain(call['args']))}</tool_call>"
        for call in tool_calls_of(message)
    )
    return "\n".join(filter(None, [defused(text_of(message)), *calls]))


def as_text(name: str, value: Any) -> str:
    return turns(value) if name in ("messages", "transcript") else defused(_plain(value))


def _plain(value: Any) -> str:
    if isinstance(value, str):
        return value
    value = as_record(value) if isinstance(value, Case) else value
    return json.dumps(value, ensure_ascii=False, default=str)
