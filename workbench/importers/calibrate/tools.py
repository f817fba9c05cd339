"""Calibrate's tool definitions, in OpenAI's format."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError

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
