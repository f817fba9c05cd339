"""Whether two spellings stand for the same sounds, within a script or across two."""

from __future__ import annotations

import re
from collections.abc import Set
from functools import lru_cache

from workbench.text.scripts import same_word, script_of

_STEPS = [(1, 1), (1, 2), (2, 1), (1, 3), (3, 1)]
"""How many words of each side may match, since "Hosahalli" is also "Hosa Halli"."""


_WORD_BREAK = re.compile(r"(?<!\d) | (?!\d)")
_IN_CODE = re.compile(r"[A-Z]+(?=\d)|(?<=\d)[A-Z]+")
_CAPITALS = re.compile(rf"{_IN_CODE.pattern}|\b[A-Z]{{2,}}\b")
_DOUBLED = re.compile(r"([b-df-hj-np-tv-z])\1")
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


def alike(one: str, other: str, is_spelt: bool = False) -> bool:
    """Whether two normalised words sound the same. Each letter counts in one that `is_spelt`."""
    if one == other:
        return True
    if script_of(one) == script_of(other):
        return not is_spelt and _folded(one) == _folded(other)
    return same_word(one, other) or same_word(*(_DOUBLED.sub(r"\1", each) for each in (one, other)))


def spelt_in(text: str) -> set[str]:
    """The words that are said letter by letter: capitals in a code, or among small letters."""
    return {word.lower() for word in (_IN_CODE if text.isupper() else _CAPITALS).findall(text)}


def first_difference(
    said: list[str], heard: list[str], spelt: Set[str] = frozenset()
) -> tuple[int, int] | None:
    """Return the index in each list at which they stop sounding alike, or None."""
    waiting, seen = [(0, 0)], {(0, 0)}
    while waiting:
        i, j = waiting.pop()
        if (i, j) == (len(said), len(heard)):
            return None
        for di, dj in reversed(_STEPS):
            end = i + di, j + dj
            fits = end[0] <= len(said) and end[1] <= len(heard) and end not in seen
            ours, theirs = said[i : end[0]], heard[j : end[1]]
            if fits and alike(_as_one(ours), _as_one(theirs), not spelt.isdisjoint(ours)):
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
