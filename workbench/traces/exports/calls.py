"""A request's tool calls, from its models, its tools and its reply."""

from __future__ import annotations

from collections.abc import Set
from operator import attrgetter
from typing import Any

from workbench.messages.states import from_state, since_the_user
from workbench.messages.tool_calls import read_arguments
from workbench.records import (
    Output,
    ToolCall,
    calls_in,
    failure_mark,
    result_in,
    tool_calls_of,
)
from workbench.spans.trees import without_retries
from workbench.tables.schema import RESUMED
from workbench.text.json_values import as_text
from workbench.traces.exports import content
from workbench.traces.exports.questions import Question
from workbench.traces.exports.readings import is_interrupt
from workbench.traces.exports.spans import ExportedSpan


def tool_calls(trace: Question, reply: Output, is_listed: bool) -> list[ToolCall]:
    """Return every call that a model asked for, a tool ran or the reply lists, each once.

    As in a run, a tool within another is left to the spans, and a structured answer is no call.
    """
    calls: list[ToolCall] = []
    by_id: dict[str | None, ToolCall] = {}
    past = (turn["tool_calls"] for turn in trace.history or () if turn.get("tool_calls"))
    known = {listed["id"] for each in past for listed in each}
    in_order = sorted(trace.request.spans, key=attrgetter("start"))
    inner_tools = {span.name for span in trace.inner if span.kind == "tool"}
    for model in in_order:
        if model.kind != "model":
            continue
        sent = since_the_user(trace.prompts.get(model, []))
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
                        # One that ran before a pause has its span in the trace that paused.
                        has_span = call["name"] in inner_tools or trace.arguments.get(RESUMED)
                        if not (model in trace.inner and has_span):
                            calls.append(call)
        turns = trace.replies.get(model)
        if turns and (len(turns) > 1 or "tool_calls" in turns[0]):
            for call in calls_in(turns):
                by_id[call.get("id") or ""] = call
                if not (model in trace.inner and call["name"] in inner_tools):
                    calls.append(call)
    whole_turn = trace.arguments.get(RESUMED) and (reply.tool_calls or _calls_in_state(trace))
    if whole_turn:  # It lists the earliest ones too.
        seen, calls = calls, [dict(call) for call in whole_turn]
        _merge(calls, seen, by_name=False)
    elif reply.tool_calls:
        _merge(calls, reply.tool_calls, by_name=False)
    if trace.has_tools:
        tools = [s for s in in_order if s.kind == "tool" and s not in trace.inner]
        # One that paused, and then ran again, is one call.
        last = {span.name: span for span in tools}
        ran = [_ran(trace, s) for s in tools if not is_interrupt(s) or last[s.name] is s]
        skip = _answered_before(trace)
        ran = without_retries([call for call in calls if call.get("id") not in skip], ran)
        _merge(calls, ran, by_name=True, skip=skip)
    if calls:
        _mark_failures(trace, calls)
    if all("output" in call for call in calls):
        return calls
    made = {call["name"] for call in reply.tool_calls}
    made |= {span.name for span in in_order if span.kind == "tool"}
    return [
        call
        for call in calls
        if "output" in call or call["name"] in made or not _is_an_answer(call, trace, is_listed)
    ]


def _calls_in_state(trace: Question) -> list[ToolCall]:
    """Return the turn's calls from the fullest state, which a function or a node may not return."""
    calls: list[ToolCall] = []
    for span, (_, state) in trace.values.items():
        if span.kind not in ("chain", "agent") or span in trace.inner or type(state) is not dict:
            continue
        turns = since_the_user(content.turns_in(state) or []) if "messages" in state else []
        if len(calls_in(turns)) > len(calls):
            calls = from_state(turns, state.get("structured_response")).tool_calls
    return calls


def _mark_failures(trace: Question, calls: list[ToolCall]) -> None:
    """Mark the calls whose results are failures in any chain's messages.

    A call that was rejected has no span, and tracers leave a result's status out of a prompt.
    """
    for span, values in trace.values.items():
        if span.kind != "chain" and span.kind != "agent":
            continue
        for raw, value in zip((span.input, span.output), values, strict=True):
            if not (b"error" in raw if type(raw) is bytes else "error" in str(raw)):
                continue  # Most are passed over unread.
            for turn in content.failures_in(value):
                result = result_in(turn)
                for call in calls:  # An id may be used again, so the result must match too.
                    is_its = call.get("id") == turn.get("tool_call_id")
                    if is_its and call.get("output") in (None, result["output"]):
                        call.update(result)


def _is_an_answer(call: ToolCall, trace: Question, is_listed: bool) -> bool:
    """Whether a call that nothing ran, answered or lists is a model's structured answer.

    It is if the reply lists the turns without it, or a chain returned its arguments as data.
    Otherwise a tool that has no span may have run.
    """
    results = (said for span, (_, said) in trace.values.items() if span.kind in ("chain", "agent"))
    return is_listed or any(_is_data_of(call["args"], each) for each in results)


def _is_data_of(args: Any, result: Any) -> bool:
    """Whether a result is these arguments with any defaults, or is the one value that they wrap."""
    if not (args and isinstance(args, dict)):
        return bool(args == result)
    if isinstance(result, dict) and args.items() <= result.items():
        return True
    return args.keys() == {"response"} and as_text(args["response"]) == as_text(result)


def _answered_before(trace: Question) -> set[str]:
    """Return the ids of the calls that were done with before a resumed trace began."""
    if not (trace.arguments.get(RESUMED) and (first := trace.first_model())):
        return set()
    asking = [turn for turn in since_the_user(trace.prompts[first]) if turn.get("tool_calls")]
    return {call["id"] for turn in asking[:-1] for call in turn["tool_calls"]}


def _ran(trace: Question, span: ExportedSpan) -> ToolCall:
    given, said = trace.values[span]
    call = {"name": span.name, "args": {} if given is None else read_arguments(given)}
    if span.call_id:
        call["id"] = span.call_id
    if said is not None:
        call["output"] = as_text(said)
    elif span.error and not is_interrupt(span):
        call["output"] = f"Error: {span.error}"
    return call | failure_mark(span.error and not is_interrupt(span))


def _is_same(call: ToolCall, other: ToolCall) -> bool:
    return call["name"] == other["name"] and call["args"] == other["args"]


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
