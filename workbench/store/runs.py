"""A run as it is stored: its plan, and the cases, outputs and scores that belong to it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from workbench.errors import InputError, choices
from workbench.records import (
    Case,
    Output,
    as_record,
    case_from_record,
    case_hash,
    digest,
    now,
    to_json,
)
from workbench.secrets import redact
from workbench.store.files import with_names, with_paths
from workbench.store.versions import note_versions
from workbench.store.workspace import Workspace

CaseRow = tuple[str, str, str, str]


@dataclass(frozen=True)
class Plan:
    """What a run set out to do."""

    agents: dict[str, str]
    """Each agent's name, with a hash of its visible settings."""
    evaluators: list[dict[str, Any]]
    cases: int
    cases_hash: str
    repeats: int = 1
    commit: str | None = None
    outputs_from: str | None = None
    """The run whose outputs this one scored again."""
    purpose: str | None = None
    """Set on a run that is a step of something else, such as a judge's trial. It is not listed."""
    caveats: dict[str, str] | None = None
    """By agent, what a reader must know about its figures."""
    cluster: str | None = None
    """The field that the user named, whose cases are one unit of evidence."""

    @property
    def rows(self) -> int:
        return self.cases * self.repeats * len(self.agents)

    @property
    def is_recorded(self) -> bool:
        """Whether its outputs came with its cases."""
        return {*self.agents.values()} == {digest(None)}

    def place(self, row: Any) -> tuple[Any, Any, Any]:
        """The agent, case position and repeat of a row, or of an array of rows.

        Agents take turns, so that all meet the same load and a stopped run compares them fairly.
        """
        turn, agent = divmod(row, len(self.agents))
        return agent, *divmod(turn, self.repeats)

    def rows_of(self, agent: str | None) -> str:
        """An SQL condition for one agent's rows, or for all."""
        if agent is None:
            return "1"
        return f"row % {len(self.agents)} = {list(self.agents).index(agent)}"


@dataclass(frozen=True)
class StoredRun:
    workspace: Workspace
    number: int
    id: str
    name: str | None
    started: str
    plan: Plan

    @property
    def origin(self) -> str:
        """The run that made these outputs. Labels drawn from it serve every rescoring of it."""
        return self.plan.outputs_from or self.id

    def origin_run(self) -> StoredRun | None:
        return next(iter(stored_runs(self.workspace, "id = ?", self.origin)), None)

    def origins(self) -> set[str]:
        """`origin`, and any other run that graded the very same recorded outputs."""
        if not self.plan.is_recorded:
            return {self.origin}
        same = "json_extract(plan, '$.cases_hash') = ?"
        others = stored_runs(self.workspace, same, self.plan.cases_hash)
        return {self.origin, *(run.id for run in others if run.plan.is_recorded)}

    @property
    def finished(self) -> bool:
        return bool(self._now("finished"))

    @property
    def cost(self) -> float:
        return self._now("cost")

    def _now(self, column: str) -> Any:
        return self.workspace.read(f"SELECT {column} FROM runs WHERE number = ?", self.number)[0][0]

    def select(self, columns: str, table: str, where: str = "1", *values: Any) -> list[Any]:
        """Rows of `cases`, `outputs` or `scores`, in the run's order."""
        order = {"cases": "position", "outputs": "row", "scores": "row, evaluator"}[table]
        query = f"SELECT {columns} FROM {table} WHERE run = ? AND {where} ORDER BY {order}"
        return self.workspace.read(query, self.number, *values)

    def cases(self, positions: Iterable[int] | None = None) -> dict[int, Case]:
        rows = self.select("position, fields, record", "cases", *among("position", positions))
        return {
            position: case_from_record(self._read(record) | {"fields": json.loads(fields)})
            for position, fields, record in rows
        }

    def outputs(self, rows: Iterable[int] | None = None) -> dict[int, Output]:
        """The outputs of those rows in which the agent gave one."""
        found = self.select("row, record", "outputs", *among("row", rows))
        return {row: self.output_from(record) for row, record in found if record}

    def output_from(self, record: str) -> Output:
        return Output(**self._read(record))

    def _read(self, record: str) -> dict[str, Any]:
        return with_paths(self.workspace, json.loads(record))

    def has_errors(self) -> bool:
        return any(self.select("row", table, "status = 'error'") for table in ("outputs", "scores"))


def among(column: str, wanted: Iterable[Any] | None) -> tuple[str, ...]:
    """An SQL condition, and its value, for a column that holds one of these numbers or texts."""
    if wanted is None:
        return ("1",)
    listed = [each if isinstance(each, str) else int(each) for each in wanted]
    return f"{column} IN (SELECT value FROM json_each(?))", to_json(listed)


def case_row(case: Case, workspace: Workspace) -> CaseRow:
    """A case's id, hash, fields and the rest of it, as they are stored."""
    record = with_names(workspace, as_record(case))
    fields = record.pop("fields")
    return case.id, case_hash(case), redact(to_json(fields)), redact(to_json(record))


def create_run(
    workspace: Workspace, name: str | None, plan: Plan, source: list[CaseRow] | StoredRun
) -> StoredRun:
    """Start a run from cases, or from another run's cases and outputs (all, or one agent's)."""
    started = now()
    run_id = f"{datetime.fromisoformat(started):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
    with workspace.writing() as db:
        (number,) = db.execute(
            "INSERT INTO runs (id, name, started, plan) VALUES (?, ?, ?, ?) RETURNING number",
            (run_id, name, started, redact(to_json(asdict(plan)))),
        ).fetchone()
        # Code in a step of something else may stand in for a judge, under the judge's version.
        note_versions(db, (e for e in plan.evaluators if e["kind"] != "code" or not plan.purpose))
        if isinstance(source, StoredRun):
            step = len(source.plan.agents) // len(plan.agents)
            own = source.plan.rows_of(next(iter(plan.agents)) if step > 1 else None)
            for table, columns, where in [
                ("cases", "position, id, hash, fields, record", "1"),
                ("outputs", f"row / {step}, item, status, error, record", own),
            ]:
                copied = f"SELECT ?, {columns} FROM {table} WHERE run = ? AND {where}"
                db.execute(f"INSERT INTO {table} {copied}", (number, source.number))
        else:
            rows = ((number, position, *row) for position, row in enumerate(source))
            db.executemany("INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?)", rows)
    return StoredRun(workspace, number, run_id, name, started, plan)


def stored_runs(workspace: Workspace, where: str = "1", *values: Any) -> list[StoredRun]:
    """The newest first."""
    if not workspace.path.exists():
        return []
    query = f"SELECT number, id, name, started, plan FROM runs WHERE {where} ORDER BY started DESC"
    return [
        StoredRun(workspace, number, run_id, name, started, Plan(**json.loads(plan)))
        for number, run_id, name, started, plan in workspace.read(query, *values)
    ]


def names_of(runs: list[StoredRun]) -> set[str]:
    """What a user may have meant: the listed runs' names or, if none has one, their ids."""
    listed = [run for run in runs if run.plan.purpose is None]
    return {run.name for run in listed if run.name} or {run.id for run in listed}


def find_run(workspace: Workspace, id_or_name: str) -> StoredRun:
    """The run with this id, or else the newest with this name."""
    if found := stored_runs(workspace, "? IN (id, name)", id_or_name):
        return found[0]
    known = names_of(stored_runs(workspace))
    raise InputError(
        f'No run in {workspace.folder} is called "{id_or_name}". {choices(id_or_name, known)}'
    )
