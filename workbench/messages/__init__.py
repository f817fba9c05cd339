"""Reads every provider's and framework's messages as ours, and writes ours for a provider."""

from workbench.messages.endings import Unfinished, ending_of, require_finished
from workbench.messages.media import media_of
from workbench.messages.outputs import (
    from_data,
    from_text,
    from_turns,
    new_turns,
    passes_on,
    read_output,
)
from workbench.messages.reading import as_messages, read_messages
from workbench.messages.responses import (
    Response,
    Usage,
    read_chat_completion,
    read_response,
    read_usage,
)
from workbench.messages.streams import from_stream
from workbench.messages.thinking import split_thinking
from workbench.messages.tool_calls import read_tool_call
from workbench.messages.writing import ai_message, for_agent, to_langchain, to_openai

__all__ = [
    "Response",
    "Unfinished",
    "Usage",
    "ai_message",
    "as_messages",
    "ending_of",
    "for_agent",
    "from_data",
    "from_stream",
    "from_text",
    "from_turns",
    "media_of",
    "new_turns",
    "passes_on",
    "read_chat_completion",
    "read_messages",
    "read_output",
    "read_response",
    "read_tool_call",
    "read_usage",
    "require_finished",
    "split_thinking",
    "to_langchain",
    "to_openai",
]
