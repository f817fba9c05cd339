"""Evaluate a form-filling agent on a small local model, with no key."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", default="local", help="another model, as agent and judge")
    parser.add_argument("--page", default="workbench-demo.html", help="where to write the page")


def main(options: Namespace) -> int:
    from workbench.cli.demo_run import run_demo

    run_demo(model=options.model, page=options.page)
    return 0
