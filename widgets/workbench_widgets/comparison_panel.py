"""The results panel, for a comparison."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from workbench.analysis import compare_display
from workbench.analysis.compare import Comparison
from workbench.errors import InputError
from workbench.views.comparison import FlipFinder, overview
from workbench.views.filters import Filter
from workbench.views.results import PAGE_SIZE
from workbench_widgets.panel import Panel, action

if TYPE_CHECKING:
    import pandas as pd


class ComparisonPanel(Panel):
    view = "comparison"

    def __init__(self, comparison: Comparison, wanted: Filter) -> None:
        if wanted.agent or wanted.order:
            raise InputError("A comparison is filtered by evaluator, outcome, field or text.")
        self.comparison, self._finder = comparison, FlipFinder(comparison)
        self._filter = wanted
        ids = dict.fromkeys(side.id for side in comparison.sides.values())
        loads = " and ".join(f'wb.load_run("{id}")' for id in ids)
        advice = f"Compare again from {loads}, which calls no agent, then run this cell."
        super().__init__(overview(comparison) | self.present(), advice)

    def revision(self) -> object:
        return self._filter

    @action
    def present(self) -> dict[str, Any]:
        wanted = asdict(self._filter)
        return {"filter": wanted, "first": self.find(**wanted)}

    @property
    def changed(self) -> pd.DataFrame:
        """The rows of `comparison.changed` that fit the panel's filters now."""
        return self.comparison.changed.loc[self._found.index]

    @action
    def find(self, start: int = 0, **wanted: Any) -> dict[str, Any]:
        self._found, counts = self._finder.find(Filter(**wanted))
        self._filter = Filter(**wanted)
        cases = self._found.drop_duplicates("case_id")
        rows = self._finder.views(cases.iloc[start : start + PAGE_SIZE])
        return {"total": len(cases), "counts": counts, "rows": rows}

    @action
    def fields(self) -> list[str]:
        return self._finder.finders["candidate"].field_names

    @action
    def values(self, field: str) -> list[str]:
        return self._finder.finders["candidate"].values(field)

    def static_html(self) -> str:
        return compare_display.as_html(self.comparison)
