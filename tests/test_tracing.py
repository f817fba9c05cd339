import asyncio
import json
import logging
import re
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from helpers import stored_bytes, verdict
from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

import workbench as wb
from workbench.traces import writer


def only_trace():
    (trace,) = wb.load_traces().to_dict("records")
    return trace


def test_a_function_is_recorded_with_its_fields():
    @wb.trace(version="v3")
    def answer(question, district, api_key=None, client=None):
        return f"You asked: {question}"

    assert (
        answer("मेरा राशन?", "Gaya", api_key="abc12345", client=object()) == "You asked: मेरा राशन?"
    )
    trace = only_trace()
    assert [*trace] == ["id", "at", "input", "output", "latency_s", "district", "version"]
    assert (trace["input"], trace["output"]) == ("मेरा राशन?", "You asked: मेरा राशन?")
    assert (trace["district"], trace["version"]) == ("Gaya", "v3")


def test_a_conversation_is_recorded_as_it_was_at_the_call():
    @wb.trace
    def chat(messages):
        messages.append({"role": "assistant", "content": "Which district?"})
        return messages

    turns = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Hello"}]
    chat(turns)
    turns[1]["content"] = "changed later"
    (case,) = wb.load_cases(wb.load_traces())
    assert [turn["content"] for turn in case.messages] == ["Help.", "Hello"]
    assert case.output.text == "Which district?"


def test_nested_calls_are_steps_and_tool_calls():
    @wb.trace(tool=True)
    def look_up(card):
        return {"status": "active"}

    @wb.trace
    async def phrase(text):
        return text.upper()

    @wb.trace
    async def agent(input):
        return await phrase(look_up(input)["status"])

    async def both():
        return await asyncio.gather(agent("one"), agent("two"))

    assert asyncio.run(both()) == ["ACTIVE", "ACTIVE"]
    traces = wb.load_traces()
    assert [json.loads(calls) for calls in traces["output_tool_calls"]] == [
        [{"name": "look_up", "args": {"card": card}, "output": '{"status": "active"}'}]
        for card in ("one", "two")
    ]
    assert [step["name"] for step in json.loads(traces["steps"][0])] == ["look_up", "phrase"]


def test_an_error_reaches_the_caller_and_counts_as_a_failure():
    @wb.trace
    def agent(input):
        return 1 / len(input)

    agent("a")
    with pytest.raises(ZeroDivisionError):
        agent("")
    assert wb.load_traces()["error"][1] == "ZeroDivisionError: division by zero"
    run = wb.evaluate(wb.sample(wb.load_traces(), 1), None, {"any": lambda output: True})
    assert run.summary().loc[0, ["rate", "agent_errors"]].tolist() == [0.5, 1]


def test_streams_are_passed_through_and_joined():
    @wb.trace
    def words(input):
        extra = yield "Hel"
        yield extra
        return "done"

    @wb.trace
    async def async_words(input):
        yield "Na"
        yield "maste"

    async def read():
        return [word async for word in async_words("b")]

    stream = words("a")
    assert (next(stream), stream.send("lo")) == ("Hel", "lo")
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert asyncio.run(read()) == ["Na", "maste"]
    stream = words("c")
    next(stream)
    stream.close()
    assert wb.load_traces()["output"].tolist() == ["Hello", "Namaste", "Hel"]


def test_a_chain_is_traced_by_a_callback(server, model):
    server.script = lambda request: "Namaste"
    chain = ChatPromptTemplate([("user", "{input}")]) | model | StrOutputParser()
    config = {"callbacks": [wb.trace(version="v1")], "metadata": {"district": "Gaya"}}
    chain.invoke({"input": "Hello"}, config)
    assert "".join(wb.trace(chain).stream({"input": "Again"})) == "Namaste"
    first, second = wb.load_traces().to_dict("records")
    wanted = {"input": "Hello", "output": "Namaste", "district": "Gaya", "version": "v1"}
    assert first.items() >= wanted.items()
    assert first["output_tokens"] > 0
    assert [step["kind"] for step in json.loads(first["steps"])] == ["model"]
    assert (second["input"], second["output"]) == ("Again", "Namaste")


@pytest.mark.parametrize(
    "answer",
    [
        lambda model, question: model.invoke(question),
        lambda model, question: AIMessageChunk("On ") + AIMessageChunk("Monday."),
        lambda model, question: model.invoke(question).model_dump(),
        lambda model, question: [model.invoke(question)],
    ],
    ids=["message", "chunks", "dumped", "list"],
)
@pytest.mark.parametrize("client", ["ours", "ChatOpenAI"])
def test_a_models_message_is_recorded_as_its_text(server, model, answer, client):
    if client == "ChatOpenAI":
        model = ChatOpenAI(model="mock", base_url=server.url, api_key="none")
    server.script = lambda _: "On Monday."
    wb.trace(lambda question: answer(model, question))("When?")
    assert wb.load_traces().output.tolist() == ["On Monday."]


