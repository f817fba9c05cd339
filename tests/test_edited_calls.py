"""A call that the application edits or prunes is the same call, by every road."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    HumanInTheLoopMiddleware,
    after_model,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from test_graph_roads import asking, recorded
from test_traces_replayed import ROADS, Numbering, find, refund

import workbench as wb

ASKED = "find:7 refund:8"
AS_ASKED = [("find", 7, "found 7"), ("refund", 8, "refunded 8")]
LOWERED = [("find", 7, "found 7"), ("refund", 1, "refunded 1")]


def edited(message, **change):
    calls = [c | change if c["name"] == "refund" else c for c in message.tool_calls]
    return message.model_copy(update={"tool_calls": calls})


@after_model
def guard(state, runtime):
    return {"messages": [edited(state["messages"][-1], args={"order": 1})]}


@wrap_model_call
def lower(request, handler):
    return edited(handler(request).result[0], args={"order": 1})


@wrap_model_call
def divert(request, handler):
    return edited(handler(request).result[0], name="find")


@wrap_tool_call
def cap(request, handler):
    return handler(request.override(tool_call=request.tool_call | {"args": {"order": 1}}))


CLEAR = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=0)])
EDITS = {
    "guard": (guard, LOWERED),
    "lower": (lower, LOWERED),
    "divert": (divert, [("find", 7, "found 7"), ("find", 8, "found 8")]),
    "cap": (cap, [("find", 7, "found 1"), ("refund", 8, "refunded 1")]),
    "clear": (CLEAR, AS_ASKED),
}


def agent(*middleware):
    tools = [find, refund]
    return create_agent(Numbering(), tools, middleware=middleware, checkpointer=InMemorySaver())


def shown(calls):
    return [(call["name"], call["args"]["order"], call["output"]) for call in calls]


def exported(function):
    runs = RunCollectorCallbackHandler()
    RunnableLambda(function).invoke(ASKED, {"callbacks": [runs]})
    return json.loads(wb.load_traces(runs.traced_runs)["output_tool_calls"][0])


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("road", ["live", *(road for road in ROADS if road != "function")])
def test_calls_are_as_the_graphs_state_has_them(road, edit, tmp_path):
    middleware, expected = EDITS[edit]
    if road == "live":
        run = wb.evaluate([{"input": ASKED}], agent(middleware))
    else:
        run = wb.evaluate(recorded(road, agent(middleware), [(ASKED, "a")], tmp_path), None)
    assert shown(run.outputs["tool_calls"][0]) == expected


def answering(middleware):
    graph = create_agent(Numbering(), [find, refund], middleware=[middleware])

    def answer(input):
        return graph.invoke(asking(input))["messages"][-1].text

    return answer


@pytest.mark.parametrize("edit", ["guard", "lower", "clear"])
@pytest.mark.parametrize("road", ["live", "traced", "exported"])
def test_a_function_that_returns_only_text_has_the_same_calls(road, edit):
    middleware, expected = EDITS[edit]
    answer = answering(middleware)
    if road == "live":
        calls = wb.evaluate([{"input": ASKED}], answer).outputs["tool_calls"][0]
    elif road == "traced":
        wb.trace(answer)(ASKED)
        calls = json.loads(wb.load_traces()["output_tool_calls"][0])
    else:
        calls = exported(answer)
    assert shown(calls) == expected


def test_a_tools_own_result_outranks_a_pruned_prompt():
    def answer(input):
        messages = [("user", input)]
        while (said := Numbering().invoke(messages)).tool_calls:
            (call,) = said.tool_calls
            result = {"find": find, "refund": refund}[call["name"]].invoke(call)
            messages += [said, result.model_copy(update={"content": "[cleared]"})]
        return said.text

    assert shown(exported(answer)) == AS_ASKED
    assert shown(wb.evaluate([{"input": ASKED}], answer).outputs["tool_calls"][0]) == AS_ASKED


@pytest.mark.parametrize("pause", ["middleware", "breakpoint"])
def test_a_reviewers_edit_is_not_credited_to_the_agent(pause):
    config = {"configurable": {"thread_id": "a"}, "metadata": {"thread_id": "a"}}

    def reviewed(input):
        graph = agent(HumanInTheLoopMiddleware({"refund": True}))
        graph.invoke(asking(input), config)
        edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": 1}}}
        return graph.invoke(Command(resume={"decisions": [edit]}), config)["messages"][-1].text

    def updated(input):
        graph = agent()
        graph.invoke(asking(input), config, interrupt_before=["tools"])
        last = graph.invoke(None, config, interrupt_before=["tools"])["messages"][-1]
        graph.update_state(config, {"messages": [edited(last, args={"order": 1})]})
        return graph.invoke(None, config)["messages"][-1].text

    _, call = exported(reviewed if pause == "middleware" else updated)
    assert call["args"] == {"order": 8}
    assert "refunded 1" in call["output"]
