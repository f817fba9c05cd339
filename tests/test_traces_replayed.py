"""A real graph's traces hold what it was sent and what it did, by every road."""

import json
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from shop import Clerk
from test_graph_roads import asking, recorded

import workbench as wb
from workbench.messages.tool_calls import has_failed

ROADS = ["graph", "function", "langsmith", "openinference", "genai"]


def as_result(reply):
    reply.usage_metadata = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
    return ChatResult(generations=[ChatGeneration(message=reply)])


class Reciting(Clerk):
    """It says what its instructions are."""

    def _generate(self, messages, stop=None, run_manager=None, **_):
        reply = AIMessage(" ".join(each.content for each in messages if each.type == "system"))
        return as_result(reply)


def prompted(system):
    return create_agent(Reciting(), [], system_prompt=system, checkpointer=InMemorySaver())


def replies_on(cases):
    return wb.evaluate(cases, prompted("New.")).outputs["output"].tolist()


@pytest.mark.parametrize("road", ROADS)
def test_a_corrected_agent_is_not_sent_the_old_prompt(road, tmp_path):
    traces = recorded(road, prompted("Old."), [("Hi", "a"), ("Well?", "a")], tmp_path)
    assert traces["output"].tolist() == ["Old."] * 2
    assert all("Old." in json.dumps(json.loads(each)[-1]["input"]) for each in traces["spans"])
    if road in ("openinference", "genai"):
        assert traces["recorded_instructions"].tolist() == ["Old."] * 2
    wb.save_cases(traces, tmp_path / "cases.jsonl")
    assert replies_on(tmp_path / "cases.jsonl") == ["New."] * 2
    (whole,) = wb.load_conversations(traces)
    assert [turn["role"] for turn in whole.output.messages] == ["user", "assistant"] * 2


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_system_message_that_the_caller_passed_stays(is_exported):
    graph, runs = prompted("Old."), RunCollectorCallbackHandler(_schema_format="original+chat")
    config = {"configurable": {"thread_id": "a"}, "callbacks": [runs]}
    given = {"messages": [("system", "Mine."), ("user", "Hi")]}
    (graph if is_exported else wb.trace(graph)).invoke(given, config)
    assert replies_on(wb.load_traces(runs.traced_runs if is_exported else None)) == ["New. Mine."]


def test_a_prompt_that_a_traced_function_gives_its_graph_is_not_replayed():
    graph = create_agent(Reciting(), [])

    @wb.trace
    def answer(input):
        return graph.invoke({"messages": [("system", "Old."), ("user", input)]})["messages"][
            -1
        ].text

    assert answer("Hi") == "Old."
    assert replies_on(wb.load_traces()) == ["New."]


def test_the_prompt_of_a_bare_model_call_is_the_applications_own():
    runs = RunCollectorCallbackHandler(_schema_format="original+chat")  # As LangSmith records.
    Reciting().invoke([("system", "Old."), ("user", "Hi")], {"callbacks": [runs]})
    traces = wb.load_traces([runs.traced_runs[0].model_copy(update={"run_type": "llm"})])
    assert traces[["input", "recorded_instructions"]].values.tolist() == [["Hi", "Old."]]
    assert replies_on(traces) == ["New."]


class Numbering(Clerk):
    """It makes the calls that the user names, such as "refund:7", each with the id call_0."""

    def _generate(self, messages, stop=None, run_manager=None, **_):
        asked = max(at for at, each in enumerate(messages) if each.type == "human")
        step = [*messages[asked].content.split(), ""][len(messages[asked:]) // 2]
        if step == "crash":
            raise RuntimeError("model 500")
        name, _, order = step.partition(":")
        call = {"name": name, "args": {"order": int(order)} if order else {}, "id": "call_0"}
        reply = AIMessage("" if step else "Done.", tool_calls=[call] if step else [])
        return as_result(reply)


@tool
def find(order: int):
    """Find an order."""
    return f"found {order}"


@tool
def refund(order: int):
    """Refund an order. A large one needs approval."""
    if order > 100 and interrupt({"tool": "refund"}) == "deny":
        return "refused"
    return f"refunded {order}"


def numbering():
    model = Numbering()
    builder = StateGraph(MessagesState).add_edge(START, "agent").add_edge("tools", "agent")
    builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([find, refund], handle_tool_errors="Rejected."))
    return builder.add_conditional_edges("agent", tools_condition).compile(InMemorySaver())


def results(calls):
    return [("failed" if has_failed(each) else each.get("output")) for each in calls]


RESULTS = {
    "find:1 refund:1": ["found 1", "refunded 1"],
    "refund refund:2": ["failed", "refunded 2"],
    "refund:3 refund": ["refunded 3", "failed"],
    "unknown find:4 find:4": ["failed", "found 4", "found 4"],
    "refund:5 find:5 refund:500 find:6": ["refunded 5", "found 5", "refunded 500", "found 6"],
}


