"""People can see the slides and images that they read and label."""

import pytest
from decks import LONG, bullets, needs_office
from PIL import Image
from playwright.sync_api import expect

import workbench as wb

pytestmark = needs_office


def shows(page, count=2):
    drawn = "[...document.querySelectorAll('.wb-gallery img')].filter((i) => i.naturalWidth)"
    page.wait_for_function(f"() => {drawn}.length === {count}")


@pytest.fixture
def run():
    deck = bullets(("Saving rain", LONG), ("Tanks", "Keep a lid on"), image=True)
    tidy = wb.Question("tidy", "Nothing is out of place on {{output_slides}}.")
    return wb.evaluate([{"input": "Rain"}], lambda input: deck, [tidy], name="decks")


def test_a_saved_page_shows_slides_and_enlarges_one(run, open_page, tmp_path):
    shows(page := open_page(wb.save_page(run, tmp_path / "run.html")))
    slide = page.get_by_alt_text("Slide 2")
    small = slide.bounding_box()["width"]
    slide.click()
    assert slide.bounding_box()["width"] > 1.5 * small


def test_a_saved_page_shows_an_image(open_page, tmp_path):
    run = wb.evaluate([{"input": "Red"}], lambda input: Image.new("RGB", (90, 60), input))
    shows(open_page(wb.save_page(run, tmp_path / "run.html")), 1)


def test_the_panels_show_slides(run, notebook):
    shows(notebook('wb.widgets.results(wb.load_run("decks"))'))
    shows(notebook('wb.widgets.label(wb.load_run("decks"), rater="asha")'))


def test_a_rater_labels_a_deck_by_link_or_packet(run, open_page, tmp_path):
    task = wb.task(run, None, ["asha"])
    shows(page := open_page(task.packets(tmp_path)["asha"], phone=True))
    (slide := page.get_by_alt_text("Slide 1")).tap()
    assert slide.bounding_box()["width"] > 2 * page.viewport_size["width"]
    assert not any(url.startswith("http") for url in page.requested)
    links = task.serve(port=0)
    try:
        shows(page := open_page(links["asha"]))
        expect(page.locator("body")).to_contain_text("out of place on the slides")
        page.get_by_alt_text("Slide 1").click()
        page.keyboard.press("p")
        page.keyboard.press("Enter")
        expect(page.locator(".wb-ending")).to_contain_text("Every answer is saved")
    finally:
        links.stop()
    assert wb.labels(run)["label"].tolist() == [True]
