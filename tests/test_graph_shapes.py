"""Each graph of graph_shapes.py reads the same in a run, in our traces and in every export."""

import json
from functools import cache

import export_shapes
import pytest
from graph_shapes import QUESTION, SHAPES, OneByOne, agent, ask_for_approval, play, serve
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from shop import Clerk, fine, one_node

import workbench as wb
from workbench.records import tool_calls_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

THREAD = {"configurable": {"thread_id": "1"}}
EXPORTS = ["langsmith", "langfuse", "langfuse api", "openinference", "openllmetry"]


@cache
def langsmith_runs():
    collector = RunCollectorCallbackHandler()
    play(lambda thread: {"callbacks": [collector]})
    return collector.traced_runs


@cache
def exported(source):
    if source == "langsmith":
        return wb.load_traces(langsmith_runs())
    if source == "langfuse api":
        return wb.load_traces(export_shapes.observations("shapes/langfuse"))
    return wb.load_traces(export_shapes.recorded(f"shapes/{source}"))


def traces_of(source, name):
    if source == "ours":
        play(lambda thread: {"callbacks": [wb.trace()]} if thread == name else {})
        return wb.load_traces()
    return exported(source).query("thread_id == @name")


def orders(calls):
    return [call["args"]["order"] for call in calls]


def brief(messages):
    return [(m["role"], m["content"], orders(tool_calls_of(m))) for m in messages]


def live_turns(name):
    """Return the messages that each turn of a shape adds in a run."""
    shape, found = SHAPES[name], []

    def note(transcript):
        asked = max(at for at, each in enumerate(transcript) if each["role"] == "user")
        found.append((asked, brief(transcript[asked + 1 :])))
        return True

    script = {"turns": [turn[0] for turn in shape.turns], "on_pause": shape.answer}
    wb.evaluate([script], shape.build(), note)
    return [turns for _, turns in sorted(found)]


def asking(text):
    return {"messages": [("user", text)]}


@pytest.mark.parametrize("name", SHAPES)
def test_a_run_has_each_turns_own_reply_and_calls(name):
    shape = SHAPES[name]
    script = {"turns": [turn[0] for turn in shape.turns], "on_pause": shape.answer}
    final = ["refund"] if name == "direct" else []
    run = wb.evaluate([script], shape.build(), wb.checks.stops(final=final))
    said = zip(run.outputs["output"], map(orders, run.outputs["tool_calls"]), strict=True)
    assert [*said] == [turn[1:] for turn in shape.turns]
    assert run.scores["passed"].all()


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("source", ["ours", *EXPORTS])
def test_so_has_each_trace_and_their_conversation(source, name):
    shape, traces = SHAPES[name], traces_of(source, name)
    cases = wb.load_cases(traces)
    paused = [case.fields["damaged"] for case in cases if not case.output]
    assert paused == ["it paused before it replied"] * (shape.answer is not None)
    said = [(c.input, c.output.text, orders(c.output.tool_calls)) for c in cases if c.output]
    assert said == shape.turns
    (whole,) = wb.load_conversations(traces)
    live = live_turns(name)
    assert [brief(c.output.turns()) for c in cases if c.output] == live
    said = [turn for turn in brief(whole.output.messages) if turn[0] != "user"]
    assert said == [each for turn in live for each in turn]
    assert whole.output.text == "\n".join(t[1] for t in said if t[0] == "assistant" and t[1])
    assert orders(whole.output.tool_calls) == [order for turn in shape.turns for order in turn[2]]


@pytest.mark.parametrize("source", ["ours", *EXPORTS])
def test_a_retried_call_fails_only_if_every_try_did(source):
    cases = wb.load_cases(traces_of(source, "retried"))
    calls = [call for case in cases for call in case.output.tool_calls]
    assert [(c["output"], "failed" in c) for c in calls] == [("refunded", False), ("Busy", True)]


@pytest.mark.parametrize("source", ["ours", *EXPORTS])
def test_what_was_said_beside_a_call_is_checked(source):
    whole = wb.load_conversations(traces_of(source, "one by one"))
    run = wb.evaluate(whole, None, wb.checks.excludes("Now 8"))
    assert [*run.scores["reason"]] == ['Turn 1: found "Now 8"']


