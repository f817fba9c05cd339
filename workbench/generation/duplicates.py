"""Finding cases that are near-copies of one another, and so test the same thing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from rapidfuzz.distance import Indel

from workbench.errors import InputError, choices, one_or_more
from workbench.messages.media import media_in
from workbench.records import Case, digest, text_of, tool_calls_of
from workbench.tables.cases import load_cases
from workbench.text.names import one_edit_apart
from workbench.text.number_words import NUMBER_WORDS
from workbench.text.patterns import compiled
from workbench.text.words import (
    NEGATIONS,
    WORD,
    plain_text,
    word_set,
    words_of,
)

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import CasesLike

SIMILARITY = 0.85
FILLERS = word_set("um umm uh uhh er hmm oh well please ok okay hi hello hey thanks ji जी")
_FIGURE = compiled(r"(?:(?<!\w)-)?\d+(?:\.\d+)?|(?<=[\d ])[*/%](?= ?\d)|[\p{S}#]")

_LONG = 2000
"""Longer texts are compared by their words, which is far quicker."""
_MAX_COMPARED = 12
"""A group this small is searched in full. In a larger one, this many likely cases are tried."""
_MAX_BUCKET = 24
"""A bucket that fills up is a template's, and says nothing of which case is the original."""
_MIXERS = np.random.default_rng(0).integers(2**63, size=(3, 64), dtype=np.uint64) * 2 + 1
# Short bands find heavy edits to short texts; long ones tell a template's fillings apart.
_BANDS = np.cumsum([0, *[2] * 8, *[4] * 12, *[8] * 8])
_BAND_ROWS = np.r_[0:64, 0:64]


def near_duplicates(
    cases: CasesLike, against: CasesLike | None = None, *, by: str | Sequence[str] = ()
) -> pd.DataFrame:
    """Find the cases that nearly repeat an earlier one.

    Cases that differ in an expected value, a number, a symbol or a negation never match.

    Args:
        cases: The cases to search.
        against: Other cases that they must not repeat, such as their seeds.
        by: Fields that must be equal too.

    Returns:
        A frame with the columns `id`, `duplicate_of`, `similarity`, `input` and `original_input`.

    Example:
        >>> cases = [{"id": "a", "input": "Book it."}, {"id": "b", "input": "Um, book it!"}]
        >>> wb.near_duplicates(cases)[["id", "duplicate_of"]].values.tolist()
        [['b', 'a']]
    """
    import pandas as pd

    cases, earlier = load_cases(cases), [] if against is None else load_cases(against)
    by = one_or_more(by)
    known = {name for case in cases for name in case.fields}
    for name in by:
        if name not in known:
            raise InputError(f'No case has the field "{name}". {choices(name, known)}')
    index = DuplicateIndex(earlier, by)
    rows = []
    for case in cases:
        fingerprint = Fingerprint(case, by)
        if match := index.find(fingerprint):
            original, similarity = match
            rows.append((case.id, original.id, similarity, case.input, original.input))
        else:
            index.add(fingerprint)
    columns = ["id", "duplicate_of", "similarity", "input", "original_input"]
    return pd.DataFrame(rows, columns=columns)


class Fingerprint:
    """A case as it is compared. The last message counts apart, as a history may dwarf it."""

    def __init__(self, case: Case, by: Sequence[str] = ()) -> None:
        self.case = case
        texts = [plain_text(text_of(m)) for m in case.messages if m["role"] != "system"] or [""]
        last, earlier = WORD.findall(texts[-1]), WORD.findall("\n".join(texts[:-1]))
        self.last, self.earlier = _without_fillers(last) or texts[-1], _without_fillers(earlier)
        self.exact_parts = digest(
            (case.expected, case.expected_tool_calls, case.audio),
            [(c["name"], c["args"]) for m in case.messages for c in tool_calls_of(m)],
            [text_of(m) for m in case.messages if m["role"] == "system"],
            [part for m in case.messages for part in media_in(m)],
            _FIGURE.findall("\n".join(texts)),
            [NUMBER_WORDS[word] for word in earlier + last if word in NUMBER_WORDS],
            [sum(map(NEGATIONS.__contains__, words)) for words in (earlier, last)],
            [case.fields.get(name) for name in by] if case.messages else case.fields,
        )
        """A hash of all that must be the same in a near-copy."""

    @cached_property
    def bands(self) -> list[int]:
        """MinHash bands, of which alike texts share some. Each draws on both parts."""
        least = np.empty(64, np.uint64)
        least[::2] = _min_hashes(self.last, _MIXERS[0, :32])
        least[1::2] = _min_hashes(self.earlier or self.last, _MIXERS[0, 32:])
        mixed = (least * _MIXERS[1])[_BAND_ROWS]
        return (
            np.add.reduceat(mixed, _BANDS[:-1]) + np.uint64(int(self.exact_parts[:15], 16))
        ).tolist()

    @cached_property
    def criteria_words(self) -> set[str]:
        return set(words_of(f"{self.case.criteria or ''} {self.case.key_points or ''}"))

    def similarity(self, other: Fingerprint) -> float:
        """From 0 to 1, and 0 unless this is a near-copy of the other."""
        score = _similarity(self.last, other.last)
        score = score and min(score, _similarity(self.earlier, other.earlier))
        return score if score in (0, 1) or self._tests_the_same(other) else 0.0

    def _tests_the_same(self, other: Fingerprint) -> bool:
        """Unless an expected value settles it, a changed word may be what is under test."""
        calls = self.case.expected_tool_calls or ()
        if self.case.expected is not None or any(call.get("args") for call in calls):
            return True
        ours, theirs = (f"{each.earlier} {each.last}".split() for each in (self, other))
        edits = list(Indel.editops(theirs, ours))
        added = [ours[edit.dest_pos] for edit in edits if edit.tag == "insert"]
        dropped = [theirs[edit.src_pos] for edit in edits if edit.tag == "delete"]
        if (self.criteria_words ^ other.criteria_words) & {*added, *dropped}:
            return False
        return _are_typos(added, dropped) or _are_typos(dropped, added)


