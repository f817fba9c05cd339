"""Each provider's transcription request and reply."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import reduce
from operator import getitem
from time import monotonic
from typing import Any, NamedTuple

import aiohttp

from workbench.media.audio import Sound
from workbench.speech.services import Service, sarvam_language


class Api(NamedTuple):
    path: str
    settings: Callable[[str, str | None], dict[str, Any]]
    """From the model's name and the clip's language."""
    text_at: tuple[str | int, ...]
    longest_s: float = 600.0
    """Ten minutes of 16 kHz WAV is 19 MB, and OpenAI takes up to 25."""
    in_form: bool = True
    """If not, the audio is the body and the settings are the query."""


APIS = {
    "openai": Api(
        "/audio/transcriptions",
        lambda model, language: {"model": model, "language": language, "response_format": "json"},
        ("text",),
    ),
    "deepgram": Api(
        "/listen",
        lambda model, language: {"model": model, "language": language},
        ("results", "channels", 0, "alternatives", 0, "transcript"),
        in_form=False,
    ),
    "elevenlabs": Api(
        "/speech-to-text",
        # Tags such as "(laughter)" would count as wrong words.
        lambda model, language: {
            "model_id": model,
            "language_code": language,
            "tag_audio_events": False,
        },
        ("text",),
    ),
    "sarvam": Api(
        "/speech-to-text",
        lambda model, language: {
            "model": model,
            "language_code": sarvam_language(language) if language else "unknown",
        },
        ("transcript",),
        longest_s=29.0,
    ),
}


async def transcribe(
    service: Service, sound: Sound, language: str | None
) -> tuple[str, float, float | None]:
    """The text, the seconds that the answering attempt took, and the cost."""
    api, audio = APIS[service.provider], sound.wav()
    settings = [
        (name, each if isinstance(each, str) else json.dumps(each))
        for name, value in (api.settings(service.model, language) | service.params).items()
        for each in (value if isinstance(value, list | tuple) else [value])
        if each is not None
    ]

    async def attempt() -> tuple[str, float]:
        began = monotonic()
        if api.in_form:
            form = aiohttp.FormData(settings)
            form.add_field("file", audio, filename="clip.wav", content_type="audio/wav")
            response = await service.post(api.path, form)
        else:
            response = await service.post(api.path, audio, settings)
        try:
            text = reduce(getitem, api.text_at, json.loads(response.body))
        except (ValueError, LookupError, TypeError):
            text = None
        if not isinstance(text, str):
            raise service.unexpected("a transcript", response)
        return text, monotonic() - began

    (text, latency_s), cost = await service.call(attempt, sound.seconds / 60)
    return text, latency_s, cost
