"""Evaluate an agent on a file of cases, or run a Calibrate config."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import workbench as wb
from workbench.cli import gate_options, run_inputs
from workbench.errors import InputError, choices
from workbench.secrets import redact_error
from workbench.text.wording import one_line

if TYPE_CHECKING:
    import pandas as pd

    from workbench.run import Run

FAILURES_SHOWN = 10
_SAME_NAMES = (
    *("repeats", "concurrency", "max_calls", "max_cost"),
    *("cluster", "seed", "reuse", "failures_of"),
)


def add_arguments(parser: ArgumentParser) -> None:
    run_inputs.add_arguments(parser)
    add = parser.add_argument_group("the run").add_argument
    add("--name", help="what to call it")
    add("--resume", action="store_true", help="go on with the unfinished run of that name")
    add("--estimate", action="store_true", help="only give the calls, cost and time, from a pilot")
    add("--reuse", metavar="RUN", help="pay only for what has changed since this run")
    add("--failures-of", metavar="RUN", help="run only the cases that failed in this run")
    add("--repeats", type=int, default=1, help="answers to each case (default: 1)")
    add("--concurrency", type=int, default=32, help="the most calls in flight (default: 32)")
    add("--timeout", type=float, help="seconds that the agent gets for one case")
    add("--max-calls", type=int, help="stop after this many, the judges' included")
    add("--max-cost", type=float, metavar="DOLLARS", help="stop once this is spent")
    add("--until", choices=["clear"], help="stop once the comparison or the gates are settled")
    add("--seed", type=int, default=0, help="picks the order of the cases (default: 0)")
    add("--no-cache", action="store_true", help="ask judges afresh")
    add("--by", action="append", default=[], metavar="FIELD", help="also summarise by this field")
    add("--cluster", metavar="FIELD", help="cases that share this field are one unit of evidence")
    add("-o", "--out", action="append", default=[], help="write a .csv, .xlsx, .jsonl or .html")
    add("--save-baseline", metavar="FILE", help="write a .jsonl baseline, unless a gate fails")
    gate_options.add_arguments(parser)


def main(options: Namespace) -> int:
    if options.estimate:
        return _estimate(options)
    with gate_options.clearing_result_files(options, options.cases):
        limits = gate_options.limits(options)
        run = _evaluate(options, gate_options.stopping(options, limits))
        _show(run, options.by)
        if options.until and len(run.agents) == 2:
            print(f"\n{wb.compare(run)}")
        if limits is None:
            _show_failures(run)
        all_written = _export(run, options.out)
        if limits is None:
            if problem := _problem(run):
                print(f"workbench: {problem}", file=sys.stderr)
            else:
                _save_baseline(run, options.save_baseline)
            return 0 if all_written and not problem else 2
        report = gate_options.check(run, limits)
    print(f"\n{report}")
    gate_options.write_files(options, [report])
    if not report.passed:
        return 1
    _save_baseline(run, options.save_baseline)
    return 0 if all_written else 2


def _estimate(options: Namespace) -> int:
    """The gates and the files to write are left to the real run, which has the same options."""
    if options.resume:
        raise InputError(
            "--estimate is for a new run. For what one still lacks, pass --reuse NAME."
        )
    print(wb.estimate(*run_inputs.load(options), **_run_options(options)))
    if options.until:
        print("That is for every case. With --until, it may take much less.")
    return 0


def _save_baseline(run: Run, path: str | None) -> None:
    if path:
        print(f"Wrote {run.save_baseline(path)}")


def _export(run: Run, paths: list[str]) -> bool:
    """Write each file, and return whether all were written. A failure stops nothing else."""
    all_written = True
    for path in map(Path, paths):
        try:
            if path.suffix.lower() == ".html":
                wb.save_page(run, path)
            else:
                run.export(path)
        except Exception as error:
            all_written = False
            print(f"workbench: {path} was not written. {redact_error(str(error))}", file=sys.stderr)
        else:
            print(f"Wrote {path}")
    return all_written


def _evaluate(options: Namespace, stopping: dict[str, Any]) -> Run:
    """Evaluate, after checking the options that would otherwise fail once it is paid for."""
    for path in map(Path, options.out):
        if path.suffix.lower() not in (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".html"):
            raise InputError(f"--out is {path}. Expected a .csv, .xlsx, .jsonl or .html file.")
        gate_options.refuse_overwriting(path, options.cases)
    if file := options.save_baseline:
        if not file.endswith(".jsonl"):
            raise InputError(f"--save-baseline is {file}. Expected a .jsonl file.")
        gate_options.refuse_overwriting(file, options.cases)
    cases, agent, evaluators = run_inputs.load(options)
    if options.by:
        known = {field for case in cases for field in case.fields} | {"case_id", "repeat"}
        for name in options.by:
            if not known & {name, name.removeprefix("case_")}:
                raise InputError(f'--by is "{name}", which no case has. {choices(name, known)}')
    given = _run_options(options) | stopping
    return wb.evaluate(cases, agent, evaluators, name=options.name, resume=options.resume, **given)


def _run_options(options: Namespace) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in _SAME_NAMES}
    return given | {"cache": not options.no_cache} | run_inputs.timeout_option(options)


def _problem(run: Run) -> str | None:
    """Return why a run without gates should exit with 2, if it should."""
    from workbench.analysis.reader import OK

    if not (run.finished or run.stopped == "clear"):
        return "The run is unfinished."
    if run.stored.has_errors():
        return "Some scores are missing, because an evaluator or a model's provider failed."
    rows = run.reader.rows
    if rows["agent"][rows["status"] == OK].nunique() < len(run.agents):
        return "An agent answered none of the cases."
    return None


def _show(run: Run, by: list[str]) -> None:
    print(run)
    if len(run.agents) > 1:
        print(f"\n{_table(run.leaderboard())}")
    if by:
        print(f"\n{_table(run.summary(by=by))}")


def _show_failures(run: Run) -> None:
    failures = run.failures()
    # A crash fails every evaluator, and is one line.
    failures["evaluator"] = failures["evaluator"].astype(str)
    failures.loc[failures["status"].isin(["agent_error", "paused"]), "evaluator"] = "the agent"
    failures = failures.drop_duplicates(["agent", "case_id", "repeat", "evaluator"])
    if len(failures):
        print(f"\nFailures and errors ({min(len(failures), FAILURES_SHOWN)} of {len(failures):,}):")
    for row in failures.head(FAILURES_SHOWN).itertuples():
        who = f"{row.agent}, " if len(run.agents) > 1 else ""
        print(" ", one_line(f"{row.case_id} ({who}{row.evaluator}): {row.reason or 'failed'}"))


def _table(frame: pd.DataFrame) -> str:
    from workbench.analysis.findings import displayed

    return displayed(frame).to_string(index=False, float_format="{:.3g}".format, na_rep="")
