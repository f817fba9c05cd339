"""The gates on each evaluator's rate or mean."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.deciding import BY_LABELS, track_records
from workbench.analysis.gates.examples import example_line, marks_of, reason_lines
from workbench.analysis.gates.limits import OTHERS, Limits, by_name
from workbench.analysis.gates.report import EXAMPLES_SHOWN, Gate, share
from workbench.analysis.labels import labels_on, latest
from workbench.analysis.reader import AGENT_ERROR, ERROR, OK
from workbench.analysis.unscored import counted_scores
from workbench.errors import InputError, choices
from workbench.evaluators.parts import reaches
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.records import Label
from workbench.run import Run
from workbench.stats.intervals import Z
from workbench.text.wording import counted


def scorers_of(run: Run) -> list[str]:
    """The evaluators, less the questions that only people answer, and a pair's choice of place."""
    specs = run.stored.plan.evaluators
    return [each["name"] for each in specs if each["kind"] != "human" and "sides" not in each]


def evaluator_gates(
    run: Run, summary: pd.DataFrame, rates: pd.DataFrame | None, limits: Limits
) -> Iterator[Gate]:
    """One agent's. `rates` is what `pass_rates` gives, if a limit needs it."""
    scores = _Scores(run, summary, rates)
    kinds: list[tuple[Any, str, str, Callable[[str, float], Gate]]] = [
        (limits.min_rate, "rate", "passes at least {:.6g}%", scores.rate),
        (limits.min_lower_bound, "rate", "passes at least {:.6g}%, at its lower bound", scores.low),
        (dict.fromkeys(limits.never, 1), "rate", "never fails", scores.never),
        (limits.min_mean, "mean", "averages at least {:.6g}", scores.high_mean),
        (limits.max_mean, "mean", "averages at most {:.6g}", scores.low_mean),
    ]
    for given, figure, wording, test in kinds:
        for evaluator, limit in scores.limits(given, figure).items():
            name = f"{evaluator} {wording.format(limit * 100 if figure == 'rate' else limit)}"
            if evaluator not in run.evaluators:
                hint = choices(evaluator, run.evaluators)
                yield Gate(name, False, f'the run has no evaluator "{evaluator}". {hint}')
            elif not scores.has(evaluator, figure):
                yield Gate(name, False, "it scored nothing")
            else:
                gate = test(evaluator, limit)
                yield replace(gate, name=name, found=gate.found + scores.remarks(evaluator, figure))


