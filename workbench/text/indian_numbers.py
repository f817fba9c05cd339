"""Number words of Indian languages besides Hindi, and English ones in their scripts.

Each phrase becomes figures and English scales, such as "2 thousand", which `spoken_numbers` joins.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, lru_cache
from itertools import islice, product

import regex

from workbench.text.number_words import ENGLISH_CARDINALS, OTHER_OFFSETS
from workbench.text.orthography import in_one_spelling
from workbench.text.words import plain_text

_BY_BLOCK = ("hi", "bn", "pa", "gu", "or", "ta", "te", "kn", "ml")
"""The usual language of each of Unicode's blocks from U+0900."""
SHARES_SCRIPT = {"mr": "hi", "as": "bn"}
_SCALES = {"hundred": 100, "thousand": 10**3, "lakh": 10**5, "crore": 10**7}
_ENGLISH_IN_DEVANAGARI = (
    "ज़ीरो वन टू थ्री फोर फाइव सिक्स सेवन/सेवेन एट नाइन/नाईन टेन इलेवन ट्वेल्व थर्टीन फोर्टीन फिफ्टीन "
    "सिक्सटीन सेवनटीन/सेवेंटीन एटीन नाइनटीन/नाइंटीन ट्वेंटी थर्टी फोर्टी/फॉर्टी फिफ्टी सिक्सटी "
    "सेवनटी/सेवेंटी एटी नाइनटी/नाइंटी हंड्रेड थाउजेंड/थाउजंड"
)
_ENGLISH_DIGITS = {
    "bn": "জিরো ওয়ান টু থ্রি ফোর ফাইভ সিক্স সেভেন এইট নাইন ডাবল",
    "gu": "ઝીરો વન ટુ/ટૂ થ્રી ફોર ફાઇવ/ફાઈવ સિક્સ સેવન એઇટ/એટ નાઇન/નાઈન ડબલ",
    "ta": "ஜீரோ ஒன் டூ த்ரீ ஃபோர் ஃபைவ்/பைவ் சிக்ஸ் செவன் எயிட்/எய்ட் நைன் டபுள்",
    "te": "జీరో వన్ టూ/టు త్రీ/థ్రీ ఫోర్ ఫైవ్ సిక్స్ సెవెన్/సెవన్ ఎయిట్ నైన్ డబుల్",
    "kn": "ಜೀರೋ/ಝೀರೋ ಒನ್ ಟೂ/ಟು ತ್ರೀ/ಥ್ರೀ ಫೋರ್ ಫೈವ್ ಸಿಕ್ಸ್ ಸೆವೆನ್ ಎಯ್ಟ್/ಏಟ್ ನೈನ್ ಡಬಲ್",
    "ml": "സീറോ വൺ ടു/ടൂ ത്രീ ഫോർ ഫൈവ് സിക്സ് സെവൻ എയ്റ്റ് നയൻ/നൈൻ ഡബിൾ",
}
"""From zero to nine, and "double": a phone number is often read out in English."""
_EVERYDAY = {
    "bn": "দু=2 শো=hundred শ=hundred দেড়=1.5 আড়াই=2.5 লক্ষ=lakh",
    "mr": "शे=hundred दीड=1.5 अडीच=2.5 दीडशे=150 अडीचशे=250",
    "gu": "પચીસ=25 સાઠ=60 "
    "દોઢ=1.5 અઢી=2.5 બસો=2_hundred ત્રણસો=3_hundred ચારસો=4_hundred "
    "પાંચસો=5_hundred છસો=6_hundred સાતસો=7_hundred આઠસો=8_hundred નવસો=9_hundred",
    "pa": "ਡੇਢ=1.5 ਢਾਈ=2.5",
    "ta": "ஒரு=1 ஒன்றரை=1.5 இரண்டரை=2.5 ஒண்ணு=1 ஒன்னு=1 ரெண்டு=2 மூணு=3 மூனு=3 நாலு=4 அஞ்சு=5 "
    "ஒம்பது=9 பன்னெண்டு=12 பதினஞ்சு=15 இருவது=20 நாப்பது=40 அம்பது=50 அறுவது=60 எழுவது=70 எம்பது=80",
    "te": "ఒక=1 ఒకటిన్నర=1.5 రెండున్నర=2.5 అయిదు=5 ఇరవయ్యి=20 ముప్ఫై=30 యాబై=50",
    "kn": "ಒಂದೂವರೆ=1.5 ಎರಡೂವರೆ=2.5 ಒಂದ್=1 ಎರಡ್=2 ಎರ್ಡು=2 ನಾಕು=4 ಸಾವ್ರ=thousand ಸಾವಿರ=thousand ಲಕ್ಷ=lakh",
    "ml": "ഒരു=1 ഒന്നര=1.5 രണ്ടര=2.5",
}
"""Forms that the library does not write."""
_OTHER_SPELLINGS = {
    "bn": "শো=শ",
    "kn": "ೂರು=ೂರ",
    "ml": "ഞ്ചായിര=യ്യായിര ത്തിയയ്യ=ത്തയ്യ പതായിര=പതിനായിര ൻപ=മ്പ പത്=പതു",
    "ta": "மூன்றாயிர=மூவாயிர நான்காயிர=நாலாயிர ஐந்தாயிர=ஐயாயிர ஐநூ=ஐந்நூ முந்நூ=முன்னூ த்து=த்தி",
}
"""Parts of the library's words, each with another way to write it."""
_JOINED_HUNDREDS = {"mr": "शे", "gu": "સો", "bn": "শো"}
"""As in पंधराशे, which is fifteen hundred."""
_NUKTA = "\u093c"
NINE_OR_NOT = plain_text("নয়")
_WORD = regex.compile(r"[\p{L}\p{M}\u200c\u200d]+")
_SENTENCE_PART = re.compile(r"[\u0900-\u0963\u0970-\u0d7f\u200c\u200d ]+")
MAX_PHRASE_WORDS = 4


