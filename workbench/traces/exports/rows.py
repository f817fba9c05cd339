"""One request's spans as a trace: its question, its reply, its tool calls and its fields."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.agents.late_replies import with_late_reply, without_kept_reply
from workbench.agents.outputs import REPLY_KEYS, added_to, from_keys, replies_by_key
from workbench.agents.pauses import asks_the_user
from workbench.errors import InputError
from workbench.messages import from_text, from_turns, new_turns, passes_on
from workbench.messages.endings import ending_for
from workbench.messages.outlines import outline_of
from workbench.messages.outputs import NoReply
from workbench.messages.states import (
    as_state,
    from_state,
    runnable_calls,
    since_the_user,
)
from workbench.records import (
    Message,
    Output,
    calls_in,
    text_of,
)
from workbench.spans.totals import FIGURES, totals
from workbench.tables import schema
from workbench.tables.schema import DAMAGED, PAUSED_TRACE, UNRECORDED
from workbench.text.json_values import as_text
from workbench.traces.conversations import (
    is_waiting,
    may_hold_messages,
    unfinished_error,
)
from workbench.traces.exports import content
from workbench.traces.exports.calls import tool_calls
from workbench.traces.exports.questions import Question
from workbench.traces.exports.readings import (
    MAX_DEPTH,
    Damaged,
    ancestors,
    is_interrupt,
    questions_of,
    rounded,
    unreadable,
    without_traceback,
)
from workbench.traces.exports.spans import CONVERSATION, ExportedSpan, unpacked
from workbench.traces.exports.trees import UNREADABLE, Request

SPAN_ID = "span_id"
OWN_INSTRUCTIONS = "recorded_instructions"
"""The application's own system prompt. No agent is likely to ask for this name by chance."""
_OUTPUTS = (*REPLY_KEYS, *schema.names_of("output", "calls"))
_CONVERSATIONS = schema.names_of(CONVERSATION, "sessions")


class Waiting(Exception):
    """A trace paused before it replied. What it did until then is known."""


