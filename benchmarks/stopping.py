"""What `until="clear"` saves, and how often it errs.

    python benchmarks/stopping.py errors     # simulated scores, 1,000 trials a setting
    python benchmarks/stopping.py calls      # real runs of simulated agents and recorded verdicts
    python benchmarks/stopping.py limit      # wall time at 100 requests a second
    python benchmarks/stopping.py limit --peer phoenix --peer-python PEERS_VENV/bin/python

The recorded verdicts are those of six LLM judges, published by Calderon, Reichart and Dror. Each
judge stands for an agent, which passes an item by giving people's most frequent label.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import workbench as wb
from workbench.engine.schedule import looks
from workbench.stats.intervals import Clusters, wilson
from workbench.stats.paired import paired
from workbench.stats.sequential import (
    BETS,
    EARLY_LEVEL,
    FINAL_LEVEL,
    Looks,
    anytime_change,
    anytime_means,
    widened,
)
from workbench.stats.significance import sign_flip_p

HERE = Path(__file__).resolve().parent
N, PER_SECOND, LATENCY_MS = 1000, 100, 100
draw = np.random.default_rng(0)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


# Error rates


def first_clear(payoff, tests):
    """For each trial's payoffs, the first look at which betting on them has won, or else all."""
    at, wealth = np.array(looks(payoff.shape[1])), 0
    for bet in BETS:
        wealth += np.exp(np.log1p(bet * payoff).cumsum(axis=1)[:, at - 1]) / len(BETS)
    won = wealth > 2 * tests / EARLY_LEVEL
    return np.where(won.any(axis=1), at[won.argmax(axis=1)], payoff.shape[1])


def first_apart(change, tests):
    return np.minimum(first_clear(change, tests), first_clear(-change, tests))


def changes(trials, clusters, broke, mended):
    return draw.choice([-1, 0, 1], (trials, clusters), p=[broke, 1 - broke - mended, mended])


def comparing(title, trials, broke, mended, evaluators=1, sizes=None):
    """The first evaluator changes as given, and the others by chance. A cluster's cases agree."""
    sizes = np.ones((trials, N), int) if sizes is None else sizes
    count = sizes.shape[1]
    moved = [changes(trials, count, broke, mended)]
    moved += [changes(trials, count, 0.05, 0.05) for _ in range(evaluators - 1)]
    stake = sizes / sizes.max(axis=1, keepdims=True)
    stops = np.min([first_apart(each * stake, evaluators) for each in moved], axis=0)
    verdicts = held = 0
    for trial, stop in enumerate(stops):
        cluster = np.repeat(np.arange(stop), sizes[trial, :stop])
        change = np.concatenate([each[trial, cluster] for each in moved])
        keys = {
            "evaluator": np.repeat(np.arange(evaluators), len(cluster)),
            "case_id": np.tile(np.arange(len(cluster)), evaluators),
            "cluster": np.tile(cluster, evaluators),
        }
        sides = (pd.DataFrame(keys | {"passed": (sign * change >= 0) * 1.0}) for sign in (-1, 1))
        table = paired(*sides, looks=Looks(stop < count, 1, evaluators, sizes[trial].max())).table
        verdicts += (table["verdict"] != "unclear").any()
        held += table["low"][0] <= mended - broke <= table["high"][0]
    row(
        title, f"{np.median(stops) / count:.0%}", f"{verdicts / trials:.1%}", f"{held / trials:.1%}"
    )


def racing(trials, agents):
    """Equal agents, of which any two that differ clearly count as a verdict."""
    passed = draw.random((agents, trials, N)) < draw.beta(4, 1, (trials, N))
    pairs = [a * 1 - b for a, b in combinations(passed, 2)]
    found = np.any([first_apart(change, len(pairs)) < N for change in pairs], axis=0)
    for trial in np.flatnonzero(~found):
        found[trial] = min(sign_flip_p(each[trial]) for each in pairs) < FINAL_LEVEL / len(pairs)
    row(f"{agents} equal agents: any verdict", "100%", f"{found.mean():.1%}", "")


