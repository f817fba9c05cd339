"""OpenTelemetry's spans and events, in OTLP's JSON."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from workbench.text.json_values import as_text
from workbench.traces.exports.conventions import described, from_event
from workbench.traces.exports.spans import INTERRUPT, ExportedSpan, likely

_SERVICE = {"service.name": "service", "service.version": "service_version"}
_PARENT_IS_REMOTE = 0x200


@dataclass(slots=True)
class Event:
    """A span's content, which was sent as a log record."""

    trace: str
    span: str
    key: tuple[Any, ...]
    """The same in two files that both hold the event."""
    name: str
    attributes: dict[str, Any]
    body: Any


def is_export(record: dict[str, Any]) -> bool:
    is_span = record.keys() >= {"traceid", "spanid", "starttimeunixnano"}
    return is_span or not record.keys().isdisjoint(["resourcespans", "resourcelogs", "batches"])


def parts_of(export: dict[str, Any]) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each span or log record of an export, with its service's fields and its library."""
    if "spanid" in export:  # As Phoenix's API gives them.
        spelling = {"traceid": "traceId", "spanid": "spanId", "parentspanid": "parentSpanId"}
        spelling |= {f"{each}timeunixnano": f"{each}TimeUnixNano" for each in ("start", "end")}
        yield {spelling.get(key, key): value for key, value in export.items()}, {}, None
    groups = [*export.get("resourcespans", ()), *export.get("resourcelogs", ())]
    for group in groups or export.get("batches", ()):  # Grafana Tempo's name for them.
        resource = _attributes((group.get("resource") or {}).get("attributes"))
        service = {ours: resource[key] for key, ours in _SERVICE.items() if key in resource}
        for scope in group.get("scopeSpans") or group.get("scopeLogs") or ():
            library = (scope.get("scope") or {}).get("name")
            for record in scope.get("spans") or scope.get("logRecords") or ():
                yield record, service, library


def read(given: Any, service: dict[str, Any], library: str | None) -> ExportedSpan | Event:
    trace, id = given.get("traceId", "").lower(), given.get("spanId", "").lower()
    attributes = _attributes(given.get("attributes"))
    if "startTimeUnixNano" not in given and given.keys() & {"body", "eventName", "attributes"}:
        name = given.get("eventName") or attributes.get("event.name") or ""
        key = given.get("timeUnixNano"), given.get("observedTimeUnixNano"), str(given.get("body"))
        if "name" not in given:
            return Event(trace, id, key, name, attributes, _unboxed(given.get("body") or {}))
    if not (trace and id):
        raise KeyError("spanId" if trace else "traceId")
    raised, is_paused = None, False
    if events := given.get("events"):
        content: dict[str, Any] = {}
        for event in events:
            found = _attributes(event.get("attributes"))
            from_event(content, event.get("name", ""), found, None)
            raised = found.get("exception.message", raised)
            is_paused |= found.get("exception.type") == INTERRUPT
        attributes = content | attributes
    start, end = int(given["startTimeUnixNano"]) / 1e9, int(given.get("endTimeUnixNano") or 0) / 1e9
    parent, name = (given.get("parentSpanId") or "").lower(), given.get("name") or ""
    span = described(attributes, trace, id, parent, name, likely(start), end or None)
    span.library = library
    span.fields = service | span.fields if span.fields else service
    if parent and int(given.get("flags") or 0) & _PARENT_IS_REMOTE:
        span.is_top = True
    status, kind = given.get("status") or {}, attributes.get("error.type")
    if is_paused:
        span.error = f"{INTERRUPT}: {raised}"
    elif kind or status.get("code") in (2, "2", "STATUS_CODE_ERROR"):
        said = status.get("message") or span.error or raised
        span.error = ": ".join(filter(None, [as_text(kind), said])) or "error"
    if (lost := given.get("droppedAttributesCount")) and int(lost) and span.kind == "model":
        span.damage = "lost attributes to OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
    return span


def _attributes(pairs: Any) -> dict[str, Any]:
    found = {}
    for pair in pairs or ():
        if not (boxed := pair.get("value")):
            continue
        if "stringValue" in boxed:
            found[pair["key"]] = boxed["stringValue"]
        elif "intValue" in boxed:
            found[pair["key"]] = int(boxed["intValue"])
        elif (value := _unboxed(boxed)) is not None:
            found[pair["key"]] = value
    return found


def _unboxed(boxed: dict[str, Any]) -> Any:
    """Return the value inside one of OTLP's, such as `{"stringValue": "a"}`."""
    for kind, value in boxed.items():
        if value is None:
            continue
        if kind in ("intValue", "int_value"):
            return int(value)  # 64-bit numbers come as text.
        if kind in ("arrayValue", "array_value"):
            return [_unboxed(each or {}) for each in value.get("values") or ()]
        is_object = kind in ("kvlistValue", "kvlist_value")
        return _attributes(value.get("values")) if is_object else value
    return None
