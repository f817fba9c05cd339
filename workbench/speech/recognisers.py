"""Speech recognisers as agents, whose input is a case's clip."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import aiohttp
import numpy as np

from workbench.agents.base import Agent, BadCase
from workbench.agents.code import CodeAgent, as_agent
from workbench.errors import InputError
from workbench.loops import in_thread, run_sync
from workbench.media.audio import RATE, Sound, read_audio, require_decoder
from workbench.models.offload import offloadable
from workbench.records import Case, Output
from workbench.speech import local
from workbench.speech.languages import language_code, language_codes, language_of, written_language
from workbench.speech.replies import DEEPGRAM, TextPath, text_at, transcript_in_cell
from workbench.speech.sdks import SDKS
from workbench.speech.services import Service, provider_and_model, sarvam_language

if TYPE_CHECKING:
    from workbench._typing import AgentLike, PathLike


CHOICES = """  "local:openai/whisper-tiny"                  Whisper or wav2vec2 on this machine
  "PROVIDER:MODEL"                             cartesia, deepgram, elevenlabs, gemini, google,
                                               groq, openai, sarvam or smallest
  wb.speech.recogniser("MODEL", base_url=URL)  any OpenAI-compatible server
  the name of a column of transcripts that were made elsewhere
  a function of `audio`, the clip's path"""

RecogniserLike: TypeAlias = "str | AgentLike"
"""A name, a `wb.speech.recogniser`, or a function or chain that takes a clip's path."""


class TranscriptionApi(NamedTuple):
    """One provider's transcription request and reply."""

    path: str
    settings: Callable[[Service, str], dict[str, Any]]
    """From the service, and the clip's language as it was written."""
    text_at: TextPath
    max_seconds: float = 600.0
    """Ten minutes of 16 kHz WAV is 19 MB, and OpenAI takes up to 25."""
    in_form: bool = True
    """If not, the audio is the body and the settings are the query."""
    list_mark: str = ""
    """What follows the name of a setting that is a list."""


def _openai_settings(service: Service, language: str) -> dict[str, Any]:
    """Newer models take a list of languages in place of one, and none takes both."""
    settings: dict[str, Any] = {"model": service.model, "response_format": "json"}
    if service.params.keys() & {"language", "languages"}:
        return settings
    if service.model.startswith("gpt-transcribe"):
        return settings | {"languages": language_codes(language)}
    return settings | {"language": language_code(language)}


APIS = {
    "openai": TranscriptionApi(
        "/audio/transcriptions", _openai_settings, ("text",), list_mark="[]"
    ),
    "deepgram": TranscriptionApi(
        "/listen",
        lambda service, language: {"model": service.model, "language": language_code(language)},
        DEEPGRAM,
        in_form=False,
    ),
    "elevenlabs": TranscriptionApi(
        "/speech-to-text",
        # Tags such as "(laughter)" would count as wrong words.
        lambda service, language: {
            "model_id": service.model,
            "language_code": language_code(language),
            "tag_audio_events": False,
        },
        ("text",),
    ),
    "sarvam": TranscriptionApi(
        "/speech-to-text",
        lambda service, language: {
            "model": service.model,
            "language_code": sarvam_language(language) or "unknown",
        },
        ("transcript",),
        max_seconds=29.0,
    ),
}


