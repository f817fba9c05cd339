"""A workspace of every released format opens whole. Mend the code, never a stored workspace."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from formats.make import CASES, CLEAR, FORMATS, agent, frames
from helpers import stored_bytes

import workbench as wb
from workbench.store.migrations import MIGRATIONS


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def old(request, workspace, tmp_path, monkeypatch):
    """The stored folder, of which the test's workspace is a copy."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FORMATS / str(request.param), workspace)
    return FORMATS / str(request.param)


def assert_same_frames(old):
    """A later release may add columns."""
    found = frames()
    for name, rows in json.loads((old / "frames.json").read_text(encoding="utf-8")).items():
        assert [{column: row[column] for column in rows[0]} for row in found[name]] == rows, name


def test_it_gives_the_same_frames(old):
    assert_same_frames(old)


def test_the_same_outputs_are_the_same_items_and_keep_their_labels(old):
    first, fresh = wb.load_run("first"), wb.evaluate(CASES, agent, [CLEAR])
    assert list(fresh.outputs["item"].dropna()) == list(first.outputs["item"].dropna())
    labels = wb.labels(fresh).query("kind == 'human' and evaluator == 'clear'")
    assert list(labels["label"]) == [3, 3] and not labels["set_aside"].any()


def test_work_goes_on_from_where_it_stopped(old, model):
    session = wb.load_task("pilot").labelling("मीना")
    assert session.progress() == {"done": 1, "skipped": 1, "total": 3}
    session.label({"polite": True, "clear": 2})
    assert session.progress()["done"] == 2

    judge = wb.load_judge("polite", model=model)
    assert judge.prompt == "The reply is polite and warm."

    def form(output_files):
        return all(Path(file).read_bytes() == b"Name:\nAge:\n" for file in output_files)

    scores = wb.load_run("first").rescore([judge, form]).scores.set_index(["case_id", "evaluator"])
    assert scores.loc["file", "passed"].tolist() == [True, True]


def test_it_merges_into_a_new_workspace(old, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "new"))
    wb.merge_workspace(workspace / "workspace.sqlite")
    assert_same_frames(old)


def test_an_export_of_it_merges(old, workspace, tmp_path, monkeypatch):
    """An export is the database, with its files in a table."""
    with closing(sqlite3.connect(file := workspace / "workspace.sqlite")) as db, db:
        db.execute("CREATE TABLE files (suffix TEXT NOT NULL, content BLOB NOT NULL)")
        for kept in (workspace / "files").iterdir():
            db.execute("INSERT INTO files VALUES (?, ?)", (kept.suffix, kept.read_bytes()))
    before = file.read_bytes()
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "new"))
    assert wb.merge_workspace(file)["files"] == 1
    assert_same_frames(old)
    assert file.read_bytes() == before


def test_no_released_migration_has_changed(old, workspace):
    def schema(db):
        return db.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()

    with (
        closing(sqlite3.connect(":memory:")) as today,
        closing(sqlite3.connect(workspace / "workspace.sqlite")) as then,
    ):
        for statements in MIGRATIONS[: int(old.name)]:
            today.executescript(";".join(statements))
        assert schema(today) == schema(then)


def test_it_holds_no_path_of_the_machine_that_made_it(old):
    assert not re.findall(rb"/(?:tmp|home|work|root|Users)/|[A-Z]:\\\\", stored_bytes(old))
