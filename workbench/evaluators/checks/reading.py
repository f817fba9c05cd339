"""Text as a reader takes it: what it says, and not how it looks."""

from __future__ import annotations

import re
from unicodedata import normalize

from workbench.evaluators.checks.patterns import compiled
from workbench.evaluators.checks.words import GROUPING, JOINED_LETTERS, UNSPACED, ascii_digits

_LOOKS = {
    **JOINED_LETTERS,
    **dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\xad", ""),
    **dict.fromkeys("‘’", "'"),
    **dict.fromkeys("“”", '"'),
    **dict.fromkeys("‐‑–−", "-"),
    # Hindi is written either way: हाँ or हां, and ज़रूर or जरूर.
    "ँ": "ं",
    **{f"{letter}़": letter for letter in "कखगजफ"},
}
_LOOK = re.compile("|".join(_LOOKS))
_EMPHASIS = re.compile(r"(?<![a-zA-Z0-9*_`])(\*{1,3}|_|`)(?=\S)([^*_`\n]+)(?<=\S)\1(?![*_`])")
_DECIMAL = re.compile(r"(?<![\d.])\d+\.\d+(?!\.?\d)")
_FORM = compiled(r"[*`]|^[^\p{L}\p{N}]+$")
_MAYBE_A_LIST = re.compile(r"(?<![\d,])[1-9]\d\d(?:,[1-9]\d\d)+(?!\d)")
_LONG_NUMBER = re.compile(r"\+?(?:\d[ -]?){10,20}")

_SPACED = rf"(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{N}}]"
_WITHIN_WORD = compiled(f"(?<={_SPACED}){_SPACED}")
# Between digits, but not after the zero of "05"; or at the point of "2.5", but not of "5.1.2027".
_WITHIN_NUMBER = compiled(
    r"(?<=\d)(?<!(?<![\d.:])0)\d|(?:(?<=(?<![\d.])\d+)\.|(?<=(?:(?<![\d.])\d+|^| )\.))\d+(?!\.?\d)"
)


def as_typed(text: str, ignore_case: bool) -> str:
    """Without the differences that can't be seen in a word, or in a mark such as `**`."""
    return " ".join(normalize("NFC", text.casefold() if ignore_case else text).split())


def as_read(text: str, ignore_case: bool) -> str:
    """Also without Markdown's emphasis, and with one way to write each letter and number."""
    if "*" in text or "_" in text or "`" in text:
        text = _EMPHASIS.sub(r"\2", text)
    if not text.isascii():
        text = ascii_digits(_LOOK.sub(lambda look: _LOOKS[look[0]], normalize("NFC", text)))
    if "," in text:
        text = GROUPING.sub("", text)
    if "." in text:
        text = _DECIMAL.sub(lambda figure: figure[0].rstrip("0").rstrip("."), text)
    return as_typed(text, ignore_case)


def may_occur(part: str, text: str, whole_words: bool) -> bool:
    """As `occurs`, but a long number also counts within a longer one, as a leak would."""
    if _LONG_NUMBER.fullmatch(part):
        return "".join(filter(str.isdigit, part)) in re.sub(r"(?<=\d)[ -]", "", text)
    return occurs(part, text, whole_words)


def as_lists(text: str) -> str:
    """With "101,102" read as two numbers, and not as one."""
    return _MAYBE_A_LIST.sub(lambda found: found[0].replace(",", ", "), text)


def is_about_form(text: str) -> bool:
    """Whether it holds Markdown or is all punctuation, and so must be found as it was typed."""
    return _FORM.search(text) is not None


def occurs(part: str, text: str, whole_words: bool) -> bool:
    """No number is found within another. A long one, such as a phone's, may be in any groups."""
    if _LONG_NUMBER.fullmatch(part):
        digits = "[ -]?".join(filter(str.isdigit, part))
        return re.search(rf"(?<!\d)(?:\+\d{{1,3}}|91|0)?{digits}(?!\.?\d)", text) is not None
    start = text.find(part)
    while start >= 0:
        if not (_cuts(text, start, whole_words) or _cuts(text, start + len(part), whole_words)):
            return True
        start = text.find(part, start + 1)
    return False


def _cuts(text: str, at: int, whole_words: bool) -> bool:
    return bool(_WITHIN_NUMBER.match(text, at) or (whole_words and _WITHIN_WORD.match(text, at)))
