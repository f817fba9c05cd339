"""Which of a table's labels say something new, and what the user is told of the rest."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import takewhile

from workbench.annotation.label_files.layouts import cell, is_exported
from workbench.annotation.label_files.reading import Read, slot_of
from workbench.records import Label
from workbench.secrets import redact
from workbench.store.labels import append_labels
from workbench.store.workspace import Workspace
from workbench.text.wording import counted


class Added(int):
    """How many labels were new. It prints with how the table was read, and any caveat."""

    notes = ""

    def __repr__(self) -> str:
        return f"Added {counted(self, 'label')}.{self.notes}"


def store_new(labels: list[Read], stored: list[Label], workspace: Workspace) -> Added:
    histories = defaultdict(list)
    for label in stored:
        histories[slot_of(label)].append(label)
    new, outdated, unheeded = [], 0, 0
    for row, label in labels:
        history = histories[slot_of(label)]
        unheeded += not is_exported(row) and _is_unheeded(label, history)
        if cell(row, "at"):
            # A renamed rater's label may be here already, as someone else's own.
            as_filed = histories[slot_of(replace(label, rater=cell(row, "rater") or label.rater))]
            twins = [old for old in (*history, *as_filed) if old.at == label.at]
            if any(_says_no_more(label, old) for old in twins):
                continue
            if twins and is_exported(row):  # It was changed in the file, beside the verdicts.
                label = replace(label, picked="chosen", blind=False, weight=1.0)
        elif any(old.label == label.label for old in history):
            same = [*takewhile(lambda old: old.label == label.label, reversed(history))]  # noqa: B023
            if not same:
                outdated += 1
                continue
            if any(_says_no_more(label, old) for old in same):
                continue
        new.append(label)
    added = Added(append_labels(workspace, new))
    if there := len(labels) - added - outdated:
        added.notes += f" Already there: {there:,}."
    if outdated:
        added.notes += f" Left out, because their raters have since changed them: {outdated:,}."
    if unheeded:
        added.notes += (
            f" Corrected rates still use the earlier, random label for {unheeded:,} of these. If "
            'no verdict was in view when they were changed, add them with picked="random".'
        )
    return added


def _is_unheeded(new: Label, history: list[Label]) -> bool:
    """Whether it contradicts a label that estimates will go on using."""
    drawn = [old for old in history if old.picked == "random" and old.blind]
    return new.picked != "random" and bool(drawn) and drawn[-1].label not in (None, new.label)


def _says_no_more(new: Label, old: Label) -> bool:
    is_drawn_anew = new.picked == "random" and (old.picked, old.source_run) != (
        "random",
        new.source_run,
    )
    has_new_reason = redact(new.reason).split() not in ([], old.reason.split())
    return new.label == old.label and not is_drawn_anew and not has_new_reason
