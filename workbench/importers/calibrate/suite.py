"""A Calibrate config, as our cases, agent and evaluators."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.agents.chat import chat_agent
from workbench.agents.http import http_agent
from workbench.errors import InputError
from workbench.evaluators.base import Evaluator
from workbench.importers.calibrate.config import NOT_YET, read_config
from workbench.importers.calibrate.evaluators import read_evaluators
from workbench.importers.calibrate.simulation import read_simulation
from workbench.importers.calibrate.tools import END_CALL, openai_tool
from workbench.simulation.recorded import load_conversations
from workbench.tables.calibrate import translate
from workbench.tables.case_rows import cases_from
from workbench.tables.cases import Cases, collector_paused, read_case_table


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


@collector_paused()
def load_calibrate(
    config: str | os.PathLike[str],
    dataset: Any = None,
    model: Any = None,
    judge_model: Any = None,
    *,
    user_model: Any = None,
    voice: Any = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Suite:
    """Load a Calibrate config, ready for `evaluate(suite.cases, suite.agent, suite.evaluators)`.

    `dataset` replaces the config's tests with saved outputs or a CSV of tests. `model` runs the
    config's prompt, or is the name sent to its URL, and `judge_model` runs every judge. Each is
    `wb.model()` if needed and not given: a model named in the file is never called.

    In a simulation, `user_model` (or else `judge_model`) plays the users, and `voice` is as for
    `simulate`. `dataset` is then saved transcripts. `columns` and `sheet` are for `dataset`.
    """
    path = Path(config).expanduser()
    settings = read_config(path)
    defined = {spec["name"]: spec for spec in settings.get("evaluators", [])}
    is_simulation = bool(settings.keys() & {"personas", "scenarios"})
    if dataset is None and (columns or sheet is not None):
        raise InputError(
            f"A sheet and columns are for a table, and {path.name} is a Calibrate config. Name the "
            "table as its dataset, or leave them out."
        )
    if (user_model is not None or voice is not None) and not (is_simulation and dataset is None):
        raise InputError(f"user_model and voice are for a simulation, and {path.name} runs none.")
    if is_simulation:
        if dataset is None:
            plays_users = judge_model if user_model is None else user_model
            cases, setup = read_simulation(settings, plays_users, voice, path.name)
            agent = setup.around(_agent(settings, cases, model, path.name))
        else:
            cases, agent = load_conversations(dataset, columns, sheet=sheet), None
        return Suite(cases, agent, read_evaluators(defined, cases, judge_model, path.name))
    if dataset is None and not settings.get("test_cases"):
        raise InputError(
            f'{path.name} has no "test_cases". Give the tests or the saved outputs as dataset=. '
            + NOT_YET
        )
    table = read_case_table(path if dataset is None else dataset, columns, sheet)
    translate(table, defined)
    cases = Cases(cases_from(table))
    if not any(case.messages for case in cases):
        raise InputError(f"{table.name} has no conversations or inputs. {NOT_YET}")
    evaluators = read_evaluators(defined, cases, judge_model, path.name)
    is_saved = any(case.output is not None for case in cases)
    return Suite(cases, None if is_saved else _agent(settings, cases, model, path.name), evaluators)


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
            f"Add one, or give saved outputs as dataset=. {NOT_YET}"
        )
    tools = [openai_tool(spec, file) for spec in settings.get("tools", [])]
    if all(tool["function"]["name"] != "end_call" for tool in tools):
        tools.append(END_CALL)
    return chat_agent(model, settings["system_prompt"], tools)
