import json
import re

import numpy as np
import pandas as pd
import pytest
from labelled_runs import POLITE, judge_that, recorded

import workbench as wb
from workbench.views.comparison import FlipFinder


def label(run, n, truth, evaluators=None, **options):
    """Label the first `n` items of the random queue. `truth` is given the case's number."""
    session = wb.labelling(run, "asha", evaluators, **options)
    for _ in range(n):
        session.label(truth(int(session.item.case.id)))


def corrected(run):
    return run.summary().loc[0, ["corrected", "corrected_low", "corrected_high"]].tolist()


def test_random_blind_labels_correct_a_lenient_judge(server, model):
    run = recorded(200, [judge_that(lambda n: n % 10 > 0, server, model)])
    assert "corrected" not in run.summary()
    label(run, 60, lambda n: n % 2 == 1)
    row = run.summary().iloc[0]
    assert row.corrected_low < 0.5 < row.corrected_high < row.low and row.labels == 60
    for shown in repr(run), run._repr_html_():
        assert "polite: corrected by 60 labels" in shown and "the judge alone says 90%" in shown

    people = wb.labels(run).query("kind == 'human'").set_index("item")["label"]
    by_hand = wb.corrected_rate(run.scores.set_index("item")["passed"], people)
    assert corrected(run) == pytest.approx(by_hand)


def test_the_runs_line_accounts_for_every_label_that_was_given():
    run = recorded(100, [wb.Question("polite", "The reply is polite.", allow_na=True)])
    label(run, 25, lambda n: n % 2 == 1)
    assert "by 25 labels" in repr(run) and "other labels" not in repr(run)

    session = wb.labelling(run, "asha")
    session.skip()
    for _ in range(3):
        session.label("n/a")
    seen = {*wb.labels(run)["item"]}
    unseen = run.outputs["case_id"][~run.outputs["item"].isin(seen)]
    wb.add_labels([{"id": id, "label": True} for id in unseen[:2]], run, rater="ravi")
    label_again = wb.labelling(run, "meena")
    label_again.label(True)
    assert session.progress()["done"] == 28
    (line,) = [line for line in repr(run).splitlines() if "by 25 labels" in line]
    assert line.endswith(
        "These outputs have other labels, which that leaves out: 3 marked n/a, "
        "2 given in another run, or not blind and at random. "
        "Also used: 1 more label on the same items, by averaging."
    )
    wb.add_labels([{"id": id, "label": False} for id in run.outputs["case_id"]], run, rater="uma")
    assert "102 given in another run" in repr(run) and "Also used: 1 more label" in repr(run)


def live(changed=()):
    cases = [{"id": str(n), "input": f"Q{n}"} for n in range(40)]
    reply = lambda input: "Other." if input in changed else "Please."  # noqa: E731
    return wb.evaluate(cases, reply, {"polite": lambda input, output: input != "Q7"})


def test_running_a_cell_again_with_the_same_outputs_keeps_the_sample():
    first = live()
    label(first, 22, lambda n: n % 2 == 1, "polite")
    again = live()
    assert again.summary()["labels"].item() == 22 and corrected(again) == corrected(first)
    following = [wb.labelling(run, "asha", "polite").item.case.id for run in (first, again)]
    assert following[0] == following[1]
    label(again, 1, bool, "polite")
    assert [run.summary()["labels"].item() for run in (first, again)] == [23, 23]


def test_labels_drawn_from_other_outputs_correct_nothing_and_are_accounted_for():
    rows = [{"id": str(n), "label": False} for n in range(12)]
    wb.add_labels(rows, live(), evaluator="polite", rater="asha", picked="random")
    edited = live(changed={"Q39"})
    unused = "polite: the labels on 12 outputs don't correct its rate"
    assert "corrected" not in edited.summary() and unused in repr(edited)
    (gate,) = [each for each in edited.gates(min_rate=1).gates if not each.passed]
    assert [line.partition(":")[0] for line in gate.cases] == ["7"]

    rows = [{"id": "20", "label": True}]
    wb.add_labels(rows, edited, evaluator="polite", rater="asha", picked="random")
    assert "corrected by 1 label" in repr(edited) and unused in repr(edited)


def test_imported_labels_weigh_as_much_as_the_panels(server, model):
    run = recorded(200, [judge_that(lambda n: n % 10 > 0, server, model)])
    label(run, 40, lambda n: n % 2 == 1)
    wb.add_labels([{"id": "0", "label": False}], run, rater="ravi", picked="random")
    assert set(wb.labels(run)["weight"].dropna()) == {1}
    assert np.ptp(corrected(run)[1:]) < 0.35


