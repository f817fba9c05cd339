"""A trace's spans as a tree in which each call counts once, and the requests that it served."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from workbench.records import calls_in, text_of
from workbench.spans.trees import CLOCK_SLACK_S
from workbench.traces.conversations import is_state_update
from workbench.traces.exports import content
from workbench.traces.exports.spans import ExportedSpan

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)
"""What reading raises where a record is not as its format has it."""
_MAX_CANDIDATES = 200
_start = attrgetter("start")


@dataclass(slots=True)
class Request:
    spans: list[ExportedSpan]
    """Each after its parent."""
    head: ExportedSpan | None
    """The outermost span that was asked the question. None if there are only calls."""
    lacks_spans: bool
    models: list[ExportedSpan]
    """Those that could have given the reply, the earliest first."""
    prompts: content.Prompts
    """All of a trace's requests share them."""


class Copies:
    """Finds the second record of a call, which another library made at the same time."""

    def __init__(self, spans: Iterable[ExportedSpan]) -> None:
        self.found: set[ExportedSpan] = set()
        self._spans = sorted(spans, key=_start)
        self._sources = {*map(_source, self._spans)}
        self._prints: dict[ExportedSpan, int] = {}

    def absorb(self, span: ExportedSpan) -> None:
        """Note any copies that lie within this span's time, and take what they know besides."""
        sources = {_source(span)}
        if span.end is None or span in self.found or sources == self._sources:
            return
        first, printed = bisect_left(self._spans, span.start - CLOCK_SLACK_S, key=_start), None
        for other in self._spans[first : first + _MAX_CANDIDATES]:
            if other.start > span.end:
                break
            if other.kind != span.kind or _source(other) in sources or other in self.found:
                continue
            if (other.end or other.start) <= span.end + CLOCK_SLACK_S:
                if other not in self._prints:
                    self._prints[other] = _fingerprint(other)
                printed = printed or _fingerprint(span)
                if self._prints[other] == printed and _may_be_one_model(span, other):
                    self.found.add(other)
                    sources.add(_source(other))
                    _fill(span, other)


def drop_stray_copies(traces: dict[str, dict[str, ExportedSpan]]) -> None:
    """Remove each trace that is only a copy of a model call in another.

    A library that can't see the other's context gives each call a trace to itself.
    """
    lone = [span for spans in traces.values() if len(spans) == 1 for span in spans.values()]
    if not (lone := [span for span in lone if span.kind == "model" and not span.parent]):
        return
    strays = Copies(lone)
    for spans in traces.values():
        for span in spans.values() if len(spans) > 1 else ():
            if span.kind == "model":
                strays.absorb(span)
    for span in lone if len({span.library for span in lone}) > 1 else ():
        strays.absorb(span)
    for span in strays.found:
        del traces[span.trace]


def _source(span: ExportedSpan) -> tuple[str, str | None, str]:
    return span.kind, span.library, span.name if span.kind == "model" else ""


def _may_be_one_model(first: ExportedSpan, second: ExportedSpan) -> bool:
    shorter, longer = sorted([first.model or "", second.model or ""], key=len)
    _, found, rest = longer.partition(shorter or longer or " ")
    return not shorter or (bool(found) and not any(map(str.isalpha, rest)))  # A date may follow.


def _fingerprint(span: ExportedSpan) -> int:
    """Hash what was asked and answered, however a library spells it."""
    try:
        if span.kind == "tool":
            return hash((span.name, str(content.unwrapped(span.input))))
        reply = [] if span.output is None or span.error else content.reply_in(span.output)
        calls = [(call["name"], call["args"]) for call in calls_in(reply)]
        asked = content.last_question(content.prompt_in(span.input))
        return hash((asked, *map(text_of, reply), str(calls)))
    except UNREADABLE:
        return id(span)


def _fill(kept: ExportedSpan, copy: ExportedSpan) -> None:
    for name in ("input", "output", "model", "input_tokens", "output_tokens", "cost", "call_id"):
        if not getattr(kept, name):
            setattr(kept, name, getattr(copy, name))
    kept.error, kept.finish_reason = (
        kept.error or copy.error,
        kept.finish_reason or copy.finish_reason,
    )
    kept.is_whole |= copy.is_whole
    kept.fields = copy.fields | kept.fields


def requests_in(by_id: dict[str, ExportedSpan]) -> list[Request]:
    """Return the requests in one trace."""
    spans, lacks_spans = _as_tree(by_id)
    calls = [span for span in spans if span.kind == "model" or span.kind == "tool"]
    if len(calls) > 1 and _may_have_copies(calls):
        spans = _without_copies(spans, calls)

    # A span belongs to the outermost one above it that was asked something.
    head_of: dict[ExportedSpan | None, ExportedSpan | None] = {None: None}
    heads, models, updates = [], [], set()
    for span in spans:
        is_update = span.above in updates or is_state_update(span.name, span.fields)
        if is_update and span.kind in ("chain", "agent"):
            span.kind = "other"  # Neither it nor its edges can then be taken for a request.
            updates.add(span)
        head = head_of[span.above]
        if head is None and _is_asked(span):
            heads.append(head := span)
        head_of[span] = head
        if span.kind == "model":
            models.append(span)
    models.sort(key=_start)
    prompts = content.Prompts()
    if len(heads) == 1 and all(head_of[model] for model in models):
        return [Request(spans, heads[0], lacks_spans, models, prompts)]

    below: dict[ExportedSpan | None, list[ExportedSpan]] = defaultdict(list)
    for model in models:
        below[head_of[model]].append(model)
    # A helper that calls no model, such as a formatter, is not what answered.
    answering = [head for head in heads if head.kind == "agent" or head in below]
    if answering or (heads and not models):
        units = [
            Request([], h, lacks_spans, below[h], prompts)
            for h in sorted(answering or heads, key=_start)
        ]
    else:
        units = [Request([], None, lacks_spans, [model], prompts) for model in models]
    return _with_spans(_as_turns(units), spans)


