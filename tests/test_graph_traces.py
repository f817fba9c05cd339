"""What a graph's result alone does not show: breakpoints, held history, and where it paused."""

import asyncio
import warnings
from contextlib import aclosing

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from shop import Clerk, one_node, says, shop

import workbench as wb

THREAD = {"configurable": {"thread_id": "1"}}
PAUSED = "it paused before it replied"
NEVER = wb.checks.never_calls("refund")


def asking(text="Refund 7"):
    return {"messages": [("user", text)]}


def drafting(send=lambda state: says("Sent"), **options):
    nodes = [("draft", lambda state: says("Draft")), ("send", send)]
    builder = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "draft")
    return builder.compile(InMemorySaver(), **options)


def checkpointed(**options):
    return shop(checkpointer=InMemorySaver(), **options)[0]


STOPPING = {
    "before a tool": lambda: checkpointed(interrupt_before=["tools"]),
    "after a tool": lambda: checkpointed(interrupt_after=["tools"], name="clerk"),
    "before a node": lambda: drafting(interrupt_before=["send"]),
    "interrupt": lambda: drafting(lambda state: interrupt("May I send it?")),
}


def loaded(source=None):
    with warnings.catch_warnings(action="ignore"):
        return wb.load_traces(source)


@pytest.mark.parametrize("stop", STOPPING)
@pytest.mark.parametrize("way", ["graph", "async", "callback", "function", "stream"])
def test_a_traced_graph_that_stopped_has_not_replied(stop, way):
    graph = STOPPING[stop]()

    def function(question):
        return graph.invoke(asking(question), THREAD)["messages"][-1].content

    def stream(question):
        for message, _ in graph.stream(asking(question), THREAD, stream_mode="messages"):
            yield message.content

    {
        "graph": lambda: wb.trace(graph).invoke(asking(), THREAD),
        "async": lambda: asyncio.run(wb.trace(graph).ainvoke(asking(), THREAD)),
        "callback": lambda: graph.invoke(asking(), THREAD | {"callbacks": [wb.trace()]}),
        "function": lambda: wb.trace(function)("Refund 7"),
        "stream": lambda: [*wb.trace(stream)("Refund 7")],
    }[way]()
    assert [*loaded()["damaged"]] == [PAUSED]


@pytest.mark.parametrize("recorder", ["ours", "langsmith"])
def test_going_on_from_a_breakpoint_is_the_reply_to_the_question_before_it(recorder):
    collector, graph = RunCollectorCallbackHandler(), STOPPING["before a tool"]()
    config = THREAD | {"callbacks": [wb.trace() if recorder == "ours" else collector]}
    graph.invoke(asking(), config), graph.invoke(None, config)
    traces = loaded(collector.traced_runs or None)
    assert traces["damaged"][0] == PAUSED
    assert (traces["input"][1], traces["output"][1]) == ("Refund 7", "Result: refunded")
    talks = wb.evaluate(wb.load_conversations(traces), None, wb.checks.no_loop(1))
    assert [*talks.scores["passed"]] == [True]


@pytest.mark.parametrize("stop", ["before a tool", "after a tool", "before a node"])
def test_a_traced_function_that_goes_on_from_a_breakpoint_has_replied(stop):
    graph = STOPPING[stop]()

    @wb.trace
    def app(question):
        graph.invoke(asking(question), THREAD)
        return graph.invoke(None, THREAD)["messages"][-1].content

    assert app("Refund 7") == loaded()["output"][0]


def served(graph):
    """A graph's `messages` events as JSON, in the pairs that a service sends."""
    pairs = graph.stream(asking(), THREAD, stream_mode="messages")
    events = [[message.model_dump(), about] for message, about in pairs]
    return wb.evaluate([{"input": "Refund 7"}], lambda input: iter(events)).outputs.iloc[0]


def test_messages_events_that_end_on_a_call_are_a_pause():
    assert 'refund {"order": 7}' in (row := served(STOPPING["before a tool"]()))["error"]
    assert row["paused"]
    assert served(checkpointed())["output"] == "Result: refunded"


