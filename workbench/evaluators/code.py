"""A user's function or chain as an evaluator, and the checks that every evaluator must pass."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from copy import copy
from difflib import get_close_matches
from numbers import Real
from typing import Any

from workbench.agents.base import names_in
from workbench.agents.callables import Function, UsersCode, own_copy
from workbench.agents.code import users_code
from workbench.errors import InputError, WorkbenchError, choices
from workbench.evaluators.base import EXPECTATIONS, FROM_OUTPUT, Attempt, Evaluator, is_produced
from workbench.evaluators.redaction import refuse_credentials
from workbench.evaluators.showing import as_text
from workbench.evaluators.steps import BARE, CONTEXT, SPANS, STEP, step_name, step_names
from workbench.evaluators.verdict_text import GraderInput
from workbench.evaluators.verdicts import declared_choices, final_score
from workbench.models.offload import offloadable
from workbench.records import Case, EvaluatorSpec, Score, digest
from workbench.secrets import is_grading
from workbench.spans.trees import as_tree
from workbench.store.named_scores import NamedScores
from workbench.tables.grids import with_keys
from workbench.text.names import one_edit_apart


class CodeEvaluator(Evaluator):
    """Calls a user's function or chain with the values that its parameters name."""

    is_users_code = True

    def __init__(self, code: UsersCode) -> None:
        self.code, self.is_heavy = code, code.is_heavy
        self.name = code.name
        self.needs = (*code.required, *(name for name in code.optional if name in FROM_OUTPUT))
        self.choices = declared_choices(code.function) if isinstance(code, Function) else None
        self._scale = _declared_scale(code) if isinstance(code, Function) else None
        if self._scale:
            worst, best = self._scale
            self.ends, self.lower_is_better = (min(worst, best), max(worst, best)), best < worst

    @property
    def version(self) -> str:  # type: ignore[override]
        """Worked out afresh, since a rubric may hold it while the values that it reads change."""
        settings = self.code.settings()
        return digest(settings, self._scale) if self._scale else settings

    def reads(self) -> set[str]:
        return {*self.code.required, *self.code.optional}

    def describe(self) -> EvaluatorSpec:
        described = super().describe()
        if self.choices:
            described["choices"] = self.choices
        if self.ends:
            described["ends"] = [*self.ends]
        return described

    @offloadable
    async def score(self, attempt: Attempt) -> Score:
        if not isinstance(self.code, Function):  # A chain passes what it gets to a model.
            refuse_credentials(self, attempt)
        values, lacked = {}, None
        for name in (*self.code.required, *self.code.optional):
            value = self.value(attempt, name)
            if step_name(name) and (reason := self.lacks(attempt, name)):
                if name in self.code.required:
                    return Score(status="error", reason=reason)
                if name not in BARE:  # Which may be a field that only some cases have.
                    lacked = reason
            if name == "input" and attempt.case.structured and value == attempt.case.input:
                values[name] = attempt.case.input_value
            elif name == "transcript" and not isinstance(self.code, Function):
                values[name] = as_text(name, value)
            elif value is not None or name in self.code.required:
                values[name] = own_copy(value)
        grading = is_grading.set(True)
        try:
            seen = GraderInput(attempt.output.text, self.code.prompt)
            score = await final_score(self.code.call(values, attempt.repeat), seen, self.choices)
        finally:
            is_grading.reset(grading)
        if lacked and score.status == "ok" and score.passed is not False:
            # A default may stand for a misspelt step, so it earns nothing.
            return Score(status="error", reason=lacked)
        if self.ends:
            _check_within(score, *self.ends)
        return score


def _declared_scale(code: Function) -> tuple[float, float] | None:
    """The worst and the best of a function's numbers, from its attribute `scale`."""
    match scale := getattr(code.function, "scale", None):
        case [Real(), Real()] if all(map(math.isfinite, scale)) and scale[0] != scale[1]:
            return float(scale[0]), float(scale[1])
    if scale is None or not inspect.isfunction(code.function):  # An object's may mean anything.
        return None
    raise InputError(
        f"{code.name}.scale is {scale!r:.80}. Expected its worst and its best number, such as "
        "(0, 10), or (10, 0) where lower is better."
    )


def _check_within(score: Score, low: float, high: float) -> None:
    for each in score.scores.values() if isinstance(score, NamedScores) else [score]:
        if each.value is not None and not low <= each.value <= high:
            raise WorkbenchError(
                f"The evaluator returned {each.value:g}, which is off its scale of {low:g} to "
                f"{high:g}."
            )


def listed_evaluators(given: Any) -> list[Evaluator]:
    """From one evaluator, a list, or a dict that names them."""
    if isinstance(given, Mapping):
        return [renamed(as_evaluator(each), name) for name, each in given.items()]
    return [*map(as_evaluator, given if isinstance(given, list | tuple) else [given])]


def read_recorded(
    source: Any, given: Any, columns: Mapping[str, str] | None = None, sheet: str | None = None
) -> tuple[Any, Any] | None:
    """The cases and agents of a run with no agent, if one of these evaluators reads its table."""
    listed = [*given.values()] if isinstance(given, Mapping) else given
    listed = listed if isinstance(listed, list | tuple) else [listed]
    ours = [each for each in listed if isinstance(each, Evaluator)]
    return next(filter(None, (e.read_recorded(source, ours, columns, sheet) for e in ours)), None)


