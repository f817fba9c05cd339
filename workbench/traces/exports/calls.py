"""A request's tool calls, from its models, its tools and its reply."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from operator import attrgetter, itemgetter
from typing import Any

from workbench.messages.states import from_state, open_calls, since_the_user
from workbench.messages.tool_calls import arguments_of_run, has_failed, is_unnamed, with_name
from workbench.messages.tool_results import is_result
from workbench.records import (
    Message,
    Output,
    ToolCall,
    calls_in,
    failure_mark,
    result_in,
)
from workbench.spans.trees import (
    discarded_replies,
    edit_in,
    has_defaults_of,
    is_edit_of,
    without_retries,
)
from workbench.tables.schema import RESUMED
from workbench.text.json_values import as_text
from workbench.traces.exports import content
from workbench.traces.exports.questions import Question
from workbench.traces.exports.readings import is_interrupt
from workbench.traces.exports.spans import ExportedSpan
from workbench.traces.exports.trees import UNREADABLE


def tool_calls(trace: Question, reply: Output, is_listed: bool) -> list[ToolCall]:
    """Return every call that a model asked for, a tool ran or the reply lists, each once.

    Where records of one call differ, the application's own messages count first, as in a run.
    Then its arguments are the model's, and its result is the tool's: a prompt may have been pruned.
    A tool within another is left to the spans, and a structured answer is no call.
    """
    in_order = sorted(trace.request.spans, key=attrgetter("start"))
    runs = {span: _ran(trace, span) for span in in_order if span.kind == "tool"}
    calls = _calls_of_models(trace, in_order, [*runs.values()])
    stated = reply.tool_calls
    if trace.arguments.get(RESUMED) and (
        stated := stated or max(_calls_in_states(trace), key=len, default=[])
    ):  # It lists the earliest ones too.
        seen, calls = calls, [dict(call) for call in stated]
        settled = {id(call) for call in calls if "output" in call}
        _merge(calls, seen, _BY_RECORD)
    else:
        stated = stated or (next(_calls_in_states(trace), []) if calls else [])
        settled = _correct(calls, stated)
        _merge(calls, reply.tool_calls, _BY_RECORD)
    if trace.has_tools:
        tools = [span for span in runs if span not in trace.inner]
        # One that paused, and then ran again, is one call.
        last = {span.name: span for span in tools}
        ran = [runs[s] for s in tools if not is_interrupt(s) or last[s.name] is s]
        if any(map(is_unnamed, ran)):
            asked = calls + calls_in(trace.history or [])
            ran = [with_name(run, asked) for run in ran]
        done = _answered_before(trace, calls)
        ran = without_retries([call for call in calls if id(call) not in done], ran)
        for call, run in _merge(calls, ran, _BY_RUN, skip=done):
            # What a model is told of a failure says more than the exception does.
            if is_result(run.get("output")) and id(call) not in settled and not has_failed(call):
                call["output"] = run["output"]
    if calls:
        for waiting in _calls_at_pauses(trace):  # A reviewer's edit is not the agent's.
            _correct(calls, waiting)
        _mark_failures(trace, calls)
    if all("output" in call for call in calls):
        return calls
    made = {call["name"] for call in reply.tool_calls}
    made |= {span.name for span in runs}
    return [
        call
        for call in calls
        if "output" in call or call["name"] in made or not _is_an_answer(call, trace, is_listed)
    ]


def _calls_of_models(
    trace: Question, in_order: list[ExportedSpan], ran: list[ToolCall]
) -> list[ToolCall]:
    """Return the calls that the models asked for, with the results that they were then sent."""
    calls: list[ToolCall] = []
    history = trace.history or []
    known = calls_in(since_the_user(history))  # It has the calls that are not listed too.
    if any(map(is_interrupt, in_order)):  # An edit may then be a person's.
        ran = []
    inner_tools = {span.name for span in trace.inner if span.kind == "tool"}
    discarded = _discarded(trace)
    for model in in_order:
        if model.kind != "model":
            continue
        prompt = trace.prompts.get(model, [])
        sent = since_the_user(prompt)
        listed = calls_in(sent)
        # With its question trimmed away, a prompt may open with an earlier turn's calls.
        past = calls_in(history) if listed and len(sent) == len(prompt) else []
        for call, first in zip(listed, _first_records(listed, past + known), strict=True):
            if first is None:  # The span that asked may be lost.
                ids = {each.get("id") for each in listed}
                # It may be known by another id, but not by one that this prompt has too.
                if not any(_is_same(call, c) and c.get("id") not in ids for c in calls):
                    known.append(call)
                    # One that ran before a pause has its span in the trace that paused.
                    has_span = call["name"] in inner_tools or trace.arguments.get(RESUMED)
                    if not (model in trace.inner and has_span):
                        calls.append(call)
            elif "output" in call and "output" not in first:
                first |= edit_in(call, first, ran)
                first |= {"output": call["output"]} | failure_mark(call.get("failed"))
        answered = {call.get("id") for call in listed if "output" in call}
        for turn in sent:  # Where a server keeps the conversation, a result comes with no call.
            if (answers := turn.get("tool_call_id")) and answers not in answered:
                nearest = next((c for c in reversed(known) if c.get("id") == answers), None)
                if nearest and "output" not in nearest:
                    nearest.update(result_in(turn))
        turns = None if model in discarded else trace.replies.get(model)
        if turns and (len(turns) > 1 or "tool_calls" in turns[0]):
            for call in calls_in(turns):
                known.append(call)
                if not (model in trace.inner and call["name"] in inner_tools):
                    calls.append(call)
    return calls


def _discarded(trace: Question) -> set[ExportedSpan]:
    spans = trace.request.spans
    if not any(span.error for span in spans):  # As in most, which saves making the tree.
        return set()
    return {spans[at] for at in discarded_replies(trace.tree())}


def _first_records(listed: list[ToolCall], known: list[ToolCall]) -> list[ToolCall | None]:
    """For each call in a prompt, return the known call that it repeats, or None.

    An id may be used again, so the likest call that has it counts, and of those the nearest.
    """
    if not listed:
        return []
    free: dict[str | None, list[ToolCall]] = {}
    for call in known:
        free.setdefault(call.get("id"), []).append(call)
    found: list[ToolCall | None] = [None] * len(listed)
    for fits in _LIKENESSES:
        for at in reversed(range(len(listed))):
            alike = free.get(listed[at].get("id"), []) if found[at] is None else []
            for place in reversed(range(len(alike))):
                if fits(alike[place], listed[at]):
                    found[at] = alike.pop(place)
                    break
    return found


def _correct(calls: list[ToolCall], stated: list[ToolCall]) -> set[int]:
    """Make calls as the application's messages have them. Return the identities of the answered."""
    stated = [call for call in stated if call.get("id")]
    answered = set()
    for record, call in zip(stated, _first_records(stated, calls), strict=True):
        if call is not None:
            call |= record
            if "output" in record:
                answered.add(id(call))
    return answered


