"""How close a run comes to the least possible time at ten requests a minute.

    python benchmarks/rate_limits.py               # about three minutes, nearly all of it waiting
    python benchmarks/rate_limits.py --minute-s 20

18 cases and a judge make 36 calls of 2 s each. The servers count and refuse in several ways.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import web

import workbench as wb

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from mock_openai import serving

CASES, PER_MINUTE, CALL_MINUTES = 18, 10, 2 / 60
VERDICT = '{"reason": "Fine.", "verdict": "pass"}'


def fixed(served, now):
    """Minutes to wait, given the minutes at which earlier calls were served."""
    return 1 - now % 1 if sum(int(at) == int(now) for at in served) >= PER_MINUTE else 0


def sliding(served, now):
    return max(served[-PER_MINUTE] + 1 - now, 0) if len(served) >= PER_MINUTE else 0


def refilling(served, now):
    full_at = 0.0
    for at in served:
        full_at = max(full_at, at) + 1 / PER_MINUTE
    return max(full_at - now - (1 - 1 / PER_MINUTE), 0)


def least_minutes(wait, calls):
    served = []
    for _ in range(calls):
        now = served[-1] if served else 0.0
        served.append(now + wait(served, now) + 1e-9)
    return served[-1] + CALL_MINUTES


def trial(title, wait, minute_s, says_wait=True, judge="agent"):
    served, times = defaultdict(list), []

    async def handle(request):
        body = await request.json()
        times.append(time.monotonic())
        now = (times[-1] - times[0]) / minute_s
        if left := wait(served[body["model"]], now):
            said = {"Retry-After": f"{left * minute_s:.3f}"} if says_wait else None
            return web.json_response({"error": "Slow down"}, status=429, headers=said)
        served[body["model"]].append(now)
        await asyncio.sleep(CALL_MINUTES * minute_s)
        text = VERDICT if "response_format" in body else body["messages"][0]["content"]
        return web.json_response({"choices": [{"message": {"role": "assistant", "content": text}}]})

    app = web.Application()
    app.router.add_post("/chat/completions", handle)
    with serving(app) as url:
        agent = wb.chat_agent(wb.model("agent", base_url=url))
        kind = wb.Judge("kind", "It is kind.", model=wb.model(judge, base_url=url))
        cases = [{"input": f"Question {number}?"} for number in range(CASES)]
        run = wb.evaluate(cases, agent, kind, progress=False)
        seconds = time.monotonic() - times[0]
    alone = least_minutes(wait, CASES) + CALL_MINUTES
    least_s = minute_s * (least_minutes(wait, 2 * CASES) if judge == "agent" else alone)
    verdicts = (run.scores["status"] == "ok").sum()
    figures = verdicts, f"{seconds:.0f}", f"{least_s:.0f}", len(times) - 2 * CASES
    return f"| {title} | {' | '.join(map(str, figures))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minute-s", type=float, default=60)
    minute_s = parser.parse_args().minute_s
    trials = [
        ("Fixed minutes", fixed, minute_s),
        ("A sliding minute", sliding, minute_s),
        ("A bucket that refills", refilling, minute_s),
        ("Fixed minutes, no wait stated", fixed, minute_s, False),
        ("A sliding minute, no wait stated", sliding, minute_s, False),
        ("A bucket, no wait stated", refilling, minute_s, False),
        ("Fixed minutes, a judge with its own limit", fixed, minute_s, True, "judge"),
    ]
    print(f"| Limit | Verdicts of {CASES} | Seconds | At best | 429s |\n|---|---|---|---|---|")
    with ThreadPoolExecutor(len(trials)) as pool:
        print(*pool.map(lambda given: trial(*given), trials), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_DIR"] = folder
        main()
