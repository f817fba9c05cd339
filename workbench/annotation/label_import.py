"""`wb.add_labels`: labels from a table, checked row by row and stored all or none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from workbench.analysis.items import known_questions, questions_for
from workbench.annotation.label_layouts import (
    KNOWN_COLUMNS,
    Entry,
    KnownNames,
    cell,
    entries,
    is_exported,
    layout_of,
)
from workbench.annotation.label_parsing import LabelParser, RowLabel, label_key
from workbench.annotation.packets import handed_back, labels_from_packet
from workbench.errors import InputError, one_or_more
from workbench.evaluators.base import Evaluator
from workbench.evaluators.question import Question
from workbench.records import Label
from workbench.run import Run, checked_run
from workbench.secrets import redact
from workbench.store.cases import field_names
from workbench.store.labels import append_labels, known_raters, read_labels
from workbench.store.versions import versions
from workbench.store.workspace import Workspace
from workbench.tables.reader import Table, read_table
from workbench.text.verdicts import written_label
from workbench.text.wording import counted

if TYPE_CHECKING:
    from workbench._typing import PathLike, RunLike, TableLike

MAX_CONFLICTS_NAMED = 10
MANY = 10
"""So many labels on a run may well be meant to correct its rate."""


def add_labels(
    source: TableLike | Sequence[PathLike],
    run: RunLike | None = None,
    *,
    evaluator: str | Question | None = None,
    rater: str | None = None,
    raters: Sequence[str] | None = None,
    picked: Literal["chosen", "random"] = "chosen",
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Added:
    """Add people's labels from a table, Label Studio's export or packets' files.

    Args:
        source: One row a label, one column a rater, or Calibrate's `<evaluator>/value` columns.
            Or what packets handed back: one file, a list of them, or their folder.
        run: The run that was labelled, or its name. With it, a row may name a `case_id`.
        evaluator: What the labels answer, where the table does not say.
        rater: Who gave them, where the table does not say, or in place of its only rater.
        raters: The columns that hold raters' labels, in a table with one column a rater.
        picked: "random" if the items were drawn at random from `run`, and labelled with no
            verdict in view. Only such labels enter the run's estimates.
        columns: New names for the table's columns, as in `{"annotator": "rater"}`.
        sheet: Which of a workbook's sheets to read.

    Returns:
        How many labels were new. It prints with how the table was read.

    Example:
        >>> run = wb.evaluate([{"id": "a", "input": "Hi", "output": "Hello"}], None, progress=False)
        >>> polite = wb.Question("polite", "It is polite.")
        >>> wb.add_labels([{"case_id": "a", "label": "pass"}], run, evaluator=polite, rater="asha")
        Added 1 label. Raters: asha. Evaluators: polite.
    """
    run = None if run is None else checked_run(run)
    if picked not in ("chosen", "random"):
        raise InputError(f'picked is {picked!r}. Expected "chosen" or "random".')
    if picked == "random" and not run:
        raise InputError('picked="random" needs the run that the items were drawn from: run=.')
    workspace = run.stored.workspace if run else Workspace.find()
    packets, others = handed_back(source)
    if packets:
        _refuse_for_packet(
            evaluator=evaluator,
            rater=rater,
            raters=raters,
            columns=columns,
            sheet=sheet,
            picked=picked == "random",
        )
        added = _add_packets(packets, workspace)
        added.notes += _listed("Ignored files", [path.name for path in others])
        return added
    if rater and raters:
        raise InputError("Pass rater= for one person's labels or raters= for columns, not both.")
    if isinstance(evaluator, Question) and run:
        questions_for(run.stored, evaluator)
    table = read_table(source, columns, kind="labels", known=KNOWN_COLUMNS, sheet=sheet)
    named = evaluator.name if isinstance(evaluator, Evaluator) else evaluator
    raters = raters and one_or_more(raters)
    if named and table.made_by:
        _name_control(table, named)
    found, ignored = _entries(table, workspace, run, named, rater, raters)
    if named and found and named.casefold() not in {each.evaluator.casefold() for each in found}:
        raise InputError(
            f'{table.name} says that its labels answer "{found[0].evaluator}", not "{named}". '
            "Leave out evaluator=, or change the table."
        )
    stored = read_labels(workspace)
    parser = LabelParser(found, workspace, run)
    if not (labels := parser.labels()):
        raise InputError(f"{table.name} holds no labels: no cell has a person's answer.")
    if run and picked == "random":
        labels = _as_random_sample(labels)
    added = _store_new(labels, stored, workspace)
    added.notes += _raters_and_evaluators([label for _, label in labels]) + _listed(
        "Ignored columns", ignored
    )
    if run and len(labels) >= MANY and all(label.picked == "chosen" for _, label in labels):
        added.notes += (
            " They will not correct the run's rate. If they were given blind, on every row or on "
            'a random sample, add them again with picked="random".'
        )
    if parser.missing:
        texts = ", ".join(f'"{text}" ({count:,})' for text, count in parser.missing.items())
        added.notes += f" Read as no label: {texts}."
    added.notes += "".join(f" {note}" for note in table.notes)
    return added


def _add_packets(paths: list[Path], workspace: Workspace) -> Added:
    """Store each file's labels, and count the answers that are new and were not taken back."""
    before, handed = {*read_labels(workspace)}, []
    for path in paths:
        handed += (labels := labels_from_packet(path, workspace))
        append_labels(workspace, labels)
    standing = {label_key(label): label for label in read_labels(workspace)}
    final = {label_key(label): label for label in sorted(handed, key=lambda label: label.at)}
    answers = [(label, standing[key]) for key, label in final.items() if label.label is not None]
    added = Added(sum(own.at == now.at and now not in before for own, now in answers))
    added.notes = _raters_and_evaluators(handed)
    if withdrawn := sum(x.label is None and x not in before for x in final.values()):
        added.notes += f" Taken back: {withdrawn:,}."
    conflicts = [
        f"{own.rater} on item {own.item}, {own.evaluator}: {written_label(own.label)} in the file, "
        f"but {written_label(now.label)} stands"
        for own, now in answers
        if now.label not in (own.label, None)
    ]
    if conflicts:
        added.notes += (
            f" {counted(len(conflicts), 'conflict')} with answers given another way, which were "
            f"kept: {'; '.join(conflicts[:MAX_CONFLICTS_NAMED])}."
        )
    return added