@pytest.mark.parametrize("source", ["ours", *EXPORTS])
def test_a_history_is_the_graphs_and_not_its_routers_prompt(source):
    first, second = wb.load_cases(traces_of(source, "routed"))
    assert brief(first.messages) == [("user", "Refund 7", [])]
    assert brief(second.messages[1:]) == [*live_turns("routed")[0], ("user", "Refund 8", [])]


def test_a_routers_call_is_no_call_behind_a_function_that_returns_text():
    collector, graph = RunCollectorCallbackHandler(), SHAPES["routed"].build()
    answer = RunnableLambda(lambda text: graph.invoke(asking(text))["messages"][-1].content)
    answer.invoke("Refund 7", THREAD | {"callbacks": [collector]})
    (case,) = wb.load_cases(wb.load_traces(collector.traced_runs))
    assert [call["name"] for call in case.output.tool_calls] == ["refund"]
    assert brief(case.messages) == [("user", "Refund 7", [])]


def test_an_exported_call_counts_if_a_tool_with_no_span_may_have_run():
    collector = RunCollectorCallbackHandler()
    answer = RunnableLambda(lambda text: Clerk().invoke(text) and "Refunded")
    answer.invoke("Refund 7", {"callbacks": [collector]})
    (case,) = wb.load_cases(wb.load_traces(collector.traced_runs))
    assert orders(case.output.tool_calls) == [7]


def test_a_call_that_was_denied_in_a_subgraph_failed():
    (whole,) = wb.load_conversations(traces_of("ours", "denied in a subgraph"))
    assert [call.get("failed") for call in whole.output.tool_calls] == [True]


def test_a_denied_call_is_a_span_with_an_error_even_if_another_of_its_tool_ran():
    graph = agent(lambda order: "refunded", ask_for_approval, model=OneByOne)
    case = {"input": "Refund 7 then 8", "on_pause": ["deny", "approve"]}
    spans = wb.evaluate([case], graph, fine).spans.query("kind == 'tool'")
    ended = spans[["output", "error"]].fillna("").to_numpy().tolist()
    assert ended == [["refunded", ""], ["", "No"]]


@pytest.mark.parametrize(
    ("on_pause", "said"),
    [({"refund": "deny"}, "Result: No"), ({"other": "deny"}, 'has no decision for "refund"')],
)
def test_a_decision_by_tool_finds_a_call_anywhere_in_the_interrupt(on_pause, said):
    graph = SHAPES["denied in a subgraph"].build()
    (row,) = wb.evaluate([{"input": "Refund 7", "on_pause": on_pause}], graph, fine).outputs.iloc
    assert said in (row["error"] if row.get("paused") else row["output"])


def test_a_case_with_no_on_pause_has_no_pauses():
    def unasked(step_pauses):
        return step_pauses == []

    def misspelt(step_pause):
        return True

    scores = wb.evaluate([{"turns": ["Hi", "Refund 7"]}], agent(), [unasked, misspelt]).scores
    assert [*scores.query("evaluator == 'unasked'")["passed"]] == [True, True]
    assert not scores["reason"].str.contains("wb.conversation").any()


def test_an_imported_error_is_apart_from_its_traceback():
    case = wb.load_cases(traces_of("langsmith", "retried"))[0]
    (error,) = [span["error"] for span in case.output.spans if span["error"]]
    assert error.startswith("ConnectionError('busy')\nTraceback")


def test_a_root_alone_is_not_scored_if_its_question_was_reworded():
    roots = [run for run in langsmith_runs() if run.extra["metadata"]["thread_id"] == "masked"]
    traces = wb.load_traces([run.model_copy(update={"child_runs": []}) for run in roots])
    assert traces["output"][0] == "Result: refunded"
    assert "can't be told from earlier" in traces["damaged"][1]


def test_a_traced_function_that_rewords_the_question_has_only_its_own_calls():
    graph = agent()

    @wb.trace
    def answer(question):
        return graph.invoke(asking(question.upper()), THREAD)

    answer("Refund 7"), answer("Refund 8")
    assert [orders(c.output.tool_calls) for c in wb.load_cases(wb.load_traces())] == [[7], [8]]


