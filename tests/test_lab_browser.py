"""The judge lab and the agreement panel, in JupyterLab."""

import re

from browser import run_cell
from helpers import refusal
from judged_runs import half, judged, label, labelled_run, obey, people  # noqa: F401
from playwright.sync_api import expect

import workbench as wb


def opening(server):
    return (
        f"judge = wb.load_judge('even', model=wb.model('mock', base_url={server.url!r}))\n"
        "panel = wb.widgets.judge_lab(judge, wb.load_run('first'), concurrency=2)\npanel"
    )


def test_the_whole_loop_from_the_keyboard(notebook, run, server):
    page = notebook(opening(server))
    panel, tune = page.locator(".wb-panel"), half(run, "tune")
    odd = [n for n in tune if n % 2]
    detail, sealed = panel.locator(".wb-lab-detail"), panel.locator("[data-half=sealed]")
    expect(detail).to_contain_text(f"reply-{odd[0]}-end <b>x</b>")
    expect(detail).to_contain_text(f"label-{odd[0]}-end")
    expect(detail).to_contain_text(f"verdict-{odd[0]}-end")
    expect(sealed).to_contain_text("Not clearly better than chance")

    panel.focus()
    page.keyboard.press("ArrowDown")
    expect(detail).to_contain_text(f"सवाल {odd[1]}")
    for key in "e", "Control+a":
        page.keyboard.press(key)
    page.keyboard.type("Pass multiples of 2.")
    page.keyboard.press("Control+Enter")
    expect(sealed.locator(".wb-headline b")).to_have_text("100%")
    expect(panel.locator("ins")).to_have_text("2.")
    expect(panel.get_by_text("That is better, beyond chance.")).to_have_count(1)
    expect(panel.get_by_role("button", name=f"Mended {len(odd)}")).to_be_visible()
    expect(panel.locator(".wb-lab-row")).to_have_count(len(tune))
    expect(detail.locator(".wb-earlier")).to_contain_text("disagrees")
    assert {int(n) for n in re.findall(r"reply-(\d+)-end", panel.inner_text())} == set(tune)

    for key in "Escape", "c", "ArrowUp", "Tab":
        page.keyboard.press(key)
    page.keyboard.type("jk, it is fine")
    page.keyboard.press("Tab")
    page.keyboard.type("asha")
    page.keyboard.press("Enter")
    expect(panel.get_by_role("button", name="Disagree 1")).to_be_visible()
    last = people(run, history=True).iloc[-1]
    assert (last["label"], last["reason"], last["blind"]) == (True, "jk, it is fine", False)
    assert run_cell(page, "print(panel.judge.prompt)") == "Pass multiples of 2.\n"

    editor = panel.get_by_label("The judge's prompt")
    editor.fill("Half a thought")
    panel.get_by_role("button", name="v1").click()
    expect(editor).to_have_value("Pass multiples of 1.")
    assert run_cell(page, "print(panel.judge is judge)") == "True\n"
    panel.get_by_role("button", name="Restore my edit").click()
    expect(editor).to_have_value("Half a thought")


def test_a_slow_trial_shows_progress_and_stops(notebook, run, server):
    page = notebook(opening(server))
    panel = page.locator(".wb-panel")
    editor, start = (
        panel.get_by_label("The judge's prompt"),
        panel.get_by_role("button", name="Run"),
    )
    editor.fill("Pass {{nonsense}}")
    start.click()
    expect(panel.get_by_role("alert")).to_contain_text("which no case has")

    server.settings.latency_ms = 1000
    editor.fill("Pass multiples of 3.")
    start.click()
    expect(panel.get_by_role("status")).to_have_text(re.compile(r"^[1-9]\d* of 60"))
    panel.get_by_role("button", name="Stop").click()
    expect(panel).to_contain_text("Stopped after")
    expect(panel).to_contain_text("not judged yet")
    server.settings.latency_ms = 0
    start.click()
    expect(panel.locator(".wb-left-out")).to_have_count(0)
    expect(panel.locator(".wb-change").first).to_contain_text("Since v1")


