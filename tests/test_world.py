"""A world that is set up for each case, read at its end, and torn down."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from aiohttp import web
from helpers import questions
from mock_openai import serving
from shop import fine, one_node, says

import workbench as wb

CASES = [{"input": f"Order {n}", "expected_state": {"refunds": [f"Order {n}"]}} for n in range(6)]


def fresh():
    return {"refunds": []}


def clerk(input, world):
    world["refunds"].append(input)
    return "Refunded."


def test_the_end_state_is_checked_and_kept_for_rescoring():
    agents = {"true": clerk, "liar": lambda input: "Refunded."}
    agents = {name: wb.in_world(each, fresh, isolated=True) for name, each in agents.items()}
    run = wb.evaluate(CASES, agents, wb.checks.end_state(), repeats=2)
    again = run.rescore({"one": lambda step_end_state: len(step_end_state["refunds"]) == 1})
    assert [*run.summary()["rate"]] == [*again.summary()["rate"]] == [1, 0]
    assert {*wb.evaluate(CASES, lambda input: "", wb.checks.end_state()).scores.status} == {"error"}


def test_a_shared_world_is_used_by_one_case_at_a_time():
    refunds = []

    async def agent(input):
        refunds.append(input)
        await asyncio.sleep(0.001)
        return "Refunded."

    def in_shop():
        return wb.in_world(agent, lambda: refunds.clear(), end_state=lambda: {"refunds": refunds})

    run = wb.evaluate(CASES, {"a": in_shop(), "b": in_shop()}, wb.checks.end_state(), repeats=2)
    assert run.gates(min_rate=1)


def test_a_graph_and_a_tool_get_the_world(server, model):
    @dataclass
    class Context:
        refunds: list

    def node(state, runtime):
        runtime.context.refunds.append(state["messages"][-1].content)
        return says("Done")

    def refund():
        """Refund."""
        return wb.current_world()["refunds"].append("Order 0")

    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    server.script = lambda body: "Done" if len(body["messages"]) > 1 else {"tool_calls": [call]}
    for agent in one_node(node, context=Context), wb.tool_agent(model, "", [refund]):
        run = wb.evaluate(CASES[:1], wb.in_world(agent, fresh), wb.checks.end_state())
        assert run.gates(min_rate=1)


@pytest.mark.parametrize("form", ["teardown", "yield", "async", "contextmanager"])
@pytest.mark.parametrize("fault", [None, "crash", "timeout", "stop"])
def test_each_world_is_torn_down(form, fault):
    opened, closed = [], []

    def setup(input):
        opened.append(input)
        return input

    def yields(input):
        yield setup(input)
        closed.append(input)

    async def awaits(input):
        yield setup(input)
        closed.append(input)

    async def agent(input):
        if fault == "crash":
            raise ValueError("no")
        if fault == "stop" and input == "Question 1?":
            raise wb.RunStopped("Out of credit.")
        await asyncio.sleep(60 if fault else 0)
        return "ok"

    setups = {"yield": yields, "async": awaits, "contextmanager": contextmanager(yields)}
    teardown = None if form in setups else lambda db: closed.append(db)
    world = wb.in_world(agent, setups.get(form, setup), teardown=teardown, isolated=True)
    try:
        wb.evaluate(questions(3), world, timeout=0.2 if fault == "timeout" else 120)
    except wb.RunStopped:
        assert fault == "stop"
    assert opened and sorted(closed) == sorted(opened)


@pytest.mark.slow
def test_a_case_that_timed_out_cant_write_to_the_next_world():
    refunds = []

    def agent(input):
        if len(seen) == 1:
            threading.Event().wait(1.5)
            refunds.append("late")
        return "ok"

    async def reset():
        seen.append([*refunds])
        refunds.clear()

    seen = []
    wb.evaluate(questions(2), wb.in_world(agent, reset), timeout=1)
    assert (seen, refunds) == ([[], ["late"]], [])


def test_a_broken_world_is_not_the_agents_fault_and_a_resume_tries_again(tmp_path):
    flag = str(tmp_path / "up")

    def setup():
        (tmp_path / "up").rmdir()
        return fresh()

    agent, options = wb.in_world(clerk, setup), {"name": "shop", "resume": True}
    run = wb.evaluate(CASES[:1], agent, wb.checks.end_state(), **options)
    assert [*run.scores["status"]] == ["error"] and flag in run.outputs["error"][0]
    (tmp_path / "up").mkdir()
    again = wb.evaluate(CASES[:1], agent, wb.checks.end_state(), **options)
    assert again.id == run.id and again.gates(min_rate=1)


def test_a_shared_world_that_cant_be_cleaned_stops_the_run():
    with pytest.raises(wb.RunStopped, match="teardown failed: ZeroDivisionError"):
        wb.evaluate(CASES, wb.in_world(clerk, fresh, teardown=lambda: 1 / 0))


@pytest.mark.slow
def test_a_request_that_was_sent_twice_is_begun_afresh():
    refunds, requests = [], []

    async def chat(request):
        requests.append(1)
        refunds.append("Order 0")
        return web.json_response({"response": "Done"}, status=502 if len(requests) == 1 else 200)

    app = web.Application()
    app.router.add_post("/", chat)
    with serving(app) as url:
        agent = wb.in_world(
            wb.http_agent(url), refunds.clear, end_state=lambda: {"refunds": refunds}
        )
        assert wb.evaluate(CASES[:1], agent, wb.checks.end_state()).gates(min_rate=1)


def test_a_conversation_has_one_world(model):
    def agent(messages, world):
        world.append(len(messages))
        return "ok"

    def kept(step_end_state):
        return wb.Score(True, reason=str(step_end_state))

    agent = wb.in_world(agent, lambda start: [start])
    run = wb.evaluate([{"turns": ["a", "b"], "start": 0}], agent, kept, repeats=2, concurrency=1)
    assert [*run.scores["reason"]] == ["[0, 1]"] * 2 + ["[0, 1, 3]"] * 2
    scenario = {"goal": "Chat", "opening": "Hi", "agent_fields": {"start": 9}}
    run = wb.simulate(agent, "Asha", [scenario], kept, user_model=model, max_turns=1)
    assert [*run.scores["reason"]] == ["[9, 1]"]


def test_a_setup_that_asks_for_what_no_case_has_is_refused():
    with pytest.raises(wb.InputError, match='setup of "clerk" asks for "orders"'):
        wb.evaluate(CASES, wb.in_world(clerk, lambda orders: orders), fine)
