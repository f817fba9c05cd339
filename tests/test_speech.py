import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import refusal, stored_bytes, verdict

import workbench as wb
from workbench.media.audio import read_audio

av = pytest.importorskip("av")
from aiohttp import web  # noqa: E402
from mock_openai import serving  # noqa: E402
from mock_speech import CODECS, KEY, MockSpeech, clip_folder, encoded, tone  # noqa: E402

SAID = {"short": "Hello world", "long": "The bank will stay closed on Monday morning"}


@pytest.fixture
def clips(tmp_path):
    return clip_folder(tmp_path / "clips", SAID)


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr("workbench.models.calls.FIRST_WAIT_S", 0.001)
    mock = MockSpeech()
    with serving(mock.application()) as address:
        mock.at = lambda provider: {"base_url": f"{address}/{provider}", "api_key": KEY}
        yield mock


def perfect(audio):
    return Path(audio).with_suffix(".txt").read_text()


def sloppy(path):
    return perfect(path).replace("bank", "tank").replace(" morning", "")


def beep(text):
    return tone(pitch=200 + 10 * len(text)), 16000


def test_the_leaderboard_is_ordered_by_pooled_wer(clips):
    run = wb.speech.compare_stt(clips, [sloppy, perfect])
    board = run.leaderboard()
    assert board[["agent", "n", "wer"]].values.tolist() == [["perfect", 2, 0], ["sloppy", 2, 0.2]]
    assert {"wer_low", "cer_high", "raw_wer", "latency_p50", "rtf_p50", "cost"} <= {*board}
    assert run.outputs["audio_s"].tolist() == [1] * 4
    assert wb.speech.confusions(run).values.tolist() == [
        ["sloppy", "bank", "tank", 1, "long"],
        ["sloppy", "morning", "", 1, "long"],
    ]
    assert wb.compare(run["perfect"], run["sloppy"]).table["diff"][0] == pytest.approx(0.2)
    assert [trace.x for trace in wb.plots.leaderboard(run).data] == [(0.2,), (0,)]


def test_a_crash_counts_as_every_word_of_the_clip_wrong(clips):
    def fragile(audio):
        assert "long" not in audio
        return perfect(audio)

    board = wb.speech.compare_stt(clips, [fragile, sloppy]).leaderboard()
    assert board[["agent", "wer", "agent_errors"]].values.tolist()[1] == ["fragile", 0.8, 1]
    assert wb.speech.compare_stt(clips, lambda audio: 1 / 0).leaderboard()["wer"][0] == 1


def test_a_crash_is_no_better_than_the_worst_transcript_of_that_clip(clips):
    recognisers = {"crashes": lambda audio: 1 / 0, "loops": lambda audio: "la " * 24}
    board = wb.speech.compare_stt(clips, recognisers | {"perfect": perfect}).leaderboard()
    assert board["agent"].tolist() == ["perfect", "loops", "crashes"]
    assert board["wer"].tolist() == pytest.approx([0, 4.8, 4.8])


def test_a_question_for_people_leaves_the_ranking_to_wer(clips):
    right = wb.Question("right", "The transcript is right.")
    board = wb.speech.compare_stt(
        clips, {"broken": lambda audio: 1 / 0, "sloppy": sloppy}, [right]
    ).leaderboard()
    assert board[["agent", "n"]].values.tolist() == [["sloppy", 2], ["broken", 2]]


def test_words_heard_in_silence_are_errors(tmp_path):
    clips = clip_folder(tmp_path / "clips", {"silent": "", "spoken": "thank you"})
    assert wb.speech.compare_stt(clips, lambda audio: "thank you").leaderboard()["wer"][0] > 0.6


@pytest.mark.parametrize(
    "content", [b"", b"not audio" * 99, encoded(tone())[:44], b"#EXTM3U\nlong.wav\n"]
)
def test_a_corrupt_clip_is_an_error_row_that_names_the_file(clips, content):
    (clips / "short.wav").write_bytes(content)
    run = wb.speech.compare_stt(clips, perfect)
    assert "short.wav" in run.outputs.set_index("case_id")["error"]["short"]
    assert run.summary().loc[0, ["n", "mean", "errors"]].tolist() == [1, 0, 1]


