"""The words and numbers in a text, whatever its script, letter case and punctuation."""

from __future__ import annotations

from unicodedata import decimal, normalize

from workbench.evaluators.checks.patterns import compiled

WORD = compiled(r"\p{L}[\p{L}\p{M}]*|\d+")
_IGNORED = compiled(r"[\p{Cf}'’]")
_NATIVE_DIGIT = compiled(r"(?![0-9])\d")


def word_set(listed: str) -> frozenset[str]:
    return frozenset(normalize("NFC", listed).split())


NEGATIONS = word_set(
    "no not never none nothing neither nor without cannot cant dont doesnt didnt isnt arent wasnt "
    "werent wont wouldnt couldnt shouldnt havent hasnt nahi nahin nahee mat bina "
    "नहीं नही मत बिना नाही নয় না নেই இல்லை వద్దు లేదు కాదు ಇಲ್ಲ ഇല്ല નથી ਨਹੀਂ نہیں"
)
# None of these is also a common word of romanised Hindi, as "is", "the", "to" and "me" are.
_ENGLISH = word_set(
    "i im ive my am you your youre we our she her his it its they their this that there what "
    "whats which who how when where why are was were have has had will would can could should "
    "does did dont not and but of for from with about at an been old years live yes"
)
_HINDI = word_set("है हैं हूँ हूं नहीं hai hain hoon hun nahi nahin")


def plain_text(text: str) -> str:
    """In lower case, with ASCII digits, and without apostrophes or invisible characters."""
    if text.isascii():
        return text.lower().replace("'", "")
    text = normalize("NFC", _IGNORED.sub("", text).casefold())
    return _NATIVE_DIGIT.sub(lambda digit: str(decimal(digit[0], 0)), text)


def words_of(text: str) -> list[str]:
    return WORD.findall(plain_text(text))


def reads_as_english(text: str) -> bool:
    """Whether English's small words are as common here as they are in English."""
    words = [word for word in words_of(text) if not word.isdigit()]
    found = sum(word in _ENGLISH for word in words)
    if found:
        found += sum(word in ("is", "the", "to", "in", "a", "me") for word in words)
    return found >= 2 and found >= 0.3 * len(words)


def reads_as_hindi(text: str) -> bool:
    return not _HINDI.isdisjoint(words_of(text))
