"""Anyone else's LangChain chat model, as a back end."""

from __future__ import annotations

import json
from typing import Any

from langchain_core.load import dumps

from workbench.errors import WorkbenchError
from workbench.messages import read_response, read_usage, to_langchain
from workbench.models import failures, ollama
from workbench.models.backend import Reply, Request, Unavailable
from workbench.models.langchain_usage import unwatched
from workbench.models.logprobs import weigh_verdict
from workbench.models.prices import Price, Pricing
from workbench.models.remote import RemoteBackend, identifying_settings
from workbench.records import digest
from workbench.secrets import public_url, remember, remember_named

# A ChatOpenAI that is garbage-collected can hang the next one, with which it shares a client.
_kept_alive: dict[int, Any] = {}

_SENT_AS_GIVEN = ("default_headers", "default_query", "extra_headers", "extra_body")
_USUAL_SETTINGS = """base_url endpoint_url model_id region_name temperature top_p top_k seed
    max_tokens num_predict num_ctx reasoning model_kwargs""".split()  # noqa: SIM905


class LangChainBackend(RemoteBackend):
    def __init__(self, model: Any, price: Price | None = None) -> None:
        super().__init__()
        _kept_alive[id(model)] = self.model = model
        inner = getattr(model, "bound", model)
        settings = vars(inner)
        remember(*(v.get_secret_value() for v in settings.values() if _is_secret(v)))
        remember_named(settings)
        self._client = client = getattr(inner, "root_async_client", None)
        self.url = public_url(str(client.base_url)) if client else None
        named = settings.get("model_name") or settings.get("model")
        named = named or settings.get("deployment_name")
        self.name = named if isinstance(named, str) else type(inner).__name__
        self.server = self.url or type(inner).__name__
        self.pricing = Pricing(self.name, self.url, price=price)
        self.takes_schemas = client is not None
        self.asks_logprobs = settings.get("logprobs") is None
        if type(inner).__name__ == "ChatOllama":
            self.cuts_prompts, self._one_token = True, {}
        described = _without_keys(dumps(model, sort_keys=True))
        self.identity = None if '"not_implemented"' in described else digest(described, self.url)
        usual = {name: settings[name] for name in _USUAL_SETTINGS if settings.get(name) is not None}
        self.settings = identifying_settings(usual | (model.kwargs if model is not inner else {}))

    @property
    def version(self) -> str:
        return self.identity or (digest(self.name, self.settings) if self.settings else self.name)

    async def list_models(self) -> list[str]:
        return [each.id for each in (await self._client.models.list()).data] if self._client else []

    async def send_with(self, request: Request, extra: dict[str, Any]) -> Reply:
        params = dict(request.params or {})
        model = self.model
        if request.tools:
            choice = {"tool_choice": params.pop("tool_choice")} if "tool_choice" in params else {}
            model = model.bind_tools(request.tools, **choice)
        if extra:  # As an extra body, so that the SDK neither parses the reply nor raises on it.
            bound = getattr(self.model, "kwargs", {}).get("extra_body")
            given = params.get("extra_body") or bound or getattr(self.model, "extra_body", None)
            params["extra_body"] = {**(given or {}), **extra}
        who = f"{self.name} at {self.server}"
        try:
            with unwatched():
                message = await model.ainvoke(to_langchain(request.messages, self.server), **params)
        except Exception as error:
            if failure := failures.from_exception(who, error):
                raise failure from None
            if self.url and type(error) is ValueError and isinstance(error.args[0], dict):
                raise failures.from_reply(who, error.args[0], {}) from None  # Inside a 200.
            raise
        try:
            reply = self._read(message, who)
        except WorkbenchError:
            self._charge_failure(getattr(message, "usage_metadata", None))
            raise
        if request.answers and (logprobs := message.response_metadata.get("logprobs")):
            reply.weighing = weigh_verdict(logprobs, request.answers)
        return reply

    def _read(self, message: Any, who: str) -> Reply:
        if (response := read_response(message, self.server)) is None:
            raise Unavailable(f"{who} gave a {type(message).__name__}, which is not a reply.")
        metadata = message.response_metadata
        # LangChain's own count leaves out a gateway's cost, and Gemini's thinking.
        usage = read_usage(metadata.get("token_usage") or metadata.get("usage"))
        if usage.input_tokens is not None:
            response.usage = usage
        # Any compatible server is called "openai" here, so that name alone proves no price.
        if (provider := metadata.get("model_provider")) != "openai":
            self.pricing = self.pricing._replace(provider=provider)
        if metadata.get("system_fingerprint") == ollama.FINGERPRINT:
            self.cuts_prompts = True
        return self._reply(response, metadata.get("model_name") or metadata.get("model"))


def _is_secret(value: Any) -> bool:
    return hasattr(value, "get_secret_value")


def _without_keys(described: str) -> str:
    """Remove keys from a serialised model. LangChain leaves in those that are in a header."""

    def keyless(fields: dict[str, Any]) -> dict[str, Any]:
        given = (name for name in _SENT_AS_GIVEN if isinstance(fields.get(name), dict))
        return fields | {name: identifying_settings(fields[name]) for name in given}

    return json.dumps(json.loads(described, object_hook=keyless))