@pytest.mark.parametrize("kind", CODECS)
def test_every_format_reaches_a_recogniser_at_its_true_length(kind, tmp_path, service):
    clip = tmp_path / f"Clip.{kind.upper()}"
    clip.write_bytes(encoded(tone(2, rate=48000), kind, 48000, "stereo"))
    assert wb.speech.recogniser("m", **service.at("openai"))(clip).text == "hello world"
    assert service.received[0]["seconds"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("table", "content"),
    [
        ("stt.csv", 'id,text\n007,"Hello,\nworld"\n'),
        ("data.csv", "audio_file,text\n007.wav,Hello world\n"),
        ("mine.csv", "My clips\n\nFile;Reference\naudios/007.wav;Hello world\n"),
    ],
)
def test_a_folder_and_its_zip_load_alike(table, content, tmp_path):
    (folder := tmp_path / "set" / "inner").joinpath("audios").mkdir(parents=True)
    (folder / "audios" / "007.wav").write_bytes(encoded(tone()))
    (folder / "audios" / "._007.wav").write_bytes(b"a Mac's own")
    (folder / table).write_text(content)
    zipped = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    runs = [
        wb.speech.compare_stt(each, lambda audio: "hello world")
        for each in (folder, folder / table, zipped)
    ]
    assert len({run.outputs["item"][0] for run in runs}) == 1
    assert all(run.outputs["case_id"][0] == "007" and run.scores["value"][0] == 0 for run in runs)


@pytest.mark.parametrize(
    "written", ["Audios\\Café.WAV", ".\\audios\\cafe\u0301.wav", "café.wav", "audios/CAFÉ"]
)
def test_a_clip_is_found_as_windows_or_macos_would_find_it(written, tmp_path):
    (tmp_path / "audios").mkdir()
    (clip := tmp_path / "audios" / "café.wav").write_bytes(encoded(tone()))
    (tmp_path / "data.csv").write_text(f"audio,text\n{written},Hello\n", encoding="utf-8")
    (case,) = wb.speech.load_clips(tmp_path)
    assert case.id == "café" and clip.samefile(case.audio)


def test_a_name_that_two_clips_could_have_is_refused(tmp_path):
    for name in ("a.wav", "a.mp3"):
        (tmp_path / name).write_bytes(encoded(tone()))
    (tmp_path / "data.csv").write_text("audio,text\na,Hello\n")
    with pytest.raises(wb.InputError, match="row 2: there is no audio file"):
        wb.speech.load_clips(tmp_path)


def test_a_transcript_is_paired_whatever_its_letter_case(clips):
    (clips / "short.txt").rename(clips / "Short.Txt")
    assert wb.speech.load_clips(clips)["short"].expected == SAID["short"]


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("सीता", "audios/सीता.wav".encode()),
        ("café", "audios/cafe\u0301.wav".encode()),
        ("café", "audios/café.wav".encode("cp437")),
        ("one", b"audios\\one.wav"),
    ],
    ids=["macOS", "macOS, decomposed", "Explorer", "PowerShell"],
)
def test_a_zip_from_another_system(name, stored, tmp_path):
    stand_in = "x" * len(stored)  # zipfile would mark any other name as UTF-8, which they don't.
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
        archive.writestr("data.csv", f"audio_file,text\n{name}.wav,Hello\n")
        archive.writestr("__MACOSX/._data.csv", b"a Mac's own")
        archive.writestr(stand_in, encoded(tone()))
    path.write_bytes(path.read_bytes().replace(stand_in.encode(), stored))
    (case,) = wb.speech.load_clips(path)
    assert Path(case.audio).read_bytes() == encoded(tone())


def test_clips_may_be_given_by_their_paths(clips):
    assert wb.speech.load_clips(sorted(clips.glob("*.wav"))) == wb.speech.load_clips(clips)
    assert wb.speech.load_clips(clips / "short.wav")["short"].expected == SAID["short"]


def test_a_zip_cannot_name_a_clip_outside_itself(clips, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("data.csv", f"audio_file,text\n{clips / 'long.wav'},x\n")
    with pytest.raises(wb.InputError, match="outside the ZIP"):
        wb.speech.load_clips(tmp_path / "set.zip")


def test_recorded_transcripts_are_graded(shared_data):
    run = wb.speech.compare_stt(shared_data / "calibrate/stt/sample_dataset.json", None)
    assert run.leaderboard()["wer"][0] == pytest.approx(2 / 16)


def test_mistakes_are_named_before_any_call(clips, tmp_path, monkeypatch):
    monkeypatch.delenv("DEEPGRAM_API_KEY", raising=False)
    for given, message in [("whisper", "provider and a model"), ("deepgram:m", "DEEPGRAM_API_KEY")]:
        with pytest.raises(wb.InputError, match=message):
            wb.speech.compare_stt(clips, given)
    for text in clips.glob("*.txt"):
        text.unlink()
    with pytest.raises(wb.InputError, match="No clip has a reference"):
        wb.speech.compare_stt(clips, perfect)


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        ("openai", {"model": "m", "language": "hi"}),
        ("deepgram", {"model": "m", "language": "hi"}),
        ("elevenlabs", {"model_id": "m", "language_code": "hi", "tag_audio_events": "false"}),
        ("sarvam", {"model": "m", "language_code": "hi-IN"}),
    ],
)
def test_each_hosted_recogniser_keeps_to_its_contract(provider, sent, clips, service, workspace):
    hosted = wb.speech.recogniser(f"{provider}:m", price=0.6, extra=True, **service.at(provider))
    run = wb.speech.compare_stt(clips, hosted, language="Hindi")
    assert run.outputs["output"].tolist() == ["hello world"] * 2
    assert (sent | {"extra": "true"}).items() <= service.received[0].items()
    assert run.cost == pytest.approx(0.02) == run.leaderboard()["cost"][0]
    assert KEY.encode() not in stored_bytes(workspace)


