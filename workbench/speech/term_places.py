"""How often a text holds a term, and the words in which a reference says it."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

import regex

from workbench.speech.normalising import in_references_script, normalise
from workbench.speech.pairs import HOURS, spelt_out, with_references_numbers
from workbench.speech.read_out import openings, where_said
from workbench.text.scripts import same_word
from workbench.text.short_forms import MONTHS, SHORT_WORDS
from workbench.text.spoken_numbers import POINTS
from workbench.text.words import UNSPACED, nfc

MAX_REWRITTEN = 20
"""How many sayings of one term are read in another form, as "ढाई बजे" is for 2:30."""

_UNSPACED = regex.compile(UNSPACED + r"\p{M}*")
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+")
_BETWEEN_NUMBERS = [
    re.compile(r",\s|(?<=\d{5})/|(?<=\+91)[\s-]*"),
    re.compile(r"(?<=\d\d)[\s-]+(?=\d\d)"),
]
_LETTERED = re.compile(r"(?<![\w.])\d+[A-F]\b")
_CLOCK = re.compile(r"\b\d\d?:(?!00)\d\d\b")
_PART_OF_ANOTHER = re.compile(
    rf"(?<!\S)(?:(?:half|quarter|minutes|\d+) past|(?:quarter|minutes) to|{'|'.join(POINTS)}) \d+"
    r"|(?<!\S)(?:non|नॉन|नान|गैर) [^\s|]+"
)
"""As 10 is of "half past ten", 5 of "point five", and "veg" of "non-veg": no term."""
_DAY, _MONTH = r"\d\d?(?:st|nd|rd|th)?", "|".join(MONTHS)
_DATE = re.compile(rf"({_DAY}) (?:of )?({_MONTH})|({_MONTH}) ({_DAY})", re.I)
_CHANGED_BY_ENDING = regex.compile(r"(?<=..)(?:ம்|\p{M})$")
_ENDINGS = (
    "s es ों ओं ें ला ना ने चा ची चे च्या त मध्ये हून র ের কে তে ে য় માં થી ને નો ની નું ના "
    "க்கு ுக்கு ில் ின் ை ால் ுடன் ிலிருந்து ல లో కి కు ని ను తో ಗೆ ಕ್ಕೆ ಲ್ಲಿ ಿಂದ ನ್ನು "
    "ിൽ ിലേക്ക് ിന്റെ ുടെ ിന് ക്ക്"
)
_GLIDES = "्या ्य ा े ய வ த்த ು ಿನ ದ ಯ ನ ವ യ ത്ത"
_ENDING = re.compile(nfc(f"(?:{_GLIDES.replace(' ', '|')})?(?:{_ENDINGS.replace(' ', '|')})"))
"""The common plurals and cases."""


def in_words(text: str, language: str | None) -> str:
    """Normalised. In a script without spaces, a word may begin at any letter."""
    return " ".join(_UNSPACED.sub(r" \g<0> ", normalise(text, language)).split())


@lru_cache(256)
def readings(text: str, language: str | None) -> str:
    """The text with its numbers joined and apart, since "250 375" may be one term or two."""
    texts = dict.fromkeys([text, *(between.sub("; ", text) for between in _BETWEEN_NUMBERS)])
    return "|".join(f" {in_words(each, language)} " for each in texts)


def clue(form: str) -> str:
    """Return letters that are in the `letters` of any text which holds a term, to skip the rest."""
    first = form.split()[0]
    is_plain = first[0].isalpha() and first not in SHORT_WORDS and len(first) > 1
    return _CHANGED_BY_ENDING.sub("", first) if is_plain else ""


def letters(text: str, language: str | None) -> str:
    return " ".join([readings(text, language).replace(" ", ""), *openings(text, language)])


def holds(text: str, term: str, form: str, language: str | None) -> bool:
    """Whether a text holds a term whole, in any way that it can be said. `form` is `in_words`."""
    return f" {form} " in readings(text, language) or times_said(text, term, form, language) > 0


def without_new_codes(transcript: str, said: str, language: str | None) -> str:
    """Return a transcript less each number with a letter that was not `said`: 15A is not 15."""

    def kept(code: re.Match[str]) -> str:
        return code[0] if f" {in_words(code[0], language)} " in readings(said, language) else "…"

    return _LETTERED.sub(kept, transcript)


def holds_in_any_order(text: str, term: str, form: str, language: str | None) -> bool:
    return any(holds(text, *way, language) for way in in_each_order(term, form, language))


def times_said(text: str, term: str, form: str, language: str | None) -> int:
    """How many times a text `holds` a term."""
    text = spelt_out(text)
    if form.isdigit():  # 10 is not in 10:30.
        return _times(_CLOCK.sub(" time ", text), term, form, language)
    # "साढ़े नौ" is a time only before बजे, which a term may leave out.
    hours = [f" {word}" for word in HOURS if word in text and form[-1].isdigit()]
    return max(_times(text, term + end, form + end, language) for end in ("", *hours))


def _times(text: str, term: str, form: str, language: str | None) -> int:
    heard = readings(text, language).split("|")
    if any(map(str.isdigit, form)) or form.endswith(HOURS):
        # A number is rewritten only as often as the other text has it.
        repeated = " ; ".join([form] * MAX_REWRITTEN)
        heard += [f" {with_references_numbers((term, text), repeated, each)} " for each in heard]
    if not _PART_OF_ANOTHER.search(form):
        heard = [_PART_OF_ANOTHER.sub("…", each) for each in heard]
    parts = {part for part, ran_on in where_said(term, text, language) if not ran_on}
    forms = {form, *(in_words(part, language) for part in parts)}
    if not (present := [each for each in forms if f" {each} " in "|".join(heard)]):
        return 0
    ways = "|".join(map(re.escape, sorted(present, key=len, reverse=True)))
    return max(len(re.findall(f" (?:{ways})(?= )", reading)) for reading in heard)


def in_each_order(term: str, form: str, language: str | None) -> list[tuple[str, str]]:
    """A term and its form, and if it is a day and a month, the other ways to put those."""
    if not (date := _DATE.fullmatch(nfc(term))):
        return [(term, form)]
    day, month = date[1] or date[4], date[2] or date[3]
    others = f"{day} {month}", f"{day} of {month}", f"{month} {day}"
    return [(term, form), *((way, in_words(way, language)) for way in others)]


def written_in(text: str) -> set[str]:
    """The scripts of a text's words. Roman counts only alone, since any text may borrow from it."""
    names = {unicodedata.name(word[0], "?").split()[0] for word in _WORD.findall(text)}
    names = {"CJK" if name in ("HIRAGANA", "KATAKANA") else name for name in names}
    return names - {"LATIN"} or names


