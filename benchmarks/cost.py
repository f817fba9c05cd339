"""How often an estimate's intervals hold, what `reuse=` saves, and whether picking cases misleads.

python benchmarks/cost.py totals    # the interval of a total, on simulated costs
python benchmarks/cost.py runs      # wb.estimate, and then the run, against the mock server
python benchmarks/cost.py reuse     # calls for one new case
python benchmarks/cost.py picking   # verdicts for one flaky agent, on cases picked by score
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import workbench as wb
from workbench.stats.totals import total

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from helpers import refusal
from mock_openai import MockOpenAI, Settings, serving

N = 1000
draw = np.random.default_rng(0)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def coverage(found, truths):
    """How often the intervals held, and their median ends as multiples of the truth."""
    _, low, high = (np.array(found) / np.array(truths)[:, None]).T
    held = ((low <= 1 + 1e-9) & (high >= 1 - 1e-9)).mean()
    return f"{held:.0%} ({np.median(low):.2f} to {np.median(high):.2f})"


def totals(options):
    """Each case has a length, which is known beforehand, and a cost, which is not."""
    noise = lambda sigma: draw.lognormal(0, sigma, N)  # noqa: E731
    rare = lambda share, times: np.where(draw.random(N) < share, times, 1.0)  # noqa: E731
    kinds = {
        "One case in 20 takes a second call": lambda length: rare(0.05, 2),
        "A judge applies to 3 cases in 10": lambda length: rare(0.7, 0),
        "Log-normal, σ = 0.5": lambda length: noise(0.5),
        "Log-normal, σ = 1": lambda length: noise(1),
        "Follows the length, and 2% are 50 times as long": lambda length: length * noise(0.3),
        "5% loop, at 10 times the cost": lambda length: rare(0.05, 10) * noise(0.3),
        "1% loop, at 100 times the cost": lambda length: rare(0.01, 100) * noise(0.3),
    }
    row("1,000 cases", "Pilot of 10", "Pilot of 30")
    for title, costs_of in kinds.items():
        cells = []
        for n in 10, 30:
            found, truths = [], []
            for _ in range(options.trials or 1000):
                length = noise(0.4) * (rare(0.02, 50) if "length" in title else 1)
                costs, sizes = costs_of(length), np.column_stack([np.ones(N), length])
                found.append(total(costs[:n], sizes[:n], sizes[n:]))
                truths.append(costs.sum())
            cells.append(coverage(found, truths))
        row(title, *cells)


def runs(options):
    """An agent whose replies vary in length and time, and a judge of some of them."""
    server, served, per_second = MockOpenAI(Settings(latency_ms=100)), Counter(), None

    def script(body):
        second, into = divmod(time.monotonic(), 1)
        if per_second and served[second] >= per_second:
            wait = {"retry-after-ms": f"{1001 - 1000 * into:.0f}"}
            return refusal(429, "Slow down.", headers=wait)
        served[second] += 1
        return None

    def agent_with(slots):
        queue = asyncio.Semaphore(slots)

        async def agent(input):
            words = draw.lognormal(4, 0.7)
            async with queue:
                await asyncio.sleep(words / 150 if slots > 4 else words / 1500)
            return wb.Output(f"{input} " + "word " * int(words), cost=words * 1e-5)

        return agent

    server.script = script
    row("Pilot of 30", "Calls", "Cost", "Seconds")
    with serving(server.application()) as address:
        judge = wb.Judge(
            "kind", "Kind.", model=wb.model("m", base_url=f"{address}/v1", price=(1, 4))
        )
        evaluators = [judge, wb.checks.contains("word")]
        for title, slots, limit in [
            ("300 cases, no limit", 1000, None),
            ("300 cases, the agent takes 4 at a time", 4, None),
            ("120 cases, at 15 requests a second", 1000, 15),
        ]:
            found, truths, per_second = [], [], None
            for trial in range(options.trials or 20):
                count = 120 if limit else 300
                cases = [
                    {"input": f"{title} {trial} {n}", "evaluators": ["contains"] if skip else None}
                    for n, skip in enumerate(draw.random(count) < 0.2)
                ]
                work, per_second = (cases, agent_with(slots), evaluators), limit
                served.clear()
                began = time.monotonic()
                bill = wb.estimate(*work, pilot=30, progress=False)
                run = wb.evaluate(*work, progress=False)
                truths.append((count + served.total(), run.cost, time.monotonic() - began))
                found.append((bill.calls, bill.cost, bill.seconds))
            row(title, *map(coverage, zip(*found, strict=True), zip(*truths, strict=True)))


def reuse(options):
    server = MockOpenAI(Settings())
    with serving(server.application()) as address:
        model = wb.model("mock", base_url=f"{address}/v1")
        agents = {f"prompt {n}": wb.chat_agent(model, f"Prompt {n}.") for n in range(6)}
        cases = [{"input": f"Question {n}"} for n in range(301)]
        evaluators = [wb.checks.contains("answer")]
        first = wb.evaluate(cases[:-1], agents, evaluators, progress=False)
        row("Six agents, 300 cases and one more", "Calls", "CPU s")
        for title, source in ("Afresh", None), ("With reuse=", first):
            calls, began = server.stats.requests, time.process_time()
            wb.evaluate(cases, agents, evaluators, reuse=source, progress=False)
            row(title, f"{server.stats.requests - calls:,}", f"{time.process_time() - began:.2f}")


def picking(options):
    """The plain paired test knows nothing of the picking."""
    from workbench.stats.paired import paired

    def agent_at(rate):
        async def agent(input):
            return "yes" if draw.random() < rate else "no"

        return agent

    def evaluate(cases, rate):
        return wb.evaluate(cases, agent_at(rate), [wb.checks.contains("yes")], progress=False)

    def some(ids, count):
        return [*draw.choice(ids, min(count, len(ids)), replace=False)]

    ways = {
        "Its failures": (0.62, 0.62, lambda failed, passed: failed),
        "15 of its failures, at 30%": (0.3, 0.3, lambda failed, passed: some(failed, 15)),
        "Its failures and 20 passes": (
            0.62,
            0.62,
            lambda failed, passed: failed + some(passed, 20),
        ),
        "Its passes": (0.62, 0.62, lambda failed, passed: passed),
        "Its failures, mended to 95%": (0.62, 0.95, lambda failed, passed: failed),
        "A random half, mended to 85%": (0.62, 0.85, lambda f, p: some(f + p, 50)),
    }
    trials = options.trials or 100
    row("100 cases at 62%, and then", "A plain test gives a verdict", "wb.compare does")
    for title, (rate, later, pick) in ways.items():
        plain = ours = 0
        for _ in range(trials):
            first = evaluate([{"input": str(n)} for n in range(100)], rate)
            ids, passed = first.scores["case_id"], first.scores["passed"]
            again = evaluate(
                [first.cases[id] for id in pick([*ids[~passed]], [*ids[passed]])], later
            )
            plain += paired(first.scores, again.scores).table["verdict"][0] != "unclear"
            ours += wb.compare(first, again).table["verdict"][0] != "unclear"
        row(title, f"{plain / trials:.0%}", f"{ours / trials:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["totals", "runs", "reuse", "picking"])
    parser.add_argument("--trials", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["WORKBENCH_DIR"]:
        globals()[options.part](options)


if __name__ == "__main__":
    main()
