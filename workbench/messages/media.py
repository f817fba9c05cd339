"""Images, audio and documents in a message, as OpenAI's chat format writes them."""

from __future__ import annotations

import mimetypes
from typing import Any

from workbench.errors import InputError
from workbench.messages.values import fields_of, first_of
from workbench.records import Message

Part = dict[str, Any]

MEDIA_TYPES = ("image_url", "input_audio", "file", "audio_url", "video_url")

_STANDARD_BASE64 = str.maketrans("-_", "+/")
_IMAGE_OPENINGS = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}


def media_of(messages: list[Message]) -> list[Part]:
    """Return every image, recording and file in these messages, in order."""
    found = []
    for message in messages:
        for parts in (message.get("content"), message.get("images")):  # OpenRouter's are beside it.
            if isinstance(parts, list):
                found += [p for p in parts if isinstance(p, dict) and p.get("type") in MEDIA_TYPES]
    return found


def media_part(kind: str, given: dict[str, Any]) -> Part:
    """Return a part of the `kind` image, audio, video or file, from its data, address or id."""
    fields = fields_of(given)
    for key in ("source", "s3_location", "image_url"):
        if isinstance(fields.get(key), dict):
            fields |= fields_of(fields.pop(key))
    data = first_of(fields, "base64", "data", "bytes", "blob", "file_data", "content")
    url = first_of(fields, "url", "image_url", "file_url", "file_uri", "uri")
    mime = first_of(fields, "mime_type", "media_type", "_media_type")
    if not mime and fields.get("format"):
        mime = mimetypes.guess_type(f"file.{fields['format']}")[0] or f"{kind}/{fields['format']}"
    if kind == "file":
        guess = mime or mimetypes.guess_type(url or "")[0] or ""
        kind = guess.partition("/")[0] or fields.get("modality", kind)

    if isinstance(data, str) and data.startswith("data:"):
        url = data
    elif isinstance(data, str):
        if "-" in data or "_" in data:  # Google's SDK and pydantic-ai write the URL-safe kind.
            data = data.translate(_STANDARD_BASE64)
        if kind == "audio":
            suffix = (mime or "wav").rpartition("/")[2].removeprefix("x-").replace("mpeg", "mp3")
            return {"type": "input_audio", "input_audio": {"data": data, "format": suffix}}
        if kind == "image":
            mime = mime or f"image/{_IMAGE_OPENINGS.get(data[:4], 'png')}"
        url = f"data:{mime or 'application/octet-stream'};base64,{data}"
    if not isinstance(url, str):
        if file_id := first_of(fields, "file_id", "id"):
            return {"type": "file", "file": {"file_id": file_id}}
        raise InputError(f'has a part of type "{kind}" with no data, address or file id')
    if kind in ("image", "audio", "video"):
        return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}
    name = first_of(fields, "filename", "title", "name", "display_name") or "file"
    return {"type": "file", "file": {"filename": name, "file_data": url}}


def media_in(message: Message) -> list[dict[str, Any]]:
    parts = content if isinstance(content := message.get("content"), list) else []
    return [part for part in parts if isinstance(part, dict) and "text" not in part]


def with_text(message: Message, text: str) -> Message:
    """The message in other words. Its media and tool calls stay."""
    text, media = text.strip(), media_in(message)
    return message | {"content": [{"type": "text", "text": text}, *media] if media else text}
