"""Our own concurrency neither inflates an agent's latency nor times it out."""

import asyncio
import gc
import random
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web
from helpers import questions, short, verdict
from mock_openai import serving

import workbench as wb

WORK_S = 0.06


pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_pause_to_collect_garbage():
    gc.disable()
    yield
    gc.enable()


@contextmanager
def server_with(slots):
    """An agent and a model that work on so many requests at once, and queue the rest."""
    state, room = SimpleNamespace(requests=0, in_flight=[]), asyncio.Semaphore(slots)
    waiting = set()

    async def handle(request):
        body = await request.json()
        state.requests += 1
        waiting.add(id(request))
        state.in_flight.append(len(waiting))
        async with room:
            await asyncio.sleep(WORK_S)
        waiting.discard(id(request))
        text = verdict("pass") if "response_format" in body else str(body["messages"])
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return web.json_response({"response": "ok", "choices": [choice]})

    app = web.Application()
    app.router.add_post("/{path:.*}", handle)
    with serving(app) as state.url:
        yield state


def assert_undistorted(run):
    assert set(run.scores["status"]) == {"ok"}
    assert 0.9 * WORK_S < run.outputs["latency_s"].median() < 2.5 * WORK_S
    assert run.outputs["latency_s"].quantile(0.95) < 4 * WORK_S


@pytest.mark.parametrize(("slots", "cases"), [(1, 20), (1, 50), (4, 100)])
def test_a_url_that_queues(slots, cases):
    with server_with(slots) as server:
        agent, quick = wb.http_agent(server.url), wb.checks.latency(6 * WORK_S)
        run = wb.evaluate(questions(cases), agent, [quick], timeout=7 * WORK_S)
    assert_undistorted(run)
    assert run.finished and run.scores["passed"].all()
    assert server.requests == cases
    assert server.in_flight[-1] <= 2 * slots


def test_a_model_whose_judge_is_on_the_same_server():
    with server_with(1) as server:
        model = wb.model("m", base_url=server.url, timeout=10 * WORK_S)
        run = wb.evaluate(questions(36), wb.chat_agent(model), wb.Judge("j", "Fine?", model=model))
    assert_undistorted(run)
    assert server.requests == 72


def with_a_lock():
    lock = threading.Lock()

    def agent(input):
        with lock:
            time.sleep(WORK_S)
        return "ok"

    return agent


def blocking_the_loop():
    async def agent(input):
        await asyncio.sleep(0.001)
        time.sleep(WORK_S)
        return "ok"

    return agent


def sharing_a_processor():
    running = set()

    async def agent(input):
        running.add(input)
        done_s = 0.0
        while done_s < WORK_S:
            began = time.monotonic()
            await asyncio.sleep(0.005)
            done_s += (time.monotonic() - began) / len(running)
        running.discard(input)
        return "ok"

    return agent


@pytest.mark.parametrize("make", [with_a_lock, blocking_the_loop, sharing_a_processor])
def test_a_function_that_takes_one_at_a_time(make):
    assert_undistorted(wb.evaluate(questions(40), make(), [short], timeout=8 * WORK_S))


def test_two_agents_that_share_a_lock():
    agent = with_a_lock()
    run = wb.evaluate(questions(50), {"a": agent, "b": agent}, [short], timeout=10 * WORK_S)
    assert_undistorted(run)


def test_a_server_that_scales_gets_its_calls_together():
    with server_with(1000) as server:
        wb.evaluate(questions(100), wb.http_agent(server.url))
    assert max(server.in_flight) >= 24


def drawn(draw):
    chance = random.Random(0)
    return [0.02] + [draw(chance) for _ in range(29)]


@pytest.mark.parametrize(
    "seconds",
    [
        [0.02 * (n + 1) for n in range(20)],
        drawn(lambda chance: chance.choice([0.02, 0.4])),
        drawn(lambda chance: chance.uniform(0.02, 0.4)),
        [0.02] + [0.4] * 26 + [0.02, 0.4, 0.02],
    ],
    ids=["rising", "two kinds", "even", "quick at both ends"],
)
def test_cases_that_are_slow_themselves_are_never_made_quicker(seconds):
    async def agent(input):
        await asyncio.sleep(float(input))
        return "ok"

    cases = [{"id": str(n), "input": str(s)} for n, s in enumerate(seconds)]
    assert (wb.evaluate(cases, agent).outputs["latency_s"] >= [0.95 * s for s in seconds]).all()


def test_a_late_answer_is_a_timeout_where_there_was_no_queue():
    async def agent(input):
        await asyncio.sleep(0.1 if input == "Question 0?" else 0.6)
        return "ok"

    run = wb.evaluate(questions(12), agent, [short], timeout=0.4)
    assert list(run.scores["status"]) == ["ok"] + ["agent_error"] * 11
    assert set(run.outputs["error"].dropna()) == {"It timed out: no answer in 0.4 s."}
