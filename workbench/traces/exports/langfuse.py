"""Langfuse's traces and observations, from its UI, its API or its blob storage export."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from workbench.tables.cells import as_text
from workbench.traces.exports.spans import (
    CONVERSATION,
    KINDS,
    ExportedSpan,
    as_dict,
    count_of,
    own_metadata,
    packed,
    seconds_of,
    unpacked,
    unquoted,
    with_plain_keys,
)

_TYPES = "span generation event agent tool chain retriever evaluator embedding guardrail"
_FIELDS = {
    **{"sessionid": CONVERSATION, "userid": "user_id", "tags": "tags", "tracetags": "tags"},
    **{"environment": "environment", "release": "release", "version": "version"},
    **{"tracename": "trace_name", "promptname": "prompt_name", "promptversion": "prompt_version"},
}


def is_observation(record: dict[str, Any]) -> bool:
    kind = str(unquoted(record.get("type"))).lower()
    return record.keys() >= {"id", "traceid", "starttime"} and kind in _TYPES.split()


def is_trace(record: dict[str, Any]) -> bool:
    if not record.keys() >= {"id", "timestamp"} or "traceid" in record:
        return False
    is_listed = "observations" in record and record.keys() & {"projectid", "sessionid", "tags"}
    return bool(is_listed or record.keys() & {"htmlpath", "bookmarked"}) or (
        record.keys() >= {"tags", "name"} and bool(record.keys() & {"public", "projectid"})
    )


def is_score(record: dict[str, Any]) -> bool:
    return record.keys() >= {"id", "name", "datatype", "source"}


def read(record: dict[str, Any]) -> Iterator[ExportedSpan]:
    if isinstance(record.get("id"), str) and '"' in record["id"] + str(record.get("name")):
        record = {key: unquoted(value) for key, value in record.items()}  # The UI's CSV files.
    if "starttime" in record or "traceid" in record:
        yield _observation(record, record["traceid"])
        return
    trace, start = as_text(record["id"]), seconds_of(record["timestamp"])
    listed = unpacked(record.get("observations")) or []
    yield ExportedSpan(
        *(trace, "", None, as_text(record.get("name")) or "trace", "chain"),
        *(start, start + max(float(record.get("latency") or 0), 0), *_content(record), None),
        _fields(record) | ({"trace_name": record["name"]} if record.get("name") else {}),
        cost=float(record.get("totalcost") or 0) or None,
        is_summary=True,
        children=len(listed),
    )
    for each in listed:
        if isinstance(each, dict):  # A list of traces has only their ids.
            yield _observation(with_plain_keys(each), trace)


def _observation(record: dict[str, Any], trace: Any) -> ExportedSpan:
    kind, start = str(record["type"]).lower(), seconds_of(record["starttime"])
    end = seconds_of(record["endtime"]) if record.get("endtime") else None
    error = (record.get("statusmessage") or "error") if record.get("level") == "ERROR" else None
    span = ExportedSpan(
        *(as_text(trace), as_text(record["id"]), as_text(record.get("parentobservationid"))),
        *(as_text(record.get("name")) or kind, KINDS.get(kind, "chain"), start),
        *(end or (start if kind == "event" else None), *_content(record), error, _fields(record)),
    )
    span.is_top = record.get("isrootobservation") in (True, "true", "True")
    if kind in ("generation", "embedding"):
        span.model = record.get("model") or record.get("providedmodelname")
        add_usage(span, record.get("usagedetails") or record.get("usage"))
        cost = as_dict(record.get("costdetails")).get("total")
        span.cost = float(cost or record.get("totalcost") or record.get("calculatedtotalcost") or 0)
    return span


def add_usage(span: ExportedSpan, given: Any) -> None:
    """Langfuse counts cached and reasoning tokens apart, as `input_cache_read`, for instance."""
    usage = as_dict(given)

    def total(word: str, openais: str) -> int | None:
        counts = [n for k, n in usage.items() if n and word in k and "ost" not in k]
        return count_of(usage.get(openais)) or sum(int(float(n)) for n in counts) or None

    usage = {key: count for key, count in usage.items() if not isinstance(count, dict)}
    span.input_tokens = total("input", "prompt_tokens")
    span.output_tokens = total("output", "completion_tokens")


def _content(record: dict[str, Any]) -> tuple[Any, Any]:
    given, said = record.get("input"), record.get("output")
    return (
        None if given in ("", "null") else packed(unquoted(given)),
        None if said in ("", "null") else packed(unquoted(said)),
    )


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    metadata = own_metadata(as_dict(record["metadata"])) if "metadata" in record else {}
    fields = {name: unquoted(value) for name, value in metadata.items()}
    for key in _FIELDS.keys() & record.keys():
        if value := unpacked(record[key]):
            fields[_FIELDS[key]] = value
    return fields