def _calls_in_states(trace: Question) -> Iterator[list[ToolCall]]:
    """Yield the turn's calls in each state, the latest first. A function may not return them."""
    states = [
        (at, state)
        for span, values in trace.values.items()
        if span.kind in ("chain", "agent") and span not in trace.inner
        for at, state in zip((span.start, span.end or span.start), values, strict=True)
    ]
    for _, state in sorted(states, key=itemgetter(0), reverse=True):
        if calls := calls_in(turns := _turn_in(trace.this_turn(state))):
            if (data := state.get("structured_response")) is not None:
                calls = from_state(turns, data).tool_calls
            yield calls


def _calls_at_pauses(trace: Question) -> list[list[ToolCall]]:
    """Return the calls that waited at each pause from which this request went on, latest first."""
    paused = [given for span, (given, _) in trace.values.items() if is_interrupt(span)]
    return [open_calls(_turn_in(state)) for state in reversed(trace.graph_states()[:-1] + paused)]


def _turn_in(state: Any) -> list[Message]:
    """Return a state's messages since the user spoke, if it has any that can be read."""
    if type(state) is dict and "messages" in state:
        with suppress(*UNREADABLE):
            return since_the_user(content.turns_in(state) or [])
    return []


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
                # An id may be used again, so the result must match too.
                its = [call for call in calls if call.get("id") == turn.get("tool_call_id")]
                same = [call for call in its if call.get("output") == result["output"]]
                for call in same or [call for call in its if call.get("output") is None][:1]:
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


