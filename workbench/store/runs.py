"""A run as it is stored: its plan, and the cases, outputs and scores that belong to it."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from filelock import FileLock

from workbench.errors import InputError, choices
from workbench.records import (
    Case,
    EvaluatorSpec,
    Output,
    Score,
    Span,
    Status,
    as_record,
    case_from_record,
    case_hash,
    digest,
    now,
    to_json,
)
from workbench.secrets import public_name, redact_json
from workbench.store._sql import (
    all_of,
    among,
    of_agents,
    read,
    select,
    select_as,
    writing,
)
from workbench.store.files import with_names, with_paths, without_credentials
from workbench.store.versions import insert_versions
from workbench.store.workspace import Workspace

CaseRow = tuple[str, str, str, str]

DELETED = "[deleted]"
"""What stands in a run for the text of a deleted trace."""
IS_ORIGINAL = "is_original"
"""A key of an output's record that says whether it is unredacted, where its text can't."""
NEXT_NUMBER = """(SELECT 1 + max(number) FROM (
    SELECT number FROM main.runs UNION ALL SELECT number FROM main.deleted_runs))"""
"""A deleted run's number is not used again, or a `Run` still in memory would read another's."""
_SPANS = "(SELECT record FROM spans WHERE run = outputs.run AND row = outputs.row)"


class ScoreRow(NamedTuple):
    """A row of `scores`. Every reader and writer of that table takes its columns from here."""

    row: int
    evaluator: int
    """Its position in the plan."""
    status: Status
    passed: int | None
    value: float | None
    weight: float
    reason: str
    category: str | None = None
    confidence: float | None = None

    def as_score(self) -> Score:
        values = {name: getattr(self, name) for name in self._fields[2:]}
        values["passed"] = None if self.passed is None else bool(self.passed)
        return Score(**values)


class OutputRow(NamedTuple):
    """A row of `outputs`, without the output itself."""

    row: int
    item: str | None
    status: Status
    error: str | None


class OutputRecord(NamedTuple):
    """A row of `outputs`, with the output as JSON for `StoredRun.output_from`."""

    row: int
    status: Status
    record: str | None
    error: str | None
    spans: str | None


@dataclass(frozen=True)
class Plan:
    """What a run set out to do."""

    agents: dict[str, str]
    """Each agent's name, with a hash of its visible settings."""
    evaluators: list[EvaluatorSpec]
    cases: int
    cases_hash: str
    repeats: int = 1
    commit: str | None = None
    outputs_from: str | None = None
    """The run whose outputs this one scored again."""
    purpose: str | None = None
    """Set on a run that is a step of another job, such as a judge's trial. It is not listed."""
    caveats: dict[str, str] | None = None
    """By agent, what a reader must know about its figures."""
    cluster: str | None = None
    """The field that the user named, whose cases are one unit of evidence."""

    sources: list[str] | None = None
    """The ids of the runs whose text a step quotes. Format 1 did not record them."""
    reused_from: str | None = None
    """The run from which `reused_rows` of its outputs were copied."""
    reused_rows: int = 0
    pilot_rows: int = 0
    """How many of its outputs an estimate's pilot made."""
    failures_of: str | None = None
    """The run whose failed cases are all that this one has."""

    @classmethod
    def from_json(cls, text: str) -> Plan:
        values = json.loads(text)
        return cls(**values | {"evaluators": [*map(_with_declarations, values["evaluators"])]})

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

    def row(self, agent: int, position: int, repeat: int) -> int:
        return (position * self.repeats + repeat) * len(self.agents) + agent


def _with_declarations(spec: EvaluatorSpec) -> EvaluatorSpec:
    """A stored spec, with the keys that earlier releases left to its name and its `sides`."""
    if "is_summarised" in spec:
        return spec
    is_pair = "sides" in spec
    refusal = (
        "A run of pairs can't be rescored, since each of its outputs holds two replies. "
        "Rescore the runs that were paired, or call wb.pairwise with another judge."
    )
    return spec | {
        "is_headline": bool(spec.get("lower_is_better")) and spec["name"] in ("wer", "cer"),
        "is_summarised": not is_pair,
        "rescore_refusal": refusal if is_pair else None,
    }


