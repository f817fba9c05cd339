"""Our messages as a provider must be sent them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from workbench.messages.formats import LANGCHAIN_KEY, REASONING_FIELDS
from workbench.messages.media import MEDIA_TYPES, Part
from workbench.messages.parts import TEXT_TYPES, text_part
from workbench.messages.speakers import FROM_AGENT
from workbench.records import Ending, Message, ToolCall, text_of, tool_calls_of

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

FieldNames = tuple[str, ...]

GEMINI_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini documents for a call that it did not make itself."""

_PROTOCOL_KEYS = (
    "role",
    "content",
    "name",
    "tool_calls",
    "tool_call_id",
    "cache_control",
    "prefix",
)
_OUR_KEYS = ("reasoning", "replay", "finish_reason", "failed", "from_tool", FROM_AGENT)
_REASONING_BY_HOST: dict[str, FieldNames] = {
    "generativelanguage.googleapis.com": ("extra_content",),
    "aiplatform.googleapis.com": ("extra_content",),
    "api.deepseek.com": ("reasoning_content",),
    "openrouter.ai": ("reasoning", "reasoning_details"),
    "api.groq.com": (),
    "api.openai.com": (),
    "openai.azure.com": (),
    "api.anthropic.com": (),
    "api.mistral.ai": (),
    "api.cerebras.ai": (),
}
"""The reasoning fields that each accepts in a history from elsewhere. Some refuse any other."""


def to_openai(messages: list[Message], source: str | None = None) -> list[Message]:
    """Return the messages to post to the server at `source`, in OpenAI's chat protocol."""
    for message in messages:
        if len(message) != 2 or type(message.get("content")) is not str:
            break
    else:
        return messages
    host = urlsplit(source or "").hostname or ""
    accepted = next(
        (fields for name, fields in _REASONING_BY_HOST.items() if host.endswith(name)), None
    )
    sent: list[Message] = []
    media: list[Part] = []
    for message in messages:
        if media and message["role"] != "tool":
            sent.append({"role": "user", "content": media})
            media = []
        written = _without_extras(message)
        if message["role"] == "assistant":
            replay = message.get("replay") or {}
            _add_replay(written, replay, _fields_to_replay(replay, source, accepted))
            _add_placeholders(written, accepted)
        elif message["role"] == "tool" and isinstance(written.get("content"), list):
            # The protocol takes only text from a tool, so its images follow in a user's turn.
            own = [part for part in written["content"] if part["type"] in MEDIA_TYPES]
            written["content"] = text_of(written)
            if own:
                media += [text_part(f"From the tool call {message.get('tool_call_id')}:"), *own]
                written["content"] = written["content"] or "(attached below)"
        sent.append(written)
    return [*sent, {"role": "user", "content": media}] if media else sent


def for_agent(messages: list[Message]) -> list[Message]:
    """Return the messages for a user's own code, which may post them as they are.

    Our own keys are left out, and signatures are back where its provider put them.
    """
    given = []
    for message in messages:
        given.append({key: value for key, value in message.items() if key not in _OUR_KEYS})
        if replay := message.get("replay"):
            _add_replay(given[-1], replay, REASONING_FIELDS)
    return given


def _without_extras(message: Message) -> Message:
    written = {key: message[key] for key in _PROTOCOL_KEYS if message.get(key) is not None}
    content = written.setdefault("content", "")
    if isinstance(content, list):
        written["content"] = [_openai_part(part) for part in content]
    if message["role"] == "tool":
        written.pop("name", None)
    return written


def _openai_part(part: Any) -> Part:
    if isinstance(part, str):
        return text_part(part)
    if isinstance(part.get("image_url"), str):
        return part | {"image_url": {"url": part["image_url"]}}
    if part.get("type") not in TEXT_TYPES:
        return part
    cached = {"cache_control": part["cache_control"]} if part.get("cache_control") else {}
    return text_part(part["text"]) | cached


def _fields_to_replay(
    replay: dict[str, Any], source: str | None, accepted: FieldNames | None
) -> FieldNames:
    """Return the reasoning fields to send: all that this server sent, and none of another's."""
    if not source or replay.get("source", source) != source:
        return ()
    return REASONING_FIELDS if "source" in replay or accepted is None else accepted


