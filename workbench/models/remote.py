"""What the back ends that call a server share: schemas, blocked prompts and cut prompts."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

from workbench.errors import WorkbenchError
from workbench.messages import Response, Unfinished, read_usage
from workbench.models import ollama
from workbench.models.backend import Backend, Refused, Reply, Request, SchemaRefused, Unavailable
from workbench.models.meter import current_meter
from workbench.models.prices import Pricing
from workbench.records import to_json
from workbench.secrets import is_credential

LISTING_TIMEOUT_S = 10.0
REFUSALS_TO_DROP_SCHEMA = 3
"""For a server that doesn't say that the schema is what it refuses."""

_LOGPROBS = {"logprobs": True, "top_logprobs": 5}
_SERVER_FAILED = ("error", "insufficient_system_resource", "abort")
"""The `finish_reason` of OpenRouter, DeepSeek and vLLM when the fault is not the model's."""
_ATTRIBUTION_HEADERS = ("user-agent", "http-referer", "x-title", "x-openrouter-title")


class RemoteBackend(Backend):
    takes_schemas: bool = True
    asks_logprobs: bool = True
    """Whether to ask for a verdict's log-probabilities. Off once the server has refused them."""
    cuts_prompts: bool = False
    """Whether the server is Ollama."""
    pricing: Pricing

    def __init__(self) -> None:
        self._schema_refusals: Counter[str] = Counter()
        self._context = ollama.SMALLEST_DEFAULT_CONTEXT
        self._one_token: dict[str, Any] = {"max_tokens": 1}

    @abstractmethod
    async def send_with(self, request: Request, extra: dict[str, Any]) -> Reply:
        """Send the request, with `extra` added to its body."""

    @abstractmethod
    async def list_models(self) -> list[str]:
        """The names that the server lists."""

    async def send(self, request: Request) -> Reply:
        began = monotonic()
        try:
            reply = await self._send_with_schema(request)
        except Unfinished as blocked:
            return Reply(cost=0.0, ending=blocked.ending, detail=blocked.detail)
        if self.cuts_prompts and reply.input_tokens:
            reply.latency_s = monotonic() - began
            await self._check_prompt_was_whole(request, reply.input_tokens)
        self.reported = reply.model
        return reply

    async def is_listed(self) -> bool:
        try:
            async with asyncio.timeout(LISTING_TIMEOUT_S):
                return _plain_name(self.name) in map(_plain_name, await self.list_models())
        except Exception:  # Many servers have no list, and a call will tell.
            return False

    def _reply(self, response: Response, model: Any) -> Reply:
        if response.ending == "failed" and response.detail in _SERVER_FAILED:
            raise Unavailable(f"{self.name} at {self.server} broke off ({response.detail}).")
        usage, model = response.usage, model if model and isinstance(model, str) else None
        return Reply(
            response.text,
            response.tool_calls,
            usage.input_tokens,
            usage.output_tokens,
            self.pricing.cost_of(usage, model),
            ending=response.ending,
            detail=response.detail,
            message=response.message,
            model=model,
        )

    def _charge_failure(self, counts: Any) -> None:
        """Meter a reply that failed or can't be read, since it is billed all the same."""
        usage, meter = read_usage(counts), current_meter.get()
        if meter and (usage.input_tokens or usage.cost):
            tokens = usage.input_tokens, usage.output_tokens or 0
            meter.add(self.name, Reply("", [], *tokens, self.pricing.cost_of(usage)))

    async def _send_with_schema(self, request: Request) -> Reply:
        """Ask the server to hold the reply to its schema, unless it has shown that it can't."""
        schema, refusals = request.schema, self._schema_refusals
        if schema is None or not self.takes_schemas:
            return await self.send_with(request, {})
        if refusals and refusals[to_json(schema)] >= REFUSALS_TO_DROP_SCHEMA:
            return await self.send_with(request, {})
        strict = schema.get("additionalProperties") is False
        named = {"name": "reply", "schema": schema, "strict": strict}
        wanted = {"response_format": {"type": "json_schema", "json_schema": named}}
        asks_logprobs = self.asks_logprobs and bool(request.answers)
        try:
            reply = await self.send_with(request, wanted | _LOGPROBS if asks_logprobs else wanted)
        except WorkbenchError as refusal:
            if asks_logprobs and "logprob" in str(refusal).lower():
                self.asks_logprobs = False
                return await self._send_with_schema(request)
            if not isinstance(refusal, Refused):
                raise
            reply = await self.send_with(request, {})
            says_so = isinstance(refusal, SchemaRefused)
            if asks_logprobs and not says_so:  # Of the two, they are the less missed.
                self.asks_logprobs = False
            refusals[to_json(schema)] += REFUSALS_TO_DROP_SCHEMA if says_so else 1
            return reply
        if refusals:
            refusals.pop(to_json(schema), None)
        return reply

    async def _check_prompt_was_whole(self, request: Request, tokens: int) -> None:
        self._context = max(self._context, tokens)
        if not ollama.may_be_cut(request.messages, tokens, self._context):
            return
        params = (request.params or {}) | self._one_token
        longer = replace(request, messages=ollama.padded(request.messages), params=params)
        if (await self.send_with(longer, {})).input_tokens == tokens:
            raise Refused(
                f"Ollama cut the prompt to {tokens:,} tokens to fit its context, so {self.name} "
                "did not see all of it. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or "
                "shorten the prompt."
            )


def _plain_name(name: str) -> str:
    """Return a name without the prefix or suffix that Gemini and Ollama add in their lists."""
    return name.removeprefix("models/").removesuffix(":latest")


def identifying_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the headers or settings that may affect replies: all but keys and attribution."""
    return {
        name: identifying_settings(value) if isinstance(value, Mapping) else value
        for name, value in settings.items()
        if not (isinstance(value, str) and is_credential(str(name), value))
        and str(name).lower() not in _ATTRIBUTION_HEADERS
    }
