"""What was noted on a run: people's free notes, their reasons for a fail, and judges' reasons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from workbench.analysis.items import is_pass, items_named, known_questions
from workbench.analysis.labels import for_estimates, latest
from workbench.analysis.reader import OK
from workbench.annotation.notes import NOTE
from workbench.annotation.queues import half_of_rows
from workbench.monitoring.grouping import NO_REASON
from workbench.records import Label, digest
from workbench.run import Run
from workbench.store.labels import read_labels
from workbench.store.runs import DELETED
from workbench.text.words import single_spaced

COLUMNS = ["key", "item", "row", "case_id", "by", "note", "sealed", "is_human", "weight"]


class Noted(NamedTuple):
    notes: pd.DataFrame
    """One row a note, in `COLUMNS`: the judges' first, then people's as they were written."""
    readings: list[Label]
    """Each rater's latest note or "fine" on each item."""
    sample: list[Label]
    """Those that were made blind, in a random order."""
    reasons: list[Label]
    """The fails on other questions whose reasons are among the notes."""
    rows: dict[str, list[int]]
    """The rows that hold each item that a person has read."""


def is_implied(label: Label) -> bool:
    """Whether a label was not given for its judge, but follows from a note."""
    return label.version == NOTE.version and label.evaluator != NOTE.name


@dataclass
class Sources:
    """Where a run's notes come from."""

    run: Run
    evaluators: Sequence[str]
    """Those whose reasons count."""
    question: str | None = None
    """The one question whose labels count, if not all do."""

    def read(self) -> Noted:
        stored, reader = self.run.stored, self.run.reader
        history = read_labels(stored.workspace, stored)
        history = [each for each in history if self.question in (None, each.evaluator)]
        specs = {name: q.describe() for name, q in known_questions(stored).items()}

        def is_a_fail(label: Label) -> bool:
            spec = specs.get(label.evaluator)
            if type(label.label) is int and spec and spec["scale"] and spec["pass_at"] is not None:
                return not is_pass(spec, label.label)
            return label.label is False

        given = [
            each
            for each in sorted(latest(history), key=lambda each: each.at)
            if each.evaluator == NOTE.name
            or (each.reason and is_a_fail(each) and not is_implied(each))
        ]
        rows: dict[str, list[int]] = {}
        for item in items_named(stored, {each.item for each in given}, self.run.agents):
            rows.setdefault(item.hash, []).append(item.row)
        given = [each for each in given if each.item in rows]
        people = pd.DataFrame(
            [
                (each.item, rows[each.item][0], each.rater, text, each.split == "sealed", True)
                for each in given
                for text in _lines(each)
            ],
            columns=["item", "row", "by", "note", "sealed", "is_human"],
        )
        notes = pd.concat([f for f in (self._reasons, people) if len(f)] or [people])
        notes = notes.astype({"row": int, "sealed": bool, "is_human": bool})
        case = reader.plan.place(notes["row"].to_numpy())[1]
        keys = zip(notes["item"], notes["by"], notes["note"], strict=True)
        notes = notes.assign(
            key=[digest(item, by.casefold(), text) for item, by, text in keys],
            case_id=reader.case_ids[case] if len(case) else "",
            weight=1.0,
        )
        readings = [each for each in given if each.evaluator == NOTE.name]
        drawn = for_estimates(reader, (each for each in history if each.evaluator == NOTE.name))
        return Noted(
            notes.drop_duplicates("key", ignore_index=True)[COLUMNS],
            readings,
            [each for each in drawn if each.item in rows],
            [each for each in given if each.evaluator != NOTE.name],
            rows,
        )

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """The evaluators' passes and fails, as in `RunReader.coded_scores`."""
        scores = self.run.reader.coded_scores.dropna(subset="passed")
        numbers = [self.run.evaluators.index(name) for name in self.evaluators]
        return scores[scores["evaluator"].isin(numbers) & (scores["status"] == OK)]

    @cached_property
    def _reasons(self) -> pd.DataFrame:
        if not self.evaluators:
            return pd.DataFrame()
        failed = self.verdicts[self.verdicts["passed"] == 0]
        scores, rows = self.run.reader.scores_frame(failed), failed["row"].tolist()
        found = pd.DataFrame({"item": scores["item"], "by": scores["evaluator"]}).assign(
            row=rows,
            note=scores["reason"].map(single_spaced),
            sealed=[half == "sealed" for half in half_of_rows(self.run.stored, rows)],
            is_human=False,
        )
        return found[~found["note"].isin(["", DELETED])]


def _lines(label: Label) -> list[str]:
    """A label's notes. A free note has one a line."""
    if label.evaluator != NOTE.name:
        return [single_spaced(label.reason)]
    lines = [*filter(None, map(single_spaced, label.reason.splitlines()))]
    return [] if label.label is True else lines or [NO_REASON]
