import json

import pytest
from browser import run_cell
from playwright.sync_api import expect

import workbench as wb

DRAFTS = [
    {
        "id": f"{script}-{count}",
        "history": [["assistant", "Name?"], ["user", f"I am <b>{script}</b> {count}."]],
        "criteria": "Asks for her age.",
        "script": script,
        "history_turns": count,
    }
    for script in ("english", "devanagari")
    for count in (1, 2)
]


def ids(cases):
    return [case.id for case in cases]


@pytest.mark.parametrize("name", ["set.jsonl", "set.csv"])
def test_each_decision_is_in_the_file_at_once_and_outlives_the_panel(tmp_path, name):
    path = tmp_path / name
    review = wb.widgets.review_cases(DRAFTS, path).review
    review.accept("english-1")
    assert ids(wb.load_cases(path)) == ["english-1"]
    review.reject("english-2")
    review.edit("devanagari-1", input="मैं सीता हूँ।")
    new = review.add(input="Who is this?", expected_tool_calls=[])

    again = wb.widgets.review_cases(DRAFTS, path).review
    assert again.accepted == wb.load_cases(path)
    assert [case.fields["review"] for case in again.accepted] == ["accepted", "edited", "written"]
    assert [m["content"] for m in again.accepted[1].messages] == ["Name?", "मैं सीता हूँ।"]
    assert again.accepted[new.id].expected_tool_calls == []
    assert (ids(again.rejected), ids(again.pending)) == (["english-2"], ["devanagari-2"])


def test_an_edit_survives_a_change_of_mind(tmp_path):
    review = wb.widgets.review_cases(DRAFTS, tmp_path / "set.jsonl").review
    review.edit("english-1", criteria="Thanks her.")
    review.reject("english-1")
    assert not review.accepted
    review.accept("english-1")
    assert (review.accepted[0].criteria, len(review.rejected)) == ("Thanks her.", 0)


def test_the_file_s_own_cases_and_another_panel_s_decisions_are_kept(tmp_path):
    path = wb.save_cases([{"id": "mine", "input": "Hello"}], tmp_path / "set.jsonl")
    first = wb.widgets.review_cases(DRAFTS[:2], path).review
    second = wb.widgets.review_cases(DRAFTS[2:], path).review
    first.accept("english-1")
    second.accept("devanagari-1")
    first.accept("english-2")
    assert ids(wb.load_cases(path)) == ["mine", "english-1", "devanagari-1", "english-2"]
    assert ids(wb.load_cases(tmp_path / "set.original.jsonl")) == ["mine"]


def test_a_file_that_cannot_be_read_is_not_written_over(tmp_path):
    path = tmp_path / "set.jsonl"
    review = wb.widgets.review_cases(DRAFTS, path).review
    path.write_text('{"input": "half')
    with pytest.raises(wb.InputError, match=r"set\.jsonl"):
        review.accept("english-1")
    assert path.read_text() == '{"input": "half'


def test_the_plot_counts_cases_and_marks_a_shortfall():
    plot = wb.plots.coverage(DRAFTS[:3])
    assert list(map(list, plot.data[0].text)) == [["1", "1"], ["1", "0"]]
    assert len(plot.layout.shapes) == 1
    made = wb.vary([{"input": "Hello there"}, {"input": "24"}], "typos")
    assert list(map(list, wb.plots.coverage(made).data[0].text)) == [["1 of 2"]]
    with pytest.raises(wb.InputError, match='Did you mean "script"'):
        wb.plots.coverage(DRAFTS, "scirpt")


def test_reviewing_in_jupyterlab_across_a_kernel_restart(notebook, tmp_path):
    path = tmp_path / "set.jsonl"
    opening = (
        f"import workbench as wb\nwb.widgets.review_cases({json.dumps(DRAFTS)}, {str(path)!r})"
    )
    page = notebook(opening)
    panel = page.locator(".wb-panel").last
    expect(panel).to_contain_text("I am <b>english</b> 1.")

    panel.get_by_role("button", name="Accept", exact=True).click()
    expect(panel).to_contain_text("I am <b>english</b> 2.")
    page.keyboard.press("r")
    expect(panel).to_contain_text("I am <b>devanagari</b> 1.")
    page.keyboard.press("e")
    panel.get_by_label("User").fill("मैं सीता हूँ।")
    panel.get_by_text("Other expectations").click()
    panel.get_by_label("Expected tool calls").fill('[{"name": "save"')
    page.keyboard.press("Control+Enter")
    expect(panel.get_by_role("alert")).to_contain_text("is not JSON")
    panel.get_by_label("Expected tool calls").fill('[{"name": "save"}]')
    page.keyboard.press("Control+Enter")
    expect(panel).to_contain_text("2 accepted · 1 rejected · 1 to review")

    panel.get_by_role("button", name="english, 2: 0 accepted").click()
    expect(panel).to_contain_text("1 of 1")
    panel.get_by_role("button", name="New case").click()
    panel.get_by_label("User").fill("Who is calling?")
    panel.get_by_label("Criteria").fill("Says who it is.")
    panel.get_by_role("button", name="Save and accept").click()
    expect(panel.get_by_role("button", name="english, 2: 1 accepted")).to_be_visible()

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    run_cell(page, opening)
    expect(panel).to_contain_text("I am <b>devanagari</b> 2.")
    expect(panel).to_contain_text("3 accepted · 1 rejected · 1 to review")

    _, edited, written = wb.load_cases(path)
    assert (edited.input, edited.expected_tool_calls) == ("मैं सीता हूँ।", [{"name": "save"}])
    assert written.messages == [{"role": "user", "content": "Who is calling?"}]
    assert written.fields == {"script": "english", "history_turns": 2, "review": "written"}
