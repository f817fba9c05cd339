"""Estimates, reuse, and running the failures again."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from helpers import questions

import workbench as wb
from workbench.cli import main
from workbench.engine import Evaluation, NewRun, planning
from workbench.engine.progress import ProgressBar
from workbench.stats.totals import total

YES = [wb.checks.contains("yes")]


def counting(reply="yes", cost=None):
    """An agent, and the questions that it was asked."""
    asked = []

    async def agent(input):
        asked.append(input)
        return wb.Output(reply, cost=cost)

    return agent, asked


def flaky(rate=0.62, seed=0):
    draw = random.Random(seed)

    async def agent(input):
        return "yes" if draw.random() < rate else "no"

    return agent


def failed(run):
    return [run.cases[id] for id in run.failures()["case_id"].unique()]


def verdicts(*sides):
    return wb.compare(*sides).table["verdict"].tolist()


# Estimates


def test_the_real_run_goes_on_from_the_pilot(server):
    model = wb.model("mock", base_url=server.url, price=(1, 2))
    work = questions(100), wb.chat_agent(model, "Help."), [wb.Judge("kind", "Kind.", model=model)]
    bill = wb.estimate(*work)
    assert server.stats.requests == 20
    assert bill.calls.value == pytest.approx(200)
    assert wb.list_runs().empty
    assert "pilot of 10 cases" in repr(bill)
    assert "Cost" in bill._repr_html_()
    assert "from a random 10" in repr(bill.pilot)

    run = wb.evaluate(*work, name="real")
    assert server.stats.requests == 200
    assert bill.cost.low <= run.cost <= bill.cost.high
    assert bill.cost.value == pytest.approx(run.cost, rel=0.05)
    assert 0 < bill.seconds.low <= bill.seconds.value <= bill.seconds.high
    assert run.finished
    assert wb.list_runs()["name"].tolist() == ["real"]
    assert "Reused from a pilot: 10 of 100 outputs" in repr(wb.load_run("real"))


def test_a_pilot_serves_one_run_of_the_same_work(monkeypatch):
    (agent, asked), cases = counting(), questions(40)
    wb.estimate(cases, agent, YES)
    wb.estimate(cases, agent, YES)
    assert len(asked) == 10
    bill = wb.estimate(cases, agent, YES, pilot=15)
    assert (len(asked), round(bill.calls.value)) == (15, 40)

    def calls(agent, **options):
        asked.clear()
        wb.evaluate(cases, agent, YES, **options)
        return len(asked)

    other, others = counting("no")
    calls(other)
    assert len(others) == 40
    assert calls(agent, reuse=False) == 40
    with pytest.raises(wb.InputError, match="No other run"):
        calls(agent, until="clear", baseline="absent")
    with monkeypatch.context() as patch:
        patch.setattr(planning, "PILOT_KEPT_S", 0)
        assert calls(agent) == 40
        assert calls(agent, reuse=bill) == 25
    assert [calls(agent), calls(agent)] == [25, 40]


def test_a_pilot_of_every_case_is_exact():
    agent, asked = counting(cost=0.25)
    bill = wb.estimate(questions(4), agent, YES, repeats=2)
    assert (bill.calls, bill.cost) == ((8, 8, 8), (2, 2, 2))
    run = wb.evaluate(questions(4), agent, YES, repeats=2)
    assert (len(asked), run.finished, run.cost) == (8, True, 2)


def test_the_calls_are_never_fewer_than_the_outputs_to_be_made(model):
    agent, cases = counting()[0], questions(100)
    assert wb.estimate(cases, agent, YES, repeats=2).calls.low == pytest.approx(200)
    assert wb.estimate(cases, wb.chat_agent(model, "Help.")).calls.low == pytest.approx(100)
    first = wb.evaluate(cases[:70], agent, YES)
    both = {"agent": agent, "other": counting("no")[0]}
    calls = wb.estimate(cases, both, YES, reuse=first).calls
    assert calls.low == pytest.approx(130) and calls.low <= calls.value <= calls.high


def test_a_cost_that_is_not_known_is_not_zero(model):
    bill = wb.estimate(questions(30), wb.chat_agent(model, "Help."))
    assert math.isnan(bill.cost.value)
    assert "price=" in repr(bill)
    assert math.isnan(wb.estimate(questions(30), counting()[0]).cost.value)


def test_a_judge_that_the_pilot_never_called_is_not_free(model):
    def cases(judged):
        given = [case | {"output": "yes"} for case in questions(100)]
        return [c | ({} if c["id"] in judged else {"evaluators": ["contains"]}) for c in given]

    evaluators = [*YES, wb.Judge("kind", "Kind.", model=model)]
    tried = {*wb.estimate(cases([]), None, evaluators).pilot.outputs["case_id"]}
    rare = [case["id"] for case in questions(100) if case["id"] not in tried][:3]
    bill = wb.estimate(cases(rare), None, evaluators)
    assert bill.calls.value == 0 < 3 <= bill.calls.high
    assert math.isnan(bill.cost.value)
    assert "no call for kind" in repr(bill)


def test_a_pilot_that_only_failed_is_not_kept(server, model):
    agent = wb.chat_agent(model, "Help.")
    server.script = lambda body: {"role": "assistant", "content": "ye", "finish_reason": "length"}
    with pytest.raises(wb.RunStopped, match="answered no case"):
        wb.estimate(questions(30), agent, YES)
    server.script = lambda body: "yes"
    assert wb.evaluate(questions(30), agent, YES).summary()["rate"][0] == 1


def test_long_cases_that_the_pilot_missed_are_counted():
    cases = [{"id": f"c{n}", "input": "word " * (20 + n % 30)} for n in range(300)]

    async def agent(input):
        return wb.Output("yes", cost=len(input) / 1000)

    tried = {*wb.estimate(cases, agent).pilot.outputs["case_id"]}
    for case in [case for case in cases if case["id"] not in tried][:5]:
        case["input"] *= 100
    cost = wb.estimate(cases, agent).cost
    assert cost.low <= sum(len(case["input"]) for case in cases) / 1000 <= cost.high


@pytest.mark.parametrize("n", [10, 30])
def test_the_interval_of_a_total_holds(n):
    draw, ones = np.random.default_rng(0), np.ones((300, 1))
    held = 0
    for costs in draw.lognormal(size=(100, 300)):
        found = total(costs[:n], ones[:n], ones[n:])
        held += found.low <= costs.sum() <= found.high
    assert held >= 92


def test_the_bar_has_the_spend_and_the_likely_total():
    said, cases = [], questions(200)

    def watching(cost):
        async def agent(input):
            said.append(bars[-1].spending())
            return wb.Output("yes", cost=cost)

        return agent

    bars = []
    for cost in 0.05, None:
        work = NewRun(cases, watching(cost), YES)
        evaluation = Evaluation(work, {"concurrency": 1})
        bars.append(ProgressBar(evaluation._engine))
        evaluation.run()
    assert said[100] == "$5.00 spent of about $10.00"
    assert said[300] == "101 of about 200 calls"


# Reuse


def test_one_new_case_costs_one_cases_calls(server, model):
    agents = {f"a{n}": wb.chat_agent(model, f"Prompt {n}.") for n in range(3)}
    judges = [wb.Judge("kind", "Kind.", model=model)]
    server.script = lambda body: None if "Kind." in str(body) else str(body["messages"])
    first = wb.evaluate(questions(20), agents, judges)
    before = server.stats.requests
    cases = [{"input": "New", "topic": "new"}, *questions(20)[::-1]]
    assert wb.estimate(cases, agents, judges, reuse=first).calls == (6, 6, 6)
    run = wb.evaluate(cases, agents, judges, reuse=first)
    assert server.stats.requests - before == 6
    assert run.finished
    same = run.scores.merge(first.scores, on=["agent", "case_id", "item", "passed"])
    assert len(same) == 60
    assert "60 of 63 outputs" in repr(run)


def test_only_new_agents_repeats_evaluators_and_edits_are_paid_for():
    (old, asked), (new, others), scored = counting(), counting("no"), []

    def parts(output):
        scored.append(output)
        return {"long": len(output) > 2, "size": len(output)}

    cases = [{"id": f"c{n}", "input": f"Q{n}", "topic": "a"} for n in range(6)]
    first = wb.evaluate(cases, {"old": old}, [parts])
    for each in asked, scored:
        each.clear()
    cases[0]["topic"] = "b"
    run = wb.evaluate(cases, {"new": new, "renamed": old}, [*YES, parts], repeats=2, reuse=first)
    assert (Counter(asked)["Q0"], len(asked), len(others), len(scored)) == (2, 7, 12, 19)
    fresh = wb.evaluate(cases, {"new": new, "renamed": old}, [*YES, parts], repeats=2)
    assert run.finished
    assert run.scores.equals(fresh.scores)


def test_two_names_for_one_agent_do_not_share_outputs():
    agent, asked = counting()
    first = wb.evaluate(questions(5), {"a": agent}, YES)
    wb.evaluate(questions(5), {"b": agent, "a": agent}, YES, reuse=first)
    assert len(asked) == 10


def test_an_agents_own_failures_stand():
    async def agent(input):
        asked.append(input)
        return str(1 / (len(asked) % 2))

    asked = []
    run = wb.evaluate(questions(6), agent, YES, reuse=wb.evaluate(questions(6), agent, YES))
    assert (len(asked), run.summary()["agent_errors"][0], run.finished) == (6, 3, True)


def test_a_changed_agent_or_nothing_in_common_is_refused_before_any_call(tmp_path):
    (old, _), (new, asked) = counting(), counting("no")
    first = wb.evaluate(questions(5), {"bot": old}, YES, name="first")
    for agents in {"bot": new}, {"other": new}, {"bot": new, "kept": old}:
        with pytest.raises(wb.InputError, match="has changed since"):
            wb.evaluate(questions(5), agents, YES, reuse="first")
    with pytest.raises(wb.InputError, match="nothing to reuse"):
        wb.evaluate([{"input": "Other"}], old, YES, reuse=first)
    with pytest.raises(wb.InputError, match="does not say what agent"):
        wb.evaluate(questions(5), old, YES, reuse=first.save_baseline(tmp_path / "first.jsonl"))
    assert (asked, len(wb.list_runs())) == ([], 1)


def test_reused_rows_outlive_their_source():
    agent, _ = counting()
    first = wb.evaluate(questions(5), agent, YES, name="first")
    run = wb.evaluate(questions(6), agent, YES, reuse=first)
    assert "reuses the baseline's outputs" in repr(wb.compare(first, run))
    wb.delete_runs("first")
    assert wb.load_run(run.id).outputs["output"].tolist() == ["yes"] * 6


# Failures again


@pytest.mark.parametrize("seed", range(2))
def test_the_same_flaky_agent_is_not_better_on_its_failures(seed, tmp_path):
    agent, cases = flaky(seed=seed), questions(100)
    first = wb.evaluate(cases, agent, YES, name="job")
    again = wb.evaluate(cases, agent, YES, failures_of=first, name="job")
    by_hand = wb.evaluate(failed(first), agent, YES)
    assert {*again.outputs["case_id"]} == {*first.failures()["case_id"]}
    file = first.save_baseline(tmp_path / "first.jsonl")
    for run in again, by_hand:
        assert verdicts(first, run) == verdicts(run, first) == verdicts(file, run) == ["unclear"]
        assert not run.gates(baseline=first)
    found = wb.compare(first.rescore(YES), again)
    assert found.table["low"][0] < 0 < found.table["diff"][0]
    assert "as if picked" in repr(found)


def test_a_run_of_failures_passes_no_gate_and_is_no_baseline(tmp_path):
    first = wb.evaluate(questions(100), flaky(), YES, name="job")
    fixed = counting()[0]
    again = wb.evaluate(questions(100), fixed, YES, failures_of="job", name="job")
    assert verdicts(first, again) == ["better"]
    assert "only the cases that failed" in repr(again)
    assert not again.gates(min_rate=0.5)
    assert not again.rescore(YES).gates(min_rate=0.5)
    with pytest.raises(wb.InputError, match="can't be a baseline"):
        again.save_baseline(tmp_path / "b.jsonl")
    later = wb.evaluate(questions(100), fixed, YES, name="job")
    assert first.id in repr(later.check(baseline="job"))
    assert not later.gates(baseline=again)
    with pytest.raises(wb.InputError, match="No case failed"):
        wb.evaluate(questions(100), fixed, YES, failures_of=later)
    with pytest.raises(wb.InputError, match="not among these cases"):
        wb.evaluate(questions(3), fixed, YES, failures_of=first)


def test_other_ways_to_pick_by_score_give_no_verdict(model):
    agent, cases = flaky(), questions(200)
    first = wb.evaluate(cases, agent, YES)
    passes = [first.cases[id] for id in first.outputs.query("passed")["case_id"]]
    for part in passes, failed(first) + passes[:20]:
        assert verdicts(first, wb.evaluate(part, agent, YES)) == ["unclear"]
        with pytest.raises(wb.InputError, match="seem picked"):
            wb.evaluate(part, agent, YES, reuse=first)
    recorded = first.failures()[["input", "output"]]
    both = wb.evaluate(recorded[:30], {"before": None, "now": agent}, YES)
    assert verdicts(both) == ["unclear"]
    assert "share of luck" in repr(wb.pairwise(both, wb.Question("kind", "Kind.")))
    again = wb.evaluate(cases, agent, YES, failures_of=first)
    with pytest.raises(wb.InputError, match="seem picked"):
        wb.pairwise(first, again, wb.Judge("kind", "Kind.", model=model))


def test_a_slice_that_fails_whole_is_not_picked_unless_luck_could_do_that():
    languages = ["english", "hindi", "tamil"]
    cases = [
        case | {"language": languages[n % 3], "note": f"Note {n}"}
        for n, case in enumerate(questions(30))
    ]
    hindi, fixed = cases[1::3], counting()[0]
    first = wb.evaluate(cases, lambda language: "no" if language == "hindi" else "yes", YES)
    found = wb.compare(first, wb.evaluate(hindi, fixed, YES))
    assert found.table["verdict"].tolist() == ["better"] and "picked" not in repr(found)
    assert found.table["low"][0] > 0.5

    unlucky = cases[1:9:3]  # Any three cases are a slice by "note".
    notes = [case["note"] for case in unlucky]
    first = wb.evaluate(cases, lambda note: "no" if note in notes else "yes", YES)
    assert "as if picked" in repr(wb.compare(first, wb.evaluate(unlucky, fixed, YES)))

    log = [
        case | {"output": "no" if case in hindi else "yes", "thumbs_up": case not in hindi}
        for case in cases
    ]
    first = wb.evaluate(log, None, YES)
    assert "as if picked" in repr(wb.compare(first, wb.evaluate(log[1::3], fixed, YES)))


def test_the_lowest_numbers_are_picked_too():
    draw = random.Random(0)

    async def agent(input):
        return str(draw.gauss(5, 1))

    size = {"size": lambda output: float(output)}
    first = wb.evaluate(questions(200), agent, size)
    lowest = [first.cases[id] for id in first.scores.nsmallest(30, "value")["case_id"]]
    assert verdicts(first, wb.evaluate(lowest, agent, size)) == ["unclear"]


def test_a_hard_topic_keeps_its_verdict():
    cases = [{"input": str(n), "topic": "hard" if n % 3 == 0 else "easy"} for n in range(300)]

    def passing(tenths):
        return lambda input, topic: "yes" if topic == "easy" or int(input) % 10 < tenths else "no"

    first = wb.evaluate(cases, passing(2), YES)
    assert verdicts(first, wb.evaluate(cases[::3], passing(4), YES)) == ["better"]


def test_from_a_shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{n},{n}\n" for n in range(50))
    (tmp_path / "cases.csv").write_text(f"input,expected\n{rows}")
    (tmp_path / "priced_bot.py").write_text(
        "import workbench as wb\ndef bot(input):\n    return wb.Output(input[0], cost=0.1)\n"
    )

    def shown(*options):
        assert main(["run", "cases.csv", "-a", "priced_bot.py:bot", *options]) == 0
        return capsys.readouterr().out

    assert "$5.00" in shown("--estimate", "--name", "first")
    assert "a pilot: 10 of 50" in shown("--name", "first")
    (tmp_path / "cases.csv").write_text(f"input,expected\n{rows}x,x\n")
    assert "$0.1 spent" in shown("--reuse", "first")
    assert "40 cases" in shown("--failures-of", "first")
