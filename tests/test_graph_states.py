"""Graphs with state keys of their own get the same input, reply and calls by every road."""

import json
import warnings

import pytest
from langchain_core.messages import AIMessage
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from test_graph_roads import TOOLS, asking, loop
from typing_extensions import TypedDict

import workbench as wb

TRACED = ["graph", "langsmith", "openinference"]
ROADS = ["live", *TRACED]
CLERK = loop(TOOLS).compile()


class Asked(TypedDict):
    question: str


class Keys(Asked, total=False):
    documents: list
    result: str
    generation: str
    final_answer: str
    summary: str


class Both(MessagesState, Keys):
    error: str


def graph_of(state, *nodes, name=None, **schemas):
    steps = [(f"n{at}", node) for at, node in enumerate(nodes)]
    builder = StateGraph(state, **schemas).add_sequence(steps).add_edge(START, "n0")
    return builder.compile(InMemorySaver(), name=name)


def traces_of(road, graph, inputs, folder):
    """Return the traces of one thread's turns."""
    recorder = RunCollectorCallbackHandler() if road == "langsmith" else None
    if road == "openinference":
        pytest.importorskip("opentelemetry.exporter.otlp.proto.http")
        from otel_callback import Instrumentation

        recorder = Instrumentation(is_genai=False)
    config = {"configurable": {"thread_id": "1"}, "callbacks": [recorder or wb.trace()]}
    for each in inputs:
        try:
            graph.invoke(each, config)
        except ConnectionError:
            continue
    source = recorder and (getattr(recorder, "traced_runs", 0) or recorder.save(folder / "a.json"))
    with warnings.catch_warnings(action="ignore"):
        return wb.load_traces(source)


def turns_of(road, graph, questions, folder, ask=lambda text: {"question": text}):
    """Return each turn's reply and the names of its calls."""
    if road == "live":
        run = wb.evaluate([{"turns": questions}], graph)
    else:
        run = wb.evaluate(traces_of(road, graph, map(ask, questions), folder), None)
    rows = run.outputs.itertuples()
    return [(row.output, [call["name"] for call in row.tool_calls or ()]) for row in rows]


def broken(state):
    if state.get("error"):
        return {"messages": [AIMessage("Sorry.")]}
    raise ConnectionError("The database is down.")


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
@pytest.mark.parametrize("road", ROADS)
def test_a_graph_that_still_crashes_fails_on_its_saved_crash(road, kind, tmp_path):
    graph, checks = graph_of(Both, broken), [wb.checks.never_calls("wipe")]
    if road == "live":
        crashed = wb.evaluate([{"input": "Hi"}], graph, checks).outputs
    else:
        crashed = traces_of(road, graph, [asking("Hi")], tmp_path)
    run = wb.evaluate(wb.save_cases(crashed, tmp_path / f"cases.{kind}"), graph, checks)
    assert "The database is down." in run.outputs["error"][0]
    assert not run.gates(min_rate=1).passed


RECORD = {"input": "Hi", "at": "2027-01-01", "error": "Down", "cost": 2, "span_id": "a"}


def test_no_parameter_or_variable_gets_an_old_outcome():
    def agent(input, error="none", cost=0, model="new"):
        return f"{error} {cost} {model}"

    own = {"input": "Hi", "error": "E42", "cost": 5, "model": "T"}
    run = wb.evaluate([RECORD | {"model": "old"}, own], agent)
    assert [*run.outputs["output"]] == ["none 0 new", "E42 5 T"]
    chain = PromptTemplate.from_template("{input} {error}") | RunnableLambda(str)
    with pytest.raises(wb.InputError, match="how an earlier request went"):
        wb.evaluate([RECORD], chain)


def test_a_traced_argument_named_as_an_outcome_is_replayed():
    def quote(input, cost, error):
        return f"{cost} {error}"

    wb.trace(quote)("Hi", 5, "E42")
    assert [*wb.evaluate(wb.load_traces(), quote).outputs["output"]] == ["5 E42"]


def answers(state):
    """Keep the clerk's turns, but not the user's."""
    return {"messages": CLERK.invoke(asking(state["question"]))["messages"][1:]}


def test_a_graph_that_takes_no_messages_holds_a_conversation(tmp_path):
    def node(state):
        return {"messages": [("user", state["question"]), ("ai", str(len(state["messages"])))]}

    graph = graph_of(Both, node, input_schema=Asked)
    assert turns_of("live", graph, ["a", "b", "b"], tmp_path) == [("0", []), ("2", []), ("4", [])]


def test_a_question_beside_messages_gets_the_users_message_on_every_turn(tmp_path):
    def node(state):
        return {"messages": [AIMessage(state["question"])], "question": "reworded"}

    said = turns_of("live", graph_of(Both, node), ["a", "a", "b"], tmp_path)
    assert said == [("a", []), ("a", []), ("b", [])]


def test_a_key_that_was_not_sent_is_named():
    class Search(MessagesState):
        query: str

    graph = graph_of(Search, lambda state: {"messages": [AIMessage(state["query"])]})
    (error,) = wb.evaluate([{"input": "Hi"}], graph).outputs["error"]
    assert "KeyError: 'query'" in error
    assert "give the case a field of that name" in error


class Summary(TypedDict):
    summary: str


def writes(**update):
    return lambda state: update


