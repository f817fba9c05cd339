"""A Calibrate config, as our cases, agent and evaluators."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from workbench.agents.chat import chat_agent
from workbench.agents.http import http_agent
from workbench.errors import InputError, choices
from workbench.evaluators import checks, judges
from workbench.evaluators.base import FROM_OUTPUT, Evaluator
from workbench.evaluators.judge import Judge
from workbench.importers.calibrate_config import END_CALL, openai_tool, read_config
from workbench.memory import gc_paused
from workbench.models import choose
from workbench.models.choose import as_backend
from workbench.records import to_json
from workbench.simulation.personas import paired
from workbench.simulation.recorded import load_conversations
from workbench.simulation.simulate import SimulationSettings
from workbench.tables.calibrate import translate
from workbench.tables.case_rows import cases_from
from workbench.tables.cases import Cases, read_case_table
from workbench.tables.reader import Table

if TYPE_CHECKING:
    from workbench._typing import AgentLike, ModelLike, PathLike, TableLike
    from workbench.simulation.voice import VoiceLine

TEXT_TURNS, VOICE_TURNS = 50, 10

_MAX_LEVELS = 101
_SPEECH_COLUMNS = {"text", "gt", "reference_transcript", "audio_file"}
_SOURCE_TEXT = "\n\nThe reply is the transcription. The source text is: {{expected}}"


@dataclass(slots=True)
class Suite:
    """The three arguments of `evaluate`. `agent` is None where the outputs are already saved."""

    cases: Cases
    agent: AgentLike | Mapping[str, AgentLike] | None
    evaluators: list[Evaluator]

    def __repr__(self) -> str:
        # The agent is left out, because its headers may hold a key.
        names = ", ".join(evaluator.name for evaluator in self.evaluators)
        return f"<Suite: {len(self.cases)} cases, scored by {names}>"


@gc_paused()
def load_calibrate(
    config: PathLike,
    dataset: TableLike | None = None,
    model: ModelLike | AgentLike | Sequence[Any] | Mapping[str, Any] = None,
    judge_model: ModelLike = None,
    *,
    user_model: ModelLike = None,
    voice: VoiceLine | Literal[False] | None = None,
    language: str | None = None,
    skip_llm_judges: bool = False,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Suite:
    """Load a Calibrate config, ready for `evaluate(suite.cases, suite.agent, suite.evaluators)`.

    A model that is needed and not given is `wb.model()`. One that the file names is never called.

    Args:
        config: The config's JSON file.
        dataset: Saved outputs or a table of tests, in place of the config's tests. For a
            simulation, saved transcripts. For speech, clips or the texts to speak.
        model: The model that runs the config's prompt, or the name to send to its URL. For speech,
            the recognisers or voices, as `compare_stt` and `compare_tts` take them.
        judge_model: The model of every judge.
        user_model: The model that plays a simulation's users. By default, `judge_model`.
        voice: A `wb.voice_line(...)` for a simulation, or False to hold a spoken one in text.
        language: That of a speech dataset whose table gives none.
        skip_llm_judges: Leave out the judges that Calibrate adds to every test of recognisers.
        columns: Renames for `dataset`, as in `load_cases`.
        sheet: The sheet of `dataset`, if it is a workbook.

    Returns:
        A suite, with `cases`, `agent` and `evaluators`.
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
            cases, setup = _simulation(settings, plays_users, voice, path.name)
            agent = setup.around(_agent(settings, cases, model, path.name))
        else:
            cases, agent = load_conversations(dataset, columns, sheet=sheet), None
        return Suite(cases, agent, _evaluators(defined, cases, judge_model, path.name))
    if dataset is None and not settings.get("test_cases"):
        raise InputError(
            f'{path.name} has no "test_cases". Give the tests, the saved outputs, the clips or '
            "the texts to speak as dataset=."
        )
    source = path if dataset is None else dataset
    if not (table := _tests(source, defined, columns, sheet)):
        from workbench.speech.clips import load_clips

        clips = load_clips(source, columns, language=language, sheet=sheet)
        return _speech_suite(defined, clips, model, judge_model, path.name, skip_llm_judges)
    if language:
        raise InputError(f"language is for a speech dataset, and {table.name} is not one.")
    cases = Cases(cases_from(table))
    if not any(case.messages for case in cases):
        raise InputError(f"{table.name} has no conversations or inputs.")
    evaluators = _evaluators(defined, cases, judge_model, path.name)
    is_saved = any(case.output is not None for case in cases)
    return Suite(cases, None if is_saved else _agent(settings, cases, model, path.name), evaluators)


