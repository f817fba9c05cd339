"""Noticing that Ollama cut a prompt to fit its context, which its reply does not say.

It drops the oldest turns, and then cuts what is left to a fixed number of tokens. Either way,
making the oldest turn longer leaves the count of the prompt's tokens as it was.
"""

from __future__ import annotations

import orjson

from workbench.records import Message

FINGERPRINT = "fp_ollama"
"""The `system_fingerprint` of its replies."""
SMALLEST_DEFAULT_CONTEXT = 2048
MAX_BYTES_A_TOKEN = 8
PADDING = " 1 2 3 4 5 6 7 8"

OWN_OPTIONS = frozenset(
    """num_ctx num_predict num_gpu num_thread top_k mirostat mirostat_eta mirostat_tau tfs_z
    repeat_last_n repeat_penalty keep_alive format options think client_kwargs
    validate_model_on_init""".split()  # noqa: SIM905
)
"""Settings that its OpenAI-compatible API would ignore."""


def may_be_cut(messages: list[Message], tokens: int, context: int) -> bool:
    """Whether a prompt that was counted as `tokens` could have overflowed `context`."""
    sizes = [len(orjson.dumps(message.get("content"))) for message in messages]
    # A token is at least a byte. It keeps system messages and the last text of the last turn.
    droppable = [size for size, m in zip(sizes, messages, strict=True) if m["role"] != "system"]
    if isinstance(messages[-1].get("content"), str):
        droppable = droppable[:-1]
    return (
        tokens >= context // 2
        or tokens + max(droppable, default=0) >= context
        or sum(sizes) > max(tokens * MAX_BYTES_A_TOKEN, SMALLEST_DEFAULT_CONTEXT)
    )


def padded(messages: list[Message]) -> list[Message]:
    """The same messages, with a few more tokens in the first that it would drop."""
    at = next((n for n, message in enumerate(messages) if message["role"] != "system"), 0)
    content = messages[at].get("content") or ""
    if isinstance(content, str):
        content += PADDING
    else:
        content = [{"type": "text", "text": PADDING}, *content]
    return [*messages[:at], messages[at] | {"content": content}, *messages[at + 1 :]]
