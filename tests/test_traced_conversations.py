"""Traces as conversations: their sessions, their usage, and samples of them."""

import warnings
from contextlib import suppress

import pandas as pd
import pytest
from graph_shapes import OneByOne, agent, around, review
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START as ENTRY
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, interrupt
from shop import Clerk, fine, one_node, says, shop

import workbench as wb

NEVER = wb.checks.never_calls("wipe")
START = pd.Timestamp("2027-01-31 23:00", tz="Asia/Kolkata")


def turn(thread, second=0, **more):
    at = (START + pd.Timedelta(seconds=second)).isoformat()
    said = {"input": f"Question {second}", "output": "Done."}
    return {"id": f"{thread}-{second}", "at": at, "thread_id": thread} | said | more


@pytest.fixture
def traces():
    """200 threads of 4 turns. The 50 of the east each make one forbidden call."""
    wiping = {"output_tool_calls": [{"name": "wipe", "args": {}}]}
    log = [
        turn(f"t{n}", k, zone="west" if n % 4 else "east", cost=0.25)
        | (wiping if k == 2 and not n % 4 else {})
        for n in range(200)
        for k in range(4)
    ]
    return wb.load_traces(log, timezone="Asia/Kolkata")


@pytest.mark.parametrize("form", ["cases", "frame", "csv", "jsonl", "xlsx", "traces"])
def test_a_sample_of_turns_is_not_joined(traces, form, tmp_path):
    given = sample = wb.sample(traces)
    if form in ("frame", "traces"):
        given = sample.to_frame() if form == "frame" else wb.load_traces(sample.to_frame())
    elif form != "cases":
        given = wb.save_cases(sample, tmp_path / f"sample.{form}")
    with pytest.raises(wb.InputError, match=r"sample of turns.*wb.sample\(wb.load_conversations"):
        wb.load_conversations(given)


def test_a_sample_that_lacks_no_turn_is_joined(traces):
    talks = wb.load_conversations(wb.sample(traces, judges=1))
    assert [case.output.cost for case in talks] == [1] * 200
    alone = wb.load_conversations(wb.sample(traces.drop(columns="thread_id"), judges=0.1))
    assert [case.fields["sample_weight"] for case in alone] == [10] * 80


@pytest.mark.parametrize("form", [lambda talks: talks, list, lambda talks: talks.to_frame()])
def test_whole_conversations_are_sampled_and_weighted(traces, form):
    talks = wb.load_conversations(traces)
    sample = wb.sample(form(talks), judges=0.1, by=["zone", "length"], at_least=25)
    assert [case.output for case in sample] == [talks[case.id].output for case in sample]
    weights = {(case.fields["zone"], case.fields["sample_weight"]) for case in sample}
    assert weights == {("east", 2), ("west", 6)}
    assert "sample_weight" not in talks[sample[0].id].fields
    run = wb.evaluate(sample, None, NEVER)
    assert run.summary()["rate"].tolist() == [pytest.approx(0.75)]
    assert len(wb.drift(run).table) == 1


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_saved_sample_of_conversations_loads_as_it_was(traces, suffix, tmp_path):
    sample = wb.sample(wb.load_conversations(traces))
    assert wb.load_conversations(wb.save_cases(sample, tmp_path / f"s.{suffix}")) == sample


def test_a_sample_of_a_sample_stands_for_the_whole(traces):
    twice = wb.sample(wb.sample(wb.load_conversations(traces), judges=0.5), judges=0.2)
    assert [case.fields["sample_weight"] for case in twice] == [10] * 20


def test_conversations_are_drawn_by_their_own_day_and_failed_ones_too():
    log = [turn("a"), turn("b", 7200, error="Down"), turn("c", 7201, error="Down")]
    talks = wb.load_conversations(wb.load_traces(log, timezone="Asia/Kolkata"))
    sample = wb.sample(talks, judges=1, daily_cap=1)
    assert [(bool(c.output), c.fields["sample_weight"]) for c in sample] == [(True, 1), (False, 2)]


