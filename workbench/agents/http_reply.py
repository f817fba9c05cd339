"""Reads a URL agent's reply, and says exactly what is wrong with one that breaks the contract."""

from __future__ import annotations

from typing import Any

import orjson

from workbench.agents.base import AgentFailed
from workbench.agents.made_files import with_images_as_files
from workbench.agents.reply_paths import path_hint
from workbench.errors import InputError
from workbench.messages import from_text, read_output, require_finished
from workbench.messages.endings import ending_for
from workbench.messages.tool_calls import is_marked_failed
from workbench.messages.values import first_of
from workbench.records import Output, ToolCall, failure_mark
from workbench.secrets import redact_error

SHAPE = '{"response": "text or null", "tool_calls": [{"tool": "name", "arguments": {...}}]}'

_KINDS = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


def read_reply(body: bytes) -> Output:
    try:
        reply = orjson.loads(body)
    except ValueError:
        start = redact_error(body[:4000].decode(errors="replace"))[:100]
        raise AgentFailed(f"The reply is not JSON: {start!r}. Expected {SHAPE}") from None
    if not isinstance(reply, dict):
        raise _wrong_type("The reply", reply, SHAPE)
    if "response" not in reply:
        try:
            output = read_output(reply, [])
        except InputError as problem:
            raise AgentFailed(f"The reply {problem}.") from None
        if output:
            return _finished(with_images_as_files(output))
    if not reply.keys() & {"response", "tool_calls"}:
        raise AgentFailed(
            f'The reply has neither "response" nor "tool_calls"; its keys are {list(reply)[:10]}. '
            f"Expected {SHAPE}{path_hint([reply])}"
        )
    text, calls = reply.get("response"), reply.get("tool_calls")
    if not isinstance(text, str | None):
        raise _wrong_type('"response"', text, "text or null.")
    if not isinstance(calls, list | None):
        raise _wrong_type('"tool_calls"', calls, "a list.")
    latency_ms = _metric(reply, "latency_ms")
    tokens_in, tokens_out = _metric(reply, "prompt_tokens"), _metric(reply, "completion_tokens")
    said = from_text(text or "")
    ending = ending_for(first_of(reply, "finish_reason", "done_reason") or said.finish_reason)
    output = Output(
        said.text,
        [_tool_call(f"tool_calls[{number}]", call) for number, call in enumerate(calls or ())],
        latency_s=None if latency_ms is None else latency_ms / 1000,
        input_tokens=None if tokens_in is None else int(tokens_in),
        output_tokens=None if tokens_out is None else int(tokens_out),
        cost=_metric(reply, "cost"),
        finish_reason=None if ending == "finished" else ending,
        reasoning=said.reasoning,
    )
    return _finished(output)


def _finished(output: Output) -> Output:
    require_finished(output.finish_reason, "The agent", text=output.text)
    return output


def _tool_call(where: str, call: Any) -> ToolCall:
    if not isinstance(call, dict):
        raise _wrong_type(where, call, '{"tool": "name", "arguments": {...}}.')
    for key, kind in [("tool", str), ("arguments", dict)]:
        if key not in call:
            raise AgentFailed(
                f'{where} has no "{key}"; its keys are {list(call)[:10]}. '
                'Expected {"tool": "name", "arguments": {...}}.'
            )
        if not isinstance(call[key], kind):
            raise _wrong_type(f"{where}.{key}", call[key], f"{_KINDS[kind]}.")
    result = {"output": call["output"]} if "output" in call else {}
    result |= failure_mark(is_marked_failed(call))
    return {"name": call["tool"], "args": call["arguments"], **result}


def _metric(reply: dict[str, Any], name: str) -> float | None:
    metrics = reply.get("metrics")
    value: Any = metrics.get(name) if isinstance(metrics, dict) else None
    return value if type(value) in (int, float) and value >= 0 else None


def _wrong_type(what: str, value: Any, expected: str) -> AgentFailed:
    shown = redact_error(repr(value))[:80]
    return AgentFailed(f"{what} is {_KINDS[type(value)]} ({shown}). Expected {expected}")
