"""Recordings as they come: in any format, in stereo, in parts, and in other tools' folders."""

import json
import threading
import time
import wave

import av
import numpy as np
import pytest

import workbench as wb

RATE = 8000
WORDS = {300: "low", 700: "high"}


def tone(hertz, seconds=1):
    return (np.sin(np.arange(RATE * seconds) * 2 * np.pi * hertz / RATE) * 9000).astype("<i2")


def record(path, *channels):
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), 2, RATE, 0, "NONE", ""))
        file.writeframes(np.stack(channels, axis=1).tobytes())
    return path


def listener(audio):
    """Names each tone that a WAV file holds."""
    with wave.open(audio) as file:
        samples = np.frombuffer(file.readframes(-1), "<i2").reshape(-1, file.getnchannels())
        rate = file.getframerate()
    power = np.abs(np.fft.rfft(samples.mean(axis=1)))
    at = {hertz: power[round(hertz * len(samples) / rate) - 5 :][:10].max() for hertz in WORDS}
    return " ".join(WORDS[hertz] for hertz in WORDS if at[hertz] > power.max() / 3)


def heard(clips, **options):
    run = wb.speech.compare_stt(clips, listener, **options)
    return dict(zip(run.outputs["case_id"], run.outputs["output"], strict=True)), run


@pytest.fixture
def call(tmp_path):
    (tmp_path / "calls").mkdir()
    (tmp_path / "calls" / "a.txt").write_text("high")
    return record(tmp_path / "calls" / "a.wav", tone(300), tone(700))


@pytest.mark.parametrize(
    ("channel", "said"), [(0, "low"), ("Right", "high"), ("mixed", "low high")]
)
def test_a_channel_is_chosen(call, channel, said):
    assert heard(call.parent, channel=channel)[0] == {"a": said}


def test_mixing_two_speakers_is_never_silent(call):
    with pytest.warns(UserWarning, match='channels of "a" hold different sounds'):
        heard(call)


def test_each_channel_is_scored_against_its_own_reference(call):
    call.with_name("a.left.txt").write_text("low")
    scores = heard(call.parent, channel="each")[1].scores.query("evaluator == 'wer'")
    assert [*scores.status] == ["ok", "n/a"]  # The clip's own reference may be both speakers'.
    call.with_name("a.right.txt").write_text("high")
    found, run = heard(call.parent, channel="each")
    assert found == {"a (left)": "low", "a (right)": "high"}
    assert run.leaderboard()["wer"][0] == 0 and "rest on 1 cluster" in repr(run)


def test_a_column_may_give_each_clips_channel(call):
    rows = [{"id": side, "audio": str(call), "expected": "x", "caller": side} for side in "10"]
    assert heard(rows, channel="caller")[0] == {"1": "high", "0": "low"}
    with pytest.raises(wb.InputError, match=r"a\.wav has no channel 2"):
        heard(rows, channel=2)
    with pytest.raises(wb.InputError, match="Expected a number from 0"):
        heard(rows, channel="agent")


def test_a_nemo_manifests_offsets_are_cut_once(tmp_path):
    record(tmp_path / "n" / "long.wav", np.concatenate([tone(300, 2), tone(700), tone(300)]))
    parts = [(0, 2, "low"), (2, 1, "high"), (3, None, "low")]
    rows = [
        {"audio_filepath": "long.wav", "offset": a, "duration": b, "text": c} for a, b, c in parts
    ]
    manifest = tmp_path / "n" / "test_manifest.json"
    manifest.write_text("\n".join(map(json.dumps, rows)))
    found, run = heard(wb.speech.load_clips(manifest.parent))
    assert [*found.values()] == ["low", "high", "low"] and [*run.outputs["audio_s"]] == [2, 1, 1]
    manifest.write_text(json.dumps(rows[0] | {"offset": 2500}))
    with pytest.raises(wb.InputError, match="offset 2500, but the recording is 4 s long"):
        heard(manifest)