def test_conversations_with_no_time_are_sampled():
    said = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    assert len(wb.sample(wb.load_conversations([{"messages": said}] * 10), judges=0.5)) == 5


def test_a_conversation_has_its_traces_usage_and_its_slowest_turns_latency():
    used = {"input_tokens": 100, "output_tokens": 10, "cost": 0.25}
    paused = {"output": None, "damaged": "it paused before it replied"}
    no_model = [{"name": "approval", "kind": "chain"}]
    log = [
        turn("a", 0, latency_s=2.5, **used),
        turn("a", 1, latency_s=2, **used, **paused),
        turn("a", 60, latency_s=1, resumed=True, spans=no_model),
    ]
    run = wb.evaluate(wb.load_conversations(wb.load_traces(log)), None, fine)
    assert run.outputs[[*used, "latency_s"]].values.tolist() == [[200, 20, 0.5, 3]]
    assert run.gates(min_rate=0, max_cost_per_case=0.6).passed
    assert not run.gates(min_rate=0, max_cost_per_case=0.4).passed


def test_a_figure_that_one_turn_lacks_is_not_known():
    log = [turn("a", 0, cost=1, input_tokens=5, latency_s=1), turn("a", 1, input_tokens=5)]
    output = wb.load_conversations(log)[0].output
    assert (output.input_tokens, output.cost, output.latency_s) == (10, None, None)


def approving():
    return one_node(lambda state: says(interrupt("May I?")), checkpointer=InMemorySaver())


def on(thread):
    return {"configurable": {"thread_id": thread}}


@pytest.mark.parametrize("redact", [None, lambda trace: trace | {"caller": "someone"}])
def test_a_handler_with_no_session_takes_its_graphs_thread(redact):
    graph = approving()

    @wb.trace(redact=redact)
    def chat(message, caller):
        graph.invoke({"messages": [("user", message)]}, on(caller))
        return {"status": "pending"}

    @wb.trace(redact=redact)
    def approve(message, caller):
        return graph.invoke(Command(resume=message), on(caller))["messages"][-1].content

    chat("Refund 7", "ann"), chat("Refund 8", "bob"), approve("Yes", "bob"), approve("No", "ann")
    traces = wb.load_traces()
    assert [case.output.text for case in wb.load_conversations(traces)] == ["No", "Yes"]
    assert ("ann" in {*traces["thread_id"]}) == (redact is None)


def test_a_handlers_own_session_stands_and_joins_a_thread_of_that_name():
    graph = approving()

    @wb.trace
    def chat(message, session_id):
        return graph.invoke({"messages": [("user", message)]}, on(session_id))

    chat("Refund 7", "a")
    assert "thread_id" not in wb.load_traces()
    wb.trace(graph).invoke(Command(resume="Yes"), on("a"))
    (talk,) = wb.load_conversations(wb.load_traces())
    assert (talk.id, talk.output.text) == ("a", "Yes")


def test_a_lone_pause_that_nobody_answered_is_named():
    wb.trace(approving()).invoke({"messages": [("user", "Refund 7")]}, on("a"))
    run = wb.evaluate(wb.load_conversations(wb.load_traces()), None, fine)
    assert run.scores["status"].tolist() == ["error"]
    assert "it paused before it replied" in run.outputs["error"][0]


@pytest.mark.parametrize(("ending", "questions"), [([], 1), ([AIMessage("refunded")], 2)])
def test_a_reply_that_repeats_a_tools_result_ends_its_turn(ending, questions):
    call = AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "c"}])
    said = [HumanMessage("Refund 7"), call, ToolMessage("refunded", tool_call_id="c")]
    for more, fields in (ending, {}), ([AIMessage("Done")], {"resumed": True}):
        state = {"messages": said + more}
        wb.trace(lambda input, state=state: state, thread_id="a", **fields)("Refund 7")
    (talk,) = wb.load_conversations(wb.load_traces())
    assert [each["role"] for each in talk.output.messages].count("user") == questions


