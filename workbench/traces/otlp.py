"""OpenTelemetry's GenAI spans, in OTLP JSON, as one trace for each request that they served."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.messages import read_messages
from workbench.messages.endings import ending_for
from workbench.messages.parts import is_part
from workbench.records import Message, ToolCall, text_of, tool_calls_of
from workbench.tables.cells import as_text, json_or_text, plain
from workbench.tables.reader import Table, from_dicts, read_json
from workbench.traces.conversations import unfinished_error

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_AGENTS = ("invoke_agent", "invoke_workflow")
_MODEL_CALLS = ("chat", "generate_content", "text_completion")
_FIELDS = {
    "gen_ai.request.model": "model",
    "gen_ai.response.model": "model",
    "gen_ai.provider.name": "provider",
    "gen_ai.conversation.id": "conversation_id",
    "gen_ai.agent.name": "agent_name",
    "service.name": "service",
    "service.version": "service_version",
}
_PROTOCOL_PREFIXES = (
    "gen_ai.",
    "error.",
    "server.",
    "http.",
    "url.",
    "network.",
    "client.",
    "otel.",
)
_STATUS_ERROR = ("2", "STATUS_CODE_ERROR")


def is_otlp(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".jsonl", ".ndjson") or not path.is_file():
        return False
    with path.open("rb") as file:
        start = b"".join(file.read(200).split())
    return b'{"resourceSpans"' in start or b'{"resourceLogs"' in start


@dataclass(slots=True)
class Span:
    id: str
    parent: str
    name: str
    start: int
    end: int
    error: str | None
    attributes: dict[str, Any]

    @property
    def operation(self) -> str | None:
        named = self.attributes.get("gen_ai.operation.name")
        return named or ("chat" if "gen_ai.request.model" in self.attributes else None)


class Spans:
    """Gathers spans from any number of files, since one request's may be in several."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._traces: dict[str, dict[str, Span]] = defaultdict(dict)
        self._events: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)

    def read(self, path: Path) -> None:
        self.names.append(path.name)
        for line, export in read_json(path):
            try:
                for each in export if isinstance(export, list) else [export]:
                    self._add(plain(each))
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise InputError(f"{path.name} line {line} is not OTLP JSON ({error!r}).") from None

    def _add(self, export: dict[str, Any]) -> None:
        for resource, given in _records(export, "Spans", "spans"):
            attributes = {k: v for k, v in resource.items() if k in _FIELDS}
            for holder in (*given.get("events", ()), given):
                found = _attributes(holder)
                own = holder is given
                attributes |= {k: v for k, v in found.items() if own or k.startswith("gen_ai.")}
            status, error = given.get("status") or {}, attributes.get("error.type")
            if error or as_text(status.get("code")) in _STATUS_ERROR:
                error = ": ".join(filter(None, [as_text(error), status.get("message")])) or "error"
            ids = given["spanId"].lower(), (given.get("parentSpanId") or "").lower()
            times = int(given["startTimeUnixNano"]), int(given["endTimeUnixNano"])
            span = Span(*ids, given.get("name", ""), *times, error, attributes)
            self._traces[given["traceId"].lower()][span.id] = span
        for _, event in _records(export, "Logs", "logRecords"):
            found = {k: v for k, v in _attributes(event).items() if k.startswith("gen_ai.")}
            self._events[event.get("traceId", "").lower(), event.get("spanId", "").lower()] |= found

    def table(self) -> Table:
        """Return one row for each request that the spans served."""
        name, rows = ", ".join(self.names[:3]), []
        for trace_id, spans in self._traces.items():
            for span in spans.values():
                span.attributes = self._events.get((trace_id, span.id), {}) | span.attributes
            requests = _requests(sorted(spans.values(), key=lambda span: (span.start, -span.end)))
            for number, request in enumerate(requests):
                try:
                    row = _trace_row(request, spans)
                except (LookupError, TypeError, AttributeError, ValueError) as error:
                    raise InputError(
                        f"{name}: the messages in trace {trace_id} are not as OpenTelemetry's "
                        f"GenAI conventions give them ({error!r:.100}). Are they cut short?"
                    ) from None
                rows.append({"id": f"{trace_id}-{request[0].id}" if number else trace_id} | row)
        if not any(row["history"] for row in rows):
            raise InputError(
                f"{name} has no span or event with {_INPUT}. Content is recorded only on request: "
                "turn that on in your instrumentation, with "
                "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental."
            )
        # A request whose content was not recorded can't be judged, but one that failed counts.
        return from_dicts(
            name, "trace", enumerate((r for r in rows if r["history"] or r["error"]), 1)
        )