def recogniser(
    name: str,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    price: float | None = None,
    timeout: float = 120.0,
    **params: Any,
) -> Recogniser:
    """Set up a speech recogniser, for `compare_stt`, `round_trip` or `wb.voice_line`.

    Args:
        name: "local:HUB_ID_OR_FOLDER", "PROVIDER:MODEL", or a model on the server at `base_url`.
            The providers are cartesia, deepgram, elevenlabs, gemini, google, groq, openai, sarvam
            and smallest.
        base_url: The address of a server to use in place of the provider's.
        api_key: By default the provider's usual environment variable, or WORKBENCH_API_KEY with
            `base_url`.
        price: Dollars for a minute of audio.
        timeout: The seconds that one request may take.
        params: Sent to the provider with each clip.

    Returns:
        An agent that transcribes a case's `audio`.

    Example:
        >>> wb.speech.recogniser("whisper-1", base_url="http://localhost:8000/v1")
        <agent openai:whisper-1>
    """
    provider, model = provider_and_model(name, base_url, {"local", *APIS, *SDKS}, CHOICES)
    if provider != "local":
        maker = "wb.speech.recogniser"
        return HostedRecogniser(
            Service(maker, provider, model, base_url, api_key, price, timeout, params)
        )
    if params or base_url:
        raise InputError(f'"{name}" takes no settings. A clip\'s "language" is told to Whisper.')
    return LocalRecogniser(model)


def as_recogniser(given: RecogniserLike) -> Recogniser:
    if isinstance(given, str):
        return recogniser(given)
    if isinstance(given, Recogniser):
        return given
    if not (callable(given) or hasattr(given, "ainvoke")):
        raise InputError(f"A {type(given).__name__} is not a recogniser. Choose one of:\n{CHOICES}")
    return FunctionRecogniser(as_agent(given))


class Recogniser(Agent):
    needs = ("audio",)
    provider_is_under_test = True
    is_heavy = True
    rate: int | None = RATE
    """What its clips are resampled to."""

    @abstractmethod
    async def transcribe(self, sound: Sound, case: Case, repeat: int) -> Output:
        """Return the transcript. Its `latency_s` leaves out loading, queueing and retries."""

    def prepare(self, cases: Sequence[Case]) -> None:
        require_decoder()
        for case in cases:
            language_of(case)
            if not case.audio and (clip := case.fields.get("clip")):
                raise InputError(
                    f'The case "{case.id}" has no clip to transcribe: there is no audio file '
                    f"{clip}. Its path starts from the table's own folder."
                )
            if not case.audio:
                raise InputError(
                    f'The case "{case.id}" has no clip to transcribe. Give its path in an "audio" '
                    f"column, or put it beside the table as audios/{case.id}.wav."
                )

    @offloadable
    async def answer(self, case: Case, repeat: int = 0) -> Output:
        path = str(case.audio)
        name = case.fields.get("clip") or Path(path).name
        try:
            sound = await in_thread(read_audio, path, name, self.rate)
        except InputError as error:
            raise BadCase(str(error)) from None
        output = await self.transcribe(sound, case, repeat)
        measures = {"audio_s": sound.seconds, "rtf": (output.latency_s or 0) / sound.seconds}
        return replace(
            output, text=output.text.strip(), measures=measures | (output.measures or {})
        )

    def __call__(self, audio: PathLike, language: str | None = None) -> Output:  # type: ignore[override]
        """Transcribe one file, outside any run.

        Args:
            audio: The clip's path.
            language: Its language, if it is known.

        Returns:
            The output, with the transcript as its `text`.
        """
        case = Case("trial", audio=str(audio), fields={"language": language})
        self.prepare([case])
        return run_sync(self.answer(case))


class LocalRecogniser(Recogniser):
    MAX_SECONDS = 30.0

    def __init__(self, source: str) -> None:
        local.require("transformers", "local", "A local recogniser")
        folder = Path(source).expanduser()
        self.source = str(folder.resolve()) if folder.is_dir() else source
        self.name = Path(source).name

    def settings(self) -> Any:
        return self.source

    async def transcribe(self, sound: Sound, case: Case, repeat: int) -> Output:
        def work() -> Output:
            model = local.hub_recogniser(self.source)
            began = monotonic()
            texts = [
                model.transcribe(p, language_of(case))
                for p in _split_at_pauses(sound, self.MAX_SECONDS)
            ]
            return Output(" ".join(map(str.strip, texts)), latency_s=monotonic() - began, cost=0.0)

        return await local.run_serially(work)


