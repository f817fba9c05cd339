"""Users' regular expressions: right for any script, and unable to hang a run."""

from __future__ import annotations

from functools import lru_cache
from unicodedata import normalize

import regex

from workbench.errors import InputError, WorkbenchError
from workbench.text.wording import shortened

TIMEOUT_S = 0.5

_ASCII_DIGITS = {r"\d": r"\p{posix_digit}", r"\D": r"\P{posix_digit}"}


@lru_cache(maxsize=4096)
def compiled(pattern: str, for_data: bool = False) -> regex.Pattern[str]:
    """Compile a user's pattern. With `for_data`, a digit is only 0 to 9, as programs expect."""
    source = normalize("NFC", pattern)
    if for_data:
        source = regex.sub(r"\\.", lambda escape: _ASCII_DIGITS.get(escape[0], escape[0]), source)
    try:
        return regex.compile(source)
    except regex.error as error:
        raise InputError(f"/{shortened(pattern)}/ is not a regular expression: {error}.") from None


def found(pattern: str, text: str, *, whole: bool = False, for_data: bool = False) -> bool:
    """Whether the pattern occurs in the text or, with `whole`, matches all of it."""
    expression = compiled(pattern, for_data)
    look = expression.fullmatch if whole else expression.search
    try:
        return look(normalize("NFC", text), timeout=TIMEOUT_S) is not None
    except TimeoutError:
        raise WorkbenchError(
            f"/{shortened(pattern)}/ took over {TIMEOUT_S} s on this text. "
            "Look for a repeat inside a repeat, such as (a+)+, and simplify it."
        ) from None
