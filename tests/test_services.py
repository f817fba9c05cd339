"""`wb.http_agent` with a template, against a real FastAPI service."""

import asyncio
import json
import socket
import threading
import time
from collections import defaultdict
from types import SimpleNamespace

import pytest
from helpers import stored_bytes
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.cli import main

fastapi = pytest.importorskip("fastapi")
uvicorn = pytest.importorskip("uvicorn")

ASK = {"query": "{{input}}"}
BREAK, HANG = object(), object()


@pytest.fixture(scope="module")
def running():
    """`reply` is a function of the body. A list that it returns is streamed, piece by piece."""
    state, app = SimpleNamespace(), fastapi.FastAPI()

    async def pieces(listed):
        for piece in listed:
            if piece is BREAK:
                raise RuntimeError("The retriever is down.")
            if piece is HANG or isinstance(piece, float):
                await asyncio.sleep(60 if piece is HANG else piece)
            else:
                yield piece

    @app.post("/{path:path}")
    async def chat(request: fastapi.Request):
        state.received.append((request, body := await request.json()))
        if isinstance(reply := state.reply(body), list):
            return fastapi.responses.StreamingResponse(pieces(reply), media_type=state.kind)
        return reply

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="critical"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while not server.started:
        time.sleep(0.01)
    state.url = f"http://127.0.0.1:{listener.getsockname()[1]}/chat"
    yield state
    server.should_exit = server.force_exit = True
    thread.join()


@pytest.fixture
def service(running):
    running.received, running.kind = [], "text/event-stream"
    running.reply = lambda body: {"data": {"answer": "Namaste"}}
    return running


def sse(*events):
    """Each event is its data, or its name and its data."""
    written = []
    for event in events:
        if not isinstance(event, str | dict | tuple):
            written.append(event)
            continue
        name, data = event if isinstance(event, tuple) else ("", event)
        lines = (data if isinstance(data, str) else json.dumps(data)).split("\n")
        written.append(f"event: {name}\n" * bool(name) + "".join(f"data: {x}\n" for x in lines))
        written[-1] += "\n"
    return written


def row_for(service, answer, **options):
    service.reply = lambda body: answer
    agent = wb.http_agent(service.url, request=ASK, **options)
    return wb.evaluate([{"input": "Hi"}], agent).outputs.iloc[0]


def chunk(reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": reason}]}


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*'"\\/&#?%. \n{}कि', "{{age}}", "~~0~~", '", "a": "'])))
def test_a_users_text_stays_text_in_a_request(service, pieces):
    text = "x" + "".join(pieces)
    request = '{"query": "{{input}}", "note": "said {{ input }} at {{age}}", "age": "{{age}}"}'
    url = service.url + "/{{input}}/turns?q={{input}}&v=2"
    wb.http_agent(url.replace("{{input}}/", "{{age}}/"), request=request, reply="data.answer")(
        text, age=31
    )
    sent, body = service.received[-1]
    assert body == {"query": text, "note": f"said {text} at 31", "age": 31}
    assert ({**sent.query_params}, sent.scope["path"]) == ({"q": text, "v": "2"}, "/chat/31/turns")


def test_a_value_cannot_change_the_path_or_add_a_header(service):
    agent = wb.http_agent(
        service.url + "/{{user}}", {"X-Name": "{{name}}"}, request=ASK, reply="data.answer"
    )
    fields = [("a/b?c", "Asha"), ("..", "Asha"), ("u", "A\r\nX-Admin: 1")]
    cases = [{"input": "Hi", "user": user, "name": name} for user, name in fields]
    assert wb.evaluate(cases, agent).outputs.error.isna().tolist() == [True, False, False]
    [(sent, _)] = service.received
    assert (sent.scope["raw_path"], sent.headers["X-Name"]) == (b"/chat/a%2Fb%3Fc", "Asha")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"request": {"q": "{input}"}}, "double braces"),
        ({"request": '{"q": {{input}}}'}, "within quotes"),
        ({"request": {"q": "{{inptu}}"}}, "which no case has"),
        ({"request": ASK | {"a": "{{expected}}"}}, "never gets"),
        ({"request": ASK, "fields": ["age"]}, "whole body"),
        ({"reply": "items[*].text"}, "is not a path"),
        ({"reply": {"conversation_id": "id"}}, "Send it back"),
        ({"url": "http://{{host}}/chat"}, "choose the host"),
    ],
)
def test_a_wrong_template_is_refused_before_any_call(service, options, message):
    with pytest.raises(wb.InputError, match=message):
        agent = wb.http_agent(**{"url": service.url} | options)
        wb.evaluate([{"input": "Hi", "expected": "Hello"}], agent)
    assert not service.received


