"""A comparison as the JSON that `assets/comparison.js` draws: its changed cases, side by side."""

from __future__ import annotations

from collections import defaultdict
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
from workbench.views.flips import CHANGES, flip_words, shown_flips
from workbench.views.results import PAGE_SIZE, RowView, row_views


def overview(comparison: Comparison) -> dict[str, Any]:
    found, undirected = agent_diff(*comparison.sides.values()), comparison.undirected
    return {
        "title": " → ".join(comparison.names),
        "headline": counted(comparison.n, "paired case"),
        "heads": compare_display.heads(comparison),
        "summary": [
            [
                row.evaluator + " (lower is better)" * row.lower_is_better,
                *compare_display.table_cells(row, undirected),
            ]
            for row in comparison.table.itertuples()
        ],
        "sentences": comparison.sentences,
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
        self._flips = shown_flips(comparison, comparison.undirected)

    def flips_of(self, evaluator: str | None) -> pd.DataFrame:
        """Return one evaluator's flips, or all. An amount that is asked for has a direction."""
        if evaluator is None:
            return self._flips
        own = self._flips[self._flips["evaluator"] == evaluator]
        return own.assign(change=self.comparison.flips["change"][own.index]).sort_values(
            "change", ascending=False, kind="stable"
        )

    def find(self, wanted: Filter) -> tuple[pd.DataFrame, dict[str, int]]:
        """Return the flips that fit, and a count of cases for "all" and for each change."""
        for name, known in {"evaluator": self.comparison.evaluators, "outcome": CHANGES}.items():
            if (given := getattr(wanted, name)) not in (None, *known):
                raise InputError(f'A comparison has no {name} "{given}". {choices(given, known)}')
        flips = self.flips_of(wanted.evaluator)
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

    def texts(self, flips: pd.DataFrame) -> list[str]:
        """Return what a search reads in each flip's two rows."""
        sides = []
        for side, finder in self.finders.items():
            rows, places = np.unique(flips[f"{side}_row"], return_inverse=True)
            texts = finder.texts(rows)
            sides.append([texts[place] for place in places])
        return [f"{old}\n{new}" for old, new in zip(*sides, strict=True)]

    def views(self, flips: pd.DataFrame) -> list[RowView]:
        """Return each flip's two rows as one, with all the `changes` in its case."""
        old, views = (
            row_views(finder.run, flips[f"{side}_row"].to_numpy(), self.comparison.labelled[side])
            for side, finder in self.finders.items()
        )
        moved = self._flips[self._flips["case_id"].isin(flips["case_id"])]
        moved = moved.assign(words=flip_words(self.comparison, moved))
        by_case = defaultdict(list)
        for flip in moved.itertuples():
            by_case[flip.case_id].append(flip)
        for before, view, evaluator in zip(old, views, flips["evaluator"], strict=True):
            view["sides"] = [
                own["sides"][0]
                | {"agent": name + f" · repeat {own['repeat']}" * (own["repeat"] is not None)}
                for own, name in zip((before, view), self.comparison.names, strict=True)
            ]
            is_whole = before["repeat"] is None and view["repeat"] is None
            changes: tuple[dict[str, list[str]], ...] = defaultdict(list), defaultdict(list)
            for flip in by_case[view["case_id"]]:
                changes[not (is_whole or _shows(view, flip))][flip.change].append(flip.words)
            view["repeat"], view["chosen_for"] = None, evaluator
            view["changes"], view["other_changes"] = ([*each.items()] for each in changes)
        return views


def _shows(view: RowView, flip: Any) -> bool:
    """Whether these two outputs, of a case's several repeats, differ as the flip says."""
    old, new = (
        next((score for score in side["scores"] if score["evaluator"] == flip.evaluator), None)
        for side in view["sides"]
    )
    if not (old and new):
        return False
    if not flip.is_number:
        return ((new["outcome"] == "passed") - (old["outcome"] == "passed")) * flip.diff > 0
    return (
        old["value"] is None
        or new["value"] is None
        or (new["value"] - old["value"]) * flip.diff > 0
    )
