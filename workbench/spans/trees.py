"""Trees of spans: checked, joined, stored, and read as evaluators and people see them."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from operator import itemgetter
from typing import Any, cast, get_args

import orjson

from workbench.errors import InputError
from workbench.messages import as_messages, read_messages
from workbench.messages.tool_calls import arguments_of_run, has_failed, with_name
from workbench.messages.tool_results import is_result, tool_result
from workbench.records import (
    Case,
    Message,
    Output,
    Span,
    SpanKind,
    ToolCall,
    assistant_message,
    calls_in,
    digest,
    failure_mark,
    result_in,
    text_of,
    text_or_json,
    to_json,
    tool_message,
)
from workbench.secrets import is_secret_name, redact_json, redact_start
from workbench.spans.snapshots import OUTPUT, hide_named

MAX_STORED_BYTES = 4 * 2**20
MAX_CUT_LENGTH = 2_000
"""In a tree that is too large to store, each input and result is cut to this."""
CLOCK_SLACK_S = 0.002
"""Some exports keep times only to the millisecond."""
NOT_KEPT = "(not kept)"
"""The name of the one span that stands for a tree in a file, lest it seem that there was none."""
FORM = '[{"name": "search", "kind": "tool", "parent": None, "input": ..., "output": ...}]'

Key = tuple[str, str]
"""A call's name, and a hash of its arguments."""

_KINDS = get_args(SpanKind)
_BLANK = dict.fromkeys(Span.__annotations__) | {"start": 0.0}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "AIMessageChunk")
_COMMAND = {"graph", "update", "resume", "goto"}
_FIGURES = ("start", "seconds", "tokens", "cost")


def cut_marker(count: int, what: str = "characters") -> str:
    return f"[cut: {count:,} more {what}]"


def new_span(name: str, kind: SpanKind, **values: Any) -> Span:
    return cast(Span, _BLANK | {"name": name, "kind": kind} | values)


def as_tree(given: Any) -> list[Span] | None:
    """Return a list of spans with every key filled in, or None if this is no such list."""
    if not (isinstance(given, list) and given):
        return None
    for number, each in enumerate(given):
        if not (
            isinstance(each, dict)
            and isinstance(each.get("name"), str)
            and each.get("kind") in _KINDS
            and ((at := each.get("parent")) is None or (type(at) is int and 0 <= at < number))
            and isinstance(each.get("error"), str | None)
            and all(isinstance(each.get(name), int | float | None) for name in _FIGURES)
        ):
            return None
    return [new_span(**each | {"start": each.get("start") or 0.0}) for each in given]


def joined(trees: Iterable[tuple[float, list[Span]]]) -> list[Span]:
    """Return trees, each with the seconds at which it began, as one list with several roots."""
    spans: list[Span] = []
    for start, tree in trees:
        first = len(spans)
        for each in tree:
            parent = None if each["parent"] is None else each["parent"] + first
            spans.append(each | {"parent": parent, "start": round(each["start"] + start, 6)})
    return spans


def with_texts(spans: list[Span], change: Callable[[Any], Any]) -> list[Span]:
    """Return the spans with each input and result that is not None changed."""
    return [
        cast(Span, each | {k: change(v) for k in ("input", "output") if (v := each[k]) is not None})
        for each in spans
    ]


def cut(value: Any, limit: int = MAX_CUT_LENGTH) -> Any:
    """Return a value as it is, or else the start of its text, with a marker."""
    if len(text := text_or_json(value)) <= limit:
        return value
    return redact_start(text, limit) + cut_marker(len(text) - limit)


def withheld(value: Any) -> str:
    return cut_marker(1, "value")


def as_stored(spans: list[Span], most: float = MAX_STORED_BYTES) -> str:
    """Return a tree as JSON without its credentials, and cut if it is too large."""
    try:
        text = _json(spans)
        # A quick look at the names of texts saves parsing it again.
        if any(map(is_secret_name, {part[part.rfind('"') + 1 :] for part in text.split('":"')})):
            text = _json(spans := json.loads(text, object_hook=hide_named))
        if len(text) > most:
            text = _json(with_texts(spans, cut))
        return redact_json(text)
    except RecursionError:
        return as_stored(with_texts(spans, withheld))


def _json(spans: list[Span]) -> str:
    try:
        return orjson.dumps(spans).decode()
    except TypeError:  # Broken Unicode, or a huge number.
        return to_json(spans)


