"""A back end's reply as LangChain's message."""

from __future__ import annotations

from langchain_core.messages import AIMessage

from workbench.messages import ai_message
from workbench.models.backend import Reply
from workbench.records import assistant_message


def reply_to_langchain(reply: Reply, model: str) -> AIMessage:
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
        },
    )
