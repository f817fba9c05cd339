"""A transcript's numbers, read beside its reference's: "10.30" alone may be a time or an amount.

Only the transcript is rewritten, so every recogniser is held to the same words. In each function,
`said` and `heard` are the normal forms of the reference and the transcript in `texts`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import product

from workbench.text.indian_numbers import NINE_OR_NOT
from workbench.text.number_words import ENGLISH_CARDINALS, SCALE_VALUES
from workbench.text.short_forms import with_signs_said
from workbench.text.spoken import as_spoken, number_languages
from workbench.text.words import ascii_digits, words_of


def _english(low: int, high: int) -> str:
    return "|".join(word for word, value in ENGLISH_CARDINALS.items() if low <= value <= high)


_FIGURE = re.compile(r"\d+(?:[.:,]\d+)*")
_CLOCK = re.compile(r"([01]?\d|2[0-3])[.:]([0-5]\d)")
_PRICE = re.compile(r"(?<!\S)(\d+)\.(\d\d?) ([₹$€£])")
_DATE = re.compile(r"(?<!\S)(\d\d?) (\d\d?) ((?:19|20)\d\d)(?!\S)")
_TWO_DIGITS = rf"(?:(?:{_english(20, 90)})(?:[ -](?:{_english(1, 9)}))?|{_english(10, 19)})"
_IN_HALVES = re.compile(
    rf"\b(?:{_TWO_DIGITS}|{_english(1, 9)})[ -](?:{_TWO_DIGITS}|oh[ -](?:{_english(1, 9)}))\b",
    re.I,
)
"""As "two fifty" says 250 or 2:50."""
_RANGE = re.compile(
    rf"(\d[\d,]*) ?(?:[-–]|to|से) ?(\d[\d,]*(?: (?:{'|'.join(SCALE_VALUES)})(?!\w))?)"
)
_THEN_NINE = re.compile(rf"(?<!\S)(?:(\d+00) )?{NINE_OR_NOT}(?!\S)")
HOURS = ("बजे", "baje", "वाजता")
_POINT_OF_TIME = re.compile(rf"\.(?<=\d\.)(?=[0-5]\d ?(?:{'|'.join(HOURS)}))")
_RATIO = re.compile(r"(?<![\d:])([1-9]\d?):(\d\d?):(\d\d?)(?![\d:])")
"""Three numbers, as in the fertiliser 10:26:26."""
_TIMES_SAID = {
    "00": ["{h}", "{h} oclock", "{h} o clock"],
    "15": ["quarter past {h}", *(f"{{h}}.25 {word}" for word in HOURS)],
    "30": ["half past {h}", *(f"{{h}}.5 {word}" for word in HOURS)],
    "45": ["quarter to {next}", *(f"{{h}}.75 {word}" for word in HOURS)],
}
"""By the minute, in normal form: "साढ़े दस" is 10.5."""
_AROUND_ONE = {
    (1, "15"): ["सवा बजे", "sava baje"],
    (12, "45"): ["पौने बजे", "पौन बजे", "paune baje", "0.75 बजे", "0.75 baje"],
}


def spelt_out(text: str) -> str:
    """Return a text with the signs that matter in words, and with "4.50 बजे" as "4:50 बजे".

    That would be taken for 4.5, which is "साढ़े चार".
    """
    text = _RATIO.sub(r"\1-\2-\3", text) if ":" in text else text
    return with_signs_said(_POINT_OF_TIME.sub(":", text) if "." in text else text)


def without_halves(transcript: str, reference: str) -> str:
    """Return a transcript less its own numbers in halves, since "two fifty" holds no 50."""
    theirs = _said_in_halves(reference)
    return _IN_HALVES.sub(lambda own: own[0] if as_spoken(own[0]) in theirs else "…", transcript)


def with_references_numbers(texts: tuple[str, str], said: str, heard: str) -> str:
    """Return `heard`, with each number as `said` has it if the two can be said alike."""
    if said == heard:
        return heard
    said, heard = f" {said} ", f" {heard} "
    readings = [*_readings(texts[1], heard, texts[0], said)]
    readings += [(ours, theirs) for theirs, ours in _readings(texts[0], said, texts[1], heard)]
    for ours, theirs in sorted(readings, key=lambda pair: -len(pair[0] + pair[1])):
        spare = len(_places(ours, heard)) - len(_places(ours, said))
        lacking = len(_places(theirs, said)) - len(_places(theirs, heard))
        if f" {ours} " in f" {theirs} ":  # Each "10 oclock" holds a "10".
            spare = lacking
        elif f" {theirs} " in f" {ours} " and f" {theirs} " in said:
            lacking = spare
        for at in reversed(_places(ours, heard)[: max(min(spare, lacking), 0)]):
            heard = heard[:at] + theirs + heard[at + len(ours) :]
    return heard[1:-1]


def _places(words: str, text: str) -> list[int]:
    if f" {words} " not in text:
        return []
    return [found.start() for found in re.finditer(rf"(?<= ){re.escape(words)}(?= )", text)]


def _readings(text: str, normal: str, other: str, others_normal: str) -> Iterator[tuple[str, str]]:
    """Yield parts of a text's normal form, each with a form that the other text may give it."""
    written = [ascii_digits(figure).replace(",", "") for figure in _FIGURE.findall(text)]
    for clock in filter(None, map(_CLOCK.fullmatch, written)):
        hour, minute, own = int(clock[1]), clock[2], as_spoken(clock[0])
        if f" {own} ₹ " in normal:  # "Two fifty rupees" is 250.
            continue
        yield own, f"{hour} {minute}"
        if hour > 12 and ":" in clock[0]:
            yield own, as_spoken(f"{hour - 12}:{minute} pm")
        for time in own, f"{own} बजे":
            yield time, f"{hour} बजकर {int(minute)} मिनट"
        for form in *_TIMES_SAID.get(minute, ()), *_AROUND_ONE.get((hour, minute), ()):
            form = form.format(h=hour, next=hour % 12 + 1)
            last = form.split()[-1]
            yield f"{own} {last}" if last in HOURS else own, form
        if (joined := f"{hour}{minute}") in others_normal and joined in _said_in_halves(other):
            yield own, joined
    for found in _RANGE.finditer(text):
        yield from _ranges(as_spoken(found[1]), as_spoken(found[2]), normal, other)
    for verb in "दो", "do":  # It was read as a verb only where the word before it was heard.
        if f" {verb} " in normal and words_of(text).count(verb) <= words_of(other)[1:].count(verb):
            yield verb, "2"
    for found in _PRICE.finditer(normal):  # "Ten dollars fifty"
        yield found[0], f"{found[1]} {found[3]} {found[2]:0<2}"
    for found in _DATE.finditer(normal):
        day, month, year = found.groups()
        for form in "{:02} {:02} {}", "{} {} {}", "{:02}{:02}{}":
            yield found[0], form.format(int(day), int(month), year)
    for found in _THEN_NINE.finditer(normal) if NINE_OR_NOT in normal else ():
        if found[1] not in written:
            yield found[0], str(int(found[1] or 0) + 9)


