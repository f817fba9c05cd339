"""What can be wrong with one slide. Each function yields what it finds, in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from workbench.evaluators.checks.limits import COUNTS
from workbench.media.decks import Box, Shape, Slide
from workbench.slides.typeset import Ink, Inks
from workbench.text.patterns import compiled

SLACK_PT = 3
"""Text may pass an edge, or touch other text, by this much."""

# Not digits, ©, ™ or arrows, which Unicode also lists, unless they are marked as emoji.
_EMOJI = compiled(
    r"(?=\p{Emoji_Presentation}|.\uFE0F|(?=\p{Emoji})[\u2600-\u27BF\U0001F000-\U0001FAFF])\X"
)


def emoji(slide: Slide) -> Iterator[str]:
    if found := dict.fromkeys(_EMOJI.findall("\n".join(shape.text for shape in slide.shapes))):
        yield f"has {' '.join([*found][:8])}"


def many_words(slide: Slide, most: int) -> Iterator[str]:
    if (count := COUNTS["words"](slide.text)) > most:
        yield f"has {count} words, over {most}"


def many_things(slide: Slide, most: int) -> Iterator[str]:
    things = {s.group for s in slide.shapes if s.role == "image" or (s.text and s.role != "footer")}
    if len(things) > most:
        yield f"has {len(things)} texts and images, over {most}"


def small_text(slide: Slide, inks: Inks, least: float) -> Iterator[str]:
    for shape, lines in _inked(slide, inks):
        points = round(min(line.points for line in lines) * 2) / 2
        if points < least and shape.role != "footer":
            yield f"{_named(shape)} is {points:g} pt, under {least:g}"


def overflow(slide: Slide, inks: Inks) -> Iterator[str]:
    for place, shape in enumerate(slide.shapes):
        if place not in inks:
            if shape.text and shape.box.area and not shape.box.within(slide.box).area:
                yield f"{_named(shape)} is off the slide"
            continue
        lefts, tops, rights, bottoms = zip(*(line.box for line in inks[place]), strict=True)
        text = Box(min(lefts), min(tops), max(rights), max(bottoms))
        across, down = _beyond(text, shape.box)
        if max(_beyond(text, slide.box)) > 0:
            yield f"{_named(shape)} runs off the slide"
        elif (over := max(across * shape.fixed_width, down * shape.fixed_height)) > SLACK_PT:
            yield f"{_named(shape)} runs {over:.0f} pt out of its box"


def overlap(slide: Slide, inks: Inks) -> Iterator[str]:
    """Text that lies wholly on an image is taken for a caption."""
    places = np.array([place for place, lines in inks.items() for _ in lines], int)
    boxes = np.array([line.box for lines in inks.values() for line in lines]).reshape(-1, 4)

    def touching(box: Box) -> np.ndarray:
        shared = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
        return (shared > SLACK_PT).all(axis=1)

    for place, shape in enumerate(slide.shapes):
        met = {other for line in inks.get(place, ()) for other in places[touching(line.box)]}
        if earlier := [other for other in met if other < place]:
            yield f"{_named(shape)} overlaps {_named(slide.shapes[min(earlier)])}"
        if shape.role != "image":
            continue
        for other in sorted({*places[touching(shape.box)]} - {place}):
            if other < place:
                yield f"an image covers {_named(slide.shapes[other])}"
            elif any(max(_beyond(line.box, shape.box)) > SLACK_PT for line in inks[other]):
                yield f"{_named(slide.shapes[other])} crosses the edge of an image"


def _inked(slide: Slide, inks: Inks) -> list[tuple[Shape, list[Ink]]]:
    return [(shape, inks[place]) for place, shape in enumerate(slide.shapes) if place in inks]


def _beyond(inner: Box, outer: Box) -> tuple[float, float]:
    """How far one box sticks out of another, sideways and up or down."""
    return (
        max(outer.left - inner.left, inner.right - outer.right),
        max(outer.top - inner.top, inner.bottom - outer.bottom),
    )


def _named(shape: Shape) -> str:
    words = " ".join(shape.text[:200].split())
    return f'"{words if len(words) <= 30 else words[:29].rstrip() + "…"}"'
