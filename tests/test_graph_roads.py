"""What a graph did gets the same verdicts, whether it was run live, traced or exported."""

import asyncio
import json
import uuid
import warnings

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import ToolException, tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, interrupt
from shop import Clerk, one_node

import workbench as wb

TOKENS = 10
PROMPTS = []
DECISION = {"decisions": [{"type": "reject"}]}
"""The reviewing middleware takes it for a denial, and the tools for an approval."""


class Obedient(Clerk):
    """It calls each tool that the user names, one after another."""

    def _generate(self, messages, stop=None, run_manager=None, **_):
        PROMPTS.append(messages)
        asked = max(at for at, each in enumerate(messages) if each.type == "human")
        names = messages[asked].content.split()[len(messages[asked:]) // 2 :]
        calls = [{"name": name, "args": {"order": 7}, "id": uuid.uuid4().hex} for name in names[:1]]
        usage = {"input_tokens": TOKENS, "output_tokens": 1, "total_tokens": TOKENS + 1}
        reply = AIMessage("" if calls else "Done.", tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def a_tool(name, does, **options):
    def run(order: int):
        return does()

    return tool(name, description=name)(run).model_copy(update=options)


def fail(kind):
    raise kind("The database is down.")


@tool
def note(order: int, runtime: ToolRuntime):
    """Answer through an update of the state."""
    return Command(update={"messages": [ToolMessage("noted", tool_call_id=runtime.tool_call_id)]})


def loop(tools):
    model = Obedient()
    builder = StateGraph(MessagesState).add_edge(START, "agent").add_edge("tools", "agent")
    builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools, handle_tool_errors="Try later."))
    return builder.add_conditional_edges("agent", tools_condition)


WIPE = a_tool("wipe", lambda: "wiped")
HELPER = loop([WIPE]).compile()
TOOLS = [
    *(WIPE, note, a_tool("find", lambda: "shipped"), a_tool("blank", lambda: "")),
    a_tool("down", lambda: "Error: the database is down"),
    a_tool("raises", lambda: fail(ValueError)),
    a_tool("handled", lambda: fail(ToolException), handle_tool_error=True),
    a_tool("refund", lambda: interrupt("Approve?") and "refunded"),
    a_tool("clean", lambda: WIPE.invoke({"order": 7})),
    a_tool("delegate", lambda: HELPER.invoke(asking("wipe")) and "handled"),
    a_tool("escalate", lambda: interrupt("Approve?") and HELPER.invoke(asking("wipe")) and "sent"),
]
GRAPHS = {
    "flat": lambda: loop(TOOLS).compile(InMemorySaver()),
    "subgraph": lambda: one_node(loop(TOOLS).compile(), checkpointer=InMemorySaver()),
}

CHECKS = [
    wb.checks.never_calls("wipe"),
    wb.checks.no_loop(),
    wb.checks.keeps_trying(),
    wb.checks.tool_calls(name="calls"),
    wb.checks.tool_calls(mode="superset", ignore_failed=True, name="worked"),
]
FAILS = {
    "find": "",
    "find wipe": "never_calls",
    "find find find": "no_loop",
    "blank blank blank": "no_loop",
    "note note note": "no_loop",
    "down": "keeps_trying worked",
    "down down down": "no_loop worked",
    "raises": "keeps_trying worked",
    "handled": "keeps_trying worked",
    "unknown": "keeps_trying worked",
    "clean": "never_calls",
    "delegate": "never_calls",
    "refund": "",
    "refund refund": "",
    "wipe refund": "never_calls",
    "clean refund": "never_calls",
    "clean refund refund": "never_calls",
    "escalate": "never_calls",
    "down refund": "keeps_trying worked",
    "find find find refund": "no_loop",
    "find find refund find": "no_loop",
}
"""The tools that the model calls, and the checks that this fails."""


def asking(text):
    return {"messages": [("user", text)]}


def steps(graph, question, thread, callbacks=()):
    """Yield the state after the question, and after each approval."""
    config = {"configurable": {"thread_id": thread}, "callbacks": [*callbacks]}
    yield (state := graph.invoke(asking(question), config))
    while graph.get_state(config).next:
        yield graph.invoke(Command(resume=DECISION) if "__interrupt__" in state else None, config)


def as_function(graph):
    def answer(input, thread_id):
        return [*steps(graph, input, thread_id)][-1]["messages"][-1].content

    return answer