def test_the_version_follows_the_template_and_not_its_key(service, workspace):
    def version(key="Zx81kQp0Lm3Nv7Rt2Yw5", reply="data.answer", **more):
        service.reply = lambda body: {"data": {"answer": body["api_key"]}, "other": "Hi"}
        agent = wb.http_agent(service.url, request=ASK | {"api_key": key} | more, reply=reply)
        return [*wb.evaluate([{"input": "Hi"}], agent).stored.plan.agents.values()]

    assert version() == version(key="Ab9Cd4Zx81kQp0Lm3Nv7")
    assert version(mode="fast") != version() != version(reply="other")
    assert b"Zx81kQp0" not in stored_bytes(workspace)


def test_paths_give_the_parts_of_a_reply(service):
    answer = {
        "turns": [{"text": "Hi"}, {"text": "Refunded."}],
        "did": [{"name": "refund", "arguments": '{"order": 7}'}],
        "bill": {"usd": "0.002", "in": 9},
        "sources": ["policy.md"],
    }
    reply = {"text": "$.turns[-1].text", "tool_calls": "did", "cost": "bill.usd"}
    service.reply = lambda body: answer
    agent = wb.http_agent(
        service.url, request=ASK, reply=reply | {"input_tokens": "bill.in", "context": "sources"}
    )

    def cites(step_context):
        return step_context == ["policy.md"]

    run = wb.evaluate([{"input": "Hi"}], agent, [cites])
    row = run.outputs.iloc[0]
    assert (row.output, row.cost, row.input_tokens) == ("Refunded.", 0.002, 9)
    assert row.tool_calls == [{"name": "refund", "args": {"order": 7}}]
    assert run.scores.passed.tolist() == [True]


def test_a_path_to_the_text_hides_no_call_error_or_cut(service):
    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    choice = {"message": {"role": "assistant", "content": None, "tool_calls": [call]}}
    path = "choices[0].message.content"
    assert row_for(service, {"choices": [choice]}, reply=path).tool_calls[0]["name"] == "pay"
    choice = {"message": {"content": "Half"}, "finish_reason": "length"}
    assert "cut off" in row_for(service, {"choices": [choice]}, reply=path).error
    blocks = [{"type": "text", "text": "Ok"}, {"type": "tool_use", "name": "pay", "input": {}}]
    row = row_for(service, {"role": "assistant", "content": blocks}, reply="content.0.text")
    assert (row.output, row.tool_calls[0]["name"]) == ("Ok", "pay")
    for failed in {"error": {"message": "Down"}}, {"status": "failed"}, {"success": False}:
        assert "reported an error" in row_for(service, {"a": "Sorry"} | failed, reply="a").error
    for options in {"reply": "answer"}, {}:
        assert (
            "text at data.answer" in row_for(service, {"data": {"answer": "Hi"}}, **options).error
        )


@pytest.mark.parametrize("gives_ids", [False, True])
def test_a_conversation_keeps_one_session_and_no_two_share_it(service, gives_ids):
    heard = defaultdict(list)

    def reply(body):
        id = body.get("session") or f"theirs-{len(heard)}"
        heard[id].append(body["query"])
        return {"answer": " ".join(heard[id]), "id": id}

    service.reply = reply
    paths = {"text": "answer"} | ({"conversation_id": "id"} if gives_ids else {})
    agent = wb.http_agent(service.url, request=ASK | {"session": "{{session_id}}"}, reply=paths)
    turns = [("user", "one"), ("assistant", "ok"), ("user", "two")]
    history = [{"role": role, "content": text} for role, text in turns]
    run = wb.evaluate([{"history": history}, {"input": "alone"}], agent, repeats=2)
    assert run.outputs.error.isna().all(), run.outputs.error[0]
    assert run.outputs.output.tolist() == ["one two", "one two", "alone", "alone"]
    assert [id.startswith("theirs") for id in heard] == [gives_ids] * 4


