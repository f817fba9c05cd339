"""A tool's span may hold only the value of its lone argument, as OpenInference's does."""

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from test_graph_roads import asking
from test_graph_states import graph_of, traces_of

import workbench as wb


@tool
def balance(account: str):
    """Look an account up."""
    return "5"


def asks(*calls):
    listed = [{"name": "balance", "args": args, "id": f"c{at}"} for at, args in enumerate(calls)]
    results = [ToolMessage("5", tool_call_id=call["id"]) for call in listed]
    return lambda state: {"messages": [AIMessage("", tool_calls=listed), *results]}


def looks_up(*accounts):
    def node(state):
        return {"messages": [AIMessage(" ".join(balance.invoke({"account": a}) for a in accounts))]}

    return node


def test_only_a_check_that_needs_the_name_is_an_error(tmp_path):
    graph = graph_of(MessagesState, looks_up("0041", "0041"))
    checks = [wb.checks.tool_calls(mode="superset"), wb.checks.no_loop(1), wb.checks.stops()]
    traces = traces_of("openinference", graph, [asking("Hi")], tmp_path)

    def verdicts(**expected):
        calls = [{"name": "balance", **expected}]
        run = wb.evaluate(traces.assign(expected_tool_calls=[calls]), None, checks)
        assert [c["args"] for c in run.outputs["tool_calls"][0]] == [{"(unnamed)": "0041"}] * 2
        return [row.passed if row.status == "ok" else row.status for row in run.scores.itertuples()]

    assert verdicts() == [True, False, True]
    assert verdicts(args={"account": "0041"}) == ["error", False, True]


@pytest.mark.parametrize(
    ("earlier", "name"),
    [
        ([{"account": "7"}], "account"),
        ([{"phone": "7"}, {"account": "0041"}], "account"),
        ([{"phone": "7"}, {"account": "8"}], "(unnamed)"),
    ],
)
def test_an_earlier_turns_calls_give_the_name_if_they_agree(earlier, name, tmp_path):
    def node(state):
        if len(state["messages"]) > 1:
            return looks_up("0041")(state)
        return {"messages": [*asks(*earlier)(state)["messages"], AIMessage("Done.")]}

    inputs = [asking("Hi"), asking("Again")]
    traces = traces_of("openinference", graph_of(MessagesState, node), inputs, tmp_path)
    assert wb.evaluate(traces, None).outputs["tool_calls"][1][0]["args"] == {name: "0041"}


def test_a_tool_that_ran_again_after_a_pause_is_a_loop(tmp_path):
    args = {"account": "0041"}

    def tools(state, config):
        results = ToolNode([balance]).invoke(state, config)
        return interrupt("May I?") and results

    graph = graph_of(
        MessagesState,
        lambda state: {"messages": asks(args)(state)["messages"][:1]},
        tools,
        lambda state: {"messages": [AIMessage("Done.")]},
    )
    traces = traces_of("openinference", graph, [asking("Hi"), Command(resume=True)], tmp_path)
    run = wb.evaluate(wb.load_conversations(traces), None, wb.checks.no_loop(1))
    assert [call["args"] for call in run.outputs["tool_calls"][0]] == [args] * 2
    assert [*run.scores["passed"]] == [False]
