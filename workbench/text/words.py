"""The words and numbers in a text, whatever its script, letter case and punctuation."""

from __future__ import annotations

import re
from unicodedata import decimal, normalize

from workbench.text.patterns import compiled

WORD = compiled(r"\p{L}[\p{L}\p{M}]*|\d+")
GROUPING = re.compile(r",(?<=[0-9],)(?<![0-9]{4},)(?=(?:[0-9]{2},){0,6}[0-9]{3}(?![0-9]))")
"""The commas of 1,50,000 and of 150,000."""
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
"""A letter of a script without spaces, at which a word may begin."""
JOINED_LETTERS = {f"{old}്\u200d": new for old, new in zip("ണനരലളക", "ൺൻർൽൾൿ", strict=True)}
JOINED_LETTERS["ত্\u200d"] = "ৎ"
"""Malayalam and Bengali letters that older keyboards type with a joiner, which must not be lost."""
_IGNORED = compiled("|".join([*JOINED_LETTERS, r"[\p{Cf}'’]"]))
_BETWEEN_ITEMS = re.compile(r"[;|\n]|,(?!\d)|(?<!\d),|(?<=\d{4}),|,(?=\d{4})")
_NATIVE_DIGIT = re.compile(r"[^\D0-9]")
_SENTENCE_END = re.compile(
    r"(?<=[.!?।。])(?<!^\d\.)(?<!\b[DM]r\.)(?<!\bRs\.)(?<!\bMrs\.)\s+|\n", re.M
)


def sentences(text: str) -> list[str]:
    """A text's sentences and lines. A list's number or a title does not end one."""
    return [piece for each in _SENTENCE_END.split(text) if (piece := each.strip())]


def nfc(text: str) -> str:
    """Return text in the one Unicode form in which we compare it."""
    return normalize("NFC", text)


def single_spaced(text: str) -> str:
    """Return text trimmed, with one space for each run of spaces and line breaks."""
    return " ".join(text.split())


def word_set(listed: str) -> frozenset[str]:
    return frozenset(nfc(listed).split())


NEGATIONS = word_set(
    "no not never none nothing neither nor without cannot cant dont doesnt didnt isnt arent wasnt "
    "werent wont wouldnt couldnt shouldnt havent hasnt nahi nahin nahee mat bina "
    "नहीं नही मत बिना नाही নয় না নেই இல்லை వద్దు లేదు కాదు ಇಲ್ಲ ഇല്ല નથી ਨਹੀਂ نہیں "
    "ना नका नको வேண்டாம் ಬೇಡ വേണ്ട ಅಲ್ಲ அல்ல അല്ല"
)
# None of these is also a common word of romanised Hindi, as "is", "the", "to" and "me" are.
_ENGLISH = word_set(
    "i im ive my am you your youre we our she her his it its they their this that there what "
    "whats which who how when where why are was were have has had will would can could should "
    "does did dont not and but of for from with about at an been old years live yes "
    "on please thank thanks sorry if by as"
)
_ENGLISH_OR_HINDI = word_set("is the to in a me")
_ROMAN_HINDI = word_set(
    "hai hain hoon hun ho tha thi hoga hogi nahi nahin haan aap aapka aapki aapke aapko apna "
    "apni apne mera meri mere mujhe maine hum tum yeh woh kya kaun kab kahan kaise kyun kitna "
    "kitni kitne ka ki ke ko se mein aur ya bhi toh liye lekin abhi bahut kuch koi kar karo karein "
    "karna kijiye bataiye batayein chahiye raha rahi rahe gayi sakta sakti sakte theek "
    "kripya dhanyavaad naam ghar saal yaar lekar karke jaldi agar yahan wahan uska uski unka "
    "iska iski humein hamara hamare hamari aapse saath baad pehle sirf wali wale kiya "
    "hota hoti hote karta karti karte rupaye din"
)
_HINDI_VERB = re.compile(r"\w{2,}(?:iye|iyega|[ay]eg[ai]|[nrl]eg[ai]|ung[ai]|[aiyrl]enge)")
"""The endings of a request and of the future, as in "dijiye" and "milega"."""
_HINDI = word_set("है हैं हूँ हूं नहीं hai hain hoon hun nahi nahin")


def plain_text(text: str) -> str:
    """Return text in lower case, with ASCII digits, and no apostrophes or invisible characters."""
    if text.isascii():
        return text.lower().replace("'", "")
    text = _IGNORED.sub(lambda found: JOINED_LETTERS.get(found[0], ""), text)
    return ascii_digits(nfc(text.casefold()))


def ascii_digits(text: str) -> str:
    return _NATIVE_DIGIT.sub(lambda digit: str(decimal(digit[0], 0)), text)


def words_of(text: str) -> list[str]:
    return WORD.findall(plain_text(text))


def items_in(text: str) -> list[str]:
    """Split a cell such as `iron, zinc; 1,500` into its items, but not at a comma in a number."""
    return [item.strip() for item in _BETWEEN_ITEMS.split(text) if item.strip()]


def reads_as_english(text: str) -> bool:
    """Whether English's small words are as common here as they are in English."""
    english, hindi, enough = _small_words(text)
    return english >= enough and english > 2 * hindi


def has_english_small_word(text: str) -> bool:
    return not _ENGLISH.isdisjoint(words_of(text))


def reads_as_romanised_hindi(text: str) -> bool:
    english, hindi, enough = _small_words(text)
    # Hindi may borrow all its nouns from English, and then has few words of its own.
    return hindi >= (enough if english else 2) and hindi > english


def _small_words(text: str) -> tuple[int, int, float]:
    """Count the common English and romanised Hindi words, and say how many make a language."""
    words = [word for word in words_of(text) if not word.isdigit()]
    english = sum(word in _ENGLISH for word in words)
    hindi = sum(bool(word in _ROMAN_HINDI or _HINDI_VERB.fullmatch(word)) for word in words)
    if english or not hindi:
        english += sum(word in _ENGLISH_OR_HINDI for word in words)
    return english, hindi, max(2, 0.3 * len(words))


def reads_as_hindi(text: str) -> bool:
    return not _HINDI.isdisjoint(words_of(text))
