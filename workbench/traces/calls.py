"""One traced request: noted quickly while it runs, and made into a row on the writer's thread."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from math import inf
from time import time
from typing import Any

import orjson

from workbench.agents.base import AgentFailed
from workbench.agents.callables import State
from workbench.agents.late_replies import with_late_reply, without_kept_reply
from workbench.agents.outputs import UnreadableReply, added_to, as_output, without_echo
from workbench.agents.pauses import asks_the_user, calls_named, is_refusal
from workbench.errors import InputError, uncut_errors
from workbench.evaluators.redaction import CALLS
from workbench.messages import (
    Unfinished,
    as_messages,
    from_data,
    passes_on,
    read_messages,
    read_response,
    read_usage,
)
from workbench.messages.formats import is_turn
from workbench.messages.outlines import outline_of, turns_of
from workbench.messages.reading import with_lone_pair
from workbench.messages.states import since_the_user, split_instructions, without_earlier
from workbench.messages.tool_results import tool_result
from workbench.records import (
    Message,
    Output,
    Span,
    SpanKind,
    ToolCall,
    calls_in,
    failure_mark,
    text_of,
    text_or_json,
)
from workbench.secrets import HIDDEN, is_secret_name, redact_error, redact_json, redact_start
from workbench.spans.recorder import Call, Tree, span_error
from workbench.spans.snapshots import OUTPUT, SCALARS, snapshot
from workbench.spans.totals import totals
from workbench.spans.trees import (
    as_stored,
    calls_answered,
    cut_marker,
    is_among,
    new_span,
    with_unlisted,
)
from workbench.spans.waiting import calls_waiting
from workbench.store.traces import TraceRow, pseudonym
from workbench.store.workspace import Workspace
from workbench.tables import schema
from workbench.tables.sessions import SESSIONS
from workbench.traces.conversations import (
    failed,
    is_resume,
    is_waiting,
    reply_values,
    split_conversation,
    unfinished_error,
    until_question,
)
from workbench.traces.hooks import Draft, Redact, after_hook
from workbench.traces.snapshots import restored

MAX_TEXT_LENGTH = 200_000
MAX_STEP_LENGTH = 2_000
MAX_FIELD_LENGTH = 500
MAX_TOOL_RESULTS_LENGTH = 2_000_000
"""Once a trace's tools have returned so much, further results are cut as a step's text is."""
MAX_STEPS = 200
"""It holds for a trace's models, tools and functions, and apart for its nodes."""

_INPUT_NAMES = ("messages", *schema.names_of("input", "calls"))
_RESERVED_NAMES = {
    *("id", "at", "input", "output", "history", "output_tool_calls", "steps", "spans", "error"),
    *(schema.OUTLINE, *schema.MEASURES),
}
_AUDIO_PLACEHOLDERS = ("<bytes>", "<bytearray>", "<memoryview>", "<BytesIO>")
_ID_NAME = re.compile(r"(^|_)(id|sid|uuid)$")
_TRANSCRIPT_NAME = re.compile(
    r"transcript|utterance|said|heard|message|question|query|input|prompt|(?<!con)text"
)