@dataclass(frozen=True)
class StoredRun:
    """A handle on one run in a workspace. Its methods read the run's rows as they are now."""

    workspace: Workspace
    number: int
    id: str
    name: str | None
    started: str
    plan: Plan

    @property
    def origin(self) -> str:
        """The id of the run that made these outputs. Labels from it apply to every rescoring."""
        return self.plan.outputs_from or self.id

    def origin_run(self) -> StoredRun | None:
        return run_with_id(self.workspace, self.origin)

    @property
    def title(self) -> str | None:
        """Its name or, for a rescoring that has none, words that name the run that it scored."""
        made = None if self.name or not self.plan.outputs_from else self.origin_run()
        return f"{made.name} (rescored)" if made and made.name else self.name

    def lock(self) -> FileLock:
        """Held by whoever works on the run."""
        return FileLock(self.workspace.lock_file(self.id), thread_local=False)

    @property
    def finished(self) -> bool:
        return bool(self._read_column("finished"))

    @property
    def cost(self) -> float:
        return self._read_column("cost")

    def _read_column(self, column: str) -> Any:
        if found := read(self.workspace, f"SELECT {column} FROM runs WHERE id = ?", self.id):
            return found[0][0]
        raise InputError(f'The run "{self.name or self.id}" has been deleted.')

    def check_exists(self) -> None:
        self._read_column("id")

    def cases(self, positions: Iterable[int] | None = None) -> dict[int, Case]:
        rows = select(self, "position, fields, record", "cases", *among("position", positions))
        return {
            position: case_from_record(self._parse(record) | {"fields": json.loads(fields)})
            for position, fields, record in rows
        }

    def outputs(self, rows: Iterable[int] | None = None) -> dict[int, Output]:
        """The outputs of those rows in which the agent gave one."""
        found = select(self, f"row, record, {_SPANS}", "outputs", *among("row", rows))
        return {row: self.output_from(record, spans) for row, record, spans in found if record}

    def spans(self, rows: Iterable[int]) -> dict[int, list[Span]]:
        """The spans of those rows that have any, whether or not the agent failed."""
        found = select(self, f"row, {_SPANS}", "outputs", *among("row", rows))
        return {row: json.loads(spans) for row, spans in found if spans}

    def output_rows(
        self,
        rows: Iterable[int] | None = None,
        *,
        agents: Collection[str] | None = None,
        status: Status | Collection[Status] | None = None,
        with_output: bool = False,
    ) -> list[OutputRow]:
        """The rows that match every filter, in order. `with_output` skips those that have none."""
        has_output = "record IS NOT NULL" if with_output else "1"
        where = all_of(*self._filters(rows, agents, status), (has_output,))
        return select_as(OutputRow, self, "outputs", *where)

    def item_rows(self, agents: Collection[str] | None = None) -> list[tuple[str, int]]:
        """The item and row of each output, in order. It takes half the time of `output_rows`."""
        where = f"item IS NOT NULL AND record IS NOT NULL AND {of_agents(self.plan, agents)}"
        return select(self, "item, row", "outputs", where)

    def output_records(self, agents: Collection[str] | None = None) -> list[OutputRecord]:
        columns = f"row, status, record, error, {_SPANS}"
        found = select(self, columns, "outputs", of_agents(self.plan, agents))
        return [*map(OutputRecord._make, found)]

    def rows_holding(
        self, items: Iterable[str], agents: Collection[str] | None = None
    ) -> list[int]:
        """The rows whose output is one of these items, in order."""
        named, ids = among("item", {*items})
        query = f"""SELECT row FROM outputs INDEXED BY outputs_by_item
            WHERE {named} AND run = ? AND {of_agents(self.plan, agents)} ORDER BY row"""
        return [row for (row,) in read(self.workspace, query, ids, self.number)]

    def scores(
        self,
        rows: Iterable[int] | None = None,
        *,
        evaluator: int | None = None,
        agents: Collection[str] | None = None,
        status: Status | Collection[Status] | None = None,
    ) -> list[ScoreRow]:
        """The scores that match every filter, by row and then by evaluator."""
        own = "1" if evaluator is None else f"evaluator = {int(evaluator)}"
        where = all_of(*self._filters(rows, agents, status), (own,))
        return select_as(ScoreRow, self, "scores", *where)

    def scored(self) -> set[tuple[int, int]]:
        """The row and evaluator of each score that a resumed run need not try again."""
        return set(select(self, "row, evaluator", "scores", "status != 'error'"))

    def score_errors(self) -> Counter[int]:
        """How many scores met an error, by evaluator."""
        return Counter(n for (n,) in select(self, "evaluator", "scores", "status = 'error'"))

    def count_outputs(self) -> int:
        return select(self, "count(*)", "outputs")[0][0]

    def count_scores(self) -> int:
        return select(self, "count(*)", "scores")[0][0]

    def _filters(
        self,
        rows: Iterable[int] | None,
        agents: Collection[str] | None,
        status: Status | Collection[Status] | None,
    ) -> list[tuple[str, ...]]:
        has_status = ("status = ?", status) if isinstance(status, str) else among("status", status)
        return [among("row", rows), (of_agents(self.plan, agents),), has_status]

    def output_from(self, record: str, spans: str | None = None) -> Output:
        values = self._parse(record)
        values.pop(IS_ORIGINAL, None)
        if spans:
            values["spans"] = json.loads(spans)
        return Output(**values)

    def _parse(self, record: str) -> dict[str, Any]:
        return with_paths(self.workspace, json.loads(record))

    def served(self) -> dict[tuple[str, str], set[tuple[str, str]]]:
        """By "agent" or "evaluator" and name: each model asked for, with the one that answered."""
        query = "SELECT kind, name, asked, reported FROM served_models WHERE run = ?"
        found = defaultdict(set)
        for kind, name, asked, reported in read(self.workspace, query, self.number):
            found[kind, name].add((asked, reported))
        return dict(found)

    def has_errors(self) -> bool:
        return any(
            select(self, "row", table, "status = 'error'") for table in ("outputs", "scores")
        )


