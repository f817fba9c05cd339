"""Work outlives a machine whose disk is lost, and nothing is written where SQLite can't work."""

import os
import shutil
import signal
import threading

import pytest
from children import child

import workbench as wb
from workbench.store import backup, colab

POLITE = wb.Question("polite", "It is polite.")


def first_run(name="first"):
    cases = [{"input": f"{name} {n}", "output": "Yes."} for n in range(6)]
    return wb.evaluate(cases, None, name=name, progress=False)


def label(run, count, reason="कृपया\u2028है"):
    session = wb.labelling(run, "asha", POLITE)
    for _ in range(count):
        session.label(True, reason)


@pytest.fixture
def drive(tmp_path):
    yield tmp_path / "drive" / "MyDrive" / "work"
    for running in [*backup._backups.values()]:
        running.stop()
    backup._backups.clear()


@pytest.fixture
def new_runtime(tmp_path, monkeypatch):
    return lambda name: monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / name))


@pytest.fixture
def in_colab(tmp_path, monkeypatch):
    mounts = tmp_path / "mounts"
    mounts.write_text(f"overlay / overlay rw 0 0\ndrive {tmp_path}/drive fuse.drive rw 0 0\n")
    monkeypatch.setattr(colab, "MOUNTS", mounts)
    monkeypatch.setenv("COLAB_RELEASE_TAG", "release-colab")


def label_and_die(line, drive):
    run = first_run()
    wb.backup_workspace(drive)
    label(run, 4)
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.slow
def test_every_acknowledged_label_outlives_a_killed_runtime(drive, workspace):
    with child(label_and_die, drive) as runtime:
        runtime.hear_all()
    shutil.rmtree(workspace)
    assert wb.backup_workspace(drive)["labels"] == 4
    assert wb.labels()["reason"].tolist() == ["कृपया\u2028है"] * 4
    assert wb.labelling("first", "asha", POLITE).progress()["done"] == 4


def test_a_run_is_copied_unasked(drive, monkeypatch, new_runtime):
    monkeypatch.setattr(backup, "EXPORT_EVERY_S", 0)
    monkeypatch.setattr(backup, "LOOK_EVERY_S", 0.01)
    wb.backup_workspace(drive)
    first_run()
    while not [*drive.glob("*-1.wb")]:
        threading.Event().wait(0.01)
    wb.backup_workspace(None)
    new_runtime("second")
    assert wb.backup_workspace(drive)["runs"] == 1


def test_two_runtimes_share_a_folder_and_a_label_is_logged_once(drive, new_runtime):
    for name in "one", "two":
        new_runtime(name)
        wb.backup_workspace(drive)
        label(first_run(name), 2)
    for name in "one", "two":
        new_runtime(name)
        wb.backup_workspace(None)
    new_runtime("three")
    wb.backup_workspace(drive)
    assert sorted(wb.list_runs()["name"]) == ["one", "two"] and len(wb.labels()) == 4
    assert sum(log.read_bytes().count(b"\n") for log in drive.glob("*.jsonl")) == 4


def test_torn_files_are_named_and_the_rest_comes_back(drive, new_runtime):
    run = first_run()
    wb.backup_workspace(drive)
    label(run, 3)
    wb.backup_workspace(None)
    for file in *drive.glob("*-1.wb"), *drive.glob("*.jsonl"):
        file.write_bytes(file.read_bytes()[: -20 if file.suffix == ".jsonl" else 5000])
    new_runtime("second")
    with pytest.warns(UserWarning) as said:
        merged = wb.backup_workspace(drive)
    assert (merged["runs"], merged["labels"]) == (1, 2)
    assert "not a whole file" in str(said[0].message) and "1 of its lines" in str(said[1].message)


def test_a_deleted_run_stays_away_and_old_exports_go(drive, new_runtime):
    first_run(), first_run("second")
    for age, name in enumerate(["a", "b", "c", "d"]):
        wb.backup_workspace(drive)
        if name == "b":
            wb.delete_runs("first")
        wb.backup_workspace(None)
        for file in sorted(drive.glob("*.wb")):
            if file.stat().st_mtime > 100:
                os.utime(file, (0, 10 * age + int(file.stem[-1])))
        new_runtime(name)
    wb.backup_workspace(drive)
    assert wb.list_runs()["name"].tolist() == ["second"]
    assert len([*drive.glob("*.wb")]) == 3


def test_a_rater_hears_when_the_backup_fails_and_loses_nothing(drive, monkeypatch):
    monkeypatch.setattr(backup, "LOOK_EVERY_S", 1000)
    run = first_run()
    wb.backup_workspace(drive)
    away = drive.rename(drive.with_name("away"))
    with pytest.raises(wb.WorkbenchError, match="in the workspace, but its backup"):
        label(run, 1)
    away.rename(drive)
    label(run, 1)
    assert [log.read_bytes().count(b"\n") for log in drive.glob("*.jsonl")] == [2]


@pytest.mark.parametrize("by", ["variable", "folder"])
def test_a_workspace_on_drive_is_refused_before_a_write(in_colab, drive, monkeypatch, by):
    drive.mkdir(parents=True)
    monkeypatch.chdir(drive)
    monkeypatch.setenv("WORKBENCH_DIR", str(drive / "new") if by == "variable" else "")
    with pytest.raises(wb.InputError, match=r"(?s)Google Drive.*wb\.backup_workspace"):
        first_run()
    assert [*drive.iterdir()] == []


def test_a_backup_on_the_runtimes_own_disk_is_refused(in_colab, tmp_path):
    with pytest.raises(wb.InputError, match="not on a mounted Drive"):
        wb.backup_workspace(tmp_path / "not mounted")
    assert not (tmp_path / "not mounted").exists()


@pytest.mark.parametrize("panel", ["label", "notes"])
def test_a_participant_is_told_until_there_is_a_backup(in_colab, drive, recwarn, panel):
    run, asked = first_run(), [POLITE] * (panel == "label")
    with pytest.warns(UserWarning, match="lost when this Colab runtime ends"):
        getattr(wb.widgets, panel)(run, "asha", *asked)
    wb.backup_workspace(drive)
    getattr(wb.widgets, panel)(run, "asha", *asked)
    assert not [each for each in recwarn if "Colab" in str(each.message)]
