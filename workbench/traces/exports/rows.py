"""One request's spans as a trace: its question, its reply, its tool calls and its fields."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError
from workbench.messages import from_turns, new_turns, passes_on
from workbench.messages.endings import ending_for
from workbench.messages.tool_calls import read_arguments
from workbench.records import Message, Output, Span, ToolCall, calls_in, text_of, tool_calls_of
from workbench.tables import schema
from workbench.tables.cells import as_text
from workbench.tables.schema import DAMAGED, UNRECORDED
from workbench.traces.conversations import unfinished_error
from workbench.traces.exports import content
from workbench.traces.exports.spans import CONVERSATION, ExportedSpan, unpacked
from workbench.traces.exports.trees import UNREADABLE, Request

SPAN_ID = "span_id"
_INPUTS, _OUTPUTS = schema.names_of("input", "calls"), schema.names_of("output", "calls")
_CONVERSATIONS = schema.names_of(CONVERSATION, "sessions")
_STRUCTURED_REPLY = "final_result"
"""pydantic-ai has the model give a typed reply as a call of this tool, which never runs."""
_MAX_DEPTH = 100


class Damaged(Exception):
    """A trace can't be graded. The message says why."""


class Trace:
    """Reads one request. Raises `Damaged` if something that decides a score can't be read."""

    def __init__(self, request: Request) -> None:
        self.request, self.models = request, request.models
        self.prompts, self.replies = request.prompts, dict[ExportedSpan, list[Message]]()
        self.values: dict[ExportedSpan, tuple[Any, Any]] = {}
        self.has_tools = False
        for span in request.spans:
            self._read(span)
        self.outer = _outer_spans(request)
        self.arguments: dict[str, Any] = {}
        self.is_whole = False
        self.history = self._history()

    def _read(self, span: ExportedSpan) -> None:
        if span.damage:
            raise Damaged(f'the span "{span.name}" {span.damage}')
        given = said = None
        part = "input"
        try:
            if span.kind == "model":
                if span.input is not None:
                    given = self.prompts.get(span) or content.prompt_in(span.input)
                    self.prompts[span] = given
                part = "output"
                if span.output is not None:
                    turns = self.replies[span] = content.reply_in(span.output)
                    said = turns[0] if len(turns) == 1 else turns
            elif span.input is not None or span.output is not None:
                given, said = content.unwrapped(span.input), content.unwrapped(span.output)
                if span.kind == "tool":
                    said = content.result_of(said)
                elif span.kind == "retriever":
                    said = content.passages_in(said)
        except UNREADABLE as error:
            raise _unreadable(span, part, error) from None
        self.has_tools |= span.kind == "tool"
        self.values[span] = given, said

    def _history(self) -> list[Message] | None:
        """Return the conversation up to the question. A model's prompt may show more of it."""
        asked = next((span for span in self.outer if span.input is not None), None)
        if asked is None:
            first = next((model for model in self.models if model in self.prompts), None)
            self.is_whole = bool(first and first.is_whole)
            return first and self.prompts[first]
        try:
            history = self._asked(asked)
        except UNREADABLE as error:
            raise _unreadable(asked, "input", error) from None
        self.is_whole = asked.is_whole
        if len(history) == 1 and not asked.is_whole:
            for model in self.models:
                prompt = self.prompts.get(model)
                if prompt and prompt[-1] == history[0]:
                    self.is_whole = model.is_whole
                    return prompt
        return history

    def _asked(self, span: ExportedSpan) -> list[Message]:
        given = self.values[span][0]
        if type(given) is str and given.startswith(('{"', '[{"')):
            raise InputError("is cut short")
        turns = content.conversation_in(given) or []
        said = None if turns else given
        if isinstance(given, dict) and "role" not in given:
            texts = [*given.get("args", ()), *given.values()] if "args" in given else given.values()
            name = next((name for name in _INPUTS if isinstance(given.get(name), str)), None)
            if name:
                said = given[name]
            elif not turns:  # An argument with a name of its own is known by the model's prompt.
                prompted = [*map(content.last_question, self.prompts.values())]
                texts = [text for text in texts if isinstance(text, str)]
                lone = texts[0] if len(given) == len(texts) == 1 else given
                said = next((text for text in texts if text in prompted), lone)
            scalars = (n for n, v in given.items() if isinstance(v, str | int | float))
            if said is not given:
                self.arguments = {n: given[n] for n in scalars if given[n] is not said}
        if said is None or (turns and turns[-1]["role"] == "user" and text_of(turns[-1]) == said):
            return turns
        return [*turns, {"role": "user", "content": as_text(said)}]

    def reply(self) -> tuple[Output | None, str | None, bool]:
        """Return the reply or the error, and whether the reply lists the turns that led to it."""
        last = self.models[-1] if self.models else None
        for span in [*self.outer, *filter(None, [last])]:
            if span.error:
                return None, span.error, False
            if span.output is None:
                if span.end is None:
                    raise Damaged(f'the span "{span.name}" had not ended')
                continue
            try:
                reply, is_listed = (
                    (self._said_by(span), False) if span is last else self._returned(span)
                )
            except UNREADABLE as error:
                raise _unreadable(span, "output", error) from None
            ending, detail = reply.finish_reason, span.finish_reason
            if last in self.replies and last and not ending:
                said = self.replies[last][-1]
                detail = said.get("finish_reason") or last.finish_reason
                if ending_for(detail) != "finished" and passes_on(reply, text_of(said)):
                    ending = ending_for(detail)
            problem = unfinished_error(ending or ending_for(span.finish_reason), detail)
            return (None, problem, False) if problem else (reply, None, is_listed)
        return None, None, False

    def _said_by(self, model: ExportedSpan) -> Output:
        turns = self.replies[model]
        if len(turns) == 1 and len(turns[0]) == 2:  # Only text.
            return Output(text_of(turns[0]))
        return from_turns(turns)

    def _returned(self, span: ExportedSpan) -> tuple[Output, bool]:
        said = content.whole(self.values[span][1])
        if turns := content.turns_in(said):
            is_listed = any(turn["role"] != "assistant" for turn in turns)
            return from_turns(
                new_turns(turns, self.history or []) if is_listed else turns
            ), is_listed
        if isinstance(said, dict):
            name = next((n for n in _OUTPUTS if isinstance(said.get(n), str)), None)
            others = content.said_as_text(said)
            if name and span.input is not None:
                return Output(
                    from_turns(content.said_as_text(said[name])).text, calls_in(others)
                ), False
            if type(span.output) is str and unpacked(span.output) == said:  # As it was written.
                return Output(span.output, calls_in(others)), False
        # Broken JSON was cut by the recorder, unless a model wrote it so.
        is_broken = type(said) is str and said.startswith(('{"', '[{"'))
        if is_broken and not any(text_of(turns[-1]) == said for turns in self.replies.values()):
            raise InputError("is cut short")
        return from_turns(content.said_as_text(said)), False

    def tool_calls(self, reply: Output) -> list[ToolCall]:
        """Return every call that a model asked for, a tool ran or the reply lists, each once."""
        calls: list[ToolCall] = []
        by_id: dict[str | None, ToolCall] = {}
        models = [span for span in self.request.spans if span.kind == "model"]
        known = {call.get("id") for call in calls_in(self.history or [])}
        for model in sorted(models, key=lambda span: span.start):
            for turn in _since_the_user(self.prompts.get(model, [])):
                if (call := by_id.get(turn.get("tool_call_id"))) and turn["role"] == "tool":
                    call.setdefault("output", text_of(turn))
                for listed in turn.get("tool_calls") or ():  # The span that asked may be lost.
                    if listed["id"] not in by_id and listed["id"] not in known:
                        (call,) = tool_calls_of({"tool_calls": [listed]})
                        if not any(_is_same(call, other) for other in calls):
                            calls.append(by_id.setdefault(listed["id"], call))
            for call in calls_in(self.replies.get(model, [])):
                calls.append(call)
                by_id[call.get("id") or ""] = call
        if reply.tool_calls:
            _merge(calls, reply.tool_calls, by_name=False)
        if self.has_tools:
            tools = [span for span in self.request.spans if span.kind == "tool"]
            _merge(calls, [*map(self._ran, sorted(tools, key=lambda s: s.start))], by_name=True)
        if calls and calls[-1]["name"].startswith(_STRUCTURED_REPLY):
            return calls[:-1] if self.outer and self.outer[0].output is not None else calls
        return calls

    def _ran(self, span: ExportedSpan) -> ToolCall:
        given, said = self.values[span]
        call = {"name": span.name, "args": {} if given is None else read_arguments(given)}
        if span.call_id:
            call["id"] = span.call_id
        if said is not None:
            call["output"] = as_text(said)
        elif span.error:
            call["output"] = f"Error: {span.error}"  # Trajectory checks know a failed call by this.
        return call

    def shows_every_call(self, reply: Output, is_listed: bool) -> bool:
        if self.request.lacks_spans:
            return False
        if not self.models:
            return is_listed or self.has_tools or bool(reply.tool_calls)
        unseen = [model for model in self.models if model.output is None and not model.error]
        return is_listed or self.has_tools or not unseen

    def tree(self) -> list[Span]:
        spans = self.request.spans
        began = min([span.start for span in spans])
        places: dict[ExportedSpan | None, int] = {span: n for n, span in enumerate(spans)}
        tree: list[Span] = []
        for span, (given, said) in self.values.items():
            kind = span.kind
            is_own = kind == "model" or kind == "other"
            tokens = (span.input_tokens or 0) + (span.output_tokens or 0) if is_own else 0
            tree.append(
                {
                    "name": span.name,
                    "kind": "chain" if kind == "agent" or kind == "other" else kind,
                    "parent": places.get(span.above),
                    "start": round(span.start - began, 6),
                    "seconds": span.end and round(span.end - span.start, 6),
                    "input": given,
                    "output": said,
                    "error": span.error,
                    "tokens": tokens or None,
                    "cost": span.cost or None if is_own else None,
                }
            )
        return tree


