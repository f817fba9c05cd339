"""Breakpoints take the same decisions at any depth of a graph."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from planned import Planned, loop, nested

import workbench as wb

WIPE = {"input": "wipe 1", "expected_tool_calls": [{"name": "wipe", "args": {"order": 1}}]}


def wiping():
    wiped = []

    @tool
    def wipe(order: int):
        """Erase an order."""
        wiped.append(order)
        return f"wiped {order}"

    return wipe, wiped


@pytest.mark.parametrize("has_saver", [True, False])
@pytest.mark.parametrize("shapes", ["flat", "shared", "private", "shared private"])
@pytest.mark.parametrize("way", ["before", "after", "create_agent", "middleware"])
def test_each_decision_at_each_depth(way, shapes, has_saver):
    wipe, wiped = wiping()
    review = [HumanInTheLoopMiddleware({"wipe": True})]
    graph = {
        "before": lambda: loop([wipe]).compile(interrupt_before=["tools"]),
        "after": lambda: loop([wipe]).compile(interrupt_after=["agent"]),
        "create_agent": lambda: create_agent(Planned(), [wipe], interrupt_before=["tools"]),
        "middleware": lambda: create_agent(Planned(), [wipe], middleware=review),
    }[way]()
    for shape in shapes.split():
        graph = nested(graph, shape)
    graph.checkpointer = InMemorySaver() if has_saver else None
    decisions = ["approve", {"edit": {"order": 2}}, {"deny": "No"}, {"respond": "Gone"}]
    decisions = [[d, "approve"] if way == "after" else d for d in decisions]
    cases = [WIPE | {"on_pause": d} for d in [*decisions, None]]
    run = wb.evaluate(cases, graph, wb.checks.tool_calls())
    assert [*run.scores["status"]] == ["ok"] * 4 + ["paused"], [*run.outputs["error"]]
    assert sorted(wiped) == [1, 2]
    assert run.scores["passed"][:4].all(), [*run.scores["reason"]]
    for said, result in zip(
        run.outputs["output"], ["wiped 1", "wiped 2", "No", "Gone"], strict=False
    ):
        assert result in said
    assert [c[0].get("failed") for c in run.outputs["tool_calls"][:4]] == [None, None, True, None]


def test_a_breakpoint_beside_an_interrupt_is_decided_too():
    wipe, wiped = wiping()
    both = StateGraph(MessagesState).add_node("ask", lambda state: interrupt("Sure?") or {})
    both.add_node("inner", loop([wipe]).compile(interrupt_before=["tools"]))
    graph = both.add_edge(START, "ask").add_edge(START, "inner").compile()
    run = wb.evaluate([WIPE | {"on_pause": "deny"}], graph)
    assert "denied" in (run.outputs["output"][0] or run.outputs["error"][0]) and not wiped


def test_a_breakpoint_within_a_tool_is_not_taken_for_one_before_it():
    wipe, wiped = wiping()
    inner = loop([wipe]).compile(interrupt_before=["tools"])

    @tool
    def delegate(order: int):
        """Have another agent do it."""
        return inner.invoke({"messages": [("user", f"wipe {order}")]})["messages"][-1].text

    cases = [{"input": "delegate 1", "on_pause": d} for d in ("approve", {"edit": {"order": 2}})]
    run = wb.evaluate(cases, loop([delegate]).compile())
    assert wiped == [1] and len(run.outputs["tool_calls"][0]) == 1
    assert 'within the tool "delegate"' in run.outputs["error"][1]


@pytest.mark.parametrize("shape", ["flat", "shared", "private"])
def test_a_list_answers_pauses_in_the_order_of_their_calls(shape):
    @tool
    def ask(order: int):
        """Ask."""
        return f"{order} {interrupt(order)}"

    graph = nested(create_agent(Planned(), [ask]), shape)
    run = wb.evaluate([{"input": "ask 2 + ask 1", "on_pause": ["approve", "deny"]}], graph)
    assert run.outputs["output"][0] == "Done: 2 True, 1 False"


@pytest.mark.parametrize("shape", ["flat", "shared", "private", "function", "script", "simulation"])
def test_a_slip_in_a_forbidden_name_is_refused(shape, model):
    wipe, wiped = wiping()
    graph, slip = loop([wipe]).compile(), wb.checks.never_calls("wipee")
    with pytest.raises(wb.InputError, match='tool is "wipe"'):
        if shape == "simulation":
            wb.simulate(graph, "Asha", ["Chat"], slip, user_model=model)
        elif shape == "function":
            wb.evaluate([WIPE], lambda input: graph.invoke({"messages": [input]}), slip)
        elif shape == "script":
            wb.evaluate([{"turns": ["wipe 1", "wipe 2"]}], graph, slip)
        else:
            wb.evaluate([WIPE], nested(graph, shape), slip)
    assert not wiped


@pytest.mark.parametrize("shape", ["flat", "shared", "private"])
def test_a_second_interrupt_in_a_tool_is_no_breakpoint(shape):
    @tool
    def ask(order: int):
        """Ask twice."""
        return f"{interrupt('Sure?')} {interrupt('Really?')}"

    graph = nested(loop([ask]).compile(), shape)
    run = wb.evaluate([{"input": "ask 1", "on_pause": ["approve", "deny"]}], graph)
    assert run.outputs["output"][0] == "Done: True False"
    assert len(run.outputs["tool_calls"][0]) == 1
