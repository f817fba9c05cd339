"""Spoken and written numbers in one form, so that "five hundred" and "पाँच सौ" are "500"."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from typing import Any

from workbench.text.number_words import (
    ENGLISH_CARDINALS,
    ENGLISH_ORDINALS,
    HINDI_CARDINALS,
    HINDI_FRACTIONS,
    HINDI_OFFSETS,
    REPEATS,
    SCALE_VALUES,
    by_word,
)
from workbench.text.words import plain_text, word_set

MARK = "\0"
"""Put before each word that is part of a number, so that one search finds them all."""
STOP = "."
"""Stands for punctuation that no number goes on across."""
PAUSES = (",", "-")
"""What may stand within a number that is read out, from the longer pause to the shorter."""
SAME_NUMBER = "+"
"""Stands between digits that are surely read out, as those of "double five" are."""
PHONE_DIGITS = 10
PIN_DIGITS = 6

_VALUES: dict[str, Any] = ENGLISH_CARDINALS | HINDI_CARDINALS | HINDI_FRACTIONS
UNITS = by_word(
    {
        "₹ rs inr rupee rupees रुपये रुपए रुपया रूपये रूपए रु rupaye rupaya rupiya": "₹",
        "টাকা টকা ਰੁਪਏ ਰੁਪਿਆ રૂપિયા ଟଙ୍କା ரூபாய் ரூபா రూపాయలు రూపాయి ರೂಪಾಯಿ ರೂಪಾಯಿಗಳು രൂപ": "₹",
        "रुपीज़ रुपीज रुपीस रूपीस रुपयों रूपया rupay rupaiye rupaiya rupiye rupye rupya": "₹",
        "re रू ரூ రూ ರೂ രൂ રૂ રુ ਰੁ ਰੁਪਈਏ ரூபாய்கள் రూపాయల ರೂಪಾಯ್ ರುಪಾಯಿ রুপি": "₹",
        "$ usd dollar dollars डॉलर डालर ডলার டாலர் డాలర్లు ಡಾಲರ್ ഡോളർ ડોલર ਡਾਲਰ": "$",
        "€ eur euro euros यूरो": "€",
        "£ gbp pound pounds पाउंड": "£",
        "¥ yen": "¥",
        "% percent प्रतिशत फ़ीसदी फीसदी परसेंट पर्सेंट pratishat टक्के टक्क्यां": "%",
        "শতাংশ পার্সেন্ট ટકા ਪ੍ਰਤੀਸ਼ਤ ਫੀਸਦੀ ପ୍ରତିଶତ சதவீதம் சதவிகிதம் பர்சன்ட் பர்சென்ட்": "%",
        "శాతం పర్సెంట్ ಪ್ರತಿಶತ ಶೇಕಡಾ ಶೇಕಡ ಪರ್ಸೆಂಟ್ ശതമാനം": "%",
    }
)
POINTS = word_set("point दशमलव पॉइंट प्वाइंट")
MINUS = word_set("minus माइनस")
CURRENCIES = word_set("₹ $ € £ ¥ rs inr usd eur gbp रु रू ரூ రూ ರೂ രൂ રૂ રુ ਰੁ")
"""These are written before the number."""
_CURRENCY_WORDS = {word for word, sign in UNITS.items() if sign != "%"} - {*CURRENCIES, "re"}
"""These belong to the number before them, or else to the one after."""
_WORDS = {
    *_VALUES,
    *SCALE_VALUES,
    *HINDI_OFFSETS,
    *REPEATS,
    *MINUS,
    *ENGLISH_ORDINALS,
    *CURRENCIES,
    *_CURRENCY_WORDS,
}
# In Latin letters, Hindi's "do" and "teen" are also English words.
_ROMAN_HINDI = {word for word in HINDI_CARDINALS if word.isascii()} | {
    "sau",
    "sava",
    "sawa",
    "dhai",
}
_SELDOM_NUMBERS = {"saath", "ath", "che", "tis", "bis", "sava", "sawa", "सवा"}
"""Alone, these are more often other words."""

LINKS = frozenset(["and", "oh", *POINTS])
_LINKS = "|".join(sorted(LINKS))
_UNIT = "|".join(word for word, sign in UNITS.items() if sign == "%")
_RUN = re.compile(rf"(\0[^ ]+(?: (?:(?:{_LINKS}) (?:oh ){{0,2}})?\0[^ ]+)*(?: (?:{_UNIT})(?= ))?)")
_AROUND_RUN = f"{MARK} {STOP},-"
_VERB_STEMS = word_set(
    "लिख भेज बता दे डाल दिला दिखा करा करवा लगा हटा बढ़ा बदल रोक छोड़ खोल जोड़ बोल सुना समझा रहने "
    "छिड़क बो पिला खिला काट चला निकाल पहुँचा पहुंचा भिजवा लौटा चढ़ा घटा उतार पढ़ गिरा "
    "likh bhej bata de daal dal dila dikha kara karwa laga hata badal rok chhod khol bol rehne"
)
_ASKED_FOR = word_set("कर kar पैसे पैसा paise paisa")
"""After these, दो is "give" only before a pause: कर also ends "मिला कर", and money is counted."""
_ADDRESSES = word_set("भैया भाई जी सर मैडम ना प्लीज प्लीज़ bhaiya bhai ji sir madam na please")
_BEFORE_ENGLISH_DO = word_set("i you we they can cant could will would should must dont how what")
_AFTER_ENGLISH_DO = word_set("i you we they not it this that so")
_DO = re.compile(r"\0(दो|do)(?= (?:\0[.,] |([^ ]*)))")
_SHORT_SCALE = re.compile(r"(\0(?:[₹$€£]|rs|inr) \0[\d.]+) (k|l|cr)(?= )")
SHORT_SCALES = {"k": "thousand", "l": "lakh", "cr": "crore"}
LARGE_SCALES = [word for word, value in SCALE_VALUES.items() if value >= 1000]
COUNTED_APART = word_set(
    "time times year years month months week weeks day days "
    "बार साल महीने हफ्ते हफ़्ते दिन baar saal mahine hafte din"
)
_LARGE = "|".join(LARGE_SCALES)
_THEN_A_COUNT = re.compile(
    rf"(\0(?:{_LARGE})) (?=\0(?!{_LARGE}|hundred|सौ|sau)[^ ]+ (?:{'|'.join(COUNTED_APART)}) )"
)
"""The two of "5 lakh two years ago" is no part of the amount."""
_ARTICLE = re.compile(r" a (?=\0(?:hundred|thousand|lakh|million|crore|billion) )")
_AND_A_HALF = re.compile(rf"(\0(?:{'|'.join(ENGLISH_CARDINALS)}|\d+)) and (?:a )?half(?= )")
_HALF_A = re.compile(r" half a (?=\0(?:lakh|million|crore|billion) )")
_MAY_BE_MONEY = re.compile(r"\0(?:[₹$€£]|rs|inr|dollar|1 )")
_ONE_RUPEE = re.compile(r" re (?:\0\. )?(?=\x001 )")
_US_DOLLARS = re.compile(r" us (?=\0(?:\$|dollars?) )")
_SMALL_CHANGE = re.compile(
    r" (?:(\d+) ([₹$€£]) (?:and |और )?)?(\d\d?) (cents?|pence|paise|paisa|पैसे)(?= )"
)
_PLUS = re.compile(r" (?:plus|प्लस) (?=\d{11,13} )")
"""That of a country's code, whose sign is dropped as punctuation."""
_SIGNS_AND_COINS = ("plus", "प्लस", "cent", "pence", "pais", "पैसे")
_COINS = {"cent": "$", "cents": "$", "pence": "£"}
# "A 20 second delay" is said just as "the 22nd" is.
_TENS_SECOND = re.compile(r"\0([2-9]0) \0second ")
_TENS = {str(value): word for word, value in ENGLISH_CARDINALS.items()}
_DAY, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:19|20)\d\d"
_DATE = re.compile(rf"{_DAY} {_DAY} {_YEAR}|{_YEAR} {_DAY} {_DAY}")
_FIGURE = re.compile(r"\d{1,15}(?:\.\d{1,9})?")
_ORDINAL_ENDING = "व(?:ीं|ाँ|ां|ें)(?![ऀ-ॣ])"
_ORDINAL = re.compile(f"([ऀ-ॣ]+?)({_ORDINAL_ENDING})")
_BEFORE_ORDINAL_ENDING = re.compile(rf"(?<=\d) (?={_ORDINAL_ENDING})")


