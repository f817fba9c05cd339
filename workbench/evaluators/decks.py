"""What a judge of slides settles without asking its model."""

from __future__ import annotations

from workbench.evaluators.base import Attempt
from workbench.evaluators.question import Question
from workbench.records import Score

_SLIDES = {"output_slides", "illustrated_slides"}


def check_can_render(judge: Question) -> None:
    if not _SLIDES.isdisjoint(judge.needs):
        from workbench.files.rendering import require_renderer

        require_renderer()


def score_without_slides(judge: Question, attempt: Attempt) -> Score | None:
    """Making no deck earns the worst verdict. Using no images earns none."""
    if _SLIDES.isdisjoint(judge.needs):
        return None
    from workbench.files.decks import NO_DECK

    if not judge.value(attempt, "output_slides"):
        passed = None if judge.scale and judge.pass_at is None else False
        return Score(passed, min(judge.scale) if judge.scale else None, NO_DECK)
    if judge.lacks_images(attempt.output):
        return Score(status="n/a", reason="the deck has no images")
    return None
