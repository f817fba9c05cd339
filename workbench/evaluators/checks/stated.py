"""Checking that the user gave each value that a case expects."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from rapidfuzz.distance import OSA

from workbench.agents.chat import tool_schema
from workbench.errors import one_or_more
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown, verdict
from workbench.evaluators.checks.dates import RELATIVE, date_in_words, is_moment, moments_like
from workbench.evaluators.checks.phones import digits_of, has_phone, is_phone
from workbench.evaluators.checks.reading import NormalisedText, SearchText
from workbench.evaluators.checks.utterances import FILLERS, NUMBER, Mention, Word, words_in
from workbench.messages.speakers import speaker_of
from workbench.records import Case, Message, Score, text_of
from workbench.text.number_words import HINDI, HINDI_CARDINALS, NUMBER_WORDS
from workbench.text.patterns import compiled
from workbench.text.scripts import same_word, script_of
from workbench.text.spoken import may_be_hindi
from workbench.text.words import (
    UNSPACED,
    reads_as_english,
    word_set,
    words_of,
)

_DIGITS = re.compile(r"\+?\(?\d[\d ()-]*")
_NOT_SPELT = compiled(r"(?<!\d)\.|\.(?!\d)|[^\p{L}\p{M}\d.]")
_UNSUPPORTED_WORDS = word_set("half quarter dozen couple thousands millions mn cr bn aadha आधा अरब")
"""With one of these, a number in words is more than we can read."""
_HINDI_ORDINALS = {word: str(n) for word, n in HINDI.items() if word not in HINDI_CARDINALS}
_ENDINGS = word_set(
    "లో కి కు ని ji जी ने को से में का की के ला चा ची चे च्या त हून मध्ये ে র ের তে য় কে માં થી નો ની નું"
)
"""What a name may have joined to it. In the southern scripts, so may any longer ending."""
_ENGLISH_NAMES = {"delhi": "dilli", "lucknow": "lakhnau", "indore": "indaur", "meerut": "merath"}
"""Places whose English spelling is not their sound."""
_SOUTHERN = ("tamil", "telugu", "kannada", "malayalam")
_TITLES = FILLERS | word_set("mr mrs ms dr shri smt sir madam hi hello namaste this here no not")
_OPENERS = word_set(
    "add also arrange ask book bring buy call cancel change check choose confirm connect contact "
    "dear deliver email find for get give go going hey how inform just leaving let like living "
    "make maybe meet message near need notify only open or order pay pick play probably put reach "
    "reaching remind remove reserve ring save schedule search see select send set ship show since "
    "sorry actually sure take tell text thanks then think transfer try update use using via visit "
    "refund return track move invite forward reschedule register remember assign enrol phone "
    "visiting want well what when where which who with write yeah does did can will would "
    "myself today tomorrow tonight yesterday now next fly drive travel drop pickup start starting "
    "patient customer client doctor nurse user passenger caller mother father husband wife son "
    "daughter brother sister village district city town state block area location address "
    "abhi aaj kal accha achha arre bas gaon hum humara hamara mujhe nahi sirf woh yeh"
)
"""Words that open a sentence just before a name."""
_PART_OF_A_NAME = re.compile("first|last|given|family|middle|sur|nick", re.I)


def expected_in_conversation(
    tools: Sequence[Any] = (),
    *,
    field: str = "expected_tool_calls",
    ignore: Iterable[str] = (),
    name: str = "expected_in_conversation",
) -> Evaluator:
    """Check that each text and number that a case expects was given by its user.

    This tests the case, and not the agent. A value must be whole, and not denied or corrected. It
    may be in words, or in another script.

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
    revision = 4

    def __init__(self, name: str, field: str, ignored: set[str], labels: set[str]) -> None:
        super().__init__(name, ("case", field), sorted(ignored), sorted(labels))
        self.field, self.ignored, self.labels = field, ignored, labels

    async def score(self, attempt: Attempt) -> Score:
        values = [*expected_values(self.from_case(attempt.case, self.field), self.field)]
        said = StatedValues(attempt.case.messages, [v for _, each in values for v in each])
        problems, undecided = list[str](), list[str]()
        for key, options in values:
            if key in self.ignored or self.labels.intersection(options):
                continue
            found = [said.holds(option, key) for option in options]
            if not any(found):
                listed = undecided if None in found else problems
                listed.append(f"{key} = {shown(options[0])}")
        if undecided and not problems:
            return Score(status="n/a", reason=f"code can't tell whether {undecided[0]} was said")
        return verdict(
            [f"{value} is expected, but the user does not give it" for value in problems]
        )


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
    """The case's expected values that its user spells out."""
    values = [
        option
        for field in ("expected_tool_calls", "expected")
        for _, options in expected_values(getattr(case, field), field)
        for option in options
    ]
    said = StatedValues(case.messages, values)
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
    """What the user of a conversation said, ready to be searched for the `expected` values."""

    def __init__(self, messages: list[Message], expected: Sequence[Any] = ()) -> None:
        self._messages, self._expected = messages, expected
        text = "\n".join(text_of(m) for m in messages if m["role"] in ("user", "assistant"))
        self._is_hindi = may_be_hindi(text)
        own = [text_of(message) for message in messages if speaker_of(message) == "user"]
        self._text = NormalisedText("\n".join(own), True, False)
        self.words = [w for n, said in enumerate(own) for w in words_in(said, self._is_hindi, n)]
        self._said = {word.text for word in self.words}
        # In a language whose number words we lack, only digits can show a mistake.
        self._reads_numbers = not self._said & _UNSUPPORTED_WORDS and (
            self._is_hindi
            or reads_as_english(text)
            or any(word.is_figure and word.message == len(own) - 1 for word in self.words)
        )

    def holds(self, value: Any, key: str = "") -> bool | None:
        """Whether the user gave it and stood by it. None if code can't tell."""
        mentions = self._mentions(value, self.words)
        if isinstance(value, str) and not _PART_OF_A_NAME.search(key):
            mentions = [each for each in mentions if not self._is_in_longer_name(each)]
        if not mentions:
            return self._may_hold(value)
        last = mentions[-1]
        if last.is_denied() or last.is_corrected(self._is_expected, self._echoes(value)):
            return False
        if isinstance(value, str) and value.lower() != value and last.own[0].is_figure:
            is_as_typed = value.casefold() in self._text.seen.casefold()
            if is_as_typed and not SearchText(value, True).is_in(self._text, True):
                return None  # 5 mW is not 5 MW.
        return True

    def mentions(self, value: Any) -> bool | None:
        """Whether the user said it at all, if only to take it back."""
        return bool(self._mentions(value, self.words)) or self._may_hold(value)

    def _mentions(self, value: Any, words: list[Word]) -> list[Mention]:
        if isinstance(value, str) and is_moment(value):
            return [mention for mention, is_it in moments_like(value, words) if is_it]
        if (figure := _figure(value)) is not None:
            return [*_numbers(figure, words)]
        spoken = value.replace("@", " at ").replace(".", " dot ") if "@" in value else value
        for text in dict.fromkeys([value, spoken]):
            sought = [word.text for word in words_in(text, self._is_hindi)]
            if sought and (found := [*_texts(sought, words)]):
                return found
        date = date_in_words(words_in(value, self._is_hindi))
        return self._mentions(date, words) if date else []

    def _is_expected(self, mention: Mention) -> bool:
        found = (each for value in self._expected for each in self._mentions(value, self.words))
        return any(each.start < mention.end and mention.start < each.end for each in found)

    def _is_in_longer_name(self, mention: Mention) -> bool:
        """As "Delhi" is in "New Delhi". A sentence's first word has a capital anyway.

        So that counts only if it is no everyday word, as "Sita" is none and "Visit" is one.
        """
        if not mention.own[0].is_capital:
            return False
        beside = [mention.end] * bool(mention.after())
        if (before := mention.before()) and (before[1:] or before[0].text not in _OPENERS):
            beside.append(mention.start - 1)
        return any(
            self.words[at].is_capital
            and self.words[at].text not in _TITLES
            and not self._is_expected(Mention(self.words, at, at + 1))
            for at in beside
        )

    def _echoes(self, value: Any, role: str = "assistant") -> set[int]:
        """The numbers of the user's messages before which this role said the value."""
        found, number = set(), 0
        for message in self._messages:
            number += speaker_of(message) == "user"
            words = words_in(text_of(message), self._is_hindi) if message["role"] == role else []
            if words and self._mentions(value, words):
                found.add(number)
        return found

    def _may_hold(self, value: Any) -> bool | None:
        """For a value that was not found, None if it may have been said in some other way."""
        if self._echoes(value, "tool"):
            return None  # It was looked up for the user, as an order's id is.
        figure, is_date = _figure(value), isinstance(value, str) and is_moment(value)
        if is_date and self._said & RELATIVE:
            return None
        if figure is None and not is_date:
            sought = " ".join(words_of(value))
            return bool(compiled(UNSPACED).search(sought)) and sought in self._text.exact
        if figure and not is_date and self._may_spell(figure):
            return None
        is_anothers = self._echoes(value) or self._echoes(value, "system")
        return False if self._reads_numbers or is_anothers else None

    def _may_spell(self, figure: str) -> bool:
        """It may be a date's year, or Hindi, whose numbers have more spellings than we list."""
        if len(figure) == 4 and any(figure in word and is_moment(word) for word in self._said):
            return True
        spellings = [word for word, n in HINDI.items() if self._is_hindi and str(n) == figure]
        unknown = {word for word in self._said if len(word) > 3} - NUMBER_WORDS.keys() - FILLERS
        return any(
            word[0] == spelling[0] and OSA.distance(word, spelling) <= (len(spelling) + 1) // 3
            for word in unknown
            for spelling in spellings
        )


