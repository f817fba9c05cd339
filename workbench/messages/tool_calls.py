"""One tool call, however it is spelt."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from workbench.errors import InputError, excerpt
from workbench.messages.values import as_json, fields_of, first_of
from workbench.records import ToolCall, dump_json, failure_mark
from workbench.text.json_values import as_text

NAME_KEYS = ("name", "tool", "tool_name")
ARGUMENT_KEYS = ("args", "arguments", "input", "parameters", "input_parameters", "tool_input")
WRAPPER_KEYS = ("function", "function_call", "tool_use", "tool_call", "custom")
ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "id")
UNNAMED = "(unnamed)"
"""The key of a lone argument whose name was not recorded."""
_OUTPUT_KEYS = ("output", "result", "response")
_KNOWN_KEYS = {*NAME_KEYS, *ARGUMENT_KEYS, *WRAPPER_KEYS, *ID_KEYS, *_OUTPUT_KEYS}
_METADATA_KEYS = {
    *("type", "index", "status", "error", "description", "reasoning", "caller", "metadata", "meta"),
    *("extra_content", "extras", "thought_signature", "provider_details", "cache_control"),
    *("accept_any_arguments", "provider_specific_fields"),
}
_FAILED_STATES = ("error", "failed", "failure", "denied", "rejected", "output-error")
_FAILURE_OPENINGS = (
    r"error\b\s*[:!-]",
    r"""\{\s*"error"\s*:(?!\s*(null|false|""|0\b))""",
    # Frameworks' own words, which are all that is left where a protocol has no mark.
    r"error (invoking|executing|calling) tool\b",
    r"an error occurred while (running the tool|parsing tool arguments)",
    r"tool '[^']+' (failed|timed out) after \d",
    r"tool execution was not approved\.",
)
_FAILURE = re.compile(rf"\s*({'|'.join(_FAILURE_OPENINGS)})", re.I)


def read_tool_call(given: Any, may_be_nameless: bool = False) -> ToolCall:
    """Return a call's `name`, and whichever of `args`, `id`, `output` and `failed` it has.

    A bare name will do. A model may write a call with an empty name, which is still a call, and a
    wrong one: `may_be_nameless` accepts it.
    """
    if isinstance(given, str):
        return {"name": given}
    given = as_json(given)
    fields = unwrapped(given) if isinstance(given, dict) else {}
    name = first_of(fields, *NAME_KEYS)
    if not isinstance(name, str) or not (name or may_be_nameless):
        raise InputError(f'has a call with no "name": {excerpt(dump_json(given), 60)}')
    args = first_of(fields, *ARGUMENT_KEYS)
    if args is None:
        for key, value in fields.items():
            if (
                key not in _KNOWN_KEYS
                and key not in _METADATA_KEYS
                and _may_be_arguments(key, value)
            ):
                raise InputError(
                    f'has the unknown key "{key}" in a call of "{name}", and no "args"'
                )
    call = {
        "name": name,
        "args": None if args is None else read_arguments(args),
        "id": first_of(fields, *ID_KEYS),
        "output": first_of(fields, *_OUTPUT_KEYS),
    }
    call |= failure_mark(is_marked_failed(fields))
    return {key: value for key, value in call.items() if value is not None}


def is_marked_failed(fields: dict[str, Any]) -> bool:
    """Whether a call's or a result's own fields say that it failed, in any framework's words."""
    if any(fields.get(key) is True for key in ("failed", "is_error", "isError")):
        return True
    states = (fields.get(key) for key in ("status", "outcome", "state"))
    if any(isinstance(state, str) and state.lower() in _FAILED_STATES for state in states):
        return True
    if fields.get("outcome") in ("retried", "interrupted", "skipped"):  # pydantic-ai's.
        return True
    # LangChain's call whose arguments could not be parsed has an "error", but was never tried.
    return bool(fields.get("error")) and fields.get("type") != "invalid_tool_call"


def has_failed(call: ToolCall) -> bool:
    """Whether a call is marked as failed, or its result opens with an error."""
    result = call.get("output")
    if is_marked_failed(call):
        return True
    if isinstance(result, dict):
        return bool(result.get("error")) or result.get("isError", result.get("is_error")) is True
    return bool(_FAILURE.match(str(result)))


def unwrapped(call: dict[str, Any]) -> dict[str, Any]:
    """Return a call's fields, with those that a provider nests under a key such as `function`."""
    fields = fields_of(call)
    if fields.get("method") == "tools/call":  # MCP's request.
        return {"id": fields.get("id")} | fields_of(fields.get("params") or {})
    for key in WRAPPER_KEYS:
        if isinstance(fields.get(key), dict):
            inner = fields.pop(key)
            return fields | fields_of(inner)
    return fields


def read_arguments(args: Any) -> dict[str, Any] | str:
    """Return the arguments as a dict, or as text if they are not a JSON object."""
    if not isinstance(args, str):
        return args if isinstance(args, dict) else dump_json(args)
    try:
        parsed = json.loads(args or "{}")
    except (ValueError, RecursionError):
        return args
    return parsed if isinstance(parsed, dict) else args


def arguments_of_run(given: Any) -> dict[str, Any] | str:
    """Return the arguments in a tool's span, which may hold only the value of a lone one.

    OpenInference records it so. What is left of an object that is broken or cut stays text.
    """
    args = {} if given is None else read_arguments(given)
    is_whole = isinstance(args, str) and not args.lstrip().startswith("{") and "[cut: " not in args
    return {UNNAMED: given} if is_whole else args


def is_unnamed(call: ToolCall) -> bool:
    return isinstance(call["args"], dict) and UNNAMED in call["args"]


def with_name(run: ToolCall, calls: Iterable[ToolCall]) -> ToolCall:
    """Name a lone argument as a call of that tool with its value does, or else as they all do."""
    if not is_unnamed(run):
        return run
    value, names = run["args"][UNNAMED], set[str]()
    for args in (c["args"] for c in calls if c["name"] == run["name"] and not is_unnamed(c)):
        values = [*args.values()] if isinstance(args, dict) else [args]
        if len(values) == 1 and as_text(values[0]) == as_text(value):
            return run | {"args": args}
        names.update(args if isinstance(args, dict) else ())
    return run | {"args": dict.fromkeys(names, value)} if len(names) == 1 else run


def _may_be_arguments(key: str, value: Any) -> bool:
    if isinstance(value, dict | list):
        return bool(value)
    return str(value).startswith("{") or any(word in key for word in ("arg", "param", "input"))
