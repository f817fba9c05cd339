"""A model's whole response: its messages, how it ended and what it used."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.messages.endings import ending_of, require_finished
from workbench.messages.formats import is_turn
from workbench.messages.reading import read_messages
from workbench.messages.thinking import split_thinking
from workbench.messages.values import as_json, fields_of, first_of
from workbench.records import Ending, Message, ToolCall, calls_in, text_of

_PLAIN_FIELDS = {"role", "content"}


@dataclass(slots=True)
class Usage:
    input_tokens: int | None = None
    """Cached ones included."""
    output_tokens: int | None = None
    """Thinking included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None


@dataclass(slots=True)
class Response:
    messages: list[Message]
    """Several, if the provider ran tools of its own on the way."""
    message: Message
    """The assistant's last."""
    text: str
    """All that the assistant said, and none of its thinking."""
    tool_calls: list[ToolCall]
    """Those that the provider ran have an `output`."""
    usage: Usage
    ending: Ending = "finished"
    detail: str | None = None
    """The provider's own word for an ending other than "finished"."""

    def require_finished(self, who: str = "The model") -> None:
        require_finished(self.ending, who, self.detail, self.text)


def read_response(value: Any, source: str | None = None) -> Response | None:
    """Read any SDK's response or assistant's message, as an object or JSON. None for all else."""
    if isinstance(value, dict) and not is_turn(value):  # A graph's state may hold anything.
        return None
    given = as_json(value)
    if not is_turn(given):
        return None
    inner = first_of(given, "kwargs", "data")  # LangChain's dumps.
    inner = inner if isinstance(inner, dict) else given
    usage = first_of(fields_of(inner), "usage", "usage_metadata")
    return _response(read_messages(given, source), read_usage(usage or inner))


def read_chat_completion(body: dict[str, Any], source: str | None = None) -> Response:
    """Read a chat completion. Every model call comes here, so a plain reply has a fast path."""
    choice = body["choices"][0]
    message, usage = choice.get("message") or {}, _chat_usage(body.get("usage") or {})
    text = message.get("content")
    if (
        choice.get("finish_reason") == "stop"
        and type(text) is str
        and (len(message) == 2 or not any(message[key] for key in message.keys() - _PLAIN_FIELDS))
        and split_thinking(text).answer is text
    ):
        message = {"role": "assistant", "content": text}
        return Response([message], message, text, [], usage)
    messages = read_messages({"object": "chat.completion", "choices": [choice]}, source)
    response = _response(messages, usage)
    assert response
    return response


def _response(messages: list[Message], usage: Usage) -> Response | None:
    users = [place for place, message in enumerate(messages) if message["role"] == "user"]
    messages = messages[users[-1] + 1 :] if users else messages
    own = [message for message in messages if message["role"] == "assistant"]
    if not own:
        return None
    last, text = own[-1], "\n\n".join(filter(None, map(text_of, own)))
    ending = ending_of(last)
    detail = None if ending == "finished" else last["finish_reason"]
    return Response(messages, last, text, calls_in(messages), usage, ending, detail)


def _chat_usage(usage: dict[str, Any]) -> Usage:
    tokens_in, tokens_out = usage.get("prompt_tokens"), usage.get("completion_tokens")
    cached = written = 0
    if details := usage.get("prompt_tokens_details"):
        cached, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    # Gemini and xAI leave thinking out of `completion_tokens`, though it is billed.
    total = usage.get("total_tokens")
    if (
        total
        and tokens_in is not None
        and tokens_out is not None
        and total > tokens_in + tokens_out
    ):
        tokens_out = total - tokens_in
    cached = cached or usage.get("prompt_cache_hit_tokens") or 0
    cost = usage.get("cost")
    cost = cost if isinstance(cost, int | float) else None
    return Usage(tokens_in, tokens_out, cached, written or 0, cost)


def read_usage(given: Any) -> Usage:
    """Read any SDK's or LangChain's count of tokens."""
    given = as_json(given)
    usage = fields_of(given) if isinstance(given, dict) else {}
    if "prompt_tokens" in usage:
        return _chat_usage(usage)

    def count(*names: str) -> int:
        return next((usage[name] for name in names if isinstance(usage.get(name), int)), 0)

    if "prompt_token_count" in usage:  # Gemini.
        tokens_in = count("prompt_token_count") + count("tool_use_prompt_token_count")
        tokens_out = count("candidates_token_count") + count("thoughts_token_count")
        return Usage(tokens_in, tokens_out, count("cached_content_token_count"))
    tokens_in = first_of(usage, "input_tokens", "prompt_eval_count")
    tokens_out = first_of(usage, "output_tokens", "eval_count")
    # Anthropic and Bedrock count cached tokens apart from the input.
    cached = count("cache_read_input_tokens")
    written = count("cache_creation_input_tokens", "cache_write_input_tokens")
    if tokens_in is not None:
        tokens_in += cached + written
    usage |= first_of(usage, "input_tokens_details", "input_token_details") or {}
    return Usage(
        tokens_in,
        tokens_out,
        cached or count("cached_tokens", "cache_read", "cache_read_tokens"),
        written or count("cache_write_tokens", "cache_creation"),
    )
