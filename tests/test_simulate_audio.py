"""Simulations with agents that take audio. `test_real_pipecat.py` has Pipecat itself."""

import asyncio
import json
import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("av")

from aiohttp import web
from mock_openai import serving
from mock_speech import encoded, tone
from talking import by_model, says, sent_to

import workbench as wb
from workbench.media.audio import Sound, read_audio
from workbench.simulation.audio_agents import speech_span
from workbench.simulation.pipecat import frame_class

PITCHES = {"I am fifty": 300, "Bye": 400, "Hello": 500, "Noted": 600, "Welcome": 700}


def speak(text, seconds=0.2):
    return tone(seconds, PITCHES.get(text, PITCHES["Hello"])), 16_000


def hear(audio):
    """Each phrase is a tone of its own pitch."""
    sound = read_audio(audio, "clip")
    pitch = np.abs(np.fft.rfft(sound.samples)).argmax() / sound.seconds
    return min(PITCHES, key=lambda text: abs(PITCHES[text] - pitch))


def fine(output):
    return True


@pytest.fixture
def simulate(server):
    def simulated(agent, evaluators=(fine,), lines=("I am fifty",), persona=(), **options):
        server.script = by_model(user=says(*lines, "Bye"))
        cast = [{"name": "asha", **dict(persona)}], [{"name": "age", "goal": "Give my age"}]
        options = {"voice": wb.voice_line(speak, hear)} | options
        user = wb.model("user", base_url=server.url)
        return wb.simulate(agent, *cast, list(evaluators), user_model=user, **options)

    return simulated


def test_a_function_gets_only_the_recording_and_its_silence_is_waited_through(simulate, server):
    got = []

    def agent(audio, conversation_id, messages=None):
        got.append((hear(audio), messages))
        return np.concatenate([np.zeros(16_000, "f4"), speak("Noted")[0]]), 16_000

    run = simulate(agent)
    turn = wb.turns(run).iloc[0]
    assert got == [("I am fifty", None)]
    assert (turn.input, turn.output, hear(turn.output_audio)) == ("I am fifty", "Noted", "Noted")
    assert run.outputs.latency_s[0] == turn.wait_s >= 1
    assert "Noted" in sent_to(server, "user")[-1]["messages"][-1]["content"]
    assert run.outputs.ended[0] == "goal_met"


def test_a_function_may_report_its_words_and_calls_and_hang_up(simulate, tmp_path):
    (tmp_path / "reply.wav").write_bytes(encoded(speak("Noted")[0]))

    def agent(audio):
        calls = [{"name": "save", "args": {"age": 50}}, {"name": "end_call", "args": {}}]
        return wb.Output("Voted", calls, files=[str(tmp_path / "reply.wav")])

    run = simulate(agent, [wb.checks.never_calls("save")])
    turn = wb.turns(run).iloc[0]
    assert (turn.output, turn.output_heard, run.outputs.ended[0]) == ("Voted", "Noted", "hung_up")
    assert not run.scores.passed[0]


@pytest.mark.parametrize("returned", [None, (np.zeros(800, "f4"), 16_000)])
def test_silence_is_no_reply(simulate, returned):
    assert simulate(lambda audio: returned).outputs.ended[0] == "no_reply"


def test_a_function_that_speaks_first_is_greeted_and_may_be_interrupted(simulate):
    got = []

    def agent(audio):
        got.append(hear(audio))
        yield encoded(speak("Welcome", 6)[0])

    turns = wb.turns(run := simulate(agent, first="agent", persona={"interrupts": 1}))
    assert got == ["Hello", "I am fifty"]
    assert (turns.output[0], run.outputs.interruptions[0]) == ("Welcome…", 2)
    assert read_audio(turns.output_audio[0], "").seconds <= 4


def test_mistakes_are_named_before_any_call(simulate):
    live = wb.pipecat_agent("ws://127.0.0.1:1")
    for message, attempt in {
        "need a voice": lambda: simulate(lambda audio: None, voice=None),
        "would tell it what was said": lambda: simulate(lambda audio, messages: None),
        "never sees the persona": lambda: simulate(lambda audio, goal: None),
        "hides by default": lambda: simulate(live, [wb.checks.never_calls("refund")]),
        "takes calls": lambda: wb.evaluate([{"input": "Hi"}], live, [fine]),
        "not a WebSocket": lambda: wb.pipecat_agent("http://127.0.0.1:1"),
        "pause_s is 0": lambda: wb.pipecat_agent("ws://127.0.0.1:1", pause_s=0),
    }.items():
        with pytest.raises(wb.InputError, match=message):
            attempt()