class Trace(Tree):
    """The calls of one request to an application."""

    needs_metadata = True

    def __init__(
        self,
        name: str,
        kind: SpanKind,
        given: Any,
        fields: dict[str, Any],
        defaults: dict[str, Any] | None,
        redact: Redact | None,
        workspace: Workspace,
    ) -> None:
        super().__init__(name, kind, given)
        self.workspace = workspace
        self.fields, self.defaults, self.redact, self.at = fields, defaults, redact, time()
        self.steps: list[Call] = []
        self.dropped: Counter[SpanKind] = Counter()
        self.held: Any = None
        """The messages that its first graph began with, which a checkpointer may have added to."""
        self.holds_earlier = False
        """Those were all there before the request: no node had yet returned any."""
        self.has_nodes = False
        self.is_resumed = False
        """Its first graph went on from a pause in an earlier request."""
        self.is_denied = False
        """Its first graph was resumed with a plain refusal."""
        self.thread_id: str | None = None
        """The thread of its first graph that has one."""
        self._hides_thread = redact is not None

    def note_thread(self, thread_id: Any) -> None:
        if self.thread_id is None:
            self.thread_id = str(thread_id)

    def thread_name(self) -> str | None:
        """The id may be a phone number, which the function's hook masks under another name."""
        if self.thread_id and self._hides_thread:
            return pseudonym(self.workspace, self.thread_id)
        return self.thread_id

    def note_answer(self, answer: Any) -> None:
        self.is_denied |= not self.has_nodes and is_refusal(answer)

    def note_resume(self) -> None:
        self.is_resumed |= not self.has_nodes

    def note_state(self, state: Any) -> None:
        self.has_nodes = True
        if self.held is None:
            fields = state if isinstance(state, dict) else getattr(state, "__dict__", {})
            if isinstance(messages := fields.get("messages"), list):
                self.held = snapshot([*messages])
                results = (call.result for call in self.calls if type(call.result) is bytes)
                self.holds_earlier = not any(b'"messages":' in each for each in results)

    def add(self, call: Call) -> None:
        if (len(self.calls) - 1 - len(self.steps) if call.is_link else len(self.steps)) < MAX_STEPS:
            super().add(call)
            self.steps += [] if call.is_link else [call]
        else:
            self.dropped[call.kind] += 1

    def spans(self) -> list[Span] | None:
        if (spans := super().spans()) is None:
            return None
        for span, call in zip(spans[1:], self.calls[1:], strict=False):
            span["input"], span["output"] = _arguments(call), restored(call.result)
        if self.dropped:
            spans.append(new_span(cut_marker(self.dropped.total(), "spans"), "chain", parent=0))
        return json.loads(as_stored(spans, inf)) if self.redact else _stored_spans(spans)

    def row(self) -> TraceRow | None:
        """Return the row to store, or None if the redaction hook drops it."""
        with uncut_errors() if self.redact else nullcontext():
            draft = _build_trace(self)
        if (trace := after_hook(draft, self.redact) if self.redact else draft.record) is None:
            return None
        # Only now, since a hook would not know the start of a phone number that was cut.
        trace |= _shortened(trace, draft.fields)
        if self.redact:
            trace = _with_errors_cut(trace)
            trace["spans"] = trace["spans"] and _stored_spans(trace["spans"])
        kept = {name: _cut(v, MAX_TEXT_LENGTH) for name, v in trace.items() if v is not None}
        try:
            record = orjson.dumps(kept).decode()
        except TypeError:
            whole = json.dumps(kept, ensure_ascii=False, default=str, allow_nan=False)
            record = whole.encode(errors="replace").decode()
        return os.urandom(12).hex(), self.at, redact_json(record)


def _stored_spans(spans: list[Span]) -> list[Span]:
    return json.loads(as_stored(_cut(spans, MAX_TEXT_LENGTH)))


def _shortened(trace: dict[str, Any], fields: list[str]) -> dict[str, Any]:
    """Return the parts that have a limit of their own, cut to it."""
    parts = {name: _cut(trace.get(name), MAX_FIELD_LENGTH) for name in fields}
    if isinstance(steps := trace.get("steps"), list):
        parts["steps"] = [_with_cut(step, ("input", "output")) for step in steps]
    if isinstance(calls := trace.get(CALLS), list):
        room, parts[CALLS] = MAX_TOOL_RESULTS_LENGTH, []
        for call in calls:
            parts[CALLS].append(call if room > 0 else _with_cut(call, ("output",)))
            result = call.get("output") if isinstance(call, dict) else None
            room -= min(len(_text(result) or ""), MAX_TEXT_LENGTH)
    return parts


def _with_errors_cut(trace: dict[str, Any]) -> dict[str, Any]:
    """Return a trace whose errors, which its hook saw whole, are as short as any other's."""

    def shortened(part: Any, cut: Callable[[str], str]) -> Any:
        has_error = isinstance(part, dict) and isinstance(part.get("error"), str)
        return part | {"error": cut(part["error"])} if has_error else part

    lists = {
        name: [shortened(each, cut) for each in trace[name]]
        for name, cut in (("steps", redact_error), ("spans", span_error))
        if isinstance(trace.get(name), list)
    }
    return shortened(trace, redact_error) | lists


def _with_cut(step: Any, parts: tuple[str, ...]) -> Any:
    if not isinstance(step, dict):
        return step
    return step | {name: _cut(step[name], MAX_STEP_LENGTH) for name in parts if name in step}


def _arguments(call: Call) -> Any:
    if not isinstance(call.given, dict):
        return restored(call.given)
    return {n: HIDDEN if is_secret_name(n) else restored(kept) for n, kept in call.given.items()}


