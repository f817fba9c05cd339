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
LABEL_SCALE = 2 / 3
"""A chart's or a diagram's labels may be this much smaller than other text."""
MAX_CALLOUT_WORDS = 4

# Not digits, ©, ™ or arrows, which Unicode also lists, unless they are marked as emoji.
_EMOJI = compiled(
    r"(?=\p{Emoji_Presentation}|.\uFE0F|(?=\p{Emoji})[\u2600-\u27BF\U0001F000-\U0001FAFF])\X"
)


def emoji(slide: Slide) -> Iterator[str]:
    drawn = "\n".join(f"{s.text}\n{s.labels}" for s in (*slide.template, *slide.shapes))
    if found := dict.fromkeys(_EMOJI.findall(drawn)):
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
        floor = round(least * LABEL_SCALE) if shape.is_graphic and shape.role == "image" else least
        if points < floor and shape.role != "footer":
            yield f"{_quoted(shape)} is {points:g} pt, under {floor:g}"


def unreadable(slide: Slide, contrasts: dict[int, float], least: float) -> Iterator[str]:
    for shape in slide.shapes:
        if "\N{REPLACEMENT CHARACTER}" in shape.text:
            yield f"{_quoted(shape)} has letters that were lost in decoding"
    for place, ratio in sorted(contrasts.items()):
        if ratio < least:
            problem = f"has a contrast of {ratio:.1f}, under {least:g}"
            yield f"{_quoted(slide.shapes[place])} {problem if ratio > 1.01 else 'cannot be seen'}"


def blank(slide: Slide) -> Iterator[str]:
    shown = [s for s in slide.shapes if s.role != "footer" and s.box.within(slide.box).area]
    content = [s for s in shown if s.role != "title" and (s.text or s.role == "image")]
    if content or slide.images:
        return
    if not slide.title.strip():
        yield "is blank"
    elif any(s.awaits_content for s in shown) and not any(s.is_opaque for s in shown):
        yield "has a title, and nothing in the place for its content"


def overflow(slide: Slide, drawn: LinesByShape) -> Iterator[str]:
    for place, shape in enumerate(slide.shapes):
        if _is_cut_off(shape, slide):
            yield f"{_quoted(shape)} runs off the slide"
            continue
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


def _is_cut_off(shape: Shape, slide: Slide) -> bool:
    """A picture may bleed over the edge a little, or as far as it likes if it is a backdrop."""
    if shape.is_graphic:
        return max(_overhang(shape.box, slide.box)) > TOLERANCE_PT
    shown = shape.box.within(slide.box).area
    return (
        shape.role == "image" and shown < 0.75 * shape.box.area and not _is_backdrop(shape, slide)
    )


def _is_backdrop(shape: Shape, slide: Slide) -> bool:
    return not shape.is_graphic and shape.box.within(slide.box).area >= 0.4 * slide.box.area


def overlap(slide: Slide, drawn: LinesByShape) -> Iterator[str]:
    """Text wholly on a picture is taken for a caption, and a few words on a chart for a callout."""
    places = np.array([place for place, lines in drawn.items() for _ in lines], int)
    boxes = np.array([line.box for lines in drawn.values() for line in lines]).reshape(-1, 4)

    def touching(box: Box) -> set[int]:
        shared = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
        return {*places[(shared > TOLERANCE_PT).all(axis=1)].tolist()}

    for place, shape in enumerate(slide.shapes):
        met = {other for line in drawn.get(place, ()) for other in touching(line.box)}
        if earlier := [other for other in met if other < place]:
            yield f"{_quoted(shape)} overlaps {_quoted(slide.shapes[min(earlier)])}"
        if _lines_collide(drawn.get(place, [])):
            yield f"the lines of {_quoted(shape)} lie on each other"
        if not shape.is_opaque:
            continue
        for other in sorted(touching(shape.box) - {place}):
            text = slide.shapes[other]
            if other < place:
                yield f"{_kind(shape)} covers {_quoted(text)}"
            elif shape.is_graphic and COUNTS["words"](text.text) > MAX_CALLOUT_WORDS:
                yield f"{_quoted(text)} lies across {_kind(shape)}"
            elif shape.role == "image" and any(
                max(_overhang(line.box, shape.box)) > TOLERANCE_PT for line in drawn[other]
            ):
                yield f"{_quoted(text)} crosses the edge of an image"
        for under in slide.shapes[:place]:
            is_covered = under.box.within(shape.box).area > under.box.area / 2
            if is_covered and under.role == "image" and not _is_backdrop(under, slide):
                yield f"{_kind(shape)} covers most of {_kind(under)}"


def _lines_collide(lines: list[TextLine]) -> bool:
    """Whether two lines are closer than any spacing sets them. Marks on a letter are too narrow."""
    level = sorted((line.baseline, line) for line in lines if line.baseline is not None)
    for at, (baseline, one) in enumerate(level):
        for next_baseline, other in level[at + 1 :]:
            points = min(one.points, other.points)
            if next_baseline - baseline > 0.6 * one.points:
                break
            shared = one.box.within(other.box)
            if shared.area and shared.right - shared.left > 2 * points:
                return True
    return False


def _kind(shape: Shape) -> str:
    if shape.role == "image":
        return "a chart or diagram" if shape.is_graphic else "an image"
    return "a table" if shape.role == "table" else "a shape"


def _shapes_with_lines(slide: Slide, drawn: LinesByShape) -> list[tuple[Shape, list[TextLine]]]:
    return [(shape, drawn[place]) for place, shape in enumerate(slide.shapes) if place in drawn]


def _overhang(inner: Box, outer: Box) -> tuple[float, float]:
    """Return how far one box sticks out of another: sideways, and up or down."""
    return (
        max(outer.left - inner.left, inner.right - outer.right),
        max(outer.top - inner.top, inner.bottom - outer.bottom),
    )


def _quoted(shape: Shape) -> str:
    if not (words := single_spaced(shape.text[:200])):
        return _kind(shape)
    return f'"{words if len(words) <= 30 else words[:29].rstrip() + "…"}"'