@pytest.mark.parametrize("options", [{"blind": False}, {"queue": "doubtful"}])
def test_other_labels_correct_nothing(server, model, options):
    run = recorded(20, [judge_that(bool, server, model)])
    label(run, 10, bool, **options)
    assert "corrected" not in run.summary()
    with pytest.raises(wb.InputError, match="no random, blind label"):
        run.labels_needed(0.1)


def test_each_group_and_agent_is_corrected_by_its_own_labels():
    cases = [{"id": str(n), "input": f"Q{n}", "labels": "ab"[n % 2]} for n in range(30)]
    agents = {"kind": lambda input: "Please.", "curt": lambda input: "No."}
    run = wb.evaluate(cases, agents, {"polite": lambda output: True})
    session = wb.labelling(run, "asha", "polite")
    while item := session.item:
        session.label(item.output.text == "Please." and item.case.fields["labels"] == "a")
    summary = run.summary(by="labels")
    assert summary["case_labels"].tolist() == ["a", "b", "a", "b"]
    assert summary["corrected"].tolist() == [1, 0, 0, 0] and set(summary["labels"]) == {15}
    assert corrected(run["kind"])[0] == 0.5


def test_ratings_pass_at_their_mark(server, model):
    server.script = lambda request: json.dumps({"reason": "", "verdict": 3})
    scale = {1: "bad", 2: "fair", 3: "good"}
    run = recorded(30, [wb.Judge("clear", "How clear?", scale=scale, pass_at=2, model=model)])
    label(run, 30, lambda n: n % 3 + 1)
    assert corrected(run)[0] == pytest.approx(2 / 3)


def test_a_question_rests_on_people_alone_and_counts_crashes():
    def agent(input):
        assert int(input) >= 10
        return input

    run = wb.evaluate([{"id": str(n), "input": str(n)} for n in range(50)], agent, [POLITE])
    assert run.summary()["rate"].isna().all()
    label(run, 40, lambda n: n % 2 == 0)
    assert corrected(run)[0] == pytest.approx(0.4)
    assert "by people" in repr(run) and "judge" not in repr(run)


def test_a_check_that_was_rewritten_is_corrected_by_the_labels_alone():
    run = recorded(200, [wb.checks.length(max=7, name="short")])
    label(run, 60, lambda n: n < 30, "short")
    again = run.rescore([wb.checks.length(max=6, name="short")])
    people = wb.labels(run).query("kind == 'human'")["label"]
    assert again.summary()["labels"][0] == 60
    assert corrected(again)[0] == pytest.approx(people.mean())


def test_failures_in_the_tuning_half_count_after_an_edit(server, model):
    judge = judge_that(lambda n: True, server, model)
    run = recorded(80, [judge])
    session, failed = wb.labelling(run, "asha"), 0
    for _ in range(37):
        fails = session.item.split == "tune" and failed < 8
        session.label(not fails)
        failed += fails
    edited = run.rescore([judge.edit("It says please.")])
    assert corrected(edited)[0] == pytest.approx(29 / 37) and corrected(edited)[2] < 0.95
    assert not edited.gates(min_rate=0.95)
    said = repr(wb.agreement(edited))
    assert 'people gave every sealed item "pass"' in said and "every human label" not in said


def test_a_few_labels_decide_once_they_cap_the_rate_below_the_judges(server, model):
    run = recorded(24, [judge_that(lambda n: n > 1, server, model)])
    rows = [{"id": str(n), "label": n > 2} for n in range(18)]
    wb.add_labels(rows, run, rater="asha", picked="random")
    assert corrected(run)[0] <= 21 / 24 and not run.gates(min_rate=0.9)


@pytest.mark.parametrize("labels", [40, 38])
def test_an_edit_does_not_move_a_rate_that_is_mostly_labelled(server, model, labels):
    judge = judge_that(lambda n: False, server, model)
    run = recorded(40, [judge])
    label(run, labels, lambda n: n < 19)
    edited = run.rescore([judge.edit("It says please.")])
    assert corrected(edited)[0] == pytest.approx(corrected(run)[0])
    assert corrected(edited) == pytest.approx(corrected(run), abs=0.01)
    assert edited.summary()["labels"].item() == labels and "sealed" not in repr(edited)
    assert not edited.gates(min_rate=0.51)


def test_the_labels_that_a_width_takes(server, model):
    run = recorded(400, [judge_that(lambda n: n % 3 > 0, server, model)])

    def truth(n):
        return (n % 3 > 0) != (n % 10 == 0)

    label(run, 40, truth)
    needed = run.labels_needed(0.15)
    assert f"label about {needed['more'][0]} more" in repr(needed)
    label(run, needed["more"][0], truth)
    assert np.ptp(corrected(run)[1:]) == pytest.approx(0.15, abs=0.05)
    assert run.labels_needed(0.9)["more"][0] == 0
    assert "needs more cases" in repr(run.labels_needed(0.01))


