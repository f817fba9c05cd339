"""Where each provider and framework puts a message's role, its parts and its ending."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from workbench.errors import InputError, excerpt
from workbench.messages.media import media_part
from workbench.messages.parts import (
    Call,
    Fields,
    Piece,
    Refusal,
    Result,
    Thought,
    is_mcp_result,
    is_part,
    read_part,
    result_content,
    text_part,
)
from workbench.messages.tool_calls import has_failed, is_marked_failed, read_tool_call
from workbench.messages.values import fields_of, first_of
from workbench.records import dump_json, failure_mark
from workbench.text.json_values import as_text

ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")} | {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "gpt": "assistant",
    "function": "tool",
}
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
"""Where servers that speak OpenAI's protocol put thinking and signatures."""
LANGCHAIN_KEY = "workbench"
"""The key of an `AIMessage`'s `additional_kwargs` under which our own fields cross a graph."""

_SHAREGPT_ROLES = ROLES | {
    **dict.fromkeys(["chatgpt", "bing", "bard", "function_call"], "assistant"),
    **dict.fromkeys(["observation", "function_response"], "tool"),
}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function", "chat", "AIMessageChunk")
_CALL_KEYS = ("tool_calls", "toolCalls", "function_call", "functionCall")
_LOOKS_LIKE_CALLS = re.compile("(?:tool|function)s?_?(?:call|use|invocation)", re.I)
_INVALID_CALLS = "invalid_tool_calls"
_CONTENT_KEYS = ("content", "parts", "refusal", *_CALL_KEYS, _INVALID_CALLS)
_KNOWN_KEYS = {
    *("thinking", "thinking_blocks", "executed_tools", "stop_reason", "stopReason"),
    *_CONTENT_KEYS,
    *REASONING_FIELDS,
}
_REPLY_KEYS = {"tool_calls", "function_call", "finish_reason", "stop_reason"}
_STREAM_OPENINGS = ("message_start", "response.created")
_LANGCHAIN_FIELDS = {
    *("type", "content", "id", "name", "tool_calls", "invalid_tool_calls"),
    *("response_metadata", "usage_metadata"),
}
_OPENAI_TOOLS = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
_NOT_BLOCKED = (None, 0, "BLOCK_REASON_UNSPECIFIED", "BLOCKED_REASON_UNSPECIFIED")


@dataclass(slots=True)
class Turn:
    """A message as its format gave it, before tools' results become messages of their own."""

    role: str
    pieces: list[Piece]
    finish_reason: Any = None
    replay: dict[str, Any] = field(default_factory=dict)
    other_fields: dict[str, Any] = field(default_factory=dict)
    """Keys that we don't read. They are kept, since a case with no id gets a hash of them all."""
    keeps_parts: bool = False
    """Its text came as a list of OpenAI's parts, and stays one, since item hashes depend on it."""
    has_no_content: bool = False
    """Its `content` was null or absent, and stays so."""
    is_item: bool = False
    """It is a piece of a message, as the Responses API gives a call or thinking."""


def is_turn(given: Any) -> bool:
    """Whether this JSON value is unmistakably a message, or a response around some."""
    if not isinstance(given, dict):
        return False
    if isinstance(role := given.get("role"), str) and (role in ROLES or role == "Assistant"):
        return any(key in given for key in _CONTENT_KEYS)
    if isinstance(speaker := given.get("from"), str) and speaker in _SHAREGPT_ROLES:
        return "value" in given
    if (dump := _langchain_fields(given)) is not None:
        is_bare = dump["type"] in ("ai", "human") and dump.keys() <= _LANGCHAIN_FIELDS
        return is_bare or "additional_kwargs" in dump or "lc" in given
    kind = str(given.get("type"))
    if kind in _STREAM_OPENINGS:  # A stream's events are no data, and are refused by name.
        return True
    if kind == "reasoning":
        return "summary" in given and str(given.get("id")).startswith("rs")
    if kind.endswith(("_call", "_call_output")):
        return "call_id" in given or kind.startswith(_OPENAI_TOOLS)
    if given.get("method") == "tools/call":
        return "params" in given
    return _lacks_only_a_role(given) or _is_pydantic_ai(given) or bool(_response_reader(given))