@pytest.mark.parametrize(
    ("name", "kind", "codec"),
    [
        *[("b.aiff", "aiff", "pcm_s16be"), ("b.au", "au", "pcm_mulaw"), ("b.wma", "asf", "wmav2")],
        *[("b.ul", "mulaw", "pcm_mulaw"), ("b.mp4", "mp4", "aac"), ("b.rec", "caf", "pcm_s16le")],
    ],
)
def test_whatever_can_be_decoded_is_scored(tmp_path, name, kind, codec):
    (folder := tmp_path / "calls").mkdir()
    with av.open(str(folder / name), "w", format=kind) as file:
        stream = file.add_stream(codec, rate=RATE, layout="mono", bit_rate=32000)
        frame = av.AudioFrame.from_ndarray(tone(700)[None], "s16", "mono")
        frame.sample_rate = RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    (folder / "b.txt").write_text("high")
    assert heard(folder)[0] == {"b": "high"}


def test_a_file_that_is_not_scored_is_named(tmp_path):
    folder = record(tmp_path / "calls" / "a.wav", tone(300)).parent
    for name in "a.txt", "b.txt", "b.dss", "c.txt", "d.pdf":
        (folder / name).write_text("low")
    with pytest.warns(UserWarning, match=r"2 of the files in calls .* d\.pdf, c\.txt"):
        _, run = heard(folder)
    assert "b.dss can't be read" in run.outputs["error"][1]


def test_a_common_voice_download_gives_its_test_split(tmp_path):
    folder = tmp_path / "corpus" / "cv-corpus-22.0" / "hi"
    for split, hertz in ("train", 300), ("test", 700), ("validated", 300):
        record(folder / "clips" / f"{split}.wav", tone(hertz))
        table = f'client_id\tpath\tsentence\tup_votes\nab\t{split}.wav\t"{WORDS[hertz]}\t2\n'
        (folder / f"{split}.tsv").write_text(table)
    assert heard(folder)[0] == heard(tmp_path / "corpus")[0] == {"test": "high"}


def test_each_vendors_column_is_a_recogniser(tmp_path):
    (table := tmp_path / "vendors.csv").write_text(
        "Reference,Acme,Zed\ncall 007,007,\nyes,yes,yes\n"
    )
    with pytest.raises(wb.InputError, match="There are: Acme, Zed"):
        wb.speech.compare_stt(table, None)
    board = wb.speech.compare_stt(table, ["zed", "acme"]).leaderboard()
    assert board[["agent", "wer"]].values.tolist() == [["Acme", 1 / 3], ["Zed", 2 / 3]]


@pytest.mark.parametrize(
    ("reply", "wer"),
    [({"transcript": "high", "id": 1}, 0), ([{"text": " high"}], 0), ({"words": ["high"]}, None)],
)
def test_a_functions_reply_is_never_scored_as_json(call, reply, wer):
    run = wb.speech.compare_stt(call, lambda audio: reply, channel=1)
    if wer is None:
        assert "holds no transcript" in run.outputs["error"][0]
    else:
        assert run.scores["value"][0] == wer


@pytest.fixture
def segments(tmp_path):
    record(tmp_path / "long.wav", np.concatenate([tone(300), tone(700)]))

    def written(columns, first, second):
        rows = [f"id;audio;text;{columns}", f"a;long.wav;low;{first}", f"b;long.wav;high;{second}"]
        (tmp_path / "parts.csv").write_text("\n".join(rows))
        return tmp_path / "parts.csv"

    return written


@pytest.mark.parametrize(
    "times",
    [
        ("start;end", "0;1", "1;2"),
        ("Start_Time;End_Time", "00:00;00:00.9", "0:00:01.1;0:00:02"),
        ("start_ms;end_ms", "0;1000", "1000;2000"),
        ("offset;duration", "0,1;0,8", "1,1;0,8"),
    ],
)
def test_rows_that_share_a_recording_are_cut_from_it(segments, times):
    assert heard(segments(*times))[0] == {"a": "low", "b": "high"}


def test_a_time_that_is_missing_or_unread_is_never_silent(segments):
    for times in [("offset", "", "1"), ("offset", "soon", "1"), ("start;end", "1;0", "0;1")]:
        with pytest.raises(wb.InputError, match='"a"'):
            heard(segments(*times))
    with pytest.warns(UserWarning, match="each will get the whole of long.wav"):
        heard(segments("from", "0", "1"))


