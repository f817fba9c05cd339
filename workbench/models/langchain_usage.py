"""Meters the LangChain models that users call inside their own chains and functions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from workbench.models.backend import Reply
from workbench.models.meter import current_meter
from workbench.models.prices import Tariff


class _UsageHandler(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        meter = current_meter.get()
        if meter and (details.get("invocation_params") or {}).get("_type") != "workbench":
            meter.pay()

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        meter = current_meter.get()
        message = getattr(response.generations[0][0], "message", None)
        if meter and message and message.response_metadata.get("model_provider") != "workbench":
            name = message.response_metadata.get("model_name") or "a LangChain model"
            usage = message.usage_metadata or {}
            tokens = usage.get("input_tokens"), usage.get("output_tokens")
            meter.add(name, Reply("", [], *tokens, cost_of(message, name)))


_handler: ContextVar[_UsageHandler | None] = ContextVar("workbench_usage", default=None)
register_configure_hook(_handler, inheritable=True)


def watch() -> None:
    """Meter every LangChain model that is called from this task, or from tasks that it starts."""
    _handler.set(_UsageHandler())


@contextmanager
def unwatched() -> Iterator[None]:
    """For calls that meter themselves."""
    token = current_meter.set(None)
    try:
        yield
    finally:
        current_meter.reset(token)


def cost_of(
    message: AIMessage, name: str, url: str | None = None, price: tuple[float, float] | None = None
) -> float | None:
    usage: Any = message.usage_metadata or {}
    provider = message.response_metadata.get("model_provider")
    # Any compatible server is called "openai" here, so that name alone proves no price.
    tariff = Tariff(name, url, None if provider == "openai" else provider, price)
    cached = (usage.get("input_token_details") or {}).get("cache_read") or 0
    return tariff.cost(usage.get("input_tokens"), usage.get("output_tokens"), cached)