def _lacks_only_a_role(given: Fields) -> bool:
    """Whether it is a reply with no role, such as `{"content": ..., "tool_calls": ...}`."""
    is_reply = "content" in given and not _REPLY_KEYS.isdisjoint(given)
    return is_reply and given.keys() <= _KNOWN_KEYS | _REPLY_KEYS


def parse_turns(given: Any) -> list[Turn]:
    """Return the turns in one message, response or item. This is where a format is chosen."""
    if isinstance(given, list) and len(given) == 2:
        given = {"role": given[0], "content": given[1]}
    if not isinstance(given, dict):
        raise InputError(f"has {excerpt(repr(given), 40)} in place of a message")
    if (dump := _langchain_fields(given)) is not None:
        return [_read_langchain(dump)]
    reader = None if "role" in given else _response_reader(given)
    if reader:
        return reader(given)
    if "role" in given or given.get("type") == "message" or _lacks_only_a_role(given):
        return [_read_chat({"role": "assistant"} | given)]
    if _is_pydantic_ai(given):
        return _read_pydantic_ai(given)
    if given.get("method") == "tools/call":
        return [Turn("assistant", [Call(read_tool_call(given))], is_item=True)]
    if is_mcp_result(result := given.get("result", given)):
        return [Turn("tool", read_part(result | {"type": "tool_result"}), is_item=True)]
    if "from" in given and "value" in given:
        return [_read_sharegpt(given)]
    if ("type" in given and "content" not in given) or given.get("type") == "reasoning":
        cut = "incomplete" if given.get("status") == "incomplete" else None
        return [Turn("assistant", read_part(given), cut, is_item=True)]
    if "parts" in given:  # Gemini takes a turn with no role to be the user's.
        return [_read_chat(given | {"role": "user"})]
    kind = f' and the unknown type "{given["type"]}"' if "type" in given else ""
    raise InputError(f'has no "role"{kind}')


def _read_role(given: Any, known: dict[str, str] = ROLES) -> str:
    if (role := known.get(str(given).strip().lower())) is None:
        raise InputError(f'has the unknown role "{given}"')
    return role


def _read_chat(given: Fields) -> Turn:
    """Read a message that has a role: OpenAI's, Anthropic's, Gemini's, Bedrock's, and others."""
    role = _read_role("user" if given["role"] is None and "parts" in given else given["role"])
    if not any(key in given for key in (*_CONTENT_KEYS, "audio", "images")):
        raise InputError('has no "content"')
    content = first_of(given, "content", "parts")
    others = {key: value for key, value in given.items() if key not in _KNOWN_KEYS or not value}
    for key in ("parts", "reasoning"):
        others.pop(key, None)
    if role == "tool" and not _holds_results(content):
        call_id, name = given.get("tool_call_id"), first_of(given, "name", "tool_name")
        said = "" if content == [] else result_content(content)
        failed = is_marked_failed(given) or (
            is_mcp_result(content) and has_failed({"output": content})
        )
        return Turn(role, [Result(call_id, name, said, failed)], other_fields=others)

    pieces = _read_thoughts(given) + _read_content(content, must_be_parts="parts" in given)
    keeps_parts = (
        "parts" not in given
        and isinstance(content, list)
        and all(isinstance(part, dict) and "type" in part for part in content)
        and all(isinstance(piece, dict | Thought) for piece in pieces)
    )
    if given.get("refusal"):
        pieces.append(Refusal(given["refusal"]))
    if not content and isinstance(given.get("audio"), dict):
        pieces.append(text_part(given["audio"].get("transcript") or ""))
    if not all(map(is_part, others.get("images") or ())):  # Ollama's are bare base64.
        images = (i["value"] if isinstance(i, dict) else i for i in others.pop("images"))
        pieces += [media_part("image", {"data": image}) for image in images]
    ran = [piece for tool in given.get("executed_tools") or () for piece in _read_groq_tool(tool)]
    pieces = ran + _with_calls(given, pieces)

    reason = first_of(given, "finish_reason", "stop_reason", "stopReason")
    if given.get("status") in ("incomplete", "in_progress") and given.get("type") == "message":
        reason = given["status"]
    replay = others.pop("replay", None) or {}
    echoed = {key: given[key] for key in REASONING_FIELDS if given.get(key) not in (None, [])}
    if echoed and not replay:
        replay = {"fields": echoed}
    has_no_content = content is None and "parts" not in given
    return Turn(role, pieces, reason, replay, others, keeps_parts, has_no_content)


