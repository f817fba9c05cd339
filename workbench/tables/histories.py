"""Placing a traced turn in its conversation, by the history that it was sent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from itertools import dropwhile, takewhile
from typing import NamedTuple

from workbench.messages.conversations import split_turns
from workbench.messages.states import INSTRUCTIONS, open_calls, since_the_user
from workbench.records import Message, Span, calls_in, dump_json, text_of


class Traced(NamedTuple):
    """A turn that a later one may go on from."""

    questions: list[str]
    """Those in its own history, and then its own."""
    reply: str
    number: int
    """Its place in the conversation, counting from 1."""
    spans: Callable[[], list[Span]]
    """Read only if a later history adds to this turn, which is rare."""


def questions_in(messages: list[Message]) -> list[str]:
    """Return the user's words, less any in that role that follow a turn's first reply."""
    return [
        text_of(message)
        for turn in split_turns(messages)
        for message in takewhile(lambda each: each["role"] != "assistant", turn)
        if message["role"] == "user"
    ]


def followed(asked: list[Message], traced: list[Traced]) -> Traced:
    """Return the turn that a history goes on from: the last, unless the thread was forked.

    A fork's history ends as an earlier turn's did. One that was trimmed still ends as the last's.
    """
    questions, turns = questions_in(asked), split_turns(asked) or [[]]
    reply = next((text_of(each) for each in reversed(asked) if each["role"] == "assistant"), "")
    answered = len(questions) - len(questions_in(turns[-1]))
    # Of the questions since the last reply, all but one may be of turns that gave none.
    for end in range(len(questions) - 1, max(answered, 1) - 1, -1):
        if found := [each for each in traced if each.questions[-end:] == questions[:end]]:
            # A question that was put twice is told apart by its reply.
            return max(
                found, key=lambda each: (end == answered and each.reply == reply, each.number)
            )
    return traced[-1]


def _wording(turn: Message) -> tuple[str, str]:
    return turn["role"], text_of(turn)


def _untraced(earlier: list[Message], known: list[Message], last: Traced) -> list[Message]:
    """Return what a history has after the `last` traced turn, as `update_state` may have added.

    Nothing, if it does not show where that turn is.
    """
    left, end = Counter(map(_wording, known)), 0
    for at, said in enumerate(map(_wording, earlier), 1):
        if left[said] > 0 and said[1] and said[0] in ("user", "assistant"):
            left[said] -= 1
            end = at
    if not 0 < end < len(earlier):
        return []
    own = [*map(_wording, split_turns(known)[-1])]
    if _wording(earlier[end - 1]) not in own:
        return []
    has_replied = earlier[end - 1]["role"] == "assistant" and own[-1] == _wording(earlier[end - 1])
    seen = dump_json(last.spans())

    def is_of_that_turn(turn: Message) -> bool:
        """Its state may hold more than it returned, such as a draft or a critic's words."""
        marks = [text_of(turn), *(call.get("id") for call in calls_in([turn]))]
        was_seen = all(dump_json(mark) in seen for mark in marks if mark)
        if turn["role"] == "user":
            return was_seen and _wording(turn) not in left
        return was_seen or not has_replied or _wording(turn) in own

    rest = dropwhile(is_of_that_turn, earlier[end:])
    return [turn for turn in rest if turn["role"] not in INSTRUCTIONS]


def news_in(asked: list[Message], known: list[Message], last: Traced) -> list[Message]:
    """Return what a later turn's history adds to the messages so far, which it repeats."""
    roles = [turn["role"] for turn in asked]
    new = len(roles) - roles[::-1].index("assistant") if "assistant" in roles else 0
    untraced = _untraced(asked[:new], known, last) if new else []
    known = known + untraced if untraced else known
    answered = {turn.get("tool_call_id") for turn in since_the_user(known)} - {None}
    answered -= {call.get("id") for call in open_calls(known)}
    news = [
        turn
        for turn in asked[new:]
        if turn["role"] not in INSTRUCTIONS and turn.get("tool_call_id") not in answered
    ]
    # What followed the last reply, such as a worker's report, is already known. The question isn't.
    since = takewhile(lambda m: m["role"] != "assistant" or m.get("tool_calls"), reversed(known))
    for text in [text_of(turn) for turn in since if turn["role"] == "user"][::-1]:
        if len(news) > 1 and (news[0]["role"], text_of(news[0])) == ("user", text):
            del news[0]
    return untraced + news
