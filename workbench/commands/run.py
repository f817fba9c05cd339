"""Evaluate an agent on a file of cases, or run a Calibrate config."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.commands import gate_options, run_inputs
from workbench.errors import InputError
from workbench.stats.wording import one_line

FAILURES_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    run_inputs.add_arguments(parser)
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
    gate_options.add_arguments(parser)


def main(options: Namespace) -> int:
    for path in map(Path, options.out):
        if path.suffix.lower() not in (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".html"):
            raise InputError(f"--out is {path}. Expected a .csv, .xlsx, .jsonl or .html file.")
        if path.resolve() == Path(options.cases).resolve():
            raise InputError(f"--out is {path}, which holds the cases. Choose another name.")
    limits = gate_options.limits(options)
    run = wb.evaluate(
        *run_inputs.inputs(options),
        name=options.name,
        repeats=options.repeats,
        concurrency=options.concurrency,
        resume=options.resume,
        max_calls=options.max_calls,
        max_cost=options.max_cost,
        cache=not options.no_cache,
        **run_inputs.timeout(options),
    )
    _show(run)
    if limits is None:
        _show_failures(run)
    for path in map(Path, options.out):
        wb.save_page(run, path) if path.suffix.lower() == ".html" else run.export(path)
        print(f"Wrote {path}")
    if options.by:
        print(f"\n{_table(run.summary(by=options.by))}")
    if limits is None:
        return 0 if run.finished and not run.stored.has_errors() else 2
    report = run.gates(**limits)
    print(f"\n{report}")
    gate_options.write_files(options, [report])
    return 0 if report.passed else 1


def _show(run: Any) -> None:
    print(run)
    if len(run.agents) > 1:
        print(f"\n{_table(run.leaderboard())}")


def _show_failures(run: Any) -> None:
    failures = run.failures()
    if len(failures):
        print(f"\nFailures and errors ({min(len(failures), FAILURES_SHOWN)} of {len(failures):,}):")
    for row in failures.head(FAILURES_SHOWN).itertuples():
        who = f"{row.agent}, " if len(run.agents) > 1 else ""
        print(" ", one_line(f"{row.case_id} ({who}{row.evaluator}): {row.reason or 'failed'}"))


def _table(frame: Any) -> str:
    return frame.to_string(index=False, float_format="{:.3g}".format, na_rep="")
