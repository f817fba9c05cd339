"""The parts of a message, in any provider's form: what was said, thought, called and returned."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

from workbench.errors import InputError, excerpt
from workbench.messages.media import MEDIA_TYPES, Part, media_part
from workbench.messages.tool_calls import ID_KEYS, is_marked_failed, read_arguments, read_tool_call
from workbench.messages.values import as_json, fields_of, first_of
from workbench.records import ToolCall, dump_json
from workbench.text.json_values import as_text


class Thought(NamedTuple):
    text: str
    signed: Part | None = None
    """The block as Anthropic wants it back."""


class Call(NamedTuple):
    call: ToolCall
    extra_content: Any = None
    """Where Gemini's signature goes in OpenAI's format."""


class Result(NamedTuple):
    id: str | None
    name: str | None
    content: str | list[Part]
    failed: bool = False


class Refusal(NamedTuple):
    text: str


Piece = Part | Thought | Call | Result | Refusal
Fields = dict[str, Any]

TEXT_TYPES = ("text", "input_text", "output_text")
_TAGS = ("type", "part_kind", "kind")
_FAILURES = ("error", "failed", "denied")
_PART_FIELDS = {
    *("type", "kind", "id", "text", "source", "source_type", "data", "base64", "url", "file_id"),
    *("mime_type", "media_type", "identifier", "_identifier", "force_download", "resource"),
    *("detail", "cache_control", "citations", "annotations", "file_data", "filename"),
    *MEDIA_TYPES,
}
_ITEM_FIELDS = {"type", "status", "caller", "created_by", "execution", "index", "extras", *ID_KEYS}
_ITEM_RESULTS = ("output", "outputs", "result", "results", "error")


def read_part(part: Any) -> list[Piece]:
    """Return the pieces in one part. Raises an `InputError` that names an unknown kind."""
    if isinstance(part, str):
        return [text_part(part)]
    if not isinstance(part, dict):
        raise InputError(f"has {excerpt(repr(part), 40)} as a part")
    kind, reader = _reader(part)
    if reader is None:
        raise InputError(f'has a part of the unknown type "{excerpt(kind, 60)}"')
    try:
        return reader(part)
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError):
        shown = excerpt(dump_json(part), 80)
        raise InputError(f'has a malformed "{kind}" part: {shown}') from None


def is_part(value: Any) -> bool:
    """Whether this is a sound part of a known kind, and not just data that has a "type"."""
    if not isinstance(value, dict):
        return False
    try:
        read_part(value)
    except InputError:
        return False
    return True


def text_part(text: str) -> Part:
    if not isinstance(text, str):
        raise TypeError(text)
    return {"type": "text", "text": text}


def result_content(value: Any, are_parts: bool = False) -> str | list[Part]:
    """Return what a tool gave, as text or as parts.

    Unless its protocol says that these `are_parts`, it may be any data, and what is not plainly a
    part is kept as its JSON.
    """
    items = value if isinstance(value, list) else [value]
    known = [_as_result_part(item) if are_parts or _is_only_a_part(item) else [] for item in items]
    pairs = zip(items, known, strict=True)
    parts = [part for item, found in pairs for part in found or [text_part(as_text(item))]]
    if _has_media(parts) or (parts and parts == value and not are_parts):
        return parts
    if any(known) and (are_parts or isinstance(value, list)):
        return "\n".join(part["text"] for part in parts)
    return as_text(value)


def result_parts(result: Any) -> str | list[Part] | None:
    """Return a tool's result if it is an MCP server's or holds media. None for plain data."""
    given = as_json(result)
    if is_mcp_result(given):
        return cast(Result, _result(given, are_parts=True)[0]).content
    content = result_content(given)
    return content if isinstance(content, list) and _has_media(content) else None


def is_mcp_result(given: Any) -> bool:
    is_listed = isinstance(given, dict) and isinstance(given.get("content"), list)
    return is_listed and not given.keys() & {"type", "role"} and "is_error" in fields_of(given)


def _has_media(parts: list[Part]) -> bool:
    return any(part["type"] in MEDIA_TYPES for part in parts)


def _is_only_a_part(item: Any) -> bool:
    """Whether it has only a part's fields. A search hit may have a "type" and a "url" too."""
    if not isinstance(item, dict) or first_of(item, *_TAGS) is None:
        return False
    fields = fields_of(item)
    is_linked = "url" in fields or "file_id" in fields
    if is_linked and first_of(item, *_TAGS) not in ("image", "image-url", "input_image"):
        return False
    return fields.keys() <= _PART_FIELDS and fields.keys() != {"type", "id"}


def _as_result_part(item: Any) -> list[Any]:
    try:
        pieces = read_part(item) if isinstance(item, dict) else []
    except InputError:
        return []
    return pieces if all(isinstance(piece, dict) for piece in pieces) else []


