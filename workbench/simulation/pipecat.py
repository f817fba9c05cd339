"""A live Pipecat agent, which is called over its WebSocket in real time."""

from __future__ import annotations

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from math import inf
from time import monotonic
from typing import Any, NamedTuple, TypeVar

import aiohttp
import numpy as np

from workbench.agents.base import AgentFailed
from workbench.agents.threads import Thread, new_thread, thread_of
from workbench.errors import InputError, RunStopped, check_count
from workbench.loops import in_thread
from workbench.media.audio import Sound, read_audio
from workbench.models.http import CONNECT_TIMEOUT_S, Address
from workbench.records import Case, Output, ToolCall
from workbench.secrets import redact_error
from workbench.simulation.audio_agents import (
    CUT_IN_S,
    SILENCE_DB,
    AudioAgent,
    SpokenReply,
    speech_span,
)

T = TypeVar("T")

FRAME_S = 0.02
_NORMAL_CLOSES, _BUSY = (0, 1000, 1001), 1013
_CLIENT_READY = {
    "label": "rtvi-ai",
    "type": "client-ready",
    "id": "1",
    # Servers of either major version serve this one.
    "data": {"version": "1.0.0", "about": {"library": "eval-workbench"}},
}
_ACTIVITIES = {
    "bot-llm-started": "bot-llm-stopped",
    "bot-tts-started": "bot-tts-stopped",
    "bot-started-speaking": "bot-stopped-speaking",
}
"""The RTVI events between which an agent is still working on its reply."""
_REPORT_TOOLS = (
    'Give its pipeline RTVIObserverParams(function_call_report_level={"*": '
    "RTVIFunctionCallReportLevel.FULL}), and pass reports_tools=True to wb.pipecat_agent."
)


def pipecat_agent(
    url: str,
    headers: Mapping[str, str] | None = None,
    *,
    reports_tools: bool = False,
    max_calls: int = 1,
    pause_s: float = 1.5,
    patience_s: float = 15.0,
    sample_rate: int = 16_000,
    silence_db: float = SILENCE_DB,
) -> AudioAgent:
    """Reach a running Pipecat agent, for `wb.simulate(..., voice=wb.voice_line(...))`.

    Args:
        url: Its ws:// or wss:// address. Its transport must use `ProtobufFrameSerializer`.
        headers: Sent when a call connects.
        reports_tools: Whether it reports its tool calls in full, so that they can be checked.
        max_calls: How many calls it gets at once.
        pause_s: The silence after which the caller takes its turn to be over.
        patience_s: The silence after which the caller gives up waiting for a reply.
        sample_rate: That of its audio input.
        silence_db: The level, in dBFS, below which its audio is silence.

    Returns:
        An agent that takes audio.

    Example:
        >>> wb.pipecat_agent("ws://localhost:8765")
        <agent localhost:8765>
    """
    if not str(url).startswith(("ws://", "wss://")):
        raise InputError(
            f'"{redact_error(str(url))}" is not a WebSocket. Expected one like ws://localhost:8765'
        )
    check_count("max_calls", max_calls, 1000)
    check_count("sample_rate", sample_rate, 48_000)
    for name, seconds in ("pause_s", pause_s), ("patience_s", patience_s):
        if not (isinstance(seconds, int | float) and seconds > 0):
            raise InputError(f"{name} is {seconds!r}. Expected a number of seconds, such as 2.")
    settings = CallSettings(reports_tools, pause_s, patience_s, sample_rate, silence_db)
    return PipecatAgent(Address("http" + url.removeprefix("ws"), headers), settings, max_calls)


class CallSettings(NamedTuple):
    reports_tools: bool
    pause_s: float
    patience_s: float
    sample_rate: int
    silence_db: float


