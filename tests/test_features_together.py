"""Graphs, scripts, streams and traces where they meet each other, reuse and deleting."""

import copy
import warnings
from contextlib import suppress

import pytest
from langchain_core.agents import AgentAction
from langchain_core.documents import Document
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import workbench as wb
from workbench.agents.callables import own_copy
from workbench.agents.reply_paths import Details, ReplyPaths
from workbench.spans.trees import with_unlisted
from workbench.store.workspace import Workspace


@tool
def lookup(order: int):
    """Find an order."""
    return "shipped"


@tool
def refund(order: int):
    """Refund an order, if a person agrees."""
    return "refunded" if interrupt("May I refund it?") else "declined"


class Policies(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("Refunds take five days.", id="refunds")]


def assistant(state):
    """Calls the tool that the user's message opens with, and then says its result."""
    last = state["messages"][-1]
    if last.type == "tool":
        return {"messages": [AIMessage(f"It is {last.content}.")]}
    Policies().invoke(last.content)
    call = {"name": last.content.split()[0], "args": {"order": 7}, "id": last.id}
    return {"messages": [AIMessage("One moment.", tool_calls=[call])]}


def support(checkpointer=None):
    graph = StateGraph(MessagesState).add_node(assistant).add_edge(START, "assistant")
    graph.add_node("tools", ToolNode([lookup, refund])).add_edge("tools", "assistant")
    graph.add_conditional_edges(
        "assistant", lambda state: "tools" if state["messages"][-1].tool_calls else END
    )
    return graph.compile(checkpointer=checkpointer)


def graph_of(*nodes):
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()


def only_the_text(messages):
    return support().invoke({"messages": messages})["messages"][-1].content


def in_a_node(state):
    return {"messages": [AIMessage(f"It is {lookup.invoke({'order': 7})}.")]}


def trim(state):
    return {"messages": [RemoveMessage(each.id) for each in state["messages"][1:-1]]}


LOOKED = [{"name": "lookup", "args": {"order": 7}}]


@pytest.mark.parametrize(
    "agent",
    [
        support(),
        only_the_text,
        graph_of(("act", in_a_node)),
        graph_of(("support", support()), ("trim", trim)),
    ],
    ids=["listed", "a function", "a node", "trimmed"],
)
def test_a_tool_that_ran_is_one_tool_call_whatever_the_reply_lists(agent):
    case = {"input": "lookup it", "expected_tool_calls": LOOKED}
    run = wb.evaluate([case], agent, [wb.checks.never_calls("lookup"), wb.checks.tool_calls()])
    assert run.scores["passed"].tolist() == [False, True]
    assert run.outputs["tool_calls"][0][0]["output"] == "shipped"


def test_an_agent_is_not_sent_calls_that_it_kept_to_itself():
    sent = []

    def agent(messages):
        sent.append([each["role"] for each in messages])
        return only_the_text(messages)

    run = wb.evaluate([{"turns": ["lookup it"] * 2}], agent, [wb.checks.never_calls("lookup")])
    assert run.scores["passed"].tolist() == [False, False]
    assert sent[-1] == ["user", "assistant", "user"]


def test_a_tool_within_a_tool_can_be_forbidden_and_is_no_extra_call():
    @tool
    def ask_colleague(question: str):
        """Hand over."""
        return only_the_text([("user", question)])

    case = {"input": "lookup it", "expected_tool_calls": [{"name": "ask_colleague"}]}
    checks = [wb.checks.never_calls("lookup"), wb.checks.tool_calls()]
    run = wb.evaluate([case], lambda input: ask_colleague.invoke(input), checks)
    assert run.scores["passed"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("listed", "ran", "expected"),
    [
        ("a1", "a1 a1", "a1"),  # Retried.
        ("a1", "a2 a2", "a1"),  # Edited, and then retried.
        ("a2", "a1 a2", "a1 a2"),
        ("a1 c1", "a1 b1 c1 b1", "a1 b1 c1 b1"),
        ("a1 a1", "a1 a1 a2", "a1 a1 a2"),
        ("", "a1 a1", "a1 a1"),
        ("a1", "b1 b2", "a1 b2"),  # The function behind a tool has a name of its own.
    ],
)
def test_calls_that_ran_join_those_listed_in_order(listed, ran, expected):
    def calls(text):
        return [{"name": name, "args": {"n": n}} for name, n in text.split()]

    assert with_unlisted(calls(listed), calls(ran)) == calls(expected)


def echo(messages):
    return "+".join(each["content"] for each in messages if each["role"] == "user")


