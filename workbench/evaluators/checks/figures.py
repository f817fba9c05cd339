"""Figures in text: where a number, code or unit ends, and which spellings leave it the same."""

from __future__ import annotations

import re
from itertools import chain

from workbench.text.number_words import (
    ENGLISH_CARDINALS,
    HINDI_CARDINALS,
    HINDI_FRACTIONS,
    HINDI_OFFSETS,
    OTHER_OFFSETS,
    SCALE_STEMS,
    SCALES,
)
from workbench.text.patterns import compiled
from workbench.text.short_forms import AFTER_NUMBER
from workbench.text.spoken_numbers import CURRENCIES, UNITS
from workbench.text.words import UNSPACED

EXACT_POINT = "\0"
"""Stands for the point of a decimal that may be a version or a time, so that nothing equals it."""

_RUPEE_WORDS = [word for word, sign in UNITS.items() if sign == "₹" and word not in ("₹", "re")]
_RUPEE_STEMS = [word for word in _RUPEE_WORDS if not (word in CURRENCIES or word.isascii())]
_RUPEE_SIGNS = "|".join(word for word in _RUPEE_WORDS if word in CURRENCIES)
_CURRENCY = rf"(?:\p{{Sc}}|\b(?:{_RUPEE_SIGNS}|usd|eur|gbp)\.?)"
STEMS = "|".join(sorted(SCALE_STEMS, reverse=True))
# After a stem, these make other words: "thousands of", Hazaribagh, "symptom" and "goal".
ENDING = r"(?!ों|ी|ਾਂ|[ণଣణಣണ]|\p{M}[যଯயయಯയ])[\p{L}\p{M}]{1,14}"
_INFLECTED = f"(?:{STEMS}){ENDING}"
"""A scale with an ending, as in हजारांची and லட்சமாகும்."""
_SCALE = f"(?:{_INFLECTED}|{'|'.join(sorted(SCALES))})"
_HINDI = [word for word in HINDI_CARDINALS | HINDI_FRACTIONS if not word.isascii()]
_IN_WORDS = [*ENGLISH_CARDINALS, *_HINDI]
_CARDINAL = f"(?:{'|'.join(_IN_WORDS)})"
_TENS = f"(?:{'|'.join(word for word, n in ENGLISH_CARDINALS.items() if n >= 20)})"
_OFFSET = f"(?:{'|'.join([*HINDI_OFFSETS, *OTHER_OFFSETS])})"
_WORD_END = r"\p{L}{6}|[^\P{L}\p{Latin}]\p{M}*(?<!\bर[ुू])"
"""A hyphen after this joins a word to a number, as in "helpline-1912". "INV-500" is a code."""
# In India, "Fee:- 500" is written for "Fee: 500".
_MINUS = (
    rf"(?:(?<!\d ?[ap]m|{_WORD_END})-|(?<!\w)—|(?<=[=(] ?|: )- |\b(?:minus|negative|माइनस|ऋण) )"
)
_PART = rf"(?:\d\d? ?{_SCALE}\b|\d{{3,5}}(?![\d-]))"
"""Figures that go on from a scale. Those of "2 lakh 3 years ago" do not."""
_LETTER = rf"(?:(?!{UNSPACED})\p{{L}})"
_AFTER_NUMBER = r"(?<=\d[ -]?°?[\p{L}\p{M}]{1,20})"
TO = "(?:to|se|से|ते)"
_PREFIXES = "|".join([*(word for (word,) in AFTER_NUMBER["kg"]), "मिली", "सेंटी"])
_SHORTENED = (
    "january february march april june july august september october november december "
    "minute second"
)
_REST_OF_WORD = "|".join(
    f"(?<={word[:at]}){word[at:]}" for word in _SHORTENED.split() for at in (3, 4) if word[at:]
)