class PipecatAgent(AudioAgent):
    greets_unasked = True

    def __init__(self, address: Address, settings: CallSettings, max_calls: int) -> None:
        self.address, self.call_settings, self.max_calls = address, settings, max_calls
        self.name = f"{address.url.host}:{address.url.port}"
        self.shown = "ws" + address.shown.removeprefix("http")
        self._lines: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}
        if not settings.reports_tools:
            self.caveat = f"{self.name} may have made tool calls that it did not report."

    def settings(self) -> Any:
        return self.shown, self.call_settings

    def prepare(self, cases: Sequence[Case]) -> None:
        if not all(case.audio for case in cases):
            raise InputError(f"{self.shown} takes calls. Use wb.simulate(..., voice=...).")
        super().prepare(cases)

    def refuse_answers(self, read: Set[str]) -> None:
        if "tool_calls" in read and not self.call_settings.reports_tools:
            raise InputError(
                "An evaluator reads tool calls, which a Pipecat agent hides by default. "
                + _REPORT_TOOLS
            )

    async def converse(self, case: Case, talk: Callable[[Thread], Awaitable[T]]) -> T:
        lines = self._lines.setdefault(
            asyncio.get_running_loop(), asyncio.Semaphore(self.max_calls)
        )
        redirects = aiohttp.TraceConfig()
        redirects.on_request_redirect.append(self._refuse_redirect)
        timeout = aiohttp.ClientTimeout(total=6 * CONNECT_TIMEOUT_S, sock_connect=CONNECT_TIMEOUT_S)
        async with (
            lines,
            aiohttp.ClientSession(timeout=timeout, trace_configs=[redirects]) as session,
            await self._connect(session) as socket,
        ):
            call = LiveCall(socket, self.call_settings, self.shown)
            try:
                with new_thread() as thread:
                    thread.kept[self] = call
                    return await talk(thread)
            finally:
                await call.stop()

    async def _connect(self, session: aiohttp.ClientSession) -> aiohttp.ClientWebSocketResponse:
        address = self.address
        try:
            return await session.ws_connect(
                address.url, headers=address.headers, proxy=address.proxy
            )
        except aiohttp.WSServerHandshakeError as error:
            cause = f"it answered {error.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = getattr(error, "strerror", None) or "no answer"
        raise RunStopped(
            f"Could not call {self.shown} ({cause}). Check that the agent is running, and its "
            "address and headers."
        )

    async def _refuse_redirect(self, *event: Any) -> None:
        raise RunStopped(f"{self.shown} redirects elsewhere. Give the agent's own address.")

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        if not (thread := thread_of(case.fields)):
            raise RunStopped(f"{self.shown} takes calls. Use wb.simulate(..., voice=...).")
        rate, said = self.call_settings.sample_rate, None
        if case.audio:
            said = await in_thread(read_audio, case.audio, "The caller's speech", rate)
        return await thread.kept[self].turn(said, case.fields.get(CUT_IN_S, inf))


@dataclass(slots=True)
class Chunk:
    """Some of the agent's audio, and when a loudspeaker would play it."""

    start: float
    sound: Sound
    is_speech: bool

    @property
    def end(self) -> float:
        return self.start + self.sound.seconds


