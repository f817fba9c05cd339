import json
from itertools import product

import pytest
from helpers import verdict
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb

CASES = [{"input": "Well?", "output": "So."}]
SCALE = {1: "bad", 2: "fair", 3: "good"}


def scored(evaluator, cases=CASES, **options):
    return next(wb.evaluate(cases, None, evaluator, **options).scores.itertuples())


@pytest.fixture
def jury(server):
    """Each juror's model is named after the verdict that it gives."""
    server.script = lambda body: verdict(body["model"])

    def made(votes, rule="majority", pass_at=None, **settings):
        models = [wb.model(vote, base_url=server.url) for vote in votes.split()]
        judge = wb.Judge("fine", "It is fine.", **settings)
        return wb.Jury(judge, models=models, rule=rule, pass_at=pass_at)

    return made


@pytest.mark.parametrize(
    ("votes", "rule", "passed", "value"),
    [
        ("pass pass fail", "majority", True, 2 / 3),
        ("pass fail", "majority", False, 0.5),
        ("pass pass fail", "unanimous", False, 2 / 3),
        ("pass pass", "unanimous", True, 1),
        ("3 3 1", "majority", True, 3),
        ("3 1", "majority", False, 1),
        ("3 3 2", "unanimous", True, 2),
        ("3 1 1", "mean", False, 5 / 3),
    ],
)
def test_the_rules(jury, votes, rule, passed, value):
    settings = {"scale": SCALE} if votes[0].isdigit() else {}
    made = jury(votes, rule, **settings)
    if settings:
        made = wb.Jury([part.edit(pass_at=2) for part in made.parts], rule=rule)
    score = scored(made)
    assert (score.passed, score.value) == (passed, pytest.approx(value))


def test_dissent_is_shown_and_jurors_on_one_model_are_separate_samples(jury, server):
    assert scored(jury("pass pass fail")).reason.splitlines() == [
        "Split: 2 × pass, 1 × fail.",
        "✓ pass: pass · Because.",
        "✓ pass (2): pass · Because.",
        "✕ fail: fail · Because.",
    ]
    assert server.stats.requests == 3
    assert scored(jury("pass pass fail", "mean", pass_at=0.6)).passed
    assert server.stats.requests == 3


def test_a_broken_juror_is_an_error_where_its_vote_could_decide(jury):
    score = scored(jury("pass fail nonsense"))
    assert score.status == "error"
    assert "nonsense gave no readable answer" in score.reason
    score = scored(jury("pass pass nonsense"))
    assert (score.passed, score.value) == (True, 2 / 3)
    assert score.reason.startswith("Split: 2 × pass, 1 × error.")
    assert scored(jury("3 3 nonsense", scale=SCALE)).value == 3
    assert scored(jury("3 3 nonsense", "mean", scale=SCALE)).status == "error"


def part(number):
    """An evaluator that does what its place in the reply says: pass, fail, not apply or break."""
    return lambda output: {"p": True, "f": False, "n": None}[output[number]]


PARTS = {name: part(number) for number, name in enumerate("abcd")}
CHART = {
    "a": {
        "fail": {"b": {"fail": "bad", "pass": "poor"}},
        "pass": {"c": {"fail": {"d": {"fail": "good", "pass": "poor"}}, "pass": "best"}},
    }
}
MARKS = st.floats(0.05, 1)
WEIGHTS = st.fixed_dictionaries(dict.fromkeys(PARTS, st.integers(1, 9)))
LABELS = ["bad", "poor", "good", "best"]
COMBINED = st.one_of(
    st.builds(lambda w, at: wb.Rubric("r", PARTS, weights=w, pass_at=at), WEIGHTS, MARKS),
    st.builds(
        lambda at: wb.Rubric("r", PARTS, chart=CHART, labels=LABELS, pass_at=at),
        st.sampled_from(LABELS[1:]),
    ),
    st.builds(lambda rule: wb.Jury(PARTS, rule=rule), st.sampled_from(["majority", "unanimous"])),
    st.builds(lambda at: wb.Jury(PARTS, rule="mean", pass_at=at), MARKS),
)


