"""Every version of every evaluator that the workspace has seen."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable

from workbench.records import EvaluatorSpec, now, to_json
from workbench.secrets import public_name, redact_json
from workbench.store._sql import among, read, writing
from workbench.store.workspace import Workspace


class StoredSpec(EvaluatorSpec):
    at: str
    """When this version was first seen."""


class NumberedSpec(StoredSpec):
    number: int
    """UsableLabels from 1 among the versions of its name and kind."""


def save_versions(workspace: Workspace, described: Iterable[EvaluatorSpec]) -> None:
    """Store the versions that are new."""
    with writing(workspace) as db:
        insert_versions(db, described)


def insert_versions(db: sqlite3.Connection, described: Iterable[EvaluatorSpec]) -> None:
    specs = (each | {"name": public_name(each["name"])} for each in described)
    rows = [(spec["name"], spec["version"], now(), redact_json(to_json(spec))) for spec in specs]
    db.executemany("INSERT OR IGNORE INTO evaluators VALUES (?, ?, ?, ?)", rows)


def withdraw_version(workspace: Workspace, name: str, version: str) -> bool:
    """Forget a version, unless a later one would then change its number. Return whether it went."""
    query = """DELETE FROM evaluators WHERE version = ? AND rowid = (
        SELECT rowid FROM evaluators WHERE name = ? ORDER BY at DESC, rowid DESC LIMIT 1)"""
    with writing(workspace) as db:
        return db.execute(query, (version, public_name(name))).rowcount > 0


def versions(workspace: Workspace, name: str | None = None) -> list[StoredSpec]:
    """The versions of one evaluator or of all, the oldest first."""
    query = "SELECT at, spec FROM evaluators WHERE name = coalesce(?, name) ORDER BY at, rowid"
    return [json.loads(spec) | {"at": at} for at, spec in read(workspace, query, name)]


def first_labelled(workspace: Workspace, items: Iterable[str], name: str) -> dict[str, str]:
    """When each of these items got its first label for an evaluator."""
    named, ids = among("item", items)
    query = f"SELECT item, min(at) FROM labels WHERE evaluator = ? AND {named} GROUP BY item"
    return dict(read(workspace, query, name, ids))


def first_scored(workspace: Workspace, items: Iterable[str], name: str) -> dict[str, str]:
    """For each of these items, the earliest time at which an evaluator may have scored it."""
    named, ids = among("item", items)
    # A run stores its new versions just after it starts.
    query = f"""WITH uses AS MATERIALIZED (
            SELECT number AS run, key AS evaluator, max(started, at) AS since
            FROM runs, json_each(plan, '$.evaluators') JOIN evaluators AS e
            ON (e.name, version) = (json_extract(value, '$.name'), json_extract(value, '$.version'))
            WHERE e.name = ?)
        SELECT item, min(since) FROM outputs INDEXED BY outputs_by_item
        CROSS JOIN uses USING (run) CROSS JOIN scores USING (run, row, evaluator)
        WHERE {named} AND scores.status = 'ok' GROUP BY item"""
    return dict(read(workspace, query, name, ids))


def judge_versions(
    workspace: Workspace, name: str | None = None, kind: str = "llm"
) -> list[NumberedSpec]:
    """The versions of one kind of evaluator, the oldest first."""
    seen: Counter[str] = Counter()
    numbered: list[NumberedSpec] = []
    for each in versions(workspace, name):
        if each["kind"] == kind:
            seen[each["name"]] += 1
            numbered.append({**each, "number": seen[each["name"]]})
    return numbered
