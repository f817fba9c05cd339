"""A run's cases, outputs and scores by the column, for analysis.

These read only what a figure needs, so they stay quick at 100,000 rows.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, get_args

import numpy as np

from workbench.messages.conversations import UNFINISHED
from workbench.records import SAMPLE_WEIGHT, Status
from workbench.store._sql import among, of_agents, read, select
from workbench.store.runs import StoredRun

STATUSES: tuple[Status, ...] = get_args(Status)
"""A status's code is its position here."""
USAGE = ["latency_s", "input_tokens", "output_tokens", "cost"]
_STATUS_CODE = "CASE status {} END".format(
    " ".join(f"WHEN '{status}' THEN {code}" for code, status in enumerate(STATUSES))
)
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


class ScoreColumns(NamedTuple):
    """Every score, in the run's order. Its key is `row * evaluators + evaluator`."""

    key: np.ndarray
    status: np.ndarray
    passed: np.ndarray
    value: np.ndarray
    weight: np.ndarray


def score_columns(run: StoredRun, agents: Collection[str]) -> ScoreColumns:
    """`passed` and `value` are NaN where a score has none."""
    own, key = of_agents(run.plan, agents), _score_key(run)
    # Each score is packed into one number, which is four times as quick to read as a tuple.
    packed = f"(({key}) * 4 + {_STATUS_CODE}) * 3 + coalesce(passed, 2)"
    query = f"SELECT group_concat({packed}) FROM scores WHERE run = ? AND {own}"
    ((text,),) = read(run.workspace, query, run.number)
    keys, outcome = np.divmod(np.sort(np.fromstring(text or "", np.int64, sep=",")), 12)

    valued = select(run, f"{key}, value, weight", "scores", f"value IS NOT NULL AND {own}")
    valued_keys, values, weights = np.array(valued, float).reshape(-1, 3).T
    # A run that is still going may have gained scores between the two queries.
    _, at, source = np.intersect1d(keys, valued_keys.astype(np.int64), True, return_indices=True)
    value, weight = np.full(len(keys), np.nan), np.ones(len(keys))
    value[at], weight[at] = values[source], np.where(np.isnan(weights), 1.0, weights)[source]
    return ScoreColumns(keys, outcome // 3, np.array([0, 1, np.nan])[outcome % 3], value, weight)


def reasons_by_key(run: StoredRun, agents: Collection[str]) -> dict[int, str]:
    """Every score's reason, by its key in `ScoreColumns`."""
    return dict(select(run, f"{_score_key(run)}, reason", "scores", of_agents(run.plan, agents)))


def given_by_key(run: StoredRun, agents: Collection[str], column: str) -> dict[int, Any]:
    """A column that few scores have, by the key in `ScoreColumns` of each that has it."""
    given = f"{column} IS NOT NULL AND {of_agents(run.plan, agents)}"
    return dict(select(run, f"{_score_key(run)}, {column}", "scores", given))


def reasons_at(run: StoredRun, rows: Iterable[int]) -> dict[tuple[int, int], str]:
    """The reasons of the scores in these rows, by row and evaluator's number."""
    found = select(run, "row, evaluator, reason", "scores", *among("row", {*rows}))
    return {(row, evaluator): reason for row, evaluator, reason in found}


def rows_with_reason(run: StoredRun, evaluator: int, reason: str) -> list[int]:
    found = select(run, "row", "scores", "evaluator = ? AND reason = ?", evaluator, reason)
    return [row for (row,) in found]


def _score_key(run: StoredRun) -> str:
    return f"row * {max(len(run.plan.evaluators), 1)} + evaluator"


def output_statuses(
    run: StoredRun, agents: Collection[str]
) -> list[tuple[int, str | None, int, str | None]]:
    """Each output's row, item, status code and error."""
    return select(run, f"row, item, {_STATUS_CODE}, error", "outputs", of_agents(run.plan, agents))


def output_dicts(run: StoredRun, agents: Collection[str], rows: Iterable[int]) -> list[Any]:
    """The stored record of the output in each of these rows, or {} where the agent gave none."""
    records = dict(select(run, "row, record", "outputs", of_agents(run.plan, agents)))
    return parse_for_pandas(f"[{','.join(records[row] or '{}' for row in rows)}]")


def output_items(run: StoredRun) -> dict[int, str]:
    """By row, the item of each output that has one."""
    return dict(select(run, "row, item", "outputs", "item IS NOT NULL"))


def output_usage(run: StoredRun, agents: Collection[str]) -> np.ndarray:
    """One line an output: its row, and then each figure of `USAGE`."""
    figures = ", ".join(f"json_extract(record, '$.{name}')" for name in USAGE)
    found = select(run, f"row, {figures}", "outputs", of_agents(run.plan, agents))
    return np.array(found, float).reshape(-1, 1 + len(USAGE))


def output_measures(run: StoredRun, agents: Collection[str]) -> dict[int, dict[str, float]]:
    """By row, the further figures of the outputs that have any."""
    measured = f"""{of_agents(run.plan, agents)} AND instr(record, '"measures":')"""
    found = select(run, "row, record", "outputs", measured)
    return {row: json.loads(record).get("measures") or {} for row, record in found}


def has_conversations(run: StoredRun, agents: Collection[str]) -> bool:
    """Whether any output is a whole conversation, which says how it `ended`, or was to be one."""
    ended = """instr(record, '"ended":') AND json_extract(record, '$.ended') IS NOT NULL"""
    cut_short = f"""record IS NULL AND (SELECT json_extract(record, '$[0].name') FROM spans
        WHERE run = outputs.run AND row = outputs.row) = '{UNFINISHED}'"""
    return _exists(run, "outputs", f"{of_agents(run.plan, agents)} AND ({ended} OR {cut_short})")


def case_ids(run: StoredRun) -> list[str]:
    return [case_id for (case_id,) in select(run, "id", "cases")]


def case_fields_json(run: StoredRun) -> str:
    """The fields of every case, as one JSON list."""
    return f"[{','.join(text for (text,) in select(run, 'fields', 'cases'))}]"


def sample_weights(run: StoredRun) -> dict[int, float]:
    """By position, the weight of each case that was drawn from a larger set."""
    weight = f"json_extract(fields, '$.{SAMPLE_WEIGHT}')"
    given = f"instr(fields, '{SAMPLE_WEIGHT}') AND {weight} > 0"
    return dict(select(run, f"position, {weight}", "cases", given))


def has_histories(run: StoredRun) -> bool:
    """Whether any case holds an earlier reply of the assistant's."""
    return _exists(run, "cases", """instr(record, '"role":"assistant"')""")


def parse_for_pandas(text: str) -> Any:
    """Parse JSON, replacing lone surrogates (a reply cut mid-emoji), which pandas can't hold."""
    if "\\ud" in text:
        text = _ESCAPE.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    return json.loads(text)


def _exists(run: StoredRun, table: str, where: str) -> bool:
    query = f"SELECT 1 FROM {table} WHERE run = ? AND {where} LIMIT 1"
    return bool(read(run.workspace, query, run.number))
