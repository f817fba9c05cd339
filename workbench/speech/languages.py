"""A language as users write it ("Hindi", "hi-IN", "hi-en"), and as a code."""

from __future__ import annotations

import re
from functools import lru_cache

from workbench.errors import InputError
from workbench.records import Case
from workbench.text.language_names import CODES
from workbench.text.names import in_any_case

_USUAL_TAGS = (
    "ar-XA as-IN bn-IN de-DE en-US es-ES fr-FR gu-IN hi-IN id-ID it-IT ja-JP kn-IN ko-KR mai-IN "
    "ml-IN mr-IN ne-NP or-IN pa-IN pt-BR ru-RU sa-IN sd-IN sw-KE ta-IN te-IN th-TH ur-IN"
)
_TAGS = {tag.partition("-")[0]: tag for tag in _USUAL_TAGS.split()} | {"zh": "cmn-CN"}
_BESIDE_ENGLISH = ("hi", "bn", "gu", "kn", "ml", "mr", "or", "pa", "ta", "te", "ur")
"""After "en-", these are a second language, and any other two letters are a region."""
_NO_LANGUAGE = re.compile(
    r"auto|unknown|n|a|na|nan|none|null|multi(lingual)?|bilingual|other|code"
    r"|(code)?(mix|switch)(ed|ing)?"
)


@lru_cache(maxsize=256)
def language_code(language: str | None) -> str | None:
    """Return the ISO 639 code, or None. A mixture's is the first that is not English."""
    words = re.findall(r"[^-–_\s/+,.()&?#]+", str(language or "").lower())
    if not (parts := [word for word in words if not _NO_LANGUAGE.fullmatch(word)]):
        return None
    codes = [
        CODES.get(part, part)
        for at, part in enumerate(parts)
        if part in CODES or (part in _BESIDE_ENGLISH if at else re.fullmatch("[a-z]{2,3}", part))
    ]
    if not codes:
        raise InputError(f'The language "{language}" is not known. Give its code, such as "hi".')
    return next((code for code in codes if code != "en"), "en")


def language_codes(language: str | None) -> list[str]:
    """Return the code, and English's too if the language is mixed with it, as in "hi-en"."""
    code = language_code(language)
    is_mixed = re.search(r"glish|\b(en|eng)\b", str(language).lower())
    return [*dict.fromkeys([code, "en"] if is_mixed else [code])] if code else []


def language_tag(language: str | None) -> str | None:
    """Return a BCP 47 tag for Google: with the region that was given, or else the usual one."""
    if not (code := language_code(language)):
        return None
    region = re.fullmatch(rf"{code}[-_](?!en)([a-z]{{2}})", str(language).strip().lower())
    return f"{code}-{region[1].upper()}" if region and code != "zh" else _TAGS.get(code, code)


def says_mixed(language: str) -> bool:
    return bool(re.search("mix|switch", language, re.I))


def refuse_unnamed_mixture(case: Case) -> None:
    """Numbers and spellings are read by language, so "code-mixed" alone would skew a score."""
    written = written_language(case)
    if says_mixed(written) and "auto" not in written and not language_of(case):
        raise InputError(
            f'The language of "{case.id}" is "{written}", which does not say what is mixed. Write '
            'it as "hi-en" or "Tanglish", or pass language="hi" (or "auto") to compare_stt.'
        )


def written_language(case: Case) -> str:
    return str(in_any_case(case.fields, "language") or "")


def language_of(case: Case) -> str | None:
    return language_code(written_language(case))
