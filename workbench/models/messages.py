"""Between LangChain's messages and a back end's replies."""

from __future__ import annotations

from langchain_core.messages import AIMessage, BaseMessage

from workbench.messages import ai_message, read_messages, read_response
from workbench.models.backend import Reply
from workbench.records import Message, assistant_message


def from_langchain(message: BaseMessage) -> Message:
    return read_messages(message)[-1]


def reply_from_langchain(message: AIMessage, source: str | None = None) -> Reply:
    response = read_response(message, source)
    assert response
    return Reply(
        response.text,
        response.tool_calls,
        response.usage.input_tokens,
        response.usage.output_tokens,
        ending=response.ending,
        detail=response.detail,
        message=response.message,
    )


def reply_to_langchain(reply: Reply, model: str) -> AIMessage:
    tokens_in, tokens_out = reply.input_tokens or 0, reply.output_tokens or 0
    return ai_message(
        reply.message or assistant_message(reply.text, reply.tool_calls),
        reply.ending,
        response_metadata={"model_name": model, "model_provider": "workbench"},
        usage_metadata={
            "input_tokens": tokens_in,
            "output_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
        },
    )
