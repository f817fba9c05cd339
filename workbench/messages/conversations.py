"""Whole conversations: their turns, their endings, and how a verdict names a turn."""

from __future__ import annotations

import re
from typing import Any

from workbench.messages.outputs import from_turns
from workbench.messages.speakers import speaker_of
from workbench.records import Case, Message, Output, calls_in, text_of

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
HUNG_UP_WITH, USER_STATUS = "hang_up", "user_status"
"""Notes on the reply that hung up: the tool's name, and what the user then thought."""
UNLISTED_CALLS = "unlisted_calls"
"""The note on a reply of the calls that its turn's spans show, and its messages leave out."""
NO_REPLY = "no_reply"
"""The note that closes a traced turn which gave no reply, or gave one only when it was resumed
after an `error` or damage. Those are noted too."""
FOLLOWS = "follows"
"""The note on a turn that forked its thread: the number of the turn that it went on from."""
SIMULATED_TURN = "simulated_turn"
"""The field of a case that is put to an agent just as a turn of a simulation is."""
UNFINISHED = "conversation so far"
"""The span of a failed row whose input is what had been said until then."""

_NAMED_TURN = re.compile(r"^Turn (\d{1,6}): ")


def split_turns(messages: list[Message]) -> list[list[Message]]:
    """Split messages into turns: what the user said, and all that the agent then did."""
    turns: list[list[Message]] = []
    answered = True
    for message in messages:
        if not turns or (answered and speaker_of(message) == "user"):
            turns.append([])
            answered = False
        turns[-1].append(message)
        answered |= is_answered([message])
    return turns


def turns_before(number: int, turns: list[list[Message]]) -> list[list[Message]]:
    """Return the turns that led to this one, without those that a fork left behind."""
    led = []
    while number > 1:
        follows = noted(FOLLOWS, turns[number - 1])
        number = int(follows) if follows in range(1, number) else number - 1
        led.append(turns[number - 1])
    return led[::-1]


def is_answered(turn: list[Message]) -> bool:
    """Whether the agent took this turn, even if nothing came of it."""
    return any(m["role"] == "assistant" or NO_REPLY in (m.get(NOTES) or ()) for m in turn)


def said_by(role: str, messages: list[Message]) -> str:
    """Return all the text of one role's messages."""
    return "\n".join(filter(None, (text_of(m) for m in messages if speaker_of(m) == role)))


def noted(name: str, messages: list[Message]) -> Any:
    """Return the first note of this name on any of the messages, or None."""
    return next((m[NOTES][name] for m in messages if name in (m.get(NOTES) or ())), None)


def hang_up_tool(case: Case, output: Output) -> str | None:
    """Return the tool that ends this conversation, or None where there is none to end."""
    if output.ended:
        return noted(HUNG_UP_WITH, output.messages) or HANG_UP
    return case.fields.get(HUNG_UP_WITH, HANG_UP) if case.fields.get(SIMULATED_TURN) else None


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