def _is_asked(span: ExportedSpan) -> bool:
    has_content = span.input is not None or span.output is not None
    return span.kind == "agent" or (span.kind == "chain" and has_content)


def _as_tree(by_id: dict[str, ExportedSpan]) -> tuple[list[ExportedSpan], bool]:
    """Link the spans. Return each after its parent, and whether any are known to be missing."""
    summary = by_id.get("")
    below: dict[ExportedSpan | None, list[ExportedSpan]] = defaultdict(list)
    lacks_spans = False
    for span in sorted(by_id.values(), key=_start, reverse=True):
        above = by_id.get(span.parent) if span.parent else None
        if above is None and span is not summary:
            above = summary
            # An agent's caller is often in another service, whose spans are not exported.
            lacks_spans |= bool(span.parent) and not span.is_top and span.kind != "agent"
        lacks_spans |= span.children >= len(by_id)
        below[above].append(span)
    spans, waiting = [], below[None]
    while waiting:
        spans.append(span := waiting.pop())
        for child in below.get(span, ()):
            child.above = span
            waiting.append(child)
    if len(spans) < len(by_id):
        raise ValueError("its spans are each other's parents")
    if summary:
        summary.end = max(span.end or span.start for span in spans)
    return spans, lacks_spans


def _may_have_copies(calls: list[ExportedSpan]) -> bool:
    """Calls that follow one another, as most do, can't be one call."""
    ended = 0.0
    for span in calls:
        if span.start < ended - 1e-6 or not span.end or span.end - span.start < 1e-6:
            return True
        if span.above and span.above.kind == span.kind:
            return True
        ended = span.end
    return False


def _without_copies(spans: list[ExportedSpan], calls: list[ExportedSpan]) -> list[ExportedSpan]:
    """Keep one span for each call. A model's span round several others is only a chain."""
    within: dict[ExportedSpan, list[ExportedSpan]] = defaultdict(list)
    call_above: dict[ExportedSpan | None, ExportedSpan | None] = {None: None}
    for span in spans:
        outer = call_above[span.above]
        call_above[span] = span if span.kind == "model" or span.kind == "tool" else outer
        if outer and outer.kind == span.kind and (span.kind == "model" or span.name == outer.name):
            within[outer].append(span)
    gone = set()
    for outer, inner in within.items():
        if len(inner) == 1:
            _fill(inner[0], outer)
            gone.add(outer)
        elif outer.kind == "model":
            outer.kind = "chain"
    if len({*map(_source, calls)}) > len({span.kind for span in calls}):
        calls = [span for span in calls if span not in gone and span.kind != "chain"]
        copies = Copies(calls)
        for span in calls:
            copies.absorb(span)
        gone |= copies.found
    if not gone:
        return spans
    for span in spans:
        if span.above in gone and span.above:
            span.above = span.above.above
    return [span for span in spans if span not in gone]


def _as_turns(units: list[Request]) -> list[Request]:
    """Join the calls and chains that served one request. An agent, or a new turn, starts another.

    Of parts that were asked different things, the last gave the reply, so its question counts.
    """
    if len(units) == 1:
        return units
    turns: list[Request] = []
    before: list[Any] = []
    for unit in units:
        asked = []  # All that the user has said, since the same words may be said twice.
        if unit.models and (first := unit.models[0]).input is not None:
            with suppress(*UNREADABLE):  # That is reported when the request is read.
                prompt = unit.prompts[first]
                asked = [turn.get("content") for turn in prompt if turn["role"] == "user"]
        goes_on = len(asked) > 1 and asked != before and asked[-2:-1] == before[-1:]
        if not turns or goes_on or (unit.head and unit.head.kind == "agent"):
            turns.append(unit)
        elif not unit.head and (not asked or asked[-1:] == before[-1:]):
            turns[-1].models += unit.models
        elif not (turns[-1].head and turns[-1].head.kind == "agent"):
            unit.spans = turns[-1].spans or [turns[-1].head or turns[-1].models[0]]
            turns[-1] = unit
        before = asked or before
    return turns


def _with_spans(requests: list[Request], spans: list[ExportedSpan]) -> list[Request]:
    """Give each request its spans. One that is in none goes to the request then in progress."""
    if len(requests) == 1:
        requests[0].spans = spans
    if len(requests) <= 1:
        return requests
    firsts = [each.spans[0] if each.spans else each.head or each.models[0] for each in requests]
    starts = [span.start for span in firsts]
    owner: dict[ExportedSpan | None, Request] = {}
    for request in requests:
        request.spans = []
        owner |= dict.fromkeys(filter(None, [request.head, *request.models]), request)
    for span in spans:
        if span not in owner and span.above in owner:
            owner[span] = owner[span.above]
        elif span not in owner and span.kind != "chain":
            owner[span] = requests[max(bisect_left(starts, span.start + 1e-6) - 1, 0)]
        if span in owner:
            owner[span].spans.append(span)
    return requests
