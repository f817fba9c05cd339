"""Meters the LangChain models that users call inside their own chains and functions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from workbench.errors import InputError
from workbench.messages import read_response, read_usage
from workbench.models.backend import Reply
from workbench.models.meter import Meter, current_meter
from workbench.models.prices import Pricing


class _UsageHandler(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._calls: dict[UUID, tuple[Meter, int, int]] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any
    ) -> None:
        meter = current_meter.get()
        if meter and (details.get("invocation_params") or {}).get("_type") != "workbench":
            meter.pay()
            self._calls[run_id] = meter, meter.prepaid, meter.sdk_replies
            meter.prepaid += 1  # For its request, if that is seen too.

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._unseen_by_sdk(run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        if (meter := self._unseen_by_sdk(run_id)) and message:
            details = message.response_metadata
            reported = details.get("model_name") or details.get("model")
            name, provider = reported or "a LangChain model", details.get("model_provider")
            # Any compatible server is called "openai" here, so that name alone proves no price.
            pricing = Pricing(name, None, None if provider == "openai" else provider)
            usage = read_usage(message.usage_metadata)
            reply = Reply("", [], usage.input_tokens, usage.output_tokens, pricing.cost_of(usage))
            with suppress(InputError):
                if read := read_response(message):
                    reply.text, reply.ending, reply.detail = read.text, read.ending, read.detail
            meter.add(name, reply)

    def _unseen_by_sdk(self, run_id: UUID) -> Meter | None:
        """End a call. Returns its meter, unless the reply was charged as it came over HTTP."""
        if run_id not in self._calls:
            return None
        meter, prepaid, sdk_replies = self._calls.pop(run_id)
        meter.prepaid = min(meter.prepaid, prepaid)
        return meter if meter.sdk_replies == sdk_replies else None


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