def _holds_results(content: Any) -> bool:
    parts = content if isinstance(content, list) else []
    return any(is_part(p) and any(isinstance(r, Result) for r in read_part(p)) for p in parts)


def _read_content(content: Any, must_be_parts: bool = False) -> list[Piece]:
    """Read a message's content. Data, such as a number or an object, becomes its JSON text."""
    if content is None or content == "":
        return []
    parts = content if isinstance(content, list) else [content]
    if isinstance(content, dict) and not must_be_parts:
        are_parts = "type" in content and is_part(content)
    else:
        are_parts = must_be_parts or not parts or any(map(_looks_like_a_part, parts))
    if not are_parts:
        return [text_part(as_text(content))]
    return [piece for part in parts for piece in read_part(part)]


def _looks_like_a_part(value: Any) -> bool:
    if not isinstance(value, dict) or not value:
        return False
    is_block = len(value) == 1 and all(isinstance(each, dict) for each in value.values())
    return "type" in value or is_block or is_part(value)


def _read_thoughts(given: Fields) -> list[Piece]:
    if blocks := given.get("thinking_blocks"):  # LiteLLM's.
        return _read_content(blocks, must_be_parts=True)
    thought = first_of(given, "reasoning_content", "reasoning", "thinking")
    if isinstance(thought, dict):
        return read_part(thought | {"type": "reasoning"})
    return [Thought(as_text(thought))] if thought else []


def _with_calls(given: Fields, pieces: list[Piece]) -> list[Piece]:
    """Add the calls that are beside the content. One that is in both is read from beside it."""
    inner = given.get("additional_kwargs")  # As Langfuse and LlamaIndex write a message.
    holders = [given, inner] if isinstance(inner, dict) else [given]
    listed: Any = next((each[key] for each in holders for key in _CALL_KEYS if each.get(key)), [])
    for key in given.keys() - {*_CALL_KEYS, _INVALID_CALLS}:
        if (
            _LOOKS_LIKE_CALLS.search(str(key))
            and given[key]
            and isinstance(given[key], dict | list)
        ):
            raise InputError(f'has calls under the unknown key "{key}"')
    listed = json.loads(listed) if isinstance(listed, str) else listed
    calls = [
        Call(
            read_tool_call(each, may_be_nameless=True),
            each.get("extra_content") if isinstance(each, dict) else None,
        )
        for each in (listed if isinstance(listed, list) else [listed]) + _invalid_calls(given)
    ]
    ids = {each.call.get("id") for each in calls}
    kept = [each for each in pieces if not (isinstance(each, Call) and each.call.get("id") in ids)]
    return [*kept, *calls]


def _invalid_calls(given: Fields) -> list[Fields]:
    """Return the calls that LangChain could not parse. Each is still a call, and a wrong one."""
    return [*map(_langchain_call, given.get(_INVALID_CALLS) or ())]


def _langchain_call(call: Fields) -> Fields:
    lacks_args = "error" in call and call.get("args") is None
    return call | {"name": call.get("name") or ""} | ({"args": "(none)"} if lacks_args else {})


def _read_groq_tool(tool: Fields) -> list[Piece]:
    """Return the call and the result of a tool that Groq ran itself."""
    call = read_tool_call({"name": tool["type"], "arguments": tool.get("arguments")})
    return [Call(call), Result(None, call["name"], as_text(tool.get("output")))]