def _without_fillers(words: list[str]) -> str:
    return " ".join([word for word in words if word not in FILLERS] or words)


def _min_hashes(text: str, mixers: np.ndarray) -> np.ndarray:
    points = np.frombuffer(f"  {text}  ".encode("utf-32-le", "replace"), np.uint32).astype("u8")
    grams = points[:-2] * _MIXERS[2, 0] + points[1:-1] * _MIXERS[2, 1] + points[2:] * _MIXERS[2, 2]
    return np.multiply.outer(mixers, grams ^ (grams >> np.uint64(29))).min(axis=1)


def _similarity(a: Sequence[str], b: Sequence[str]) -> float:
    """Return the share of characters in common, or 0 if too low. A short text may have one typo."""
    if len(a) + len(b) > _LONG:
        a, b = str(a).split(), str(b).split()
    total = len(a) + len(b)
    allowed = max(int(total * (1 - SIMILARITY)), 2 if total >= 10 else 0)
    distance = Indel.distance(a, b, score_cutoff=allowed)
    return 0.0 if distance > allowed else 1 - distance / max(total, 1)


def _are_typos(words: list[str], others: list[str]) -> bool:
    """Whether each word is one of the others, mistyped."""
    return all(any(_is_typo(word, other) for other in others) for word in words)


def _is_typo(a: str, b: str) -> bool:
    """Whether two letters are swapped, or one is lost inside. Replacing one makes another word."""
    if max(len(a), len(b)) <= 3 or not one_edit_apart(a, b):
        return False
    return sorted(a) == sorted(b) if len(a) == len(b) else (a[0], a[-1]) == (b[0], b[-1])


class DuplicateIndex:
    """An index of cases, in which a near-copy finds its original in about constant time."""

    def __init__(self, cases: Iterable[Case] = (), by: Sequence[str] = ()) -> None:
        self._groups: dict[str, list[Fingerprint]] = {}
        self._exact: dict[tuple[str, str, str], Fingerprint] = {}
        self._buckets: dict[int, tuple[Fingerprint, ...]] = {}
        for case in cases:
            self.add(Fingerprint(case, by))

    def add(self, fingerprint: Fingerprint) -> None:
        self._exact.setdefault(
            (fingerprint.exact_parts, fingerprint.earlier, fingerprint.last), fingerprint
        )
        group = self._groups.setdefault(fingerprint.exact_parts, [])
        group.append(fingerprint)
        if len(group) > _MAX_COMPARED:
            for each in group if len(group) == _MAX_COMPARED + 1 else [fingerprint]:
                for band in each.bands:
                    if len(bucket := self._buckets.get(band, ())) < _MAX_BUCKET:
                        self._buckets[band] = (*bucket, each)

    def find(self, fingerprint: Fingerprint) -> tuple[Case, float] | None:
        """Return the case that this one most nearly repeats, and how alike they are, or None."""
        if same := self._exact.get(
            (fingerprint.exact_parts, fingerprint.earlier, fingerprint.last)
        ):
            return same.case, 1.0
        likely = self._groups.get(fingerprint.exact_parts, [])
        if len(likely) > _MAX_COMPARED:
            buckets = [self._buckets.get(band, ()) for band in fingerprint.bands]
            shared = Counter([each for b in buckets if len(b) < _MAX_BUCKET for each in b])
            likely = sorted(shared, key=shared.__getitem__, reverse=True)[:_MAX_COMPARED]
        scored = [
            (other.case, score) for other in likely if (score := fingerprint.similarity(other))
        ]
        return max(scored, key=lambda pair: pair[1], default=None)
