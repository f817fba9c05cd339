"""Conversations and values as a judge sees them: inside tags, which their text can't close."""

from __future__ import annotations

import re
from typing import Any

from workbench.messages import media_of
from workbench.messages.conversations import NOTES, split_turns
from workbench.messages.speakers import speaker_of
from workbench.records import (
    Case,
    Message,
    Output,
    as_record,
    digest,
    text_of,
    text_or_json,
    tool_calls_of,
)

_TAGS = (
    "conversation|turn|interrupted|reply|criterion|system|developer|user|assistant|tool|tool_call|"
    "agent|input|output|messages|transcript|tool_calls|data|context"
)
_OUR_TAG = re.compile(rf"<(?=\s*+/?\s*+(?:{_TAGS})\b)", re.I)


def escape_tags(text: str) -> str:
    """Return text with our own tags escaped, so that it can't open or close one."""
    return _OUR_TAG.sub("&lt;", text) if "<" in text else text


def turns(messages: list[Message]) -> str:
    return "\n".join(f"<{speaker_of(m)}>{_contents(m)}</{speaker_of(m)}>" for m in messages)


def conversation(messages: list[Message]) -> str:
    return f"<conversation>\n{turns(messages)}\n</conversation>"


def reply(messages: list[Message]) -> str:
    """Roles are shown only if the agent took several steps."""
    return turns(messages) if len(messages) > 1 else _contents(messages[0])


def one_reply(case: Case, output: Output, placeholders: list[str]) -> str:
    """A reply after its case's conversation. `placeholders` are the words for its files."""
    said = "\n".join(filter(None, [reply(output.turns()), *dict.fromkeys(placeholders)]))
    shown = f"<reply>\n{said}\n</reply>" if said.strip() else "The reply is empty."
    if output.finish_reason == "refused":
        shown += "\nThe assistant refused the request."
    return f"{conversation(case.messages)}\n\n{shown}" if case.messages else shown


def whole_conversation(case: Case, output: Output) -> str:
    """The output's turns are numbered, so that a judge can name one."""
    said = turns(case.messages), _numbered_turns(output.turns())
    return "\n".join(filter(None, ["<conversation>", *said, "</conversation>"]))


def _numbered_turns(messages: list[Message]) -> str:
    shown = []
    for number, turn in enumerate(split_turns(messages), 1):
        cut = any((message.get(NOTES) or {}).get("unsaid") for message in turn)
        note = "\n<interrupted>The user cut the assistant off here.</interrupted>" if cut else ""
        shown.append(f'<turn number="{number}">\n{turns(turn)}{note}\n</turn>')
    return "\n".join(shown)


def _contents(message: Message) -> str:
    calls = (
        f"<tool_call>{escape_tags(call['name'] + ' ' + _plain(call['args']))}</tool_call>"
        for call in tool_calls_of(message)
    )
    media = (f"({name_of(part)}: attached below)" for part in media_of([message]))
    return "\n".join(filter(None, [escape_tags(text_of(message)), *media, *calls]))


def name_of(media: dict[str, Any]) -> str:
    """What an image, a recording or a file is called, in its place and where it is attached."""
    return f"{media['type'].removeprefix('input_').removesuffix('_url')} {digest(media)[:6]}"


def as_text(name: str, value: Any) -> str:
    return turns(value) if name in ("messages", "transcript") else escape_tags(_plain(value))


def _plain(value: Any) -> str:
    return text_or_json(as_record(value) if isinstance(value, Case) else value)
