"""The HTML that results are shown in, in a cell's output. It needs no script or style sheet."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

GOOD, BAD, NEUTRAL = "#009e73", "#d55e00", "#8c8c8c"
_CAUTION = f"border-left:3px solid {BAD};padding-left:8px;margin:4px 0"
_CELL = "padding:4px 20px 4px 0;text-align:left;vertical-align:baseline;background:none"


def table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """`heads` are text, and the cells of `rows` are HTML."""
    head = "".join(f'<th style="{_CELL}">{escape(name)}</th>' for name in heads)
    body = ""
    for cells in rows:
        tds = "".join(f'<td style="{_CELL}">{cell}</td>' for cell in cells)
        body += f'<tr style="background:none">{tds}</tr>'
    style = "margin:8px 0;font-variant-numeric:tabular-nums;table-layout:auto"
    return body and f'<table style="{style}"><thead><tr>{head}</tr></thead>{body}</table>'


def unbroken(html: str) -> str:
    return f'<span style="white-space:nowrap">{html}</span>'


def badge(words: str, colour: str) -> str:
    style = f"padding:1px 8px;border-radius:9px;background:{colour}30;white-space:nowrap"
    return f'<b style="{style}">{escape(words)}</b>'


def card(title: str, body: str, sentences: Iterable[str], warnings: Iterable[str] = ()) -> str:
    """A result's display. Only `body` is HTML."""
    said = "".join(f'<div style="margin:4px 0">{escape(each)}</div>' for each in sentences)
    return without_math(f"<b>{escape(title)}</b>{body}{said}{cautions(warnings)}")


def cautions(warnings: Iterable[str]) -> str:
    return "".join(f'<div style="{_CAUTION}">{escape(each)}</div>' for each in warnings)


def without_math(html: str) -> str:
    """Else a notebook takes the text between two dollar signs for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
