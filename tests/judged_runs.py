"""A run whose judge follows its prompt to the letter, for the tests of the judge lab.

Reply N is "reply-N-end". People pass the even ones. The prompt "Pass multiples of K." passes those.
"""

import json
import re

import pytest

import workbench as wb


def obey(request):
    asked = request["messages"][-1]["content"]
    number = int(re.search(r"reply-(\d+)-end", asked)[1])
    passes = number % int(re.search(r"multiples of (\d+)", asked)[1]) == 0
    return json.dumps({"reason": f"verdict-{number}-end", "verdict": "pass" if passes else "fail"})


def judged(server, model, n=60, **fields):
    """The run, and its judge, which passes everything."""
    server.script = obey
    judge = wb.Judge("even", "Pass multiples of 1.", model=model)
    cases = [
        {"id": f"c{i}", "input": f"सवाल {i}", "output": f"reply-{i}-end <b>x</b>", **fields}
        for i in range(n)
    ]
    return wb.evaluate(cases, None, [judge], name="first", progress=False), judge


def label(run, numbers, rater="asha", wrong=(), **options):
    rows = [
        {"id": f"c{i}", "label": (i % 2 == 0) != (i in wrong), "reason": f"label-{i}-end"}
        for i in numbers
    ]
    return wb.add_labels(rows, run=run, rater=rater, **options)


@pytest.fixture(name="run")
def labelled_run(server, model):
    run, _ = judged(server, model)
    label(run, range(60))
    return run


def half(run, split):
    """The numbers of the labelled cases in one half."""
    labels = wb.labels(run).query("kind == 'human' and split == @split")
    return sorted({int(reason.split("-")[1]) for reason in labels["reason"] if "-" in reason})


def people(run=None, **options):
    return wb.labels(run, **options).query("kind == 'human'").reset_index(drop=True)
