"""Nothing is lost to a kill, a full disk, a second process or a newer release's workspace."""

import asyncio
import random
import resource
import sqlite3
import time
import zipfile
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from pathlib import Path

import pytest
from children import child, said_by
from helpers import echo, questions, short
from labelled_runs import POLITE, history, label_some, recorded

import workbench as wb
from workbench.cli import main
from workbench.traces.writer import flush

pytestmark = pytest.mark.slow


def sql(workspace, statement):
    with closing(sqlite3.connect(workspace / "workspace.sqlite")) as db:
        return db.execute(statement).fetchall()


def nightly(agent, n):
    return wb.evaluate(questions(n), {"a": agent}, [short], name="nightly", resume=True)


def assert_whole(run, n):
    assert run.finished
    assert list(run.outputs["output"]) == [echo(case["input"]) for case in questions(n)]
    assert list(run.scores["status"]) == ["ok"] * n


class Agent:
    """It is the same agent to `resume` whether or not it `stalls` on one case."""

    def __init__(self, tell=lambda input: None, stalls=False):
        self.harness = ContextVar("no part of a version", default=(tell, stalls))

    async def __call__(self, input):
        tell, stalls = self.harness.get()
        tell(input)
        if stalls:
            await asyncio.sleep(600 if input == "Question 7?" else random.random() / 50)
        return echo(input)


def run_until_killed(line):
    nightly(Agent(line.send, stalls=True), 2000)


def test_a_run_that_is_killed_again_and_again_resumes(workspace):
    chance, saved = random.Random(0), 0
    for _ in range(8):
        with child(run_until_killed) as running:
            for _ in range(min(chance.randrange(1, 200), 2000 - saved)):
                running.hear()
            time.sleep(chance.random() / 20)
        assert sql(workspace, "PRAGMA integrity_check") == [("ok",)]
        run = wb.load_run("nightly")
        assert not run.finished and len(run.outputs) >= saved
        saved = len(run.outputs)
    asked = []
    assert_whole(nightly(Agent(asked.append), 2000), 2000)
    assert len(asked) == 2000 - saved < 2000


def label_and_say_so(line, reason=""):
    session = wb.labelling(wb.load_run("first"), "asha")
    while item := session.item:
        session.label(True, reason)
        line.send(item.id)


def test_every_acknowledged_label_outlasts_a_kill(workspace):
    run, chance, acknowledged = recorded(5000), random.Random(1), []
    for _ in range(8):
        with child(label_and_say_so) as rater:
            acknowledged += [rater.hear() for _ in range(chance.randrange(1, 5))]
            time.sleep(chance.random() / 50)
            rater.process.kill()
            acknowledged += rater.hear_all()
        assert sql(workspace, "PRAGMA integrity_check") == [("ok",)]
        assert set(acknowledged) <= {label.item for label in history(run)}
    session = wb.labelling(run, "asha")
    label_some(session, 3)
    items = [label.item for label in history(run)]
    assert len(items) == len(set(items)) == session.progress()["done"] >= len(acknowledged) + 3


