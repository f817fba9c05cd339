import re
from collections import Counter

import pandas as pd
import pytest
from helpers import verdict

import workbench as wb


def good(output):
    return output.startswith("good")


def run_of(passes, n=40, evaluators=(good,), start=0, name=None, edit=lambda n: {}):
    cases = [
        {"id": f"c{i}", "input": f"Q{i}", "output": f"{'good' if passes(i) else 'bad'} {i}"}
        | edit(i)
        for i in range(start, n)
    ]
    return wb.evaluate(cases, None, list(evaluators), name=name)


def test_a_mean_that_did_not_change_shows_no_change():
    cases = [{"id": str(n), "input": str(n)} for n in range(3)]
    scores = {"score": lambda output: float(output)}
    old = wb.evaluate(cases, lambda input: ["0.1", "0.2", "0.3"][int(input)], scores)
    new = wb.evaluate(cases, lambda input: ["0.2", "0.3", "0.1"][int(input)], scores)
    comparison = wb.compare(old, new)
    assert "+0 [" in comparison._repr_html_()
    assert "e-1" not in repr(comparison)


def test_a_regression_is_found_with_its_cases():
    old, new = run_of(lambda n: n != 0, name="v1"), run_of(lambda n: not 1 <= n <= 12, name="<v2>")
    found = wb.compare(old, new)
    row = found.table.iloc[0]
    assert (row.n, row.verdict, row["diff"]) == (40, "worse", pytest.approx(-11 / 40))
    assert found.changed["change"].tolist() == ["worse"] * 12 + ["better"]
    first = found.changed.iloc[0]
    assert (first.case_id, first.input) == ("c1", "Q1")
    assert (first.baseline_output, first.candidate_output) == ("good 1", "bad 1")
    assert "v1 → <v2>" in repr(found) and "good: worse" in repr(found)
    assert "<v2>" not in found._repr_html_()
    assert wb.compare(new, old).table["verdict"][0] == "better"


def test_a_rate_of_all_reads_as_all():
    assert "from 100% to 0%" in repr(
        wb.compare(run_of(lambda n: True, 14), run_of(lambda n: 0, 14))
    )


def test_a_run_against_itself_is_unclear():
    run = run_of(lambda n: n % 2)
    found = wb.compare(run, run)
    assert found.table["verdict"][0] == "unclear" and found.changed.empty and not found.notes


def test_two_agents_of_one_run_are_paired_over_repeats():
    tries = Counter()

    async def shaky(input):
        tries[input] += 1
        return "bad" if tries[input] == 2 else "good"

    cases = [{"input": f"Q{n}"} for n in range(10)]
    run = wb.evaluate(cases, {"steady": lambda input: "good", "shaky": shaky}, [good], repeats=3)
    found = wb.compare(run)
    assert found.names == ("steady", "shaky") and found.table["n"][0] == 10
    assert found.table["diff"][0] == pytest.approx(-1 / 3)
    assert set(found.changed["candidate_output"]) == {"bad"}
    with pytest.raises(wb.InputError, match=r'run\["steady"\]'):
        wb.compare(run, run)


def test_what_cannot_be_paired_is_reported():
    def fragile(output):
        assert output != "bad 5"
        return True

    def edit(n):
        return {"input": "Another question"} if n == 4 else {"a_new_column": n}

    old = run_of(lambda n: True, 10, [good, fragile])
    new = run_of(lambda n: n != 5, 11, [fragile, wb.checks.length(max=9), good], 2, edit=edit)
    found = wb.compare(old, new)
    assert found.table.set_index("evaluator")["n"].to_dict() == {"good": 7, "fragile": 6}
    assert found.left_out.groupby("why")["case_id"].agg(list).to_dict() == {
        "only in the baseline": ["c0", "c1"],
        "only in the candidate": ["c10"],
        "edited": ["c4"],
        "error in the candidate": ["c5"],
    }
    assert re.search(r"whose \w+ went from .* keep_edited=True", repr(found))
    assert "content changed under the same id" in repr(found) and "length" in repr(found)
    assert wb.compare(old, new, keep_edited=True).n == 8


