"""Voices as agents, whose output is an audio file."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import AsyncIterable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import monotonic, time
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import quote

import numpy as np

from workbench.agents.base import Agent, AgentFailed
from workbench.agents.code import CodeAgent, users_code
from workbench.agents.made_files import check_one_writer
from workbench.errors import InputError
from workbench.loops import in_thread
from workbench.media.audio import Sound, read_audio, require_decoder
from workbench.models.offload import offloadable
from workbench.records import Case, Output
from workbench.speech import local
from workbench.speech.languages import language_of, written_language
from workbench.speech.sdks import SDKS
from workbench.speech.services import Service, provider_and_model, sarvam_language
from workbench.speech.vendors import BY_VENDOR, reported_latency
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import AgentLike


HEADER_BYTES = 128
"""A stream may open with a file's header, long before it has any sound."""
CHOICES = """  "piper:en_US-ljspeech-medium"                       on this machine
  wb.speech.voice("PROVIDER:MODEL", voice="NAME")     cartesia, elevenlabs, gemini, google, groq,
                                                      openai, sarvam or smallest
  wb.speech.voice("MODEL", voice="NAME", base_url=URL)  any OpenAI-compatible server
  a function of the text"""

VoiceLike: TypeAlias = "str | AgentLike"
"""A name, a `wb.speech.voice`, or a function or chain that returns audio for a text."""


def voice(
    name: str,
    *,
    voice: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    price: float | None = None,
    timeout: float = 120.0,
    **params: Any,
) -> Voice:
    """Set up a text-to-speech voice, for `compare_tts` or `wb.voice_line`.

    Args:
        name: "piper:VOICE_OR_FILE", "PROVIDER:MODEL", or a model on the server at `base_url`. The
            providers are cartesia, elevenlabs, gemini, google, groq, openai, sarvam and smallest.
        voice: The provider's name or id for a speaker.
        base_url: The address of a server to use in place of the provider's.
        api_key: By default the provider's usual environment variable, or WORKBENCH_API_KEY with
            `base_url`.
        price: Dollars for a million characters.
        timeout: The seconds that one request may take.
        params: Sent to the provider, or passed to Piper's `SynthesisConfig`.

    Returns:
        An agent that speaks a case's `input`, and whose output is an audio file.

    Example:
        >>> wb.speech.voice("tts-1", voice="alloy", base_url="http://localhost:8000/v1")
        <agent openai:tts-1 alloy>
    """
    provider, model = provider_and_model(
        name, base_url, ("piper", "openai", "elevenlabs", "sarvam", *SDKS), CHOICES
    )
    if provider == "piper":
        return PiperVoice(model, params)
    if not voice and provider != "sarvam":
        raise InputError(f'{name} needs a speaker: wb.speech.voice("{name}", voice="NAME_OR_ID").')
    service = Service("wb.speech.voice", provider, model, base_url, api_key, price, timeout, params)
    return HostedVoice(service, voice)


class VendorVoice(Agent):
    """Gives the recordings that a vendor made, from a table with a row for each voice and text."""

    needs = ()
    may_have_steps = False
    meters_itself = True

    def __init__(self, name: str) -> None:
        self.name = name

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        if not (file := case.fields[BY_VENDOR].get(self.name)):
            raise AgentFailed(f'The table has no recording by "{self.name}" of this text.')
        path = Workspace.find().files / Path(file).name
        return Output(files=[str(path)], latency_s=reported_latency(case, self.name))


def as_voice(given: VoiceLike) -> Voice:
    if isinstance(given, str):
        return voice(given)
    if isinstance(given, Voice):
        return given
    if (code := users_code(given)) is None:
        raise InputError(f"A {type(given).__name__} is not a voice. Choose one of:\n{CHOICES}")
    return FunctionVoice(CodeAgent(code))


