"""Any part of a run is a fair sample, and `until="clear"` stops once that part is enough."""

import asyncio
import statistics

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from judged_runs import half, judged, label, obey
from test_align import scripted

import workbench as wb
from workbench.cli import main
from workbench.engine.schedule import looks
from workbench.stats.sequential import EARLY_LEVEL, bounds, p_above

OK = {"ok": lambda output: "good" in output}
CALLS = []


@pytest.fixture(autouse=True)
def no_calls_yet():
    CALLS.clear()


def cases(n, **fields):
    return [
        {"id": f"q{i}", "input": str(i), **{name: of(i) for name, of in fields.items()}}
        for i in range(n)
    ]


def passing(rows, turns=lambda n: 0):
    """An agent that is good on these rows. It is slow by turns of the loop, and not by a clock."""

    async def agent(input):
        CALLS.append(n := int(input))
        for _ in range(turns(n)):
            await asyncio.sleep(0)
        return "good" if n in rows else "bad"

    agent.version = "1"
    return agent


OLD, NEW = passing(range(200, 1000)), passing({*range(30), *range(200, 850)})
"""Of 1,000 cases, 15% break and 3% mend."""


def evaluate(given, agent, evaluators=OK, **options):
    return wb.evaluate(given, agent, evaluators, progress=False, **options)


def clear(given, agent, evaluators=OK, **options):
    return evaluate(given, agent, evaluators, until="clear", **options)


def verdicts(*runs):
    return wb.compare(*runs).table["verdict"].tolist()


# A fair sample


