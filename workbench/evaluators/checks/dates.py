"""Finding a date or a time of day among a text's words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

from workbench.evaluators.checks.utterances import NUMBER, Mention, Word, words_in
from workbench.text.short_forms import MONTHS
from workbench.text.words import word_set, words_of

Moment: TypeAlias = tuple[int | None, int, int]
"""A year, a month and a day; or 0 for before noon and 1 for after, an hour below 12 and a minute.

The first is None where it was not said.
"""

_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?:[T ]\d\d:.*)?")
_TIME = re.compile(r"(\d\d?):(\d\d)(?::\d\d)?")
_SHORT_YEAR = re.compile(r"(?<=\d-)[A-Za-z]{3}-(?=\d\d\b)")
"""What stands before the year in a spreadsheet's 31-Oct-25."""
_HALVES = dict.fromkeys(word_set("morning subah सुबह"), 0) | dict.fromkeys(
    word_set("pm afternoon evening shaam sham dopahar शाम दोपहर"), 1
)
RELATIVE = word_set(
    "today tomorrow yesterday next last ago after monday tuesday wednesday thursday friday "
    "saturday sunday noon midnight half quarter aaj kal parso parson agle pichhle pehle baad "
    "tarikh tareekh आज कल परसों अगले पिछले पहले बाद तारीख सोमवार मंगलवार बुधवार गुरुवार शुक्रवार "
    "शनिवार रविवार somvar mangalvar budhvar guruvar shukravar shanivar ravivar"
)
"""With one of these, a date or a time may have been given in a way that we can't work out."""


def is_moment(value: str) -> bool:
    return bool(_DATE.fullmatch(value) or _TIME.fullmatch(value))


def date_in_words(words: list[Word]) -> str | None:
    """Return "March 12, 1990" as "1990-3-12", and anything but a whole date as None."""
    dates = (date for at in range(3) if len(words) == 3 for date in _date_at(words, at)[1])
    return next((f"{year}-{month}-{day}" for year, month, day in dates if year), None)


def moments_like(value: str, words: list[Word]) -> Iterator[tuple[Mention, bool]]:
    """Yield each date, or each time, that was said, and whether it is this one."""
    if time := _TIME.fullmatch(value):
        wanted: list[Moment] = [(*divmod(int(time[1]), 12), int(time[2]))]
    else:
        wanted = _written_dates(value)
    for at in range(len(words)):
        mention, said = _time_at(words, at) if time else _date_at(words, at)
        if said:
            yield (
                mention,
                any(a[1:] == b[1:] and a[0] in (None, b[0]) for a in said for b in wanted),
            )


def has_date(sought: str, text: str) -> bool:
    """Whether a text surely holds a date, in any form. 05/01/2027 is found only in that order."""
    if not (wanted := _as_date(sought)):
        return False
    words = words_in(_SHORT_YEAR.sub(r"\g<0>20", text), is_hindi=False)
    for at in range(len(words)):
        said = _real(_date_at(words, at)[1])
        if wanted in (said, [(None, *date[1:]) for date in said]):
            return True
    return False


@lru_cache(4096)
def _as_date(text: str) -> list[Moment]:
    """What a text may mean, if it is a date and nothing else."""
    if found := _DATE.fullmatch(text):
        is_whole = found.end(4) == len(text) and 4 in (len(found[1]), len(found[4]))
        return _real(_written_dates(text)) if is_whole else []
    if MONTHS.keys().isdisjoint(words_of(text)):
        return []
    words = words_in(text, is_hindi=False)
    dates = (date for at in range(len(words)) for date in _date_at(words, at)[1])
    return [date for date in dates if len(words) == 2 + bool(date[0])][:1]


def _real(dates: list[Moment]) -> list[Moment]:
    return [*dict.fromkeys(date for date in dates if date[1] <= 12 and date[2] <= 31)]


def _written_dates(text: str) -> list[Moment]:
    """05/01/2027 may be in either order."""
    if not (found := _DATE.fullmatch(text)):
        return []
    first, second, third = (int(found[group]) for group in (1, 3, 4))
    if len(found[1]) == 4:
        return [(first, second, third)]
    years = [third] if third > 99 else [1900 + third, 2000 + third]
    return [(year, *each) for year in years for each in ((second, first), (first, second))]


def _date_at(words: list[Word], at: int) -> tuple[Mention, list[Moment]]:
    here = Mention(words, at, at + 1)
    if (month := MONTHS.get(words[at].text)) is None:
        row = [word.text for word in [words[at], *here.after()[:2]]]  # As in "12 03 1990".
        if 4 in map(len, row) and (dates := _written_dates("-".join(row))):
            return Mention(words, at, at + 3), dates
        return here, _written_dates(words[at].text)
    before = [word.text for word in here.before()[:2]]
    if "".join(before[1:]) in MONTHS and "".join(w.text for w in here.after()[:1]).isdigit():
        before = []  # As in "June 10-July 31".
    before = before[1:] if before[:1] == ["of"] else before[:1]
    later = (word.text for word in words[at + 1 : at + 4] if word.message == words[at].message)
    after = [text for text in later if text != "the"][:2]
    day = next((t for t in [*before, *after[:1]] if t.isdigit() and int(t) <= 31), None)
    year = next((int(t) for t in after if t.isdigit() and len(t) == 4), None)
    if day is None:
        return here, []
    if day in before:
        here = Mention(words, at - 1 - (words[at - 1].text == "of"), at + 1)
    return here, [(year, month, int(day))]


def _time_at(words: list[Word], at: int) -> tuple[Mention, list[Moment]]:
    here, text = Mention(words, at, at + 1), words[at].text
    before, after = ([word.text for word in side[:3]] for side in (here.before(), here.after()))
    if found := _TIME.fullmatch(text):
        hour, minute = int(found[1]), int(found[2])
    elif NUMBER.fullmatch(text) and 0 <= float(text) < 24 and not "".join(before[:1]).isdigit():
        hour, minute = int(float(text)), round(float(text) % 1 * 60)  # "Saadhe paanch" is 5.5.
        if text.endswith((".3", ".15", ".45")):
            minute = round(float(text) % 1 * 100)
        elif after and after[0].isdigit():
            minute = int(after[0])
        elif before[:1] in (["past"], ["to"]):
            return here, []
    else:
        return here, []
    half = next((_HALVES[word] for word in after + before if word in _HALVES), None)
    half = 1 if hour > 12 else 0 if "am" in after[:2] else half
    return here, [(half, hour % 12, minute)]
