"""Values that people type in several ways and mean as one, such as "Gaya" and "GAYA "."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

from workbench.tables.cells import as_text, plain

_UNIT = re.compile(r"[a-z][A-Z][A-Za-z]?")
"""Its letter case is meant: mW is not MW."""


def group_key(value: Any) -> str:
    """What the values of one group share, wherever a field groups, filters or chooses.

    It leaves out letter case, spacing, a final full stop, the choice among Unicode's forms, and
    the type: 7, 7.0 and "7" are one value. A missing value gives "".
    """
    text = " ".join(normalize("NFC", as_text(plain(value))).split())
    text = text.removesuffix(".") or text
    return text if _UNIT.fullmatch(text) else text.casefold()


def one_spelling(values: Sequence[Any]) -> list[Any]:
    """The values to group by, each in the commonest spelling of its group.

    A list or an object becomes its JSON text, and a missing value stays as it is.
    """
    cells = [value if type(value) is str else plain(value) for value in values]
    texts = [cell if cell is None or type(cell) is str else as_text(cell) for cell in cells]
    written = dict(zip(reversed(texts), reversed(cells), strict=True))
    groups: dict[str, Any] = {}
    usual: dict[str | None, Any] = {}
    for text, _ in Counter(texts).most_common():
        if text is not None:
            shown = written[text] if isinstance(written[text], int | float) else text.strip()
            usual[text] = groups.setdefault(group_key(text), shown)
    return [usual.get(text, value) for text, value in zip(texts, values, strict=True)]