class HostedRecogniser(Recogniser):
    is_heavy = False

    def __init__(self, service: Service) -> None:
        self.service, self.name = service, service.name
        self.sdk = SDKS[service.provider](service) if service.provider in SDKS else None

    def settings(self) -> Any:
        return self.service.settings()

    async def transcribe(self, sound: Sound, case: Case, repeat: int) -> Output:
        max_seconds = (self.sdk or APIS[self.service.provider]).max_seconds
        parts = []
        for piece in _split_at_pauses(sound, max_seconds):
            attempt = partial(self._attempt, piece.wav(), written_language(case))
            output, cost = await self.service.call(attempt, piece.seconds / 60)
            parts.append(replace(output, cost=cost))
        costs = [part.cost for part in parts if part.cost is not None]
        return Output(
            " ".join(part.text.strip() for part in parts),
            latency_s=sum(part.latency_s or 0.0 for part in parts),
            cost=sum(costs) if len(costs) == len(parts) else None,
        )

    async def _attempt(self, wav: bytes, language: str) -> Output:
        """Make one request, and time it."""
        if not self.sdk:
            began = monotonic()
            return Output(await self._post(wav, language), latency_s=monotonic() - began)
        async with self.sdk.attempt("a transcript") as client:
            began = monotonic()
            text = await self.sdk.transcribe(client, wav, language)
            return Output(text.strip(), latency_s=monotonic() - began)

    async def _post(self, wav: bytes, language: str) -> str:
        service, api = self.service, APIS[self.service.provider]
        settings = []
        for name, value in (api.settings(service, language) | service.params).items():
            if is_list := isinstance(value, list | tuple):
                name = name.removesuffix(api.list_mark) + api.list_mark
            settings += [
                (name, each if isinstance(each, str) else json.dumps(each))
                for each in (value if is_list else [value])
                if each is not None
            ]
        if api.in_form:
            form = aiohttp.FormData(settings)
            form.add_field("file", wav, filename="clip.wav", content_type="audio/wav")
            response = await service.post(api.path, form)
        else:
            response = await service.post(api.path, wav, settings)
        with suppress(ValueError, LookupError, TypeError):
            return text_at(api.text_at, json.loads(response.body))
        raise service.unexpected("a transcript", response)


class FunctionRecogniser(Recogniser):
    rate = None  # It gets the file, which is read only to test it and to time it.

    def __init__(self, agent: Agent) -> None:
        self.agent, self.name, self.is_users_code = agent, agent.name, agent.is_users_code
        self.is_heavy = isinstance(agent, CodeAgent)
        if isinstance(agent, CodeAgent):
            agent.usual_input = "audio"

    def prepare(self, cases: Sequence[Case]) -> None:
        super().prepare(cases)
        self.agent.prepare(cases)

    def settings(self) -> Any:
        return self.agent.settings()

    async def transcribe(self, sound: Sound, case: Case, repeat: int) -> Output:
        began = monotonic()
        output = await self.agent.answer(case, repeat)
        latency = output.latency_s or monotonic() - began
        reply = output.data if isinstance(output.data, dict | list) else output.text
        try:
            text = transcript_in_cell(reply, case.expected)
        except InputError as error:
            raise BadCase(
                f"What the recogniser returned {error}. Return the text, or a dict with a "
                '"text" or a "transcript".'
            ) from None
        return replace(output, text=text, data=None, latency_s=latency)


def _split_at_pauses(sound: Sound, max_seconds: float) -> Iterator[Sound]:
    """Yield a long clip in parts, each cut at the quietest fifth of a second in its last third."""
    samples, most, step = sound.samples, int(max_seconds * sound.rate), sound.rate // 50
    while len(samples) > most:
        start = most * 2 // 3
        tail = samples[start : start + (most - start) // step * step]
        loudness = np.convolve(np.square(tail).reshape(-1, step).sum(axis=1), np.ones(10), "valid")
        cut = start + (int(loudness.argmin()) + 5) * step
        yield Sound(samples[:cut], sound.rate)
        samples = samples[cut:]
    yield Sound(samples, sound.rate)
