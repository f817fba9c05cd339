"""How an entry is registered, and the inputs that several subjects use."""

import random
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import agent_lab
import duplicates
import monitoring
import pandas as pd
import reports
from contenders import CRITERIA
from mock_openai import MockOpenAI, Settings, serving

import workbench as wb

RATERS = ["asha", "ravi", "meera", "john"]


@dataclass
class Entry:
    feature: str
    interface: str
    usual: int
    unit: str
    tiny: int
    warm_up: bool
    prepare: Callable


ENTRIES = []


def entry(feature, interface, usual, unit="cases", tiny=20, warm_up=True):
    def register(prepare):
        in_process = warm_up and interface not in ("CLI", "report")
        ENTRIES.append(Entry(feature, interface, usual, unit, tiny, in_process, prepare))
        return prepare

    return register


def command(*words):
    reports.command("workbench.cli", *words)


@contextmanager
def served(*options):
    """What `workbench serve` says, while it runs."""
    serve = [sys.executable, "-m", "workbench.cli", "serve", "--port=0", *options]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while "Ctrl+C" not in said and (line := server.stdout.readline()):
                said += line
            yield said
        finally:
            server.terminate()


@contextmanager
def scripted(script):
    """A mock in this process, whose CPU is therefore counted."""
    mock = MockOpenAI(Settings())
    mock.script = script
    with serving(mock.application()) as address:
        yield wb.model("mock", base_url=f"{address}/v1")


def pressed_run(panel, prompt):
    """Start a lab's trial, and poll it as the browser does."""
    panel.start(prompt)
    while panel.progress()["running"]:
        time.sleep(0.05)
    return panel.overview()


def sound(run):
    """A run that broke would be quick, and its time would mean nothing."""
    assert run.finished and set(run.scores["status"]) <= {"ok", "n/a"}, run.failures()
    return run


def judges():
    return [wb.Judge(name, prompt, model=wb.model()) for name, prompt in CRITERIA.items()]


def mixed_row(i):
    """Half are single messages with a reference. Half are conversations with a tool call."""
    fields = {"script": ("latin", "devanagari")[i % 2], "age": 18 + i % 30, "phone": f"09{i:08}"}
    if i % 2:
        return {"input": f"मेरा नंबर {i} है, जी", "expected": f"Noted {i}", **fields}
    history = [
        {"role": "assistant", "content": "How old are you?"},
        {"role": "user", "content": f"I am {fields['age']}, and my number is {i}."},
    ]
    calls = [{"name": "save_form", "args": {"age": fields["age"]}}]
    return {"history": history, "expected_tool_calls": calls, **fields}


def mixed_cases(n):
    return wb.load_cases(
        [mixed_row(i) | {"id": f"c{i}", "part": random.randrange(8)} for i in range(n)]
    )


def coin(output):
    words = random.sample(duplicates.LATIN, 6)
    return wb.Score(random.random() < 0.8, reason=" ".join(word * 2 for word in words))


def labelled_run(n):
    """A judge, its run and a sheet in which four people label a fifth of the run."""
    judge = judges()[0]
    cases = [{"input": row["input"], "output": row["output"]} for row in monitoring.made_up(n)]
    run = wb.evaluate(cases, None, [judge])
    sheet = pd.DataFrame({"id": random.sample([case.id for case in run.cases], max(n // 5, 20))})
    for rater in RATERS:
        sheet[rater] = [random.random() < 0.7 for _ in sheet.index]
    return judge, run, sheet


def with_labels(n):
    judge, run, sheet = labelled_run(n)
    wb.add_labels(sheet, run=run, raters=RATERS)
    return judge, run


def traffic(n):
    return wb.evaluate(wb.sample(pd.DataFrame(monitoring.made_up(n)), 1), None, [coin], name="live")


def instant(rate):
    return agent_lab.simulated(f"{rate} 0 {random.random()}")
