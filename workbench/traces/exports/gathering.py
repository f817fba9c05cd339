"""Gathers spans from any number of exports, and makes traces of them. A format is chosen here."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.records import Message
from workbench.tables import schema
from workbench.tables.grids import column_key
from workbench.tables.records import Unreadable, read_records
from workbench.tables.schema import DAMAGED, RESUMED, UNRECORDED
from workbench.tables.sessions import Earlier
from workbench.text.json_values import as_text
from workbench.text.wording import counted
from workbench.traces.exports import langfuse, langsmith, otlp, phoenix
from workbench.traces.exports.conventions import HOW_TO_RECORD, described, from_event
from workbench.traces.exports.rows import OWN_INSTRUCTIONS, SPAN_ID, damaged_row, trace_row
from workbench.traces.exports.spans import CONVERSATION, ExportedSpan, as_json, with_plain_keys
from workbench.traces.exports.trees import UNREADABLE, drop_stray_copies, requests_in

MAX_SPANS = 10_000_000
MAX_FIELDS = 400
NAMED = 5
"""How many traces a warning names."""

Reader = Callable[[dict[str, Any]], Iterable[ExportedSpan]]

_FORMATS: list[tuple[Callable[[dict[str, Any]], bool], Reader | None]] = [
    (otlp.is_export, None),
    (langsmith.is_run, langsmith.read),
    (langfuse.is_observation, langfuse.read),
    (langfuse.is_score, lambda record: ()),  # They come with every export to blob storage.
    (langfuse.is_trace, langfuse.read),
    (phoenix.is_span, phoenix.read),
]
_PAGES = ("data", "runs", "traces", "observations", "spans", "items")
"""The keys under which an API lists records."""
_LISTS = ("data", "runs", "traces", "spans", "items", "resourceSpans", "scopeSpans")
_HEADERS = ("id", "name", "type", "input", "output", "inputs", "outputs", "start_time", "timestamp")
_OURS = {*schema.types("logs"), SPAN_ID, DAMAGED, UNRECORDED, "redacted", "grade_as_is"}
_OURS |= {OWN_INSTRUCTIONS}
_TRACE_ID = re.compile(r'trace_?id": ?"([^"]{1,100})"', re.I)
_SNIFFED = 20
_start = attrgetter("start")


def records_in(values: Iterable[Any], depth: int = 4) -> Iterator[Any]:
    """Yield each record with plain keys, out of any list or page that holds it."""
    for value in values:
        if type(value) is list and depth:
            yield from records_in(value, depth - 1)
        elif not isinstance(value, dict):
            yield value
        elif (
            depth and len(value) < 8 and "id" not in value and (page := _page_in(value)) is not None
        ):
            yield from records_in(page, depth - 1)
        else:
            yield with_plain_keys(value)


def _page_in(value: dict[str, Any]) -> list[Any] | None:
    return next((value[key] for key in _PAGES if type(value.get(key)) is list), None)


def _format_of(record: Any) -> int | None:
    if isinstance(record, dict):
        return next((n for n, (is_one, _) in enumerate(_FORMATS) if is_one(record)), None)
    return None


def _first_format(records: Iterator[Any]) -> tuple[list[Any], int | None]:
    """Take records up to the first that is of a known format. Those before may be damaged."""
    taken, number = [], None
    for record in records:
        taken.append(record)
        if (number := _format_of(record)) is not None or len(taken) == _SNIFFED:
            break
    return taken, number


def is_export(values: Iterable[Any]) -> bool:
    return _first_format(records_in(values))[1] is not None


class Exports:
    """One request's spans may be in several files, so all are read before any trace is made."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.problems: list[str] = []
        """A sentence for each part of a file that could not be read."""
        self.damaged: dict[str, str] = {}
        self.without_content: list[str] = []
        self.without_request: list[str] = []
        self.without_calls: list[str] = []
        self._traces: dict[str, dict[str, ExportedSpan]] = defaultdict(dict)
        self._events: dict[tuple[str, str], dict[Any, otlp.Event]] = defaultdict(dict)
        self._damage: dict[str, str] = {}
        self._last: ExportedSpan | None = None
        self._count = 0
        self._fields: dict[str, str] = {}

    @property
    def name(self) -> str:
        return _some([*dict.fromkeys(self.names)], ", ") or "The folder"

    def read_file(self, path: Path, otlp_only: bool = False) -> bool:
        """Read a file if it is an export, and return whether it is."""
        if otlp_only and _first_format(records_in(read_records(path, _LISTS, _HEADERS)))[1] != 0:
            return False
        return self.read(read_records(path, _LISTS, _HEADERS), path.name)

    def skip(self, path: Path) -> None:
        """Note a file in an export's folder that holds something else. Empty ones are usual."""
        if any(True for _ in read_records(path, _LISTS, _HEADERS)):
            self.problems.append(f"{path.name} is no export that we know, and was skipped.")

    def read(self, values: Iterable[Any], name: str, is_known: bool = False) -> bool:
        """Read records if they are an export, which its first few show."""
        records = records_in(values)
        first, number = _first_format(records)
        if number is None and not is_known:
            return False
        self.names.append(name)
        self._last = None
        for place, record in enumerate(chain(first, records), 1):
            if self._count > MAX_SPANS:
                raise InputError(
                    f"{name} takes the export over the limit of {MAX_SPANS:,} spans. Load a part "
                    "at a time."
                )
            if isinstance(record, Unreadable):
                self._lose(record)
                continue
            try:
                # Langfuse's two kinds share a reader, but any file may have been joined to another.
                if number is None or not _FORMATS[number][0](record):
                    number = number if (own := _format_of(record)) is None else own
                if reader := _FORMATS[number or 0][1]:
                    for span in reader(record):
                        self._add(span)
                else:
                    self._read_otlp(record, f"{name} record {place}")
            except UNREADABLE as error:
                self._lose_record(record, f"{name} record {place}", error)
        return True

    def _read_otlp(self, export: dict[str, Any], where: str) -> None:
        if not otlp.is_export(export):
            raise KeyError("resourceSpans")
        for given, service, library in otlp.parts_of(export):
            try:
                found = otlp.read(given, service, library)
            except UNREADABLE as error:
                self._lose_record(given, f"A span in {where}", error)
                continue
            if isinstance(found, ExportedSpan):
                self._add(found)
            elif found.name.startswith("gen_ai.") or "gen_ai." in "".join(found.attributes):
                self._events[found.trace, found.span][found.key, found.name] = found

    def _add(self, span: ExportedSpan) -> None:
        spans = self._traces[span.trace]
        self._count += 1
        if span.end is not None or span.id not in spans:  # An earlier export may have it unended.
            spans[span.id] = span
        if last := self._last:  # A million spans hold these a million times otherwise.
            if span.fields == last.fields:
                span.fields = last.fields
            if span.trace == last.trace:
                span.trace = last.trace
        self._last = span

    def _lose_record(self, record: Any, where: str, error: Exception) -> None:
        why = f"it has no {error}" if isinstance(error, KeyError) else f"{error!s:.100}"
        text = as_json(record).decode() if isinstance(record, dict) else ""
        self._lose(Unreadable(f"{where} can't be read: {why}.", text))

    def _lose(self, lost: Unreadable) -> None:
        """Any trace that is named in what was lost may have lost a span, even a tool's."""
        ids = [*dict.fromkeys(_TRACE_ID.findall(lost.text))]
        self.problems.append(lost.problem + (f" It is of {_some(ids, ', ')}." if ids else ""))
        # A span that does not say whose it is most likely belongs with the one before it.
        is_a_span = lost.is_the_rest or (not ids and lost.text.lstrip().startswith("{"))
        if self._last and is_a_span and "" not in self._traces[self._last.trace]:
            ids.append(self._last.trace)
        if not lost.is_the_rest and not lost.text.startswith(
            "{"
        ):  # A row, whose cells have no names.
            ids += lost.text.split(",")[:100]
        why = f"it may have lost a span, since {lost.problem.removesuffix('.')}"
        for id in ids:
            self._damage[id] = self._damage[id.lower()] = why

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield a row for each request, the earliest first, and let go of its spans."""
        self._apply_events()
        traces = self._traces
        drop_stray_copies(traces)
        starts = {id: min(map(_start, each.values())) for id, each in traces.items()}
        earlier: dict[str, Earlier] = defaultdict(Earlier)
        for id in sorted(starts, key=starts.__getitem__):
            yield from self._rows_of(id, traces.pop(id), earlier)

    def _apply_events(self) -> None:
        for (trace, id), events in self._events.items():
            if span := self._traces.get(trace, {}).get(id):
                content: dict[str, Any] = {}
                for event in events.values():
                    from_event(content, event.name, event.attributes, event.body)
                try:
                    said = described(content, trace, id, None, span.name, span.start, span.end)
                except UNREADABLE as error:
                    span.damage = f"has an event that can't be read ({error!s:.100})"
                    continue
                span.input, span.output = span.input or said.input, span.output or said.output
                span.is_whole |= said.is_whole
        self._events.clear()

    def _rows_of(
        self,
        id: str,
        spans: dict[str, ExportedSpan],
        earlier: dict[str, Earlier],
    ) -> Iterator[dict[str, Any]]:
        try:
            made = [trace_row(request) for request in requests_in(spans)]
        except UNREADABLE as error:
            made = [(damaged_row([*spans.values()], error), {}, True)]
        if id in self._damage:
            row, fields, is_whole = next(filter(None, made), None) or ({}, {}, True)
            asked = {name: row[name] for name in ("history", OWN_INSTRUCTIONS) if name in row}
            made = [(asked | damaged_row([*spans.values()], self._damage[id]), fields, is_whole)]
        if not made and any(span.kind == "tool" for span in spans.values()):
            self.without_request.append(id)
        for number, each in enumerate(made):
            if each is None:
                self.without_content.append(id)
                continue
            row, fields, is_whole = each
            row["id"] = f"{id}-{row.get(SPAN_ID, number)}" if number else id
            if DAMAGED in row:
                self.damaged[row["id"]] = row[DAMAGED]
            elif UNRECORDED in row:
                self.without_calls.append(row["id"])
            if history := row.get("history"):
                if CONVERSATION in fields:
                    before = earlier[as_text(fields[CONVERSATION])]
                    if fields.get(RESUMED):
                        before.take_back(history[-1])
                    outline = row.get(schema.OUTLINE) or []
                    history = before.continued(history, row.get("output"), is_whole, outline)
                _split_question(row, history)
            for name in ("history", "output_tool_calls", schema.OUTLINE, "spans"):
                if row.get(name):
                    row[name] = as_json(row[name]).decode()
            for name, value in fields.items():
                if type(value) is str and name in self._fields:
                    row[self._fields[name]] = value
                else:
                    self._add_field(row, name, value)
            yield row

    def _add_field(self, row: dict[str, Any], name: str, value: Any) -> None:
        if type(value) is list and all(type(each) is str for each in value):
            value = ", ".join(value)
        if name in self._fields or len(self._fields) < MAX_FIELDS:
            row[self._fields.setdefault(name, _field_name(name))] = value
        else:
            row.setdefault("other_fields", {})[name] = value

    def report(self) -> str:
        """Return what was damaged or left out, counted and named. Empty if all was whole."""
        lines = []
        if self.damaged:
            named = _some([f"{id}: {why}" for id, why in self.damaged.items()], "\n  ")
            lines.append(
                f"{counted(len(self.damaged), 'damaged trace')}, which will not be scored. The "
                f'column "{DAMAGED}" says why.\n  {named}'
            )
        if self.problems:
            count, named = counted(len(self.problems), "record"), _some(self.problems, "\n  ")
            lines.append(f"{count} could not be read.\n  {named}")
        for ids, what, advice in [
            (self.without_content, "left out, with no content", HOW_TO_RECORD),
            (self.without_request, "left out, with a tool's span and no request", _ONE_TRACE),
            (self.without_calls, "whose tool calls may not all be in the export", _ALL_SPANS),
        ]:
            if ids:
                lines.append(f"{counted(len(ids), 'trace')} {what}: {_some(ids, ', ')}. {advice}")
        return "\n".join(lines)

    def warn(self) -> None:
        if report := self.report():
            warnings.warn(f"{self.name}: {report}", stacklevel=4)


_ONE_TRACE = "Run tools within their request's trace, or checks of tool calls will not see them."
_ALL_SPANS = (
    "No check of tool calls will pass on these. If spans, observations or runs were left out, load "
    "them too. A request that called no model and no tool looks the same, even when it is whole."
)


def _some(names: list[str], separator: str) -> str:
    more = [f"and {len(names) - NAMED:,} more"] if len(names) > NAMED else []
    return separator.join(names[:NAMED] + more)


def _field_name(name: str) -> str:
    name = str(name).strip()
    return f"case_{name}" if column_key(name) in _OURS else name


def _split_question(row: dict[str, Any], history: list[Message]) -> None:
    """Put the user's last message in `input`. `history` is kept only if it says more."""
    last = history[-1]
    if last["role"] == "user" and type(last.get("content")) is str:
        row["input"] = last["content"]
        if len(history) == 1:
            history = []
    row["history"] = history or None
