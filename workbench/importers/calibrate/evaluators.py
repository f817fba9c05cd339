"""The evaluators of a Calibrate config."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError, choices
from workbench.evaluators import checks, judges
from workbench.evaluators.base import FROM_OUTPUT, Evaluator
from workbench.evaluators.judge import Judge
from workbench.models import choose
from workbench.records import to_json
from workbench.tables.cases import Cases

_MAX_LEVELS = 101


def read_evaluators(
    defined: dict[str, Any], cases: Cases, model: Any, file: str
) -> list[Evaluator]:
    """The evaluators that some case uses."""
    known = {name.casefold(): name for name in ("correctness", "tool_calls", *defined)}
    used = set()
    for case in cases:
        if case.evaluators is None and case.expected_tool_calls is not None:
            case.evaluators = ["tool_calls"]
        stock = ["correctness"] if case.criteria else []
        for name in [*defined, *stock] if case.evaluators is None else case.evaluators:
            if name.casefold() not in known:
                raise InputError(
                    f'{file} does not define the evaluator "{name}" that the test "{case.id}" '
                    f"uses. {choices(name, known.values())}"
                )
            used.add(known[name.casefold()])
    evaluators: list[Evaluator] = [_judge(defined[n], model, file) for n in defined if n in used]
    if "correctness" in used - defined.keys():
        evaluators.append(judges.correctness(model=model))
    if "tool_calls" in used - defined.keys():
        evaluators.append(checks.tool_calls(model=_model_for_matchers(cases, model)))
    for evaluator in evaluators:
        _check_variables(evaluator, cases)
    evaluators = [e for e in evaluators if not all(map(e.not_applicable, cases))]
    if not evaluators:
        raise InputError(f'{file} has no "evaluators" that apply to these tests.')
    return evaluators


def _check_variables(evaluator: Evaluator, cases: Cases) -> None:
    """A test that asks for a judge must not go unjudged for want of a variable."""
    for case in cases:
        if "test_type" in case.fields and evaluator.name in (case.evaluators or ()):
            for name in set(evaluator.needs) - FROM_OUTPUT.keys():
                if evaluator.from_case(case, name) is None:
                    raise InputError(
                        f'The test "{case.id}" gives no "{name}" to the evaluator '
                        f'"{evaluator.name}". Add it to the "arguments" in its criteria.'
                    )


def _model_for_matchers(cases: Cases, model: Any) -> Any:
    if not any('{"$judge":' in to_json(case.expected_tool_calls) for case in cases):
        return None
    return choose.model() if model is None else model


def _judge(spec: dict[str, Any], model: Any, file: str) -> Judge:
    name, prompt = spec["name"], spec["system_prompt"]
    match {"type": "binary"} | spec:
        case {"type": "binary" | None}:
            return Judge(name, prompt, model=model)
        case {"type": "rating", "scale_min": int(low), "scale_max": int(high)} if (
            0 < high - low < _MAX_LEVELS
        ):
            # Calibrate describes the levels in the prompt, and passes only the highest.
            scale = dict.fromkeys(range(low, high + 1), "")
            return Judge(name, prompt, model=model, scale=scale, pass_at=high)
    raise InputError(
        f'{file}: the evaluator "{name}" must have the type "binary", or "rating" with whole '
        f'numbers "scale_min" and "scale_max" that span 2 to {_MAX_LEVELS} levels.'
    )
