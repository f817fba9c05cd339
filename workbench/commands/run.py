"""Evaluate an agent on a file of cases, or run a Calibrate config."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.commands.verify import add_url_arguments, url_agent
from workbench.errors import InputError, choices

FAILURES_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cases", help="a file of cases, or a Calibrate config")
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
        help="a name in wb.checks or wb.judges, or FILE.py:NAME (one, or a list); repeatable",
    )
    add("--judge", action="append", default=[], metavar="NAME=PROMPT", help="a pass/fail judge")
    add("-m", "--model", help="as for wb.model (default: WORKBENCH_MODEL)")
    add("--judge-model", help="the judges' model (default: --model)")
    add("--base-url", help="an OpenAI-compatible server; its key is read from WORKBENCH_API_KEY")

    add = parser.add_argument_group("the run").add_argument
    add("--name", help="what to call it")
    add("--resume", action="store_true", help="go on with the unfinished run of that name")
    add("--repeats", type=int, default=1)
    add("--concurrency", type=int, default=32)
    add("--timeout", type=float, help="seconds that the agent gets for one case")
    add("--max-calls", type=int)
    add("--max-cost", type=float, metavar="DOLLARS")
    add("--no-cache", action="store_true", help="ask judges afresh")
    add("--by", action="append", help="also show the summary for each value of this field")
    add("-o", "--out", action="append", default=[], help="write a .csv, .xlsx, .jsonl or .html")


def main(options: Namespace) -> int:
    for path in map(Path, options.out):
        if path.suffix.lower() not in (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".html"):
            raise InputError(f"--out is {path}. Expected a .csv, .xlsx, .jsonl or .html file.")
    run = wb.evaluate(
        *_inputs(options),
        name=options.name,
        repeats=options.repeats,
        concurrency=options.concurrency,
        resume=options.resume,
        max_calls=options.max_calls,
        max_cost=options.max_cost,
        cache=not options.no_cache,
        **_timeout(options),
    )
    _show(run)
    for path in map(Path, options.out):
        wb.save_page(run, path) if path.suffix.lower() == ".html" else run.export(path)
        print(f"Wrote {path}")
    if options.by:
        print(f"\n{_table(run.summary(by=options.by))}")
    return 0 if run.finished and not run.stored.has_errors() else 2


def _inputs(options: Namespace) -> tuple[Any, Any, list[Any]]:
    from workbench.importers.calibrate import is_calibrate_config

    model = _model(options.model, options.base_url)
    judge_model = _model(options.judge_model, options.base_url) if options.judge_model else model
    agent, evaluators = _agent(options, model), _evaluators(options, judge_model)
    if options.dataset or is_calibrate_config(options.cases):
        loaded = wb.load_calibrate(options.cases, options.dataset, model, judge_model)
        return loaded.cases, agent or loaded.agent, [*loaded.evaluators, *evaluators]
    cases = wb.load_cases(options.cases)
    return cases, agent, evaluators or _called_for(cases, judge_model)


def _model(name: str | None, base_url: str | None) -> Any:
    from workbench.models.choose import named_backend

    return named_backend(name, base_url) if base_url else name


def _timeout(options: Namespace) -> dict[str, float]:
    return {} if options.timeout is None else {"timeout": options.timeout}


def _agent(options: Namespace, model: Any) -> Any:
    agents: dict[str, Any] = {}
    for named in options.agent:
        if "://" in named:
            agent = url_agent(named, options, fields=options.field, **_timeout(options))
            agents[agent.name] = agent
        elif isinstance(found := _imported(named), dict):
            agents |= found
        else:
            short = named.rpartition(":")[2]
            agents[named if short in agents else short] = found
    if (system := options.system) is not None:
        if system.endswith((".txt", ".md")):
            system = Path(system).read_text(encoding="utf-8-sig")
        agent = wb.chat_agent(model, system)
        agents[agent.name] = agent
    return agents or None


def _evaluators(options: Namespace, model: Any) -> list[Any]:
    evaluators: list[Any] = []
    for named in options.evaluator:
        found = _imported(named) if ":" in named else _built_in(named, model)
        evaluators += found if isinstance(found, list | tuple) else [found]
    for judge in options.judge:
        name, equals, prompt = judge.partition("=")
        if not equals:
            raise InputError(f'--judge is "{judge}". Expected NAME=PROMPT.')
        evaluators.append(wb.Judge(name.strip(), prompt, model=model))
    return evaluators


def _built_in(name: str, model: Any) -> Any:
    known = [*wb.checks.__all__, *wb.judges.__all__]
    if name not in known:
        raise InputError(f'There is no built-in evaluator "{name}". {choices(name, known)}')
    if name in wb.judges.__all__:
        return getattr(wb.judges, name)(model=model)
    try:
        return getattr(wb.checks, name)(**({"model": model} if name in _MAY_JUDGE else {}))
    except TypeError:
        raise InputError(
            f'The check "{name}" needs settings. Make it in a file, and pass -e FILE.py:NAME.'
        ) from None


_MAY_JUDGE = ("tool_calls", "structured")


def _called_for(cases: Any, model: Any) -> list[Any]:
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
    if "correctness" in names and "equals" in names:
        names.remove("equals")  # With criteria, the reference is an example of a good reply.
    return [_built_in(name, model) for name in names]


def _imported(named: str) -> Any:
    source, colon, name = named.rpartition(":")
    if not colon:
        raise InputError(f'"{named}" is neither a URL nor FILE.py:NAME nor MODULE:NAME.')
    if name not in (found := _names_in(source)):
        public = [name for name in found if not name.startswith("_")]
        raise InputError(f'{source} has no "{name}". {choices(name, public)}')
    return found[name]


@cache
def _names_in(source: str) -> dict[str, Any]:
    path = Path(source).resolve()
    if source.endswith(".py") and not path.is_file():
        raise InputError(f"There is no file {source}.")
    if not source.endswith(".py"):
        sys.path.insert(0, "")
        return vars(import_module(source))
    from importlib.util import module_from_spec, spec_from_file_location

    sys.path.insert(0, str(path.parent))
    spec: Any = spec_from_file_location(f"_workbench_{path.stem}", path)
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _show(run: Any) -> None:
    print(run)
    if len(run.agents) > 1:
        print(f"\n{_table(run.leaderboard())}")
    failures = run.failures()
    if len(failures):
        print(f"\nFailures and errors ({min(len(failures), FAILURES_SHOWN)} of {len(failures):,}):")
    for row in failures.head(FAILURES_SHOWN).itertuples():
        who = f"{row.agent}, " if len(run.agents) > 1 else ""
        line = f"  {row.case_id} ({who}{row.evaluator}): {row.reason or 'failed'}"
        print("".join(char if char.isprintable() else " " for char in line[:300]))


def _table(frame: Any) -> str:
    return frame.to_string(index=False, float_format="{:.3g}".format, na_rep="")
