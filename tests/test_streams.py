"""Generator functions as agents."""

import itertools
import json
import threading
import time

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk, ToolMessage
from mock_openai import serving

import workbench as wb
from workbench.agents import streams
from workbench.agents.code import as_agent


def row_of(agent, **options):
    return wb.evaluate([{"input": "Hi"}], agent, **options).outputs.iloc[0]


def plain(pieces):
    def agent(input):
        for piece in pieces:
            if isinstance(piece, Exception):
                raise piece
            yield piece

    return agent


def asynchronous(pieces):
    async def agent(input):
        for piece in plain(pieces)(input):
            yield piece

    return agent


either = pytest.mark.parametrize("yielding", [plain, asynchronous])


def chunk(reason=None, **delta):
    choice = {"delta": delta, "finish_reason": reason}
    return {"object": "chat.completion.chunk", "choices": [choice]}


@settings(max_examples=30)
@given(st.lists(st.integers(1, 40), max_size=8), st.booleans())
def test_the_reply_is_the_same_however_it_is_split(cuts, as_bytes):
    text = 'नमस्ते, 42 {"done": true} end\n'
    whole = text.encode() if as_bytes else text
    pieces = [whole[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]
    assert as_agent(plain(pieces))("Hi").text == text


def test_time_to_first_token_is_a_figure_of_the_run():
    def agent(input):
        yield ""
        time.sleep(0.05)
        yield from ("Del", "hi")

    run = wb.evaluate([{"input": "Capital?"}], agent, [wb.checks.length(max=5)])
    assert (run.outputs.output[0], run.scores.passed[0]) == ("Delhi", True)
    assert 0.049 <= run.leaderboard().ttft_s_p50.iloc[0] <= run.outputs.latency_s[0]


@either
@pytest.mark.parametrize(
    ("pieces", "message"),
    [
        (["Del", OSError("gone")], "OSError: gone"),
        ([], "no reply"),
        (["Del", {"error": "Down"}], "Down"),
        (["Del", object()], "Expected pieces of text"),
        ([chunk(content="Del")], "cut off"),
        ([chunk(content="Del"), chunk("length")], "cut off"),
        ([AIMessageChunk("Del", response_metadata={"finish_reason": "length"})], "cut off"),
    ],
)
def test_an_unfinished_stream_is_the_agents_failure(yielding, pieces, message):
    run = wb.evaluate([{"input": "Hi"}], yielding(pieces), [wb.checks.length(max=99)])
    assert run.scores.status[0] == "agent_error" and message in run.outputs.error[0]


@either
def test_a_last_output_adds_to_the_text(yielding):
    last = wb.Output(tool_calls=[{"name": "pay", "args": {}}], cost=0.5)
    row = row_of(yielding(["Pa", "id", last]))
    assert (row.output, row.tool_calls[0]["name"], row.cost) == ("Paid", "pay", 0.5)


def test_the_chunks_of_several_model_calls_are_several_turns():
    call = {"name": "pay", "args": "{}", "id": "c", "index": 0}
    from_graph = [
        (AIMessageChunk("Wait.", id="1", tool_call_chunks=[call]), {"langgraph_node": "model"}),
        (ToolMessage("ok", tool_call_id="c"), {"langgraph_node": "tools"}),
        *((AIMessageChunk(text, id="2"), {}) for text in ("Pa", "id")),
    ]
    call = {"index": 0, "id": "c", "function": {"name": "pay", "arguments": "{}"}}
    from_sdk = [chunk(tool_calls=[call]), chunk("tool_calls"), chunk(content="Paid"), chunk("stop")]
    for pieces in from_graph, from_sdk:
        row = row_of(plain(pieces))
        assert (row.output, [each["name"] for each in row.tool_calls]) == ("Paid", ["pay"])


@pytest.mark.slow
def test_anthropics_events():
    types = pytest.importorskip("anthropic.types")
    from pydantic import TypeAdapter

    usage = {"input_tokens": 9, "output_tokens": 1}
    opening = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    use = {"type": "tool_use", "id": "c", "name": "pay", "input": {}}
    events = [{"type": "message_start", "message": opening | {"usage": usage}}]
    for index, (block, delta) in enumerate(
        [
            ({"type": "text", "text": ""}, {"type": "text_delta", "text": "Ok"}),
            (use, {"type": "input_json_delta", "partial_json": '{"sum": 5}'}),
        ]
    ):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    ending = {"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}
    events.append({"type": "message_delta"} | ending)
    events = [*map(TypeAdapter(types.RawMessageStreamEvent).validate_python, events)]
    row = row_of(plain(events))
    assert (row.output, row.tool_calls[0]["args"], row.output_tokens) == ("Ok", {"sum": 5}, 7)
    assert "cut off" in row_of(plain(events[:-1])).error


@either
def test_an_endless_stream_is_stopped(yielding, monkeypatch):
    monkeypatch.setattr(streams, "MAX_EVENTS", 100)
    assert "past 100 pieces" in row_of(yielding(itertools.repeat("a"))).error


@pytest.mark.slow
def test_a_stream_that_times_out_is_closed():
    closed = threading.Event()

    def agent(input):
        try:
            while not time.sleep(0.01):
                yield "a"
        finally:
            closed.set()

    assert "timed out" in row_of(agent, timeout=0.5).error
    assert closed.wait(60)


@pytest.mark.slow
def test_a_real_graphs_stream(server, model):
    from langchain.agents import create_agent

    def pay() -> str:
        """Pay."""
        return "ok"

    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    server.script = lambda body: "Paid" if len(body["messages"]) > 1 else {"tool_calls": [call]}
    graph = create_agent(model, [pay])
    row = row_of(lambda messages: graph.stream({"messages": messages}, stream_mode="messages"))
    assert (row.output, [each["output"] for each in row.tool_calls]) == ("Paid", ["ok"]), row.error


def test_a_simulated_conversation_has_a_time_to_first_token(model):
    def agent(messages):
        yield from ("Good ", "day")

    run = wb.simulate(agent, ["A patient"], ["Book a visit"], user_model=model, max_turns=2)
    assert run.outputs.ttft_s[0] <= run.outputs.latency_s[0]


@pytest.mark.slow
@pytest.mark.parametrize("last", ["", "data: [DONE]\n\n"])
def test_an_sdks_stream_that_broke_off_is_noticed_when_only_its_text_is_passed_on(last):
    import openai

    body = f"data: {json.dumps(chunk(content='Del'))}\n\n{last}"

    async def answer(request):
        return web.Response(text=body, content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/chat/completions", answer)
    with serving(app) as url, openai.OpenAI(base_url=url, api_key="none") as client:

        def agent(messages):
            for each in client.chat.completions.create(model="m", messages=messages, stream=True):
                yield each.choices[0].delta.content

        row = row_of(agent)
    assert row.output == "Del" if last else "broke off" in row.error