def _langchain_fields(given: Fields) -> Fields | None:
    """Return a LangChain message's fields, as `vars`, `message_to_dict` or `dumpd` gave them."""
    match given:
        case {"lc": 1, "id": [*_, str(name)], "kwargs": dict(kwargs)} if "Message" in name:
            return {"content": ""} | kwargs | {"type": name.partition("Message")[0].lower()}
    if given.get("type") not in _LANGCHAIN_TYPES:
        return None
    fields = given["data"] if isinstance(given.get("data"), dict) else given
    if "content" not in fields or ("role" in fields and "additional_kwargs" not in fields):
        return None
    return fields | {"type": given["type"].replace("AIMessageChunk", "ai")}


def _read_langchain(given: Fields) -> Turn:
    extra, metadata = given.get("additional_kwargs") or {}, given.get("response_metadata") or {}
    role = given.get("role") or extra.get("__openai_role__") or given["type"]
    content = given["content"]
    if isinstance(content, list):
        content = [text_part(part) if isinstance(part, str) else part for part in content]
    chat = {key: given.get(key) for key in ("name", "tool_call_id")}
    chat |= {"role": role, "content": content} | failure_mark(given.get("status") == "error")
    if given["type"] == "ai":
        calls = [*map(_langchain_call, given.get("tool_calls") or ()), *_invalid_calls(given)]
        names = ("refusal", "audio", "function_call", "reasoning_content", "reasoning", "images")
        chat |= {key: extra.get(key) for key in names}
        chat["tool_calls"] = calls or extra.get("tool_calls")
        chat["finish_reason"] = finish_reason(metadata)
        chat |= extra.get(LANGCHAIN_KEY) or {}
    turn = _read_chat({key: value for key, value in chat.items() if value is not None})
    turn.keeps_parts = False
    if turn.role == "tool" and isinstance(result := turn.pieces[0], Result):
        parts = result.content
        if isinstance(parts, list) and all(part["type"] == "text" for part in parts):
            turn.pieces[0] = result._replace(content="\n".join(part["text"] for part in parts))
    turn.pieces[:0] = _read_content(extra.get("tool_outputs"), must_be_parts=True)
    if given["type"] == "ai" and LANGCHAIN_KEY not in extra:
        kwargs = {k: v for k, v in extra.items() if v and k not in ("tool_calls", "parsed")}
        if kwargs or isinstance(content, list):
            needed = ("model_provider", "output_version")
            about = {key: metadata[key] for key in needed if key in metadata}
            native = {"content": content, "additional_kwargs": kwargs, "response_metadata": about}
            turn.replay["langchain"] = native
    return turn


def finish_reason(given: Fields) -> Any:
    """Return the reason that a response, or LangChain's metadata from one, gives for ending."""
    fields = fields_of(given)
    if fields_of(fields.get("prompt_feedback") or {}).get("block_reason") not in _NOT_BLOCKED:
        return f"blocked: {fields_of(fields['prompt_feedback'])['block_reason']}"
    if error := fields.get("error"):
        return f"error: {error.get('message') if isinstance(error, dict) else error}"
    cut = (fields.get("incomplete_details") or {}).get("reason")
    if fields.get("done") is False:
        return "incomplete"
    return cut or first_of(fields, "finish_reason", "stop_reason", "done_reason", "status")


def _is_pydantic_ai(given: Fields) -> bool:
    return given.get("kind") in ("request", "response") and isinstance(given.get("parts"), list)


def _read_pydantic_ai(given: Fields) -> list[Turn]:
    def pieces(part: Fields) -> list[Piece]:
        return read_part(part["content"] if part.get("part_kind") == "file" else part)

    if given["kind"] == "response":
        said = [piece for part in given["parts"] for piece in pieces(part)]
        state = given.get("state")
        reason = "incomplete" if state in ("incomplete", "interrupted") else None
        return [Turn("assistant", said, reason or given.get("finish_reason"))]
    roles = {"system-prompt": "system", "instruction": "system"}
    turns = [
        Turn(roles.get(part.get("part_kind"), "user"), pieces(part)) for part in given["parts"]
    ]
    return [turn for turn in turns if turn.pieces]


