"""Cases: their files, and generating them."""

import json
import random
from pathlib import Path

import duplicates
import generation
from contenders import SYSTEM

import workbench as wb
from features.shared import (
    entry,
    mixed_cases,
    scripted,
)


@entry("floor", "API", 0, tiny=0)
def nothing(n):
    """Nothing, with the libraries loaded"""
    return lambda: None


def _saving_and_loading(ending):
    def prepare(n):
        cases = mixed_cases(n)
        return lambda: wb.load_cases(wb.save_cases(cases, f"cases.{ending}"))

    prepare.__doc__ = f"Save and load .{ending}"
    return prepare


for _ending in ("csv", "xlsx", "jsonl"):
    entry("files", "API", 1000)(_saving_and_loading(_ending))


@entry("import", "API", 500)
def importers(n):
    """Load a Calibrate config and a BFCL file"""
    said = [[{"role": "user", "content": f"Find order {i}"}] for i in range(n)]
    wants = {"type": "response", "criteria": "Finds it."}
    tests = [{"id": str(i), "history": said[i], "evaluation": wants} for i in range(n)]
    Path("config.json").write_text(json.dumps({"system_prompt": SYSTEM, "test_cases": tests}))
    schema = {"type": "dict", "properties": {"order": {"type": "integer"}}}
    tool = {"name": "find", "description": "Finds an order.", "parameters": schema}
    rows = (
        {"id": f"simple_{i}", "question": [said[i]], "function": [tool]}
        | {"ground_truth": [{"find": {"order": [i]}}]}
        for i in range(n)
    )
    Path("bfcl.json").write_text("\n".join(map(json.dumps, rows)))
    return lambda: (
        wb.load_calibrate("config.json", model=wb.model(), judge_model=wb.model()),
        wb.load_bfcl("bfcl.json", "bfcl.json"),
    )


def _generating(script, n, make):
    def work():
        with scripted(script) as model:
            assert len(make(model).cases) > n / 2

    return work


def _words(count):
    return " ".join(duplicates.name(random) for _ in range(count))


@entry("generate", "API", 50)
def generate(n):
    """From seeds (with the mock's CPU)"""
    seeds, grid = wb.example().where(task="reply")[:5], {"topic": [*"abcd"], "field": [*"xyz"]}
    return _generating(
        generation.write, n, lambda model: wb.generate(seeds, grid, n=n, model=model)
    )


@entry("generate", "API", 50)
def generate_calls(n):
    """Cases that expect tool calls (with the mock's CPU)"""
    example = wb.example()
    seeds, grid = example.where(task="extract")[:5], {"topic": [*"abcd"], "field": [*"xyz"]}

    def script(request):
        age, name = random.randrange(18, 48), duplicates.name(random)
        turns = [{"assistant": "Name and age?", "user": f"I am {name}, {age}. {_words(6)}"}]
        calls = [{"name": "save_form", "args": {"name": name, "age": age}}]
        written = json.dumps({"turns": turns, "expected_tool_calls": calls})
        return written if "You write" in request["messages"][0]["content"] else None

    return _generating(
        script, n, lambda model: wb.generate(seeds, grid, n=n, model=model, tools=example.tools)
    )


@entry("generate", "API", 50)
def generate_from_documents(n):
    """From documents (with the mock's CPU)"""
    fact = "Registration is free for every mother in the district."

    def script(request):
        written = {"quote": fact, "question": f"What is the fee at {_words(6)}?", "answer": "None."}
        return json.dumps(written) if "You write" in request["messages"][0]["content"] else None

    Path("guide.md").write_text("".join(f"# {_words(1)}\n{fact} {_words(90)}.\n" for _ in range(n)))
    return _generating(
        script, n, lambda model: wb.generate_from_documents("guide.md", n=n, model=model)
    )


@entry("generate", "API", 50)
def paraphrase(n):
    """`vary` with paraphrases (with the mock's CPU)"""
    cases = [{"input": _words(9), "criteria": "Answers."} for _ in range(n)]

    def script(request):
        written = json.dumps({"messages": [_words(9)]})
        return written if "You rewrite" in request["messages"][0]["content"] else None

    return _generating(script, n, lambda model: wb.vary(cases, ["paraphrase"], model=model))


@entry("generate", "API", 100)
def vary(n):
    """`vary` with typos and speech noise, and `near_duplicates`"""
    cases = duplicates.planted(duplicates.form, n)
    return lambda: wb.near_duplicates(wb.vary(cases, ["typos", "speech_noise"]).cases)


@entry("generate", "panel", 200)
def review_panel(n):
    """Open the review, and accept a tenth"""
    cases = mixed_cases(n)

    def work():
        panel = wb.widgets.review_cases(cases, "accepted.jsonl")
        for row in panel.rows()[::10]:
            panel.show(row["id"]), panel.decide(row["id"], "accepted")

    return work
