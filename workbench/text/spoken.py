"""A text as it sounds: its words with no case or punctuation, and its numbers in figures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

import regex

from workbench.text import spoken_numbers as numbers
from workbench.text.indian_numbers import (
    SHARES_SCRIPT,
    language_of_number,
    may_open_number,
    with_figures,
)
from workbench.text.initials import HALF_OF_DAY
from workbench.text.number_words import ENGLISH, HINDI, HINDI_CARDINALS, HINDI_FRACTIONS
from workbench.text.orthography import in_one_spelling
from workbench.text.short_forms import WRITTEN_SHORT
from workbench.text.words import (
    GROUPING,
    plain_text,
    reads_as_hindi,
    reads_as_romanised_hindi,
    word_set,
    words_of,
)

MAX_REMEMBERED = 100_000

# Vowel signs are marks, and belong to their word. A figure keeps its point, slash or ending.
_TOKEN = regex.compile(
    r"([0-9]+(?:st|nd|rd|th|s)\b|[0-9]+(?:(?:/[0-9]+)+|\.[0-9]+)?|\p{L}[\p{L}\p{M}]*|\p{N}+"
    r"|[%\p{Sc}])"
)
_ONE_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+")
_MAY_BE_WRITTEN = regex.compile(r"[0-9]|\.m")
_BARE_POINT = regex.compile(r"(?<![\p{L}\p{M}\p{N}.])(?=\.[0-9])")
_MINUS = regex.compile(r"(?<![\p{L}\p{M}\p{N}%./-])[-−–](?=\p{Sc}?[0-9])")
_DATE = regex.compile(
    r"(?<![0-9/.])([0-9]{1,2})([/.])([0-9]{1,2})\2((?:19|20)[0-9]{2}|(?<=/)[0-9]{2})(?![/.]?[0-9])"
)
_HOUR = regex.compile(
    r"(?<![0-9:])(?:0(?=[0-9]:[0-5][0-9]))?([0-9]{1,2})(?::00|(:[0-5][0-9]))(?![0-9:])"
)
"""Neither the first zero of 09:30 nor the last two of 9:00 are said."""
_LANGUAGES = dict.fromkeys([*ENGLISH, "hundred", "thousand"], "en")
_LANGUAGES |= dict.fromkeys([*HINDI_CARDINALS, *HINDI_FRACTIONS, "सौ", "sau", "हज़ार", "हजार"], "hi")
_LANGUAGES |= dict.fromkeys(["zero", "ज़ीरो", "जीरो"], "en")
_ONLY_HINDI = {word for word in HINDI if len(word) > 4} | word_set("saal sau hazaar hazar umar")
_NUMBER_WORD = "\1"
"""Put after a piece that `with_figures` may rewrite, so that other texts need not go through it."""
_SHORT_FORM = "\2"
"""Put after a piece that may be read out in other words than its own."""
_MAY_BE_SHORT = regex.compile(r"[@&#°_*]|\w[./]\p{L}|[0-9](?:[:./][0-9]|-?\p{L})|^[b-hj-z]\W*$")
_DASHES = frozenset("-‐‑–−")


class _Forms(dict[str, str]):
    """The normal form of each piece between spaces. Most pieces recur, so each is done once."""

    def __init__(self, language: str | None) -> None:
        self.language, self.hindi = language, language == "hi"

    def __missing__(self, piece: str) -> str:
        if len(self) > MAX_REMEMBERED:
            self.clear()
        text = numbers.with_ordinals_apart(plain_text(in_one_spelling(piece, self.language)))
        if _ONE_WORD.fullmatch(text):  # Most are, and need none of the steps below.
            word = numbers.usual_spelling(text) if self.hindi else text
            is_number = numbers.is_part_of_number(word, self.hindi)
            if not (is_number or text in WRITTEN_SHORT or may_open_number(word, self.language)):
                self[piece] = word
                return word
        is_short = _is_short(text)
        if _MAY_BE_WRITTEN.search(text):
            text = _HOUR.sub(r"\1\2", HALF_OF_DAY.sub(r"\1m", text))
            text = _DATE.sub(r"\1-\3-\4", text)
            text = _MINUS.sub(" minus ", _BARE_POINT.sub("0", GROUPING.sub("", text)))
        parts = _TOKEN.split(text)
        words = [*map(numbers.usual_spelling, parts[1::2])] if self.hindi else parts[1::2]
        if len(words) == 1 and not numbers.is_part_of_number(words[0], self.hindi):
            form = words[0]
        else:
            form = " ".join(self._marked(words, parts[::2]))
        if not text.isascii() and any(may_open_number(word, self.language) for word in words):
            form += _NUMBER_WORD
        self[piece] = form = form + _SHORT_FORM if is_short else form
        return form

    def _marked(self, words: list[str], gaps: list[str]) -> Iterator[str]:
        """Yield the words, marking those of numbers, and any punctuation that parts two numbers."""
        words = ["", *words, ""]
        is_number = [bool(w) and numbers.is_part_of_number(w, self.hindi) for w in words]
        for at, gap in enumerate(gaps):
            before, after = words[at], words[at + 1]
            beside_number = is_number[at] or is_number[at + 1] or not (before or after)
            if gap and beside_number and (pause := _pause(before, gap.strip(), after)):
                yield numbers.MARK + pause
            if after:
                yield numbers.MARK + after if is_number[at + 1] else after


def _is_short(piece: str) -> bool:
    is_listed = piece in WRITTEN_SHORT or piece.strip(".,;:?!()।") in WRITTEN_SHORT
    return is_listed or bool(_MAY_BE_SHORT.search(piece))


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
    return with_number_words(text, language)[0]


def with_number_words(text: str, language: str | None) -> tuple[str, list[str], list[str]]:
    """Return `as_spoken`, the runs of words read as numbers, and the short forms."""
    form = _FORMS.get(language, _FORMS[None])
    text = numbers.with_counts_spelt_out(text) if language == "hi" else text
    marked = " ".join(filter(None, map(form, text.split())))
    read, short = [], []
    if _NUMBER_WORD in marked:
        read = [word for word in marked.split() if _NUMBER_WORD in word]
        pieces = with_figures(text, language).split()
        marked = " ".join(filter(None, map(form, pieces))).replace(_NUMBER_WORD, "")
    if _SHORT_FORM in marked:
        short = [word for word in marked.split() if _SHORT_FORM in word]
        marked = " ".join(marked.replace(_SHORT_FORM, "").split())
    if numbers.MARK not in marked:
        return marked, read, short
    written, runs = numbers.in_figures(marked)
    return written, read + runs, short


def may_be_hindi(text: str) -> bool:
    """Whether words such as "teen" and "das" may be numbers in a text of unknown language."""
    has_number = not _ONLY_HINDI.isdisjoint(words_of(text))
    return has_number or reads_as_hindi(text) or reads_as_romanised_hindi(text)


def may_be_in_number(word: str, language: str | None) -> bool:
    return bool(word) and _languages(word, language) is not None


def number_languages(text: str, language: str | None) -> dict[str, set[str]]:
    """Return each number in a text with the languages of its words, which is "" for figures."""
    pieces = (numbers.with_counts_spelt_out(text) if language == "hi" else text).split()
    found = defaultdict[str, set[str]](set)
    for is_number, group in groupby(pieces, lambda piece: _languages(piece, language) is not None):
        if is_number:
            run = [*group]
            languages = {each for piece in run for each in _languages(piece, language) or ()}
            for word in as_spoken(" ".join(run), language).split():
                if word[0].isdigit():
                    found[word] |= languages or {""}
    return found


@lru_cache(MAX_REMEMBERED)
def _languages(piece: str, language: str | None) -> tuple[str, ...] | None:
    """The languages of a piece's number words, or None if it can be no part of a number."""
    form = _FORMS.get(language, _FORMS[None])(piece).replace(_SHORT_FORM, "")
    if _NUMBER_WORD in form:
        words = form.replace(_NUMBER_WORD, "").replace(numbers.MARK, "").split()
        return tuple(language_of_number(w, language) for w in words if may_open_number(w, language))
    marked = [word[1:] for word in form.split() if word[0] == numbers.MARK]
    if form in numbers.LINKS or {*marked} - {numbers.STOP, *numbers.PAUSES}:
        return tuple(_LANGUAGES[word] for word in marked if word in _LANGUAGES)
    return None
