"""A gate on transcripts can forgive the script, and says when that is all that failed it."""

import pytest

import workbench as wb
from workbench.cli import main

MIXED = """id,language,vendor,expected,output
1,hi,native,mera recharge fail ho gaya,मेरा रिचार्ज फेल हो गया
1,hi,wrong,mera recharge fail ho gaya,mera research file ho gaya
2,hi,native,mera card block karo,मेरा कार्ड ब्लॉक करो
2,hi,wrong,mera card block karo,mera cart block karo
"""


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "mixed.csv").write_text(MIXED, "utf-8")
    return str(path)


@pytest.mark.parametrize(("rate", "loose", "tight"), [("wer", 0.4, 0.3), ("cer", 0.2, 0.01)])
def test_a_rate_across_scripts_is_gated_by_name(table, rate, loose, tight):
    name = f"{rate}_across_scripts"
    assert main(["run", table, "-e", name, "--max-mean", f"{name}={loose}"]) == 0
    assert main(["run", table, "-e", name, "--max-mean", f"{name}={tight}"]) == 1
    assert main(["run", table, "-e", rate, "-e", name, "--max-mean", f"{name}={loose}"]) == 0


@pytest.mark.parametrize("rate", ["wer", "cer"])
def test_a_plain_rate_that_fails_by_script_says_so(table, rate, capsys):
    assert main(["run", table, "-e", rate, "--max-mean", f"{rate}=0.4"]) == 1
    said = " ".join(capsys.readouterr().out.split())
    assert f'gate on "{rate}_across_scripts", which is 0' in said


def test_the_script_is_not_blamed_for_real_errors(table):
    run = wb.speech.compare_stt(table, None)
    native, wrong = (run[name].gates(max_mean={"wer": 0.3}) for name in ("native", "wrong"))
    assert not native.passed and "another script" in str(native)
    assert not wrong.passed and "another script" not in str(wrong)


def test_a_baseline_that_has_only_the_plain_rate_still_holds(table):
    wb.evaluate(table, None, [wb.speech.wer()], name="before")
    assert main(["run", table, "-e", "wer", "--baseline", "before"]) == 0


def test_a_limit_on_a_rate_that_is_not_scored_names_the_option(table, capsys):
    assert main(["run", table, "--max-mean", "wer=0.4"]) == 2
    assert "Add -e wer." in capsys.readouterr().err


@pytest.fixture
def perfect():
    clips = [{"id": n, "expected": "Hassan", "output": "Hassan"} for n in range(8)]
    return lambda clips=clips: wb.speech.compare_stt(clips, None, [wb.speech.terms(["Hassan"])])


@pytest.mark.parametrize("limit", [{"max_mean": {"wer": 10}}, {"min_mean": {"terms": 95}}])
def test_a_limit_that_is_typed_as_a_percentage_is_refused(perfect, limit):
    with pytest.raises(wb.InputError, match="a share from 0 to 1"):
        perfect().gates(**limit)


def test_one_limit_holds_for_the_figures_that_run_its_way(perfect):
    run = perfect()
    assert run.gates(max_mean=0.13, min_mean=0.9).passed
    assert not run.gates(max_mean={"terms": 0.13}).passed
    worse = perfect([{"id": n, "expected": "Hassan", "output": "Mysuru"} for n in range(8)])
    assert "terms fell from 1" in str(worse.gates(max_mean=1, baseline=run))


def test_punctuation_alone_fails_only_a_limit_that_names_a_raw_rate():
    said = [f"please block card number {n} today" for n in range(20)]
    rows = [{"id": n, "expected": x, "old": x, "new": f"{x.title()}."} for n, x in enumerate(said)]
    old, new = (wb.speech.compare_stt(rows, {"stt": column}) for column in ("old", "new"))
    assert new.gates(baseline=old).passed and new.gates(max_mean=0.1).passed
    assert not new.gates(baseline=old, max_drop={"raw_wer": 0.1}).passed
    assert not new.gates(max_mean={"raw_wer": 0.1}).passed
    raw = [wb.speech.wer(raw=True), wb.speech.terms(["card"])]
    old, new = (each.rescore(raw) for each in (old, new))
    assert not new.gates(baseline=old).passed and not new.gates(max_mean=0.1).passed


def test_a_recogniser_with_no_errors_has_an_interval(perfect):
    row = perfect().summary().iloc[0]
    assert (row["mean"], row["low"], row["high"]) == pytest.approx((0, 0, 0.324), abs=1e-3)