@pytest.mark.slow
def test_the_interval_holds_after_the_judge_learnt_its_tuning_rows(server, model):
    """From labels to lab to summary. Trusting its verdicts there covers far less often."""
    size, trials, draw = 150, 40, np.random.default_rng(0)
    truth = draw.random((trials, size)) < 0.5
    guess = truth | (draw.random((trials, size)) < 0.6)
    learnt = set()

    def reply(request):
        asked = request["messages"][-1]["content"]
        key = tuple(map(int, re.search(r"reply (\d+) (\d+)", asked).groups()))
        passes = truth[key] if "Tuned" in asked and key in learnt else guess[key]
        return json.dumps({"reason": "", "verdict": "pass" if passes else "fail"})

    server.script, held, naive = reply, [], []
    for trial in range(trials):
        judge = wb.Judge(f"good{trial}", "It is good.", model=model)
        cases = [
            {"id": str(n), "input": f"Q {trial} {n}", "output": f"reply {trial} {n}"}
            for n in range(size)
        ]
        run = wb.evaluate(cases, None, [wb.Question(judge.name, "It is good.")])
        drawn = draw.choice(size, 50, replace=False)
        labels = pd.DataFrame({"id": drawn, "label": truth[trial, drawn]})
        wb.add_labels(labels, run=run, rater="script", picked="random")
        lab = wb.Lab(judge, run)
        learnt |= {(trial, int(row.item.case.id)) for row in lab.tune}
        tuned = run.rescore([lab.run("Tuned.")])

        _, low, high = corrected(tuned)
        held.append(low <= truth[trial].mean() <= high)
        verdicts = tuned.scores["passed"]
        _, low, high = wb.corrected_rate(verdicts, labels.set_index("id")["label"])
        naive.append(low <= truth[trial].mean() <= high)
    assert np.mean(held) >= 0.93 > np.mean(naive)


def test_a_handful_of_labels_gives_no_corrected_rate_and_says_why(server, model):
    run = recorded(200, [judge_that(lambda n: n % 2, server, model)])
    notes = []
    for more in 3, 9, 8:
        label(run, more, lambda n: n % 2 == 1)
        row = run.summary().loc[0]
        assert np.isnan(row.corrected) == (row.labels == 3) == ("corrected 0" not in repr(run))
        notes.append(row.corrected_note)
    assert notes == ["only 3 labels; 10 needed", "rough: 12 labels; 20 advised", "from 20 labels"]


def test_a_rescoring_is_shown_by_the_name_of_its_outputs():
    run = recorded(2)
    again = run.rescore([POLITE])
    assert repr(again).startswith("Run first (rescored):") and again.id in repr(again)
    assert "first (rescored)" in again._repr_html_() and wb.load_run("first").id == run.id


def test_the_cases_that_changed_go_by_labels_where_those_decide():
    def right(output):
        return output.startswith("old")

    def side(name, is_right):
        cases = [{"id": str(n), "input": f"q{n}", "output": f"{name} {n}"} for n in range(30)]
        run = wb.evaluate(cases, None, [right], name=name)
        label(run, 30, is_right, ["right"])
        return run

    compared = wb.compare(side("old", lambda n: n < 10), side("new", lambda n: n > 0))
    changed = compared.changed.set_index("case_id")
    assert changed["change"].to_dict() == {"0": "worse"} | {str(n): "better" for n in range(10, 30)}
    assert changed.loc["10", "candidate_reason"] == "People passed this. The evaluator failed it."
    finder = FlipFinder(compared)
    (view,) = finder.views(finder.flips_of(None).query("case_id == '10'"))
    shown = [(each["outcome"], each["scores"][0]["outcome"]) for each in view["sides"]]
    assert shown == [("failed", "failed"), ("passed", "passed")]


def test_a_questions_unlabelled_outputs_have_not_changed():
    def side(name, answer):
        cases = [{"id": str(n), "input": f"q{n}", "output": f"{name} {n}"} for n in range(40)]
        label(run := wb.evaluate(cases, None, [POLITE], name=name), 25, lambda n: answer)
        return run, {*run.outputs["case_id"][run.outputs["item"].isin(wb.labels(run)["item"])]}

    (old, ours), (new, theirs) = side("old", False), side("new", True)
    assert {*wb.compare(old, new).changed["case_id"]} == ours & theirs


def test_a_run_says_when_its_judge_passes_nothing(server, model):
    assert "failed all 25" in repr(recorded(25, [judge_that(lambda n: False, server, model)]))
    some = judge_that(lambda n: n == 3, server, model, "The reply is kind.")
    assert "failed all" not in repr(recorded(25, [some]))
