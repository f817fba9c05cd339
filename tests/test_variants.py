"""A sheet with one row for each criterion: the same output, to be labelled under each."""

import pandas as pd
import pytest
from helpers import verdict
from judged_runs import people

import workbench as wb

CASES = [
    {"id": f"{n}{name}", "input": f"Q{n}", "output": f"A{n}", "criteria": f"criterion-{name}"}
    for n in range(40)
    for name in "ab"
]
SHEET = [{"id": case["id"], "label": case["id"].endswith("a")} for case in CASES]


@pytest.fixture
def judge(server, model):
    server.script = lambda asked: verdict("pass" if "criterion-a" in str(asked) else "fail")
    return wb.Judge("meets", "It does this: {{criteria}}", model=model)


@pytest.fixture
def run(judge):
    return wb.evaluate(CASES, None, [judge])


@pytest.mark.parametrize("in_a_task", [False, True])
def test_each_criterion_is_asked(run, in_a_task):
    def session():
        return (
            wb.task(run, None, ["asha"]).labelling("asha")
            if in_a_task
            else wb.labelling(run, "asha")
        )

    asha = session()
    asha.label(False)
    asha.undo()
    while item := asha.item:
        asha.label(item.case.id.endswith("a"))
    assert session().progress() == {"done": 80, "skipped": 0, "total": 80}
    assert run.summary().loc[0, ["corrected", "labels"]].tolist() == [0.5, 80]


def test_a_question_with_no_criteria_is_asked_once(run):
    session = wb.labelling(run, "asha", ["meets", wb.Question("polite", "Polite?")])
    cards = session.sync(ahead=None)["cards"]
    asked = pd.Series([question["name"] for card in cards for question in card["questions"]])
    assert asked.value_counts().to_dict() == {"meets": 80, "polite": 40}
    assert "Nothing casts doubt" in wb.labelling(run, "asha", queue="doubtful").queue.note


@pytest.mark.parametrize("imports", [[SHEET], [SHEET[::2], SHEET[1::2]]])
def test_each_criterion_keeps_its_label(run, imports, tmp_path):
    assert sum(wb.add_labels(each, run, rater="asha") for each in imports) == 80
    path = wb.save_labels(tmp_path / "long.csv", run)
    for source in run, wb.labels(run), wb.labels(), path:
        assert wb.agreement(source).judges[["n", "kappa"]].to_numpy().tolist() == [[80, 1]]
    for layout in "long", "wide", "calibrate":
        path = wb.save_labels(tmp_path / f"{layout}.csv", run, layout=layout)
        assert "0 labels. Already there: 80." in repr(wb.add_labels(path, run, rater="asha"))


def test_an_item_alone_does_not_say_which_criterion(run):
    with pytest.raises(wb.InputError, match="2 different criteria"):
        wb.add_labels(run.outputs[["item"]].assign(label=True), run, rater="asha")


def test_a_new_prompt_keeps_both_and_a_new_criterion_sets_one_aside(run, judge):
    wb.add_labels(SHEET, run, rater="asha")
    lab = wb.Lab(judge, run)
    lab.run("Does it? {{criteria}}")
    assert lab.versions.groupby("number")["n"].sum().tolist() == [80, 80]
    assert set(lab.versions["agreement"]) == {1}
    lab.correct(lab.tune[1].item.id, "asha", True)
    assert [row.human for row in lab.tune[:4]] == [True, True, True, False]
    assert [item.case.id for item in wb.widgets.agreement(run)._agreement.items.values()] == [
        lab.tune[1].item.case.id
    ]

    assert len(people(run.rescore([judge.edit("It is good.")]))) == 80
    changed = [case | {"criteria": case["criteria"].replace("-b", "-c")} for case in CASES]
    assert people(wb.evaluate(changed, None, [judge]))["set_aside"].sum() == 40


def test_align_takes_a_list_or_a_file(run, judge, tmp_path):
    wb.add_labels(SHEET, run, rater="asha")
    path = wb.save_labels(tmp_path / "labels.csv", run)
    rows = run.outputs[["item", "case_id"]].assign(rater="asha", label=[True, False] * 40)
    for labels in path, rows.to_dict("records"):
        assert wb.align(judge, labels).candidates["n"][0] == wb.Lab(judge, run).size("tune")


def test_cases_with_the_same_criterion_are_asked_once(judge):
    twice = [*CASES, *(case | {"id": f"again-{case['id']}"} for case in CASES[:30])]
    run = wb.evaluate(twice, None, [judge], repeats=2)
    assert wb.labelling(run, "asha").progress()["total"] == 80
    assert wb.task(run, None, ["asha"]).progress()["assigned"].item() == 80


def test_only_the_criterion_in_dispute_is_doubtful(run):
    wb.add_labels([{"id": "7b", "label": True}, {"id": "9a", "label": False}], run, rater="ravi")
    first = wb.labelling(run, "asha", queue="doubtful")
    for _ in range(2):
        assert first.item.case.id in ("7b", "9a")
        first.label(True)
