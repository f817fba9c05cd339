"""Conversations and tool calls as users write them, checked and put in our one form."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from workbench import messages
from workbench.errors import InputError
from workbench.messages.outlines import is_outline, turns_of
from workbench.messages.states import as_state, from_state
from workbench.messages.tool_calls import ARGUMENT_KEYS, ID_KEYS, NAME_KEYS, unwrapped
from workbench.records import Message, Output, ToolCall, dump_json
from workbench.tables.cells import parse_json

HISTORY_FORM = '[{"role": "user", "content": "..."}, ...]'
CALLS_FORM = '[{"name": ..., "args": {...}}]'

_CALL_KEYS = {
    *NAME_KEYS,
    *ARGUMENT_KEYS,
    *ID_KEYS,
    "type",
    "output",
    "failed",
    "accept_any_arguments",
}


def read_history(value: Any) -> list[Message]:
    """A conversation in any provider's or framework's form, or the JSON text of one."""
    return messages.read_messages(_as_list(value))


def read_output(value: Any, asked: list[Message]) -> Output | None:
    """A recorded reply that holds messages, calls or thinking. None for plain text or data."""
    if isinstance(value, str):
        return None if messages.split_thinking(value).answer is value else messages.from_text(value)
    state = as_state(value)
    if isinstance(state, dict) and (turns := messages.as_messages(state.get("messages"))):
        return from_state(messages.new_turns(turns, asked), state.get("structured_response"))
    if output := messages.read_output(value, asked):
        return output
    output = messages.from_data(value, asked)
    return output if output.tool_calls else None


def with_outline(output: Output, cell: Any) -> Output:
    """Return a trace's output with the messages that its outline describes, if it has one."""
    if not cell or output.messages:
        return output
    if not is_outline(outline := parse_json(cell) if isinstance(cell, str) else cell):
        raise InputError(f"is {cell!r:.40}, which is not as wb.load_traces wrote it")
    return replace(output, messages=turns_of(outline, output.text, output.tool_calls))


def read_expected_calls(value: Any) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for given in _as_list(value):
        call = messages.read_tool_call(given)
        if isinstance(call.get("args"), str):
            raise InputError(f'has arguments for "{call["name"]}" that are not a JSON object')
        # A misspelt "args" would otherwise pass every call that has the right name.
        if isinstance(given, dict) and (unknown := unwrapped(given).keys() - _CALL_KEYS):
            raise InputError(f'has the unknown key "{min(unknown)}" in a call')
        if isinstance(given, dict) and "tool" in given and "args" in call:
            call["args"] = {k: _calibrate_matcher(v) for k, v in call["args"].items()}
        if isinstance(given, dict) and (accepts_any := given.get("accept_any_arguments")):
            if isinstance(accepts_any, str):
                raise InputError('has text for "accept_any_arguments", and not true or false')
            call.pop("args", None)
        calls.append({key: call[key] for key in ("name", "args") if key in call})
    return calls


def read_output_calls(value: Any) -> list[ToolCall]:
    return [
        {"name": None, "args": {}} | messages.read_tool_call(given) for given in _as_list(value)
    ]


def _calibrate_matcher(value: Any) -> Any:
    match value:
        case {"match_type": "exact", "value": exact}:
            return _escape_matchers(exact)
        case {"match_type": "any"}:
            return {"$optional": {"$any": True}}
        case {"match_type": "llm_judge", "criteria": str(criteria)}:
            return {"$judge": criteria}
        case {"match_type": _}:
            raise InputError(
                f"has the matcher {dump_json(value):.80}, which is not exact (with a value), any, "
                "or llm_judge (with criteria)"
            )
        case dict():
            return {key: _calibrate_matcher(item) for key, item in value.items()}
    return value


def _escape_matchers(value: Any) -> Any:
    """An expected value in which no key can be taken for a matcher."""
    if isinstance(value, dict):
        return {
            f"${k}" if k.startswith("$") else k: _escape_matchers(item) for k, item in value.items()
        }
    return [_escape_matchers(item) for item in value] if isinstance(value, list) else value


def _as_list(value: Any) -> list[Any]:
    value = parse_json(value) if isinstance(value, str) else value
    if isinstance(value, dict):
        return [value]
    if not isinstance(value, list):
        raise InputError(f"is {value!r:.40}, which is not a list")
    return value
