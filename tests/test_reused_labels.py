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
