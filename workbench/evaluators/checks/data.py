"""Checking structured output against expected values."""

from __future__ import annotations

import json
import re
from math import isfinite
from typing import TYPE_CHECKING, Any, NoReturn

from workbench.agents.threads import END_STATE
from workbench.errors import InputError, WorkbenchError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import shown
from workbench.evaluators.checks.matching import Answers, Finding, MatchedCheck, compare
from workbench.evaluators.steps import STEP
from workbench.records import Case, Output
from workbench.tables.cells import parse_json

if TYPE_CHECKING:
    from workbench._typing import ModelLike

_FENCED = re.compile(r"(`{1,6}|~{3,6}) ?(?:[a-z]\w*[ \r]*\n|json)?(.*)\1", re.DOTALL | re.I)


def structured(
    model: ModelLike = None, *, field: str = "expected", name: str = "structured"
) -> Evaluator:
    """Check the agent's structured output, or its reply read as JSON, against expected values.

    Args:
        model: The model that decides `{"$judge": "criteria"}` matchers. Only those need one.
        field: The column that holds each case's expected value.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output, and names each difference.
    """
    return Structured(name, model, field)


def end_state(
    model: ModelLike = None, *, field: str = "expected_state", name: str = "end_state"
) -> Evaluator:
    """Check the state in which an agent of `wb.in_world` left its world, as `structured` would.

    Args:
        model: The model that decides `{"$judge": "criteria"}` matchers. Only those need one.
        field: The column that holds each case's expected state.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output, and names each difference.
    """
    return EndState(name, model, field)


class NotJson(ValueError):
    """The reply can't be read as JSON, which fails a check."""


def data_of(output: Output) -> Any:
    """An output's data. A reply must be JSON and nothing else, though it may be in a code fence."""
    if output.data is not None:
        try:
            _encode(output.data)
        except ValueError:
            problem = "the data is not JSON, which has no NaN or Infinity"
            raise NotJson(f"{problem}: {shown(output.data)}") from None
        return output.data
    text = output.text.strip()
    fenced = _FENCED.fullmatch(text)
    try:
        return _decode(fenced[2] if fenced else text)
    except (ValueError, RecursionError) as error:
        raise NotJson(f"the reply is not JSON ({error}): {shown(text)}") from None


def _refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")


def _finite(written: str) -> float:
    return number if isfinite(number := float(written)) else _refuse_constant(written)


_decode = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite).decode
_encode = json.JSONEncoder(allow_nan=False, default=str, skipkeys=True).encode


class Structured(MatchedCheck):
    version_name = "Structured"
    source = "output"

    def __init__(self, name: str, model: ModelLike, field: str) -> None:
        super().__init__(name, (self.source, field), model)
        self.field = field

    def reads(self) -> set[str]:
        return {*self.needs, "data"}

    def expectations(self, case: Case) -> list[tuple[str, Any]]:
        expected = self.from_case(case, self.field)
        if isinstance(expected, str):  # As it is in a table's cell.
            try:
                expected = parse_json(expected)
            except InputError as error:
                raise InputError(
                    f'"{self.field}" {error}: {shown(expected)}. '
                    "To compare text, use wb.checks.equals()."
                ) from None
        return [(self.field, expected)]

    def findings(self, attempt: Attempt, answers: Answers) -> list[Finding]:
        [(_, expected)] = self.expectations(attempt.case)
        try:
            return compare(expected, data_of(attempt.output), "", answers)
        except NotJson as error:
            return [str(error)]


class EndState(Structured):
    version_name = "EndState"
    source = STEP + END_STATE

    def reads(self) -> set[str]:
        return {*self.needs}

    def findings(self, attempt: Attempt, answers: Answers) -> list[Finding]:
        if self.lacks(attempt, self.source):
            raise WorkbenchError(
                "The output has no end state. Evaluate wb.in_world(agent, setup, end_state=...)."
            )
        [(_, expected)] = self.expectations(attempt.case)
        return compare(expected, self.value(attempt, self.source), "", answers)
