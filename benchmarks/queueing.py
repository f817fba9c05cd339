"""The latency that a run reports for agents that take 0.1 s, and what finding their limit costs."""

import asyncio
import os
import random
import tempfile
import threading
import time

import workbench as wb

WORK_S = 0.1


def with_slots(slots):
    room = threading.Semaphore(slots)

    def agent(input):
        with room:
            time.sleep(WORK_S)
        return "ok"

    return agent


def computing(input):
    began = time.thread_time()
    while time.thread_time() - began < WORK_S:
        sum(range(1000))
    return "ok"


async def blocking(input):
    await asyncio.sleep(0.001)
    time.sleep(WORK_S)
    return "ok"


async def varying(input):
    await asyncio.sleep(WORK_S * random.Random(input).lognormvariate(0, 0.5))
    return "ok"


def main():
    print("| Agent | Cases | Latency alone | p50 in the run | p95 | Timeouts | Seconds | At best |")
    print("|---|---|---|---|---|---|---|---|")
    for title, agent, cases, slots in [
        ("Holds a lock", with_slots(1), 96, 1),
        ("Takes four at a time", with_slots(4), 200, 4),
        ("Computes in Python", computing, 64, 1),
        ("Blocks the event loop", blocking, 64, 1),
        ("Scales", with_slots(1000), 640, 32),
        ("Scales, and its times vary", varying, 640, 32),
    ]:
        asked = [{"input": f"Question {number}?"} for number in range(cases)]
        alone = wb.evaluate(asked[:15], agent, concurrency=1, progress=False).outputs["latency_s"]
        began = time.perf_counter()
        run = wb.evaluate(asked, agent, timeout=10 * alone.mean(), progress=False)
        seconds, outputs = time.perf_counter() - began, run.outputs
        p50, p95 = outputs["latency_s"].quantile([0.5, 0.95])
        print(
            f"| {title} | {cases} | {alone.median():.2f} | {p50:.2f} | {p95:.2f} "
            f"| {outputs['error'].count()} | {seconds:.1f} | {cases * alone.mean() / slots:.1f} |"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_DIR"] = folder
        wb.evaluate([{"input": "Warm up"}], lambda input: input, progress=False).summary()
        main()