class Trace(Question):
    """Reads a request's reply. Raises `Damaged` if what decides a score can't be read."""

    def reply(self) -> tuple[Output | None, str | None, bool]:
        """Return the reply or the error, and whether the reply lists the turns that led to it."""
        last = self.models[-1] if self.models else None
        for span in [*self.outer, *filter(None, [last])]:
            if is_interrupt(span):
                raise Waiting
            if span.error:
                return None, span.error, False
            if self.values[span][1] is None:
                if span.end is None:
                    raise Damaged(f'the span "{span.name}" had not ended')
                continue
            was_stopped = bool(self._interrupted()) or self._stopped_before_a_tool()
            try:
                reply, is_listed = (
                    (self._said_by(span), False) if span is last else self._returned(span)
                )
            except UNREADABLE as error:
                if was_stopped:  # Its state may have no reply yet.
                    raise Waiting from None
                if isinstance(error, NoReply) and self._ran_to_its_end(span):
                    return None, f"What the agent returned {error}.", False
                raise unreadable(span, "output", error) from None
            if is_waiting(self.values[span][1], reply.text, was_stopped) or (
                was_stopped and not self._asks_the_user(span, reply)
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
        if (self.has_tools or self.history) and self._interrupted():
            raise Waiting
        return None, None, False

    def _ran_to_its_end(self, span: ExportedSpan) -> bool:
        """A graph that keeps a thread and called no model may have stopped at a breakpoint."""
        return not self.request.lacks_spans and bool(self.models or "thread_id" not in span.fields)

    def _interrupted(self) -> list[ExportedSpan]:
        """Return the nodes that were interrupted, where none of that name began afterwards."""
        spans = self.request.spans
        return [
            each
            for each in spans
            if each.error and is_interrupt(each)
            if not any(s.name == each.name and s.start > each.start and not s.error for s in spans)
        ]

    def _asks_the_user(self, span: ExportedSpan, reply: Output) -> bool:
        """Whether a function's reply puts the question of a graph that paused to the user.

        A model's draft is not put to anyone while it is only in that model's span or in a state.
        """
        is_draft = any(text_of(turns[-1]) == reply.text for turns in self.replies.values())
        if is_draft and not isinstance(self.values[span][1], str):
            return False
        return asks_the_user(reply, [q for each in self._interrupted() for q in questions_of(each)])

    def _stopped_before_a_tool(self) -> bool:
        """Whether the last graph to keep a thread ended on a call that it did not run.

        That is the only sign of a breakpoint in what other tools record.
        """
        graphs = self.graph_states()
        turns = graphs and content.turns_in(graphs[-1])
        return bool(turns and runnable_calls(turns))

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
        if "thread_id" in span.fields and schema.RESUMED not in self.arguments:
            said = without_kept_reply(said, self.tree)
        said = with_late_reply(self.this_turn(said), self.tree)
        if turns := content.turns_in(said):
            if all(turn["role"] == "assistant" for turn in turns):
                return from_turns(turns), False
            turns = new_turns(turns, self._before(span, turns))
            if isinstance(state := as_state(said), dict):
                if replies_by_key(state, turns):
                    return self._from_keys(span, state), False
                return from_state(turns, state.get("structured_response")), True
            return from_turns(turns), True
        last = self.replies.get(self.models[-1]) if self.models else None
        spoken = text_of(last[-1]) if last else None
        if isinstance(said, list) and spoken == "".join(map(as_text, said)):  # It was streamed.
            return Output(spoken or ""), False
        if isinstance(said, dict) and self._is_state(span, said):
            return self._from_keys(span, said), False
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

    def _is_state(self, span: ExportedSpan, said: dict[str, Any]) -> bool:
        """Whether a dict is a graph's or a chain's state, which as a rule repeats the question."""
        question = content.last_question(self.history or [])
        given = self.values[span][0]
        is_echoed = isinstance(given, dict) and any(
            value == question == said.get(name) for name, value in given.items()
        )
        return span.name == "LangGraph" or is_echoed

    def _from_keys(self, span: ExportedSpan, state: dict[str, Any]) -> Output:
        added = added_to(self.values[span][0], {k: v for k, v in state.items() if k != "messages"})
        reply = from_turns([]) if "messages" in state and not added else from_keys(added)
        return Output(reply.text, reply.tool_calls or calls_in(content.said_as_text(added)))

    def turns_sent(self, reply: Output) -> list[Message]:
        """Return an agent's turns as its model was last sent them, and then its reply.

        A function that returns only text has said nothing else, as in a run.
        """
        if not self.outer or any(span.kind == "agent" for span in self.outer):
            for model in reversed(self.models):
                sent = [] if model in self.inner else since_the_user(self.prompts.get(model, []))
                if any("tool_calls" in turn for turn in sent):
                    return [*sent, *reply.turns()]
        return []

    def shows_every_call(self, reply: Output, is_listed: bool) -> bool:
        if self.request.lacks_spans:
            return False
        if not self.models:
            return is_listed or self.has_tools or bool(reply.tool_calls)
        unseen = [model for model in self.models if model.output is None and not model.error]
        return is_listed or self.has_tools or not unseen


def trace_row(request: Request) -> tuple[dict[str, Any], dict[str, Any], bool] | None:
    """Return a request's columns, its fields, and whether its history is known to be whole.

    None if nothing that was said is recorded.
    """
    outer = _outer_spans(request)
    measures, fields = _about(request, outer)
    row = dict(measures)
    try:
        trace = Trace(request, outer)
        row |= _conversation(trace)
        try:
            reply, error, is_listed = trace.reply()
        except Waiting:
            row |= {DAMAGED: PAUSED_TRACE, "spans": trace.tree()}
            if request.lacks_spans:
                row[UNRECORDED] = "tool_calls"
            return row, trace.arguments | fields, trace.is_whole
        above = ancestors(request.head or request.models[-1])
        if above and not error and (not request.head or request.head.output is None):
            error = next((s.error for s in above if s.error and s in trace.values), None)
        if error:
            row["error"] = without_traceback(str(error))
            row["output_tool_calls"] = tool_calls(trace, Output(""), is_listed=False) or None
        elif reply is None and trace.history is None:
            return None
        elif reply is None or trace.history is None:
            raise Damaged(f"its {'reply' if trace.history else 'question'} was not recorded")
        else:
            calls = tool_calls(trace, reply, is_listed)
            row["output"], row["output_tool_calls"] = reply.text, calls or None
            turns = reply.messages or (trace.turns_sent(reply) if calls and not is_listed else [])
            if turns and (outline := outline_of(turns, reply.text, calls)):
                row[schema.OUTLINE] = outline
            if not trace.shows_every_call(reply, is_listed):
                row[UNRECORDED] = "tool_calls"
        row["spans"] = trace.tree()
    except (Damaged, *UNREADABLE) as damage:
        asked, arguments, is_whole = _question_of(request, outer)
        return measures | asked | damaged_row(request.spans, damage), arguments | fields, is_whole
    return row, trace.arguments | fields if trace.arguments else fields, trace.is_whole


def _question_of(
    request: Request, outer: list[ExportedSpan]
) -> tuple[dict[str, Any], dict[str, Any], bool]:
    """Return what a damaged request was asked, as `trace_row` does, from the spans that tell."""
    sound = [s for s in request.spans if not s.damage and s.kind != "model"]
    without_models = replace(request, spans=sound, models=[])
    for each in [request, without_models] if outer and {*outer} <= {*sound} else [request]:
        with suppress(Damaged, *UNREADABLE):
            question = Question(each, outer)
            return _conversation(question), question.arguments, question.is_whole
    return {}, {}, True


def _conversation(trace: Question) -> dict[str, Any]:
    """Return what the application was sent and, apart, the instructions that it added."""
    history, own = trace.without_instructions()
    return {"history": history} | (
        {OWN_INSTRUCTIONS: "\n\n".join(map(text_of, own))} if own else {}
    )


def damaged_row(spans: list[ExportedSpan], damage: Exception | str) -> dict[str, Any]:
    is_ours = isinstance(damage, Damaged | str) or type(damage) is ValueError
    reason = str(damage) if is_ours else f"it can't be read ({damage!s:.100})"
    return {"at": min(span.start for span in spans), DAMAGED: reason, UNRECORDED: "tool_calls"}


def _about(request: Request, outer: list[ExportedSpan]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a request's time, measures and fields."""
    first = request.head or request.models[0]
    last = request.models[-1] if request.models else first
    start, end, models = first.start, first.end or first.start, []
    for span in request.spans:
        if span.kind == "chain" and span.input is None:  # A web server's, say.
            continue
        if span.start < start:
            start = span.start
        if span.end and span.end > end:
            end = span.end
        if span.kind == "model":
            models.append(span)
            # Tools write a zero for what they don't know, and leave out a count that is zero.
            used, made = span.input_tokens or 0, span.output_tokens or 0
            span.input_tokens, span.output_tokens = (used, made) if used or made else (None, None)
            span.cost = span.cost or None
    spent = totals(models)
    row = {
        "at": start,
        "latency_s": rounded(end - start) or None,
        **{name: spent.get(name, getattr(first, name)) or None for name in FIGURES},
        SPAN_ID: first.id or None,
    }

    fields: dict[str, Any] = {}
    for span in reversed(ancestors(first)):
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


def _outer_spans(request: Request) -> list[ExportedSpan]:
    """Return the head, and the chains that it does nothing but call."""
    if not (head := request.head):
        return []
    outer = [head]
    while len(outer) < MAX_DEPTH:
        inner = [span for span in request.spans if span.above is outer[-1]]
        if len(inner) != 1 or inner[0].kind not in ("chain", "agent"):
            break
        outer.append(inner[0])
    return outer
