"""A workspace as one file, and merging such a file into another workspace."""

from __future__ import annotations

import json
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.records import digest, to_json
from workbench.store._sql import connect, format_of, migrate, transaction
from workbench.store.deletion import erase_again
from workbench.store.files import keep_bytes, kept_files
from workbench.store.lineage import NO_RUN
from workbench.store.runs import NEXT_NUMBER, ScoreRow
from workbench.store.workspace import FILE, Workspace

if TYPE_CHECKING:
    from workbench._typing import PathLike

LARGEST_FILE_MB = 900
"""SQLite holds no value of over 1 GB."""

_FIRST_TABLES = {"runs", "outputs", "scores", "answers", "evaluators", "labels"}
_BY_RUN = {
    "outputs": "row, item, status, error, record",
    "scores": ", ".join(ScoreRow._fields),
}
_NOTES_BY_RUN = {
    "answer_uses": "row, key",
    "checks": "at, record",
    "served_models": "kind, name, asked, reported",
}
_DELETIONS = ("deleted_runs", "deleted_traces")
# The first row in which both sides have a result, and the results differ.
_FIRST_CONFLICT = """
    SELECT t.row, t.item, t.status FROM theirs.outputs t JOIN main.outputs o USING (row)
    WHERE t.run = :theirs AND o.run = :ours AND 'error' NOT IN (t.status, o.status)
        AND t.item IS NOT o.item
    UNION ALL
    SELECT t.row, t.passed, t.value FROM theirs.scores t JOIN main.scores o USING (row, evaluator)
    WHERE t.run = :theirs AND o.run = :ours AND 'error' NOT IN (t.status, o.status)
        AND (t.passed IS NOT o.passed OR t.value IS NOT o.value)
    ORDER BY 1, 2, 3 LIMIT 1"""

_LATEST_LABELS = """
    SELECT id, item, rater, json_extract(record, '$.label') AS label, max(at),
        json_array(item, evaluator, lower(rater), json_extract(record, '$.rubric')) AS slot
    FROM {}.labels GROUP BY slot"""
# A name under which each side gave an item a verdict that differs, and that the other never saw.
_DISAGREEING_RATER = f"""
    SELECT o.rater, count(DISTINCT o.item)
    FROM ({_LATEST_LABELS.format("theirs")}) t JOIN ({_LATEST_LABELS.format("main")}) o USING (slot)
    WHERE t.label != o.label
        AND t.id NOT IN (SELECT id FROM main.labels) AND o.id NOT IN (SELECT id FROM theirs.labels)
    GROUP BY o.rater LIMIT 1"""


class Merged(Counter[str]):
    """How many rows of each kind a merge brought."""

    def __repr__(self) -> str:
        brought = ", ".join(f"{kind}: {n:,}" for kind, n in self.items() if n)
        return f"Merged. New {brought}." if brought else "Nothing was new."


def export_workspace(path: PathLike) -> Path:
    """Save every run, label, task, judge version, cached verdict and kept file as one file.

    Traces are left out. An earlier export is replaced only if this workspace has all its work.

    Args:
        path: The file to write, outside the workspace, such as "work.wb".

    Returns:
        The file's path.
    """
    workspace, path = Workspace.find(), Path(path).expanduser()
    if not workspace.path.exists():
        raise InputError(f"There is nothing to export: {workspace.folder} holds no workspace yet.")
    if path.is_dir() or path.resolve().parent == workspace.folder.resolve():
        raise InputError(f'Expected a file outside the workspace, such as "work.wb", not {path}.')
    with snapshot_of(workspace, replacing=path) as snapshot:
        draft = path.with_name(f".{path.name}.part")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(snapshot, draft).replace(path)
        except OSError as error:
            raise InputError(f"{path} can't be written: {error.strerror}.") from None
        finally:
            with suppress(OSError):
                draft.unlink()
    return path


@contextmanager
def snapshot_of(workspace: Workspace, replacing: Path | None = None) -> Iterator[Path]:
    """Yield an export on the local disk, to be copied: SQLite can't work on a Drive mount."""
    with TemporaryDirectory() as folder:
        snapshot = Path(folder) / FILE
        with workspace.explaining():
            with closing(connect(workspace)) as db:
                db.execute("VACUUM INTO ?", (str(snapshot),))
            with closing(sqlite3.connect(snapshot, isolation_level=None)) as db:
                # Users' words stay on this machine.
                if sum(db.execute(f"DELETE FROM {t}").rowcount for t in ("traces", "received")):
                    db.execute("VACUUM")
            if replacing and replacing.exists() and replacing.stat().st_size:
                _check_nothing_is_lost(replacing, snapshot)
            _pack_files(workspace, snapshot)
        yield snapshot


