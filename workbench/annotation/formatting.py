"""A reply's Markdown as a tree of elements, which `assets/transcript.js` draws for raters.

HTML, links, images and entities are not parsed, so they stay the text that they are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

MAX_LENGTH = 20_000

_PARSER = MarkdownIt("zero").enable(["backticks", "emphasis", "fence", "heading", "list", "table"])
_LETTER = re.compile(r"[^\s#*+_`|:.)-]")
# Stars here are arithmetic or a mask, as in 2*3*4 and 98**10.
_STARS_IN_A_WORD = re.compile(r"[^\W_]\*+[^\W_]")

Node = str | dict[str, Any]
"""Text, or an element's `tag` and `children`, with the `number` of a numbered list's item."""


def add_formatting(view: dict[str, Any]) -> None:
    """Give `formatted` to each of the assistant's texts in an item's view that holds Markdown."""
    for side in view, *view.get("pair", ()):
        for turn in (*side.get("turns", ()), *(side["output"] or ())):
            for part in turn["parts"] if turn["role"] == "assistant" else ():
                if part["type"] == "text" and (nodes := _formatted(part["text"])):
                    part["formatted"] = nodes


def _formatted(text: str) -> list[Node] | None:
    """None for plain text, and where formatting would lose anything but Markdown's own marks."""
    if len(text) > MAX_LENGTH or _STARS_IN_A_WORD.search(text):
        return None
    try:
        root = SyntaxTreeNode(_PARSER.parse(text))
        if all(node.tag in ("", "p") for node in root.walk(include_self=False)):
            return None
        nodes = [*_children(root)]
        return nodes if _LETTER.findall(_words(nodes)) == _LETTER.findall(text) else None
    except RecursionError:
        return None


def _children(parent: SyntaxTreeNode) -> Iterator[Node]:
    for node in parent.children:
        if node.type == "inline":
            yield from _children(node)
        elif node.type == "text":
            yield node.content
        elif node.type == "fence":
            yield {"tag": "pre", "children": [f"{node.info}\n{node.content}".strip("\n")]}
        else:
            children = [node.content] if node.type == "code_inline" else [*_children(node)]
            number = {"number": node.info} if node.type == "list_item" and node.info else {}
            yield {"tag": node.tag, "children": children, **number}


def _words(nodes: list[Node]) -> str:
    return "".join(
        node if isinstance(node, str) else node.get("number", "") + _words(node["children"])
        for node in nodes
    )
