"""Checking the words of a reply."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from unicodedata import category, normalize

from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks import patterns
from workbench.evaluators.checks.check import Check, as_json, shortened, shown, verdict
from workbench.records import Case, Score

Texts = str | Iterable[str]

# Joiners, soft hyphens and the shape of a quote change how text looks, not what it says.
_LOOKS = dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\xad", "") | {
    "‘": "'",
    "’": "'",
    "“": '"',
    "”": '"',
}


def equals(
    text: Any = None, *, field: str = "expected", ignore_case: bool = True, name: str = "equals"
) -> Evaluator:
    """The reply is `text` or, without it, the case's `expected` (or another `field`)."""
    return Equals(name, [] if text is None else [text], field, ignore_case)


def one_of(
    *texts: Texts, field: str = "expected", ignore_case: bool = True, name: str = "one_of"
) -> Evaluator:
    """The reply is one of `texts` or, without them, of the case's `expected` (or `field`)."""
    return OneOf(name, texts, field, ignore_case)


def contains(
    *texts: Texts,
    field: str = "expected",
    ignore_case: bool = True,
    whole_words: bool = False,
    name: str = "contains",
) -> Evaluator:
    """The reply holds all of `texts` or, without them, of the case's `expected` (or `field`)."""
    return Contains(name, texts, field, ignore_case, whole_words)


def excludes(
    *texts: Texts,
    field: str | None = None,
    ignore_case: bool = True,
    whole_words: bool = False,
    name: str = "excludes",
) -> Evaluator:
    """The reply holds none of `texts` or, without them, of those in the case's `field`."""
    return Excludes(name, texts, field, ignore_case, whole_words)


def regex(pattern: str, *, name: str = "regex") -> Evaluator:
    """The pattern occurs in the reply. Anchor it with ^ and $ to match the whole reply."""
    if not isinstance(pattern, str):
        raise InputError(f'regex takes a pattern as text, such as "(?i)yes", not {pattern!r}.')
    return Regex(name, pattern)


class TextCheck(Check):
    """Looks for texts that were given to the check, or else that each case has."""

    takes_lists = True

    def __init__(
        self,
        name: str,
        texts: Iterable[Any],
        field: str | None,
        ignore_case: bool,
        whole_words: bool = False,
    ) -> None:
        self.field = field or ""
        self.ignore_case = ignore_case
        self.whole_words = whole_words
        self.texts = [pair for text in texts for pair in self._prepared(text)]
        if not self.texts and not field:
            raise InputError(f'"{name}" needs some text to look for, or field="a column".')
        needs = ("output",) if self.texts else ("output", self.field)
        super().__init__(name, needs, sorted(self.texts), ignore_case, whole_words)

    @abstractmethod
    def problems(self, reply: str, texts: list[tuple[str, str]]) -> list[str]:
        """`texts` holds each text as it was given, and folded."""

    def check_case(self, case: Case) -> None:
        try:
            self._texts_for(case)
        except InputError as error:
            raise self.refusal(case, error) from None

    async def score(self, attempt: Attempt) -> Score:
        return verdict(self.problems(attempt.output.text, self._texts_for(attempt.case)))

    def folded(self, text: str) -> str:
        """Text without the differences that a reader would not count."""
        if not text.isascii():
            for character, plain in _LOOKS.items():
                text = text.replace(character, plain)
        text = normalize("NFC", text.casefold() if self.ignore_case else text)
        return " ".join(text.split())

    def _texts_for(self, case: Case) -> list[tuple[str, str]]:
        if self.texts:
            return self.texts
        value = self.from_case(case, self.field)
        if self.takes_lists and isinstance(value, str) and value.lstrip().startswith("["):
            with suppress(ValueError):  # A table's cell holds a list as JSON text.
                value = json.loads(value)
        return self._prepared(value)

    def _prepared(self, value: Any) -> list[tuple[str, str]]:
        several = isinstance(value, Iterable) and not isinstance(value, str | dict)
        if isinstance(value, dict) or (several and not self.takes_lists):
            raise InputError(
                f"{shown(value)} is not text. To compare data, use wb.checks.structured(); "
                "to accept any text in a list, wb.checks.one_of()."
            )
        texts = [v if isinstance(v, str) else as_json(v) for v in (value if several else [value])]
        if not texts:
            raise InputError("the list of texts to look for is empty.")
        return [(text, self.folded(text)) for text in texts]


class OneOf(TextCheck):
    def problems(self, reply: str, texts: list[tuple[str, str]]) -> list[str]:
        said = self.folded(reply)
        if any(said == folded for _, folded in texts):
            return []
        given = [text for text, _ in texts]
        wanted = shown(given[0]) if len(given) == 1 else f"one of {shown(given)}"
        return [f"expected {wanted}, got {shown(reply)}"]


class Equals(OneOf):
    takes_lists = False


class Contains(TextCheck):
    def problems(self, reply: str, texts: list[tuple[str, str]]) -> list[str]:
        said = self.folded(reply)
        return [f"missing {shown(text)}" for text, part in texts if not self.holds(said, part)]

    def holds(self, said: str, part: str) -> bool:
        start = said.find(part)
        while self.whole_words and start >= 0:
            if not _splits_word(said, start) and not _splits_word(said, start + len(part)):
                break
            start = said.find(part, start + 1)
        return start >= 0

    def _prepared(self, value: Any) -> list[tuple[str, str]]:
        texts = super()._prepared(value)
        if not all(folded for _, folded in texts):
            raise InputError(f"{shown(value)} has a blank text, which is in every reply.")
        return texts


class Excludes(Contains):
    def problems(self, reply: str, texts: list[tuple[str, str]]) -> list[str]:
        said = self.folded(reply)
        return [f"found {shown(text)}" for text, part in texts if self.holds(said, part)]


def _splits_word(text: str, position: int) -> bool:
    """Vowel signs are marks, not letters, yet are part of a word."""
    return 0 < position < len(text) and all(
        category(character)[0] in "LMN" for character in text[position - 1 : position + 1]
    )


class Regex(Check):
    def __init__(self, name: str, pattern: str) -> None:
        patterns.compiled(pattern)
        super().__init__(name, ("output",), pattern)
        self.pattern = pattern

    async def score(self, attempt: Attempt) -> Score:
        reply = attempt.output.text
        if patterns.found(self.pattern, reply):
            return Score(True)
        return verdict([f"no match for /{shortened(self.pattern)}/ in {shown(reply)}"])