def _answered_before(trace: Question, calls: list[ToolCall]) -> set[int]:
    """Return the identities of the calls that were done with before a resumed trace began."""
    if not (trace.arguments.get(RESUMED) and (first := trace.first_model())):
        return set()
    asking = [turn for turn in since_the_user(trace.prompts[first]) if turn.get("tool_calls")]
    left = Counter(call["id"] for turn in asking[:-1] for call in turn["tool_calls"])
    done = set()
    for call in calls:
        if left[call.get("id")] > 0:
            left[call.get("id")] -= 1
            done.add(id(call))
    return done


def _ran(trace: Question, span: ExportedSpan) -> ToolCall:
    given, said = trace.values[span]
    call = {"name": span.name, "args": arguments_of_run(given)}
    if span.call_id:
        call["id"] = span.call_id
    if said is not None:
        call["output"] = as_text(said)
    elif span.error and not is_interrupt(span):
        call["output"] = f"Error: {span.error}"
    return call | failure_mark(span.error and not is_interrupt(span))


def _is_same(call: ToolCall, other: ToolCall) -> bool:
    return call["name"] == other["name"] and call["args"] == other["args"]


def _may_share_result(call: ToolCall, other: ToolCall) -> bool:
    return call.get("output") in (None, other.get("output"))


def _shares_id(call: ToolCall, other: ToolCall) -> bool:
    return call.get("id") is not None and call["id"] == other.get("id")


_Tests = tuple[Callable[[ToolCall, ToolCall], bool], ...]
_LIKENESSES: _Tests = (
    lambda call, other: _is_same(call, other) and _may_share_result(call, other),
    _is_same,
    _may_share_result,
    lambda call, other: call["name"] == other["name"],
)
"""How two records with one id may be of one call, the surest first. Either may have been edited."""
_BY_RECORD: _Tests = (_shares_id, _is_same)
_BY_RUN: _Tests = (*_BY_RECORD, has_defaults_of, is_edit_of)
"""How a record, or a tool's run, is known to be of a call, the surest first."""


def _merge(
    calls: list[ToolCall], others: list[ToolCall], tests: _Tests, skip: Set[int] = frozenset()
) -> list[tuple[ToolCall, ToolCall]]:
    """Give each call with no result that of its other record. Add the records that match no call.

    Every record tries a test before any tries the next, so a guess never takes another's call.
    Return the pairs that share an id or their arguments.
    """
    free: dict[str, list[int]] = {}
    for place, call in enumerate(calls):
        if id(call) not in skip:
            free.setdefault(call["name"], []).append(place)
    pairs, places, left = [], {}, dict(enumerate(others))
    for is_of in tests:
        for at, other in [*left.items()]:
            alike = [n for n in free.get(other["name"], ()) if is_of(other, calls[n])]
            if not alike:
                continue
            likest = (n for fits in _LIKENESSES for n in alike if fits(calls[n], other))
            place = places[at] = next(likest) if len(alike) > 1 else alike[0]
            call = calls[place]
            free[other["name"]].remove(place)
            del left[at]
            if is_of in _BY_RECORD:
                pairs.append((call, other))
            if "output" in other:
                call.setdefault("output", other["output"])
            call |= failure_mark(other.get("failed"))
    place = len(calls)
    for at in reversed(range(len(others))) if left else ():  # Each goes before those that followed.
        place = min(place, places.get(at, place))
        if at in left:
            calls.insert(place, left[at])
    return pairs
