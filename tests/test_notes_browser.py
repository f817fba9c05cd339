"""From reading to a judge in JupyterLab, and notes by link and by packet on a phone."""

from browser import run_cell
from helpers import verdict
from playwright.sync_api import expect
from test_label_panel import hand_back, press, tap
from test_notes import chats, read

import workbench as wb


def test_the_panel_goes_from_notes_to_a_measured_judge(notebook, server):
    def answer(body):
        return verdict("fail" if "<reply>\ndate" in body["messages"][-1]["content"] else "pass")

    server.script = answer
    notes = wb.notes(chats())
    page = notebook(
        f"os.environ['WORKBENCH_EMBEDDING_MODEL'] = 'none'\n"
        f"panel = wb.widgets.notes('chats', rater='asha')\n"
        f"os.environ.update(WORKBENCH_MODEL='mock', WORKBENCH_BASE_URL={server.url!r})\npanel"
    )
    tally, kinds = page.locator(".wb-tally"), page.locator(".wb-kinds")
    expect(tally).to_have_text("0 of 40 done")
    expect(page.locator(".wb-click-first")).to_be_visible()
    page.locator(".wb-item").click()

    page.keyboard.type("dd <b>shouts</b>")
    press(page, "Enter", "Enter")  # The second only chooses "fine".
    expect(tally).to_have_text("1 of 40 done")
    expect(page.get_by_role("button", name="Fine")).to_have_attribute("aria-pressed", "true")
    press(page, "Enter")
    expect(tally).to_have_text("2 of 40 done")
    expect(kinds).to_contain_text("1 kind in 1 note")
    press(page, "Escape", "u", "Escape", "u")
    expect(page.get_by_label("Note", exact=True)).to_have_value("dd <b>shouts</b>")
    press(page, "Enter")
    expect(page.locator(".wb-status")).to_have_text("✓ Saved")
    expect(tally).to_have_text("1 of 40 done")
    assert notes.all["note"].tolist() == ["dd <b>shouts</b>"]

    read(notes)
    page.get_by_role("button", name="Failure modes").click()
    modes = page.locator(".wb-mode")
    expect(modes).to_have_count(4)
    expect(modes.last).to_contain_text("dd <b>shouts</b>")
    expect(modes.nth(1)).to_contain_text("Gathers where district is Arwal")

    modes.first.get_by_role("button", name="Edit").click()
    page.get_by_label("Name", exact=True).fill("Wrong date")
    press(page, "Enter")
    expect(modes.first.locator("h2")).to_have_text("Wrong date")
    modes.nth(1).get_by_role("checkbox").first.check()
    modes.nth(1).get_by_role("button", name="Split off").dblclick()
    expect(modes).to_have_count(5)
    modes.nth(3).get_by_label("Merge into").select_option(index=2)
    modes.nth(3).get_by_role("button", name="Merge").click()
    expect(modes).to_have_count(4)
    modes.last.get_by_role("checkbox").check()
    modes.last.get_by_label("Move to").select_option(index=3)
    modes.last.get_by_role("button", name="Move").click()
    expect(modes).to_have_count(3)
    run_cell(page, "panel.notes.rename(2, 'From code')")
    expect(modes.last.locator("h2")).to_have_text("From code")
    assert notes.table["count"].sum() == len(notes.all)

    modes.first.get_by_role("button", name="Make a judge").click()
    expect(page.locator('[data-half="sealed"]')).to_contain_text("agreement on")
    assert run_cell(page, "print(panel.judge.name)") == "no_wrong_date\n"

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.get_by_role("button", name="Failure modes").click()
    expect(page.locator(".wb-kernel")).to_contain_text("then run this cell")


def test_links_and_packets_take_notes(open_page, tmp_path):
    notes = wb.notes(chats(4))
    task = notes.task(["asha", "ravi"])
    links = task.serve(port=0)
    try:
        link = open_page(links["asha"], phone=True)
        packet = open_page(task.packets(tmp_path)["ravi"], phone=True, dark=True)
        for page, text in (link, "गलत तारीख"), (packet, "Too curt"):
            page.get_by_label("Note", exact=True).fill(text)
            expect(page.get_by_role("button", name="Fine")).to_be_disabled()
            tap(page, "Save and next", "Fine", "Save and next")
        expect(link.locator(".wb-ending")).to_contain_text("All done")
    finally:
        links.stop()
    wb.add_labels(hand_back(packet, tmp_path))
    assert notes.all[["by", "note"]].to_numpy().tolist() == [
        ["asha", "गलत तारीख"],
        ["ravi", "Too curt"],
    ]
    assert notes.table["rate"].tolist() == [0.25, 0.25]
