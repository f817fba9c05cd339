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
from workbench.models.offload import offloadable
from workbench.records import Case, Score
from workbench.slides import faults
from workbench.slides.typeset import contrasts, typeset

MAX_FAULTS_PER_SLIDE = 2


def slide_count(
    exactly: int | str | None = None,
    *,
    min: int | None = None,
    max: int | None = None,
    name: str = "slide_count",
) -> Evaluator:
    """Check the number of slides. Give `exactly`, or else `min` or `max`.

    Args:
        exactly: A number, or the name of a field that holds each case's.
        min: The fewest slides.
        max: The most slides.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the number of slides.

    Example:
        >>> wb.slides.slide_count(min=4, max=8)
        <check 'slide_count'>
    """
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
    """Check that enough slides have a picture, a chart or a diagram.

    Args:
        min_share: The least share of the slides, from 0 to 1.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is that share.
    """
    if not (isinstance(min_share, Real) and 0 <= min_share <= 1):
        raise InputError(f"min_share is {min_share!r}. Expected a share from 0 to 1, such as 0.5.")
    return WithImages(name, float(min_share))


def no_emoji(*, name: str = "no_emoji") -> Evaluator:
    """Check that no slide has an emoji.

    Args:
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the share of slides with no fault.
    """
    return EverySlide(name, faults.emoji)


def word_limit(max_words: int = 60, *, name: str = "word_limit") -> Evaluator:
    """Check that no slide is heavy with text.

    Args:
        max_words: The most words on one slide, leaving out footers.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the share of slides with no fault.
    """
    check_count("max_words", max_words, 100_000)
    return EverySlide(name, faults.many_words, max_words)


def no_clutter(max_things: int = 8, *, name: str = "no_clutter") -> Evaluator:
    """Check that no slide is crowded.

    Args:
        max_things: The most texts and images on one slide. A group or a table counts as one.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the share of slides with no fault.
    """
    check_count("max_things", max_things, 100_000)
    return EverySlide(name, faults.many_things, max_things)


def font_size(min_pt: float = 14, *, name: str = "font_size") -> Evaluator:
    """Check that no text is drawn too small, after any shrinking to fit.

    Args:
        min_pt: The smallest size, in points. Footers may be smaller.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the share of slides with no fault. It needs LibreOffice.
    """
    if not (isinstance(min_pt, Real) and min_pt > 0):
        raise InputError(f"min_pt is {min_pt!r}. Expected a size in points, such as 14.")
    return EverySlide(name, faults.small_text, float(min_pt), drawn=typeset)


def no_overflow(*, name: str = "no_overflow") -> Evaluator:
    """Check that no text runs out of its box, and that nothing runs off the slide.

    Args:
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the share of slides with no fault. It needs LibreOffice.
    """
    return EverySlide(name, faults.overflow, drawn=typeset)


def no_overlap(*, name: str = "no_overlap") -> Evaluator:
    """Check that nothing covers text or an image, and that no text lies across a chart or an edge.

    Args:
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the share of slides with no fault. It needs LibreOffice.
    """
    return EverySlide(name, faults.overlap, drawn=typeset)


def readable(min_contrast: float = 2, *, name: str = "readable") -> Evaluator:
    """Check that all text, as it is drawn, stands out from whatever lies behind it.

    Args:
        min_contrast: The least contrast ratio, from 1 to 21. WCAG asks 3 of large text.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the share of slides with no fault. It needs LibreOffice.
    """
    if not (isinstance(min_contrast, Real) and 1 < min_contrast <= 21):
        raise InputError(f"min_contrast is {min_contrast!r}. Expected a ratio over 1, such as 3.")
    return EverySlide(name, faults.unreadable, float(min_contrast), drawn=contrasts)


def no_blank(*, name: str = "no_blank") -> Evaluator:
    """Check that no slide is empty, or has a title over an empty place for its content.

    Args:
        name: The evaluator's name in results.

    Returns:
        An evaluator whose value is the share of slides with no fault.
    """
    return EverySlide(name, faults.blank)


def all_checks() -> list[Evaluator]:
    """List every check but `slide_count`, each with its default limit.

    Returns:
        The evaluators. Four of them need LibreOffice.
    """
    makers = with_images, no_emoji, word_limit, no_clutter, font_size, no_overflow, no_overlap
    return [make() for make in (*makers, no_blank, readable)]


class DeckCheck(Check):
    """A check of an output's decks. If `rendered`, it needs LibreOffice and may run on a worker."""

    revision = 1
    waits = True
    rendered = False

    @property
    def is_heavy(self) -> bool:
        return self.rendered

    @offloadable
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
    version_name = "SlideCount"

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
    version_name = "WithImages"

    def __init__(self, name: str, min_share: float) -> None:
        super().__init__(name, ("output_slides",), min_share)
        self.min_share = min_share

    def measure(self, decks: list[str], case: Case) -> Score:
        slides = slides_in(decks)
        count = sum(slide.images > 0 for slide in slides)
        if (share := count / len(slides)) >= self.min_share:
            return Score(True, share)
        reason = f"{count} of {len(slides)} slides have an image, under {self.min_share:.0%}"
        return Score(False, share, reason)


class EverySlide(DeckCheck):
    """Looks for one kind of fault on each slide. Its value is the share of slides with none."""

    version_name = "EverySlide"

    def __init__(
        self,
        name: str,
        find: Callable[..., Iterator[str]],
        *limits: Any,
        drawn: Callable[[str], list[Any]] | None = None,
    ) -> None:
        super().__init__(name, ("output_slides",), find.__name__, limits)
        self.find, self.limits, self.drawn, self.rendered = find, limits, drawn, bool(drawn)

    def measure(self, decks: list[str], case: Case) -> Score:
        problems, total = [], 0
        for deck in decks:
            for slide in read_deck(deck):
                lines = [self.drawn(deck)[slide.number - 1]] if self.drawn else []
                if found := [*islice(self.find(slide, *lines, *self.limits), MAX_FAULTS_PER_SLIDE)]:
                    problems.append(f"slide {slide.number}: {', and '.join(found)}")
                total += 1
        score = verdict(problems)
        score.value = 1 - len(problems) / total
        return score
