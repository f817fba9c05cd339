"""A random sample stands for a set of items, whatever sheet they came in, and for no other set."""

from dataclasses import asdict

import pytest
from labelled_runs import POLITE, label_some

import workbench as wb
from workbench.records import to_json
from workbench.store._sql import writing

MEETS = wb.Question("polite", "It meets: {{rule}}")
ROWS = [{"id": str(n), "input": f"q{n}", "output": f"a{n}", "rule": f"r{n % 3}"} for n in range(60)]
SAME = {
    "sorted": ROWS[::-1],
    "a column more": [row | {"note": "x"} for row in ROWS],
    "other ids": [row | {"id": f"row {row['id']}"} for row in ROWS],
    "a row twice": [*ROWS, ROWS[0] | {"id": "again"}],
}
OTHER = {
    "a row more": [*ROWS, ROWS[0] | {"id": "new", "output": "new"}],
    "a row less": ROWS[1:],
    "a reply edited": [ROWS[0] | {"output": "mended"}, *ROWS[1:]],
    "a rule edited": [ROWS[0] | {"rule": "easier"}, *ROWS[1:]],
    "a row under a further rule": [*ROWS, ROWS[0] | {"id": "again", "rule": "harder"}],
    "a row left out": [ROWS[0] | {"evaluators": ["short"]}, *ROWS[1:]],
}


def graded(rows, question=MEETS):
    return wb.evaluate(rows, None, [question, wb.checks.length(max=9, name="short")])


def counting(run):
    summary = run.summary()
    return summary["labels"][0] if "labels" in summary else 0


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("change", [*SAME, *OTHER])
def test_labels_count_for_the_same_items_alone(change, is_deleted):
    first = graded(ROWS)
    label_some(wb.labelling(first, "asha"), 25)
    if is_deleted:
        wb.delete_runs(first.id)
    assert counting(graded((SAME | OTHER)[change])) == (25 if change in SAME else 0)


def test_a_column_matters_only_to_the_questions_that_show_it():
    label_some(wb.labelling(graded(ROWS, POLITE), "asha"), 25)
    assert counting(graded(OTHER["a rule edited"], POLITE)) == 25


@pytest.mark.parametrize("change", ["sorted", "a column more", "other ids"])
def test_the_same_items_have_one_shuffle_and_one_sample_in_any_workspace(
    change, tmp_path, monkeypatch
):
    theirs = label_some(wb.labelling(graded(SAME[change]), "ravi"), 30)
    wb.export_workspace(tmp_path / "theirs.wb")
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "ours"))
    run = graded(ROWS)
    assert label_some(wb.labelling(run, "asha"), 10) == theirs[:10]
    assert label_some(wb.labelling(graded(SAME[change]), "asha"), 5) == theirs[10:15]
    wb.merge_workspace(tmp_path / "theirs.wb")
    assert counting(run) == 30


def test_other_items_have_another_shuffle():
    first, other = (wb.labelling(graded(rows), "asha") for rows in (ROWS, ROWS[1:]))
    assert len({*[*first.queue.rows][:10]} & {*[*other.queue.rows][:10]}) < 6


def test_a_live_agent_that_says_the_same_keeps_its_sample_in_another_order():
    cases = [{"id": row["id"], "input": row["input"]} for row in ROWS]
    first, again = (
        wb.evaluate(each, lambda input: "Yes.", POLITE) for each in (cases, cases[::-1])
    )
    label_some(wb.labelling(first, "asha"), 25)
    assert counting(again) == 25
    assert wb.labelling(first, "asha").item.id == wb.labelling(again, "asha").item.id


def test_a_task_goes_on_after_the_sheet_is_sorted():
    first = wb.task(graded(ROWS), MEETS, ["asha"], n=5, name="pilot")
    run = graded(SAME["sorted"])
    grown = wb.task(run, MEETS, ["asha"], n=25, name="pilot")
    assert grown.id == first.id
    label_some(grown.labelling("asha"), 25)
    assert counting(run) == 25 and wb.labelling(run, "asha").progress()["done"] == 25
    assert wb.task(graded(OTHER["a rule edited"]), MEETS, ["asha"], name="pilot").id != first.id


def test_a_run_of_format_1_keeps_its_order_and_lends_it():
    made = graded(ROWS)
    today, stored = [*wb.labelling(made, "asha").queue.rows], made.stored
    with writing(stored.workspace) as db:
        db.execute("UPDATE runs SET plan = ?", (to_json(asdict(stored.plan) | {"sources": None}),))
    then = label_some(wb.labelling(wb.load_run(made.id), "asha"), 25)
    again = graded(SAME["sorted"])
    assert [*wb.labelling(again, "asha").queue.rows][:25] == then != today[:25]
    assert counting(again) == 25


def opens_window(output):
    return "window" in output


def in_two_languages():
    """The check passes no Hindi reply, though nine in ten are good in either language."""
    rows = [
        {"id": n, "input": f"Leak {n}", "output": said if n % 10 else "Sorry.", "lang": lang}
        for lang, said, start in (("en", "Open a window.", 0), ("hi", "खिड़की खोलें।", 30))
        for n in range(start, start + 30)
    ]
    return wb.load_cases(rows)


def label_rightly(run, count):
    rater = wb.labelling(run, "me", "opens_window")
    for _ in range(count):
        rater.label(rater.item.output.text != "Sorry.")


@pytest.mark.parametrize("lang", ["en", "hi"])
def test_nothing_is_implied_for_a_slice_on_which_a_judge_errs_in_another_way(lang):
    cases = in_two_languages()
    label_rightly(wb.evaluate(cases, None, [opens_window]), 60)
    said = " ".join(str(wb.evaluate(cases.where(lang=lang), None, [opens_window])).split())
    assert "It errs in another way here" in said and "people would pass" not in said


def test_a_few_labels_are_not_pulled_towards_a_rate_that_they_rule_out():
    good = [case for case in in_two_languages().where(lang="hi") if case.output.text != "Sorry."]
    label_rightly(run := wb.evaluate(good, None, [opens_window]), 12)
    assert run.summary()["corrected"].item() == 1


def test_a_change_in_a_rate_stays_within_a_hundred_points():
    cases = in_two_languages()
    whole, part = (wb.evaluate(c, None, [opens_window]) for c in (cases, cases.where(lang="en")))
    few = wb.evaluate([*cases][30:32], None, [opens_window])
    for sides in (whole, part), (whole, few), (few, whole):
        assert wb.compare(*sides).table[["low", "high"]].abs().max(axis=None) <= 1


def test_one_label_does_not_swing_a_rate():
    good = [case for case in in_two_languages().where(lang="hi") if case.output.text != "Sorry."]
    label_rightly(run := wb.evaluate(good, None, [opens_window]), 1)
    assert run.summary()["corrected"].item() < 0.1
    assert not run.gates(min_rate=0.8)


def test_a_corrected_rate_is_not_compared_with_one_from_a_single_label():
    def labelled(bot, count):
        rows = [{"id": n, "output": f"{bot} {n} {'' if n % 10 else 'window'}"} for n in range(60)]
        label_rightly(run := wb.evaluate(rows, None, [opens_window]), count)
        return run

    comparison = wb.compare(labelled("a", 30), labelled("b", 1))
    assert comparison.table[["baseline", "candidate"]].iloc[0].tolist() == pytest.approx([0.1, 0.1])
    assert "the candidate has too few labels" in " ".join(comparison.notes)
