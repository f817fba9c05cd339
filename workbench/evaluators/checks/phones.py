"""Long numbers, such as a phone's, which are written in any groups and with any prefix."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import unescape
from itertools import accumulate
from unicodedata import numeric

from workbench.evaluators.checks.figures import cuts_figure, ungrouped
from workbench.text.number_words import ENGLISH_CARDINALS, HINDI_CARDINALS, in_digits
from workbench.text.patterns import compiled
from workbench.text.words import words_of

MIN_SPACED_DIGITS = 4
"""A number this long, such as a PIN, may be spelt out a digit or two at a time."""
MIN_LOCAL_DIGITS = 7
MIN_PHONE_DIGITS = 10

# No country's code opens another's, so its first digits give its length.
_COUNTRY = r"(?:[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|[2-9]\d\d)"
_PREFIX = compiled(
    rf"(?:\+ ?|(?<!\d[\W_]{{0,3}})00 ?){_COUNTRY}[ ().-]{{0,3}}0?|(?<!\d[\W_]{{0,3}})0"
)
_GROUPS = re.compile(r"(?:\(\+?\d{1,5}\)|\+?\d++)(?:[ -]?(?:\(\d{1,5}\)|\d++))*+")
_BARE_COUNTRY = re.compile(r"91[ -]?(?=[6-9](?:[ -]?\d){9}$)|1[ -](?=\(?[2-9]\d\d\D)")
_AFTER_A_WORD = compiled(r"(?<=[\p{L}\p{M}]{4}:?-)")
"""The hyphen of "Helpline-1800 180 1551" is no minus sign."""
_ODD_DIGIT = compiled(r"[\p{No}〇零一二三四五六七八九]")
_DECIMAL_OR_TIME = re.compile(r"(?<![\d.:])(\d++)[.:](?=\d++(?![.:]\d))")
_WRITTEN_GAP = re.compile(r"<[a-z/ ]{1,12}>|%2[0D](?=\d)|\b(?:dash|hyphen)\b", re.I)
_NUMBER_WORDS = HINDI_CARDINALS | ENGLISH_CARDINALS


def digits_of(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def is_phone(text: str) -> bool:
    return bool(_GROUPS.fullmatch(text)) and MIN_PHONE_DIGITS <= len(digits_of(text)) <= 20


def has_phone(phone: str, text: str) -> bool:
    """Whether the text has this very number. Where both name a country, it is the same one."""
    country, national = _split_country(phone)
    for run in _GROUPS.finditer(text):
        ends = run.span()[bool(_AFTER_A_WORD.match(text, run.start())) :]
        if len(run[0]) < MIN_LOCAL_DIGITS or any(cuts_figure(text, at) for at in ends):
            continue
        other, digits = _split_country(run[0])
        if digits == national and (country == other or not (country and other)):
            return True
        if digits_of(run[0]) == digits_of(phone):
            return True
    return False


def _split_country(phone: str) -> tuple[str, str]:
    """The country's code, if there is one, and the number without it or a trunk's zero."""
    phone = phone.lstrip("(")
    prefix = _PREFIX.match(phone) or _BARE_COUNTRY.match(phone)
    if not prefix or phone.startswith("00"):  # Which may as well open an account's number.
        return "", digits_of(phone)
    country = re.match(_COUNTRY, digits_of(prefix[0]).lstrip("0"))
    return country[0] if country else "", digits_of(phone[prefix.end() :])


def may_spell(part: str, text: str) -> bool:
    """Whether the text has the part's letters and digits in a row, however they are parted.

    The part may lack its country code, or have gained one. A phone's number counts within a longer.
    """
    count = len(digits_of(part))
    if count < MIN_SPACED_DIGITS:
        return False
    wanted = {"".join(words) for words in _spellings(part, count)}
    if MIN_PHONE_DIGITS < count <= MIN_PHONE_DIGITS + 3 and not any(map(str.isalpha, part)):
        wanted.add(digits_of(part)[-MIN_PHONE_DIGITS:])  # A country's code may have no plus.
    groups = part.replace("-", " ").split()
    if len(groups) > 2 and len(groups[0]) == 2 and _GROUPS.fullmatch(part):
        wanted.add(digits_of(part)[2:])
    wanted = {each for each in wanted if len(digits_of(each)) >= min(count, MIN_LOCAL_DIGITS)}
    spellings = [*_spellings(text, count)]
    if count >= (MIN_LOCAL_DIGITS if len(groups) > 1 else MIN_PHONE_DIGITS):
        return any(each in "".join(words) for words in spellings for each in wanted)
    return any(is_in_a_row(each, words) for words in spellings for each in wanted)


def is_in_a_row(sought: str, words: list[str]) -> bool:
    """Whether some whole words in a row spell this."""
    if sought not in (joined := "".join(words)):
        return False
    edges = {0, *accumulate(map(len, words))}
    return any(at + len(sought) in edges and joined.startswith(sought, at) for at in edges)


def _spellings(text: str, sought_digits: int) -> Iterator[list[str]]:
    """Its words and groups of digits: with any phone's prefix, and then without."""
    if not text.isascii():
        text = _ODD_DIGIT.sub(lambda digit: f"{numeric(digit[0], 0):g}", text)
    text = ungrouped(_WRITTEN_GAP.sub(" ", unescape(text)))
    if sought_digits < MIN_LOCAL_DIGITS:
        texts = [_DECIMAL_OR_TIME.sub(r"\1 point ", text)]  # 15.00 is not 1500.
    else:
        texts = [*dict.fromkeys([text, _PREFIX.sub(" ", text)])]
    return (in_digits(words_of(each), _NUMBER_WORDS) for each in texts)
