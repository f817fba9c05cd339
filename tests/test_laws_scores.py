"""Faults never flatter, clusters count once, and people outrank judges."""

import json
import random

import numpy as np
import pytest
from helpers import refusal, verdict
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb

few = settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])


def numbered(n, **fields):
    return [
        {"id": str(i), "input": str(i)} | {name: of(i) for name, of in fields.items()}
        for i in range(n)
    ]


async def is_good(output):
    return {"good": True, "bad": False}[output.split()[0]]


def saying(replies):
    async def agent(input):
        assert replies[int(input)] != "crash"
        return f"{replies[int(input)]} {input}"

    return agent


def label(run, n, truth=lambda text: "good" in text, evaluators=None):
    session = wb.labelling(run, "asha", evaluators)
    for _ in range(n):
        session.label(truth(session.item.output.text))


def lenient(output):
    return True


# Rows with no score


def test_an_evaluator_that_breaks_on_bad_output_does_not_reverse_the_result():
    def age(output):
        return json.loads(output)["age"] == 31

    agents = {
        "new": lambda input: "Sorry!" if int(input) % 5 < 2 else '{"age": 31}',
        "old": lambda input: json.dumps({"age": 31 if int(input) % 10 else 0}),
    }
    run = wb.evaluate(numbered(200), agents, [age])
    board = run.leaderboard()
    assert board[["agent", "rate", "unscored"]].values.tolist() == [
        ["old", 0.9, 0],
        ["new", 0.6, 80],
    ]
    new = run.summary().iloc[0]
    assert (new.n, new.rate, new.worst, new.best, new.high) == (120, 1, 0.6, 1, 1)
    assert new.low == pytest.approx(0.531, abs=0.001)
    assert "0.60 to 1.00 [0.53, 1.00]" in repr(run)
    row = wb.compare(run["old"], run["new"]).table.iloc[0]
    assert (row.verdict, row.regressed, row.worst) == ("unclear", True, pytest.approx(-0.3))
    assert ">may be worse<" in wb.compare(run["old"], run["new"])._repr_html_()


