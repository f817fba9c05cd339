"""Every panel shows the kernel's present state, and says what to do once the kernel is gone."""

import pytest
from browser import run_cell
from judged_runs import judged, label
from playwright.sync_api import expect

import workbench as wb

RESTART = "jupyterapp.shell.currentWidget.sessionContext.restartKernel()"


@pytest.fixture
def run(server, model):
    run, _ = judged(server, model)
    label(run, range(60))
    return run


def reload(page):
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    page.reload()


def test_filters_outlive_a_reload(notebook):
    cases = [{"input": word, "expected": "a"} for word in "abc"]
    for name, agent in {"old": lambda input: input, "new": lambda input: "ba"[input > "a"]}.items():
        wb.evaluate(cases, agent, [wb.checks.equals()], name=name, progress=False)
    page = notebook(
        "rows = wb.widgets.results('old'); rows",
        "flips = wb.widgets.results(wb.compare('old', 'new')); flips",
    )
    places = page.locator(".wb-place")
    page.get_by_role("button", name="Failed 2").click()
    page.get_by_role("button", name="Worse 1").click()
    expect(places).to_have_text(["1 of 2", "1 of 1"])
    reload(page)
    expect(places).to_have_text(["1 of 2", "1 of 1"])
    expect(page.get_by_role("button", name="Failed 2")).to_have_attribute("aria-pressed", "true")
    assert run_cell(page, "print(len(rows.outputs), len(flips.changed))") == "2 1\n"


def test_a_review_follows_code_and_keeps_an_open_form(notebook, tmp_path):
    cases = [{"id": name, "input": f"Case {name}"} for name in "abc"]
    page = notebook(f"panel = wb.widgets.review_cases({cases}, '{tmp_path}/kept.jsonl'); panel")
    totals = page.locator(".wb-totals")
    expect(totals).to_contain_text("3 to review")
    run_cell(page, "panel.review.reject('a')")
    expect(totals).to_contain_text("1 rejected")
    expect(page.get_by_role("button", name="Reject")).to_have_attribute("aria-pressed", "true")

    page.get_by_role("button", name="Edit", exact=True).click()
    typed = page.locator(".wb-panel textarea").first
    typed.fill("Half a thought")
    run_cell(page, "panel.review.accept('b')")
    expect(typed).to_have_value("Half a thought")
    page.get_by_role("button", name="Cancel").click()
    expect(totals).to_contain_text("1 accepted · 1 rejected")


def test_labels_from_code_reach_the_label_and_agreement_panels(notebook, run):
    page = notebook(
        "wb.widgets.agreement('first')", "panel = wb.widgets.label('first', 'meena'); panel"
    )
    expect(page.locator(".wb-tally")).to_have_text("0 of 60 done")
    first = page.locator(".wb-item").get_attribute("data-item")
    run_cell(page, "for _ in range(20): panel.session.label(True)")
    expect(page.locator(".wb-tally")).to_have_text("20 of 60 done")
    expect(page.locator(".wb-item")).not_to_have_attribute("data-item", first)
    expect(page.get_by_label("Rater against rater")).to_contain_text("meena")
    reload(page)
    expect(page.get_by_label("Rater against rater")).to_contain_text("meena")


def test_a_panel_asks_for_a_click_before_its_keys_work(notebook, run):
    page = notebook("wb.widgets.label('first', 'meena')")
    hint = page.get_by_text("Click in the panel to use its keys")
    expect(hint).to_be_visible()
    page.locator(".wb-item").click()
    expect(hint).to_be_hidden()
    page.keyboard.press("f")
    expect(page.get_by_role("button", name="Fail")).to_have_attribute("aria-pressed", "true")


def test_after_a_restart_every_panel_says_how_to_go_on(notebook, run, server):
    judge = f"wb.load_judge('even', model=wb.model('mock', base_url={server.url!r}))"
    panels = ["label('first', 'b')", "notes('first', 'b')", f"judge_lab({judge}, 'first')"]
    panels += ["agreement('first')", "results('first')", "results(wb.compare('first', 'first'))"]
    page = notebook(*(f"wb.widgets.{each}" for each in panels))
    frames = page.locator(".wb-frame")
    expect(frames).to_have_count(len(panels))
    page.evaluate(RESTART)
    for frame in frames.all():
        expect(frame.get_by_role("alert")).to_contain_text("has stopped or was restarted")
        expect(frame.get_by_role("alert")).to_contain_text(f'wb.load_run("{run.id}")')
    page.get_by_role("button", name="Align").click()
    expect(page.get_by_text("Cannot send")).to_have_count(0)