def case_row(case: Case, workspace: Workspace) -> CaseRow:
    """A case's id, hash, fields and the rest of it, as they are stored."""
    record = as_record(case)
    if case.output and case.output.files:
        record["output"]["files"] = without_credentials(workspace, case.output.files)
    record["id"], fields = public_name(case.id), record.pop("fields")
    rest = to_json(with_names(workspace, record))
    return record["id"], case_hash(case), redact_json(to_json(fields)), redact_json(rest)


def public_plan(plan: Plan) -> Plan:
    """Return the plan as it is stored, with credentials redacted."""
    named = replace(
        plan,
        agents={public_name(name): settings for name, settings in plan.agents.items()},
        evaluators=[each | {"name": public_name(each["name"])} for each in plan.evaluators],
    )
    text = to_json(asdict(named))
    return named if (clean := redact_json(text)) == text else Plan(**json.loads(clean))


def new_run_id(started: str) -> str:
    """A live run's id also seeds the order in which its outputs are labelled."""
    return f"{datetime.fromisoformat(started):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def create_run(
    workspace: Workspace, name: str | None, plan: Plan, source: list[CaseRow] | StoredRun
) -> StoredRun:
    """Start a run from cases, or from another run's cases and outputs (all, or one agent's)."""
    started = now()
    run_id = new_run_id(started)
    name, plan = name and public_name(name), public_plan(replace(plan, sources=[]))
    with writing(workspace) as db:
        (number,) = db.execute(
            f"INSERT INTO runs VALUES ({NEXT_NUMBER}, ?, ?, ?, 0, 0, ?) RETURNING number",
            (run_id, name, started, to_json(asdict(plan))),
        ).fetchone()
        # A step's code evaluator may carry a judge's version, and must not be stored as that.
        insert_versions(db, (e for e in plan.evaluators if e["kind"] != "code" or not plan.purpose))
        if isinstance(source, StoredRun):
            step = len(source.plan.agents) // len(plan.agents)
            own = of_agents(source.plan, plan.agents if step > 1 else None)
            for table, columns, where in [
                ("run_cases", "position, number", "1"),
                ("outputs", f"row / {step}, item, status, error, record", own),
                ("spans", f"row / {step}, record", own),
            ]:
                copied = f"SELECT ?, {columns} FROM {table} WHERE run = ? AND {where}"
                db.execute(f"INSERT INTO {table} {copied}", (number, source.number))
        else:
            rows = ((number, position, *row) for position, row in enumerate(source))
            db.executemany("INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?)", rows)
    return StoredRun(workspace, number, run_id, name, started, plan)