@dataclass
class TimedAudio:
    """An audio file's bytes, timed as they arrive."""

    content: bytearray = field(default_factory=bytearray)
    began: float = field(default_factory=monotonic)
    first_s: float | None = None
    last_s: float = 0.0
    cost: float | None = None

    def add(self, chunk: bytes) -> None:
        self.content += chunk
        self.last_s = monotonic() - self.began
        if self.first_s is None and len(self.content) > HEADER_BYTES:
            self.first_s = self.last_s

    def drain(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            self.add(chunk)

    async def read(self, returned: Any, who: str) -> None:
        """Take in the audio that a user's function returned."""
        match returned:
            case bytes() | bytearray():
                self.add(bytes(returned))
            case str() | os.PathLike():
                path, now = Path(returned).resolve(), time()
                self.add(path.read_bytes())
                check_one_writer(str(path), path.stat().st_mtime, now - self.last_s, now)
            case (np.ndarray() as samples, int(rate)) if samples.squeeze().ndim == 1:
                full = np.iinfo(samples.dtype).max if samples.dtype.kind == "i" else 1
                self.add(Sound(samples.squeeze() / full, rate).wav())
            case AsyncIterable():
                async for chunk in returned:
                    self.add(chunk)
            case Iterator():
                await in_thread(self.drain, returned)
            case _:
                raise AgentFailed(
                    f"{who} returned a {type(returned).__name__}. Expected an audio file's "
                    "bytes, chunks of them, its path, or (mono samples, rate)."
                )


class Voice(Agent):
    needs = ("input",)
    provider_is_under_test = True
    is_heavy = True

    @abstractmethod
    async def speak(self, case: Case, repeat: int) -> TimedAudio: ...

    def prepare(self, cases: Sequence[Case]) -> None:
        require_decoder()
        for case in cases:
            language_of(case)
            if not (case.input or "").strip():
                raise InputError(f'The case "{case.id}" has no text to speak.')

    @offloadable
    async def answer(self, case: Case, repeat: int = 0) -> Output:
        stream = await self.speak(case, repeat)
        content = bytes(stream.content)
        sound = await in_thread(read_audio, content, f"What {self.name} gave", None)
        first_s = stream.first_s or stream.last_s
        return Output(
            latency_s=stream.last_s,
            cost=stream.cost,
            files=[
                str(
                    keep_bytes(
                        Workspace.find(),
                        content if sound.suffix else sound.wav(),
                        sound.suffix or ".wav",
                    )
                )
            ],
            measures={
                "audio_s": sound.seconds,
                "ttfb_s": first_s,
                "rtf": stream.last_s / sound.seconds,
            },
        )


class PiperVoice(Voice):
    def __init__(self, name: str, params: dict[str, Any]) -> None:
        local.require("piper", "piper", "A Piper voice")
        local.check_piper_name(name)
        self.source, self.params, self.name = name, params, Path(name).name.removesuffix(".onnx")

    def settings(self) -> Any:
        return self.source, self.params

    async def speak(self, case: Case, repeat: int) -> TimedAudio:
        return await local.run_serially(lambda: self._speak(case.input or ""))

    def _speak(self, text: str) -> TimedAudio:
        local.piper_voice(self.source)
        stream, sentences = TimedAudio(cost=0.0), []
        for sentence in local.piper_sentences(self.source, text, self.params):
            stream.first_s = stream.first_s or monotonic() - stream.began
            sentences.append(sentence)
        if not sentences:
            raise AgentFailed(f"{self.name} found nothing in the text that it could say.")
        stream.add(Sound(np.concatenate([s.samples for s in sentences]), sentences[0].rate).wav())
        return stream


class HostedVoice(Voice):
    is_heavy = False

    def __init__(self, service: Service, speaker: str | None) -> None:
        self.service, self.speaker = service, speaker
        self.name = " ".join(filter(None, [service.name, speaker]))
        self.sdk = SDKS[service.provider](service) if service.provider in SDKS else None

    def settings(self) -> Any:
        return self.service.settings(), self.speaker

    async def speak(self, case: Case, repeat: int) -> TimedAudio:
        text = case.input or ""
        attempt = partial(self._attempt, text, written_language(case))
        stream, cost = await self.service.call(attempt, len(text) / 1e6)
        stream.cost = cost
        return stream

    async def _attempt(self, text: str, language: str) -> TimedAudio:
        if not self.sdk:
            return await self._post(text, language)
        async with self.sdk.attempt("audio") as client:
            stream = TimedAudio()
            rate = await self.sdk.speak(client, text, str(self.speaker), language, stream.add)
            if rate:
                stream.content[:] = Sound(np.frombuffer(stream.content, "<i2") / 32767, rate).wav()
            return stream

    async def _post(self, text: str, language: str) -> TimedAudio:
        path, settings = self._request(text, language)
        body = {k: v for k, v in (settings | self.service.params).items() if v is not None}
        in_query = [name for name in ("output_format", "enable_logging") if name in body]
        query = [(name, str(body.pop(name)).lower()) for name in in_query]  # ElevenLabs' way.
        stream = TimedAudio()
        response = await self.service.post(path, body, query, stream.add)
        if response.headers.get("Content-Type", "").startswith(("application/json", "text/")):
            raise self.service.unexpected("audio", response)
        return stream

    def _request(self, text: str, language: str) -> tuple[str, dict[str, Any]]:
        model, speaker = self.service.model, self.speaker
        if self.service.provider == "elevenlabs":
            path = f"/text-to-speech/{quote(str(speaker), safe='')}/stream"
            return path, {"text": text, "model_id": model}
        if self.service.provider == "sarvam":
            said = {"text": text, "language_code": sarvam_language(language)}
            return "/text-to-speech/stream", said | {
                "model": model,
                "speaker": speaker,
                "output_audio_codec": "mp3",
            }
        return "/audio/speech", {
            "input": text,
            "model": model,
            "voice": speaker,
            "response_format": "mp3",
        }


class FunctionVoice(Voice):
    is_users_code = True

    def __init__(self, agent: CodeAgent) -> None:
        self.agent, self.name = agent, agent.name

    def prepare(self, cases: Sequence[Case]) -> None:
        super().prepare(cases)
        self.agent.prepare(cases)

    async def speak(self, case: Case, repeat: int) -> TimedAudio:
        stream = TimedAudio()
        await stream.read(await self.agent.call(case, repeat), "The voice")
        return stream