@pytest.mark.parametrize("road", ROADS)
def test_calls_that_share_an_id_each_have_their_own_result(road, tmp_path):
    traces = recorded(road, numbering(), [(each, "a") for each in RESULTS], tmp_path)
    listed = traces["output_tool_calls"].dropna().map(json.loads)
    assert [*map(results, listed)] == [*RESULTS.values()]
    (whole,) = wb.load_conversations(traces)
    assert results(whole.output.tool_calls) == [each for turn in RESULTS.values() for each in turn]


def test_a_refusal_marks_only_the_call_that_waited():
    graph, config = wb.trace(numbering()), {"configurable": {"thread_id": "a"}}
    graph.invoke(asking("refund:1 refund:500 find:2"), config)
    graph.invoke(Command(resume="deny"), config)
    (whole,) = wb.load_conversations(wb.load_traces())
    assert results(whole.output.tool_calls) == ["refunded 1", "failed", "found 2"]


def crashed(road, tmp_path, said=("find:1", "refund:5 crash"), graph=None):
    """Return the traces of one session, whose user goes on after any crash."""
    graph, recorder = graph or numbering(), RunCollectorCallbackHandler()
    if road in ("genai", "openinference"):
        pytest.importorskip("opentelemetry.exporter.otlp.proto.http")
        from otel_callback import Instrumentation

        recorder = Instrumentation(is_genai=road == "genai")
    graph = wb.trace(graph) if road == "graph" else graph
    config = {"configurable": {"thread_id": "a"}, "callbacks": [recorder]}
    for question in said:
        with suppress(RuntimeError):
            graph.invoke(asking(question), config)
    if road == "graph":
        return wb.load_traces()
    return wb.load_traces(getattr(recorder, "traced_runs", 0) or recorder.save(tmp_path / "a.json"))


@pytest.mark.parametrize("road", ["graph", "langsmith", "openinference", "genai"])
def test_a_request_that_crashed_lists_its_calls_and_stays_an_error(road, tmp_path):
    traces = crashed(road, tmp_path)
    assert results(json.loads(traces["output_tool_calls"][1])) == ["refunded 5"]
    assert traces["error"][1].removeprefix("RuntimeError: ") == "model 500"
    if road != "langsmith":  # Its server adds the counts.
        assert traces["input_tokens"].tolist() == [20, 10]
    sources = [traces, wb.sample(traces, 1)]
    for name in "a.jsonl", "a.csv":
        wb.save_cases(traces, tmp_path / name)
        sources.append(tmp_path / name)
        assert (
            wb.load_cases(tmp_path / name)[1].fields.keys()
            == wb.load_cases(traces)[1].fields.keys()
        )
    for cases in sources:
        run = wb.evaluate(cases, None, [wb.checks.excludes("SECRET")])
        assert run.scores["status"].tolist() == ["ok", "agent_error"]
        assert [*map(results, run.outputs["tool_calls"])] == [["found 1"], ["refunded 5"]]
    run = wb.evaluate(wb.load_conversations(traces), None, [wb.checks.excludes("SECRET")])
    assert run.scores["status"].tolist() == ["agent_error"]
    assert results(run.outputs["tool_calls"][0]) == ["found 1", "refunded 5"]


@pytest.mark.parametrize("road", ["graph", "langsmith", "openinference", "genai"])
def test_each_turn_that_crashed_in_a_session_is_a_turn_and_a_case(road, tmp_path):
    said = ["crash", "crash", "find:1", "refund:5 crash", "find:2"]
    talks = wb.load_conversations(crashed(road, tmp_path, said))
    checks = [wb.checks.stops()]
    for cases in talks, wb.save_cases(talks, tmp_path / "talks.csv"):
        run = wb.evaluate(cases, None, checks)
        turns = wb.turns(run)
        assert turns["input"].tolist() == said
        assert turns["error"].notna().tolist() == [True, True, False, True, False]
        made = [[], [], ["found 1"], ["refunded 5"], ["found 2"]]
        assert [*map(results, turns["tool_calls"])] == made
    cases = wb.turn_cases(run)
    assert [case.id[:9] for case in cases] == ["a, turn 1", "a, turn 2", "a, turn 4"]
    assert all("notes" not in message for case in cases for message in case.messages)
    assert {*wb.evaluate(cases, numbering(), checks).scores["status"]} == {"agent_error"}


def test_a_live_row_that_crashed_lists_its_calls_and_stays_an_error():
    run = wb.evaluate([{"input": "refund:5 crash"}], numbering(), [wb.checks.excludes("SECRET")])
    assert run.scores["status"].tolist() == ["agent_error"]
    assert results(run.outputs["tool_calls"][0]) == ["refunded 5"]


def guarded():
    """Its guard removes every reply but the first."""

    def guard(state):
        return {"messages": [RemoveMessage(each.id) for each in state["messages"][3:]]}

    builder = StateGraph(MessagesState).add_edge(START, "agent").add_edge("agent", "guard")
    builder.add_node("agent", lambda state: {"messages": [Numbering().invoke(state["messages"])]})
    return builder.add_node(guard).compile(InMemorySaver())


