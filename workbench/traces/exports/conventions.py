"""What a span's attributes mean: OpenTelemetry's GenAI conventions, OpenInference, OpenLLMetry,
and those of Langfuse and pydantic-ai."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.traces.exports.langfuse import add_usage, error_in
from workbench.traces.exports.spans import (
    CONVERSATION,
    KINDS,
    ExportedSpan,
    as_dict,
    count_of,
    is_a_librarys,
    own_metadata,
    packed,
    unpacked,
    unquoted,
)

HOW_TO_RECORD = (
    "Content is recorded only on request. With OpenTelemetry's own instrumentations, set "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only. With OpenInference, unset the "
    "OPENINFERENCE_HIDE_* variables, and with OpenLLMetry, TRACELOOP_TRACE_CONTENT. From Langfuse "
    "or LangSmith, export the inputs and outputs too."
)

_SOURCES = {
    "kind": """openinference.span.kind langfuse.observation.type langsmith.span.kind
        gen_ai.operation.name llm.request.type traceloop.span.kind""",
    "input": """gen_ai.input.messages langfuse.observation.input langfuse.trace.input input.value
        gen_ai.tool.call.arguments traceloop.entity.input gen_ai.retrieval.query.text
        gen_ai.prompt""",
    "output": """gen_ai.output.messages langfuse.observation.output langfuse.trace.output
        retrieval.documents output.value gen_ai.tool.call.result traceloop.entity.output
        gen_ai.retrieval.documents gen_ai.completion final_result""",
    "prompt": "llm.input_messages",
    "reply": "llm.output_messages",
    "system": "gen_ai.system_instructions",
    "model": """gen_ai.response.model llm.model_name langfuse.observation.model.name
        gen_ai.request.model""",
    "input_tokens": "gen_ai.usage.input_tokens llm.token_count.prompt gen_ai.usage.prompt_tokens",
    "output_tokens": """gen_ai.usage.output_tokens llm.token_count.completion
        gen_ai.usage.completion_tokens""",
    "usage": "langfuse.observation.usage_details",
    "cost": "llm.cost.total gen_ai.usage.cost operation.cost langfuse.observation.cost_details",
    "tool": "gen_ai.tool.name tool.name",
    "entity": "traceloop.entity.name",
    "call_id": "gen_ai.tool.call.id tool.id",
    "finish_reason": "gen_ai.response.finish_reasons llm.finish_reason",
    "metadata": "metadata langfuse.trace.metadata langfuse.observation.metadata",
    "level": "langfuse.observation.level",
    "message": "langfuse.observation.status_message",
    "is_top": "langfuse.internal.is_app_root",
}
"""For each thing that we read, the attributes that may hold it, the best first."""
_MEANINGS = {
    key: (meaning, rank)
    for meaning, keys in _SOURCES.items()
    for rank, key in enumerate(keys.split())
}
_FIELDS = {
    **{"gen_ai.conversation.id": CONVERSATION, "langfuse.session.id": "session.id"},
    **{"gen_ai.provider.name": "provider", "llm.provider": "provider", "tag.tags": "tags"},
    **{"gen_ai.agent.name": "agent_name", "langfuse.user.id": "user_id"},
    **{f"langfuse.{name}": name for name in ("environment", "release", "version")},
    **{"langfuse.trace.name": "trace_name", "langfuse.trace.tags": "tags"},
}
_IN_METADATA = re.compile(
    r"(?:(?:langfuse\.(?:trace|observation)\.|langsmith\.)?metadata"
    r"|traceloop\.association\.properties)\.(.+)"
)
_NUMBERED = re.compile(
    r"(llm\.input_messages|llm\.output_messages|gen_ai\.prompt|gen_ai\.completion"
    r"|retrieval\.documents)\.(\d.*)"
)
_LISTS = {"gen_ai.prompt": "prompt", "gen_ai.completion": "reply"}
_PROTOCOL = re.compile(
    r"(gen_ai|error|exception|server|http|url|network|client|otel|llm|openinference|input|output"
    r"|tool|embedding|reranker|traceloop|langfuse|langsmith|logfire|pydantic_ai|openai)\."
    r"|model_request_parameters$|model_name$"
)
_HIDDEN = "__REDACTED__"  # What OpenInference records in place of content that it was told to hide.
_FIELD, _QUOTED_FIELD, _ITEM, _IGNORED = -1, -2, -3, -4
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


@lru_cache(20_000)
def _meaning(key: str) -> tuple[Any, int]:
    """Return what an attribute holds and its rank, or else its place and one of the four marks."""
    if key in _MEANINGS:
        return _MEANINGS[key]
    if key in _FIELDS:
        return _FIELDS[key], _FIELD
    if found := _IN_METADATA.fullmatch(key):
        return found[1], _IGNORED if is_a_librarys(found[1]) else _QUOTED_FIELD
    if found := _NUMBERED.fullmatch(key):
        # As in 0.message.tool_calls.1.tool_call.id, whose names each run up to the next number.
        steps = [int(s) if s.isdigit() else s for s in re.split(r"\.?\b(\d+)\b\.?", found[2]) if s]
        meaning = _LISTS.get(found[1]) or _MEANINGS[found[1]][0]
        return (meaning, steps[:-1], steps[-1]), _ITEM
    return key, _IGNORED if _PROTOCOL.match(key) else _FIELD


class _Plan(NamedTuple):
    best: list[tuple[str, str]]
    """Each thing that we read, and the key of the best attribute for it."""
    fields: list[tuple[str, str, bool]]
    items: list[tuple[Any, str]]


@lru_cache(1024)
def _plan(keys: tuple[str, ...]) -> _Plan:
    """Work out once what to do with these attributes, since most spans have the same ones."""
    meanings = [(key, *_meaning(key)) for key in keys]
    worst_first = sorted((each for each in meanings if each[2] >= 0), key=lambda each: -each[2])
    marks = (_FIELD, _QUOTED_FIELD)
    return _Plan(
        [*{meaning: key for key, meaning, _ in worst_first}.items()],
        [(name, key, mark == _QUOTED_FIELD) for key, name, mark in meanings if mark in marks],
        [(place, key) for key, place, mark in meanings if mark == _ITEM],
    )


def described(
    attributes: dict[str, Any],
    trace: str,
    id: str,
    parent: str | None,
    name: str,
    start: float,
    end: float | None,
) -> ExportedSpan:
    """Return a span with what its attributes say."""
    plan = _plan(tuple(attributes))
    found = {meaning: attributes[key] for meaning, key in plan.best}
    fields = {}
    for field, key, is_quoted in plan.fields:
        fields[field] = unquoted(attributes[key]) if is_quoted else attributes[key]
    if not (found or plan.items):  # It is a web server's, say.
        return ExportedSpan(trace, id, parent, name, "chain", start, end, None, None, None, fields)
    lists: dict[str, Any] = {}
    for (meaning, steps, last), key in plan.items:
        within = lists.setdefault(meaning, {})
        for step in steps:
            within = within.setdefault(step, {})
        within[last] = attributes[key]
    found |= lists

    kind = KINDS.get(str(found.get("kind")).lower(), "chain")
    if kind == "chain" and found.get("kind") in (None, "UNKNOWN"):
        kind = "tool" if "tool" in found else "model" if "model" in found else "chain"
    given, said = found.get("input"), found.get("output")
    given, said = None if given == _HIDDEN else given, None if said == _HIDDEN else said
    is_whole = "gen_ai.input.messages" in attributes
    if "entity" in found:  # OpenLLMetry writes even text as JSON.
        given, said = unquoted(given), unquoted(said)
    if "output" in lists or "retrieval.documents" in attributes:
        said = [
            {"page_content": each.get("document.content"), "id": each.get("document.id")}
            | {"metadata": unpacked(each.get("document.metadata"))}
            for each in _items(said)
        ]
    if kind == "model":
        if "prompt" in found and not is_whole:
            given = _messages(found["prompt"]) or given
        if "reply" in found and "gen_ai.output.messages" not in attributes:
            said = _messages(found["reply"]) or said
    if "system" in found and is_whole:
        given = {"system": unpacked(found["system"]), "messages": unpacked(given)}
    if "metadata" in found:
        fields = own_metadata(as_dict(found["metadata"])) | fields

    name = (found.get("tool") if kind == "tool" else None) or found.get("entity") or name
    error = error_in(found.get("level"), found.get("message"))
    given, said = packed(given), packed(said)
    span = ExportedSpan(trace, id, parent, str(name), kind, start, end, given, said, error, fields)
    get = found.get
    span.model, span.call_id, span.is_whole = get("model"), get("call_id"), is_whole
    span.input_tokens = count_of(get("input_tokens"))
    span.output_tokens = count_of(get("output_tokens"))
    if reason := get("finish_reason"):
        reason = unpacked(reason)
        span.finish_reason = (reason or [None])[0] if type(reason) is list else reason
    if "is_top" in found:
        span.is_top = found["is_top"] in (True, "true")
    if "usage" in found:
        add_usage(span, found["usage"])
    if "cost" in found and (cost := unpacked(found["cost"])):
        span.cost = float(cost.get("total") or 0 if isinstance(cost, dict) else cost)
    return span


def _items(given: Any) -> list[dict[str, Any]]:
    """Return the items of a list, which numbered attributes give as a dict by their numbers."""
    given = unpacked(given)
    if isinstance(given, dict):
        return [given[number] for number in sorted(given)]
    return given or []


def _messages(given: Any) -> list[dict[str, Any]]:
    """Return OpenInference's or OpenLLMetry's messages in OpenAI's form."""
    messages = []
    for item in _items(given):
        get = item.get
        content = get("message.content") or get("content") or ""
        if parts := get("message.contents"):
            content = [*map(_part, _items(parts))]
        elif content[:9] == '[{"type":' and "role" in item:
            content = unpacked(content)
        if content == _HIDDEN:
            return []
        message = {"role": get("message.role") or get("role") or "assistant", "content": content}
        calls = _items(get("message.tool_calls") or get("tool_calls"))
        if name := get("message.function_call_name") or get("function_call.name"):
            arguments = get("message.function_call_arguments_json", get("function_call.arguments"))
            calls = [*calls, {"name": name, "arguments": arguments}]
        if calls:
            message["tool_calls"] = [*map(_call, calls)]
        if id := get("message.tool_call_id") or get("tool_call_id"):
            message["tool_call_id"] = id
        if reason := get("finish_reason"):
            message["finish_reason"] = reason
        messages.append(message)
    return messages


