"""A transcript without what can't be heard: case, punctuation, Unicode form and the like."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html import unescape
from itertools import pairwise
from typing import Any, TypeAlias

import regex
from rapidfuzz.distance import Levenshtein

from workbench.errors import InputError
from workbench.speech.languages import language_code
from workbench.speech.pairs import (
    spelt_out,
    with_references_numbers,
    with_translations_marked,
)
from workbench.speech.read_out import in_references_wording
from workbench.text.initials import with_references_initials
from workbench.text.orthography import in_one_spelling
from workbench.text.scripts import respell
from workbench.text.spoken import as_spoken, with_number_words
from workbench.text.words import UNSPACED

NormaliserLike: TypeAlias = Callable[[str], Any] | Sequence[Callable[[str], Any]]
"""A function from text to text, one of jiwer's transforms, or a list of them."""

_EVENTS = (
    r"laugh\w*|cough\w*|sigh\w*|breath\w*|sneez\w*|applause|music|noise|silence|pause|static|"
    r"inaudible|unintelligible|indistinct|unclear|crosstalk|overlap\w*|beep\w*|clears throat|"
    r"no speech|"
    r"ह[ँं]सी|ख[ाँं]+सी|शोर|संगीत|अस्पष्ट|मौन"
)
# Round brackets also hold words that were said, so those go only if they name a sound.
_TAG = re.compile(
    rf"\[[^\[\]\n]{{0,60}}\]|\{{[^{{}}\n]{{0,60}}\}}|<[^<>\s\d][^<>\n]{{0,60}}>|\(\(\s*\)\)|"
    rf"\((?:\w+ )?(?:{_EVENTS})(?: \w+)?\)|\*(?:{_EVENTS})\*|\((?:speaker|spk)[ _]?\w\d?\)",
    re.I,
)
_UNHEARD = re.compile("inaudible|unintelligible|indistinct|unclear|crosstalk|अस्पष्ट", re.I)
_ROLES = (
    "agent|customer|caller|user|assistant|bot|doctor|patient|interviewer|interviewee|"
    "वक्ता|स्पीकर|एजेंट|ग्राहक|कस्टमर|कॉलर"
)
_TIME = r"\(?\d\d?(?::\d\d){1,2}(?:[.,]\d+)?\)?"
# A time is a stamp if it shares a line's start with a speaker's label, or is a subtitle's cue.
_STAMP = re.compile(
    rf"^[^\S\n]*{_TIME}(?: ?- ?{_TIME})?[ -]+(?=(?i:{_ROLES}|speaker|spk)[ _]?\w*:(?!\S))|"
    rf"^[^\S\n]*(?i:{_ROLES}|speaker|spk)[ _]?\w{{0,2}} +{_TIME}:?[^\S\n]*$|"
    rf"\AWEBVTT$|^(?:\d+\r?\n)?{_TIME} --> {_TIME}.*",
    re.M,
)
_SPEAKER = re.compile(
    rf"(?:^|(?<=[.?!।]\s))[^\S\n]*(?:{_ROLES}|[ab])[ _]?\d*:(?!\S)|"
    r"\b(?:(?:speaker|spk|spkr)[ _-]?(?:\d+|[a-z])|s\d) ?:",
    re.I | re.M,
)
_ROLE = re.compile(rf"(?<!\S)(?:{_ROLES})[ _]?\d*:(?!\S)", re.I)
_NAME_ON_LINE = re.compile(r"^[^\S\n]*[^\s\d:]+(?: [^\s:]+)?:(?!\S)", re.M)
_ESCAPE = re.compile(r"_x000[ADad]_|\\[nrt]|(&#?\w{2,6};)")
"""What an export leaves of a line break or a sign."""
_RUN_WORD = re.compile(r"[^\0 ,.-][^ ]*")
_MAY_BE_MARKED = re.compile(r"[\[{<(:*]")
_MAY_BE_UNSPACED = re.compile("[\u0e00-\u1fff\u2e80-\U0010ffff]")  # Thai's is the first block.
_SPACE_IN_UNSPACED = regex.compile(rf"(?<={UNSPACED}) | (?={UNSPACED})")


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
    return as_spoken(_speech(text), language and language_code(language))


def is_inaudible(reference: str) -> bool:
    """Whether it has only tags, one of which stands for speech. Others, alone, mean silence."""
    return bool(_UNHEARD.search(reference)) and not any(map(str.isalnum, _TAG.sub("", reference)))


def _speech(text: str) -> str:
    text = _ESCAPE.sub(lambda found: unescape(found[0]) if found[1] else "\n", text)
    return spelt_out(_only_speech(text) if _MAY_BE_MARKED.search(text) else text)


