"""Matching the names that users type: in any letter case, or with a typo."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from rapidfuzz.distance import OSA

USER_MESSAGE_NAMES = ("messages", "input", "question", "query", "user_input", "message")
"""The parameters and keys that hold what the user said, the likeliest first."""


def find_name(name: str, known: Collection[str]) -> str | None:
    """Return the known name that equals `name`, or else the first that does in any letter case."""
    if name in known:
        return name
    folded = name.casefold()
    return next((each for each in known if each.casefold() == folded), None)


@lru_cache(4096)
def name_key(name: str) -> str:
    """Return a name without its letter case, and with underscores for its spaces and hyphens."""
    return "_".join(name.casefold().replace("-", " ").split())


def in_any_case(fields: Mapping[str, Any], name: str) -> Any:
    """Return the first field called `name`, in any letter case, with spaces or underscores."""
    wanted = name_key(name)
    return next((value for key, value in fields.items() if name_key(key) == wanted), None)


def one_edit_apart(a: str, b: str) -> bool:
    """Whether they differ by one letter added, lost or replaced, or by two neighbours swapped."""
    return OSA.distance(a, b, score_cutoff=1) == 1