def _call(given: dict[str, Any]) -> dict[str, Any]:
    name = given.get("tool_call.function.name") or given.get("name") or given.get("function.name")
    arguments = given.get("tool_call.function.arguments") or given.get("arguments")
    function = {"name": name, "arguments": arguments or given.get("function.arguments") or "{}"}
    id = given.get("tool_call.id") or given.get("id")
    return {"id": id, "type": "function", "function": function}


def _part(given: dict[str, Any]) -> dict[str, Any]:
    kind, text = given.get("message_content.type", "text"), given.get("message_content.text")
    if kind == "reasoning":
        return {"type": kind, "content": text or ""}
    if kind == "tool_use":
        return _call(given)
    return {"type": "text", "text": f"[{kind}]" if text is None else text}


def from_event(content: dict[str, Any], name: str, attributes: dict[str, Any], body: Any) -> None:
    """Add what an event says to a span's attributes. The older conventions had one a message."""
    if name in _EVENT_ROLES or name == "gen_ai.choice":
        body = as_dict(body or attributes.get("gen_ai.event.content")) or attributes
        said = body.get("message") if name == "gen_ai.choice" else body
        said = as_dict(said) or {"content": said}
        message = {key: unpacked(said[key]) for key in ("content", "tool_calls") if said.get(key)}
        if not message:  # These events are sent even if content is not recorded.
            return
        message["role"] = _EVENT_ROLES.get(name, "assistant")
        if name == "gen_ai.choice":
            reply = message | {"finish_reason": body.get("finish_reason")}
            content.setdefault("output.value", [reply])
        else:
            answers = {"tool_call_id": said.get("id")} if message["role"] == "tool" else {}
            content.setdefault("input.value", []).append(message | answers)
    else:
        content |= {key: value for key, value in attributes.items() if key.startswith("gen_ai.")}