def test_a_graph_is_traced_with_its_tool_calls(server, model):
    def weather(city: str) -> str:
        """The weather in a city."""
        return "rain"

    call = {"id": "1", "function": {"name": "weather", "arguments": '{"city": "Gaya"}'}}
    server.script = lambda request: (
        "It rains." if len(request["messages"]) > 1 else {"content": "", "tool_calls": [call]}
    )
    agent = wb.trace(create_agent(model, [weather]))
    asyncio.run(agent.ainvoke({"messages": [("user", "Weather?")]}))
    trace = only_trace()
    assert (trace["input"], trace["output"]) == ("Weather?", "It rains.")
    assert json.loads(trace["output_tool_calls"]) == [
        {"name": "weather", "args": {"city": "Gaya"}, "id": "1", "output": "rain"}
    ]
    assert [step["kind"] for step in json.loads(trace["steps"])] == ["model", "tool", "model"]


def test_evaluating_a_traced_agent_records_no_traffic():
    run = wb.evaluate(
        [{"input": "Hi", "district": "Gaya"}], wb.trace(lambda input, district: district)
    )
    assert run.outputs["output"].tolist() == ["Gaya"]
    assert wb.load_traces().empty


def test_nothing_is_saved_unredacted(workspace, monkeypatch, caplog):
    monkeypatch.setenv("SOME_API_KEY", "key-0123456789abcdefgh")
    monkeypatch.setattr(writer, "WARN_EVERY_S", 0)

    def hide(trace):
        if "break" in trace["input"]:
            raise ValueError(trace["input"])
        if "private" not in trace["input"]:
            return json.loads(re.sub(r"9\d{9}\b", "9xxx", json.dumps(trace | {"latency_s": 0})))
        return None

    step = wb.trace(lambda input: input, redact=hide)
    agent = wb.trace(lambda input: step(input))
    for text in ("9876543210 key-0123456789abcdefgh", "private 9876543210", "break 9876543210"):
        assert agent(text) == text
    assert only_trace()["output"] == "9xxx [hidden]"
    assert not re.search(rb"9876543210|key-0123", stored_bytes(workspace))
    assert "ValueError" in caplog.text
    assert "9876543210" not in caplog.text


def test_odd_values_and_a_broken_workspace_never_reach_the_application(
    tmp_path, monkeypatch, caplog
):
    class Hostile(Exception):
        def __str__(self):
            raise RuntimeError

        def model_dump(self, **_):
            raise RuntimeError

    loop = []
    loop.append(loop)
    same = wb.trace(lambda input: input)
    odd = [Hostile(), loop, "\ud800", 10**30, {1: float("nan")}, b"bytes", None, [1, 2]]
    assert all(same(value) is value for value in odd)
    assert len(wb.load_traces()) == len(odd)

    def fail(input):
        raise Hostile

    with pytest.raises(Hostile):
        wb.trace(fail)("a")

    (tmp_path / "file").touch()
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "file" / "below"))
    monkeypatch.setattr(writer, "WARN_EVERY_S", 0)
    with caplog.at_level(logging.WARNING):
        assert wb.trace(lambda input: "fine")("a") == "fine"
        writer.flush()
    assert "can't be used" in caplog.text


def test_calls_go_on_while_the_workspace_is_locked(workspace):
    agent = wb.trace(lambda input: input)
    agent("first")
    writer.flush()
    db = sqlite3.connect(workspace / "workspace.sqlite", isolation_level=None)
    db.execute("BEGIN IMMEDIATE")
    saving = threading.Thread(target=writer.flush)
    agent("second")
    saving.start()
    with ThreadPoolExecutor(8) as pool:
        assert len([*pool.map(agent, map(str, range(2000)))]) == 2000
    assert saving.is_alive()
    db.close()
    assert wb.load_traces()["input"].nunique() == len(wb.load_traces()) == 2002


PROCESSES = """
import multiprocessing, sys
import workbench as wb

@wb.trace
def agent(input):
    return input

def work(name):
    for n in range(300):
        agent(f"{name} {n}")

if __name__ == "__main__":
    work("before")
    context = multiprocessing.get_context(sys.argv[1])
    workers = [context.Process(target=work, args=[n]) for n in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    work("after")
    assert not {"pandas", "langchain_core", "numpy"} & {*sys.modules}
"""


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_every_process_saves_each_of_its_traces_once(tmp_path, start):
    (tmp_path / "app.py").write_text(PROCESSES)
    subprocess.run([sys.executable, tmp_path / "app.py", start], check=True, timeout=120)
    assert wb.load_traces()["input"].nunique() == len(wb.load_traces()) == 1500


