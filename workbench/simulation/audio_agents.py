"""Agents that take the caller's audio and answer in audio, and a call to one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from workbench.agents.base import Agent
from workbench.agents.code import CodeAgent
from workbench.agents.tool_loop import with_call_results
from workbench.errors import InputError
from workbench.loops import in_thread
from workbench.media.audio import Sound, read_audio
from workbench.messages.conversations import GREETING, HUNG_UP_WITH, NOTES, calls_in, said_by
from workbench.records import Case, Message, Output, text_of
from workbench.simulation.agent_side import AgentSide, last_reply
from workbench.simulation.voice import NOTHING_HEARD, Call, VoiceLine, misheard
from workbench.speech.languages import language_of
from workbench.speech.voices import TimedAudio
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace

SILENCE_DB = -50.0
CUT_IN_S = "cut_in_s"
"""The field that says after how many seconds of this reply the caller interrupts."""


@dataclass(slots=True)
class SpokenReply(Output):
    """`latency_s` is the caller's wait, and `text` the agent's own record of its words, if any."""

    sound: Sound | None = None
    heard: str | None = None
    """The agent's own transcript of the caller."""
    talked_over_s: float | None = None
    was_interrupted: bool = False
    hung_up: bool = False


def speech_span(sound: Sound, silence_db: float = SILENCE_DB) -> slice | None:
    """Return the samples from the first 10 ms that are louder than silence to the last."""
    step = max(sound.rate // 100, 1)
    windows = np.pad(sound.samples, (0, -len(sound.samples) % step)).reshape(-1, step)
    loud = np.flatnonzero(np.square(windows).mean(axis=1) > 10 ** (silence_db / 10))
    return slice(int(loud[0]) * step, (int(loud[-1]) + 1) * step) if len(loud) else None


class AudioAgent(Agent):
    """Answers a case's `audio` with a `SpokenReply`."""

    needs: tuple[str, ...] = ("audio",)
    is_users_code = True
    greets_unasked = False
    """If not, it is told "Hello" when it is to speak first."""

    @property
    def keeps_history(self) -> bool:
        return True


def as_audio_agent(agent: Agent) -> AudioAgent:
    if isinstance(agent, CodeAgent):
        return AudioFunction(agent)
    if not isinstance(agent, AudioAgent):
        raise InputError(
            f'"{agent.name}" can\'t take a call. Give a function of `audio`, or a wb.pipecat_agent.'
        )
    return agent


class AudioFunction(AudioAgent):
    def __init__(self, agent: CodeAgent) -> None:
        self.agent, self.name = agent, agent.name

    def settings(self) -> Any:
        return self.agent.settings()

    def prepare(self, cases: Sequence[Case]) -> None:
        if asked := {"input", "messages"}.intersection(self.agent.code.required):
            raise InputError(
                f'The agent "{self.name}" asks for "audio" and "{min(asked)}", which would tell it '
                'what was said. For its own history, ask for "conversation_id".'
            )
        self.needs = tuple(self.agent.code.required)
        self.agent.prepare([Case(c.id, audio="turn.wav", fields=c.fields) for c in cases])

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        stream, reply = TimedAudio(), SpokenReply()
        returned = await self.agent.call(case, repeat)
        if isinstance(returned, Output):
            reply = SpokenReply(**{f.name: getattr(returned, f.name) for f in fields(Output)})
            returned = returned.files[0] if returned.files else None
        if returned is None:
            return reply
        await stream.read(returned, "The agent")
        sound = await in_thread(read_audio, bytes(stream.content), "The agent's reply")
        if span := speech_span(sound):
            ready_s = stream.first_s or stream.last_s
            reply.latency_s = (reply.latency_s or ready_s) + span.start / sound.rate
            heard = int(case.fields.get(CUT_IN_S, sound.seconds) * sound.rate)
            reply.was_interrupted = span.start + heard < span.stop and CUT_IN_S in case.fields
            end = span.start + heard if reply.was_interrupted else None
            reply.sound = Sound(sound.samples[:end], sound.rate)
        return reply


class AudioCall(Call):
    """A call in which the line only speaks for the user, and only listens to the agent."""

    def __init__(self, line: VoiceLine, case: Case, repeat: int) -> None:
        super().__init__(line, case, repeat)
        self._replies: list[SpokenReply] = []

    async def transmit_user(self, message: Message) -> None:
        # A turn such as "..." can't be spoken, so the agent gets a second of silence.
        if any(map(str.isalnum, said := text_of(message))):
            await self.speak(said, self.line.voices, self.line.channel)
        else:
            self._keep(Sound(np.zeros(16_000)))
        message[NOTES] = {"file": len(self.files) - 1}

    async def transmit_agent(self, turn: list[Message], may_interrupt: bool) -> tuple[str, bool]:
        return last_reply(turn)[NOTES].get("heard", ""), self._replies[-1].was_interrupted

    def draw_interruption(self) -> dict[str, float]:
        chance, seconds = self._random.random(), self._random.uniform(1.5, 4.0)
        return {CUT_IN_S: seconds} if chance < self.case.fields.get("interrupts", 0) else {}

    async def receive(self, reply: SpokenReply, asked: Message | None) -> dict[str, Any]:
        """Transcribe a reply, and return its notes. Note on `asked` what the agent heard."""
        self._replies.append(reply)
        self._interruptions += reply.was_interrupted
        language = language_of(self.case)
        if asked and reply.heard is not None:
            self._said.append(said := text_of(asked))
            self._heard.append(reply.heard)
            heard = reply.heard or NOTHING_HEARD
            asked[NOTES] |= {"heard": heard, "misheard": misheard(said, reply.heard, language)}
        notes: dict[str, Any] = dict.fromkeys(("latency_s", "wait_s"), reply.latency_s)
        if not reply.sound:
            own, reply.text = reply.text, ""
            return notes | ({"unsaid": own} if own else {})
        heard = (await self.listen(self._keep(reply.sound))).text
        if reply.was_interrupted:
            reply.text = f"{heard}…"
        elif reply.text:
            notes["misheard"] = misheard(reply.text, heard, language)
        reply.text = reply.text or heard or NOTHING_HEARD
        return notes | {"heard": heard or NOTHING_HEARD, "file": len(self.files) - 1}

    def measures(self) -> dict[str, float]:
        measures = super().measures() | {"interruptions": self._interruptions}
        over = [r.talked_over_s for r in self._replies if r.talked_over_s is not None]
        return measures | ({"talked_over_s": sum(over)} if over else {})

    def _keep(self, sound: Sound) -> str:
        self.files.append(str(keep_bytes(Workspace.find(), sound.wav(), ".wav")))
        return self.files[-1]


class AudioSide(AgentSide):
    """Gives the agent the caller's recording, and nothing of its words."""

    agent: AudioAgent

    def __init__(self, call: AudioCall, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.call = call

    async def reply(self, messages: list[Message]) -> list[Message]:
        call, asked = self.call, messages[-1] if messages else None
        if not asked and not self.agent.greets_unasked:
            await call.speak(GREETING, call.line.voices, call.line.channel)
        audio = call.files[-1] if call.files else None
        case = Case(self.id, audio=audio, fields=self.fields | call.draw_interruption())
        step = await self._step(case, said_by("user", messages[-1:]))
        assert isinstance(step, SpokenReply)
        notes = await call.receive(step, asked)
        self.outputs.append(step)
        self.latencies.append(step.latency_s or 0.0)
        added = with_call_results(step, case, self._call_ids)
        if any(made["name"] == self.hang_up for made in calls_in(added)):
            step.hung_up, notes[HUNG_UP_WITH] = True, self.hang_up
        self.has_hung_up = step.hung_up
        last_reply(added)[NOTES] = notes
        return added
