"""The gates on each evaluator's rate or mean."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from workbench.errors import InputError, choices
from workbench.evaluators.parts import reaches
from workbench.runs.gates.examples import marks_of, reason_lines
from workbench.runs.gates.limits import OTHERS, Limits, by_name
from workbench.runs.gates.report import EXAMPLES_SHOWN, Gate, share
from workbench.runs.run import Run
from workbench.runs.summary import counted_scores
from workbench.runs.tables import AGENT_ERROR
from workbench.stats.intervals import Z, means
from workbench.stats.wording import counted


def scorers_of(run: Run) -> list[str]:
    """The evaluators, less the questions that only people answer, and a pair's choice of place."""
    specs = run.stored.plan.evaluators
    return [each["name"] for each in specs if each["kind"] != "human" and "sides" not in each]


def evaluator_gates(run: Run, rows: dict[str, Any], limits: Limits) -> Iterator[Gate]:
    kinds: list[tuple[Any, str, str, Callable[[Run, Any, float], tuple[bool, str]]]] = [
        (limits.min_rate, "rate", "{} passes at least {:.6g}%", _rate),
        (limits.min_lower_bound, "rate", "{} passes at least {:.6g}%, at its lower bound", _bound),
        (dict.fromkeys(limits.never, 1), "rate", "{} never fails", _never),
        (limits.min_mean, "mean", "{} averages at least {:.6g}", _high_mean),
        (limits.max_mean, "mean", "{} averages at most {:.6g}", _low_mean),
    ]
    for given, figure, wording, test in kinds:
        for evaluator, limit in _per_evaluator(run, rows, given, figure).items():
            name = wording.format(evaluator, limit * 100 if figure == "rate" else limit)
            if evaluator not in run.evaluators:
                hint = choices(evaluator, run.evaluators)
                yield Gate(name, False, f'the run has no evaluator "{evaluator}". {hint}')
            elif evaluator not in rows or math.isnan(getattr(rows[evaluator], figure)):
                yield Gate(name, False, "it scored nothing")
            else:
                gate = Gate(name, *test(run, rows[evaluator], limit))
                if skipped := rows[evaluator].not_applicable:
                    gate.found += f"; {skipped:,} more n/a"
                if not gate.passed and figure == "rate":
                    failed = marks_of(run, evaluator).query("passed == 0")
                    gate.examples = reason_lines(run, failed.head(EXAMPLES_SHOWN))
                    gate.more = len(failed) - len(gate.examples)
                yield gate


def _per_evaluator(run: Run, rows: dict[str, Any], given: Any, figure: str) -> dict[str, float]:
    """Each evaluator's limit. One number holds for all that have that figure."""
    if given is None:
        return {}

    def lacks(name: str) -> bool:
        if figure == "rate":
            return not run.tables.gives_verdicts[run.evaluators.index(name)]
        return (
            name in rows and rows[name].n > rows[name].agent_errors and math.isnan(rows[name].mean)
        )

    scorers = scorers_of(run)
    wanted = by_name(given)
    if (limit := wanted.pop(OTHERS, None)) is not None:
        fitting = [name for name in scorers if not lacks(name)]
        wanted = dict.fromkeys(fitting or run.evaluators or [OTHERS], limit) | wanted
    for name in filter(run.evaluators.__contains__, wanted):
        if name not in scorers:
            raise InputError(f'Only people answer "{name}", so no gate can be put on it.')
        if lacks(name):
            raise InputError(
                f'"{name}" gives numbers and no verdicts, so it has no pass rate. Give it a '
                "pass_at, or gate it with min_mean or max_mean."
                if figure == "rate"
                else f'"{name}" gives verdicts and no numbers, so it has no mean. Use min_rate.'
            )
    return wanted


def _counts(run: Run, row: Any) -> str:
    counts, weights = f"{row.passed:,} of {row.n:,}", run.tables.sample_weights
    return f"weighted, from a sample's {counts}" if weights.min() < weights.max() else counts


def _rate(run: Run, row: Any, least: float) -> tuple[bool, str]:
    found = f"{share(row.rate, least)} ({_counts(run, row)}; "
    return reaches(row.rate, least), f"{found}likely {share(row.low)} to {share(row.high)})"


def _bound(run: Run, row: Any, least: float) -> tuple[bool, str]:
    found = f"{share(row.rate)} ({_counts(run, row)}), and the lower bound is "
    found += share(row.low, least)
    if row.low < least < 1 and row.passed == row.n:
        found += f". It takes {math.ceil(Z**2 * least / (1 - least)):,} cases, all passing"
    return reaches(row.low, least), found


def _never(run: Run, row: Any, _limit: float) -> tuple[bool, str]:
    found = f"{row.n - row.passed:,} of {row.n:,}"
    if row.passed < row.n:
        return False, f"{found} failed"
    # The exact one-sided 95% bound. A case's repeats may all behave alike, so they count once.
    # In a sample, failures could hide best where each case stands for most.
    weights = run.tables.sample_weights[
        marks_of(run, row.evaluator).dropna(subset="passed")["case"].unique()
    ]
    cases = len(weights)
    risk = math.ceil(1000 * (1 - 0.05 ** (weights.max() / weights.sum()))) / 1000
    found += f" in {counted(cases, 'case')}" * (cases != row.n)
    return True, f"{found}; at most {share(risk)} of such cases would fail, with 95% confidence"


def _high_mean(run: Run, row: Any, least: float) -> tuple[bool, str]:
    mean, found = _mean(run, row, lower_is_better=False)
    return reaches(mean, least), found


def _low_mean(run: Run, row: Any, most: float) -> tuple[bool, str]:
    mean, found = _mean(run, row, lower_is_better=True)
    return reaches(most, mean), found


def _mean(run: Run, row: Any, lower_is_better: bool) -> tuple[float, str]:
    """The mean and its wording, with each crash as the worst value in the gate's direction."""
    mean, specs = row.mean, run.stored.plan.evaluators
    own = bool(specs[run.evaluators.index(row.evaluator)].get("lower_is_better"))
    if row.agent_errors and own != lower_is_better:
        marks = marks_of(run, row.evaluator)
        marks = marks.assign(value=marks["value"].mask(marks["status"] == AGENT_ERROR))
        turned = [spec | {"lower_is_better": lower_is_better} for spec in specs]
        marks = counted_scores(marks, turned).dropna(subset="value")
        case, value = marks["case"].to_numpy(), marks["value"].to_numpy()
        weight = marks["weight"].to_numpy() * run.tables.sample_weights[case]
        mean = means(np.zeros(len(case), int), case, value, weight, 1)[0][0]
    found = f"{mean:.4g} over {counted(row.n, 'output')}"
    if row.agent_errors:
        found += f", with {counted(row.agent_errors, 'agent error')} counted as the worst value"
    return mean, found
