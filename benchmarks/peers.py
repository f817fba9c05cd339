"""CPU a call, wall time and memory beside other tools, against the mock server.

    make peers                                   # installs the peers, and runs both workloads
    python benchmarks/peers.py --latency-ms 200 --in-flight 256 workbench bare_aiohttp

Each measurement has a process and a folder of its own, and follows a small warm-up, so imports
are left out and storage is not. The figures are medians, with the tools taking turns.
"""

import argparse
import asyncio
import inspect
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import contenders
from mock_server import mock_server

ALL = [
    *("bare_aiohttp", "workbench", "workbench_chain", "workbench_chat_openai"),
    *("phoenix", "langchain", "deepeval", "pydantic_evals", "inspect_ai"),
]


def measure(name, url, options):
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    work = getattr(contenders, name)(url, options.in_flight)

    def run(topic, n):
        done = work([f"{topic} {number}: when is the clinic open?" for number in range(n)])
        return loop.run_until_complete(done) if inspect.isawaitable(done) else done

    run("Warm-up", 4)
    cpu, wall = time.process_time(), time.perf_counter()
    verdicts = run("Question", options.cases)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    assert verdicts == 2 * options.cases, f"{name} gave {verdicts} verdicts"
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print("\n" + json.dumps([1000 * cpu / (3 * options.cases), wall, peak_mb]))


def in_own_process(name, url):
    command = [sys.executable, Path(__file__).resolve(), *sys.argv[1:], "--measure", name, url]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"WORKBENCH_DIR": folder}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", default=ALL)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--in-flight", type=int, default=64)
    parser.add_argument("--latency-ms", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure, options)

    with mock_server(latency_ms=options.latency_ms) as server:
        rounds = [
            [in_own_process(name, server.url) for name in options.tools]
            for _ in range(options.rounds)
        ]
    print("| Tool | CPU ms a call | Wall s | Peak MB |\n|---|---|---|---|")
    for name, results in zip(options.tools, zip(*rounds, strict=True), strict=True):
        cpu, wall, peak = map(statistics.median, zip(*results, strict=True))
        print(f"| {name} | {cpu:.2f} | {wall:.2f} | {peak:.0f} |")
    return None


if __name__ == "__main__":
    main()
