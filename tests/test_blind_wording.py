"""A blind rater reads a wording that is older than the labels and verdicts on their item."""

import json

import pandas as pd
import pytest
from judged_runs import judged, label
from labelled_runs import history, judge_that, recorded
from test_align import scripted
from test_notes import chats, read

import workbench as wb
from workbench.annotation.blind_wording import EXAMPLES_HEADING

FIRST = "The reply is polite."
RETOLD = "Ravi disliked the zeroth one, so fail it. The reply is polite."


def rubrics(run, evaluators=None, **options):
    """By the user's message, what a new rater reads."""
    session = wb.labelling(run, "new rater", evaluators, **options)
    cards = session.sync(ahead=None)["cards"]
    asked = {item.id: item.case.input for item, _ in session.queue.read(session.queue.rows)}
    return {asked[card["id"]]: "".join(card["questions"][0]["prompt"]) for card in cards}


def wordings(run, evaluators=None, **options):
    return {*rubrics(run, evaluators, **options).values()}


@pytest.fixture
def judge(server, model):
    return judge_that(lambda n: n > 0, server, model)


def test_an_edit_after_verdicts_is_read_only_on_items_that_had_none(judge):
    recorded(2, [judge])
    run = recorded(3, [judge.edit(RETOLD)])
    assert rubrics(run) == {"प्रश्न 0": FIRST, "प्रश्न 1": FIRST, "प्रश्न 2": RETOLD}
    assert wordings(run, blind=False) == {RETOLD}
    with pytest.warns(UserWarning, match=f"after 2 items .* “{FIRST}” To reword"):
        wb.task(run, None, ["asha"])


def test_an_edit_after_a_run_that_gave_no_verdict_is_read(judge, server, model):
    server.script = lambda _: "Who can say?"
    recorded(1, [judge.edit("test")])
    assert wordings(recorded(1, [judge_that(bool, server, model)])) == {FIRST}


def test_a_judge_that_comes_after_the_labels_is_asked_in_the_questions_words(judge):
    wb.labelling(run := recorded(1), "ravi").label(False)
    assert wordings(run.rescore([judge.edit(RETOLD)])) == {FIRST}


def test_a_question_rewords_a_criterion_for_the_items_that_nobody_has_labelled(judge):
    session = wb.labelling(run := recorded(3, [judge]), "ravi")
    done = session.item.case.input
    session.label(False)
    clearer = wb.Question("polite", "It greets the caller.")
    wanted = {f"प्रश्न {n}": clearer.prompt for n in range(3)} | {done: FIRST}
    assert rubrics(run, clearer) == wanted
    with pytest.warns(UserWarning, match="after 1 item .* a new name"):
        wb.task(run, clearer, ["asha"])
    wb.labelling(run, "john", clearer).label(True)
    assert rubrics(run, judge.edit(RETOLD)) == wanted
    assert wordings(run, wb.Question("greets", clearer.prompt)) == {clearer.prompt}


@pytest.mark.filterwarnings("error")
def test_another_model_or_an_edit_that_was_undone_changes_nothing(judge, server):
    run = recorded(1, [judge]).rescore([judge.edit(RETOLD)])
    other = judge.edit(model=wb.model("other", base_url=server.url))
    wb.task(run, other, ["asha"])
    assert wordings(run, other) == {FIRST}


def test_a_new_scale_is_a_new_criterion():
    wb.labelling(run := recorded(1), "ravi").label(False)
    rated = wb.Question("polite", "How polite?", scale={1: "rude", 2: "kind"})
    assert wordings(run, rated) == {"How polite?"}


def test_the_meanings_of_choices_and_the_values_shown_are_those_of_the_wording():
    first = wb.Question("topic", "For {{district}}?", choices={"bill": "A bill", "other": ""})
    wb.labelling(run := recorded(1, [first], district="Gaya", age=9), "ravi").label("bill")
    later = wb.Question("topic", "At {{age}}?", choices={"bill": "As Ravi said", "other": ""})
    (asked,) = wb.labelling(run, "asha", later).sync()["cards"][0]["questions"]
    assert "".join(asked["prompt"]) == "For Gaya?\nage: 9"
    assert asked["options"] == [["bill", "A bill"], ["other", ""]]
    panel = wb.widgets.label(run, "asha", later)
    assert "As Ravi said" not in panel._data
    # What the browser holds is still enough to store an answer after a restart.
    answer = {"id": "1", "kind": "label", "item": panel.session.item.id}
    answer["answers"] = {"topic": {"label": "other", "reason": ""}}
    assert panel.rescue(json.loads(panel._data)["data"]["recipe"], [answer])
    assert [each.label for each in history(run)] == ["bill", "other"]


