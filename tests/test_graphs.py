"""Pauses, mocks, threads and context, on LangGraph itself."""

import inspect
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call, wrap_tool_call
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from shop import fine, one_node, says, shop

import workbench as wb

REFUND = {"input": "Refund order 7", "expected_tool_calls": [{"name": "refund"}]}
THREAD = {"configurable": {"thread_id": "1"}}


def guarded_shop(way):
    if way == "breakpoint":
        return shop(interrupt_before=["tools"], checkpointer=InMemorySaver())
    mode = {}
    if way == "per call":
        if "interrupt_mode" not in inspect.signature(HumanInTheLoopMiddleware).parameters:
            pytest.skip("this LangChain reviews calls only in batches")
        mode = {"interrupt_mode": "per_call"}
    saver = None if way == "no checkpointer" else sqlite() if way == "sqlite" else InMemorySaver()
    return shop(middleware=[HumanInTheLoopMiddleware({"refund": True}, **mode)], checkpointer=saver)


def sqlite():
    saver = pytest.importorskip("langgraph.checkpoint.sqlite").SqliteSaver
    return saver(sqlite3.connect(":memory:", check_same_thread=False))


each_way = pytest.mark.parametrize(
    "way", ["batched", "per call", "breakpoint", "no checkpointer", "sqlite"]
)


@each_way
def test_a_case_approves_edits_or_denies_and_is_otherwise_paused(way):
    graph, refunds = guarded_shop(way)
    decisions = ["Approve", {"edit": {"order": 8}}, {"deny": "Too late"}, None]
    run = wb.evaluate([REFUND | {"on_pause": d} for d in decisions], graph, wb.checks.tool_calls())
    assert sorted(refunds) == [7, 8]
    assert [*run.scores["status"]] == ["ok", "ok", "ok", "paused"]
    assert [*run.outputs["paused"]] == [False, False, False, True]
    denied = run.outputs["tool_calls"][2][0]["output"]
    assert "Too late" in denied
    assert 'refund {"order": 7}' in run.outputs["error"][3]


@pytest.mark.parametrize("way", ["batched", "per call"])
def test_a_list_decides_each_call_in_turn_and_evaluators_see_the_pauses(way):
    graph, refunds = guarded_shop(way)
    cases = [
        {"input": "Refund 1 and 2", "on_pause": ["deny", "approve"]},
        {"input": "Refund 3 and 4", "on_pause": ["approve"]},
        {"input": "Refund 5", "on_pause": {"refund": "approve"}},
        {"input": "Hello", "on_pause": "approve"},
    ]
    run = wb.evaluate(cases, graph, {"asked": lambda step_pauses: len(step_pauses)})
    assert sorted(refunds) == [2, 5]
    assert [*run.scores["value"].fillna(-1)] == [2, -1, 1, 0]


def test_a_bare_interrupt_gets_true_false_or_the_response():
    graph = one_node(lambda state: says(repr(interrupt("Sure?"))), checkpointer=InMemorySaver())
    decisions = ["approve", "deny", {"respond": "yes"}, {"edit": {"amount": 5}}]
    run = wb.evaluate([{"input": "Go", "on_pause": each} for each in decisions], graph)
    assert [*run.outputs["output"]] == ["True", "False", "'yes'", "{'amount': 5}"]


def test_parallel_and_nested_interrupts_are_all_answered():
    builder = StateGraph(MessagesState)
    builder.add_node("a", lambda state: says(interrupt("A?")))
    builder.add_node("b", one_node(lambda state: says(interrupt("B?"))))
    graph = builder.add_edge(START, "a").add_edge(START, "b").compile(InMemorySaver())
    asked = {"both": lambda step_pauses: {p["request"] for p in step_pauses} == {"A?", "B?"}}
    assert wb.evaluate([{"input": "Go", "on_pause": "approve"}], graph, asked).gates(min_rate=1)


@pytest.mark.parametrize("way", ["batched", "breakpoint"])
@pytest.mark.parametrize("shape", ["state", "message", "text", "stream", "chain", "async"])
def test_a_pause_inside_a_function_or_a_chain_is_a_pause(way, shape):
    graph, _ = guarded_shop(way)

    def state(messages):
        return graph.invoke({"messages": messages}, THREAD)

    def stream(messages):
        return [*graph.stream({"messages": messages}, THREAD, stream_mode="values")][-1]

    async def awaited(messages):
        return await graph.ainvoke({"messages": messages}, THREAD)

    agent = {
        "state": state,
        "message": lambda messages: state(messages)["messages"][-1],
        "text": lambda messages: state(messages)["messages"][-1].content,
        "stream": stream,
        "chain": graph | RunnableLambda(lambda state: state["messages"][-1]),
        "async": awaited,
    }[shape]
    assert [*wb.evaluate([REFUND], agent, fine).scores["status"]] == ["paused"]


