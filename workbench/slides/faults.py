"""What can be wrong with one slide. Each function yields what it finds, in words.

The names of the public functions are part of the checks' versions, so don't rename them.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from workbench.evaluators.checks.limits import COUNTS
from workbench.media.decks import Box, Shape, Slide
from workbench.slides.typeset import LinesByShape, TextLine
from workbench.text.patterns import compiled
from workbench.text.words import single_spaced

TOLERANCE_PT = 3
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


def small_text(slide: Slide, drawn: LinesByShape, least: float) -> Iterator[str]:
    for shape, lines in _shapes_with_lines(slide, drawn):
        points = round(min(line.points for line in lines) * 2) / 2
        if points < least and shape.role != "footer":
            yield f"{_quoted(shape)} is {points:g} pt, under {least:g}"


def overflow(slide: Slide, drawn: LinesByShape) -> Iterator[str]:
    for place, shape in enumerate(slide.shapes):
        if place not in drawn:
            if shape.text and shape.box.area and not shape.box.within(slide.box).area:
                yield f"{_quoted(shape)} is off the slide"
            continue
        lefts, tops, rights, bottoms = zip(*(line.box for line in drawn[place]), strict=True)
        text = Box(min(lefts), min(tops), max(rights), max(bottoms))
        across, down = _overhang(text, shape.box)
        if max(_overhang(text, slide.box)) > 0:
            yield f"{_quoted(shape)} runs off the slide"
        elif (over := max(across * shape.fixed_width, down * shape.fixed_height)) > TOLERANCE_PT:
            yield f"{_quoted(shape)} runs {over:.0f} pt out of its box"


def overlap(slide: Slide, drawn: LinesByShape) -> Iterator[str]:
    """Text that lies wholly on an image is taken for a caption."""
    places = np.array([place for place, lines in drawn.items() for _ in lines], int)
    boxes = np.array([line.box for lines in drawn.values() for line in lines]).reshape(-1, 4)

    def touching(box: Box) -> np.ndarray:
        shared = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
        return (shared > TOLERANCE_PT).all(axis=1)

    for place, shape in enumerate(slide.shapes):
        met = {other for line in drawn.get(place, ()) for other in places[touching(line.box)]}
        if earlier := [other for other in met if other < place]:
            yield f"{_quoted(shape)} overlaps {_quoted(slide.shapes[min(earlier)])}"
        if shape.role != "image":
            continue
        for other in sorted({*places[touching(shape.box)]} - {place}):
            if other < place:
                yield f"an image covers {_quoted(slide.shapes[other])}"
            elif any(max(_overhang(line.box, shape.box)) > TOLERANCE_PT for line in drawn[other]):
                yield f"{_quoted(slide.shapes[other])} crosses the edge of an image"


def _shapes_with_lines(slide: Slide, drawn: LinesByShape) -> list[tuple[Shape, list[TextLine]]]:
    return [(shape, drawn[place]) for place, shape in enumerate(slide.shapes) if place in drawn]


def _overhang(inner: Box, outer: Box) -> tuple[float, float]:
    """Return how far one box sticks out of another: sideways, and up or down."""
    return (
        max(outer.left - inner.left, inner.right - outer.right),
        max(outer.top - inner.top, inner.bottom - outer.bottom),
    )


def _quoted(shape: Shape) -> str:
    words = single_spaced(shape.text[:200])
    return f'"{words if len(words) <= 30 else words[:29].rstrip() + "…"}"'