def _ranges(low: str, high: str, normal: str, other: str) -> Iterator[tuple[str, str]]:
    """A range's currency is said last, and its scale may be said once: "दो तीन सौ" is 200-300."""
    if not low.isdigit():
        return
    short = []
    if len(high) - len(low) in (0, 1) and not _FIGURE.search(other):
        short = [low[:-zeros] for zeros in (7, 5, 3, 2) if low[1:].endswith("0" * zeros)][:1]
    pattern = rf" ({low}( [₹$€£])?( to| से)? {re.escape(high)})(?= )"
    for whole, currency, said_link in sorted({*re.findall(pattern, normal)}):
        links = [said_link] if said_link else ["", " to", " से"]
        for start, link in product([low, *short] if currency else short, links):
            yield whole, f"{start}{link} {high}{currency}"


def _said_in_halves(text: str) -> set[str]:
    return {*map(as_spoken, _IN_HALVES.findall(text))}


def with_translations_marked(texts: tuple[str, str], heard: str, language: str | None) -> str:
    """Return `heard`, with "500(en)" where the texts spell out 500, but in no one language."""
    reference, transcript = texts
    new = number_languages(transcript, language)
    marks = {
        figure: f"{figure}({min(new[figure])})"
        for figure, languages in number_languages(reference, language).items()
        if figure in new and "" not in languages | new[figure] and not languages & new[figure]
    }
    return " ".join(marks.get(word, word) for word in heard.split())
