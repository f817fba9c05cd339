"""Checking that a case's expected values can be found in its conversation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from rapidfuzz.distance import OSA

from workbench.agents.chat import tool_schema
from workbench.errors import one_or_more
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown, verdict
from workbench.evaluators.checks.numbers import ENGLISH, HINDI, NUMBER_WORDS
from workbench.evaluators.checks.patterns import compiled
from workbench.evaluators.checks.words import (
    GROUPING,
    UNSPACED,
    plain_text,
    reads_as_english,
    reads_as_hindi,
    word_set,
    words_of,
)
from workbench.records import Case, Message, Score, text_of

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_DIGITS = re.compile(r"\+?\d[\d -]*")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?:\d\d(:\d\d)?")
_REPEATS = {"double": 2, "triple": 3}
_SCALES = word_set(
    "hundred thousand k lakh lakhs lac million crore crores billion dozen half point "
    "sau hazaar hazar dedh dhai सौ हज़ार हजार लाख करोड़ डेढ़ ढाई साढ़े"
)
_SPOKEN_IN_GROUPS = 5
"""A number with this many digits, such as a phone's, may be said a few digits at a time."""


def expected_in_conversation(
    tools: Sequence[Any] = (),
    *,
    field: str = "expected_tool_calls",
    ignore: Iterable[str] = (),
    name: str = "expected_in_conversation",
) -> Evaluator:
    """Each text and number that the case expects is in its conversation. This tests the case.

    Arguments named in `ignore` are left out, and so are the labels that `tools` define.
    """
    ignored = set(one_or_more(ignore))
    labels = set(_labels([tool_schema(tool) for tool in tools]))
    return ExpectedInConversation(name, field, ignored, labels)


class ExpectedInConversation(Check):
    def __init__(self, name: str, field: str, ignored: set[str], labels: set[str]) -> None:
        super().__init__(name, ("case", field), sorted(ignored), sorted(labels))
        self.field, self.ignored, self.labels = field, ignored, labels

    async def score(self, attempt: Attempt) -> Score:
        said = Said(attempt.case.messages)
        problems, undecided = list[str](), list[str]()
        for key, options in expected_values(self.from_case(attempt.case, self.field), self.field):
            if key in self.ignored or self.labels.intersection(options):
                continue
            found = [said.holds(option) for option in options]
            if not any(found):
                unsure = None in found
                (undecided if unsure else problems).append(f"{key} = {shown(options[0])}")
        if undecided and not problems:
            return Score(status="n/a", reason=f"code can't tell whether {undecided[0]} was said")
        return verdict([f"{value} is expected, but nobody says it" for value in problems])


def expected_values(value: Any, key: str) -> Iterator[tuple[str, list[Any]]]:
    """Each text or number that must be given, by its key, with any alternatives."""
    if key == "expected_tool_calls":
        for call in value or ():
            yield from expected_values(call.get("args"), call["name"])
    elif isinstance(value, list):
        for item in value:
            yield from expected_values(item, key)
    elif isinstance(value, dict):
        if (options := value.get("$one_of")) and all(map(_is_sayable, options)):
            yield key, options
        for name, item in value.items():
            if not name.startswith("$"):
                yield from expected_values(item, name)
    elif _is_sayable(value):
        yield key, [value]


def stated_values(case: Case) -> list[Any]:
    """The case's expected values that its conversation spells out."""
    said = Said(case.messages)
    values = [
        option
        for field in ("expected_tool_calls", "expected")
        for _, options in expected_values(getattr(case, field), field)
        for option in options
    ]
    return [value for value in values if said.holds(value)]


def _is_sayable(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _labels(schema: Any) -> Iterator[str]:
    """The texts that a schema itself supplies: its choices, defaults and arguments' names."""
    if isinstance(schema, dict):
        own = [*schema.get("enum", ()), *schema.get("properties", ())]
        yield from (v for v in [*own, schema.get("const"), schema.get("default")] if type(v) is str)
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _labels(part)


class Said:
    """A conversation, ready to be searched."""

    def __init__(self, messages: list[Message]) -> None:
        text = GROUPING.sub("", plain_text("\n".join(map(text_of, messages))))
        self._words = words_of(text)
        self._text = f" {' '.join(self._words)} "
        self._numbers = {*map(float, _NUMBER.findall(text))}
        self._is_hindi = reads_as_hindi(text)
        self._number_words = NUMBER_WORDS if self._is_hindi else ENGLISH
        spoken = [self._number_words.get(word) for word in self._words]
        self._numbers |= {n for n in spoken if n is not None}
        self._numbers |= {a + b for a, b in pairwise(spoken) if a and b and a >= 20 and b < 10}
        latest = next((text_of(m) for m in reversed(messages) if m["role"] == "user"), "")
        # In a language whose number words we lack, only digits can show a mistake.
        self._reads_numbers = not _SCALES.intersection(self._words) and (
            self._is_hindi or reads_as_english(text) or any(map(str.isdigit, latest))
        )

    def holds(self, value: Any) -> bool | None:
        """None if the value may have been said in words that code can't read."""
        if isinstance(value, str):
            if _DATE_OR_TIME.fullmatch(value):
                return self._has_words(value) or None
            if not _DIGITS.fullmatch(value := GROUPING.sub("", plain_text(value))):
                return self._has_words(value)
            digits = "".join(words_of(value))
        else:
            digits = str(abs(value))
        if float(digits) in self._numbers and len(digits) < 16:
            return True
        if len(digits) >= _SPOKEN_IN_GROUPS and digits in self._digit_runs():
            return True
        return False if self._reads_numbers and not self._may_spell(float(digits)) else None

    def _has_words(self, value: str) -> bool | None:
        """Indic words take endings. So "Ram" may be in "Ramji", though not in "Sitaram"."""
        if not (words := " ".join(words_of(value))):
            return False
        if compiled(UNSPACED).search(words):
            return words in self._text
        if f" {words} " in self._text or f" {words}s " in self._text:
            return True
        return f" {words}" in self._text and (not words.isascii() or None)

    def _may_spell(self, number: float) -> bool:
        """Hindi's numbers have many spellings and endings, of which we list a few."""
        spellings = [word for word, n in HINDI.items() if self._is_hindi and n == number]
        unknown = {word for word in self._words if len(word) > 3 and word not in NUMBER_WORDS}
        return any(
            word[0] == spelling[0] and OSA.distance(word, spelling) <= (len(spelling) + 1) // 3
            for word in unknown
            for spelling in spellings
        )

    def _digit_runs(self) -> str:
        parts = []
        for before, word in pairwise(["", *self._words]):
            if word.isdigit() or word in self._number_words:
                parts.append(str(self._number_words.get(word, word)) * _REPEATS.get(before, 1))
            elif word not in _REPEATS:
                parts.append("0" if word == "oh" else " ")
        return "".join(parts)