def test_a_clip_that_is_already_cut_keeps_its_start(tmp_path):
    row = {"id": "a", "audio": str(record(tmp_path / "a.wav", tone(300))), "text": "low"}
    assert heard([row | {"start": 75, "end": 76}])[0] == {"a": "low"}


def test_a_channel_is_chosen_before_noise_is_added(call):
    noisy = wb.speech.degrade(call.parent, 40, telephone=False, channel="right")
    assert [*heard(noisy)[0].values()] == ["high", "high"]
    assert [*heard(noisy, channel="right")[0].values()] == ["high", "high"]


@pytest.mark.parametrize(
    "copied",
    [
        lambda call: wb.speech.degrade(call.parent, 40),
        lambda call: wb.speech.load_clips(call.parent, channel="right"),
        lambda call: wb.speech.load_clips([{"audio": str(call), "expected": "a", "offset": 0.5}]),
    ],
)
def test_a_channel_that_a_copy_lacks_is_refused(call, copied):
    with pytest.raises(wb.InputError, match="no other can be chosen"):
        heard(copied(call), channel="left")


def test_a_vendor_has_no_score_for_noise_that_it_never_heard(tmp_path):
    clip = {"audio": str(record(tmp_path / "a.wav", tone(300))), "expected": "low"}
    by_row = wb.speech.degrade([clip | {"vendor": v, "output": "low"} for v in ("A", "B")], 0)
    by_column = wb.speech.degrade([clip | {"A": "low"}], 0)
    for cases, vendors in (by_row, None), (by_column, ["A"]):
        with pytest.raises(wb.InputError, match='"A" are those of the clean clips'):
            wb.speech.compare_stt(cases, vendors)
    assert len(heard(by_row)[0]) == 3
    by_column[1].fields["A"] = "no"
    assert wb.speech.compare_stt(by_column, ["A"]).leaderboard()["wer"].item() == 1 / 3


def test_robustness_is_plotted_by_the_rate_that_ranks(tmp_path):
    clip = {"audio": str(record(tmp_path / "a.wav", tone(300))), "expected": "मेरा नाम"}
    run = wb.speech.compare_stt(wb.speech.degrade([clip], 0), lambda audio: "mera naam")
    assert {y for line in wb.plots.robustness(run).data for y in line.y} == {0}


def test_a_function_may_return_a_vendors_reply_as_text(call):
    run = wb.speech.compare_stt(call.parent, lambda audio: '{"transcript": "high"}', channel=1)
    assert run.outputs["output"].item() == "high"


def test_a_voice_whose_calls_share_a_file_stops_the_run(tmp_path):
    together, path = threading.Barrier(2, timeout=30), tmp_path / "out.wav"

    def voice(text):
        together.wait()
        time.sleep(0.02)  # A file's time is taken from a coarser clock.
        record(tmp_path / f"{text}.wav", tone(300)).replace(path)
        return str(path)

    with pytest.raises(wb.WorkbenchError, match=r"Two cases wrote .*out\.wav at the same time"):
        wb.speech.compare_tts(["low", "high"], voice, recogniser=listener)


def test_noise_keeps_a_tables_own_condition(tmp_path):
    clip = {"audio": str(record(tmp_path / "a.wav", tone(300))), "Condition": "street", "snr_db": 3}
    clean, noisy = wb.speech.degrade([clip], 10, telephone=False)
    own = {"clip": "a.wav", "recorded_condition": "street", "recorded_snr_db": 3}
    assert clean.fields == own | {"condition": "clean"}
    assert noisy.fields == own | {"condition": "noise 10 dB", "snr_db": 10}


@pytest.mark.parametrize("check", [wb.speech.terms, wb.speech.cer, wb.speech.sounds_alike])
def test_a_check_of_text_does_not_score_a_voices_silence(check):
    texts = [{"text": "Call 1912", "expected": "Call 1912", "terms": "1912"}]
    with pytest.raises(wb.InputError, match="a voice gives only audio"):
        wb.speech.compare_tts(texts, lambda text: (tone(300), RATE), [check()], recogniser=None)
