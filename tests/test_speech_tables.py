"""Transcripts that vendors made: their tables, their intervals and their leaderboard."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mock_speech import encoded, tone

import workbench as wb
from workbench.stats.intervals import error_rate_means

SAID = ["I live in Hassan", "send it to my sister today", "yes"]
HEARD = {"good": ["I live in Hassan", "send it to my mister today", "yes"], "bad": ["I", "it", ""]}


def long_table(vendor="vendor", **columns):
    return pd.DataFrame(
        {vendor: name, "reference": SAID[at], "hypothesis": text}
        | {column: cell(name, at) for column, cell in columns.items()}
        for name, texts in HEARD.items()
        for at, text in enumerate(texts)
    )


def wers(table, recognisers=None):
    board = wb.speech.compare_stt(table, recognisers).leaderboard()
    return dict(zip(board["agent"], board["wer"].round(6) * 11, strict=True))


@pytest.mark.parametrize(
    ("vendor", "columns"),
    [
        ("vendor", {}),
        ("Provider", {"id": lambda name, at: at}),
        ("stt_model", {"id": lambda name, at: f"{name}{at}", "clip_id": lambda name, at: at}),
    ],
)
def test_each_vendor_of_a_long_table_is_a_recogniser(tmp_path, vendor, columns):
    table = long_table(vendor, **columns).sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "t.csv", index=False)
    source = tmp_path / "t.csv" if columns else table
    assert wers(source) == pytest.approx({"good": 1, "bad": 9}, abs=1e-4)


def test_vendors_may_be_chosen_and_keep_their_own_cells(tmp_path):
    table = long_table(confidence=lambda name, at: len(name), topic=lambda name, at: at)
    wb.save_cases(clips := wb.speech.load_clips(table), tmp_path / "clips.csv")
    assert clips[0].fields.items() >= {"good_confidence": 4, "bad_confidence": 3}.items()
    assert [clip.fields["topic"] for clip in clips] == [0, 1, 2]
    assert wers(tmp_path / "clips.csv", ["bad"]) == pytest.approx({"bad": 9}, abs=1e-4)


def test_a_vendors_two_models_are_two_recognisers():
    table = pd.concat([long_table().assign(model=model) for model in ("v1", "v2")])
    clips = wb.speech.load_clips(table)
    assert [*clips[0].fields["by_vendor"]] == ["good v1", "bad v1", "good v2", "bad v2"]


def test_a_clip_that_a_vendor_lacks_counts_against_it():
    run = wb.speech.compare_stt(long_table().drop(index=0), None)
    assert run.leaderboard().set_index("agent")["agent_errors"].to_dict() == {"good": 1, "bad": 0}
    assert 'no row of "good"' in str(run)


def test_a_long_table_that_cannot_be_split_says_why():
    table = long_table(id=lambda name, at: at)
    table.loc[0, "reference"] = "I live in Mysuru"
    with pytest.raises(wb.InputError, match="references differ"):
        wb.speech.load_clips(table)
    with pytest.raises(wb.InputError, match=r'a row for each "made_by".*"vendor"'):
        wb.speech.load_clips(long_table("made_by"))
    with pytest.warns(UserWarning, match='"vendor" have few clips in common'):
        assert len(wb.speech.load_clips(long_table().iloc[[0, 1, 5]])) == 3


def test_vendors_are_found_however_the_table_comes():
    each = pytest.approx({"good": 1, "bad": 9}, abs=1e-4)
    ours = long_table().rename(columns={"reference": "expected", "hypothesis": "output"})
    assert wers(wb.load_cases(ours)) == each
    assert wers(ours.rename(columns={"output": "asr_text"}), "asr_text") == each
    assert wers(long_table("made_by", clip_id=lambda name, at: at)) == each
    assert wers(long_table(speaker=lambda name, at: f"{name}_0")) == each
    assert wers(long_table(recording=lambda name, at: "r").iloc[[0, 1, 2, 5, 4, 3]]) == each
    assert wers(ours.assign(vendor=["Good", "good ", "good", "bad", "bad", "BAD"])) == each


def test_clips_with_one_reference_are_paired_by_what_tells_them_apart():
    table = {"vendor": [*"aabb"], "call": [1, 2, 2, 1], "expected": "yes", "output": [*"wxyz"]}
    clips = wb.speech.load_clips(pd.DataFrame(table))
    assert [c.fields["by_vendor"] for c in clips] == [{"a": "w", "b": "z"}, {"a": "x", "b": "y"}]


def test_the_speakers_of_a_recording_are_no_vendors():
    table = {"recording": [1, 1, 2, 2], "agent": ["Ravi", "Asha"] * 2, "expected": [*"wxyz"]}
    assert len(wb.speech.load_clips(pd.DataFrame(table).assign(output="w"))) == 4


def test_a_vendors_latency_is_the_tables_or_unknown():
    table = long_table(latency_s=lambda name, at: len(name))
    assert wb.speech.compare_stt(table, None).leaderboard()["latency_p50"].tolist() == [4, 3]
    wide = [{"expected": "yes", "a": "yes", "b": "no", "b_latency_s": 2}]
    latency = wb.speech.compare_stt(wide, ["a", "b"]).leaderboard()["latency_p50"]
    assert latency.fillna(-1).tolist() == [-1, 2]


def test_each_voice_of_a_table_of_recordings_is_an_agent(tmp_path):
    rows, heard = [], {}
    for voice, texts in HEARD.items():
        for at, text in enumerate(texts[:2]):
            path = tmp_path / f"{voice}{at}.wav"
            path.write_bytes(encoded(tone(0.2 * (len(rows) + 1))))
            heard[path.stat().st_size] = text
            rows.append({"voice": voice, "text": SAID[at], "audio_file": f"{voice}{at}.wav"})
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=False)

    def hear(audio):
        return heard[Path(audio).stat().st_size]

    board = wb.speech.compare_tts(tmp_path / "t.csv", None, recogniser=hear).leaderboard()
    assert board["agent"].tolist() == ["good", "bad"]
    assert board["round_trip_wer"].tolist() == pytest.approx([0.1, 0.8])


def test_a_few_clips_give_bounds_that_an_error_rate_can_reach():
    run = wb.speech.compare_stt(long_table().drop(index=[2, 5]), None)
    good = run.leaderboard().iloc[0]
    assert good["wer_low"] <= good["wer"] == 0.1
    assert 0.5 < good["wer_high"] < 0.8
    assert run.summary()["high"].max() <= 1
    change = wb.compare(run["bad"], run["good"]).table
    assert change["low"].min() >= -1
    assert change["high"].max() <= 1


def test_a_recogniser_that_loops_has_a_bound_above_one():
    clips = [{"expected": "yes", "output": "yes " * 9}, {"expected": "no", "output": "no"}]
    wer = wb.speech.compare_stt(clips, None).summary().iloc[0]
    assert wer["mean"] == 4 < wer["high"] <= 8


@pytest.mark.parametrize("clips", [2, 3, 5, 30])
@pytest.mark.parametrize(("wrong", "right"), [(0.5, 4.5), (1, 1), (9, 1), (0.02, 0.2)])
def test_an_error_rates_interval_holds_the_truth(clips, wrong, right):
    random = np.random.default_rng(0)
    words = random.integers(2, 30, 2000 * clips)
    rates = random.binomial(words, random.beta(wrong, right, len(words))) / words
    _, low, high = error_rate_means(*np.indices((2000, clips)).reshape(2, -1), rates, words, 2000)
    truth, given = wrong / (wrong + right), ~np.isnan(low)
    assert ((low <= truth) & (truth <= high))[given].mean() > 0.92
    assert high[given].max() <= 1


@pytest.mark.parametrize("clips", [12, 30, 100])
def test_it_holds_where_a_few_clips_are_all_wrong(clips):
    random = np.random.default_rng(0)
    words = random.integers(4, 16, 2000 * clips)
    rates = np.where(random.random(len(words)) < 0.08, 1, random.binomial(words, 0.1) / words)
    _, low, high = error_rate_means(*np.indices((2000, clips)).reshape(2, -1), rates, words, 2000)
    assert ((low <= 0.172) & (high >= 0.172)).mean() > 0.95


def test_a_collapse_of_key_terms_is_clear_and_within_what_a_share_can_do():
    terms = [1, 1, 1, 1, 1, 1, 3, 1, 1]
    rows = [
        {"id": n, "expected": said, "terms": said.split(), "old": said}
        | {"new": said if n > 6 else said[3:] if size > 1 else "no"}
        for n, size in enumerate(terms)
        for said in [" ".join(["ab", "cd", "ef"][:size])]
    ]
    old, new = (wb.speech.compare_stt(rows, {"a": x}, [wb.speech.terms()]) for x in ("old", "new"))
    row = wb.compare(old, new, evaluators="terms").table.iloc[0]
    assert row["verdict"] == "worse" and -1 <= row["low"] < row["diff"] < row["high"] < 0


def test_the_leaderboard_shows_what_decides_and_holds_the_rest():
    board = wb.speech.compare_stt(long_table(), None).leaderboard()
    assert repr(board).split("\n")[0].split()[:5] == ["agent", "wer", "wer_low", "wer_high", "cer"]
    for shown in repr(board), board._repr_html_():
        assert "raw_wer" not in shown
        assert "cer_low" not in shown
        assert f"of {board.shape[1]} columns" in shown
    assert {"raw_wer", "raw_cer_high", "cer_low", "latency_p50", "cost"} <= {*board}
    assert "raw_wer" in board.T._repr_html_()
    board["mine"] = 1
    assert "mine" in repr(board)