def normalise_pair(reference: str, transcript: str, language: str | None) -> tuple[str, str]:
    """Both texts normalised, with the transcript's numbers read beside the reference's."""
    texts, language = (
        (_speech(reference), _speech(transcript)),
        language and language_code(language),
    )
    said, runs, short = with_number_words(texts[0], language)
    heard, runs_now, short_now = with_number_words(texts[1], language)
    numbers_differ = runs != runs_now and _each_has_its_own(runs, runs_now)
    if said != heard and (numbers_differ or short != short_now):
        texts, heard = _closest(texts, said, heard, language)
    if numbers_differ:
        heard = with_translations_marked(texts, heard, language)
    return said, heard


def _each_has_its_own(runs: list[str], others: list[str]) -> bool:
    """A number that was only dropped, or only added, has nothing to be read beside."""
    if not (runs and others):
        return False
    fewer, more = sorted((_RUN_WORD.findall(" ".join(each)) for each in (runs, others)), key=len)
    return len(fewer) == len(more) or any(fewer.count(word) > more.count(word) for word in {*fewer})


def _closest(
    texts: tuple[str, str], said: str, heard: str, language: str | None
) -> tuple[tuple[str, str], str]:
    """Return the texts and the transcript's normal form, reworded where that mends errors."""
    heard = with_references_numbers(texts, said, heard)
    if heard == said:
        return texts, heard
    joined = with_references_initials(*texts) if "".join(texts).isascii() else texts[1]
    reworded = texts[0], in_references_wording(texts[0], joined, language)
    other = with_references_numbers(reworded, said, as_spoken(reworded[1], language))
    if other == heard:
        return texts, heard
    return reworded, " ".join(_closer_parts(said.split(), heard.split(), other.split()))


def _closer_parts(said: list[str], one: list[str], other: list[str]) -> Iterator[str]:
    """Between the words that both readings have right, yield the reading with fewer errors."""
    ours, theirs = (
        {
            block.a + at: block.b + at
            for block in Levenshtein.opcodes(said, each).as_matching_blocks()
            for at in range(block.size)
        }
        for each in (one, other)
    )
    cuts = [(at, ours[at], theirs[at]) for at in ours if at in theirs]
    for (a, b, c), (x, y, z) in pairwise([(0, 0, 0), *cuts, (len(said), len(one), len(other))]):
        yield from min(one[b:y], other[c:z], key=partial(Levenshtein.distance, said[a:x]))


def _only_speech(text: str) -> str:
    """Return a transcript without tags such as [noise], and without its speakers' labels."""
    text = _TAG.sub(" ", _STAMP.sub("", text))
    lines = sum(not line.isspace() for line in text.strip().splitlines() if line)
    if 1 < lines == len(_NAME_ON_LINE.findall(text)):
        return _NAME_ON_LINE.sub(" ", text)
    if _ROLE.match(text.lstrip()):  # Then the later labels need no full stop before them.
        text = _ROLE.sub(" ", text)
    return _SPEAKER.sub(" ", text)


def as_normaliser(given: NormaliserLike | None) -> Callable[[str, str, str | None], Sequence[str]]:
    """Return `normalise_pair`, or else what applies the given normaliser in its place."""
    if given is None:
        return normalise_pair
    steps = [*_steps(given)]
    return lambda said, heard, _language: (_apply(steps, said), _apply(steps, heard))


def _steps(given: Any) -> Iterator[Callable[[str], Any]]:
    """Yield the functions to apply, less jiwer's last step, which cuts a text into a list."""
    import jiwer

    if isinstance(given, jiwer.Compose | list | tuple):
        for each in given.transforms if isinstance(given, jiwer.Compose) else given:
            yield from _steps(each)
    elif isinstance(given, type) or not callable(given):
        raise InputError(
            f"The normaliser is {given!r:.60}. Expected a function from text to text, or one of "
            "jiwer's transforms, such as jiwer.ToLowerCase()."
        )
    elif not isinstance(given, jiwer.ReduceToListOfListOfWords | jiwer.ReduceToListOfListOfChars):
        yield given


def _apply(steps: list[Callable[[str], Any]], text: str) -> str:
    for step in steps:
        if not isinstance(text := step(text), str):
            raise InputError(f"The normaliser returned a {type(text).__name__}. Expected text.")
    return text.strip()


def in_references_script(reference: str, transcript: str, language: str | None = None) -> str:
    """Return the transcript, with the words that it got right as the reference writes them."""
    reference, transcript = (in_one_spelling(text, language) for text in (reference, transcript))
    return respell(reference, with_references_initials(reference, transcript))


def characters(normalised: str) -> str:
    """What CER counts. In a script that is written without spaces, a space is no character."""
    is_spaced = normalised.isascii() or not _MAY_BE_UNSPACED.search(normalised)
    return normalised if is_spaced else _SPACE_IN_UNSPACED.sub("", normalised)
