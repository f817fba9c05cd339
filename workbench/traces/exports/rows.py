"""One request's spans as a trace: its question, its reply, its tool calls and its fields."""

from __future__ import annotations

from collections.abc import Set
from contextlib import suppress
from operator import attrgetter, itemgetter
from typing import Any

from workbench.errors import InputError
from workbench.messages import from_text, from_turns, new_turns, passes_on
from workbench.messages.endings import ending_for
from workbench.messages.states import as_state, from_state, open_calls, since_the_user
from workbench.messages.tool_calls import read_arguments
from workbench.messages.tool_results import tool_result
from workbench.records import (
    Message,
    Output,
    Span,
    ToolCall,
    calls_in,
    failure_mark,
    result_in,
    text_of,
    tool_calls_of,
)
from workbench.spans.trees import without_retries
from workbench.tables import schema
from workbench.tables.schema import DAMAGED, PAUSED_TRACE, RESUMED, UNRECORDED
from workbench.text.json_values import as_text
from workbench.traces.conversations import (
    is_resume,
    is_waiting,
    may_hold_messages,
    unfinished_error,
    until_question,
)
from workbench.traces.exports import content
from workbench.traces.exports.spans import CONVERSATION, ExportedSpan, is_pause, unpacked
from workbench.traces.exports.trees import UNREADABLE, Request

SPAN_ID = "span_id"
_INPUTS, _OUTPUTS = schema.names_of("input", "calls"), schema.names_of("output", "calls")
_CONVERSATIONS = schema.names_of(CONVERSATION, "sessions")
_STRUCTURED_REPLY = "final_result"
"""pydantic-ai has the model give a typed reply as a call of this tool, which never runs."""
_HANDOFFS = ("ParentCommand", "langgraph.errors.ParentCommand", "Command(")
"""A subgraph hands over to its parent by raising, which is no failure."""
_TRACEBACK = "Traceback (most recent call last)"
_MAX_DEPTH = 100


class Damaged(Exception):
    """A trace can't be graded. The message says why."""


class Waiting(Exception):
    """A trace paused before it replied. What it did until then is known."""


