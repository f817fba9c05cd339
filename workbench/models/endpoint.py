"""Any server that speaks OpenAI's chat-completions protocol."""

from __future__ import annotations

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import orjson

from workbench.errors import InputError, WorkbenchError
from workbench.messages import read_chat_completion, to_openai
from workbench.models import failures, ollama
from workbench.models.backend import Reply, Request, Unavailable
from workbench.models.http import Address, Response
from workbench.models.logprobs import weigh_verdict
from workbench.models.prices import Price, Pricing
from workbench.models.remote import RemoteBackend, identifying_settings
from workbench.records import digest
from workbench.secrets import is_credential, remember, remember_named

# OpenAI's SDK and LangChain take these, and providers' examples use them.
_BODY = ("extra_body", "model_kwargs")
_HEADERS = ("headers", "default_headers", "extra_headers")
_QUERY = ("default_query", "extra_query")


class EndpointBackend(RemoteBackend):
    def __init__(
        self,
        name: str,
        base_url: str,
        api_key: str | None,
        params: dict[str, Any],
        price: Price | None = None,
        priced_at: str | None = None,
    ) -> None:
        super().__init__()
        remember(api_key)
        remember_named(params)
        params = dict(params)
        headers, more_query = _take(params, _HEADERS), _take(params, _QUERY)
        params = _body(params)
        path, _, query = base_url.strip().partition("?")
        path = path.rstrip("/").removesuffix("/chat/completions")
        query = "&".join(filter(None, [query, urlencode(more_query)]))
        key = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self.address, self._models = (
            Address(f"{path}/{route}?{query}".removesuffix("?"), key | headers)
            for route in ("chat/completions", "models")
        )
        self.name = name
        self.server = self.address.shown.removesuffix("/chat/completions")
        routed_by = identifying_settings(
            {name.lower(): str(value) for name, value in headers.items()}
        )
        self.identity = digest(
            self.server,
            _query_without_keys(query),
            name,
            identifying_settings(params),
            *filter(None, [routed_by]),
        )
        self.pricing = Pricing(name, url=priced_at or self.server, price=price)
        self.pricing.cost(0, 0)  # Reads the price list now, and not within a call's latency.
        self.settings = {"model": name, **params}
        self.asks_logprobs = "logprobs" not in params
        if params.get("logprobs") is False:  # Some servers refuse the very name.
            del self.settings["logprobs"]

    async def send_with(self, request: Request, extra: dict[str, Any]) -> Reply:
        payload = {**self.settings, "messages": to_openai(request.messages, self.server)}
        if request.params:
            payload |= _body(dict(request.params))
        if request.tools:
            payload["tools"] = request.tools
        if request.sample and payload.get("seed") is not None:
            payload["seed"] += request.sample
        return self._read(await self.address.post(payload | extra), request)

    async def list_models(self) -> list[str]:
        return [each["id"] for each in orjson.loads((await self._models.get()).body)["data"]]

    def _read(self, response: Response, request: Request) -> Reply:
        try:
            return self._read_reply(response, request)
        except WorkbenchError:
            with suppress(ValueError, LookupError, TypeError):
                self._charge_failure(orjson.loads(response.body)["usage"])
            raise

    def _read_reply(self, response: Response, request: Request) -> Reply:
        who, self.reply_headers = f"{self.name} at {self.server}", response.headers
        if response.status != 200:
            raise failures.from_response(who, response.status, response.text, response.headers)
        try:
            body = orjson.loads(response.body)
            if error := body.get("error") or body["choices"][0].get("error"):
                raise failures.from_reply(who, error, response.headers)
            completion = read_chat_completion(body, self.server)
        except InputError:  # It names the part of the reply that we don't know.
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Unavailable(
                f"{self.server} sent something other than a chat completion: "
                + failures.explanation(response.text)
            ) from None
        if body.get("system_fingerprint") == ollama.FINGERPRINT:
            self.cuts_prompts = True
        reply = self._reply(completion, body.get("model"))
        if request.answers and (logprobs := body["choices"][0].get("logprobs")):
            reply.weighing = weigh_verdict(logprobs, request.answers)
        return reply


def _take(params: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Remove these settings, each of which is a dict, and return them merged."""
    merged: dict[str, Any] = {}
    for name in names:
        if not hasattr(value := params.pop(name, None) or {}, "keys"):
            raise InputError(f"{name} is a {type(value).__name__}. Expected a dict.")
        merged.update(value)
    return merged


def _body(params: dict[str, Any]) -> dict[str, Any]:
    params.update(_take(params, _BODY))
    if params.get("stream"):
        raise InputError("Replies are read whole, so stream=True can't be used. Remove it.")
    if misplaced := params.keys() & {*_HEADERS, *_QUERY}:
        raise InputError(f"Give {min(misplaced)}= to wb.model(...), not to one call.")
    return params


def _query_without_keys(query: str) -> str:
    pairs = (pair.partition("=") for pair in query.split("&"))
    # An Azure function calls its key "code".
    kept = (pair for pair in pairs if not (pair[0] == "code" or is_credential(pair[0], pair[2])))
    return "&".join(map("".join, kept))