def _figure(value: Any) -> str | None:
    """Return a number, or a text that is only digits, in figures. Other text gives None."""
    if not isinstance(value, str):
        return f"{Decimal(str(value)):f}".removesuffix(".0")
    written = SearchText(value, True).exact
    if not _DIGITS.fullmatch(written):
        return None
    return written if written[0] == "+" else digits_of(written)


def _numbers(figure: str, words: list[Word]) -> Iterator[Mention]:
    """Yield where a number is said: as one word, or as all of a row of digits."""
    start = 0
    for at, word in enumerate(words):
        text, here = _HINDI_ORDINALS.get(word.text, word.text), Mention(words, at, at + 1)
        if not NUMBER.fullmatch(text):
            start = at + 1
            continue
        if text == figure or figure in word.listed or (len(text) == 2 and text == f"0{figure}"):
            if not _UNSUPPORTED_WORDS & {each.text for each in here.after()[:3]}:
                yield here
        elif not any(NUMBER.fullmatch(each.text) for each in here.after()[:1]):
            row = text if is_phone(text) else "".join(each.text for each in words[start : at + 1])
            if (len(figure) > 2 and row == figure) or (is_phone(figure) and has_phone(figure, row)):
                yield Mention(words, start, at + 1)
        if not here.after():
            start = at + 1


