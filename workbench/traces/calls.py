"""One traced call: noted quickly while it runs, and made into a trace on the writer's thread."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from time import perf_counter, time
from typing import Any

import orjson

from workbench.agents.base import AgentFailed
from workbench.agents.outputs import UnreadableReply, as_output
from workbench.errors import InputError
from workbench.evaluators.redaction import cut_marker, mark_changes
from workbench.messages import (
    Unfinished,
    from_data,
    is_made_of,
    read_messages,
    read_response,
    read_usage,
)
from workbench.messages.forms import is_turn
from workbench.records import Message, Output, text_of, text_or_json
from workbench.secrets import HIDDEN, redact_error, redact_json, redact_start
from workbench.store.traces import TraceRow
from workbench.traces.conversations import failed, reply_values, settle, unfinished_error
from workbench.traces.snapshots import OUTPUT, SCALARS, is_secret, restored, snapshot

LONGEST_TEXT = 200_000
LONGEST_STEP_TEXT = 2_000
LONGEST_FIELD = 500
ALL_TOOL_RESULTS = 2_000_000
"""Once a trace's tools have returned so much, further results are cut as a step's text is."""
MAX_STEPS = 200

Redact = Callable[[dict[str, Any]], dict[str, Any] | None]

_INPUTS = ("messages", "input", "question", "query", "message", "prompt", "text")
_NOT_FIELDS = {"id", "at", "input", "output", "history", "output_tool_calls", "steps", "error"}
_AUDIO = ("<bytes>", "<bytearray>", "<memoryview>", "<BytesIO>")
_AN_ID = re.compile(r"(^|_)(id|sid|uuid)$")
_IN_WORDS = re.compile(
    r"transcript|utterance|said|heard|message|question|query|input|prompt|(?<!con)text"
)


class Call:
    """A request, or with a `root`, a step within one."""

    __slots__ = (
        *("at", "began", "defaults", "error", "fields", "given", "kind", "latency_s", "name"),
        *("calls_dropped", "redact", "result", "root", "steps", "usage"),
    )

    def __init__(self, name: str, kind: str, given: Any, root: Call | None) -> None:
        """`given` is a `snapshot`, or a dict of them by the arguments' names."""
        self.name, self.kind, self.given, self.root = name, kind, given, root
        self.fields: dict[str, Any] = {}
        self.defaults: dict[str, Any] | None = None
        self.redact: Redact | None = None
        self.steps: list[Call] = []
        self.calls_dropped = 0
        self.usage: tuple[int, int] | None = None
        self.result: Any = None
        self.error: str | None = None
        self.latency_s: float | None = None
        if root and len(root.steps) < MAX_STEPS:
            root.steps.append(self)
        elif root and kind == "tool":
            root.calls_dropped += 1
        self.at, self.began = time(), perf_counter()

    def end(self, result: Any, error: BaseException | None = None) -> None:
        self.latency_s = perf_counter() - self.began
        if error is None:
            self.result = snapshot(result)
        else:
            self.error = f"{type(error).__name__}: {error}".removesuffix(": ")

    def arguments(self) -> Any:
        if not isinstance(self.given, dict):
            return restored(self.given)
        return {n: HIDDEN if is_secret(n) else restored(kept) for n, kept in self.given.items()}

    def row(self) -> TraceRow | None:
        """What is stored, or None if the redaction hook drops it."""
        trace = _trace(self)
        asked = trace["input"]
        if self.redact:
            if (kept := self.redact(deepcopy(trace))) is None:
                return None
            trace = mark_changes(trace, kept)
        if asked and trace.get("input") != asked:  # The hook's change holds for the copy too.
            match trace.get("history"):
                case [*_, {"role": "user", "content": said} as last] if said == asked:
                    last["content"] = _text(trace.get("input")) or ""
        kept = {name: _cut(v, LONGEST_TEXT) for name, v in trace.items() if v is not None}
        try:
            record = orjson.dumps(kept).decode()
        except TypeError:
            whole = json.dumps(kept, ensure_ascii=False, default=str, allow_nan=False)
            record = whole.encode(errors="replace").decode()
        return os.urandom(12).hex(), self.at, redact_json(record)


def _trace(call: Call) -> dict[str, Any]:
    asked, fields = _asked(call.arguments())
    trace: dict[str, Any] = {"input": None, "output": None}
    if isinstance(asked, list) and asked:
        try:
            turns = [_without_thinking(turn) for turn in read_messages(asked)]
            # A conversation that was passed in holds no reply, even if it ends with the assistant.
            said = "" if turns[-1]["role"] == "assistant" else None
            trace = settle(trace | {"history": turns, "input": said})
        except (InputError, IndexError):
            trace["input"] = _text(asked)
    else:
        trace["input"] = _text(asked)
    steps = call.steps
    if call.error:
        trace["error"] = redact_error(call.error)
    else:
        trace |= _answered(restored(call.result), trace)
        if error := _left_unfinished(steps, trace["output"]):
            trace |= failed(error)
        ran = [*_tool_calls(steps)]
        if call.calls_dropped:
            ran.append({"name": cut_marker(call.calls_dropped, "calls"), "args": {}})
        if ran and "error" not in trace:
            trace["output_tool_calls"] = trace["output_tool_calls"] or ran
    if used := [each.usage for each in (call, *steps) if each.usage]:
        trace["input_tokens"], trace["output_tokens"] = map(sum, zip(*used, strict=True))
    trace["latency_s"] = call.latency_s
    if steps:
        trace["steps"] = [_step(step) for step in steps]
    for name, value in (call.defaults or {}).items():
        if name not in call.given and name not in (*_INPUTS, "audio"):
            fields.setdefault(name, value)
    for name, value in (fields | call.fields).items():
        if isinstance(value, SCALARS) and not is_secret(name):
            name = f"case_{name}" if name in _NOT_FIELDS or name in trace else name
            trace[name] = _cut(value, LONGEST_FIELD)
    return trace


