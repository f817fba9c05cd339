"""A language as users write it ("Hindi", "hi-IN", "hi-en"), and as a code."""

from __future__ import annotations

import re
from functools import lru_cache

from workbench.errors import InputError
from workbench.records import Case
from workbench.text.names import in_any_case

_NAMES = (
    "arabic:ar assamese:as bangla:bn bengali:bn chinese:zh english:en french:fr german:de "
    "gujarati:gu hindi:hi hinglish:hi indonesian:id italian:it japanese:ja kannada:kn korean:ko "
    "maithili:mai malayalam:ml marathi:mr nepali:ne odia:or oriya:or portuguese:pt punjabi:pa "
    "russian:ru sanskrit:sa sindhi:sd spanish:es swahili:sw tamil:ta telugu:te thai:th urdu:ur "
    "asm:as ben:bn eng:en guj:gu hin:hi kan:kn mal:ml mar:mr nep:ne od:or ori:or ory:or pan:pa "
    "tam:ta tel:te urd:ur"
)
_CODES = dict(pair.split(":") for pair in _NAMES.split())


@lru_cache(maxsize=256)
def language_code(language: str | None) -> str | None:
    """Return the ISO 639 code, or None. Of a mixture or a regional form, the first part counts."""
    first = re.split(r"[-_\s/+,.(]", str(language or "").strip().lower())[0]
    if first in ("", "auto", "unknown", "mixed", "n", "na", "nan", "none"):
        return None
    if not re.fullmatch(r"[a-z]{2,3}", code := _CODES.get(first, first)):
        raise InputError(f'The language "{language}" is not known. Give its code, such as "hi".')
    return code


def language_of(case: Case) -> str | None:
    return language_code(str(in_any_case(case.fields, "language") or ""))