def trace_row(request: Request) -> tuple[dict[str, Any], dict[str, Any], bool] | None:
    """Return a request's columns, its fields, and whether its history is known to be whole.

    None if nothing that was said is recorded.
    """
    row, fields = _about(request)
    try:
        trace = Trace(request)
        reply, error, is_listed = trace.reply()
        above = _ancestors(request.head or request.models[-1])
        if above and not error and (not request.head or request.head.output is None):
            error = next((s.error for s in above if s.error and s in trace.values), None)
        if error:
            row["error"] = str(error)
        elif reply is None and trace.history is None:
            return None
        elif reply is None or trace.history is None:
            raise Damaged(f"its {'reply' if trace.history else 'question'} was not recorded")
        else:
            row["output"], row["output_tool_calls"] = reply.text, trace.tool_calls(reply) or None
            if not trace.shows_every_call(reply, is_listed):
                row[UNRECORDED] = "tool_calls"
        row["history"], row["spans"] = trace.history, trace.tree()
    except (Damaged, *UNREADABLE) as damage:
        return damaged_row(request.spans, damage), fields, True
    return row, trace.arguments | fields if trace.arguments else fields, trace.is_whole


def damaged_row(spans: list[ExportedSpan], damage: Exception | str) -> dict[str, Any]:
    is_ours = isinstance(damage, Damaged | str) or type(damage) is ValueError
    reason = str(damage) if is_ours else f"it can't be read ({damage!s:.100})"
    return {"at": min(span.start for span in spans), DAMAGED: reason}


