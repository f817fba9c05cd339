"""Copies of an application's values, taken quickly, and read back later without their keys."""

from __future__ import annotations

import json
import re
from typing import Any

import orjson

from workbench.errors import InputError
from workbench.messages.values import is_langchain_message
from workbench.records import Output, as_record, dump_json
from workbench.secrets import HIDDEN, is_credential, is_secret_name
from workbench.tables.cells import json_or_text
from workbench.text.json_values import simplify_or_name

OUTPUT = "$output"
"""The key under which a snapshot holds a `wb.Output`."""
_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS
SCALARS = (str, int, float, bool, type(None))
_QUOTED_NAME = re.compile(r"""["']([^"'\\]{1,80})\\*["'] ?:""")


def snapshot(value: Any) -> Any:
    """Return a copy that later changes can't reach: a scalar as it is, or else JSON bytes."""
    if type(value) in SCALARS:
        return value
    try:
        return orjson.dumps(value, _simplified, _OPTIONS)
    except Exception:
        try:  # orjson refuses broken Unicode and huge numbers.
            return json.dumps(value, default=_simplified, skipkeys=True).encode()
        except Exception:
            return f"<{type(value).__name__}>"


def _simplified(value: Any) -> Any:
    if isinstance(value, Output):
        return {OUTPUT: as_record(value)}
    if is_langchain_message(value):
        return {name: each for name, each in vars(value).items() if each or name == "content"}
    return list(value) if isinstance(value, set | frozenset | tuple) else simplify_or_name(value)


def restored(kept: Any) -> Any:
    """Return a snapshot as JSON values, with its credentials hidden."""
    return json.loads(kept, object_hook=_without_secrets) if isinstance(kept, bytes) else kept


def without_secrets(text: str) -> str:
    """Return JSON text with its credentials hidden, and any other text as it is."""
    if text[:1] not in "[{" or not any(map(is_secret_name, _QUOTED_NAME.findall(text))):
        return text
    try:
        value = json_or_text(text)
    except InputError:  # Cut short, so where its key ends is not known.
        return HIDDEN
    hidden = restored(snapshot(value))
    return text if hidden == value else dump_json(hidden)


def _without_secrets(values: dict[str, Any]) -> dict[str, Any]:
    for name in filter(is_secret_name, values):
        if isinstance(values[name], str) and is_credential(name, values[name]):
            values[name] = HIDDEN
    if isinstance(values.get("arguments"), str):  # A tool call's, as OpenAI writes them.
        values["arguments"] = without_secrets(values["arguments"])
    return values
