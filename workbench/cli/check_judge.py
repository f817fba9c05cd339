"""Gate a judge's file on its agreement with a file of labelled outputs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

import workbench as wb
from workbench.cli import gate_options, run_inputs

_LIMITS = {
    "min_kappa": "the least Cohen's kappa",
    "min_agreement": "the least share of items on which it matches people",
    "min_tpr": "the least share that it passes of what people pass",
    "min_tnr": "the least share that it fails of what people fail",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("judge", help="a file that judge.save wrote")
    add("labels", help='a file that wb.save_labels(..., layout="outputs") wrote')
    add("-m", "--model", "--judge-model", help="as for wb.model (default: WORKBENCH_MODEL)")
    add("--base-url", help="an OpenAI-compatible server; its key is read from WORKBENCH_API_KEY")
    for name, meaning in _LIMITS.items():
        add(f"--{name.replace('_', '-')}", type=float, metavar="NUMBER", help=meaning)
    add("--concurrency", type=int, default=32, help="the most calls in flight (default: 32)")
    add("--max-cost", type=float, metavar="DOLLARS", help="stop once this is spent")
    add("--no-cache", action="store_true", help="ask the judge afresh")
    gate_options.add_file_arguments(parser)


def main(options: Namespace) -> int:
    for path in filter(None, [options.junit, options.markdown]):
        gate_options.refuse_overwriting(path, options.judge)
    with gate_options.clearing_result_files(options, options.labels):
        judge = run_inputs.judge_from(options.judge, options.model, options.base_url)
        given = {name: getattr(options, name) for name in (*_LIMITS, "concurrency", "max_cost")}
        try:
            report = wb.check_judge(
                judge, Path(options.labels), cache=not options.no_cache, **given
            )
        except wb.GateFailed as failure:
            report = failure.report
    print(report)
    gate_options.write_files(options, [report])
    return 0 if report.passed else 1