def reviewing(**options):
    return agent(lambda order: "refunded", HumanInTheLoopMiddleware({"refund": True}), **options)


APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
WAITING = {
    "review": reviewing,
    "tool that asks": lambda: agent(lambda order: interrupt("May I?")),
    "breakpoint": lambda: shop(checkpointer=InMemorySaver(), interrupt_before=["tools"])[0],
    "subgraph": lambda: around(middleware=[HumanInTheLoopMiddleware({"refund": True})]),
}


def asking(text):
    return {"messages": [("user", text)]}


def talked(graph, *inputs, way="graph"):
    """Return the conversation of these requests to a graph."""
    collector = RunCollectorCallbackHandler()
    handler = wb.trace(lambda input: graph.invoke(asking(input), on("a"))["messages"][-1].content)
    for given in inputs:
        if way == "function":
            handler(given)
        else:
            config = on("a") | {"callbacks": [collector if way == "export" else wb.trace()]}
            graph.invoke(asking(given) if isinstance(given, str) else given, config)
    with warnings.catch_warnings(action="ignore"):
        (talk,) = wb.load_conversations(wb.load_traces(collector.traced_runs or None))
    return talk


def made(talk):
    return [(c["args"]["order"], c["output"][:8], "failed" in c) for c in talk.output.tool_calls]


def questions(talk):
    return [each["content"] for each in talk.output.messages if each["role"] == "user"]


@pytest.mark.parametrize("way", ["graph", "function", "export"])
@pytest.mark.parametrize("stop", WAITING)
def test_a_call_that_the_user_went_on_from_was_asked_for_and_never_ran(stop, way):
    said = ["Hello", "Refund 7", "Refund 7", "Never mind"]
    talk = talked(WAITING[stop](), *said, way=way)
    assert (questions(talk), made(talk)) == (said, [(7, "Not run:", True)] * 2)
    talk.expected_tool_calls = [{"name": "refund"}]
    done = wb.checks.tool_calls(mode="superset", ignore_failed=True)
    checks = [NEVER, wb.checks.never_calls("refund", name="no_refund"), done]
    assert [*wb.evaluate([talk], None, checks).scores["passed"]] == [True, False, False]


def test_an_abandoned_turn_keeps_what_ran_and_what_was_said_beside_it():
    class Forgetful(OneByOne):
        def _generate(self, messages, **options):
            is_over = messages[-1].content == "Stop"
            return super()._generate([HumanMessage("")] if is_over else messages)

    talk = talked(reviewing(model=Forgetful), "Refund 7 then 8", APPROVE, "Stop")
    assert made(talk) == [(7, "refunded", False), (8, "Not run:", True)]
    assert talk.output.text == "Now 7.\nNow 8.\nDone"


def test_a_call_that_ran_before_an_abandoned_breakpoint_has_its_result():
    graph = shop(checkpointer=InMemorySaver(), interrupt_after=["tools"])[0]
    assert made(talked(graph, "Refund 7", "Thanks")) == [(7, "refunded", False)]


def test_a_result_that_the_application_made_up_for_a_waiting_call_is_not_its_run():
    patched = {"messages": [ToolMessage("Cancelled", tool_call_id="c1-0"), ("user", "Bye")]}
    assert made(talked(reviewing(), "Refund 7", patched)) == [(7, "Not run:", True)]


def test_a_draft_that_nobody_approved_is_no_reply():
    talk = talked(around(after=review), "Hello", "Refund 7", Command(resume=True))
    assert questions(talk) == ["Hello", "Refund 7"]
    assert talk.output.text == "One moment.\nResult: refunded"


def test_a_pause_that_was_resumed_with_no_trace_is_not_taken_for_abandoned():
    graph = reviewing()
    wb.trace(graph).invoke(asking("Refund 7"), on("a"))
    graph.invoke(APPROVE, on("a"))
    talk = talked(graph, "Thanks")
    assert (talk.output, talk.fields["damaged"]) == (None, "it paused before it replied")


