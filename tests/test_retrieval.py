import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from sklearn import metrics

import workbench as wb
from workbench.evaluators.base import Attempt
from workbench.loops import run_sync
from workbench.records import item_hash


def value(check, retrieved, relevant):
    case = wb.Case("q", fields={"relevant": relevant})
    return run_sync(check.score(Attempt(case, wb.Output(steps={"context": retrieved})))).value


@settings(max_examples=40)
@given(st.lists(st.integers(0, 3), min_size=2, max_size=12).filter(any), st.integers(1, 12))
def test_the_measures_agree_with_scikit_learn(grades, k):
    k = min(k, len(grades))
    ids = [f"d{rank}" for rank in range(len(grades))]
    relevant, truth = dict(zip(ids, grades, strict=True)), [grade > 0 for grade in grades]
    taken, scores = [rank < k for rank in range(len(ids))], [[-rank for rank in range(len(ids))]]
    for check, expected in [
        (wb.checks.ndcg(k), metrics.ndcg_score([grades], scores, k=k)),
        (wb.checks.precision(k), metrics.precision_score(truth, taken)),
        (wb.checks.recall(k), metrics.recall_score(truth, taken)),
    ]:
        assert value(check, ids[:k], relevant) == pytest.approx(expected)
    first = [[rank == truth.index(True) for rank in range(len(ids))]]
    expected = metrics.label_ranking_average_precision_score(first, scores)
    assert value(wb.checks.mrr(), ids, relevant) == pytest.approx(expected)


def test_copies_short_lists_and_ids_as_people_type_them():
    assert value(wb.checks.precision(4), ["a", "a"], ["a"]) == 0.25
    assert value(wb.checks.ndcg(2), ["a", "a"], ["a"]) == 1
    assert value(wb.checks.mrr(1), ["b", "a"], "a") == 0
    assert value(wb.checks.recall(), [7, {"id": "8"}, "x"], "7, 8; 9|10") == 0.5
    assert value(wb.checks.recall(), ["Pune, 2020"], "Pune, 2020") == 1
    assert value(wb.checks.recall(), ["7"], 7) == 1
    assert value(wb.checks.recall(), "['a', 'b']", '["b", "c"]') == 0.5


def test_evaluators_ask_for_steps_by_name(server, model):
    def agent(input):
        if input == "crash":
            raise ValueError(input)
        if input == "chat":
            return "Hello."
        found = [Document("Mars has two moons.", id="mars")] if input == "moons" else []
        return wb.Output("Two.", steps={"context": found, "route": "search"})

    def routed(step_route, route):
        return step_route == route

    asked = ["moons", "rings", "chat", "crash"]
    cases = [{"input": each, "relevant": "mars", "route": "search"} for each in asked]
    run = wb.evaluate(cases, agent, [routed, wb.checks.recall(3), wb.judges.faithfulness(model)])
    assert run.scores.groupby("evaluator")["status"].agg(list).to_dict() == {
        name: ["ok", "ok", "error", "agent_error"]
        for name in ("routed", "recall@3", "faithfulness")
    }
    recall = run.scores.query("evaluator == 'recall@3' and status != 'error'")
    assert [*recall["value"]] == [1, 0, 0]
    asked = [body["messages"][-1]["content"] for _, body in server.received]
    assert any("[mars] Mars has two moons.\n" in each for each in asked)
    assert run.rescore(routed).scores["passed"][0]


def test_a_case_s_own_context_never_stands_in_for_what_was_retrieved():
    cases = [{"input": "q", "context": ["a"], "relevant": ["a"]}]
    (row,) = wb.evaluate(cases, lambda input: "x", wb.checks.recall()).scores.itertuples()
    assert row.status == "error"
    assert 'Return wb.Output(text, steps={"context": ...})' in row.reason