def _build_trace(request: Trace) -> Draft:
    """Return a request's input, reply, usage, steps and fields."""
    call, steps, recovered = request.root, request.steps, []
    given, result = _arguments(call), restored(call.result)
    asked, fields = _split_arguments(given)
    spans = request.spans()
    if is_resumed := is_resume(given, result):
        state = result.get("messages") if isinstance(result, dict) else restored(request.held)
        asked, fields = until_question(as_messages(state)), {schema.RESUMED: True}
    elif request.is_resumed:
        fields[schema.RESUMED] = True
    if request.is_denied:
        fields[schema.PAUSE_DENIED] = True
    trace = _read_input(asked, passed=[] if is_resumed else None)
    passed, kept = trace.get("history") or [], restored(request.held)
    held = _read_input(kept, passed) if isinstance(kept, list) else {}
    trace = (recalled := _with_held_history(trace, held)) or trace
    is_recalled = bool(recalled or (is_resumed and trace.get("history")))
    said = Output("")
    if call.error:
        trace["error"] = redact_error(call.error)
    elif call.is_cut_short:
        trace |= {"output": None, schema.DAMAGED: schema.LEFT_TRACE}
    else:
        is_new_turn = schema.RESUMED not in fields and not isinstance(asked, list)
        earlier = kept if is_new_turn and request.holds_earlier and not held.get("input") else []
        returned = without_earlier(result, earlier if isinstance(earlier, list) else [])
        if request.thread_id and schema.RESUMED not in fields:
            returned = without_kept_reply(returned, lambda: spans or [])
        returned = with_late_reply(returned, lambda: spans or [])
        before = _with_prompted_history(_longer(trace, held), returned, steps)
        trace |= _read_result(_as_in_a_run(request, given, returned, trace), before)
        last_runs = {each.name: each.waits_for for each in request.calls}.values()
        pauses = [each for each in last_runs if each is not None]
        said = Output(trace["output"] or "", trace["output_tool_calls"] or [])
        if is_waiting(result, said.text, bool(pauses)) or not all(
            asks_the_user(said, each) for each in pauses
        ):
            trace.pop("error", None)  # Its state may have no reply yet.
            trace |= {
                "output": None,
                "output_tool_calls": None,
                schema.OUTLINE: None,
                schema.DAMAGED: schema.PAUSED_TRACE,
                schema.PAUSED_CALLS: _paused_calls(request, pauses, result, spans or []),
            }
        if error := _unfinished_model_error(steps, trace["output"]):
            trace |= failed(error)
    if schema.DAMAGED not in trace:
        calls, own = _calls_made(request, said.tool_calls, spans or [])
        if calls:
            trace["output_tool_calls"] = calls
            if request.redact:
                recovered = [at for at, each in enumerate(calls) if not is_among(each, own)]
            if outline := trace.get(schema.OUTLINE):  # The calls may have new places.
                turns = turns_of(outline, said.text, said.tool_calls)
                trace[schema.OUTLINE] = outline_of(turns, said.text, calls)
    spent = totals([each for each in (call, *steps) if each.kind == "model"])
    if request.dropped["model"]:
        spent = dict.fromkeys(spent)
    trace |= spent | ({} if trace.get("cost") is None else {"cost": trace["cost"]})
    trace["latency_s"] = call.seconds
    if steps:
        trace["steps"] = [_step_record(step) for step in steps]
    if spans:
        trace["spans"] = spans
    for name, value in (request.defaults or {}).items():
        if name not in call.given and name not in (*_INPUT_NAMES, "audio"):
            fields.setdefault(name, value)
    ours = {*trace}
    for name, value in (fields | request.fields).items():
        if isinstance(value, SCALARS) and not is_secret_name(name):
            name = f"case_{name}" if name in _RESERVED_NAMES or name in trace else name
            trace[name] = value
    if request.thread_id and all(trace.get(name) in (None, "") for name in SESSIONS):
        trace["thread_id"] = request.thread_name()
    return Draft(trace, [name for name in trace if name not in ours], is_recalled, recovered)


def _calls_made(
    request: Trace, listed: list[ToolCall], spans: list[Span]
) -> tuple[list[ToolCall], list[ToolCall]]:
    """Return a request's calls, and those that its reply `listed` or that were seen to run."""
    seen = [*_tool_calls(request.steps)]
    answered = calls_answered(spans, {each["name"] for each in seen})
    if request.is_resumed:
        answered = with_unlisted(_calls_sent(request.steps), answered)
    ran = with_unlisted(answered, seen)
    if lost := request.dropped["tool"]:
        ran.append({"name": cut_marker(lost, "calls"), "args": {}})
    return with_unlisted(listed, ran), [*listed, *seen]


