import numpy as np
import pandas as pd
import pytest
from traffic import good, judged, label_truly, traffic

import workbench as wb


def district(log, random):
    return random.choice(["Patna", "Gaya", "Arwal"], len(log), p=[0.8, 0.17, 0.03])


def ids(cases):
    return {case.id for case in cases}


@pytest.fixture(scope="module")
def log():
    """Nine in ten replies are good, but only two in ten in the smallest district."""
    chance = lambda log, _: np.where(log["district"] == "Arwal", 0.2, 0.9)  # noqa: E731
    return wb.load_traces(traffic(5, 1000, chance, district=district))


def test_each_stratum_gets_its_share(log):
    sample = wb.sample(log, judges=0.12, people=0.02, by=["district", "length"])
    assert (len(sample), len(sample.people)) == (600, 100)
    assert ids(sample.people) < ids(sample)
    assert (sample.strata["judges"] - 0.12 * sample.strata["traces"]).abs().max() < 5
    assert sample[0].fields.items() >= {"length": "short", "sample_weight": 8.333333}.items()


def test_a_sample_depends_on_the_seed_and_not_on_the_order_or_other_days(log):
    sample = wb.sample(log, by="district")
    assert ids(wb.sample(log[::-1], by="district")) == ids(sample)
    assert len(ids(wb.sample(log, by="district", seed=1)) & ids(sample)) < 150
    later = wb.sample(log[log["at"] >= "2026-03-04"], by="district")
    assert ids(later) < ids(sample)
    assert ids(later.people) < ids(sample.people)


def test_caps_hold_even_with_more_strata_than_places(log):
    assert len(wb.sample(log, cap=101, by="id", at_least=1)) == 101
    days = (
        wb.sample(log, by="district", at_least=50, daily_cap=40, cap=198).to_frame()["at"].str[:10]
    )
    assert (len(days), days.value_counts().max()) == (198, 40)


def test_weights_add_up_to_the_whole_on_average_in_every_stratum():
    log = wb.load_traces(traffic(2, 100, district=district))
    draws = [wb.sample(log, by="district", at_least=2, cap=7, seed=n) for n in range(200)]
    drawn = pd.DataFrame([case.fields for sample in draws for case in sample])
    estimated = drawn.groupby("district")["sample_weight"].sum() / 200
    assert estimated.to_dict() == pytest.approx(log["district"].value_counts().to_dict(), rel=0.15)


@pytest.mark.slow
def test_every_estimate_is_weighted_back_to_the_whole(log, tmp_path):
    truth = log["output"].map(good).mean()
    slow = log["district"] == "Arwal"
    log = log.assign(latency_s=np.where(slow, 9.0, 1.0), cost=np.where(slow, 1.0, 0.0))
    sample = wb.sample(log, 0.1, 0.05, by="district", at_least=100)
    evaluators = {"good": good, "mean": lambda output: float(good(output))}
    run = wb.evaluate(wb.save_cases(sample, tmp_path / "sample.csv"), None, evaluators)
    rate, mean = run.summary().itertuples()
    assert rate.passed / rate.n < truth - 0.05
    assert rate.low < truth < rate.high
    assert rate.rate == pytest.approx(truth, abs=0.025)
    assert mean.mean == pytest.approx(rate.rate)
    assert run.leaderboard().loc[0, ["rate", "latency_p95"]].tolist() == pytest.approx(
        [rate.rate, 1]
    )
    assert run.pass_k(1).value == pytest.approx(rate.rate)
    assert run.rescore([good]).summary()["rate"][0] == rate.rate
    assert wb.drift(run, "week").table["rate"][0] == pytest.approx(rate.rate)
    assert wb.failure_themes(run).table["rate"].sum() == pytest.approx(1 - rate.rate)
    assert "drawn from" in repr(run)
    run.check(min_rate={"good": truth - 0.03}, max_latency=2, max_cost_per_case=0.04)

    mended = wb.evaluate(sample, lambda input: "A good answer.", evaluators)
    change = wb.compare(run, mended).table.iloc[0]
    assert change["diff"] == pytest.approx(1 - rate.rate)
    assert change["low"] < 1 - truth < change["high"]
    risk = mended.gates(never=["good"]).gates[-1].found
    assert "0 of 1,149; at most 0.5%" in risk  # With equal weights it would be 0.3%.


@pytest.mark.slow
def test_peoples_labels_correct_the_rate_of_the_whole(log):
    truth = log["output"].map(good).mean()
    lenient = {"good": lambda output, input: good(output) or "1" in input}
    sample = wb.sample(log, 0.1, 0.05, by="district", at_least=60)
    run = wb.evaluate(sample, None, lenient)
    task = sample.task(run, ["asha"], "good")
    assert task.progress()["assigned"][0] == len(sample.people)
    label_truly(task)
    (row,) = run.summary().itertuples()
    assert row.low > truth
    assert row.corrected_low < truth < row.corrected_high
    assert row.corrected == pytest.approx(truth, abs=0.03)


@pytest.mark.slow
def test_a_reply_that_many_got_does_not_swamp_the_labels():
    log = traffic(1, 2000, good=0.5)
    log.loc[::2, ["input", "output"]] = "Hi", "A good day to you."
    sample, run = judged(log, people=0.1)
    label_truly(sample.task(run.rescore({"good": lambda output: True}), ["asha"], "good"))
    found = run.rescore({"good": lambda output: True}).summary()
    assert found["corrected"][0] == pytest.approx(0.75, abs=0.08)


def test_any_trace_is_a_test_case(log):
    cases = wb.load_cases(log[log["output"].str.contains("bad")].head(3).assign(expected="Good."))
    run = wb.evaluate(cases, lambda input: "Good.", [lambda output, expected: output == expected])
    assert run.summary()["rate"][0] == 1


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"judges": 12}, "For a number of traces, use cap"),
        ({"people": 0.2}, "at most 0.12"),
        ({"by": "distict"}, 'Did you mean "district"'),
        ({"cap": 0}, "cap is 0"),
    ],
)
def test_a_slip_is_named(log, design, message):
    with pytest.raises(wb.InputError, match=message):
        wb.sample(log, **design)


def test_a_weight_that_is_no_number_is_refused():
    with pytest.raises(wb.InputError, match="sample_weight"):
        wb.evaluate([{"input": "a", "output": "b", "sample_weight": "heavy"}], None, [good])


def test_a_gate_says_when_its_rate_is_weighted(log):
    for at_least, weighted in (100, 2), (0, 0):
        run = wb.evaluate(wb.sample(log, 0.1, by="district", at_least=at_least), None, [good])
        assert str(run.gates(min_rate=0.5, min_lower_bound=0.5)).count("(weighted") == weighted
