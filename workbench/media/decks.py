"""A PowerPoint deck as its slides, and each slide as the shapes on it."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from workbench.errors import InputError, missing_extra

SUFFIX = ".pptx"
MAX_SLIDES = 200
MAX_SHAPES = 50_000
MAX_UNPACKED_MB = 500
MAX_MARKUP_MB = 50
MIN_IMAGE_SHARE = 0.01
"""As a share of the slide. Anything less is an icon or a logo."""

NO_DECK = 'The output holds no deck. Return a Path, as in Path("deck.pptx"), or a Presentation.'

_POINT = 12_700
_SHAPE_TAGS = ("}sp", "}pic", "}graphicFrame", "}grpSp", "}cxnSp")
_CONTENT = (None, "obj", "pic", "chart", "tbl", "dgm")
_BULLET = "*[self::a:buChar or self::a:buNone or self::a:buAutoNum or self::a:buBlip]"
_CHART = ".//a:graphicData[contains(@uri, 'chart')]"
_DIAGRAM = ".//a:graphicData[contains(@uri, 'diagram')]"
# A fill that is at least half opaque, whether it is the shape's own or its theme's.
_FILL = (
    "p:spPr/*[self::a:solidFill or self::a:gradFill or self::a:pattFill]"
    "[not(.//a:alpha[@val < 50000])]"
    " | p:style/a:fillRef[@idx > 0][not(../../p:spPr/*[contains(local-name(), 'Fill')])]"
)


class Box(NamedTuple):
    """In points, from the slide's top left corner."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return max(self.right - self.left, 0) * max(self.bottom - self.top, 0)

    def within(self, other: Box) -> Box:
        """The part that lies in the other. Its sides cross if there is none."""
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))


Inherited = dict[Any, Any]
"""What slides take from their layouts, each found once: boxes, bullets and shapes."""


@dataclass(frozen=True)
class Shape:
    text: str
    box: Box
    role: str
    """`title`, `footer`, `image` (a picture, chart or diagram), `table` or `other`."""
    group: int
    """Shapes that are grouped together share it."""
    fixed_width: bool = False
    fixed_height: bool = False
    """Whether its text is meant to stay within its box, which does not grow to fit."""
    labels: str = ""
    """What is drawn beside its text: its bullets, or a chart's titles and categories."""
    is_graphic: bool = False
    """Whether it is a table, a chart or a diagram, of which every part must be seen."""
    is_opaque: bool = False
    """Whether it hides what lies behind it."""
    awaits_content: bool = False
    """Whether it is a placeholder for the slide's content, and holds none."""


@dataclass(frozen=True)
class Slide:
    number: int
    """From 1. Hidden slides are left out, and not counted."""
    box: Box = field(repr=False)
    shapes: tuple[Shape, ...] = field(repr=False)
    """From the back to the front."""
    title: str
    text: str
    """All but the footers. Speaker's notes are no part of it."""
    images: int
    template: tuple[Shape, ...] = field(default=(), repr=False)
    """What its layout and its master draw behind it."""


def is_deck(path: str | Path) -> bool:
    return Path(path).suffix.lower() == SUFFIX


def require_reader() -> None:
    try:
        import pptx  # noqa: F401
        import pypdfium2  # noqa: F401
    except ImportError:
        raise missing_extra("slides", "Reading a deck") from None


def slides_in(files: Iterable[str] | None) -> list[Slide]:
    """Return the slides of every deck among an output's files."""
    return [slide for file in files or () if is_deck(file) for slide in read_deck(file)]


def read_deck(path: str | Path) -> tuple[Slide, ...]:
    """Read a PowerPoint deck, as the checks do.

    Args:
        path: A .pptx file.

    Returns:
        The slides that are not hidden, each with `number`, `title`, `text`, `images` and `shapes`.
    """
    if not (path := Path(path)).is_file():
        raise InputError(f"There is no file {path}.")
    stat = path.stat()
    return _read(path.resolve(), stat.st_mtime_ns, stat.st_size)


@lru_cache(maxsize=256)
def _read(path: Path, *_version: int) -> tuple[Slide, ...]:
    require_reader()
    try:
        _check_size(path)
        deck = open_deck(path)
        shown = shown_slides(deck)
        if not 0 < len(shown) <= MAX_SLIDES:
            raise InputError(f"The deck has {len(shown):,} slides. Expected 1 to {MAX_SLIDES}.")
        if sum(slide.element.xpath("count(.//p:cNvPr)") for slide in shown) > MAX_SHAPES:
            raise InputError(f"The deck has over {MAX_SHAPES:,} shapes.")
        page = Box(0, 0, (deck.slide_width or 0) / _POINT, (deck.slide_height or 0) / _POINT)
        inherited = Inherited()
        return tuple(_slide(number, each, page, inherited) for number, each in enumerate(shown, 1))
    except InputError:
        raise
    except Exception:  # A damaged file can fail anywhere within zipfile, lxml or python-pptx.
        raise InputError(
            "The deck can't be opened: it is empty, damaged, locked with a password or in another "
            "format. Expected a PowerPoint .pptx file."
        ) from None


