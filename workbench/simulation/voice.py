"""A line on which each turn is spoken by a voice, and heard by a recogniser."""

from __future__ import annotations

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from workbench.agents.base import Agent, BadCase
from workbench.engine import jobs
from workbench.errors import InputError, RunStopped
from workbench.loops import in_thread
from workbench.messages.conversations import NOTES, said_by
from workbench.models.meter import step_meter
from workbench.records import Case, Message, Output, text_of
from workbench.simulation.agent_side import last_reply
from workbench.speech.diffs import word_diff
from workbench.speech.languages import language_of
from workbench.speech.noise import Channel
from workbench.speech.normalising import characters, in_references_script, normalise_pair
from workbench.speech.rates import error_rates
from workbench.speech.recognisers import Recogniser, RecogniserLike, as_recogniser
from workbench.speech.voices import Voice, VoiceLike, as_voice

if TYPE_CHECKING:
    from workbench._typing import PathLike


NOTHING_HEARD = "…"
"""Providers refuse an empty message."""
MIN_WORDS_BEFORE_INTERRUPTION = 3


def voice_line(
    voice: VoiceLike | Mapping[str, VoiceLike],
    recogniser: RecogniserLike,
    *,
    agent_voice: VoiceLike | Mapping[str, VoiceLike] | None = None,
    snr_db: float | None = None,
    noise: PathLike | None = None,
    telephone: bool = False,
    seed: int = 0,
) -> VoiceLine:
    """Make a simulation spoken, with the voices and recognisers of `wb.speech`.

    Args:
        voice: The users' voice, or a dict of voices by persona or by language.
        recogniser: What transcribes both sides.
        agent_voice: The agent's, if not the same. It may be such a dict too.
        snr_db: Add noise to the user's side, at this signal-to-noise ratio.
        noise: A recording to use as that noise. Without one, it is white.
        telephone: Give the user's side a landline's quality.
        seed: Decides the noise, and where users interrupt.

    Returns:
        What `simulate` takes as `voice=`.
    """
    voices = _voices(voice)
    agents = voices if agent_voice is None else _voices(agent_voice)
    channel = Channel(snr_db, noise, telephone, seed)
    return VoiceLine(voices, agents, as_recogniser(recogniser), channel, seed)


def _voices(given: Any) -> dict[str, Voice]:
    named = given if isinstance(given, Mapping) else {"": given}
    return {str(name).casefold(): as_voice(each) for name, each in named.items()}


def _voice_for(voices: dict[str, Voice], case: Case) -> Voice:
    persona, language = case.fields.get("persona"), case.fields.get("language")
    for name in (persona, language, language_of(case), ""):
        if name is not None and str(name).casefold() in voices:
            return voices[str(name).casefold()]
    raise InputError(
        f'There is no voice for the persona "{persona}", whose language is '
        f"{language or 'not given'}. There are voices for: {', '.join(voices)}."
    )


def misheard(said: str, heard: str, language: str | None) -> str:
    """Return a word diff of what was said and heard, or "" if they agree."""
    heard = in_references_script(said, heard, language)
    one, other = normalise_pair(said, heard, language)
    return "" if characters(one) == characters(other) else word_diff(one.split(), other.split())


def _utterance(case: Case, text: str = "", audio: str | None = None) -> Case:
    """Return the case that a voice or a recogniser is given, with nothing of the scenario."""
    messages = [{"role": "user", "content": text}] if text else []
    return Case("turn", messages, audio=audio, fields={"language": case.fields.get("language")})


class SpeechNotes(TypedDict, total=False):
    """What is noted on a message that was spoken."""

    heard: str
    misheard: str
    file: int
    """The index of its recording in the output's `files`."""
    tts_s: float
    stt_s: float | None


