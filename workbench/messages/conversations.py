"""Whole conversations: their turns, their endings, and how a verdict names a turn."""

from __future__ import annotations

import re

from workbench.messages.outputs import from_turns
from workbench.records import Message, Output, calls_in, text_of

ENDINGS = {
    "goal_met": "the user thought that the goal was met",
    "gave_up": "the user gave up",
    "hung_up": "the agent hung up",
    "no_reply": "the agent said nothing",
    "max_turns": "it reached the limit on turns",
    "unknown": "the record does not say how",
}
HANG_UP = "end_call"
GREETING = "Hello"
"""What an agent is sent where the user has said nothing, since it must be sent something."""
NOTES = "notes"
"""The key of a message that holds what was measured about it. No agent is sent it."""

_NAMED_TURN = re.compile(r"^Turn (\d{1,6}): ")


def split_turns(messages: list[Message]) -> list[list[Message]]:
    """Split messages into turns: what the user said, and all that the agent then did."""
    turns: list[list[Message]] = []
    answered = True
    for message in messages:
        if not turns or (answered and message["role"] == "user"):
            turns.append([])
            answered = False
        turns[-1].append(message)
        answered |= message["role"] == "assistant"
    return turns


def is_answered(turn: list[Message]) -> bool:
    return any(message["role"] == "assistant" for message in turn)


def said_by(role: str, messages: list[Message]) -> str:
    """Return all the text of one role's messages."""
    return "\n".join(filter(None, (text_of(m) for m in messages if m["role"] == role)))


def as_conversation(messages: list[Message], ended: str) -> Output:
    """Return a conversation as an output whose text is all that the agent said, for checks."""
    output = Output(said_by("assistant", messages), calls_in(messages), None, messages, ended=ended)
    if is_answered(messages):
        output.finish_reason = from_turns(messages).finish_reason
    return output


def messages_as_heard(messages: list[Message]) -> list[Message]:
    """Return the messages with no notes, and with the user's words as they were heard."""
    plain = []
    for message in messages:
        notes = message.get(NOTES) or {}
        plain.append({key: value for key, value in message.items() if key != NOTES})
        if message["role"] == "user" and "heard" in notes:
            plain[-1]["content"] = notes["heard"]
    return plain


def with_turn_prefix(turn: int | None, reason: str) -> str:
    """Return the reason with the prefix "Turn N: " in place of any that it had."""
    reason = _NAMED_TURN.sub("", reason, 1)
    return reason if turn is None else f"Turn {turn}: {reason}"


def turn_in_reason(reason: str | None) -> int | None:
    """Return the N of a reason that opens with "Turn N: "."""
    found = _NAMED_TURN.match(reason or "")
    return int(found[1]) if found else None
