"""Where a service puts the parts of its reply, and what else its JSON says about that reply."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.agents.base import AgentFailed
from workbench.agents.pauses import Paused
from workbench.errors import InputError, one_or_more
from workbench.messages import read_tool_call, read_usage, require_finished
from workbench.messages.endings import ending_for
from workbench.messages.states import note_calls
from workbench.messages.values import fields_of, first_of
from workbench.records import Output, ToolCall, dump_json, text_or_json
from workbench.spans.trees import with_unlisted

Path = tuple[str, ...]

MAX_CALLS = 1_000
MISSING: Any = object()
_STEP = re.compile(r"""\[(-?\d+)\]|\["([^"]*)"\]|\['([^']*)'\]|(?:^|\.)([^.\[\]*]+)""")
_FIGURES = ("input_tokens", "output_tokens", "cost")
_PARTS = ("text", "tool_calls", "finish_reason", "error", "conversation_id", *_FIGURES)
_FAILED = ("error", "failed", "failure", "cancelled", "canceled", "aborted", "timeout")
_WAITING = re.compile(
    r"interrupt(ed)?|paused|suspended|requires_action|approval_(required|needed)"
    r"|(requires|needs|pending|awaiting|waiting_for)_(human_)?(approval|confirmation)"
)


@dataclass(frozen=True)
class ReplyPaths:
    """A path for each part that the user named. Names that are not `_PARTS` are steps."""

    paths: dict[str, Path] = field(default_factory=dict)
    events: tuple[str, ...] = ()
    """The kinds of a stream's events that hold its text, if the user named them."""

    @classmethod
    def read(cls, given: str | Mapping[str, Any] | None) -> ReplyPaths:
        if given is None:
            return cls()
        if not isinstance(given, str | Mapping):
            raise InputError(f'reply is {given!r:.60}. Expected a path, such as "data.answer".')
        named = {"text": given} if isinstance(given, str) else dict(given)
        if "session_id" in named:
            named["conversation_id"] = named.pop("session_id")
        events = tuple(one_or_more(named.pop("event", ())))
        return cls({name: parse_path(path) for name, path in named.items()}, events)

    @property
    def text(self) -> Path | None:
        return self.paths.get("text")

    @property
    def steps(self) -> list[str]:
        return [name for name in self.paths if name not in _PARTS]


def parse_path(given: Any) -> Path:
    """Read `choices[0].text`, `$.choices.0.text` or `["a.b"]`. `$` is the whole value."""
    text = given.strip().removeprefix("$") if isinstance(given, str) else "*"
    steps = [*_STEP.finditer(text)]
    if "".join(step[0] for step in steps) != text:
        raise InputError(
            f'{given!r:.80} is not a path. Expected one like "data.answer" or "messages[-1].text".'
        )
    return tuple(step[step.lastindex or 0] for step in steps)


def along(value: Any, path: Path) -> Iterator[Any]:
    """Yield the value, and then each one on the path, as far as it leads."""
    yield value
    for step in path:
        try:
            value = value[int(step) if isinstance(value, list) else step]
        except (LookupError, TypeError, ValueError):
            return
        yield value


def find(value: Any, path: Path) -> Any:
    """Return the value at a path, or `MISSING`."""
    found = [*along(value, path)]
    return found[-1] if len(found) > len(path) else MISSING


def _text_paths(value: Any, path: str = "", depth: int = 5) -> Iterator[str]:
    """Yield the paths that lead to text, to suggest them."""
    if isinstance(value, str):
        yield path.lstrip(".") or "$"
    elif isinstance(value, dict) and depth:
        for key, each in value.items():
            yield from _text_paths(each, f"{path}.{key}", depth - 1)
    elif isinstance(value, list) and value and depth:
        yield from _text_paths(value[-1], f"{path}[{-(len(value) > 1)}]", depth - 1)


def path_hint(values: list[Any]) -> str:
    found = [*dict.fromkeys(each for value in values[:50] for each in _text_paths(value))][:8]
    return f" It has text at {', '.join(found)}: name the right one as reply=." if found else ""


def no_text(what: str, values: list[Any], path: Path | None) -> AgentFailed:
    where = "no text under a usual key" if path is None else f'nothing at "{".".join(path)}"'
    return AgentFailed(f"{what} has {where}.{path_hint(values)}")