def test_cases_are_shuffled_by_cluster_with_the_agents_in_step():
    given, agents = cases(30, conversation_id=lambda i: i // 3), {"a": OLD, "b": NEW}
    run = evaluate(given, agents, concurrency=1)
    order = CALLS[::2]
    assert order == CALLS[1::2] != sorted(order)
    assert all(order[at : at + 3] == [n, n + 1, n + 2] for at, n in enumerate(order) if at % 3 == 0)
    assert run["a"].outputs["case_id"].tolist() == [case["id"] for case in given]

    def taken(given, **options):
        CALLS.clear()
        evaluate(given, OLD, concurrency=1, **options)
        return [*CALLS]

    assert taken(cases(20)) == taken(cases(20)[::-1]) != taken(cases(20), seed=1)
    assert [n for n in taken(cases(21)) if n != 20] == taken(cases(20))


def test_a_budget_gives_an_estimate_for_the_whole():
    run = evaluate(cases(400), passing(range(200)), max_calls=100, name="part")
    for each in run, wb.load_run("part"), run.rescore(OK):
        row = each.summary().iloc[0]
        assert row.n == 100 and 0.3 < row.low < 0.5 < row.high < 0.7
        assert each.stopped == "budget" and "all 400 cases, from a random 100" in repr(each)
    gates = run.gates(min_rate=row.rate, max_latency=60).to_frame()
    assert gates["passed"].tolist() == [False, True, False, False]

    whole = evaluate(cases(400), passing(range(200)), name="part", resume=True)
    assert (whole.id, whole.stopped, whole.summary()["rate"][0]) == (run.id, None, 0.5)


def test_slow_rows_do_not_lose_their_verdicts_to_quick_ones(server, model):
    server.script = obey
    judge = wb.Judge("even", "Pass multiples of 2.", model=model)

    async def agent(input):
        for _ in range(int(input) % 2 * 200):
            await asyncio.sleep(0)
        return f"reply-{input}-end"

    run = evaluate(cases(200), agent, [judge], max_calls=60)
    assert len(run.outputs) == len(run.scores) == run.summary()["n"][0] == 30


def test_rows_that_hang_at_an_interrupt_count_either_way():
    async def interrupted():
        stuck = asyncio.Event()

        async def agent(input):
            CALLS.append(input)
            if len(CALLS) not in (5, 100):
                return "good"
            if len(CALLS) == 100:
                stuck.set()
            return await asyncio.Event().wait()

        work = wb.aevaluate(cases(600), agent, OK, name="cut", progress=False, concurrency=2)
        task = asyncio.create_task(work)
        await stuck.wait()
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(interrupted())
    run = wb.load_run("cut")
    row = run.summary().iloc[0]
    assert (run.stopped, row.n, row.unscored, row.worst) == ("interrupt", 98, 1, 98 / 99)


@settings(max_examples=6, phases=[Phase.generate])
@given(bad=st.sets(st.integers(0, 59), min_size=1), seed=st.integers(0, 99))
def test_a_stop_that_a_fault_causes_never_flatters(bad, seed):
    def agent(input):
        if int(input) in bad:
            raise wb.RunStopped("No credit.")
        return "good"

    whole = evaluate(cases(60), passing({*range(60)} - bad))
    with pytest.raises(wb.RunStopped) as stop:
        evaluate(cases(60), agent, seed=seed, concurrency=1)
    part = stop.value.run
    assert part.stopped is None and part.summary()["low"][0] <= whole.summary()["low"][0]


# Until clear


@pytest.mark.slow
def test_a_regression_is_clear_from_a_fifth_of_the_calls():
    spent = []
    for seed in range(5):
        CALLS.clear()
        run = clear(cases(1000), {"old": OLD, "new": NEW}, seed=seed)
        spent.append(len(CALLS))
        row = wb.compare(run).table.iloc[0]
        assert (run.stopped, run.finished, row.verdict) == ("clear", False, "worse")
        assert row.low < -0.12 < row.high < 0
    assert statistics.median(spent) <= 400
    assert wb.compare(wb.load_run(run.id)).table.equals(wb.compare(run).table)
    assert run.leaderboard()["agent"].tolist() == ["old", "new"]
    assert "worse" in str(run["new"].gates(baseline=run["old"]))


@pytest.mark.slow
def test_neither_timing_nor_a_resume_moves_the_stop():
    agents = {"old": OLD, "new": NEW}
    plain = wb.compare(clear(cases(1000), agents, concurrency=1)).table
    slow = agents | {"new": passing({*range(30), *range(200, 850)}, lambda n: 50 * (n >= 850))}
    assert wb.compare(clear(cases(1000), slow)).table.equals(plain)

    begun = clear(cases(1000), agents, name="job", max_calls=40)
    assert (begun.stopped, verdicts(begun)) == ("budget", ["unclear"])
    ended = clear(cases(1000), agents, name="job", resume=True)
    assert ended.id == begun.id and wb.compare(ended).table.equals(plain)
    again = clear(cases(1000), agents, name="job", resume=True)
    whole = evaluate(cases(1000), agents, name="job", resume=True)
    assert ended.id != again.id == whole.id and whole.finished and verdicts(whole) == ["worse"]


def test_equal_agents_run_to_the_end_where_less_of_the_5_percent_is_left():
    agents = {"a": passing(range(100)), "b": passing(range(6, 100))}
    watched, plain = clear(cases(100), agents), evaluate(cases(100), agents)
    assert watched.finished and watched.stopped is None
    assert (verdicts(watched), verdicts(plain)) == (["unclear"], ["worse"])
    assert wb.compare(watched).table["p"][0] == 2 * wb.compare(plain).table["p"][0]


def test_a_gain_on_one_evaluator_does_not_hide_a_fall_on_another():
    async def terse(input):
        return "good" if int(input) % 8 else "bad"

    async def wordy(input):
        return "good, and at length"

    evaluators = OK | {"short": lambda output: len(output) < 9}
    run = clear(cases(400), {"old": wordy, "new": terse}, evaluators)
    assert run.stopped == "clear" and verdicts(run) == ["worse", "better"]


def test_a_cluster_is_one_piece_of_evidence():
    agents = {"old": passing(range(300)), "new": passing(())}
    apart, alike = (clear(cases(300, thread_id=of), agents) for of in (str, lambda i: i // 10))
    assert (wb.compare(apart).n, wb.compare(alike).n) == (10, 100)


def test_unscored_rows_count_against_the_claim():
    def broken(output):
        return {"good": True}[output]

    run = clear(cases(100), {"old": passing(()), "new": passing(range(100))}, [broken])
    assert run.finished and verdicts(run) == ["unclear"]


def test_numbers_and_named_scores_stop_a_run_too():
    agents = {"old": passing(()), "mid": passing(range(100)), "new": passing(range(300))}
    seconds = {"seconds": lambda output: 2.0 if "good" in output else 7.0}
    run = clear(cases(300), agents, seconds, lower_is_better="seconds")
    assert run.stopped == "clear" and run.leaderboard()["agent"][0] == "new"
    assert verdicts(run["old"], run["new"]) == ["better"]

    both = {"both": lambda output: {"ok": "good" in output, "said": bool(output)}}
    baseline = evaluate(cases(300), agents["new"], both)
    run = clear(cases(300), agents["old"], both, baseline=baseline)
    assert run.stopped == "clear" and verdicts(baseline, run) == ["worse", "unclear"]


def test_losers_are_dropped_on_the_way(tmp_path):
    shares = {"poor": 100, "best": 285, "fair": 200, "twin": 285}
    run = clear(cases(300), {name: passing(range(n)) for name, n in shares.items()})
    board = run.leaderboard().set_index("agent")["n"]
    assert [*board.index] == ["best", "twin", "fair", "poor"]
    assert board["poor"] < board["fair"] < 100 and board["best"] == board["twin"] == 300
    assert len(CALLS) < 800 and "poor was dropped after" in repr(run)
    assert verdicts(run["best"], run["fair"]) == ["worse"]
    assert verdicts(run["best"], run["twin"]) == ["unclear"]
    assert run["poor"].rescore(OK).summary()["n"][0] == board["poor"]
    assert run.export(tmp_path / "run.csv").read_text().count("\n") == len(run.outputs) + 1


def test_a_baseline_gate_agrees_with_the_stop():
    baseline = evaluate(cases(1000), OLD, name="main")
    worse = clear(cases(1000), NEW, baseline="main", name="main")
    assert verdicts(baseline, worse) == ["worse"] and not worse.gates(baseline="main")
    better = clear(cases(1000), passing(range(20, 1000)), baseline="main")
    assert better.stopped == "clear" and better.check(baseline="main")

    # It stopped for another question, and has not settled this one.
    same = clear(cases(1000), OLD, min_rate=0.3)
    assert same.gates(min_rate=0.3) and "not settled" in str(same.gates(baseline=baseline))


def test_a_rate_gate_passes_only_what_was_settled():
    run = clear(cases(1000), passing(range(1000)), min_rate=0.9)
    assert len(CALLS) < 150 and run.check(min_rate=0.9)
    for limits in {"min_rate": 0.99}, {"never": "ok"}, {"max_latency": 60}:
        assert "not settled before the run stopped" in str(found := run.gates(**limits))
        assert not found
    run = clear(cases(1000), OLD, min_rate=0.95)
    assert run.stopped == "clear" and not run.gates(min_rate=0.95)
    row = run.summary().iloc[0]
    assert row.low < 0.8 < row.high < 0.95
    assert run.pass_k(1) == pytest.approx((row.rate, row.low, row.high))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": "clear"}, "needs a question"),
        ({"until": "done", "min_rate": 0.9}, 'Expected "clear"'),
        ({"min_rate": 0.9}, "to run.check"),
        ({"until": "clear", "min_rate": {"okay": 0.9}}, 'Did you mean "ok"'),
        ({"until": "clear", "baseline": "nothing"}, "No other run"),
        ({"seed": "x"}, "whole number"),
    ],
)
def test_a_wrong_request_is_refused_before_any_call(options, message):
    with pytest.raises(wb.InputError, match=message):
        evaluate(cases(20), OLD, **options)
    assert not CALLS and wb.list_runs().empty


def test_from_a_shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.csv").write_text(
        "input,expected\n" + "".join(f"{n},yes\n" for n in range(300))
    )
    (tmp_path / "two_bots.py").write_text("yes = lambda input: 'yes'\nno = lambda input: 'no'\n")

    def run(flags):
        return main(f"run cases.csv --until clear -a two_bots.py:{flags}".split())

    assert run("yes -a two_bots.py:no") == 0 and "worse" in capsys.readouterr().out
    assert (run("yes --min-rate 0.8"), run("no --min-rate 0.8")) == (0, 1)
    assert run("yes --min-rate 0.8 --max-latency 1") == 2
    assert not wb.list_runs()["finished"].any()