def _refuse_for_packet(**options: object) -> None:
    for name, value in options.items():
        if value:
            raise InputError(f"A packet's file says who labelled what, and how. Leave out {name}=.")


def _name_control(table: Table, evaluator: str) -> None:
    """Rename a labelling tool's only control to `evaluator`, or keep that one of several."""
    controls = dict.fromkeys(row["evaluator"] for row in table.rows)
    if len(controls) == 1:
        for row in table.rows:
            row["evaluator"] = evaluator
    elif evaluator in controls:
        table.rows = [row for row in table.rows if row["evaluator"] == evaluator]
        table.notes.append(_listed("Ignored controls", [c for c in controls if c != evaluator])[1:])


def _entries(
    table: Table, workspace: Workspace, run: Run | None, named: Any, rater: Any, raters: Any
) -> tuple[list[Entry], list[str]]:
    """Return the table's entries, and the columns that were ignored."""
    if not table.rows:
        return [], []
    evaluators, fields = [each["name"] for each in versions(workspace)], []
    if run:
        asked = [each["name"] for each in run.stored.plan.evaluators if each["kind"] != "code"]
        fields = field_names(run.stored)
        evaluators = [*known_questions(run.stored)]
        named = named or (asked[0] if len(asked) == 1 else None)
    names = KnownNames({*evaluators}, known_raters(workspace).values(), fields)
    layout, ignored = layout_of(table, names, rater, raters)
    return list(entries(table, layout, names.evaluators, named, rater)), ignored


def _raters_and_evaluators(labels: list[Label]) -> str:
    raters, evaluators = [each.rater for each in labels], [each.evaluator for each in labels]
    return _listed("Raters", raters) + _listed("Evaluators", evaluators)


def _listed(title: str, names: list[str]) -> str:
    return f" {title}: {', '.join(dict.fromkeys(names))}." if names else ""


def _as_random_sample(labels: list[RowLabel]) -> list[RowLabel]:
    """Mark labels as a random sample of the run. Exported ones keep their own provenance."""
    return [
        (row, label if is_exported(row) else replace(label, picked="random", blind=True))
        for row, label in labels
    ]


class Added(int):
    """How many labels were new. It prints with how the table was read, and any caveat."""

    notes = ""

    def __repr__(self) -> str:
        return f"Added {counted(self, 'label')}.{self.notes}"


def _store_new(labels: list[RowLabel], stored: list[Label], workspace: Workspace) -> Added:
    """Store the labels that say something new, and note what became of the others."""
    histories = defaultdict(list)
    for label in stored:
        histories[label_key(label)].append(label)
    new, outdated, contradicting = [], 0, 0
    for row, label in labels:
        history = histories[label_key(label)]
        contradicting += not is_exported(row) and _contradicts_sample(label, history)
        if cell(row, "at"):
            # A renamed rater's label may be here already, as someone else's own.
            as_filed = histories[label_key(replace(label, rater=cell(row, "rater") or label.rater))]
            same_time = [old for old in (*history, *as_filed) if old.at == label.at]
            if any(_adds_nothing(label, old) for old in same_time):
                continue
            if same_time and is_exported(row):  # It was changed in the file, beside the verdicts.
                label = replace(label, picked="chosen", blind=False, weight=1.0)
        elif any(old.label == label.label for old in history):
            same = [*takewhile(lambda old: old.label == label.label, reversed(history))]  # noqa: B023
            if not same:
                outdated += 1
                continue
            if any(_adds_nothing(label, old) for old in same):
                continue
        new.append(label)
    added = Added(append_labels(workspace, new))
    if there := len(labels) - added - outdated:
        added.notes += f" Already there: {there:,}."
    if outdated:
        added.notes += f" Left out, because their raters have since changed them: {outdated:,}."
    if contradicting:
        added.notes += (
            f" Corrected rates still use the earlier, random label for {contradicting:,} of "
            "these. If no verdict was in view when they were changed, add them with "
            'picked="random".'
        )
    return added


def _contradicts_sample(new: Label, history: list[Label]) -> bool:
    """Whether it contradicts a label that estimates will go on using."""
    drawn = [old for old in history if old.picked == "random" and old.blind]
    return new.picked != "random" and bool(drawn) and drawn[-1].label not in (None, new.label)


def _adds_nothing(new: Label, old: Label) -> bool:
    was_in_this_sample = old.picked == "random" and old.source_run == new.source_run
    joins_sample = new.picked == "random" and not was_in_this_sample
    has_new_reason = redact(new.reason).split() not in ([], old.reason.split())
    return new.label == old.label and not joins_sample and not has_new_reason