def test_a_case_is_edited_if_what_an_evaluator_reads_differs():
    def fits(output, criteria, limit):
        return True

    def side(changes):
        return run_of(bool, 4, [fits], edit=lambda n: {"criteria": "A", "limit": 1} | changes(n))

    edits = {1: {"criteria": "B"}, 2: {"limit": 2}, 3: {"other": 1}}
    found = wb.compare(side(lambda n: {}), side(lambda n: edits.get(n, {})))
    assert found.left_out["case_id"].tolist() == ["c1", "c2"]


def test_judge_versions_must_match(server, model):
    server.script = lambda request: verdict("pass")
    judge = wb.Judge("kind", "It is kind.", model=model)
    edited = judge.edit("It is very kind.")
    old, new = run_of(bool, 5, [judge, good]), run_of(bool, 5, [edited, good])
    with pytest.raises(wb.InputError, match=r"different versions of kind.*rescore"):
        wb.compare(old, new)
    assert wb.compare(old, new, evaluators="good").evaluators == ["good"]
    assert wb.compare(old.rescore([edited]), new).evaluators == ["kind"]


def test_runs_with_nothing_in_common_are_refused():
    with pytest.raises(wb.InputError, match="no case in common"):
        wb.compare(run_of(bool, 3), run_of(bool, 6, start=3))
    with pytest.raises(wb.InputError, match="no evaluator in common"):
        wb.compare(run_of(bool, 3), run_of(bool, 3, [wb.checks.length(max=1)]))


def test_a_crash_cannot_improve_an_error_rate():
    def errors(output):
        return wb.Score(value=float(output), weight=20)

    def crashes_on_the_hard(input):
        assert float(input) < 0.5
        return input

    cases = [{"id": str(n), "input": str(n / 40)} for n in range(32)]
    run = wb.evaluate(cases, {"old": lambda input: input, "new": crashes_on_the_hard}, [errors])
    found = wb.compare(run, lower_is_better="errors")
    assert found.table["verdict"][0] == "worse" and set(found.changed["change"]) == {"worse"}
    assert found.table["candidate"][0] == pytest.approx((sum(range(20)) / 40 + 12) / 32)
    assert "The candidate gave no answer on 12 rows" in repr(found)


def test_a_crash_counts_as_the_slowest_reply():
    def agent(input):
        return wb.Output("Hi", latency_s=1 / int(input))

    run = wb.evaluate([{"input": n} for n in "024"], agent, [wb.checks.latency(1)])
    assert run.summary()["mean"][0] == pytest.approx((0.5 + 0.5 + 0.25) / 3)


def replayed(tries, repeats):
    """A run whose agent passes as `tries` says, by case."""
    left = {str(case): list(own) for case, own in tries.items()}

    async def agent(input):
        return "good" if left[input].pop() else "bad"

    cases = [{"id": case, "input": case, "topic": "t"} for case in left]
    return wb.evaluate(cases, agent, [good], repeats=repeats)


def test_published_pass_k_through_a_run(shared_data):
    tries = pd.read_csv(shared_data / "tau_bench" / "gpt-4o-airline_rewards.csv")
    run = replayed(tries.groupby("task_id")["reward"].agg(list).to_dict(), 4)
    for row in pd.read_csv(shared_data / "published" / "tau_bench_pass_k.csv").itertuples():
        assert round(run.pass_k(row.k).value, 3) == row.published


def test_flaky_and_too_easy_cases():
    run = replayed({"a": [1, 1, 1], "b": [1, 1, 0], "c": [0, 0, 0], "d": [0, 1, 0]}, 3)
    assert run.pass_k(2, "good").value == pytest.approx((1 + 1 / 3) / 4)
    assert run.flaky()[["case_id", "passes", "topic"]].values.tolist() == [
        ["d", 1, "t"],
        ["b", 2, "t"],
    ]
    assert "2 of 4 cases" in repr(run.flaky()) and "2 of 4 cases" in run.flaky()._repr_html_()
    assert run.too_easy()["case_id"].tolist() == ["a"]
    with pytest.raises(wb.InputError, match='Did you mean "good"'):
        run.flaky("god")

    agents = {"one": lambda input: "good", "two": lambda input: input}
    run = wb.evaluate([{"input": "good"}, {"input": "bad"}], agents, [good])
    assert run.too_easy()["input"].tolist() == ["good"]
    with pytest.raises(wb.InputError, match="repeats=3"):
        run.flaky()