def test_langgraph_gives_others_no_sign_of_a_breakpoint_before_a_plain_node():
    """This is the limit that the docs state. If it fails, there is now a sign to read."""

    def seen(graph):
        config = THREAD | {"callbacks": [collector := RunCollectorCallbackHandler()]}
        pairs = graph.stream(asking(), config, stream_mode="messages")
        events = [(each.model_dump(exclude={"id"}), [*about]) for each, about in pairs]
        (run,) = collector.traced_runs
        runs = [run, *run.child_runs]
        return events, [(r.error, r.tags, [*r.outputs], [*r.extra["metadata"]]) for r in runs]

    whole = one_node(lambda state: says("Draft"), checkpointer=InMemorySaver())
    assert seen(STOPPING["before a node"]()) == seen(whole)
    assert seen(STOPPING["interrupt"]())[0] == seen(whole)[0]


@pytest.mark.parametrize("way", ["graph", "function"])
def test_a_later_turn_has_the_history_that_the_checkpointer_held(way):
    graph = checkpointed()
    traced = wb.trace(graph)
    app = wb.trace(lambda question: graph.invoke(asking(question), THREAD)["messages"][-1].content)
    for said in ("Refund 7", "Refund 7", "Thanks"):
        traced.invoke(asking(said), THREAD) if way == "graph" else app(said)
    run = wb.evaluate(loaded(), None, NEVER)
    turn = ["user", "assistant", "tool", "assistant"]
    assert [[each["role"] for each in case.messages] for case in run.cases] == [
        [*turn * earlier, "user"] for earlier in range(3)
    ]
    assert [*map(len, run.outputs["tool_calls"])] == [1, 1, 0]


def test_a_graph_that_routes_from_its_start_has_its_history_too():
    builder = StateGraph(MessagesState).add_node("node", lambda state: says("Noted"))
    builder.add_conditional_edges(START, lambda state: "node")
    graph = wb.trace(builder.compile(InMemorySaver()))
    graph.invoke(asking("First"), THREAD), graph.invoke(asking("Second"), THREAD)
    assert "First" in str(loaded()["history"][1])


def test_a_turn_that_crashed_has_its_history_too():
    node = lambda state: says(1 / (3 - len(state["messages"])))  # noqa: E731
    graph = wb.trace(one_node(node, checkpointer=InMemorySaver()))
    graph.invoke(asking("First"), THREAD)
    with pytest.raises(ZeroDivisionError):
        graph.invoke(asking("Second"), THREAD)
    assert "First" in str(loaded()["history"][1])


def test_a_hook_that_masks_only_the_input_leaks_no_earlier_turn():
    def mask(trace):
        return trace | {"input": trace["input"].replace("Quokka", "X")}

    graph = one_node(lambda state: says("Noted"), checkpointer=InMemorySaver())
    for said in ("I am Quokka", "Bye", "Quokka again"):
        wb.trace(graph, redact=mask).invoke(asking(said), THREAD)
    assert len(traces := loaded()) == 3 and "Quokka" not in traces.to_csv()


def test_a_bare_interrupt_is_decided_by_its_tool_or_in_the_order_of_the_calls():
    done = []

    @tool
    def refund(order: int):
        """Refund an order."""
        return done.append(order) if interrupt(f"Refund {order}?") else "declined"

    plans = {"1": {"refund": "approve"}, "2": {"refund": "deny"}, "3": {"other": "approve"}}
    plans["9 and 4"] = ["approve", "deny"]
    cases = [{"input": orders, "on_pause": plan} for orders, plan in plans.items()]
    run = wb.evaluate(cases, create_agent(Clerk(), [refund], checkpointer=InMemorySaver()))
    assert sorted(done) == [1, 9]
    assert [*run.outputs["paused"]] == [False, False, True, False]


REFUND = {"id": "1", "name": "refund"}
CALLING = {"type": "ai", "content": "", "node": "a", "tool_calls": [REFUND | {"args": {}}]}


