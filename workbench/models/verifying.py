"""Checks a model in a few calls: its key, schemas, tools, context length and limits."""

from __future__ import annotations

import re
import secrets
from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from workbench.errors import WorkbenchError
from workbench.messages import require_finished
from workbench.models.backend import Backend, Refused, Reply, Request, Throttled
from workbench.models.calls import complete
from workbench.models.structured import TEXT, extract_object, object_schema
from workbench.records import Message, assistant_message, to_json, tool_message
from workbench.secrets import redact_error

DEFAULT_CONTEXT = 5000
"""More than Ollama keeps by default, and less than a free Groq key's tokens a minute."""

_SCHEMA = object_schema(reason=TEXT, verdict=TEXT | {"enum": ["pass", "fail"]})
_TOOL = {
    "name": "find_order",
    "description": "Gives the status of an order.",
    "parameters": object_schema(number={"type": "integer"}),
}
_LIMIT_HEADER = re.compile(r"ratelimit.*-limit|ratelimit-limit", re.I)


Status = Literal["ok", "note", "failed"]


class Finding(NamedTuple):
    check: str
    status: Status
    detail: str


class _LimitRecorder(Backend):
    """Notes the limits that its calls run into, which the retries above it would hide."""

    def __init__(self, inner: Backend) -> None:
        self.inner, self.name, self.server = inner, inner.name, inner.server
        self.identity, self.timeout = inner.identity, inner.timeout
        self.limits: dict[str, None] = {}

    async def send(self, request: Request) -> Reply:
        try:
            return await self.inner.send(request)
        except Throttled as error:
            self.limits[f"it enforced {error.limit or 'a rate limit'}"] = None
            raise


async def verify_model(backend: Backend, context: int) -> AsyncIterator[Finding]:
    """Yield each finding as it is made. Nothing more is tried if the first call fails."""
    model = _LimitRecorder(backend)
    checks = {
        "key": lambda: _check_key(model),
        "schema": lambda: _check_schema(model),
        "tools": lambda: _check_tools(model),
        "context": lambda: _check_context(model, context),
    }
    for name, check in checks.items():
        try:
            status, detail = await check()
        except WorkbenchError as error:
            status, detail = "failed", str(error)
        yield Finding(name, status, redact_error(detail))
        if (name, status) == ("key", "failed"):
            return
    stated = [
        f"{k.lower()}: {v}" for k, v in backend.reply_headers.items() if _LIMIT_HEADER.search(k)
    ]
    limits = "; ".join([*model.limits, *stated])
    yield Finding("limits", "note" if limits else "ok", limits or "none was stated or met")


def _user(text: str) -> list[Message]:
    return [{"role": "user", "content": text}]


def _finished(model: Backend, reply: Reply) -> Reply:
    require_finished(reply.ending, model.name, reply.detail)
    return reply


async def _check_key(model: Backend) -> tuple[Status, str]:
    reply = await complete(model, Request(_user("Say hello, in one word.")))
    said = f"{reply.model or model.name} replied {reply.text[:60]!r}"
    if reply.ending != "finished":
        return "note", f"{said}, which was {reply.ending.replace('_', ' ')}"
    if reply.cost is None:
        said += ". Its price is not known, so max_cost needs wb.model(..., price=...)"
    return "ok", said


async def _check_schema(model: Backend) -> tuple[Status, str]:
    """The first prompt does not mention the schema, so only the server can make a reply fit."""
    question = "Is 'Thank you' polite? Be brief."
    described = f"{question} Answer with one JSON object that fits this schema: {to_json(_SCHEMA)}"
    for prompt in (question, described):
        request = Request(_user(prompt), schema=_SCHEMA)
        reply = await complete(model, request)
        try:
            fits = extract_object(reply.text, request).get("verdict") in ("pass", "fail")
        except ValueError:
            fits = False
        if fits and prompt is question:
            return "ok", "the server holds replies to a JSON schema"
        if fits:
            return "note", "the server doesn't enforce schemas, but the model follows one"
    _finished(model, reply)
    return "failed", f"it can't be a judge: asked for JSON, it replied {reply.text[:60]!r}"


async def _check_tools(model: Backend) -> tuple[Status, str]:
    tools = [{"type": "function", "function": _TOOL}]
    history = _user("Use the tool: where is order 12?")
    reply = _finished(model, await complete(model, Request(history, tools)))
    if not reply.tool_calls:
        return "note", f"it called no tool, and replied {reply.text[:60]!r}"
    if not all(
        c["name"] == _TOOL["name"] and isinstance(c["args"], dict) for c in reply.tool_calls
    ):
        return "failed", f"its call can't be run: {to_json(reply.tool_calls)[:200]}"
    turn = reply.message or assistant_message(reply.text, reply.tool_calls)
    results = [tool_message(call["id"], "shipped") for call in turn["tool_calls"]]
    _finished(model, await complete(model, Request([*history, turn, *results], tools)))
    return "ok", "it called a tool, and took the result"


async def _check_context(model: Backend, tokens: int) -> tuple[Status, str]:
    """Each word is a token, and a new opening keeps the server's cache out of the count."""
    code = str(1000 + secrets.randbelow(9000))
    prompt = f"{code} is the code.{' the' * tokens}\nWhat is the code? Give only the number."
    try:
        reply = await complete(model, Request(_user(prompt)))
    except Refused as refusal:
        return "note", f"a prompt of {tokens:,} tokens is refused: {refusal}"
    if code in reply.text or (reply.input_tokens or 0) >= tokens:
        return "ok", f"it took a prompt of {tokens:,} tokens whole"
    if not reply.input_tokens:
        return "note", f"it may have cut a prompt of {tokens:,} tokens: it missed the first line"
    return "failed", (
        f"it cut a prompt of {tokens:,} tokens to {reply.input_tokens:,} and did not say so. "
        "Raise the server's context length."
    )
