"""Turning a table's entries into labels: finding each one's output, and checking its cells."""

from __future__ import annotations

import json
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from workbench.analysis.items import Item, items_at, known_questions
from workbench.annotation.label_layouts import CASE_COLUMNS, OUTPUT_TEXT, Entry, cell, is_exported
from workbench.annotation.session import rater_name
from workbench.errors import InputError, choices
from workbench.evaluators.question import NOT_APPLICABLE, Question, find_choice
from workbench.records import Label, now
from workbench.run import Run
from workbench.secrets import redact
from workbench.store.cases import positions_with_ids
from workbench.store.labels import known_raters
from workbench.store.runs import StoredRun, stored_runs
from workbench.store.workspace import Workspace
from workbench.tables.reader import Row
from workbench.tables.times import EPOCH, TimeReader
from workbench.text.json_values import as_text
from workbench.text.missing import is_missing
from workbench.text.names import find_name
from workbench.text.verdicts import VERDICT_WORDS, VERDICT_WORDS_AND_DIGITS

MAX_FAULTS_SHOWN = 10
CLOCK_SLACK = timedelta(minutes=10)
_LIKE_NOT_APPLICABLE = (NOT_APPLICABLE, "na", "n.a.", "n.a")

RowLabel = tuple[Row, Label]


class LabelParser:
    """Turns entries into labels, and names every row that can't be one."""

    def __init__(self, found: list[Entry], workspace: Workspace, run: Run | None) -> None:
        self._entries = found
        self._finder = ItemFinder([entry.row for entry in found], workspace, run)
        self._questions: dict[str, dict[str, Question]] = {}
        self._raters = known_raters(workspace)
        self._undated: dict[tuple[str, ...], RowLabel] = {}
        self._now = now()
        self._times = TimeReader(cell(entry.row, "at") for entry in found)
        self.missing = Counter[str]()
        """How often each text that means no label, such as "NA", was met."""

    def labels(self) -> list[RowLabel]:
        read, faults = [], []
        for entry in self._entries:
            try:
                if label := self._label(entry):
                    read.append((entry.row, label))
            except InputError as error:
                faults.append(f"{entry.row.where}: {error}")
        if faults := list(dict.fromkeys(faults)):
            more = len(faults) - MAX_FAULTS_SHOWN
            if more > 0:
                faults[MAX_FAULTS_SHOWN:] = [f"... and {more:,} more."]
            raise InputError("\n".join(["No label was added.", *faults]))
        return read

    def _label(self, entry: Entry) -> Label | None:
        row = entry.row
        items = self._finder.find(row)
        question = self._question(items[0].run, entry.evaluator)
        items = [item for item in items if not question.not_applicable(item.case)] or items
        rubrics = {item.rubric(question): item for item in reversed(items)}
        item = rubrics.get(cell(row, "rubric"), items[0])
        at = _parse_time(cell(row, "at"), self._times) if cell(row, "at") else self._now
        if is_exported(row):
            return _exported_label(entry, item, question, at)
        text = as_text(entry.answer).strip()
        # Where "n/a" is an answer, "NA" could be that or nothing, and is refused.
        may_be_answer = question.allow_na and text.lower() in _LIKE_NOT_APPLICABLE
        if is_missing(text) and not (may_be_answer or find_choice(text, question.choices or ())):
            self.missing[text] += 1
            return None
        if len(rubrics) > 1:
            raise InputError(
                f"the run has its item under {len(rubrics)} different "
                f'{" or ".join(question.variables)}. Say which, in a column "case_id".'
            )
        rater = rater_name(entry.rater)
        rater = self._raters.setdefault(rater.casefold(), rater)
        try:
            label = item.label(question, rater, entry.answer, entry.reason, at=at)
        except InputError as error:
            hint = ""
            if entry.rater in row and "rater" not in row:  # The rater is a column's name.
                hint = f' If "{entry.rater}" is not a rater, leave it out of raters=[...].'
            raise InputError(f"{error}{hint}") from None
        if at == self._now:
            first, earlier = self._undated.setdefault(label_key(label), (row, label))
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
        if found := find_name(name, known):
            return known[found]
        raise InputError(
            f'there is no evaluator "{name[:40]}". {choices(name, known)} For a new one, pass '
            "run= and evaluator=wb.Question(name, prompt)."
        )