class LiveCall:
    """An open line. Audio flows both ways all the time, as between a microphone and a speaker."""

    def __init__(
        self, socket: aiohttp.ClientWebSocketResponse, settings: CallSettings, shown: str
    ) -> None:
        self.socket, self.settings, self.shown = socket, settings, shown
        self._to_send: deque[np.ndarray] = deque()
        self._caller_ended = monotonic()
        self._chunks: list[Chunk] = []
        self._played_until = self._spoke_until = 0.0
        self._awaited: set[str] = set()
        """The events that will end what the agent is busy with."""
        self._said: list[str] = []
        self._heard: list[str] = []
        self._calls: dict[str, ToolCall] = {}
        self._error = ""
        self._is_interrupting = False
        self._receiver = asyncio.create_task(self._receive())
        self._sender = asyncio.create_task(self._send())

    async def stop(self) -> None:
        for task in (tasks := (self._receiver, self._sender)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def turn(self, said: Sound | None, cut_in_s: float) -> SpokenReply:
        """Say this, and listen until the agent has finished, or until it is time to cut in."""
        talked_over_s = await self._say(said) if said else 0.0
        asked, limits = self._caller_ended, self.settings

        def reply_began() -> float:
            return next((c.start for c in self._chunks if c.is_speech and c.end > asked), inf)

        def cut_at() -> float:
            return cut if (cut := reply_began() + cut_in_s) < self._spoke_until else inf

        def ends_at() -> float:
            has_replied = self._spoke_until > asked and not self._awaited
            silence_s = limits.pause_s if has_replied else limits.patience_s
            return min(cut_at(), max(asked, self._spoke_until) + silence_s)

        await self._until(lambda: monotonic() >= ends_at())
        self._is_interrupting = cut_at() <= monotonic()
        began, error, self._error = reply_began(), self._error, ""
        if error and began == inf:
            raise AgentFailed(error)
        reply = SpokenReply(
            " ".join(self._said),
            [*self._calls.values()],
            latency_s=max((monotonic() if began == inf else began) - asked, 0),
            sound=_recording(self._chunks, cut_at() if self._is_interrupting else inf),
            heard=" ".join(self._heard) if self._heard else None,
            talked_over_s=talked_over_s,
            was_interrupted=self._is_interrupting,
            hung_up=self._receiver.done(),
        )
        self._chunks = [chunk for chunk in self._chunks if chunk.start > monotonic()]
        self._said, self._heard, self._calls = [], [], {}
        return reply

    async def _say(self, said: Sound) -> float:
        """Speak in real time. Return for how long the agent spoke over the caller."""
        if not self._is_interrupting:
            await self._until(lambda: monotonic() >= self._spoke_until)
        samples = said.samples[: span.stop] if (span := speech_span(said)) else said.samples
        size, began = int(said.rate * FRAME_S), monotonic()
        self._to_send.extend(np.pad(samples, (0, -len(samples) % size)).reshape(-1, size))
        await self._until(lambda: not self._to_send)
        ended = self._caller_ended = monotonic()
        speech = (chunk for chunk in self._chunks if chunk.is_speech)
        over_s = sum(max(min(c.end, ended) - max(c.start, began), 0) for c in speech)
        if self._is_interrupting:  # The caller did not listen to the rest of that reply.
            self._chunks, self._said = [c for c in self._chunks if c.end > ended], []
        return over_s

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Wait for the condition, or for the end of the call. Raise if the call broke."""
        while not condition() and not self._receiver.done():
            await asyncio.sleep(FRAME_S / 2)
        if self._receiver.done():
            self._receiver.result()

    async def _send(self) -> None:
        rate, due = self.settings.sample_rate, monotonic()
        silence = np.zeros(int(rate * FRAME_S))
        with suppress(ConnectionError):  # The receiver says why.
            await self._send_frame(message={"data": json.dumps(_CLIENT_READY)})
            while True:
                samples = self._to_send.popleft() if self._to_send else silence
                pcm = (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()
                await self._send_frame(audio={"audio": pcm, "sample_rate": rate, "num_channels": 1})
                due += len(samples) / rate
                await asyncio.sleep(due - monotonic())

    async def _send_frame(self, **frame: Any) -> None:
        await self.socket.send_bytes(frame_class()(**frame).SerializeToString())

    async def _receive(self) -> None:
        from google.protobuf.message import DecodeError

        async for message in self.socket:
            if message.type is aiohttp.WSMsgType.ERROR:
                break
            try:
                self._on_frame(frame_class().FromString(message.data))
            except (DecodeError, TypeError, ValueError, LookupError, AttributeError):
                raise RunStopped(
                    f"{self.shown} sent something other than Pipecat's frames. Give its transport "
                    "serializer=ProtobufFrameSerializer()."
                ) from None
        if (code := self.socket.close_code) == _BUSY:
            raise RunStopped(f"{self.shown} is in another call. End that, or lower max_calls.")
        if code not in _NORMAL_CLOSES:
            raise AgentFailed(f"The call was dropped (WebSocket code {code}).")

    def _on_frame(self, frame: Any) -> None:
        if frame.HasField("audio"):
            self._play(frame.audio)
        elif frame.HasField("interruption"):
            self._stop_playing()
        elif frame.HasField("message"):
            event = json.loads(frame.message.data)
            if isinstance(event, dict) and event.get("label") == "rtvi-ai":
                self._on_event(event["type"], event.get("data") or {})

    def _play(self, audio: Any) -> None:
        """Pipecat sends faster than real time, so each chunk waits for the one before."""
        pcm = audio.audio[44:] if audio.audio.startswith(b"RIFF") else audio.audio
        samples = np.frombuffer(pcm, "<i2").reshape(-1, audio.num_channels or 1).mean(axis=1)
        sound = Sound(samples / 32768, audio.sample_rate or self.settings.sample_rate)
        is_speech = bool(speech_span(sound, self.settings.silence_db))
        self._chunks.append(chunk := Chunk(max(monotonic(), self._played_until), sound, is_speech))
        self._played_until = chunk.end
        if is_speech:
            self._spoke_until = chunk.end

    def _stop_playing(self) -> None:
        self._played_until = now = monotonic()
        self._spoke_until = min(self._spoke_until, now)
        if any(chunk.is_speech and chunk.start > now for chunk in self._chunks):
            self._said.clear()  # Not all of it was said.
        self._chunks = [chunk for chunk in self._chunks if chunk.start <= now]
        self._awaited.clear()

    def _on_event(self, kind: str, data: dict[str, Any]) -> None:
        self._awaited.discard(kind)
        if kind in _ACTIVITIES:
            self._awaited.add(_ACTIVITIES[kind])
        elif kind == "bot-interrupted":
            self._stop_playing()
        elif kind == "bot-output" and data.get("spoken"):
            self._said.append(data["text"].strip())
        elif kind == "user-transcription" and data.get("final"):
            self._heard.append(data["text"].strip())
        elif kind == "llm-function-call-in-progress":
            self._on_call(data)
        elif kind == "llm-function-call-stopped":
            self._awaited.discard(data["tool_call_id"])
            if call := self._calls.get(data["tool_call_id"]):
                call["output"] = data.get("result")
        elif kind == "error":
            self._error = f"The agent reported: {redact_error(str(data.get('error')))[:500]}"
            if data.get("fatal"):
                raise AgentFailed(self._error)

    def _on_call(self, data: dict[str, Any]) -> None:
        self._awaited.add(call_id := data["tool_call_id"])
        if data.get("function_name") and data.get("arguments") is not None:
            name, args = data["function_name"], data["arguments"]
            self._calls[call_id] = {"name": name, "args": args, "id": call_id, "output": None}
        elif self.settings.reports_tools:
            raise RunStopped(f"{self.shown} made a tool call that it did not show. {_REPORT_TOOLS}")


def _recording(chunks: list[Chunk], until: float) -> Sound | None:
    """Return what was played from the first speech to the last, with its gaps."""
    speech = [chunk for chunk in chunks if chunk.is_speech and chunk.start < until]
    if not speech:
        return None
    began, ended, rate = speech[0].start, speech[-1].end, speech[0].sound.rate
    parts, at = [], began
    for chunk in (each for each in chunks if began <= each.start < ended):
        parts += [np.zeros(round(max(chunk.start - at, 0) * rate)), chunk.sound.samples]
        at = chunk.end
    return Sound(np.concatenate(parts), rate)


@cache
def frame_class() -> Any:
    """The parts of Pipecat's `frames.proto` that a caller needs, so that Pipecat is not needed."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    audio = [(3, "audio", kinds.TYPE_BYTES), (4, "sample_rate", kinds.TYPE_UINT32)]
    parts = {
        (2, "audio"): [*audio, (5, "num_channels", kinds.TYPE_UINT32)],
        (4, "message"): [(1, "data", kinds.TYPE_STRING)],
        (5, "interruption"): [],
    }
    file = descriptor_pb2.FileDescriptorProto(name="frames.proto", syntax="proto3")
    frame = file.message_type.add(name="Frame")
    for (number, name), fields in parts.items():
        frame.field.add(name=name, number=number, type=kinds.TYPE_MESSAGE, type_name=name.title())
        part = file.message_type.add(name=name.title())
        for inner_number, inner_name, kind in fields:
            part.field.add(name=inner_name, number=inner_number, type=kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Frame"))