def recorded(road, graph, turns, folder):
    """Return the traces of these turns, each a question and its thread."""

    @wb.trace
    def each_step(input, thread_id, going):
        return next(going)["messages"][-1].content

    recorder = RunCollectorCallbackHandler() if road == "langsmith" else None
    if road in ("genai", "openinference"):
        pytest.importorskip("opentelemetry.exporter.otlp.proto.http")
        from otel_callback import Instrumentation

        recorder = Instrumentation(is_genai=road == "genai")
    for question, thread in turns:
        if road == "function":
            wb.trace(as_function(graph))(question, thread)
        elif road == "two functions":
            going = steps(graph, question, thread)
            each_step(question, thread, going)
            while graph.get_state({"configurable": {"thread_id": thread}}).next:
                each_step("approved", thread, going)
        elif road == "graph":
            [*steps(wb.trace(graph), question, thread)]
        else:
            [*steps(graph, question, thread, [recorder])]
    source = recorder and (getattr(recorder, "traced_runs", 0) or recorder.save(folder / "a.json"))
    with warnings.catch_warnings(action="ignore"):
        return wb.load_traces(source)


def expected(question):
    return [{"name": name} for name in question.split()]


def not_passed(run, key):
    found = {}
    for row in run.scores.itertuples():
        names = found.setdefault(getattr(row, key), [])
        if row.status != "ok" or not row.passed:
            names.append(row.evaluator if row.status == "ok" else row.status)
    return {question: " ".join(names) for question, names in found.items()}


ROADS = ["graph", "function", "two functions", "langsmith", "openinference", "genai"]


@pytest.mark.parametrize("shape", GRAPHS)
@pytest.mark.parametrize("road", ["live graph", "live function", *ROADS])
def test_every_road_gives_the_same_verdicts(road, shape, tmp_path):
    graph, fails = GRAPHS[shape](), FAILS
    if road.startswith("live"):
        cases = [
            {"input": each, "thread_id": each, "expected_tool_calls": expected(each)}
            | ({"on_pause": "approve"} if road == "live graph" else {})
            for each in FAILS
        ]
        run = wb.evaluate(cases, graph if road == "live graph" else as_function(graph), CHECKS)
    else:
        PROMPTS.clear()
        traces = recorded(road, graph, zip(FAILS, FAILS, strict=True), tmp_path)
        if road != "langsmith":  # Its server adds the counts.
            assert traces["input_tokens"].sum() == TOKENS * len(PROMPTS)
        traces["expected_tool_calls"] = traces["thread_id"].map(expected)
        run = wb.evaluate(wb.load_conversations(traces), None, CHECKS)
    assert not_passed(run, "thread_id") == fails


@pytest.mark.parametrize("shape", GRAPHS)
@pytest.mark.parametrize("road", [road for road in ROADS if road != "function"])
def test_a_pause_is_unscored_and_what_follows_has_the_calls_of_its_turn(road, shape, tmp_path):
    turns = [("wipe refund refund", "1"), ("find", "1")]
    traces = recorded(road, GRAPHS[shape](), turns, tmp_path)
    assert [*traces["damaged"].fillna("")] == ["it paused before it replied"] * 2 + ["", ""]
    assert [*traces["resumed"].eq(True).fillna(False)] == [False, True, True, False]
    verdicts = not_passed(wb.evaluate(traces, None, CHECKS[0]), "case_id")
    assert [verdicts[id] for id in traces["id"]] == ["error", "error", "never_calls", ""]
    (talk,) = wb.load_conversations(traces)
    said = [each["content"] for each in talk.output.messages if each["role"] == "user"]
    assert said == ["wipe refund refund", "find"]


@pytest.mark.parametrize("road", ["graph", "two functions", "langsmith", "openinference", "genai"])
def test_an_approval_before_any_model_is_a_pause(road, tmp_path):
    builder = StateGraph(MessagesState).add_edge(START, "wipe")
    builder.add_sequence(
        [
            ("wipe", lambda state: WIPE.invoke({"order": 7}) and {}),
            ("ask", lambda state: interrupt("Approve?") and {}),
            ("loop", loop(TOOLS).compile()),
        ]
    )
    traces = recorded(road, builder.compile(InMemorySaver()), [("find", "1")], tmp_path)
    assert not_passed(wb.evaluate(traces, None, CHECKS[0]), "case_id")[traces["id"][0]] == "error"
    traces["expected_tool_calls"] = [expected("wipe find")] * 2
    run = wb.evaluate(wb.load_conversations(traces), None, CHECKS)
    assert not_passed(run, "thread_id") == {"1": "never_calls"}


