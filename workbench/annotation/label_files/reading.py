"""The entries of a table as labels."""

from __future__ import annotations

import json
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from workbench.analysis.items import Item, known_questions
from workbench.annotation.label_files.layouts import Entry, cell, is_exported
from workbench.annotation.label_files.targets import Targets
from workbench.annotation.session import rater_name
from workbench.errors import InputError, choices
from workbench.evaluators.question import NOT_APPLICABLE, Question
from workbench.records import WORDS, Label, now
from workbench.run import Run
from workbench.store.labels import known_raters
from workbench.store.runs import StoredRun
from workbench.store.workspace import Workspace
from workbench.tables.cells import as_text
from workbench.tables.reader import Row
from workbench.tables.times import EPOCH, TimeReader
from workbench.text.missing import is_missing

SHOWN_FAULTS = 10
CLOCK_SLACK = timedelta(minutes=10)
_LIKE_NOT_APPLICABLE = (NOT_APPLICABLE, "na", "n.a.", "n.a")

Read = tuple[Row, Label]


class Reader:
    """Turns entries into labels, and names every row that can't be one."""

    def __init__(self, found: list[Entry], workspace: Workspace, run: Run | None) -> None:
        self._entries = found
        self._targets = Targets([entry.row for entry in found], workspace, run)
        self._questions: dict[str, dict[str, Question]] = {}
        self._raters = known_raters(workspace)
        self._undated: dict[tuple[str, ...], Read] = {}
        self._now = now()
        self._times = TimeReader(cell(entry.row, "at") for entry in found)
        self.missing = Counter[str]()
        """The marks for a missing label that were met, such as "NA"."""

    def labels(self) -> list[Read]:
        read, faults = [], []
        for entry in self._entries:
            try:
                if label := self._label(entry):
                    read.append((entry.row, label))
            except InputError as error:
                faults.append(f"{entry.row.where}: {error}")
        if faults := list(dict.fromkeys(faults)):
            more = len(faults) - SHOWN_FAULTS
            faults[SHOWN_FAULTS:] = [f"... and {more:,} more."] * (more > 0)
            raise InputError("\n".join(["No label was added.", *faults]))
        return read

    def _label(self, entry: Entry) -> Label | None:
        items = self._targets.of(row := entry.row)
        question = self._question(items[0].run, entry.evaluator)
        items = [item for item in items if not question.not_applicable(item.case)] or items
        rubrics = {question.rubric(item.case): item for item in reversed(items)}
        item = rubrics.get(cell(row, "rubric"), items[0])
        at = _time(cell(row, "at"), self._times) if cell(row, "at") else self._now
        if is_exported(row):
            return _exported(entry, item, question, at)
        mark = as_text(entry.answer).strip()
        # Where "n/a" is an answer, "NA" could be that or nothing, and is refused.
        if is_missing(mark) and not (question.allow_na and mark.lower() in _LIKE_NOT_APPLICABLE):
            self.missing[mark] += 1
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
            is_column = entry.rater in row and "rater" not in row
            hint = f' If "{entry.rater}" is not a rater, leave it out of raters=[...].'
            raise InputError(f"{error}{hint * is_column}") from None
        if at == self._now:
            first, earlier = self._undated.setdefault(slot_of(label), (row, label))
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


def _exported(entry: Entry, item: Item, question: Question, at: str) -> Label:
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
        item.label(question, entry.rater, None, entry.reason, at=at, weight=weight),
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


def _time(text: str, times: TimeReader) -> str:
    """A time with no zone is this machine's."""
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


def slot_of(label: Label) -> tuple[str, ...]:
    """Labels with the same slot replace one another."""
    return label.item, label.evaluator, label.rubric, label.rater.casefold()
