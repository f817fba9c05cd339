"""What a secret is, and keeping each one out of everything that is stored or shown."""

from __future__ import annotations

import html
import json
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from workbench.records import digest

HIDDEN = "[hidden]"
SHORTEST_IN_ERRORS = 8
SHORTEST_IN_DATA = 16
"""A shorter key, such as "password", could be an honest part of a reply."""
LONGEST_ERROR = 2000

# Whoever has a webhook's address can post to it.
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|pwd|authorization|cookie|auth|sig|credentials?"
    r"|webhook(_url)?)$",
    re.I,
)
_SURELY_SECRET = re.compile(r"api|access|auth|bearer|private|refresh|secret|session", re.I)
_SHELL_FOLDERS = ("PWD", "OLDPWD")
_LOOKS_SECRET = re.compile(r"\bsk-[\w*-]{16,}|(?<=Bearer )[\w.~+/=-]{8,}")
_IN_A_URL = re.compile(
    r"://[^/\s@]*:[^/\s@]+@|[?&][\w-]*(key|token|secret|sig|password|passwd|pwd)="
    r"|://hooks\.slack\.com/",
    re.I,
)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.I)
# A UUID, or a long run of letters and digits, as in a webhook's or a gateway's address.
_RANDOM = re.compile(_UUID.pattern + r"|(?=[a-z]*\d+[a-z])[a-z\d]{16}", re.I)
_known: tuple[str, ...] = ()
_maybe_keys: set[str] = set()
"""UUIDs in addresses may be ids that a reply rightly holds, so only errors lose them."""


def remember(*values: str | None) -> None:
    """Hide these from now on, however they are escaped. Of "Bearer abc", that is "abc"."""
    global _known
    words = {value.split()[-1] for value in values if value and value.strip()}
    new = {
        spelling
        for word in words
        if len(word) >= SHORTEST_IN_ERRORS
        for spelling in (word, html.escape(word), json.dumps(word)[1:-1])
    }
    _known = tuple(sorted({*_known, *new}, key=len, reverse=True))


def remember_named(values: Mapping[str, Any]) -> None:
    """Hide those of these headers or settings whose names say that they are secret."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            remember_named(value)
        elif isinstance(value, str) and is_secret_name(str(name)):
            cookies = re.findall(r"=([^;]+)", value) if str(name).lower() == "cookie" else ()
            remember(value, *cookies)


def remember_environment() -> None:
    remember_named({k: v for k, v in os.environ.items() if k not in _SHELL_FOLDERS})


def known() -> tuple[str, ...]:
    """The keys in the environment, and those that were given to a model or an agent."""
    remember_environment()
    return _known


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_credential(name: str, value: object) -> bool:
    """A short `token` may be a place in a queue, and a short `issue_key` a ticket's number."""
    vague = name.lower().endswith(("key", "token")) and not _SURELY_SECRET.search(name)
    return is_secret_name(name) and not (vague and len(str(value)) < SHORTEST_IN_DATA)


def holds_a_secret(text: str) -> bool:
    return redact_all(text) != text or bool(_IN_A_URL.search(text))


def public_url(url: str) -> str:
    """A URL without the parts that may hold a key, which are hidden from now on."""
    parts = urlsplit(url)
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        remember(password or user, b64encode(f"{user}:{password}".encode()).decode())
    as_sent = re.findall(r"([^&=]+)=([^&]*)", parts.query)
    for query in map(dict, (as_sent, parse_qsl(parts.query))):
        remember(query.get("code"))  # The key of an Azure function.
        remember_named(query)
    path = "/".join(map(_public_segment, parts.path.split("/")))
    if path != parts.path:
        remember(parts.path)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def _public_segment(segment: str) -> str:
    """A hash is kept, since two addresses that differ only here are two agents or models."""
    if not _RANDOM.search(segment) and redact_all(segment) == segment:
        return segment
    if _UUID.fullmatch(segment):
        _maybe_keys.add(segment)
    else:
        remember(segment, unquote(segment))
    return f"{HIDDEN}-{digest(segment)[:8]}"


def redact(text: str, shortest: int = SHORTEST_IN_DATA) -> str:
    for secret in _known:
        if len(secret) >= shortest and secret in text:
            text = text.replace(secret, HIDDEN)
    return text


def redact_all(value: Any) -> Any:
    """Text or JSON values, without even a short key, or anything that looks like one."""
    if isinstance(value, str):
        for maybe in (*_maybe_keys,):
            value = value.replace(maybe, HIDDEN)
        return _LOOKS_SECRET.sub(HIDDEN, redact(value, SHORTEST_IN_ERRORS))
    if isinstance(value, dict):
        return {redact_all(name): redact_all(each) for name, each in value.items()}
    return [redact_all(each) for each in value] if isinstance(value, list | tuple) else value


def redact_error(text: str) -> str:
    """An error's text, fit to store and show."""
    return redact_all(text)[:LONGEST_ERROR].encode(errors="replace").decode()