class Trace:
    """Reads one request. Raises `Damaged` if something that decides a score can't be read."""

    def __init__(self, request: Request, outer: list[ExportedSpan]) -> None:
        self.request, self.models = request, request.models
        self.prompts: dict[ExportedSpan, list[Message]] = {}
        self.replies: dict[ExportedSpan, list[Message]] = {}
        self.values: dict[ExportedSpan, tuple[Any, Any]] = {}
        self.has_tools = False
        for span in request.spans:
            self._read(span)
        self.outer = outer
        self.asked = next((span for span in outer if span.input is not None), None)
        self.inner = _within_tools(request) if self.has_tools else set()
        self.arguments: dict[str, Any] = {}
        self.is_whole = False
        self.history = self._history()

    def _read(self, span: ExportedSpan) -> None:
        if span.damage:
            raise Damaged(f'the span "{span.name}" {span.damage}')
        if span.error:  # LangChain's tracers put nothing between an error and its traceback.
            text = str(span.error).replace(f"){_TRACEBACK}", f")\n{_TRACEBACK}", 1).strip()
            span.error = None if text.startswith(_HANDOFFS) else text or "error"
        given = said = None
        part = "input"
        try:
            if span.kind == "model":
                if span.input is not None:
                    given = self.prompts[span] = self.request.prompts[span]
                part = "output"
                if span.output is not None:
                    turns = self.replies[span] = content.reply_in(span.output)
                    said = turns[0] if len(turns) == 1 else turns
            elif span.input is not None or span.output is not None:
                given, said = content.unwrapped(span.input), content.unwrapped(span.output)
                if span.kind == "tool":
                    said, has_failed = tool_result(said)
                    if has_failed and not span.error:
                        span.error = as_text(said) or "error"
                elif span.kind == "retriever":
                    said = content.passages_in(said)
        except UNREADABLE as error:
            raise _unreadable(span, part, error) from None
        self.has_tools |= span.kind == "tool"
        self.values[span] = given, said

    def _history(self) -> list[Message] | None:
        """Return the conversation up to the question. A model's prompt may show more of it."""
        if (asked := self.asked) is None:
            return self._prompted()
        try:
            # Langfuse records no input for a graph that is given None.
            unasked = [s for s in self.outer[: self.outer.index(asked)] if "thread_id" in s.fields]
            if any(is_resume(*self.values[span]) for span in (*unasked, asked)):
                self.arguments, self.is_whole = {RESUMED: True}, True
                prompts = (p for model, p in self.prompts.items() if model not in self.inner)
                known = [content.turns_in(self.values[asked][1]), *prompts]
                return next(filter(None, map(until_question, known)), None)
            history = self._asked(asked)
        except UNREADABLE as error:
            raise _unreadable(asked, "input", error) from None
        self.is_whole = asked.is_whole
        if self.prompts and not any(turn.get("content") for turn in history):  # It was streamed.
            return next(iter(self.prompts.values()))
        if len(history) == 1 and not asked.is_whole:
            for model in self.models:
                prompt = self.prompts.get(model)
                if prompt and prompt[-1] == history[0]:
                    self.is_whole = model.is_whole
                    return prompt
            if len(held := self._held()) > 1 and text_of(held[-1]) == text_of(history[0]):
                self.is_whole = True
                return [*held[:-1], *history]
        return history

    def _held(self) -> list[Message]:
        """Return the conversation that a graph began with, to which a checkpointer may have added.

        A node may reword it or trim it, so it is the longest that one was given before any call.
        """
        held: list[Message] = []
        for span in sorted(self.request.spans, key=attrgetter("start")):
            if span.kind == "model" or span.kind == "tool":
                break
            state = self.values[span][0]
            messages = state.get("messages") if type(state) is dict else None
            if span is not self.asked and type(messages) is list and len(messages) > len(held):
                with suppress(*UNREADABLE):
                    turns = content.conversation_in(messages)
                    held = turns if turns and turns[-1]["role"] == "user" else held
        return held

    def _before(self, span: ExportedSpan, turns: list[Message]) -> list[Message]:
        """Return what had been said before the request, which the `turns` of its state repeat."""
        history = self.history or []
        if self.arguments.get(RESUMED):
            return history
        held = self._held()
        questions = [text_of(turn) for turn in turns if turn["role"] == "user"]
        is_lone = not held and len(history) == 1 and "thread_id" in span.fields
        if is_lone and len(questions) > 1 and text_of(history[0]) not in questions:
            raise InputError("lacks the question, so its own turns can't be told from earlier ones")
        return max(history, held, key=_length)

    def _first_model(self) -> ExportedSpan | None:
        return next((m for m in self.models if m in self.prompts and m not in self.inner), None)

    def _prompted(self) -> list[Message] | None:
        """Return the first prompt, or only up to the question if an agent resumed a turn."""
        if (first := self._first_model()) is None:
            return None
        prompt, self.is_whole = self.prompts[first], first.is_whole
        is_agent = self.request.head or self.has_tools
        if is_agent and calls_in(since_the_user(prompt)) and (asked := until_question(prompt)):
            self.arguments = {RESUMED: True}
            return asked
        return prompt

    def _asked(self, span: ExportedSpan) -> list[Message]:
        given = self.values[span][0]
        if type(given) is str and given.startswith(('{"', '[{"')):
            raise InputError("is cut short")
        if type(given) is str:
            return [{"role": "user", "content": given}]
        turns = content.conversation_in(given) or []
        said = None if turns else given
        if isinstance(given, dict) and not (turns and ("role" in given or "lc" in given)):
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
            if _is_interrupt(span):
                raise Waiting
            if span.error:
                return None, span.error, False
            if self.values[span][1] is None:
                if span.end is None:
                    raise Damaged(f'the span "{span.name}" had not ended')
                continue
            was_stopped = self._was_interrupted() or self._stopped_before_a_tool()
            try:
                reply, is_listed = (
                    (self._said_by(span), False) if span is last else self._returned(span)
                )
            except UNREADABLE as error:
                if was_stopped:  # Its state may have no reply yet.
                    raise Waiting from None
                raise _unreadable(span, "output", error) from None
            drafts = (text_of(turns[-1]) for turns in self.replies.values())
            if is_waiting(self.values[span][1], reply.text, was_stopped) or (
                was_stopped and reply.text in drafts
            ):
                raise Waiting
            ending, detail = reply.finish_reason, span.finish_reason
            if last in self.replies and last and not ending:
                said = self.replies[last][-1]
                detail = said.get("finish_reason") or last.finish_reason
                if ending_for(detail) != "finished" and passes_on(reply, text_of(said)):
                    ending = ending_for(detail)
            ending = ending or ending_for(span.finish_reason)
            problem = ending != "finished" and unfinished_error(ending, detail)
            return (None, problem, False) if problem else (reply, None, is_listed)
        if (self.has_tools or self.history) and self._was_interrupted():
            raise Waiting
        return None, None, False

    def _was_interrupted(self) -> bool:
        """Whether a node was interrupted, and none of its name began after that."""
        spans = self.request.spans
        return any(
            not any(s.name == each.name and s.start > each.start and not s.error for s in spans)
            for each in spans
            if each.error and _is_interrupt(each)
        )

    def _stopped_before_a_tool(self) -> bool:
        """Whether the last graph to keep a thread ended on a call that it did not run.

        That is the only sign of a breakpoint in what other tools record.
        """
        graphs = [
            (span.end or span.start, said)
            for span, (_, said) in self.values.items()
            if isinstance(said, dict) and "messages" in said and "thread_id" in span.fields
            if span.above is None or span in self.outer or "thread_id" not in span.above.fields
        ]
        turns = graphs and content.turns_in(max(graphs, key=itemgetter(0))[1])
        return bool(turns and open_calls(turns))

    def _said_by(self, model: ExportedSpan) -> Output:
        turns = self.replies[model]
        if len(turns) == 1 and len(turns[0]) == 2:  # Only text.
            return Output(text_of(turns[0]))
        return from_turns(turns)

    def _returned(self, span: ExportedSpan) -> tuple[Output, bool]:
        said = self.values[span][1]
        if type(said) is str and not may_hold_messages(said):
            return Output(said), False
        said = content.whole(said)
        if is_waiting(said, None, False):
            raise Waiting
        if turns := content.turns_in(said):
            if all(turn["role"] == "assistant" for turn in turns):
                return from_turns(turns), False
            turns = new_turns(turns, self._before(span, turns))
            if isinstance(state := as_state(said), dict):
                return from_state(turns, state.get("structured_response")), True
            return from_turns(turns), True
        last = self.replies.get(self.models[-1]) if self.models else None
        spoken = text_of(last[-1]) if last else None
        if isinstance(said, list) and spoken == "".join(map(as_text, said)):  # It was streamed.
            return Output(spoken or ""), False
        if isinstance(said, dict):
            names = [
                *_OUTPUTS,
                *(name for name, value in said.items() if value and value == spoken),
            ]
            name = next((name for name in names if isinstance(said.get(name), str)), None)
            calls = calls_in(content.said_as_text(said))
            if name and span.input is not None:
                return Output(from_text(said[name]).text, calls), False
            if type(span.output) is str and unpacked(span.output) == said:  # As it was written.
                return Output(span.output, calls), False
        # Broken JSON was cut by the recorder, unless a model wrote it so.
        is_broken = type(said) is str and said.startswith(('{"', '[{"'))
        if is_broken and not any(text_of(turns[-1]) == said for turns in self.replies.values()):
            raise InputError("is cut short")
        return from_turns(content.said_as_text(said)), False

    def tool_calls(self, reply: Output) -> list[ToolCall]:
        """Return every call that a model asked for, a tool ran or the reply lists, each once.

        A tool within another is left to the spans, as in a run.
        """
        calls: list[ToolCall] = []
        by_id: dict[str | None, ToolCall] = {}
        past = (turn["tool_calls"] for turn in self.history or () if turn.get("tool_calls"))
        known = {listed["id"] for each in past for listed in each}
        in_order = sorted(self.request.spans, key=attrgetter("start"))
        inner_tools = {span.name for span in self.inner if span.kind == "tool"}
        for model in in_order:
            if model.kind != "model":
                continue
            sent = since_the_user(self.prompts.get(model, []))
            for turn in sent:
                call = by_id.get(turn.get("tool_call_id") or "-")
                if call and "output" not in call:
                    call.update(result_in(turn))
                for listed in turn.get("tool_calls") or ():  # The span that asked may be lost.
                    if listed["id"] not in by_id and listed["id"] not in known:
                        (call,) = tool_calls_of({"tool_calls": [listed]})
                        ids = {each["id"] for t in sent for each in t.get("tool_calls") or ()}
                        # It may be known by another id, but not by one that this prompt has too.
                        if not any(_is_same(call, c) and c.get("id") not in ids for c in calls):
                            by_id[listed["id"]] = call
                            if not (model in self.inner and call["name"] in inner_tools):
                                calls.append(call)
            turns = self.replies.get(model)
            if turns and (len(turns) > 1 or "tool_calls" in turns[0]):
                for call in calls_in(turns):
                    by_id[call.get("id") or ""] = call
                    if not (model in self.inner and call["name"] in inner_tools):
                        calls.append(call)
        if reply.tool_calls and self.arguments.get(RESUMED):  # It lists the earliest ones too.
            seen, calls = calls, [dict(call) for call in reply.tool_calls]
            _merge(calls, seen, by_name=False)
        elif reply.tool_calls:
            _merge(calls, reply.tool_calls, by_name=False)
        if self.has_tools:
            tools = [s for s in in_order if s.kind == "tool" and s not in self.inner]
            # One that paused, and then ran again, is one call.
            last = {span.name: span for span in tools}
            ran = [self._ran(s) for s in tools if not _is_interrupt(s) or last[s.name] is s]
            skip = self._answered_before()
            ran = without_retries([call for call in calls if call.get("id") not in skip], ran)
            _merge(calls, ran, by_name=True, skip=skip)
        if calls and calls[-1]["args"] == reply.data and not _is_listed(calls[-1], reply):
            return calls[:-1]  # The model gave its structured reply as this call.
        if calls and calls[-1]["name"].startswith(_STRUCTURED_REPLY):
            return calls[:-1] if self.outer and self.outer[0].output is not None else calls
        return calls

    def _answered_before(self) -> set[str]:
        """Return the ids of the calls that were done with before a resumed trace began."""
        if not (self.arguments.get(RESUMED) and (first := self._first_model())):
            return set()
        asking = [turn for turn in since_the_user(self.prompts[first]) if turn.get("tool_calls")]
        return {call["id"] for turn in asking[:-1] for call in turn["tool_calls"]}

    def _ran(self, span: ExportedSpan) -> ToolCall:
        given, said = self.values[span]
        call = {"name": span.name, "args": {} if given is None else read_arguments(given)}
        if span.call_id:
            call["id"] = span.call_id
        if said is not None:
            call["output"] = as_text(said)
        elif span.error and not _is_interrupt(span):
            call["output"] = f"Error: {span.error}"
        return call | failure_mark(span.error and not _is_interrupt(span))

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
            is_paused = _is_interrupt(span)  # It has neither ended nor failed.
            tree.append(
                {
                    "name": span.name,
                    "kind": "chain" if kind == "agent" or kind == "other" else kind,
                    "parent": places.get(span.above),
                    "start": _rounded(span.start - began),
                    "seconds": None if is_paused else span.end and _rounded(span.end - span.start),
                    "input": given,
                    "output": said,
                    "error": None if is_paused else span.error,
                    "tokens": tokens or None,
                    "cost": span.cost or None if is_own else None,
                }
            )
        return tree