@pytest.mark.parametrize(
    ("model", "given", "sent"),
    [
        ("gpt-transcribe", {}, {"languages[]": ["hi", "en"]}),
        ("gpt-transcribe", {"languages": ["mr"]}, {"languages[]": ["mr"]}),
        ("whisper-1", {}, {"language": "hi"}),
    ],
)
def test_openai_is_told_the_language_in_one_way(model, given, sent, clips, service):
    wb.speech.recogniser(model, **service.at("openai"), **given)(next(clips.glob("*.wav")), "hi-en")
    assert {k: v for k, v in service.received[0].items() if "language" in k} == sent


@pytest.mark.parametrize(
    ("provider", "status", "body", "advice"),
    [
        ("elevenlabs", 401, {"detail": {"status": "quota_exceeded"}}, "no credit"),
        ("elevenlabs", 401, {"detail": {"status": "detected_unusual_activity"}}, "This account"),
        ("sarvam", 429, {"error": {"code": "insufficient_quota_error"}}, "no credit"),
    ],
)
def test_a_spent_account_is_not_taken_for_a_wrong_key(provider, status, body, advice, service):
    service.script = lambda settings: web.json_response(body, status=status)
    with pytest.raises(wb.RunStopped, match=advice):
        wb.speech.voice(f"{provider}:m", voice="v", **service.at(provider))("Hello")


def test_a_long_clip_is_cut_in_a_pause(service, tmp_path):
    clip = tmp_path / "long.flac"
    clip.write_bytes(encoded(np.concatenate([tone(24), tone(1) * 0, tone(20)]), "flac"))
    heard = wb.speech.recogniser("sarvam:m", **service.at("sarvam"))(clip)
    first, second = (each["seconds"] for each in service.received)
    assert 24 < first < 25 and first + second == pytest.approx(45)
    assert heard.text == "hello world hello world"


def test_a_service_that_keeps_failing_on_a_clip_is_not_flattered(clips, service):
    (clips / "long.wav").write_bytes(encoded(tone(2)))
    service.script = lambda sent: refusal(500, "Oops") if sent["seconds"] > 1 else "hello world"
    board = wb.speech.compare_stt(
        clips, wb.speech.recogniser("m", **service.at("openai"))
    ).leaderboard()
    assert (board["wer"][0], board["agent_errors"][0]) == (0.8, 1)


def test_nor_is_a_function_whose_provider_keeps_failing(clips, service):
    import openai

    client = openai.OpenAI(**service.at("openai"), max_retries=0)
    service.script = lambda sent: refusal(500, "Oops")

    def hosted(audio):
        return client.audio.transcriptions.create(model="m", file=Path(audio)).text

    assert wb.speech.compare_stt(clips, hosted).leaderboard()["wer"][0] == 1


