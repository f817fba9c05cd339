"""A comparison as the JSON that `assets/comparison.js` draws: its changed cases, side by side."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis import compare_display
from workbench.analysis.agent_diff import agent_diff
from workbench.analysis.compare import SIDES, Comparison
from workbench.errors import InputError, choices
from workbench.run import run_of
from workbench.text.wording import counted
from workbench.views.filters import Filter, RowFinder
from workbench.views.results import PAGE_SIZE, RowView, row_views

CHANGES = ("worse", "better")


def overview(comparison: Comparison) -> dict[str, Any]:
    found = agent_diff(*comparison.sides.values())
    return {
        "title": " → ".join(comparison.names),
        "headline": counted(comparison.n, "paired case"),
        "heads": compare_display.heads(comparison),
        "summary": [
            [row.evaluator, compare_display.shown_verdict(row), *compare_display.figures(row)]
            for row in comparison.table.itertuples()
        ],
        "notes": comparison.notes,
        "agent_diff": None
        if found is None
        else {"changes": [(each.part, each.words) for each in found.changes], "notes": found.notes},
        "agents": [],
        "evaluators": comparison.evaluators,
        "numeric": [],
        "page_size": PAGE_SIZE,
    }


class FlipFinder:
    """Filters a comparison's flips: the scores that changed from baseline to candidate."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.finders = {side: RowFinder(run_of(comparison.sides[side])) for side in SIDES}

    def find(self, wanted: Filter) -> tuple[pd.DataFrame, dict[str, int]]:
        """Return the flips that fit, and a count of cases for "all" and for each change."""
        flips = self.comparison.flips
        for name, known in {"evaluator": self.comparison.evaluators, "outcome": CHANGES}.items():
            if (given := getattr(wanted, name)) not in (None, *known):
                raise InputError(f'A comparison has no {name} "{given}". {choices(given, known)}')
        if wanted.evaluator:
            flips = flips[flips["evaluator"] == wanted.evaluator]
        if wanted.field or wanted.value is not None:
            rows = self.finders["candidate"].find(Filter(field=wanted.field, value=wanted.value))[0]
            flips = flips[flips["candidate_row"].isin(rows)]
        if wanted.text:
            said = [
                flips[f"{side}_row"].isin(finder.find(Filter(text=wanted.text))[0])
                for side, finder in self.finders.items()
            ]
            flips = flips[np.logical_or(*said)]
        counts = {each: flips["case_id"][flips["change"] == each].nunique() for each in CHANGES}
        counts["all"] = flips["case_id"].nunique()
        if wanted.outcome:
            flips = flips[flips["change"] == wanted.outcome]
        return flips, counts

    def views(self, flips: pd.DataFrame) -> list[RowView]:
        """Return each flip's two rows as one, with all the `changes` in its case."""
        old, views = (
            row_views(self.finders[side].run, flips[f"{side}_row"].to_numpy()) for side in SIDES
        )
        moved = self.comparison.flips
        moved = moved[moved["case_id"].isin(flips["case_id"])]
        changes = moved.groupby(["case_id", "change"], sort=False)["evaluator"].agg(list)
        for before, view in zip(old, views, strict=True):
            sides = zip(before["sides"] + view["sides"], self.comparison.names, strict=True)
            view["sides"] = [side | {"agent": name} for side, name in sides]
            view["repeat"] = None
            view["changes"] = list(changes[view["case_id"]].items())
        return views
