"""Grouping short texts by their vectors: of the words that they hold, or of their meaning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import regex
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

MAX_COMPARED = 1500
ALIKE = 0.25
"""The least mean cosine between two groups of `word_vectors` that are merged."""
STEM = 6

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+")
_QUOTED = regex.compile(r'"[^"]*"|“[^”]*”')
_EMPTY = regex.compile(
    r"an|the|of|to|in|on|at|by|as|is|are|was|were|be|been|it|its|this|that|and|or|but|for|with|"
    r"from|do|does|did|has|have|had|which|so|because|there|they|their|reply|response|assistant|user|"
    r"caller|no|not|है|हैं|में|का|की|के|को|से|और|नहीं"
)


def _terms(text: str) -> Counter[str]:
    """Word stems. What is quoted differs from case to case, so it counts for less."""
    terms = Counter[str]()
    for part, worth in (text, 1), (_QUOTED.sub(" ", text), 2):
        words = (word for word in _WORD.findall(part[:1000].casefold()))
        terms.update({word[:STEM]: worth for word in words if not _EMPTY.fullmatch(word)})
    return terms


def cosines(first: Any, second: Any) -> np.ndarray:
    """The product of each row of one matrix with each of the other. Either may be sparse."""
    found = first @ second.T
    return found.toarray() if sparse.issparse(found) else found


def topics(vectors: Any, weight: np.ndarray, alike: float = ALIKE) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, from 0 for the heaviest or -1 for none; and how typical it is of that.

    Average linkage on rows of unit length. Past `MAX_COMPARED`, the rest join the nearest group.
    """
    draw = np.random.default_rng(0).exponential(size=len(weight)) / weight
    chosen = np.sort(np.argsort(draw)[:MAX_COMPARED])
    found = np.zeros(len(chosen), int)
    if len(chosen) > 1:
        distance = np.clip(1 - cosines(vectors[chosen], vectors[chosen]), 0, 1)
        tree = linkage(squareform(distance, checks=False), "average")
        found = fcluster(tree, 1 - alike, "distance") - 1
    share = weight[chosen] / np.bincount(found, weight[chosen])[found]
    centres = sparse.csr_array((share, (found, np.arange(len(chosen))))) @ vectors[chosen]

    group, typical = np.zeros(len(weight), int), np.zeros(len(weight))
    for start in range(0, len(weight), 2000):
        part = slice(start, start + 2000)
        likeness = cosines(vectors[part], centres)
        group[part], typical[part] = likeness.argmax(axis=1), likeness.max(axis=1)
    placed = typical >= alike
    placed[chosen], group[chosen] = True, found
    rank = np.argsort(np.argsort(-np.bincount(group[placed], weight[placed]), kind="stable"))
    return np.where(placed, rank[group], -1), typical


def word_vectors(texts: Sequence[str]) -> sparse.csr_array:
    """TF-IDF, in one row of unit length a text. A word that only one text has counts for less."""
    counted = [_terms(text) for text in texts]
    seen = Counter(term for terms in counted for term in terms)
    column = {term: number for number, term in enumerate(seen)}
    rarity = {
        term: np.log(1 + len(counted) / n) / (1.5 if n == 1 else 1) for term, n in seen.items()
    }
    rows = np.repeat(np.arange(len(counted)), [len(terms) for terms in counted])
    columns = np.array([column[term] for terms in counted for term in terms], int)
    values = np.array([worth * rarity[t] for terms in counted for t, worth in terms.items()])
    values = values / np.sqrt(np.bincount(rows, values**2))[rows]
    return sparse.csr_array((values, (rows, columns)), (len(counted), len(seen) + 1))