def tree_of(case: Case, output: Output, agent: str = "agent") -> list[Span]:
    """Return an output's tree, to be read. With none recorded, it is what the output says."""
    used = [n for n in (output.input_tokens, output.output_tokens) if n is not None]
    whole = new_span(agent, "model" if used else "chain", seconds=output.latency_s)
    spans = readable(output.spans or [whole])
    root = spans[0]
    # A check of the tree must not miss a tool that the output tells of, and that we could not see.
    spans += [*map(_span_of, _unseen(output.tool_calls or calls_in(output.messages), spans))]
    if sum(each["parent"] is None for each in spans) == 1:
        root["input"] = case.input_value if root["input"] is None else root["input"]
        root["output"] = output.text if root["output"] is None else root["output"]
        # What the agent reported beyond the calls that we saw is its own.
        if used and (rest := sum(used) - sum(each["tokens"] or 0 for each in spans)) > 0:
            root["tokens"] = (root["tokens"] or 0) + rest
        if (unseen := (output.cost or 0) - sum(each["cost"] or 0 for each in spans)) > 1e-9:
            root["cost"] = (root["cost"] or 0) + unseen
    return spans


def _unseen(calls: list[ToolCall], spans: list[Span]) -> list[ToolCall]:
    """Return the calls that have no span: as many of each tool's as it has more than spans."""
    tools = [each for each in spans if each["kind"] == "tool"]
    lacking = Counter(call["name"] for call in calls) - Counter(each["name"] for each in tools)
    if not lacking:
        return []
    ran = [{"name": each["name"], "args": each["input"] or {}} for each in tools]

    def seems_run(at: int) -> tuple[bool, bool]:
        return any(has_defaults_of(run, calls[at]) for run in ran), not calls[at].get("failed")

    places = []
    for at in sorted(range(len(calls)), key=seems_run):
        if lacking[calls[at]["name"]] > 0:
            lacking[calls[at]["name"]] -= 1
            places.append(at)
    return [calls[at] for at in sorted(places)]


def _span_of(call: ToolCall) -> Span:
    """Return the span of a call that was not seen to run. What a failed one got is its error."""
    result = call.get("output")
    ended = (
        {"error": text_or_json(result or "failed")} if call.get("failed") else {"output": result}
    )
    return new_span(call["name"], "tool", parent=0, input=call["args"], **ended)


def outermost(spans: list[Span], kind: SpanKind) -> list[Span]:
    """Return the spans of a kind, less those that work for another of that kind."""
    within: list[bool] = []
    for span in spans:
        at = span["parent"]
        within.append(at is not None and (within[at] or spans[at]["kind"] == kind))
    return [s for s, inner in zip(spans, within, strict=True) if s["kind"] == kind and not inner]


def discarded_replies(spans: list[Span]) -> set[int]:
    """Return the places of the models whose replies were lost with an attempt that was retried.

    A reply was acted on if a tool ran after it in that attempt.
    """
    found: set[int] = set()
    for at, attempt in enumerate(spans):
        if attempt["error"] and attempt["kind"] == "chain" and _was_retried(attempt, spans):
            within = {at}
            for place in range(at + 1, len(spans)):
                if spans[place]["parent"] in within:
                    within.add(place)
            acted = max(
                (spans[n]["start"] for n in within if spans[n]["kind"] == "tool"), default=-1
            )
            found |= {
                n for n in within if spans[n]["kind"] == "model" and spans[n]["start"] > acted
            }
    return found


def _was_retried(attempt: Span, spans: list[Span]) -> bool:
    """Whether its parent ran it again. One of its name that began beside it is another task."""
    ended = attempt["start"] + max((attempt["seconds"] or 0) - CLOCK_SLACK_S, 0)
    return attempt["parent"] is not None and any(
        (each["parent"], each["name"]) == (attempt["parent"], attempt["name"])
        and each["start"] > ended
        for each in spans
    )


def _calls_run(spans: list[Span], asked: list[ToolCall]) -> list[ToolCall]:
    """Return the tool calls that were seen to run to their end, other than within a tool.

    Those that were `asked` for name any argument that a span does not.
    """
    calls: list[ToolCall] = []
    for span in outermost(spans, "tool"):
        if span["seconds"] is not None:
            error = span["error"] and "Error: " + span["error"].rpartition("\n")[2]
            said = error if span["output"] is None else result_of(span)
            both = to_json([arguments_of_run(span["input"]), said])
            args, result = json.loads(both, object_hook=hide_named)  # As the tree is stored.
            call = {"name": span["name"], "args": args, "output": text_or_json(result)}
            calls.append(with_name(call, asked) | failure_mark(error))
    return calls


