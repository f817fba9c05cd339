"""A back end as a LangChain chat model, for use in users' own chains."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_function, convert_to_openai_tool
from pydantic import Field

from workbench.errors import WorkbenchError
from workbench.loops import run_sync
from workbench.messages import ai_message, read_messages, require_finished
from workbench.models.backend import Backend, Reply, Request
from workbench.models.calls import complete
from workbench.models.structured import ask_unredacted
from workbench.records import Message, assistant_message, to_json
from workbench.secrets import is_grading, redact_json


class ChatModel(BaseChatModel):
    backend: Backend = Field(exclude=True)

    def __repr__(self) -> str:
        return f"<model {self.backend.name} at {self.backend.server}>"

    __str__ = __repr__

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    @property
    def _llm_type(self) -> str:
        return "workbench"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model_name": self.backend.name, "identity": self.backend.identity}

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **params: Any
    ) -> ChatResult:
        return run_sync(self._agenerate(messages, stop, **params))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **params: Any
    ) -> ChatResult:
        tools = params.pop("tools", None)
        if stop:
            params["stop"] = stop
        request = Request(_refuse_credentials(read_messages(messages)), tools, params=params)
        reply = await complete(self.backend, request)
        if not (reply.text or reply.tool_calls):  # An empty message would hide why it is empty.
            require_finished(reply.ending, self.backend.name, reply.detail)
        message = _as_ai_message(reply, self.backend.name)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **params: Any
    ) -> Runnable[Any, Any]:
        if tool_choice in ("any", True):
            params["tool_choice"] = "required"
        elif isinstance(tool_choice, str) and tool_choice not in ("auto", "none", "required"):
            params["tool_choice"] = {"type": "function", "function": {"name": tool_choice}}
        elif tool_choice:
            params["tool_choice"] = tool_choice
        params.pop("strict", None)
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **params)

    def with_structured_output(
        self, schema: Any, *, include_raw: bool = False, **_: Any
    ) -> Runnable[Any, Any]:
        """Returns an instance of a pydantic `schema`, and a dict for any other kind."""
        titled = {"title": "reply", **schema} if isinstance(schema, dict) else schema
        wanted = convert_to_openai_function(titled)["parameters"]
        instruction = f"Answer with one JSON object that fits this schema: {to_json(wanted)}"

        def read(found: dict[str, Any]) -> tuple[dict[str, Any], Any]:
            if hasattr(schema, "model_validate"):
                return found, schema.model_validate(found)
            if missing := [key for key in wanted.get("required", ()) if key not in found]:
                raise ValueError(f'no "{missing[0]}"')
            return found, found

        async def ask(prompt: Any) -> Any:
            messages = _refuse_credentials(read_messages(self._convert_input(prompt).to_messages()))
            if messages[-1]["role"] == "user" and isinstance(messages[-1]["content"], str):
                messages[-1]["content"] += f"\n\n{instruction}"
            else:
                messages.append({"role": "user", "content": instruction})
            found, parsed = await ask_unredacted(
                self.backend, Request(messages, schema=wanted), read
            )
            if not include_raw:
                return parsed
            raw = _as_ai_message(Reply(to_json(found)), self.backend.name)
            return {"raw": raw, "parsed": parsed, "parsing_error": None}

        return RunnableLambda(lambda prompt: run_sync(ask(prompt)), afunc=ask)


def _as_ai_message(reply: Reply, model: str) -> AIMessage:
    tokens_in, tokens_out = reply.input_tokens or 0, reply.output_tokens or 0
    return ai_message(
        reply.message or assistant_message(reply.text, reply.tool_calls),
        reply.ending,
        [call for call in reply.tool_calls if "output" in call],
        response_metadata={"model_name": reply.model or model, "model_provider": "workbench"},
        usage_metadata={
            "input_tokens": tokens_in,
            "output_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
        }
        if reply.input_tokens is not None
        else None,
    )


def _refuse_credentials(messages: list[Message]) -> list[Message]:
    """Return the messages, unless an evaluator function is passing a credential to a judge."""
    if is_grading.get() and redact_json(text := to_json(messages)) != text:
        raise WorkbenchError("The prompt holds a credential, which is never sent to a judge.")
    return messages
