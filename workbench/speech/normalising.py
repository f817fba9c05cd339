"""A transcript without what can't be heard: case, punctuation, Unicode form and the like."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import regex

from workbench.errors import InputError
from workbench.speech import numbers
from workbench.speech.languages import language_code
from workbench.speech.orthography import in_one_spelling
from workbench.speech.scripts import respell
from workbench.text.words import GROUPING, UNSPACED, plain_text

MAX_REMEMBERED = 100_000

NormaliserLike: TypeAlias = Callable[[str], Any] | Sequence[Callable[[str], Any]]
"""A function from text to text, one of jiwer's transforms, or a list of them."""

_EVENTS = (
    r"laugh\w*|cough\w*|sigh\w*|breath\w*|sneez\w*|applause|music|noise|silence|pause|static|"
    r"inaudible|unintelligible|indistinct|unclear|crosstalk|overlap\w*|beep\w*|clears throat"
)
# Round brackets also hold words that were said, so those go only if they name a sound.
_TAG = re.compile(
    rf"\[[^\[\]\n]{{0,60}}\]|\{{[^{{}}\n]{{0,60}}\}}|<[^<>\s\d][^<>\n]{{0,60}}>|\(\(\s*\)\)|"
    rf"\((?:\w+ )?(?:{_EVENTS})(?: \w+)?\)",
    re.I,
)
_ROLES = "agent|customer|caller|user|assistant|bot|doctor|patient|interviewer|interviewee|वक्ता"
_SPEAKER = re.compile(
    rf"(?:^|(?<=[.?!।]\s))[^\S\n]*(?:{_ROLES}|[ab])[ _]?\d*:(?!\S)|"
    r"\b(?:(?:speaker|spk|spkr)[ _-]?(?:\d+|[a-z])|s\d) ?:",
    re.I | re.M,
)
_NAME_ON_LINE = re.compile(r"^[^\S\n]*[^\s\d:]+(?: [^\s:]+)?:(?!\S)", re.M)
_MAY_BE_MARKED = re.compile(r"[\[{<(:]")
_SPACE_IN_UNSPACED = regex.compile(rf"(?<={UNSPACED}) | (?={UNSPACED})")
# Vowel signs are marks, and belong to their word. A figure keeps its point, slash or ending.
_TOKEN = regex.compile(
    r"([0-9]+(?:st|nd|rd|th|s)\b|[0-9]+(?:(?:/[0-9]+)+|\.[0-9]+)?|\p{L}[\p{L}\p{M}]*|\p{N}+"
    r"|[%\p{Sc}])"
)
_BARE_POINT = regex.compile(r"(?<![\p{L}\p{M}\p{N}.])(?=\.[0-9])")
_MINUS = regex.compile(r"(?<![\p{L}\p{M}\p{N}%./-])[-−–](?=\p{Sc}?[0-9])")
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
        self[piece] = form = " ".join(self._marked(_TOKEN.split(text)))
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


_FORMS = {language: _Forms(language).__getitem__ for language in (None, "hi", "ar")}


def normalise(text: str, language: str | None = None) -> str:
    """Return a text as error rates compare it: no case, punctuation or tags; numbers in figures.

    Args:
        text: A transcript or a reference.
        language: Its language. With "hi", romanised Hindi such as "paanch sau" is a number too.

    Returns:
        The normalised words, with one space between them.

    Example:
        >>> wb.speech.normalise("It costs five hundred rupees.")
        'it costs 500 ₹'
    """
    form = _FORMS.get(language and language_code(language), _FORMS[None])
    if _MAY_BE_MARKED.search(text):
        text = _only_speech(text)
    marked = " ".join(filter(None, map(form, text.split())))
    if numbers.MARK in marked:
        marked = numbers.in_figures(marked)
    return numbers.with_rupee_sign(marked)


def _only_speech(text: str) -> str:
    """Return a transcript without tags such as [noise], and without its speakers' labels."""
    text = _TAG.sub(" ", text)
    lines = sum(not line.isspace() for line in text.strip().splitlines() if line)
    if 1 < lines == len(_NAME_ON_LINE.findall(text)):
        return _NAME_ON_LINE.sub(" ", text)
    return _SPEAKER.sub(" ", text)


def as_normaliser(given: NormaliserLike | None) -> Callable[[str, str | None], str]:
    """Return a function of a text and its language, which is `normalise` unless one is given."""
    if given is None:
        return normalise
    return partial(_apply, [*_steps(given)])


def _steps(given: Any) -> Iterator[Callable[[str], Any]]:
    """Yield the functions to apply, less jiwer's last step, which cuts a text into a list."""
    import jiwer

    if isinstance(given, jiwer.Compose | list | tuple):
        for each in getattr(given, "transforms", given):
            yield from _steps(each)
    elif isinstance(given, type) or not callable(given):
        raise InputError(
            f"The normaliser is {given!r:.60}. Expected a function from text to text, or one of "
            "jiwer's transforms, such as jiwer.ToLowerCase()."
        )
    elif not isinstance(given, jiwer.ReduceToListOfListOfWords | jiwer.ReduceToListOfListOfChars):
        yield given


def _apply(steps: list[Callable[[str], Any]], text: str, _language: str | None) -> str:
    for step in steps:
        if not isinstance(text := step(text), str):
            raise InputError(f"The normaliser returned a {type(text).__name__}. Expected text.")
    return text.strip()


def in_references_script(reference: str, transcript: str, language: str | None = None) -> str:
    """Return the transcript, with its words in the script in which the reference has them."""
    if reference.isascii() and transcript.isascii():
        return transcript
    return respell(*(in_one_spelling(text, language) for text in (reference, transcript)))


def characters(normalised: str) -> str:
    """What CER counts. In a script that is written without spaces, a space is no character."""
    is_spaced = normalised.isascii() or max(normalised) < "\u0e00"  # Thai's is the first block.
    return normalised if is_spaced else _SPACE_IN_UNSPACED.sub("", normalised)