def test_a_providers_key_goes_to_no_other_address(clips, service, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    elsewhere = wb.speech.recogniser("openai:m", base_url=service.at("openai")["base_url"])
    with pytest.raises(wb.RunStopped, match=r"401.*wb\.speech\.recogniser"):
        wb.speech.compare_stt(clips, elsewhere)


def test_noise_is_at_the_level_asked_for_and_the_same_each_time(clips):
    cases = wb.speech.degrade(clips, [10, 0])
    assert cases == wb.speech.degrade(clips, [10, 0])
    clean, noisy = (
        read_audio(cases[name].audio, name).samples for name in ("long", "long (noise 10 dB)")
    )
    assert 10 * np.log10(np.mean(clean**2) / np.mean((noisy - clean) ** 2)) == pytest.approx(
        10, abs=0.1
    )
    run = wb.speech.compare_stt(cases, lambda audio: "hello world")
    conditions = ("clean", "noise 10 dB", "noise 0 dB", "telephone")
    assert wb.plots.robustness(run).layout.xaxis.ticktext == conditions


@pytest.mark.parametrize(("pitch", "passes"), [(100, False), (1000, True), (5000, False)])
def test_a_telephone_carries_only_its_band(pitch, passes, tmp_path):
    (tmp_path / "a.wav").write_bytes(encoded(tone(pitch=pitch)))
    case = wb.speech.degrade([{"audio": tmp_path / "a.wav"}], [])["a (telephone)"]
    sound = read_audio(case.audio, "a", None)
    assert sound.rate == 8000 and (sound.samples.std() > 0.02) == passes


def test_a_quiet_clip_survives_the_telephone(tmp_path):
    (tmp_path / "a.wav").write_bytes(encoded(tone(pitch=1010) / 300))
    case = wb.speech.degrade(tmp_path / "a.wav", [])["a (telephone)"]
    assert len(np.unique(read_audio(case.audio, "a", None).samples)) > 40


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        ("openai", {"input": "Hello world", "voice": "v/1"}),
        ("elevenlabs", {"text": "Hello world", "voice": "v/1"}),
        ("sarvam", {"text": "Hello world", "speaker": "v/1", "language_code": "en-IN"}),
    ],
)
def test_each_hosted_voice_is_timed_from_its_stream(provider, sent, service):
    hosted = wb.speech.voice(f"{provider}:m", voice="v/1", price=1000, **service.at(provider))
    run = wb.speech.compare_tts(
        ["Hello world"], hosted, recogniser=lambda a: "hello word", language="en"
    )
    row = run.outputs.iloc[0]
    assert sent.items() <= service.received[0].items()
    assert 0.1 <= row.ttfb_s <= row.latency_s and row.latency_s >= 0.2  # The header is no sound.
    assert (row.rtf, row.cost) == pytest.approx((row.latency_s / row.audio_s, 0.011))
    assert row.output_files[0].endswith(".mp3")
    assert run.scores.loc[0, ["value", "reason"]].tolist() == [0.5, "hello [-world-]{+word+}"]


def test_a_function_may_give_speech_in_several_ways(tmp_path):
    audio = encoded(tone())
    (tmp_path / "a.wav").write_bytes(audio)

    async def streaming(text):
        yield audio[:999]
        yield audio[999:]

    voices = {
        "bytes": lambda text: audio,
        "path": lambda text: tmp_path / "a.wav",
        "chunks": lambda text: iter([audio[:999], audio[999:]]),
        "stream": streaming,
        "samples": beep,
        "mute": lambda text: b"",
    }
    board = wb.speech.compare_tts("Hello", voices, recogniser=lambda audio: "hello").leaderboard()
    assert board["round_trip_wer"].tolist() == [0, 0, 0, 0, 0, 1]
    assert board["audio_s_p50"].tolist()[:5] == [1] * 5


def hears(body):
    """A model that takes audio."""
    text, *others = body["messages"][-1]["content"]
    if "Write down" in text["text"]:
        return "The purple elephant, the window and the banana."
    return verdict(
        3 if "the number that" in text["text"] else "pass", f"I heard {others[-1]['type']}."
    )


def test_judges_hear_the_speech_and_pay_once_for_it(server, model):
    server.script = hears
    judges = [
        wb.speech.pronunciation(model),
        wb.speech.naturalness(model),
        wb.speech.expressiveness(model),
    ]
    run = wb.speech.compare_tts(["Hi", "Hello"], beep, judges, recogniser=None)
    assert {*run.scores["reason"]} == {"I heard input_audio."}
    assert run.leaderboard().loc[0, ["pronunciation", "naturalness"]].tolist() == [1, 3]
    run.rescore(judges)
    assert len(server.received) == 1 + 6


@pytest.mark.parametrize("script", [None, lambda body: refusal(400, "Audio is not supported")])
def test_a_model_that_cannot_hear_is_an_error(script, server, model):
    server.script = script
    run = wb.speech.compare_tts(
        ["Hi", "Hello"], beep, [wb.speech.pronunciation(model)], recogniser=None
    )
    assert {*run.scores["status"]} == {"error"} and "can't hear" in run.scores["reason"][0]


def test_transcript_judges_get_the_reference_and_audio_only_if_they_ask(clips, server, model):
    wb.speech.compare_stt(
        clips, sloppy, [wb.speech.same_meaning(model), wb.speech.same_sound(model)]
    )
    sent = str(server.received)
    assert SAID["long"] in sent and "tank" in sent and "input_audio" not in sent
    server.script = hears
    faithful = wb.Judge("faithful", "The reply has the words of {{audio}}.", model=model)
    assert (
        wb.speech.compare_stt(clips, sloppy, [faithful]).scores["reason"][5]
        == "I heard input_audio."
    )


