"""`wb.add_labels`: labels from a table, checked row by row and stored all or none."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from dateutil.parser import parse

from workbench.errors import InputError, choices
from workbench.evaluators.question import NOT_APPLICABLE, Question
from workbench.evaluators.verdicts import WORDS
from workbench.files.cells import as_text
from workbench.files.tables import Row, Table, read_table
from workbench.records import Label, now
from workbench.review.label_files.layouts import (
    KNOWN,
    Entry,
    Names,
    cell,
    entries,
    is_exported,
    layout_of,
)
from workbench.review.label_files.targets import Targets
from workbench.review.labelling.packets import labels_from_packet
from workbench.review.labelling.session import rater_name
from workbench.runs.items import Item, known_questions, questions_for
from workbench.runs.run import Run, checked_run
from workbench.secrets import redact
from workbench.stats.wording import counted
from workbench.store.labels import append_labels, known_raters, read_labels
from workbench.store.runs import StoredRun
from workbench.store.versions import versions
from workbench.store.workspace import Workspace

SHOWN_FAULTS = 10
CLOCK_SLACK = timedelta(minutes=10)


class Added(int):
    """How many labels were new. It prints with how the table was read, and any caveat."""

    notes = ""

    def __repr__(self) -> str:
        return f"Added {counted(self, 'label')}.{self.notes}"


def add_labels(
    source: Any,
    run: Run | str | None = None,
    *,
    evaluator: str | Question | None = None,
    rater: str | None = None,
    raters: Sequence[str] | None = None,
    picked: Literal["chosen", "random"] = "chosen",
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Added:
    """Add people's labels from a DataFrame, a CSV or XLSX file, or a packet's file.

    Args:
        source: One row a label, one column a rater, or Calibrate's `<evaluator>/value` columns.
        run: The run that was labelled, or its name. With it, a row may name a `case_id`.
        evaluator: What the labels answer, where the table does not say.
        rater: Who gave them, where the table does not say.
        raters: The columns that hold raters' labels, in a table with one column a rater.
        picked: "random" if the items were drawn at random from `run`, and labelled with no
            verdict in view. Only such labels enter the run's estimates.
        columns: New names for the table's columns, as in `{"annotator": "rater"}`.
        sheet: Which of a workbook's sheets to read.
    """
    run = None if run is None else checked_run(run)
    if picked not in ("chosen", "random"):
        raise InputError(f'picked is {picked!r}. Expected "chosen" or "random".')
    if picked == "random" and not run:
        raise InputError('picked="random" needs the run that the items were drawn from: run=.')
    workspace = run.stored.workspace if run else Workspace.find()
    is_file = isinstance(source, str | os.PathLike)
    if is_file and (handed := labels_from_packet(Path(source).expanduser(), workspace)) is not None:
        added = Added(append_labels(workspace, handed))
        added.notes = _whose(handed)
        return added
    if isinstance(evaluator, Question) and run:
        questions_for(run.stored, evaluator)
    table = read_table(source, columns, known=KNOWN, sheet=sheet)
    named = getattr(evaluator, "name", evaluator)
    raters = [raters] if isinstance(raters, str) else raters
    found, ignored = _entries(table, workspace, run, named, rater, raters)
    if not found:
        raise InputError(f"{table.name} holds no labels: no cell has a person's answer.")

    stored = read_labels(workspace)
    reader = _Reader(found, workspace, run)
    labels = reader.labels()
    if run and picked == "random":
        labels = _as_drawn(labels)
    added = _store(labels, stored, workspace)
    added.notes += _whose([label for _, label in labels]) + _listed("Ignored columns", ignored)
    return added


Read = tuple[Row, Label]


def _entries(
    table: Table, workspace: Workspace, run: Run | None, named: Any, rater: Any, raters: Any
) -> tuple[list[Entry], list[str]]:
    """The entries, and the columns that were ignored."""
    if not table.rows:
        return [], []
    evaluators, fields = [each["name"] for each in versions(workspace)], []
    if run:
        asked = [each["name"] for each in run.stored.plan.evaluators if each["kind"] != "code"]
        query = "SELECT DISTINCT json_each.key FROM cases, json_each(fields) WHERE run = ?"
        fields = [name for (name,) in workspace.read(query, run.stored.number)]
        evaluators = [*known_questions(run.stored)]
        named = named or (asked[0] if len(asked) == 1 else None)
    names = Names({*evaluators}, known_raters(workspace).values(), fields)
    layout, ignored = layout_of(table, names, rater, raters)
    return list(entries(table, layout, names.evaluators, named, rater)), ignored


def _whose(labels: list[Label]) -> str:
    raters, evaluators = [each.rater for each in labels], [each.evaluator for each in labels]
    return _listed("Raters", raters) + _listed("Evaluators", evaluators)


def _listed(title: str, names: list[str]) -> str:
    return f" {title}: {', '.join(dict.fromkeys(names))}." if names else ""


class _Reader:
    """Turns entries into labels, and names every row that can't be one."""

    def __init__(self, found: list[Entry], workspace: Workspace, run: Run | None) -> None:
        self._entries = found
        self._targets = Targets([entry.row for entry in found], workspace, run)
        self._questions: dict[str, dict[str, Question]] = {}
        self._raters = known_raters(workspace)
        self._undated: dict[tuple[str, ...], Read] = {}
        self._now = now()

    def labels(self) -> list[Read]:
        read, faults = [], []
        for entry in self._entries:
            try:
                read.append((entry.row, self._label(entry)))
            except InputError as error:
                faults.append(f"{entry.row.where}: {error}")
        if faults := list(dict.fromkeys(faults)):
            more = len(faults) - SHOWN_FAULTS
            faults[SHOWN_FAULTS:] = [f"... and {more:,} more."] * (more > 0)
            raise InputError("\n".join(["No label was added.", *faults]))
        return read

    def _label(self, entry: Entry) -> Label:
        items = self._targets.of(row := entry.row)
        question = self._question(items[0].run, entry.evaluator)
        items = [item for item in items if not question.not_applicable(item.case)] or items
        rubrics = {question.rubric(item.case): item for item in reversed(items)}
        item = rubrics.get(cell(row, "rubric"), items[0])
        if is_exported(row):
            return _exported(entry, item, question)
        if len(rubrics) > 1:
            raise InputError(
                f"the run has its item under {len(rubrics)} different "
                f'{" or ".join(question.variables)}. Say which, in a column "case_id".'
            )
        rater = rater_name(entry.rater)
        rater = self._raters.setdefault(rater.casefold(), rater)
        at = _time(row) if cell(row, "at") else self._now
        try:
            label = item.label(question, rater, entry.answer, entry.reason, at=at)
        except InputError as error:
            is_column = entry.rater in row and "rater" not in row
            hint = f' If "{entry.rater}" is not a rater, name those who are: raters=[...].'
            raise InputError(f"{error}{hint * is_column}") from None
        if at == self._now:
            first, earlier = self._undated.setdefault(_cell_of(label), (row, label))
            if earlier.label != label.label:
                raise InputError(
                    f"{rater} gave the same output another label in row {first.number}. Keep "
                    'one, or say which came last in a column "at".'
                )
        return label

    def _question(self, run: StoredRun, name: str) -> Question:
        if run.id not in self._questions:
            self._questions[run.id] = known_questions(run)
        known = self._questions[run.id]
        alike = (q for q in known.values() if q.name.casefold() == name.casefold())
        if question := known.get(name) or next(alike, None):
            return question
        raise InputError(
            f'there is no evaluator "{name[:40]}". {choices(name, known)} For a new one, pass '
            "run= and evaluator=wb.Question(name, prompt)."
        )