_JOINS = [
    r"[-./:_'^*×÷⁄·٫٬\x00]| [/×] |e[-+]",  # 2.5, 1/2, 5-10, 9:30, 1e-5
    r"(?<!\d,\d{1,9}),(?!\d{1,9}(?:, ?| and | or )\d)",  # 2,5, but not a list such as 1,2,3
    r"(?<!\d{4}) (?=\d{3}(?!\d))",  # 1 500
    r" (?=\d\d?/\d\d?(?![\d/]))",  # 1 1/2
]
_JOIN = f"(?:{'|'.join(_JOINS)})"
_SEAMS = [
    r"(?<=(?<![\d.])\d\d?[-/.]\d\d?[-/.])(?:19|20)\d\d(?!\d)",  # The year of a date
    r"(?<=(?<!\d)(?:19|20)\d\d)-\d\d-\d\d(?!\d)",
    r"(?<=-\d\d-\d\dt?)t?\d\d:",  # The time after one
    r"(?<=\d{3}) ?/ ?\d{3}|(?<=\d{3} ?/ ?)\d{3}",  # Either of two: 102/108
    rf"(?<={STEMS})(?={ENDING})",  # 3 ಲಕ್ಷ|ದವರೆಗೆ
    rf"(?<=\d[ -]?[\u0900-\u0d7f]{{3,20}})(?<!{_PREFIXES})\p{{L}}",  # 90 ദിവസ|മാണ്
    r"(?<=\d{4}) k\b",  # Hindi's के, as it is often typed
    r"(?<=\d[ -]?\p{L}{2,20})s\b",  # 5 day|s
    rf"(?:{_REST_OF_WORD})s?\b",  # 5 Jan|uary
]
_CUTS = [
    # A number
    rf"(?<=\d)(?:\d|{_JOIN}\d| ?\p{{No}})|(?<=\d{_JOIN}|\p{{No}}|(?<![\p{{L}}\p{{M}}.])\.)\d",
    rf"(?<=(?:{_MINUS}|±)(?:{_CURRENCY} ?)?)(?:{_CURRENCY} ?)?(?:\.?\d|{_CARDINAL}\b)",
    rf"(?<=\d|\b{_CARDINAL}|{_SCALE})[ -]?{_SCALE}\b",
    r"(?<=\d ?)(?=\p{No}| ?న్నర)",
    rf"(?<=(?<![\d.])\d\d?) {TO} \d\d? ?{_SCALE}\b",  # 4| to 5 thousand
    # A number in words
    rf"(?<=\b{_CARDINAL})\w|(?<=\w|\b(?:{_TENS}|{_SCALE}(?: and)?)[ -]){_CARDINAL}\b",
    rf"(?<=\b{_TENS})[ -]{_CARDINAL}\b",
    rf"(?<=\d|\b{_CARDINAL})(?: and a half| point {_CARDINAL})\b",
    rf"(?<=\b{_OFFSET} ₹?)(?:₹?\d|{_CARDINAL}\b|\w+ {_SCALE})",
    rf"(?<=\b{_CARDINAL} point )(?:\d|{_CARDINAL}\b)",
    # An amount in parts: 2 lakh |50 |thousand
    rf"(?<=(?:\d|\b{_CARDINAL}|\b{_OFFSET}|{_SCALE})[ -]){_SCALE}\b",
    rf"(?<=\b{_SCALE})(?:(?: and)? {_CARDINAL}\b| {_PART})|(?<=\b{_SCALE} ){_PART}",
    # A code or a version
    rf"(?<=[a-z])(?:(?<!{_CURRENCY}|\bv)\d|[a-z]{{1,20}}-?\d)",
    r"(?<=[a-z]\d{1,20})[a-z]|(?<=\d)(?:[a-z]{1,20}\d|(?:[a-fi-rtux-z]|(?-i:[GHS]))\b)",
    r"(?<=\d)(?:ए|बी|सी|डी|ई|एफ|जी|एच)\b",  # The bus 534|बी
    r"(?<=\d)[-.](?:[a-z]\b|[a-z]{1,9}\d|(?:alpha|beta|rc|dev)\b)",
    r"(?<=[a-z])[a-z][-+](?!\w)|(?<=[a-z]\d)\+",  # A|B+
    r"(?<=\b(?:[abo]|ab)-)(?!ve|neg)[a-z]",  # O-|positive
    # A unit
    rf"{_AFTER_NUMBER}(?:{_LETTER}|[/·^]\w|\p{{No}}| per (?:kg|kilo|m?l\b))|(?<=\d ?%)/\w",
    r"(?<=[a-z])(?<!\bus)\$",
]
_CUT = compiled(f"(?i)(?!{'|'.join(_SEAMS)})(?:{'|'.join(_CUTS)})")
_FIGURE = compiled(
    rf"(?i)\p{{N}}|\b(?:{_CARDINAL}|hundred|thousand|सौ|हजार|लाख)\b|\b(?:[a-z]|ab)[-+](?!\w)"
)