def trace_row(request: Request) -> tuple[dict[str, Any], dict[str, Any], bool] | None:
    """Return a request's columns, its fields, and whether its history is known to be whole.

    None if nothing that was said is recorded.
    """
    outer = _outer_spans(request)
    measures, fields = _about(request, outer)
    row = dict(measures)
    try:
        trace = Trace(request, outer)
        try:
            reply, error, is_listed = trace.reply()
        except Waiting:
            row |= {DAMAGED: PAUSED_TRACE, "history": trace.history, "spans": trace.tree()}
            if request.lacks_spans:
                row[UNRECORDED] = "tool_calls"
            return row, trace.arguments | fields, trace.is_whole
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
        return measures | damaged_row(request.spans, damage), fields, True
    return row, trace.arguments | fields if trace.arguments else fields, trace.is_whole


def damaged_row(spans: list[ExportedSpan], damage: Exception | str) -> dict[str, Any]:
    is_ours = isinstance(damage, Damaged | str) or type(damage) is ValueError
    reason = str(damage) if is_ours else f"it can't be read ({damage!s:.100})"
    return {"at": min(span.start for span in spans), DAMAGED: reason, UNRECORDED: "tool_calls"}


def _length(turns: list[Message]) -> int:
    """Count the turns without the instructions, which a prompt has and a state lacks."""
    return sum(turn["role"] not in ("system", "developer") for turn in turns)