class _Scores:
    """Each test gives a gate with no name. It holds however unscored rows would have fallen."""

    def __init__(self, run: Run, summary: pd.DataFrame, rates: pd.DataFrame | None) -> None:
        def by_evaluator(frame: pd.DataFrame) -> dict[str, Any]:
            own = frame[frame["agent"] == run.agents[0]]
            return {row.evaluator: row for row in own.itertuples()}

        self.run, self.rows = run, by_evaluator(summary)
        self.rates = {} if rates is None else by_evaluator(rates)
        self.specs = {spec["name"]: spec for spec in run.stored.plan.evaluators}

    def limits(self, given: Any, figure: str) -> dict[str, float]:
        """Each evaluator's limit. One number holds for all that have that figure."""
        run, scorers, wanted = self.run, scorers_of(self.run), by_name(given)

        def lacks(name: str) -> bool:
            if figure == "rate":
                return not run.tables.gives_verdicts[run.evaluators.index(name)]
            row = self.rows.get(name)
            return row is not None and row.n > row.agent_errors and math.isnan(row.mean)

        if (limit := wanted.pop(OTHERS, None)) is not None:
            answered = [name for name, rate in self.rates.items() if not rate.too_few]
            having = [*scorers, *answered] if figure == "rate" else scorers
            fitting = [name for name in having if not lacks(name)]
            wanted = dict.fromkeys(fitting or run.evaluators or [OTHERS], limit) | wanted
        for name in filter(run.evaluators.__contains__, wanted):
            if name not in scorers and not (figure == "rate" and self._labels[name]):
                raise InputError(
                    f'Only people answer "{name}", so a gate on it needs their passes and fails. '
                    + ("Label some outputs first." if figure == "rate" else "Use min_rate.")
                )
            if lacks(name):
                raise InputError(
                    f'"{name}" gives numbers and no verdicts, so it has no pass rate. Give it a '
                    "pass_at, or gate it with min_mean or max_mean."
                    if figure == "rate"
                    else f'"{name}" gives verdicts and no numbers, so it has no mean. Use min_rate.'
                )
        return wanted

    def has(self, name: str, figure: str) -> bool:
        if name in self.rows and not math.isnan(getattr(self.rows[name], figure)):
            return True
        return figure == "rate" and bool(self._labels[name])

    def remarks(self, name: str, figure: str) -> str:
        """What was left out, and what is known of an evaluator that has no labels here."""
        skipped = self.rows[name].not_applicable if self.specs[name]["kind"] != "human" else 0
        found = f"; {skipped:,} more n/a" * bool(skipped)
        if figure == "rate" and name in self._track_records:
            found += f". {self._track_records[name]}"
        return found

    def rate(self, name: str, least: float) -> Gate:
        if (rate := self.rates.get(name)) is None:
            return Gate("", False, "none of its labels is random and blind, so it has no rate")
        likely = f"likely {share(rate.low)} to {share(rate.high)}"
        found = f"{share(rate.worst, least)} ({self._source(rate)}; {likely})"
        finding = f"{name} passed {share(rate.worst, least)}"
        return self._with_failures(
            name, Gate("", reaches(rate.worst, least), found, finding=finding)
        )

    def low(self, name: str, least: float) -> Gate:
        if (rate := self.rates.get(name)) is None:
            return self.rate(name, least)
        found = f"{share(rate.worst)} ({self._source(rate)}), and the lower bound is "
        found += share(rate.low, least)
        if rate.low < least < 1 and rate.basis == BY_LABELS and rate.worst >= least:
            found += ". More labels would narrow it"
        elif rate.low < least < 1 and rate.worst == 1:
            needed = math.ceil(Z**2 * least / (1 - least))
            found += f". It takes {needed:,} cases, all passing"
        return self._with_failures(name, Gate("", reaches(rate.low, least), found))

    def _source(self, rate: Any) -> str:
        """Which rate it is, and what it was taken from."""
        row, weights = self.rows[rate.evaluator], self.run.tables.sample_weights
        labels = counted(rate.labels, "label")
        if self.specs[rate.evaluator]["kind"] == "human":
            return f"by {labels}" + ", so few that the lower bound counts" * rate.too_few
        found = f"{row.passed:,} of {row.n:,}"
        if weights.min() < weights.max():
            found = f"weighted, from a sample's {found}"
        if rate.basis == BY_LABELS:
            found = f"corrected by {labels}; the evaluator passed {found}"
            return found + f", and left {rate.unscored:,} unscored" * bool(rate.unscored)
        found += f", and {rate.unscored:,} unscored that count as failing" * bool(rate.unscored)
        if rate.labels:
            return f"{found}; not corrected, with only {labels}"
        return found + ", by the judge alone" * (self.specs[rate.evaluator]["kind"] == "llm")

    def _with_failures(self, name: str, gate: Gate) -> Gate:
        if gate.passed:
            return gate
        marks = marks_of(self.run, name)
        failed = pd.concat([marks[marks["passed"] == 0], marks[marks["status"] == ERROR]])
        by_people = self._failed_by_people(name)
        failed = failed[~failed["row"].isin(by_people)]
        lines = [
            example_line(self.run, row, f"({label.rater})", label.reason or "failed")
            for row, label in [*by_people.items()][:EXAMPLES_SHOWN]
        ]
        lines += reason_lines(self.run, failed.head(EXAMPLES_SHOWN - len(lines)))
        return replace(gate, examples=lines, more=len(failed) + len(by_people) - len(lines))

    def never(self, name: str, _limit: float) -> Gate:
        tables, marks = self.run.tables, marks_of(self.run, name).set_index("row")
        by_people = marks.index.isin(self._failed_by_people(name))
        labelled = marks.index.isin(self._labels[name])
        # A pass from people stands in for a missing score, and a blind one outranks a judge's fail.
        blind = [row for row, given in self._labels[name].items() if any(x.blind for x in given)]
        overruled = marks.index.isin(blind) & (marks["status"] == OK) & (marks["passed"] == 0)
        overruled &= ~by_people & (self.specs[name]["kind"] == "llm")
        failed = by_people | ((marks["passed"] == 0) & ~overruled)
        unscored = (marks["status"] == ERROR) & ~labelled
        judged = marks["passed"].notna() | labelled
        found = f"{failed.sum():,} of {judged.sum():,}"
        if failed.any() or unscored.any():
            found += " failed" + f", {by_people.sum():,} by people's labels" * bool(by_people.any())
            found += f", and {unscored.sum():,} more have no score" * bool(unscored.any())
            return self._with_failures(name, Gate("", False, found))
        # The exact one-sided 95% bound. A cluster's rows may all behave alike, so they count once.
        # Failures could hide best in the cluster that stands for most.
        cases = marks["case"][judged].unique()
        weights = np.bincount(tables.clusters[cases], tables.sample_weights[cases])
        risk = math.ceil(1000 * (1 - 0.05 ** (weights.max() / weights.sum()))) / 1000
        if (units := int(np.count_nonzero(weights))) != judged.sum():
            found += f" in {counted(units, 'case' if units == len(cases) else 'cluster')}"
        found += f"; at most {share(risk)} of such cases would fail, with 95% confidence"
        if overruled.any():
            found += f"; people passed the {overruled.sum():,} that the judge failed"
        return Gate("", True, found)

    def high_mean(self, name: str, least: float) -> Gate:
        mean, found = self._mean(name, least, is_cap=False)
        return Gate("", reaches(mean, least), found)

    def low_mean(self, name: str, most: float) -> Gate:
        mean, found = self._mean(name, most, is_cap=True)
        return Gate("", reaches(most, mean), found)

    def _mean(self, name: str, limit: float, is_cap: bool) -> tuple[float, str]:
        """The mean and its wording, with each missing value at the worst for this limit."""
        row, spec, tables = self.rows[name], self.specs[name], self.run.tables
        marks = tables.due[tables.due["evaluator"] == self.run.evaluators.index(name)]
        crashed, unscored = marks["status"] == AGENT_ERROR, marks["status"] == ERROR
        if not is_cap and spec.get("lower_is_better"):
            spec = spec | {"lower_is_better": False}
            marks = marks.assign(value=marks["value"].mask(crashed))
        missing = (crashed | unscored) & marks["value"].isna()
        marks = counted_scores(marks.assign(evaluator=0), [spec], [name] * is_cap)
        marks = marks.dropna(subset=(end := "value_high" if is_cap else "value_low"))
        weight = marks["weight"] * tables.sample_weights[marks["case"]]
        mean = float(np.average(marks[end], weights=weight))
        lost = [counted(crashed.sum(), "agent error")] * bool(crashed.any())
        lost += [f"{unscored.sum():,} unscored"] * bool(unscored.any())
        # With no scale, numbers are taken to run from 0 to 1, which a limit beyond those belies.
        is_open = not spec["scale"] and (limit > 1 if is_cap else limit < 0)
        if math.isinf(mean) or (is_open and missing.any()):
            found = f"not known: {' and '.join(lost)} could have had any value"
            return math.inf if is_cap else -math.inf, found
        found = f"{mean:.4g} over {counted(row.n + unscored.sum(), 'output')}"
        return mean, found + f", with {' and '.join(lost)} counted as the worst value" * bool(lost)

    @cached_property
    def _labels(self) -> dict[str, dict[int, list[Label]]]:
        """By evaluator and row, each rater's latest label, however its item was picked."""
        history, _, items = labels_on(self.run)
        found: dict[str, dict[int, list[Label]]] = defaultdict(dict)
        for label in latest(history):
            for item in items[label.item] if label.label != NOT_APPLICABLE else ():
                found[label.evaluator].setdefault(item.row, []).append(label)
        return found

    def _failed_by_people(self, name: str) -> dict[int, Label]:
        spec = self.specs[name]
        return {
            row: label
            for row, given in sorted(self._labels[name].items())
            for label in given
            if not (label.label >= spec["pass_at"] if spec["scale"] else label.label)
        }

    @cached_property
    def _track_records(self) -> dict[str, str]:
        return track_records(self.run, [name for name in self.specs if not self._labels[name]])