class Bot:
    """Pipecat's side of a call."""

    def __init__(self, socket):
        self.socket = socket

    async def send(self, **frame):
        await self.socket.send_bytes(frame_class()(**frame).SerializeToString())

    async def event(self, kind, **data):
        event = {"label": "rtvi-ai", "type": kind, "data": data}
        await self.send(message={"data": json.dumps(event)})

    async def say(self, text, seconds=0.2, silence=0.0):
        samples = np.concatenate([np.zeros(int(silence * 16_000)), speak(text, seconds)[0]])
        for chunk in (samples * 32767).astype("<i2").reshape(-1, 1600):
            await self.send(audio={"audio": chunk.tobytes(), "sample_rate": 16_000})

    async def listen(self):
        """Wait for the caller to speak, and then to be silent for a while."""
        silent = None
        async for message in self.socket:
            pcm = frame_class().FromString(message.data).audio.audio
            if pcm and speech_span(Sound(np.frombuffer(pcm, "<i2") / 32768)):
                silent = 0
            elif silent is not None and (silent := silent + 1) == 15:
                return


@pytest.fixture
def live():
    def agent(script, path="/", **settings):
        async def handle(request):
            await (socket := web.WebSocketResponse()).prepare(request)
            await script(Bot(socket))
            async for _ in socket:
                pass
            return socket

        async def moved(request):
            raise web.HTTPFound("/")

        app = web.Application()
        app.add_routes([web.get("/", handle), web.get("/moved", moved)])
        url = stack.enter_context(serving(app)).replace("http", "ws") + path
        return wb.pipecat_agent(url, **{"pause_s": 0.5, "patience_s": 60} | settings)

    with ExitStack() as stack:
        yield agent


@pytest.mark.slow
def test_a_live_agent_is_waited_for_while_it_works(simulate, live):
    async def script(bot):
        await bot.listen()
        await bot.event("user-transcription", text="I am fifteen", final=True)
        named = {"tool_call_id": "a", "function_name": "save"}
        await bot.event("llm-function-call-in-progress", **named, arguments={"age": "fifteen"})
        await bot.say("Noted", silence=1)
        await asyncio.sleep(2.5)
        await bot.event("bot-output", text="Noted it.", spoken=True)
        await bot.event("llm-function-call-stopped", **named, result="saved")

    run = simulate(live(script, reports_tools=True), [lambda tool_calls: False])
    turn = wb.turns(run).iloc[0]
    assert (turn.input_heard, turn.output) == ("I am fifteen", "Noted it.")
    assert turn.tool_calls[0]["output"] == "saved"
    assert turn.wait_s > 0 and read_audio(turn.output_audio, "").seconds >= 0.2
    assert run.outputs.user_wer[0] == pytest.approx(1 / 3)
    assert wb.mishearing(run).acted_on[0] == "15"


@pytest.mark.slow
@pytest.mark.parametrize(("code", "ended"), [(1000, "hung_up"), (1011, None)])
def test_a_live_agent_hangs_up_or_drops_the_call(simulate, live, code, ended):
    async def script(bot):
        await bot.listen()
        await bot.say("Noted")
        await bot.socket.close(code=code)

    run = simulate(live(script, pause_s=60))
    if ended:
        assert (run.outputs.ended[0], wb.turns(run).output[0]) == (ended, "Noted")
    else:
        assert run.scores.status[0] == "agent_error" and "dropped" in run.outputs.error[0]


@pytest.mark.slow
def test_an_error_that_leaves_a_live_agent_silent_is_shown(simulate, live):
    async def script(bot):
        await bot.event("error", error="The model is down", fatal=False)
        await bot.socket.close()

    assert "The model is down" in simulate(live(script)).outputs.error[0]


@pytest.mark.slow
def test_a_caller_gives_up_on_a_silent_line(simulate, live):
    outputs = simulate(live(Bot.listen, patience_s=0.3)).outputs
    assert outputs.ended[0] == "no_reply" and outputs.latency_s[0] >= 0.3