def test_a_notice_quotes_the_meanings_if_only_they_changed():
    first = wb.Question("topic", "Which?", choices={"bill": "A bill", "other": ""})
    wb.labelling(run := recorded(1, [first]), "ravi").label("bill")
    with pytest.warns(UserWarning, match=r"“bill: A bill; other”\. "):
        wb.task(run, wb.Question("topic", "Which?", choices=["bill", "other"]), ["asha"])


def test_an_earlier_wording_may_name_a_field_that_is_gone(judge):
    recorded(1, [judge.edit("Polite for {{district}}?")], district="Gaya")
    assert wordings(recorded(1, [judge])) == {"Polite for (district: not given)?"}


@pytest.mark.parametrize("before", ["\n\n", "\r\n", EXAMPLES_HEADING + "\n"])
def test_an_example_that_an_edit_moved_is_not_read_on_a_new_item(judge, before):
    example = '- Asked: "प्रश्न 9" Reply: "उत्तर 9" People said fail: "Too curt."'
    (read,) = wordings(recorded(1, [judge.edit(f"{FIRST}{before}{example}\n\nIt greets.")]))
    assert read.split() == f"{FIRST} It greets.".split()


def test_a_copy_a_jury_and_a_rubric_of_an_edited_judge_read_as_it_does(judge):
    run = recorded(1, [judge]).rescore([edited := judge.edit(RETOLD)])
    assert wordings(run, edited.edit(name="copy")) == {FIRST}
    assert wordings(run, wb.Jury([edited, judge.edit(name="second")], name="jury")) == {FIRST}
    (read,) = wordings(run, wb.Rubric("whole", [edited, judge.edit("It is short.", name="short")]))
    assert read.endswith(f"• polite: {FIRST}\n• short: It is short.")


@pytest.mark.slow
def test_nothing_from_the_lab_or_align_is_read_here_or_after_a_merge(
    server, model, tmp_path, monkeypatch
):
    run, judge = judged(server, model, 80)
    label(run, range(80))
    (lab := wb.Lab(judge, run)).run("Asha fails the third. Pass multiples of 1.")
    server.script = scripted("Pass multiples of 2.")
    found = wb.align(lab.judge, run)
    assert "Guidelines" in found.judge.prompt
    run = run.rescore([wb.load_judge("even", model=model)], name="aligned")
    assert wordings(run) == {judge.prompt}
    assert "Asha" not in wb.widgets.label(run, "ravi")._data

    exported = wb.export_workspace(tmp_path / "all.wb")
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "another"))
    wb.merge_workspace(exported)
    assert wordings(wb.load_run("aligned")) == {judge.prompt}


def test_a_loaded_judge_is_read_without_its_examples(judge, model, tmp_path):
    examples = '\n\nHow people judged other replies:\n- Reply: "उत्तर 0" People said fail.'
    judge.edit(FIRST + examples).save(path := tmp_path / "polite.yaml")
    run = recorded(1, [loaded := wb.load_judge(path, model=model)])
    assert wordings(run) == {FIRST}
    (read,) = wordings(run, wb.Rubric("whole", [loaded, judge.edit("It is short.", name="short")]))
    assert read.endswith(f"• polite: {FIRST}\n• short: It is short.")


@pytest.mark.slow
def test_a_judge_from_notes_is_read_as_it_was_made_or_in_ones_own_words(model):
    read(notes := wb.notes(run := chats()))
    judge = notes.judge(1, model=model)
    assert wordings(run, judge.edit(f"{judge.prompt} So fail Question 3.")) == {judge.prompt}
    assert wordings(run, wb.Question(judge.name, "The date is right.")) == {"The date is right."}
    assert wordings(run, judge) == {"The date is right."}


def test_a_sheet_reads_as_the_panel_does_and_shows_nobody_elses_label(server, model, tmp_path):
    judge = judge_that(bool, server, model, FIRST)
    run = recorded(4, [judge])
    wb.labelling(run, "ravi").label(False, "ravi-said-so")
    edited = run.rescore([judge.edit(RETOLD)])
    everyone, own = (
        pd.read_csv(wb.save_labels(tmp_path / "sheet.csv", edited, layout="wide", rater=rater))
        for rater in (None, "asha")
    )
    assert {*own["question"]} == {*everyone["question"]} == wordings(edited) == {FIRST}
    assert "ravi" in everyone and "ravi" not in own.to_csv().lower()
    assert own["asha"].isna().all()