@pytest.mark.slow
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(COMBINED)
def test_a_verdict_holds_however_the_broken_parts_would_have_fallen(combined):
    replies = [*map("".join, product("pfnx", repeat=4))]
    run = wb.evaluate([{"input": each, "output": each} for each in replies], None, combined)
    rows = dict(zip(replies, run.scores.itertuples(), strict=True))
    for reply, row in rows.items():
        ways = product(*("pf" if each == "x" else each for each in reply))
        whole = [rows["".join(way)] for way in ways]
        if row.status == "ok":
            assert all(each.status == "ok" and each.passed == row.passed for each in whole)
            assert row.value == pytest.approx(min(each.value for each in whole))
        elif row.status == "n/a":
            assert all(each.status == "n/a" for each in whole)
        elif "n" not in reply and reply.count("x") < 2:
            assert {each.passed for each in whole} == {True, False}
        abstained = rows[reply.replace("x", "n")]
        if row.status == "ok" and row.passed and (abstained.status == "ok" or not combined.scale):
            assert abstained.status == "ok" and abstained.passed


def test_jurors_may_abstain(jury):
    assert scored(jury("pass pass n/a", "unanimous", allow_na=True)).passed
    assert scored(jury("pass n/a n/a", allow_na=True)).status == "n/a"


def test_a_jury_is_labelled_and_tested_like_a_judge(server, model):
    jury = wb.Jury(wb.judges.format(model, "A haiku."), models=[model] * 3)
    assert [*jury.self_test().summary()["rate"]] == [1, 0]
    server.stats.peak_inflight, server.settings.latency_ms = 0, 5
    cases = [{"input": f"{n}", "output": "So.", "evaluators": "format_jury"} for n in range(10)]
    run = wb.evaluate(cases, None, jury, concurrency=2)
    assert server.stats.peak_inflight <= 2
    session = wb.labelling(run, "asha")
    while session.item:
        session.label(session.item.case.input != "0")
    assert [*wb.agreement(run).judges["agreement"]] == [0.9]
    with pytest.raises(wb.InputError, match="not a single judge"):
        wb.load_judge("format_jury", model=model)


def test_a_jury_refuses_what_can_not_be_added_up(model):
    plain, rated = wb.Judge("a", "A.", model=model), wb.Judge("a", "A.", model=model, scale=SCALE)
    for make, words in [
        (lambda: wb.Jury([plain, rated]), "one scale"),
        (lambda: wb.Jury(plain), "two or more"),
        (lambda: wb.Jury([plain, plain], rule="majorty"), 'mean "majority"'),
        (lambda: wb.Jury([plain, plain], pass_at=0.5), 'needs rule="mean"'),
        (lambda: wb.Jury([plain, wb.Question("q", "Q.")]), "Only people"),
    ]:
        with pytest.raises(wb.InputError, match=words):
            make()


@pytest.mark.parametrize(
    ("findings", "status", "passed", "heading", "calls"),
    [
        ([], "ok", True, "No findings.", 1),
        (["flimsy", "flimsy too"], "ok", True, "Every finding was refuted.", 3),
        (["flimsy", "solid", "more"], "ok", False, "A finding stands.", 3),
        (["baffling"], "error", None, '"refuter" broke', 6),
        (["baffling", "solid"], "ok", False, "A finding stands.", 7),
        ("none", "error", None, '"finder" broke', 5),
    ],
)
def test_a_finding_counts_only_if_it_stands(
    server, model, findings, status, passed, heading, calls
):
    def script(body):
        asked = body["messages"][-1]["content"]
        if asked.endswith("List your findings."):
            return json.dumps({"findings": findings})
        return "Hm." if "baffling" in asked else verdict("pass" if "flimsy" in asked else "fail")

    server.script = script
    score = scored(wb.Jury.refuting("safe", "It is safe.", finder=model, refuter=model))
    assert (score.status, server.stats.requests) == (status, calls)
    assert score.reason.startswith(heading)
    assert passed is None or score.passed == passed


def safe(output):
    return "poison" not in output


def right(output, expected):
    return expected in output