def _reader(part: Fields) -> tuple[str, Callable[[Fields], list[Piece]] | None]:
    """Return a part's kind, and its reader if we know that kind."""
    if (tag := first_of(part, *_TAGS)) is not None:
        kind = str(tag)
        if kind in _READERS_BY_TYPE:
            return kind, _READERS_BY_TYPE[kind]
        # Providers keep adding tools of their own, and name the parts for each alike.
        for suffix, reader in _READERS_BY_SUFFIX.items():
            if kind.endswith(suffix) and first_of(part, *ID_KEYS):
                return kind, reader
        return kind, None
    # Gemini and Bedrock name a part by the field that it sets.
    names = [name for name in fields_of(part) if name not in _METADATA_FIELDS]
    unknown = [name for name in names if name not in _READERS_BY_FIELD]
    return (unknown[0], None) if unknown else (", ".join(names), _read_by_field)


def _read_by_field(part: Fields) -> list[Piece]:
    fields = fields_of(part)
    if not isinstance(fields.get("thought", False), bool):
        raise TypeError("thought")
    if fields.get("thought") and "function_call" not in fields:
        return [Thought(fields.get("text", ""))]
    pieces = [
        p
        for name, value in fields.items()
        if name in _READERS_BY_FIELD
        for p in _READERS_BY_FIELD[name](value)
    ]
    if signature := fields.get("thought_signature"):
        extra = {"google": {"thought_signature": signature.replace("-", "+").replace("_", "/")}}
        return [Call(p.call, extra) if isinstance(p, Call) else p for p in pieces]
    return pieces


def _text(part: Fields) -> list[Piece]:
    if isinstance(part.get("text"), str):
        return [part if "type" in part else text_part(part["text"])]
    if isinstance(part.get("text"), dict):  # OpenAI's Assistants API.
        return [text_part(part["text"]["value"])]
    return [text_part(part["content"])]


def _nested(content: Any) -> list[Piece]:
    parts = content if isinstance(content, list) else [content]
    return [piece for part in parts for piece in read_part(part)]


def _thought(part: Fields) -> list[Piece]:
    names = ("thinking", "reasoning", "reasoning_content", "summary", "content", "text")
    found = next((part[name] for name in names if part.get(name)), "")
    said = found if isinstance(found, list) else [found]
    text = "\n".join(each if isinstance(each, str) else each.get("text", "") for each in said)
    if part.get("type") == "redacted_thinking":
        return [Thought("", {"type": "redacted_thinking", "data": part["data"]})]
    if part.get("type") == "thinking" and (signature := part.get("signature")):
        return [Thought(text, {"type": "thinking", "thinking": text, "signature": signature})]
    return [Thought(text)]


def _call(part: Fields) -> list[Piece]:
    call = read_tool_call(part)
    return [Call(call, part.get("extra_content"))]


def _result(part: Fields, are_parts: bool = False) -> list[Piece]:
    fields = fields_of(part)
    given = first_of(fields, "content", "output", "response", "result")
    if given == []:
        given, are_parts = fields.get("structured_content"), False
    if fields.get("parts"):  # Gemini's images, beside the response.
        given, are_parts = [as_text(given), *fields["parts"]], True
    content = result_content(given, are_parts)
    failed = fields.get("is_error") or first_of(fields, "status", "outcome") in _FAILURES
    if failed and isinstance(content, str) and not content.startswith("Error:"):
        content = f"Error: {content}"  # For a model, as OpenAI's protocol has no mark.
    id, name = first_of(fields, *ID_KEYS), first_of(fields, "name", "tool_name")
    # Anthropic's own tools fail with a block such as `web_search_tool_result_error`.
    is_error_block = isinstance(given, dict) and str(given.get("type")).endswith("_result_error")
    return [Result(id, name, content, bool(failed) or is_error_block or is_marked_failed(fields))]


def _built_in_call(item: Fields) -> list[Piece]:
    """Read a Responses item for one of the provider's own tools, such as `web_search_call`."""
    fields = fields_of(item)
    name = fields.pop("name", None) or item["type"].removesuffix("_call")
    args = first_of(fields, "arguments", "input")
    if args is None:
        args = {k: v for k, v in fields.items() if k not in _ITEM_FIELDS and k not in _ITEM_RESULTS}
    call_id = first_of(fields, *ID_KEYS)
    pieces: list[Piece] = [Call({"name": name, "args": read_arguments(args), "id": call_id})]
    if "call_id" in fields or item["type"] == "mcp_approval_request":
        return pieces  # Its result is an item of its own.
    result = first_of(fields, *_ITEM_RESULTS, "status")
    if name == "image_generation" and fields.get("result"):
        image = media_part("image", {"data": result, "format": fields.get("output_format")})
        return [*pieces, Result(call_id, name, fields.get("status", "")), image]
    return [*pieces, Result(call_id, name, result_content(result), is_marked_failed(fields))]


def _built_in_result(item: Fields) -> list[Piece]:
    return _result({"output": first_of(item, "tools", "status")} | fields_of(item))


def _media(kind: str) -> Callable[[Fields], list[Piece]]:
    def read(part: Fields) -> list[Piece]:
        source = part.get("source") or part
        if isinstance(source, dict) and kind == "file":  # A document may be given as its text.
            if source.get("type") == "text" or source.get("text"):
                return [text_part(first_of(source, "text", "data"))]
            if isinstance(source.get("content"), list) or source.get("type") == "content":
                return _nested(source["content"])
        return [media_part(kind, part)]

    return read


