"""Items that so many rows repeat that a sample must not miss them, as a help line's FAQ is.

A rater meets them first. So they are no random sample, and their labels speak only for their own
rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from statistics import median
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import numpy as np

LEAST_SHARE = 0.01
"""Of one agent's rows."""
LEAST_TIMES = 5
"""How many times as many rows as the median item has."""

Item = TypeVar("Item", bound=Hashable)


def common_items(item_of_row: Iterable[Item], agents: int = 1) -> list[Item]:
    """Return them, the commonest first."""
    copies = Counter(item_of_row)
    if not copies:
        return []
    least = max(LEAST_TIMES * median(copies.values()), LEAST_SHARE * copies.total() / agents)
    return sorted((item for item, n in copies.items() if n >= least), key=lambda x: -copies[x])


def balanced(
    weight: np.ndarray, size: np.ndarray, is_common: np.ndarray, total: float
) -> np.ndarray:
    """Reweigh labelled rows so that the common ones have their true share of all rows.

    `size` is how many rows each stands for in the run, and `total` is that of the whole run.
    """
    others, rest = weight[~is_common].sum(), total - size[is_common].sum()
    scale = others / rest if others and rest > 0 else 1.0
    return weight * ~is_common + size * scale * is_common
