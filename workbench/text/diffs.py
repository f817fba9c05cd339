"""Reading a reason that is a word diff, such as `a [-cat-]{+bat+} sat`."""

from __future__ import annotations

import re

_MARKED = re.compile(r"\[-(.*?)-\]|\{\+(.*?)\+\}")
_KINDS = ("same", "removed", "added")


def stretches(diff: str) -> list[tuple[str, str]]:
    """Return its stretches of text, each `same`, `removed` or `added`."""
    return [(_KINDS[at % 3], text) for at, text in enumerate(_MARKED.split(diff)) if text]


def in_words(diff: str) -> str:
    """Return its changes alone, as in `missed "cat", added "bat"`, for where there is no colour."""
    verbs = {"removed": "missed", "added": "added"}
    changes = [f'{verbs[kind]} "{text}"' for kind, text in stretches(diff) if kind in verbs]
    return ", ".join(changes) or diff
