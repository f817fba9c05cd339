"""The panel for reading a run."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.analysis import display
from workbench.analysis.compare import Comparison
from workbench.markup import Html, tag
from workbench.run import Run, checked_run
from workbench.store.changes import marks
from workbench.text.json_values import as_text
from workbench.text.wording import counted
from workbench.views.filters import BLANK, Filter, RowFinder
from workbench.views.results import PAGE_SIZE, RowView, overview, row_views
from workbench_widgets.comparison_panel import ComparisonPanel
from workbench_widgets.panel import Panel, action, same_run

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import PathLike, RunLike

STATIC_FAILURES = 10


def results(
    run: RunLike | Comparison,
    *,
    evaluator: str | None = None,
    outcome: str | None = None,
    agent: str | None = None,
    field: str | None = None,
    value: object = None,
    text: str = "",
    order: str | None = None,
    cases_path: PathLike = "turn_cases.jsonl",
) -> ResultsPanel | ComparisonPanel:
    """Browse a run, each row as a transcript with its verdicts. The arguments preset the filters.

    Args:
        run: A run, or its name or id. Given what `wb.compare` returns, the panel shows the cases
            that changed, side by side.
        evaluator: The evaluator whose verdict `outcome` and `order` mean. By default, all together.
        outcome: "passed", "failed", "paused", "agent_error", "error" or "n/a". For a
            comparison, "worse", "better" or "moved".
        agent: Show only this agent's rows.
        field: A field of the cases to filter by.
        value: The value that `field` must have.
        text: Words that a row must contain.
        order: "lowest" or "highest", for an evaluator that gives numbers.
        cases_path: The file to which "Make a case" adds a conversation's turn.

    Returns:
        The panel. Its `.outputs`, or for a comparison its `.changed`, has the rows that fit the
        filters now.

    Example:
        >>> cases = [{"input": "hi", "expected": "hi"}, {"input": "bye", "expected": "ciao"}]
        >>> run = wb.evaluate(cases, lambda input: input, [wb.checks.equals()], progress=False)
        >>> wb.widgets.results(run, outcome="failed").outputs["output"].tolist()
        ['bye']
    """
    if value is not None:
        value = as_text(value.item() if isinstance(value, np.generic) else value) or BLANK
    wanted = Filter(evaluator, outcome, agent, field, value, text, order)
    if isinstance(run, Comparison):
        return ComparisonPanel(run, wanted)
    return ResultsPanel(checked_run(run), wanted, Path(cases_path).expanduser())


class ResultsPanel(Panel):
    view = "results"

    def __init__(self, run: Run, wanted: Filter, cases_path: Path) -> None:
        self.run, self._finder, self.cases_path = run, RowFinder(run), cases_path
        if wanted.field and wanted.value is not None:
            wanted = replace(wanted, value=self._finder.usual_spelling(wanted.field, wanted.value))
        self._search(wanted)
        super().__init__(self.present() | {"keeps_turns": True}, same_run(run))

    def revision(self) -> object:
        return self._filter, marks(self.run.stored.workspace).labels

    @action
    def present(self) -> dict[str, Any]:
        wanted = asdict(self._filter)
        return overview(self.run) | {"filter": wanted, "first": self.find(**wanted)}

    @property
    def outputs(self) -> pd.DataFrame:
        """The rows of `run.outputs` that fit the panel's filters now."""
        with self.lock:
            return self.run.outputs.iloc[self._finder.numbers.searchsorted(self._found)]

    @action
    def find(self, start: int = 0, **wanted: Any) -> dict[str, Any]:
        """Return one page of the rows that fit a `Filter`."""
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
        from workbench.simulation.turns import save_turn  # Slow to import, and seldom wanted.

        count = len(save_turn(self.run, row, turn, self.cases_path))
        return f"Saved in {self.cases_path} ({counted(count, 'case')})"

    def _search(self, wanted: Filter) -> None:
        self._found, self._counts = self._finder.find(wanted)
        self._filter = wanted

    def static_html(self) -> str:
        failed = self._finder.find(replace(self._filter, outcome="failed"))[0]
        title = counted(len(failed), "failed row")
        if len(failed) > STATIC_FAILURES:
            title += f", the first {STATIC_FAILURES} of them"
        shown = Html(display.as_html(self.run.reader))
        if rows := row_views(self.run, failed[:STATIC_FAILURES]):
            shown += tag("p", tag("b", title)) + tag("ul", map(_failure_html, rows))
        return shown


def _failure_html(row: RowView) -> Html:
    (side,) = row["sides"]
    if side["error"]:
        reasons = [side["error"]]
    else:
        failed = [score for score in side["scores"] if score["outcome"] == "failed"]
        reasons = [f"{score['evaluator']}: {score['reason'] or 'failed'}" for score in failed]
    lines = [tag("br") + f"✕ {reason[:300]}" for reason in reasons]
    return tag("li", tag("b", row["case_id"]), " ", row["preview"], lines)
