"""Tools that run on threads which may not know their request."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from langchain_core.tools import tool

import workbench as wb

NEVER = wb.checks.never_calls("refund")


@pytest.fixture(params=["langchain", "traced"])
def refund(request):
    def refund(order: str):
        """Refund an order."""
        return "refunded"

    return tool(refund).invoke if request.param == "langchain" else wb.trace(refund, tool=True)


@pytest.mark.parametrize("way", ["pool", "pool with the context", "executor"])
def test_a_tool_on_another_thread_fails_its_own_case_or_is_an_error_for_all_at_once(refund, way):
    together, arrivals = threading.Barrier(2, timeout=30), itertools.count()

    def work(input):
        if (number := next(arrivals)) == 0:  # A run's first call is made alone.
            return "alone"
        together.wait()
        said = refund("7") if number == 1 else "beside"
        together.wait()
        return said

    async def awaited(input):
        return await asyncio.get_running_loop().run_in_executor(None, work, input)

    with ThreadPoolExecutor(2) as pool:
        agent = {
            "pool": lambda input: pool.submit(work, input).result(),
            "pool with the context": lambda input: pool.submit(
                copy_context().run, work, input
            ).result(),
            "executor": awaited,
        }[way]
        run = wb.evaluate([{"input": each} for each in "abc"], agent, NEVER, concurrency=2)
    rows = run.scores.merge(run.outputs[["case_id", "output"]], on="case_id").set_index("output")
    rows = rows.loc[["alone", "refunded", "beside"]]
    if way == "pool":
        assert [*rows["status"]] == ["ok", "error", "error"]
    else:
        assert [*rows["passed"]] == [True, False, True]


@pytest.mark.parametrize("how", ["evaluated", "traced"])
def test_a_tool_on_a_thread_of_its_own_is_never_passed_over(refund, how):
    def agent(input):
        if input == "bad":
            (thread := threading.Thread(target=refund, args=["7"])).start()
            thread.join()
        return "Done."

    checks, inputs = [NEVER, wb.checks.never_calls("delete", name="other")], ["bad", "good"]
    if how == "traced":
        [*map(wb.trace(agent), inputs)]
        run = wb.evaluate(wb.load_traces(), None, checks)
    else:
        run = wb.evaluate([{"input": each} for each in inputs], agent, checks, concurrency=1)
    for scores in (run.scores, run.rescore(checks).scores):
        assert [*scores["status"]] == ["error", "ok", "ok", "ok"]
        assert "refund ran meanwhile" in scores["reason"][0]
