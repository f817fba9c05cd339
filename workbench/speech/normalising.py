"""A transcript without what can't be heard: case, punctuation, Unicode form and the like."""

from __future__ import annotations

import regex

from workbench.evaluators.checks.words import plain_text
from workbench.speech import numbers
from workbench.speech.languages import language_code

MOST_REMEMBERED = 100_000

# Vowel signs are marks, and belong to their word. A figure keeps its point or ending.
_TOKEN = regex.compile(
    r"[0-9]+(?:st|nd|rd|th|s)\b|[0-9]+(?:\.[0-9]+)?|\p{L}[\p{L}\p{M}]*|\p{N}+|[%₹$€]"
)
_GROUPING = regex.compile(r"(?<=[0-9]),(?=[0-9]{2})")


class _Forms(dict[str, str]):
    """The normal form of each piece between spaces. Most pieces recur, so each is done once."""

    def __init__(self, hindi: bool) -> None:
        self.hindi = hindi

    def __missing__(self, piece: str) -> str:
        if len(self) > MOST_REMEMBERED:
            self.clear()
        words = _TOKEN.findall(_GROUPING.sub("", plain_text(piece)))
        marked = [numbers.MARK * numbers.is_part_of_number(w, self.hindi) + w for w in words]
        self[piece] = form = " ".join(marked)
        return form


_FORMS = {hindi: _Forms(hindi).__getitem__ for hindi in (False, True)}


def normalise(text: str, language: str | None = None) -> str:
    """The text as error rates see it. With `language="hi"`, "paanch sau" is a number too."""
    form = _FORMS[language is not None and language_code(language) == "hi"]
    marked = " ".join(filter(None, map(form, text.split())))
    return numbers.in_figures(marked) if numbers.MARK in marked else marked
