import json
import time
from pathlib import Path

import numpy as np
import pytest
from talking import by_model, says, sent_to

import workbench as wb
from workbench.media.audio import read_audio
from workbench.simulation.voice import misheard

pytest.importorskip("av")

LONG = "Thank you, I have noted that down and will now read all of it back to you."
CAST = [{"name": "asha", "language": "English"}], [{"name": "age", "goal": "Give my age"}]


class Services:
    """A voice whose clips are told apart by their length, and an ear that mishears one word."""

    def __init__(self, mistakes):
        self.texts, self.mistakes = [], mistakes

    async def speak(self, text):
        self.texts.append(text)
        return 0.3 * np.sin(np.arange(1600 * len(self.texts)) / 5), 16_000

    def hear(self, audio):
        text = self.texts[round(read_audio(audio, "clip").seconds * 10) - 1]
        return " ".join(self.mistakes.get(word, word) for word in text.split())


def clerk(messages):
    age = messages[-1]["content"].split()[-1]
    return wb.Output(LONG, [{"name": "save", "args": {"age": age}, "output": "saved"}])


def saved_fifty(tool_calls):
    return tool_calls[0]["args"]["age"] == "fifty"


@pytest.fixture
def simulate(server):
    def simulated(line, agent=clerk, evaluators=(saved_fifty,), cast=CAST, lines=("I am fifty",)):
        server.script = by_model(user=says(*lines, "Bye"), mock=lambda request: None)
        user = wb.model("user", base_url=server.url)
        return wb.simulate(agent, *cast, list(evaluators), user_model=user, voice=line)

    return simulated


def line(mistakes=(), **settings):
    services = Services(dict(mistakes))
    return wb.voice_line(services.speak, services.hear, **settings)


def test_each_side_gets_what_was_heard_and_the_judge_what_was_said(simulate, server, model):
    judge = wb.Judge("right", "The age is saved.", model=model)
    run = simulate(line({"fifty": "fifteen", "noted": "voted"}), evaluators=[judge])
    turn = wb.turns(run).iloc[0]
    assert (turn.input, turn.input_heard) == ("I am fifty", "I am fifteen")
    assert turn.tool_calls[0]["args"] == {"age": "fifteen"}
    assert "voted" in sent_to(server, "user")[-1]["messages"][-1]["content"]
    assert "<user>I am fifty</user>" in sent_to(server, "mock")[0]["messages"][-1]["content"]
    assert turn.wait_s == pytest.approx(turn.stt_s + turn.latency_s + turn.tts_s)
    assert [read_audio(p, "").seconds for p in (turn.input_audio, turn.output_audio)] == [0.1, 0.2]
    assert run.outputs.user_wer[0] == 1 / 4
    assert wb.turn_cases(run, "asha / age", 1)[0].input == "I am fifteen"


def test_which_failures_came_from_mishearing(simulate):
    def cause(mistakes, agent=clerk, with_text=True):
        text_run = simulate(None, agent) if with_text else None
        return wb.mishearing(simulate(line(mistakes), agent), text_run)

    found = cause({"fifty": "fifteen"}, with_text=False).iloc[0]
    assert (found.cause, found.acted_on) == ("mishearing", "15")
    assert found.misheard == "Turn 1, user: i am [-50-]{+15+}"
    assert cause({"am": "ham"}).empty
    assert list(
        cause({"fifty": "16th"}, lambda messages: clerk([{"content": "16"}]), False).acted_on
    ) == ["16"]

    def always_wrong(messages):
        return clerk([{"content": "sixty"}])

    def fussy(messages):
        return clerk(messages) if "am " in messages[-1]["content"] else always_wrong(messages)

    assert list(cause({}, always_wrong, with_text=False).cause) == ["other"]
    assert list(cause({"am": "um"}, always_wrong).cause) == ["other"]
    assert list(cause({"am": "um"}, fussy).cause) == ["likely mishearing"]
    assert list(cause({"am": "um"}, fussy, with_text=False).cause) == ["unclear"]


