"""Python values as JSON values, and as text."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from workbench.records import dump_json


def json_copy(value: Any, default: Callable[[Any], Any] = str) -> Any:
    """Return a deep copy made of JSON values. `default` converts what JSON has no type for."""
    return json.loads(json.dumps(value, default=default))


def is_model(value: Any) -> bool:
    """Whether this is a pydantic model or an instance of a dataclass."""
    is_data = hasattr(value, "model_dump") or dataclasses.is_dataclass(value)
    return is_data and not isinstance(value, type)


def simplify(value: Any) -> Any:
    """Convert a model, an enum, an array, a date or the like to JSON's types, one level deep.

    Anything else is returned as it is, for the caller to keep, name or refuse.
    """
    if isinstance(value, type):
        return value
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", warnings=False)
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal | UUID):
        return str(value)
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def simplify_or_name(value: Any) -> Any:
    """As `simplify`, but of anything else keep only its type: an object may print its key."""
    simple = value if hasattr(value, "invoke") else simplify(value)
    return f"<{type(value).__name__}>" if simple is value else simple


def as_text(value: Any) -> str:
    """Return text as it is, None as "", 3.0 as "3", and a list or an object as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, bool | float | list | tuple | dict):
        return dump_json(value)
    return "" if value is None else str(value)
