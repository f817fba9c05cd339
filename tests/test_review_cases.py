import json
import resource
import signal

import pandas as pd
import pytest
from browser import run_cell
from children import said_by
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


def test_each_decision_is_in_the_file_at_once_and_outlives_the_panel(tmp_path):
    path = tmp_path / "set.jsonl"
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
    again.accept("devanagari-2")
    assert sorted(file.name for file in tmp_path.glob("set*")) == [
        "set.jsonl",
        "set.rejected.jsonl",
    ]


def test_a_decision_adds_a_line_to_the_same_file(tmp_path):
    path = tmp_path / "set.jsonl"
    wb.widgets.review_cases(DRAFTS, path).review.accept("english-1")
    with path.open() as held_open:
        held_open.read()
        wb.widgets.review_cases(DRAFTS, path).review.accept("english-2")
        assert json.loads(held_open.read())["id"] == "english-2"
    with pytest.raises(wb.InputError, match=r"set\.csv is not one"):
        wb.widgets.review_cases(DRAFTS, tmp_path / "set.csv")


def on_a_disk_that_fills_up(line, path):
    review = wb.widgets.review_cases(DRAFTS, path).review
    review.accept("english-1")
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 20, unlimited[1]))
    for decide in (review.accept, lambda id: review.edit("english-1", criteria="Long. " * 20)):
        with pytest.raises(wb.InputError, match="can't be written"):
            decide("english-2")
        line.send((ids(review.accepted), wb.load_cases(path)[0].criteria))
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    review.accept("english-2")


@pytest.mark.slow
def test_a_full_disk_refuses_a_decision_and_spoils_none(tmp_path):
    said = said_by(on_a_disk_that_fills_up, path := tmp_path / "set.jsonl")
    assert said == [(["english-1"], "Asks for her age.")] * 2
    assert ids(wb.load_cases(path)) == ["english-1", "english-2"]


def test_another_set_with_the_same_ids_does_not_pass_for_reviewed(tmp_path):
    first, second = (pd.DataFrame({"id": [1, 2], "input": [*x], "slots": 0}) for x in ("ab", "cd"))
    wb.widgets.review_cases(first, tmp_path / "set.jsonl").review.accept(1)
    with pytest.raises(wb.InputError, match='same ids, such as "1"'):
        wb.widgets.review_cases(second, tmp_path / "set.jsonl")
    assert wb.plots.coverage(first, "slots").layout.title.text == "2 cases"


def test_the_form_keeps_an_image_and_takes_words_in_place_of_a_number(tmp_path):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    said = {"role": "user", "content": [{"type": "text", "text": "How many?"}, image]}
    case = {"id": "a", "history": [said], "expected": 2}
    panel = wb.widgets.review_cases([case], tmp_path / "set.jsonl")
    for typed, expected in [("3", 3), ("three", "three")]:
        panel.save("a", [{"role": "user", "text": "Count.", "at": 0}], {"expected": typed}, [])
        (saved,) = panel.review.accepted
        assert (saved.input, saved.expected) == ("Count.", expected)
        assert saved.messages[0]["content"][1] == image


def test_an_edit_survives_a_change_of_mind(tmp_path):
    review = wb.widgets.review_cases(DRAFTS, tmp_path / "set.jsonl").review
    review.edit("english-1", criteria="Thanks her.")
    review.reject("english-1")
    assert not review.accepted
    review.accept("english-1")
    assert (review.accepted[0].criteria, len(review.rejected)) == ("Thanks her.", 0)


def test_the_file_s_own_cases_and_another_panel_s_decisions_are_kept(tmp_path):
    (path := tmp_path / "set.jsonl").write_text('{"ID": "mine", "Input": "Hello"}')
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
    page.keyboard.down("r")
    expect(panel).to_contain_text("I am <b>devanagari</b> 1.")
    page.keyboard.down("r")  # Held down, it decides no more.
    page.keyboard.up("r")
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
