"""Labels beside errors, and questions that only people answer."""

import pandas as pd
import pytest

import workbench as wb
from workbench.analysis import display

CASES = [{"id": f"c{n}", "input": str(n)} for n in range(80)]
HELPFUL = wb.Question("helpful", "Is it helpful?")
STARS = wb.Question("stars", "How good is it?", scale={1: "bad", 2: "fair", 3: "good"}, pass_at=3)


def good(input):
    return f"fine {input}"


def poor(input):
    if input == "79":
        raise ValueError
    return f"{'bad' if int(input) % 2 else 'okay'} {input}"


def lenient(output):
    return True


def brittle(output):
    assert "bad" not in output
    return True


def label(run, evaluator, n, answers=(False, True)):
    rows = run.outputs.head(n)
    labels = [answers["bad" not in output] for output in rows["output"]]
    sheet = pd.DataFrame({"item": rows["item"], "label": labels})
    wb.add_labels(sheet, run, evaluator=evaluator, rater="a", picked="random")


@pytest.mark.parametrize("n", [2, 8, 12, 18, 30])
def test_labels_that_fail_the_unscored_rows_do_not_raise_the_rate(n):
    run = wb.evaluate(CASES, poor, [brittle])
    label(run, "brittle", n)
    assert not run.gates(min_rate=0.51, max_errors=80).passed
    assert run.leaderboard()["rate"][0] == pytest.approx(0.5)


def test_two_answers_to_a_question_pass_no_high_limit_and_fail_no_other():
    run = wb.evaluate(CASES, good, [HELPFUL, lenient])
    label(run, "helpful", 2)
    assert not run.gates(min_rate={"helpful": 0.95}).passed
    assert run.gates(min_rate=0.95).passed
    assert run.leaderboard()["rate"][0] == 1
    label(run, "helpful", 20)
    assert run.gates(min_rate={"helpful": 0.95}).passed


@pytest.mark.parametrize("question, answers", [(HELPFUL, (False, True)), (STARS, (1, 3))])
def test_a_fall_that_only_people_saw_fails_the_gates(question, answers):
    old, new = (wb.evaluate(CASES, agent, [question, lenient]) for agent in (good, poor))
    label(old, question.name, 40, answers)
    assert wb.compare(old, new).evaluators == ["lenient"]
    assert new.gates(baseline=old, min_rate=0.9, max_errors=1).passed

    label(new, question.name, 40, answers)
    comparison = wb.compare(old, new)
    row = comparison.table.set_index("evaluator").loc[question.name]
    assert (row.verdict, row.basis, row.baseline) == ("worse", "labels", 1)
    assert row.candidate == pytest.approx(0.5 * 79 / 80)
    changed = comparison.changed.groupby("evaluator")["case_id"].agg(set)
    assert changed.to_dict() == {
        "lenient": {"c79"},
        question.name: {"c79", *(f"c{n}" for n in range(1, 40, 2))},
    }
    assert "nan" not in repr(comparison)
    assert not new.gates(baseline=old, max_errors=1).passed
    assert not new.gates(min_rate=0.9, max_errors=1).passed
    assert old.gates(baseline=new, min_rate=0.9, max_drop=0.05).passed


def test_a_summary_draws_the_corrected_rate():
    run = wb.evaluate(CASES[:60], poor, [lenient])
    label(run, "lenient", 30)
    assert display.bar(next(run.summary().itertuples()))[0] == 0.5
    assert "left:calc(50.0%" in run._repr_html_()


def test_a_run_claims_no_figure_where_nothing_was_scored():
    label(wb.evaluate(CASES, good, [brittle]), "brittle", 20)
    shown = repr(wb.evaluate([CASES[1], CASES[3]], poor, [brittle]))
    assert "when last measured" in shown and "where it says" not in shown
    assert "(0 scored)" in repr(wb.evaluate(CASES[78:], poor, [HELPFUL]))


@pytest.mark.parametrize("limit", ["min_rate", "min_lower_bound"])
def test_a_failed_gate_lists_no_output_that_people_passed(limit):
    run = wb.evaluate(CASES[:30], poor, {"harsh": lambda output: False})
    label(run, "harsh", 24)
    gate = run.gates(**{limit: 0.9}).gates[-1]
    assert "corrected by 24 labels" in gate.found
    assert len(gate.examples) + gate.more == 12 + 6
    assert all(int(line.split()[0][1:]) % 2 for line in gate.examples)


def test_never_lists_what_it_counts():
    run = wb.evaluate(CASES[:8], poor, {"broken": lambda output: 1 / 0})
    label(run, "broken", 8)
    gate = run.gates(never="broken").gates[-1]
    assert gate.found.startswith("4 of 8 failed") and len(gate.examples) + gate.more == 4
