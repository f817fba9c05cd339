"""The `workbench` command. Exit 0: fine. 1: a gate failed. 2: it could not run.

Each subcommand is a module with `add_arguments` and `main`, whose docstring is its help. They
import the rest of the package inside functions, so that `--help` answers at once.
"""

from __future__ import annotations

import argparse
import io
import sys
import traceback
from collections.abc import Sequence

from workbench.cli import check_judge, demo, diff, report, run, serve, verify
from workbench.errors import WorkbenchError
from workbench.secrets import redact, remember_environment

COMMANDS = {
    "demo": demo,
    "run": run,
    "check-judge": check_judge,
    "diff": diff,
    "report": report,
    "serve": serve,
    "verify": verify,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("workbench", description="Evaluate LLM and voice agents.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    options = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows log has no Devanagari.
    remember_environment()
    try:
        return COMMANDS[options.command].main(options)
    except (WorkbenchError, OSError) as error:
        print(f"workbench: {redact(str(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        pass
    except (Exception, SystemExit):  # An exit in the user's code must not pass for a verdict.
        print(redact(traceback.format_exc()), file=sys.stderr)
    return 2
