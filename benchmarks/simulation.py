"""Our own CPU for a simulation, on the loopback mock: python benchmarks/simulation.py"""

import os
import tempfile
import time

from mock_server import mock_server

import workbench as wb


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def measure(server, conversations, turns):
    model = wb.model("mock", base_url=server.url)
    agent = wb.tool_agent(model, "Help.", [{"name": "find_order", "parameters": {}}])
    evaluators = [wb.Judge("met", "{{goal}}", model=model), wb.checks.no_loop(), wb.checks.stops()]
    personas = [f"Caller {number}" for number in range(10)]
    goals = [f"Find order {turns}-{number}" for number in range(conversations // 10)]
    before = server.stats()["served"]
    run, wall, cpu = timed(
        lambda: wb.simulate(
            agent, personas, goals, evaluators, user_model=model, max_turns=turns, progress=False
        )
    )
    calls = server.stats()["served"] - before
    return (
        f"{conversations:,} conversations of {turns} turns: {calls:,} calls, {wall:.1f} s wall, "
        f"{cpu:.1f} s CPU, {1000 * cpu / calls:.2f} ms a call; "
        f"wb.turns {timed(lambda: wb.turns(run))[2]:.2f} s CPU"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["WORKBENCH_DIR"], mock_server() as server:
        measure(server, 10, 1)  # Imports are left out.
        for size in [(20, 5), (1000, 5), (20, 50)]:
            print(measure(server, *size))