SCRIPTS = [
    {"id": name, "turns": ["a", {"input": "b", "expected": wanted}, "c"]}
    for name, wanted in [("good", "a+b"), ("bad", "b"), ("other", "a+b")]
]


def test_a_script_that_failed_is_run_again_whole():
    run = wb.evaluate(SCRIPTS, echo, [wb.checks.equals()])
    again = wb.evaluate(SCRIPTS, echo, [wb.checks.equals()], failures_of=run)
    assert again.outputs["case_id"].tolist() == [f"bad, turn {n}" for n in (1, 2, 3)]
    assert any("as if picked" in note for note in wb.compare(run, again).notes)


def test_an_edited_turn_changes_those_after_it():
    run = wb.evaluate(SCRIPTS, echo, [wb.checks.length(max=9)])
    edited = copy.deepcopy(SCRIPTS)
    edited[0]["turns"][1]["input"] = "x"
    new = wb.evaluate(edited, echo, [wb.checks.length(max=9)], reuse=run)
    assert new.outputs["output"].tolist()[:4] == ["a", "a+x", "a+x+c", "a"]
    assert new.stored.plan.reused_rows == 6
    assert wb.compare(run, new).left_out["case_id"].tolist() == ["good, turn 2", "good, turn 3"]


def traffic(recorder):
    """A refund that is approved, and one that still waits, as this recorder has them."""
    collector, graph = RunCollectorCallbackHandler(), support(InMemorySaver())
    callbacks = [collector if recorder == "langsmith" else wb.trace()]
    for thread, given in [("a", "refund it"), ("a", None), ("b", "refund mine")]:
        config = {"configurable": {"thread_id": thread}, "callbacks": callbacks}
        config["metadata"] = {"relevant": "refunds"}
        graph.invoke({"messages": [("user", given)]} if given else Command(resume=True), config)
    with warnings.catch_warnings(action="ignore"):
        return wb.load_traces(collector.traced_runs or None)


@pytest.mark.parametrize("recorder", ["langsmith", "ours"])
def test_a_paused_trace_is_no_reply_and_a_resumed_one_has_its_question(recorder):
    traces = traffic(recorder)
    run = wb.evaluate(traces, None, [wb.checks.excludes("sorry")])
    assert run.scores["status"].tolist() == ["error", "ok", "error"]
    assert (traces["input"][1], traces["output"][1]) == ("refund it", "It is refunded.")

    talks = wb.evaluate(wb.load_conversations(traces), None, [wb.checks.no_loop(1)])
    assert talks.scores["status"].tolist() == ["ok", "error"]
    assert [call["name"] for call in talks.outputs["tool_calls"][0]] == ["refund"]


def test_a_traced_function_that_asks_the_user_or_resumes_has_replied():
    graph = support(InMemorySaver())

    @wb.trace
    def app(question, thread):
        config = {"configurable": {"thread_id": thread}}
        state = graph.invoke({"messages": [("user", question)]}, config)
        if thread == "asks":
            return state["__interrupt__"][0].value
        return graph.invoke(Command(resume=True), config)

    app("refund it", "asks"), app("refund it", "resumes")
    assert wb.load_traces()["output"].tolist() == ["May I refund it?", "It is refunded."]


def test_an_exported_retriever_keeps_its_passages_ids():
    collector = RunCollectorCallbackHandler()
    support().invoke({"messages": [("user", "lookup it")]}, {"callbacks": [collector]})
    traces = wb.load_traces(collector.traced_runs).assign(relevant="refunds")
    assert wb.evaluate(traces, None, [wb.checks.recall()]).scores["value"].tolist() == [1]


def test_deleting_a_trace_reaches_the_conversation_that_it_is_in():
    app = wb.trace(lambda question, session_id: "Noted.")
    for question, session in [("I am Quokka", "a"), ("Bye", "a"), ("I am Wombat", "b")]:
        app(question, session)
    wb.evaluate(wb.load_conversations(wb.load_traces()), None, [wb.checks.no_loop()])
    assert wb.delete_traces(session_id="a") == 2
    stored = b""
    for path in Workspace.find().folder.glob("*.sqlite*"):
        with suppress(FileNotFoundError):
            stored += path.read_bytes()
    assert b"Quokka" not in stored and b"Wombat" in stored


def streamed(*events):
    def agent(input):
        yield from events

    return wb.evaluate([{"input": "Hi"}], agent).outputs.iloc[0]


TOKEN = {"type": "token", "text": "Sure."}
ASKED = {"type": "ai", "content": "", "tool_calls": [{"name": "refund", "args": {}, "id": "1"}]}
RESULT = {"type": "tool", "name": "refund", "content": "done", "tool_call_id": "1"}


