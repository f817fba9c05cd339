"""Pieces of a report that look the same in a notebook and on its page. All take plain text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from workbench.analysis import markup
from workbench.text.wording import one_line

MUTED = "opacity:.72;font-size:13px"
_BOX = "border:1px solid #8884;border-radius:10px;padding:12px 16px;min-width:0"


class Piece(NamedTuple):
    """Shown as HTML by a cell that ends with it."""

    html: str

    def __repr__(self) -> str:
        return "<a part of a report: display it in a notebook>"

    def _repr_html_(self) -> str:
        return markup.without_math(self.html)


def stack(*pieces: Piece) -> Piece:
    inner = "".join(
        f'<div style="min-width:0">{piece.html}</div>' for piece in pieces if piece.html
    )
    return Piece(f'<div style="display:grid;gap:10px">{inner}</div>')


def note(*sentences: str) -> Piece:
    return Piece("".join(f'<div style="{MUTED}">{escape(each)}</div>' for each in sentences))


def tiles(figures: Iterable[tuple[str, str, str]]) -> Piece:
    """Headline figures, each a label, a value and a line beneath."""
    inner = "".join(
        f'<div style="{_BOX}"><div style="{MUTED}">{escape(label)}</div>'
        f'<div style="font-size:28px;font-weight:650;line-height:1.35">{escape(value)}</div>'
        f'<div style="{MUTED}">{escape(beneath)}</div></div>'
        for label, value, beneath in figures
    )
    return Piece(_columns(inner, 160))


def table(heads: Sequence[str], rows: Iterable[Sequence[str | Piece]]) -> Piece:
    cells = (
        [cell.html if isinstance(cell, Piece) else escape(cell) for cell in row] for row in rows
    )
    return Piece(markup.table(heads, cells))


def badge(words: str, colour: str) -> Piece:
    return Piece(markup.badge(words, colour))


def card(mark: Piece, title: str, words: str, sides: Iterable[Sequence[str]] = ()) -> Piece:
    """`sides` stand next to each other beneath the words, each a label, a text and any remarks."""
    inner = "".join(
        '<div style="background:#8881;border-radius:8px;padding:8px 12px">'
        f'<div style="{MUTED}">{escape(label)}</div>{_words(said)}'
        f'<div style="{MUTED}">{"".join(map(_words, remarks))}</div></div>'
        for label, said, *remarks in sides
    )
    return Piece(
        f'<div style="{_BOX};display:grid;gap:8px;overflow-wrap:anywhere">'
        f"<div>{mark.html} <b>{escape(title)}</b></div>"
        f"{_words(words)}{inner and _columns(inner, 240)}</div>"
    )


def first_of(pieces: Sequence[Piece], count: int) -> Piece:
    """The first few, with the rest folded away."""
    shown, rest = list(pieces[:count]), pieces[count:]
    return stack(*shown, *[folded(f"Show {len(rest)} more", stack(*rest))] * bool(rest))


def folded(label: str, piece: Piece) -> Piece:
    summary = f'<summary style="{MUTED};margin-bottom:8px">{escape(label)}</summary>'
    return Piece(f"<details>{summary}{piece.html}</details>")


def _words(text: str) -> str:
    return text and f'<div dir="auto">{escape(one_line(text, 500))}</div>'


def _columns(inner: str, narrowest_px: int) -> str:
    columns = f"repeat(auto-fit,minmax(min({narrowest_px}px,100%),1fr))"
    return f'<div style="display:grid;gap:10px;grid-template-columns:{columns}">{inner}</div>'
