"""Whether two spellings stand for the same sounds, within and across Devanagari and Roman."""

from __future__ import annotations

import re
from functools import lru_cache

from workbench.text.words import nfc

MAX_WORD_LENGTH = 60
_STEPS = [(1, 1), (1, 2), (2, 1), (1, 3), (3, 1)]
"""How many words of each side may match, since "Hosahalli" is also "Hosa Halli"."""


def _by_letter(entries: str) -> dict[str, str]:
    return {
        letter: spelt
        for each in entries.split()
        for letters, spelt in [each.split("=")]
        for letter in letters
    }


# How each letter may be written in Latin letters, in Hindi words and in English loans.
_CONSONANTS = _by_letter(
    "क=k|c|ck|q|ch ख=kh ग=g घ=gh ङञण=n च=ch|c|tch छ=chh|ch ज=j|z|g|s|dg झ=jh ट=t ठथ=th त=t|th "
    "डद=d|dh ढध=dh न=n|kn प=p फ=ph|f ब=b भ=bh म=m य=y|i र=r लळ=l व=v|w|wh शष=sh|s|ti|ssi|ch "
    "स=s|c ह=h"
)
_VOWELS = _by_letter(
    "अ=a|u आा=aa|a ई=i|ee|ii|e|ea|yi|yee इिी=i|ee|ii|e|ea|y|ie उुऊू=u|oo|uu|ou|ew "
    "ऋृ=ri|ru एेॅ=e|ay|ey|ai|a|ei|ye ऐै=ai|ae|ay|ei|e|a ओो=o|oa|ow औौ=au|ou|ow|aw|o ऑॉ=o|a|au|aw"
)
_OTHER_SIGNS = {"ं": "n|m|", "ँ": "n|", "ः": "h|", "्": "", "़": ""}
_CLUSTERS = {
    "क्ष": "ksh|x",
    "क्स": "ks|x|cs",
    "ज्ञ": "gy|jn|gn",
    "ड़": "d|r",
    "ढ़": "dh|rh",
    "ाइ": "ai|ay|i|y",
}
_LETTER = re.compile("|".join([*_CLUSTERS, "."]))
_WORD_BREAK = re.compile(r"(?<!\d) | (?!\d)")
_UNWRITTEN_VOWELS = ("", "a", "e", "o", "u")
_FOLDS = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        ("[ङञणनम]्(?=[क-भ])|ँ", "ं"),
        ("़|्$", ""),
        ("(?<=.)यी", "ई"),
        ("(?<=.)ये", "ए"),
        ("ee|ii|y$", "i"),
        ("oo", "u"),
        ("ph", "f"),
        ("ck|q", "k"),
        (r"([a-z])\1+", r"\1"),
    ]
]
_ALIKE = str.maketrans("ीूईऊषॉऑw", "िुइउशाआv")


def alike(one: str, other: str) -> bool:
    """Whether two normalised words sound the same."""
    if one == other:
        return True
    if max(len(one), len(other)) > MAX_WORD_LENGTH:
        return False
    if one.isascii() == other.isascii():
        return _folded(one) == _folded(other)
    roman, native = (one, other) if one.isascii() else (other, one)
    return _spells(roman, native)


def first_difference(said: list[str], heard: list[str]) -> tuple[int, int] | None:
    """Return the index in each list at which they stop sounding alike, or None."""
    waiting, seen = [(0, 0)], {(0, 0)}
    while waiting:
        i, j = waiting.pop()
        if (i, j) == (len(said), len(heard)):
            return None
        for di, dj in reversed(_STEPS):
            end = i + di, j + dj
            fits = end[0] <= len(said) and end[1] <= len(heard) and end not in seen
            if fits and alike(_as_one(said[i : end[0]]), _as_one(heard[j : end[1]])):
                seen.add(end)
                waiting.append(end)
    return max(seen, key=sum)


def _as_one(words: list[str]) -> str:
    """Join words with no space. Numbers stay apart, since "1 2" is not "12"."""
    return words[0] if len(words) == 1 else _WORD_BREAK.sub("", " ".join(words))


@lru_cache(maxsize=2**16)
def _folded(word: str) -> str:
    for pattern, plain in _FOLDS:
        word = pattern.sub(plain, word)
    return word.translate(_ALIKE)


def _spells(roman: str, native: str) -> bool:
    """Whether `roman` is one of the ways of writing the Devanagari word `native`."""
    places = {0}
    letters = _LETTER.findall(nfc(native))
    for letter, following in zip(letters, [*letters[1:], " "], strict=True):
        ways = _spellings(letter, following[0])
        places = {at + len(way) for at in places for way in ways if roman.startswith(way, at)}
        if not places:
            return False
    return any(roman[at:] in ("", "e", "h") for at in places)  # As in "phone" and "yeh".


@lru_cache(maxsize=4096)
def _spellings(letter: str, following: str) -> set[str]:
    if letter in _OTHER_SIGNS:
        return set(_OTHER_SIGNS[letter].split("|"))
    ways = set(
        (_CLUSTERS.get(letter) or _CONSONANTS.get(letter) or _VOWELS.get(letter, letter)).split("|")
    )
    if letter[0] not in _CONSONANTS:
        return ways
    ways |= {way * 2 for way in ways}
    if following in "ािीुूृेॅैोौॉ़्":
        return ways
    return {way + vowel for way in ways for vowel in _UNWRITTEN_VOWELS}