@pytest.mark.parametrize(
    "last",
    [
        {"type": "done", "status": "interrupted"},
        {"type": "done", "status": "requires-approval"},
        {"type": "RUN_FINISHED", "outcome": {"type": "interrupt"}},
        {"type": "done", "interrupt": {"value": "May I?"}},
    ],
)
def test_a_stream_that_ends_waiting_is_paused(last):
    assert streamed(TOKEN, last)["paused"]
    assert streamed(TOKEN, {"type": "done", "interrupt": None})["output"] == "Sure."


def test_calls_in_a_streamed_state_count_once_and_only_since_the_user_spoke():
    updates = [{"agent": {"messages": [ASKED]}}, {"tools": {"messages": [RESULT]}}]
    state = {"messages": [{"type": "human", "content": "Hi"}, ASKED, RESULT]}
    call = {"name": "refund", "args": {}, "id": "1", "output": "done"}
    assert streamed(*updates, state, TOKEN)["tool_calls"] == [call]
    earlier = {"messages": [ASKED, RESULT, {"type": "human", "content": "Hi"}]}
    assert streamed(earlier, TOKEN)["tool_calls"] == []


def test_text_that_was_not_understood_is_no_empty_reply():
    call = {"event": "on_tool_start", "name": "refund", "data": {"input": {}}}
    said = {"event": "on_chat_model_stream", "data": {"chunk": {"content": "Sure."}}}
    assert "data.chunk.content" in streamed(call, said)["error"]
    assert streamed(call)["output"] == ""


def test_the_pairs_of_langgraphs_server_are_read():
    chunks = [{"type": "AIMessageChunk", "id": "r", "content": text} for text in ("Su", "re.")]
    assert streamed(*([each, {"langgraph_node": "a"}] for each in chunks))["output"] == "Sure."


def test_spans_that_a_file_left_out_are_not_graded_as_none(tmp_path):
    def never_searched(spans):
        return all(span["kind"] != "retriever" for span in spans)

    run = wb.evaluate([{"id": "a", "input": "lookup it"}], support(), [never_searched])
    wb.add_labels(
        [{"id": "a", "label": False}], run, rater="model-labelled", evaluator="never_searched"
    )
    run.save_baseline(baseline := tmp_path / "baseline.jsonl")
    wb.save_labels(labels := tmp_path / "labels.jsonl", run, layout="outputs")
    for loaded in (wb.load_run(baseline), wb.load_labels(labels)):
        (score,) = loaded.rescore([never_searched]).scores.itertuples()
        assert score.status == "error" and "does not keep" in score.reason


def test_a_sequence_of_mocks_goes_on_past_calls_that_no_reply_listed():
    graph = support()

    def agent(messages):
        return graph.invoke({"messages": messages})["messages"][-1].content

    script = {"turns": ["lookup it"] * 3, "mocks": {"lookup": {"$sequence": ["a", "b", "c"]}}}
    said = wb.evaluate([script], agent, repeats=2).outputs["output"]
    assert said.tolist() == [f"It is {each}." for each in "aabbcc"]


def test_a_scripts_own_expected_state_is_that_at_its_end():
    turns = wb.load_cases([{"turns": ["a", "b"], "expected_state": {"refunds": [7]}}])
    assert [turn.fields.get("expected_state") for turn in turns] == [None, {"refunds": [7]}]


def test_a_trace_that_ends_in_deferred_calls_is_paused():
    call = {"tool_name": "refund", "args": "{}", "tool_call_id": "1"}
    wb.trace(lambda question: {"calls": [], "approvals": [call], "metadata": {}})("Refund it")
    assert "paused" in wb.load_traces()["damaged"][0]


@pytest.mark.parametrize("how", ["evaluated", "traced", "masked"])
def test_the_calls_of_a_loop_that_we_cannot_see_into_are_known_from_its_model(how):
    asks = AIMessage("", tool_calls=[{"name": "lookup", "args": {"order": 7}, "id": "1"}])
    unanswered = AIMessage("Done.", tool_calls=[{"name": "Answer", "args": {}, "id": "2"}])
    model = FakeMessagesListChatModel(responses=[asks, unanswered])

    def loop(input):
        said = [("user", input), model.invoke(input), ToolMessage("shipped", tool_call_id="1")]
        return model.invoke(said).content

    if how == "evaluated":
        run = wb.evaluate([{"input": "Where is it?"}], loop, [wb.checks.never_calls("lookup")])
    else:
        wb.trace(loop, redact=dict if how == "masked" else None)("Where is it?")
        run = wb.evaluate(wb.load_traces(), None, [wb.checks.never_calls("lookup")])
    (call,) = run.outputs["tool_calls"][0]
    assert not run.gates(min_rate=1)
    if how == "masked":
        assert call["name"] == "lookup" and "7" not in str(call["args"])
    else:
        assert call == LOOKED[0] | {"id": "1", "output": "shipped"}


