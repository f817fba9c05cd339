"""One encoding for what can be typed in several ways, or left out, in each script."""

from __future__ import annotations

import re
from unicodedata import normalize

# Each is typed as the first, and means the second. Unicode's normal forms keep these apart.
_TYPED = (
    # A vowel typed as two signs, in Devanagari, Bengali, Gurmukhi, Gujarati, Odia and Malayalam
    "अाे=ओ अाै=औ अा=आ अो=ओ अौ=औ अॉ=ऑ आॅ=ऑ आे=ओ आै=औ एे=ऐ ाे=ो ाै=ौ ाॅ=ॉ ेा=ो ैा=ौ ॅं=ँ ॲ=अॅ "
    "অা=আ ਅਾ=ਆ ਅੈ=ਐ ਅੌ=ਔ ੲਿ=ਇ ੲੀ=ਈ ੲੇ=ਏ ੳੁ=ਉ ੳੂ=ਊ ੳੋ=ਓ ੰ=ਂ અા=આ અે=એ અૈ=ઐ અો=ઓ અૌ=ઔ "
    "ଅା=ଆ ଏୗ=ଐ ଓୗ=ଔ \u0d4c=\u0d57 ഇൗ=ഈ ഉൗ=ഊ ഒാ=ഓ ഒൗ=ഔ എെ=ഐ "
    # Marathi's eyelash ra, Tamil's Sri and Malayalam's nta
    "र्\u200d=ऱ् ஸ்ரீ=ஶ்ரீ ൻ്റ=ന്റ ൻറ=ന്റ "
    # The hamza on an alef, Persian's and Urdu's forms of yeh and kaf, and the signs in numbers
    "أ=ا إ=ا ٱ=ا ی=ي ى=ي ک=ك ٫=. ٬=, ٪=%"
)
_MEANT = dict(pair.split("=") for pair in _TYPED.split())
_MISTYPED = re.compile("|".join(sorted(_MEANT, key=len, reverse=True)))
# Letters in their joined shapes, and at full or half width
_SHAPED = re.compile("[\ufb1d-\ufdff\ufe70-\ufefc\uff01-\uffee]+")
# Arabic's short vowels and its tatweel, and Hebrew's points
_OPTIONAL = re.compile("[\u064b-\u0652\u0670\u0640\u0591-\u05bd\u05c1\u05c2\u05c7]")
# A colon is a visarga within a word, and after the few common words that end in one.
_COLON = re.compile("([क-ू]):(?=[क-ह])|(?<![ऀ-ॿ])(छ|अत|स्वत|पुन|प्रात|प्राय|नम|क्रमश|[ऀ-ॿ]{4,}त):")
_IN_ARABIC = str.maketrans({"آ": "ا", "ؤ": "و", "ئ": "ي", "پ": "ب", "ڤ": "ف"})
_NASAL = re.compile("ँ|[ङञणन]्(?=[क-घच-झट-ढत-ध])|म्(?=[प-भ])")
_LOST_TO_ENDING = re.compile("(?<=[\u0b80-\u0d7f]{4})(?:ம்|[்్್്ംుು])$")
_BORROWED_NUKTA = re.compile("(?<=[कखगजफ])़")


def in_usual_hindi(text: str) -> str:
    """Hindi is written either way: हाँ as हां, हिन्दी as हिंदी, and ज़रूर as जरूर. It takes NFC."""
    return text if text.isascii() else _NASAL.sub("ं", _BORROWED_NUKTA.sub("", text))


def as_stem(text: str) -> str:
    """Without the last sign of a southern word, which an ending replaces: ദിവസം, ദിവസമാണ്."""
    return _LOST_TO_ENDING.sub("", text)


def as_meant(text: str) -> str:
    """With one encoding for the letters that look alike and can be typed in several ways."""
    return _MISTYPED.sub(lambda found: _MEANT[found[0]], normalize("NFC", text))


def in_one_spelling(text: str, language: str | None = None) -> str:
    if text.isascii():
        return text
    text = normalize("NFC", _SHAPED.sub(lambda found: normalize("NFKC", found[0]), text))
    text = as_meant(_OPTIONAL.sub("", text))
    text = _COLON.sub(r"\1\2ः", text) if ":" in text else text
    return text.translate(_IN_ARABIC) if language == "ar" else text