def as_said(term: str, form: str, reference: str, language: str | None) -> str | None:
    """Return the words of a case's reference that hold its own term, with any ending."""
    respelt = in_references_script(term, reference, language)
    if holds_in_any_order(respelt, term, form, language):
        return term
    for part, _ in where_said(term, respelt, language):
        if (own := in_words(part, language)) and holds(respelt, part, own, language):
            return part
    return inflected(form, respelt, language, any_ending=True)


def inflected(form: str, text: str, language: str | None, any_ending: bool = False) -> str | None:
    """Return a term with the ending that a text gives its last word: "EMIs" for "EMI"."""
    *first, last = form.split()
    stem, said = _CHANGED_BY_ENDING.sub("", last), readings(text, language)
    if not last[0].isalpha() or len(last) < 2 or not (any_ending or stem in said):
        return None
    words, found = said.split(), []
    for at, word in enumerate(words):
        if words[at - len(first) : at] != first:
            continue
        cuts = [len(each) for each in (last, stem) if word.startswith(each)]
        if any_ending and not cuts:
            cuts = [cut for cut in range(3, len(word)) if same_word(word[:cut], last)]
        if any(_ENDING.fullmatch(word, cut) for cut in cuts):
            return " ".join([*first, word])
        if cuts and any_ending:
            found.append(word)
    return " ".join([*first, min(found, key=len)]) if found else None
