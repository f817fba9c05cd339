"""How often the agent lab and a grid pick a winner by luck, and how long their own work takes.

    python benchmarks/agent_lab.py luck
    python benchmarks/agent_lab.py time

The agents are simulated: each answers a case rightly with a known chance.
"""

import argparse
import os
import random
import tempfile
import time
from contextlib import contextmanager

import workbench as wb

RIGHT = wb.checks.equals()
TRIED = 10


def cases(count):
    return [{"id": f"c{n}", "input": f"Question {n}", "expected": "yes"} for n in range(count)]


def simulated(prompt):
    """The prompt is "RATE SEED VARIANT". Variants share a case's luck on half of their answers."""
    rate, seed, _ = prompt.split()

    def answer(input):
        own = random.Random(prompt + input)
        luck = random.Random(seed + input) if own.random() < 0.5 else own
        return "yes" if luck.random() < float(rate) else "no"

    return answer


@contextmanager
def new_workspace():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_DIR"] = folder
        yield


def luck(seeds):
    found = dict.fromkeys(["grid", "uncorrected", "lab", "gain first", "gain last"], 0)
    for seed in range(seeds):
        first, *equal = (f"0.7 {seed} {n}" for n in range(TRIED + 1))
        with new_workspace():
            agents = {prompt: simulated(prompt) for prompt in (first, *equal)}
            run = wb.evaluate(cases(200), agents, RIGHT, progress=False)
            found["grid"] += (wb.compare_all(run).table["verdict"] != "unclear").any()
            alone = (wb.compare(run[first], run[each]).table["verdict"].item() for each in equal)
            found["uncorrected"] += any(verdict != "unclear" for verdict in alone)
            lab = wb.AgentLab(cases(200), simulated, RIGHT, prompt=first, progress=False)
            for prompt in equal:
                lab.run(prompt)
            found["lab"] += lab.best.number != 1
            found["gain last"] += lab.run(gain := f"0.9 {seed} gain").best.prompt == gain
        with new_workspace():
            lab = wb.AgentLab(cases(200), simulated, RIGHT, prompt=first, progress=False)
            found["gain first"] += lab.run(gain).best.prompt == gain
        print(f"Of {seed + 1}:", {name: int(count) for name, count in found.items()}, flush=True)


def timed(name, work):
    start = time.process_time()
    result = work()
    print(f"{name:44} {time.process_time() - start:6.2f} s CPU")
    return result


def times(size):
    def opened():
        panel = wb.widgets.agent_lab(given, simulated, RIGHT, prompt="0.7 0 0", progress=False)
        return shown(panel)

    def shown(panel):
        if "number" in (state := panel.overview()):
            panel.find([state["number"], state["against"]], outcome="worse")
        return panel

    def tried(prompt):
        panel.lab.run(prompt)
        shown(panel)

    given, prompts = cases(size), [f"0.7 0 {n}" for n in range(TRIED)]
    print(f"{size:,} cases")
    panel = timed("Open a new lab", opened)
    for prompt in prompts[:-1]:
        tried(prompt)
    timed("Run a tenth version whole, and show it", lambda: tried(prompts[-1]))
    timed("Turn a page", lambda: panel.find([TRIED, 1], start=50))
    timed("Open a lab with ten versions", opened)
    run = wb.evaluate(given, {each: simulated(each) for each in prompts}, RIGHT, progress=False)
    timed("compare_all on ten agents", lambda: wb.compare_all(run).table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["luck", "time"])
    parser.add_argument("--seeds", type=int, default=40)
    args = parser.parse_args()
    if args.what == "luck":
        luck(args.seeds)
    for size in (40, 300, 3000) if args.what == "time" else ():  # The first pays for imports.
        with new_workspace():
            times(size)
