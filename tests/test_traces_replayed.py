"""A real graph's traces hold what it was sent and what it did, by every road."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from shop import Clerk
from test_graph_roads import asking, recorded

import workbench as wb

ROADS = ["graph", "function", "langsmith", "openinference", "genai"]


class Reciting(Clerk):
    """It says what its instructions are."""

    def _generate(self, messages, stop=None, run_manager=None, **_):
        reply = AIMessage(" ".join(each.content for each in messages if each.type == "system"))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def prompted(system):
    return create_agent(Reciting(), [], system_prompt=system, checkpointer=InMemorySaver())


def replies_on(cases):
    return wb.evaluate(cases, prompted("New.")).outputs["output"].tolist()


@pytest.mark.parametrize("road", ROADS)
def test_a_corrected_agent_is_not_sent_the_old_prompt(road, tmp_path):
    traces = recorded(road, prompted("Old."), [("Hi", "a"), ("Well?", "a")], tmp_path)
    assert traces["output"].tolist() == ["Old."] * 2
    assert all("Old." in json.dumps(json.loads(each)[-1]["input"]) for each in traces["spans"])
    if road not in ("graph", "function"):
        assert traces["recorded_instructions"].tolist() == ["Old."] * 2
    wb.save_cases(traces, tmp_path / "cases.jsonl")
    assert replies_on(tmp_path / "cases.jsonl") == ["New."] * 2
    (whole,) = wb.load_conversations(traces)
    assert [turn["role"] for turn in whole.output.messages] == ["user", "assistant"] * 2


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_system_message_that_the_caller_passed_stays(is_exported):
    graph, runs = prompted("Old."), RunCollectorCallbackHandler()
    config = {"configurable": {"thread_id": "a"}, "callbacks": [runs]}
    given = {"messages": [("system", "Mine."), ("user", "Hi")]}
    (graph if is_exported else wb.trace(graph)).invoke(given, config)
    assert replies_on(wb.load_traces(runs.traced_runs if is_exported else None)) == ["New. Mine."]


def test_a_prompt_that_a_traced_function_gives_its_graph_is_not_replayed():
    graph = create_agent(Reciting(), [])

    @wb.trace
    def answer(input):
        return graph.invoke({"messages": [("system", "Old."), ("user", input)]})["messages"][
            -1
        ].text

    assert answer("Hi") == "Old."
    assert replies_on(wb.load_traces()) == ["New."]


def test_the_prompt_of_a_bare_model_call_is_the_applications_own():
    runs = RunCollectorCallbackHandler()
    create_agent(Reciting(), [], system_prompt="Old.").invoke(asking("Hi"), {"callbacks": [runs]})
    (model,) = runs.traced_runs[0].child_runs[0].child_runs
    names = ("id", "name", "run_type", "start_time", "end_time", "inputs", "outputs")
    traces = wb.load_traces([{name: getattr(model, name) for name in names}])
    assert traces[["input", "recorded_instructions"]].values.tolist() == [["Hi", "Old."]]
    assert replies_on(traces) == ["New."]
