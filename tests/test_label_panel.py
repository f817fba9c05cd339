"""The labelling view: in JupyterLab, and as a link and a packet on a phone."""

import json
import re

import pytest
from browser import run_cell
from labelled_runs import CLEAR, JUDGES_REASON, POLITE, history, recorded, sample
from langchain_core.language_models import FakeListChatModel
from playwright.sync_api import expect

import workbench as wb

MARKUP = "<img src=x onerror='window.ran=1'><script>window.ran=1</script> **नमस्ते**"
PANEL = 'wb.widgets.label("first", rater="asha")'


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tap(page, *names):
    for name in names:
        page.get_by_role("button", name=name).first.tap()


def expect_tally(page, tally, status):
    expect(page.locator(".wb-tally").last).to_have_text(tally)
    expect(page.locator(".wb-status").last).to_have_text(status)


def hand_back(page, folder, button="Hand back"):
    with page.expect_download() as download:
        tap(page, button)
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def test_the_panel_works_from_the_keyboard_and_is_blind(notebook):
    model = FakeListChatModel(responses=[json.dumps({"reason": JUDGES_REASON, "verdict": "pass"})])
    run = recorded(3, [wb.Judge("polite", "The reply is polite.", model=model), CLEAR])
    assert JUDGES_REASON in set(run.scores["reason"])
    page = notebook(dark=True)
    frames = []
    page.expose_function("heard", frames.append)
    page.evaluate("""() => jupyterapp.shell.currentWidget.sessionContext.session.kernel.anyMessage
        .connect((_, { msg }) => heard(JSON.stringify(msg.content)))""")
    run_cell(page, PANEL)
    expect(page.locator(".wb-rubric").first).to_have_text("The reply is polite.")
    page.locator(".wb-labelling").focus()

    press(page, "f", "Enter")
    expect(page.locator(".wb-missing")).to_contain_text("How clear is it?")
    press(page, "2", "r")
    page.keyboard.type("dd is too short")
    press(page, "Enter")
    expect_tally(page, "1 of 3 done", "✓ Saved")
    assert [(each.label, each.reason) for each in history(run)] == [
        (False, ""),
        (2, "dd is too short"),
    ]

    press(page, "u")
    expect(page.get_by_label("Reason for clear")).to_have_value("dd is too short")
    press(page, "p", "Enter", "s", "p", "3", "Enter")
    expect(page.locator(".wb-ending")).to_contain_text("You skipped 1 item.")
    expect_tally(page, "2 of 3 done", "✓ Saved")
    assert sorted(map(str, sample(run).values())) == ["2", "3", "True", "True"]
    assert "उत्तर" in "".join(frames) and JUDGES_REASON not in "".join(frames)


def test_going_back_keeps_the_answers_on_the_way_and_a_held_key_acts_once(open_page, tmp_path):
    page = open_page(wb.task(recorded(4), None, ["asha"]).packets(tmp_path)["asha"])
    press(page, "p", "Enter", "f", "r", "x", "Enter")
    for _ in range(2):
        page.keyboard.down("u")
    page.keyboard.up("u")
    expect(page.locator(".wb-tally")).to_have_text("1 of 4 done")
    press(page, "u", "Enter")
    expect(page.get_by_label("Reason for polite")).to_have_value("x")
    expect(page.get_by_role("button", name="Fail")).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize("evaluated_again", [False, True])
def test_a_label_outlives_a_dead_kernel(notebook, workspace, evaluated_again):
    run = recorded(3)
    page = notebook(PANEL)
    expect_tally(page, "0 of 3 done", "")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.locator(".wb-labelling").focus()
    press(page, "f", "Enter")
    expect_tally(page, "1 of 3 done", "1 not saved")
    expect(page.locator(".wb-messages")).to_contain_text("The notebook is busy or has stopped.")
    assert history(run) == []

    setup = f"import os, workbench as wb; os.environ['WORKBENCH_DIR'] = {str(workspace)!r}"
    if evaluated_again:
        recorded(4)
    run_cell(page, f"{setup}\n{PANEL}")
    page.wait_for_function("() => !Object.keys(localStorage).join().includes('workbench:')")
    expect(page.locator(".wb-tally").last).to_contain_text("of 4" if evaluated_again else "1 of 3")
    assert [*sample(run).values()] == [False]
    assert [label.label for label in history(run)] == [False]


