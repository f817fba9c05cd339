"""Free notes. A note is a label on one fixed question: a pass is "fine", and a fail has the note.

So notes have all that labels have: queues, tasks, links, packets, undo, files and merging.
"""

from __future__ import annotations

from collections import Counter

import regex

from workbench.errors import InputError
from workbench.evaluators.question import Question
from workbench.records import Case, Output, calls_in, text_of, text_or_json
from workbench.text.words import single_spaced

NOTE = Question("(notes)", "Did anything go wrong? Say what in your own words, one fault a line.")

_FINE = regex.compile(r"(?i)(fine|ok|okay|good|all good|ठीक|ठीक है|theek hai)[.!।]?")
_FAILED = regex.compile(
    r"""(?i)\W*(error|exception|traceback)\b|\w+(Error|Exception):|\{.*?["']error["']: *["'{t]"""
    r"""|\{.*?["']status["']: *["'](error|failed)"""
)
_GIVES_UP = regex.compile(
    r"(?i)\b(forget it|never ?mind|i give up|leave it|don.?t bother|(real|actual) person"
    r"|(talk|speak) (to|with) (a |an |the |your )?(human|person|agent|manager|someone)"
    r"|rehne do|chh?odo|chh?od do|रहने (दो|दीजिए)|छोड़ो|छोड़ दो|छोड़िए|इंसान से)\b"
)
_COMPLAINS = regex.compile(
    r"(?i)\b(useless|ridiculous|terrible|frustrat\w+|not helping|unhelpful|waste of|that.?s wrong"
    r"|not what i (asked|said|meant)|i (already|just) (told|said|gave)|(second|third) time"
    r"|you.?re not listening|beka+r|bakwa+s|galat hai|बेकार|बकवास|ग़?लत है|पहले ही बता\w*)\b"
)
_FEEDBACK = regex.compile(r"(?i)feedback|thumb")
_NEGATIVE = regex.compile(r"(?i)(thumbs?.?)?down|negative|bad|false|(0|-1)(\.0)?|👎")
_REPEAT_WORDS = 3
"""A shorter message, such as "yes", may well come twice."""


def is_note(question: Question) -> bool:
    return question.name == NOTE.name


def as_answer(passed: object, text: str) -> tuple[bool, str]:
    """Return the label and the reason for a note. One that only says "fine" is that."""
    if not (passed or text):
        raise InputError('The note is empty. Say what went wrong, or mark it as "fine".')
    return (True, "") if not text or _FINE.fullmatch(text) else (False, text)


def signs_of_trouble(case: Case, output: Output) -> list[str]:
    """Return why a conversation looks wrong. No verdict has a say, so its reader stays blind."""
    turns = case.messages + output.turns()
    user, agent, tools = (
        [single_spaced(text_of(turn)) for turn in turns if turn["role"] == role]
        for role in ("user", "assistant", "tool")
    )
    calls = Counter((call["name"], text_or_json(call["args"])) for call in calls_in(turns))
    feedback = (value for name, value in case.fields.items() if _FEEDBACK.search(name))
    signs = {
        "a step failed": any(_FAILED.match(result[:500]) for result in tools)
        or any(span["error"] for span in output.spans or ()),
        "the agent refused": output.finish_reason == "refused",
        "the reply is empty": not (any(agent[-1:]) or output.tool_calls or output.files),
        "the agent repeats itself": _repeats(agent),
        "a tool call is repeated": max(calls.values(), default=0) > 1,
        "the user has to repeat": _repeats(user),
        "the user gives up": any(map(_GIVES_UP.search, user)),
        "the user complains": any(map(_COMPLAINS.search, user))
        or any(_NEGATIVE.fullmatch(str(value)) for value in feedback),
    }
    return [sign for sign, found in signs.items() if found]


def _repeats(messages: list[str]) -> bool:
    long = [
        text.casefold().rstrip(".?!।") for text in messages if text.count(" ") + 1 >= _REPEAT_WORDS
    ]
    return len(long) > len({*long})
