"""Spoken and written numbers in one form, so that "five hundred" and "पाँच सौ" are "500"."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from typing import Any

from workbench.speech.joining import PAUSES, SAME_NUMBER, joined
from workbench.text.number_words import ENGLISH_CARDINALS, ENGLISH_ORDINALS, HINDI_CARDINALS
from workbench.text.words import word_set

MARK = "\0"
"""Put before each word that is part of a number, so that one search finds them all."""
STOP = "."
"""Stands for punctuation that no number goes on across."""


def _each(meanings: dict[str, Any]) -> dict[str, Any]:
    return {word: meaning for words, meaning in meanings.items() for word in word_set(words)}


_VALUES: dict[str, Any] = ENGLISH_CARDINALS | HINDI_CARDINALS
_VALUES |= _each({"डेढ़ डेढ dedh": Decimal("1.5"), "ढाई ढ़ाई dhai": Decimal("2.5")})
_SCALES = _each(
    {
        "hundred सौ sau": 100,
        "thousand हज़ार हजार hazaar hazar hajar": 10**3,
        "lakh lakhs lac lacs लाख": 10**5,
        "million": 10**6,
        "crore crores करोड़ करोड karod": 10**7,
        "billion": 10**9,
    }
)
_NUDGES = _each(
    {
        "साढ़े साढे sadhe saadhe": Decimal("0.5"),
        "सवा sava": Decimal("0.25"),
        "पौने paune": Decimal("-0.25"),
    }
)
_REPEATS = _each({"double डबल": 2, "triple ट्रिपल": 3})
_UNITS = _each(
    {
        "₹ rs inr rupee rupees रुपये रुपए रुपया रूपये रूपए रु rupaye rupaya rupiya": "₹",
        "$ dollar dollars डॉलर": "$",
        "€ euro euros": "€",
        "% percent प्रतिशत फ़ीसदी फीसदी": "%",
    }
)
_POINTS = word_set("point दशमलव")
_MINUS = word_set("minus माइनस")
CURRENCIES = word_set("₹ $ € rs inr")
"""These are written before the number."""
_WORDS = {*_VALUES, *_SCALES, *_NUDGES, *_REPEATS, *_MINUS, *ENGLISH_ORDINALS, *CURRENCIES}
# In Latin letters, Hindi's "do" and "teen" are also English words.
_ROMAN_HINDI = {word for word in HINDI_CARDINALS if word.isascii()} | {"sau", "sava", "dhai"}
_SELDOM_NUMBERS = {"saath", "ath", "che", "tis", "bis", "sava", "सवा"}
"""Alone, these are more often other words."""

_LINKS = "|".join(["and", "oh", *_POINTS])
_UNIT = "|".join(map(re.escape, _UNITS))
_RUN = re.compile(rf"\0[^ ]+(?: (?:(?:{_LINKS}) (?:oh ){{0,2}})?\0[^ ]+)*(?: (?:{_UNIT})(?= ))?")
_ARTICLE = re.compile(r" a (?=\0(?:hundred|thousand|lakh|million|crore|billion) )")
# Bengali's number words stay words, but "টাকা" must read alike after them and after a figure.
_TAKA = re.compile(
    r"(\d|শো?|হাজার|লাখ|লক্ষ|কোটি|এক|দুই|তিন|চার|পাঁচ|ছয়|সাত|আট|নয়|কুড়ি|ষাট|সত্তর|আশি|নব্বই) টাকা(?!\S)"
)
_FIGURE = re.compile(r"\d{1,15}(?:\.\d{1,9})?")


def is_part_of_number(word: str, hindi: bool) -> bool:
    if word[0].isdigit():
        return word[-1].isdigit()
    return word in _WORDS and (hindi or word not in _ROMAN_HINDI)


def in_figures(marked: str) -> str:
    """Rewrite each run of marked words."""
    marked = _ARTICLE.sub(" ", f" {marked} ").replace(" per cent ", " percent ")
    written = _RUN.sub(lambda run: _written(run[0]), marked)
    return written.replace("  ", " ").strip()


def with_rupee_sign(text: str) -> str:
    return _TAKA.sub(r"\1 ₹", text) if "টাকা" in text else text


@lru_cache(maxsize=2**16)
def _written(run: str) -> str:
    words = run.replace(MARK, "").split()
    said = [word for word in words if word != STOP and word not in PAUSES]
    if len(said) == 1 and said[0] in _SELDOM_NUMBERS:
        return said[0]
    written: list[str] = []
    for is_whole, stretch in groupby(
        _pieces(words), lambda p: p.isdigit() or p in (*PAUSES, SAME_NUMBER)
    ):
        pieces = [piece for piece in stretch if piece != STOP]
        written += joined(pieces) if is_whole else pieces
    return " ".join(written)


def _pieces(words: list[str]) -> list[str]:
    """Each number in figures, among the other words and the punctuation."""
    pieces, at, unit = list[str](), 0, ""
    while at < len(words):
        word, following = words[at], "".join(words[at + 1 : at + 2])
        number, end = _year(words, at) or _number(words, at)
        if end > at:
            if fraction := _fraction(words, end) if number.isdigit() else None:
                digits, end = fraction
                at, words[end - 1] = end - 1, f"{number}.{digits}"  # "lakh" may follow.
                continue
            if pieces and pieces[-1] in _MINUS:
                pieces[-1] = f"-{number}"
            else:
                pieces.append(number)
            if unit:
                pieces.append(unit)
                unit = ""
        elif word in _UNITS and following and following not in (STOP, *PAUSES):
            pieces += [unit] if unit else []
            unit = _UNITS[word]  # It is written first, and said last.
        elif word in _REPEATS and (digit := _digit(following)):
            pieces += [digit, SAME_NUMBER] * (_REPEATS[word] - 1) + [digit]
            end = at + 2
        else:
            pieces.append("0" if word == "oh" else _UNITS.get(word, word))
        at = max(end, at + 1)
    return [*pieces, unit] if unit else pieces


def _digit(word: str) -> str:
    figure = "0" if word == "oh" else str(_VALUES.get(word, word))
    return figure if len(figure) == 1 and figure.isdecimal() else ""


def _year(words: list[str], start: int) -> tuple[str, int] | None:
    """A year in halves, as in "fourteen fifty-five". "Fifteen twenty" is more often a range."""
    century, following = (ENGLISH_CARDINALS.get(w, 0) for w in [*words[start : start + 2], ""][:2])
    if not 13 <= century <= 20 or following < 10:
        return None
    rest, end = _number(words, start + 1)
    is_year = len(rest) == 2 and (century, rest) != (15, "20")
    return (f"{century}{rest}", end) if is_year else None


def _fraction(words: list[str], point: int) -> tuple[str, int] | None:
    """The digits after a spoken point, and where they end."""
    if point + 1 >= len(words) or words[point] not in _POINTS:
        return None
    end = point + 1
    while end < len(words) and _digit(words[end]):
        end += 1
    if end > point + 1:
        return "".join(map(_digit, words[point + 1 : end])), end
    if words[end].isdigit():
        return words[end], end + 1
    value, end = _small_number(words, end)
    return (str(value), end) if str(value).isdigit() else None


def _number(words: list[str], start: int) -> tuple[str, int]:
    """The longest number that begins at `start`, and where it ends."""
    if words[start][0].isdigit() and not _SCALES.keys() & words[start + 1 : start + 2]:
        figure = words[start]  # It keeps any zeros in front.
        return figure.rstrip("0").rstrip(".") if "." in figure else figure, start + 1
    groups: list[Decimal] = []  # Such as 2000, 300 and 5, each below the one before.
    at, room = start, Decimal("inf")
    while at < len(words):
        skip = bool(groups) and (words[at] == "and" or (words[at] == "," and room >= 1000))
        value, end = _small_number(words, at + skip)
        scale = _SCALES.get(words[end]) if end < len(words) else None
        if skip and (value is None or (words[at] == "," and scale is None)):
            break  # "Two thousand, three hundred" is one number, and "two thousand, three" is not.
        if scale is None:
            if value is None or (
                groups and not 0 < value < (room if words[end - 1].isdigit() else 100)
            ):
                break
            total = sum(groups) + value
            if words[end - 1] in ENGLISH_ORDINALS:
                return f"{total:.0f}{_ending(int(total))}", end
            groups.append(value)
            at = end
            break
        smaller = [group for group in groups if group < scale]
        larger = groups[: len(groups) - len(smaller)]
        scaled = Decimal(sum(smaller) + (value or 0) if smaller or value is not None else 1) * scale
        if scale == room or (larger and scaled >= larger[-1]):
            break
        groups, room, at = [*larger, scaled], Decimal(scale), end + 1
    return f"{Decimal(sum(groups)).normalize():f}", at


def _small_number(words: list[str], at: int) -> tuple[Decimal | None, int]:
    """A number that may stand before "hundred" or "lakh", and where it ends."""
    word, after = [*words[at : at + 2], "", ""][:2]
    if word in _NUDGES and (after in _VALUES or after in _SCALES):
        return _VALUES.get(after, 1) + _NUDGES[word], at + 1 + (after in _VALUES)
    if _FIGURE.fullmatch(word):
        return Decimal(word), at + 1
    if word not in _VALUES:
        ordinal = ENGLISH_ORDINALS.get(word)
        return (Decimal(ordinal), at + 1) if ordinal else (None, at)
    value, end = Decimal(_VALUES[word]), at + 1
    unit = ENGLISH_CARDINALS.get(after) or ENGLISH_ORDINALS.get(after, 0)
    if ENGLISH_CARDINALS.get(word, 0) >= 20 and 0 < unit < 10:
        value, end = value + unit, end + 1
    return value, end


def _ending(number: int) -> str:
    return "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
