"""A call counts as often as its tool really did the work, however a graph holds its messages."""

import time
from collections import Counter

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool
from langgraph.types import interrupt
from planned import Planned, loop, nested

import workbench as wb

each_shape = pytest.mark.parametrize("shape", ["flat", "shared", "private"])


def refunding():
    paid = []

    @tool
    def refund(order: int):
        """Refund, once approved."""
        time.sleep(0.05 * order)  # So that the first has ended when the second pauses.
        interrupt(f"Refund {order}?")
        paid.append(order)
        return "refunded"

    return loop([refund]).compile(), paid


@each_shape
@pytest.mark.parametrize("plan", ["refund 1", "refund 1; refund 2", "refund 1 + refund 2"])
def test_a_call_counts_each_time_that_it_ran_to_its_end(plan, shape):
    graph, paid = refunding()
    case = {"input": plan, "on_pause": "approve"}
    run = wb.evaluate([case], nested(graph, shape), wb.checks.no_loop(1))
    assert Counter(call["args"]["order"] for call in run.outputs["tool_calls"][0]) == Counter(paid)
    assert run.scores["passed"][0] == (len(paid) == len({*paid})) == ("+" not in plan)


@each_shape
@pytest.mark.parametrize(("failures", "asked"), [(2, 1), (9, 1), (9, 2), (4, 2)])
def test_retries_are_one_call_and_a_models_repeats_are_several(failures, asked, shape):
    tries = []

    @tool
    def lookup(order: int):
        """Look up."""
        tries.append(order)
        if len(tries) <= failures:
            raise ConnectionError("down")
        return "shipped"

    retry = ToolRetryMiddleware(max_retries=2, initial_delay=0)
    graph = nested(create_agent(Planned(), [lookup], middleware=[retry]), shape)
    calls = wb.evaluate([{"input": "; ".join(["lookup 1"] * asked)}], graph).outputs["tool_calls"][
        0
    ]
    assert [call.get("failed", False) for call in calls] == [
        failures >= 3 * (n + 1) for n in range(asked)
    ]


@each_shape
def test_a_replay_is_a_repeat_in_its_turn_of_a_conversation(shape, server, model):
    server.script = lambda body: '{"message": "refund 1 + refund 2", "status": "continue"}'
    graph, paid = refunding()
    scenario = {"goal": "Refunds", "on_pause": "approve"}
    run = wb.simulate(nested(graph, shape), "Asha", [scenario], user_model=model, max_turns=1)
    run = run.rescore([wb.checks.no_loop(1)])
    assert sorted(paid) == [1, 1, 2], run.outputs["error"][0]
    assert run.scores["reason"][0].startswith("Turn 1: it called refund")
