"""Checking that a case's expected values can be found in its conversation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rapidfuzz.distance import OSA

from workbench.agents.chat import tool_schema
from workbench.errors import one_or_more
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown, verdict
from workbench.evaluators.checks.figures import cuts_figure, is_negative
from workbench.evaluators.checks.phones import digits_of, is_in_a_row
from workbench.evaluators.checks.reading import NormalisedText, SearchText
from workbench.records import Case, Message, Score, text_of
from workbench.text.number_words import ENGLISH, HINDI, NUMBER_WORDS, SCALES, in_digits
from workbench.text.patterns import compiled
from workbench.text.words import (
    UNSPACED,
    reads_as_english,
    reads_as_hindi,
    word_set,
    words_of,
)

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_POINT = re.compile(r"(?<=\d)[./:](?=\d)")
_DIGITS = re.compile(r"\+?\d[\d -]*")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?:\d\d(:\d\d)?")
_UNSUPPORTED_WORDS = SCALES | word_set("half point dedh dhai डेढ़ ढाई साढ़े")
"""With one of these, a number in words is more than we can read."""
_SPOKEN_IN_GROUPS = 5
"""A number with this many digits, such as a phone's, may be said a few digits at a time."""


def expected_in_conversation(
    tools: Sequence[Any] = (),
    *,
    field: str = "expected_tool_calls",
    ignore: Iterable[str] = (),
    name: str = "expected_in_conversation",
) -> Evaluator:
    """Check that each text and number that a case expects is said in its conversation.

    This tests the case, and not the agent.

    Args:
        tools: The agent's tools. Labels that their schemas define need not be said.
        field: The column that holds the expected values.
        ignore: Arguments whose values need not be said.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each case, or gives `n/a` where code can't tell.
    """
    ignored = set(one_or_more(ignore))
    labels = set(_labels([tool_schema(tool) for tool in tools]))
    return ExpectedInConversation(name, field, ignored, labels)


class ExpectedInConversation(Check):
    version_name = "ExpectedInConversation"
    revision = 1

    def __init__(self, name: str, field: str, ignored: set[str], labels: set[str]) -> None:
        super().__init__(name, ("case", field), sorted(ignored), sorted(labels))
        self.field, self.ignored, self.labels = field, ignored, labels

    async def score(self, attempt: Attempt) -> Score:
        said = StatedValues(attempt.case.messages)
        problems, undecided = list[str](), list[str]()
        for key, options in expected_values(self.from_case(attempt.case, self.field), self.field):
            if key in self.ignored or self.labels.intersection(options):
                continue
            found = [said.holds(option) for option in options]
            if not any(found):
                listed = undecided if None in found else problems
                listed.append(f"{key} = {shown(options[0])}")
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
        if (options := value.get("$one_of")) and all(map(_is_text_or_number, options)):
            yield key, options
        for name, item in value.items():
            if not name.startswith("$"):
                yield from expected_values(item, name)
    elif _is_text_or_number(value):
        yield key, [value]


def values_in_conversation(case: Case) -> list[Any]:
    """The case's expected values that its conversation spells out."""
    said = StatedValues(case.messages)
    values = [
        option
        for field in ("expected_tool_calls", "expected")
        for _, options in expected_values(getattr(case, field), field)
        for option in options
    ]
    return [value for value in values if said.holds(value)]