@pytest.mark.parametrize(
    ("said", "heard", "given", "cause"),
    [
        ("रमेश", "सुरेश", "Suresh", "mishearing"),
        ("Ramesh", "सुरेश", "सुरेश", "mishearing"),
        ("Paytm", "पेटीएम", "पेटीएम", "other"),
        ("Xiaomi", "शाओमी", "शाओमी", "unclear"),
        ("Lucknow", "लखनऊ", "लखनऊ", "other"),
        ("Ramesh", "رمیش", "رمیش", "unclear"),
    ],
)
def test_a_word_that_may_only_be_in_another_script_is_not_blamed(
    simulate, said, heard, given, cause
):
    def agent(messages):
        return clerk([{"content": "fifty" if said in messages[-1]["content"] else given}])

    voice, text = (simulate(each, agent, lines=[said]) for each in (line({said: heard}), None))
    assert list(wb.mishearing(voice, text).cause) == [cause]


def test_an_interruption_cuts_the_agents_turn_where_it_was(simulate, server):
    histories = []

    def agent(messages):
        histories.append(messages)
        return LONG

    cast = [{"interrupts": 1}], CAST[1]
    run = simulate(line(), agent, [], cast, lines=("Hello", "Stop"))
    turn = wb.turns(run).iloc[0]
    assert f"{turn.output.removesuffix('…')} {turn.unsaid}" == LONG
    assert histories[1][1] == {"role": "assistant", "content": turn.output}
    assert turn.unsaid not in json.dumps(sent_to(server, "user"))
    assert run.outputs.interruptions[0] == 2
    assert wb.turns(simulate(line(), agent, [], cast, ("Hello", "Stop"))).output[0] == turn.output
    assert wb.turns(simulate(None, agent, [], cast)).output[0] == LONG


def test_noise_is_added_to_the_users_side(simulate):
    def noise_in(path):
        samples = read_audio(path, "").samples
        return np.std(samples - 0.3 * np.sin(np.arange(len(samples)) / 5)) / (0.3 / 2**0.5)

    turn = wb.turns(simulate(line(snr_db=20))).iloc[0]
    assert noise_in(turn.input_audio) == pytest.approx(0.1, rel=0.05)
    assert noise_in(turn.output_audio) < 0.001
    by_phone = wb.turns(simulate(line(snr_db=20, telephone=True))).input_audio[0]
    assert read_audio(Path(by_phone), "", None).rate == 8000


def test_a_speech_services_failure_is_not_the_agents(simulate):
    def broken(audio):
        raise OSError("no device")

    run = simulate(wb.voice_line(Services({}).speak, broken))
    assert list(run.scores.status) == ["error"]
    assert run.outputs.error[0] == "The recogniser broken failed: OSError: no device"


def test_voices_are_chosen_by_persona_or_language(simulate):
    services = Services({})
    assert simulate(wb.voice_line({"en": services.speak}, services.hear)).scores.passed[0]
    with pytest.raises(wb.InputError, match='no voice for the persona "asha"'):
        simulate(wb.voice_line({"Hindi": services.speak}, services.hear))


@pytest.mark.local_model
def test_a_real_voice_and_recogniser(simulate):
    pytest.importorskip("piper")
    real = wb.voice_line("piper:en_US-ljspeech-medium", "local:facebook/wav2vec2-base-960h")
    run = simulate(real, lambda messages: "Good morning.", [], lines=["Where is my order?"])
    assert "order" in wb.turns(run).input_heard[0].lower()


def test_a_crash_from_mishearing_stays_in_the_tables(simulate):
    def strict(messages):
        return {"I am fifty": "Noted."}[messages[-1]["content"]]

    run = simulate(line({"fifty": "fifteen"}), strict)
    assert wb.turns(run).input_heard[0] == "I am fifteen"
    assert wb.mishearing(run).misheard[0] == "Turn 1, user: i am [-50-]{+15+}"


def test_the_latency_of_a_spoken_conversation_is_the_callers_wait(simulate):
    services = Services({})

    def slowly(audio):
        time.sleep(0.2)
        return services.hear(audio)

    run = simulate(wb.voice_line(services.speak, slowly))
    assert run.outputs.latency_s[0] == pytest.approx(wb.turns(run).wait_s.max(), abs=1e-3)
    assert not run.gates(max_latency=0.15).passed


def test_a_gate_does_not_blame_the_agent_for_the_lines_recogniser(simulate):
    def down(audio):
        raise ConnectionError("down")

    said = str(simulate(wb.voice_line(Services({}).speak, down)).gates(max_latency=1))
    assert "0 from the agent, 0 from evaluators, 1 from a case or a service" in said
    assert "no case got an answer" in said
    assert "(the agent)" not in said


def test_a_name_that_is_split_was_misheard():
    assert misheard("Book Indane", "book in-dane", "en") == "book [-indane-]{+in dane+}"
