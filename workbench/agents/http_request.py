"""The request for one case, from a template whose `{{names}}` take the case's values."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from yarl import URL

from workbench.agents.base import BadCase
from workbench.agents.threads import CONVERSATION_ID
from workbench.errors import InputError
from workbench.models.http import Address
from workbench.records import text_or_json
from workbench.secrets import is_credential, remember_named

SESSION_ID = "session_id"
"""Another name for the conversation's id."""

_NAME = re.compile(r"\{\{\s*([^{}\s\"][^{}\"]*?)\s*\}\}")
_EXAMPLE = '{"query": "{{input}}", "session": "{{conversation_id}}"}'


class RequestTemplate:
    """An address, headers and a JSON body. A value can only ever fill its own place in them."""

    def __init__(self, url: str, headers: Mapping[str, str] | None, body: Any) -> None:
        given = {name: str(value) for name, value in (headers or {}).items()}
        self.headers = {name: value for name, value in given.items() if _NAME.search(value)}
        self.address = Address(url, {k: v for k, v in given.items() if k not in self.headers})
        self.url = url.strip() if _NAME.search(url) else None
        if _NAME.search(urlsplit(url).netloc):
            raise InputError("A case can't choose the host. Put {{names}} in the path or query.")
        self.body = None if body is None else _read_body(body)
        texts = [url, *self.headers.values(), *_texts(self.body)]
        self.names = [*dict.fromkeys(_name(m) for text in texts for m in _NAME.finditer(text))]
        if "audio" in self.names:
            raise InputError("{{audio}} would send only the path of a file. Use a function.")
        if body is not None and not {*self.names} - {CONVERSATION_ID}:
            raise InputError(
                f"The request names nothing of the case, so all would be alike. Expected "
                f"double braces, as in {_EXAMPLE}. An f-string halves them."
            )

    def fill_body(self, values: Mapping[str, Any]) -> Any:
        return _filled(self.body, values)

    def fill_address(self, values: Mapping[str, Any]) -> Address:
        if not (self.url or self.headers):
            return self.address
        headers = {name: _fill_text(text, values) for name, text in self.headers.items()}
        for name, value in headers.items():
            if re.search(r"[\0-\x1f\x7f]", value):
                raise BadCase(f"The header {name} can't hold this case's line break or tab.")
        url = self.address.url
        if self.url:
            # The template's own parts are normalised first, and the values then left as quoted.
            own = URL(_NAME.sub(lambda m: f"~~{self.names.index(_name(m))}~~", self.url))
            quoted = [quote(_as_text(values[name]), safe="") for name in self.names]
            url = URL(re.sub(r"~~(\d+)~~", lambda m: quoted[int(m[1])], str(own)), encoded=True)
            for was, now in zip(own.raw_path.split("/"), url.raw_path.split("/"), strict=True):
                if now != was and now in ("", ".", ".."):
                    raise BadCase(f'This case would put "{now}" in the path, and so change it.')
        return self.address.varied(url, headers)

    def settings(self) -> Any:
        """Return what decides the request, without its credentials."""
        query = {**self.address.url.query}
        return _without_keys([self.body, self.headers, query])


def _read_body(body: Any) -> Any:
    try:
        body = json.loads(body if isinstance(body, str) else json.dumps(body, allow_nan=False))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"request is not JSON ({error}). Expected a template like {_EXAMPLE}, with each "
            "{{name}} within quotes."
        ) from None
    _without_keys(body)
    return body


def _without_keys(value: Any) -> Any:
    """Return a template without its credentials, and hide those from now on."""
    if isinstance(value, list):
        return [*map(_without_keys, value)]
    if not isinstance(value, dict):
        return value
    fixed = {k: v for k, v in value.items() if isinstance(v, str) and not _NAME.search(v)}
    keys = {name: each for name, each in fixed.items() if is_credential(name, each)}
    remember_named(keys)
    return {name: _without_keys(each) for name, each in value.items() if name not in keys}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _name(found: re.Match[str]) -> str:
    return CONVERSATION_ID if found[1] == SESSION_ID else found[1]


def _as_text(value: Any) -> str:
    return "" if value is None else text_or_json(value)


def _fill_text(text: str, values: Mapping[str, Any]) -> str:
    return _NAME.sub(lambda found: _as_text(values[_name(found)]), text)


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    """A name that stands alone keeps its value's type. If it has no value, its key is left out."""
    if isinstance(template, str):
        alone = _NAME.fullmatch(template)
        return values[_name(alone)] if alone else _fill_text(template, values)
    if isinstance(template, list):
        return [_filled(each, values) for each in template]
    if not isinstance(template, dict):
        return template
    filled = {key: _filled(each, values) for key, each in template.items()}
    return {key: each for key, each in filled.items() if each is not None or template[key] is None}