def _add_replay(written: Message, replay: dict[str, Any], wanted: FieldNames) -> None:
    written |= {key: value for key, value in replay.get("fields", {}).items() if key in wanted}
    if "extra_content" in wanted and "calls" in replay and "tool_calls" in written:
        extras = chain(replay["calls"], repeat(None))
        written["tool_calls"] = [
            call | {"extra_content": extra} if extra else call
            for call, extra in zip(written["tool_calls"], extras, strict=False)
        ]


def _add_placeholders(written: Message, accepted: FieldNames | None) -> None:
    """Fill in what a past call must have: a signature for Gemini, and reasoning for DeepSeek."""
    if not (calls := written.get("tool_calls")):
        return
    if accepted == ("extra_content",):
        written["tool_calls"] = [{"extra_content": GEMINI_NO_SIGNATURE} | calls[0], *calls[1:]]
    elif accepted == ("reasoning_content",):
        written.setdefault("reasoning_content", "")


def to_langchain(messages: list[Message], source: str | None = None) -> list[Any]:
    """Return the messages to give to the LangChain model that `source` names."""
    is_anthropic = "anthropic" in (source or "").lower()
    sent: list[Any] = to_openai(messages)
    if sent is messages:
        return messages
    originals = (message for message in messages if message["role"] == "assistant")
    for place, written in enumerate(sent):
        if written["role"] != "assistant":
            continue
        replay = next(originals).get("replay") or {}
        fields = {"content": written["content"]}
        if "langchain" in replay and replay.get("source") == source:
            fields = replay["langchain"]
        elif "blocks" in replay and is_anthropic:
            said = [text_part(text)] if (text := text_of(written)) else []
            fields = {"content": [*replay["blocks"], *said]}
        sent[place] = _ai_message(written, **fields)
    return sent


def with_invalid_calls(value: Any) -> Any:
    """Return a runnable's input, with an `AIMessage` for each message that has a malformed call.

    LangChain converts the other dicts by itself, but raises on arguments that are not an object.
    """
    if isinstance(value, dict):
        return {name: _with_ai_messages(each) for name, each in value.items()}
    return _with_ai_messages(value)


def _with_ai_messages(value: Any) -> Any:
    if not (isinstance(value, list) and any(map(_has_invalid_call, value))):
        return value
    return [
        _ai_message(each, content=_without_extras(each)["content"])
        if _has_invalid_call(each)
        else each
        for each in value
    ]


def _has_invalid_call(given: Any) -> bool:
    match given:
        case {"role": "assistant", "tool_calls": [{"function": {"name": _}}, *_]}:
            return any(isinstance(call["args"], str) for call in tool_calls_of(given))
    return False


def ai_message(
    message: Message, ending: Ending = "finished", ran: Sequence[ToolCall] = (), **fields: Any
) -> AIMessage:
    """An `AIMessage` from which the reader gets `message` again, signatures and all.

    `ran` are the calls that the provider ran itself before it, which a graph must not run again.
    """
    carried = {key: message[key] for key in ("replay", "finish_reason") if key in message}
    extra: dict[str, Any] = {LANGCHAIN_KEY: carried} if carried else {}
    if message.get("reasoning"):
        extra["reasoning_content"] = message["reasoning"]
    if message.get("images"):
        extra["images"] = message["images"]
    if ran:
        extra["tool_outputs"] = [call | {"type": "server_tool_call"} for call in ran]
    usual = "tool_calls" if message.get("tool_calls") else "stop"
    reasons = {"finished": usual, "cut_off": "length", "filtered": "content_filter"}
    reason = (reasons | {"refused": "refusal", "failed": "error"})[ending]
    metadata = fields.pop("response_metadata", {}) | {"finish_reason": reason}
    content = _without_extras(message)["content"]
    if isinstance(content, list) and all(part["type"] == "text" for part in content):
        content = text_of(message)
    return _ai_message(
        message, content=content, additional_kwargs=extra, response_metadata=metadata, **fields
    )


def _ai_message(message: Message, **fields: Any) -> AIMessage:
    from langchain_core.messages import AIMessage

    calls = tool_calls_of(message)
    return AIMessage(
        tool_calls=[call for call in calls if isinstance(call["args"], dict)],
        invalid_tool_calls=[call for call in calls if not isinstance(call["args"], dict)],
        **fields,
    )
