"""Show which cases differ between two files."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

import workbench as wb


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", help="a file of cases, or one in git, as in main:cases.jsonl")
    parser.add_argument("new", nargs="?", help="another (default: the first, as it is now)")
    parser.add_argument("--exit-code", action="store_true", help="exit with 1 if they differ")


def main(options: Namespace) -> int:
    found = wb.diff_cases(options.old, options.new or options.old.partition(":")[2] or _lacking())
    print(found.as_text())
    return int(options.exit_code and bool(found))


def _lacking() -> str:
    raise wb.InputError("Expected two files, or one in git: workbench diff main:cases.jsonl")
