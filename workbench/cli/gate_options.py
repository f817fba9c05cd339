"""Gates on the command line, and the files that their results go to."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.secrets import redact_error

if TYPE_CHECKING:
    from workbench.analysis.gates.report import GateReport
    from workbench.run import Run

_PER_EVALUATOR = {
    "min_rate": "the least pass rate, such as 0.9: for each evaluator, or for one",
    "min_lower_bound": "the same, for the lower end of the rate's 95%% interval",
    "min_mean": "the least mean, for evaluators that give numbers",
    "max_mean": "the highest mean",
    "max_drop": "the most that a rate or mean may worsen from the baseline's",
}
_OTHERS = (
    *("never", "max_errors", "baseline", "accept", "lower_is_better"),
    *("max_latency", "max_cost_per_case"),
)


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("gates (with any of these, a failed gate is exit 1)")
    add = group.add_argument
    for name, meaning in _PER_EVALUATOR.items():
        add(_flag(name), action="append", metavar="[NAME=]NUMBER", help=f"{meaning}; repeatable")
    add("--never", action="append", metavar="NAME", help="must have no failure; repeatable")
    add("--max-errors", type=int, metavar="N", help="outputs that may meet an error (default: 0)")
    add("--baseline", metavar="RUN", help="a run or its .jsonl file: nothing may be clearly worse")
    add("--accept", metavar="ID", help="a run of the baseline's name whose change was meant")
    add("--lower-is-better", action="append", metavar="NAME", help="gives a cost; repeatable")
    add("--max-latency", type=float, metavar="SECONDS", help="at the 95th percentile")
    add("--max-cost-per-case", type=float, metavar="DOLLARS", help="the agent's, on average")
    add_file_arguments(group)


def add_file_arguments(parser: Any) -> None:
    parser.add_argument("--junit", metavar="FILE", help="write the gates as JUnit XML")
    parser.add_argument("--markdown", metavar="FILE", help="write them for a pull request")


def limits(options: Namespace) -> dict[str, Any] | None:
    """Return checked arguments for `Run.gates`, or None if no gate was asked for."""
    from workbench.analysis.gates.limits import Limits

    given = {name: _per_evaluator(name, getattr(options, name)) for name in _PER_EVALUATOR}
    given |= {name: getattr(options, name) for name in _OTHERS}
    Limits.of(**given)
    asked = [*given.values(), options.junit, options.markdown]
    return given if any(each is not None for each in asked) else None


def named_evaluators(options: Namespace) -> Iterator[tuple[str, str]]:
    """Yield each gate's flag with an evaluator that it names."""
    for name in _PER_EVALUATOR:
        yield from ((_flag(name), e) for e in _per_evaluator(name, getattr(options, name)) or ())
    yield from (("--never", evaluator) for evaluator in options.never or ())


def stopping(options: Namespace, given: dict[str, Any] | None) -> dict[str, Any]:
    """Return the arguments of `evaluate` for `--until`, given the gates that were asked for."""
    from workbench.analysis.gates.limits import STOPPING_LIMITS

    if not options.until:
        return {}
    asked = {name: value for name, value in (given or {}).items() if value is not None}
    for name in asked.keys() - {*STOPPING_LIMITS, "max_errors"}:
        raise InputError(f"--until can't settle {_flag(name)} early. Leave out one of the two.")
    return {"until": options.until} | {name: asked.get(name) for name in STOPPING_LIMITS}


def check(run: Run, given: dict[str, Any]) -> GateReport:
    """Return the run's gates, and record the limits for a later report."""
    from workbench.analysis.gates.checking import recorded_report
    from workbench.analysis.gates.limits import Limits

    return recorded_report(run.reader, Limits.of(**given))


def _per_evaluator(name: str, texts: list[str] | None) -> dict[str, float] | None:
    from workbench.analysis.gates.limits import OTHERS

    if texts is None:
        return None
    found = {}
    for text in texts:
        evaluator, _, number = text.rpartition("=")
        try:
            value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        except ValueError:
            raise InputError(f'{_flag(name)} is "{text}". Expected 0.9, or NAME=0.9.') from None
        found[evaluator.strip() or OTHERS] = value
    return found


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@contextmanager
def clearing_result_files(options: Namespace, source: str) -> Iterator[None]:
    """Empty the gates' files first. If the block can't finish, they say why."""
    from workbench.analysis.gates.report import write

    for path in filter(None, [options.junit, options.markdown]):
        refuse_overwriting(path, source)
        write(path, "")
    try:
        yield
    except BaseException as error:
        write_files(options, [], redact_error(f"{type(error).__name__}: {error}"))
        raise


def refuse_overwriting(path: str | Path, source: str) -> None:
    if Path(path).expanduser().resolve() == Path(source).expanduser().resolve():
        raise InputError(f"Writing {path} would overwrite this command's input. Use another name.")


def write_files(options: Namespace, reports: list[GateReport], error: str | None = None) -> None:
    from workbench.analysis.gates.report import junit, markdown, write

    for path, written in (options.junit, junit), (options.markdown, markdown):
        if path:
            print(f"Wrote {write(path, written(reports, error))}")