def _read_sharegpt(given: Fields) -> Turn:
    chat = {"role": _read_role(given["from"], _SHAREGPT_ROLES), "content": given["value"]}
    if given["from"] == "function_call":
        chat = {"role": "assistant", "content": "", "tool_calls": given["value"]}
    return _read_chat(
        {k: v for k, v in given.items() if k not in ("from", "value", "weight")} | chat
    )


def _response_reader(given: Fields) -> Callable[[Fields], list[Turn]] | None:
    """Return the reader for a provider's whole response, or None if this is not one."""
    choices, output = given.get("choices"), given.get("output")
    if isinstance(choices, list):
        is_chat = choices and isinstance(choices[0], dict) and _is_choice(choices[0])
        if is_chat or given.get("object") in ("chat.completion", "text_completion"):
            return _read_chat_completion
    if _is_choice(given) and given.keys() & {"finish_reason", "done", "done_reason"}:
        return _read_choice
    if given.get("object") == "response" and isinstance(output, list):
        return _read_responses_api
    if isinstance(output, dict) and "message" in output and "stopReason" in given:
        return lambda body: _read_choice(body | body["output"])
    if given.keys() & {"candidates", "promptFeedback", "prompt_feedback"} and _is_gemini(given):
        return _read_gemini
    content = given.get("content")
    if isinstance(content, dict) and content.get("role") == "model" and "parts" in content:
        return lambda candidate: _read_gemini({"candidates": [candidate]})
    if given.keys() >= {"model", "response", "done"}:  # Ollama's /api/generate.
        said = {"content": given["response"], "thinking": given.get("thinking")}
        return lambda body: _read_choice(body | {"message": said})
    return None


def _is_choice(given: Fields) -> bool:
    message = given.get("message")
    if not isinstance(message, dict):
        return False
    is_implied = "finish_reason" in given and "content" in message
    return message.get("role", "assistant" if is_implied else None) == "assistant"


def _is_gemini(given: Fields) -> bool:
    fields = fields_of(given)
    candidates = fields.get("candidates")
    first = candidates[0] if candidates and isinstance(candidates, list) else None
    if not isinstance(first, dict):
        return isinstance(fields.get("prompt_feedback"), dict) or "usage_metadata" in fields
    content = first.get("content")
    return "finish_reason" in fields_of(first) or (isinstance(content, dict) and "parts" in content)


def _read_chat_completion(body: Fields) -> list[Turn]:
    if not body["choices"]:
        return [Turn("assistant", [], f"error: {dump_json(body.get('error') or 'no choices')}")]
    return _read_choice(body["choices"][0])


def _read_choice(choice: Fields) -> list[Turn]:
    message = choice.get("message") or {"content": choice.get("text")}
    turn = _read_chat(message | {"role": "assistant", "content": message.get("content") or ""})
    turn.other_fields = {key: value for key, value in turn.other_fields.items() if value}
    # vLLM's `stop_reason` is the token that it stopped at.
    turn.finish_reason = finish_reason({k: v for k, v in choice.items() if k != "stop_reason"})
    return [turn]


def _read_responses_api(body: Fields) -> list[Turn]:
    pieces = [
        piece for item in body["output"] for turn in parse_turns(item) for piece in turn.pieces
    ]
    return [Turn("assistant", pieces, finish_reason(body))]


def _read_gemini(body: Fields) -> list[Turn]:
    fields = fields_of(body)
    first = fields_of((fields.get("candidates") or [{}])[0])
    pieces = _read_content((first.get("content") or {}).get("parts"), must_be_parts=True)
    if queries := fields_of(first.get("grounding_metadata") or {}).get("web_search_queries"):
        search = {"name": "google_search", "args": {"queries": queries}}
        pieces[:0] = [Call(search), Result(None, "google_search", "")]
    reason = first.get("finish_reason") or finish_reason(body)
    # Google's SDK runs Python functions itself, and keeps those turns beside the last.
    earlier = fields.get("automatic_function_calling_history") or []
    last = Turn("assistant", pieces, reason or (None if first else "error: no candidates"))
    return [*map(_read_chat, earlier), last]