_WITH_COMMAS = re.compile(r"(?<!\d)(?<!\d\.)\d++(?:,\d++)++")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})")
_ROUND = re.compile(r"\d,\d00|.*,000")
_DECIMAL = re.compile(r"(?<!\d)(?<!\d\.)(\d++)\.(\d++)(?!\.\d)")
_MONEY = compiled(rf"(?i)(?<={_CURRENCY} ?-?[\d,]{{0,20}})")
_MEASURED = compiled(
    r"(?i) ?(?:[%°\p{Sc}]|/-|(?:[kmcµμ]?[gml]|mcg|[kmg]?w|kwh|lb|oz|ft|sec|second|minute|hour|"
    rf"percent|rs|rupee|dollar|euro|pound|inr|usd|eur|kilo\w*|रुपये|रुपए|किलो|{_SCALE})s?\b)"
)
_SPACE_BEFORE_UNIT = re.compile(r"(?i) (?<=\d )(?=%|(?:[kmc][gml]|mcg|[kmg]b|kwh?|[ap]m)s?\b)")
_BEFORE_WORD = compiled(
    rf"(?<=\d)(?:-?(?=[A-Za-z]{{3,}}+(?!\d)|(?!\p{{Latin}}){_LETTER}[\p{{L}}\p{{M}}]{{2}}|শো|शे|सौ)|-(?=[kmc][gml]\b))"
)
_RUPEES = compiled(
    rf"(?i)(?:₹|\b(?:{_RUPEE_SIGNS})\.?) ?(?P<amount>\d++(?:\.\d++)?)(?:/-)?"
    rf"|(?<![\w.,/\x00-]|\p{{Sc}}|(?:\d|{_SCALE}) )(?P<amount>\d++(?:\.\d++)?)"
    rf" ?(?:/-|(?:(?:{'|'.join(_RUPEE_STEMS)})[\p{{L}}\p{{M}}]*|{'|'.join(_RUPEE_WORDS)})\b)"
)
_GAP_AFTER_CURRENCY = compiled(rf"(?i)(?:(?<!\p{{Sc}})\. ?| )(?=\d)(?<={_CURRENCY} ?)")
_AFTER_A_NAME = compiled(
    r"(?<=\p{L}-?|\b(?:\p{Lu}\w{1,30}|(?i:version|ver\.?|release|section|clause|code)):? )"
)
# Of two symbols that differ only in letter case, the rarer: MW and mW, Mb and MB, mM and mm.
_CASED_UNIT = re.compile(
    r"(?=[BCGKMNPSTkmnpµμ])(?:(?<![^\W\d])(?:M(?:Wh?|Ah|Sv|J|Ω)|m(?:Hz|Pa|M|S)|[µμn]M|[KMGT]b|[kK]B|[kKMGT]Bps)\b"
    r"|(?:(?<=\d)|(?<=\d ))(?:M[gmsVANL]?|P[FWJ]|pA|Nm|Cal)\b|(?<=\d )[BGST]\b)"
    r"|(?<=\d)[GHS]\b"  # The bus 21G is no 21 grams.
)
_UNIT_OR_CODE = re.compile(r"(?i)(?<=\d)[ghs]\b")
_METRIC = {
    word: unit
    for unit in ("km", "m", "cm", "mm", "kg", "g", "mg", "ml", "l")
    for short, ways in AFTER_NUMBER.items()
    if ways & AFTER_NUMBER[unit]
    for word in chain([short], *ways)
    if word != unit and word not in SCALES
}
_METRIC_IN_FULL = compiled(rf"(?<=\d)[ -]?({'|'.join(_METRIC)})\b(?! ?(?:मीटर|ग्राम|लीटर|met[er]))")