def test_a_pause_that_was_resumed_after_another_turn_is_not_taken_for_abandoned():
    graph = reviewing()
    wb.trace(graph).invoke(asking("Refund 7"), on("a"))
    wb.trace(lambda input: "Not yet.", thread_id="a")("Any news?")
    assert talked(graph, APPROVE).output is None


def test_an_abandoned_turn_whose_spans_were_withheld_is_unscored():
    graph = wb.trace(reviewing(), redact=lambda trace: trace | {"input": "Masked"})
    graph.invoke(asking("Refund 7"), on("a")), graph.invoke(asking("Bye"), on("a"))
    assert wb.load_conversations(wb.load_traces())[0].output is None


def test_a_turn_that_ended_at_an_abandoned_draft_is_a_turn_with_no_reply():
    talk = talked(around(after=review), "Hello", "Refund 7", Command(resume=True))
    run = wb.evaluate([talk], None, wb.checks.stops())
    assert wb.turns(run)["input"].tolist() == ["Hello", "Refund 7"]
    assert run.scores[["passed", "turn"]].values.tolist() == [[False, 1]]


def test_a_damaged_turn_is_listed_in_its_place_and_is_no_fault():
    damaged, crashed = {"output": None, "damaged": "it is cut"}, {"output": None, "error": "Down"}
    log = [turn("a", 0, **damaged), turn("a", 1)]
    run = wb.evaluate(wb.load_conversations(log), None, NEVER)
    assert wb.turns(run)["error"].fillna("").tolist() == ["it is cut", ""]
    assert not wb.turn_cases(run)
    run = wb.evaluate(wb.load_conversations([*log, turn("a", 2, **crashed)]), None, NEVER)
    assert [case.input for case in wb.turn_cases(run)] == ["Question 2"]


def test_a_lone_conversation_whose_reply_was_cut_off_has_turns():
    reply = {"role": "assistant", "content": "We", "finish_reason": "length"}
    talks = wb.load_conversations([{"messages": [{"role": "user", "content": "Hi"}, reply]}])
    assert [case.input for case in wb.turn_cases(wb.evaluate(talks, None, NEVER))] == ["Hi"]


def test_a_session_that_crashed_on_one_side_is_paired_as_a_failure():
    def graded(crashes):
        rows = [
            {"conversation_id": f"s{n}", "at": "2027-01-01T10:00:00", "input": f"Field {n}?"}
            | ({"error": "Down"} if n < crashes else {"output": "12%"})
            for n in range(20)
        ]
        cases = wb.load_conversations(wb.load_traces(rows))
        return wb.evaluate(cases, None, [wb.checks.contains("12")])

    whole, broken = graded(0), graded(10)
    for sides, verdict in ((whole, broken), "worse"), ((broken, whole), "better"):
        assert wb.compare(*sides).table[["n", "verdict"]].values.tolist() == [[20, verdict]]


@tool
def refund(order: int):
    """Refund an order."""
    return "refunded"


def retrying(acts=False, **options):
    """Return a graph whose first attempt fails once its model has replied."""
    attempts = []

    class Fickle(Clerk):
        def _generate(self, messages, **options):
            result = super()._generate(messages)
            for call in result.generations[0].message.tool_calls:
                call["id"] += f"-{len(attempts)}"
            return result

    def node(state):
        attempts.append(reply := Fickle().invoke(state["messages"]))
        if len(attempts) == 1:
            if acts:
                refund.invoke(reply.tool_calls[0])
            raise ConnectionError("Down")
        return {"messages": [reply]}

    policy = RetryPolicy(initial_interval=0.001, jitter=False)
    builder = StateGraph(MessagesState).add_node("agent", node, retry_policy=policy)
    builder.add_node("tools", ToolNode([refund])).add_conditional_edges("agent", tools_condition)
    builder.add_edge(ENTRY, "agent").add_edge("tools", "agent")
    return builder.compile(checkpointer=InMemorySaver(), **options)


