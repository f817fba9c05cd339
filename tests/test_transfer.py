"""`wb.export_workspace` and `wb.merge_workspace`."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from judged_runs import judged, label, people

import workbench as wb

CASES = [{"id": f"c{i}", "input": f"q{i}"} for i in range(6)]


@pytest.fixture
def move_to(tmp_path, monkeypatch):
    return lambda name: monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / name))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "work.wb"


def contents():
    with closing(sqlite3.connect(Path(os.environ["WORKBENCH_DIR"], "workspace.sqlite"))) as db:
        return list(db.iterdump())


def test_everything_arrives_and_only_once(server, model, move_to, file):
    run, judge = judged(server, model, n=20)
    label(run, range(20))
    wb.Lab(judge, run).run("Pass multiples of 2.")
    wb.task(run, ["even"], ["asha", "ravi"], n=4)
    tasks = wb.list_tasks()
    wb.export_workspace(file)

    move_to("laptop")
    wb.evaluate(CASES, lambda input: "mine", name="mine")
    assert wb.merge_workspace(file)["labels"] == 20
    here = wb.load_run("first")
    assert here.scores.equals(run.scores) and wb.labels(here).equals(wb.labels(run))
    assert wb.list_tasks().equals(tasks)
    assert len(wb.load_run("mine").outputs) == 6
    before = contents()
    assert repr(wb.merge_workspace(file)) == "Nothing was new."
    assert contents() == before
    here.rescore([wb.load_judge("even", 2, model=model)])
    assert server.stats.requests == 40


def test_labels_from_both_sides_are_kept(server, model, move_to, file):
    run, _ = judged(server, model, n=4)
    wb.export_workspace(file)
    label(run, [0, 1])
    move_to("other")
    wb.merge_workspace(file)
    label(wb.load_run("first"), [1, 2], wrong=[1])
    wb.export_workspace(file)
    move_to("workspace")
    with pytest.raises(wb.InputError, match='"asha" labelled on both sides, and differs on 1 '):
        wb.merge_workspace(file)
    assert len(people(run, history=True)) == 2
    wb.merge_workspace(file, same_people=True)
    assert [*people(run, history=True)["label"]] == [True, False, True, True]


def test_two_people_of_one_name_are_pooled_as_the_refusal_says(server, model, move_to, tmp_path):
    label(judged(server, model, n=4)[0], [0, 1], wrong=[1])
    theirs = wb.save_labels(tmp_path / "theirs.csv", rater="asha")
    move_to("mine")
    run, _ = judged(server, model, n=4)
    label(run, [1])
    assert wb.add_labels(theirs, rater="ravi") == 2
    assert people(run)["rater"].value_counts().to_dict() == {"ravi": 2, "asha": 1}
    with pytest.raises(wb.InputError, match="names several raters"):
        wb.add_labels(wb.save_labels(tmp_path / "both.csv"), rater="meera")
    assert wb.add_labels(wb.save_labels(tmp_path / "own.csv", rater="asha"), rater="meera") == 0


def test_recorded_outputs_keep_their_order_and_their_corrected_rate(move_to, file):
    def graded():
        cases = [{"input": f"q{n}", "output": f"a{n}"} for n in range(30)]
        run = wb.evaluate(cases, None, wb.Question("kind", "It is kind."))
        return run, wb.labelling(run, "asha")

    (run, session), seen = graded(), []
    for _ in range(12):
        seen.append(session.item.id)
        session.label(True)
    assert graded()[0].summary()["labels"].tolist() == run.summary()["labels"].tolist() == [12]
    wb.export_workspace(file)
    move_to("neighbour")
    assert graded()[1].item.id == seen[0]
    graded()[1].label(True)
    wb.merge_workspace(file)
    assert graded()[0].summary()["labels"].tolist() == [12]


def answer(model, **options):
    agent = wb.chat_agent(model, "Answer.")
    return wb.evaluate(
        CASES, agent, [wb.checks.contains("a")], name="r", resume=True, concurrency=1, **options
    )


def test_a_run_that_is_further_along_wins_either_way(model, move_to, tmp_path):
    answer(model, max_calls=2)
    early = wb.export_workspace(tmp_path / "early.wb")
    move_to("other")
    wb.merge_workspace(early)
    done = answer(model)
    assert not wb.merge_workspace(early).total() and done.finished
    late = wb.export_workspace(tmp_path / "late.wb")
    move_to("workspace")
    wb.merge_workspace(late)
    assert wb.load_run("r").finished and wb.load_run("r").scores.equals(done.scores)


def test_a_run_that_went_two_ways_becomes_two_runs(server, model, move_to, file):
    server.script = lambda request: "shared"
    answer(model, max_calls=2)
    wb.export_workspace(file)
    server.script = lambda request: "ours"
    answer(model)
    move_to("other")
    wb.merge_workspace(file)
    server.script = lambda request: "theirs"
    answer(model)
    wb.export_workspace(file)
    move_to("workspace")
    assert [wb.merge_workspace(file)["runs"] for _ in range(2)] == [1, 0]
    assert sorted(wb.load_run("r").outputs["output"]) == ["ours"] * 4 + ["shared"] * 2
    assert sorted(wb.load_run("r (merged)").outputs["output"]) == ["shared"] * 2 + ["theirs"] * 4


def test_an_export_never_replaces_work_that_it_lacks(move_to, file):
    wb.evaluate(CASES, lambda input: "yesterday")
    saved = wb.export_workspace(file).read_bytes()
    move_to("fresh runtime")
    wb.evaluate(CASES, lambda input: "today")
    with pytest.raises(wb.InputError, match="holds work that this workspace lacks"):
        wb.export_workspace(file)
    assert file.read_bytes() == saved
    wb.merge_workspace(file)
    assert wb.export_workspace(file).read_bytes() != saved


def changed(statement):
    def change(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute(statement)

    return change


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (changed("PRAGMA user_version = 999"), "newer eval-workbench"),
        (changed("DROP TABLE scores"), "not a whole file"),
        (changed("ALTER TABLE labels ADD COLUMN extra"), "columns"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "not a whole file"),
        (lambda path: path.write_text("item,label\n" * 100), "use wb.add_labels"),
        (lambda path: path.write_bytes(b""), "not a whole file"),
    ],
)
def test_a_wrong_file_is_refused_and_nothing_changes(move_to, file, damage, complaint):
    wb.evaluate(CASES, lambda input: "theirs")
    damage(wb.export_workspace(file))
    move_to("other")
    wb.evaluate(CASES, lambda input: "ours")
    before = contents(), file.read_bytes()
    with pytest.raises(wb.WorkbenchError, match=complaint):
        wb.merge_workspace(file)
    assert (contents(), file.read_bytes()) == before