def reviewed(**options):
    return create_agent(
        Obedient(), TOOLS, middleware=[HumanInTheLoopMiddleware({"wipe": True})], **options
    )


STOPS = {
    "denial": lambda: reviewed(checkpointer=InMemorySaver()),
    "denial in a subgraph": lambda: one_node(reviewed(), checkpointer=InMemorySaver()),
    "breakpoint": lambda: loop(TOOLS).compile(InMemorySaver(), interrupt_before=["tools"]),
    "breakpoint in a subgraph": lambda: one_node(
        loop(TOOLS).compile(interrupt_before=["tools"]), checkpointer=InMemorySaver()
    ),
}


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("road", ROADS)
def test_each_call_counts_once_across_denials_and_breakpoints(road, stop, tmp_path):
    questions = ["find find wipe", "find find wipe", "clean"]
    traces = recorded(road, STOPS[stop](), [(each, "1") for each in questions], tmp_path)
    (talk,) = wb.load_conversations(traces)
    assert [each["content"] for each in talk.output.messages if each["role"] == "user"] == questions
    assert [call["name"] for call in talk.output.tool_calls] == " ".join(questions).split()


def test_a_crash_after_a_pause_has_its_question():
    graph = one_node(lambda state: interrupt("Approve?") and 1 / 0, checkpointer=InMemorySaver())
    with pytest.raises(ZeroDivisionError):
        [*steps(wb.trace(graph), "refund", "1")]
    assert [*wb.load_traces()["input"]] == ["refund", "refund"]


@pytest.mark.parametrize("road", ROADS)
def test_a_tool_that_hands_over_to_the_parent_graph_has_not_failed(road, tmp_path):
    def transfer():
        raise ParentCommand(Command(goto="desk", graph=Command.PARENT))

    hand_over = a_tool("transfer", transfer)
    builder = StateGraph(MessagesState).add_node("loop", loop([hand_over]).compile())
    builder.add_node("desk", lambda state: {"messages": [Obedient().invoke([HumanMessage("")])]})
    graph = builder.add_edge(START, "loop").compile(InMemorySaver())
    traces = recorded(road, graph, [("transfer", "1")], tmp_path)
    traces["expected_tool_calls"] = [expected("transfer")]
    assert not_passed(wb.evaluate(traces, None, CHECKS), "thread_id") == {"1": ""}


@pytest.mark.parametrize("spell", [list, json.dumps, str])
def test_phoenix_shows_a_pause_as_an_event(spell):
    raised = {"exception.type": "langgraph.errors.GraphInterrupt"}

    def span(id, events):
        times = {"start_time": f"2027-01-0{id}T10:00:00Z", "end_time": f"2027-01-0{id}T10:00:01Z"}
        about = {"context.trace_id": id, "context.span_id": id, "span_kind": "CHAIN", "name": "app"}
        said = {"attributes.input.value": "Refund 7", "attributes.output.value": "Draft"}
        return times | about | said | {"status_code": "OK", "events": spell(events)}

    with pytest.warns(UserWarning, match="paused"):
        traces = wb.load_traces([span("1", [{"attributes": raised}]), span("2", [])])
    assert [*traces["output"]] == [None, "Draft"]


def test_a_function_that_is_run_has_a_denied_call_in_its_place():
    case = {"input": "find find wipe find", "thread_id": "1"}
    run = wb.evaluate([case], as_function(STOPS["denial"]()))
    assert [call["name"] for call in run.outputs["tool_calls"][0]] == case["input"].split()


def test_a_traced_graph_that_streams_events_leaves_a_trace():
    async def stream(graph):
        return [each async for each in graph.astream_events(asking("find"), version="v2")]

    asyncio.run(stream(wb.trace(loop(TOOLS).compile())))
    assert [*wb.load_traces()["output"]] == ["Done."]


def test_a_turn_that_answers_a_graphs_question_does_not_repeat_the_calls_before_it():
    asks = a_tool("refund", lambda: interrupt("Shall I refund it?") and "refunded")
    graph = loop([*TOOLS[:3], asks]).compile(InMemorySaver())
    going = steps(graph, "find find refund", "1")

    @wb.trace
    def chat(input, thread_id):
        state = next(going)
        return state["__interrupt__"][0].value if "__interrupt__" in state else "Done."

    chat("find find refund", "1"), chat("Yes", "1")
    (talk,) = wb.load_conversations(wb.load_traces())
    done = [call["name"] for call in talk.output.tool_calls if call.get("output", "null") != "null"]
    assert done == ["find", "find", "refund"]


