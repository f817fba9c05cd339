"""A reply's amounts in figures and signs, so that "४० हजार रुपये" holds ₹40000."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import groupby

from workbench.evaluators.checks import figures
from workbench.text.indian_numbers import first_words
from workbench.text.names import one_edit_apart
from workbench.text.number_words import HINDI_CARDINALS, SCALE_STEMS, SCALE_VALUES
from workbench.text.orthography import as_stem
from workbench.text.patterns import compiled
from workbench.text.spoken import as_spoken, may_be_hindi, may_be_in_number
from workbench.text.spoken_numbers import (
    COUNTED_APART,
    LARGE_SCALES,
    LINKS,
    MINUS,
    SHORT_SCALES,
    UNITS,
)
from workbench.text.words import word_set

ALSO_OTHER_WORDS = ("1", "2")
"""Their words have other uses, as in "one of", एक बार and बता दो."""

_BESIDE = {*UNITS, *MINUS}
_WORD = compiled(r"(\d+(?:\.\d+)?|[\p{L}\p{M}]+)")
_SCALE = compiled(rf"({figures.STEMS})(?:{figures.ENDING})?")
_SHORT_SCALE = compiled(r"(?i)(?<=\d)(?:k| ?cr|(?<=(?:₹|rs\.?|inr) ?[\d.]+) ?l)\b")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_PERCENT_FIRST = compiled(r"(?:ಶೇ\.?|ಶೇಕಡಾ?|শতকরা) ?(\d+(?:[.\x00]\d+)?)")
_CLOCK = re.compile(r"(?i)(?<![\d.:])(\d\d?)(?:[.:\x00](?:00|(\d\d)))? ?([ap])\.?m\b\.?")
_DASH_IN_WORDS = re.compile(rf"(?i)(?<=\d) {figures.TO} (?=\d)|(?<!\S)(?:{'|'.join(MINUS)}) (?=\d)")
_SCALED_RANGE = compiled(
    rf"(?i)(?<![\d.])\d\d?(?= {figures.TO} \d\d? ({'|'.join([*SCALE_STEMS, *SCALE_VALUES])}))"
)
_AND_A_HALF = re.compile(r"(?i) and (?:a )?half\b")
_POWERS = {*map(str, SCALE_VALUES.values())}
_VAGUE = word_set("several few many कई कुछ अनेक काही কয়েক અનેક பல சில")
_AND = re.compile(r"(?i)( ?\band\b ?)")
_PERCENT_WORDS = "|".join(as_stem(word) for word, sign in UNITS.items() if sign == "%")
_PERCENT = compiled(rf"(?i)(?<=\d) ?(?:per cent|{_PERCENT_WORDS})(?![a-z])[\p{{L}}\p{{M}}]*")


@lru_cache(256)
def in_figures(text: str) -> str:
    """With each number that is wholly or partly in words in figures. Takes no grouping commas."""
    if not any(map(_has_number_word, text.split())):  # As in most, which saves the steps below.
        return text
    language = "hi" if may_be_hindi(text) else "mr"
    text = _SHORT_SCALE.sub(lambda scale: f" {SHORT_SCALES[scale[0].strip().lower()]}", text)
    text = figures.with_words_apart(_AND_A_HALF.sub(" point five", text))
    parts = _WORD.split(_SCALED_RANGE.sub(r"\g<0> \1", text))  # Words are at the odd places.
    in_number = [False] * len(parts)
    for at in range(1, len(parts), 2):
        gap = parts[at - 1]
        goes_on = in_number[at - 2] and (gap == " " or (gap == "-" and parts[at - 2].isalpha()))
        # Only after a number: Lakshmi, too, is a scale with an ending.
        if goes_on and (scale := _SCALE.fullmatch(parts[at])):
            parts[at] = SCALE_STEMS[scale[1]]
        in_number[at] = parts[at][0].isdigit() or (
            parts[at].lower() not in _BESIDE and may_be_in_number(parts[at], language)
        )
        is_count = "".join(parts[at + 1 : at + 3])[1:] in COUNTED_APART  # 2 lakh 3 years ago
        is_apart = is_count and parts[at - 2] in LARGE_SCALES and parts[at] not in SCALE_VALUES
        in_number[at - 1] = goes_on and in_number[at] and not is_apart
    written, end = [], 0
    for is_number, own in groupby(in_number):
        start, end = end, end + len([*own])
        run = "".join(parts[start:end])
        is_whole = is_number and not _may_go_on(parts, start, end - 1, language)
        is_whole &= not (run == "सौ" and parts[end][:1] == ".")  # Marathi's "Mrs."
        written.append(_as_number(run, language) if is_whole else run)
    return "".join(written)


@lru_cache(2**16)
def _has_number_word(piece: str) -> bool:
    return any(
        word.lower() in (*SHORT_SCALES, "half")
        or _SCALE.fullmatch(word)
        or (word.lower() not in LINKS and any(may_be_in_number(word, own) for own in ("hi", "mr")))
        for word in _WORD.findall(piece)
        if word[0].isalpha()
    )


def _may_go_on(parts: list[str], first: int, last: int, language: str) -> bool:
    """Whether an unread word, beside a scale at either end, may be part of the amount."""
    for end, step in (first, -1), (last, 1):
        if 0 < end + 2 * step < len(parts) and parts[end + step] == " ":
            is_scale = as_spoken(parts[end], language) in _POWERS
            if is_scale and _is_like_a_number(parts[end + 2 * step], language):
                return True
    return False


@lru_cache(2**14)
def _is_like_a_number(word: str, language: str) -> bool:
    """Whether it is a vague count, a number in another spelling, or a long one with an ending."""
    if word in _VAGUE:
        return True
    if word.isascii() or word in UNITS:
        return False
    known = [*first_words(word, language), *HINDI_CARDINALS]
    is_misspelt = len(word) > 3 and any(one_edit_apart(word, each) for each in known if each[3:])
    return is_misspelt or any(word.startswith(each) for each in known if each[4:])


def _as_number(run: str, language: str) -> str:
    if run.replace(" ", "").replace(".", "").isdigit():
        return run
    if _NUMBER.fullmatch(number := as_spoken(run, language)):
        return number
    if len(parts := _AND.split(run)) == 1:
        return run
    parts[::2] = [_as_number(part, language) for part in parts[::2]]
    return "".join(parts)


def in_usual_signs(text: str) -> str:
    """With Rs. 500, 500/- and 500 रुपये as ₹500, 4 टक्के as 4%, 10.00 AM as 10am, 2 to 5 as 2-5."""
    text = _PERCENT_FIRST.sub(r"\1% ", _DASH_IN_WORDS.sub("-", text))
    text = _CLOCK.sub(lambda at: f"{at[1]}{f':{at[2]}' if at[2] else ''}{at[3]}m", text)
    return _PERCENT.sub("%", figures.with_rupee_sign(text))