def merge_workspace(path: PathLike, *, same_people: bool = False) -> Merged:
    """Add whatever an exported workspace has and this one lacks, all of it or none.

    Args:
        path: A file from `export_workspace`.
        same_people: A rater whose verdicts differ on the two sides may be two people under one
            name, which is refused. Pass True if it is one person, whose later label then counts.

    Returns:
        How many runs, labels and other rows were new, by kind.
    """
    return merge_export(Workspace.find(), Path(path).expanduser(), same_people)


def merge_export(
    workspace: Workspace, path: Path, same_people: bool, deleted_runs: bool = True
) -> Merged:
    """As `merge_workspace`. Without `deleted_runs`, a run that was deleted here stays away."""
    with _checked_copy(path) as copy, closing(connect(workspace)) as db, workspace.explaining():
        erase_again(copy, db, runs_too=not deleted_runs)
        db.execute("ATTACH ? AS theirs", (str(copy),))
        if not same_people:
            _check_rater_names(db)
        brought = _unpack_files(copy, workspace)  # First, so that no run is ever without its own.
        with transaction(db):
            merged = _merge(db)
    merged["files"] = brought
    return merged


def _pack_files(workspace: Workspace, snapshot: Path) -> None:
    if large := [f for f in kept_files(workspace) if f.stat().st_size > LARGEST_FILE_MB * 10**6]:
        raise InputError(
            f"{large[0]} is over {LARGEST_FILE_MB} MB, too large for an export. Copy the folder "
            f"{workspace.folder} instead, while nothing is using it."
        )
    with closing(sqlite3.connect(snapshot)) as db, db:
        db.execute("CREATE TABLE files (suffix TEXT NOT NULL, content BLOB NOT NULL)")
        rows = ((file.suffix, file.read_bytes()) for file in kept_files(workspace))
        db.executemany("INSERT INTO files VALUES (?, ?)", rows)


def _unpack_files(copy: Path, workspace: Workspace) -> int:
    before = len(kept_files(workspace))
    with closing(sqlite3.connect(copy)) as db:
        if "files" in _tables(db):
            for suffix, content in db.execute("SELECT suffix, CAST(content AS BLOB) FROM files"):
                keep_bytes(workspace, content, str(suffix))
    return len(kept_files(workspace)) - before


def _check_nothing_is_lost(path: Path, snapshot: Path) -> None:
    """Refuse to replace an export that has work which the snapshot lacks, as in a new Colab."""
    with _checked_copy(path) as old, closing(sqlite3.connect(snapshot, isolation_level=None)) as db:
        erase_again(old, db, runs_too=True)
        db.execute("ATTACH ? AS theirs", (str(old),))
        db.execute("BEGIN")  # Only to count: the new export is of this workspace alone.
        brought = _merge(db)
        db.execute("ROLLBACK")
        if brought.total() > brought["answers"]:  # Those may have gone with something deleted.
            raise InputError(
                f"{path.name} holds work that this workspace lacks, so it was not replaced. Call "
                f"wb.merge_workspace({str(path)!r}) first, or choose another name."
            )


def _check_rater_names(db: sqlite3.Connection) -> None:
    if found := db.execute(_DISAGREEING_RATER).fetchone():
        rater, items = found
        raise InputError(
            f'"{rater}" labelled on both sides, and differs on {items:,} of the items. Nothing was '
            "merged. If that is one person, pass same_people=True. If it is two, the other calls "
            f'wb.save_labels("theirs.csv", rater="{rater}"), and you call '
            'wb.add_labels("theirs.csv", rater="their own name").'
        )


def _merge(db: sqlite3.Connection) -> Merged:
    merged = Merged()
    runs = "SELECT number, id, name, started, finished, cost, plan FROM theirs.runs"
    for run in db.execute(runs).fetchall():
        _merge_run(db, merged, *run)
    of_deleted = f"SELECT run, at, record FROM theirs.checks WHERE run = {NO_RUN}"
    db.execute(f"INSERT OR IGNORE INTO main.checks {of_deleted}")
    # The rows of every other table have keys that mean the same everywhere.
    for table in sorted(
        _tables(db) - {"runs", "case_records", "run_cases", "spans", *_BY_RUN, *_NOTES_BY_RUN}
    ):
        copied = f"INSERT OR IGNORE INTO main.{table} SELECT * FROM theirs.{table}"
        count = db.execute(copied).rowcount
        if table not in _DELETIONS:
            merged[table] = count
    # A version keeps the time at which either side first saw it.
    db.execute(
        """UPDATE main.evaluators AS o SET at = t.at FROM theirs.evaluators t
        WHERE (t.name, t.version) = (o.name, o.version) AND t.at < o.at"""
    )
    # A task only grows, so the side that has shared out more has its later plan.
    db.execute(
        """UPDATE main.tasks AS o SET plan = t.plan FROM theirs.tasks t WHERE t.id = o.id
        AND (SELECT count(*) FROM json_tree(t.plan, '$.raters'))
          > (SELECT count(*) FROM json_tree(o.plan, '$.raters'))"""
    )
    return merged


