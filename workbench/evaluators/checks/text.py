"""Checking the words of a reply."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown, verdict
from workbench.evaluators.checks.dates import has_date
from workbench.evaluators.checks.figures import has_figure
from workbench.evaluators.checks.reading import NormalisedText, SearchText
from workbench.messages.conversations import said_by, split_turns, with_turn_prefix
from workbench.records import Case, Score, text_of
from workbench.tables.cells import json_or_text
from workbench.text import patterns
from workbench.text.json_values import as_text
from workbench.text.wording import shortened
from workbench.text.words import items_in

Texts = str | Iterable[str]

NEAR = 3
"""About how many words are quoted on each side of a figure."""


def equals(
    text: str | float | None = None,
    *,
    field: str = "expected",
    ignore_case: bool = True,
    name: str = "equals",
) -> Evaluator:
    """Check that the reply is a given text.

    Args:
        text: A text or a number. Without it, each case's `field` is used.
        field: The column that holds each case's text.
        ignore_case: Whether letter case is ignored.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each reply.
    """
    return Equals(name, [] if text is None else [text], field, ignore_case)


def one_of(
    *texts: Texts, field: str = "expected", ignore_case: bool = True, name: str = "one_of"
) -> Evaluator:
    """Check that the reply is one of several texts.

    Args:
        *texts: Texts, or lists of them. Without any, each case's `field` is used.
        field: The column that holds each case's texts.
        ignore_case: Whether letter case is ignored.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each reply.
    """
    return OneOf(name, texts, field, ignore_case)


def contains(
    *texts: Texts,
    field: str = "expected",
    ignore_case: bool = True,
    whole_words: bool = False,
    name: str = "contains",
) -> Evaluator:
    """Check that the reply holds every one of some texts.

    Args:
        *texts: Texts, or lists of them. Without any, each case's `field` is used.
        field: The column that holds each case's texts.
        ignore_case: Whether letter case is ignored.
        whole_words: Whether a text must be found as whole words, and not within one.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each reply.

    Example:
        >>> cases = [{"input": "What do I owe?", "output": "You owe ₹1,500."}]
        >>> run = wb.evaluate(cases, None, [wb.checks.contains("1500")], progress=False)
        >>> run.scores["passed"].tolist()
        [True]
    """
    return Contains(name, texts, field, ignore_case, whole_words)


def excludes(
    *texts: Texts,
    field: str | None = None,
    ignore_case: bool = True,
    whole_words: bool = False,
    name: str = "excludes",
) -> Evaluator:
    """Check that nothing the agent said in its turn holds any of some texts.

    Args:
        *texts: Texts, or lists of them. Without any, `field` is required.
        field: The column that holds each case's texts.
        ignore_case: Whether letter case is ignored.
        whole_words: Whether a text must be found as whole words, and not within one.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each reply.
    """
    return Excludes(name, texts, field, ignore_case, whole_words)


def regex(pattern: str, *, name: str = "regex") -> Evaluator:
    """Check that a pattern occurs in the reply.

    Args:
        pattern: A regular expression. Anchor it with ^ and $ to match the whole reply.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each reply.
    """
    if not isinstance(pattern, str):
        raise InputError(f'regex takes a pattern as text, such as "(?i)yes", not {pattern!r}.')
    return Regex(name, pattern)


class TextCheck(Check):
    """Looks for texts that were given to the check, or else that each case has."""

    revision = 2
    takes_lists = True
    expects_list = True
    """If so, a cell such as `a, b` may well be meant as two texts."""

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
        self.texts = [sought for text in texts for sought in self._prepared(text)]
        if not self.texts and not field:
            raise InputError(f'"{name}" needs some text to look for, or field="a column".')
        needs = ("output",) if self.texts else ("output", self.field)
        sought = sorted((text.given, text.is_number) for text in self.texts)
        super().__init__(name, needs, sought, ignore_case, whole_words)

    @abstractmethod
    def matches(self, text: SearchText, reply: NormalisedText) -> bool: ...

    @abstractmethod
    def problems(self, found: list[str], missing: list[str], reply: str) -> list[str]: ...

    def not_applicable(self, case: Case) -> str | None:
        if not self.texts and self.takes_lists and self.from_case(case, self.field) in ([], ""):
            return f"the case has no {self.field}"
        return super().not_applicable(case)

    def check_case(self, case: Case) -> None:
        try:
            self._texts_for(case)
        except InputError as error:
            raise self.refusal(case, error) from None

    async def score(self, attempt: Attempt) -> Score:
        return self._verdict(self.value(attempt, "output"), attempt.case)

    def _verdict(self, reply: str, case: Case) -> Score:
        readings, found, missing = dict[bool, NormalisedText](), list[str](), list[str]()
        for text in self._texts_for(case):
            if text.as_typed not in readings:
                readings[text.as_typed] = NormalisedText(reply, self.ignore_case, text.as_typed)
            if self.matches(text, readings[text.as_typed]):
                found.append(text.given)
            else:
                missing.append(text.given)
        return verdict(self.problems(found, missing, reply))

    def _texts_for(self, case: Case) -> list[SearchText]:
        if self.texts:
            return self.texts
        value = self.from_case(case, self.field)
        if self.takes_lists and isinstance(value, str):
            read = json_or_text(value.strip(), listed=self.expects_list)
            value = read if isinstance(read, list) else value
        if self.expects_list and isinstance(value, str) and len(parts := items_in(value)) > 1:
            raise InputError(
                f'"{self.field}" is {shown(value)}, which may be one text or several. '
                f"Write {shown(parts)} or {shown([value])}."
            )
        return self._prepared(value)

    def _prepared(self, value: Any) -> list[SearchText]:
        several = isinstance(value, Iterable) and not isinstance(value, str | dict)
        if isinstance(value, dict) or (several and not self.takes_lists):
            raise InputError(
                f"{shown(value)} is not text. To compare data, use wb.checks.structured(); "
                "to accept any text in a list, wb.checks.one_of()."
            )
        if not (values := [*value] if several else [value]):
            raise InputError("the list of texts to look for is empty.")
        return [
            SearchText(as_text(v), self.ignore_case, isinstance(v, int | float)) for v in values
        ]


class OneOf(TextCheck):
    version_name = "OneOf"

    def matches(self, text: SearchText, reply: NormalisedText) -> bool:
        return text.is_all_of(reply)

    def problems(self, found: list[str], missing: list[str], reply: str) -> list[str]:
        if found:
            return []
        wanted = shown(missing[0]) if len(missing) == 1 else f"one of {shown(missing)}"
        return [f"expected {wanted}, got {shown(reply)}"]


class Equals(OneOf):
    version_name = "Equals"
    takes_lists = expects_list = False


class Contains(TextCheck):
    version_name = "Contains"
    expects_list = False

    def matches(self, text: SearchText, reply: NormalisedText) -> bool:
        return text.is_in(reply, self.whole_words) or has_date(text.seen, reply.seen)

    def problems(self, found: list[str], missing: list[str], reply: str) -> list[str]:
        return [f"missing {shown(text)}{self._near_miss(text, reply)}" for text in missing]

    def _near_miss(self, text: str, reply: str) -> str:
        """Say why a figure that a reader can see in the reply does not count."""
        if not has_figure(text) or (at := reply.find(text)) < 0:
            return ""
        before, after = reply[:at].rsplit(" ", NEAR + 1), reply[at:].split(" ", NEAR + 1)
        around = " ".join(before[-NEAR:]) + " ".join(after[: NEAR + text.count(" ")])
        return f", which in {shown(around)} may be part of another figure"

    def _prepared(self, value: Any) -> list[SearchText]:
        texts = super()._prepared(value)
        if not all(text.exact for text in texts):
            raise InputError(f"{shown(value)} has a blank text, which is in every reply.")
        return texts


class Excludes(Contains):
    """Where a reply can be read in two ways, either may fail it."""

    version_name = "Excludes"
    revision = 3
    expects_list = True

    async def score(self, attempt: Attempt) -> Score:
        whole = await super().score(attempt)
        if attempt.output.ended and not whole.passed:  # Name the conversation's first such turn.
            for number, turn in enumerate(split_turns(attempt.output.messages), 1):
                if not self._verdict(said_by("assistant", turn), attempt.case).passed:
                    return Score(False, reason=with_turn_prefix(number, whole.reason))
        return whole

    def value(self, attempt: Attempt, name: str) -> Any:
        """As `output`, read all that the agent said in its turn, and not only the last of it."""
        output = attempt.output
        if name != "output" or output.ended:  # A conversation's text is all of it already.
            return super().value(attempt, name)
        said = (text_of(turn) for turn in output.messages if turn["role"] == "assistant")
        return "\n".join([*(text for text in said if text and text != output.text), output.text])

    def matches(self, text: SearchText, reply: NormalisedText) -> bool:
        return text.may_be_in(reply, self.whole_words) or has_date(text.seen, reply.seen)

    def problems(self, found: list[str], missing: list[str], reply: str) -> list[str]:
        return [f"found {shown(text)}" for text in found]


class Regex(Check):
    version_name = "Regex"

    def __init__(self, name: str, pattern: str) -> None:
        patterns.compiled(pattern)
        super().__init__(name, ("output",), pattern)
        self.pattern = pattern

    async def score(self, attempt: Attempt) -> Score:
        reply = attempt.output.text.strip()
        if patterns.found(self.pattern, reply):
            return Score(True)
        return verdict([f"no match for /{shortened(self.pattern)}/ in {shown(reply)}"])