def test_markup_stays_text_and_a_render_hook_runs_no_script(notebook):
    wb.evaluate([{"input": MARKUP, "output": MARKUP}], None, [POLITE], name="first")
    page = notebook(
        PANEL,
        "from IPython.display import HTML\n"
        + PANEL.replace('"asha"', '"b", render=lambda it: HTML(f"<h4>Mine</h4>{it.output.text}")'),
        PANEL.replace('"asha"', '"c", render=lambda item: "Said: " + item.output.text'),
        PANEL.replace('"asha"', '"d", render=lambda item: item.absent'),
    )
    plain, html, words, broken = (page.locator(".wb-item").nth(n) for n in range(4))
    expect(broken).to_contain_text("render raised AttributeError")
    expect(plain.locator(".wb-output")).to_contain_text(MARKUP)
    expect(words).to_have_text(f"Said: {MARKUP}")
    expect(html.frame_locator("iframe").locator("h4")).to_be_visible()
    assert not any(frame.evaluate("window.ran") for frame in page.frames)


def test_a_link_on_a_phone_loses_nothing(open_page, tmp_path):
    run = recorded(5)
    task = wb.task(run, None, ["asha"])
    links = task.serve(port=0)
    page = open_page(link := links["asha"], phone=True)
    tap(page, "Pass", "Save and next")
    expect_tally(page, "1 of 5 done", "✓ Saved")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert all(each.bounding_box()["height"] >= 44 for each in page.get_by_role("button").all())

    # The server stores a label, but its reply never arrives.
    page.route(re.compile("sync$"), lambda route: (route.fetch(), route.abort()))
    tap(page, "Fail", "Save and next")
    expect_tally(page, "2 of 5 done", "1 not saved")
    page.unroute_all(behavior="wait")
    expect_tally(page, "2 of 5 done", "✓ Saved")
    assert len(history(run)) == 2

    # The server goes away, and the tab is closed.
    links.stop()
    tap(page, "Fail", "Save and next", "Pass", "Save and next")
    expect_tally(page, "4 of 5 done", "2 not saved")
    spare = hand_back(page, tmp_path, "Save them as a file")
    context = page.context
    page.close()
    links = task.serve(port=int(links.server.url.rpartition(":")[2]))
    page = context.new_page()
    page.goto(link)
    expect_tally(page, "4 of 5 done", "✓ Saved")
    wb.add_labels(spare)
    assert [label.label for label in history(run)] == [True, False, False, True]

    task.revoke("asha")
    tap(page, "Pass", "Save and next")
    expect(page.locator(".wb-ending")).to_contain_text("This link does not work any more.")
    page.goto(links["asha"])
    expect(page.locator(".wb-ending")).to_contain_text("All done")
    links.stop()
    assert len(sample(run)) == 5


def test_a_packet_works_offline_keeps_progress_and_hands_back(open_page, tmp_path):
    cases = [{"input": f"{n}", "output": MARKUP} for n in range(3)]
    run = wb.evaluate(cases, None, [CLEAR])
    path = wb.task(run, None, ["मीना"]).packets(tmp_path)["मीना"]
    page = open_page(path, phone=True)
    page.context.set_offline(True)
    expect(page.locator(".wb-output")).to_contain_text(MARKUP)
    page.clock.set_system_time("2090-01-01")
    page.get_by_label("Reason for clear").fill("साफ़ है")
    tap(page, "plain", "Save and next", "Skip", "muddled", "Save and next")
    early = hand_back(page, tmp_path).rename(tmp_path / "early.json")

    page.clock.set_system_time("2001-01-01")
    page.reload()
    expect_tally(page, "2 of 3 done", "✓ Kept on this device")
    tap(page, "Undo", "passable", "Save and next", "Show the skipped", "plain", "Save and next")
    late = hand_back(page, tmp_path, "Hand back my answers")
    expect(page.locator(".wb-messages")).to_contain_text("in your Downloads")
    assert set(page.requested) == {path.as_uri()} and not page.evaluate("window.ran")

    for file in (late, early, late):
        wb.add_labels(file)
    assert [label.label for label in history(run)] == [3, 1, None, 2, 3]
    assert history(run)[0].reason == "साफ़ है"
    assert sorted(sample(run).values()) == [2, 3, 3]


def test_a_packet_says_so_if_the_browser_keeps_nothing(open_page, tmp_path):
    run = recorded(2)
    page = open_page(wb.task(run, None, ["asha"]).packets(tmp_path)["asha"], phone=True)
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.reload()
    expect(page.locator(".wb-messages")).to_contain_text("can't keep your progress")
    tap(page, "Fail", "Save and next")
    wb.add_labels(hand_back(page, tmp_path))
    assert [*sample(run).values()] == [False]