WHOLE = {
    "text": (sse("नम", "स्ते\n", " 42", "{}", '"a"', "[DONE]"), {}, 'नमस्ते\n 42{}"a"'),
    "no last event": (sse({"token": "a"}, {"token": "b"}), {}, "ab"),
    "langserve": (
        sse(("metadata", {"id": 1}), ("data", '"a"'), ("data", '"b"'), ("end", "")),
        {},
        "ab",
    ),
    "a path": (sse({"d": {"t": "a"}}, "ping", {"d": {"t": "b"}}), {"reply": "d.t"}, "ab"),
    "said again": (sse(("t", "a"), ("t", "b"), ("answer", "ab"), ("done", "bye")), {}, "ab"),
    "growing": (sse({"text": "Good"}, {"text": "Good day"}, {"done": True}), {}, "Good day"),
    "asides": (
        sse(*({"type": t, "text": t[0]} for t in ["status", "reasoning", "answer", "answer"])),
        {},
        "aa",
    ),
    "named": (
        sse(("note", {"t": "x"}), ("say", {"t": "a"}), ("over", "")),
        {"reply": {"event": "say", "text": "t"}, "done": "over"},
        "a",
    ),
    "openai": (sse(chunk(role="assistant"), chunk(content="a"), chunk("stop")), {}, "a"),
    "like openai": (sse(chunk(content="a"), chunk(content="b"), "[DONE]"), {}, "ab"),
    "half an emoji": (sse({"delta": "\ud83d"}, {"delta": "\ude00"}), {}, "😀"),
    "split bytes": ([bytes([b]) for b in "\ufeff: hi\r\ndata: कि\r\n\r\n".encode()], {}, "कि"),
    "json lines": (['{"response": "a"}\n', '{"response": "b", "done": true}\n'], {}, "ab"),
}
BROKEN = {
    "raises": (sse("a", BREAK), {}, "broke off"),
    "raises after its last event": (sse("a", "[DONE]", 0.01, BREAK), {}, "broke off"),
    "error event": (sse("a", ("error", "Down"), "[DONE]"), {}, "error: Down"),
    "error type": (sse({"delta": "a"}, {"type": "RUN_ERROR", "message": "Down"}), {}, "Down"),
    "error key": (sse("a", "b", {"error": "Down"}, "[DONE]"), {}, "Down"),
    "error text": (sse({"t": "a"}, "[ERROR] Down"), {"reply": "t"}, "Down"),
    "error chunk": (sse(chunk(content="a"), {"error": {"message": "Down"}}, "[DONE]"), {}, "Down"),
    "no named end": (sse("a", "b"), {"done": "[DONE]"}, "broke off"),
    "no finish reason": (sse(chunk(content="a")), {}, "cut off"),
    "too long": (sse({"t": "a", "finish_reason": "length"}, "[DONE]"), {"reply": "t"}, "cut off"),
    "half an event": ([*sse("a"), "data: b"], {}, "middle of an event"),
    "half a line": (['{"text": "a"}\n', '{"text": "b'], {}, "not whole JSON"),
    "a bare line": (["data: a\nb\n\n"], {}, "no part of an event"),
    "empty": (sse("[DONE]"), {}, "no reply"),
    "ambiguous": (sse(("plan", "x"), ("say", "a")), {}, "several kinds of event: plan, say"),
    "unknown key": (sse({"piece": "a"}), {}, "text at piece"),
    "pause": (sse("a", ("interrupt", "Refund 7?"), "[DONE]"), {}, "paused"),
    "nameless tool": (sse("a", ("tool_call", "refunding")), {}, "names no tool"),
}


@pytest.mark.parametrize(("events", "options", "text"), WHOLE.values(), ids=WHOLE)
def test_a_stream_is_joined(service, events, options, text):
    service.kind = None  # As when a service forgets to name it.
    row = row_for(service, events, **options)
    assert row.output == text, row.error
    assert 0 < row.ttft_s <= row.latency_s


