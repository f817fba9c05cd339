"""Where each shape's text really lands, and at what size.

A deck's file says neither: that depends on its masters, fonts, wrapping and shrinking to fit. So
a copy is rendered with each shape's text in a colour of its own, and the colours are read back.
"""

from __future__ import annotations

import ctypes
import math
from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.media.decks import Box, shown_shapes, shown_slides
from workbench.media.rendering import pages

_MARKER_RED = 3
"""Marks a colour as ours. Green and blue hold the shape's place on its slide."""
_FILLS = "a:noFill | a:solidFill | a:gradFill | a:blipFill | a:pattFill | a:hlinkClick | a:ln"


class TextLine(NamedTuple):
    """A line of text, or a part of one."""

    box: Box
    points: float


LinesByShape = dict[int, list[TextLine]]
"""A slide's text, by each shape's place in `Slide.shapes`."""


@lru_cache(maxsize=256)
def typeset(kept_deck: str) -> list[LinesByShape]:
    """Return each slide's lines of text. A stored deck never changes, so this is cached."""
    found = []
    with pages(kept_deck, _coloured) as document:
        for page in document:
            with closing(page):
                found.append(_text_lines(page))
    return found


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


def _text_lines(page: Any) -> LinesByShape:
    from pypdfium2 import raw

    height, drawn = page.get_height(), LinesByShape()
    red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
    size = ctypes.c_float()
    for text in page.get_objects([raw.FPDF_PAGEOBJ_TEXT]):
        raw.FPDFPageObj_GetFillColor(text, red, green, blue, alpha)
        left, bottom, right, top = text.get_bounds()
        if (
            red.value == _MARKER_RED
            and (box := Box(left, height - top, right, height - bottom)).area
        ):
            raw.FPDFTextObj_GetFontSize(text, size)
            a, b, c, d, *_ = text.get_matrix().get()
            points = size.value * math.sqrt(abs(a * d - b * c))
            drawn.setdefault(green.value << 8 | blue.value, []).append(TextLine(box, points))
    return drawn
