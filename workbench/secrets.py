"""Keeps keys out of everything that is stored or shown."""

from __future__ import annotations

import os
import re
from urllib.parse import parse_qsl, urlsplit

HIDDEN = "[hidden]"
SHORTEST_IN_ERRORS = 8
SHORTEST_IN_DATA = 16
"""A shorter key, such as "password", could be an honest part of a reply."""
LONGEST_ERROR = 2000

_SECRET_NAME = re.compile(r"(key|token|secret|password|authorization|cookie|auth|sig)$", re.I)
_LOOKS_SECRET = re.compile(r"\bsk-[\w*-]{16,}|(?<=Bearer )[\w.~+/=-]{8,}")
_known: tuple[str, ...] = ()


def remember(*values: str | None) -> None:
    """Hide these from now on. Of "Bearer abc", the part to hide is "abc"."""
    global _known
    words = {value.split()[-1] for value in values if value and value.strip()}
    new = {word for word in words if len(word) >= SHORTEST_IN_ERRORS}
    _known = tuple(sorted({*_known, *new}, key=len, reverse=True))


def remember_named(values: dict[str, str]) -> None:
    """Hide those of these headers or settings whose names say that they are secret."""
    remember(*(value for name, value in values.items() if is_secret_name(name)))


def remember_environment() -> None:
    remember_named(dict(os.environ))


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def public_url(url: str) -> str:
    """A URL without the parts that may hold a key, which are hidden from now on."""
    parts = urlsplit(url)
    remember(parts.password)
    remember_named(dict(parse_qsl(parts.query)))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def redact(text: str, shortest: int = SHORTEST_IN_DATA) -> str:
    for secret in _known:
        if len(secret) >= shortest and secret in text:
            text = text.replace(secret, HIDDEN)
    return text


def redact_error(text: str) -> str:
    """An error's text, fit to store and show."""
    text = _LOOKS_SECRET.sub(HIDDEN, redact(text, SHORTEST_IN_ERRORS))
    return text[:LONGEST_ERROR].encode(errors="replace").decode()