def _without_thinking(turn: Message) -> Message:
    """A redaction hook would not think to look there for what a user said."""
    return {key: value for key, value in turn.items() if key not in ("reasoning", "replay")}


def _asked(given: Any) -> tuple[Any, dict[str, Any]]:
    """The user's message or conversation, and the other arguments."""
    if not isinstance(given, dict) or not given:
        return given or None, {}
    name = next((name for name in _INPUTS if name in given), None)
    if name is None:
        plain = [name for name, value in given.items() if value in _AUDIO or not _is_opaque(value)]
        name = ([name for name in plain if not _AN_ID.search(name)] or plain or [*given])[0]
        if given[name] in _AUDIO:
            name = next(filter(_IN_WORDS.search, plain), name)
    asked, others = given[name], {k: v for k, v in given.items() if k != name}
    if isinstance(asked, dict) and asked.keys() & _INPUTS:  # A request, with the message inside.
        asked, inner = _asked(asked)
        others = inner | others
    if isinstance(asked, str) and isinstance(earlier := others.get("history"), list) and earlier:
        asked = [*earlier, {"role": "user", "content": asked}]
    return asked, {k: v for k, v in others.items() if not _is_opaque(v)}


def _is_opaque(value: Any) -> bool:
    return isinstance(value, str) and (
        value == HIDDEN or (value[:1] + value[-1:] == "<>" and value[1:-1].isidentifier())
    )


def _answered(result: Any, trace: dict[str, Any]) -> dict[str, Any]:
    if result is None:
        return {"output": None, "output_tool_calls": None}
    usage: Any = None
    beside = None
    if isinstance(result, dict):
        if OUTPUT in result:
            usage, result = result[OUTPUT], Output(**result[OUTPUT])
        elif is_turn(result):
            usage = result.get("usage") or result.get("usage_metadata")
        elif "messages" not in result:
            beside = from_data({"tool_calls": result.get("tool_calls")}, []).tool_calls
            result = next((result[k] for k in ("output", "answer") if result.get(k)), result)
    asked = trace.get("history") or [{"role": "user", "content": trace["input"]}]
    try:
        said = reply_values(as_output(result, asked), {"output_tool_calls": beside or None})
    except Unfinished as unfinished:
        said = failed(str(unfinished))
    except UnreadableReply as problem:  # It may hold a call, so it must not pass as text.
        said = failed(redact_error(str(problem)))
    except (AgentFailed, LookupError, TypeError):
        said = {"output": _text(result) or "", "output_tool_calls": None}
    if not isinstance(usage, dict):
        return said
    used = read_usage(usage)
    tokens = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens}
    return said | tokens | {"cost": usage.get("cost")}


def _left_unfinished(steps: list[Call], text: str | None) -> str | None:
    """The error for a chain that returned just the text of its model's unfinished reply."""
    last = next((step for step in reversed(steps) if step.kind == "model"), None)
    with suppress(InputError):
        response = last and text is not None and read_response(restored(last.result))
        if response and is_made_of(Output(text or ""), response.text):
            return unfinished_error(response.ending, response.detail)
    return None


def _tool_calls(steps: list[Call]) -> Iterator[dict[str, Any]]:
    room = ALL_TOOL_RESULTS
    for step in steps:
        if step.kind == "tool":
            result = step.error or _said(step)
            if room <= 0:
                result = _cut(result, LONGEST_STEP_TEXT)
            room -= min(len(result or ""), LONGEST_TEXT)
            yield {"name": step.name, "args": step.arguments(), "output": result}


def _step(step: Call) -> dict[str, Any]:
    found = {"name": step.name, "kind": step.kind, "latency_s": step.latency_s}
    asked = _text(_asked(step.arguments())[0])
    found |= {
        "input": _cut(asked, LONGEST_STEP_TEXT),
        "output": _cut(_said(step), LONGEST_STEP_TEXT),
    }
    return found | ({"error": redact_error(step.error)} if step.error else {})


def _said(step: Call) -> str | None:
    result = restored(step.result)
    with suppress(InputError):
        if is_turn(result):
            result = text_of(read_messages(result)[-1]) or result
    return _text(result)


def _text(value: Any) -> str | None:
    return None if value is None else text_or_json(value)


def _cut(value: Any, most: int) -> Any:
    """Each text in a value, cut short."""
    if isinstance(value, str):
        if len(value) <= most:
            return value
        return redact_start(value, most) + cut_marker(len(value) - most)
    if isinstance(value, dict):
        if len(str(value.get("image_url") or value.get("input_audio"))) > most:
            return {
                "type": "text",
                "text": f"(an attachment, too large to keep) {cut_marker(1, 'file')}",
            }
        return {name: _cut(each, most) for name, each in value.items()}
    return [_cut(each, most) for each in value] if isinstance(value, list) else value
