"""A fault never turns a failed gate into a pass, and people outrank the evaluator."""

import random

import pytest
from helpers import verdict
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import workbench as wb

N = 24
CASES = [{"id": f"q{n}", "input": str(n), "conversation_id": n // 2} for n in range(N)]
ROWS = st.sets(st.integers(0, N - 1))


def run_of(bad=(), crashed=(), unscored=()):
    """A bad answer fails, scores low, and is long, slow and dear."""

    async def agent(input):
        n = int(input)
        if n in crashed:
            raise ConnectionError
        size = 9 if n in bad else 1
        return wb.Output("?" if n in unscored else str(size), latency_s=size, cost=size / 1000)

    # They read nothing but the output, so that every run has the same versions of them.
    evaluators = {
        "good": lambda output: int(output) == 1,
        "quality": lambda output: 1 / int(output),
        "length": lambda output: 10 * int(output),
    }
    return wb.evaluate(CASES, agent, evaluators, progress=False)


def failed(run, **limits):
    found = run.gates(max_errors=N, lower_is_better="length", **limits)
    return {gate.name for gate in found.gates if not gate.passed}


@settings(max_examples=8, phases=[Phase.generate])
@given(bad=ROWS, others=ROWS, seed=st.integers(0, 99), max_drop=st.sampled_from([None, 0.1]))
def test_no_fault_turns_a_failed_gate_into_a_pass(bad, others, seed, max_drop):
    """Most of the faults are on the very rows that fail, where they would help most."""
    draw = random.Random(seed)
    broken = {n for n in bad if draw.random() < 0.9} | {n for n in others if draw.random() < 0.1}
    crashed = {n for n in broken if draw.random() < seed % 3 / 2}
    limits = {
        "min_rate": 0.9,
        "min_lower_bound": 0.6,
        "never": "good",
        "min_mean": {"quality": 0.9},
        "max_mean": {"length": 20},
        "max_latency": 2,
        "max_cost_per_case": 0.002,
        "baseline": run_of(),
        "max_drop": max_drop,
    }
    whole = run_of(bad)
    still = failed(run_of(bad, crashed, broken), **limits)
    assert failed(whole, **limits) <= still

    against = {"baseline": limits["baseline"], "max_drop": max_drop}
    if any(name.startswith("good") for name in failed(whole, **against)):
        assert failed(whole, **against | {"baseline": run_of((), crashed, broken)})


def test_unscored_rows_count_against_a_gate_that_allows_errors():
    run = run_of(unscored=range(6))
    said = str(run.gates(max_errors=6, min_rate=0.8, never="good", min_mean={"quality": 0.8}))
    assert "good passes at least 80%. Found: 75% (18 of 18, and 6 unscored" in said
    assert "good never fails. Found: 0 of 18 failed, and 6 more have no score" in said
    assert "quality averages at least 0.8. Found: 0.75 over 24" in said
    assert run.gates(max_errors=6, min_rate=0.75, min_mean={"quality": 0.75})
    assert "any value" in str(run.gates(max_errors=6, max_mean={"length": 50}))


def test_a_gate_counts_a_conversation_once():
    run = run_of()
    assert "0 of 24 in 12 clusters; at most 22.1%" in str(run.check(never="good"))
    assert not run.gates(min_lower_bound=0.85)


@pytest.fixture
def lenient(server, model):
    server.script = lambda request: verdict("pass")
    return wb.Judge("good", "It is good.", model=model)


def judged(judge, name, bad_every, labels=0, n=120):
    cases = [
        {"input": f"q{i}", "output": f"{name} {'BAD' if i % bad_every == 1 else 'fine'} {i}"}
        for i in range(n)
    ]
    run = wb.evaluate(cases, None, [judge], name=name, progress=False)
    session = wb.labelling(run, "asha") if labels else None
    for _ in range(labels):
        session.label("BAD" not in session.item.output.text)
    return run


def test_peoples_labels_decide_and_the_gate_says_so(lenient):
    old, new = judged(lenient, "old", 1, 40), judged(lenient, "new", 2, 40)
    found = new.gates(min_rate=0.9, min_lower_bound=0.8, never="good", baseline=old)
    assert found.to_frame()["passed"].tolist() == [True, True, False, False, False, True, False]
    assert "corrected by 40 labels; the evaluator passed 120 of 120" in str(found)
    assert "(asha): failed" in str(found)
    assert old.gates(min_rate=0.9, never="good")

    later = judged(lenient, "later", 2).gates(min_rate=0.9)
    assert "by the judge alone" in str(later)
    assert "caught 0% of failures" in str(later)


def test_a_few_labels_do_not_sway_a_rate_but_one_breaks_never(lenient):
    run = judged(lenient, "run", 60, labels=3)
    assert "not corrected, with only 3 labels" in str(run.check(min_rate=0.95))
    wb.add_labels([{"id": run.cases[1].id, "label": False}], run=run, rater="ravi")
    assert run.gates(min_rate=0.95)
    assert "by people's labels" in str(run.gates(never="good"))
    assert not run.gates(never="good")


def test_a_question_for_people_is_gated_by_its_labels():
    question = wb.Question("good", "It is good.")
    with pytest.raises(wb.InputError, match="Label some"):
        judged(question, "none", 2).gates(min_rate={"good": 0.5})
    run = judged(question, "some", 2, labels=30, n=30)
    assert "50% (by 30 labels" in str(run.check(min_rate={"good": 0.5}))
    assert not run.gates(never="good")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["crashed", "unscored"])
@pytest.mark.parametrize(
    ("down", "bad", "max_drop"),
    [
        (range(12, 22), range(12), None),
        (range(12), range(12), None),
        (range(16, 24), range(2), 0.1),
        (range(16, 24), range(5), None),
    ],
)
def test_the_baselines_crashes_offset_no_fault_of_the_candidate(down, bad, max_drop, fault):
    limits = {"baseline": run_of(crashed=down), "max_drop": max_drop}
    whole = failed(run_of(bad), **limits)
    assert any(name.startswith("good") for name in whole)
    assert whole <= failed(run_of(bad, **{fault: bad}), **limits)