def _merge_run(db: sqlite3.Connection, merged: Merged, theirs: int, *run: Any) -> None:
    run_id, name, started, finished, cost, plan = run
    merged["runs"] += db.execute(
        f"INSERT OR IGNORE INTO main.runs VALUES ({NEXT_NUMBER}, ?, ?, ?, ?, ?, ?)", run
    ).rowcount
    (ours,) = db.execute("SELECT number FROM main.runs WHERE id = ?", (run_id,)).fetchone()
    sides = {"ours": ours, "theirs": theirs}
    if conflict := db.execute(_FIRST_CONFLICT, sides).fetchone():
        # Both went on with the run and got different results, so theirs becomes a run of its own.
        described = json.loads(plan)
        described["outputs_from"] = described["outputs_from"] or run_id
        apart = f"{run_id}-{digest(*conflict)[:6]}", name and f"{name} (merged)"
        _merge_run(db, merged, theirs, *apart, started, finished, cost, to_json(described))
        return
    if not db.execute("SELECT 1 FROM main.run_cases WHERE run = :ours", sides).fetchone():
        cases = "SELECT :ours, position, id, hash, fields, record FROM theirs.cases"
        db.execute(f"INSERT INTO main.cases {cases} WHERE run = :theirs", sides)
        merged["cases"] += json.loads(plan)["cases"]
    for table, columns in _NOTES_BY_RUN.items():
        notes = f"SELECT :ours, {columns} FROM theirs.{table} WHERE run = :theirs"
        db.execute(f"INSERT OR IGNORE INTO main.{table} {notes}", sides)
    # Spans go with the outputs that are about to be taken: those that we lack, or that mend ours.
    taken = """SELECT t.row FROM theirs.outputs t
        LEFT JOIN main.outputs o ON (o.run, o.row) = (:ours, t.row)
        WHERE t.run = :theirs AND (o.row IS NULL OR (o.status = 'error' AND t.status != 'error'))"""
    db.execute(f"DELETE FROM main.spans WHERE run = :ours AND row IN ({taken})", sides)
    spans = f"SELECT :ours, row, record FROM theirs.spans WHERE run = :theirs AND row IN ({taken})"
    db.execute(f"INSERT INTO main.spans {spans}", sides)
    for table, columns in _BY_RUN.items():
        theirs_instead = ", ".join(f"excluded.{column}" for column in columns.split(", "))
        mended = f"""UPDATE SET ({columns}) = ({theirs_instead})
            WHERE status = 'error' AND excluded.status != 'error'"""
        merged[table] += db.execute(
            f"""INSERT INTO main.{table} (run, {columns}) SELECT :ours, {columns}
            FROM theirs.{table} WHERE run = :theirs ON CONFLICT DO {mended}""",
            sides,
        ).rowcount
    db.execute(
        "UPDATE main.runs SET finished = max(finished, ?), cost = max(cost, ?) WHERE number = ?",
        (finished, cost, ours),
    )


@contextmanager
def _checked_copy(path: Path) -> Iterator[Path]:
    """Yield a verified, migrated copy of an export. The file itself is never written to."""
    if not path.is_file():
        raise InputError(f"There is no file {path.absolute()}. Make one with wb.export_workspace.")
    with TemporaryDirectory() as folder:
        copy = Path(shutil.copyfile(path, Path(folder) / FILE))
        if (log := Path(f"{path}-wal")).is_file():  # A workspace in use has its newest rows here.
            shutil.copyfile(log, f"{copy}-wal")
        try:
            with closing(sqlite3.connect(copy, isolation_level=None)) as db:
                if not (_tables(db) >= _FIRST_TABLES and format_of(db, path)):
                    raise sqlite3.DatabaseError("it has other tables")
                if db.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError("it is damaged")
                migrate(db, path)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path.name} is not a whole file from wb.export_workspace ({error}). Nothing "
                "was changed. For a file of labels, use wb.add_labels."
            ) from None
        yield copy


def _tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
