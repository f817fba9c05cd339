"""`wb.slides`: checks and judges for agents whose output is a deck."""

from workbench.media.decks import read_deck
from workbench.slides.checks import (
    all_checks,
    font_size,
    no_blank,
    no_clutter,
    no_emoji,
    no_overflow,
    no_overlap,
    readable,
    slide_count,
    with_images,
    word_limit,
)
from workbench.slides.judges import (
    all_judges,
    by_slide,
    colour,
    image_quality,
    layout,
    text_quality,
    title_fit,
)

__all__ = [
    "all_checks",
    "all_judges",
    "by_slide",
    "colour",
    "font_size",
    "image_quality",
    "layout",
    "no_blank",
    "no_clutter",
    "no_emoji",
    "no_overflow",
    "no_overlap",
    "read_deck",
    "readable",
    "slide_count",
    "text_quality",
    "title_fit",
    "with_images",
    "word_limit",
]
