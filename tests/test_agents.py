import json
from dataclasses import dataclass
from typing import TypedDict

import pytest
from helpers import echo, questions, short
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

import workbench as wb


def call(name, arguments, id="c1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


HISTORY = [
    {"role": "user", "content": "I am 31"},
    {"role": "assistant", "content": "", "tool_calls": [call("save_age", '{"age": 31}', "old")]},
    {"role": "tool", "tool_call_id": "old", "content": "saved"},
    {"role": "user", "content": "I live in Pune"},
]


def save_district(district: str) -> str:
    """Save the district."""
    return f"saved {district}"


def first_output(agent, case=None):
    return wb.evaluate([case or {"input": "Hi", "district": "Pune"}], agent).outputs.iloc[0]


def test_a_function_asks_by_name():
    async def both(district, input, tone="warm"):
        return f"{input} {district} {tone}"

    assert first_output(both).output == "Hi Pune warm"
    assert first_output(lambda question: question).output == "Hi"
    assert first_output(lambda messages: len(messages), {"history": HISTORY}).output == "4"


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (lambda messages, expected: expected, "never gets"),
        (lambda case: case, "never gets"),
        (lambda messages, distrct: "", 'no case has. Did you mean "district"'),
        (lambda input: "", "has earlier turns"),
        (lambda: "", "asks for nothing"),
        ("http://localhost/agent", "wb.http_agent"),
    ],
)
def test_an_agent_that_cannot_do_its_job_is_refused(agent, message):
    with pytest.raises(wb.InputError, match=message):
        wb.evaluate([{"history": HISTORY, "expected": "x", "district": "Pune"}], agent)


def test_an_agent_cannot_change_the_case():
    def meddler(messages):
        messages.append({"role": "user", "content": "more"})
        return str(len(messages))

    run = wb.evaluate(questions(1), meddler, repeats=3, concurrency=1)
    assert set(run.outputs["output"]) == {"2"}


@dataclass
class Form:
    age: int


@pytest.mark.parametrize(
    ("returned", "text", "tools"),
    [
        (AIMessage("Hello"), "Hello", []),
        ({"role": "assistant", "content": None, "tool_calls": [call("a", "{}")]}, "", ["a"]),
        (AIMessage("", invalid_tool_calls=[{"name": "a", "args": "{", "id": "1"}]), "", ["a"]),
        ([*HISTORY, {"role": "assistant", "content": "Thanks"}], "Thanks", []),
        ({"नाम": 1}, '{"नाम": 1}', []),
        (Form(31), '{"age": 31}', []),
        (wb.Output("Hi", [{"name": "a", "args": {}}]), "Hi", ["a"]),
    ],
)
def test_what_an_agent_may_return(returned, text, tools):
    row = first_output(lambda messages: returned, {"history": HISTORY})
    assert (row.output, [each["name"] for each in row.tool_calls]) == (text, tools)


@pytest.mark.parametrize("returned", [None, object(), HISTORY])
def test_nonsense_is_the_agents_error(returned):
    run = wb.evaluate([{"history": HISTORY}], lambda messages: returned, [short])
    assert run.scores["status"][0] == "agent_error"


@pytest.mark.parametrize("theirs", [False, True])
@pytest.mark.parametrize("parser", [False, True])
def test_a_chain_gets_its_variables_and_is_metered(server, model, theirs, parser):
    model = ChatOpenAI(model="mock", base_url=server.url, api_key="none") if theirs else model
    prompt = ChatPromptTemplate([("system", "In {district}."), ("placeholder", "{messages}")])
    server.script = lambda body: "Hello"
    row = first_output(prompt | model | StrOutputParser() if parser else prompt | model)
    assert [m["content"] for m in server.received[0][1]["messages"]] == ["In Pune.", "Hi"]
    assert (row.output, row.output_tokens) == ("Hello", 1)


def test_other_shapes_of_chain(server, model):
    server.script = lambda body: body["messages"][-1]["content"]
    prompt = ChatPromptTemplate([("user", "Q: {question}")])
    assert first_output(prompt | model).output == "Q: Hi"
    assert first_output({"question": RunnablePassthrough()} | prompt | model).output == "Q: Hi"
    assert first_output(RunnableLambda(lambda text: text * 2)).output == "HiHi"
    assert first_output(model).output == "Hi"
    assert first_output(model.bind_tools([save_district])).output == "Hi"


def test_models_called_inside_a_function_are_metered_once(server, model):
    server.script = lambda body: "12345678"
    theirs = ChatOpenAI(model="mock", base_url=server.url, api_key="none")
    row = first_output(lambda input: model.invoke(theirs.invoke(input).content))
    assert row.output_tokens == 4


