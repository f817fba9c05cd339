"""Copies of an application's values, taken quickly while it runs."""

from __future__ import annotations

import json
from typing import Any

import orjson

from workbench.messages.values import is_langchain_message
from workbench.records import Output, as_record
from workbench.secrets import HIDDEN, is_credential, is_secret_name
from workbench.text.json_values import simplify_or_name

OUTPUT = "$output"
"""The key under which a snapshot holds a `wb.Output`."""
SCALARS = (str, int, float, bool, type(None))
_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS


def snapshot(value: Any, brief: bool = False) -> Any:
    """Return a copy that later changes can't reach: a scalar as it is, or else JSON bytes.

    With `brief`, LangChain's messages lose their ids and metadata, which are half of a tree.
    """
    if type(value) in SCALARS:
        return value
    try:
        return orjson.dumps(value, _brief if brief else _simplified, _OPTIONS)
    except Exception:
        try:  # orjson refuses broken Unicode and huge numbers.
            return json.dumps(value, default=_simplified, skipkeys=True).encode()
        except Exception:
            return f"<{type(value).__name__}>"


def _brief(value: Any) -> Any:
    fields = getattr(value, "__dict__", {})
    if "additional_kwargs" not in fields or "role" in fields:
        return _simplified(value)
    kept = {"type": fields["type"], "content": fields["content"]}
    for name in ("tool_calls", "invalid_tool_calls", "tool_call_id"):
        if fields.get(name):
            kept[name] = fields[name]
    if fields.get("status") == "error":
        kept["status"] = "error"
    return kept


def _simplified(value: Any) -> Any:
    if isinstance(value, Output):
        return {OUTPUT: as_record(value)}
    if is_langchain_message(value):
        # Even when empty, these two are how a reader tells a message from data.
        marks = ("content", "additional_kwargs")
        return {name: each for name, each in vars(value).items() if each or name in marks}
    return list(value) if isinstance(value, set | frozenset | tuple) else simplify_or_name(value)


def value_of(kept: Any) -> Any:
    """Return a snapshot, or a dict of them, as JSON values."""
    if isinstance(kept, dict):
        return {name: value_of(each) for name, each in kept.items()}
    if not isinstance(kept, bytes):
        return kept
    try:
        return orjson.loads(kept)
    except ValueError:
        return json.loads(kept)


def hide_named(values: dict[str, Any]) -> dict[str, Any]:
    """Hide the values whose names say that they are credentials. It is a hook for `json.loads`."""
    for name in filter(is_secret_name, values):
        if isinstance(values[name], str) and is_credential(name, values[name]):
            values[name] = HIDDEN
    return values