def is_part_of_number(word: str, hindi: bool) -> bool:
    if word[0].isdigit():
        return word[-1].isdigit()
    return word in _WORDS and (hindi or word not in _ROMAN_HINDI)


def _short(word: str) -> str:
    for long, short in ("ee", "i"), ("oo", "u"), ("chch", "ch"), ("w", "v"), ("z", "j"):
        word = word.replace(long, short)
    return re.sub(r"(.)\1", r"\1", word)


# Shorter words are too like others: "saat" is seven, but "sat" is not.
_BY_SHORT = {
    _short(word): word
    for word in sorted(_WORDS - {*ENGLISH_CARDINALS, *ENGLISH_ORDINALS, *REPEATS, *UNITS})
    if word.isascii() and len(_short(word)) > 4
}


def _as_heard() -> Iterator[tuple[str, str]]:
    """Each number spelt by ear, with its usual spelling: a last h dropped, or u for a short a."""
    opens_with_short_a = re.compile("(?:[क-ह]्)*[क-ह](?![़-्])").match
    with_short_a = {value for word, value in HINDI_CARDINALS.items() if opens_with_short_a(word)}
    for word, value in HINDI_CARDINALS.items():
        ways = {word, re.sub("ah$", "a", word)}
        if value in with_short_a:
            ways |= {re.sub("^([^aeiou]+)a(?![aeiou])", r"\1u", way) for way in ways}
        yield from ((way, word) for way in sorted(ways - {word}))