def as_evaluators(given: Any, cases: Sequence[Case]) -> list[Evaluator]:
    """As `listed_evaluators`, but it refuses any that can't do its job on these cases."""
    evaluators = listed_evaluators(given)
    names = [evaluator.name.casefold() for evaluator in evaluators]
    for evaluator in evaluators:
        if names.count(evaluator.name.casefold()) > 1:
            raise InputError(
                f'Two evaluators are called "{evaluator.name}". Give each its own name, with '
                'name= or with a dict such as {"short": ..., "polite": ...}.'
            )
        evaluator.backends()
        if SPANS in evaluator.reads():
            own = (evaluator.from_case(case, SPANS) for case in cases)
            evaluator.spans_are_a_field = any(v is not None and not as_tree(v) for v in own)
        _check_needs(evaluator, cases)
        evaluator.check_cases(cases)
        for case in cases:
            if evaluator.not_applicable(case) is None:
                evaluator.check_case(case)
    _check_named_evaluators(cases, names)
    return evaluators


def _check_named_evaluators(cases: Sequence[Case], names: list[str]) -> None:
    """Raise if a case names an evaluator that is one edit from one in this run."""
    named = {name.casefold(): case.id for case in cases for name in case.evaluators or ()}
    for other in named.keys() - names:
        for name in names:
            siblings = other[-1:].isdigit() or name[-1].isdigit() or name[-2:-1] in "_- "
            if len(name) > 3 and not siblings and one_edit_apart(other, name):
                raise InputError(
                    f'The case "{named[other]}" names the evaluator "{other}", so "{name}" would '
                    "skip it. Mend the spelling in its evaluators column."
                )


def refuse_absent_steps(
    evaluators: Sequence[Evaluator], cases: Sequence[Case], recorded: bool
) -> None:
    """Raise if an evaluator needs a step that no case or recorded output has.

    It is for runs whose steps are known beforehand: those of `recorded` outputs, or else none.
    """
    outputs = [case.output for case in cases if case.output] if recorded else []
    if recorded and not outputs:
        return
    steps = {step for output in outputs for step in step_names(output)} | {SPANS}
    if any(span["kind"] == "retriever" for output in outputs for span in output.spans or ()):
        steps.add(CONTEXT)
    for evaluator in evaluators:
        for name in filter(step_name, evaluator.needs):
            if step_name(name) not in steps and _no_case_has(evaluator, name, cases):
                raise InputError(
                    f'The evaluator "{evaluator.name}" asks for "{name}", which no case has and '
                    "no output here can supply. Add a column of that name, or use an agent that "
                    f'returns wb.Output(text, steps={{"{step_name(name)}": ...}}). '
                    + choices(name, {*names_in(cases), *(STEP + step for step in steps - {SPANS})})
                )


def _no_case_has(evaluator: Evaluator, name: str, cases: Sequence[Case]) -> bool:
    return all(evaluator.from_case(case, name) is None for case in cases)


def as_evaluator(given: Any) -> Evaluator:
    """Return a function, a runnable or an evaluator as an `Evaluator`."""
    if isinstance(given, Evaluator):
        return given
    if _makes_evaluators(given):
        name = getattr(given, "__name__", "it")
        raise InputError(f"{name} makes an evaluator, so call it: {name}(...).")
    if code := users_code(given):
        return CodeEvaluator(code)
    raise InputError(
        f"{given!r:.80} is not an evaluator. Expected a function, a LangChain runnable, a "
        "wb.Judge or one of wb.checks."
    )


def renamed(evaluator: Evaluator, name: str) -> Evaluator:
    evaluator = copy(evaluator)
    evaluator.name = str(name)
    return evaluator


def _check_needs(evaluator: Evaluator, cases: Sequence[Case]) -> None:
    if "case" not in evaluator.needs and not any(map(is_produced, evaluator.needs)):
        raise InputError(
            f'The evaluator "{evaluator.name}" asks for {", ".join(evaluator.needs) or "nothing"}, '
            "so it never sees what the agent did. Ask for one of: "
            f"{', '.join(FROM_OUTPUT)}, spans, case."
        )
    for name in (*evaluator.needs, *_likely_typos(evaluator, cases)):
        if not is_produced(name) and _no_case_has(evaluator, name, cases):
            raise InputError(
                f'The evaluator "{evaluator.name}" asks for "{name}", which no case has. '
                + (evaluator.how_to_supply(name, cases) or _how_to_supply(name, cases))
            )


def _how_to_supply(name: str, cases: Sequence[Case]) -> str:
    if name in EXPECTATIONS:  # Only a case can say what is expected, so no output or step will do.
        fields = {*names_in(cases)} - {*FROM_OUTPUT, *EXPECTATIONS}
        close = get_close_matches(name, sorted(fields), n=1)
        rename = f', or rename "{close[0]}"' if close else ""
        return f"Give the cases a column of that name{rename}."
    step = f'A step of the agent\'s is asked for as "step_{name}".'
    return f"{choices(name, _available_names(cases))} {step}"


def _available_names(cases: Sequence[Case]) -> set[str]:
    stated = {n for n in EXPECTATIONS if any(getattr(case, n) is not None for case in cases)}
    return {*names_in(cases), *stated, *FROM_OUTPUT, SPANS}


def _likely_typos(evaluator: Evaluator, cases: Sequence[Case]) -> list[str]:
    """Return its parameters with a default whose names are, or are close to, one it could get."""
    if not (optional := evaluator.reads() - {*evaluator.needs}):
        return []
    known = with_keys(names_in(cases))
    unread = _available_names(cases) - evaluator.reads()
    return [
        name
        for name in sorted(optional)
        if name in known
        or any(len(n) > 4 and n[-1:].isalpha() and one_edit_apart(name, n) for n in unread)
    ]


def _makes_evaluators(given: Any) -> bool:
    """Whether this is a class of evaluators, or a function that is declared to return one."""
    if inspect.isfunction(given):
        returned = given.__annotations__.get("return")
        given = given.__globals__.get(returned) if isinstance(returned, str) else returned
    return inspect.isclass(given) and issubclass(given, Evaluator)