def test_a_weighted_rubric(server, model):
    server.script = lambda body: verdict(2)
    style = wb.Judge("style", "It reads well.", model=model, scale=SCALE)
    rubric = wb.Rubric("quality", [safe, right, style], weights={"right": 3}, pass_at=0.7)
    cases = [{"input": "q", "output": "Two.", "expected": each} for each in ("Two", "Six", None)]
    scores = wb.evaluate(cases, None, rubric).scores
    assert scores[["passed", "value"]].values.tolist() == [[True, 0.9], [False, 0.3], [True, 0.75]]
    assert "– right (×3): n/a · the case has no expected" in scores["reason"][2]
    assert scored(wb.Rubric("r", {"safe": safe, "size": lambda output: 40})).status == "error"


def test_a_chart_records_its_path_and_asks_only_what_is_on_it(server, model):
    server.script = lambda body: verdict(2)
    style = wb.Judge("style", "It reads well.", model=model, scale=SCALE)
    then = {"right": {False: "wrong", True: {"style": {(1, 2): "clumsy", 3: "good"}}}}
    rubric = wb.Rubric(
        "grade",
        [safe, right, style],
        chart={"safe": {"fail": "harmful", "pass": then}},
        labels=["harmful", "wrong", "clumsy", "good"],
        pass_at="clumsy",
    )
    rows = [("poison", "Two"), ("Six.", "Two"), ("Two.", "Two"), ("Two.", None)]
    run = wb.evaluate([{"input": "q", "output": o, "expected": e} for o, e in rows], None, rubric)
    assert [reason.splitlines()[0] for reason in run.scores["reason"]] == [
        "safe: fail → harmful",
        "safe: pass → right: fail → wrong",
        "safe: pass → right: pass → style: 2 → clumsy",
        "safe: pass → right: n/a",
    ]
    assert [*run.scores["value"][:3]] == [1, 2, 3]
    assert run.summary()[["passed", "n"]].values.tolist() == [[1, 3]]
    assert server.stats.requests == 1
    (question,) = wb.labelling(run, "asha").sync()["cards"][0]["questions"]
    assert question["options"][0] == [1, "harmful"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"weights": {"safty": 2}}, 'mean "safe"'),
        ({"weights": {"safe": -1}}, "above 0"),
        ({"pass_at": 80}, "up to 1"),
        ({"chart": {"safe": {"pass": "ok", "fail": "no"}}}, "needs its labels"),
        ({"chart": {"safe": {"pass": "ok"}}, "labels": ["no", "ok"]}, "each of pass, fail"),
        ({"chart": {"safe": {"pass": "okk", "fail": "no"}}, "labels": ["no", "ok"]}, 'mean "ok"'),
        ({"chart": {"safe": {"pass": {"x": {}}}}, "labels": ["no", "ok"]}, "after safe: pass"),
    ],
)
def test_a_rubric_s_mistakes_are_found_before_any_call(settings, words):
    with pytest.raises(wb.InputError, match=words):
        wb.Rubric("r", [safe, right], **settings)


def test_one_failing_vote_fails_a_unanimous_jury_however_many_abstain(jury):
    score = scored(jury("fail n/a", "unanimous", allow_na=True))
    assert (score.status, score.passed) == ("ok", False)
    assert scored(jury("pass n/a", "unanimous", allow_na=True)).status == "n/a"


def test_a_mean_that_is_exactly_the_pass_mark_passes():
    thirds = {"a": lambda output: True, "b": lambda output: False, "c": lambda output: False}
    numbers = {"a": lambda output: 0.1, "b": lambda output: 0.7}
    evaluators = [
        wb.Rubric("thirds", thirds, pass_at=1 / 3),
        wb.Jury(numbers, rule="mean", pass_at=0.4),
    ]
    assert (
        wb.evaluate([{"input": "Hi", "output": "Hello"}], None, evaluators).scores["passed"].all()
    )


def test_the_interval_of_a_share_stays_within_0_and_1(model):
    judge = wb.Judge("good", "It is good.", model=model)
    evaluators = [wb.Rubric("all", [judge]), wb.Jury(judge, models=[model] * 2, rule="mean")]
    run = wb.evaluate(
        [{"input": str(n)} for n in range(4)], lambda input: 1 / int(input), evaluators
    )
    assert run.summary()[["mean", "agent_errors"]].values.tolist() == [[0.75, 1]] * 2
    assert run.summary()["high"].between(0.75, 1).all()