def may_open_number(word: str, language: str | None) -> bool:
    """Whether a word, as `plain_text` gives it, is the first of any of these numbers."""
    return _opening(word.replace(_NUKTA, ""), language) is not None


def first_words(word: str, language: str | None) -> Collection[str]:
    """The words that open a number in the language of this one."""
    return _phrases(_language(word, language)) if "\u0900" <= word[:1] < "\u0d80" else ()


def language_of_number(word: str, language: str | None) -> str:
    """The language of a word that `may_open_number`."""
    meant = (_opening(key := _key(word), language) or {}).get((key,))
    own = _language(key, language)
    return "en" if own == "hi" or meant in ENGLISH_CARDINALS or meant == "double" else own


def with_figures(text: str, language: str | None) -> str:
    """Return the text with these numbers in figures. Marathi and Assamese must be named."""
    return _SENTENCE_PART.sub(lambda part: _in_figures(part[0], language), text)


def _in_figures(part: str, language: str | None) -> str:
    words = part.split(" ")
    if not any(found := [_opening(_key(word), language) for word in words]):
        return part
    at, written = 0, list[str]()
    while at < len(words):
        size, meant = 1, words[at]
        if phrases := found[at]:
            keys = tuple(map(_key, words[at : at + MAX_PHRASE_WORDS]))
            fits = (n for n in range(len(keys), 0, -1) if keys[:n] in phrases)
            if keys[0] == NINE_OR_NOT:
                meant = "9" if _is_nine("".join(written[-1:]), "".join(keys[1:2])) else meant
            elif longest := next(fits, 0):
                size, meant = longest, phrases[keys[:longest]]
        written.append(meant)
        at += size
    return " ".join(written)


def _is_nine(before: str, after: str) -> bool:
    """নয় is also "not". It is nine among digits, or before what it counts: not before "200"."""
    following = _opening(after, None)
    counts = following is not None and " " not in following.get((after,), "")
    return counts or after == "টাকা" or (before.isdigit() and len(before) == 1)


