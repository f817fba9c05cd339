"""People's labels. They are appended, and are on the disk before anyone is told so."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace

from workbench.records import Label, digest, to_json
from workbench.secrets import redact
from workbench.store.runs import StoredRun
from workbench.store.workspace import Workspace


def append_labels(workspace: Workspace, labels: Iterable[Label]) -> int:
    """Store all or none. Returns how many were new."""
    rows = []
    for label in labels:
        label = replace(label, reason=redact(label.reason))
        record = {name: getattr(label, name) for name in Label.__slots__}
        keys = digest(record), label.item, label.evaluator, label.rater, label.at
        rows.append((*keys, to_json(record)))
    with workspace.writing() as db:
        return db.executemany(
            "INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?, ?)", rows
        ).rowcount


def read_labels(
    workspace: Workspace, run: StoredRun | None = None, rater: str | None = None
) -> list[Label]:
    """Every label, withdrawals included, the oldest first: all, or those on a run's items."""
    where, values = "rater = coalesce(?, rater)", [rater, *([run.number] if run else [])]
    if run:
        where += " AND EXISTS (SELECT 1 FROM outputs INDEXED BY outputs_by_item"
        where += " WHERE item = labels.item AND run = ?)"
    found = workspace.read(f"SELECT record FROM labels WHERE {where} ORDER BY at, rowid", *values)
    records = json.loads(f"[{','.join(record for (record,) in found)}]")
    return [Label(**record | {"saw": tuple(record["saw"])}) for record in records]


def labelling_began(workspace: Workspace) -> dict[str, str]:
    """When each evaluator got its first label."""
    return dict(workspace.read("SELECT evaluator, min(at) FROM labels GROUP BY evaluator"))