def open_deck(path: str | Path) -> Any:
    """Return a Presentation. python-pptx alone misses a shape that is saved in two forms."""
    from pptx import Presentation

    deck = Presentation(str(path))
    for slide in deck.slides:
        for both in slide.element.xpath("p:cSld/p:spTree//*[local-name() = 'AlternateContent']"):
            if both.getparent().tag.endswith(("}spTree", "}grpSp")):
                forms = ([s for s in form if s.tag.endswith(_SHAPE_TAGS)] for form in both)
                for shape in next(filter(None, forms), []):
                    both.addprevious(shape)
                both.getparent().remove(both)
    return deck


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
    markup = [part for part in parts if part.filename.lower().endswith((".xml", ".rels"))]
    for what, some, most in (("", parts, MAX_UNPACKED_MB), (" of XML", markup, MAX_MARKUP_MB)):
        if sum(part.file_size for part in some) > most * 2**20:
            raise InputError(f"The deck unpacks to over {most} MB{what}.")


def deck_bytes(deck: Any) -> bytes:
    """Return a Presentation's file, undated, so that the same deck is the same item every time."""
    deck.save(dated := io.BytesIO())
    with zipfile.ZipFile(dated) as given, zipfile.ZipFile(undated := io.BytesIO(), "w") as copy:
        for name in given.namelist():
            copy.writestr(zipfile.ZipInfo(name), given.read(name), zipfile.ZIP_DEFLATED)
    return undated.getvalue()


def shown_slides(deck: Any) -> list[Any]:
    return [slide for slide in deck.slides if slide.element.get("show") not in ("0", "false")]


def shown_shapes(shapes: Iterable[Any]) -> Iterator[Any]:
    """The python-pptx shapes that show, taken out of any group, in the order of `Slide.shapes`."""
    for shape in filter(_shows, shapes):
        yield from shown_shapes(shape.shapes) if _is_group(shape) else [shape]


def _shows(shape: Any) -> bool:
    return not shape.element.xpath("*/p:cNvPr[@hidden='1' or @hidden='true']")


def _is_group(shape: Any) -> bool:
    return shape.element.tag.endswith("}grpSp")


def _box(shape: Any, inherited: Inherited) -> Box:
    """Return a shape's box. python-pptx is slow to find a placeholder's, so those are cached."""
    key = None
    if shape.is_placeholder and shape.element.xfrm is None:
        key = shape.part.slide_layout.part, shape.element.ph_idx
    if key in inherited:
        return inherited[key]
    left, top, width, height = (
        (length or 0) / _POINT for length in (shape.left, shape.top, shape.width, shape.height)
    )
    box = Box(left, top, left + width, top + height)
    return inherited.setdefault(key, box) if key else box


def _leaves(shape: Any, inherited: Inherited) -> Iterator[tuple[Any, Box]]:
    """Yield what `shown_shapes` does, with each shape's box on the slide."""
    if not _shows(shape):
        return
    element, outer = shape.element, _box(shape, inherited)
    if not _is_group(shape):
        yield shape, outer
        return
    left, top, width, height = *outer[:2], outer.right - outer.left, outer.bottom - outer.top
    # A group's members have coordinates of their own, which are stretched over the group's box.
    x, y, across, down = (
        float(next(iter(element.xpath(f"p:grpSpPr/a:xfrm/{name}")), 0)) / _POINT
        for name in ("a:chOff/@x", "a:chOff/@y", "a:chExt/@cx", "a:chExt/@cy")
    )
    wider, taller = width / across if across else 1, height / down if down else 1
    for member in shape.shapes:
        for leaf, box in _leaves(member, inherited):
            x1, x2 = (left + (side - x) * wider for side in (box.left, box.right))
            y1, y2 = (top + (side - y) * taller for side in (box.top, box.bottom))
            yield leaf, Box(x1, y1, x2, y2)


def _slide(number: int, slide: Any, page: Box, inherited: Inherited) -> Slide:
    shapes = tuple(
        _shape(leaf, box, group, inherited)
        for group, shape in enumerate(slide.shapes)
        for leaf, box in _leaves(shape, inherited)
    )
    title = " ".join(shape.text for shape in shapes if shape.role == "title")
    text = "\n".join(shape.text for shape in shapes if shape.text and shape.role != "footer")
    images = sum(
        shape.role == "image" and shape.box.within(page).area >= MIN_IMAGE_SHARE * page.area
        for shape in shapes
    )
    backdrop = len(slide.element.xpath("p:cSld/p:bg//a:blip[@r:embed]"))
    template = _template(slide, inherited) if _shows_master(slide) else ()
    return Slide(number, page, shapes, title, text, images + backdrop, template)


