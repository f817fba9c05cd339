"""The panel for reading a run."""

from __future__ import annotations

import os
from dataclasses import asdict, replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.analysis import display
from workbench.analysis.compare import Comparison
from workbench.run import Run, checked_run
from workbench.tables.cells import as_text
from workbench.text.wording import counted
from workbench.views.filters import Filter, RowFinder
from workbench.views.results import PAGE_SIZE, overview, row_views
from workbench_widgets.comparison import Flips
from workbench_widgets.panel import Panel, action

if TYPE_CHECKING:
    import pandas as pd

STATIC_FAILURES = 10


def results(
    run: Run | str | Comparison,
    *,
    evaluator: str | None = None,
    outcome: str | None = None,
    agent: str | None = None,
    field: str | None = None,
    value: Any = None,
    text: str = "",
    order: str | None = None,
    cases_path: str | os.PathLike[str] = "turn_cases.jsonl",
) -> Results | Flips:
    """Browse a run, each row as a transcript with its verdicts. The arguments preset the filters.

    `outcome` is "passed", "failed", "agent_error", "error" or "n/a". `order` is "lowest" or
    "highest", for an evaluator that gives numbers. Given what `wb.compare` returns, it shows the
    cases that changed, side by side, and `outcome` is "worse" or "better".

    In a conversation, "Make a case" adds that turn to the file at `cases_path`.
    """
    if value is not None:
        value = as_text(value.item() if isinstance(value, np.generic) else value)
    wanted = Filter(evaluator, outcome, agent, field, value, text, order)
    if isinstance(run, Comparison):
        return Flips(run, wanted)
    return Results(checked_run(run), wanted, Path(cases_path).expanduser())


class Results(Panel):
    view = "results"

    def __init__(self, run: Run, wanted: Filter, cases_path: Path) -> None:
        self.run, self._finder, self.cases_path = run, RowFinder(run), cases_path
        if wanted.field and wanted.value:
            wanted = replace(wanted, value=self._finder.usual(wanted.field, wanted.value))
        self._search(wanted)
        first = self.find(**asdict(wanted))
        own = {"filter": asdict(wanted), "first": first, "keeps_turns": True}
        super().__init__(overview(run) | own)

    @property
    def outputs(self) -> pd.DataFrame:
        """The rows of `run.outputs` that fit the panel's filters now."""
        with self.lock:
            return self.run.outputs.iloc[self._finder.numbers.searchsorted(self._found)]

    @action
    def find(self, start: int = 0, **wanted: Any) -> dict[str, Any]:
        """One page of the rows that fit a `Filter`."""
        if Filter(**wanted) != self._filter:
            self._search(Filter(**wanted))
        rows = row_views(self.run, self._found[start : start + PAGE_SIZE])
        return {"total": len(self._found), "counts": self._counts, "rows": rows}

    @action
    def fields(self) -> list[str]:
        return self._finder.field_names

    @action
    def values(self, field: str) -> list[str]:
        return self._finder.values(field)

    @action
    def keep_turn(self, row: int, turn: int) -> str:
        from workbench.simulation.turns import save_turn

        count = len(save_turn(self.run, row, turn, self.cases_path))
        return f"Saved in {self.cases_path} ({counted(count, 'case')})"

    def _search(self, wanted: Filter) -> None:
        self._found, self._counts = self._finder.find(wanted)
        self._filter = wanted

    def static_html(self) -> str:
        failed = self._finder.find(replace(self._filter, outcome="failed"))[0]
        items = "".join(map(_failure_html, row_views(self.run, failed[:STATIC_FAILURES])))
        title = counted(len(failed), "failed row")
        title += f", the first {STATIC_FAILURES} of them" * (len(failed) > STATIC_FAILURES)
        return display.as_html(self.run) + (items and f"<p><b>{title}</b></p><ul>{items}</ul>")


def _failure_html(row: dict[str, Any]) -> str:
    (side,) = row["sides"]
    reasons = (
        [side["error"]]
        if side["error"]
        else [
            f"{score['evaluator']}: {score['reason'] or 'failed'}"
            for score in side["scores"]
            if score["outcome"] == "failed"
        ]
    )
    lines = "".join(f"<br>✕ {escape(reason[:300])}" for reason in reasons)
    return f"<li><b>{escape(row['case_id'])}</b> {escape(row['preview'])}{lines}</li>"
