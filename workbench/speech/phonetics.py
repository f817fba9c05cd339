"""Whether two spellings stand for the same sounds, within a script or across two."""

from __future__ import annotations

import re
from functools import lru_cache

from workbench.text.scripts import same_word, script_of

_STEPS = [(1, 1), (1, 2), (2, 1), (1, 3), (3, 1)]
"""How many words of each side may match, since "Hosahalli" is also "Hosa Halli"."""


_WORD_BREAK = re.compile(r"(?<!\d) | (?!\d)")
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


def alike(one: str, other: str) -> bool:
    """Whether two normalised words sound the same."""
    if one == other:
        return True
    if script_of(one) == script_of(other):
        return _folded(one) == _folded(other)
    return same_word(one, other) or same_word(*(_DOUBLED.sub(r"\1", each) for each in (one, other)))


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