@pytest.mark.parametrize("road", ["graph", "langsmith", "openinference"])
def test_a_turn_whose_reply_was_removed_is_the_agents_error(road, tmp_path):
    traces = recorded(road, guarded(), [(" ", "a"), ("find:1", "a")], tmp_path)
    run = wb.evaluate(traces, None, [wb.checks.excludes("SECRET")])
    assert run.scores["status"].tolist() == ["ok", "agent_error"]
    assert "adds no assistant message" in traces["error"][1]
    wb.save_cases(traces[1:], tmp_path / "cases.jsonl")
    (case,) = wb.load_cases(tmp_path / "cases.jsonl")
    assert [turn["content"] for turn in case.messages] == [" ", "Done.", "find:1"]


@pytest.mark.parametrize("harm", ["root", "model", "line", "breakpoint"])
def test_a_damaged_trace_keeps_its_question(harm, tmp_path):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    turns.append({"role": "user", "content": "Well?"})
    cut = {"output": '{"messages": [{"role": "assistant", "content": "It'}
    run = {"trace_id": "a", "start_time": "2027-01-01T00:00:00", "end_time": "2027-01-01T00:00:01"}
    run |= {"inputs": {"messages": turns}, "outputs": {"output": "Done."}}
    root = run | {"id": "a", "name": "app", "run_type": "chain"}
    model = run | {"id": "b", "name": "model", "run_type": "llm", "parent_run_id": "a"}
    waiting = {"outputs": {"messages": turns}, "extra": {"metadata": {"thread_id": "a"}}}
    lines = {
        "root": [root | {"outputs": cut}, model],
        "model": [root, model | {"outputs": cut}],
        "line": [root, model],
        "breakpoint": [root | waiting],
    }[harm]
    sound = root | {"id": "c", "trace_id": "c"}
    text = "\n".join(map(json.dumps, [sound, *lines]))
    (tmp_path / "runs.jsonl").write_text(text[:-20] if harm == "line" else text)
    with pytest.warns(match="damaged"):
        traces = wb.load_traces(tmp_path / "runs.jsonl")
    assert [case.messages for case in wb.load_cases(traces)] == [turns, turns]
    run = wb.evaluate(traces, None, [wb.checks.excludes("SECRET")])
    assert run.scores.set_index("case_id")["status"].to_dict() == {"a": "error", "c": "ok"}


def test_a_run_on_an_even_sample_says_what_it_stands_for():
    log = [{"id": n, "at": "2027-01-01", "input": "Hi", "output": "Yes."} for n in range(100)]
    note = "weighted back to all that these cases were drawn from (about 100)"
    for share in 0.2, 1:
        run = wb.evaluate(wb.sample(log, share), None, [wb.checks.excludes("SECRET")])
        assert (note in repr(run)) == (share < 1)


@pytest.mark.parametrize(
    "error",
    [
        "ValueError('no 7')Traceback (most recent call last):\n\n  File 'a.py'\n\nValueError: no 7",
        "Traceback (most recent call last):\n  File 'a.py'\n    f()\nValueError: no 7\nIn a task",
        "ValueError: no 7",
    ],
)
def test_an_exported_error_is_the_exceptions_own_line(error):
    run = {"id": "a", "name": "app", "run_type": "chain", "start_time": "2027-01-01T00:00:00"}
    traces = wb.load_traces([run | {"inputs": {"input": "Hi"}, "error": error}])
    assert traces["error"].tolist() == ["ValueError: no 7"]
    assert ("a.py" in traces["spans"][0]) == ("a.py" in error)


def remembering():
    """It replies with every question that its own state has seen."""

    class State(MessagesState):
        seen: str

    def reply(state):
        seen = state.get("seen", "") + state["messages"][-1].content
        return {"seen": seen, "messages": [AIMessage(seen)]}

    return StateGraph(State).add_node(reply).add_edge(START, "reply").compile(InMemorySaver())


@pytest.mark.parametrize("road", ["graph", "langsmith", "openinference"])
def test_a_case_from_a_trace_rebuilds_the_state_of_its_graph(road, tmp_path):
    traces = crashed(road, tmp_path, ["A", "B"], remembering())
    talks = wb.evaluate(wb.load_conversations(traces), None, wb.checks.excludes("AB"))
    for made in traces[1:], wb.turn_cases(talks):
        for cases in made, *(wb.save_cases(made, tmp_path / n) for n in ("a.csv", "a.jsonl")):
            assert wb.evaluate(cases, remembering()).outputs["output"].tolist() == ["AB"]
        asked = []
        wb.evaluate(made, lambda messages: asked.append(len(messages)) or "Hi")  # noqa: B023
        assert asked == [3]


def test_a_history_that_a_user_wrote_is_said_again_only_if_the_case_asks(tmp_path):
    case = {"history": [("user", "A"), ("assistant", "A")], "input": "B"}
    fields = [{}, {"replay_history": True}, {"replay_history": "auto"}]
    fields += [{"latency_s": 1}, {"latency_s": 1, "replay_history": False}]
    made = [case | each | {"id": str(n)} for n, each in enumerate(fields)]
    for cases in made, wb.save_cases(made, tmp_path / "a.csv"):
        replies = wb.evaluate(cases, remembering()).outputs["output"].tolist()
        assert replies == ["B", "AB", "AB", "AB", "B"]
