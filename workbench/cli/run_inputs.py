"""The cases, agents and evaluators that the options of `workbench run` name."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.cli.gate_options import named_evaluators
from workbench.cli.verify import add_url_arguments, url_agent
from workbench.errors import InputError, choices

_MAY_JUDGE = ("tool_calls", "structured")
"""The checks that take a model."""
_ACROSS = "_across_scripts"
_SPEECH = ("wer", "cer", f"wer{_ACROSS}", f"cer{_ACROSS}", "terms", "sounds_alike")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cases", help="a file of cases, or a Calibrate config")
    parser.add_argument("--sheet", help="which sheet of a workbook holds the cases")
    parser.add_argument(
        *("-c", "--column"),
        action="append",
        default=[],
        metavar="YOURS=OURS",
        help="rename a column, as in Question=input; repeatable",
    )
    add = parser.add_argument_group(
        "the agent (with none, recorded outputs are graded)"
    ).add_argument
    add("-a", "--agent", action="append", default=[], help="a URL, or FILE.py:NAME; repeatable")
    add("--system", metavar="TEXT_OR_FILE", help="make an agent of --model with this prompt")
    add("--field", action="append", default=[], help="a field to send to a URL agent")
    add("--dataset", help="saved outputs to grade with a Calibrate config")
    add_url_arguments(parser)

    add = parser.add_argument_group(
        "the evaluators (with none, those that the cases' columns call for)"
    ).add_argument
    add(
        *("-e", "--evaluator"),
        action="append",
        default=[],
        help="a name in wb.checks or wb.judges, wer, cer, wer_across_scripts, terms, a judge's "
        "file, or FILE.py:NAME; repeatable",
    )
    add("--judge", action="append", default=[], help="a judge's file, or NAME=PROMPT; repeatable")
    add("-m", "--model", help="as for wb.model (default: WORKBENCH_MODEL)")
    add("--judge-model", help="the judges' model (default: --model)")
    add("--base-url", help="an OpenAI-compatible server; its key is read from WORKBENCH_API_KEY")


def load(options: Namespace) -> tuple[Any, Any, list[Any]]:
    """Return the cases, the agents and the evaluators, as `wb.evaluate` takes them."""
    from workbench.evaluators.code import read_recorded
    from workbench.importers.calibrate_config import is_calibrate_config

    is_config = bool(options.dataset) or is_calibrate_config(options.cases)
    _refuse_unused(options, is_config)
    if not (is_config or options.evaluator or options.judge):
        for gate, name in named_evaluators(options):
            if name in _SPEECH:
                raise InputError(f'{gate} names "{name}", which is not scored. Add -e {name}.')
    model = _model(options.model, options.base_url)
    judge_model = _model(options.judge_model, options.base_url) if options.judge_model else model
    agent, evaluators = _agent(options, model), _evaluators(options, judge_model)
    columns = dict(_pair("--column", each, "YOURS=OURS") for each in options.column)
    if is_config:
        loaded = wb.load_calibrate(
            options.cases, options.dataset, model, judge_model, columns=columns, sheet=options.sheet
        )
        if agent and (setup := getattr(loaded.agent, "setup", None)):
            agent = setup.around(agent)  # The config is a simulation.
        return loaded.cases, agent or loaded.agent, [*loaded.evaluators, *evaluators]
    recorded = None if agent else read_recorded(options.cases, evaluators, columns, options.sheet)
    cases, agent = recorded or (wb.load_cases(options.cases, columns, sheet=options.sheet), agent)
    if flag := _unused_model(
        options, options.evaluator if evaluators else _default_evaluators(cases)
    ):
        if evaluators:
            raise InputError(
                f"{flag} would not be used. It serves --system, --judge and the built-in judges; "
                "an agent or a judge in your own file has its own model."
            )
        print(f"workbench: {flag} is not used, as no case calls for a judge.", file=sys.stderr)
    if not evaluators:
        evaluators = [_built_in(name, judge_model) for name in _default_evaluators(cases)]
        # Beside criteria, a reference is only an example of a good reply.
        judged = [each.name for each in evaluators if each.name != "equals"]
        routed = [replace(c, evaluators=c.evaluators or judged) if c.criteria else c for c in cases]
        return routed, agent, evaluators
    return cases, agent, evaluators


def _refuse_unused(options: Namespace, is_config: bool) -> None:
    if not any("://" in named for named in options.agent):
        for flag, given in (
            ("--field", options.field),
            ("-H", options.header),
            ("--kind", options.kind == "general"),
            ("--request", options.request),
            ("--reply", options.reply),
            ("--done", options.done),
        ):
            if given:
                raise InputError(f"{flag} is for an agent at a URL, and -a names none.")
    has_agent = options.agent or options.system is not None or is_config
    if options.timeout is not None and not (has_agent or options.evaluator):
        raise InputError("--timeout is for an agent, and there is none. Pass -a or --system.")


def _unused_model(options: Namespace, evaluators: list[str]) -> str | None:
    """Return a model's flag that was given but that nothing would use."""
    judges = bool(options.judge or {*evaluators} & {*wb.judges.__all__, *_MAY_JUDGE})
    judges |= any(map(_is_judge_file, evaluators))
    is_agent = options.system is not None
    for flag, given, is_used in [
        ("--judge-model", options.judge_model, judges),
        ("--model", options.model, is_agent or (judges and not options.judge_model)),
        ("--base-url", options.base_url, is_agent or judges),
    ]:
        if given and not is_used:
            return flag
    return None


def _model(name: str | None, base_url: str | None) -> Any:
    from workbench.models.choose import named_backend

    return named_backend(name, base_url) if base_url else name