# Judges' prompts


def test_the_lab_drops_a_hopeless_prompt_and_can_go_on(server, model, capsys):
    run, judge = judged(server, model, 200)
    label(run, range(200))
    lab = wb.Lab(judge, run, progress=False)
    lab.run("Pass multiples of 2.")
    server.received.clear()
    lab.run("Pass multiples of 1. Really.")
    assert len(server.received) < 150 and "worse than version 2" in capsys.readouterr().err
    lab.run()
    assert len(server.received) == 200 and not lab.left_out("tune")


def test_align_drops_hopeless_prompts_on_the_tuning_half(server, model):
    run, judge = judged(server, model, 160)
    label(run, range(160))
    server.script = scripted("Pass multiples of 2.", "Pass multiples of 1.")
    found = wb.align(judge, run, concurrency=1)
    dropped = found.candidates.query("dropped")
    assert len(dropped) and (dropped["n"] < len(half(run, "tune")) / 2).all()
    assert found.recommended and found.sealed.n == len(half(run, "sealed"))


# The statistic


def test_the_interval_holds_at_every_look():
    draw, trials = np.random.default_rng(0), 200
    passed = (draw.random((trials, 100)) < 0.9) * 1.0
    missed = np.zeros(trials, bool)
    for n in looks(100):
        group = np.repeat(np.arange(trials), n)
        low, high = bounds(group, passed[:, :n].ravel(), np.ones(len(group)), trials, EARLY_LEVEL)
        missed |= (low > 0.9) | (high < 0.9)
    assert missed.mean() <= EARLY_LEVEL
    assert p_above(passed[0, :n], np.ones(n), low[0]) == pytest.approx(EARLY_LEVEL, rel=1e-3)
