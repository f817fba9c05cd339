"""Anyone else's LangChain chat model, as a back end."""

from __future__ import annotations

from typing import Any

from langchain_core.load import dumps

from workbench.models import failures
from workbench.models.backend import RemoteBackend, Reply, Request
from workbench.models.langchain_usage import cost_of, unwatched
from workbench.models.messages import reply_from_langchain
from workbench.records import digest
from workbench.secrets import public_url, remember, remember_named

# A ChatOpenAI that is garbage-collected can hang the next one, with which it shares a client.
_kept_alive: dict[int, Any] = {}


class LangChainBackend(RemoteBackend):
    def __init__(self, model: Any, price: tuple[float, float] | None = None) -> None:
        _kept_alive[id(model)] = self.model = model
        inner = getattr(model, "bound", model)
        settings = vars(inner)
        remember(*(v.get_secret_value() for v in settings.values() if _is_secret(v)))
        remember_named(settings)
        client = getattr(inner, "root_async_client", None)
        self.url = public_url(str(client.base_url)) if client else None
        named = settings.get("model_name") or settings.get("model")
        self.name = named if isinstance(named, str) else type(inner).__name__
        self.server = self.url or type(inner).__name__
        self.price = price
        self.takes_schemas = client is not None
        described = dumps(model, sort_keys=True)
        self.identity = None if '"not_implemented"' in described else digest(described, self.url)

    async def send_with(self, request: Request, extra: dict[str, Any]) -> Reply:
        params = dict(request.params or {})
        model = self.model
        if request.tools:
            choice = {"tool_choice": params.pop("tool_choice")} if "tool_choice" in params else {}
            model = model.bind_tools(request.tools, **choice)
        if extra:  # As an extra body, so that the SDK neither parses the reply nor raises on it.
            params["extra_body"] = (getattr(self.model, "extra_body", None) or {}) | extra
        try:
            with unwatched():
                message = await model.ainvoke(request.messages, **params)
        except Exception as error:
            if failure := failures.from_exception(f"{self.name} at {self.server}", error):
                raise failure from None
            raise
        reply = reply_from_langchain(message)
        reply.cost = cost_of(message, self.name, self.url, self.price)
        return reply


def _is_secret(value: Any) -> bool:
    return hasattr(value, "get_secret_value")
