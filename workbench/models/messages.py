"""Between LangChain's messages and ours."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages

from workbench.models.backend import Reply
from workbench.records import Message, ToolCall, assistant_message, text_of

_PLAIN_ROLES = {"human": "user", "system": "system"}


def from_langchain(message: BaseMessage) -> Message:
    if isinstance(message, AIMessage):
        return assistant_message(_text(message), _tool_calls(message))
    if message.type in _PLAIN_ROLES and isinstance(message.content, str) and not message.name:
        return {"role": _PLAIN_ROLES[message.type], "content": message.content}
    return convert_to_openai_messages([message])[0]


def reply_from_langchain(message: AIMessage) -> Reply:
    usage: Any = message.usage_metadata or {}
    tokens = usage.get("input_tokens"), usage.get("output_tokens")
    return Reply(_text(message), _tool_calls(message), *tokens)


def reply_to_langchain(reply: Reply, model: str) -> AIMessage:
    calls = [{"id": f"call_{number}", **call} for number, call in enumerate(reply.tool_calls)]
    tokens_in, tokens_out = reply.input_tokens or 0, reply.output_tokens or 0
    return AIMessage(
        reply.text,
        tool_calls=[call for call in calls if isinstance(call["args"], dict)],
        invalid_tool_calls=[call for call in calls if not isinstance(call["args"], dict)],
        response_metadata={"model_name": model, "model_provider": "workbench"},
        usage_metadata={
            "input_tokens": tokens_in,
            "output_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
        },
    )


def _text(message: AIMessage) -> str:
    return text_of({"content": message.content or message.additional_kwargs.get("refusal")})


def _tool_calls(message: AIMessage) -> list[ToolCall]:
    """A call that could not be parsed is still a call, and a wrong one."""
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return [
        {
            "name": call["name"] or "",
            "args": "(none)" if call["args"] is None else call["args"],
            "id": call["id"],
        }
        for call in calls
    ]