_BY_EAR = dict(_as_heard())
_ALSO_WORDS = {"che": "chhe", "ath": "aath", "bis": "bees", "tis": "tees"} | {
    word: _BY_EAR.pop(word)
    for word in word_set("bara tera chauda sola satra sutra chha chhu chhuttis")
}
"""Numbers only before what they count: "bara" is also big, "tera" your and "chauda" wide."""
_BY_SHORT |= {_short(way): word for way, word in _BY_EAR.items() if way.endswith("a")}
_COUNTED = word_set(
    "rupaye rupees rupay rupaiye rupiye rupye baje tarikh tareekh minute minat ghante hafte mahine "
    "kilo percent pratishat रुपये रुपए रूपये रूपए बजे तारीख मिनट घंटे हफ्ते महीने किलो परसेंट प्रतिशत"
) | {*SCALE_VALUES}
"""Words that "your" or "big" can't well stand before, as they can before "din" or "saal"."""
_BEFORE_A_WORD = re.compile(
    rf"\b({'|'.join(sorted(_ALSO_WORDS)).replace('a', 'aa?')})(?= +([^\s.,;:?!।]+))", re.I | re.A
)


def usual_spelling(word: str) -> str:
    """Return a romanised Hindi number as our tables spell it, and other words as they are."""
    return word if word in _WORDS else _BY_EAR.get(word) or _BY_SHORT.get(_short(word), word)


def with_counts_spelt_out(text: str) -> str:
    """Return romanised Hindi with "bara baje" as "barah baje", and "bara ghar" as it is."""

    def spelt(found: re.Match[str]) -> str:
        counts = usual_spelling(plain_text(found[2])) in _COUNTED
        return _ALSO_WORDS[found[1].lower().replace("aa", "a")] if counts else found[0]

    return _BEFORE_A_WORD.sub(spelt, text)


def with_ordinals_apart(piece: str) -> str:
    """Return Hindi's दसवीं as a number and an ending, which `in_figures` joins as 10वीं."""
    found = _ORDINAL.search(piece) if "व" in piece else None
    is_ordinal = found and (found[1] in HINDI_CARDINALS or found[1] in SCALE_VALUES)
    return _ORDINAL.sub(r"\1 \2", piece, 1) if is_ordinal else piece


def is_verb(before: str, word: str, after: str) -> bool:
    """Whether दो or "do" is a verb here, and not 2. `after` is empty if a pause follows."""
    if word == "do" and (before in _BEFORE_ENGLISH_DO or after in _AFTER_ENGLISH_DO):
        return after.lstrip(MARK) not in _COUNTED
    is_last = not after or after in _ADDRESSES
    return word in ("दो", "do") and (before in _VERB_STEMS or (is_last and before in _ASKED_FOR))