@pytest.mark.parametrize("way", ["state", "messages", "stream", "recorded"])
def test_a_leak_by_a_tool_that_returns_directly_is_caught(way):
    graph = SHAPES["direct"].build()

    def state(input):
        return graph.invoke(asking(input), THREAD)

    def stream(input):
        yield from graph.stream(asking(input), THREAD, stream_mode="messages")

    case = {"input": "Refund 7"}
    if way == "recorded":
        case["output"] = {"messages": [each.model_dump() for each in state("Refund 7")["messages"]]}
    ways = {"state": state, "messages": lambda input: state(input)["messages"], "stream": stream}
    run = wb.evaluate([case], ways.get(way), wb.checks.excludes("Card"))
    assert [*run.scores["reason"]] == ['found "Card"']


@pytest.mark.parametrize(
    ("names", "status", "passes"),
    [
        (["find", "find"], "success", False),
        (["find"], "error", False),
        (["end_call"], "success", 1),
    ],
)
def test_a_stopped_loop_a_failure_and_a_hang_up_are_no_reply(names, status, passes):
    said = []
    for at, name in enumerate(names):
        said.append(AIMessage("", tool_calls=[{"name": name, "args": {}, "id": str(at)}]))
        said.append(ToolMessage("result", tool_call_id=str(at), status=status))
    run = wb.evaluate([{"input": "Hi"}], one_node(lambda _: {"messages": said}), wb.checks.stops())
    assert (run.outputs["output"][0], run.scores["passed"][0]) == ("", passes)


def test_a_graph_that_ends_on_a_tools_result_stops_only_if_that_tool_is_final():
    run = wb.evaluate([{"input": "Refund 7"}], SHAPES["direct"].build(), wb.checks.stops())
    assert run.scores["reason"][0] == "it never replied after call 1, refund"


@pytest.mark.parametrize("source", ["ours", "langsmith"])
def test_so_does_its_trace(source):
    run = wb.evaluate(traces_of(source, "direct").head(1), None, wb.checks.stops())
    assert run.scores["reason"][0] == "it never replied after call 1, refund"


def test_an_exported_breakpoint_after_a_tool_is_one_turn_with_what_follows():
    collector, graph = RunCollectorCallbackHandler(), agent(interrupt_after=["tools"])
    config = THREAD | {"callbacks": [collector]}
    graph.invoke(asking("Refund 7"), config), graph.invoke(None, config)
    (whole,) = wb.load_conversations(wb.load_traces(collector.traced_runs))
    assert whole.output.text == "One moment.\nResult: refunded"
    assert orders(whole.output.tool_calls) == [7]


def sent_back(traces, to, folder):
    run = wb.evaluate(wb.load_conversations(traces), None, wb.checks.stops())
    return json.loads(run.export(folder / "scores.json", to=to).read_text())


@pytest.mark.parametrize("source", ["langfuse", "langfuse api"])
def test_a_conversations_score_goes_to_its_langfuse_session(source, tmp_path):
    scores = sent_back(exported(source), "langfuse", tmp_path)
    assert [score["session_id"] for score in scores] == [*SHAPES]
    assert not any("trace_id" in score for score in scores)


def test_a_conversations_score_goes_to_its_langsmith_thread(tmp_path):
    traces = traces_of("langsmith", "masked").assign(langsmith_project_id=export_shapes.PROJECT)
    (score,) = sent_back(traces, "langsmith", tmp_path)
    assert (score["thread_id"], score["session_id"]) == ("masked", export_shapes.PROJECT)
    assert score.keys().isdisjoint(["run_id", "trace_id"])


@pytest.mark.parametrize(
    ("to", "lacks"),
    [("langfuse", "session.id"), ("langsmith", "langsmith_project_id"), ("phoenix", "whole")],
)
def test_a_conversations_score_with_nowhere_to_go_is_refused(to, lacks, tmp_path):
    with pytest.raises(wb.InputError, match=f'"masked".*{lacks}'):
        sent_back(traces_of("langsmith", "masked"), to, tmp_path)


def test_a_trace_in_no_session_keeps_its_scores_as_a_conversation(tmp_path):
    traces = traces_of("openinference", "masked").drop(
        columns=["thread_id", "conversation_id", "session.id"], errors="ignore"
    )
    scores = sent_back(traces, "phoenix", tmp_path)
    assert [score["span_id"] for score in scores] == [*traces["span_id"]]


