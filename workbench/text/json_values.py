"""Python values as JSON values, and as text."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from workbench.records import dump_json


def json_copy(value: Any, default: Callable[[Any], Any] = str) -> Any:
    """Return a deep copy made of JSON values. `default` converts what JSON has no type for."""
    return json.loads(json.dumps(value, default=default))


def is_model(value: Any) -> bool:
    """Whether this is a pydantic model or an instance of a dataclass."""
    return hasattr(value, "model_dump") or (
        dataclasses.is_dataclass(value) and not isinstance(value, type)
    )


def dump_model(value: Any) -> Any:
    """Return the fields of a value for which `is_model` is true."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return dataclasses.asdict(value)


def as_json_text(value: Any) -> str:
    """Return text as it is, None as "", 3.0 as "3", and anything else as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return "" if value is None else dump_json(value)
