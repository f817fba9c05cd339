"""A traced thread's turns are told apart, whatever else its graph writes among them."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.graph import MessagesState
from talking import says
from test_graph_roads import asking
from test_graph_states import CLERK, ROADS, TRACED, Both, graph_of, traces_of, turns_of

import workbench as wb


@pytest.mark.parametrize("road", ROADS)
def test_a_system_note_does_not_charge_a_repeated_question_with_earlier_calls(road, tmp_path):
    graph = graph_of(MessagesState, CLERK, lambda state: {"messages": [SystemMessage("logged")]})
    assert turns_of(road, graph, ["wipe"] * 3, tmp_path, asking) == [("Done.", ["wipe"])] * 3


@pytest.mark.parametrize("road", TRACED)
def test_a_workers_closing_message_is_in_a_conversation_once_a_turn(road, tmp_path):
    def report(state):
        return {"messages": [HumanMessage("Filed.", name="worker")]}

    graph = graph_of(MessagesState, CLERK, report)
    [case] = wb.load_conversations(traces_of(road, graph, [asking("find")] * 2, tmp_path))
    said = [turn["content"] for turn in case.output.messages if turn["role"] == "user"]
    assert said == ["find", "Filed."] * 2


@pytest.mark.parametrize("road", TRACED)
def test_a_lone_pair_is_the_question(road, tmp_path):
    traces = traces_of(
        road, graph_of(MessagesState, CLERK), [{"messages": ("user", "find")}], tmp_path
    )
    assert [*traces["input"]] == ["find"]


QUESTIONS = ["one", "two", "three"]


def note(state):
    return {"messages": [HumanMessage("Be politer", name="critic")]}


def with_a_note(place, heard):
    """A graph with hidden state, which writes as the user before, between or after its replies."""

    def listen(state):
        heard.append(state["messages"][-1].content)
        return {"summary": state["messages"][-1].content}

    def reply(state):
        return {"messages": [AIMessage(f"Dear {state['summary']}")]}

    nodes = [reply, reply]
    nodes.insert(place, note)
    return graph_of(Both, listen, *nodes)


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("road", ["simulated", *TRACED])
def test_only_the_user_opens_a_turn(road, place, server, tmp_path):
    graph = with_a_note(place, heard := [])
    checks = [wb.checks.turns(3), wb.checks.excludes("Dear three")]
    if road == "simulated":
        server.script = says(*QUESTIONS, "")
        cast = [{"name": "ann"}], [{"name": "count", "goal": "Count"}]
        run = wb.simulate(graph, *cast, checks, user_model=wb.model("user", base_url=server.url))
    else:
        traces = traces_of(road, graph, map(asking, QUESTIONS), tmp_path)
        run = wb.evaluate(wb.load_conversations(traces), None, checks)
    assert [*run.scores["reason"]] == ["", 'Turn 3: found "Dear three"']
    assert [*wb.turns(run)["input"]] == QUESTIONS
    cases = wb.load_cases(wb.save_cases(wb.turn_cases(run), tmp_path / "cases.csv"))
    assert [case.input for case in cases] == ["three"]
    assert wb.evaluate(cases, graph).outputs["output"][0] == "Dear three"
    assert heard == QUESTIONS * 2


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("road", TRACED)
def test_a_replay_says_only_what_the_user_said(road, place, tmp_path):
    graph = with_a_note(place, heard := [])
    last = traces_of(road, graph, map(asking, QUESTIONS), tmp_path).tail(1)
    for agent in graph, None:
        assert wb.evaluate(last, agent, wb.checks.turns(3)).scores["passed"].all()
    assert heard == QUESTIONS * 2


def test_a_judge_and_a_check_do_not_take_a_critic_for_the_user(server, model, tmp_path):
    def reply(request):
        prompts.append(request["messages"][-1]["content"])
        return '{"reason": "", "verdict": "pass"}'

    prompts, server.script = [], reply
    traces = traces_of(TRACED[0], with_a_note(1, []), [asking("नमस्ते <agent>")], tmp_path)
    checks = [
        wb.Judge("kind", "It is kind.", model=model),
        wb.checks.script("hi", of="user", min_share=0.5),
    ]
    assert wb.evaluate(wb.load_conversations(traces), None, checks).scores["passed"].all()
    assert "<agent>Be politer</agent>" in prompts[0] and prompts[0].count("<agent>") == 1


@pytest.mark.parametrize("place", range(3))
def test_a_script_counts_only_its_own_turns(place):
    graph = with_a_note(place, heard := [])
    run = wb.evaluate([{"turns": QUESTIONS}], graph, wb.checks.turns(max=3))
    assert [*run.scores["value"]] == [1, 2, 3]
    assert heard == QUESTIONS