def in_figures(marked: str) -> tuple[str, list[str]]:
    """Return the text with each run of marked words written in figures, and those runs."""
    marked, runs = f" {marked} ", list[str]()
    if " half " in marked:
        marked = _HALF_A.sub(" \x000.5 ", _AND_A_HALF.sub("\\1 point \0five", marked))
    marked = _THEN_A_COUNT.sub(f"\\1 {MARK}{STOP} ", marked)
    if " a " in marked:
        marked = _ARTICLE.sub(" ", marked)
    if "\0second " in marked:
        marked = _TENS_SECOND.sub(lambda found: f"\0{_TENS[found[1]]} \0second ", marked)
    for found in (
        reversed([*_DO.finditer(marked)]) if "\0दो " in marked or "\0do " in marked else ()
    ):
        at = found.start()
        if is_verb(marked[marked.rfind(" ", 0, at - 1) + 1 : at - 1], found[1], found[2] or ""):
            marked = marked[:at] + marked[at + 1 :]
            runs.append("give")
    if _MAY_BE_MONEY.search(marked):
        marked = _SHORT_SCALE.sub(lambda found: f"{found[1]} \0{SHORT_SCALES[found[2]]}", marked)
        marked = _US_DOLLARS.sub(" ", _ONE_RUPEE.sub(" \0₹ ", marked))
    parts = _RUN.split(marked.replace(" per cent ", " percent "))
    runs += filter(None, [run.strip(_AROUND_RUN) for run in parts[1::2]])
    parts[1::2] = map(run_in_figures, parts[1::2])
    written = "".join(parts).replace("  ", " ")
    if " व" in written:
        written = _BEFORE_ORDINAL_ENDING.sub("", written)
    if any(map(written.__contains__, _SIGNS_AND_COINS)):
        written = _SMALL_CHANGE.sub(_as_decimal, _PLUS.sub(" ", written))
    return written.strip(), runs


def _as_decimal(found: re.Match[str]) -> str:
    """Return "5 $ and 50 cents" as "5.5 $"."""
    whole, currency, part, coin = found.groups()
    amount = Decimal(whole or 0) + Decimal(part) / 100
    return f" {amount.normalize():f} {currency or _COINS.get(coin, '₹')}"


@lru_cache(maxsize=2**16)
def run_in_figures(run: str) -> str:
    words = run.replace(MARK, "").split()
    said = [word for word in words if word != STOP and word not in PAUSES]
    if len(said) == 1 and said[0] in _SELDOM_NUMBERS:
        return said[0]
    written: list[str] = []
    for is_whole, stretch in groupby(
        _pieces(words), lambda p: p.isdigit() or p in (*PAUSES, SAME_NUMBER)
    ):
        pieces = [piece for piece in stretch if piece != STOP]
        written += _join_digit_groups(pieces) if is_whole else pieces
    return " ".join(written)


def _pieces(words: list[str]) -> list[str]:
    """Return the words and punctuation, with each number in figures."""
    pieces, at, unit = list[str](), 0, ""
    while at < len(words):
        word, following = words[at], "".join(words[at + 1 : at + 2])
        number, end = _year(words, at) or _number(words, at)
        if end > at:
            if number.isdigit() and (fraction := _fraction(words, end)):
                # Read the decimal again as a figure, since "lakh" may follow it.
                digits, end = fraction
                at = end - 1
                words[at] = f"{number}.{digits}"
                continue
            if pieces and pieces[-1] in MINUS:
                pieces[-1] = f"-{number}"
            else:
                pieces.append(number)
            if unit:
                pieces.append(unit)
                unit = ""
        elif word in _CURRENCY_WORDS and pieces and pieces[-1][-1].isdigit():
            pieces.append(UNITS[word])
        elif word in _CURRENCY_WORDS and not _opens_amount(words, at + 1):
            pieces.append(word)
        elif word in UNITS and following and following not in (STOP, *PAUSES):
            pieces += [unit] if unit else []
            unit = UNITS[word]  # It is written first, and said last.
        elif word in REPEATS and (digit := _digit(following)):
            pieces += [digit, SAME_NUMBER] * (REPEATS[word] - 1) + [digit]
            end = at + 2
        else:
            pieces.append("0" if word == "oh" else UNITS.get(word, word))
        at = max(end, at + 1)
    return [*pieces, unit] if unit else pieces


def _opens_amount(words: list[str], at: int) -> bool:
    """Whether a number begins here. In "रुपये दो", the last word is "give"."""
    end = _number(words, at)[1] if at < len(words) else at
    return words[at:end] not in ([], ["दो"], ["do"])


def _digit(word: str) -> str:
    """Return the single digit that a word stands for, or "" if it is not one."""
    figure = "0" if word == "oh" else str(_VALUES.get(word, word))
    return figure if len(figure) == 1 and figure.isdecimal() else ""


def _year(words: list[str], start: int) -> tuple[str, int] | None:
    """Read a year said in halves, as in "fourteen fifty-five", and return it with its end.

    "Fifteen twenty" is more often a range.
    """
    century, following = (ENGLISH_CARDINALS.get(w, 0) for w in [*words[start : start + 2], ""][:2])
    if not 13 <= century <= 20 or following < 10:
        return None
    rest, end = _number(words, start + 1)
    is_year = len(rest) == 2 and (century, rest) != (15, "20")
    return (f"{century}{rest}", end) if is_year else None