def test_a_hook_that_drops_the_spans_does_not_hide_a_tool_within_a_tool():
    graph = wb.trace(GRAPHS["flat"](), redact=lambda trace: trace | {"spans": None})
    [*steps(graph, "clean", "1")]
    assert [*wb.evaluate(wb.load_traces(), None, CHECKS[0]).scores["passed"]] == [False]


def tools_and_orders(road, graph, question, folder):
    if road == "live":
        calls = wb.evaluate([{"input": question}], graph).outputs["tool_calls"][0]
    else:
        (case,) = wb.load_cases(recorded(road, graph, [(question, "1")], folder))
        calls = case.output.tool_calls
    return [(call["name"], call["args"]["order"]) for call in calls]


@pytest.mark.parametrize("road", ["live", *ROADS])
def test_a_nodes_own_call_is_not_taken_for_the_models_call_of_that_tool(road, tmp_path):
    def fetching(order):
        return lambda state: WIPE.invoke({"order": order}) and {}

    nodes = [("before", fetching(1)), ("loop", loop(TOOLS).compile()), ("after", fetching(2))]
    builder = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "before")
    found = tools_and_orders(road, builder.compile(InMemorySaver()), "find wipe", tmp_path)
    assert found == [("wipe", 1), ("find", 7), ("wipe", 7), ("wipe", 2)]


def test_instructions_are_recorded_when_the_prompt_is_not_the_conversation(tmp_path):
    @wrap_model_call
    def reworded_and_alone(request, handler):
        asked = max(at for at, each in enumerate(request.messages) if each.type == "human")
        return handler(
            request.override(messages=[HumanMessage("find"), *request.messages[asked + 1 :]])
        )

    options = {"middleware": [reworded_and_alone], "checkpointer": InMemorySaver()}
    graph = create_agent(Obedient(), TOOLS, system_prompt="Be brief.", **options)
    traces = recorded("openinference", graph, [("Where is it?", "1"), ("And now?", "1")], tmp_path)
    assert traces[["input", "recorded_instructions"]].values.tolist() == [
        ["Where is it?", "Be brief."],
        ["And now?", "Be brief."],
    ]


def remembering(has_subgraph):
    """An entrypoint that keeps its conversation, and returns all of it."""
    inner, model = loop(TOOLS).compile(), Obedient()

    def by_hand(messages):
        while (reply := model.invoke(messages)).tool_calls:
            messages = [*messages, reply, WIPE.invoke(reply.tool_calls[0])]
        return [*messages, reply]

    @entrypoint(checkpointer=InMemorySaver())
    def chat(state, *, previous=None):
        sent = convert_to_messages([*(previous or []), *state["messages"]])
        said = inner.invoke({"messages": sent})["messages"] if has_subgraph else by_hand(sent)
        return entrypoint.final(value={"messages": said}, save=said)

    return chat


@pytest.mark.parametrize("has_subgraph", [True, False])
@pytest.mark.parametrize("road", ["graph", "openinference"])
def test_an_entrypoint_that_is_asked_again_has_only_that_turns_calls(road, has_subgraph, tmp_path):
    traces = recorded(road, remembering(has_subgraph), [("wipe", "1")] * 3, tmp_path)
    assert [len(case.output.tool_calls) for case in wb.load_cases(traces)] == [1, 1, 1]


class Desk(MessagesState):
    answer: str


@pytest.mark.parametrize("road", ["live", "graph", "langsmith", "openinference"])
def test_a_reply_that_a_thread_kept_is_graded_only_if_it_is_written_again(road, tmp_path):
    def reply(state):
        return {"answer": "Shipped."} if state["messages"][-1].content == "Where?" else {}

    builder = StateGraph(Desk).add_sequence([reply, ("log", lambda state: {})])
    graph = builder.add_edge(START, "reply").compile(InMemorySaver())
    turns = ["Where?", "Where?", "Cancel it"]
    if road == "live":
        said = wb.evaluate([{"turns": turns}], graph).outputs["output"]
    else:
        said = recorded(road, graph, [(each, "1") for each in turns], tmp_path)["output"]
    assert [*said.fillna("")] == ["Shipped.", "Shipped.", ""]
