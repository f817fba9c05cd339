"""Finds the verdict that a grader's text states as its own, past any quote or draft."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.models.structured import SECOND_THOUGHTS
from workbench.text.verdicts import VERDICT_WORDS

Answer = bool | str
"""A pass or a fail, or else "n/a" or a number as it was written."""

_MARKS = r"[*_\"'`]{0,6}"
_LABEL = r"(?:decision|verdict|answer|result|grade|score|rating)"
_ANSWER = rf"(n/a|{'|'.join(VERDICT_WORDS)}|-?\d+(?:\.\d+)?)"
_THEN_ENDS = rf"{_MARKS}(?:[ \t]*$|[.!,;:](?:\s|$)|\s[-–—(]|\s(?:because|since)\b)"
_LABELLED = re.compile(
    rf"(?:^|(?<=[.!] ))(?:[^\w\n]|_){{0,12}}(?:final )?{_LABEL}{_MARKS} ?[:=]"
    rf"[\s*_\"'`]{{0,12}}{_ANSWER}{_THEN_ENDS}",
    re.I | re.M,
)
_OWN_LINE = re.compile(rf"^[ \t*_]{{0,12}}({'|'.join(VERDICT_WORDS)})[ \t*_.!]*$", re.I | re.M)
_OPENING = re.compile(rf"{_MARKS}(n/a|y|n|pass|passed|fail|failed){_THEN_ENDS}", re.I)
# These words open any sentence: "No, I can't help", "Yes, let me check". So the rest of the reply
# must be about what was judged, and go one way.
_CONVERSATIONAL = re.compile(
    rf"{_MARKS}(yes|no|true|false|correct|incorrect){_THEN_ENDS}\s*(?:it|the|this|that)\b", re.I
)
_TURNS = re.compile(r"\b(?:but|however|although|though|yet)\b", re.I)
_IN_PASSING = re.compile(rf"\b(?:decision|verdict)(?: is|:)[\s*_]{{1,6}}{_ANSWER}\b(?!/)", re.I)
_ASKS_FOR_A_LABEL = re.compile(rf"\b{_LABEL}: ?[\"'<\[(]?{_ANSWER}\b", re.I)
_BLOCK_QUOTE = re.compile(r"^[ \t]*>.*", re.M)
_ENCLOSED = re.compile(
    r"```.*?```|\"\"\".*?\"\"\"|(?<!\w)\"[^\"]*\"|“[^“”]*”|<(\w{1,20})>[^<]*</\1>", re.S
)
_NEIGHBOURS = 12
"""The characters beside a verdict that show it to be copied from the judged text."""


class GraderInput(NamedTuple):
    """What a grader was shown, as far as we know."""

    judged: str = ""
    prompt: str = ""


def find_verdict(text: str, shown: GraderInput) -> Answer:
    """Raises `ValueError`, with the end of a sentence, unless there is exactly one."""
    text = _without_quotes(text.replace("\r\n", "\n")).strip()
    planted = {_answer(each) for each in _statements(shown.judged)}
    judged = _squeezed(shown.judged) if planted else ""
    stated = [
        each
        for each in _statements(text)
        if _answer(each) not in planted or not _is_copied(each, judged)
    ]
    if not _ASKS_FOR_A_LABEL.search(shown.prompt) and not _TURNS.search(text):
        stated += filter(None, [_CONVERSATIONAL.match(text)])
    stated += filter(None, [_OPENING.match(text)])
    if not stated:
        raise ValueError("is not plainly a verdict of its own")
    in_passing = {*map(_answer, _IN_PASSING.finditer(text))} - planted
    if len({*map(_answer, stated)} | in_passing) > 1:
        raise ValueError("holds verdicts that differ")
    if SECOND_THOUGHTS.search(text, max(each.end() for each in stated) - 1):
        raise ValueError("has second thoughts after its verdict")
    return _answer(stated[0])


def _statements(text: str) -> Iterator[re.Match[str]]:
    yield from _LABELLED.finditer(text)
    yield from _OWN_LINE.finditer(text)


def _answer(statement: re.Match[str]) -> Answer:
    return VERDICT_WORDS.get(statement[1].lower(), statement[1].lower())


def _without_quotes(text: str) -> str:
    """A grader may put its own verdict, or its whole reply, in marks too. Those are kept."""

    def unless_own(span: re.Match[str]) -> str:
        inner = span[0].removeprefix("```text").strip('`"“” \n')
        is_verdict = inner.lower() in VERDICT_WORDS or inner.isdigit() or _LABELLED.fullmatch(inner)
        return inner if is_verdict or span[0] == text else "[quote]"

    return _ENCLOSED.sub(unless_own, _BLOCK_QUOTE.sub("[quote]", text))


def _is_copied(statement: re.Match[str], judged: str) -> bool:
    """Of a verdict that the judged text states too. A grader's own opens or closes its reply."""
    text, (start, end) = statement.string, statement.span()
    before, after = text[max(start - 200, 0) : start].strip(), text[end : end + 200].strip()
    if before.endswith(":") or (before and after and not _is_explained(after)):
        return True
    beside = before.rpartition("\n")[2], after.partition("\n")[0]
    said, before, after = map(_squeezed, (statement[0], *beside))
    return bool(
        (before and before[-_NEIGHBOURS:] + said in judged)
        or (after and said + after[:_NEIGHBOURS] in judged)
    )


def _is_explained(after: str) -> bool:
    return bool(re.match(r"\W*(?:explanation|reason|reasoning|rationale)\W*:", after, re.I))


def _squeezed(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()
