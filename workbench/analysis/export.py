"""Outputs and scores side by side, for reading and for spreadsheets."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from workbench.analysis.correcting import corrected_summary
from workbench.analysis.leaderboard import leaderboard
from workbench.analysis.reader import ERROR, OK, RunReader
from workbench.tables.writer import write_table, write_tables
from workbench.text.verdicts import pass_or_fail

_ROW = ["agent", "case_id", "repeat"]


def failures(run: RunReader) -> pd.DataFrame:
    coded = run.coded_scores
    scores = run.scores_frame(coded[(coded["passed"] == 0) | (coded["status"] == ERROR)])
    said = run.outputs_frame()[[*_ROW, "input", "output", "tool_calls"]]
    frame = scores.merge(said, on=_ROW, how="left")
    shown = [*_ROW, "evaluator", "status", "input", "output", "tool_calls", "reason"]
    return frame[[*shown, *run.fields]]


def export(run: RunReader, path: Path) -> Path:
    results = side_by_side(run)
    if path.suffix.lower() == ".xlsx":
        sheets = {
            "results": results,
            "summary": corrected_summary(run),
            "leaderboard": leaderboard(run),
        }
        write_tables(sheets | {"scores": run.scores_frame()}, path)
    else:
        write_table(results, path)
    return path


def side_by_side(run: RunReader) -> pd.DataFrame:
    """Each output, with each evaluator's verdict (or number, or status) and reason."""
    scores = run.scores_frame().set_axis(run.coded_scores["row"])
    verdicts = (
        scores["passed"].map({each: pass_or_fail(each) for each in (True, False)}).astype(object)
    )
    verdicts = verdicts.mask(
        run.coded_scores["status"].to_numpy() != OK, scores["status"].to_numpy()
    )
    columns, categories = {}, run.categories_of(run.coded_scores)
    for name in run.evaluator_names:
        own = (scores["evaluator"] == name).to_numpy()
        columns[f"{name}: verdict"] = verdicts[own]
        if scores["value"][own].notna().any():
            columns[f"{name}: value"] = scores["value"][own]
        if (category := categories[own]).notna().any():
            columns[f"{name}: category"] = category.set_axis(scores.index[own])
        columns[f"{name}: reason"] = scores["reason"][own]
    wide = pd.DataFrame(columns, index=run.rows.index).reset_index(drop=True)
    return pd.concat([run.outputs_frame(), wide], axis=1)
