"""Evaluators of decks that need no judge."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from itertools import islice
from numbers import Real
from typing import Any

from workbench.errors import InputError, check_count
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, count_within, verdict
from workbench.evaluators.checks.turn_count import as_count
from workbench.loops import in_thread
from workbench.media.decks import (
    MAX_SLIDES,
    NO_DECK,
    is_deck,
    read_deck,
    require_reader,
    slides_in,
)
from workbench.media.rendering import require_renderer
from workbench.models.heavy import movable
from workbench.records import Case, Score
from workbench.slides import faults
from workbench.slides.typeset import typeset

MAX_FAULTS_A_SLIDE = 2


def slide_count(
    exactly: int | str | None = None,
    *,
    min: int | None = None,
    max: int | None = None,
    name: str = "slide_count",
) -> Evaluator:
    """The deck has `exactly` so many slides (a number, or a field's name), or `min` to `max`."""
    if (exactly is None) == (min is None and max is None) or (min or 0) > (max or MAX_SLIDES):
        raise InputError(
            "slide_count takes a number, a field or a range: slide_count(5), "
            'slide_count("n_slides") or slide_count(min=4, max=8).'
        )
    if isinstance(exactly, str):
        return SlideCount(name, exactly, None, None)
    for label, number in {"exactly": exactly, "min": min, "max": max}.items():
        if number is not None:
            check_count(label, number, MAX_SLIDES)
    return SlideCount(name, None, exactly or min, exactly or max)


def with_images(min_share: float = 0.5, *, name: str = "with_images") -> Evaluator:
    """At least this share of the slides have a picture, a chart or a diagram."""
    if not (isinstance(min_share, Real) and 0 <= min_share <= 1):
        raise InputError(f"min_share is {min_share!r}. Expected a share from 0 to 1, such as 0.5.")
    return WithImages(name, float(min_share))


def no_emoji(*, name: str = "no_emoji") -> Evaluator:
    """No slide has an emoji."""
    return EverySlide(name, faults.emoji)


def word_limit(max_words: int = 60, *, name: str = "word_limit") -> Evaluator:
    """No slide is heavy with text."""
    check_count("max_words", max_words, 100_000)
    return EverySlide(name, faults.many_words, max_words)


def no_clutter(max_things: int = 8, *, name: str = "no_clutter") -> Evaluator:
    """No slide has more than this many texts and images. A group or a table counts as one."""
    check_count("max_things", max_things, 100_000)
    return EverySlide(name, faults.many_things, max_things)


def font_size(min_pt: float = 14, *, name: str = "font_size") -> Evaluator:
    """No text is drawn smaller than this, after any shrinking to fit. Footers may be."""
    if not (isinstance(min_pt, Real) and min_pt > 0):
        raise InputError(f"min_pt is {min_pt!r}. Expected a size in points, such as 14.")
    return EverySlide(name, faults.small_text, float(min_pt), rendered=True)


def no_overflow(*, name: str = "no_overflow") -> Evaluator:
    """No text runs out of its box or off the slide."""
    return EverySlide(name, faults.overflow, rendered=True)


def no_overlap(*, name: str = "no_overlap") -> Evaluator:
    """No text lies on other text, behind an image or across an image's edge."""
    return EverySlide(name, faults.overlap, rendered=True)


def all_checks() -> list[Evaluator]:
    """Every check but `slide_count`, with its usual limit."""
    makers = with_images, no_emoji, word_limit, no_clutter, font_size, no_overflow, no_overlap
    return [make() for make in makers]


class DeckCheck(Check):
    waits = True
    rendered = False

    @property
    def is_heavy(self) -> bool:
        return self.rendered

    @movable
    async def score(self, attempt: Attempt) -> Score:
        if not (decks := [*filter(is_deck, attempt.output.files or ())]):
            return Score(False, 0, NO_DECK)
        return await in_thread(self.measure, decks, attempt.case)

    @abstractmethod
    def measure(self, decks: list[str], case: Case) -> Score: ...

    def check_case(self, case: Case) -> None:
        if self.rendered:
            require_renderer()
        else:
            require_reader()


class SlideCount(DeckCheck):
    def __init__(self, name: str, field: str | None, low: int | None, high: int | None) -> None:
        super().__init__(name, ("output_slides", *filter(None, [field])), low, high)
        self.field, self.low, self.high = field, low, high

    def check_case(self, case: Case) -> None:
        super().check_case(case)
        self._range(case)

    def measure(self, decks: list[str], case: Case) -> Score:
        return count_within(len(slides_in(decks)), *self._range(case), "slides")

    def _range(self, case: Case) -> tuple[int | None, int | None]:
        if self.field is None:
            return self.low, self.high
        given = self.from_case(case, self.field)
        if not (count := as_count(given)):
            raise self.refusal(case, f"its {self.field} is {given!r:.40}, not a number of slides.")
        return count, count


class WithImages(DeckCheck):
    def __init__(self, name: str, least: float) -> None:
        super().__init__(name, ("output_slides",), least)
        self.least = least

    def measure(self, decks: list[str], case: Case) -> Score:
        slides = slides_in(decks)
        count = sum(slide.images > 0 for slide in slides)
        if (share := count / len(slides)) >= self.least:
            return Score(True, share)
        reason = f"{count} of {len(slides)} slides have an image, under {self.least:.0%}"
        return Score(False, share, reason)


class EverySlide(DeckCheck):
    """Its value is the share of slides with no fault."""

    def __init__(
        self, name: str, find: Callable[..., Iterator[str]], *limits: Any, rendered: bool = False
    ) -> None:
        super().__init__(name, ("output_slides",), find.__name__, limits)
        self.find, self.limits, self.rendered = find, limits, rendered

    def measure(self, decks: list[str], case: Case) -> Score:
        problems, total = [], 0
        for deck in decks:
            for slide in read_deck(deck):
                inks = [typeset(deck)[slide.number - 1]] if self.rendered else []
                if found := [*islice(self.find(slide, *inks, *self.limits), MAX_FAULTS_A_SLIDE)]:
                    problems.append(f"slide {slide.number}: {', and '.join(found)}")
                total += 1
        score = verdict(problems)
        score.value = 1 - len(problems) / total
        return score