def test_an_edited_judge_still_hears(server, model):
    server.script = hears
    judge = wb.speech.pronunciation(model)
    run = wb.speech.compare_tts(["Hi"], beep, [judge], recogniser=None)
    assert (
        run.rescore([judge.edit("It is not rushed.")]).scores["reason"][0] == "I heard input_audio."
    )


def test_a_run_keeps_its_audio_when_the_clips_go_and_the_workspace_moves(
    clips, tmp_path, monkeypatch
):
    heard = (clips / "long.wav").read_bytes()
    wb.speech.compare_stt(clips, sloppy, name="stt")
    spoken = wb.speech.compare_tts(
        ["Hi"], {"a": beep, "b": lambda text: beep("other")}, recogniser=None, name="tts"
    )
    assert spoken.outputs["item"].nunique() == 2
    shutil.rmtree(clips)
    wb.export_workspace(tmp_path / "work.wb")
    wb.export_workspace(tmp_path / "work.wb")
    shutil.rmtree(spoken.path)
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "elsewhere"))
    assert wb.merge_workspace(tmp_path / "work.wb")["files"] == 4
    assert Path(wb.load_run("stt").cases["long"].audio).read_bytes() == heard
    again = wb.load_run("tts").rescore([wb.speech.round_trip(lambda audio: "hi")])
    assert again.scores["value"].tolist() == [0, 0]
    assert again.outputs["item"].tolist() == wb.load_run("tts").outputs["item"].tolist()


def test_any_agent_may_make_files(tmp_path):
    def draw(input):
        (file := tmp_path / f"{input}.svg").write_bytes(b"the same picture")
        return wb.Output(files=[file], measures={"shapes": 2})

    def drawn(output_files):
        return Path(output_files[0]).read_bytes() == b"the same picture"

    run = wb.evaluate(
        [{"input": "a"}], {"draw": draw, "lost": lambda i: wb.Output(files=["no.png"])}, [drawn]
    )
    assert run.scores["passed"].tolist() == [True, False] and "no.png" in run.outputs["error"][1]
    assert run.leaderboard()["shapes_p50"][0] == 2


@pytest.mark.local_model
@pytest.mark.parametrize("name", ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
def test_a_local_model_hears_both_ends_of_a_long_clip(name, tmp_path):
    words = read_audio(Path(wb.__file__).parent / "evaluators/prompts/hearing.mp3", "test").samples
    clip = tmp_path / "long.flac"
    clip.write_bytes(encoded(np.concatenate([words, tone(26) * 0, words]), "flac"))
    assert wb.speech.recogniser(f"local:{name}")(clip, "en").text.lower().count("window") == 2


def test_references_that_a_spreadsheet_turned_into_question_marks_are_refused(tmp_path):
    (tmp_path / "a.wav").write_bytes(encoded(tone(0.1)))
    (tmp_path / "clips.csv").write_text("audio,text\na.wav,???? ??? ??\n")
    with pytest.raises(wb.InputError, match="CSV UTF-8"):
        wb.speech.load_clips(tmp_path / "clips.csv")


def test_a_language_column_counts_in_any_letter_case(tmp_path):
    (clip := tmp_path / "a.wav").write_bytes(encoded(tone(0.1)))
    cases = wb.load_cases([{"audio": clip, "expected": "पाँच सौ", "Language": "Klingon"}])
    with pytest.raises(wb.InputError, match="Klingon"):
        wb.speech.compare_stt(cases, {"same": lambda audio: "500"})


def test_a_check_that_passes_whole_clips_leaves_the_ranking_to_wer(clips):
    recognisers = {
        "erratic": lambda audio: "no" if "long" in audio else perfect(audio),
        "near": lambda audio: perfect(audio) + " um",
    }
    board = wb.speech.compare_stt(clips, recognisers, [wb.speech.sounds_alike()]).leaderboard()
    assert board[["agent", "rate"]].values.tolist() == [["near", 0], ["erratic", 0.5]]


def test_the_interval_of_terms_stays_within_a_share():
    cases = [{"input": str(n), "output": "राशन" if n else "x", "terms": "राशन"} for n in range(40)]
    (row,) = wb.evaluate(cases, None, [wb.speech.terms()]).summary().itertuples()
    assert 0.8 < row.low < row.mean < row.high <= 1
