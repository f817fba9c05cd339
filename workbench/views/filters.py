"""Choosing a run's rows by evaluator, outcome, agent, field or text."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE
from workbench.errors import InputError, choices
from workbench.run import Run
from workbench.tables.cases import collector_paused
from workbench.tables.cells import as_text
from workbench.tables.spellings import group_key, one_spelling
from workbench.views.search import folded, row_texts

OUTCOMES = ("passed", "failed", "agent_error", "error", "n/a")
ORDERS = ("lowest", "highest")
MAX_VALUES_OFFERED = 200
BATCH = 500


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
    """Masks are over `numbers`. Fields and text are read when they are first asked for."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.numbers = run.tables.rows.index.to_numpy()

    def find(self, wanted: Filter) -> tuple[np.ndarray, dict[str, int]]:
        """The numbers of the rows that fit, and how many would for "all" and for each outcome."""
        rows, fits = self.run.tables.rows, np.ones(len(self.numbers), bool)
        if wanted.agent is not None:
            check_known("agent", wanted.agent, self.run.agents)
            fits &= rows["agent"].to_numpy() == list(self.run.tables.agents).index(wanted.agent)
        if wanted.field is not None:
            check_known("field", wanted.field, self.field_names)
            if wanted.value is not None:
                values, key = self._field(wanted.field), group_key(wanted.value)
                same = {value for value in set(values) if group_key(value) == key}
                of_case = np.array([value in same for value in values], bool)
                fits &= of_case[rows["case"].to_numpy()]
        elif wanted.value is not None:
            raise InputError("To filter by a value, name its field too.")
        for word in folded(wanted.text).split():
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
        """A mask for each outcome. As in the summary, an agent's error is also a failure."""
        tables = self.run.tables
        if evaluator is None:
            passed = tables.outcomes["passed"].to_numpy(float, na_value=np.nan)
            status, marks = tables.rows["status"].to_numpy(), tables.marks
            broken = np.isin(self.numbers, marks["row"].to_numpy()[marks["status"] == ERROR])
            status = np.where(broken, ERROR, status)
        else:
            passed, status = self._column(evaluator, "passed"), self._column(evaluator, "status")
        return {
            "passed": passed == 1,
            "failed": (passed == 0) | (status == AGENT_ERROR),
            "agent_error": status == AGENT_ERROR,
            "error": status == ERROR,
            "n/a": status == NOT_APPLICABLE,
        }

    @cached_property
    def field_names(self) -> list[str]:
        return list({name: None for fields in self._fields for name in fields})

    def values(self, field: str) -> list[str]:
        """A field's commonest values, as text, in order."""
        common = Counter(filter(None, one_spelling(self._field(field)))).most_common(
            MAX_VALUES_OFFERED
        )
        return sorted((value for value, _ in common), key=_numbers_first)

    def usual(self, field: str, value: str) -> str:
        """A value as `values` spells it."""
        key = group_key(value)
        return next((each for each in self.values(field) if group_key(each) == key), value)

    def _column(self, evaluator: str, name: str) -> np.ndarray:
        check_known("evaluator", evaluator, self.run.evaluators)
        marks = self.run.tables.marks
        own = marks[marks["evaluator"] == self.run.evaluators.index(evaluator)]
        column = np.full(self.run.stored.plan.rows, np.nan)
        column[own["row"]] = own[name]
        return column[self.numbers]

    @cached_property
    def _fields(self) -> list[dict[str, Any]]:
        texts = ",".join(text for (text,) in self.run.stored.select("fields", "cases"))
        return json.loads(f"[{texts}]")

    def _field(self, name: str) -> list[str]:
        return [as_text(fields.get(name)) for fields in self._fields]

    @cached_property
    def _texts(self) -> list[str]:
        with collector_paused():
            return [text for numbers in self.batches() for text in row_texts(self.run, numbers)]

    def batches(self) -> list[np.ndarray]:
        """All the rows, a few at a time: holding every record at once is slow and large."""
        return np.split(self.numbers, range(BATCH, len(self.numbers), BATCH))


def check_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f'The run has no {kind} "{name}". {choices(str(name), known)}')


def _numbers_first(value: str) -> tuple[float, str]:
    return float(value) if re.fullmatch(r"-?\d+(\.\d+)?", value) else math.inf, value