def with_no_limit(trials):
    """Log-normal numbers, whose range so far stands in for a limit. Early verdicts alone."""
    wrong = 0
    for old, new in draw.lognormal(size=(trials, 2, 300)):
        for n in (n for n in looks(300) if n >= 30):
            span = max(old[:n].max(), new[:n].max())
            gains = np.log1p(np.outer([*BETS, *-BETS], (new - old)[:n] / span)).sum(axis=1)
            if np.exp(gains).reshape(2, -1).mean(axis=1).max() > 2 / EARLY_LEVEL:
                wrong += anytime_change((new - old)[:n], np.ones(n), span, EARLY_LEVEL)[2] < 0.025
                break
        else:
            wrong += sign_flip_p(new - old) < FINAL_LEVEL
    row("Equal agents, a log-normal number, 300 cases", "100%", f"{wrong / trials:.1%}", "")


def gating(trials, rate, least=0.9):
    passed = (draw.random((trials, N)) < rate) * 1.0
    passes = first_clear(passed / least - 1, 1)
    stops = np.minimum(passes, first_clear((1 - passed) / (1 - least) - 1, 1))
    trial, case = np.nonzero(np.arange(N) < stops[:, None])
    clusters = Clusters(trial, case, passed[trial, case], None, trials)
    early = anytime_means(clusters, np.tile([[0.0], [1.0]], trials), 1, EARLY_LEVEL)
    final = widened(clusters.mean, *wilson(clusters.mean * N, N), FINAL_LEVEL)
    _, low, high = np.where(stops < N, early, final)
    passing, failing = (((stops < N) & ((passes == stops) == way)).mean() for way in (True, False))
    held = ((low <= rate) & (rate <= high)).mean()
    row(
        f"{rate:.0%}",
        f"{np.median(stops) / N:.0%}",
        f"{passing:.1%}",
        f"{failing:.1%}",
        f"{held:.1%}",
    )


def errors(options):
    trials = options.trials
    row("1,000 cases", "Median share read", "Gives a verdict", "Coverage")
    comparing("Equal agents", trials, 0.09, 0.09)
    comparing("Equal, five evaluators: any verdict", trials, 0.09, 0.09, 5)
    comparing(
        "Equal, 200 clusters of 1 to 9", trials, 0.09, 0.09, 1, draw.integers(1, 10, (trials, 200))
    )
    racing(trials, 6)
    with_no_limit(trials)
    comparing("15% break and 3% mend", trials, 0.15, 0.03)
    comparing("The same among five evaluators", trials, 0.15, 0.03, 5)
    comparing("6% break and 3% mend", trials, 0.06, 0.03)
    print()
    row("True rate; min_rate=0.9", "Median share read", "Passes early", "Fails early", "Coverage")
    for rate in 0.7, 0.85, 0.9, 0.95, 0.99:
        gating(trials, rate)


# Calls


def regression():
    """Of the cases, exactly 15% break and 3% mend."""
    kind = draw.permutation(np.repeat([0, 1, 2, 3], [150, 30, 650, 170]))
    return pd.DataFrame({"old": np.isin(kind, [0, 2]), "new": np.isin(kind, [1, 2])})


def recorded(path):
    """By item and judge, whether it gave people's most frequent label."""
    labels = pd.read_csv(path, dtype=str)
    people = labels.query("kind == 'human'").groupby("item")["label"].agg(lambda x: x.mode()[0])
    said = labels.query("kind == 'llm'").pivot(index="item", columns="rater", values="label")
    return said.eq(people, axis=0)


def replay(passes, **options):
    """A run of agents that pass as the frame says, and its number of calls."""
    calls = Counter()

    def agent(name):
        async def answer(input):
            calls[name] += 1
            return str(own[int(input)])

        own = passes[name].tolist()
        return answer

    # The aspects of one review are one cluster.
    cases = [
        {"id": str(item), "input": str(n), "review": str(item).partition("__")[0]}
        for n, item in enumerate(passes.index)
    ]
    evaluators = [wb.checks.contains("True")]
    agents = {name: agent(name) for name in passes}
    run = wb.evaluate(cases, agents, evaluators, cluster="review", progress=False, **options)
    return run, calls.total()


def decision(run, options):
    if "min_rate" in options:
        return "passes" if run.gates(**options) else "fails"
    if len(run.agents) == 2:
        return wb.compare(run).table["verdict"][0]
    return f"{run.leaderboard()['agent'][0]} leads"


def saving(title, passes, seeds, **options):
    full, most = replay(passes)
    runs = [replay(passes, until="clear", seed=seed, **options) for seed in range(seeds)]
    same = sum(decision(run, options) == decision(full, options) for run, _ in runs)
    low, median, high = np.percentile([calls for _, calls in runs], [10, 50, 90])
    spent = f"{median:,.0f} ({low:,.0f} to {high:,.0f})", f"{median / most:.0%}"
    row(title, decision(full, options), f"{most:,}", *spent, f"{same} of {seeds}")