class Details:
    """Gathers all but the text from a reply, or from each event of a stream.

    A part with no path of its own is sought under its usual names, in each object on the way to
    the text, so that naming the text alone never hides a tool call, an error or a cut-off.
    """

    def __init__(self, reply: ReplyPaths) -> None:
        self.reply = reply
        self.calls: list[ToolCall] = []
        self.found: dict[str, Any] = {}
        self._in_states: dict[str, ToolCall] = {}

    def add(self, value: Any) -> None:
        found: dict[str, Any] = {}
        for holder in along(value, (self.reply.text or ())[:-1]):
            if isinstance(holder, dict):
                found |= _usual_parts(fields_of(holder))
        for name, path in self.reply.paths.items():
            found[name] = None if (each := find(value, path)) is MISSING else each
        found.pop("text", None)
        if "tool_calls" not in self.reply.paths:
            for state in objects_in(value):
                note_calls(state, self._in_states)
            if len(self._in_states) > MAX_CALLS:
                raise too_many_calls()
        if isinstance(found.get("error"), Paused):
            raise found["error"]
        if error := found.pop("error", None):
            said = error.get("message", error) if isinstance(error, dict) else error
            raise reported(value if said is True else said)
        calls = found.pop("tool_calls", None) or []
        for given in calls if isinstance(calls, list) else [calls]:
            call: ToolCall = {"args": {}} | read_tool_call(given)
            if "id" in call:  # A last event may repeat the calls before it.
                self.calls = [each for each in self.calls if each.get("id") != call["id"]]
            self.calls.append(call)
            if len(self.calls) > MAX_CALLS:
                raise too_many_calls()
        if ending_for(self.found.get("finish_reason")) != "finished":
            found.pop("finish_reason", None)
        self.found |= {name: each for name, each in found.items() if each is not None}

    def complete(self, output: Output) -> Output:
        """Return the output with these details. Raises `Unfinished` if they say that it is."""
        reason = self.found.get("finish_reason")
        ending = output.finish_reason or ending_for(reason)
        require_finished(ending, "The agent", reason and str(reason), output.text)
        known = [(call["name"], call["args"]) for call in output.tool_calls]
        calls = [call for call in self.calls if (call["name"], call["args"]) not in known]
        steps = {name: self.found[name] for name in self.reply.steps if name in self.found}
        output = replace(
            output,
            tool_calls=with_unlisted(calls + output.tool_calls, [*self._in_states.values()]),
            finish_reason=None if ending == "finished" else ending,
            steps=(output.steps or {}) | steps or None,
        )
        for name in _FIGURES:
            if (figure := self._figure(name)) is not None:
                setattr(output, name, figure if name == "cost" else int(figure))
        return output

    def _figure(self, name: str) -> float | None:
        value = self.found.get(name)
        is_number = re.fullmatch(r"\d+(\.\d*)?(e-\d+)?", str(value))
        if value is not None and not is_number and name in self.reply.paths:
            raise AgentFailed(f"The reply's {name} is {dump_json(value):.60}. Expected a number.")
        return float(str(value)) if is_number else None


def objects_in(value: Any, depth: int = 4) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list) and depth:
        for each in value.values() if isinstance(value, dict) else value:
            yield from objects_in(each, depth - 1)


def reported(error: Any) -> AgentFailed:
    return AgentFailed(f"The agent reported an error: {text_or_json(error):.2000}")


def too_many_calls() -> AgentFailed:
    return AgentFailed(f"The reply has over {MAX_CALLS:,} tool calls.")


def _usual_parts(fields: dict[str, Any]) -> dict[str, Any]:
    status = str(fields.get("status")).lower()
    has_failed = status in _FAILED or fields.get("success") is False
    found = {
        "error": fields.get("error") or fields.get("errors") or has_failed or None,
        "tool_calls": first_of(fields, "tool_calls", "function_call"),
        "finish_reason": first_of(fields, "finish_reason", "stop_reason", "done_reason"),
    }
    outcome = fields.get("outcome")  # As AG-UI ends a run.
    states = (status, str(outcome.get("type") if isinstance(outcome, dict) else outcome))
    asked = first_of(fields, "__interrupt__", "interrupt", "interrupts")
    if asked or any(_WAITING.fullmatch(re.sub(r"\W", "_", state)) for state in states):
        found["error"] = found["error"] or Paused([asked or fields], can_resume=False)
    if status == "incomplete" or fields.get("truncated") is True:
        found["finish_reason"] = "incomplete"
    if isinstance(counts := first_of(fields, "usage", "usage_metadata", "metrics"), dict):
        usage = read_usage(counts)
        found |= {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        found["cost"] = counts.get("cost")
    return {name: each for name, each in found.items() if each is not None}
