"""Checking what was retrieved against what is relevant: precision, recall, MRR and nDCG."""

from __future__ import annotations

import re
from collections.abc import Callable
from math import inf, log2
from typing import Any, TypedDict, Unpack

from workbench.errors import InputError, WorkbenchError, check_count
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown
from workbench.evaluators.steps import ABSENT, lacking, step_name
from workbench.records import Case, Score
from workbench.tables.cells import json_or_text
from workbench.text.json_values import as_text
from workbench.text.wording import shortened

Grades = dict[str, float]
Measure = Callable[[list[float], Grades, int], float]
"""From the grade at each of the first k ranks, all the relevant ids' grades, and k."""

_BETWEEN = re.compile(r"[,;|\n]")


class RetrievalSettings(TypedDict, total=False):
    of: str
    relevant: str
    pass_at: float | None
    name: str | None


def precision(k: int, **settings: Unpack[RetrievalSettings]) -> Evaluator:
    """Score the share of the first `k` places that hold something relevant.

    Args:
        k: How many places count.
        **settings: `of` names what was retrieved ("step_context"), `relevant` the column of
            relevant ids ("relevant"), `pass_at` the least value that passes, and `name` the check.

    Returns:
        An evaluator whose value is from 0 to 1.
    """
    return Retrieval("precision", k, **settings)


def recall(k: int | None = None, **settings: Unpack[RetrievalSettings]) -> Evaluator:
    """Score the share of the relevant ids that are among the first `k` retrieved.

    Args:
        k: How many places count, or None for all.
        **settings: `of` names what was retrieved ("step_context"), `relevant` the column of
            relevant ids ("relevant"), `pass_at` the least value that passes, and `name` the check.

    Returns:
        An evaluator whose value is from 0 to 1.
    """
    return Retrieval("recall", k, **settings)


def mrr(k: int | None = None, **settings: Unpack[RetrievalSettings]) -> Evaluator:
    """Score 1 over the rank of the first relevant id, or 0 if there is none.

    Args:
        k: How many places count, or None for all.
        **settings: `of` names what was retrieved ("step_context"), `relevant` the column of
            relevant ids ("relevant"), `pass_at` the least value that passes, and `name` the check.

    Returns:
        An evaluator whose value is from 0 to 1.
    """
    return Retrieval("mrr", k, **settings)


def ndcg(k: int, **settings: Unpack[RetrievalSettings]) -> Evaluator:
    """Score the discounted gain of the first `k`, as a share of the best ranking's.

    Args:
        k: How many places count.
        **settings: `of` names what was retrieved ("step_context"), `relevant` the column of
            relevant ids ("relevant"), `pass_at` the least value that passes, and `name` the check.

    Returns:
        An evaluator whose value is from 0 to 1.
    """
    return Retrieval("ndcg", k, **settings)


def _gain(grades: list[float]) -> float:
    return sum(grade / log2(rank + 1) for rank, grade in enumerate(grades, 1) if grade)


_MEASURES: dict[str, Measure] = {
    "precision": lambda found, grades, k: sum(map(bool, found)) / k,
    "recall": lambda found, grades, k: sum(map(bool, found)) / len(grades),
    "mrr": lambda found, grades, k: next((1 / n for n, hit in enumerate(found, 1) if hit), 0.0),
    "ndcg": lambda found, grades, k: _gain(found) / _gain(sorted(grades.values())[::-1][:k]),
}


