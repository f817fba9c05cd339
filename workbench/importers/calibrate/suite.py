"""A Calibrate config, as our cases, agent and evaluators."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.agents.chat import chat_agent
from workbench.agents.http import http_agent
from workbench.errors import InputError, choices
from workbench.evaluators import checks, judges
from workbench.evaluators.base import FROM_OUTPUT, Evaluator
from workbench.evaluators.judge import Judge
from workbench.files.calibrate import translate
from workbench.files.case_rows import cases_from
from workbench.files.cases import Cases, read_case_table
from workbench.files.tables import read_json
from workbench.importers.calibrate.simulation import read_simulation
from workbench.importers.calibrate.tools import END_CALL, openai_tool
from workbench.models import choose
from workbench.records import to_json
from workbench.workflows.simulation.recorded import load_conversations

_SHAPES = {
    "test_cases": list,
    "evaluators": list,
    "tools": list,
    "personas": list,
    "scenarios": list,
    "settings": dict,
    "system_prompt": str,
    "agent_url": str,
    "agent_headers": dict,
    "agent_default_inputs": dict,
}
_KINDS = {list: "a list of objects", str: "text", dict: "an object"}
_MAX_LEVELS = 101
_NOT_YET = "Only Calibrate's LLM tests, general datasets and simulations can be loaded."


@dataclass(slots=True)
class Suite:
    """The three arguments of `evaluate`. `agent` is None where the outputs are already saved."""

    cases: Cases
    agent: Any
    evaluators: list[Evaluator]

    def __repr__(self) -> str:
        # The agent is left out, because its headers may hold a key.
        names = ", ".join(evaluator.name for evaluator in self.evaluators)
        return f"<Suite: {len(self.cases)} cases, scored by {names}>"


def load_calibrate(
    config: str | os.PathLike[str],
    dataset: Any = None,
    model: Any = None,
    judge_model: Any = None,
    *,
    user_model: Any = None,
    voice: Any = None,
) -> Suite:
    """Load a Calibrate config, ready for `evaluate(suite.cases, suite.agent, suite.evaluators)`.

    `dataset` replaces the config's tests with saved outputs or a CSV of tests. `model` runs the
    config's prompt, or is the name sent to its URL, and `judge_model` runs every judge. Each is
    `wb.model()` if needed and not given: a model named in the file is never called.

    In a simulation, `user_model` (or else `judge_model`) plays the users, and `voice` is as for
    `simulate`. `dataset` is then saved transcripts.
    """
    path = Path(config).expanduser()
    settings = _read_config(path)
    defined = {spec["name"]: spec for spec in settings.get("evaluators", [])}
    if settings.keys() & {"personas", "scenarios"}:
        if dataset is None:
            plays_users = judge_model if user_model is None else user_model
            cases, setup = read_simulation(settings, plays_users, voice, path.name)
            agent = setup.around(_agent(settings, cases, model, path.name))
        else:
            cases, agent = load_conversations(dataset), None
        return Suite(cases, agent, _evaluators(defined, cases, judge_model, path.name))
    if dataset is None and not settings.get("test_cases"):
        raise InputError(
            f'{path.name} has no "test_cases". Give the tests or the saved outputs as dataset=. '
            + _NOT_YET
        )
    table = read_case_table(path if dataset is None else dataset)
    translate(table, defined)
    cases = Cases(cases_from(table))
    if not any(case.messages for case in cases):
        raise InputError(f"{table.name} has no conversations or inputs. {_NOT_YET}")
    evaluators = _evaluators(defined, cases, judge_model, path.name)
    is_saved = any(case.output is not None for case in cases)
    return Suite(cases, None if is_saved else _agent(settings, cases, model, path.name), evaluators)


def is_calibrate_config(path: str | os.PathLike[str]) -> bool:
    """Whether a file sets up an agent or evaluators for Calibrate, and not only cases."""
    path = Path(path).expanduser()
    try:
        return path.suffix.lower() == ".json" and _is_config(read_json(path))
    except InputError:
        return False


def _is_config(values: list[tuple[int, Any]]) -> bool:
    match values:
        case [(_, dict(settings))] if not {"input", "history", "cases"} & settings.keys():
            return bool(
                settings.keys() & {"test_cases", "evaluators", "agent_url", "system_prompt"}
            )
    return False


def _read_config(path: Path) -> dict[str, Any]:
    if not _is_config(values := read_json(path)):
        raise InputError(
            f'{path.name} is not a Calibrate config, which is an object with "test_cases" or '
            '"evaluators". Give a list of saved outputs as dataset=, after the config.'
        )
    settings = {key: value for key, value in values[0][1].items() if value is not None}
    if not settings.keys() & {"test_cases", "personas"} and settings.keys() & {"stt", "tts"}:
        raise InputError(f"{path.name} sets up a voice agent. {_NOT_YET}")
    for key, kind in _SHAPES.items():
        value = settings.get(key, kind())
        if not isinstance(value, kind) or (
            kind is list and not all(isinstance(v, dict) for v in value)
        ):
            raise InputError(f'{path.name}: "{key}" must be {_KINDS[kind]}.')
    names = set()
    for number, spec in enumerate(settings.get("evaluators", []), 1):
        if not all(isinstance(spec.get(key), str) for key in ("name", "system_prompt")):
            raise InputError(
                f'{path.name}: evaluator {number} needs a "name" and a "system_prompt".'
            )
        spec["name"] = "correctness" if spec["name"] == "default" else spec["name"]
        if spec["name"].casefold() in names:
            raise InputError(f'{path.name}: two evaluators are named "{spec["name"]}". Rename one.')
        names.add(spec["name"].casefold())
    return settings


def _agent(settings: dict[str, Any], cases: Cases, model: Any, file: str) -> Any:
    if "agent_url" in settings:
        sends_inputs = any("inputs" in case.fields for case in cases)
        for case in cases if sends_inputs else ():
            case.fields.setdefault("inputs", {})
        return http_agent(
            settings["agent_url"],
            settings.get("agent_headers"),
            kind=settings.get("agent_type", "conversation"),
            inputs=settings.get("agent_default_inputs"),
            fields=["inputs"] if sends_inputs else [],
            model=model,
        )
    if "system_prompt" not in settings:
        raise InputError(
            f'{file} has no "agent_url" or "system_prompt", and the tests have no saved outputs. '
            f"Add one, or give saved outputs as dataset=. {_NOT_YET}"
        )
    tools = [openai_tool(spec, file) for spec in settings.get("tools", [])]
    if all(tool["function"]["name"] != "end_call" for tool in tools):
        tools.append(END_CALL)
    return chat_agent(model, settings["system_prompt"], tools)


def _evaluators(defined: dict[str, Any], cases: Cases, model: Any, file: str) -> list[Evaluator]:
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
