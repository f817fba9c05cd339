"""Waiting as long as a provider asks, and stopping when waiting can't help. A minute is short."""

import time
from collections import defaultdict

import pytest
from helpers import questions, refusal, short

import workbench as wb

MINUTE_S = 1.5


def judged(server, n, judge="mock", **options):
    agent = wb.chat_agent(wb.model("mock", base_url=server.url))
    kind = wb.Judge("kind", "It is kind.", model=wb.model(judge, base_url=server.url))
    return wb.evaluate(questions(n), agent, [kind], cache=False, **options)


def limit(server, per_minute, says_wait=True, weight=lambda body: 1):
    """Each model gets so much a minute. Returns the minute of each call that was served."""
    used, served, began = defaultdict(int), [], []

    def script(body):
        began.append(time.monotonic())
        minute, into = divmod(began[-1] - began[0], MINUTE_S)
        if used[body["model"], minute] + weight(body) > per_minute:
            wait = {"Retry-After": str(MINUTE_S - into)} if says_wait else None
            return refusal(429, "Slow down", headers=wait)
        used[body["model"], minute] += weight(body)
        served.append(minute)
        return body["messages"][0]["content"] if len(body) == 2 else None

    server.script = script
    return served


@pytest.mark.parametrize("says_wait", [True, False])
@pytest.mark.slow
def test_no_verdict_is_lost_and_no_minute_is_wasted(server, says_wait):
    served = limit(server, 10, says_wait)
    run = judged(server, 19)
    assert list(run.scores["status"]) == ["ok"] * 19
    assert max(served) == 3
    assert run.outputs["latency_s"].max() < MINUTE_S / 2


@pytest.mark.slow
def test_each_model_has_its_own_limit(server):
    served = limit(server, 10)
    assert judged(server, 28, judge="other").scores["passed"].sum() == 28
    assert max(served) == 2


@pytest.mark.slow
def test_a_limit_on_tokens(server):
    served = limit(server, 100, weight=lambda body: 15 if "response_format" in body else 5)
    assert judged(server, 12).scores["passed"].sum() == 12
    assert max(served) == 2


@pytest.mark.slow
def test_nothing_is_sent_during_a_wait_and_the_bar_says_why(server, capsys):
    server.settings.per_minute, server.settings.minute_s = 1, 2.5
    agent = wb.chat_agent(wb.model("mock", base_url=server.url))
    wb.evaluate(questions(2), agent, concurrency=1)
    assert server.stats.requests == 3
    said = capsys.readouterr().err
    assert "waiting" in said and "requests a minute on mock at" in said


@pytest.mark.slow
def test_waiting_times_no_function_out(server, model):
    limit(server, 4)
    run = wb.evaluate(questions(8), lambda input: model.invoke(input).content, short, timeout=1)
    assert set(run.scores["status"]) == {"ok"}


@pytest.mark.slow
def test_a_limit_that_never_lifts_stops_the_run(server, monkeypatch):
    monkeypatch.setattr("workbench.models.pacing.MINUTE_S", 0.4)
    server.script = lambda body: refusal(429, "Slow down")
    with pytest.raises(wb.RunStopped, match="refused every call") as stop:
        judged(server, 40)
    assert stop.value.run.outputs.empty


def test_a_spent_daily_quota_stops_the_run_resumably(server):
    server.settings.per_day = 15
    with pytest.raises(wb.RunStopped, match="daily quota") as stop:
        judged(server, 20, name="n")
    assert "agent_error" not in set(stop.value.run.scores["status"])
    server.settings.per_day = None
    assert judged(server, 20, name="n", resume=True).scores["passed"].sum() == 20


@pytest.mark.parametrize("n", [3, 100])
def test_the_same_refusal_of_the_first_calls_stops_the_run(server, n):
    server.script = lambda body: refusal(400, f"Request {server.stats.requests} is not allowed")
    for _ in range(2):
        with pytest.raises(wb.RunStopped, match=r"refused alike.*is not allowed") as stop:
            judged(server, n, name="n", resume=True)
        assert set(stop.value.run.scores["status"]) == {"error"}
    server.script = None
    assert judged(server, n, name="n", resume=True).scores["passed"].sum() == n


def test_a_judge_that_is_always_refused_stops_the_run(server):
    server.script = lambda body: refusal(400, "No") if body["model"] == "other" else None
    with pytest.raises(wb.RunStopped, match="refused alike"):
        judged(server, 100, judge="other")


def test_a_refusal_of_some_cases_counts_against_the_agent(server):
    too_long = [f"Question {n}?" for n in range(6)]
    server.script = lambda body: (
        refusal(400, "Too long") if body["messages"][0]["content"] in too_long else None
    )
    assert list(judged(server, 10).scores["status"]) == ["agent_error"] * 6 + ["ok"] * 4
