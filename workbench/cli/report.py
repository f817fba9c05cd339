"""Run a notebook or a template, and write a page, the executed notebook and a JSON summary."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

import workbench as wb
from workbench.cli import gate_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("notebook", help='an .ipynb file, or a template: "regression" or "monitoring"')
    add(
        *("-p", "--parameter"),
        action="append",
        default=[],
        nargs=2,
        metavar=("NAME", "VALUE"),
        help="a value for the notebook's parameters cell; repeatable",
    )
    add("-o", "--out", default="reports", metavar="FOLDER", help="default: reports")
    add("--timeout", type=int, metavar="SECONDS", help="for one cell (default: no limit)")
    gate_options.add_file_arguments(parser)
    add("--copy", metavar="FILE", help="save the template as a notebook to edit, and run nothing")


def main(options: Namespace) -> int:
    if options.copy:
        return _copy(options.notebook, Path(options.copy))
    parameters = dict(options.parameter)
    with gate_options.clearing_result_files(options, options.notebook):
        report = wb.report(options.notebook, parameters, out=options.out, timeout=options.timeout)
    print(report)
    gate_options.write_files(options, report.gates, report.summary["error"])
    return report.summary["exit_code"]


def _copy(template: str, path: Path) -> int:
    from workbench.analysis.gates.report import write
    from workbench.reports.notebooks import find

    if path.exists():
        raise wb.InputError(f"{path} exists already. Choose another name.")
    print(f"Wrote {write(path, find(template).read_text(encoding='utf-8'))}")
    return 0