def test_naming_the_text_within_a_state_hides_none_of_its_calls():
    details = Details(ReplyPaths.read("messages[-1].content"))
    details.add({"messages": [ASKED, RESULT, {"type": "ai", "content": "Done."}]})
    assert [call["name"] for call in details.complete(wb.Output("Done.")).tool_calls] == ["refund"]


def test_an_agent_executors_steps_are_calls_and_other_steps_are_refused():
    details = Details(ReplyPaths.read("output"))
    steps = [[AgentAction("refund", given, "").model_dump(), "Paid."] for given in ({"n": 7}, "7")]
    details.add({"output": "Done.", "intermediate_steps": steps})
    assert details.complete(wb.Output("Done.")).tool_calls == [
        {"name": "refund", "args": args, "output": "Paid."} for args in ({"n": 7}, {"input": "7"})
    ]
    with pytest.raises(wb.InputError, match=r"refund.* in intermediate_steps"):
        details.add({"output": "Done.", "intermediate_steps": ["Called refund"]})


def test_a_verdict_by_labels_stands_beside_no_count_that_contradicts_it():
    def crashes_on_six(input):
        return "good" if 1 / (int(input) // 6) else ""

    cases, helpful = [{"input": str(n)} for n in range(60)], wb.Question("helpful", "It helps.")
    runs = [wb.evaluate(cases, agent, [helpful]) for agent in (lambda input: "bad", crashes_on_six)]
    for run in runs:
        session = wb.labelling(run, "asha")
        for _ in range(40):
            session.label(session.item.output.text == "good")
    comparison = wb.compare(*runs)
    assert "better, from 0% to 90% as corrected by labels, on 60 cases;" in repr(comparison)
    assert "worse" not in comparison._repr_html_()


def test_an_agent_gets_a_copy_of_every_level():
    given = {"messages": [{"content": ["a"]}], "tags": {"b"}}
    made = own_copy(given)
    made["messages"][0]["content"].clear(), made["tags"].clear()
    assert given == {"messages": [{"content": ["a"]}], "tags": {"b"}}
    given["itself"] = given
    made = own_copy(given)
    assert made["itself"] is made is not given


def test_a_call_in_a_streamed_reply_is_known_from_the_next_prompt():
    asked = [{"role": "user", "content": "Where is it?"}]
    then = asked + wb.Output(tool_calls=[LOOKED[0] | {"id": "1", "output": "shipped"}]).turns()
    spans = [{"name": "agent", "kind": "chain"}]
    spans += [{"name": "m", "kind": "model", "parent": 0, "input": p} for p in (asked, then, then)]
    run = wb.evaluate([{"input": "Where is it?"}], lambda input: wb.Output("Sent.", spans=spans))
    assert run.outputs["tool_calls"][0] == [LOOKED[0] | {"id": "1", "output": "shipped"}]


def test_a_conversation_has_the_spans_of_all_its_traces():
    def searches(spans):
        return sum(span["kind"] == "retriever" for span in spans)

    graph = wb.trace(support(InMemorySaver()))
    for _ in range(2):
        graph.invoke({"messages": [("user", "lookup it")]}, {"configurable": {"thread_id": "a"}})
    talks = wb.load_conversations(wb.load_traces())
    assert wb.evaluate(talks, None, [searches]).scores["value"].tolist() == [2]


def test_a_conversation_with_one_masked_turn_is_not_graded_as_the_original():
    def hide(trace):
        return trace | {"output": trace["output"].replace("4821", "####")}

    app = wb.trace(lambda question, session_id: f"You said {question}.", redact=hide)
    app("hello", "a"), app("4821", "a")
    run = wb.evaluate(wb.load_conversations(wb.load_traces()), None, [wb.checks.excludes("4821")])
    assert run.scores["status"].tolist() == ["error"]


def test_a_leaderboard_with_no_verdicts_opens_with_its_number():
    def length(output):
        return len(output)

    board = wb.evaluate(
        [{"input": "a"}, {"input": "bb"}], lambda input: input, length
    ).leaderboard()
    assert [*board.columns[:4]] == ["agent", "length", "length_low", "length_high"]