@contextmanager
def disk_that_fills_at(size, line):
    """No file may grow past `size`. Sends our error, and lets any other end the process."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    with pytest.raises(wb.WorkbenchError) as refusal:
        yield
    line.send(str(refusal.value))


def run_on_a_full_disk(line):
    with disk_that_fills_at(400_000, line):
        nightly(echo, 1500)


def test_a_full_disk_stops_a_run_which_then_resumes():
    assert "needs free space" in said_by(run_on_a_full_disk)[0]
    assert not wb.load_run("nightly").finished
    assert_whole(nightly(echo, 1500), 1500)


def return_file(made):
    return nightly(lambda input: made, 1)


def keep_a_file_on_a_full_disk(line, made):
    with disk_that_fills_at(400_000, line):
        return_file(made)


def test_a_file_that_finds_no_room_is_not_the_agents_failure(tmp_path, workspace):
    (made := tmp_path / "made.bin").write_bytes(bytes(500_000))
    assert "needs free space" in said_by(keep_a_file_on_a_full_disk, made)[0]
    assert not list((workspace / "files").iterdir())
    assert wb.load_run("nightly").outputs.empty
    assert return_file(made).outputs["error"].isna().tolist() == [True]


def label_on_a_full_disk(line, size):
    with disk_that_fills_at(size, line):
        label_and_say_so(line, "why " * 400)


def test_a_full_disk_acknowledges_only_labels_that_are_stored(workspace):
    run = recorded(200)
    size = (workspace / "workspace.sqlite").stat().st_size + 20_000
    *acknowledged, error = said_by(label_on_a_full_disk, size)
    assert "needs free space" in error
    assert acknowledged == [label.item for label in history(run)] != []
    label_some(wb.labelling(run, "asha"), 3)
    assert len({label.item for label in history(run)}) == len(history(run)) == len(acknowledged) + 3


def save_on_a_full_disk(line, folder):
    run = wb.load_run("first")
    for save in saves(run, folder):
        with disk_that_fills_at(40_000, line):
            save()


def saves(run, folder):
    return [
        lambda: wb.export_workspace(folder / "work.wb"),
        lambda: wb.save_labels(folder / "labels.csv", run),
        lambda: wb.save_page(run, folder / "page.html"),
        lambda: wb.load_task("pilot").packets(folder),
    ]


def test_a_full_disk_spoils_no_file_that_was_saved_before(tmp_path):
    run, folder = recorded(30), tmp_path / "saved"
    session = wb.task(run, None, ["asha"], name="pilot").labelling("asha")
    for _ in range(25):
        session.label(True, "why " * 450)
    for save in saves(run, folder):
        save()
    before = contents(folder)
    assert len(said_by(save_on_a_full_disk, folder)) == len(before) == 4
    assert contents(folder) == before


def run_and_label(line, name):
    line.send("ready")
    line.recv()
    run = wb.evaluate(questions(15), {"a": echo}, [short, POLITE], name=name)
    label_some(wb.labelling(run, name), 15)


def test_processes_share_a_workspace_from_its_first_moment():
    names = ["asha", "ravi", "john"]
    with ExitStack() as stack:
        processes = [stack.enter_context(child(run_and_label, name)) for name in names]
        assert [each.hear() for each in processes] == ["ready"] * 3
        for each in processes:
            each.line.send("go")
        assert [(each.hear_all(), each.process.exitcode) for each in processes] == [([], 0)] * 3
    assert list(wb.list_runs()["finished"]) == [True] * 3
    assert sorted(label.rater for label in history(wb.load_run("asha"))) == sorted(names * 15)


def test_a_run_that_another_process_is_making_is_not_resumed_twice():
    with child(run_until_killed) as running:
        running.hear()
        with pytest.raises(wb.InputError, match="still going, in another process"):
            nightly(Agent(), 2000)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_newer_workspace_is_refused_untouched(workspace, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    run = recorded(3)
    task = wb.task(run, None, ["asha"])
    session, item = task.labelling("asha"), run.outputs["item"][0]
    wb.export_workspace("work.wb")
    wb.save_cases([{"input": "Hi", "expected": "Hi"}], "cases.csv")
    Path("a.wav").write_bytes(b"RIFF")
    with zipfile.ZipFile("clips.zip", "w") as archive:
        archive.write("a.wav")
    sql(workspace, "PRAGMA user_version = 999")
    before = contents(workspace)

    labels = [{"item": item, "evaluator": "polite", "rater": "asha", "label": True}]
    for attempt in [
        lambda: wb.evaluate(questions(1), echo),
        lambda: wb.evaluate([{"audio": "a.wav"}], lambda audio: "heard"),
        lambda: wb.speech.load_clips("clips.zip"),
        lambda: nightly(echo, 1),
        lambda: run.rescore([short]),
        wb.list_runs,
        lambda: wb.load_run("first"),
        lambda: wb.load_judge("polite"),
        lambda: wb.labels(run),
        lambda: wb.add_labels(labels),
        lambda: wb.save_labels("labels.csv", run),
        lambda: session.label(True),
        lambda: wb.task(run, None, ["ravi"]),
        wb.list_tasks,
        wb.load_task,
        lambda: task.serve(port=0),
        lambda: task.revoke("asha"),
        lambda: task.packets("packets"),
        lambda: wb.export_workspace("other.wb"),
        lambda: wb.merge_workspace("work.wb"),
        wb.load_traces,
        lambda: wb.delete_traces(older_than="1 day"),
        lambda: wb.drift("first"),
    ]:
        with pytest.raises(wb.WorkbenchError, match="newer eval-workbench"):
            attempt()
        assert contents(workspace) == before

    for command in (["serve"], ["run", "cases.csv", "--agent", "helpers:echo"]):
        assert main(command) == 2
        assert "newer eval-workbench" in capsys.readouterr().err
    assert wb.trace(echo)("Hello") == echo("Hello")
    flush()
    assert contents(workspace) == before
