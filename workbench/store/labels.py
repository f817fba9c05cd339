"""People's labels. They are appended, and are on the disk before anyone is told so."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from typing import Any

from workbench.records import Label, digest, to_json
from workbench.secrets import redact
from workbench.store._sql import among, read, writing
from workbench.store.runs import StoredRun
from workbench.store.workspace import Workspace


def append_labels(workspace: Workspace, labels: Iterable[Label]) -> int:
    """Store all or none. Returns how many were new."""
    with writing(workspace) as db:
        return insert_labels(db, labels)


def insert_labels(db: sqlite3.Connection, labels: Iterable[Label]) -> int:
    rows = []
    for label in labels:
        record = label_record(label) | {"reason": redact(label.reason)}
        keys = digest(record), label.item, label.evaluator, label.rater, label.at
        rows.append((*keys, to_json(record)))
    return db.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?, ?)", rows).rowcount


def read_labels(
    workspace: Workspace, run: StoredRun | None = None, rater: str | None = None
) -> list[Label]:
    """Every label, withdrawals included, the oldest first: all, or those on a run's items."""
    where, values = "rater = coalesce(?, rater)", list[Any]([rater])
    if run:
        where += """ AND EXISTS (SELECT 1 FROM outputs INDEXED BY outputs_by_item
            WHERE item = labels.item AND run = ?)"""
        values.append(run.number)
    found = read(workspace, f"SELECT record FROM labels WHERE {where} ORDER BY at, rowid", *values)
    return _labels_in(found)


def labels_on_items(workspace: Workspace, items: Iterable[str]) -> list[Label]:
    """As `read_labels`, for these items."""
    named, ids = among("item", items)
    query = f"SELECT record FROM labels WHERE {named} ORDER BY at, rowid"
    return _labels_in(read(workspace, query, ids))


def records_since(
    db: sqlite3.Connection, mark: int, rater: str | None = None
) -> tuple[list[str], int]:
    """As JSON, the labels that were stored after `mark`, and the mark to ask from next time."""
    query = """SELECT record, rowid FROM labels WHERE rowid > ? AND rater = coalesce(?, rater)
        ORDER BY rowid"""
    found = db.execute(query, (mark, rater)).fetchall()
    return [record for record, _ in found], found[-1][1] if found else mark


def labels_since(db: sqlite3.Connection, rater: str, mark: int) -> tuple[list[Label], int]:
    """A rater's `records_since`, as labels."""
    records, mark = records_since(db, mark, rater)
    return labels_from(f"[{','.join(records)}]"), mark


def _labels_in(rows: list[Any]) -> list[Label]:
    return labels_from(f"[{','.join(row[0] for row in rows)}]")


def label_record(label: Label) -> dict[str, Any]:
    return {name: getattr(label, name) for name in Label.__slots__}


def labels_from(records: str) -> list[Label]:
    """From a JSON list of `label_record`s."""
    return [Label(**record | {"saw": tuple(record["saw"])}) for record in json.loads(records)]


def known_raters(workspace: Workspace) -> dict[str, str]:
    """Map each rater's casefolded name to the spelling that was used first."""
    query = """SELECT rater FROM (SELECT rater, at FROM labels UNION ALL
        SELECT rater, at FROM actions) GROUP BY rater ORDER BY min(at) DESC"""
    return {rater.casefold(): rater for (rater,) in read(workspace, query)}


def canonical_rater(workspace: Workspace, rater: str) -> str:
    """Return a rater's name as it was first spelt, in whatever letter case it is given."""
    return known_raters(workspace).get(rater.casefold(), rater)


def randomly_labelled_runs(workspace: Workspace) -> set[str]:
    """The ids of the runs from which items were drawn at random and given a verdict."""
    query = """SELECT DISTINCT json_extract(record, '$.source_run') FROM labels
        WHERE instr(record, '"picked":"random"') AND json_extract(record, '$.label') != 'n/a'"""
    return {origin for (origin,) in read(workspace, query)}


def first_label_times(workspace: Workspace) -> dict[str, str]:
    """When each evaluator got its first label."""
    return dict(read(workspace, "SELECT evaluator, min(at) FROM labels GROUP BY evaluator"))