def _records(export: dict[str, Any], kind: str, key: str) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield each span or log record of an export, with its resource's attributes."""
    for group in export.get(f"resource{kind}", ()):
        resource = _attributes(group.get("resource") or {})
        for scope in group.get(f"scope{kind}", ()):
            yield from ((resource, record) for record in scope.get(key, ()))


def _attributes(holder: dict[str, Any], key: str = "attributes") -> dict[str, Any]:
    return {pair["key"]: _unbox(pair.get("value") or {}) for pair in holder.get(key, ())}


def _unbox(boxed: dict[str, Any]) -> Any:
    """Return the value inside one of OTLP's, such as `{"stringValue": "a"}`."""
    kind, value = next(iter((boxed or {"": None}).items()))
    if kind == "arrayValue":
        return [_unbox(each) for each in value.get("values", ())]
    if kind == "kvlistValue":
        return _attributes(value, "values")
    return int(value) if kind == "intValue" else value  # 64-bit numbers come as text.


def _requests(spans: list[Span]) -> list[list[Span]]:
    """Group a trace's spans by request. In a whole conversation, each outermost agent's is one."""
    by_id = {span.id: span for span in spans}
    groups: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.operation:
            agents = [s.id for s in _ancestry(span, by_id) if s.operation in _AGENTS]
            groups[agents[-1] if agents else ""].append(span)
    if len(groups) > 1:
        groups.pop("", None)
    answering = (*_AGENTS, *_MODEL_CALLS)
    return [group for group in groups.values() if any(s.operation in answering for s in group)]


def _ancestry(span: Span | None, by_id: dict[str, Span]) -> list[Span]:
    """Return the span and its ancestors, the nearest first."""
    found: dict[str, Span] = {}
    while span and span.id not in found and len(found) < 100:
        found[span.id] = span
        span = by_id.get(span.parent)
    return [*found.values()]


def _trace_row(spans: list[Span], by_id: dict[str, Span]) -> dict[str, Any]:
    """Return one request's spans as a row of a log."""
    agent = [span for span in spans[:1] if span.operation in _AGENTS]
    calls = [span for span in spans if span.operation in _MODEL_CALLS]
    last = (agent + calls[::-1])[0]
    asked = next((s.attributes for s in agent + calls if _INPUT in s.attributes), {})
    history = [turn for message in _parse_list(asked.get(_INPUT)) for turn in _turns(message)]
    if instructions := _parse_list(asked.get("gen_ai.system_instructions")):
        history = _turns({"role": "system", "parts": instructions}) + history
    said = next((s for s in agent + calls[-1:] if _OUTPUT in s.attributes), None)
    reply = [turn for turn in _reply(said) if turn["role"] == "assistant"] if said else []
    error = last.error
    if reply and not error:
        reasons = _parse_list(said.attributes.get("gen_ai.response.finish_reasons")) if said else []
        reason = reply[-1].get("finish_reason") or next(iter(reasons), None)
        error = unfinished_error(ending_for(reason), reason)
    start, end = spans[0].start, max(span.end for span in spans)

    row: dict[str, Any] = {}
    for span in [*_ancestry(spans[0], by_id)[::-1], last]:
        row |= {k: v for k, v in span.attributes.items() if not k.startswith(_PROTOCOL_PREFIXES)}
    for span in (*calls, *agent):
        row |= {ours: span.attributes[k] for k, ours in _FIELDS.items() if k in span.attributes}
    row = {k: v for k, v in row.items() if k not in _FIELDS and not isinstance(v, list | dict)}
    for name in ("input_tokens", "output_tokens"):
        used = [n for s in calls or agent if (n := s.attributes.get(f"gen_ai.usage.{name}"))]
        row[name] = sum(map(int, used)) if used else None
    steps = [
        {"name": s.name, "kind": s.operation, "latency_s": (s.end - s.start) / 1e9}
        | ({"error": s.error} if s.error else {})
        for s in spans
    ]
    return row | {
        "at": start,
        "history": history or None,
        "output": text_of(reply[-1]) if reply and not error else None,
        "output_tool_calls": None if error else _tool_calls(spans, calls or agent) or None,
        "latency_s": (end - start) / 1e9,
        "error": error,
        "steps": steps if len(steps) > 1 else None,
    }


