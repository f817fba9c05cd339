"""No change to the test, and no second try, gets a regression past a baseline."""

import pytest
from helpers import questions

import workbench as wb


def right(output):
    return {"yes": True, "no": False}[output]


def answers(output):
    return bool(output)


def night(wrong=(), cases=range(60), evaluators=(right,), name="nightly", lost=(), **fields):
    """The evaluator raises on the `lost` cases."""
    said = dict.fromkeys(wrong, "no") | dict.fromkeys(lost, "?")
    rows = [
        {"id": f"q{n}", "input": f"Question {n}?", "output": said.get(n, "yes")}
        | {field: value(n) for field, value in fields.items()}
        for n in cases
    ]
    scorers = evaluators if isinstance(evaluators, dict) else list(evaluators)
    return wb.evaluate(rows, None, scorers, name=name, progress=False)


def gates(run, **limits):
    return run.gates(**({"baseline": "nightly"} | limits))


@pytest.mark.slow
def test_a_job_fails_until_the_regression_is_mended():
    good = night()
    tries = [night(range(20)) for _ in range(3)]
    for run in tries[::-1]:
        assert not gates(run)
        assert good.id in str(gates(run))
    assert "Passed over: 2 later runs" in str(gates(tries[-1]))
    assert not gates(night(range(20), name="a branch"))
    mended = night()
    assert gates(mended)
    assert mended.id in str(gates(night()))


def test_the_baseline_follows_an_improvement_and_each_limit_has_its_own():
    night(range(30)), night()
    assert not gates(night(range(20)))
    night(range(3))
    again = night(range(3))
    assert gates(again)
    assert not gates(again, max_drop=0)


def test_a_change_that_was_meant_is_accepted():
    night()
    meant = night(range(20))
    assert f"set accept to {meant.id}" in str(gates(meant))
    assert gates(meant, accept=meant.id)
    assert gates(night(range(20)), accept=meant)
    assert not gates(night(range(35)), accept=meant)
    assert "no finished run" in str(gates(night(), accept="yesterday"))


def test_a_slow_slide_fails():
    passed = [bool(gates(night(range(4 * number)))) for number in range(5)]
    assert passed[1:] == [True, False, False, False]


@pytest.mark.parametrize(
    "changed",
    [
        {"answers": answers, "renamed": right},
        {"answers": answers},
        {"answers": answers, "right": lambda output: output in ("yes", "no")},
    ],
)
def test_a_changed_evaluator_fails_every_try_until_the_baseline_is_scored_again(changed):
    good = night(evaluators=[right, answers])
    for _ in range(2):
        found = gates(night(range(30), evaluators=changed))
        assert not found
        assert "rescore" in str(found)
    good.rescore(changed, name="nightly", progress=False)
    assert bool(gates(night(range(30), evaluators=changed))) == ("renamed" not in changed)
    assert gates(night(evaluators=changed))


def test_more_cases_and_evaluators_are_welcome():
    night()
    assert gates(night(cases=range(90), evaluators=[right, answers]), max_drop=0)


def test_another_jobs_name_means_its_newest_test():
    night(name="main", evaluators=[answers]), night(name="main")
    assert gates(night(), baseline="main")


@pytest.mark.slow
def test_cases_that_were_dropped_or_edited_may_have_broken():
    night(range(5))
    for _ in range(2):
        assert "with 20 cases dropped or edited" in str(gates(night(cases=range(40))))
    edited = night(expected=lambda n: "easier" if n >= 40 else None)
    assert not gates(edited)
    assert not gates(night(range(5), cases=range(59)), max_drop=0)
    assert gates(night(cases=range(5, 60)), max_drop=0)


def test_a_baseline_with_gaps_hides_nothing(model):
    outage = night(lost=range(20), name="outage")
    assert not gates(night(range(20), name=None), baseline=outage)
    assert gates(night(name=None), baseline=outage)

    night(), night(lost=range(20))
    assert not gates(night(range(20)))
    stopped = wb.evaluate(questions(60), model, [right], max_calls=2, name="stopped")
    for baseline in stopped, "stopped":
        assert "unfinished" in str(gates(night(), baseline=baseline))


def test_a_baseline_that_crashed_where_the_agent_is_now_wrong():
    def agent(input):
        return 1 / 0 if int(input.split()[1][:-1]) < 20 else "yes"

    crashed = wb.evaluate(questions(60), agent, [right], progress=False)
    assert not gates(night(range(20)), baseline=crashed)
    assert gates(night(), baseline=crashed)
    assert "dropped or edited" in str(gates(night(cases=range(45)), baseline=crashed))
    assert not gates(night(cases=range(45)), baseline=crashed)


@pytest.mark.parametrize(
    ("scale", "good", "poor", "fair"),
    [((0, 10), 9, 0, 8), ((10, 0), 1, 10, 2), (None, 0.9, 0, 0.8)],
)
def test_a_collapse_fails_on_any_scale_though_it_is_not_clear(scale, good, poor, fair):
    def score(output):
        return float(output)

    if scale:
        score.scale = scale

    def run(values):
        cases = [{"id": f"q{n}", "output": str(each)} for n, each in enumerate(values)]
        return wb.evaluate(cases, None, [score], progress=False)

    before = run([good] * 8)
    assert "a quarter of its scale" in str(run([poor] * 5 + [good] * 3).gates(baseline=before))
    assert run([fair] * 2 + [good] * 6).gates(baseline=before)
    if scale:
        assert run(["?"] * 8).summary()[["low", "high"]].iloc[0].tolist() == [0, 10]


def test_a_fall_in_too_few_clusters_to_test_fails():
    talks = {"conversation_id": lambda n: n // 12}
    before = night(**talks)
    assert "too few cases" in str(gates(night(range(60), **talks)))
    assert gates(night(range(3), **talks), baseline=before, max_drop=0.1)
    assert gates(night(**talks), baseline=before)


@pytest.mark.parametrize("name", ["nightly", "a branch"])
def test_a_first_run_that_mostly_crashed_is_no_baseline(name):
    def agent(input):
        return "yes"

    def crashing(input):
        return "yes" if int(input) < 13 else 1 / 0

    cases = [{"input": str(n)} for n in range(33)]
    _, good = (wb.evaluate(cases, {"a": a}, [right], name="nightly") for a in (crashing, agent))
    report = gates(wb.evaluate(cases, {"a": agent}, [right], name=name))
    assert report and good.id in str(report)