def _openai_media(part: Fields) -> list[Piece]:
    if part["type"] == "file" and "file" not in part:
        return _media("file")(part)
    if not part[part["type"]]:
        raise InputError("has None as a part")
    return [part]


def _search_result(part: Fields) -> list[Piece]:
    return [text_part(f"{part.get('title')} ({part.get('source')})\n"), *_nested(part["content"])]


def _retry(part: Fields) -> list[Piece]:
    if part.get("tool_name"):
        return _result(part | {"is_error": True})
    return [text_part(as_text(part["content"]))]


def _run_code(code: Fields) -> list[Piece]:
    args = {key: code[key] for key in ("language", "code") if code.get(key)}
    return [Call({"name": "code_execution", "args": args, "id": code.get("id")})]


def _code_result(result: Fields) -> list[Piece]:
    said = first_of(result, "output", "outcome") or ""
    failed = result.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
    return [Result(result.get("id"), "code_execution", said, failed)]


def _google_tool_call(call: Fields) -> list[Piece]:
    fields = fields_of(call)
    return _call({"name": fields.get("tool_name") or fields["tool_type"].lower()} | fields)


def _ignore(part: Any) -> list[Piece]:
    """Skip a marker that is only for the provider, such as where to cache."""
    return []


def _readers_for(names: str, reader: Callable[[Any], list[Piece]]) -> dict[str, Any]:
    return dict.fromkeys(names.split(), reader)


_READERS_BY_TYPE: dict[str, Callable[[Fields], list[Piece]]] = {
    **_readers_for("text input_text output_text text-content", _text),
    **_readers_for("user-prompt system-prompt instruction", lambda part: _nested(part["content"])),
    **_readers_for("thinking redacted_thinking reasoning reasoning_content compaction", _thought),
    **_readers_for("tool_use server_tool_use mcp_tool_use function_call custom_tool_call", _call),
    **_readers_for(
        "tool_call server_tool_call invalid_tool_call tool-call builtin-tool-call", _call
    ),
    **_readers_for(
        "server_tool_result tool_call_response tool-return builtin-tool-return", _result
    ),
    **_readers_for("tool_result mcp_tool_result", partial(_result, are_parts=True)),
    **_readers_for("retry-prompt retry-feedback", _retry),
    **_readers_for("image input_image image-url computer_screenshot", _media("image")),
    **_readers_for("audio audio-url", _media("audio")),
    **_readers_for("video video-url", _media("video")),
    **_readers_for("document document-url input_file binary media blob uri", _media("file")),
    **_readers_for("text-plain container_upload uploaded-file", _media("file")),
    **_readers_for(" ".join(MEDIA_TYPES), _openai_media),
    **_readers_for("cache-point mcp_list_tools mcp_tool_listing mcp_approval_response", _ignore),
    **_readers_for(
        "instruction-baseline fallback reasoning_deadline configuration_update", _ignore
    ),
    "function": _call,
    "mcp_approval_request": _built_in_call,
    "tool_search_output": _built_in_result,
    "refusal": lambda part: [Refusal(part["refusal"])],
    "resource": lambda part: _media("file")(part["resource"]),
    "resource_link": lambda part: [text_part(f"{part['name']} ({part['uri']})")],
    "search_result": _search_result,
    "non_standard": lambda part: read_part(part["value"]),
    "executable_code": lambda part: _run_code(part | {"code": part["executable_code"]}),
    "code_execution_result": lambda part: _code_result({"output": part["code_execution_result"]}),
}
_READERS_BY_SUFFIX: dict[str, Callable[[Fields], list[Piece]]] = {
    "_call": _built_in_call,
    "_call_output": _built_in_result,
    "_tool_result": _result,
}
_READERS_BY_FIELD: dict[str, Callable[[Any], list[Piece]]] = {
    **_readers_for("function_call tool_use", _call),
    **_readers_for("function_response tool_response", _result),
    "tool_result": partial(_result, are_parts=True),
    **_readers_for("inline_data file_data document", _media("file")),
    **{kind: _media(kind) for kind in ("image", "audio", "video")},
    "text": lambda text: [text_part(text)],
    "json": lambda value: [text_part(dump_json(value))],
    "tool_call": _google_tool_call,
    "executable_code": _run_code,
    "code_execution_result": _code_result,
    "reasoning_content": lambda part: _thought(fields_of(part).get("reasoning_text", {})),
    "citations_content": lambda part: _nested(part["content"]),
    "guard_content": lambda part: _nested(part.get("text", {}).get("text") or part),
    "search_result": _search_result,
    "cache_point": _ignore,
}
_METADATA_FIELDS = {
    *("thought", "thought_signature", "media_resolution", "media_processing", "part_metadata"),
    *(f"{kind}_metadata" for kind in ("video", "audio", "image", "speech", "document")),
}