def note_failures(output: Output) -> None:
    """Mark the calls whose spans ended in an error, whatever the model was then told."""
    if not any(span["error"] and span["kind"] == "tool" for span in output.spans or ()):
        return
    ran = _calls_run(output.spans or [], output.tool_calls)
    set_calls(output, _with_failures(output.tool_calls, ran))


def set_calls(output: Output, calls: list[ToolCall]) -> None:
    """Give an output its calls again, and mark the results of those that failed in its messages."""
    output.tool_calls = calls
    failed = [(call.get("id"), call.get("output")) for call in calls if call.get("failed")]
    output.messages = [
        each
        | failure_mark(
            each["role"] == "tool" and (each.get("tool_call_id"), text_of(each)) in failed
        )
        for each in output.messages
    ]


def _with_failures(listed: list[ToolCall], ran: list[ToolCall]) -> list[ToolCall]:
    """Mark each call whose own run failed or, if the runs can't be told apart, all of them did."""
    marked, keys, run_keys = [], [*map(_key, listed)], [*map(_key, ran)]
    for at, call in enumerate(listed):
        alike = [n for n, key in enumerate(keys) if key == keys[at]]
        runs = [each for each, key in zip(ran, run_keys, strict=True) if key == keys[at]]
        runs = runs or [each for each in ran if has_defaults_of(each, call)]
        runs = [runs[alike.index(at)]] if len(runs) == len(alike) else runs
        marked.append(call | failure_mark(runs and all(each.get("failed") for each in runs)))
    return marked


def _key(call: ToolCall) -> Key:
    return call["name"], digest(call["args"])


def has_defaults_of(run: ToolCall, call: ToolCall) -> bool:
    """Whether a run has a call's name and arguments, and perhaps more."""
    asked, given = call["args"], run["args"]
    are_objects = isinstance(asked, dict) and isinstance(given, dict)
    return run["name"] == call["name"] and are_objects and asked.items() <= given.items()


def is_among(call: ToolCall, others: list[ToolCall]) -> bool:
    """Whether one of the others is this call, or a run of it or of its tool's function."""
    return any(
        _key(run) == _key(call) or has_defaults_of(run, call) or _is_function_of(run, call)
        for run in (with_name(each, [call]) for each in others)
    )


def calls_answered(spans: list[Span], known: Collection[str]) -> list[ToolCall]:
    """Return the calls that a model asked for, and whose results it was then sent.

    That shows the tools of a loop that we can't see into. If all are named in `known`, none is
    returned. Otherwise all are, so that the others keep their places among them.
    """
    calls: list[ToolCall] = []
    repeats: list[ToolCall] = []  # Each call as the next prompt has it.
    waiting: dict[Any, ToolCall] = {}
    in_tool: list[bool] = []
    streamed = None  # The last model's span, if its reply shows only in the next prompt.
    for span in spans:
        at = span["parent"]
        in_tool.append(at is not None and (in_tool[at] or spans[at]["kind"] == "tool"))
        if at is None:  # Another turn.
            waiting, streamed = {}, None
        if span["kind"] != "model" or in_tool[-1]:
            continue
        if waiting or streamed:
            turns = _messages(span["input"]) or []
            if streamed and (before := _messages(streamed["input"])) == turns[: len(before or ())]:
                added = calls_in(turns[len(before) :])
                waiting |= {call.get("id"): call for call in added if call["name"] not in known}
            results = {turn.get("tool_call_id"): turn for turn in turns if turn["role"] == "tool"}
            if answered := [id for id in waiting if id in results]:
                sent = {call.get("id"): call for call in calls_in(turns)}
                for id in answered:
                    calls.append(waiting.pop(id) | result_in(results[id]))
                    repeats.append(sent.get(id, calls[-1]))
        said, streamed = result_of(span), None if span["output"] else span
        said = [each for each in (said if isinstance(said, list) else [said]) if _has_calls(each)]
        waiting |= {c.get("id"): c for c in calls_in(said) if c["name"] not in known}
    if calls and known:
        return calls_answered(spans, ())
    if not calls:
        return calls
    calls, repeats = json.loads(to_json([calls, repeats]), object_hook=hide_named)
    ran = _calls_run(spans, calls + repeats)
    if all(span["seconds"] is not None or span["parent"] is None for span in spans):  # No pause.
        for call, repeat in zip(calls, repeats, strict=True):
            call |= edit_in(repeat, call, ran)
    return _with_own_results(calls, ran)


