"""People can hear what they read and label."""

import pytest
from playwright.sync_api import expect

import workbench as wb

pytest.importorskip("av")
from mock_speech import clip_folder, tone

CLEAR = wb.Question("clear", "The voice is clear.")


def plays(page):
    page.wait_for_function("() => Math.round(document.querySelector('audio')?.duration) === 1")


@pytest.fixture
def heard(tmp_path):
    clips = clip_folder(tmp_path / "clips", {"a": "The bank is closed"})
    return wb.speech.compare_stt(clips, lambda audio: "the tank is closed", name="heard")


@pytest.fixture
def spoken():
    return wb.speech.compare_tts(
        ["Hello"], lambda text: (tone(), 16000), [CLEAR], recogniser=None, name="spoken"
    )


def test_a_saved_page_has_a_player_and_a_word_diff(heard, open_page, tmp_path):
    page = open_page(wb.save_page(heard, tmp_path / "run.html"))
    plays(page)
    expect(page.locator(".wb-diff del")).to_have_text("bank")
    expect(page.locator(".wb-diff ins")).to_have_text("tank")


def test_the_panels_play_recordings(heard, spoken, notebook):
    plays(notebook('wb.widgets.results(wb.load_run("heard"))'))
    plays(notebook('wb.widgets.label(wb.load_run("spoken"), rater="asha")'))


def test_a_rater_listens_and_labels_by_link(spoken, open_page):
    links = wb.task(spoken, None, ["asha"]).serve(port=0)
    try:
        plays(page := open_page(links["asha"]))
        page.keyboard.press("l")
        page.wait_for_function("() => document.querySelector('audio').currentTime > 0")
        page.keyboard.press("p")
        page.keyboard.press("Enter")
        expect(page.locator(".wb-ending")).to_contain_text("Every answer is saved")
    finally:
        links.stop()
    assert wb.labels(spoken)[["evaluator", "label"]].values.tolist() == [["clear", True]]


def test_a_packet_holds_its_clips(heard, open_page, tmp_path):
    right = wb.Question("right", "The transcript is right.")
    page = open_page(wb.task(heard, [right], ["asha"]).packets(tmp_path)["asha"], phone=True)
    plays(page)
    assert not any(url.startswith("http") for url in page.requested)