def _is_text_or_number(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _labels(schema: Any) -> Iterator[str]:
    """The texts that a schema itself supplies: its choices, defaults and arguments' names."""
    if isinstance(schema, dict):
        own = [*schema.get("enum", ()), *schema.get("properties", ())]
        yield from (v for v in [*own, schema.get("const"), schema.get("default")] if type(v) is str)
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _labels(part)


class StatedValues:
    """A conversation, ready to be searched."""

    def __init__(self, messages: list[Message]) -> None:
        self._reading = NormalisedText("\n".join(map(text_of, messages)), True, False)
        text = self._reading.exact
        self._words = words_of(text)
        self._text = f" {' '.join(self._words)} "
        self._is_hindi = reads_as_hindi(text)
        self._number_words = NUMBER_WORDS if self._is_hindi else ENGLISH
        self._numbers = set[float]()
        self._parts = set[float]()
        """Those within a fraction, a range, a code or the like, which may or may not be meant."""
        self._read_figures(text)
        self._read_number_words()
        latest = next((text_of(m) for m in reversed(messages) if m["role"] == "user"), "")
        # In a language whose number words we lack, only digits can show a mistake.
        self._reads_numbers = not _UNSUPPORTED_WORDS.intersection(self._words) and (
            self._is_hindi or reads_as_english(text) or any(map(str.isdigit, latest))
        )

    def _read_figures(self, text: str) -> None:
        for found in _NUMBER.finditer(text):
            number, is_signed = float(found[0]), is_negative(text, found.start())
            is_part = cuts_figure(text, found.start()) and not is_signed
            if is_part or cuts_figure(text, found.end()) or found[0].startswith("00"):
                self._parts.add(number)
            else:
                self._numbers.add(-number if is_signed else number)

    def _read_number_words(self) -> None:
        words = ["", *self._words, "", ""]
        at = 1
        while at <= len(self._words):
            before, number, at = words[at - 1], self._number_words.get(words[at]), at + 1
            if number is None:
                continue
            if number >= 20 and 0 < (units := self._number_words.get(words[at], 0)) < 10:
                self._parts |= {number, units}
                number, at = number + units, at + 1
            if before in _UNSUPPORTED_WORDS or words[at] in _UNSUPPORTED_WORDS:
                self._parts.add(number)
            else:
                self._numbers.add(-number if before in ("minus", "negative") else number)

    def holds(self, value: Any) -> bool | None:
        """None if the value may have been said in a way that code can't read."""
        if isinstance(value, str):
            if _DATE_OR_TIME.fullmatch(value):
                return self._has_words(value) or None
            if not _DIGITS.fullmatch(written := SearchText(value, True).exact):
                return self._has_words(value)
            digits = digits_of(written)
        else:
            digits = str(value)
        number, is_code = float(digits), isinstance(value, str) and digits[0] == "0"
        if number in self._numbers and len(digits) < 16 and not is_code:
            return True
        is_other = not is_code and (number in self._parts or -number in self._numbers)
        if (is_code or len(digits) >= _SPOKEN_IN_GROUPS) and not is_other:
            words = words_of(_POINT.sub(" point ", self._reading.exact))
            groups = in_digits(words, self._number_words)
            if is_in_a_row(digits, groups) or SearchText(digits, True).is_in(self._reading, False):
                return True
        is_unsure = abs(number) in self._parts or self._may_spell(number)
        return False if self._reads_numbers and not is_unsure else None

    def _has_words(self, value: str) -> bool | None:
        """Indic words take endings. So "Ram" may be in "Ramji", though not in "Sitaram"."""
        if not (words := " ".join(words_of(value))):
            return False
        if any(map(str.isdigit, words)) and words in self._text:
            return SearchText(value, True).is_in(self._reading, True) or None
        if compiled(UNSPACED).search(words):
            return words in self._text
        if f" {words} " in self._text or f" {words}s " in self._text:
            return True
        if f" {words}" not in self._text:
            return False
        return None if words.isascii() else True

    def _may_spell(self, number: float) -> bool:
        """Hindi's numbers have many spellings and endings, of which we list a few."""
        spellings = [word for word, n in HINDI.items() if self._is_hindi and n == number]
        unknown = {word for word in self._words if len(word) > 3 and word not in NUMBER_WORDS}
        return any(
            word[0] == spelling[0] and OSA.distance(word, spelling) <= (len(spelling) + 1) // 3
            for word in unknown
            for spelling in spellings
        )
