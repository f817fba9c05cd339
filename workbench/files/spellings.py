"""Values that people type in several ways and mean as one, such as "Gaya" and "GAYA "."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

_UNIT = re.compile(r"[a-z][A-Z][A-Za-z]?")
"""Its letter case is meant: mW is not MW."""


def folded(text: str) -> str:
    """Text without its letter case, spacing, final full stop, or choice among Unicode's forms."""
    plain = " ".join(normalize("NFC", text).split()).removesuffix(".")
    return plain if _UNIT.fullmatch(plain) else plain.casefold()


def one_spelling(values: Sequence[Any]) -> list[Any]:
    """The values to group by: each text in the commonest of its spellings, the rest as they are."""
    counts = Counter(value for value in values if isinstance(value, str))
    first: dict[str, str] = {}
    usual = {text: first.setdefault(folded(text), text.strip()) for text, _ in counts.most_common()}
    return [usual[value] if isinstance(value, str) else value for value in values]
