"""Reads the messages that an agent returned, and tells its new turns from the case's own."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

from workbench.agents.base import AgentFailed
from workbench.agents.made_files import inline_image
from workbench.conversations import calls_in
from workbench.records import Message, Output, assistant_message, text_of

_ROLES = ("assistant", "user", "tool", "system", "developer")
_SDK_FIELDS = ("role", "object", "finish_reason")


def as_message(value: Any) -> Message | None:
    """From LangChain's or OpenAI's message, or from the SDK's whole reply around one."""
    if hasattr(value, "additional_kwargs") and hasattr(value, "content"):
        return _from_langchain(value)
    if hasattr(value, "model_dump") and any(hasattr(value, name) for name in _SDK_FIELDS):
        value = value.model_dump(mode="json", warnings=False)
    if not isinstance(value, dict):
        return None
    if value.get("object") == "chat.completion" and value.get("choices"):
        value = value["choices"][0]
    elif value.get("object") == "response" and isinstance(value.get("output"), list):
        return _from_responses_api(value["output"])
    if "finish_reason" in value and isinstance(value.get("message"), dict):
        value = value["message"]
    if value.get("role") not in _ROLES or not ("content" in value or "tool_calls" in value):
        return None
    return value | {"content": value["refusal"]} if value.get("refusal") else value


def _from_langchain(value: Any) -> Message:
    from workbench.models.messages import from_langchain

    message = from_langchain(value)
    if message["role"] == "assistant" and isinstance(value.content, list):
        urls = [
            block.get("url") or f"data:{block.get('mime_type')};base64,{block.get('base64', '')}"
            for block in value.content_blocks
            if block["type"] == "image"
        ]
        if images := [{"type": "image_url", "image_url": {"url": url}} for url in urls]:
            message["content"] = [{"type": "text", "text": message["content"]}, *images]
    return message


def _from_responses_api(items: list[dict[str, Any]]) -> Message:
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    calls = [
        {"id": item["call_id"], "name": item["name"], "args": item["arguments"]}
        for item in items
        if item["type"] == "function_call"
    ]
    return assistant_message("".join(p.get("text") or p.get("refusal", "") for p in parts), calls)


def as_messages(value: Any) -> list[Message]:
    if not isinstance(value, list | tuple):
        return []
    if value and all(getattr(item, "type", None) == "AIMessageChunk" for item in value):
        value = [value[0] + list(value[1:])]
    messages = [message for item in value if (message := as_message(item))]
    return messages if len(messages) == len(value) else []


def new_turns(turns: list[Message], asked: list[Message]) -> list[Message]:
    """Drop the case's own turns, so that a past tool call is not taken for a new one."""
    said = [(turn["role"], text_of(turn)) for turn in turns]
    given = [(turn["role"], text_of(turn)) for turn in asked]
    for start in range(len(given)):  # The agent may have dropped or summarised early turns.
        tail = given[start:]
        if all(role == "assistant" for role, _ in tail):
            break
        for offset in range(len(said) - len(tail) + 1):
            if said[offset : offset + len(tail)] == tail:
                return turns[offset + len(tail) :]
    roles = [role for role, _ in said]
    users = [place for place, role in enumerate(roles) if role == "user"]
    start = 0
    # Turns that open as the case does may be the case's own, reworded to add passages, say.
    if users and given and given[-1][0] == "user" and _opening(said) == _opening(given):
        start = users[min(len(users), sum(role == "user" for role, _ in given)) - 1]
    return turns[roles.index("assistant", start) :] if "assistant" in roles[start:] else []


def _opening(turns: list[tuple[str, str]]) -> list[str]:
    """Who speaks before the user first does, instructions aside."""
    before = takewhile(lambda role: role != "user", (role for role, _ in turns))
    return [role for role in before if role in ("assistant", "tool")]


def from_turns(turns: list[Message]) -> Output:
    replies = [turn for turn in turns if turn["role"] == "assistant"]
    if not replies:
        raise AgentFailed("The agent added no assistant message to the conversation.")
    files = [inline_image(url) for reply in replies for url in _image_urls(reply)]
    # An image that is only linked is never fetched, so the transcript must keep its address.
    messages = turns if len(turns) > 1 or None in files else []
    kept = [file for file in files if file] or None
    return Output(text_of(replies[-1]), calls_in(turns), messages=messages, files=kept)


def _image_urls(message: Message) -> list[str]:
    """OpenRouter puts images beside the content."""
    lists = message.get("content"), message.get("images")
    parts = [part for each in lists if isinstance(each, list) for part in each]
    found = [p["image_url"] for p in parts if isinstance(p, dict) and p.get("image_url")]
    return [each if isinstance(each, str) else each["url"] for each in found]
