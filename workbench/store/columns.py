"""A run's cases, outputs and scores by the column, for analysis.

These read only what a figure needs, so they stay quick at 100,000 rows. Where a function takes an
`agent`, None stands for all of them.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

import numpy as np

from workbench.records import SAMPLE_WEIGHT, Status
from workbench.store.runs import StoredRun, among, stored_runs
from workbench.store.workspace import Workspace

STATUSES: tuple[Status, ...] = get_args(Status)
"""A status's code is its position here."""
USAGE = ["latency_s", "input_tokens", "output_tokens", "cost"]
_STATUS_CODE = "CASE status {} END".format(
    " ".join(f"WHEN '{status}' THEN {code}" for code, status in enumerate(STATUSES))
)


class ScoreColumns(NamedTuple):
    """Every score, in the run's order. Its key is `row * evaluators + evaluator`."""

    key: np.ndarray
    status: np.ndarray
    passed: np.ndarray
    value: np.ndarray
    weight: np.ndarray


class ItemScore(NamedTuple):
    row: int
    item: str
    evaluator: int
    status: Status
    passed: bool | None
    value: float | None
    reason: str


def score_columns(run: StoredRun, agent: str | None) -> ScoreColumns:
    """`passed` and `value` are NaN where a score has none."""
    own, key = run.plan.rows_of(agent), _score_key(run)
    # Each score is packed into one number, which is four times as quick to read as a tuple.
    packed = f"(({key}) * 4 + {_STATUS_CODE}) * 3 + coalesce(passed, 2)"
    query = f"SELECT group_concat({packed}) FROM scores WHERE run = ? AND {own}"
    ((text,),) = run.workspace.read(query, run.number)
    keys, outcome = np.divmod(np.sort(np.fromstring(text or "", np.int64, sep=",")), 12)

    valued = run.select(f"{key}, value, weight", "scores", f"value IS NOT NULL AND {own}")
    valued_keys, values, weights = np.array(valued, float).reshape(-1, 3).T
    # A run that is still going may have gained scores between the two queries.
    _, at, source = np.intersect1d(keys, valued_keys.astype(np.int64), True, return_indices=True)
    value, weight = np.full(len(keys), np.nan), np.ones(len(keys))
    value[at], weight[at] = values[source], np.where(np.isnan(weights), 1.0, weights)[source]
    return ScoreColumns(keys, outcome // 3, np.array([0, 1, np.nan])[outcome % 3], value, weight)


def reasons_by_key(run: StoredRun, agent: str | None) -> dict[int, str]:
    """Every score's reason, by its key in `ScoreColumns`."""
    return dict(run.select(f"{_score_key(run)}, reason", "scores", run.plan.rows_of(agent)))


def reasons_at(run: StoredRun, rows: Iterable[int]) -> dict[tuple[int, int], str]:
    """The reasons of the scores in these rows, by row and evaluator's number."""
    found = run.select("row, evaluator, reason", "scores", *among("row", {*rows}))
    return {(row, evaluator): reason for row, evaluator, reason in found}


def rows_with_reason(run: StoredRun, evaluator: int, reason: str) -> list[int]:
    found = run.select("row", "scores", "evaluator = ? AND reason = ?", int(evaluator), reason)
    return [row for (row,) in found]


def item_scores(
    run: StoredRun, evaluators: Iterable[int], agent: str | None, items: Iterable[str] | None
) -> list[ItemScore]:
    """These evaluators' scores on these items, or on all, in the run's order."""
    named, *listed = among("item", items)
    query = f"""SELECT row, item, evaluator, scores.status, passed, value, reason
        FROM outputs CROSS JOIN scores USING (run, row)
        WHERE run = ? AND {named} AND {run.plan.rows_of(agent)} AND item IS NOT NULL
        AND evaluator IN ({", ".join(map(str, evaluators))}) ORDER BY +row"""
    return [*map(ItemScore._make, run.workspace.read(query, run.number, *listed))]


def _score_key(run: StoredRun) -> str:
    return f"row * {max(len(run.plan.evaluators), 1)} + evaluator"


def output_statuses(
    run: StoredRun, agent: str | None
) -> list[tuple[int, str | None, int, str | None]]:
    """Each output's row, item, status code and error."""
    return run.select(f"row, item, {_STATUS_CODE}, error", "outputs", run.plan.rows_of(agent))


def output_records(run: StoredRun, agent: str | None) -> dict[int, str | None]:
    """Each output as JSON, by row."""
    return dict(run.select("row, record", "outputs", run.plan.rows_of(agent)))


def output_items(run: StoredRun, rows: Iterable[int] | None = None) -> dict[int, str | None]:
    """The item in each of these rows, or in all."""
    return dict(run.select("row, item", "outputs", *among("row", rows)))


def output_usage(run: StoredRun, agent: str | None) -> np.ndarray:
    """One line an output: its row, and then each figure of `USAGE`."""
    figures = ", ".join(f"json_extract(record, '$.{name}')" for name in USAGE)
    found = run.select(f"row, {figures}", "outputs", run.plan.rows_of(agent))
    return np.array(found, float).reshape(-1, 1 + len(USAGE))


def output_measures(run: StoredRun, agent: str | None) -> dict[int, dict[str, float]]:
    """By row, the further figures of the outputs that have any."""
    measured = f"""{run.plan.rows_of(agent)} AND instr(record, '"measures":')"""
    found = run.select("row, record", "outputs", measured)
    return {row: json.loads(record).get("measures") or {} for row, record in found}


def has_conversations(run: StoredRun, agent: str | None) -> bool:
    """Whether any output is a whole conversation, which says how it `ended`."""
    ended = """instr(record, '"ended":') AND json_extract(record, '$.ended') IS NOT NULL"""
    return _exists(run, "outputs", f"{run.plan.rows_of(agent)} AND {ended}")


def rows_holding(run: StoredRun, items: Iterable[str], agent: str | None) -> list[int]:
    named, listed = among("item", {*items})
    query = f"""SELECT row FROM outputs INDEXED BY outputs_by_item
        WHERE {named} AND run = ? AND {run.plan.rows_of(agent)} ORDER BY row"""
    return [row for (row,) in run.workspace.read(query, listed, run.number)]


def shared_items(run: StoredRun, agent: str | None) -> list[str]:
    """The items that several cases hold, as when a sheet has one row for each criterion."""
    query = f"""SELECT item FROM outputs
        WHERE run = ?1 AND item IS NOT NULL AND {run.plan.rows_of(agent)}
        GROUP BY item HAVING min(row) / ?2 < max(row) / ?2"""
    per_case = run.plan.repeats * len(run.plan.agents)
    return [item for (item,) in run.workspace.read(query, run.number, per_case)]


def runs_holding(workspace: Workspace, items: Iterable[str]) -> list[StoredRun]:
    """The runs that hold any of these items, the newest first."""
    named, listed = among("item", items)
    return stored_runs(workspace, f"number IN (SELECT run FROM outputs WHERE {named})", listed)


def case_ids(run: StoredRun) -> list[str]:
    return [case_id for (case_id,) in run.select("id", "cases")]


def case_hashes(run: StoredRun, positions: Iterable[int] | None = None) -> dict[int, str]:
    """The hash of each of these cases, or of all, by position."""
    return dict(run.select("position, hash", "cases", *among("position", positions)))


def case_contents(run: StoredRun, keys: Iterable[str]) -> list[str]:
    """Each case's hash, joined to what its record holds under these keys."""
    parts = ["hash", *(f"coalesce(json_extract(record, '$.{key}'), '')" for key in keys)]
    return [text for (text,) in run.select(" || ".join(parts), "cases")]


def case_fields_json(run: StoredRun) -> str:
    """The fields of every case, as one JSON list."""
    return f"[{','.join(text for (text,) in run.select('fields', 'cases'))}]"


def sample_weights(run: StoredRun) -> dict[int, float]:
    """By position, the weight of each case that was drawn from a larger set."""
    weight = f"json_extract(fields, '$.{SAMPLE_WEIGHT}')"
    given = f"instr(fields, '{SAMPLE_WEIGHT}') AND {weight} > 0"
    return dict(run.select(f"position, {weight}", "cases", given))


def cases_without_messages(run: StoredRun) -> list[int]:
    found = run.select("position", "cases", "NOT json_array_length(record, '$.messages')")
    return [position for (position,) in found]


def has_histories(run: StoredRun) -> bool:
    """Whether any case holds an earlier reply of the assistant's."""
    return _exists(run, "cases", """instr(record, '"role":"assistant"')""")


def randomly_labelled_runs(workspace: Workspace, other_than: Any) -> set[str]:
    """The ids of the runs from which an item was drawn at random, and given another label."""
    query = """SELECT DISTINCT json_extract(record, '$.source_run') FROM labels
        WHERE instr(record, '"picked":"random"') AND json_extract(record, '$.label') != ?"""
    return {origin for (origin,) in workspace.read(query, other_than)}


def _exists(run: StoredRun, table: str, where: str) -> bool:
    query = f"SELECT 1 FROM {table} WHERE run = ? AND {where} LIMIT 1"
    return bool(run.workspace.read(query, run.number))