def _paused_calls(
    request: Trace, pauses: list[list[Any]], state: Any, spans: list[Span]
) -> str | None:
    """Return the ids of the calls that a graph's interrupt names, if it has just one."""
    if len(asked := pauses[0] if pauses else []) != 1:
        return None
    asking = {step.name for step in request.steps if step.kind == "tool" and step.raised}
    waiting = calls_waiting(state, spans)
    within = [each for each in waiting if each["name"] in asking]
    return " ".join(each["id"] for each in calls_named(asked[0], within or waiting)) or None


def _with_held_history(trace: dict[str, Any], held: dict[str, Any]) -> dict[str, Any] | None:
    """Return the trace with the conversation that its graph held, if that leads to its input."""
    return held if _longer(trace, held) is held and held["input"] == trace["input"] else None


def _longer(trace: dict[str, Any], held: dict[str, Any]) -> dict[str, Any]:
    """Return what the graph held, if it ends in a question and shows more of the conversation."""
    is_longer = len(held.get("history") or ()) > len(trace.get("history") or ())
    return held if is_longer and held["input"] else trace


def _with_prompted_history(
    trace: dict[str, Any], returned: Any, steps: list[Call]
) -> dict[str, Any]:
    """Return the conversation as the first model was sent it, if nothing else shows one.

    An entrypoint or a function keeps its own, and may return it with the question in it twice.
    """
    turns = returned.get("messages") if isinstance(returned, dict) else returned
    if trace.get("history") or not isinstance(turns, list):
        return trace
    prompt = next((restored(step.given) for step in steps if step.kind == "model"), None)
    prompted = _read_input(prompt, passed=[]) if isinstance(prompt, list) else {}
    return _with_held_history(trace, prompted) or trace


def _read_input(asked: Any, passed: list[Message] | None = None) -> dict[str, Any]:
    """Start a trace from the user's message, or from a conversation.

    Of a graph's state, give what the caller `passed`. Other instructions are left to the spans.
    """
    if isinstance(asked, list) and asked:
        with suppress(InputError, IndexError):
            turns = [_without_thinking(turn) for turn in read_messages(asked)]
            if passed is not None:
                turns = split_instructions(turns, passed)[0]
            # A conversation that was passed in holds no reply, even if it ends with the assistant.
            said = "" if turns[-1]["role"] == "assistant" else None
            return split_conversation({"input": said, "output": None, "history": turns})
    return {"input": _text(asked), "output": None}


def _without_thinking(turn: Message) -> Message:
    """Drop a turn's thinking, where a redaction hook would not look for what a user said."""
    return {key: value for key, value in turn.items() if key not in ("reasoning", "replay")}


def _split_arguments(given: Any) -> tuple[Any, dict[str, Any]]:
    """Return the user's message or conversation, and the other arguments."""
    if not isinstance(given, dict) or not given:
        return given or None, {}
    name = next((name for name in _INPUT_NAMES if name in given), None)
    if name is None:
        name = _first_input(given)
    asked, others = given[name], {k: v for k, v in given.items() if k != name}
    asked = with_lone_pair(asked) if name == "messages" else asked
    if (
        isinstance(asked, dict) and asked.keys() & _INPUT_NAMES
    ):  # A request, with the message inside.
        asked, inner = _split_arguments(asked)
        others = inner | others
    if isinstance(asked, str) and isinstance(earlier := others.get("history"), list) and earlier:
        asked = [*earlier, {"role": "user", "content": asked}]
    return asked, {k: v for k, v in others.items() if not _is_placeholder(v)}


def _first_input(given: dict[str, Any]) -> str:
    """Return the name of the first argument that is data and no id. For audio, its transcript's."""
    recorded = [n for n, v in given.items() if v in _AUDIO_PLACEHOLDERS or not _is_placeholder(v)]
    not_ids = [name for name in recorded if not _ID_NAME.search(name)]
    name = (not_ids or recorded or [*given])[0]
    if given[name] in _AUDIO_PLACEHOLDERS:
        return next(filter(_TRANSCRIPT_NAME.search, recorded), name)
    return name


