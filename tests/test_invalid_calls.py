"""A call that LangChain could not parse is a wrong call, and neither a crash nor a pause."""

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langgraph.graph import START, MessagesState, StateGraph
from test_graph_roads import asking
from test_graph_states import ROADS, graph_of, turns_of

import workbench as wb

INVALID = {"type": "invalid_tool_call", "name": "refund", "args": "{bad", "id": "z", "error": "e"}


def model():
    replies = [AIMessage("Done.", invalid_tool_calls=[INVALID]), AIMessage("Bye.")]
    return GenericFakeChatModel(messages=iter(replies))


def node():
    llm = model()
    return lambda state: {"messages": [llm.invoke(state["messages"])]}


def agent_of(kind):
    if kind == "graph":
        return StateGraph(MessagesState).add_node("n", node()).add_edge(START, "n").compile()
    prompt = ChatPromptTemplate([("placeholder", "{messages}")])
    return model() if kind == "model" else prompt | model()


@pytest.mark.parametrize("kind", ["graph", "chain", "model"])
def test_a_history_with_a_malformed_call_is_sent_on(kind):
    call = {"id": "y", "type": "function", "function": {"name": "refund", "arguments": "{bad"}}
    said = {"role": "assistant", "content": "Hm.", "tool_calls": [call]}
    case = {"history": [{"role": "user", "content": "Refund"}, said], "input": "Well?"}
    assert [*wb.evaluate([case], agent_of(kind)).outputs["output"]] == ["Done."]


@pytest.mark.parametrize("road", ROADS)
def test_the_reply_and_the_call_are_scored_by_every_road(road, tmp_path):
    said = turns_of(road, graph_of(MessagesState, node()), ["yes", "yes"], tmp_path, asking)
    assert said == [("Done.", ["refund"]), ("Bye.", [])]


def test_langfuse_lists_such_calls_beside_a_role():
    said = {"role": "assistant", "content": "Done.", "invalid_tool_calls": [INVALID]}
    [case] = wb.load_cases([{"input": "Refund", "output": said}])
    assert case.output.text == "Done."
    assert case.output.tool_calls == [{"name": "refund", "args": "{bad", "id": "z"}]
