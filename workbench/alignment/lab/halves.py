"""The labelled rows of a run, or of a frame of labels, in their two halves."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import pandas as pd

from workbench.alignment.lab.lab import Lab, Labelled
from workbench.analysis.agreement import run_or_frame
from workbench.annotation.label_files.adding import add_labels
from workbench.errors import InputError
from workbench.evaluators.judge import Judge
from workbench.run import Run
from workbench.stats.panels import require
from workbench.store.runs import among, stored_runs
from workbench.store.workspace import Workspace

Halves = tuple[list[Labelled], list[Labelled]]
"""The tuning rows, and the sealed ones."""


def halves(judge: Judge, labels: Any) -> Halves:
    if isinstance(judge, Judge) and isinstance(labels := run_or_frame(labels), pd.DataFrame):
        return _of_frame(judge, labels)
    lab = Lab(judge, labels)
    return lab.tune, lab.sealed


def _of_frame(judge: Judge, frame: pd.DataFrame) -> Halves:
    """New labels are stored first, or nothing would know that the judge was tuned on them."""
    require(frame, "The labels", ["item", "rater", "label"])
    for column, wanted in {"kind": "human", "evaluator": judge.name}.items():
        frame = frame[frame[column] == wanted] if column in frame else frame
    if frame.empty:
        raise InputError(f'The frame has no person\'s label for "{judge.name}".')
    add_labels(frame, evaluator=judge.name)
    raters = defaultdict(set)
    for item, rater in zip(frame["item"], frame["rater"], strict=True):
        raters[item].add(str(rater).casefold())

    named, ids = among("item", raters)
    holding = f"number IN (SELECT run FROM outputs WHERE {named})"
    found: Halves = [], []
    for stored in stored_runs(Workspace.find(), holding, ids):
        if raters and stored.plan.purpose is None:
            for half, rows in zip(found, halves(judge, Run(stored)), strict=True):
                for row in rows:
                    listed = raters.get(row.item.hash, ())
                    if given := [each for each in row.labels if each.rater.casefold() in listed]:
                        half.append(Labelled(row.item, given))
            for row in (*found[0], *found[1]):
                raters.pop(row.item.hash, None)
    return found