def _is_interrupt(span: ExportedSpan) -> bool:
    return is_pause(span.error)


def _unreadable(span: ExportedSpan, part: str, error: Exception) -> Damaged:
    problem = error if isinstance(error, InputError) else f"can't be read ({error!r:.100})"
    return Damaged(f'the {part} of "{span.name}" {problem}')


def _about(request: Request, outer: list[ExportedSpan]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a request's time, measures and fields."""
    first = request.head or request.models[0]
    last = request.models[-1] if request.models else first
    start, end, used, made, cost = first.start, first.end or first.start, 0, 0, 0.0
    for span in request.spans:
        if span.kind == "chain" and span.input is None:  # A web server's, say.
            continue
        if span.start < start:
            start = span.start
        if span.end and span.end > end:
            end = span.end
        if span.kind == "model":
            used += span.input_tokens or 0
            made += span.output_tokens or 0
            cost += span.cost or 0
    row = {
        "at": start,
        "latency_s": _rounded(end - start) or None,
        "input_tokens": used or first.input_tokens or None,
        "output_tokens": made or first.output_tokens or None,
        "cost": cost or first.cost or None,
        SPAN_ID: first.id or None,
    }

    fields: dict[str, Any] = {}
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
    return row, fields


def _rounded(seconds: float) -> float:
    return (seconds * 1e6 + 0.5) // 1 / 1e6  # Far quicker than `round`.


def _ancestors(span: ExportedSpan) -> list[ExportedSpan]:
    found: list[ExportedSpan] = []
    while span.above and len(found) < _MAX_DEPTH:
        found.append(span := span.above)
    return found


def _within_tools(request: Request) -> set[ExportedSpan]:
    """Return the spans that work for one of the request's tools, such as a sub-agent's."""
    around = _ancestors(request.head or request.models[-1])
    inner: set[ExportedSpan] = set()
    for span in request.spans:
        if (at := span.above) and (at in inner or (at.kind == "tool" and at not in around)):
            inner.add(span)
    return inner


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


def _is_same(call: ToolCall, other: ToolCall) -> bool:
    return call["name"] == other["name"] and call["args"] == other["args"]


def _is_listed(call: ToolCall, reply: Output) -> bool:
    return any(_is_same(call, each) for each in reply.tool_calls)


def _merge(
    calls: list[ToolCall], others: list[ToolCall], by_name: bool, skip: Set[str] = frozenset()
) -> None:
    """Give each call the result of its other record. Add the records that match no call."""
    unmatched: dict[str, list[ToolCall]] = {}
    for call in calls:
        if call.get("id") not in skip:
            unmatched.setdefault(call["name"], []).append(call)
    for other in others:
        alike = unmatched.get(other["name"], [])
        place = next((n for n, c in enumerate(alike) if c.get("id", 0) == other.get("id")), None)
        if place is None:
            same = (n for n, call in enumerate(alike) if call["args"] == other["args"])
            place = next(same, 0 if alike and by_name else None)
        if place is None:
            calls.append(other)
            continue
        call = alike.pop(place)
        if "output" in other:
            call.setdefault("output", other["output"])
        call |= failure_mark(other.get("failed"))
