"""Queries across a run's outputs and their scores."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from workbench.records import Status
from workbench.store._sql import all_of, among, listed, of_agents, read, select
from workbench.store.runs import StoredRun

ItemScore = tuple[int, str, int, Status, int | None, float | None, str | None, str]
"""The row, item, evaluator, status, passed, value, category and reason. A tuple, for speed."""


class RowText(NamedTuple):
    """All the text that is stored for one row."""

    row: int
    output: dict[str, Any]
    """Its record, which is empty if the agent gave none."""
    error: str | None
    reasons: str | None
    """Those of all its scores, one to a line."""


def item_scores(
    run: StoredRun,
    evaluators: Iterable[int],
    *,
    items: Iterable[str] | None = None,
    agents: Collection[str] | None = None,
) -> list[ItemScore]:
    """These evaluators' scores with the item that each is on, in the order of the rows."""
    where, *values = all_of(among("item", items), (of_agents(run.plan, agents),))
    query = f"""SELECT row, item, evaluator, scores.status, passed, value, category, reason
        FROM outputs CROSS JOIN scores USING (run, row) WHERE run = ? AND {where}
        AND item IS NOT NULL AND evaluator IN {listed(evaluators)} ORDER BY +row"""
    return read(run.workspace, query, run.number, *values)


def case_verdicts(run: StoredRun, evaluator: int, rated: bool) -> list[tuple[str, int, Any]]:
    """The item, case position and verdict (the value, if `rated`) of each score that was due."""
    verdict = "category" if run.plan.evaluators[evaluator].get("choices") else "passed"
    query = f"""SELECT item, row / ?, {"value" if rated else verdict}
        FROM scores JOIN outputs USING (run, row)
        WHERE run = ? AND evaluator = ? AND scores.status IN ('ok', 'error')"""
    return read(run.workspace, query, run.plan.rows // run.plan.cases, run.number, evaluator)


def lone_verdicts(run: StoredRun, evaluators: Iterable[int]) -> list[tuple[str, int]]:
    """Each item and case position on which one of these evaluators differs from all the others."""
    numbers = listed(evaluators)
    query = f"""SELECT item, row / ?2 FROM outputs WHERE run = ?1 AND row IN (
        SELECT row FROM scores WHERE run = ?1 AND status = 'ok' AND passed IS NOT NULL
        GROUP BY row HAVING count(*) > 1 AND (
            sum(passed) = 1 AND max(passed AND evaluator IN {numbers})
            OR sum(NOT passed) = 1 AND max(NOT passed AND evaluator IN {numbers})))"""
    return read(run.workspace, query, run.number, run.plan.rows // run.plan.cases)


def unsure_verdicts(run: StoredRun, evaluators: Iterable[int]) -> list[tuple[str, int, float]]:
    """The item, case position and doubt, from 0 (sure) to 1 (a toss-up), of these verdicts."""
    query = f"""SELECT item, row / ?2, 1 - abs(2 * confidence - 1)
        FROM scores JOIN outputs USING (run, row)
        WHERE run = ?1 AND evaluator IN {listed(evaluators)} AND confidence IS NOT NULL"""
    return read(run.workspace, query, run.number, run.plan.rows // run.plan.cases)


def shared_items(run: StoredRun, agents: Collection[str] | None = None) -> list[str]:
    """The items that several cases hold, as when a sheet has one row for each criterion."""
    query = f"""SELECT item FROM outputs WHERE run = ?1 AND item IS NOT NULL
        AND {of_agents(run.plan, agents)} GROUP BY item HAVING min(row) / ?2 < max(row) / ?2"""
    per_case = run.plan.repeats * len(run.plan.agents)
    return [item for (item,) in read(run.workspace, query, run.number, per_case)]


def row_texts(run: StoredRun, rows: Iterable[int]) -> list[RowText]:
    columns = """row, coalesce(record, '{}'), error, (SELECT group_concat(reason, char(10))
        FROM scores WHERE run = outputs.run AND row = outputs.row)"""
    found = select(run, columns, "outputs", *among("row", rows))
    records = json.loads(f"[{','.join(each[1] for each in found)}]")
    return [
        RowText(row, record, error, reasons)
        for (row, _, error, reasons), record in zip(found, records, strict=True)
    ]
