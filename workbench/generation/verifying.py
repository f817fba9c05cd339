"""Putting a drafted case to ordinary evaluators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from workbench.errors import InputError
from workbench.evaluators import checks
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, verdict
from workbench.evaluators.checks.scripts import is_latin, is_script
from workbench.evaluators.code import as_evaluators, listed_evaluators
from workbench.evaluators.judge import Judge
from workbench.generation.grid import is_script_dimension, wanted_turns
from workbench.generation.prompts import prompt
from workbench.models.backend import Backend
from workbench.records import Case, Message, Output, Score
from workbench.tables.case_rows import row_of

MIN_CODE_MIXED_SHARE = 0.25


def as_verifiers(given: Any, examples: Sequence[Case]) -> list[Evaluator]:
    """Return the user's verifiers, checked against `examples` that have the drafts' fields."""
    verifiers = [*map(copy, listed_evaluators(given))]
    for each in verifiers:
        each.needs = (*each.needs, "output")  # Here the whole case is the model's output.
        if each.scale and each.pass_at is None:
            raise InputError(f'The verifier "{each.name}" only rates. Give it a pass_at.')
        if getattr(each, "choices", None) and not getattr(each, "passing", None):
            raise InputError(f'The verifier "{each.name}" passes nothing. Give it passing=[...].')
    return as_evaluators(verifiers, examples)


def attempt_for(verifier: Evaluator, case: Case) -> Attempt:
    """Return a draft as an attempt: its last message is the `output`, and its row the `data`."""
    if not isinstance(verifier, Judge):
        return Attempt(case, _AlreadySaid(case.input or "", data=row_of(case)))
    reply = Output(case.input or "", data=row_of(case))
    if not {"input", "messages", "case"} & {*verifier.needs}:
        case = replace(case, messages=case.messages[:-1])  # It is shown as the reply instead.
    return Attempt(case, reply)


class _AlreadySaid(Output):
    """An output that adds no turn to the transcript, as the case already ends with it."""

    def turns(self) -> list[Message]:
        return []


def script_verifier(script: str) -> Evaluator:
    """Return a check of the user's script, which lets English words into any other."""
    if is_latin(script):
        return checks.script(script, of="user")
    return checks.script(script, of="user", min_share=MIN_CODE_MIXED_SHARE)


def dimension_checks(cell: Mapping[str, Any]) -> list[Evaluator]:
    """Return checks for those of a cell's values that code can verify."""
    script = next((value for name, value in cell.items() if is_script_dimension(name)), "")
    found = [script_verifier(script)] if is_script(script) else []
    return [*found, checks.turns(count)] if (count := wanted_turns(cell)) else found


def judge_model(judge: Any, writer: Any) -> Any:
    """Return the model that `judge=` stands for, or None for no judging."""
    if isinstance(judge, bool):
        return writer if judge else None
    return judge


class Rule(Check):
    """A check of a draft, from a function that lists its problems."""

    version_name = "Rule"

    def __init__(self, name: str, problems: Callable[[Case], Sequence[str]]) -> None:
        super().__init__(name, ("case",))
        self._problems = problems

    async def score(self, attempt: Attempt) -> Score:
        return verdict(self._problems(attempt.case))


class DraftJudge(Evaluator):
    """A judge of a draft's whole conversation, whose prompt is filled in by `variables`."""

    kind = "llm"
    needs = ("case",)

    def __init__(self, name: str, model: Any, variables: Callable[[Case], dict[str, Any]]) -> None:
        self._judge = Judge(name, prompt(name), model=model)
        self._variables = variables
        self.name, self.version = name, self._judge.version

    def backends(self) -> list[Backend]:
        return self._judge.backends()

    async def score(self, attempt: Attempt) -> Score:
        draft = attempt.case
        asked = Case(draft.id, fields=self._variables(draft))
        return await self._judge.score(Attempt(asked, Output(messages=draft.messages)))