@pytest.mark.parametrize("way", ["graph", "function", "export"])
@pytest.mark.parametrize("acts", [False, True])
def test_a_call_in_an_attempt_that_was_retried_counts_only_if_it_ran(acts, way):
    talk = talked(retrying(acts), "Refund 7", way=way)
    assert made(talk) == [(7, "refunded", False)] * (1 + acts)


@pytest.mark.parametrize("way", ["graph", "function", "export"])
def test_a_call_in_an_attempt_that_was_retried_waits_at_no_pause(way):
    talk = talked(retrying(interrupt_before=["tools"]), "Refund 7", "Bye", way=way)
    assert made(talk) == [(7, "Not run:", True)]


@pytest.mark.parametrize("way", ["graph", "export"])
@pytest.mark.parametrize(
    "added",
    [
        [("user", "I mean Luna"), ("assistant", "Noted")],
        [("assistant", "A clerk here")],
        [("user", "I mean Luna")],
        [("user", "Hello"), ("assistant", "Done"), ("user", "Sure?"), ("assistant", "Done")],
    ],
)
def test_an_update_of_the_state_is_no_request_and_its_messages_are_kept(added, way):
    graph = one_node(lambda state: says("Done"), checkpointer=InMemorySaver())
    collector = RunCollectorCallbackHandler()
    config = on("a") | {"callbacks": [collector if way == "export" else wb.trace()]}
    graph.invoke(asking("Hello"), config)
    graph.update_state(config, {"messages": added}, "node")
    graph.invoke(asking("Bye"), config)
    traces = wb.load_traces(collector.traced_runs or None)
    assert traces["input"].tolist() == ["Hello", "Bye"]
    (talk,) = wb.load_conversations(traces)
    done = ("assistant", "Done")
    said = [(each["role"], each["content"]) for each in talk.output.messages]
    assert said == [("user", "Hello"), done, *added, ("user", "Bye"), done]


def test_what_a_turn_kept_in_its_state_and_did_not_return_is_not_added_later():
    said = [("ai", "Draft"), ("user", "Be brief"), ("ai", "Done"), ("ai", "Title")]
    graph = one_node(lambda state: {"messages": said}, checkpointer=InMemorySaver())
    chat = wb.trace(
        lambda input: graph.invoke(asking(input), on("a"))["messages"][-2].content + "."
    )
    chat("Hello"), chat("Bye")
    (talk,) = wb.load_conversations(wb.load_traces())
    assert [each["content"] for each in talk.output.messages] == ["Hello", "Done.", "Bye", "Done."]


def recording(way):
    """Return a thread's config, and a function that grades its conversation."""
    collector = RunCollectorCallbackHandler()

    def graded():
        with warnings.catch_warnings(action="ignore"):
            talks = wb.load_conversations(wb.load_traces(collector.traced_runs or None))
        return wb.evaluate(talks, None, NEVER)

    return on("a") | {"callbacks": [collector if way == "export" else wb.trace()]}, graded


def sent(run, turn, role="user"):
    (case,) = wb.turn_cases(run, "a", turn)
    return [each["content"] for each in case.messages if each["role"] == role]


@pytest.mark.parametrize("way", ["graph", "export"])
def test_a_turns_case_lacks_what_a_fork_left_behind_and_the_conversation_keeps_it(way):
    (graph, refunds), (config, graded) = shop(checkpointer=InMemorySaver()), recording(way)
    points, truth = [config], []
    for order, after in enumerate([0, 1, 2, 1, 4, 3, 4], 1):
        state = graph.invoke(asking(f"Refund {order}"), config | points[after])
        points.append(graph.get_state(on("a")).config)
        truth.append([each.content for each in state["messages"] if each.type == "human"])
    run = graded()
    assert truth[3] == ["Refund 1", "Refund 4"]
    assert [sent(run, n) for n in range(1, 8)] == truth
    assert [calls[0]["args"]["order"] for calls in wb.turns(run)["tool_calls"]] == refunds