@pytest.mark.slow
def test_a_caller_speaks_over_a_live_agent(simulate, live):
    async def script(bot):
        await bot.event("bot-started-speaking")
        await bot.say("Welcome", 60)
        await bot.listen()
        await bot.send(interruption={})
        await bot.say("Noted", 1)
        await bot.socket.close()

    run = simulate(live(script), first="agent", persona={"interrupts": 1})
    assert wb.turns(run).output[0] == "Welcome…"
    assert run.outputs.talked_over_s[0] > 0 and run.outputs.ended[0] == "hung_up"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "path", "message"),
    [
        (lambda bot: bot.socket.send_str("{}"), "/", "ProtobufFrameSerializer"),
        (lambda bot: bot.socket.close(code=1013), "/", "in another call"),
        (lambda bot: bot.event("llm-function-call-in-progress", tool_call_id="a"), "/", "not show"),
        (Bot.listen, "/moved", "redirects"),
        (Bot.listen, "/missing", "answered 404"),
    ],
)
def test_a_line_that_is_set_up_wrongly_stops_the_run(simulate, live, script, path, message):
    with pytest.raises(wb.RunStopped, match=message):
        simulate(live(script, path, reports_tools=True))


def crashes_on_its_second_turn():
    heard = {}

    def agent(audio, conversation_id):
        heard.setdefault(conversation_id, []).append(hear(audio))
        if len(heard[conversation_id]) == 2:
            raise KeyError("age")
        return speak("Welcome")

    return agent, heard


def test_a_crashed_call_keeps_its_recordings_until_it_is_deleted(simulate):
    run = simulate(crashes_on_its_second_turn()[0], lines=("Hello", "I am fifty"))
    turns = wb.turns(wb.load_run(run.id))
    files = [*turns.input_audio, turns.output_audio[0]]
    assert [*map(hear, files)] == ["Hello", "I am fifty", "Welcome"]
    wb.delete_runs(run.id)
    assert not any(map(os.path.exists, files))


def test_a_failed_turn_is_said_again_to_an_agent_that_takes_audio(simulate, tmp_path):
    agent, heard = crashes_on_its_second_turn()
    wb.save_cases(
        wb.turn_cases(simulate(agent, lines=("Hello", "I am fifty"))), tmp_path / "t.jsonl"
    )
    (case,) = cases = wb.load_cases(tmp_path / "t.jsonl")
    with pytest.raises(wb.InputError, match=r"spoken_to\(agent, line\)"):
        wb.evaluate(cases, agent, [fine])
    got = []

    def mended(audio):
        got.append(audio)
        return speak("Noted")

    line = wb.voice_line(speak, hear)
    run = wb.evaluate(
        cases, {"same": wb.spoken_to(agent, line), "mended": wb.spoken_to(mended, line)}, [fine]
    )
    assert [*run.scores.status] == ["agent_error", "ok"]
    assert [*heard.values()] == [["Hello", "I am fifty"]] * 2
    assert run.outputs.output[1] == "Noted"
    assert Path(got[-1]).read_bytes() == Path(case.audio).read_bytes()


@pytest.mark.parametrize("file", ["t.jsonl", "t.csv"])
def test_a_turns_case_plays_its_earlier_recordings(simulate, tmp_path, file):
    agent, _ = crashes_on_its_second_turn()
    wb.save_cases(wb.turn_cases(simulate(agent, lines=("Bye", "I am fifty"))), tmp_path / file)
    got = []

    def mended(audio):
        got.append(audio)
        return speak("Noted")

    agent = wb.spoken_to(mended, wb.voice_line(lambda text: speak("Welcome"), hear))
    wb.evaluate(tmp_path / file, agent, [fine])
    assert [*map(hear, got)] == ["Bye", "I am fifty"]
    Path(got[0]).unlink()
    with pytest.raises(wb.InputError, match="recording of turn 1"):
        wb.evaluate(tmp_path / file, agent, [fine])


def test_any_case_can_be_said_to_an_agent_that_takes_audio():
    line = wb.voice_line(speak, hear)
    agent = wb.spoken_to(
        lambda audio: speak("Noted" if "fifty" in hear(audio) else "Welcome"), line
    )
    run = wb.evaluate([{"input": "I am fifty"}, {"input": "Hello"}], agent, [fine])
    assert [*run.outputs.output] == ["Noted", "Welcome"]


@pytest.mark.slow
def test_a_live_agents_failed_turn_is_said_to_it_again(simulate, live):
    async def script(bot):
        await bot.listen()
        await bot.event("user-transcription", text="I am fifteen", final=True)
        await bot.say("Noted")

    agent = live(script)
    (case,) = cases = wb.turn_cases(simulate(agent), "asha / age", turn=1)
    assert (case.input, hear(case.audio)) == ("I am fifty", "I am fifty")
    again = wb.evaluate(cases, wb.spoken_to(agent, wb.voice_line(speak, hear)), [fine])
    assert again.outputs.output[0] == "Noted"