def test_a_graph_shows_only_its_new_tool_calls(server, model):
    server.script = lambda body: (
        "Done"
        if body["messages"][-1]["role"] == "tool"
        else {"tool_calls": [call("save_district", '{"district": "Pune"}')]}
    )
    graph = create_agent(model, [save_district], checkpointer=InMemorySaver())
    run = wb.evaluate([{"history": HISTORY}], graph, repeats=2)
    assert list(run.outputs["output"]) == ["Done", "Done"]
    assert run.outputs["tool_calls"][1] == [
        {"name": "save_district", "args": {"district": "Pune"}, "id": "c1", "output": "saved Pune"}
    ]


def test_a_chat_agent_sends_its_prompt_and_tools_but_no_answer(server, model):
    case = {"history": HISTORY[:2] + HISTORY[3:], "criteria": "SECRET", "expected": "SECRET"}
    first_output(wb.chat_agent(model, "Fill the form.", [save_district]), case)
    body = server.received[0][1]
    assert [m["role"] for m in body["messages"]] == ["system", "user", "assistant", "tool", "user"]
    assert body["tools"][0]["function"]["name"] == "save_district"
    assert "SECRET" not in json.dumps(body)


def test_agents_side_by_side(server):
    paid = wb.chat_agent(wb.model("mock", base_url=server.url, price=(1, 1)))
    run = wb.evaluate(
        questions(10), {"long": lambda input: "x" * 99, "paid": paid, "echo": echo}, [short]
    )
    board = run.leaderboard().set_index("agent")
    assert board["rate"].to_dict() == {"paid": 1, "echo": 1, "long": 0}
    assert board.index[-1] == "long"
    assert (board["latency_p95"] >= board["latency_p50"]).all()
    assert board["cost"]["paid"] == pytest.approx(run.cost)
    assert set(run["echo"].outputs["agent"]) == {"echo"}
    again = run["echo"].rescore([short]).outputs
    assert list(again["output"]) == list(run["echo"].outputs["output"])


class Question(TypedDict):
    question: str
    district: str


class Retrieval(Question):
    context: str
    answer: str


def retrieval_graph(**schemas):
    def node(state):
        return {"context": "Paris is the capital", "answer": f"London, {state['question']}"}

    return StateGraph(Retrieval, **schemas).add_node(node).set_entry_point("node").compile()


def test_a_graph_with_no_messages_is_graded_on_its_reply_alone():
    def retrieved(step_context, expected):
        return expected in step_context

    cases = [{"input": "Capital?", "expected": "Paris"}]
    run = wb.evaluate(cases, retrieval_graph(), [wb.checks.contains(), retrieved])
    assert run.outputs["output"][0] == "London, Capital?"
    assert list(run.scores["passed"]) == [False, True]


def test_a_graph_is_never_handed_the_answer_unasked():
    cases = [{"input": "Capital?", "answer": "Paris", "district": "Pune"}]
    check = [lambda output, answer, district: answer in output]
    with pytest.raises(wb.InputError, match="may be the right answer"):
        wb.evaluate(cases, retrieval_graph(), check)
    assert not wb.evaluate(cases, retrieval_graph(input_schema=Question), check).scores["passed"][0]


def test_a_refined_graph_is_never_handed_the_answer_either():
    def right(output, gold):
        return gold in output

    def in_district(output, district):
        return district in output

    cases = [{"input": "Capital?", "gold": "Paris", "district": "Pune"}]
    with pytest.raises(wb.InputError, match='"district" in its state'):
        wb.evaluate(cases, wb.refine(retrieval_graph(), in_district), right)
    with pytest.raises(wb.InputError, match='"answer" in its state'):
        wb.evaluate([{"input": "Capital?", "answer": "Paris"}], wb.refine(retrieval_graph(), short))


def test_a_chain_that_passes_its_input_on_is_graded_on_what_it_added():
    chain = RunnablePassthrough.assign(answer=lambda x: x["input"].upper())
    assert first_output(chain).output == "HI"
    assert first_output(RunnableLambda(lambda x: x["input"] + x["district"])).output == "HiPune"


def test_a_function_may_reply_as_a_url_agent_does():
    reply = {"response": "Hi", "tool_calls": [{"tool": "a", "arguments": {}}]}
    assert first_output(lambda input: reply).tool_calls == [{"name": "a", "args": {}}]


def test_odd_values_leave_a_run_readable(tmp_path):
    run = wb.evaluate(
        questions(2), lambda input: {"age": float("nan")} if "0" in input else "x\ud83d"
    )
    assert len(run.leaderboard()) == 1
    assert len(wb.load_cases(run.export(tmp_path / "out.xlsx"))) == 2