@dataclass(frozen=True)
class VoiceLine:
    voices: dict[str, Voice]
    agent_voices: dict[str, Voice]
    recogniser: Recogniser
    channel: Channel
    seed: int

    def prepare(self, cases: Sequence[Case]) -> None:
        self.recogniser.prepare([_utterance(case, audio="turn.wav") for case in cases])
        for voices in (self.voices, self.agent_voices):
            for voice in {_voice_for(voices, case) for case in cases}:
                voice.prepare([_utterance(case, "Hello") for case in cases])

    def settings(self) -> Any:
        sides = self.voices, self.agent_voices
        voices = [{name: voice.settings() for name, voice in side.items()} for side in sides]
        return voices, self.recogniser.settings(), self.channel.settings(), self.seed

    def start_call(self, case: Case, repeat: int) -> Call:
        return Call(self, case, repeat)


class Call:
    """One conversation on a line. It notes on each message what was heard, and how soon."""

    def __init__(self, line: VoiceLine, case: Case, repeat: int) -> None:
        self.line, self.case, self.repeat = line, case, repeat
        self.files: list[str] = []
        self._random = random.Random(f"{line.seed} {repeat} {case.id}")
        self._said: list[str] = []
        self._heard: list[str] = []
        self._interruptions = 0

    async def transmit_user(self, message: Message) -> None:
        said = text_of(message)
        notes = await self._transmit(said, self.line.voices, self.line.channel)
        self._said.append(said)
        self._heard.append(notes["heard"])
        message[NOTES] = notes

    async def transmit_agent(self, turn: list[Message], may_interrupt: bool) -> tuple[str, bool]:
        """Return what the user heard, and whether they interrupted. If so, cut the reply short."""
        reply = last_reply(turn)
        text, notes = text_of(reply), reply[NOTES]
        # Drawn in every turn, so that two agents meet the same interruptions.
        chance, place = self._random.random(), self._random.uniform(0.2, 0.8)
        ends = [word.end() for word in re.finditer(r"\S+", text)]
        wants_to = chance < self.case.fields.get("interrupts", 0)
        interrupts = may_interrupt and wants_to and len(ends) >= 2 * MIN_WORDS_BEFORE_INTERRUPTION
        if interrupts:
            end = ends[max(MIN_WORDS_BEFORE_INTERRUPTION, int(place * len(ends))) - 1]
            reply["content"], notes["unsaid"] = f"{text[:end]}…", text[end:].strip()
            self._interruptions += 1
        notes |= await self._transmit(said_by("assistant", turn), self.line.agent_voices, None)
        return notes["heard"], interrupts

    def measures(self) -> dict[str, float]:
        if not self._said:
            return {}
        rates = error_rates(self._said, self._heard, language_of(self.case), across_scripts=True)
        return {"user_wer": rates.wer, "interruptions": self._interruptions}

    async def _transmit(
        self, text: str, voices: dict[str, Voice], channel: Channel | None
    ) -> SpeechNotes:
        """Speak a text, and transcribe it."""
        if not any(map(str.isalnum, text)):
            return {"heard": NOTHING_HEARD}
        spoken = await self.speak(text, voices, channel)
        heard = await self.listen(self.files[-1])
        return {
            "heard": heard.text or NOTHING_HEARD,
            "misheard": misheard(text, heard.text, language_of(self.case)),
            "file": len(self.files) - 1,
            "tts_s": (spoken.measures or {})["ttfb_s"],
            "stt_s": heard.latency_s,
        }

    async def speak(self, text: str, voices: dict[str, Voice], channel: Channel | None) -> Output:
        """Add a recording of the text to `files`."""
        voice = _voice_for(voices, self.case)
        spoken = await self._use("voice", voice, _utterance(self.case, text))
        (file,) = spoken.files or []
        self.files.append(await in_thread(channel.apply, file) if channel else file)
        return spoken

    async def listen(self, file: str) -> Output:
        return await self._use(
            "recogniser", self.line.recogniser, _utterance(self.case, audio=file)
        )

    async def _use(self, kind: str, service: Agent, given: Case) -> Output:
        try:
            with step_meter() as meter:
                return await jobs.answer(service, given, self.repeat, meter)
        except RunStopped:
            raise
        except Exception as error:
            raise BadCase(f"The {kind} {service.name} failed: {jobs.cause(error)}") from None
