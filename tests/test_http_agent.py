import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest
from aiohttp import web
from helpers import dead_url, questions, short, stored_bytes
from mock_openai import serving

import workbench as wb
from workbench.cli import main


@pytest.fixture
def remote():
    """An agent at a URL. `reply` is a function of the request's body."""
    state = SimpleNamespace(reply=lambda body: {"response": "Namaste"}, received=[])

    async def handle(request):
        body = await request.json()
        state.received.append((request.headers, body))
        reply = state.reply(body)
        if reply == "hang":
            await asyncio.sleep(60)
        return reply if isinstance(reply, web.Response) else web.json_response(reply)

    app = web.Application()
    app.router.add_post("/chat", handle)
    with serving(app) as address:
        state.url = f"{address}/chat"
        yield state


def test_the_contract(remote, workspace):
    remote.reply = lambda body: {
        "response": None,
        "tool_calls": [{"tool": "save_age", "arguments": {"age": 31}, "output": "ok"}],
        "metrics": {"cost": 0.001, "latency_ms": 420, "prompt_tokens": 7, "completion_tokens": "x"},
    }
    agent = wb.http_agent(remote.url, {"Authorization": "Bearer agent-token-123456789"})
    row = wb.evaluate([{"input": "I am 31", "district": "Pune"}], agent).outputs.iloc[0]
    headers, body = remote.received[0]
    assert body == {"messages": [{"role": "user", "content": "I am 31"}]}
    assert headers["Authorization"] == "Bearer agent-token-123456789"
    assert row.tool_calls == [{"name": "save_age", "args": {"age": 31}, "output": "ok"}]
    assert (row.cost, row.latency_s, row.input_tokens) == (0.001, 0.42, 7)
    assert b"agent-token" not in stored_bytes(workspace)


def test_only_named_fields_are_sent(remote):
    agent = wb.http_agent(remote.url, kind="general", inputs={"a": 1, "b": 1}, fields=["inputs"])
    wb.evaluate([{"input": "Hi", "inputs": {"b": 2}, "district": "Pune"}], agent)
    assert remote.received[0][1] == {"input": "Hi", "a": 1, "b": 2}


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (web.Response(text="<html>"), "is not JSON: '<html>'"),
        (web.json_response({"response": "Hi"}, status=201), "answered 201, not 200"),
        (["Hi"], "The reply is a list"),
        ({"reply": "Hi"}, """neither "response" nor "tool_calls"; its keys are ['reply']"""),
        ({"response": 5}, '"response" is a number (5). Expected text or null'),
        ({"tool_calls": [{"name": "a", "arguments": {}}]}, 'tool_calls[0] has no "tool"'),
        ({"tool_calls": [{"tool": "a", "arguments": "{}"}]}, "tool_calls[0].arguments is text"),
    ],
)
def test_verify_says_what_is_wrong(remote, reply, message):
    remote.reply = lambda body: reply
    result = wb.http_agent(remote.url).verify()
    assert not result.ok
    assert message in result.error


def test_verify_from_the_shell(remote, capsys):
    assert main(["verify", remote.url, "-H", "X-Team: forms"]) == 0
    assert "Namaste" in capsys.readouterr().out
    assert remote.received[0][0]["X-Team"] == "forms"
    assert main(["verify", dead_url()]) == 2
    assert "Could not connect" in capsys.readouterr().out


@pytest.mark.slow
def test_its_own_failures_count_against_it(remote):
    replies = {
        "0": [web.Response(status=500, text="Traceback")],
        "1": ["hang"],
        "2": [web.Response(status=503), {"response": "Back"}],
    }
    remote.reply = lambda body: replies[body["messages"][0]["content"][-2]].pop(0)
    run = wb.evaluate(questions(3), wb.http_agent(remote.url), [short], timeout=2)
    assert list(run.scores["status"]) == ["agent_error", "agent_error", "ok"]
    assert "no reply in 2 s" in run.outputs["error"][1]


def test_a_wrong_path_stops_the_run(remote):
    with pytest.raises(wb.RunStopped, match="path that takes POST"):
        wb.evaluate(questions(3), wb.http_agent(remote.url + "x"))


def test_a_header_stays_one_header():
    with pytest.raises(wb.InputError, match="line break"):
        wb.http_agent("http://localhost/chat", {"X-Team": "a\r\nX-Other: b"})


def test_the_outage_that_stopped_a_run_is_tried_again(remote, monkeypatch):
    monkeypatch.setattr("workbench.models.calls.FIRST_WAIT_S", 0.001)
    cases, agent = questions(100), wb.http_agent(remote.url)
    remote.reply = lambda body: web.Response(status=503)
    with pytest.raises(wb.RunStopped, match="Every call is failing") as stopped:
        wb.evaluate(cases, agent, short, name="nightly")
    assert set(stopped.value.run.scores["status"]) == {"error"}
    with pytest.raises(wb.RunStopped):
        wb.evaluate(cases, agent, short, name="nightly", resume=True)
    remote.reply = lambda body: {"response": "Back"}
    run = wb.evaluate(cases, agent, short, name="nightly", resume=True)
    assert run.summary()[["n", "passed", "agent_errors"]].values.tolist() == [[100, 100, 0]]


@pytest.mark.parametrize("is_hard", [lambda n: n % 10 < 3, lambda n: n >= 70])
def test_cases_that_bring_an_agent_down_count_against_it(remote, monkeypatch, is_hard):
    monkeypatch.setattr("workbench.models.calls.FIRST_WAIT_S", 0.001)
    remote.reply = lambda body: (
        web.Response(status=502) if is_hard(int(body["input"])) else {"response": "Yes"}
    )
    cases = [{"input": str(n)} for n in range(100)]
    agent, run = wb.http_agent(remote.url, kind="general"), None
    for _ in range(4):
        with suppress(wb.RunStopped):
            run = run or wb.evaluate(cases, agent, short, name="nightly", resume=True)
    assert run.summary()[["n", "passed", "agent_errors"]].values.tolist() == [[100, 70, 30]]