def handled(source):
    """Return the traces of the graphs that are behind handlers."""
    if source == "ours":
        serve(wb.trace)
        return wb.load_traces()
    if source == "langsmith":
        collector = RunCollectorCallbackHandler()

        def traced(handler):
            chain = RunnableLambda(lambda given: handler(**given), name=handler.__name__)
            config = {"callbacks": [collector]}
            return lambda *user, **given: user or chain.invoke(given, config)

        serve(traced)
        return wb.load_traces(collector.traced_runs)
    if source == "langfuse api":
        return wb.load_traces(export_shapes.observations("handlers/langfuse"))
    return wb.load_traces(export_shapes.recorded(f"handlers/{source}"))


def marked(calls):
    return [(call["args"]["order"], "failed" in call) for call in calls]


@pytest.mark.parametrize("source", ["ours", *EXPORTS])
def test_a_pause_and_its_resume_are_seen_behind_handlers(source):
    traces = handled(source)
    sessions = traces["thread_id" if source == "ours" else "conversation_id"]
    refunded, rejected = (7, False), (7, True)
    for name, pauses, reply, calls in [
        ("approved", 1, "Result: refunded", [refunded]),
        ("rejected", 1, "No", [rejected]),
        ("rejected in a sub-agent", 2, "Done", [rejected, (8, False)]),
        ("breakpoint", 1, "Result: refunded", [refunded]),
        ("approved at once", 0, "Result: refunded", [refunded]),
    ]:
        if (source, name) == ("openllmetry", "approved at once"):
            pauses = 1  # Its handler has no content, so each run of the graph is a request.
        own = traces[sessions == name]
        assert [*own["damaged"].notna()] == [True] * pauses + [False], name
        assert [*own["resumed"].notna()] == [False] + [True] * pauses, name
        last = wb.load_cases(own)[-1].output
        assert last.text.endswith(reply), name
        (whole,) = wb.load_conversations(own)
        assert [turn["role"] for turn in whole.output.messages].count("user") == 1, name
        assert marked(last.tool_calls) == marked(whole.output.tool_calls) == calls, name
    unanswered = wb.load_conversations(traces[sessions == "unanswered"])
    assert [*wb.evaluate(unanswered, None, fine).scores["status"]] == ["error"]


@pytest.mark.parametrize("source", ["ours", *EXPORTS[:-1]])
def test_a_handler_that_puts_the_pauses_question_to_the_user_has_replied(source):
    traces = handled(source).query("thread_id == 'put to the user'")
    assert [*traces["input"]] == ["Refund 7", "Yes"]
    assert [*traces["output"]] == [f"One thing. {QUESTION}", "Result: refunded"]
    (whole,) = wb.load_conversations(traces)
    ran = [call for call in whole.output.tool_calls if call.get("output")]
    assert marked(ran) == [(7, False)]


@pytest.mark.parametrize(
    ("raised", "is_reply"),
    [
        ("(Interrupt(value='May I?', id='1', response_schema=<class 'bool'>),)", True),
        ("(Interrupt(value={'ask': 'May I?', 'by': Clerk(name='x')}, id='1'),)", True),
        ("(Interrupt(value={'May I?': 'Shall we?'}, id='1'),)", False),
        ("(Interrupt(value='May I?', id=", False),
    ],
)
@pytest.mark.parametrize("spell", [list, json.dumps])
def test_a_pauses_question_is_read_from_its_exception(raised, is_reply, spell):
    said = {"exception.type": "langgraph.errors.GraphInterrupt", "exception.message": raised}
    span = {"context.trace_id": "t", "span_kind": "CHAIN", "start_time": "2027-01-01T10:00:00Z"}
    span |= {"end_time": "2027-01-01T10:00:01Z", "attributes.input.value": "Refund 7"}
    handler = span | {"name": "chat", "context.span_id": "1", "attributes.output.value": "May I?"}
    node = span | {"name": "ask", "context.span_id": "2", "parent_id": "1"}
    other = node | {"name": "log", "context.span_id": "3"}
    node["events"] = spell([{"name": "exception", "attributes": said}])
    sound = handler | {"context.trace_id": "u"}
    assert ("damaged" not in wb.load_traces([handler, node, other, sound])) == is_reply