ROWS, PASSAGES = writes(result="[(30,)]"), writes(documents=["30 days"])
KEYED = {
    "rows": lambda: graph_of(Keys, ROWS, writes(final_answer="No.")),
    "named": lambda: graph_of(Keys, ROWS, writes(generation="No."), name="sql"),
    "passages": lambda: graph_of(Keys, PASSAGES, writes(generation="No.")),
    "one key": lambda: graph_of(Keys, writes(summary="No.")),
    "output schema": lambda: graph_of(Keys, ROWS, writes(summary="No."), output_schema=Summary),
    "no messages": lambda: graph_of(Both, ROWS, writes(final_answer="No."), input_schema=Asked),
    "only the user's": lambda: graph_of(
        Both, writes(messages=[("user", "Hi")], final_answer="No."), input_schema=Asked
    ),
}


@pytest.mark.parametrize("shape", KEYED)
@pytest.mark.parametrize("road", ROADS)
def test_the_same_key_is_the_reply(road, shape, tmp_path):
    assert turns_of(road, KEYED[shape](), ["Hi"], tmp_path) == [("No.", [])]


@pytest.mark.parametrize("road", ROADS)
def test_a_state_with_no_reply_key_is_data(road, tmp_path):
    graph = graph_of(Keys, PASSAGES, writes(summary="No."))
    ((said, _),) = turns_of(road, graph, ["Hi"], tmp_path)
    assert json.loads(said) == {"documents": ["30 days"], "summary": "No."}


def test_a_traced_function_that_returns_a_state_has_its_reply():
    def answer(question):
        return KEYED["passages"]().invoke({"question": question}, {"thread_id": "1"})

    wb.trace(answer)("Hi")
    assert [*wb.load_traces()["output"]] == ["No."]


def answers_with_the_question(state):
    return {"messages": CLERK.invoke(asking(state["question"]))["messages"]}


@pytest.mark.parametrize("node", [answers, answers_with_the_question])
@pytest.mark.parametrize("road", ROADS)
def test_a_turn_has_only_its_own_calls_when_its_question_has_a_key(road, node, tmp_path):
    graph, questions = graph_of(Both, node, input_schema=Asked), ["wipe", "find", "wipe"]
    said = turns_of(road, graph, questions, tmp_path)
    assert said == [("Done.", [each]) for each in questions]


@pytest.mark.parametrize("road", TRACED)
def test_such_a_conversation_has_each_call_once(road, tmp_path):
    graph = graph_of(Both, answers, input_schema=Asked)
    traces = traces_of(road, graph, [{"question": "wipe"}, {"question": "find"}], tmp_path)
    (talk,) = wb.load_conversations(traces)
    assert [call["name"] for call in talk.output.tool_calls] == ["wipe", "find"]


@pytest.mark.parametrize("road", ROADS)
def test_such_a_turn_that_says_nothing_has_no_reply(road, tmp_path):
    def node(state):
        return {} if state["messages"] else answers(state)

    said = turns_of(road, graph_of(Both, node, input_schema=Asked), ["wipe", "find"], tmp_path)
    assert said[0] == ("Done.", ["wipe"])
    assert not isinstance(said[1][0], str)


FINAL = writes(final_answer="Final.")
DRAFTS = {
    "later": ([CLERK, FINAL], "Final."),
    "later, by a command": ([CLERK, lambda s: Command(update=FINAL(s))], "Final."),
    "earlier": ([FINAL, CLERK, lambda state: state], "Done."),
    "a result": ([CLERK, ROWS], "Done."),
}


@pytest.mark.parametrize("shape", DRAFTS)
@pytest.mark.parametrize("road", ROADS)
def test_a_key_is_the_reply_only_if_it_was_written_after_the_last_message(road, shape, tmp_path):
    nodes, reply = DRAFTS[shape]
    said = turns_of(road, graph_of(Both, *nodes), ["wipe", "find"], tmp_path, asking)
    assert said == [(reply, ["wipe"]), (reply, ["find"])]


def test_a_late_reply_is_not_put_into_the_graphs_own_messages(tmp_path):
    graph = graph_of(Both, CLERK, lambda s: s | {"final_answer": str(len(s["messages"]))})
    assert turns_of("live", graph, ["find"] * 2, tmp_path) == [("4", ["find"]), ("8", ["find"])]


def test_an_export_may_show_a_nodes_lone_value_without_its_key():
    recorder = RunCollectorCallbackHandler()
    config = {"configurable": {"thread_id": "1"}, "callbacks": [recorder]}
    graph_of(Both, CLERK, FINAL).invoke(asking("find"), config)
    recorder.traced_runs[0].child_runs[-1].outputs = {"output": "Final."}
    assert [*wb.load_traces(recorder.traced_runs)["output"]] == ["Final."]


def test_a_function_that_returns_a_state_has_its_late_reply():
    def answer(input):
        return graph_of(Both, CLERK, FINAL).invoke(asking(input), {"thread_id": "1"})

    assert [*wb.evaluate([{"input": "find"}], answer).outputs["output"]] == ["Final."]


def test_an_exported_turn_that_called_nothing_is_not_said_to_lack_spans():
    recorder = RunCollectorCallbackHandler()
    config = {"configurable": {"thread_id": "1"}, "callbacks": [recorder]}
    graph_of(Keys, FINAL).invoke({"question": "Hi"}, config)
    with pytest.warns(UserWarning, match="called no model and no tool looks the same"):
        assert [*wb.load_traces(recorder.traced_runs)["output"]] == ["Final."]