def edit_in(repeat: ToolCall, call: ToolCall, ran: list[ToolCall]) -> dict[str, Any]:
    """Return the name and arguments that the application gave a model's call, if it changed them.

    A later prompt that `repeat`s the call may only have been pruned, so the tool must agree.
    """
    edit = {"name": repeat["name"], "args": repeat["args"]}
    if edit.items() <= call.items() or any(has_defaults_of(run, call) for run in ran):
        return {}
    return edit if any(_key(with_name(run, [repeat])) == _key(repeat) for run in ran) else {}


def _with_own_results(calls: list[ToolCall], ran: list[ToolCall]) -> list[ToolCall]:
    """Give each call that worked the result of its run, since a prompt may have been pruned."""
    results: dict[Key, list[Any]] = defaultdict(list)
    for run in ran:
        if not run.get("failed") and is_result(run["output"]):
            results[_key(run)].append(run["output"])
    for call in calls:
        if not has_failed(call) and (own := results[_key(call)]):
            call["output"] = own.pop(0)
    return calls


def _has_calls(said: Any) -> bool:
    return isinstance(said, dict) and said.get("role") == "assistant" and "tool_calls" in said


def with_calls_seen(listed: list[ToolCall], spans: list[Span]) -> list[ToolCall]:
    """Return the calls that a reply lists, with any others that its spans show."""
    runs = Counter(span["name"] for span in spans if span["kind"] == "tool")
    # Where the reply lists a call for each run of a tool, the prompts need not be read for more.
    known = runs.keys() - (runs - Counter(call["name"] for call in listed)).keys()
    asked = with_unlisted(listed, calls_answered(spans, known), may_be_retries=False)
    return with_unlisted(asked, _calls_run(spans, asked))


def with_unlisted(
    listed: list[ToolCall], ran: list[ToolCall], may_be_retries: bool = True
) -> list[ToolCall]:
    """Return the calls that a reply lists and, in their order, those that ran and it leaves out.

    A listed call stands for one run that worked, and for any that failed or had no result: those
    were retried or resumed. A further run that worked, as when a node is replayed, is a call too.
    """
    if not ran:
        return listed
    found = _calls_of_runs(listed, ran, may_be_retries)
    ordered, last = [(float(at), call) for at, call in enumerate(listed)], -1
    for at, run in enumerate(ran):
        if at in found:
            last = max(last, found[at])
        else:
            ordered.append((last + 0.5, run))
    return [call for _, call in sorted(ordered, key=itemgetter(0))]


def without_retries(listed: list[ToolCall], ran: list[ToolCall]) -> list[ToolCall]:
    """Return the runs less the further tries of a listed call, as `with_unlisted` tells them.

    Of a call's tries, the one that worked is kept, or else the last.
    """
    if not any(map(_may_be_retried, ran)):
        return ran
    keys, found = [*map(_key, ran)], _calls_of_runs(listed, ran, may_be_retries=True)
    places, counts = _places_of(listed, ran, keys), Counter(keys)
    # With a listed call for each run, none was tried again.
    tries = [at for at in sorted(found) if counts[keys[at]] > len(places[keys[at]][0])]
    kept = {found[at]: at for at in sorted(tries, key=lambda at: not _may_be_retried(ran[at]))}
    spare = {*tries} - {*kept.values()}
    return [run for at, run in enumerate(ran) if at not in spare]


def _may_be_retried(run: ToolCall) -> bool:
    return run.get("output") is None or has_failed(run)


def _calls_of_runs(
    listed: list[ToolCall], ran: list[ToolCall], may_be_retries: bool
) -> dict[int, int]:
    """By the place of a run, return that of the listed call which stands for it, if one does."""
    keys = [*map(_key, ran)]
    places = _places_of(listed, ran, keys)
    taken: set[int] = set()
    met: set[int | None] = set()
    found: dict[int, int] = {}
    first = {key: at for at, key in reversed([*enumerate(keys)])}
    # A tool's first run with some arguments chooses before any repeat does.
    for at in sorted(range(len(ran)), key=lambda at: first[keys[at]] != at):
        run, (own, others) = ran[at], places[keys[at]]
        is_spare = may_be_retries and _may_be_retried(run)
        fit = [n for n in own if has_failed(listed[n]) == has_failed(run)] or [*own]
        fit += [n for n in others if str(run.get("output")) in str(listed[n].get("output"))]
        free = [n for n in (fit if may_be_retries else fit + own) if n not in taken]
        # A run with no result takes no place, but the next such run is of the next call.
        place = next((n for n in free if not (is_spare and n in met)), free[0] if free else None)
        met.add(place)
        if place is not None and not (is_spare and not has_failed(listed[place])):
            taken.add(place)
        if place is not None or (is_spare and own):
            found[at] = own[0] if place is None else place
    return found


