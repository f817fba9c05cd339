"""The case review takes one decision from one gesture, and no expectation that is malformed."""

import json

import pytest
from playwright.sync_api import expect
from test_review_cases import DRAFTS

import workbench as wb


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set.jsonl"


def double_click(button, redrawn):
    """The second click lands on what the first one brought, however slow the kernel is."""
    button.hover()
    for count in 1, 2:
        button.page.mouse.down(click_count=count)
        button.page.mouse.up(click_count=count)
        expect(button.page.locator(".wb-totals")).to_contain_text(redrawn)


def test_double_clicks_and_faulty_expectations(notebook, path):
    panel = notebook(f"wb.widgets.review_cases({json.dumps(DRAFTS)}, {str(path)!r})").locator(
        ".wb-panel"
    )
    save, alert = panel.get_by_role("button", name="Save and accept"), panel.get_by_role("alert")
    double_click(panel.get_by_role("button", name="Accept", exact=True), "1 accepted")
    panel.get_by_role("button", name="New case").click()
    expect(panel).to_contain_text("1 accepted · 0 rejected · 3 to review")

    panel.get_by_label("User").fill("I am nine.")
    save.dblclick(delay=60)
    expect(alert).to_contain_text("no expectation")
    panel.get_by_text("Other expectations").click()
    for box, typed, message in [
        ("Key points", '["Asks her name", "Thanks her"', "looks like a list"),
        ("Expected tool calls", '[{"name": "a", "args": {"age": {"$rnage": [1, 9]}}}]', '"$range"'),
    ]:
        panel.get_by_label(box).fill(typed)
        save.click()
        expect(alert).to_contain_text(message)
        panel.get_by_label(box).fill("")
    assert len(wb.load_cases(path)) == 1

    panel.get_by_label("Criteria").fill("Asks her name.")
    double_click(save, "2 accepted")
    panel.get_by_role("button", name="New case").click()
    expect(panel).to_contain_text("2 accepted · 0 rejected · 3 to review")


def test_a_matcher_is_checked_from_code_and_where_text_was_expected(path):
    panel = wb.widgets.review_cases([{"id": "a", "input": "Age?", "expected": "nine"}], path)
    turns = [{"role": "user", "text": "Age?", "at": 0}]
    with pytest.raises(wb.InputError, match="is not a matcher"):
        panel.review.edit("a", expected={"$rnage": [1, 9]})
    with pytest.raises(wb.InputError, match="is not a matcher"):
        panel.save("a", turns, {"expected": '{"$rnage": [1, 9]}'}, [])
    panel.save("a", turns, {"expected": "[noise] nine"}, [])
    assert panel.review.accepted[0].expected == "[noise] nine"

    with pytest.raises(wb.InputError, match="save again"):
        panel.save("a", turns, {"expected": ""}, [])
    panel.save("a", turns, {"expected": ""}, [])
    assert panel.review.accepted[0].expected is None
