"""One large run with two judges, against the mock server, and the time to reopen it.

    python benchmarks/scale.py --cases 100000

The run and the reopening each have a process of their own.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

from contenders import CRITERIA, SYSTEM
from mock_server import mock_server

import workbench as wb


@contextmanager
def timed(step):
    cpu, wall = time.process_time(), time.perf_counter()
    yield
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {step} | {cpu:.2f} | {wall:.2f} | {peak_mb:.0f} |", flush=True)


def evaluate(url, n):
    model = wb.model("mock", base_url=url)
    judges = [wb.Judge(name, criterion, model=model) for name, criterion in CRITERIA.items()]
    cases = [
        {"input": f"Question {i}: when is the clinic open?", "district": f"d{i % 30}"}
        for i in range(n)
    ]
    with timed(f"Evaluate {n:,} cases"):
        agent = wb.chat_agent(model, SYSTEM)
        run = wb.evaluate(cases, agent, judges, name="large", concurrency=64, progress=False)
    with timed("Then both frames, in that process"):
        assert len(run.outputs) == n and (run.scores["status"] == "ok").sum() == 2 * n


def reopen():
    with timed("Reopen in a new process, with its summary (and the imports)"):
        wb.load_run("large").summary()
    with timed("Reopen again, with its summary"):
        wb.load_run("large").summary()
    with timed("Reopen again, and show it"):
        wb.load_run("large")._repr_html_()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--keep", help="a folder for the workspace, which is then kept")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        return reopen() if options.step == "reopen" else evaluate(options.step, options.cases)

    print("| Step | CPU s | Wall s | Peak MB |\n|---|---|---|---|", flush=True)
    with mock_server() as server, tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"WORKBENCH_DIR": options.keep or folder}
        for step in (server.url, "reopen"):
            command = [
                sys.executable,
                __file__,
                f"--cases={options.cases}",
                f"--step={step}",
            ]
            subprocess.run(command, env=environment, check=True)
    return None


if __name__ == "__main__":
    main()
