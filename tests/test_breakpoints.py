"""Breakpoints take the same decisions at any depth of a graph."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt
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


def routed(wipe, to=lambda said: "tools"):
    """Return a builder whose model's node routes with `Command`, and has no edge."""

    def agent(state):
        said = Planned().invoke(state["messages"])
        return Command(goto=to(said) if said.tool_calls else END, update={"messages": [said]})

    builder = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([wipe]))
    return builder.add_edge(START, "agent").add_edge("tools", "agent")


@pytest.mark.parametrize("has_saver", [True, False])
@pytest.mark.parametrize("shapes", ["flat", "shared", "private", "shared private"])
@pytest.mark.parametrize("way", ["before", "after", "create_agent", "middleware", "goto"])
def test_each_decision_at_each_depth(way, shapes, has_saver):
    wipe, wiped = wiping()
    review = [HumanInTheLoopMiddleware({"wipe": True})]
    graph = {
        "before": lambda: loop([wipe]).compile(interrupt_before=["tools"]),
        "after": lambda: loop([wipe]).compile(interrupt_after=["agent"]),
        "goto": lambda: routed(wipe).compile(interrupt_before=["tools"]),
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


def test_an_edit_keeps_a_goto_beside_an_edge():
    wipe, wiped = wiping()
    builder = routed(wipe).add_node("log", lambda state: {}).add_edge("agent", "log")
    cases = [WIPE | {"on_pause": {"edit": {"order": 2}}}]
    run = wb.evaluate(cases, builder.compile(interrupt_before=["tools"]))
    assert wiped == [2] and run.outputs["output"][0] == "Done: wiped 2"


def test_an_edit_that_cannot_reach_a_send_is_refused():
    wipe, wiped = wiping()
    builder = routed(wipe, lambda said: Send("tools", {"messages": [said]}))
    cases = [WIPE | {"on_pause": {"edit": {"order": 2}}}]
    run = wb.evaluate(cases, builder.compile(interrupt_before=["tools"]))
    assert not wiped and "Command(goto=Send(...))" in run.outputs["error"][0]


@pytest.mark.parametrize("shape", ["flat", "shared"])
@pytest.mark.parametrize("on_denial", ["tells", "apologises", "runs", "runs by arguments"])
@pytest.mark.parametrize(
    "payload",
    [
        lambda call: {"question": "Sure?", "name": call["name"], "args": call["args"]},
        lambda call: [{"action_request": {"action": call["name"], "args": call["args"]}}],
        lambda call: {"tool_call_id": call["id"]},
    ],
)
def test_a_call_denied_at_an_interrupt_has_failed_unless_it_ran(payload, on_denial, shape):
    wipe, wiped = wiping()

    def review(state):
        calls = state["messages"][-1].tool_calls
        said = []
        for call, may in [(call, interrupt(payload(call))) for call in calls]:
            if may or on_denial == "runs":
                said.append(wipe.invoke(call))
            elif on_denial != "apologises":
                result = "declined" if on_denial == "tells" else wipe.invoke(call["args"])
                said.append(ToolMessage(result, tool_call_id=call["id"]))
        return {"messages": [*said, AIMessage("That is all.")]}

    def agent(state):
        return {"messages": [Planned().invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_sequence([agent, review]).add_edge(START, "agent")
    both = [{"name": "wipe", "args": {"order": order}} for order in (1, 2)]
    case = {"input": "wipe 1 + wipe 2", "on_pause": ["deny", "approve"]}
    check = wb.checks.tool_calls(ignore_failed=True)
    run = wb.evaluate(
        [case | {"expected_tool_calls": both}], nested(builder.compile(), shape), check
    )
    ran = on_denial.startswith("runs")
    assert wiped == ([1, 2] if ran else [2])
    assert [call.get("failed", False) for call in run.outputs["tool_calls"][0]] == [not ran, False]
    assert run.scores["passed"][0] == ran


@pytest.mark.parametrize(("asked", "failed"), [({"action": "wipe"}, True), ("Keep a copy?", None)])
def test_a_denial_within_a_tool_fails_the_call_only_if_it_is_of_that_tool(asked, failed):
    @tool
    def wipe(order: int):
        """Erase an order."""
        return str(interrupt(asked))

    run = wb.evaluate([WIPE | {"on_pause": "reject"}], loop([wipe]).compile())
    assert [call.get("failed") for call in run.outputs["tool_calls"][0]] == [failed]


@pytest.mark.parametrize(
    ("fields", "advice"), [({}, "name."), ({"expectd_tool_cals": "x"}, '"expectd_tool_cals".')]
)
def test_a_missing_expectation_is_asked_of_the_cases(fields, advice):
    with pytest.raises(wb.InputError, match="Give the cases a column") as refusal:
        wb.evaluate([{"input": "Hi"} | fields], lambda input: "Hello", wb.checks.tool_calls())
    assert str(refusal.value).endswith(advice)
