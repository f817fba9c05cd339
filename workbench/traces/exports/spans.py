"""A span as any tool exported it, and what the readers of every format share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

import orjson

from workbench.errors import InputError
from workbench.records import dump_json
from workbench.tables.cells import json_or_text
from workbench.tables.column_types import READERS
from workbench.tables.times import EPOCH, TimeReader

Kind = Literal["agent", "chain", "model", "tool", "retriever", "other"]
"""An agent answers a request, and a chain may. `other` is an embedding, say."""

KINDS: dict[str, Kind] = {
    **dict.fromkeys(["agent", "invoke_agent", "invoke_workflow"], "agent"),
    **dict.fromkeys(["llm", "generation", "chat", "completion", "text_completion"], "model"),
    **dict.fromkeys(["tool", "execute_tool"], "tool"),
    **dict.fromkeys(["retriever", "retrieval"], "retriever"),
    **dict.fromkeys(["embedding", "embeddings", "reranker", "rerank", "event"], "other"),
    **dict.fromkeys(["create_agent", "evaluator"], "other"),
    "generate_content": "model",
}
"""Each tool's words for the kinds, in lower case. Any other is a chain."""

CONVERSATION = "conversation_id"
INTERRUPT = "langgraph.errors.GraphInterrupt"
"""LangGraph's pause. OpenInference records it as an event, of a span whose status is OK."""
_PAUSE = re.compile(rf"GraphInterrupt|{re.escape(INTERRUPT)}|[(\[]Interrupt\(|\(\)\Z")
"""The name of that exception, or its text: its interrupts, of which a breakpoint has none."""
_LIBRARIES_OWN = re.compile(
    r"(ls|lc|langgraph|langsmith|langchain|langfuse)_|(checkpoint_ns|checkpoint_id|is_langchain_root"
    r"|tool_call_id|usage_metadata|resourceattributes|scope|attributes)($|\.)",
    re.I,
)


@dataclass(slots=True, eq=False)
class ExportedSpan:
    trace: str
    id: str
    """Empty for the record of a trace itself, which stands above the spans with no parent."""
    parent: str | None
    name: str
    kind: Kind
    start: float
    """Seconds since 1970."""
    end: float | None
    input: Any
    """As `packed` leaves it, and so is `output`. None if it was not recorded."""
    output: Any
    error: str | None
    fields: dict[str, Any]
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    call_id: str | None = None
    """The id of the call that a tool answered."""
    finish_reason: str | None = None
    library: str | None = None
    """What recorded it."""
    is_whole: bool = False
    """Its input is the whole conversation, as the GenAI conventions specify."""
    is_top: bool = False
    """Its parent, if it has one, is known to be no part of the export."""
    children: int = 0
    """How many spans it says are below it."""
    damage: str | None = None
    above: ExportedSpan | None = None
    """Its parent, once the tree is built."""


def is_pause(message: Any) -> bool:
    """Whether this is how a tracer records LangGraph's pause, on the node that asked."""
    return bool(message and _PAUSE.match(str(message)))


def packed(value: Any) -> Any:
    """Return a list or an object as JSON bytes, which take a fraction of the memory."""
    if value is None or type(value) is str:
        return value
    return as_json(value)


def as_json(value: Any) -> bytes:
    try:
        return orjson.dumps(value, str)
    except TypeError:  # orjson refuses broken Unicode, huge numbers and keys that are not text.
        return dump_json(value).encode(errors="replace")


def unpacked(value: Any) -> Any:
    """Return the list or the object that a value may spell out, or else the value."""
    if type(value) is bytes or (type(value) is str and value.startswith(("{", "["))):
        try:
            return orjson.loads(value)
        except ValueError:
            text = value.decode(errors="replace") if isinstance(value, bytes) else value
            try:  # pandas writes Python's spelling to a CSV file.
                return json_or_text(text, doubtful=False)
            except InputError:
                return text
    return value


def as_dict(value: Any) -> dict[str, Any]:
    value = unpacked(value)
    return value if isinstance(value, dict) else {}


def unquoted(value: Any) -> Any:
    """Return text that was written as a JSON string as it was before."""
    if type(value) is str and value.startswith('"'):
        try:
            return orjson.loads(value)
        except ValueError:
            pass
    return value


def seconds_of(value: Any) -> float:
    """Return a time as seconds since 1970. The tools all keep UTC, whether or not they say so."""
    if type(value) is str and value[4:5] == "-":
        try:
            found = datetime.fromisoformat(value)
            seconds = found.timestamp() if found.tzinfo else (found - EPOCH).total_seconds()
        except ValueError:
            seconds = TimeReader([]).read(value)[0]
    elif value is None:
        raise ValueError("it has no time")
    elif type(value) is str and not value.isdigit():
        seconds = TimeReader([]).read(value)[0]
    else:
        seconds = float(value)
        seconds /= 1e9 if seconds > 7e15 else 1e6 if seconds > 7e12 else 1e3 if seconds > 7e9 else 1
    return likely(seconds)


def likely(seconds: float) -> float:
    if not 9e8 < seconds < 7e9:
        raise ValueError(f"{seconds:.0f} seconds since 1970 is not a likely time")
    return seconds


def count_of(value: Any) -> int | None:
    return value if value is None or type(value) is int else READERS["count"][0](value)


def own_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the metadata that an application set, without what libraries add to every span."""
    return {name: value for name, value in metadata.items() if not is_a_librarys(name)}


@lru_cache(4096)
def is_a_librarys(name: str) -> bool:
    return bool(_LIBRARIES_OWN.match(name))


class _PlainKeys(dict[str, str]):
    def __missing__(self, key: str) -> str:
        name = str(key).strip()
        if not name.lower().startswith("attributes."):
            name = re.sub(r"[_ -]", "", name.lower())
        elif not name.startswith("attributes."):  # A spreadsheet's header, restyled.
            name = name.lower().replace(" ", "_")
        if len(self) < 10_000:
            self[key] = name
        return name


_PLAIN_KEYS = _PlainKeys()


def with_plain_keys(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record without its nulls, in which `traceId` and `trace_id` are both `traceid`."""
    return {_PLAIN_KEYS[key]: value for key, value in record.items() if value is not None}
