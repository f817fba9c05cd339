"""A form-filling agent's conversations: their checks, their crashes, and the cases made of them."""

import pytest
from talking import by_model, says, sent_to

import workbench as wb

PERSONAS = [
    {"name": "Sunita", "age": 25, "facts": {"phone": "09845012345"}},
    {"name": "Tom", "age": 71, "facts": {"phone": "+44 7700"}},
]
END = {"name": "end_call", "args": {}}
A, B = ({"name": name, "args": {"n": 1}} for name in "ab")


def acting(*turns):
    """An agent that makes these calls in its turns. An exception among them is raised."""

    def agent(messages, mocks=None):
        number = sum(message["role"] == "user" for message in messages)
        calls = turns[number - 1] if number <= len(turns) else []
        if isinstance(calls, Exception):
            raise calls
        return wb.Output("Noted.", calls)

    return agent


@pytest.fixture
def simulate(server):
    def simulated(agent, checks=(), scenario=(), personas=PERSONAS[:1], user=None, **options):
        server.script = by_model(user=user or says("One", "Two", "Three", "Bye"))
        model = wb.model("user", base_url=server.url)
        scenarios = [{"name": "form", "goal": "Register", **dict(scenario)}]
        return wb.simulate(agent, personas, scenarios, checks, user_model=model, **options)

    return simulated


def test_expected_values_come_from_the_persona(simulate, server):
    args = {"name": "{{name}}", "age": "{{ age }}", "phone": "{{facts.phone}}"}
    scenario = {"expected_tool_calls": [{"name": "submit", "args": args}]}
    saved = {"name": "Sunita", "age": 25, "phone": "09845012345"}
    agent = acting([], [{"name": "submit", "args": saved}])
    scores = simulate(agent, [wb.checks.tool_calls()], scenario, PERSONAS).scores
    assert [*scores.passed] == [True, False]
    assert scores.reason[1].startswith('Turn 2: submit.name: expected "Tom"')
    assert any("name: Tom" in body["messages"][0]["content"] for body in sent_to(server, "user"))


def test_a_placeholder_in_text_a_pattern_and_a_mock(simulate):
    scenario = {
        "criteria": "Greets {{name}}, aged {{age}}",
        "expected_state": {"phone": {"$regex": "{{phone}}.*"}, "all": "{{facts}}"},
        "mocks": {"find": {"template": "Hi {{name}}", "age": "{{persona.age}}"}},
    }
    (case,) = simulate(acting(), (), scenario, PERSONAS[1:]).cases
    assert case.criteria == "Greets Tom, aged 71"
    state = {"phone": {"$regex": r"\+44\ 7700.*"}, "all": {"phone": "+44 7700"}}
    assert case.fields["expected_state"] == state
    assert case.fields["mocks"] == {"find": {"template": "Hi {{name}}", "age": 71}}
    with pytest.raises(wb.InputError, match='the persona "Sunita" has no such column or fact'):
        simulate(acting(), (), {"expected": "{{village}}"})


@pytest.mark.parametrize("tool", ["end_call", "goodbye"])
@pytest.mark.parametrize("mode", ["unordered", "strict", "subset"])
def test_hanging_up_properly_is_no_fault(simulate, tool, mode):
    def agent(messages):
        return "Yes?" if len(messages) < 5 else wb.Output("", [A, {"name": tool, "args": {}}])

    checks = [wb.checks.tool_calls(mode=mode), wb.checks.ended(), wb.checks.stops()]
    run = simulate(agent, checks, {"expected_tool_calls": [A]}, hang_up=tool)
    assert (run.outputs.ended[0], [*run.scores.passed]) == ("hung_up", [True] * 3)
    last = wb.turn_cases(run, "Sunita / form", 3)
    assert wb.evaluate(last, agent, checks).outputs.passed[0]


def test_hanging_up_too_soon_or_not_at_all_is_a_fault(simulate):
    scores = simulate(acting([END]), [wb.checks.ended()]).scores
    assert scores.reason[0] == "the agent hung up before the user's goal was met"
    check = [wb.checks.tool_calls()]
    assert not simulate(acting([A]), check, {"expected_tool_calls": [A, END]}).scores.passed[0]
    one_reply = {"input": "Hi", "expected_tool_calls": []}
    assert not wb.evaluate([one_reply], acting([END]), check).scores.passed[0]


WRONG = {"name": "b", "args": {"n": 2}}
BOTH = {"expected_tool_calls": [A, B]}


