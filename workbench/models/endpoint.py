"""Any server that speaks OpenAI's chat-completions protocol."""

from __future__ import annotations

from typing import Any

import orjson

from workbench.models import failures
from workbench.models.backend import RemoteBackend, Reply, Request, Unavailable
from workbench.models.http import Address, Response
from workbench.models.prices import Tariff
from workbench.records import digest, text_of, tool_calls_of
from workbench.secrets import remember, remember_named


class EndpointBackend(RemoteBackend):
    def __init__(
        self,
        name: str,
        base_url: str,
        api_key: str | None,
        params: dict[str, Any],
        headers: dict[str, str] | None = None,
        price: tuple[float, float] | None = None,
    ) -> None:
        remember(api_key)
        remember_named(params)
        path, mark, query = base_url.strip().partition("?")
        path = path.rstrip("/").removesuffix("/chat/completions")
        key = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self.address = Address(f"{path}/chat/completions{mark}{query}", key | (headers or {}))
        self.name = name
        self.server = self.address.shown.removesuffix("/chat/completions")
        self.identity = digest(self.server, query, name, params)
        self.tariff = Tariff(name, url=self.server, price=price)
        self.tariff.cost(0, 0)  # Reads the price list now, and not within a call's latency.
        self.settings = {"model": name, **params}

    async def send_with(self, request: Request, extra: dict[str, Any]) -> Reply:
        payload = {**self.settings, **(request.params or {}), "messages": request.messages}
        if request.tools:
            payload["tools"] = request.tools
        if request.sample and "seed" in payload:
            payload["seed"] += request.sample
        return self._read(await self.address.post(payload | extra))

    def _read(self, response: Response) -> Reply:
        status = response.status
        if status == 200:
            try:
                body = orjson.loads(response.body)
                if not body.get("error"):
                    return self._reply(body)
                status = int(body["error"]["code"])  # Gateways report failures with a 200.
            except (ValueError, LookupError, TypeError, AttributeError):
                raise Unavailable(
                    f"{self.server} sent something other than a chat completion: "
                    + failures.explanation(response.text)
                ) from None
        who = f"{self.name} at {self.server}"
        raise failures.from_response(who, status, response.text, response.headers)

    def _reply(self, body: dict[str, Any]) -> Reply:
        message = body["choices"][0]["message"]
        usage = body.get("usage") or {}
        tokens_in, tokens_out = usage.get("prompt_tokens"), usage.get("completion_tokens")
        cost = usage.get("cost")
        if self.tariff.price or not isinstance(cost, int | float):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            cost = self.tariff.cost(tokens_in, tokens_out, cached)
        text = text_of(message) or message.get("refusal") or ""
        return Reply(text, tool_calls_of(message), tokens_in, tokens_out, cost)