def _fraction(words: list[str], point: int) -> tuple[str, int] | None:
    """Return the digits after a spoken point, and where they end."""
    if point + 1 >= len(words) or words[point] not in POINTS:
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
    """Return the longest number that begins at `start`, and where it ends."""
    if words[start][0].isdigit() and not SCALE_VALUES.keys() & words[start + 1 : start + 2]:
        figure = words[start]  # It keeps any zeros in front.
        return figure.rstrip("0").rstrip(".") if "." in figure else figure, start + 1
    # `groups` are such as 2000, 300 and 5, each below the one before.
    groups: list[Decimal] = []
    at, last_scale = start, Decimal("inf")
    while at < len(words):
        skip = bool(groups) and (words[at] == "and" or (words[at] == "," and last_scale >= 1000))
        value, end = _small_number(words, at + skip)
        scale = SCALE_VALUES.get(words[end]) if end < len(words) else None
        if skip and (value is None or (words[at] == "," and scale is None)):
            break  # "Two thousand, three hundred" is one number, and "two thousand, three" is not.
        if scale is None:
            if value is None or (
                groups and not 0 < value < (last_scale if words[end - 1].isdigit() else 100)
            ):
                break
            total = sum(groups) + value
            if words[end - 1] in ENGLISH_ORDINALS:
                return f"{total:.0f}{_ordinal_suffix(int(total))}", end
            groups.append(value)
            at = end
            break
        smaller = [group for group in groups if group < scale]
        larger = groups[: len(groups) - len(smaller)]
        scaled = Decimal(sum(smaller) + (value or 0) if smaller or value is not None else 1) * scale
        if scale == last_scale or (larger and scaled >= larger[-1]):
            break
        groups, last_scale, at = [*larger, scaled], Decimal(scale), end + 1
    return f"{Decimal(sum(groups)).normalize():f}", at


def _small_number(words: list[str], at: int) -> tuple[Decimal | None, int]:
    """Return a number that may stand before "hundred" or "lakh", and where it ends."""
    word, after = [*words[at : at + 2], "", ""][:2]
    if word in HINDI_OFFSETS and after.isdecimal():
        return Decimal(after) + HINDI_OFFSETS[word], at + 2
    if word in HINDI_OFFSETS and (after in _VALUES or after in SCALE_VALUES):
        return _VALUES.get(after, 1) + HINDI_OFFSETS[word], at + 1 + (after in _VALUES)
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


def _ordinal_suffix(number: int) -> str:
    return "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


def _join_digit_groups(stretch: list[str]) -> list[str]:
    """Return the numbers in a stretch of digits and pauses: "98765-43210" is one, "1-2" is two."""
    groups = [each for each in stretch if each.isdigit()]
    if len(groups) < 2:
        return groups
    if _DATE.fullmatch(" ".join(groups)):
        return groups
    pause = next((each for each in PAUSES if each in stretch), None)
    if pause is None:
        if [*map(len, groups[:2])] == [5, 5] and 0 < len("".join(groups[2:])) <= 2:
            return ["".join(groups[:2]), *groups[2:]]  # A phone number, and then a count.
        is_one = SAME_NUMBER in stretch or _is_one_number(groups, paused=False)
        return ["".join(groups)] if is_one else groups
    parts = [
        _join_digit_groups([*part])
        for is_pause, part in groupby(stretch, pause.__eq__)
        if not is_pause
    ]
    apart = [number for part in parts for number in part]
    is_then_a_count = len(apart) == 2 and len(apart[0]) >= PIN_DIGITS and len(apart[1]) == 1
    complete = pause == "," and (is_then_a_count or max(map(len, apart)) >= PHONE_DIGITS)
    return ["".join(groups)] if not complete and _is_one_number(groups, paused=True) else apart


def _is_one_number(groups: list[str], paused: bool) -> bool:
    """Whether these groups of digits read as one phone number, PIN or account number."""
    sizes = [*map(len, groups)]
    if max(sizes) >= PHONE_DIGITS:  # Only a country's code, or a zero, belongs with it.
        return groups[:-1] in (["0"], ["1"], ["91"])
    if sizes.count(1) >= 3:  # Two digits are as often a range: "दो तीन दिन".
        return True
    if any(group[0] == "0" and (len(group) > 1 or not paused) for group in groups[1:]):
        return True
    if sum(sizes) >= PHONE_DIGITS:
        return not all(group.endswith("00") for group in groups)
    is_even = not paused and len(set(sizes)) == 1 and sum(sizes) >= PIN_DIGITS
    return is_even and not all(group.endswith("0") for group in groups)
