"""The agent lab's panel, in JupyterLab."""

import re
import threading
from pathlib import Path

import pytest
from browser import run_cell
from known_digits import numbers_in, reply
from playwright.sync_api import expect


@pytest.fixture
def opened(notebook, server):
    server.script = reply

    def page(count=80, **options):
        return notebook(
            f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
            "from known_digits import RIGHT, cases\n"
            f"agent = wb.chat_agent(wb.model('mock', base_url={server.url!r}), 'Know 5')\n"
            f"panel = wb.widgets.agent_lab(cases({count}), agent, RIGHT, **{options})\npanel"
        )

    return page


def test_the_whole_loop(opened):
    page = opened(progress=False)
    panel = page.locator(".wb-panel")
    editor, said = panel.get_by_label("The agent's prompt"), panel.locator(".wb-conclusion")
    panel.get_by_role("button", name="Run").click()
    expect(said).to_have_text("v1 is the version to beat.")
    expect(panel.locator(".wb-reading")).to_contain_text("<b>?</b>")

    editor.fill("Know 9")
    editor.press("Control+Enter")
    expect(said).to_contain_text("v2 is better than v1 on the sealed half")
    expect(panel.locator(".wb-changes ins")).to_have_text("9")
    expect(panel.get_by_role("button", name="Mended")).to_have_attribute("aria-pressed", "true")
    expect(panel.locator(".wb-reading")).to_contain_text("Better: equals")
    assert {n % 10 for n in numbers_in(panel.inner_text())} <= {5, 6, 7, 8}
    assert run_cell(page, "print(panel.agent.system)") == "Know 9\n"

    run_cell(page, "panel.lab.run('Know 1');")
    expect(said).to_have_text("v3 is worse than v2 on the tuning half: equals.")
    expect(editor).to_have_value("Know 1")
    expect(panel.get_by_role("button", name="Broke")).to_have_attribute("aria-pressed", "true")
    expect(panel.locator("[data-half=sealed]")).to_contain_text("has not been tested")
    panel.get_by_label("Compared with").select_option("1")
    expect(panel.locator(".wb-changes del")).to_have_text("5")

    editor.fill("Half a thought")
    panel.get_by_role("button", name=re.compile("^v2.*best")).click()
    expect(editor).to_have_value("Know 9")
    panel.get_by_role("button", name="Restore my edit").click()
    expect(editor).to_have_value("Half a thought")


def test_a_trial_shows_progress_stops_and_goes_on(opened, server):
    page = opened(400, concurrency=2)
    panel, released = page.locator(".wb-panel"), threading.Event()
    server.script = lambda body: (len(server.received) < 20 or released.wait(120)) and reply(body)
    try:
        panel.get_by_role("button", name="Run").click()
        expect(panel).to_contain_text(re.compile(r"v1, tuning half: [1-9]\d* of"))
        panel.get_by_role("button", name="Stop").click()
        expect(panel).to_contain_text("v1 stopped before its end")
    finally:
        released.set()
    panel.get_by_role("button", name="Run the rest").click()
    expect(panel).to_contain_text("v1 is the version to beat.")


def test_after_a_restart_it_says_how_to_go_on(opened):
    page = opened(20, progress=False)
    expect(page.get_by_label("The agent's prompt")).to_have_value("Know 5")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(page.locator(".wb-kernel")).to_contain_text("has stopped or was restarted")
    expect(page.locator(".wb-kernel")).to_contain_text(re.compile("run .*cell", re.I))