def test_the_agreement_panel(notebook, run, model):
    label(run, range(40), rater="<i>रवि</i>", wrong=range(6))
    wb.Lab(wb.load_judge("even", model=model), run).run("Pass multiples of 2.")
    label(run, range(50), rater="meena")
    panel = notebook("wb.widgets.agreement(wb.load_run('first'))", dark=True).locator(".wb-panel")
    versions = panel.get_by_label("By judge version").locator("tbody tr")
    expect(versions).to_contain_text(
        [re.compile("even v1.*0.00"), re.compile("sealed.*1.00"), "People"]
    )
    expect(panel.get_by_label("Rater against rater")).to_contain_text("<i>रवि</i>")
    expect(panel.locator(".wb-moment")).to_have_count(3)
    contested = panel.get_by_label("Where raters disagree")
    contested.locator("summary").first.press("Enter")
    expect(contested.locator(".wb-output").first).to_be_visible()
    shown = {int(n) for n in re.findall(r"reply-(\d+)-end", contested.text_content())}
    assert shown and shown <= set(half(run, "tune"))

    label(run, range(20), rater="late")
    panel.get_by_role("button", name="Reload labels").click()
    expect(panel.get_by_label("Rater against rater")).to_contain_text("late")


def test_a_correction_starts_from_ones_own_label_and_can_say_does_not_apply(
    notebook, server, model
):
    run, judge = judged(server, model)
    judge = judge.edit(allow_na=True)
    run = run.rescore([judge], name="first", progress=False)
    label(run, range(60))
    odd, other = [n for n in half(run, "tune") if n % 2][:2]
    wb.add_labels([{"id": f"c{other}", "label": "n/a"}], run=run, rater="asha")
    panel = notebook(opening(server).replace("concurrency=2", "rater='Asha'")).locator(".wb-panel")
    expect(panel.locator(".wb-left-out")).to_have_text(
        "Left out: 1 to which people say it does not apply."
    )
    panel.get_by_role("button", name="Correct the label").click()
    expect(panel.get_by_label("Reason")).to_have_value(f"label-{odd}-end")
    panel.get_by_label("Does not apply").check()
    panel.get_by_role("button", name="Save").dblclick()
    expect(panel).to_contain_text("Saved as “Does not apply”, under the name Asha.")
    saved = people(run, history=True).iloc[61:]
    assert saved[["label", "reason"]].to_numpy().tolist() == [["n/a", f"label-{odd}-end"]]
    panel.get_by_role("button", name="Left out 2").click()
    expect(panel.locator(".wb-lab-row")).to_contain_text(["Does not apply"] * 2)


def test_a_correction_settles_a_tie_in_the_lab_and_in_agreement(notebook, run, server):
    odd = next(n for n in half(run, "tune") if n % 2)
    opened = opening(server).replace("concurrency=2", "rater='me'")
    page = notebook("wb.widgets.agreement('first')", opened)
    agreement, lab = page.locator(".wb-panel").first, page.locator(".wb-lab-detail")
    expect(lab).to_contain_text(f"reply-{odd}-end")
    lab.get_by_role("button", name="Correct the label").click()
    lab.get_by_label("Pass").check()
    lab.get_by_role("button", name="Save").click()
    expect(page.locator(".wb-problem")).to_have_text("Saved as “Pass”, under the name me.")
    expect(page.locator("[data-half=tune]")).not_to_contain_text("Left out")
    agreement.hover()
    expect(agreement.get_by_label("Rater against rater")).to_contain_text("me")
    expect(agreement.locator("tbody tr").first).to_contain_text(re.compile(r"even v160.*52%"))


def test_the_row_around_an_open_correction_follows_the_kernel(notebook, run, server):
    odd = next(n for n in half(run, "tune") if n % 2)
    page = notebook(opening(server))
    panel = page.locator(".wb-panel")
    verdict = panel.locator(".wb-verdicts > .wb-stack > .wb-row")
    panel.get_by_role("button", name="Correct the label").click()
    panel.get_by_label("Pass", exact=True).check()
    panel.get_by_label("Reason").fill("Half a thought")
    panel.get_by_label("The judge's prompt").fill("Pass multiples of 2.")
    panel.get_by_role("button", name="Run").click()
    expect(verdict).to_have_text(re.compile("Failv2agrees"))
    panel.get_by_role("button", name="v1").click()
    expect(verdict).to_have_text(re.compile("Passv1disagrees"))

    wb.add_labels([{"id": f"c{odd}", "label": False, "reason": "Odd."}], run=run, rater="ravi")
    panel.get_by_role("button", name="Reload labels").click()
    expect(panel.locator(".wb-people")).to_contain_text("raviOdd.")
    expect(panel.get_by_label("Reason")).to_have_value("Half a thought")
    expect(panel.get_by_label("Pass", exact=True)).to_be_checked()


