"""Langfuse's traces and observations, from its UI, its API or its blob storage export."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from workbench.tables.schema import aliases
from workbench.text.json_values import as_text
from workbench.traces.exports.spans import (
    CONVERSATION,
    KINDS,
    ExportedSpan,
    as_dict,
    count_of,
    is_pause,
    own_metadata,
    packed,
    seconds_of,
    unpacked,
    unquoted,
    with_plain_keys,
)

_TYPES = {
    *("SPAN", "GENERATION", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR"),
    *("EMBEDDING", "GUARDRAIL"),
}
_IN_A_TRACE = {
    *("name", "observations", "sessionid", "userid", "projectid", "tags", "metadata", "release"),
    *("public", "environment", "totalcost"),
}
_NOT_IN_A_TRACE = {"traceid", "toolcalls", "outputtoolcalls", "error"}.union(
    name.replace("_", "")
    for column in ("input", "output", "history")
    for name in aliases("logs")[column]
)
"""These mark a log of the user's own."""
_FIELDS = {
    **{"sessionid": CONVERSATION, "userid": "user_id", "tags": "tags", "tracetags": "tags"},
    **{"environment": "environment", "release": "release", "version": "version"},
    **{"tracename": "trace_name", "promptname": "prompt_name", "promptversion": "prompt_version"},
}


def is_observation(record: dict[str, Any]) -> bool:
    is_timed = "traceid" in record and "starttime" in record and "id" in record
    return is_timed and str(record.get("type")).strip('"').upper() in _TYPES


def is_trace(record: dict[str, Any]) -> bool:
    if "id" not in record or "timestamp" not in record or not _NOT_IN_A_TRACE.isdisjoint(record):
        return False
    if "htmlpath" in record or "bookmarked" in record:
        return True
    usual = record.keys() & _IN_A_TRACE
    return len(usual) >= (2 if "observations" in usual else 4 if "tags" in usual else 5)


def is_score(record: dict[str, Any]) -> bool:
    return record.keys() >= {"id", "name", "datatype", "source"} and "input" not in record


def read(record: dict[str, Any]) -> Iterator[ExportedSpan]:
    if '"' in f"{record.get('id')}{record.get('name')}":
        record = {key: unquoted(value) for key, value in record.items()}  # The UI's CSV files.
    if "starttime" in record or "traceid" in record:
        yield _observation(record, record["traceid"])
        return
    trace, start = as_text(record["id"]), seconds_of(record["timestamp"])
    listed = unpacked(record.get("observations")) or []
    summary = ExportedSpan(
        *(trace, "", None, as_text(record.get("name")) or "trace", "chain"),
        *(start, start + max(float(record.get("latency") or 0), 0), None, None, None),
        _fields(record) | ({"trace_name": record["name"]} if record.get("name") else {}),
        cost=float(record.get("totalcost") or 0) or None,
        children=len(listed),
    )
    summary.input, summary.output = _content(record.get("input")), _content(record.get("output"))
    yield summary
    for each in listed:
        if isinstance(each, dict):  # A list of traces has only their ids.
            yield _observation(with_plain_keys(each), trace)


def _observation(record: dict[str, Any], trace: Any) -> ExportedSpan:
    get = record.get
    kind, start = record["type"].lower(), seconds_of(record["starttime"])
    end = seconds_of(end) if (end := get("endtime")) else start if kind == "event" else None
    span = ExportedSpan(
        str(trace),
        str(record["id"]),
        str(get("parentobservationid", "")),
        str(get("name") or kind),
        KINDS.get(kind, "chain"),
        start,
        end,
        _content(get("input")),
        _content(get("output")),
        error_in(get("level"), get("statusmessage")),
        _fields(record),
    )
    span.is_top = get("isrootobservation") in (True, "true", "True")
    if kind == "generation" or kind == "embedding":
        span.model = get("model") or get("providedmodelname")
        add_usage(span, get("usagedetails") or get("usage"))
        cost = get("totalcost") or get("calculatedtotalcost")
        span.cost = float(cost or as_dict(get("costdetails")).get("total") or 0)
    return span


def error_in(level: Any, message: Any) -> str | None:
    """Return what stopped an observation. A pause has a message too, but at any level."""
    return as_text(message) or "error" if level == "ERROR" or is_pause(message) else None


def add_usage(span: ExportedSpan, given: Any) -> None:
    """Langfuse counts cached and reasoning tokens apart, as `input_cache_read`, for instance."""
    used, made = 0, 0
    for name, count in as_dict(given).items():
        if count and type(count) is not dict and not name.endswith(("Cost", "_cost")):
            if "input" in name or name == "prompt_tokens":
                used += count_of(count) or 0
            elif "output" in name or name == "completion_tokens":
                made += count_of(count) or 0
    span.input_tokens, span.output_tokens = used or None, made or None


def _content(value: Any) -> Any:
    if type(value) is not str:
        return packed(value)
    return None if value in ("", "null") else unquoted(value) if value[0] == '"' else value


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    fields = {}
    if metadata := record.get("metadata"):
        fields = {name: unquoted(value) for name, value in own_metadata(as_dict(metadata)).items()}
    for key, name in _FIELDS.items():
        if key in record and (value := unpacked(record[key]) if name == "tags" else record[key]):
            fields[name] = value
    if record.get("sessionid"):  # As its SDK names it. Only such a session can be given a score.
        fields["session.id"] = record["sessionid"]
    return fields