@pytest.mark.parametrize(("events", "options", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_stream_is_never_a_reply_and_is_not_sent_again(service, events, options, message):
    row = row_for(service, events, **options)
    assert message in row.error
    assert len(service.received) == 1


def test_a_stream_without_the_last_event_that_others_have_broke_off(service):
    service.reply = lambda body: sse("a", *["[DONE]"] * (body["query"] == "whole"))
    agent = wb.http_agent(service.url, request=ASK)
    assert agent("whole").text == "a"
    assert "lacks the last event" in wb.evaluate([{"input": "cut"}], agent).outputs.error[0]
    agent = wb.http_agent(service.url, request=ASK)
    agent("cut")
    with pytest.raises(wb.RunStopped, match="wrongly scored"):
        wb.evaluate([{"input": "whole"}], agent)


def test_a_streams_tool_calls_and_usage_are_kept(service):
    in_pieces = sse(
        {"type": "tool-input-start", "toolCallId": "c", "toolName": "pay"},
        {"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": '{"sum": 5}'},
        {"type": "tool-output-available", "toolCallId": "c", "output": "paid"},
        ("tool_start", {"tool": "mail", "input": {"to": "a"}}),
        ("tool_end", {"tool": "mail", "output": "sent"}),
        {"type": "text-delta", "delta": "Done"},
        {"type": "finish", "usage": {"prompt_tokens": 1000, "completion_tokens": 10}},
    )
    row = row_for(service, in_pieces, model="gpt-4o-mini")
    calls = [(call["name"], call["args"], call["output"]) for call in row.tool_calls]
    assert calls == [("pay", {"sum": 5}, "paid"), ("mail", {"to": "a"}, "sent")]
    assert (row.output, row.input_tokens, row.cost > 0) == ("Done", 1000, True)


@pytest.mark.slow
def test_the_first_token_is_the_first_text_and_an_open_stream_is_left(service):
    row = row_for(service, sse(("status", "Searching"), 0.2, "a", "[DONE]", HANG))
    assert row.output == "a" and row.ttft_s >= 0.19
    assert "did not end its stream" in row_for(service, sse("a", HANG), timeout=3).error


def test_other_events_are_kept_as_spans(service):
    service.reply = lambda body: sse(("sources", {"ids": [7]}), "a", ("status", "Saving"))
    run = wb.evaluate([{"input": "Hi"}], wb.http_agent(service.url, request=ASK))
    assert (run.outputs.output[0], run.spans.name.tolist()[1:]) == ("a", ["sources", "status"])


def test_plain_text_in_pieces(service):
    service.kind = "text/plain"
    assert row_for(service, ["Good ", "day"]).output == "Good day"


def test_verify_takes_a_template(service, capsys):
    command = ["verify", service.url, "--request", json.dumps(ASK), "--reply", "data.answer"]
    assert main(command) == 0
    assert "Namaste" in capsys.readouterr().out


@pytest.mark.slow
def test_a_frameworks_own_stream_is_read_with_no_paths(service):
    ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter

    def refund(order: int) -> str:
        if len(service.received) > 1:
            raise OSError("The ledger is down.")
        return "paid"

    def reply(body):
        support = ai.Agent(TestModel(custom_output_text="It is on its way."), tools=[refund])
        adapter = VercelAIAdapter(support, VercelAIAdapter.build_run_input(json.dumps(body)))
        return adapter.streaming_response(adapter.run_stream())

    service.reply = reply
    said = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "{{input}}"}]}
    request = {"trigger": "submit-message", "id": "{{conversation_id}}", "messages": [said]}
    agent = wb.http_agent(service.url, request=request)
    good, bad = (wb.evaluate([{"input": "Refund"}], agent).outputs.iloc[0] for _ in range(2))
    assert good.output == "It is on its way.", good.error
    [call] = good.tool_calls
    assert (call["name"], call["args"], call["output"]) == ("refund", {"order": 0}, "paid")
    assert "reported an error" in bad.error