def _texts(sought: list[str], words: list[Word]) -> Iterator[Mention]:
    """Yield where some words are said, in any script, or are spelt out, as in "A B 12"."""
    letters = _NOT_SPELT.sub("", "".join(sought))
    for start in range(len(words)):
        said = words[start : start + len(sought)]
        if len(said) == len(sought) and all(map(_is_word, sought, said)):
            yield Mention(words, start, start + len(sought))
            continue
        spelt, end = "", start
        while end < len(words) and len(spelt) < len(letters) and letters.startswith(spelt):
            spelt, end = spelt + _NOT_SPELT.sub("", words[end].text), end + 1
        parts = [word.text for word in words[start:end]]
        has_sign = any("@" in each or "/" in each for each in [*sought, *parts])
        if letters and spelt == letters and not has_sign and not all(map(str.isdigit, parts)):
            yield Mention(words, start, end)


def _is_word(sought: str, word: Word) -> bool:
    """Indic words take endings. So "Ram" is in "Ramji", though not in "Ramesh" or "Sitaram"."""
    said = word.text
    if word.is_figure:
        return said == sought
    stems = {said, *(said.removesuffix(ending) for ending in _ENDINGS if len(said) > 3)}
    if script_of(said) in _SOUTHERN:
        stems |= {said[:end] for end in range(3, len(said) - 2)}
    if not word.is_capital:
        stems.add(said.removesuffix("s"))
    sound = _ENGLISH_NAMES.get(sought, sought)
    return any(stem == sought or same_word(stem, sound) for stem in stems if stem)
