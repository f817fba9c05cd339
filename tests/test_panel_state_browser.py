"""Every panel shows the kernel's present state, and says what to do once the kernel is gone."""

import threading

from browser import run_cell
from judged_runs import labelled_run  # noqa: F401
from playwright.sync_api import expect
from test_align import scripted
from test_generate import REPLY, Author

import workbench as wb

RESTART = "jupyterapp.shell.currentWidget.sessionContext.restartKernel()"


def lab_cell(server):
    judge = f"wb.load_judge('even', model=wb.model('mock', base_url={server.url!r}))"
    return f"panel = wb.widgets.judge_lab({judge}, 'first', rater='asha'); panel"


def reload(page):
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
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
    panels = ["label('first', 'b')", "notes('first', 'b')", "agreement('first')"]
    panels += ["results('first')", "results(wb.compare('first', 'first'))"]
    page = notebook(*(f"wb.widgets.{each}" for each in panels), lab_cell(server))
    frames = page.locator(".wb-frame")
    expect(frames).to_have_count(len(panels) + 1)
    expect(page.get_by_role("button", name="Align")).to_be_visible()
    page.evaluate(RESTART)
    for frame in frames.all():
        expect(frame.get_by_role("alert")).to_contain_text("has stopped or was restarted")
        expect(frame.get_by_role("alert")).to_contain_text(f'wb.load_run("{run.id}")')
    page.get_by_role("button", name="Align").click()
    expect(page.get_by_text("Cannot send")).to_have_count(0)


def test_after_a_restart_a_review_points_to_its_own_cases(notebook, server, model):
    server.script = Author()
    made = wb.generate([REPLY], {}, n=2, model=model, name="set", progress=False)
    page = notebook("wb.widgets.review_cases(wb.load_generated('set'), 'kept.jsonl')")
    expect(page.locator(".wb-totals")).to_contain_text("2 to review")
    page.evaluate(RESTART)
    expect(page.locator(".wb-kernel")).to_contain_text(f'wb.load_generated("{made.run.id}")')


def test_a_busy_kernel_is_named_until_it_answers(notebook, run):
    page = notebook("panel = wb.widgets.results('first'); panel")
    expect(page.locator(".wb-place")).to_have_text("1 of 60")
    # The lock stands for whatever keeps the kernel from answering.
    run_cell(
        page,
        "import pathlib, threading, time\n"
        f"done = pathlib.Path({str(run.stored.workspace.folder / 'done')!r})\n"
        "def hold():\n"
        "    with panel.lock:\n"
        "        held.set()\n"
        "        while not done.exists(): time.sleep(0.05)\n"
        "held = threading.Event(); threading.Thread(target=hold).start(); held.wait();",
    )
    page.get_by_role("button", name="Failed 0").click()
    expect(page.locator(".wb-kernel")).to_contain_text("Waiting for the notebook")
    (run.stored.workspace.folder / "done").touch()
    expect(page.locator(".wb-place")).to_have_text("No rows")
    expect(page.locator(".wb-kernel")).to_be_empty()


def test_a_new_run_of_a_live_agent_points_to_the_labelled_one(notebook):
    asked = [wb.Question("kind", "It is kind.")]
    first = wb.evaluate([{"input": "a"}, {"input": "b"}], lambda input: input, asked)
    wb.labelling(first, "asha").label(True)
    again = wb.evaluate(first.cases, lambda input: f"{input}!", asked)
    page = notebook(f"wb.widgets.label('{again.id}', 'asha')")
    expect(page.locator(".wb-frame")).to_contain_text("You labelled 1 output of an earlier run")
    expect(page.locator(".wb-frame")).to_contain_text(f'wb.load_run("{first.id}")')
    run_cell(page, f"wb.widgets.label(wb.load_run('{first.id}'), 'asha')")
    expect(page.locator(".wb-tally")).to_have_text(["0 of 2 done", "1 of 2 done"])
    expect(page.get_by_text("an earlier run")).to_have_count(1)


def test_the_lab_follows_code_and_keeps_an_edit(notebook, run, server):
    page = notebook(lab_cell(server))
    editor = page.get_by_label("The judge's prompt")
    expect(editor).to_have_value("Pass multiples of 1.")
    run_cell(page, "panel.lab.run('Pass multiples of 2.');")
    expect(editor).to_have_value("Pass multiples of 2.")
    expect(page.locator("[data-half=sealed] .wb-headline b")).to_have_text("100%")
    editor.fill("Half a thought")
    run_cell(page, "panel.lab.use(1);")
    expect(page.get_by_text("The figures are still those of v1")).to_be_visible()
    expect(editor).to_have_value("Half a thought")
    expect(page.get_by_label("Compared with").locator("option:checked")).to_have_text("No version")
    expect(page.locator(".wb-versions code")).to_have_text('wb.load_judge("even", 1, model=model)')


def test_align_starts_from_the_version_that_a_cell_put_on_screen(notebook, run, server):
    page = notebook(lab_cell(server))
    editor = page.get_by_label("The judge's prompt")
    expect(editor).to_have_value("Pass multiples of 1.")
    run_cell(page, "panel.lab.run('Pass multiples of 3.');")
    expect(editor).to_have_value("Pass multiples of 3.")
    server.script = scripted("Pass multiples of 2.")
    page.get_by_role("button", name="Align").click()
    expect(editor).to_have_value("Pass multiples of 3.\n\nGuidelines:\n- Pass multiples of 2.")


def test_what_align_found_is_there_on_return(notebook, run, server):
    reply, left = scripted("Pass multiples of 2."), threading.Event()
    server.script = lambda request: left.wait(120) and reply(request)
    page = notebook(lab_cell(server))
    page.get_by_role("button", name="Align").dblclick()
    expect(page.get_by_text("Aligning:")).to_be_visible()
    reload(page)
    expect(page.get_by_text("Aligning:")).to_be_visible()
    left.set()
    expect(page.locator(".wb-problem")).to_contain_text("Use the new version")
    reload(page)
    expect(page.locator(".wb-problem")).to_contain_text("Use the new version")
    expect(page.get_by_role("button", name="v2")).to_have_attribute("aria-pressed", "true")


def test_the_notes_panel_follows_a_note_from_code(notebook, run):
    page = notebook("panel = wb.widgets.notes('first', 'meena'); panel")
    first = page.locator(".wb-item").get_attribute("data-item")
    run_cell(page, "panel.session.note('fine')")
    expect(page.locator(".wb-tally")).to_have_text("1 of 60 done")
    expect(page.locator(".wb-item")).not_to_have_attribute("data-item", first)
