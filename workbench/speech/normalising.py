"""A transcript without what can't be heard: case, punctuation, Unicode form and the like."""

from __future__ import annotations

from collections.abc import Iterator

import regex

from workbench.speech import numbers
from workbench.speech.languages import language_code
from workbench.text.words import GROUPING, plain_text

MAX_REMEMBERED = 100_000

# Vowel signs are marks, and belong to their word. A figure keeps its point, slash or ending.
_TOKEN = regex.compile(
    r"([0-9]+(?:st|nd|rd|th|s)\b|[0-9]+(?:(?:/[0-9]+)+|\.[0-9]+)?|\p{L}[\p{L}\p{M}]*|\p{N}+|[%₹$€])"
)
_BARE_POINT = regex.compile(r"(?<![\p{L}\p{M}\p{N}.])(?=\.[0-9])")
_MINUS = regex.compile(r"(?<![\p{L}\p{M}\p{N}%./-])[-−–](?=[₹$€]?[0-9])")
_DASHES = frozenset("-‐‑–−")


class _Forms(dict[str, str]):
    """The normal form of each piece between spaces. Most pieces recur, so each is done once."""

    def __init__(self, hindi: bool) -> None:
        self.hindi = hindi

    def __missing__(self, piece: str) -> str:
        if len(self) > MAX_REMEMBERED:
            self.clear()
        text = plain_text(piece)
        if not text.isalpha():
            text = _MINUS.sub(" minus ", _BARE_POINT.sub("0", GROUPING.sub("", text)))
        self[piece] = form = " ".join(self._marked(_TOKEN.split(text)))
        return form

    def _marked(self, parts: list[str]) -> Iterator[str]:
        """Yield the words, marking those of numbers, and any punctuation that parts two numbers.

        `parts` alternates between gaps and words, as `regex.split` gives them.
        """
        words = ["", *parts[1::2], ""]
        is_number = [bool(w) and numbers.is_part_of_number(w, self.hindi) for w in words]
        for at, gap in enumerate(parts[::2]):
            before, after = words[at], words[at + 1]
            beside_number = is_number[at] or is_number[at + 1] or not (before or after)
            if gap and beside_number and (pause := _pause(before, gap.strip(), after)):
                yield numbers.MARK + pause
            if after:
                yield numbers.MARK + after if is_number[at + 1] else after


def _pause(before: str, gap: str, after: str) -> str:
    """Return what stands for the punctuation between two words, or "" if it is no pause."""
    if not gap or (before in numbers.CURRENCIES and gap != ","):
        return ""
    if gap in _DASHES:  # It is no pause in "twenty-one" or "5-rupee".
        return "" if before[-1:].isalpha() or after[:1].isalpha() else "-"
    if gap == ",":
        return ","
    return "-" if gap in "()" else numbers.STOP


_FORMS = {hindi: _Forms(hindi).__getitem__ for hindi in (False, True)}


def normalise(text: str, language: str | None = None) -> str:
    """Return a text as error rates compare it: no case or punctuation, and numbers in figures.

    Args:
        text: A transcript or a reference.
        language: Its language. With "hi", romanised Hindi such as "paanch sau" is a number too.

    Returns:
        The normalised words, with one space between them.

    Example:
        >>> wb.speech.normalise("It costs five hundred rupees.")
        'it costs 500 ₹'
    """
    form = _FORMS[language is not None and language_code(language) == "hi"]
    marked = " ".join(filter(None, map(form, text.split())))
    if numbers.MARK in marked:
        marked = numbers.in_figures(marked)
    return numbers.with_rupee_sign(marked)