def _tests(
    source: Any, defined: dict[str, Any], columns: Mapping[str, str] | None, sheet: str | None
) -> Table | None:
    """Return the table of tests, or None for a speech dataset. A config does not say which."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and (path.is_dir() or path.suffix.lower() == ".zip"):
        return None
    table = read_case_table(source, columns, sheet)
    translate(table, defined)
    names = {name.casefold() for name in table.columns}
    is_speech = names & _SPEECH_COLUMNS and not names & {"input", "history"}
    return None if is_speech else table


def _speech_suite(
    defined: dict[str, Any],
    cases: Cases,
    model: Any,
    judge_model: ModelLike,
    file: str,
    skip_llm_judges: bool,
) -> Suite:
    """Texts alone are to be spoken. With clips they are references, but for a voice's own clips."""
    from workbench.speech.clips import load_texts
    from workbench.speech.compare import by_name, stt_setup
    from workbench.speech.judged_rates import llm_cer, llm_wer, semantic_wer
    from workbench.speech.judges import pronunciation, same_entities, same_intent
    from workbench.speech.voices import as_voice

    has_clips, is_saved = any(c.audio for c in cases), any(c.output is not None for c in cases)
    is_recorded_voice = has_clips and not is_saved and "name" in cases[0].fields and model is None
    if model is None and not (is_saved or is_recorded_voice):
        wanted = "recognisers that are to hear its clips" if has_clips else "voices to speak it"
        raise InputError(f"This is a speech dataset. Give the {wanted} as model=.")
    if is_recorded_voice or not (has_clips or is_saved):
        texts = [
            replace(case, messages=[{"role": "user", "content": case.expected}], expected=None)
            for case in cases
        ]
        listeners = [_judge(spec, judge_model, file) for spec in defined.values()]
        cases = load_texts(texts, None, recorded=is_recorded_voice)
        return Suite(
            cases, by_name(model, as_voice), [*(listeners or [pronunciation(judge_model)])]
        )
    readers = [
        _judge(spec | {"system_prompt": spec["system_prompt"] + _SOURCE_TEXT}, judge_model, file)
        for spec in defined.values()
    ]
    built_in: list[Any] = [same_intent, same_entities, llm_wer, llm_cer, semantic_wer]
    if skip_llm_judges or all(case.expected is None for case in cases):
        built_in = []
    added = [make(judge_model) for make in built_in if make.__name__ not in defined]
    return Suite(cases, *stt_setup(cases, model, [*readers, *added]))


def _is_live(settings: dict[str, Any]) -> bool:
    return settings.get("agent_url", "").startswith(("ws://", "wss://"))


def _agent(settings: dict[str, Any], cases: Cases, model: Any, file: str) -> AgentLike:
    if _is_live(settings):
        from workbench.simulation.pipecat import pipecat_agent

        return pipecat_agent(settings["agent_url"], settings.get("agent_headers"))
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
            "Add one, or give saved outputs as dataset=."
        )
    tools = [openai_tool(spec, file) for spec in settings.get("tools", [])]
    if all(tool["function"]["name"] != "end_call" for tool in tools):
        tools.append(END_CALL)
    return chat_agent(model, settings["system_prompt"], tools)


def _evaluators(
    defined: dict[str, Any], cases: Cases, model: ModelLike, file: str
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


def _model_for_matchers(cases: Cases, model: ModelLike) -> Any:
    if not any('{"$judge":' in to_json(case.expected_tool_calls) for case in cases):
        return None
    return choose.model() if model is None else model


def _judge(spec: dict[str, Any], model: ModelLike, file: str) -> Judge:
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


def _simulation(
    config: dict[str, Any],
    user_model: ModelLike,
    voice: VoiceLine | Literal[False] | None,
    file: str,
) -> tuple[Cases, SimulationSettings]:
    if config.get("agent_type") == "general":
        raise InputError(f'{file} has a "general" agent, which can\'t hold a conversation.')
    is_spoken = bool(config.keys() & {"stt", "tts"}) or _is_live(config)
    if is_spoken and voice is None:
        raise InputError(
            f"{file} is a voice simulation, and a provider that a file names is never called. "
            "Pass voice=wb.voice_line(voice, recogniser)"
            + ("." if _is_live(config) else ", or voice=False to hold it in text.")
        )
    own = config.get("settings", {})
    usual = VOICE_TURNS if is_spoken else TEXT_TURNS
    max_turns = own.get("max_turns", own.get("max_assistant_turns", usual))
    if isinstance(agent_first := own.get("agent_speaks_first", True), str):
        raise InputError(f'{file}: "agent_speaks_first" must be true or false, with no quotes.')
    first = "agent" if agent_first else "user"
    user = as_backend(user_model)
    try:
        cases = paired(config.get("personas", []), config.get("scenarios", []))
        return cases, SimulationSettings(user, max_turns, first, voice=voice or None)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
