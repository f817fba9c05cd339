"""SDKs' objects as JSON values, so that each form is read once, however it arrives."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from workbench.errors import InputError
from workbench.text.json_values import simplify

MAX_DEPTH = 100


def is_langchain_message(value: Any) -> bool:
    return hasattr(value, "additional_kwargs") and hasattr(value, "content")


def as_json(value: Any, depth: int = 0) -> Any:
    """Return a copy made of JSON values, with bytes in base64. Other objects are left as is."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if depth > MAX_DEPTH:
        raise InputError(f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        return {key: as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item, depth + 1) for item in value]
    if isinstance(value, bytes | bytearray):
        return b64encode(value).decode()
    if isinstance(value, type):
        return value
    if is_langchain_message(value):
        return as_json(vars(value), depth + 1)
    if hasattr(value, "raw_item"):  # One of the OpenAI Agents SDK's run items.
        return as_json(value.raw_item, depth + 1)
    if hasattr(value, "generation_info") and hasattr(value, "message"):  # From `model.generate`.
        return as_json(value.message, depth + 1)
    if hasattr(value, "llm_output") and hasattr(value, "generations"):
        match value.generations:
            case [[only]] | [only]:
                return as_json(only, depth + 1)
    simple = simplify(value)
    # A pydantic model's dump is JSON all the way down.
    return simple if simple is value or hasattr(value, "model_dump") else as_json(simple, depth + 1)


def fields_of(value: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that are not None, in snake case, since REST APIs use camel case."""
    return {_snake_case(key): item for key, item in value.items() if item is not None}


@lru_cache(1024)
def _snake_case(key: Any) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key)).lower()


def first_of(fields: Mapping[str, Any], *names: str) -> Any:
    """Return the value under the first of these names that has one."""
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None
