"""A text as it sounds: its words with no case or punctuation, and its numbers in figures."""

from __future__ import annotations

from collections.abc import Iterator

import regex

from workbench.text import spoken_numbers as numbers
from workbench.text.indian_numbers import SHARES_SCRIPT, may_open_number, with_figures
from workbench.text.orthography import in_one_spelling
from workbench.text.words import GROUPING, plain_text

MAX_REMEMBERED = 100_000

# Vowel signs are marks, and belong to their word. A figure keeps its point, slash or ending.
_TOKEN = regex.compile(
    r"([0-9]+(?:st|nd|rd|th|s)\b|[0-9]+(?:(?:/[0-9]+)+|\.[0-9]+)?|\p{L}[\p{L}\p{M}]*|\p{N}+"
    r"|[%\p{Sc}])"
)
_BARE_POINT = regex.compile(r"(?<![\p{L}\p{M}\p{N}.])(?=\.[0-9])")
_MINUS = regex.compile(r"(?<![\p{L}\p{M}\p{N}%./-])[-−–](?=\p{Sc}?[0-9])")
_NUMBER_WORD = "\1"
"""Put after a piece that `with_figures` may rewrite, so that other texts need not go through it."""
_DASHES = frozenset("-‐‑–−")


class _Forms(dict[str, str]):
    """The normal form of each piece between spaces. Most pieces recur, so each is done once."""

    def __init__(self, language: str | None) -> None:
        self.language, self.hindi = language, language == "hi"

    def __missing__(self, piece: str) -> str:
        if len(self) > MAX_REMEMBERED:
            self.clear()
        text = plain_text(in_one_spelling(piece, self.language))
        if not text.isalpha():
            text = _MINUS.sub(" minus ", _BARE_POINT.sub("0", GROUPING.sub("", text)))
        parts = _TOKEN.split(text)
        form = " ".join(self._marked(parts))
        if any(may_open_number(word, self.language) for word in parts[1::2]):
            form += _NUMBER_WORD
        self[piece] = form
        return form

    def _marked(self, parts: list[str]) -> Iterator[str]:
        """Yield the words, marking those of numbers, and any punctuation that parts two numbers.

        `parts` alternates between gaps and words, as `regex.split` gives them.
        """
        words = ["", *(map(numbers.usual_spelling, parts[1::2]) if self.hindi else parts[1::2]), ""]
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


_FORMS = {language: _Forms(language).__getitem__ for language in (None, "hi", "ar", *SHARES_SCRIPT)}


def as_spoken(text: str, language: str | None = None) -> str:
    """Return its words, with one space between them. `language` is a code, such as "hi"."""
    form = _FORMS.get(language, _FORMS[None])
    marked = " ".join(filter(None, map(form, text.split())))
    if _NUMBER_WORD in marked:
        pieces = with_figures(text, language).split()
        marked = " ".join(filter(None, map(form, pieces))).replace(_NUMBER_WORD, "")
    return numbers.in_figures(marked) if numbers.MARK in marked else marked
