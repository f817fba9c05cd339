"""LangSmith's runs, from its API, its SDK or its bulk export."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from workbench.messages import read_usage
from workbench.text.json_values import as_text
from workbench.traces.exports.spans import (
    KINDS,
    ExportedSpan,
    as_dict,
    count_of,
    own_metadata,
    packed,
    seconds_of,
    unpacked,
    with_plain_keys,
)

PROJECT = "langsmith_project_id"
_NOTHING: tuple[object, ...] = (None, "", "null", "{}", {})


def is_run(record: dict[str, Any]) -> bool:
    return "runtype" in record and "starttime" in record and "id" in record


def read(record: dict[str, Any], above: ExportedSpan | None = None) -> Iterator[ExportedSpan]:
    id, parent = as_text(record["id"]), as_text(record.get("parentrunid"))
    # Each part of the dotted order is a time, "Z" and an id, from the root down.
    order = record.get("dottedorder") or ""
    root = record.get("traceid") or order.partition(".")[0].partition("Z")[2]
    if not parent:
        parent = above.id if above else order.rpartition(".")[0].rpartition("Z")[2]
    if parent and not (root or above):
        raise ValueError("it has a parent, but no trace_id or dotted_order")
    kind = KINDS.get(record["runtype"].lower(), "chain")
    extra = as_dict(record.get("extra"))
    metadata = as_dict(extra.get("metadata") or record.get("metadata"))
    given, said = record.get("inputs"), record.get("outputs")
    span = ExportedSpan(
        *(as_text(root) or (above.trace if above else id), id, parent),
        *(as_text(record.get("name")), kind, seconds_of(record["starttime"])),
        seconds_of(record["endtime"]) if record.get("endtime") else None,
        None if given in _NOTHING else packed(given),
        None if said in _NOTHING else packed(said),
        record.get("error") or ("error" if record.get("status") == "error" else None),
        {} if parent and kind != "chain" else own_metadata(metadata),
        call_id=extra.get("tool_call_id"),
    )
    if kind == "model" or not parent:  # A chain's figures are the sums of its models'.
        span.model = metadata.get("ls_model_name")
        span.input_tokens = count_of(record.get("prompttokens"))
        span.output_tokens = count_of(record.get("completiontokens"))
        span.cost = float(record.get("totalcost") or 0)
        if not span.input_tokens and "usage_metadata" in metadata:
            usage = read_usage(metadata["usage_metadata"])
            span.input_tokens, span.output_tokens = usage.input_tokens, usage.output_tokens
    if not parent:
        span.children = len(unpacked(record.get("childrunids")) or ())
        if tags := unpacked(record.get("tags")):
            span.fields["tags"] = tags
        if record.get("sessionid"):  # A project was once called a session.
            span.fields[PROJECT] = as_text(record["sessionid"])
    yield span
    for child in (unpacked(record["childruns"]) or ()) if "childruns" in record else ():
        yield from read(with_plain_keys(child), span)
