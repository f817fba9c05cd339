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
from workbench.records import Case, Score, text_of
from workbench.text.patterns import compiled
from workbench.text.words import WORD, reads_as_english, reads_as_romanised_hindi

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
# Addresses, code and short forms such as OTP are in Latin letters, whatever the language.
_ADDRESS = re.compile(r"(?:https?://|www\.)[!-~]+|(?<![\w.+-])[\w.+-]+@[\w.-]+|`[ -_a-~]+`", re.A)
_SHORT_FORM = re.compile(r"[A-Z]{1,5}s?")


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
            read as English, and "english" those that do not read as Hindi.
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
    return str(name).strip().lower()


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


class Script(Check):
    version_name = "Script"
    revision = 1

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
            texts = [text_of(m) for m in self.value(attempt, "transcript") if m["role"] == "user"]
        elif attempt.output.ended:
            texts = turns = [said_by("assistant", t) for t in split_turns(attempt.output.messages)]
        letter = _letter_of(wanted)
        problems, any_words = [], False
        for number, text in enumerate(texts, 1):
            prose = _ADDRESS.sub(" ", text)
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
            elif wanted == "english" and reads_as_romanised_hindi(prose):
                problems.append(f"expected english text, but this is Hindi: {shown(text)}")
            if problems and turns:
                return verdict([with_turn_prefix(number, problems[0])])
        if not any_words:
            return verdict([f"expected {wanted} script, but there are no words"])
        return verdict(problems)

    def _wanted(self, case: Case) -> str:
        return _key(self.script or self.from_case(case, self.field))