def test_the_evaluator_that_predicts_a_field_ranks_first():
    def early(output):
        return int(output.split()[1]) % 4 < 2

    run = run_of(
        lambda n: n % 2, 60, [early, good], edit=lambda n: {"stars": 1 + n % 2 * 3 + n % 3 // 2}
    )
    ranked = run.predictors("stars")
    assert ranked["evaluator"].tolist() == ["good", "early"]
    assert 'higher scores go with a higher "stars"' in repr(ranked)
    with pytest.raises(wb.InputError, match='Did you mean "stars"'):
        run.predictors("star")


def test_the_alt_test_on_a_run(server, model):
    server.script = lambda request: verdict(
        "pass" if "good" in str(request["messages"][-1]) else "fail"
    )
    run = run_of(lambda n: n % 2, 60, [wb.Judge("fine", "It is fine.", model=model)])
    people = {
        name: [(n % 2 == 1) != (n % 10 == k) for n in range(60)] for k, name in enumerate("abc")
    }
    wb.add_labels(
        pd.DataFrame({"id": [f"c{n}" for n in range(60)], **people}), run, raters=[*people]
    )
    for labels in run, wb.labels(run):
        found = wb.alt_test(labels, 0.1)
        assert found["passed"].tolist() == [True] and "may stand in" in repr(found)


def test_runs_of_one_name_are_told_apart_by_their_ids():
    old, new = (run_of(lambda n, at=at: n != at, name="nightly " * 9) for at in (0, 1))
    found = wb.compare(old, new)
    for shown in repr(found), found._repr_html_(), wb.plots.differences(found).layout.title.text:
        assert 0 < shown.index(old.id) < shown.index(new.id)


def marked(scale=None):
    def mark(output):
        return 8 if output.startswith("good") else 2

    if scale is not None:
        mark.scale = scale
    return mark


def test_a_number_with_no_scale_is_called_neither_better_nor_worse():
    evaluators = [marked(), good]
    found = wb.compare(*(run_of(lambda n, ok=ok: ok, evaluators=evaluators) for ok in (0, 1)))
    assert "mark: higher" in repr(found) and "scale = (0, 10)" in repr(found)
    assert ">higher<" in found._repr_html_() and "40 up, 0 down" in found._repr_html_()
    assert "mark</b>: higher" in str(wb.plots.differences(found).to_dict())
    alone = wb.compare(*(run_of(lambda n, ok=ok: ok, evaluators=[marked()]) for ok in (0, 1)))
    assert "mark: better" in repr(alone) and "Higher is taken to be better" in repr(alone)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "winner"), [((0, 10), "good"), ((10, 0), "bad"), (None, None)])
def test_a_declared_scale_stops_a_run_and_picks_the_winner(scale, winner):
    agents = {"bad": lambda input: "bad", "good": lambda input: "good"}
    evaluators = {"mark": marked(scale), "says": lambda output: bool(output)}
    cases = [{"input": str(n)} for n in range(400)]
    run = wb.evaluate(cases, agents, evaluators, until="clear", progress=False)
    assert bool(run.stopped) == bool(winner)
    assert ("No scale is declared for mark" in repr(run)) == (winner is None)
    loser = "good" if winner == "bad" else "bad"
    assert wb.compare_all(run, loser).winner == winner


def test_a_declared_scale_bounds_missing_scores_and_is_held_to():
    cases = [{"input": said} for said in ("good", "crash")]

    def agent(input):
        return 1 / 0 if input == "crash" else input

    run = wb.evaluate(cases, agent, [marked((10, 0))])
    assert run.summary()["mean"].item() == 9
    assert run.gates(max_errors=1, max_mean=9) and not run.gates(max_errors=1, max_mean=8.9)
    narrow = run.rescore([marked((0, 5))]).scores
    assert "off its scale of 0 to 5" in narrow["reason"][0]
    assert narrow["version"][0] != run.scores["version"][0]
    rubric = wb.Rubric("all", [marked((0, 10))])
    assert run.rescore([rubric]).scores["value"][0] == 0.8
    for bad in 10, (1, 1), (0, float("inf")), "01", ("0", "1"):
        with pytest.raises(wb.InputError, match="its worst and its best"):
            run.rescore([marked(bad)])
