import json

import pytest
from talking import call

import workbench as wb
from workbench import checks


def made(names, result="ok"):
    return [{"name": name, "args": {}, "output": result} for name in names]


def score(check, calls, expected="", text="Done.", **fields):
    case = {"input": "Go", "output": text, "output_tool_calls": calls, **fields}
    case["expected_tool_calls"] = list(expected) if isinstance(expected, str) else expected
    (row,) = wb.evaluate([case], None, [check]).scores.itertuples()
    return row


@pytest.mark.parametrize(
    ("calls", "passed"), [("ab", True), ("xaybz", True), ("bab", True), ("ba", False), ("a", False)]
)
def test_expected_calls_in_order_with_others_between(calls, passed):
    assert score(checks.tool_calls(mode="in_order"), made(calls), "ab").passed == passed


def test_in_order_names_the_nearest_miss():
    calls = [{"name": "a", "args": {"x": 1, "y": 1}}, {"name": "a", "args": {"x": 2, "y": 1}}]
    expected = [{"name": "a", "args": {"x": 2, "y": 2}}]
    reason = score(checks.tool_calls(mode="in_order"), calls, expected).reason
    assert "a.y" in reason
    assert "a.x" not in reason


def test_tools_and_failed_calls_can_be_left_out():
    calls = made("r") + made("w", "Error: busy") + made("w")
    assert not score(checks.tool_calls(ignore=["r"]), calls, "w").passed
    assert score(checks.tool_calls(ignore=["r"], ignore_failed=True), calls, "rrw").passed


def test_forbidden_tools():
    assert score(checks.never_calls("x", "y"), made("ab")).passed
    assert score(checks.never_calls(["b"]), made("ab")).reason == "it called b with {}"
    assert not score(checks.never_calls(), made("ab"), forbidden_tools="x, B").passed


def test_a_loop_is_the_same_call_with_the_same_result():
    assert not score(checks.no_loop(), made("ababa")).passed
    assert score(checks.no_loop(3), made("ababa")).passed
    polling = [each for state in "123" for each in made("a", state)]
    assert score(checks.no_loop(), polling).passed


def test_stopping():
    assert score(checks.stops(), made("ab")).passed
    assert not score(checks.stops(1), made("ab")).passed
    assert not score(checks.stops(), made("ab"), text="").passed
    assert score(checks.stops(final="b"), made("ab"), text="").passed


@pytest.mark.parametrize(
    ("result", "passed"),
    [
        ("Error: busy", False),
        ('{"error": "busy"}', False),
        ({"error": "busy"}, False),
        ('{"error": null, "id": 7}', True),
        ("Error rates are low.", True),
    ],
)
def test_giving_up_after_one_failure(result, passed):
    assert score(checks.keeps_trying(), made("a", result), "a").passed == passed
    assert score(checks.keeps_trying(), made("aa", result), "a").passed
    assert score(checks.keeps_trying(), made("aa"), "ab").reason == "it stopped without calling b"


def conversation(result):
    turn = [
        {"role": "user", "content": "Again"},
        {"role": "assistant", **call("pay")},
        {"role": "tool", "content": result},
        {"role": "assistant", "content": "Tried."},
    ]
    return {"messages": turn * 3}


def test_in_a_conversation_a_check_names_the_turn():
    cases = wb.load_conversations([conversation("Error: no card"), conversation("paid")])
    scores = wb.evaluate(cases, None, [checks.no_loop(), checks.ended()]).scores
    assert list(scores.status) == ["ok", "error"] * 2
    assert list(scores.passed[::2]) == [False, True]
    assert scores.turn[0] == 3


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_conversations_survive_a_file(tmp_path, suffix):
    cases = wb.load_conversations([conversation("paid") | {"Ended": "Gave up"}])
    assert cases[0].output.ended == "gave_up"
    assert wb.load_cases(wb.save_cases(cases, tmp_path / f"talks.{suffix}")) == cases


def test_the_writes_that_worked_give_seven_of_eight_tau_bench_rewards(shared_data):
    records = json.loads((shared_data / "tau_bench/gpt-4o-airline_trajectories.json").read_text())
    rows = [
        {
            "messages": each["traj"],
            "expected_tool_calls": [
                {"name": action["name"], "args": action["kwargs"]}
                for action in each["info"]["task"]["actions"]
            ],
        }
        for each in records
    ]
    reads = "get_user_details get_reservation_details search_direct_flight search_onestop_flight"
    reads += " calculate think transfer_to_human_agents"
    check = checks.tool_calls(ignore=reads, ignore_failed=True)
    run = wb.evaluate(wb.load_conversations(rows), None, [check])
    (missed,) = run.scores.reason[run.scores.passed != [each["reward"] == 1 for each in records]]
    assert "flights[0].origin: expected nothing" in missed  # An extra argument, which did no harm.


@pytest.mark.parametrize("named", ['["refund"]', "['x', 'refund']", "delete|refund", ["x, refund"]])
def test_forbidden_tools_as_people_type_them(named):
    assert not score(checks.never_calls(), made(["refund"]), forbidden_tools=named).passed
    assert not score(checks.never_calls(named), made(["refund"])).passed


def test_a_forbidden_name_that_can_not_match_is_refused(model):
    def refund():
        """Pay back."""

    agent, cases = (
        wb.tool_agent(model, tools=[refund]),
        [{"input": "Go", "forbidden_tools": "refnud"}],
    )
    for check in checks.never_calls("refunds"), wb.Rubric("safe", [checks.never_calls()]):
        with pytest.raises(wb.InputError, match='tool is "refund"'):
            wb.evaluate(cases, agent, check)
    with pytest.raises(wb.InputError, match='tool is "refund"'):
        wb.simulate(agent, "A farmer", "Get paid", checks.never_calls("refunds"), user_model=model)
    assert wb.evaluate(cases, agent, checks.never_calls("delete")).scores.passed.all()
    with pytest.raises(wb.InputError, match="can match no tool"):
        checks.never_calls("refund*")


def test_silence_is_not_stopping():
    assert not score(checks.stops(), [], text="").passed
    assert not score(checks.stops(), made("a"), text=" ").passed
    talk = conversation("paid")["messages"] + [{"role": "user", "content": "Bye"}]
    cases = wb.load_conversations(
        [{"messages": talk, "ended": e} for e in ("goal_met", "no_reply")]
    )
    assert [*wb.evaluate(cases, None, checks.stops()).scores.passed] == [True, False]


@pytest.mark.parametrize(("tool", "turn"), [("pay", 1), ("refund", 2)])
def test_giving_up_names_a_turn_that_becomes_a_case(tool, turn):
    said = [("user", "Oh."), ("assistant", "Call later."), ("user", "Bye")]
    messages = conversation("Error: busy")["messages"][:4]
    messages += [{"role": role, "content": text} for role, text in said]
    talks = wb.load_conversations([{"messages": messages, "expected_tool_calls": [tool]}])
    run = wb.evaluate(talks, None, [checks.keeps_trying()])
    assert run.scores["turn"].tolist() == [turn]
    (case,) = wb.turn_cases(run)
    assert tool in case.criteria