def _places_of(
    listed: list[ToolCall], ran: list[ToolCall], keys: list[Key]
) -> dict[Key, tuple[list[int], list[int]]]:
    """For each run, return the listed calls that it is of, and others that it may be of.

    A run with arguments that no listed call has is of one that was not seen to run: one of its
    name, which was given its defaults or edited, or else the tool whose function it is.
    """
    same: dict[Key, list[int]] = defaultdict(list)
    for at, call in enumerate(listed):
        same[_key(call)].append(at)
    runs = dict(zip(keys, ran, strict=True))
    unseen = {key: listed[at[0]] for key, at in same.items() if key not in runs}
    left, own = dict(unseen), {key: same[key] for key in runs if key in same}
    for is_of in (has_defaults_of, is_edit_of, _is_function_of):
        for key, run in runs.items():
            if key not in own and (of := next((k for k in left if is_of(run, left[k])), None)):
                own[key] = same[of]
                del left[of]
    # Calls may have been edited to be alike, or to differ.
    edited = {
        key: [at for k in unseen if is_edit_of(run, unseen[k]) for at in same[k]]
        for key, run in runs.items()
    }
    return {key: (own.get(key, []), edited[key]) for key in runs}


def is_edit_of(run: ToolCall, call: ToolCall) -> bool:
    return run["name"] == call["name"] and (has_failed(run) or not has_failed(call))


def _is_function_of(run: ToolCall, call: ToolCall) -> bool:
    return bool(run["args"]) and run["name"] != call["name"] and run["args"] == call["args"]


def readable(spans: list[Span]) -> list[Span]:
    """Return a copy in which messages are ours. Recording leaves that until someone reads them."""
    return [each | {"input": _input_of(each), "output": result_of(each)} for each in spans]


def _input_of(span: Span) -> Any:
    given = span["input"]
    is_snapshot = isinstance(given, list) and all(map(_is_langchain, given))
    return (span["kind"] == "model" and not is_snapshot and _messages(given)) or _ours(given)


def result_of(span: Span) -> Any:
    """Return a span's result. A model's is a message, and a tool's is what the tool returned."""
    result = span["output"]
    if span["kind"] == "model" and not _is_langchain(result) and (said := _messages(result)):
        return said[-1] if len(said) == 1 else said
    if span["kind"] == "tool" and (said := tool_result(result)[0]) is not result:
        return said
    if span["kind"] == "tool" and _is_langchain(result):
        return result["content"]
    return _ours(result)


def _messages(value: Any) -> list[Any] | None:
    with suppress(InputError):
        turns = read_messages(value) if _is_langchain(value) else as_messages(value)
        return turns and [{k: v for k, v in turn.items() if k != "replay"} for turn in turns]
    return None


def _is_langchain(value: Any) -> bool:
    """Whether this is the snapshot of a LangChain message."""
    return isinstance(value, dict) and "content" in value and value.get("type") in _LANGCHAIN_TYPES


def _plain_message(given: dict[str, Any]) -> Message | None:
    """Return the usual LangChain message, text and calls, ten times as fast as `read_messages`."""
    text, kind = given["content"], given["type"]
    if not isinstance(text, str) or "invalid_tool_calls" in given:
        return None
    if kind == "tool":
        return tool_message(given.get("tool_call_id", ""), text, given.get("status") == "error")
    if kind in ("human", "system"):
        return {"role": "user" if kind == "human" else kind, "content": text}
    with suppress(LookupError, TypeError, AttributeError):
        return assistant_message(text, given.get("tool_calls") or [])
    return None


def _ours(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_ours, value)]
    if not isinstance(value, dict):
        return value
    if value.keys() == _COMMAND:  # What a LangGraph node returns to say where to go next.
        return {name: _ours(each) for name, each in value.items() if each}
    if _is_langchain(value):
        return _plain_message(value) or next(iter(_messages(value) or ()), value)
    return value.get(OUTPUT) or {name: _ours(each) for name, each in value.items()}