def _opening(word: str, language: str | None) -> dict[tuple[str, ...], str] | None:
    """Return the phrases that open with this word."""
    if not "\u0900" <= word[:1] < "\u0d80":
        return None
    return _phrases(_language(word, language)).get(word)


def _language(word: str, language: str | None) -> str:
    usual = _BY_BLOCK[(ord(word[0]) - 0x900) // 128]
    return language if language and SHARES_SCRIPT.get(language) == usual else usual


@lru_cache(2**16)
def _key(word: str) -> str:
    return plain_text(in_one_spelling(word)).replace(_NUKTA, "")


@cache
def _phrases(language: str) -> dict[str, dict[tuple[str, ...], str]]:
    """Return what each phrase means, by its first word."""
    meanings = defaultdict(set)
    for words, meant in _spelt(language):
        if words and (not words[1:] or _key(words[-1]) != NINE_OR_NOT):
            meanings[tuple(map(_key, words))].add(meant)
    phrases: dict[str, dict[tuple[str, ...], str]] = defaultdict(dict)
    for keys, meanings_of in meanings.items():
        # The library cuts some words short, and gives a few numbers the word of the one before.
        if len(meanings_of) == 1:
            phrases[keys[0]][keys] = meanings_of.pop()
    return phrases


def _spelt(language: str) -> Iterator[tuple[list[str], str]]:
    if language in ("hi", "mr"):
        english = [*ENGLISH_CARDINALS, "hundred", "thousand"]
        for spellings, word in zip(_ENGLISH_IN_DEVANAGARI.split(), english, strict=True):
            yield from (([each], word) for each in spellings.split("/"))
        yield ["हंड्रेड", "एंड"], "hundred and"
    if language == "hi":  # `spoken_numbers` has Hindi's own.
        return
    english = [*islice(ENGLISH_CARDINALS, 10), "double"]
    for spellings, word in zip(_ENGLISH_DIGITS.get(language, "").split(), english, strict=False):
        yield from (([each], word) for each in spellings.split("/"))
    for pair in _EVERYDAY.get(language, "").split():
        yield [pair.partition("=")[0]], pair.partition("=")[2].replace("_", " ")
    offsets = [pair for pair in OTHER_OFFSETS.items() if _language(pair[0], language) == language]
    yield from (([word], meant) for word, meant in offsets)
    from indic_numtowords import num2words

    def ways(number: int) -> list[list[str]]:
        spelt = num2words(number, lang=language, variations=True)
        for pair in _OTHER_SPELLINGS.get(language, "").split():
            part, other = pair.split("=")
            spelt = [*spelt, *(each.replace(part, other) for each in spelt if part in each)]
        return [*map(_WORD.findall, dict.fromkeys(spelt))]

    for number in range(1000):
        if number < 100 or number % 100:
            yield from ((words, str(number)) for words in ways(number))
    if language == "mr":  # It joins a fraction to the number: साडेतीन, साडेतीनशे.
        for number, (part, meant) in product([*range(1, 100), *range(100, 1000, 100)], offsets):
            figure = f"{meant} {number}" if number < 100 else f"{meant} {number // 100} hundred"
            yield from (([part + first, *rest], figure) for first, *rest in ways(number))
    if hundreds := _JOINED_HUNDREDS.get(language):
        for number in range(11, 100):
            yield from (([words[0] + hundreds], f"{number} hundred") for words in ways(number))
    for name, scale in _SCALES.items():
        for count in range(1, 10 if scale == 100 else 100):
            # A scale may take another ending before a smaller number.
            before = [
                words[:-1]
                for rest in (9, 90, 900)
                if rest < scale
                for words in ways(count * scale + rest)
                if words[-1:] in ways(rest)
            ]
            for words in ways(count * scale) + before:
                if words[:-1] in ways(count):
                    yield words[-1:], name
                is_bare = count == 1 and len(words) == 1
                yield words, name if is_bare else f"{count} {name}"
