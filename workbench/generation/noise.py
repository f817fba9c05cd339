"""Typing slips and a speech recogniser's noise, made by code. Words that carry a value are safe."""

from __future__ import annotations

from collections.abc import Callable, Set
from random import Random

from workbench.text.number_words import NUMBER_WORDS
from workbench.text.patterns import compiled
from workbench.text.words import NEGATIONS, words_of

Noise = Callable[[str, Set[str], Random], str]

SHARE_OF_WORDS = 0.15
_LETTER = compiled(r"\X")
_PLAIN_WORD = compiled(r"(\p{P}*)([\p{L}\p{M}'’\u200c\u200d]+)(\p{P}*)")
_CLOSING = compiled(r"(?<![.,!?;:।…])[.,!?;:।…]++$")
_DEVANAGARI = compiled(r"\p{Devanagari}")
_NOT_LATIN = compiled(r"(?!\p{Latin})\p{L}")
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {
    key: row[max(at - 1, 0) : at] + row[at + 1 : at + 2]
    for row in _KEY_ROWS
    for at, key in enumerate(row)
}
# None of them is, or sounds like, a number or a negation.
_SOUND_ALIKE = (
    "there/their your/you're its/it's hear/here right/write week/weak buy/by our/are wait/weight "
    "whether/weather would/wood meet/meat see/sea where/wear which/witch new/knew hai/he mein/me "
    "hoon/hu है/हैं हूँ/हूं में/मे की/कि हाँ/हां गाँव/गांव"
)
_MISHEARD = {
    a: b for pair in _SOUND_ALIKE.split() for a, b in (pair.split("/"), pair.split("/")[::-1])
}


def typos(text: str, safe: Set[str], random: Random) -> str:
    """Swap, double or mistype a letter inside some words. Names are left as they are."""
    tokens = text.split(" ")
    candidates = [
        (at, parts)
        for at, token in enumerate(tokens)
        if (parts := _PLAIN_WORD.fullmatch(token))
        and not _is_safe(token, safe)
        and len(parts[2]) >= 3
        and not (at and parts[2][0].isupper())
    ]
    for at, parts in _sample(candidates, random):
        tokens[at] = parts[1] + _mistyped(parts[2], random) + parts[3]
    return " ".join(tokens)


def speech_noise(text: str, safe: Set[str], random: Random) -> str:
    """As a recogniser writes: no capitals or punctuation, misheard words and hesitations."""
    tokens = []
    for token in text.split():
        if not _is_safe(token, safe):
            token = token.lower()
        token = _CLOSING.sub("", token) if not _holds_number(token[:-1]) else token.rstrip(".?!।")
        is_misheard = not _is_safe(token, safe) and random.random() < 0.5
        tokens.append(_MISHEARD.get(token, token) if is_misheard else token)
    filler = random.choice(["uh", "um"])
    if _NOT_LATIN.search(text):
        filler = "अं" if _DEVANAGARI.search(text) else ""
    # Nothing goes inside a name or a number of several words.
    gaps = [at for at, token in enumerate(tokens) if not at or not _is_safe(token, safe)]
    for at in sorted(_sample(gaps, random), reverse=True):
        repeats = not _is_safe(tokens[at], safe) and (not filler or random.random() < 0.5)
        tokens.insert(at, tokens[at] if repeats else filler)
    return " ".join(filter(None, tokens))


NOISES: dict[str, Noise] = {"typos": typos, "speech_noise": speech_noise}


def _sample(places: list, random: Random) -> list:
    return random.sample(places, min(len(places), max(1, round(len(places) * SHARE_OF_WORDS))))


def _holds_number(token: str) -> bool:
    return any(word.isdigit() or word in NUMBER_WORDS for word in words_of(token))


def _is_safe(token: str, safe: Set[str]) -> bool:
    return _holds_number(token) or any(w in safe or w in NEGATIONS for w in words_of(token))


def _mistyped(word: str, random: Random) -> str:
    """The first and last letters stay, and none is dropped, which seldom makes another word."""
    letters = _LETTER.findall(word)
    if len(letters) < 3:
        return word + letters[-1]
    at = random.randrange(1, len(letters) - 1)
    slips = [[letters[at]] * 2]
    slips += [[letters[at], key] for key in _NEIGHBOURS.get(letters[at], "")[:1]]
    if at + 2 < len(letters) and letters[at] != letters[at + 1] and random.random() < 0.5:
        letters[at : at + 2] = letters[at + 1], letters[at]
    else:
        letters[at : at + 1] = random.choice(slips)
    return "".join(letters)
