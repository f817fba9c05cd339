"""Keeps keys out of a report, whether this process or only the notebook's kernel knows them."""

from __future__ import annotations

import os
import re
from html import escape
from typing import Any

from workbench import secrets

_IN_A_URL = re.compile(
    r"://[^/\s@]*:[^/\s@]+@|[?&][\w-]*(key|token|secret|sig|password)=|://hooks\.slack\.com/", re.I
)


def is_secret_name(name: str) -> bool:
    """Whoever has a webhook's address can post to it."""
    return secrets.is_secret_name(name) or bool(re.search(r"webhook(_url)?$", name, re.I))


def known() -> tuple[str, ...]:
    """The keys in the environment, and those that were given to a model or an agent."""
    secrets.remember(*(value for name, value in os.environ.items() if is_secret_name(name)))
    return secrets._known


def learn(keys: list[str]) -> None:
    secrets.remember(*keys, *map(escape, keys))


def holds_a_key(text: str) -> bool:
    return hidden(text) != text or bool(_IN_A_URL.search(text))


def hidden(value: Any) -> Any:
    """JSON values, with every key in them hidden."""
    if isinstance(value, str):
        text = secrets.redact(value, secrets.SHORTEST_IN_ERRORS)
        return secrets._LOOKS_SECRET.sub(secrets.HIDDEN, text)
    if isinstance(value, dict):
        return {hidden(name): hidden(each) for name, each in value.items()}
    return [hidden(each) for each in value] if isinstance(value, list | tuple) else value
