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
_USUAL_TAGS = (
    "ar-XA as-IN bn-IN de-DE en-US es-ES fr-FR gu-IN hi-IN id-ID it-IT ja-JP kn-IN ko-KR mai-IN "
    "ml-IN mr-IN ne-NP or-IN pa-IN pt-BR ru-RU sa-IN sd-IN sw-KE ta-IN te-IN th-TH ur-IN"
)
_TAGS = {tag.partition("-")[0]: tag for tag in _USUAL_TAGS.split()} | {"zh": "cmn-CN"}


@lru_cache(maxsize=256)
def language_code(language: str | None) -> str | None:
    """Return the ISO 639 code, or None. Of a mixture or a regional form, the first part counts."""
    first = re.split(r"[-_\s/+,.(]", str(language or "").strip().lower())[0]
    if first in ("", "auto", "unknown", "mixed", "n", "na", "nan", "none"):
        return None
    if not re.fullmatch(r"[a-z]{2,3}", code := _CODES.get(first, first)):
        raise InputError(f'The language "{language}" is not known. Give its code, such as "hi".')
    return code


def language_codes(language: str | None) -> list[str]:
    """Return the code, and English's too if the language is mixed with it, as in "hi-en"."""
    code = language_code(language)
    is_mixed = re.search(r"hinglish|\b(en|eng|english)\b", str(language).lower())
    return [*dict.fromkeys([code, "en"] if is_mixed else [code])] if code else []


def language_tag(language: str | None) -> str | None:
    """Return a BCP 47 tag for Google: with the region that was given, or else the usual one."""
    if not (code := language_code(language)):
        return None
    region = re.fullmatch(rf"{code}[-_](?!en)([a-z]{{2}})", str(language).strip().lower())
    return f"{code}-{region[1].upper()}" if region and code != "zh" else _TAGS.get(code, code)


def written_language(case: Case) -> str:
    return str(in_any_case(case.fields, "language") or "")


def language_of(case: Case) -> str | None:
    return language_code(written_language(case))
