"""Outputs and scores side by side, for reading and for spreadsheets."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from workbench.analysis.reader import ERROR, OK, Tables
from workbench.tables.writer import write_table, write_tables

if TYPE_CHECKING:
    from workbench.run import Run

_ROW = ["agent", "case_id", "repeat"]


def failures(tables: Tables) -> pd.DataFrame:
    marks = tables.marks
    scores = tables.scores(marks[(marks["passed"] == 0) | (marks["status"] == ERROR)])
    said = tables.outputs()[[*_ROW, "input", "output", "tool_calls"]]
    frame = scores.merge(said, on=_ROW, how="left")
    shown = [*_ROW, "evaluator", "status", "input", "output", "tool_calls", "reason"]
    return frame[[*shown, *tables.fields]]


def export(run: Run, path: Path) -> Path:
    results = side_by_side(run.tables)
    if path.suffix.lower() == ".xlsx":
        sheets = {"results": results, "summary": run.summary(), "leaderboard": run.leaderboard()}
        write_tables(sheets | {"scores": run.tables.scores()}, path)
    else:
        write_table(results, path)
    return path


def side_by_side(tables: Tables) -> pd.DataFrame:
    """Each output, with each evaluator's verdict (or number, or status) and reason."""
    scores = tables.scores().set_axis(tables.marks["row"])
    verdicts = scores["passed"].map({True: "pass", False: "fail"}).astype(object)
    verdicts = verdicts.mask(tables.marks["status"].to_numpy() != OK, scores["status"].to_numpy())
    columns = {}
    for name in tables.evaluators:
        own = (scores["evaluator"] == name).to_numpy()
        columns[f"{name}: verdict"] = verdicts[own]
        if scores["value"][own].notna().any():
            columns[f"{name}: value"] = scores["value"][own]
        columns[f"{name}: reason"] = scores["reason"][own]
    wide = pd.DataFrame(columns, index=tables.rows.index).reset_index(drop=True)
    return pd.concat([tables.outputs(), wide], axis=1)