def test_deleting_removes_the_text_from_the_disk_and_keeps_verdicts_and_labels(
    workspace, server, model
):
    agent = wb.trace(lambda input, user: f"reply to {input}")
    for n in range(300):
        agent(f"{'zebra' if n % 3 == 0 else 'horse'} {n} " + "x" * n * 20, user=f"u{n % 3}")
    server.script = lambda request: verdict("fail", request["messages"][-1]["content"][:60])
    sample = wb.sample(wb.load_traces(), 1, 0.1)
    run = wb.evaluate(sample, None, [wb.Judge("kind", "It is kind.", model=model)])
    session = sample.task(run, ["asha"]).labelling("asha")
    while session.item:
        session.label(False)
    before = run.summary()
    assert b"zebra" in stored_bytes(workspace)

    assert wb.delete_traces(user="u0") == 100
    assert b"zebra" not in stored_bytes(workspace)
    assert b"horse" in stored_bytes(workspace)
    assert {*wb.load_traces()["user"]} == {"u1", "u2"}
    assert wb.load_run(run.id).summary().equals(before)
    assert (wb.labels()["kind"] == "human").sum() == 30

    assert wb.delete_traces(older_than="30 days") == 0
    assert wb.delete_traces(older_than=timedelta(0), user=["u1"]) == 100
    assert wb.delete_traces(older_than="2999-01-01") == 100
    assert b"horse" not in stored_bytes(workspace)


def test_deleting_removes_the_steps_that_an_agent_took_on_a_trace(workspace):
    wb.trace(lambda input, user: "Hello")("zebra", user="asha")
    cases = wb.sample(wb.load_traces(), 1, 1)
    wb.evaluate(cases, lambda input: wb.Output("Hi", steps={"query": input}), [])
    assert wb.delete_traces(user="asha") == 1
    assert b"zebra" not in stored_bytes(workspace)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({}, "Say which"),
        ({"usr": "a"}, 'Did you mean "user"'),
        ({"user": None}, "Expected the value"),
        ({"older_than": 30}, '"30 days"'),
    ],
)
def test_an_unclear_deletion_is_refused(conditions, message):
    wb.trace(lambda input, user: "")("Hi", "a")
    with pytest.raises(wb.InputError, match=message):
        wb.delete_traces(**conditions)
    assert len(wb.load_traces()) == 1


def test_an_exported_workspace_holds_no_traces(tmp_path):
    wb.trace(lambda input: "zebra")("Hi")
    assert len(wb.load_traces()) == 1
    assert b"zebra" not in wb.export_workspace(tmp_path / "work.wb").read_bytes()


@pytest.mark.parametrize("hidden", ["Call [phone]", None])
def test_a_hook_that_changes_the_input_changes_its_copy_in_the_history(workspace, hidden):
    chat = wb.trace(lambda question, history: "Noted.", redact=lambda t: t | {"input": hidden})
    chat("Call 9876543210", [{"role": "assistant", "content": "नमस्ते"}])
    assert [t["content"] for t in json.loads(only_trace()["history"])] == ["नमस्ते", hidden or ""]
    assert b"9876543210" not in stored_bytes(workspace)


def test_plain_defaults_are_fields_and_never_the_input():
    @wb.trace
    def answer(said, language="hi", prompt="Help.", api_key="abc", db="pg://a:b@c", sid="a1" * 16):
        return "Yes"

    answer("a"), answer("b", "bn"), answer("c", language=None)
    traces = wb.load_traces()
    assert [*traces] == ["id", "at", "input", "output", "latency_s", "language"]
    assert traces[["input", "language"]].values.tolist() == [["a", "hi"], ["b", "bn"], ["c", None]]
    assert wb.delete_traces(language="hi") == 1


def test_the_argument_after_audio_is_the_input_only_if_it_is_the_words():
    wb.trace(lambda audio, language: "Yes")(b"RIFF", "hi")
    wb.trace(lambda audio, language, transcript: "Yes")(b"RIFF", "hi", "राशन?")
    wb.trace(lambda client, asked, language: "Yes")(object(), "Card?", "hi")
    traces = wb.load_traces()
    assert traces["input"].tolist() == ["<bytes>", "राशन?", "Card?"]
    assert traces["language"].tolist() == ["hi"] * 3


def test_a_calls_id_is_not_taken_for_its_words():
    wb.trace(lambda call_id, utterance: "जी")("c-17", "मेरा राशन?")
    assert (only_trace()["input"], only_trace()["call_id"]) == ("मेरा राशन?", "c-17")
