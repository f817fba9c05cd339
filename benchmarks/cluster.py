"""A CPU-bound evaluator in one process and on two Dask workers, and the cost of the trip.

    python benchmarks/cluster.py    # about 30 s, and needs two idle cores

The evaluator compares two long texts with difflib, in pure Python. The start is not timed.
"""

import argparse
import logging
import os
import random
import tempfile
import time
from contextlib import contextmanager
from difflib import SequenceMatcher

from distributed import Client, LocalCluster

import workbench as wb


def similarity(output, expected):
    return SequenceMatcher(None, output, expected, autojunk=False).ratio()


def instant(output):
    return len(output)


def made_up_cases(n, letters):
    draw = random.Random(0)

    def text():
        return "".join(draw.choices("etaoin shrdlu", k=letters))

    return [{"input": f"Case {i}", "output": text(), "expected": text()} for i in range(n)]


@contextmanager
def two_workers():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def timed(cases, evaluator, executor):
    began = time.perf_counter()
    run = wb.evaluate(cases, None, evaluator, executor=executor, progress=False)
    wall = time.perf_counter() - began
    assert (run.scores["status"] == "ok").all()
    return wall, run.scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=48)
    parser.add_argument("--letters", type=int, default=4000)
    options = parser.parse_args()
    cases, tiny = made_up_cases(options.cases, options.letters), made_up_cases(300, 10)
    with tempfile.TemporaryDirectory() as folder, two_workers() as client:
        os.environ["WORKBENCH_DIR"] = folder
        timed(tiny[:16], instant, client)  # The workers import the library.
        alone, expected = timed(cases, similarity, None)
        spread, scores = timed(cases, similarity, client)
        trips, _ = timed(tiny, instant, client)
    assert scores.equals(expected)
    print(f"{len(cases)} cases, at {1000 * alone / len(cases):.0f} ms each")
    print(f"One process: {alone:.2f} s. Two workers: {spread:.2f} s. {alone / spread:.2f} times.")
    print(f"An evaluator that does nothing: {1000 * trips / len(tiny):.1f} ms a call.")


if __name__ == "__main__":
    main()
