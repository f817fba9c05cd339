"""Describing the JSON that a writer is asked for, and reading what it gave."""

from __future__ import annotations

from typing import Any

from workbench.models.structured import TEXT

Json = dict[str, Any]


def list_schema(item: Json, length: int | None = None) -> Json:
    schema = {"type": "array", "items": item}
    return schema | {"minItems": length, "maxItems": length} if length else schema


def text_at(written: Any, key: str) -> str:
    value = written.get(key) if isinstance(written, dict) else None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f'"{key}" is not text')
    return str(value).strip()


def list_at(written: Json, key: str) -> list[Any]:
    if not isinstance(value := written.get(key), list):
        raise ValueError(f'"{key}" is not a list')
    return value


def schema_like(example: Any) -> Json:
    if isinstance(example, list):
        return list_schema(schema_like(example[0]) if example else TEXT)
    kinds = {str: "string", bool: "boolean", dict: "object"}
    return {"type": kinds.get(type(example), "number")}