@pytest.mark.parametrize("way", ["graph", "export"])
@pytest.mark.parametrize("edit", [None, "Later"])
def test_a_reply_that_is_made_again_from_a_checkpoint_replaces_the_first_in_cases(edit, way):
    replies, (config, graded) = iter("ABCD"), recording(way)
    graph = one_node(lambda state: says(next(replies)), checkpointer=InMemorySaver())
    graph.invoke(asking("Hello"), config), graph.invoke(asking("Now"), config)
    point = next(each for each in graph.get_state_history(on("a")) if each.next == ("node",))
    edited = {"messages": [HumanMessage(edit or "", id=point.values["messages"][-1].id)]}
    graph.invoke(
        None, config | (graph.update_state(point.config, edited) if edit else point.config)
    )
    graph.invoke(asking("Bye"), config)
    run = graded()
    assert sent(run, 4) == ["Hello", edit or "Now", "Bye"]
    assert sent(run, 4, "assistant") == ["A", "C"]


@pytest.mark.parametrize(
    ("asked", "histories", "replies"),
    [
        ("abcd", [[], [0], [1], [2]], "012"),  # Trimmed.
        ("abcd", [[], [0], [0, 1], [0, 2]], "012"),  # Trimmed in the middle.
        ("aaaa", [[], [0], [1], [2]], "012"),
        ("abcd", [[], [], [], []], "012"),
        ("abbc", [[], [0], [0], [0, 1]], "01"),  # The user chose the first of two replies.
        ("abbc", [[], [0], [0], [0, 2]], "02"),
        ("abcde", [[], [0], [1], [2], [2]], "012"),  # Trimmed, and forked.
    ],
)
def test_a_fork_is_told_from_a_trimmed_history(asked, histories, replies):
    said = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": str(n)}]
        for n, text in enumerate(asked)
    ]
    log = [
        turn("a", n, input=asked[n], output=str(n), history=[m for k in kept for m in said[k]])
        for n, kept in enumerate(histories)
    ]
    run = wb.evaluate(wb.load_conversations(log), None, NEVER)
    assert sent(run, len(asked), "assistant") == [*replies]


@pytest.mark.parametrize("way", ["graph", "export"])
@pytest.mark.parametrize("first", [[], ["Hello"]])
@pytest.mark.parametrize("crashes", [1, 2])
def test_a_crash_and_its_resume_are_one_turn_that_keeps_the_error(crashes, first, way):
    left, (config, graded) = [ConnectionError("Down")] * crashes, recording(way)

    class Flaky(Clerk):
        def _generate(self, messages, **options):
            if messages[-1].type == "tool" and left:
                raise left.pop()
            return super()._generate(messages)

    graph = create_agent(Flaky(), [refund], checkpointer=InMemorySaver())
    for given in [*first, "Refund 7", *[None] * crashes, "Bye"]:
        with suppress(ConnectionError):
            graph.invoke(given and asking(given), config)
    run = graded()
    turns = wb.turns(run)
    assert turns["input"].tolist() == sent(run, len(turns)) == [*first, "Refund 7", "Bye"]
    crashed = turns.iloc[-2]
    assert "Down" in crashed["error"]
    assert crashed["output"].endswith("Result: refunded")
    assert [call["output"] for call in crashed["tool_calls"]] == ["refunded"]
    assert run.scores["status"].tolist() == ["agent_error"]
    assert [case.input for case in wb.turn_cases(run)] == ["Refund 7"]


@pytest.mark.parametrize("fault", [{"error": "Down"}, {"damaged": "it is cut"}])
@pytest.mark.parametrize("then", [{}, {"output": None, "damaged": "it paused before it replied"}])
def test_a_resume_hides_neither_the_fault_before_it_nor_its_calls(fault, then):
    wiping = {"output": None, "output_tool_calls": [{"name": "wipe", "args": {}}]}
    log = [turn("a", 0, **wiping, **fault), turn("a", 1, resumed=True, **then)]
    (row,) = wb.turns(wb.evaluate(wb.load_conversations(log), None, NEVER)).itertuples()
    assert (row.input, row.error) == ("Question 0", *fault.values())
    assert [call["name"] for call in row.tool_calls] == ["wipe"]
