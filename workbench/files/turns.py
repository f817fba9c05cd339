"""Conversations and tool calls as users write them, checked and put in our one form."""

from __future__ import annotations

import json
from typing import Any

from workbench.errors import InputError
from workbench.files.cells import as_text, parse_json
from workbench.records import Message, ToolCall, assistant_message, dump_json

HISTORY_FORM = '[{"role": "user", "content": "..."}, ...]'
CALLS_FORM = '[{"name": ..., "args": {...}}]'

_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")} | {
    "human": "user",
    "ai": "assistant",
}
_CALL_KEYS = {"name", "tool", "args", "arguments", "id", "type", "output", "accept_any_arguments"}


def read_history(value: Any) -> list[Message]:
    """OpenAI-style messages, from those, LangChain's messages or (role, text) pairs."""
    messages = []
    unanswered: list[str] = []
    for number, turn in enumerate(_as_list(value), 1):
        message = _read_turn(turn, number)
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [
                _openai_call(call, f"call_{number}_{i}") for i, call in enumerate(_as_list(calls))
            ]
            unanswered = [call["id"] for call in message["tool_calls"]]
        elif message["role"] == "tool" and unanswered:
            answered = message.setdefault("tool_call_id", unanswered[0])
            unanswered = [call_id for call_id in unanswered if call_id != answered]
        messages.append(message)
    return messages


def _read_turn(turn: Any, number: int) -> Message:
    if not isinstance(turn, dict):
        if isinstance(turn, list) and len(turn) == 2:
            turn = {"role": turn[0], "content": turn[1]}
        elif hasattr(turn, "content") and hasattr(turn, "type"):
            from langchain_core.messages import convert_to_openai_messages

            turn = convert_to_openai_messages(turn)
        else:
            raise InputError(f"has {turn!r:.40} as turn {number}")
    role = _ROLES.get(str(turn.get("role")).strip().lower())
    if role is None:
        given = f'the role "{turn["role"]}"' if "role" in turn else 'no "role"'
        raise InputError(f"has {given} in turn {number}, not user, assistant, system or tool")
    turn["role"] = role
    content = turn.get("content")
    if content is None:
        if not turn.get("tool_calls") and "content" not in turn:
            raise InputError(f'has no "content" in turn {number}')
    elif not isinstance(content, str) and not _is_parts(content):
        turn["content"] = as_text(content)
    return turn


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(p, dict) and "type" in p for p in content)


def _openai_call(given: Any, spare_id: str) -> dict[str, Any]:
    call = {"args": {}, "id": spare_id} | _read_call(given)
    return assistant_message("", [call])["tool_calls"][0]


def read_expected_calls(value: Any) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for given in _as_list(value):
        call = _read_call(given)
        if isinstance(call.get("args"), str):
            raise InputError(f'has arguments for "{call["name"]}" that are not a JSON object')
        # A misspelt "args" would otherwise pass every call that has the right name.
        if isinstance(given, dict) and (unknown := given.keys() - _CALL_KEYS - {"function"}):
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
    return [{"name": None, "args": {}} | _read_call(given) for given in _as_list(value)]


def _read_call(given: Any) -> ToolCall:
    """One call as we, LangChain, OpenAI or Calibrate spell it, or just a tool's name."""
    if isinstance(given, str):
        return {"name": given}
    if isinstance(given, dict) and isinstance(given.get("function"), dict):
        given = given | given["function"]
    name = given.get("name", given.get("tool")) if isinstance(given, dict) else None
    if not name or not isinstance(name, str):
        raise InputError(f'has a call with no "name": {dump_json(given):.60}')
    args = given.get("args", given.get("arguments"))
    if isinstance(args, str):
        try:
            parsed = json.loads(args or "{}")
        except (ValueError, RecursionError):
            parsed = None
        args = parsed if isinstance(parsed, dict) else args
    elif args is not None and not isinstance(args, dict):
        args = dump_json(args)
    call = {"name": name, "args": args, "id": given.get("id"), "output": given.get("output")}
    return {key: value for key, value in call.items() if value is not None}


def _calibrate_matcher(value: Any) -> Any:
    match value:
        case {"match_type": "exact", "value": exact}:
            return _literally(exact)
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


def _literally(value: Any) -> Any:
    """An expected value in which no key can be taken for a matcher."""
    if isinstance(value, dict):
        return {"$" * k.startswith("$") + k: _literally(item) for k, item in value.items()}
    return [_literally(item) for item in value] if isinstance(value, list) else value


def _as_list(value: Any) -> list[Any]:
    value = parse_json(value) if isinstance(value, str) else value
    if isinstance(value, dict):
        return [value]
    if not isinstance(value, list):
        raise InputError(f"is {value!r:.40}, which is not a list")
    return value