def _parse_list(value: Any) -> list[Any]:
    """Return a structured attribute, which may have been recorded as JSON text."""
    return (json_or_text(value.strip()) if isinstance(value, str) else value) or []


def _reply(span: Span) -> list[Message]:
    """Return a span's output. A model's several messages are choices, and the first counts."""
    messages = _parse_list(span.attributes.get(_OUTPUT))
    chosen = messages if span.operation in _AGENTS else messages[:1]
    return [turn for message in chosen for turn in _turns(message)]


def _turns(message: dict[str, Any]) -> list[Message]:
    """Return one GenAI message as ours."""
    role = message["role"] if message["role"] in ("user", "system", "developer") else "assistant"
    parts: list[dict[str, Any]] = []
    for part in message["parts"]:
        if part["type"] in ("blob", "uri", "file") and not is_part(part):  # Noted, but not kept.
            part = {"type": "text", "content": f"[{part.get('modality') or 'file'}]"}
        if parts and parts[-1]["type"] == part["type"] == "text":
            part = part | {"content": f"{parts.pop()['content']}\n{part['content']}"}
        elif part["type"] == "tool_call_response":
            part = part | {"content": as_text(part.get("response", part.get("result")))}
        elif part["type"] in ("server_tool_call", "server_tool_call_response"):
            key = "arguments" if part["type"] == "server_tool_call" else "content"
            part = part | {key: part.get(part["type"]), "type": part["type"][len("server_") :]}
        parts.append(part)
    reason = message.get("finish_reason")
    return read_messages({"role": role, "parts": parts, "finish_reason": reason})


def _tool_calls(spans: list[Span], asking: list[Span]) -> list[ToolCall]:
    """Return the calls that the model made, with their results, and any other tool that ran."""
    calls = [call for span in asking for turn in _reply(span) for call in tool_calls_of(turn)]
    by_id = {call["id"]: call for call in calls}
    for span in asking[1:]:
        for message in _parse_list(span.attributes.get(_INPUT)):
            for turn in _turns(message):
                if turn.get("tool_call_id") in by_id:
                    by_id[turn["tool_call_id"]]["output"] = turn["content"]
    unmatched = [*calls]
    for ran in (span.attributes for span in spans if span.operation == "execute_tool"):
        name, id = ran.get("gen_ai.tool.name", "tool"), ran.get("gen_ai.tool.call.id")
        alike = sorted((c for c in unmatched if c["name"] == name), key=lambda c: c["id"] != id)
        if alike:
            unmatched.remove(call := alike[0])
        else:
            call = {"name": name, "args": _parse_list(ran.get("gen_ai.tool.call.arguments")) or {}}
            calls.append(call)
        if "gen_ai.tool.call.result" in ran:
            call["output"] = as_text(ran["gen_ai.tool.call.result"])
    return calls
