"""Categories in the labelling panel and the lab, in JupyterLab, and in a packet."""

from judged_runs import people
from playwright.sync_api import expect
from test_categories import CASES, NAMES, label_all, topic  # noqa: F401
from test_label_panel import hand_back, tap

import workbench as wb


def test_label_with_a_key_and_read_the_confusion_matrix(notebook, topic, server):  # noqa: F811
    run = wb.evaluate(CASES, None, [topic], name="first", progress=False)
    label_all(run)
    page = notebook(
        "wb.widgets.label('first', rater='bilal')",
        f"judge = wb.load_judge('topic', model=wb.model('mock', base_url={server.url!r}))\n"
        "wb.widgets.judge_lab(judge, 'first')",
    )
    panel = page.locator(".wb-labelling")
    expect(panel.locator(".wb-choice").nth(2)).to_contain_text("About a bill")
    panel.focus()
    page.keyboard.press("2")
    page.keyboard.press("Enter")
    expect(panel).to_contain_text("✓ Saved")

    matrix = page.locator(".wb-confusion")
    expect(matrix.locator("button")).to_have_count(9)
    matrix.get_by_role("button", name="People none, judge none").click()
    expect(page.locator(".wb-lab-detail")).to_contain_text("agrees")
    assert people(run).query("rater == 'bilal'")["label"].tolist() == ["none"]


def test_a_packet_hands_back_a_category(open_page, tmp_path):
    run = wb.evaluate(CASES[:1], None, [wb.Question("topic", "Which?", choices=NAMES)])
    page = open_page(wb.task(run, None, ["asha"]).packets(tmp_path)["asha"], phone=True)
    tap(page, "बिल", "Save and next")
    wb.add_labels(hand_back(page, tmp_path, "Hand back my answers"))
    assert people(run)["label"].tolist() == ["बिल"]
