"""Thinking that a server left in the text of a reply."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _TAGS))})")
_HARMONY_TOKENS = re.compile(r"<\|end\|>(?:<\|start\|>assistant)?$|<\|return\|>$")
# A template that opens the tag in the prompt leaves only its end. Prose that mentions the tag has
# a space or a quote beside it.
_LONE_END = re.compile(r"""^[ \t]*</think>|</think>[ \t]*$|(?<![\s`'"])</think>(?![`'"])""", re.M)


class Split(NamedTuple):
    thinking: str
    answer: str
    closed: bool = True
    """False if the text ends while the model is still thinking."""


def split_thinking(text: str) -> Split:
    """Split off the thinking that opens a text. A tag further on is part of the answer."""
    thoughts: list[str] = []
    start = 0
    while opening := _OPENING.match(text, start):
        closing = _TAGS[opening[1]]
        end = text.find(closing, opening.end())
        if end < 0:
            return Split("\n".join([*thoughts, text[opening.end() :].strip()]), "", closed=False)
        thoughts.append(_HARMONY_TOKENS.sub("", text[opening.end() : end].strip()))
        start = end + len(closing)
    if thoughts:
        return Split("\n".join(thoughts), _HARMONY_TOKENS.sub("", text[start:].lstrip()))
    if "</think>" in text and (lone := _LONE_END.search(text)):
        before = text[: lone.start()]
        if "<think>" not in before and before.count("```") % 2 == 0 and not _is_json(text):
            return Split(before.strip(), text[lone.end() :].lstrip())
    return Split("", text)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