def _is_placeholder(value: Any) -> bool:
    """Whether this stands for a value that was not recorded, as "<Client>" does."""
    return isinstance(value, str) and (
        value == HIDDEN or (value[:1] + value[-1:] == "<>" and value[1:-1].isidentifier())
    )


def _as_in_a_run(request: Trace, given: Any, result: Any, trace: dict[str, Any]) -> Any:
    """Return a graph's state as a run has it: with only what this request added."""
    if not isinstance(result, dict) or OUTPUT in result or is_turn(result):
        return result
    if request.has_nodes and not request.root.is_function and not result.get("messages"):
        return added_to(given, result)
    return without_echo(result, trace["input"])


def _read_result(result: Any, trace: dict[str, Any]) -> dict[str, Any]:
    """Return a trace's reply and usage, or its error, from what the function returned."""
    if result is None:
        return {"output": None, "output_tool_calls": None}
    usage: Any = None
    calls = None
    if isinstance(result, dict):
        if OUTPUT in result:
            usage, result = result[OUTPUT], Output(**result[OUTPUT])
        elif is_turn(result):
            usage = result.get("usage") or result.get("usage_metadata")
        elif isinstance(result, State):
            calls = from_data({"tool_calls": result.get("tool_calls")}, []).tool_calls
        elif "messages" not in result:
            calls = from_data({"tool_calls": result.get("tool_calls")}, []).tool_calls
            result = next((result[k] for k in ("output", "answer") if result.get(k)), result)
    asked = trace.get("history") or [{"role": "user", "content": trace["input"]}]
    try:
        said = reply_values(as_output(result, asked), {"output_tool_calls": calls or None})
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


def _unfinished_model_error(steps: list[Call], text: str | None) -> str | None:
    """Return an error if a chain passed on just the text of its model's unfinished reply."""
    last = next((step for step in reversed(steps) if step.kind == "model"), None)
    with suppress(InputError):
        response = last and text is not None and read_response(restored(last.result))
        if response and passes_on(Output(text or ""), response.text):
            return unfinished_error(response.ending, response.detail)
    return None


def _tool_calls(steps: list[Call]) -> Iterator[dict[str, Any]]:
    """Yield the calls that ran. A tool within another is left to the spans, as in a run."""
    tools = [step for step in steps if step.kind == "tool" and not _is_within_tool(step)]
    last = {step.name: step for step in tools}
    for step in tools:
        if step.is_over and step.seconds is None and last[step.name] is not step:
            continue  # It paused, and then ran again.
        result = step.error if step.result is None else _step_output(step)
        call = {"name": step.name, "args": _arguments(step), "output": result}
        yield call | failure_mark(step.error)


def _is_within_tool(call: Call) -> bool:
    return call.parent is not None and (call.parent.kind == "tool" or _is_within_tool(call.parent))


def _calls_sent(steps: list[Call]) -> list[ToolCall]:
    """Return the turn's calls as its last model was sent them, those before a pause included."""
    models = [step for step in steps if step.kind == "model" and not _is_within_tool(step)]
    with suppress(InputError):
        if models and (prompt := as_messages(restored(models[-1].given))):
            return calls_in(since_the_user(prompt))
    return []


def _step_record(step: Call) -> dict[str, Any]:
    found = {"name": step.name, "kind": step.kind, "latency_s": step.seconds}
    asked = _text(_split_arguments(_arguments(step))[0])
    found |= {"input": asked, "output": _step_output(step)}
    return found | ({"error": redact_error(step.error)} if step.error else {})


def _step_output(step: Call) -> str | None:
    result = restored(step.result)
    if step.kind == "tool":
        return _text(tool_result(result)[0])
    with suppress(InputError):
        if is_turn(result):
            result = text_of(read_messages(result)[-1]) or result
    return _text(result)


def _text(value: Any) -> str | None:
    return None if value is None else text_or_json(value)


def _cut(value: Any, limit: int) -> Any:
    """Return the value with each text in it cut to `limit` characters."""
    if isinstance(value, str):
        if len(value) <= limit:
            return value
        return redact_start(value, limit) + cut_marker(len(value) - limit)
    if isinstance(value, dict):
        if len(str(value.get("image_url") or value.get("input_audio"))) > limit:
            return {
                "type": "text",
                "text": f"(an attachment, too large to keep) {cut_marker(1, 'file')}",
            }
        return {name: _cut(each, limit) for name, each in value.items()}
    return [_cut(each, limit) for each in value] if isinstance(value, list) else value
