"""200 cases and two judges against a server that misbehaves, with default options."""

import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import dead_url, echo, questions, refusal
from langchain_openai import ChatOpenAI

import workbench as wb


def judges(model):
    return [wb.Judge("kind", "It is kind.", model=model), wb.Judge("brief", "Brief?", model=model)]


def trial(url, **options):
    model = wb.model("mock", base_url=url)
    return wb.evaluate(questions(200), wb.chat_agent(model, "Help."), judges(model), **options)


@pytest.mark.slow
def test_rate_limits_outages_and_malformed_replies_together(server):
    server.settings.fail_429, server.settings.fail_500, server.settings.malformed = 0.1, 0.05, 0.05
    assert (trial(server.url).scores["status"] == "ok").sum() == 400
    assert server.stats.malformed and server.stats.rejected["429"] and server.stats.rejected["500"]


@pytest.mark.slow
def test_it_settles_at_what_the_server_allows(server):
    server.settings.max_inflight, server.settings.latency_ms = 16, 200
    assert (trial(server.url).scores["status"] == "ok").sum() == 400
    assert server.stats.peak_inflight == 16
    assert server.stats.rejected["429"] < 70


@pytest.mark.slow
def test_a_killed_run_resumes_without_paying_twice(server):
    server.settings.latency_ms = 200
    code = f"from test_faults import trial; trial({server.url!r}, name='nightly')"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent) as process:
        while server.stats.requests < 300 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert not wb.load_run("nightly").finished
    assert (trial(server.url, name="nightly", resume=True).scores["status"] == "ok").sum() == 400
    assert server.stats.requests - 600 <= 32 + 16  # Those in flight, and 0.1 s worth.


def test_editing_one_judge_costs_that_judge_only(server, model):
    run = trial(server.url)
    kind, brief = judges(model)
    again = run.rescore([kind, brief.edit("It is one line.")])
    assert server.stats.requests == 600 + 200
    assert len(again.scores) == 400


def test_an_unreadable_judge_gives_errors_that_are_not_cached(server, model):
    server.settings.malformed = 1
    run = trial(server.url)
    assert set(run.scores["status"]) == {"error"}
    assert run.scores["passed"].isna().all()
    assert run.summary()["n"].sum() == 0
    server.settings.malformed = 0
    assert run.rescore(judges(model)).scores["passed"].all()


@pytest.mark.parametrize(
    ("status", "message", "code", "cure"),
    [
        (401, "Incorrect API key", "invalid_api_key", "Check the API key"),
        (404, "The model `x` does not exist", "model_not_found", "Check the model's name"),
        (400, "x is not a valid model ID", None, "Check the model's name"),
        (429, "You exceeded your quota", "insufficient_quota", "no credit"),
        (400, "Unsupported value: temperature", "unsupported_value", "remove that setting"),
    ],
)
@pytest.mark.parametrize("theirs", [False, True])
def test_a_hopeless_run_stops_at_once(server, model, theirs, status, message, code, cure):
    server.script = lambda body: refusal(status, message, code)
    if theirs:
        model = ChatOpenAI(model="mock", base_url=server.url, api_key="none", max_retries=0)
    with pytest.raises(wb.RunStopped, match=cure) as stop:
        wb.evaluate(questions(200), model)
    assert server.stats.requests <= 32
    assert stop.value.run.outputs.empty


def test_a_dead_server_stops_the_run(monkeypatch):
    monkeypatch.setattr("workbench.models.calls.DEAD_AFTER_S", 0.1)
    with pytest.raises(wb.RunStopped, match=r"Could not connect.*server is running"):
        trial(dead_url())


def test_an_agent_cannot_swallow_a_wrong_key(server, model):
    def polite(input):
        try:
            return model.invoke(input)
        except Exception:
            return "Sorry, try later."

    server.script = lambda body: refusal(401, "Incorrect API key")
    with pytest.raises(wb.RunStopped):
        wb.evaluate(questions(5), polite)


def test_an_outage_is_not_the_agents_failure(server, model, monkeypatch):
    monkeypatch.setattr("workbench.models.calls.FIRST_WAIT_S", 0.001)
    server.script = lambda body: refusal(503, "Down") if "0" in str(body["messages"]) else None
    theirs = ChatOpenAI(model="mock", base_url=server.url, api_key="none", max_retries=0)
    run = wb.evaluate(questions(2), {"ours": model, "theirs": theirs}, [lambda output: True])
    assert list(run.scores["status"]) == ["error", "error", "ok", "ok"]


@pytest.mark.slow
def test_an_agent_that_raises_or_hangs_fails_those_cases_only(model):
    async def agent(input):
        if input.endswith("7?"):
            raise KeyError("district")
        await asyncio.sleep(600 if input.endswith("9?") else 0)
        return echo(input)

    run = wb.evaluate(questions(200), agent, judges(model), timeout=2)
    assert run.summary().loc[0, ["n", "rate", "agent_errors"]].tolist() == [200, 0.8, 40]
    assert set(run.outputs["error"].dropna()) == {
        "KeyError: 'district'",
        "It timed out: no answer in 2 s.",
    }