@pytest.mark.parametrize(
    ("check", "scenario", "broken", "turn"),
    [
        (wb.checks.never_calls(), {"forbidden_tools": ["c"]}, [[A], [{**A, "name": "c"}]], 2),
        (wb.checks.tool_calls(), BOTH, [[A], [WRONG]], 2),
        (wb.checks.tool_calls(), BOTH, [[A], [B], [B]], 3),
        (wb.checks.tool_calls(mode="superset"), BOTH, [[A], [WRONG]], 2),
        (wb.checks.tool_calls(mode="strict"), BOTH, [[B], [A]], 1),
        (wb.checks.tool_calls(mode="in_order"), BOTH, [[B], [A]], 1),
        (wb.checks.no_loop(), {"mocks": {"a": {"$error": "down"}}}, [[A], [A], [A]], 3),
    ],
)
def test_a_turns_case_fails_the_same_agent_and_passes_a_mended_one(
    simulate, tmp_path, check, scenario, broken, turn
):
    run = simulate(acting(*broken), [check], scenario)
    assert run.scores.turn[0] == turn
    wb.save_cases(wb.turn_cases(run), tmp_path / "kept.csv")
    mended = acting([A, B]) if turn == 1 else acting([A], [B])
    again = wb.evaluate(tmp_path / "kept.csv", {"same": acting(*broken), "mended": mended}, check)
    assert [*again.scores.status] == ["ok", "ok"]
    assert [*again.scores.passed] == [False, True]


@pytest.mark.parametrize("check", [wb.checks.tool_calls(), wb.checks.keeps_trying()])
def test_a_call_that_never_came_is_due_in_the_last_turn(simulate, check):
    (case,) = cases = wb.turn_cases(simulate(acting([A]), [check], BOTH))
    assert (case.input, case.expected_tool_calls) == ("Three", [B])
    assert not wb.evaluate(cases, acting([A]), check).scores.passed[0]


def test_a_turns_case_hides_the_persona_and_asks_a_silent_agent_again(simulate):
    def agent(messages, customer, language=None):
        assert (customer, language) == ("c7", None)
        made = [m for m in messages if m["role"] == "tool"]
        return "Done." if len(made) > 1 else wb.Output("", [B if made else A])

    scenario = {"forbidden_tools": "b", "agent_fields": {"customer": "c7"}}
    check, personas = wb.checks.never_calls(), [{"name": "Sunita", "language": "Hindi"}]
    again = wb.evaluate(wb.turn_cases(simulate(agent, check, scenario, personas)), agent, check)
    assert again.scores.reason[0] == 'it called b with {"n": 1}'


def test_a_wrong_end_state_makes_a_case_that_builds_the_world_again(simulate):
    def clerk(messages, world):
        world.append(messages[-1]["content"])
        return "Noted."

    agent, check = wb.in_world(clerk, lambda: [], isolated=True), wb.checks.end_state()
    cases = wb.turn_cases(run := simulate(agent, check, {"expected_state": ["One", "Two"]}))
    assert wb.evaluate(cases, agent, check).scores.reason[0] == run.scores.reason[0]


def test_each_turn_is_held_to_the_script(simulate):
    def agent(messages):
        return "Your age, please?" if len(messages) == 3 else "नमस्ते, मैं आपकी क्या मदद कर सकती हूँ?"

    run = simulate(agent, check := wb.checks.script(), {"script": "devanagari"})
    assert run.scores.turn[0] == 2
    assert not wb.evaluate(wb.turn_cases(run), agent, check).scores.passed[0]


@pytest.mark.parametrize("others", [{}, {"sound": acting()}])
def test_a_crashed_conversation_stays_in_every_table(simulate, others):
    broken = acting([A], KeyError("age"))
    run = simulate({"broken": broken, **others}, [wb.checks.ended()], name="talks")
    for each in (run, wb.load_run("talks"), run.rescore([wb.checks.stops()])):
        assert each.outputs.ended[0] == "agent_error"
        turns = wb.turns(each).query("agent == 'broken'")
        assert [*turns.input] == ["One", "Two"]
        assert [*turns.error.notna()] == [False, True]
    (case,) = cases = wb.turn_cases(run)
    assert case.input == "Two"
    assert "KeyError" in wb.evaluate(cases, broken).outputs.error[0]


def test_a_crash_before_any_word_and_a_failed_user_stay_too(simulate):
    run = simulate(lambda messages: 1 / 0, first="agent")
    assert "ZeroDivisionError" in wb.turns(run).error[0]
    assert wb.turn_cases(run)[0].input == "Hello"
    run = simulate(acting(), scenario={"opening": "Hi"}, user=lambda request: "No JSON")
    assert (run.outputs.ended[0], [*wb.turns(run).output]) == ("error", ["Noted."])
    assert len(wb.turn_cases(run)) == 0


def test_a_crashed_turns_case_allows_the_call_that_was_still_due(simulate):
    checks = [wb.checks.tool_calls()]
    run = simulate(acting([A], KeyError("age")), checks, {"expected_tool_calls": [A, B]})
    replies = {"now": [B], "later": [], "wrong": [B | {"args": {"n": 2}}], "again": [A]}
    agents = {name: acting([A], calls) for name, calls in replies.items()}
    assert [*wb.evaluate(wb.turn_cases(run), agents, checks).scores.passed] == [1, 1, 0, 0]
