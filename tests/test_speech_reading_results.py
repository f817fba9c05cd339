"""What the pages, plots and comparisons of recognisers say."""

import pytest

import workbench as wb


def test_a_page_shows_each_condition(tmp_path):
    rows = [
        {
            "id": n,
            "condition": condition,
            "reference": "pay now",
            "output": heard,
            "Key Terms": "pay",
        }
        for n in range(3)
        for condition, heard in (("quiet", "pay now"), ("street", "may now"))
    ]
    run = wb.speech.compare_stt(rows, None, [wb.speech.terms()])
    assert "wer, with 95% interval" in wb.save_page(run, tmp_path / "a.html").read_text("utf-8")


def test_spellings_of_a_language_are_one_group_and_a_page_shows_each(tmp_path):
    spellings = ["Hindi", "hi", "hi-IN", "Hindi", "en", "English", "hi-en", "en-IN"]
    rows = [{"reference": "pay", "output": "pay", "language": each} for each in spellings]
    run = wb.speech.compare_stt(rows, None)
    counts = run.summary(by="language").query("evaluator == 'wer'").set_index("language")["n"]
    assert counts.to_dict() == {"Hindi": 4, "en": 2, "hi-en": 1, "en-IN": 1}
    page = wb.save_page(run, tmp_path / "a.html").read_text("utf-8")
    assert '"ticktext":["Hindi","en","en-IN","hi-en"]' in page


def test_rates_that_repeat_another_do_not_hide_a_change():
    said = "please block my card now"
    rows = [
        {"id": n, "reference": said, "old": said, "new": said[: -4 * (n < 7) or None]}
        for n in range(30)
    ]
    old, new = (wb.speech.compare_stt(rows, {"stt": column}) for column in ("old", "new"))
    assert wb.compare(old, new).table["verdict"].tolist() == ["worse"] * 5
    assert not new.gates(baseline=old).passed


def test_an_interval_that_leaves_the_plot_is_marked():
    rows = [
        {"id": n, "condition": condition, "reference": "pay", "output": "pay" + " x" * extra}
        for n, loops in enumerate([0, 0, 0, 30])
        for condition, extra in (("clean", 0), ("noisy", loops))
    ]
    run = wb.speech.compare_stt(rows, None)
    high = run.summary(by="condition").query("evaluator == 'wer'")["high"].max()
    assert [each.text for each in wb.plots.robustness(run).layout.annotations] == [f"▲ {high:.2g}"]


@pytest.mark.parametrize(("clips", "said"), [(3, "do not show that it is"), (40, "is clearly")])
def test_a_page_says_who_leads(tmp_path, clips, said):
    rows = [
        {
            "id": n,
            "expected": f"नाम बताइए {n}",
            "roman": f"naam bataiye {n}",
            "poor": f"काम बताइए {n}",
        }
        for n in range(clips)
    ]
    run = wb.speech.compare_stt(rows, ["poor", "roman"])
    page = wb.save_page(run, tmp_path / "page.html").read_text()
    assert "roman ranks first by wer_across_scripts" in page
    assert f"{said} better than the next, poor." in page
    assert "ranks the agents" in repr(wb.compare(run["poor"], run["roman"]))


def test_a_raw_rate_is_said_to_go_the_way_that_it_went():
    rows = [{"id": n, "reference": "pay now", "old": "play", "new": "pay now"} for n in range(12)]
    old, new = (wb.speech.compare_stt(rows, {"stt": column}) for column in ("old", "new"))
    assert "raw_wer: lower, from 1 to 0" in repr(wb.compare(old, new))
    assert "raw_wer: higher, from 0 to 1" in repr(wb.compare(new, old))
    assert "12 down, 0 up" in wb.compare(old, new)._repr_html_().replace("\xa0", " ")
