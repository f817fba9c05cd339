"""Time gates and reports on a small and a large workspace: python benchmarks/reports.py [CASES]"""

import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager

import nbformat

import workbench as wb

RUNS = 10


@contextmanager
def timed(label: str):
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield
    wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
    print(f"{label:<44}{wall:7.2f} s wall {cpu:7.2f} s CPU", flush=True)


def command(*words: str) -> None:
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stdout + done.stderr


def make_runs(count: int) -> None:
    evaluators = {
        "agrees": lambda output: output.startswith("yes"),
        "short": lambda output: len(output) < 40,
        "length": lambda output: len(output),
    }
    for night in range(RUNS):
        draw = random.Random(night).random
        cases = [
            {"id": str(i), "input": f"Question {i}?", "output": ("yes", "no")[draw() < 0.1]}
            for i in range(count)
        ]
        wb.evaluate(cases, None, evaluators, name="nightly", progress=False)


def main(sizes: list[int]) -> None:
    os.environ.pop("WORKBENCH_DIR", None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("import pandas")])
        book.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
        nbformat.write(book, "one.ipynb")
        with timed("one cell, plain papermill"):
            command("papermill", "one.ipynb", "out.ipynb")
        with timed("one cell, workbench report"):
            command("workbench.cli", "report", "one.ipynb")
    for count in sizes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            make_runs(count)
            print(f"\n{RUNS} runs of {count:,} cases and 3 evaluators")
            wb.load_run("nightly").gates(baseline="nightly")  # Imports are not timed.
            with timed("gates on rates"):
                wb.load_run("nightly").gates(min_rate=0.95, never=["short"])
            with timed("the same, with a baseline"):
                wb.load_run("nightly").gates(min_rate=0.95, never=["short"], baseline="nightly")
            with timed("workbench report regression"):
                command("workbench.cli", "report", "regression", "-p", "min_rate", "0.95")


if __name__ == "__main__":
    main([int(sys.argv[1])] if len(sys.argv) > 1 else [200, 20_000])
