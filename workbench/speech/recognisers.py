"""Speech recognisers as agents, whose input is a case's clip."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from workbench.agents.base import Agent, BadCase
from workbench.agents.code import CodeAgent, as_agent
from workbench.errors import InputError
from workbench.loops import in_thread, run_sync
from workbench.media.audio import RATE, Sound, read_audio, require_decoder
from workbench.models.heavy import movable
from workbench.records import Case, Output
from workbench.speech import local, transcription
from workbench.speech.languages import language_of
from workbench.speech.services import Service, provider_and_model

WAYS = """  "local:openai/whisper-tiny"                  Whisper or wav2vec2 on this machine
  "openai:MODEL", "deepgram:MODEL", "elevenlabs:MODEL", "sarvam:MODEL"
  wb.speech.recogniser("MODEL", base_url=URL)  any OpenAI-compatible server
  a function of `audio`, the clip's path"""


def recogniser(
    name: str,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    price: float | None = None,
    timeout: float = 120.0,
    **params: Any,
) -> Recogniser:
    """`name` is "local:HUB_ID_OR_FOLDER", "PROVIDER:MODEL", or a model on the server at `base_url`.

    `price` is dollars a minute of audio. Other `params` go to the provider, with each clip.
    """
    provider, model = provider_and_model(name, base_url, {"local", *transcription.APIS}, WAYS)
    if provider != "local":
        maker = "wb.speech.recogniser"
        return Hosted(Service(maker, provider, model, base_url, api_key, price, timeout, params))
    if params or base_url:
        raise InputError(f'"{name}" takes no settings. A clip\'s "language" is told to Whisper.')
    return Local(model)


def as_recogniser(given: Any) -> Recogniser:
    if isinstance(given, str):
        return recogniser(given)
    if isinstance(given, Recogniser):
        return given
    if not (callable(given) or hasattr(given, "ainvoke")):
        raise InputError(f"A {type(given).__name__} is not a recogniser. Choose one of:\n{WAYS}")
    return UsersOwn(as_agent(given))


class Recogniser(Agent):
    needs = ("audio",)
    provider_is_under_test = True
    is_heavy = True
    rate: int | None = RATE
    """What its clips are resampled to."""

    @abstractmethod
    async def transcribe(self, sound: Sound, case: Case, repeat: int) -> Output:
        """`latency_s` leaves out loading, queueing and retries."""

    def prepare(self, cases: Sequence[Case]) -> None:
        require_decoder()
        for case in cases:
            language_of(case)
            if not case.audio:
                raise InputError(
                    f'The case "{case.id}" has no clip to transcribe. Give its path in an "audio" '
                    f"column, or put it beside the table as audios/{case.id}.wav."
                )

    @movable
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

    def __call__(self, audio: Any, language: str | None = None) -> Output:  # type: ignore[override]
        """Try it on one file."""
        case = Case("trial", audio=str(audio), fields={"language": language})
        self.prepare([case])
        return run_sync(self.answer(case))


class Local(Recogniser):
    LONGEST_S = 30.0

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
            texts = [model.transcribe(p, language_of(case)) for p in pieces(sound, self.LONGEST_S)]
            return Output(" ".join(map(str.strip, texts)), latency_s=monotonic() - began, cost=0.0)

        return await local.in_turn(work)


class Hosted(Recogniser):
    is_heavy = False

    def __init__(self, service: Service) -> None:
        self.service, self.name = service, service.name

    def settings(self) -> Any:
        return self.service.settings()

    async def transcribe(self, sound: Sound, case: Case, repeat: int) -> Output:
        longest_s = transcription.APIS[self.service.provider].longest_s
        texts, latencies, costs = zip(
            *[
                await transcription.transcribe(self.service, piece, language_of(case))
                for piece in pieces(sound, longest_s)
            ],
            strict=True,
        )
        cost = None if None in costs else sum(costs)
        return Output(" ".join(map(str.strip, texts)), latency_s=sum(latencies), cost=cost)


class UsersOwn(Recogniser):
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
        if isinstance(output.data, dict) and isinstance(output.data.get("text"), str):
            output = replace(output, text=output.data["text"], data=None)  # As pipelines give it.
        return replace(output, latency_s=output.latency_s or monotonic() - began)


def pieces(sound: Sound, longest_s: float) -> Iterator[Sound]:
    """A long clip in parts, each cut at the quietest fifth of a second in its last third."""
    samples, most, step = sound.samples, int(longest_s * sound.rate), sound.rate // 50
    while len(samples) > most:
        start = most * 2 // 3
        tail = samples[start : start + (most - start) // step * step]
        loudness = np.convolve(np.square(tail).reshape(-1, step).sum(axis=1), np.ones(10), "valid")
        cut = start + (int(loudness.argmin()) + 5) * step
        yield Sound(samples[:cut], sound.rate)
        samples = samples[cut:]
    yield Sound(samples, sound.rate)
