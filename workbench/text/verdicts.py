"""How verdicts are read from text and written as text."""

from __future__ import annotations

from typing import TypeVar
from unicodedata import normalize

from workbench.text.orthography import in_usual_hindi

T = TypeVar("T")

VERDICT_WORDS = {
    **dict.fromkeys(["y", "yes", "pass", "passed", "true", "correct"], True),
    **dict.fromkeys(["n", "no", "fail", "failed", "false", "incorrect"], False),
}
"""The ways in which people and models write a verdict, in lower case."""
VERDICT_WORDS_AND_DIGITS = VERDICT_WORDS | {"1": True, "0": False}
"""For a place where 1 and 0 can't be ratings."""
_YES = (
    "✓ ✔ ✅ हां सही पास haan sahi ठीक ok हो होय बरोबर হ্যাঁ ঠিক ਹਾਂ ਸਹੀ હા સાચું ହଁ ଠିକ୍ ஆம் சரி అవును సరైనది "
    "సరి ಹೌದು ಸರಿ അതെ ശരി p right"
)
_NO = (
    "✗ ✘ ❌ नहीं नही गलत फेल nahi nahin galat नाही चूक नापास না ভুল ਨਹੀਂ ਗਲਤ ના ખોટું ନା ଭୁଲ இல்லை தவறு "
    "కాదు తప్పు ಇಲ್ಲ ತಪ್ಪು അല്ല തെറ്റ് f wrong"
)
_IN_A_CELL = VERDICT_WORDS | dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)


def verdict_in_cell(text: str) -> bool | None:
    """Return the verdict that is the whole of a person's answer: a word or a mark."""
    said = in_usual_hindi(normalize("NFC", text)).strip().lower()
    return _IN_A_CELL.get(said.rstrip(".।\ufe0f").removeprefix("जी "))


def normalise_answer(answer: object) -> str:
    """Return an answer trimmed and in lower case, with 3.0 as "3"."""
    return str(answer).strip().lower().removesuffix(".0")


def pass_or_fail(passed: object) -> str:
    return "pass" if passed else "fail"


def written_label(label: T) -> T | str:
    """Return "pass" or "fail" for a bool, and any other label, such as a rating, unchanged."""
    return pass_or_fail(label) if isinstance(label, bool) else label
