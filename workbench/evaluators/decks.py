"""What a judge of slides settles without asking its model."""

from __future__ import annotations

from workbench.evaluators.base import Attempt
from workbench.evaluators.question import Question
from workbench.records import Score

_SLIDES = {"output_slides", "illustrated_slides"}


def check_can_render(judge: Question) -> None:
    if not _SLIDES.isdisjoint(judge.needs):
        from workbench.media.rendering import require_renderer

        require_renderer()


def score_without_slides(judge: Question, attempt: Attempt) -> Score | None:
    """Making no deck, or using no images where they are judged, earns the worst verdict."""
    if _SLIDES.isdisjoint(judge.needs):
        return None
    from workbench.media.decks import NO_DECK

    if not judge.value(attempt, "output_slides"):
        return judge.worst(NO_DECK)
    return judge.worst("The deck has no images.") if judge.lacks_images(attempt.output) else None