def timeout_option(options: Namespace) -> dict[str, Any]:
    return {} if options.timeout is None else {"timeout": options.timeout}


def _agent(options: Namespace, model: Any) -> Any:
    given: list[tuple[str, Any]] = []
    for named in options.agent:
        if "://" in named:
            agent = url_agent(named, options, fields=options.field, **timeout_option(options))
            given.append((agent.name, agent))
        elif isinstance(found := _import_object(named), dict):
            given += found.items()
        else:
            short = named.rpartition(":")[2]
            given.append((named if short in dict(given) else short, found))
    if options.system is not None:
        agent = wb.chat_agent(model, _prompt(options.system))
        given.append((agent.name, agent))
    agents: dict[str, Any] = {}
    for place, (name, agent) in enumerate(given, 1):
        agents[f"{name} #{place}" if name in agents else name] = agent
    return agents or None


def _prompt(text_or_file: str) -> str:
    from workbench.tables.reader import read_text

    # Unlike Path.is_file, this takes a text that is too long to be a name.
    is_file = os.path.isfile(text_or_file) or re.fullmatch(r"\S+\.\w+", text_or_file)  # noqa: PTH113
    return read_text(Path(text_or_file)).replace("\r\n", "\n") if is_file else text_or_file


def _evaluators(options: Namespace, model: Any) -> list[Any]:
    evaluators: list[Any] = []
    named_model = options.judge_model or options.model, options.base_url
    for named in options.evaluator:
        if _is_judge_file(named):
            evaluators.append(judge_from(named, *named_model))
            continue
        found = _import_object(named) if ":" in named else _built_in(named, model)
        evaluators += found if isinstance(found, list | tuple) else [found]
    for judge in options.judge:
        if _is_judge_file(judge):
            evaluators.append(judge_from(judge, *named_model))
        else:
            form = "NAME=PROMPT, or a judge's file"
            evaluators.append(wb.Judge(*_pair("--judge", judge, form), model=model))
    # As in compare_stt, a rate comes with the one that shows how much of it is only the script.
    names = {getattr(each, "name", None) for each in evaluators}
    stand_ins = dict.fromkeys(f"{named}{_ACROSS}" for named in options.evaluator)
    evaluators += [_built_in(n, model) for n in stand_ins if n in _SPEECH and n not in names]
    return evaluators


def _is_judge_file(named: str) -> bool:
    """Whether this is a path, and not a built-in's name, FILE.py:NAME or NAME=PROMPT."""
    return bool(re.fullmatch(r"([A-Za-z]:)?[^:=]*[./\\][^:=]+", named)) and not named.endswith(
        ".py"
    )


def judge_from(path: str, model: str | None, base_url: str | None) -> Any:
    """Return the judge in a file, on the model that the user named."""
    from workbench.alignment.judge_reading import read_judge

    return read_judge(Path(path), model, base_url)


def _pair(option: str, given: str, form: str) -> tuple[str, str]:
    name, equals, value = given.partition("=")
    if not equals:
        raise InputError(f'{option} is "{given}". Expected {form}.')
    return name.strip(), value.strip()


def _built_in(name: str, model: Any) -> Any:
    known = [*wb.checks.__all__, *wb.judges.__all__, *_SPEECH]  # type: ignore[attr-defined]
    if name not in known:
        raise InputError(f'There is no built-in evaluator "{name}". {choices(name, known)}')
    if name in _SPEECH:
        settings = {"across_scripts": True} if name.endswith(_ACROSS) else {}
        return getattr(wb.speech, name.removesuffix(_ACROSS))(**settings)
    if name in wb.judges.__all__:
        return getattr(wb.judges, name)(model=model)
    try:
        return getattr(wb.checks, name)(**({"model": model} if name in _MAY_JUDGE else {}))
    except TypeError:
        raise InputError(
            f'The check "{name}" needs settings. Make it in a file, and pass -e FILE.py:NAME.'
        ) from None


def _default_evaluators(cases: Any) -> list[str]:
    """Return the names of the built-in evaluators that the cases' columns call for."""
    by_column = {
        "criteria": "correctness",
        "expected_tool_calls": "tool_calls",
        "expected": "equals",
    }
    names = [
        name
        for column, name in by_column.items()
        if any(getattr(case, column) is not None for case in cases)
    ]
    if not names:
        raise InputError(
            f"There is nothing to score with. Pass -e or --judge, or give the cases one of the "
            f"columns {', '.join(by_column)}."
        )
    if "equals" in names and all(case.criteria for case in cases if case.expected is not None):
        names.remove("equals")
    return names


def _import_object(named: str) -> Any:
    """Return the object that FILE.py:NAME or MODULE:NAME stands for."""
    source, _, name = named.rpartition(":")
    if not (source and name.isidentifier()):
        raise InputError(f'"{named}" is not FILE.py:NAME, MODULE:NAME or a URL with its http://.')
    if name not in (found := _names_in(source)):
        public = [name for name in found if not name.startswith("_")]
        raise InputError(f'{source} has no "{name}". {choices(name, public)}')
    return found[name]


@cache
def _names_in(source: str) -> dict[str, Any]:
    if not source.endswith(".py"):
        sys.path.insert(0, "")
        if find_spec(source.partition(".")[0]) is None:
            raise InputError(f'There is no module "{source}". A file\'s name ends in .py.')
        return vars(import_module(source))
    if not (path := Path(source).resolve()).is_file():
        raise InputError(f"There is no file {source}.")
    sys.path.insert(0, str(path.parent))
    spec: Any = spec_from_file_location(f"_workbench_{path.stem}", path)
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)