@few
@given(st.integers(0, 10_000), st.sampled_from([1, 4]), st.booleans())
def test_a_fault_never_flatters(seed, size, only_bad):
    draw = random.Random(seed)
    old, new = (
        draw.choices(["good", "bad"], [rate, 1 - rate], k=60)
        for rate in (draw.random(), draw.random())
    )
    share = draw.random()
    broken = [
        draw.choice(["crash", "garbled"])
        if draw.random() < share and (said == "bad" or not only_bad)
        else said
        for said in new
    ]
    cases = numbered(60, conversation_id=lambda i: i // size)
    sound, faulty = (
        wb.evaluate(cases, {"old": saying(old), "new": saying(replies)}, [is_good])
        for replies in (new, broken)
    )
    assert faulty["new"].summary()["low"][0] <= sound["new"].summary()["low"][0] + 1e-9
    assert faulty["new"].pass_k(1).low <= sound["new"].pass_k(1).low + 1e-9
    before, after = ([*run.leaderboard()["agent"]].index("new") for run in (sound, faulty))
    assert after >= before
    before, after = (wb.compare(run).table.iloc[0] for run in (sound, faulty))
    assert after.verdict != "better" or before.verdict == "better"
    assert after.regressed or not before.regressed


@pytest.mark.parametrize("fault", ["crash", "garbled"])
def test_a_number_with_no_known_limit_gives_no_gain_over_a_fault(fault):
    def seconds(output):
        return float(output.split()[0])

    agents = {"old": saying([5] * 50), "new": saying([4] * 45 + [fault] * 5)}
    run = wb.evaluate(numbered(50), agents, [seconds])
    row = wb.compare(run, lower_is_better="seconds").table.iloc[0]
    assert (row.verdict, row.regressed) == ("unclear", True)
    assert "inf" not in repr(run) + repr(wb.compare(run, lower_is_better="seconds")).lower()


def test_a_mean_allows_for_its_unscored_rows(tmp_path):
    def share(output):
        return float(output.split()[0])

    agents = {"broken": saying([0.9, 0.8, "x", "x"] * 10), "sound": saying([0.7, 0.6] * 20)}
    run = wb.evaluate(
        numbered(40), agents, {"share": share, "words": lambda output: share(output) * 9}
    )
    row = run.summary().iloc[0]
    assert [row["mean"], row.worst, row.best] == pytest.approx([0.85, 0.425, 0.925])
    assert row.low < row.worst and row.best < row.high
    assert run.leaderboard()["agent"].tolist() == ["sound", "broken"]
    assert run.export(tmp_path / "run.xlsx").exists() and wb.save_page(run, tmp_path / "run.html")


def test_a_run_that_a_fault_stopped_claims_nothing_of_the_rows_that_it_did_not_reach():
    credit = iter(range(10))

    def agent(input):
        if next(credit, None) is None:
            raise wb.RunStopped("No credit.")
        return "good"

    with pytest.raises(wb.RunStopped) as stop:
        wb.evaluate(numbered(50), agent, [wb.checks.contains("good")], concurrency=1)
    row = stop.value.run.summary().iloc[0]
    assert (row.rate, row.errors, row.unscored, row.worst) == (1, 0, 40, 0.2) and row.low < 0.2


def test_going_not_applicable_on_hard_cases_is_no_gain():
    def answered(output):
        return None if "pass" in output else "good" in output

    old, new = ["bad"] * 10 + ["good"] * 40, ["good"] * 10 + ["pass"] * 30 + ["good"] * 10
    run = wb.evaluate(numbered(50), {"old": saying(old), "new": saying(new)}, [answered])
    assert wb.compare(run).table.loc[0, ["verdict", "unscored"]].tolist() == ["unclear", 30]
    assert run.leaderboard()[["agent", "rate"]].values.tolist() == [["old", 0.8], ["new", 0.4]]


# Clusters


def clusters(cases, **options):
    run = wb.evaluate(cases, lambda messages: "good", [is_good], **options)
    return wb.compare(run, run).table["clusters"][0]


def test_variations_are_one_with_their_seed():
    seeds = wb.load_cases(
        [{"id": str(n), "input": f"When does clinic {n} open?"} for n in range(6)]
    )
    varied = wb.vary(seeds, ["typos"], each=3).cases
    assert len(varied) > 12 and clusters(varied) == clusters([*seeds, *varied]) == 6


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"conversation_id": lambda i: i // 4}, 3),
        ({"Session ID": lambda i: f"s{i // 6}"}, 2),
        ({"threadId": lambda i: "t" if i < 3 else None}, 10),
        ({"seed": lambda i: f"s{i // 3}"}, 4),
        ({"clip": lambda i: f"{i // 2}.wav", "condition": lambda i: "ab"[i % 2]}, 6),
        ({"conversation_id": lambda i: i // 2, "seed": lambda i: f"s{(i + 1) // 2 * (i < 4)}"}, 1),
        ({"seed": lambda i: 42}, 12),
        ({"seed": lambda i: "s", "written_by": lambda i: "model"}, 12),
        ({"topic": lambda i: i // 4}, 12),
    ],
)
def test_clusters_are_found_unasked(fields, expected):
    assert clusters(numbered(12, **fields)) == expected


def test_turns_with_no_id_are_found_by_their_history():
    cases = []
    for talk in range(4):
        history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
        for turn in range(3):
            history = [*history, {"role": "user", "content": f"{talk} {turn}"}]
            cases.append({"history": history})
            history = [*history, {"role": "assistant", "content": "I see."}]
    assert clusters([{"input": "Hello"}, *cases]) == 5


def test_a_user_names_the_cluster():
    cases = numbered(12, patient=lambda i: ["Asha", "ASHA ", "Ravi"][i % 3], call_id=lambda i: i)
    assert clusters(cases, cluster="patient") == 2
    assert clusters(numbered(12, call_id=lambda i: 1), cluster="case_id") == 12
    run = wb.evaluate(cases, saying(["good"] * 12), [is_good])
    again = run.rescore([is_good], cluster="patient")
    assert again.summary()["low"][0] < run.summary()["low"][0] and "2 clusters" in repr(again)
    with pytest.raises(wb.InputError, match='Did you mean "patient"'):
        clusters(cases, cluster="patiant")


@few
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=20))
def test_copies_within_a_cluster_are_no_more_evidence(pairs):
    def run(copies):
        sides = [
            ["good" if ok else "bad" for ok in np.repeat(s, copies)]
            for s in zip(*pairs, strict=True)
        ]
        cases = numbered(len(pairs) * copies, conversation_id=lambda i: i // copies)
        return wb.evaluate(cases, {"old": saying(sides[0]), "new": saying(sides[1])}, [is_good])

    once, often = run(1), run(5)
    ends = ["low", "high"]
    for read in lambda r: r.summary(), lambda r: r.leaderboard(), lambda r: wb.compare(r).table:
        assert read(often)[ends].to_numpy() == pytest.approx(read(once)[ends].to_numpy())
    assert wb.compare(often).table["p"][0] == pytest.approx(wb.compare(once).table["p"][0])


def test_agreement_counts_a_cluster_once(server, model):
    server.script = lambda request: verdict(
        "pass" if "good" in str(request["messages"][-1]) else "fail"
    )
    judge = wb.Judge("fine", "It is fine.", model=model)
    cases = numbered(
        60, call_id=lambda i: i // 5, output=lambda i: f"{'good' if i < 30 else 'poor'} {i}"
    )
    run = wb.evaluate(cases, None, [judge])
    label(run, 60, lambda text: int(text.split()[1]) < 40)
    apart = run.rescore([judge], cluster="case_id")
    joined, plain = (wb.agreement(each).judges.iloc[0] for each in (run, apart))
    assert joined.kappa == plain.kappa
    assert joined.low < plain.low - 0.15 and joined.agreement_low < plain.agreement_low - 0.1
    assert (
        wb.Lab(judge, run).match("sealed").agreement.low
        < wb.Lab(judge, apart).match("sealed").agreement.low
    )


# Labels


@pytest.mark.parametrize("answer", [lambda: refusal(400, "Too long."), lambda: verdict("n/a")])
def test_labels_count_where_the_judge_gave_no_verdict(server, model, answer):
    server.script = lambda r: answer() if "poor" in str(r["messages"][-1]) else verdict("pass")
    judge = wb.Judge("fine", "It is fine.", model=model, allow_na=True)
    cases = numbered(200, output=lambda i: f"{'poor' if i % 5 == 4 else 'good'} {i}")
    run = wb.evaluate(cases, None, [judge], concurrency=1)
    label(run, 60)
    row = run.summary().iloc[0]
    assert (row.rate, row.labels, row.corrected) == (1, 60, pytest.approx(0.8))
    assert row.corrected_low < 0.8 < row.corrected_high < 0.95
    assert run.leaderboard().loc[0, ["rate", "basis"]].tolist() == [pytest.approx(0.8), "labels"]


def test_an_n_a_that_people_confirm_stays_out(server, model):
    server.script = lambda r: verdict("n/a" if "other" in str(r["messages"][-1]) else "pass")
    judge = wb.Judge("fine", "It is fine.", model=model, allow_na=True)
    run = wb.evaluate(
        numbered(90, output=lambda i: f"{'good' if i % 3 else 'other'} {i}"), None, [judge]
    )
    label(run, 90, lambda text: "good" in text or "n/a")
    row = run.summary().iloc[0]
    assert row.corrected == 1 and row.corrected_low > 0.9


@few
@given(st.integers(0, 40), st.integers(0, 40))
def test_with_every_item_labelled_people_decide(old, new):
    name = f"check {old} {new}"
    agents = {
        side: saying([f"{'good' if i < n else 'bad'} {side} {name}" for i in range(40)])
        for side, n in {"old": old, "new": new}.items()
    }
    run = wb.evaluate(numbered(40), agents, {name: lenient})
    said = run.outputs.assign(label=run.outputs["output"].str.startswith("good"))
    wb.add_labels(said[["item", "label"]], run, rater="asha", evaluator=name, picked="random")
    board = run.leaderboard().set_index("agent")
    assert board["rate"].tolist() == pytest.approx([max(old, new) / 40, min(old, new) / 40])
    row = wb.compare(run).table.iloc[0]
    assert (row.basis, row["diff"]) == ("labels", pytest.approx((new - old) / 40))
    assert row.verdict in ("unclear", "better" if new > old else "worse")
    assert row.verdict != "unclear" or abs(new - old) < 10


def test_labels_on_one_side_stop_a_false_gain():
    def long(output):
        return "padded" in output or "good" in output

    old, new = ["good"] * 70 + ["bad"] * 30, ["good"] * 40 + ["padded"] * 60
    old, new = (wb.evaluate(numbered(100), saying(replies), [long]) for replies in (old, new))
    assert wb.compare(old, new).table["verdict"][0] == "better"
    label(new, 60, evaluators="long")
    found = wb.compare(old, new)
    assert found.table.loc[0, ["verdict", "regressed"]].tolist() == ["unclear", True]
    assert "the baseline has too few labels" in repr(found)


def test_a_few_labels_give_no_wild_figure():
    run = wb.evaluate(numbered(200), saying(["good"] * 180 + ["bad"] * 20), [is_good])
    answers = iter([False, True, True])
    label(run, 3, lambda text: next(answers), "is_good")
    assert run.summary()["corrected"].isna().all()
    assert run.leaderboard()["rate"][0] == 0.9 and "too few to decide" in repr(run)
    answers = iter([False, *[True] * 6])
    label(run, 7, lambda text: next(answers), "is_good")
    assert 0.7 < run.summary()["corrected"][0] < 0.95


def test_a_few_labels_that_rule_out_the_evaluator_decide():
    run = wb.evaluate(numbered(200), saying(["bad"] * 200), [lenient])
    label(run, 8, evaluators="lenient")
    assert run.leaderboard()["rate"][0] < 0.4


def test_a_function_that_knows_the_labels_by_heart_does_not_correct_itself():
    run = wb.evaluate(numbered(300), saying(["good", "good", "good", "bad", "bad"] * 60), [lenient])
    label(run, 80, evaluators="lenient")
    failed = wb.labels(run).query("kind == 'human' and label == False")["item"]
    known = frozenset(run.outputs["output"][run.outputs["item"].isin(failed)])
    row = run.rescore({"lenient": lambda output: output not in known}).summary().iloc[0]
    assert row.corrected_low < 0.6 < row.corrected_high < row.rate


def test_a_new_run_is_told_how_its_evaluator_did_before():
    def half_blind(output):
        return "awful" not in output

    replies = ["good", "good", "awful", "poor"] * 50
    first = wb.evaluate(numbered(200), saying(replies), [half_blind], name="monday")
    label(first, 200, evaluators="half_blind")
    second = wb.evaluate(numbered(200), saying([f"{r} again" for r in replies]), [half_blind])
    assert "caught 50% of failures and passed 100% of good outputs when last measured" in repr(
        second
    )
    assert "may differ from its agreement figures" in repr(second)
    assert "people would pass 31% to 64% where it says 75%" in repr(second)
    assert "last measured" not in repr(second.rescore({"half_blind": lenient}))