def _unreadable(span: ExportedSpan, part: str, error: Exception) -> Damaged:
    problem = error if isinstance(error, InputError) else f"can't be read ({error!r:.100})"
    return Damaged(f'the {part} of "{span.name}" {problem}')


def _about(request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a request's time, measures and fields."""
    first = request.head or request.models[0]
    last = request.models[-1] if request.models else first
    paid = [span for span in request.spans if span.kind == "model"]
    timed = [s for s in request.spans if s.kind != "chain" or s is first or s.input is not None]
    start, end = min([s.start for s in timed]), max([s.end or s.start for s in timed])
    row: dict[str, Any] = {"at": start, "latency_s": round(end - start, 6) or None}
    row["input_tokens"] = sum([s.input_tokens or 0 for s in paid]) or first.input_tokens or None
    row["output_tokens"] = sum([s.output_tokens or 0 for s in paid]) or first.output_tokens or None
    row["cost"] = sum([s.cost or 0 for s in paid]) or first.cost or None

    fields: dict[str, Any] = {}
    outer = _outer_spans(request)
    for span in reversed(_ancestors(first)):
        fields |= span.fields
    fields |= last.fields
    if outer and "tags" in last.fields:  # LangChain tags each step with its number.
        del fields["tags"]
    for span in reversed(outer):
        fields |= span.fields
    if model := first.model if request.head and first.model else last.model:
        fields["model"] = model
    if CONVERSATION not in fields:
        holders = [fields] if fields.keys() & _CONVERSATIONS else [s.fields for s in request.spans]
        if ids := [each[name] for each in holders for name in _CONVERSATIONS if each.get(name)]:
            fields[CONVERSATION] = ids[0]
    row[SPAN_ID] = first.id or None
    return row, fields


def _ancestors(span: ExportedSpan) -> list[ExportedSpan]:
    found: list[ExportedSpan] = []
    while span.above and len(found) < _MAX_DEPTH:
        found.append(span := span.above)
    return found


def _outer_spans(request: Request) -> list[ExportedSpan]:
    """Return the head, and the chains that it does nothing but call."""
    if not (head := request.head):
        return []
    outer = [head]
    while len(outer) < _MAX_DEPTH:
        inner = [span for span in request.spans if span.above is outer[-1]]
        if len(inner) != 1 or inner[0].kind not in ("chain", "agent"):
            break
        outer.append(inner[0])
    return outer


def _since_the_user(turns: list[Message]) -> list[Message]:
    place = len(turns)
    while place and turns[place - 1]["role"] != "user":
        place -= 1
    return turns[place:]


def _is_same(call: ToolCall, other: ToolCall) -> bool:
    return call["name"] == other["name"] and call["args"] == other["args"]


def _merge(calls: list[ToolCall], others: list[ToolCall], by_name: bool) -> None:
    """Give each call the result of its other record. Add the records that match no call."""
    unmatched: dict[str, list[ToolCall]] = {}
    for call in calls:
        unmatched.setdefault(call["name"], []).append(call)
    for other in others:
        alike = unmatched.get(other["name"], [])
        place = next((n for n, c in enumerate(alike) if c.get("id", 0) == other.get("id")), None)
        if place is None:
            same = (n for n, call in enumerate(alike) if call["args"] == other["args"])
            place = next(same, 0 if alike and by_name else None)
        if place is None:
            calls.append(other)
        elif "output" in other and (by_name or "output" not in alike[place]):
            alike.pop(place)["output"] = other["output"]
        else:
            del alike[place]