@pytest.mark.parametrize(
    ("evaluator", "outcome"),
    [
        (lambda output, step_route="good": step_route != "bad", "fail"),
        (lambda output, step_rout=None: step_rout != "bad", "error"),
        (lambda output, step_rout=(): 1.0, "error"),
        (lambda output, step_rout=None: step_rout == "good", "fail"),
        (lambda output, step_rout=None: None, "n/a"),
        (lambda output, step_retry: step_retry is None, "pass"),
        (lambda output, context="": not context, "pass"),
    ],
)
def test_a_default_earns_nothing_for_a_step_that_is_missing(evaluator, outcome):
    output = wb.Output("x", steps={"route": "bad", "retry": None})
    (row,) = wb.evaluate([{"input": "q"}], lambda input: output, evaluator).scores.itertuples()
    assert (row.status if row.status != "ok" else "pass" if row.passed else "fail") == outcome


def test_a_misspelt_field_with_a_default_is_refused():
    cases = [{"input": "q", "output": "x", "banned": "x"}]
    with pytest.raises(wb.InputError, match=r'asks for "baned".*"banned"'):
        wb.evaluate(cases, None, lambda output, baned="-": baned not in output)
    assert wb.evaluate(cases, None, lambda output, most=5: len(output) < most).scores.passed[0]


@pytest.mark.parametrize("name", ["step_route", "step_notes", "data", "latency_s"])
def test_a_judge_is_not_asked_about_what_the_agent_did_not_give(name, server, model):
    case = wb.Case("q", output=wb.Output("x", steps={"notes": " "}), fields={})
    other = wb.Case("r", output=wb.Output("y", steps={"route": " ", "notes": []}))
    judge = wb.Judge("fine", "This is fine: {{" + name + "}}", model=model)
    assert [*wb.evaluate([case, other], None, judge).scores["status"]] == ["error"] * 2
    assert server.stats.requests == 0


def test_recorded_retrievals_come_from_a_table(tmp_path):
    (path := tmp_path / "log.csv").write_text('input,output,found,relevant\nq,x,"b, a",a\n')
    run = wb.evaluate(path, None, wb.checks.mrr(of="found", pass_at=1))
    assert run.scores[["passed", "value"]].values.tolist() == [[False, 0.5]]


def test_mistakes_are_named():
    cases = [{"input": "q", "relevant": {"a": "high"}}]
    with pytest.raises(wb.InputError, match="grades like"):
        wb.evaluate(cases, lambda input: "x", wb.checks.ndcg(3))
    with pytest.raises(wb.InputError, match='asked for as "step_route"'):
        wb.evaluate(cases, lambda input: "x", lambda output, route: True)
    with pytest.raises(wb.WorkbenchError, match='has no "id"'):
        value(wb.checks.recall(), [{"text": "Hi"}], ["a"])
    with pytest.raises(wb.InputError, match="k is 0"):
        wb.checks.precision(0)


def test_steps_are_part_of_an_item_and_survive_a_file(tmp_path):
    steps = [None, {}, {"context": ["a"]}, {"context": ["b"]}]
    hashes = [item_hash("case", wb.Output("x", steps=each)) for each in steps]
    assert hashes[0] == hashes[1] == wb.records.digest("case", "x", [], [])
    assert len(set(hashes)) == 3
    case = wb.Case("q", [{"role": "user", "content": "q"}], output=wb.Output("x", steps=steps[2]))
    assert wb.load_cases(wb.save_cases([case], tmp_path / "cases.csv")) == [case]


def test_a_rater_sees_the_steps_that_the_question_names(model):
    output = wb.Output("Two.", steps={"context": ["Mars has two moons."], "route": "secret"})
    run = wb.evaluate([{"input": "q"}], lambda input: output, wb.judges.faithfulness(model))
    cards = str(wb.labelling(run, "asha").sync()["cards"])
    assert "Mars has two moons." in cards
    assert "secret" not in cards


@pytest.mark.parametrize("column", ["got", "step_context"])
def test_a_blank_cell_is_a_retrieval_of_nothing(tmp_path, column):
    rows = [f"q{n},x,{got},a" for n, got in enumerate(["a", "a", "a", "", ""])]
    (path := tmp_path / "log.csv").write_text("\n".join([f"input,output,{column},relevant", *rows]))
    check = wb.checks.recall(2, of=column, pass_at=1)
    run = wb.evaluate(path, None, check)
    assert [*run.summary()["rate"]] == [*run.rescore(check).summary()["rate"]] == [0.6]


def test_a_step_that_is_none_is_a_retrieval_of_nothing():
    assert value(wb.checks.recall(2), None, ["a"]) == 0