def note_sources(run: StoredRun, sources: Iterable[StoredRun]) -> None:
    """Record the runs whose text a step will quote, so that deleting them deletes the step."""
    noted = "UPDATE runs SET plan = json_set(plan, '$.sources', json(?)) WHERE number = ?"
    with writing(run.workspace) as db:
        db.execute(noted, (to_json([each.id for each in sources]), run.number))


def save_check(run: StoredRun, record: Mapping[str, Any]) -> None:
    """Keep what a run was checked against."""
    row = run.number, now(), redact_json(to_json(dict(record)))
    with writing(run.workspace) as db:
        db.execute("INSERT OR IGNORE INTO checks VALUES (?, ?, ?)", row)


def saved_checks(run: StoredRun) -> list[dict[str, Any]]:
    """The oldest first."""
    found = read(run.workspace, "SELECT record FROM checks WHERE run = ? ORDER BY at", run.number)
    return [json.loads(record) for (record,) in found]


def stored_runs(workspace: Workspace) -> list[StoredRun]:
    """Every run, the newest first."""
    return _runs_where(workspace, "1")


def _runs_where(workspace: Workspace, where: str, *values: Any) -> list[StoredRun]:
    if not workspace.path.exists():
        return []
    query = f"SELECT number, id, name, started, plan FROM runs WHERE {where} ORDER BY started DESC"
    return [
        StoredRun(workspace, number, run_id, name, started, Plan.from_json(plan))
        for number, run_id, name, started, plan in read(workspace, query, *values)
    ]


def run_with_id(workspace: Workspace, id: str) -> StoredRun | None:
    return next(iter(_runs_where(workspace, "id = ?", id)), None)


def runs_with_name(
    workspace: Workspace, name: str | None, *, finished_only: bool = False
) -> list[StoredRun]:
    """The newest first. None finds the runs that have no name."""
    return _runs_where(workspace, "name IS ? AND finished >= ?", name, finished_only)


def runs_with_id_or_name(workspace: Workspace, id_or_name: str | None) -> list[StoredRun]:
    """The newest first."""
    return _runs_where(workspace, "? IN (id, name)", id_or_name)


def runs_with_purpose(workspace: Workspace, purpose: str, since: str) -> list[StoredRun]:
    """The newest first."""
    return _runs_where(
        workspace, "started > ? AND json_extract(plan, '$.purpose') = ?", since, purpose
    )


def runs_holding(workspace: Workspace, items: Iterable[str]) -> list[StoredRun]:
    """The runs that have any of these items among their outputs, the newest first."""
    named, ids = among("item", items)
    return _runs_where(workspace, f"number IN (SELECT run FROM outputs WHERE {named})", ids)


def runs_with_origin(workspace: Workspace, origins: Iterable[str]) -> list[StoredRun]:
    """These runs and every rescoring of them, the newest first."""
    origin = "coalesce(json_extract(plan, '$.outputs_from'), id)"
    return _runs_where(workspace, *among(origin, origins))


def names_of(runs: list[StoredRun]) -> set[str]:
    """Names to suggest after a typo: those of the listed runs or, if none has one, their ids."""
    listed = [run for run in runs if run.plan.purpose is None]
    return {run.name for run in listed if run.name} or {run.id for run in listed}


def find_run(workspace: Workspace, id_or_name: str) -> StoredRun:
    """The run with this id, or else the newest with this name or title."""
    wanted = public_name(id_or_name)
    if found := runs_with_id_or_name(workspace, wanted):
        return found[0]
    stored = stored_runs(workspace)
    if titled := next(
        (run for run in stored if run.title == wanted and not run.plan.purpose), None
    ):
        return titled
    known = names_of(stored)
    raise InputError(
        f'No run in {workspace.folder} is called "{id_or_name}". {choices(id_or_name, known)}'
    )
