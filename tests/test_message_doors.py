"""A reply is read alike, whether returned, sent by a URL agent, recorded, logged or traced."""

import json

import pandas as pd
import pytest
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, LLMResult

import workbench as wb
from workbench.agents.base import AgentFailed
from workbench.agents.http_reply import read_reply
from workbench.messages import Unfinished

CALL = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": '{"sum": 5}'}}
MESSAGE = {"role": "assistant", "content": None, "tool_calls": [CALL]}
BLOCK = {"type": "tool_use", "id": "c", "name": "pay", "input": {"sum": 5}}


def candidate(part, reason=None):
    return {"content": {"role": "model", "parts": [part]}, "finishReason": reason}


def gemini_stream(reason):
    pieces = [({"text": "Take "}, None), ({"text": "two"}, reason)]
    return [{"candidates": [candidate(*piece)]} for piece in pieces]


def ollama_stream(reason):
    return [
        {"message": {"role": "assistant", "content": "Take "}, "done": False},
        {"message": {"role": "assistant", "content": "two"}, "done": True, "done_reason": reason},
    ]


def generated(reason):
    about = {"model": "m", "thinking": "Hmm", "done": True, "done_reason": reason}
    return {"response": "Take two"} | about


@pytest.fixture(params=["returned", "recorded", "csv", "logged", "traced"])
def evaluated(request, tmp_path):
    def evaluate(reply):
        cases, agent = [{"at": "2026-03-17", "input": "Hi", "output": reply}], None
        if request.param == "returned":
            cases, agent = [{"input": "Hi"}], lambda input: reply
        elif request.param == "csv":
            cases = tmp_path / "cases.csv"
            pd.DataFrame([{"input": "Hi", "output": json.dumps(reply)}]).to_csv(cases)
        elif request.param == "logged":
            cases = wb.sample(wb.load_traces(cases), judges=1.0)
        elif request.param == "traced":
            wb.trace(lambda input: reply)("Hi")
            cases = wb.sample(wb.load_traces(), judges=1.0)
        return wb.evaluate(cases, agent, [wb.checks.never_calls("pay")])

    return evaluate


@pytest.mark.parametrize(
    "reply",
    [
        candidate({"functionCall": {"name": "pay", "args": {"sum": 5}}}, "STOP"),
        {"content": None, "tool_calls": [CALL]},
        {"content": [BLOCK], "stop_reason": "tool_use"},
        {"answer": "Paid.", "tool_calls": [{"name": "pay", "args": {"sum": 5}}]},
        {"message": MESSAGE},
        {"messages": [{"role": "user", "content": "Hi"}, MESSAGE]},
        {"agent": {"messages": [MESSAGE]}},
    ],
)
def test_a_forbidden_call_is_seen(evaluated, reply):
    scores = evaluated(reply).scores
    assert (scores.status[0], scores.passed[0]) == ("ok", False)


@pytest.mark.parametrize(
    "reply",
    [
        gemini_stream("STOP"),
        ollama_stream("stop"),
        [AIMessageChunk(text).model_dump() for text in ("Take ", "two")],
        generated("stop"),
    ],
)
def test_the_whole_answer_is_graded(evaluated, reply):
    assert evaluated(reply).outputs.output[0] == "Take two"


@pytest.mark.parametrize(
    "reply",
    [gemini_stream(None), candidate({"text": "Take"}, "MAX_TOKENS"), ollama_stream("length")],
)
def test_a_reply_that_was_cut_off_is_not_graded(evaluated, reply):
    assert "cut off" in evaluated(reply).outputs.error[0]


@pytest.mark.parametrize(
    "data",
    [
        [{"message": "Buy milk", "done": False}],
        [{"candidates": [{"name": "Asha"}]}, {"candidates": 2}],
        {"content": "An essay", "reasoning": "It was asked for"},
        {"tool_calls": 3, "notes": {"tool_calls": [{"count": 1}]}},
    ],
)
def test_data_that_is_like_a_reply_stays_data(evaluated, data):
    assert json.loads(evaluated(data).outputs.output[0]) == data


def test_a_past_call_within_data_is_not_a_new_one():
    result = {"role": "tool", "tool_call_id": "c", "content": "Done"}
    case = {"history": [MESSAGE, result, {"role": "user", "content": "Thanks"}]}
    run = wb.evaluate([case], lambda messages: {"seen": messages}, [wb.checks.never_calls("pay")])
    assert run.scores.passed[0]


def test_what_langchains_generate_gives():
    message = AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "c"}])
    result = LLMResult(generations=[[ChatGeneration(message=message)]])
    run = wb.evaluate([{"input": "Hi"}], lambda input: result, [wb.checks.never_calls("pay")])
    assert (run.scores.status[0], run.scores.passed[0]) == ("ok", False)


def test_a_streams_events_are_never_data():
    events = [{"type": "message_start", "message": {}}, {"type": "message_stop"}]
    run = wb.evaluate([{"input": "Hi"}], lambda input: events)
    assert '"message_start"' in run.outputs.error[0]


def test_a_url_agent_may_send_langchains_message():
    assert read_reply(AIMessage("Take two").model_dump_json().encode()).text == "Take two"
    with pytest.raises(Unfinished):
        read_reply(json.dumps(generated("length")).encode())
    with pytest.raises(AgentFailed, match='has no "tool"'):
        read_reply(b'{"tool_calls": [{"name": "pay"}]}')


def test_cut_off_text_is_found_within_data(model, server):
    said = 'Take "two" tablets a day,\nand then'
    server.script = lambda body: {"content": said, "finish_reason": "length"}
    run = wb.evaluate([{"input": "Hi"}], lambda input: {"advice": model.invoke(input).content})
    assert "cut off" in run.outputs.error[0]