def _shows_master(page: Any) -> bool:
    return page.element.get("showMasterSp") not in ("0", "false")


def _template(slide: Any, inherited: Inherited) -> tuple[Shape, ...]:
    layout = slide.slide_layout
    if layout.part not in inherited:
        pages = [layout.slide_master, layout] if _shows_master(layout) else [layout]
        drawn = [shape for page in pages for shape in page.shapes if not shape.is_placeholder]
        leaves = (leaf for shape in drawn for leaf in _leaves(shape, inherited))
        inherited[layout.part] = tuple(_shape(*leaf, -1, inherited) for leaf in leaves)
    return inherited[layout.part]


def _text_in(element: Any) -> str:
    """The text of an element's paragraphs, equations included."""
    return "\n".join(
        "".join("\n" if each.tag.endswith("}br") else each.text or "" for each in pieces)
        for pieces in (paragraph.iter("{*}t", "{*}br") for paragraph in element.iter("{*}p"))
    ).strip()


def _linked(shape: Any, attribute: str) -> list[Any]:
    """The XML of the chart or the diagram to which a shape points."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False)
    ids = shape.element.xpath(f".//a:graphicData/*/@r:{attribute}")
    return [etree.fromstring(shape.part.related_part(id).blob, parser) for id in ids]


def _chart_labels(shape: Any) -> Iterator[str]:
    for chart in _linked(shape, "id"):
        yield _text_in(chart)
        yield from (each.text or "" for each in chart.iter("{*}v"))


def _bullets(shape: Any, inherited: Inherited) -> Iterator[str]:
    """Yield each paragraph's bullet: its own, or else its shape's, its layout's or its master's."""
    for paragraph in shape.element.xpath("p:txBody/a:p[a:r]"):
        level = int(next(iter(paragraph.xpath("a:pPr/@lvl")), 0)) + 1
        found = paragraph.xpath(f"a:pPr/{_BULLET} | ../a:lstStyle/a:lvl{level}pPr/{_BULLET}")[-1:]
        if not found and shape.is_placeholder:
            key = shape.part.slide_layout.part, shape.element.ph_idx, level
            if key not in inherited:
                inherited[key] = _layouts_bullet(shape, level)
            found = inherited[key]
        yield from (each.get("char", "") for each in found)


def _layouts_bullet(shape: Any, level: int) -> list[Any]:
    layout, bullet = shape.part.slide_layout, f"a:lvl{level}pPr/{_BULLET}"
    own = f".//p:sp[.//p:ph[@idx = {shape.element.ph_idx}]]//a:lstStyle/{bullet}"
    is_body = shape.element.xpath("*/p:nvPr/p:ph[not(@type) or @type = 'body' or @type = 'obj']")
    masters = layout.slide_master.element.xpath(f".//p:bodyStyle/{bullet}") if is_body else []
    return (layout.element.xpath(own) + masters)[:1]


def _shape(shape: Any, box: Box, group: int, inherited: Inherited) -> Shape:
    find = shape.element.xpath
    is_graphic = shape.element.tag.endswith("}graphicFrame")
    is_chart, is_diagram = (is_graphic and bool(find(each)) for each in (_CHART, _DIAGRAM))
    sources = _linked(shape, "dm") if is_diagram else [shape.element]
    text = "\n".join(map(_text_in, sources))
    labels = _chart_labels(shape) if is_chart else _bullets(shape, inherited)
    kind = next(iter(find("*/p:nvPr/p:ph/@type")), None)
    if kind in ("title", "ctrTitle"):
        role = "title"
    elif kind in ("ftr", "dt", "sldNum"):
        role = "footer"
    elif find(".//a:tbl"):
        role = "table"
    else:
        role = "image" if is_chart or is_diagram or find(".//a:blip[@r:embed]") else "other"
    found = Shape(
        text,
        box,
        role,
        group,
        labels="\n".join(dict.fromkeys(labels)),
        is_graphic=is_chart or is_diagram or role == "table",
        is_opaque=role in ("image", "table") or bool(find(_FILL)),
        awaits_content=shape.is_placeholder and kind in _CONTENT and role == "other" and not text,
    )
    is_turned = find(
        "ancestor-or-self::*/*/a:xfrm[@rot != 0 or parent::p:grpSpPr and (@flipH or @flipV)]"
        " | p:txBody/a:bodyPr[@rot != 0 or @vert != 'horz']"
    )
    if is_turned or not box.area or not find("p:txBody"):
        return found
    wraps = not find("p:txBody/a:bodyPr[@wrap='none']")
    grows = bool(find("p:txBody/a:bodyPr/a:spAutoFit"))
    return replace(found, fixed_width=wraps or not grows, fixed_height=not grows)
