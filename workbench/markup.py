"""The HTML of cell outputs and reports, which needs no script or style sheet.

Every function here escapes a `str` and keeps an `Html`. So text from a user or a model can't
become markup unless someone wraps it in `Html(...)`.
"""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Self

from markupsafe import Markup

from workbench.text.wording import shortened

GOOD, BAD, NEUTRAL = "#009e73", "#d55e00", "#8c8c8c"
NO_MATH = "tex2jax_ignore mathjax_ignore"  # Else a notebook reads $...$ as a formula.

MAX_PASSAGE = 10_000

_MARKS = {"removed": ("del", BAD), "added": ("ins", "#2a7fc1")}
_VOID_TAGS = {"br", "img"}
_MUTED = "opacity:.72;font-size:13px"
_BOX = "border:1px solid #8884;border-radius:10px;padding:12px 16px;min-width:0"
_CELL = "padding:4px 20px 4px 0;text-align:left;vertical-align:baseline;background:none"


class Html(Markup):
    """Trusted markup. A cell that ends with one displays it, and `+` escapes the other side."""

    @classmethod
    def escape(cls, text: object, /) -> Self:
        # Not markupsafe's entities for quotes: `secrets.redact` looks for those of `html.escape`.
        return cls(text if isinstance(text, Markup) else html.escape(str(text)))

    def __repr__(self) -> str:
        return "<a part of a report: display it in a notebook>"

    def _repr_html_(self) -> str:
        return without_math(self)


# A string, or any number of strings.
Content = str | Iterable[str]


def join(*children: Content) -> Html:
    """Return the children end to end."""
    parts = (child if isinstance(child, str) else Html().join(child) for child in children)
    return Html().join(parts)


def tag(name: str, /, *children: Content, **attributes: object) -> Html:
    """Return an element, such as `tag("div", text, tag("b", more), class_="a", dir="auto")`."""
    written = "".join(
        f' {key.rstrip("_")}="{html.escape(str(value))}"' for key, value in attributes.items()
    )
    if name in _VOID_TAGS:
        return Html(f"<{name}{written}>")
    return Html(f"<{name}{written}>{join(*children)}</{name}>")


# Whole outputs. These return a plain `str`, as `_repr_html_` should.


def without_math(*children: Content, **attributes: object) -> str:
    """Return the children as a cell's output, in which dollar signs stay dollar signs."""
    return str(tag("div", *children, class_=NO_MATH, **attributes))


def card(title: str, body: Content, sentences: Iterable[str], warnings: Iterable[str] = ()) -> str:
    """Return a result's usual display: a title, a body, sentences and then warnings."""
    lines = [tag("div", sentence, style="margin:4px 0") for sentence in sentences]
    return without_math(tag("b", title), body, lines, cautions(warnings))


# Parts of an output.


def table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> Html:
    """Return a left-aligned table, or nothing if there are no rows."""
    body = [
        tag("tr", [tag("td", cell, style=_CELL) for cell in row], style="background:none")
        for row in rows
    ]
    if not body:
        return Html()
    head = tag("thead", tag("tr", [tag("th", name, style=_CELL) for name in heads]))
    style = "margin:8px 0;font-variant-numeric:tabular-nums;table-layout:auto"
    return tag("table", head, body, style=style)


def paragraphs(lines: Iterable[str]) -> Html:
    return join(tag("p", line) for line in lines)


def unbroken(*children: Content) -> Html:
    """Return the children on one line."""
    return tag("span", *children, style="white-space:nowrap")


def badge(words: str, colour: str) -> Html:
    style = f"padding:1px 8px;border-radius:9px;background:{colour}30;white-space:nowrap"
    return tag("b", words, style=style)


def cautions(warnings: Iterable[str]) -> Html:
    """Return each warning with a red bar at its left."""
    style = f"border-left:3px solid {BAD};padding-left:8px;margin:4px 0"
    return join(tag("div", warning, style=style) for warning in warnings)


def note(*sentences: str) -> Html:
    """Return each sentence as a small, muted line."""
    return join(tag("div", sentence, style=_MUTED) for sentence in sentences)


def footer(text: str) -> Html:
    return tag("div", text, style="opacity:.65;font-size:.85em")


def stack(*parts: Html) -> Html:
    """Return the parts that are not empty, one above the other."""
    rows = [tag("div", part, style="min-width:0") for part in parts if part]
    return tag("div", rows, style="display:grid;gap:10px")


def folded(label: str, content: Html) -> Html:
    """Return the content hidden behind a label that opens it."""
    return tag("details", tag("summary", label, style=f"{_MUTED};margin-bottom:8px"), content)


def first_of(parts: Sequence[Html], count: int) -> Html:
    """Return the first `count` parts, with the rest folded away."""
    shown, rest = list(parts[:count]), parts[count:]
    if rest:
        shown.append(folded(f"Show {len(rest)} more", stack(*rest)))
    return stack(*shown)


def tiles(figures: Iterable[tuple[str, str, str]]) -> Html:
    """Return headline figures side by side. Each is a label, a value and a line beneath."""
    large = "font-size:28px;font-weight:650;line-height:1.35"
    boxes = [
        tag("div", note(label), tag("div", value, style=large), note(beneath), style=_BOX)
        for label, value, beneath in figures
    ]
    return _columns(boxes, min_width_px=160)


def box(mark: Html, title: str, text: str, sides: Iterable[Sequence[str]] = ()) -> Html:
    """Return a framed example. Each of `sides` is a column: a label, a text and any remarks."""
    shaded = "background:#8881;border-radius:8px;padding:8px 12px"
    columns = [
        tag("div", note(label), passage(said), note(*map(passage, remarks)), style=shaded)
        for label, said, *remarks in sides
    ]
    return tag(
        "div",
        tag("div", mark, " ", tag("b", title)),
        text if isinstance(text, Html) else passage(text),
        _columns(columns, min_width_px=240) if columns else "",
        style=f"{_BOX};display:grid;gap:8px;overflow-wrap:anywhere",
    )


def passage(text: str) -> Html:
    """Return someone's words with their line breaks. A long text scrolls in its own box."""
    style = "white-space:pre-wrap;max-height:19.4em;overflow-y:auto"
    shown = text if isinstance(text, Html) else cut(text)
    return tag("div", shown, dir="auto", style=style) if text else Html()


def cut(text: str) -> Html:
    """Return a text, without the middle of a very long one."""
    gap = f"\n… ({len(text) - MAX_PASSAGE:,} characters are left out) …\n"
    return join(shortened(text, MAX_PASSAGE, gap))


def diff(stretches: Iterable[tuple[str, str]]) -> Html:
    """Return stretches of text, each `same`, `removed` or `added`, with the last two marked."""
    parts = []
    for kind, text in stretches:
        if kind in _MARKS:
            name, colour = _MARKS[kind]
            words = text.lstrip()
            text = text[: len(text) - len(words)] + tag(name, words, style=f"background:{colour}30")
        parts.append(text)
    return join(parts)


def _columns(parts: Iterable[Html], min_width_px: int) -> Html:
    widths = f"repeat(auto-fit,minmax(min({min_width_px}px,100%),1fr))"
    return tag("div", parts, style=f"display:grid;gap:10px;grid-template-columns:{widths}")
