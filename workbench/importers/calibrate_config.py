"""Recognising and checking a Calibrate config, and putting its tools in OpenAI's format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.tables.reader import read_json

END_CALL = {
    "type": "function",
    "function": {
        "name": "end_call",
        "description": "End the conversation.",
        "parameters": {
            "type": "object",
            "properties": {"reason": {"type": "string", "description": "Why it is ending."}},
        },
    },
}
"""Calibrate offers this tool to every agent that is defined by a prompt."""

_SHAPES = {
    "test_cases": list,
    "evaluators": list,
    "tools": list,
    "personas": list,
    "scenarios": list,
    "settings": dict,
    "system_prompt": str,
    "agent_url": str,
    "agent_headers": dict,
    "agent_default_inputs": dict,
}
_KINDS = {list: "a list of objects", str: "text", dict: "an object"}


def is_calibrate_config(path: str | os.PathLike[str]) -> bool:
    """Whether a file sets up an agent or evaluators for Calibrate, and not only cases."""
    path = Path(path).expanduser()
    try:
        return path.suffix.lower() == ".json" and _is_config(read_json(path))
    except InputError:
        return False


def _is_config(values: list[tuple[int, Any]]) -> bool:
    match values:
        case [(_, dict(settings))] if not {"input", "history", "cases"} & settings.keys():
            return bool(
                settings.keys() & {"test_cases", "evaluators", "agent_url", "system_prompt"}
            )
    return False


def read_config(path: Path) -> dict[str, Any]:
    if not _is_config(values := read_json(path)):
        raise InputError(
            f'{path.name} is not a Calibrate config, which is an object with "test_cases" or '
            '"evaluators". Give a list of saved outputs as dataset=, after the config.'
        )
    settings = {key: value for key, value in values[0][1].items() if value is not None}
    for key, kind in _SHAPES.items():
        value = settings.get(key, kind())
        if not isinstance(value, kind) or (
            kind is list and not all(isinstance(v, dict) for v in value)
        ):
            raise InputError(f'{path.name}: "{key}" must be {_KINDS[kind]}.')
    names = set()
    for number, spec in enumerate(settings.get("evaluators", []), 1):
        if not all(isinstance(spec.get(key), str) for key in ("name", "system_prompt")):
            raise InputError(
                f'{path.name}: evaluator {number} needs a "name" and a "system_prompt".'
            )
        spec["name"] = "correctness" if spec["name"] == "default" else spec["name"]
        if spec["name"].casefold() in names:
            raise InputError(f'{path.name}: two evaluators are named "{spec["name"]}". Rename one.')
        names.add(spec["name"].casefold())
    return settings


def openai_tool(spec: dict[str, Any], file: str) -> dict[str, Any]:
    """What a model is shown of a tool. A webhook's address and headers are left behind."""
    try:
        if spec.get("type") == "webhook":
            parameters = _webhook_schema(spec["webhook"])
        else:
            parameters = _object_schema(spec.get("parameters") or [])
        function = {"name": _name(spec, "name"), "description": spec.get("description") or ""}
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f'{file}: the tool "{spec.get("name") or ""}" can\'t be read. Expected: {{"name": ..., '
            '"parameters": [{"id": ..., "type": ..., "required": true}]}, and "webhook" for one.'
        ) from None
    return {"type": "function", "function": function | {"parameters": parameters}}


def _webhook_schema(webhook: dict[str, Any]) -> dict[str, Any]:
    body = webhook.get("body") or {}
    parts = {"query": webhook.get("queryParameters"), "body": body.get("parameters")}
    properties = {name: _object_schema(listed) for name, listed in parts.items() if listed}
    if "body" in properties and body.get("description"):
        properties["body"]["description"] = body["description"]
    required = [name for name, schema in properties.items() if schema["required"]]
    return {"type": "object", "properties": properties, "required": required}


def _object_schema(parameters: Any) -> dict[str, Any]:
    if isinstance(parameters, dict):  # It is JSON Schema already.
        return parameters
    return {
        "type": "object",
        "properties": {_name(parameter): _value_schema(parameter) for parameter in parameters},
        "required": [_name(parameter) for parameter in parameters if parameter.get("required")],
    }


def _name(spec: dict[str, Any], key: str = "id") -> str:
    if not (name := spec.get(key) or spec["name"]):
        raise KeyError(key)
    return name


def _value_schema(parameter: dict[str, Any]) -> dict[str, Any]:
    schema = {key: parameter[key] for key in ("type", "description", "enum") if parameter.get(key)}
    if items := parameter.get("items"):
        schema["items"] = _value_schema(items)
    if isinstance(properties := parameter.get("properties"), list):
        schema |= _object_schema(properties)
    elif properties:
        schema["properties"] = properties
        if isinstance(parameter.get("required"), list):
            schema["required"] = parameter["required"]
    return schema