def test_a_function_may_resume_its_graph_or_pass_its_question_on():
    graph = one_node(lambda state: says(interrupt("Which order?")), checkpointer=InMemorySaver())

    def asks(messages, conversation_id):
        config = {"configurable": {"thread_id": conversation_id}}
        return graph.invoke({"messages": messages}, config)["__interrupt__"][0].value

    def resumes(messages, conversation_id):
        asks(messages, conversation_id)
        return graph.invoke(Command(resume="7"), {"configurable": {"thread_id": conversation_id}})

    run = wb.evaluate([REFUND], {"asks": asks, "resumes": resumes})
    assert [*run.outputs["output"]] == ["Which order?", "7"]


@settings(max_examples=5)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=6))
def test_a_pause_never_flatters(rows):
    def node(state):
        is_right, pauses = json.loads(state["messages"][0].content)
        return says(interrupt("Sure?") if pauses else is_right)

    def run_of(rows):
        cases = [{"id": str(n), "input": json.dumps(row)} for n, row in enumerate(rows)]
        return wb.evaluate(cases, one_node(node), {"right": lambda output: output == "True"})

    count = sum(pauses for _, pauses in rows)
    whole, paused = run_of([(right, False) for right, _ in rows]), run_of(rows)
    for figure in ("rate", "low", "high"):
        assert paused.summary()[figure][0] <= whole.summary()[figure][0]
    assert bool(paused.gates()) == (count == 0)


def test_a_pause_is_shown_as_one_and_stays_one_when_rescored():
    run = wb.evaluate([REFUND, {"input": "Hi"}], guarded_shop("batched")[0], fine).rescore(fine)
    assert run.summary()[["n", "passed", "paused"]].values.tolist() == [[2, 1, 1]]
    assert [*run.leaderboard()["paused"]] == [1]
    assert "(1 paused)" in repr(run) and "The agent failed" not in repr(run)
    assert [*run.failures()["status"]] == ["paused"]


def test_a_decision_that_cant_be_read_is_refused():
    with pytest.raises(wb.InputError, match=r'"on_pause" in the case "a" is .aprove'):
        wb.evaluate([REFUND | {"id": "a", "on_pause": "aprove"}], shop()[0])


@wrap_model_call
def choose_model(request, handler):
    return handler(request)


@wrap_tool_call
def handle_errors(request, handler):
    return handler(request)


@pytest.mark.parametrize("middleware", [choose_model, handle_errors, None])
@pytest.mark.parametrize("is_nested", [False, True])
def test_what_works_only_with_invoke(middleware, is_nested):
    graph, _ = shop(middleware=[middleware]) if middleware else shop(checkpointer=sqlite())
    graph = one_node(graph) if is_nested and middleware else graph
    assert [*wb.evaluate([REFUND], graph).outputs["output"]] == ["Result: refunded"]


@pytest.mark.parametrize("shape", ["graph", "sync", "subgraph", "function"])
def test_each_case_gets_its_own_mock_and_a_mocked_tool_never_runs(shape):
    graph, refunds = shop(middleware=[handle_errors] * (shape == "sync"))
    agent = {
        "subgraph": one_node(graph),
        "function": lambda messages: graph.invoke({"messages": messages}),
    }.get(shape, graph)
    mocks = [{"refund": {"id": 1}}, {"refund": {"$error": "down"}}, None, {"refund": []}]
    cases = [{"input": f"Refund {n}", "Mocks": each} for n, each in enumerate(mocks)]
    outputs = wb.evaluate(cases, agent, repeats=2).outputs["output"]
    assert [*outputs[::2]] == [
        f"Result: {each}" for each in ('{"id": 1}', "Error: down", "refunded", "[]")
    ]
    assert refunds == [2, 2]


def test_an_async_tool_is_mocked_in_sequence():
    @tool(response_format="content_and_artifact")
    async def look(order: int):
        """Look."""
        raise AssertionError

    async def agent(input):
        return str([await look.ainvoke({"order": 1}) for _ in range(3)])

    case = {"input": "Hi", "mocks": {"look": {"$sequence": [1, {"a": 2}]}}}
    assert wb.evaluate([case], agent).outputs["output"][0] == "[1, {'a': 2}, {'a': 2}]"