def _exported_label(entry: Entry, item: Item, question: Question, at: str) -> Label:
    """Return a label as we exported it, perhaps under a scale that has since changed."""
    row = entry.row
    picked, blind = cell(row, "picked").lower(), cell(row, "blind").lower()
    try:
        saw = tuple(json.loads(cell(row, "saw"))) if "saw" in row else question.variables
        weight = float(cell(row, "weight") or 1)
        if picked not in ("random", "chosen", "corrected") or not 0 < weight < float("inf"):
            raise ValueError
        was_blind = VERDICT_WORDS_AND_DIGITS[blind]
    except (ValueError, TypeError, KeyError):
        raise InputError(
            "its picked, blind, weight or saw is not as it was exported. Export the labels "
            'again, or remove the column "rubric" to import them as new ones.'
        ) from None
    label = replace(
        item.label(question, entry.rater, None, entry.reason, at=at, weight=weight),
        version=cell(row, "version"),
        rubric=cell(row, "rubric"),
        saw=saw,
        picked=cast(Any, picked),
        source_run=cell(row, "source_run") or None,
        blind=was_blind,
    )
    if entry.answer is None:
        return label
    said = as_text(entry.answer).strip().lower()
    if not item.fits(label, question):
        if said.removeprefix("-").isdecimal():
            return replace(label, label=int(said))
        if said in VERDICT_WORDS or said == NOT_APPLICABLE:
            return replace(label, label=VERDICT_WORDS.get(said, said))
        if question.choices:  # It is one of the choices that there were then.
            return replace(label, label=as_text(entry.answer).strip())
    return replace(label, label=question.read(said))


def _parse_time(text: str, times: TimeReader) -> str:
    """Return a cell's time in UTC. A time with no zone is taken as this machine's."""
    try:
        seconds, clock = times.read(text)
        if clock and clock not in time.tzname:
            raise ValueError(clock)
        at = EPOCH + timedelta(seconds=seconds)
        at = at.replace(tzinfo=UTC) if clock is None else at.astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f'"at" is "{text[:40]}", which is not plainly one date and time. Write it as '
            "2027-01-31 14:05+05:30, or remove the column."
        ) from None
    if at > datetime.now(UTC) + CLOCK_SLACK:
        raise InputError(
            f'"at" is {text}, which is still to come, so no correction could replace the label. '
            "Add its time zone, as in 14:05+05:30."
        )
    return at.isoformat(timespec="microseconds")


def label_key(label: Label) -> tuple[str, ...]:
    """Return the key under which a later label replaces an earlier one."""
    return label.item, label.evaluator, label.rubric, label.rater.casefold()


class ItemFinder:
    """Finds the items that rows name: by `item` in any run, or by case id in the run given."""

    def __init__(self, rows: Sequence[Row], workspace: Workspace, run: Run | None) -> None:
        self._run = run
        self._by_item: dict[str, list[Item]] = defaultdict(list)
        self._by_case: dict[str, list[Item]] = defaultdict(list)
        missing = {cell(row, "item").lower() for row in rows} - {""}
        # A judge's trial holds copies of items, so it is the last place to look.
        everywhere = sorted(stored_runs(workspace), key=lambda each: bool(each.plan.purpose))
        for each in [run.stored] if run else everywhere:
            if not missing:
                break
            for item in items_at(each, each.rows_holding(missing, run.agents if run else None)):
                self._by_item[item.id].append(item)
            missing -= self._by_item.keys()
        if run and (ids := {_case_id(row) for row in rows if not cell(row, "item")}):
            per_case = run.stored.plan.rows // run.stored.plan.cases
            positions = positions_with_ids(run.stored, ids)
            numbers = (position * per_case + n for position in positions for n in range(per_case))
            for item in items_at(run.stored, numbers):
                if item.agent in run.agents:
                    self._by_case[item.case.id].append(item)

    def find(self, row: Row) -> list[Item]:
        """Return the item that a row names, once for each row of the run that holds it."""
        if named := cell(row, "item"):
            if found := self._by_item.get(named.lower()):
                return [item for item in found if item.case.id == _case_id(row)] or found
            raise InputError(
                f'there is no item "{named[:40]}" in this {"run" if self._run else "workspace"}. '
                'Items are in run.outputs["item"]; a case\'s id goes in a column "case_id". If '
                "the run was made elsewhere, bring it here with wb.merge_workspace."
            )
        if not (case_id := _case_id(row)):
            raise InputError('it names no output. Expected a column "item" or "case_id".')
        if not self._run:
            raise InputError(f'it names the case "{case_id[:40]}", but of which run? Pass run=.')
        if not (found := self._by_case.get(case_id, [])):
            raise InputError(f'the run has no output for a case "{case_id[:40]}".')
        # An input may be a whole conversation, as JSON, or the values of a template.
        columns = ["agent", "repeat", *OUTPUT_TEXT]
        if found[0].case.input and not cell(row, "input").startswith(("[", "{")):
            columns.append("input")
        for column in columns:
            if wanted := redact(cell(row, column)).split():
                found = [item for item in found if _value_of(column, item).split() == wanted]
                if not found:
                    raise InputError(
                        f'its "{column}" is not that of the case "{case_id}" in this run. Pass '
                        "the run that was labelled."
                    )
        if len(distinct := {item.id for item in found}) > 1:
            raise InputError(
                f'the case "{case_id}" has {len(distinct)} different outputs in this run. Say '
                'which, in a column "item", "output", "agent" or "repeat".'
            )
        return found


def _case_id(row: Row) -> str:
    return next((cell(row, column) for column in CASE_COLUMNS if column in row), "")


def _value_of(column: str, item: Item) -> str:
    if column == "input":
        return item.case.input or ""
    if column == "repeat":
        return str(item.run.plan.place(item.row)[2])
    return item.agent if column == "agent" else item.output.text
