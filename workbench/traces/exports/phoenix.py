"""Phoenix's spans, as rows of its data frames or as its API lists them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from workbench.text.json_values import as_text
from workbench.traces.exports.conventions import described
from workbench.traces.exports.spans import INTERRUPT, ExportedSpan, as_dict, seconds_of, unpacked

_TEXTS = ("input.value", "output.value", "final_result")
_INTERRUPTED = re.compile(rf"exception\.type\W+{re.escape(INTERRUPT)}")
"""Events come as a list, as JSON, or as pandas prints them."""


def is_span(record: dict[str, Any]) -> bool:
    has_ids = "context.traceid" in record or "trace_id" in as_dict(record.get("context"))
    return has_ids and "starttime" in record


def read(record: dict[str, Any]) -> Iterator[ExportedSpan]:
    """This also reads what OpenTelemetry's `span.to_json()` writes, which has the same shape."""
    context, status = as_dict(record.get("context")), as_dict(record.get("status"))
    attributes = dict(as_dict(record.get("attributes")))
    for key, value in record.items():
        if key.startswith("attributes."):
            attributes[key[len("attributes.") :]] = value
    for key in [key for key, value in attributes.items() if type(value) in (str, dict)]:
        if "." not in key and key not in _TEXTS and key != "metadata":
            _flatten(attributes, key, unpacked(attributes.pop(key)))
    if kind := record.get("spankind"):
        attributes.setdefault("openinference.span.kind", kind)
    span = described(
        attributes,
        _id(record.get("context.traceid") or context["trace_id"]),
        _id(record.get("context.spanid") or context["span_id"]),
        _id(record.get("parentid")),
        as_text(record.get("name")),
        seconds_of(record["starttime"]),
        seconds_of(record["endtime"]) if record.get("endtime") else None,
    )
    if _INTERRUPTED.search(str(record.get("events"))):
        span.error = f"{INTERRUPT}: {_raised(record['events'])}"
    elif (record.get("statuscode") or status.get("status_code")) == "ERROR":
        span.error = record.get("statusmessage") or status.get("description") or "error"
    yield span


def _id(value: Any) -> str:
    return as_text(value).lower().removeprefix("0x")


def _flatten(attributes: dict[str, Any], key: str, value: Any) -> None:
    """Phoenix nests the attributes that it has no column for. This gives them their names back."""
    if isinstance(value, dict):
        for name, inner in value.items():
            _flatten(attributes, f"{key}.{name}", inner)
    elif value is not None:
        attributes[key] = value


def _raised(events: Any) -> str:
    """Return the message of a span's exception, unless its events are as pandas prints them."""
    match unpacked(events) if isinstance(events, str) else [*events]:
        case [*_, {"attributes": {"exception.message": str(message)}}]:
            return message
    return ""
