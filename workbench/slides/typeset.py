"""Where each shape's text really lands, at what size, and how well it stands out.

A deck's file does not say: that depends on its masters, fonts, wrapping and shrinking to fit. So
a copy is rendered with each shape's text in a colour of its own, and the colours are read back.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from workbench.media.decks import Box, Slide, read_deck, shown_shapes, shown_slides
from workbench.media.rendering import pages

_MARKER_RED = 3
"""Marks a colour as ours. Green and blue hold the shape's place on its slide."""
_PIXELS_A_POINT = 2
_FILLS = "a:noFill | a:solidFill | a:gradFill | a:blipFill | a:pattFill | a:hlinkClick | a:ln"


class TextLine(NamedTuple):
    """A line of text, or a part of one."""

    box: Box
    points: float
    baseline: float | None
    """How far down the slide it stands, or None if it is turned."""


LinesByShape = dict[int, list[TextLine]]
"""A slide's text, by each shape's place in `Slide.shapes`."""


@lru_cache(maxsize=256)
def typeset(kept_deck: str) -> list[LinesByShape]:
    """Return each slide's lines of text. A stored deck never changes, so this is cached."""
    found = []
    with pages(kept_deck, _coloured) as document:
        for page, slide in zip(document, read_deck(kept_deck), strict=True):
            with closing(page):
                found.append(_text_lines(page, slide))
    return found


@lru_cache(maxsize=256)
def contrasts(kept_deck: str) -> list[dict[int, float]]:
    """For each slide and shape, WCAG's contrast ratio of its faintest line. Hidden text has 1."""
    drawn, found = typeset(kept_deck), []
    with pages(kept_deck) as document:
        for page, lines_by_shape in zip(document, drawn, strict=True):
            with closing(page):
                ratios = _contrast_of_ink(page)
            found.append(
                {
                    place: min(_contrast_in(ratios, line.box) for line in lines)
                    for place, lines in lines_by_shape.items()
                }
            )
    return found


def _contrast_of_ink(page: Any) -> Callable[[tuple[slice, slice]], np.ndarray]:
    """Draw a page with its text, without it, and as its text alone, to compare at the ink."""
    from pypdfium2 import raw

    def draw() -> np.ndarray:
        with closing(page.render(_PIXELS_A_POINT, no_smoothtext=True, rev_byteorder=True)) as drawn:
            return drawn.to_numpy()[..., :3].copy()

    whole = draw()
    texts = [*page.get_objects([raw.FPDF_PAGEOBJ_TEXT])]
    for text in texts:
        raw.FPDFPageObj_SetFillColor(text, 0, 0, 0, 0)
    bare = draw()
    for each in page.get_objects(
        [raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_SHADING]
    ):
        raw.FPDFPageObj_Transform(each, 1, 0, 0, 1, -(10**6), 0)  # Off the page.
    for text in texts:
        raw.FPDFPageObj_SetFillColor(text, 0, 0, 0, 255)
    ink = draw()[..., 0] < 32

    def ratios(area: tuple[slice, slice]) -> np.ndarray:
        front, back = (_luminance(each[area][ink[area]]) + 0.05 for each in (whole, bare))
        return np.maximum(front / back, back / front)

    return ratios


def _luminance(pixels: np.ndarray) -> np.ndarray:
    level = pixels / 255
    linear = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def _contrast_in(ratios: Callable[[tuple[slice, slice]], np.ndarray], box: Box) -> float:
    """The ratio that all but the faintest quarter of a line's ink reaches."""
    left, top, right, bottom = (max(round(side * _PIXELS_A_POINT), 0) for side in box)
    found = ratios((slice(top, bottom), slice(left, right)))
    return float(np.quantile(found, 0.25)) if len(found) else math.inf


def _coloured(deck: Any) -> None:
    """Give each shape's text a colour that encodes the shape's place on its slide."""
    from pptx.oxml import parse_xml
    from pptx.oxml.ns import nsdecls

    def paint(settings: Any, tag: str, old: str, colour: str) -> None:
        for each in settings.xpath(old):
            settings.remove(each)
        new = f'<a:{tag} {nsdecls("a")}><a:srgbClr val="{colour}"/></a:{tag}>'
        settings.insert(0, parse_xml(new))

    for slide in shown_slides(deck):
        for place, shape in enumerate(shown_shapes(slide.shapes)):
            # Bullets and superscripts are small on purpose, and stay unmarked.
            for paragraph in shape.element.xpath(".//a:p[a:r]"):
                paint(paragraph.get_or_add_pPr(), "buClr", "a:buClr | a:buClrTx", "000000")
            for run in shape.element.xpath(".//a:r[not(a:rPr/@baseline != 0)]"):
                paint(run.get_or_add_rPr(), "solidFill", _FILLS, f"{_MARKER_RED:02X}{place:04X}")


def _text_lines(page: Any, slide: Slide) -> LinesByShape:
    """The text of a chart or a diagram can't be marked, so it is known by where it lies."""
    from pypdfium2 import raw

    height, drawn = page.get_height(), LinesByShape()
    red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
    size = ctypes.c_float()
    charts = [
        (at, s.box) for at, s in enumerate(slide.shapes) if s.is_graphic and s.role == "image"
    ]
    for text in page.get_objects([raw.FPDF_PAGEOBJ_TEXT]):
        raw.FPDFPageObj_GetFillColor(text, red, green, blue, alpha)
        left, bottom, right, top = text.get_bounds()
        box = Box(left, height - top, right, height - bottom)
        if red.value == _MARKER_RED:
            place: int | None = green.value << 8 | blue.value
        else:
            place = next((at for at, outer in charts if box.within(outer) == box), None)
        if box.area and place is not None:
            raw.FPDFTextObj_GetFontSize(text, size)
            a, b, c, d, _, y = text.get_matrix().get()
            points = size.value * math.sqrt(abs(a * d - b * c))
            drawn.setdefault(place, []).append(TextLine(box, points, None if b else height - y))
    return drawn