def test_a_refused_run_makes_no_version(notebook, run, server):
    panel = notebook(opening(server)).locator(".wb-panel")
    editor = panel.get_by_label("The judge's prompt")
    server.script = lambda _: refusal(401, "Incorrect API key")
    editor.fill("Pass multiples of 2.")
    panel.get_by_role("button", name="Run").click()
    expect(panel.get_by_role("alert")).to_contain_text("No version was made.")
    expect(panel.locator(".wb-version")).to_have_count(1)
    expect(editor).to_have_value("Pass multiples of 2.")
    server.script = obey
    panel.get_by_role("button", name="Run").dblclick()
    expect(panel.get_by_role("button", name="v2")).to_contain_text("100% sealed")


def test_a_model_that_writes_no_guidelines_is_answered_with_a_call_to_make(notebook, run, server):
    panel = notebook(opening(server)).locator(".wb-panel")
    server.script = lambda asked: (
        "Hm." if "guidelines" in asked["messages"][0]["content"] else obey(asked)
    )
    panel.get_by_role("button", name="Align").click()
    expect(panel.get_by_role("alert")).to_contain_text("wb.align(judge, run, model=wb.model(...))")


def test_a_summary_says_why_three_labels_correct_nothing(notebook, server, model):
    run, judge = judged(server, model)
    run = run.rescore([judge.edit("Pass multiples of 4.")], name="first", progress=False)
    session = wb.labelling(run, "asha")
    for _ in range(3):
        session.label(False)
    table = notebook("wb.load_run('first').summary()").locator(".jp-OutputArea table")
    expect(table).to_contain_text("only 3 labels; 10 needed")
    heads, cells = (
        table.locator(part).all_inner_texts() for part in ("thead th", "tbody :is(th, td)")
    )
    assert cells[heads.index("corrected")] == "NaN"


def test_unreadable_verdicts_are_the_headline(notebook, server, model):
    run, judge = judged(server, model)
    server.script = lambda _: "Well, who can say?"
    run = run.rescore([judge.edit("Is it even?")], name="first", progress=False)
    label(run, range(60))
    page = notebook(opening(server), "wb.widgets.agreement('first')")
    size = len(half(run, "tune"))
    expect(page.locator("[data-half=tune]").get_by_role("alert")).to_contain_text(
        f"The judge gave no usable verdict on {size} of {size} labelled items."
    )
    expect(page.locator(".wb-topic").first).to_contain_text(
        "(version 2) gave no usable verdict on 60 of 60 labelled items"
    )
    expect(page.get_by_text("Too few labels")).to_have_count(0)


def test_a_contested_item_shows_who_differs_and_what_is_left_out(notebook, run, model):
    for rater in "ravi", "meena":
        label(run, range(60), rater=rater)
    lab = wb.Lab(wb.load_judge("even", model=model), run, progress=False)
    for prompt in "Pass multiples of 2.", "Only multiples of 2.", "Just multiples of 4.":
        lab.run(prompt)
    tied = next(n for n in half(run, "tune") if n % 2)
    for rater in "abc":
        label(run, [tied], rater=rater, wrong=[tied])
    sealed = [n for n in half(run, "sealed") if n % 4]
    panel = notebook("wb.widgets.agreement('first')").locator(".wb-panel")
    expect(panel.locator("tbody tr").first).to_contain_text("1 tied, left out")
    expect(panel).to_contain_text(f"Not shown: {len(sealed)} sealed items with a disagreement.")
    even = next(n for n in half(run, "tune") if n % 4 == 2)
    expect(panel.locator("summary", has_text=f"reply-{even}-end").locator(".wb-side")).to_have_text(
        ["✕ Fail even v4", "✓ Pass asha, ravi and 4 more"]
    )
