"""Values that people type in several ways and mean as one, such as "Gaya" and "GAYA "."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from workbench.tables.cells import plain
from workbench.text.json_values import as_text
from workbench.text.orthography import in_usual_hindi
from workbench.text.words import nfc, single_spaced

_UNIT = re.compile(r"[a-z][A-Z][A-Za-z]?")
"""A unit, whose letter case matters: mW is not MW."""


def group_key(value: Any) -> str:
    """Return the key by which a field's value is grouped, filtered and chosen.

    It leaves out letter case, spacing, a final full stop or danda, the choice among Unicode's
    forms or Hindi's spellings, and the type: 7, 7.0 and "7" are one value.
    A missing value gives "".
    """
    text = single_spaced(in_usual_hindi(nfc(as_text(plain(value)))))
    text = text.removesuffix("।").removesuffix(".") or text
    return text if _UNIT.fullmatch(text) else text.casefold()


def unify_spellings(values: Sequence[Any]) -> list[Any]:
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
