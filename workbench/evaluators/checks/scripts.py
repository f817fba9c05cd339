"""Checking the script in which something is written."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, get_args

from workbench.errors import InputError, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown, verdict
from workbench.messages.conversations import said_by, split_turns, with_turn_prefix
from workbench.messages.speakers import speaker_of
from workbench.records import Case, Score, text_of
from workbench.text.language_names import in_english
from workbench.text.patterns import compiled
from workbench.text.scripts import is_english_word
from workbench.text.words import (
    WORD,
    has_english_small_word,
    reads_as_english,
    reads_as_romanised_hindi,
    word_set,
    words_of,
)

Whose = Literal["output", "user"]

ROMANISED = ("romanised", "romanized", "hinglish")
_OTHER_NAMES = {
    **dict.fromkeys(("english", "roman", *ROMANISED), "latin"),
    **dict.fromkeys(("hindi", "marathi", "nepali"), "devanagari"),
    **dict.fromkeys(("bangla", "assamese"), "bengali"),
    "punjabi": "gurmukhi",
    "odia": "oriya",
    "urdu": "arabic",
}
_SMALL_WORDS = {
    "hindi": word_set("है हैं हूँ हूं था नहीं और में से लिए आप आपका आपकी आपके आपको करें यह क्या अपने भी"),
    "marathi": word_set(
        "आहे आहेत नाही आणि मध्ये तुम्ही तुमचा तुमची तुमचे तुमच्या तुम्हाला किंवा काय द्या घ्या साठी मी "
        "करा वर आहात नाहीत मिळेल मिळते मिळतात होईल येईल करावा करावे तुमचं आम्ही"
    ),
    "nepali": word_set("छ छन् छैन हुन्छ र तपाईं तपाईंको तपाईंलाई गर्नुहोस् लागि पनि यो"),
}
"""Those that tell apart the languages that are written in Devanagari."""
_MARATHI = re.compile("ळ|(?:च्या|पेक्षा|साठी|मध्ये|पर्यंत|ांना|सावा|सावे|सावी)$")
"""A letter that Hindi lacks, and the small words that Marathi joins to others."""
# Addresses, code and short forms such as OTP are in Latin letters, whatever the language.
_ADDRESS = re.compile(
    r"(?:https?://|www\.)[!-~]+|`[ -_a-~]+`|(?<![\w.+-])[\w.+-]+?"
    r"(?:@[\w.-]+|\.(?:com|org|net|gov|edu|in|io|app)\b[!-~]*)",
    re.A,
)
_ENDING = compiled(r"(?<=[A-Za-z])(?=[^\P{L}\p{Latin}])")
"""Where a word in Latin letters takes an ending in another script, as in OTPಯನ್ನು."""
_SHORT_FORM = re.compile(r"[A-Z]{1,8}s?|[kmc][gml]")


def script(
    script: str | None = None,
    *,
    field: str = "script",
    of: Whose = "output",
    min_share: float = 0.7,
    name: str = "script",
) -> Evaluator:
    """Check the script in which the reply is written, or each turn of a conversation.

    Args:
        script: A Unicode script, such as "devanagari". "romanised" is Latin letters that do not
            read as English. "english", "hindi", "marathi" and "nepali" check the language too.
        field: The column that holds each case's script, if `script` is not given.
        of: "output", or "user" to check each of the user's messages.
        min_share: The least share of the words that must be in the script.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each reply.
    """
    if of not in get_args(Whose):
        raise InputError(f'of is "{of}". {choices(str(of), get_args(Whose))}')
    if not (isinstance(min_share, int | float) and 0 < min_share <= 1):
        raise InputError(f"min_share is {min_share!r}. Expected a number above 0, up to 1.")
    if script is not None and not is_script(script):
        column = f"To read each case's script from a column, pass field={shown(script)}."
        raise InputError(
            f"{_unknown(script)} {column}" if isinstance(script, str) else _unknown(script)
        )
    return Script(name, script, field, of, min_share)


def is_script(name: Any) -> bool:
    return _letter_of(_key(name)) is not None


def is_latin(name: str) -> bool:
    return bool(_letter_of(_key(name)).match("a"))


def _key(name: Any) -> str:
    return in_english(str(name).strip().lower())


@cache
def _letter_of(name: str) -> Any:
    if not name.replace("_", "").replace(" ", "").isalpha():
        return None
    try:
        return compiled(rf"\p{{Script={_OTHER_NAMES.get(name, name)}}}")
    except InputError:
        return None


def _unknown(name: Any) -> str:
    return (
        f'{shown(name)} is not a script. Expected a Unicode script, such as "devanagari", '
        f'"tamil" or "latin", or one of: {", ".join(_OTHER_NAMES)}.'
    )


def _calls(field: str) -> str:
    return (
        'one script for all cases, as in wb.checks.script("devanagari"), or the column that holds '
        f"each case's, as in wb.checks.script(field={shown(field)})."
    )


def _has_latin_grammar(text: str) -> bool:
    """Code-mixed text borrows English nouns and verbs, and keeps its own small words."""
    return reads_as_english(text) or reads_as_romanised_hindi(text)


def _other_language(wanted: str, text: str) -> str | None:
    """What a text is in, if that is plainly not the `wanted` language, which shares its script."""
    if wanted == "english" and not reads_as_english(text):
        if reads_as_romanised_hindi(text):
            return "Hindi"
        # Names have capitals, and are in no dictionary.
        words = words_of(" ".join(w for w in WORD.findall(text) if w.islower() and w.isalpha()))
        unknown = sum(not is_english_word(word) for word in words)
        is_other = unknown >= max(3, len(words) / 2) and not has_english_small_word(text)
        return "another language" if is_other else None
    if wanted in _SMALL_WORDS:
        words = words_of(text)
        found = {name: sum(map(own.__contains__, words)) for name, own in _SMALL_WORDS.items()}
        found["marathi"] += sum(bool(_MARATHI.search(word)) for word in words)
        likeliest = max(found, key=found.__getitem__)
        return likeliest.title() if found[likeliest] > 2 * found[wanted] else None
    return None


class Script(Check):
    version_name = "Script"
    revision = 2

    def __init__(
        self, name: str, script: str | None, field: str, of: Whose, min_share: float
    ) -> None:
        needs = ("output" if of == "output" else "transcript", *([] if script else [field]))
        super().__init__(name, needs, script, min_share)
        self.script, self.field, self.of, self.min_share = script, field, of, min_share

    def how_to_supply(self, name: str, cases: Sequence[Case]) -> str:
        named = (key for case in cases for key, value in case.fields.items() if is_script(value))
        return f"Name {_calls(next(named, 'your_column'))}"

    def check_case(self, case: Case) -> None:
        if not is_script(wanted := self._wanted(case)):
            mend = f'Mend its "{self.field}". Or name {_calls("your_column")}'
            raise self.refusal(case, f"{_unknown(wanted)} {mend}")

    async def score(self, attempt: Attempt) -> Score:
        wanted = self._wanted(attempt.case)
        texts, turns = [attempt.output.text], []
        if self.of == "user":
            texts = [
                text_of(m) for m in self.value(attempt, "transcript") if speaker_of(m) == "user"
            ]
        elif attempt.output.ended:
            texts = turns = [said_by("assistant", t) for t in split_turns(attempt.output.messages)]
        letter = _letter_of(wanted)
        problems, any_words = [], False
        for number, text in enumerate(texts, 1):
            prose = _ENDING.sub(" ", _ADDRESS.sub(" ", text))
            words = [word for word in WORD.findall(prose) if not word.isdigit()]
            rest = [word for word in words if letter.match(word) or not _SHORT_FORM.fullmatch(word)]
            if 2 * sum(bool(letter.match(word)) for word in rest) >= len(words):
                words = rest  # Or else they are no short forms, but a sentence in capitals.
            any_words |= bool(words)
            fitting = sum(bool(letter.match(word)) for word in words)
            if fitting < self.min_share * len(words):
                problems.append(
                    f"expected {wanted} script, but only {fitting} of {len(words)} words are in "
                    f"it: {shown(text)}"
                )
            elif 2 * fitting < len(words) and not is_latin(wanted) and _has_latin_grammar(prose):
                problems.append(f"expected {wanted} script, but this is in Latin: {shown(text)}")
            elif wanted in ROMANISED and reads_as_english(prose):
                problems.append(f"expected {wanted} text, but this is English: {shown(text)}")
            elif other := _other_language(wanted, prose):
                problems.append(f"expected {wanted} text, but this is {other}: {shown(text)}")
            if problems and turns:
                return verdict([with_turn_prefix(number, problems[0])])
        if not any_words:
            return verdict([f"expected {wanted} script, but there are no words"])
        return verdict(problems)

    def _wanted(self, case: Case) -> str:
        return _key(self.script or self.from_case(case, self.field))
