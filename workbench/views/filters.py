"""Choosing a run's rows by evaluator, outcome, agent, field or text."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE
from workbench.errors import InputError, choices
from workbench.memory import gc_paused
from workbench.records import text_of
from workbench.run import Run
from workbench.store.cases import case_fields, case_records
from workbench.store.verdicts import row_texts
from workbench.tables.grouping import group_key, unify_spellings
from workbench.text.json_values import as_text
from workbench.text.words import nfc
from workbench.views.items import unescaped

OUTCOMES = ("passed", "failed", "paused", "agent_error", "error", "n/a")
ORDERS = ("lowest", "highest")
MAX_VALUES_OFFERED = 200
BATCH = 500
BLANK = "(blank)"
"""The value of a field that is empty or missing."""
_SEARCHED = ("id", "text", "expected", "criteria", "key_points", "data")


@dataclass(frozen=True)
class Filter:
    evaluator: str | None = None
    """Whose verdict `outcome` means. Without one, it means that of all together."""
    outcome: str | None = None
    agent: str | None = None
    field: str | None = None
    value: str | None = None
    """In any of its spellings."""
    text: str = ""
    order: str | None = None
    """Put the evaluator's lowest or highest numbers first."""


class RowFinder:
    """Filters a run's rows, whose `numbers` each mask follows. Fields and text load lazily."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.numbers = run.reader.rows.index.to_numpy()

    def find(self, wanted: Filter) -> tuple[np.ndarray, dict[str, int]]:
        """Return the numbers of the rows that fit, and a count for "all" and for each outcome."""
        rows, fits = self.run.reader.rows, np.ones(len(self.numbers), bool)
        if wanted.agent is not None:
            check_known("agent", wanted.agent, self.run.agents)
            fits &= rows["agent"].to_numpy() == list(self.run.reader.plan.agents).index(
                wanted.agent
            )
        if wanted.field is not None:
            check_known("field", wanted.field, self.field_names)
            if wanted.value is not None:
                fits &= self.places(wanted.field, [wanted.value]) == 0
        elif wanted.value is not None:
            raise InputError("To filter by a value, name its field too.")
        for word in _folded(wanted.text).split():
            fits &= np.array([word in text for text in self._texts], bool)

        masks = self.outcomes(wanted.evaluator)
        counts = {name: int((fits & mask).sum()) for name, mask in masks.items()}
        counts["all"] = int(fits.sum())
        if wanted.outcome is not None:
            check_known("outcome", wanted.outcome, OUTCOMES)
            fits &= masks[wanted.outcome]
        found = self.numbers[fits]
        if wanted.order is not None:
            check_known("order", wanted.order, ORDERS)
            if wanted.evaluator is None:
                raise InputError("To order rows by a number, name its evaluator too.")
            means = self._column(wanted.evaluator, "value")[fits]
            found = found[np.argsort(means if wanted.order == "lowest" else -means, kind="stable")]
        return found, counts

    def outcomes(self, evaluator: str | None) -> dict[str, np.ndarray]:
        """Return a mask for each outcome. As in the summary, an agent's error also fails."""
        reader = self.run.reader
        if evaluator is None:
            passed = reader.outcomes["passed"].to_numpy(float, na_value=np.nan)
            status, scores = reader.rows["status"].to_numpy(), reader.coded_scores
            broken = np.isin(self.numbers, scores["row"].to_numpy()[scores["status"] == ERROR])
            status = np.where(broken, ERROR, status)
        else:
            passed, status = self._column(evaluator, "passed"), self._column(evaluator, "status")
        paused = (status == AGENT_ERROR) & np.isin(self.numbers, reader.paused_rows)
        return {
            "passed": passed == 1,
            "failed": (passed == 0) | (status == AGENT_ERROR),
            "paused": paused,
            "agent_error": (status == AGENT_ERROR) & ~paused,
            "error": status == ERROR,
            "n/a": status == NOT_APPLICABLE,
        }

    @cached_property
    def field_names(self) -> list[str]:
        return list({name: None for fields in self._fields for name in fields})

    def values(self, field: str) -> list[str]:
        """Return a field's commonest values, as text, in order."""
        counts = Counter(unify_spellings(self._field(field)))
        common = counts.most_common(MAX_VALUES_OFFERED)
        return sorted((value for value, _ in common), key=_numbers_first)

    def places(self, field: str, values: list[str]) -> np.ndarray:
        """Return where each row's value, in any spelling, stands among these values, or -1."""
        known = {group_key(value) or BLANK: place for place, value in enumerate(values)}
        own = self._field(field)
        found = {value: known.get(group_key(value), -1) for value in set(own)}
        return np.array([found[value] for value in own], int)[self.run.reader.rows["case"]]

    def usual_spelling(self, field: str, value: str) -> str:
        """Return a value as `values` spells it."""
        key = group_key(value) or BLANK
        return next((each for each in self.values(field) if group_key(each) == key), value)

    def _column(self, evaluator: str, name: str) -> np.ndarray:
        check_known("evaluator", evaluator, self.run.evaluators)
        own = self.run.reader.scores_of(evaluator)
        column = np.full(self.run.stored.plan.rows, np.nan)
        column[own["row"]] = own[name]
        return column[self.numbers]

    @cached_property
    def _fields(self) -> list[dict[str, Any]]:
        return case_fields(self.run.stored)

    def _field(self, name: str) -> list[str]:
        return [as_text(fields.get(name)).strip() or BLANK for fields in self._fields]

    @cached_property
    def _texts(self) -> list[str]:
        with gc_paused():
            return [text for numbers in self.batches() for text in self.texts(numbers)]

    def texts(self, numbers: np.ndarray) -> list[str]:
        """Return what a search reads in each of these rows, which must be in the run's order.

        That is the id, the fields, all that was said or expected, the error and the reasons.
        Reading the stored records is quicker than making cases and outputs of them.
        """
        stored = self.run.stored
        positions = stored.plan.place(numbers)[1].tolist()
        cases = {
            at: "\n".join(
                [_text(case), *(as_text(v) for k, v in self._fields[at].items() if k != "spans")]
            )
            for at, case in case_records(stored, positions).items()
        }
        rows = row_texts(stored, numbers.tolist())
        return [
            _folded(unescaped(f"{cases[at]}\n{_text(output)}\n{error or ''}\n{reasons or ''}"))
            for at, (_, output, error, reasons) in zip(positions, rows, strict=True)
        ]

    def batches(self) -> list[np.ndarray]:
        """Return the row numbers in batches: holding every record at once is slow and large."""
        return np.split(self.numbers, range(BATCH, len(self.numbers), BATCH))


def check_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f'The run has no {kind} "{name}". {choices(str(name), known)}')


def _numbers_first(value: str) -> tuple[float, str]:
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", value)
    return (float(value) if is_number else math.inf), value


def _folded(text: str) -> str:
    """Return text in lower case and NFC, without joiners. `run_page.js` folds a query so."""
    return nfc(text.replace("\u200c", "").replace("\u200d", "")).lower()


def _text(record: dict[str, Any]) -> str:
    """Return the words of a stored case or output."""
    parts = [str(record[name]) for name in _SEARCHED if name in record]
    for message in record.get("messages", ()):
        parts.append(text_of(message))
        if calls := message.get("tool_calls"):
            parts += _calls(call["function"] for call in calls)
    if calls := record.get("tool_calls") or record.get("expected_tool_calls"):
        parts += _calls(calls)
    return "\n".join(parts)


def _calls(calls: Iterable[dict[str, Any]]) -> list[str]:
    return [str(value) for call in calls for key, value in call.items() if key != "id"]