def _exported(entry: Entry, item: Item, question: Question) -> Label:
    """A label as we exported it, perhaps under a scale that has since changed."""
    row = entry.row
    picked, blind = cell(row, "picked").lower(), cell(row, "blind").lower()
    try:
        saw = tuple(json.loads(cell(row, "saw"))) if "saw" in row else question.variables
        weight = float(cell(row, "weight") or 1)
        if picked not in ("random", "chosen") or not 0 < weight < float("inf"):
            raise ValueError
        was_blind = (WORDS | {"1": True, "0": False})[blind]
    except (ValueError, TypeError, KeyError):
        raise InputError(
            "its picked, blind, weight or saw is not as it was exported. Export the labels "
            'again, or remove the column "rubric" to import them as new ones.'
        ) from None
    label = replace(
        item.label(question, entry.rater, None, entry.reason, at=_time(row), weight=weight),
        version=cell(row, "version"),
        rubric=cell(row, "rubric"),
        saw=saw,
        picked="random" if picked == "random" else "chosen",
        source_run=cell(row, "source_run") or None,
        blind=was_blind,
    )
    if entry.answer is None:
        return label
    said = as_text(entry.answer).strip().lower()
    if not item.fits(label, question):
        if said.removeprefix("-").isdecimal():
            return replace(label, label=int(said))
        if said in WORDS or said == NOT_APPLICABLE:
            return replace(label, label=WORDS.get(said, said))
    return replace(label, label=question.read(said))


def _time(row: Row) -> str:
    """A time with no zone is this machine's."""
    try:
        at = _parse_time(cell(row, "at")).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f'"at" is "{cell(row, "at")[:40]}", which is not plainly one date. Write it as '
            "2027-01-31 14:05, or remove the column."
        ) from None
    if at > datetime.now(UTC) + CLOCK_SLACK:
        raise InputError(
            f'"at" is {cell(row, "at")}, which is still to come, so no correction could replace '
            "the label. Add its time zone, as in 14:05+05:30."
        )
    return at.isoformat(timespec="microseconds")


def _parse_time(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # The two readings differ if the day could be the month, or if a part is missing.
    (only,) = {parse(text, default=datetime(n, n, n), dayfirst=n == 1) for n in (1, 2)}
    return only


def _as_drawn(labels: list[Read]) -> list[Read]:
    """Mark labels as a random sample of the run. Exported ones keep their own provenance."""
    return [
        (row, label if is_exported(row) else replace(label, picked="random", blind=True))
        for row, label in labels
    ]


def _store(labels: list[Read], stored: list[Label], workspace: Workspace) -> Added:
    histories = defaultdict(list)
    for label in stored:
        histories[_cell_of(label)].append(label)
    new, outdated, unheeded = [], 0, 0
    for row, label in labels:
        history = histories[_cell_of(label)]
        unheeded += not is_exported(row) and _is_unheeded(label, history)
        if cell(row, "at"):
            twins = [old for old in history if old.at == label.at]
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


def _cell_of(label: Label) -> tuple[str, ...]:
    return label.item, label.evaluator, label.rubric, label.rater.casefold()