def calls(options):
    row("", "Full run says", "Its calls", "Until clear", "Share", "Same answer")
    passes = regression()
    saving("15% break and 3% mend", passes, 4 * options.seeds)
    saving("An agent at 80%, `min_rate=0.9`", passes[["old"]], options.seeds, min_rate=0.9)
    hardness = draw.random(N)
    rates = (0.9, 0.8, 0.75, 0.7, 0.6, 0.5)
    noisy = {
        f"{r:.0%}": np.where(draw.random(N) < 0.3, draw.random(N), hardness) < r for r in rates
    }
    saving("Six agents from 50% to 90%", pd.DataFrame(noisy), options.seeds)
    for name in "cebab_aspects", "cebab_stars":
        if (path := options.data / "labels" / f"{name}.csv").exists():
            passes = recorded(path)
            saving(f"{name}: gpt-4o, mistral-v03", passes[["gpt-4o", "mistral-v03"]], options.seeds)
            saving(f"{name}: all six", passes, options.seeds)


# Wall time under a rate limit

PEER = """
import asyncio, sys, time, contenders
work = getattr(contenders, sys.argv[1])(sys.argv[2], 32)
questions = [f"{agent} {n}" for agent in ("old", "new") for n in range(int(sys.argv[3]))]
began = time.monotonic()
print(asyncio.run(work(questions)), time.monotonic() - began)
"""


def limit(options):
    sys.path.insert(0, str(HERE.parent / "tests"))
    from contenders import CRITERIA
    from helpers import refusal, verdict
    from mock_openai import MockOpenAI, Settings, serving

    server, served, passes = MockOpenAI(Settings(latency_ms=LATENCY_MS)), Counter(), None

    def script(body):
        second, into = divmod(time.monotonic(), 1)
        if served[second] >= PER_SECOND:
            return refusal(
                429, "Slow down.", headers={"retry-after-ms": f"{1001 - 1000 * into:.0f}"}
            )
        served[second] += 1
        first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
        if passes is None:
            return None
        if first in passes:
            return f"{first} reply-{passes[first].iloc[int(last)]}-end"
        is_watched = CRITERIA["polite"] in first + last
        return verdict("fail" if is_watched and re.search("reply-False-end", last) else "pass")

    def ours(title, seeds, **asked):
        model, found = wb.model("mock", base_url=url), []
        agents = {name: wb.chat_agent(model, name) for name in passes}
        judges = [wb.Judge(name, criterion, model=model) for name, criterion in CRITERIA.items()]
        cases = [{"input": str(n)} for n in range(len(passes))]
        for seed in range(seeds):
            served.clear()
            began = time.monotonic()
            run = wb.evaluate(
                cases, agents, judges, seed=seed, cache=False, progress=False, **asked
            )
            said = wb.compare(run).table["verdict"][0]
            found.append((served.total(), time.monotonic() - began, said))
        spent, seconds, said = zip(*found, strict=True)
        row(title, f"{np.median(spent):,.0f}", f"{np.median(seconds):.1f}", *{*said})

    server.script = script
    with serving(server.application()) as address:
        url = f"{address}/v1"
        row("Two agents, two judges", "Calls", "Wall s", "Says")
        if options.peer:
            command = [options.peer_python, "-c", PEER, options.peer, url, str(N)]
            done = subprocess.run(command, cwd=HERE, stdout=subprocess.PIPE, text=True, check=True)
            verdicts, seconds = done.stdout.split()[-2:]
            row(
                options.peer, f"{served.total():,}", f"{float(seconds):.1f}", f"{verdicts} verdicts"
            )
            return
        passes = regression()
        ours("Simulated, in full", 1)
        ours("Simulated, until clear", 9, until="clear")
        if (path := options.data / "labels" / "cebab_aspects.csv").exists():
            passes = recorded(path)[["gpt-4o", "mistral-v03"]].iloc[:N]
            ours("Recorded, until clear", 5, until="clear")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["errors", "calls", "limit"])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--data", type=Path, default=HERE.parents[1] / "shared" / "data")
    parser.add_argument("--peer", help="a function of contenders.py, timed in our place")
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["WORKBENCH_DIR"]:
        globals()[options.part](options)


if __name__ == "__main__":
    main()
