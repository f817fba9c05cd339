"""A traced thread's turns are told apart, whatever else its graph writes among them."""

import pytest
from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.graph import MessagesState
from test_graph_roads import asking
from test_graph_states import CLERK, ROADS, TRACED, graph_of, traces_of, turns_of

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
