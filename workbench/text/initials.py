"""An abbreviation as one word and as its letters: "UPI", "U.P.I." and यू पी आई."""

from __future__ import annotations

import re
from collections.abc import Iterator
from string import ascii_lowercase

import regex

MAX_LETTERS = 10
HALF_OF_DAY = regex.compile(r"(?<!\p{L}\.?)([apAP])\.[mM](?!\.?\p{L})")
"""It is one word, with its stops or without."""

_NAMES = "ए बी सी डी ई एफ़/एफ जी एच आई जे के एल एम एन ओ पी क्यू आर एस टी यू वी डब्लू/डब्ल्यू एक्स वाई ज़ेड/जेड"
_LETTERS = {
    name: letter
    for letter, names in zip(ascii_lowercase, _NAMES.split(), strict=True)
    for name in (letter, letter.upper(), *names.split("/"))
}
_IN_DEVANAGARI = {ord(letter): name for name, letter in _LETTERS.items() if not name.isascii()}
_WORD = regex.compile(r"[\p{L}\p{M}'’]+")
_LETTER = rf"(?:[a-zA-Z]|{'|'.join(re.split('[ /]', _NAMES))})(?![\w\u0900-\u0963'’])"
_SPELT_OUT = re.compile(rf"(?<![\w\u0900-\u0963'’]){_LETTER}(?:[ .-]{{1,2}}{_LETTER})+")


def with_references_initials(reference: str, transcript: str) -> str:
    """Return the transcript, with abbreviations joined or apart as the reference has them."""
    reference = HALF_OF_DAY.sub(r"\1m", reference)
    said_apart = {*_SPELT_OUT.findall(reference)}
    if not (said_apart or _SPELT_OUT.search(transcript)):
        return transcript
    said = {word.lower(): word for word in _WORD.findall(reference)}

    def joined(found: re.Match[str]) -> str:
        if found[0] in said_apart:
            return found[0]
        letters, at, words = _WORD.findall(found[0]), 0, []
        while at < len(letters):
            known = ((size, said[word]) for size, word in _words_at(letters, at) if word in said)
            size, word = next(known, (1, letters[at]))
            words.append(word)
            at += size
        return found[0] if words == letters else " ".join(words)

    apart = {
        word: " ".join(letters[at : at + size])
        for letters in map(_WORD.findall, sorted(said_apart))
        for at in range(len(letters))
        for size, word in _words_at(letters, at)
        if word not in said
    }
    transcript = _SPELT_OUT.sub(joined, transcript)
    return _WORD.sub(lambda word: apart.get(word[0].lower(), word[0]), transcript)


def _words_at(letters: list[str], at: int) -> Iterator[tuple[int, str]]:
    """Yield the words that the letters from here may make, with their lengths, longest first."""
    for size in range(min(len(letters) - at, MAX_LETTERS), 1, -1):
        part = letters[at : at + size]
        yield size, "".join(part).lower()
        yield size, (roman := "".join(map(_LETTERS.__getitem__, part)))
        yield size, roman.translate(_IN_DEVANAGARI)