def test_a_mock_that_cant_be_applied_refuses_the_run(server):
    ran = []

    @tool
    def refund(order: int):
        """Refund."""
        ran.append(order)

    graph, refunds = shop()
    cases = [{"input": "Refund 1"}, {"input": "Refund 2", "mocks": {"refund": "ok"}}]
    plain, direct = (lambda input: ran.append(1)), (lambda input: refund.func(1))
    for agent in plain, direct, wb.http_agent(server.url), wb.in_world(plain, dict):
        with pytest.raises(wb.InputError, match="can't be applied"):
            wb.evaluate(cases, {"fine": graph, "other": agent})
    with pytest.raises(wb.InputError, match='"refnd", which is not one of the agent'):
        wb.evaluate([{"input": "Refund 1", "mocks": {"refnd": "ok"}}], graph)
    assert ran == refunds == server.received == []
    assert wb.evaluate(cases[1:], lambda input, mocks: mocks["refund"]).outputs["output"][0] == "ok"

    def on_a_bare_thread(input):
        with ThreadPoolExecutor() as pool:
            return pool.submit(refund.invoke, {"order": 1}).result()

    assert "was not run" in wb.evaluate(cases[1:], on_a_bare_thread).outputs["error"][0]
    assert ran == []


@dataclass
class Customer:
    name: str
    tier: str = "basic"


def test_a_graph_gets_its_context_from_the_case():
    def node(state, runtime, config):
        return says([runtime.context.name, runtime.context.tier, config["configurable"].get("id")])

    graph = one_node(node, context=Customer)
    cases = [
        {"input": "Hi", "name": "Asha"},
        {"input": "Hi", "context": {"name": "Tom", "tier": "gold"}, "configurable": {"id": 7}},
    ]
    outputs = wb.evaluate(cases, graph).outputs["output"]
    assert [*outputs] == ["['Asha', 'basic', None]", "['Tom', 'gold', 7]"]
    bound = graph.bind(context=Customer("Bo"))
    assert wb.evaluate([{"input": "Hi"}], bound).outputs["output"][0] == "['Bo', 'basic', None]"
    with pytest.raises(wb.InputError, match=r"context can't be made for the case .a.*name"):
        wb.evaluate([{"id": "a", "input": "Hi"}], graph)


class Counting(MessagesState):
    count: int


def counting_graph():
    def node(state):
        count = state.get("count", 0) + 1
        return says(f"{count} of {len(state['messages'])}") | {"count": count}

    return one_node(node, Counting, checkpointer=InMemorySaver())


def talk(agent, server, model, **options):
    server.script = lambda body: json.dumps({"message": "yes", "status": "continue"})
    return wb.simulate(agent, "Asha", ["Chat"], user_model=model, max_turns=3, **options)


def test_a_conversation_keeps_one_thread_and_its_turns_replay(server, model):
    graph = counting_graph()
    run = talk(graph, server, model, repeats=2)
    assert [*wb.turns(run)["output"]] == ["1 of 1", "2 of 3", "3 of 5"] * 2
    cases = wb.turn_cases(run, run.cases[0].id, 3)
    assert [*wb.evaluate(cases, graph).outputs["output"]] == ["3 of 5"]


def test_a_thread_holds_the_conversation_as_the_user_had_it(server, model):
    run = talk(counting_graph(), server, model, first="agent")  # Its "Hello" was never said.
    assert [*wb.turns(run)["output"]] == ["1 of 1", "2 of 2", "3 of 4"]


def test_a_turn_replays_on_an_agent_that_keeps_its_own_history(server, model):
    class Asked(TypedDict):
        question: str
        answer: str

    heard = {}

    def function(input, conversation_id):
        heard.setdefault(conversation_id, []).append(input)
        return "!" * len(heard[conversation_id])

    def node(state):
        return {"answer": state.get("answer", "") + "!"}

    for agent in function, one_node(node, Asked, checkpointer=InMemorySaver()):
        run = talk(agent, server, model)
        cases = [case for n in (1, 3) for case in wb.turn_cases(run, run.cases[0].id, n)]
        assert [*wb.evaluate(cases, agent).outputs["output"]] == ["!", "!!!"]


def test_a_simulation_pauses_or_decides(server, model):
    graph, refunds = guarded_shop("batched")
    scenario = {"goal": "Get a refund", "opening": "Refund 7"}
    scenarios = [scenario, scenario | {"on_pause": "approve"}]
    run = wb.simulate(graph, "Asha", scenarios, fine, user_model=model, max_turns=1)
    assert [*run.scores["status"]] == ["paused", "ok"] and refunds == [7]
