"""The labels in the store, and which of them count for what."""

import sqlite3

import pytest
from judged_runs import half, judged, label, people

import workbench as wb
from workbench import Estimate
from workbench.analysis.items import items_at
from workbench.analysis.labels import for_estimates, labels_on
from workbench.store.labels import append_labels

CASES = [{"id": "a", "input": "Hi", "output": "Hello", "criteria": "Greets."}]
MEETS = wb.Question("meets", "The reply does this: {{criteria}}")


def give(run, answer, question=MEETS, **how):
    (item,) = items_at(run.stored, [0])
    return append_labels(run.stored.workspace, [item.label(question, "asha", answer, **how)])


def test_people_and_judges_share_one_frame(server, model):
    run, judge = judged(server, model, n=4)
    label(run, [0, 1])
    frame = wb.labels(run)
    assert [*frame.columns[:8]] == "item evaluator rater kind label reason version at".split()  # noqa: SIM905
    assert [*frame["kind"]] == ["human"] * 2 + ["llm"] * 4
    assert [*frame["label"]] == [True, False, True, True, True, True]
    assert set(frame["version"]) == {judge.version}
    assert wb.labels().equals(frame)


def test_asking_for_labels_makes_no_workspace(workspace):
    assert wb.labels().empty
    assert not workspace.exists()


def test_the_latest_label_counts_and_the_history_is_kept():
    run = wb.evaluate(CASES, None, [MEETS])
    give(run, "pass")
    give(run, "no")
    assert [*people(run)["label"]] == [False]
    give(run, None)
    assert people(run).empty
    assert [*people(run, history=True)["label"]] == [True, False, None]


@pytest.mark.parametrize("statement", ["DELETE FROM labels", "UPDATE labels SET rater = 'x'"])
def test_the_store_refuses_to_change_a_label(statement):
    run = wb.evaluate(CASES, None, [MEETS])
    give(run, True)
    with pytest.raises(sqlite3.IntegrityError, match="only ever appended"):
        sqlite3.connect(run.stored.workspace.path).execute(statement)


def test_a_label_follows_its_output_through_a_new_prompt_and_a_new_column():
    give(wb.evaluate(CASES, None, [MEETS]), True)
    reworded = wb.Question("meets", "Does it do this? {{criteria}}")
    later = wb.evaluate([CASES[0] | {"id": "b", "site": "north"}], None, [reworded])
    assert [*people(later)["set_aside"]] == [False]
    assert people(wb.evaluate([CASES[0] | {"output": "Go away"}], None, [MEETS])).empty


def test_new_criteria_or_a_new_scale_set_a_label_aside():
    run = wb.evaluate(CASES, None, [MEETS])
    give(run, True)
    stricter = wb.evaluate([CASES[0] | {"criteria": "Greets by name."}], None, [MEETS])
    rated = run.rescore([wb.Question("meets", MEETS.prompt, scale={1: "no", 2: "yes"})])
    assert [[*people(each)["set_aside"]] for each in (run, stricter, rated)] == [
        [False],
        [True],
        [True],
    ]


def test_a_verdict_under_other_criteria_does_not_follow_the_item(model):
    judge = wb.Judge("meets", MEETS.prompt, model=model)
    run = wb.evaluate(CASES, None, [judge])
    give(run, True)
    wb.evaluate([CASES[0] | {"criteria": "Other."}], None, [judge.edit("A: {{criteria}}")])
    kept = judge.edit("B: {{criteria}}")
    run.rescore([kept])
    assert [*wb.labels(run).query("kind == 'llm'")["version"]] == [judge.version, kept.version]


def test_estimates_use_only_blind_labels_drawn_from_that_run():
    run = wb.evaluate(CASES, None, [MEETS])
    give(run, True, picked="random", blind=True)
    give(run, False)

    def sample(run):
        return [each.label for each in for_estimates(run.reader, labels_on(run.reader)[0])]

    assert sample(run) == sample(run.rescore([MEETS])) == [True]
    assert sample(wb.evaluate(CASES, None, [MEETS])) == [True]  # The same recorded outputs.
    assert sample(wb.evaluate([*CASES, {"input": "More?", "output": "No."}], None, [MEETS])) == []


def halves(cases, agents=None):
    """The half of each output, as its label gives it."""
    run = wb.evaluate(cases, agents, [wb.Question("fine", "It is fine.")])
    items = run.outputs[["item"]]
    wb.add_labels(items.assign(label=True), run, rater="asha")
    return [*people(run).set_index("item")["split"][items["item"]]]


def test_the_halves_are_even_and_keep_a_cases_outputs_together():
    agents = {"a": lambda input: "one", "b": lambda input: "two"}
    splits = halves([{"input": f"q{i}"} for i in range(400)], agents)
    assert splits[::2] == splits[1::2]
    assert 340 < splits.count("sealed") < 460


def test_a_new_reference_moves_no_case_to_the_other_half():
    def given(**reference):
        return halves([{"input": f"q{i}", "output": "a", **reference} for i in range(40)])

    assert given() == given(expected="a") == given(expected="b", expected_tool_calls=[])


def test_letter_case_tells_no_raters_apart():
    run = wb.evaluate([CASES[0], {**CASES[0], "id": "b", "input": "Yo"}], None, [MEETS])
    wb.labelling(run, "asha").label(True)
    assert wb.labelling(run, "Asha").progress()["done"] == 1
    task = wb.task(run, None, ["ASHA"])
    task.labelling("Asha").label(False)
    assert [*people(run)["rater"]] == ["asha", "asha"]
    assert task.progress()["last_active"].notna().all()


def test_a_figure_is_rounded_as_its_percentage_is():
    assert (str(Estimate(0.435, 0.3, 0.6)), f"{0.435:.0%}") == ("0.44 [0.30, 0.60]", "44%")


def test_only_versions_made_after_labelling_began_count_as_edited(server, model):
    run, judge = judged(server, model, n=10)
    label(run, range(10))
    run.rescore([later := judge.edit("Pass multiples of 2.")])
    assert {*wb.labels(run).query("edited")["version"]} == {later.version}
    assert sorted(half(run, "tune") + half(run, "sealed")) == [*range(10)]


def test_answers_are_read_as_people_spell_them():
    assert [*map(MEETS.read, ["Yes", " PASS ", 1, "0", False])] == [True] * 3 + [False] * 2
    rating = wb.Question("clear", "Clear?", scale={1: "no", 2: "yes"}, allow_na=True)
    assert [*map(rating.read, ["2", 1.0, "N/A"])] == [2, 1, "n/a"]
    for wrong in (3, 1.5, True, "pass"):
        with pytest.raises(wb.InputError, match="Expected 1, 2"):
            rating.read(wrong)


def test_an_unknown_question_is_named():
    with pytest.raises(wb.InputError, match='Did you mean "meets"'):
        wb.labelling(wb.evaluate(CASES, None, [MEETS]), "asha", "meet")
