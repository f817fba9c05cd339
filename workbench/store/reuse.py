"""Rows that were paid for already: those of an earlier run, and those of an estimate's pilot."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from workbench.records import now, to_json
from workbench.secrets import public_name
from workbench.store._sql import select, writing
from workbench.store.runs import CaseRow, Plan, ScoreRow, StoredRun, saved_checks
from workbench.store.versions import insert_versions

PILOT = "pilot"
"""The purpose of a run that an estimate began, until `evaluate` takes it over."""
_PAIRS = """(SELECT json_extract(value, '$[0]') new, json_extract(value, '$[1]') old
    FROM json_each(:rows))"""


def same_cases(source: StoredRun, cases: Sequence[CaseRow]) -> dict[int, int]:
    """By position, where `source` has each case that is unchanged in every part."""
    stored = select(source, "position, id, hash, fields, record", "cases")
    by_id = {row[1]: row for row in stored}
    return {
        position: old[0]
        for position, case in enumerate(cases)
        if (old := by_id.get(case[0])) and (old[1:] == case or _values(old[1:]) == _values(case))
    }


def _values(case: CaseRow) -> tuple[Any, ...]:
    """A new row can reorder a table's columns, or add one that the other rows leave empty."""
    _, hash, fields, record = case
    return hash, {k: v for k, v in json.loads(fields).items() if v is not None}, json.loads(record)


def copy_rows(
    run: StoredRun,
    source: StoredRun,
    rows: Mapping[int, int],
    evaluators: Mapping[int, int],
    agents: Mapping[str, str],
) -> None:
    """Copy outputs, and these evaluators' scores of them. Each map goes from new to old."""
    given = {"run": run.number, "source": source.number, "rows": to_json([*rows.items()])}

    def copy(table: str, columns: str, into: str = "", where: str = "") -> None:
        db.execute(
            f"""INSERT INTO {table} {into} SELECT :run, new, {columns}
            FROM {_PAIRS} CROSS JOIN {table} ON run = :source AND row = old {where}""",
            given,
        )

    with writing(run.workspace) as db:
        copy("outputs", "item, status, error, record")
        copy("spans", "record")
        copy("answer_uses", "key")
        kept = ", ".join(ScoreRow._fields[2:])
        served = [("agent", public_name(new), old) for new, old in agents.items()]
        for new, old in evaluators.items():
            own = f"AND evaluator = {old} AND status != 'error'"
            copy("scores", f"{new}, {kept}", f"(run, row, evaluator, {kept})", own)
            spec = source.plan.evaluators[old]
            served.append(("evaluator", name := spec.get("score_of", spec["name"]), name))
        db.executemany(
            """REPLACE INTO served_models SELECT ?, kind, ?, asked, reported FROM served_models
            WHERE run = ? AND kind = ? AND name = ?""",
            [(run.number, new, source.number, kind, old) for kind, new, old in served],
        )


def pilot_bills(run: StoredRun) -> dict[str, Any] | None:
    """What a pilot's cases took. It has none unless its estimate came to an end."""
    return next((each["bills"] for each in reversed(saved_checks(run)) if "bills" in each), None)


def take_over(pilot: StoredRun, name: str | None, plan: Plan) -> StoredRun | None:
    """Make a pilot the real run. None if another run took it first."""
    paid_for = pilot.count_outputs() - plan.reused_rows
    plan = replace(pilot.plan, purpose=plan.purpose, commit=plan.commit, pilot_rows=paid_for)
    run = replace(pilot, name=name and public_name(name), started=now(), plan=plan)
    with writing(run.workspace) as db:
        taken = db.execute(
            """UPDATE runs SET name = ?, started = ?, plan = ?
            WHERE number = ? AND json_extract(plan, '$.purpose') = ?""",
            (run.name, run.started, to_json(asdict(plan)), run.number, PILOT),
        ).rowcount
        insert_versions(db, plan.evaluators if taken else ())
    return run if taken else None