@pytest.mark.parametrize(
    ("messages", "passes"),
    [
        ([{"role": "assistant", "content": [REFUND | {"type": "tool_use", "input": {}}]}], False),
        ([CALLING], False),
        ([{"tool_calls": CALLING["tool_calls"]}], False),
        ([{"type": "tool", "name": "refund", "content": "refunded"}], False),
        ([CALLING, {"type": "human", "content": [{"type": "card"}], "node": "a"}], True),
    ],
)
def test_a_streamed_state_shows_this_turns_calls_in_any_form(messages, passes):
    events = [{"agent": {"messages": messages}}, "Done."]
    run = wb.evaluate([{"input": "Hi"}], lambda input: iter(events), NEVER)
    assert [*run.scores["passed"]] == [passes]


LEFT = "its caller stopped reading before it replied"


def leave(runnable, given, way, at):
    """Read a stream up to the first event that holds this text."""

    async def read():
        async with aclosing(runnable.astream(given, THREAD)) as events:
            async for event in events:
                if at in str(event):
                    break
        await asyncio.sleep(0.05)  # The loop closes the generators within, on its later turns.

    if way == "async":
        asyncio.run(read())
        return
    for event in runnable.stream(given, THREAD):
        if at in str(event):
            break


@pytest.mark.parametrize("way", ["sync", "async"])
def test_a_graph_that_is_left_has_its_reply_or_is_damaged(way):
    for at in ("Result:", "One moment", "refunded"):
        leave(wb.trace(checkpointed()), asking(), way, at)
    traces = loaded()
    assert [*traces["input"]] == ["Refund 7"] * 3
    assert [*traces["damaged"].fillna("")] == ["", LEFT, LEFT]
    assert [*traces["output"].dropna()] == ["Result: refunded"]
    assert traces["spans"].notna().all()
    assert [*wb.evaluate(traces[:1], None, NEVER).scores["passed"]] == [False]


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize("stop", STOPPING)
def test_a_graph_that_is_left_at_a_pause_has_paused(stop, way):
    leave(wb.trace(STOPPING[stop]()), asking(), way, "__interrupt__")
    assert [*loaded()["damaged"]] == [PAUSED]


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize("is_chain", [True, False])
def test_part_of_a_chains_or_a_models_reply_is_not_graded(is_chain, way):
    model = FakeListChatModel(responses=["No#, never"])
    chain = ChatPromptTemplate([("user", "{input}")]) | model | StrOutputParser()
    for at in ("#", "the end"):
        leave(wb.trace(chain if is_chain else model), "May I?", way, at)
    traces = loaded()
    assert [*traces["input"]] == ["May I?"] * 2
    assert [*traces["damaged"].fillna("")] == [LEFT, ""]
    assert [*traces["output"].dropna()] == ["No#, never"]


@pytest.mark.parametrize("way", ["graph", "function", "named graph in a function"])
@pytest.mark.parametrize("answer", [False, "reject", True])
def test_a_call_that_was_refused_at_a_pause_has_failed_in_the_joined_turn(answer, way):
    @tool
    def refund(order: int):
        """Refund an order."""
        return "done" if interrupt({"name": "refund", "args": {"order": order}}) is True else "no"

    name = "clerk" if "named" in way else None
    graph = create_agent(Clerk(), [refund], checkpointer=InMemorySaver(), name=name)
    for said, given in ("Refund 7", asking()), ("Decided", Command(resume=answer)):
        if way == "graph":
            wb.trace(graph).invoke(given, THREAD)
        else:
            wb.trace(lambda input, g=given: graph.invoke(g, THREAD)["messages"][-1].content)(said)
    traces = loaded().assign(expected_tool_calls='[{"name": "refund"}]')
    check = wb.checks.tool_calls(ignore_failed=True)
    run = wb.evaluate(wb.load_conversations(traces), None, check)
    assert [*run.scores["passed"]] == [answer is True]
    assert len(run.outputs["tool_calls"][0]) == 1