class Retrieval(Check):
    version_name = "Retrieval"
    revision = 1
    is_share = True

    def __init__(
        self,
        measure: str,
        k: int | None,
        *,
        of: str = "step_context",
        relevant: str = "relevant",
        pass_at: float | None = None,
        name: str | None = None,
    ) -> None:
        if k is not None or measure in ("precision", "ndcg"):
            check_count("k", k, 100_000)
        if not (pass_at is None or (isinstance(pass_at, int | float) and 0 < pass_at <= 1)):
            raise InputError(f"pass_at is {pass_at!r}. Expected a number over 0, up to 1.")
        name = name or (f"{measure}@{k}" if k else measure)
        super().__init__(name, (of, relevant, "output"), measure, k, pass_at)
        self.measure, self.k, self.pass_at = _MEASURES[measure], k, pass_at
        self.of, self.relevant = of, relevant

    def check_case(self, case: Case) -> None:
        try:
            _grades(_read(self.from_case(case, self.relevant)))
        except WorkbenchError as problem:
            raise self.refusal(case, problem) from None

    def not_applicable(self, case: Case) -> str | None:
        if reason := self.left_out(case):
            return reason
        if (listed := self.from_case(case, self.relevant)) is None:
            return f"the case has no {self.relevant}"
        nothing = listed in ([], "") or (isinstance(listed, dict) and not any(listed.values()))
        return "nothing is relevant" if nothing else None

    def on_failure(self, case: Case) -> Score:
        return Score(None if self.pass_at is None else False, 0.0)

    async def score(self, attempt: Attempt) -> Score:
        if (retrieved := self.value(attempt, self.of)) is None and self._lacks_step(attempt):
            return Score(status="error", reason=lacking(self.of, attempt.output))
        listed = _read(self.from_case(attempt.case, self.relevant))
        ids = [] if retrieved is None else _ids(_read(retrieved))
        # An id may itself hold a comma.
        if not (grades := _grades([listed] if listed in ids else listed)):
            return Score(status="n/a", reason="nothing is relevant")
        ids, missed = ids[: self.k], dict(grades)
        found = [missed.pop(each, 0.0) for each in ids]  # A second copy earns nothing.
        value = self.measure(found, grades, self.k or len(ids))

        ranks = ", ".join(str(rank) for rank, grade in enumerate(found, 1) if grade)
        reason = f"relevant at rank {shortened(ranks)}" if ranks else f"retrieved {shown(ids)}"
        if retrieved is None:
            reason = f'"{self.of}" is blank'
        if missed:
            reason += f"; missed {shown([*missed])}"
        return Score(None if self.pass_at is None else value >= self.pass_at, value, reason)

    def _lacks_step(self, attempt: Attempt) -> bool:
        """Whether the agent reports no such step. A blank cell or step is an empty retrieval."""
        step, steps = step_name(self.of), attempt.output.steps or {}
        if step is None or step in steps or self.from_spans(attempt, self.of) is not ABSENT:
            return False
        return bool(steps) or attempt.output != attempt.case.output


def _read(given: Any) -> Any:
    """pandas reads a saved list back as the text `['d1', 'd2']`."""
    return json_or_text(given.strip(), listed=True) if isinstance(given, str) else given


def _ids(given: Any) -> list[str]:
    if isinstance(given, str):
        return [each.strip() for each in _BETWEEN.split(given) if each.strip()]
    if isinstance(given, dict) and [type(each) for each in given.values()] == [list]:
        (given,) = given.values()  # A node's result, such as {"docs": [...]}.
    return [*map(_id, given if isinstance(given, list) else [given])]


def _id(passage: Any) -> str:
    if isinstance(passage, list) and passage:  # A passage with its score.
        return _id(passage[0])
    if not isinstance(passage, dict):
        return as_text(passage).strip()
    about = passage.get("metadata") or {}
    for found in (about.get("id"), passage.get("id"), about.get("source")):
        if found is not None:
            return as_text(found).strip()
    raise WorkbenchError(f'The passage {shown(passage)} has no "id".')


def _grades(given: Any) -> Grades:
    if not isinstance(given, dict):
        return dict.fromkeys(_ids(given), 1.0)
    if not all(isinstance(grade, int | float) and 0 <= grade < inf for grade in given.values()):
        raise WorkbenchError(f'{shown(given)} is not a list of ids, or grades like {{"d1": 2}}.')
    return {str(each).strip(): float(grade) for each, grade in given.items() if grade}
