import pytest
from helpers import verdict

import workbench as wb

CASES = [{"input": "Capital of Peru?", "expected": "Lima", "answer": "Lima", "hint": "coast"}]


def polite(output):
    return wb.Score("please" in output, reason="Say please.")


def learner(input):
    return "Yes, please." if "Say please." in input else "Yes."


def test_failures_are_fed_back_and_every_round_is_kept():
    agent = wb.refine(learner, polite, rounds=3)
    run = wb.evaluate([{"input": "Tea?"}, {"input": "Say please."}], agent, polite)
    assert [*run.outputs["output"]] == ["Yes, please."] * 2
    assert [*run.outputs["refine_rounds"]] == [2, 1]
    assert "up to 3 tries to pass polite, which flatters it" in repr(wb.load_run(run.id))
    rates = agent.by_round(run).summary().set_index("agent")["rate"]
    assert rates.to_dict() == {"round 1": 0.5, "round 2": 1}
    assert "Say please" not in str(wb.labelling(run, "asha", "polite").sync()["cards"]).replace(
        "'text': 'Say please.'", ""
    )


def test_an_agent_gets_feedback_in_the_way_that_it_can(server, model):
    seen = []

    def searcher(input, feedback=""):
        seen.append((input, "Say please." in feedback))
        return "No."

    wb.evaluate(CASES, wb.refine(searcher, polite, 2))
    assert seen == [("Capital of Peru?", False), ("Capital of Peru?", True)]
    wb.evaluate(CASES, wb.refine(model, polite, 3))
    roles = [message["role"] for message in server.received[-1][1]["messages"]]
    assert roles == ["user", "assistant"] * 2 + ["user"]
    with pytest.raises(wb.InputError, match="could not be told"):
        wb.evaluate(CASES, wb.refine(lambda hint: hint, polite))


def telling(reason):
    return wb.Score(False, reason=reason)


LEAKY = {
    "check": wb.checks.equals(),
    "expected": lambda output, expected: telling(expected[::-1]),
    "optional": lambda output, expected=None: telling(expected[::-1]),
    "field": lambda output, answer: telling(answer[::-1]),
    "case": lambda case: telling(case.expected[::-1]),
    "looked_up": lambda output: telling("It is LIMA."),
    "nested": wb.Rubric("r", [lambda output, answer="": telling(answer[::-1])], pass_at=1),
}


@pytest.mark.parametrize("name", LEAKY)
def test_what_is_expected_reaches_the_agent_only_if_you_ask(name):
    def told(**settings):
        seen = []
        agent = wb.refine(lambda input: seen.append(input) or "Quito", evaluators, 2, **settings)
        wb.evaluate(CASES, agent)
        return seen[1].lower()

    evaluators = {name: LEAKY[name], "polite": polite}
    kept, revealed = told(), told(reveal=name)
    assert f"- {name}\n- polite: say please." in kept
    assert "lima" not in kept and "amil" not in kept
    assert "lima" in revealed or "amil" in revealed


def test_a_reason_that_draws_on_what_the_agent_saw_is_told():
    agent = wb.refine(
        lambda input, hint: input, lambda output, hint: telling(f"Use {hint}."), rounds=2
    )
    assert "Use coast." in wb.evaluate(CASES, agent).outputs["output"][0]


def test_the_verdict_that_ended_the_loop_does_not_score_the_run(server):
    verdicts = iter(["fail", "pass", "fail"])
    server.script = lambda body: verdict(next(verdicts)) if "response_format" in body else None
    model = wb.model("mock", base_url=server.url, price=(1, 1))
    fickle = wb.Judge("fine", "It is fine.", model=model)
    run = wb.evaluate(CASES, wb.refine(model, fickle), fickle)
    assert [*run.scores["passed"]] == [False]
    assert server.stats.requests == 5
    assert 0.6 * run.cost < run.outputs["cost"][0] < run.cost  # Four calls of the five.


def test_a_broken_evaluator_is_an_error_and_a_later_crash_is_the_agent_s():
    broken = wb.evaluate(CASES, wb.refine(learner, lambda output: 1 / 0), polite)
    assert [*broken.scores["status"]] == ["error"]
    crashing = wb.refine(lambda input: {"Capital of Peru?": "No."}[input], polite)
    assert [*wb.evaluate(CASES, crashing, polite).scores["status"]] == ["agent_error"]


def test_a_round_s_file_outlives_the_next_round(tmp_path):
    def writer(input):
        (path := tmp_path / "reply.txt").write_text(reply := learner(input))
        return wb.Output(reply, files=[path])

    agent = wb.refine(writer, polite)
    rounds = agent.by_round(wb.evaluate(CASES, agent)).outputs["output_files"]
    assert [type(tmp_path)(path).read_text() for (path,) in rounds] == ["Yes.", "Yes, please."]


def test_an_evaluator_that_gives_only_a_number_can_not_refine():
    run = wb.evaluate(CASES, wb.refine(learner, [lambda output: 0.2], 3), polite)
    assert [*run.scores["status"]] == ["error"]
    assert "Give it pass_at" in repr(run)
    with pytest.raises(wb.InputError, match="Give it pass_at"):
        wb.refine(learner, wb.Rubric("quality", [polite]))


def test_a_broken_evaluator_stops_the_loop_only_where_it_would_decide():
    def outcome(rounds):
        agent = wb.refine(learner, {"polite": polite, "lost": lambda step_plan: True}, rounds)
        return wb.evaluate(CASES, agent, polite).scores.iloc[0]

    assert outcome(2).passed
    assert outcome(3).status == "error"
    assert 'no step "plan"' in outcome(3).reason
