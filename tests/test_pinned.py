"""What users' programs and workspaces rest on: signatures, frames, items and versions.

A change to `pinned.json` is a change that users feel, so it needs its line in the changelog.
`python tests/test_pinned.py` writes the file again.
"""

import inspect
import json
import os
import re
import tempfile
from pathlib import Path

import pytest
from helpers import echo, questions, short, verdict
from mock_openai import MockOpenAI, Settings, serving

import workbench as wb

PINNED = Path(__file__).with_name("pinned.json")
NAMESPACES = ("checks", "judges", "plots", "slides", "speech", "widgets")


def parameters(function):
    """Without annotations, which change nothing when a program runs."""
    listed = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in listed]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def signatures(_model):
    named = {name: getattr(wb, name) for name in wb.__all__ if name not in NAMESPACES}
    for space in NAMESPACES:
        module = getattr(wb, space)
        named |= {f"{space}.{name}": getattr(module, name) for name in module.__all__}
    for kind in "Run", "Cases", "Lab":
        members = vars(named[kind]).items()
        named |= {f"{kind}.{name}": each for name, each in members if name[0] != "_"}
    named["Judge.edit"] = wb.Judge.edit
    return {
        name: parameters(each)
        for name, each in named.items()
        if inspect.isfunction(each) or (inspect.isclass(each) and not issubclass(each, Exception))
    }


def frames(model):
    replies = wb.example("form_filling_replies")[:24]
    agents = {"a": lambda messages: "Your name?", "b": lambda messages: str(len(messages))}
    judge = wb.Judge("concise", "It is concise.", model=model)
    evaluators = {"concise": judge, "words": lambda output: len(output.split())}
    run = wb.evaluate(replies, agents, evaluators, repeats=2, name="pinned", progress=False)
    plain = run.summary()
    session = wb.labelling(run, "asha")
    while item := session.item:
        session.label(item.row % 3 > 0)
    comparison, agreement = wb.compare(run), wb.agreement(run)
    found = {
        "outputs": run.outputs,
        "scores": run.scores,
        "summary": plain,
        "summary with labels": run.summary(by="script"),
        "leaderboard": run.leaderboard(),
        "failures": run.failures(),
        "flaky": run.flaky(),
        "too_easy": run.too_easy(),
        "predictors": run.predictors("known_concise"),
        "labels_needed": run.labels_needed(0.5),
        "list_runs": wb.list_runs(),
        "labels": wb.labels(run),
        "comparison": comparison.table,
        "changed": comparison.changed,
        "left_out": comparison.left_out,
        "humans": agreement.humans,
        "judges": agreement.judges,
        "disagreements": agreement.disagreements,
        "lab versions": wb.Lab(judge, run).versions,
        "traces": wb.load_traces([{"at": "2027-01-01T10:00:00Z", "input": "a", "output": "b"}]),
    }
    return {name: " ".join(frame.columns) for name, frame in found.items()}


def items(_model):
    called = {"name": "find", "args": {"id": 7}, "output": "found"}
    said = {
        "text": "नमस्ते",
        "data": {"age": 31},
        "calls": wb.Output("Done.", [called]),
        "steps": wb.Output("Yes.", steps={"context": ["A passage."]}),
    }
    cases = [{"id": name, "input": name, "expected": "x"} for name in said]
    runs = [wb.evaluate(cases, lambda input: said[input], progress=False)]
    runs.append(wb.evaluate(wb.example("form_filling_replies")[::9], None, progress=False))
    return {row.case_id: row.item for run in runs for row in run.outputs.itertuples()}


def versions(_model):
    model, checks = wb.model("pinned", base_url="http://127.0.0.1:9/v1"), wb.checks
    kind, brief = (wb.Judge(name, f"It is {name}.", model=model) for name in ("kind", "brief"))
    made = {
        "judge": kind,
        "rating": wb.Judge("clear", "Clear?", scale={1: "no", 2: "yes"}, pass_at=2, model=model),
        "question": wb.Question("polite", "It is polite."),
        "jury": wb.Jury([kind, brief], name="jury"),
        "rubric": wb.Rubric("rubric", {"kind": kind, "brief": brief}, weights={"kind": 2}),
        "rubric of a function": wb.Rubric("one", {"short": short}),
        "json_schema": checks.json_schema({"type": "object"}),
        "latency": checks.latency(2),
        "length": checks.length(max=20, unit="words"),
        "ndcg": checks.ndcg(3),
        "precision": checks.precision(3),
        "regex": checks.regex("a+"),
        "excludes": checks.excludes("a"),
        "ended": checks.ended("goal_met"),
        "never_calls": checks.never_calls("pay"),
        "slide_count": wb.slides.slide_count(5),
    }
    given = {"model": model, "recogniser": echo}
    for space in "checks", "judges", "slides", "speech":
        for name in getattr(wb, space).__all__:
            maker = getattr(getattr(wb, space), name)
            wanted = inspect.signature(maker).parameters
            try:
                evaluator = maker(**{k: v for k, v in given.items() if k in wanted})
            except (TypeError, wb.InputError):  # It needs arguments, or it makes no evaluator.
                continue
            if hasattr(evaluator, "version"):
                made[f"{space}.{name}"] = evaluator
    return {name: evaluator.version for name, evaluator in made.items()}


def plans(_model):
    """What a resumed run is held to. A model's address is in its identity, so none is used."""
    agents = {"function": echo, "refined": wb.refine(echo, [wb.checks.contains("said")])}
    run = wb.evaluate(questions(2), agents, [short], progress=False)
    pairs = wb.pairwise(run, wb.Question("better", "It is better."), progress=False)
    varied = wb.vary(wb.example("form_filling")[:2], "typos", progress=False)
    return {
        "cases": run.stored.plan.cases_hash,
        "agents": run.stored.plan.agents,
        "evaluators": [*run.scores["version"].unique(), *pairs.scores["version"].unique()],
        "variations": [case.id for case in varied.cases],
    }


PARTS = [signatures, frames, items, versions, plans]


@pytest.mark.parametrize("part", PARTS)
def test_nothing_that_users_rest_on_has_moved(part, server, model):
    server.script = lambda request: verdict("pass")
    assert part(model) == json.loads(PINNED.read_text(encoding="utf-8"))[part.__name__]


if __name__ == "__main__":
    mock = MockOpenAI(Settings())
    mock.script = lambda request: verdict("pass")
    with tempfile.TemporaryDirectory() as folder, serving(mock.application()) as address:
        os.environ["WORKBENCH_DIR"] = folder
        judging = wb.model("mock", base_url=f"{address}/v1")
        pins = {part.__name__: part(judging) for part in PARTS}
    PINNED.write_text(json.dumps(pins, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
