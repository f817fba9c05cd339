"""Users' regular expressions: right for any script, and unable to hang a run."""

from __future__ import annotations

from functools import lru_cache
from unicodedata import normalize

import regex

from workbench.errors import InputError, WorkbenchError
from workbench.evaluators.checks.check import shortened

TIMEOUT_S = 0.5


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(normalize("NFC", pattern))
    except regex.error as error:
        raise InputError(f"/{shortened(pattern)}/ is not a regular expression: {error}.") from None


def found(pattern: str, text: str, *, whole: bool = False) -> bool:
    """Whether the pattern occurs in the text or, with `whole`, matches all of it."""
    expression = compiled(pattern)
    look = expression.fullmatch if whole else expression.search
    try:
        return look(normalize("NFC", text), timeout=TIMEOUT_S) is not None
    except TimeoutError:
        raise WorkbenchError(
            f"/{shortened(pattern)}/ took over {TIMEOUT_S} s on this text. "
            "Look for a repeat inside a repeat, such as (a+)+, and simplify it."
        ) from None
