"""A reply's amounts in figures and signs, so that "४० हजार रुपये" holds ₹40000."""

from __future__ import annotations

import re
from itertools import groupby

from workbench.evaluators.checks import figures
from workbench.text.number_words import SCALE_STEMS, SCALE_VALUES
from workbench.text.orthography import as_stem
from workbench.text.patterns import compiled
from workbench.text.spoken import as_spoken, may_be_hindi, may_be_in_number
from workbench.text.spoken_numbers import COUNTED_APART, LARGE_SCALES, SHORT_SCALES, UNITS

ALSO_OTHER_WORDS = ("1", "2")
"""Their words have other uses, as in "one of", एक बार and बता दो."""

_BESIDE = {*UNITS, "minus", "माइनस"}
_WORD = compiled(r"(\d+(?:\.\d+)?|[\p{L}\p{M}]+)")
_SCALE = compiled(rf"({figures.STEMS})(?:{figures.ENDING})?")
_SHORT_SCALE = compiled(r"(?i)(?<=\d)(?:k| ?cr|(?<=(?:₹|rs\.?|inr) ?[\d.]+) ?l)\b")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_PERCENT_FIRST = compiled(r"(?:ಶೇ\.?|ಶೇಕಡಾ?|শতকরা) ?(\d+(?:[.\x00]\d+)?)")
_CLOCK = re.compile(r"(?i)(?<![\d.:])(\d\d?)(?:[.:\x00](?:00|(\d\d)))? ?([ap])\.?m\b\.?")
_AND = re.compile(r"(?i)( ?\band\b ?)")
_PERCENT_WORDS = "|".join(as_stem(word) for word, sign in UNITS.items() if sign == "%")
_PERCENT = compiled(rf"(?i)(?<=\d) ?(?:per cent|{_PERCENT_WORDS})(?![a-z])[\p{{L}}\p{{M}}]*")


def in_figures(text: str) -> str:
    """With each number that is wholly or partly in words in figures. Takes no grouping commas."""
    language = "hi" if may_be_hindi(text) else "mr"
    text = _SHORT_SCALE.sub(lambda scale: f" {SHORT_SCALES[scale[0].strip().lower()]}", text)
    parts = _WORD.split(figures.with_words_apart(text))  # Words are at the odd places.
    in_number = [False] * len(parts)
    for at in range(1, len(parts), 2):
        gap = parts[at - 1]
        goes_on = in_number[at - 2] and (gap == " " or (gap == "-" and parts[at - 2].isalpha()))
        # Only after a number: Lakshmi, too, is a scale with an ending.
        if goes_on and (scale := _SCALE.fullmatch(parts[at])):
            parts[at] = SCALE_STEMS[scale[1]]
        in_number[at] = parts[at].lower() not in _BESIDE and may_be_in_number(parts[at], language)
        is_count = "".join(parts[at + 1 : at + 3])[1:] in COUNTED_APART  # 2 lakh 3 years ago
        is_apart = is_count and parts[at - 2] in LARGE_SCALES and parts[at] not in SCALE_VALUES
        in_number[at - 1] = goes_on and in_number[at] and not is_apart
    runs = groupby(zip(in_number, parts, strict=True), lambda each: each[0])
    return "".join(
        _as_number(run, language) if is_number else run
        for is_number, own in runs
        for run in ["".join(part for _, part in own)]
    )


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
    """With Rs. 500, 500/- and 500 रुपये as ₹500, 4 टक्के as 4%, and 10.00 A.M. as 10am."""
    text = _PERCENT_FIRST.sub(r"\1% ", text)
    text = _CLOCK.sub(lambda at: f"{at[1]}{f':{at[2]}' if at[2] else ''}{at[3]}m", text)
    return _PERCENT.sub("%", figures.with_rupee_sign(text))