def has_figure(text: str) -> bool:
    return _FIGURE.search(text) is not None


def cuts_figure(text: str, at: int) -> bool:
    """Whether what stands on one side of this place would be another figure without the other."""
    return _CUT.match(text, at) is not None


def without_case(text: str) -> str:
    """In lower case, but for the units whose letter case is their meaning."""
    parts, end = list[str](), 0
    for unit in _CASED_UNIT.finditer(text):
        parts += text[end : unit.start()].casefold(), unit[0].replace("KB", "kB")
        end = unit.end()
    return "".join(parts) + text[end:].casefold()


def ungrouped(text: str) -> str:
    """Without the commas of 1,50,000 and of 150,000."""
    if "," not in text:
        return text
    return _WITH_COMMAS.sub(
        lambda n: n[0].replace(",", "") if _GROUPED.fullmatch(n[0]) else n[0], text
    )


def with_units_joined(text: str) -> str:
    """With 5 kg and 5 किलो as 5kg, and Rs. 5 as Rs5. One letter stays apart: 5 g is not 5G."""
    text = _METRIC_IN_FULL.sub(lambda unit: f" {_METRIC[unit[1]]}", text)
    return _GAP_AFTER_CURRENCY.sub("", _SPACE_BEFORE_UNIT.sub("", text))


def with_codes_folded(part: str, text: str) -> tuple[str, str]:
    """Both texts with 4G as 4g, if the `part` has such a letter itself."""
    if not _UNIT_OR_CODE.search(part):
        return part, text
    return _UNIT_OR_CODE.sub(_lower, part), _UNIT_OR_CODE.sub(_lower, text)


def with_words_apart(text: str) -> str:
    """With 2lakh as 2 lakh, 500रुपये as 500 रुपये, and 500-mg as 500 mg."""
    return _BEFORE_WORD.sub(" ", text)


def with_rupee_sign(text: str) -> str:
    """With Rs. 500 and 500 रुपये as ₹500."""
    return _RUPEES.sub(r"₹\g<amount>", text)


def as_lists(text: str) -> str:
    """With 99,101 as two numbers. Money and round amounts, such as 1,500, stay one."""

    def listed(number: re.Match[str]) -> str:
        is_amount = _ROUND.fullmatch(number[0]) or _MONEY.match(text, number.start())
        return ungrouped(number[0]) if is_amount else number[0].replace(",", ", ")

    return _WITH_COMMAS.sub(listed, text)


def without_zeros(text: str) -> str:
    """Without the zeros that end any decimal."""
    return _DECIMAL.sub(_trimmed, text)


def as_amounts(text: str, *, bare_too: bool, point: str = ".") -> str:
    """Without the zeros that end an amount. Other decimals, such as a version, get this `point`.

    An amount has a currency, a unit or grouping commas, or ends in .0 or .00. With `bare_too`,
    so is any decimal that follows no name.
    """

    def rewritten(decimal: re.Match[str]) -> str:
        whole, fraction, start = decimal[1], decimal[2], decimal.start()
        is_grouped = len(whole) == 3 and text[max(start - 2, 0) : start - 1].isdigit()
        is_grouped &= text[start - 1 : start] == ","
        if len(fraction) == 3 and len(whole) <= 3 and whole != "0" and not is_grouped:
            is_amount = False  # In much of the world, 1.500 is 1500.
        elif is_grouped or _MONEY.match(text, start) or _MEASURED.match(text, decimal.end()):
            is_amount = True
        elif _AFTER_A_NAME.match(text, start):
            is_amount = fraction == "00" and text[start - 1] == " "
        else:
            is_amount = bare_too or not fraction.strip("0")
        return _trimmed(decimal) if is_amount else whole + point + fraction

    return _DECIMAL.sub(rewritten, text) if "." in text else text


def _trimmed(decimal: re.Match[str]) -> str:
    return decimal[0].rstrip("0").rstrip(".")


def _lower(found: re.Match[str]) -> str:
    return found[0].lower()
