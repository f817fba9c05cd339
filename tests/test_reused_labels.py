"""People outrank judges in a run that reuses the outputs that they labelled."""

import pytest

import workbench as wb
from workbench.analysis.items import items_at
from workbench.evaluators.question import Question
from workbench.store.labels import append_labels

pytestmark = pytest.mark.slow
CASES = [{"id": str(n), "input": str(n)} for n in range(500)]


def echo(input):
    return input


def lenient(output):
    return True


def evaluate(cases, agent=echo, **options):
    return wb.evaluate(cases, agent, [lenient], progress=False, **options)


def label(run, rows):
    """People pass the even numbers."""
    asked, how = Question("lenient", "?"), {"picked": "random", "blind": True, "weight": 1.0}
    labels = [
        item.label(asked, "asha", int(item.case.id) % 2 == 0, "", **how)
        for item in items_at(run.stored, rows)
    ]
    append_labels(run.stored.workspace, labels)
    return run


def corrected(run):
    return run.summary().filter(regex="^corrected(_low|_high)?$|^labels$").iloc[0].tolist()


@pytest.fixture
def first():
    return label(evaluate(CASES[:200]), range(60))


def test_the_same_outputs_have_the_same_corrected_rate_through_every_reuse(first):
    again = evaluate(CASES[:200], reuse=evaluate(CASES[:200], reuse=first))
    assert corrected(again) == corrected(first) == corrected(again.rescore([lenient]))
    assert not again.gates(min_rate=0.9)
    assert again.leaderboard()["rate"].item() == pytest.approx(0.5)


def test_new_outputs_could_fall_either_way_until_the_run_has_labels_of_its_own(first):
    _, low, high, _ = corrected(first)
    grown = evaluate(CASES[:250], reuse=first)
    rate, lower, higher, labels = corrected(grown)
    assert (rate, labels) == (pytest.approx(0.5), 60) and lower < low and higher > high
    assert grown.leaderboard()["basis"].item() == "labels"
    assert corrected(label(grown, range(190, 220)))[3] == 30


def test_labels_do_not_speak_for_mostly_new_outputs_or_another_agent(first):
    assert "corrected" not in evaluate(CASES, reuse=first).summary()
    agents = {"echo": echo, "other": lambda input: input if int(input) < 40 else "?"}
    assert evaluate(CASES[:200], agents, reuse=first).summary()["labels"].tolist() == [60, 0]


def test_dropping_the_cases_that_people_failed_leaves_no_sample(first):
    kept = [case for n, case in enumerate(CASES[:200]) if n >= 60 or n % 2 == 0]
    assert "corrected" not in evaluate(kept, reuse=first).summary()


def test_until_clear_does_not_stop_on_a_pass_that_people_contradict(first):
    again = evaluate(CASES[:250], reuse=first, until="clear", min_rate=0.7)
    assert not again.gates(min_rate=0.7)


def seen_in(run):
    """All that its labels have a say in."""
    said = [corrected(run), run.leaderboard()["rate"].item(), bool(run.gates(min_rate=0.9))]
    return [*said, len(wb.labels(run)), wb.agreement(run).judges["n"].tolist()]


@pytest.mark.parametrize("order", [[[0, 1]], [[0], [1]], [[1], [0]]])
def test_inherited_labels_outlast_the_runs_that_they_came_through(first, order):
    between = evaluate(CASES[:220], reuse=first)
    heirs = [evaluate(CASES[:200]), evaluate(CASES[1:250], reuse=between)]
    before = [*map(seen_in, heirs)]
    for some in order:
        wb.delete_runs([(first, between)[n] for n in some])
        assert [seen_in(wb.load_run(run.id)) for run in heirs] == before
    assert [seen_in(run.rescore([lenient])) for run in heirs] == before
    assert "when last measured" in str(evaluate(CASES[300:]).gates(min_rate=0.9))


def test_inherited_labels_go_with_an_export(first, tmp_path, monkeypatch):
    heir = evaluate(CASES[:250], reuse=first)
    before = seen_in(heir)
    wb.delete_runs(first)
    wb.export_workspace(tmp_path / "all.wb")
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "elsewhere"))
    wb.merge_workspace(tmp_path / "all.wb")
    assert seen_in(wb.load_run(heir.id)) == before


def test_deleting_a_run_makes_no_sample_of_what_was_none(first):
    kept = [case for n, case in enumerate(CASES[:200]) if n >= 60 or n % 2 == 0]
    weeded = evaluate(kept, reuse=first)
    other = evaluate(CASES[:200], lambda input: input if int(input) < 100 else "?")
    wb.delete_runs(first)
    assert all("corrected" not in wb.load_run(run.id).summary() for run in (weeded, other))
