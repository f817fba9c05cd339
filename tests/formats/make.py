"""Makes a small workspace of today's format, which every later release must open.

Run `PYTHONPATH=tests python tests/formats/make.py` after adding a migration, and commit the new
folder. Never change an older one. The verdicts are the mock server's, and the labels are scripted.
"""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from mock_openai import MockOpenAI, Settings, serving

import workbench as wb
from workbench.store.migrations import MIGRATIONS
from workbench.traces.writer import flush

FORMATS = Path(__file__).resolve().parent
CLEAR = wb.Question("clear", "How clear is it?", scale={1: "muddled", 2: "passable", 3: "plain"})
CASES = [
    {"id": "text", "input": "मेरा कार्ड कब आएगा?", "expected": "कल", "district": "Gaya"},
    {
        "id": "call",
        "history": [
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": "Your age?"},
            {"role": "user", "content": "31"},
        ],
        "expected_tool_calls": [{"name": "save", "args": {"age": 31}}],
    },
    {"id": "file", "input": "Send the form.", "criteria": "It attaches the form."},
    {"id": "crash", "input": "Anything else?"},
]


def agent(messages):
    input = messages[-1]["content"]
    if input == "31":
        return wb.Output("Saved.", [{"name": "save", "args": {"age": 31}}])
    if input == "Send the form.":
        Path("form.txt").write_bytes(b"Name:\nAge:\n")
        return wb.Output("Here it is.", files=["form.txt"])
    if input == "Anything else?":
        raise ValueError("no more")
    return "कल आएगा।"


# Its traceback is stored, and should not name a folder of this machine.
agent.__code__ = agent.__code__.replace(co_filename="make.py")


def short(output):
    return len(output) < 10


def fill(model):
    polite = wb.Judge("polite", "The reply is polite.", model=model)
    run = wb.evaluate(CASES, agent, [polite, short, CLEAR], name="first")
    run.rescore([polite.edit("The reply is polite and warm."), CLEAR], name="second")
    task = wb.task(run, None, ["asha", "मीना"], overlap=2, name="pilot")
    for rater in task.raters:
        session = task.labelling(rater)
        session.label({"polite": False, "clear": 1})
        session.undo()
        session.label({"polite": True, "clear": 3}, "ठीक है")
        session.skip()
    task.revoke("asha")
    notes = wb.notes(run, evaluators=[])
    notes.reading("asha").note("It does not say when.")
    notes.split(notes.all["mode"].iloc[0], notes.all.index[0], "No date")
    imported = {"case_id": "file", "evaluator": "polite", "rater": "ravi", "label": "fail"}
    wb.add_labels([imported], run=run)
    wb.trace(lambda input, district: "कल आएगा।", version="v1")("कब?", "Gaya")
    flush()
    run.check(max_errors=1)
    wb.delete_runs(wb.evaluate(CASES[:1], agent, [short]))


def frames():
    """What a user sees of the workspace, as JSON values."""
    seen = {
        "runs": wb.list_runs(),
        "labels": wb.labels(history=True),
        "tasks": wb.list_tasks(),
        "traces": wb.load_traces(),
    }
    for name in ("first", "second"):
        run = wb.load_run(name)
        seen |= {f"{name} outputs": run.outputs, f"{name} scores": run.scores}
    texts = {name: f.to_json(orient="records", date_format="iso") for name, f in seen.items()}
    here = json.dumps(str(run.path / "files")).replace("/", "\\/")[1:-1]
    return {name: json.loads(text.replace(here, "files")) for name, text in texts.items()}


def main():
    if (folder := FORMATS / str(len(MIGRATIONS))).exists():
        raise SystemExit(f"{folder} exists, and must stay as it is.")
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ.update(WORKBENCH_DIR="workspace", WORKBENCH_EMBEDDING_MODEL="none")
        with serving(MockOpenAI(Settings()).application()) as address:
            fill(wb.model("mock", base_url=f"{address}/v1"))
        expected = json.dumps(frames(), ensure_ascii=False, indent=1)
        shutil.copytree("workspace/files", folder / "files")
        shutil.copy("workspace/workspace.sqlite", folder)
    (folder / "frames.json").write_text(expected + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
