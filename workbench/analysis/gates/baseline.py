"""The gates that hold a run against an earlier one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.analysis.compare import Comparison, compare
from workbench.analysis.compare_display import figures
from workbench.analysis.deciding import BY_EVALUATOR, BY_LABELS
from workbench.analysis.gates.examples import marks_of
from workbench.analysis.gates.limits import OTHERS, Limits, by_name
from workbench.analysis.gates.report import EXAMPLES_SHOWN, Gate
from workbench.analysis.gates.scores import scorers_of
from workbench.analysis.pairing import shared_evaluators
from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK
from workbench.analysis.unscored import counted_scores
from workbench.errors import InputError, choices
from workbench.run import Run
from workbench.stats.paired import FEWEST_CHANGES, paired
from workbench.store.runs import among
from workbench.text.wording import counted, one_line

COMPARABLE = "The baseline can be compared"
LARGE_FALL = 0.25
"""With no `max_drop`, a rate that falls by more than this fails even in a very small suite."""
SLIDE_LEVEL = 0.01
"""Stricter than a comparison's own, as a lucky first run would otherwise fail a job for good."""
LIKELY = 0.1
"""A fall that only labels show counts against `max_drop` at this p."""


class Baseline(NamedTuple):
    run: Run
    passed_over: int = 0
    """How many later runs of its name did not hold."""
    first: Run | None = None
    """The first of a job's runs, against which a slow slide shows."""
    by_name: bool = False


def baseline_gates(run: Run, baseline: Baseline, limits: Limits) -> list[Gate]:
    match = Match(baseline.run, run, limits)
    whole, gates = match.comparable, evaluators_against(match, baseline)
    more = []
    if baseline.passed_over:
        more.append(f"Passed over: {counted(baseline.passed_over, 'later run')} that did not hold.")
    if baseline.by_name and not (whole.passed and all(gate.passed for gate in gates.values())):
        more.append(f"If the change is meant, set accept to {run.id}.")
    return [replace(whole, found=" ".join([one_line(whole.found, 450), *more])), *gates.values()]


def evaluators_against(match: Match, baseline: Baseline) -> dict[str, Gate]:
    """Each evaluator's gate, which also fails on a slide that no one night shows."""
    gates, limits = dict(match.gates), match.limits
    if baseline.first and (slide := Match(baseline.first, match.run, limits).comparison):
        for row in slide.table.query(f"verdict == 'worse' and p < {SLIDE_LEVEL}").itertuples():
            if row.evaluator in gates and gates[row.evaluator].passed:
                since = f"since the first run of its name ({baseline.first.id}), "
                gates[row.evaluator] = _no_worse(slide, row, limits, since)
    return gates


class Match:
    """One agent's run against its baseline. `comparison` is None if there can't be one."""

    def __init__(self, baseline: Run, run: Run, limits: Limits) -> None:
        self.baseline, self.run, self.limits = baseline, run, limits
        self.comparison: Comparison | None = None
        self.why_not, self._sides = "", (baseline, run)
        try:
            self._specs = shared_evaluators(baseline, run, None)
            shared = [spec["name"] for spec in self._specs]
            for name in by_name(limits.max_drop).keys() - {OTHERS, *shared}:
                raise InputError(f'"{name}" is not being compared. {choices(name, shared)}')
            costs = _costs(run, self._specs, limits)
            self.comparison = compare(baseline, run, lower_is_better=costs)
        except InputError as error:
            self.why_not = str(error)

    @property
    def holds(self) -> bool:
        return self.comparable.passed and all(gate.passed for gate in self.gates.values())

    @property
    def is_another_test(self) -> bool:
        return bool(not self.comparison or self._dropped or self._lost.any())

    @cached_property
    def _dropped(self) -> list[str]:
        return [name for name in scorers_of(self.baseline) if name not in scorers_of(self.run)]

    @cached_property
    def _lost(self) -> np.ndarray:
        """For each of the baseline's cases, whether it has since been dropped or edited."""
        assert self.comparison
        left_out = self.comparison.left_out
        ids = left_out["case_id"][left_out["why"].isin(["only in the baseline", "edited"])]
        return pd.Index(self.baseline.tables.case_ids).isin(ids)

    @cached_property
    def comparable(self) -> Gate:
        if not (comparison := self.comparison):
            return Gate(COMPARABLE, False, self.why_not)
        baseline, cases = self.baseline, self.baseline.stored.plan.cases
        called = f"{baseline.name or 'run'} ({baseline.id})"
        crashed = baseline.tables.rows["status"] == AGENT_ERROR
        if self._dropped:
            fault = (
                f"{called} has {', '.join(self._dropped)}, which this run lacks. If you renamed "
                f"or dropped it, score the baseline again: {_rescoring(baseline)}."
            )
        elif not baseline.finished:
            fault = f"{called} is unfinished. Resume it."
        elif 2 * comparison.n < cases:
            fault = f"only {comparison.n:,} of the {cases:,} cases of {called} are paired."
        elif 2 * crashed.sum() > len(crashed):
            fault = f"the agent failed on most rows of {called}."
        else:
            found = f"{comparison.n:,} cases are paired with {called}."
            return Gate(COMPARABLE, True, " ".join([found, *comparison.notes]))
        return Gate(COMPARABLE, False, fault)

    @cached_property
    def gates(self) -> dict[str, Gate]:
        """By evaluator. Each must hold in the comparison, and in every other reading of it."""
        if not (comparison := self.comparison):
            return {}
        gates = {
            row.evaluator: _no_worse(comparison, row, self.limits)
            for row in comparison.table.itertuples()
        }
        costs = comparison.table["evaluator"][comparison.table["lower_is_better"]].tolist()
        for reading, old, new in self._readings():
            marks = counted_scores(pd.concat([old, new], ignore_index=True), self._specs, costs)
            marks["evaluator"] = np.array(comparison.evaluators, object)[marks["evaluator"]]
            table = paired(marks.iloc[: len(old)], marks.iloc[len(old) :], costs).table
            table = table.assign(lower_is_better=table["evaluator"].isin(costs), basis=BY_EVALUATOR)
            for row in table.query("n > 0").itertuples():
                gate = _no_worse(comparison, row, self.limits, reading)
                if gates[row.evaluator].passed and not gate.passed:
                    gates[row.evaluator] = gate
        return gates

    def _readings(self) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
        """Both sides' marks, changed so that a fault or a missing case can't cover for a fall."""
        faults = (run.tables.due["status"].isin([AGENT_ERROR, ERROR]) for run in self._sides)
        if not ((faulty := any(each.any() for each in faults)) or self._lost.any()):
            return
        old, new = map(self._marks, self._sides)
        lost = self._lost[old["case"]]
        new = new[(new["case_id"] >= 0) & ~self._lost[new["case_id"]]]
        if faulty:
            scored = old[old["status"] == OK], new[new["status"] == OK]
            yield "where both agents answered, ", *scored
        if (crashed := old["status"] == AGENT_ERROR).any():
            known = ~crashed | old["evaluator"].isin(self._rated)
            unknown = _unscored(old, crashed)[known]
            answered = new[new["status"] != AGENT_ERROR]
            yield "if the baseline would have passed where it failed to answer, ", unknown, answered
        if lost.any():
            gone = _unscored(old, lost & (old["status"] != NOT_APPLICABLE))[lost]
            cases = counted(self._lost.sum(), "case")
            yield f"with {cases} dropped or edited, ", old, pd.concat([new, gone])

    @property
    def _rated(self) -> np.ndarray:
        """The numbers of the compared evaluators that give verdicts."""
        assert self.comparison
        rated = self.comparison.table.query("pass_fail")["evaluator"]
        return np.flatnonzero(np.isin(self.comparison.evaluators, rated))

    def _marks(self, run: Run) -> pd.DataFrame:
        """A side's marks, with the cases and their clusters numbered as in the baseline."""
        tables, first = run.tables, self.baseline.tables
        evaluator = pd.Index([spec["name"] for spec in self._specs]).get_indexer(run.evaluators)
        marks = tables.due.assign(evaluator=evaluator[tables.due["evaluator"]])
        case = pd.Index(first.case_ids).get_indexer(tables.case_ids)[marks["case"]]
        weight = tables.sample_weights[marks["case"]]
        marks = marks.assign(
            case=case, case_id=case, cluster=first.clusters[case], sample_weight=weight
        )
        return marks[marks["evaluator"] >= 0]


def _unscored(marks: pd.DataFrame, which: pd.Series) -> pd.DataFrame:
    scores = {name: marks[name].mask(which) for name in ("passed", "value")}
    return marks.assign(status=marks["status"].mask(which, ERROR), **scores)


def _rescoring(baseline: Run) -> str:
    name = f', name="{baseline.name}"' * bool(baseline.name)
    return f'wb.load_run("{baseline.id}").rescore(evaluators{name})'


def _costs(run: Run, specs: list[dict[str, Any]], limits: Limits) -> list[str]:
    """The evaluators whose number is said to be a cost, or shown to be by `max_mean`."""
    floors, caps = by_name(limits.min_mean), by_name(limits.max_mean)
    unknown = [
        name
        for spec in specs
        if (name := spec["name"]) not in floors
        and not spec.get("lower_is_better")
        and not run.tables.gives_verdicts[run.evaluators.index(name)]
    ]
    costs = [*limits.lower_is_better, *(name for name in unknown if name in caps)]
    if limits.lower_is_better or OTHERS not in caps or OTHERS in floors:
        return costs
    if len(rest := [name for name in unknown if name not in caps]) > 1:
        raise InputError(
            f"One max_mean holds for {', '.join(rest)}, which does not show for which of them "
            "lower is better. Name those in lower_is_better, or give max_mean by name."
        )
    return costs + rest


def _turned_not_applicable(comparison: Comparison, evaluator: str) -> list[str]:
    """The ids of the paired cases that the baseline scored, and that are now n/a throughout."""

    def cases(run: Run, *statuses: int) -> set[str]:
        marks = marks_of(run, evaluator)
        return {*run.tables.case_ids[marks["case"][marks["status"].isin(statuses)].unique()]}

    if not (now := cases(comparison.candidate, NOT_APPLICABLE)):
        return []
    now -= cases(comparison.candidate, OK, AGENT_ERROR)
    now -= {*comparison.left_out.query("why == 'edited'")["case_id"]}
    return sorted(now & cases(comparison.baseline, OK))


def _most_drop(row: Any, limits: Limits) -> float | None:
    drops = by_name(limits.max_drop)
    most = drops.get(row.evaluator, drops.get(OTHERS))
    if most is not None and row.pass_fail and most > 1:
        raise InputError(
            f'max_drop is {most:g} for "{row.evaluator}", which has a rate. Expected a share from '
            "0 to 1, such as 0.05 for 5 points."
        )
    return most


def _fault(row: Any, most: float | None) -> str | None:
    """Why a row of a comparison does not pass, if it doesn't."""
    way, sign = ("up", 1) if row.lower_is_better else ("down", -1)
    fall = sign * row.worst
    if row.regressed:
        return "worse" if row.verdict == "worse" else "may be worse"
    if most is not None:
        # Which items were labelled moves a corrected rate by itself, by more than most limits.
        seen = row.p_alone < LIKELY or row.down - row.up + row.unscored > most * row.n
        is_luck = row.basis == BY_LABELS and not seen
        if fall > most + 1e-9 and not is_luck:
            return f"{way} too far" if sign * row.diff > most + 1e-9 else f"may be {way} too far"
    elif row.basis != BY_LABELS and fall > 1e-9:
        is_small = row.clusters < FEWEST_CHANGES or (row.pass_fail and fall > LARGE_FALL)
        return f"{way}, in too few cases to test (max_drop allows a fall)" if is_small else None
    return None


def _no_worse(comparison: Comparison, row: Any, limits: Limits, reading: str = "") -> Gate:
    name = row.evaluator + " (lower is better)" * row.lower_is_better
    name += " is not clearly worse than the baseline"
    way = "up" if row.lower_is_better else "down"
    if (most := _most_drop(row, limits)) is not None:
        amount = f"{100 * most:g} points" if row.pass_fail else f"{most:g}"
        name += f", nor {way} by more than {amount}"
    if lost := _turned_not_applicable(comparison, row.evaluator):
        found = f"now n/a on {counted(len(lost), 'case')} that the baseline scored"
        found += f", and {row.n:,} can still be compared"
        examples = [one_line(f"{case_id}: now n/a") for case_id in lost[:EXAMPLES_SHOWN]]
        return Gate(name, False, found, examples, len(lost) - len(examples))
    if not row.n:
        return Gate(name, False, "no case was scored on both sides")
    if row.only_baseline > row.n:
        found = f"only {row.n:,} of the {row.n + row.only_baseline:,} cases that the baseline"
        return Gate(name, False, f"{found} scored have a score now")
    before, after, change, cases = figures(row)
    fault = _fault(row, most)
    verdict = fault or row.verdict.replace("unclear", "no clear change")
    gate = Gate(name, not fault, f"{reading}{verdict}: from {before} to {after}, {change}; {cases}")
    if fault and (row.diff > 0) == row.lower_is_better and row.diff:
        gate.finding = (
            f"{row.evaluator} {'rose' if row.diff > 0 else 'fell'} from {before} to {after}"
        )
    if fault:
        flips, run = comparison.flips, comparison.candidate
        worse = flips[(flips["evaluator"] == row.evaluator) & (flips["change"] == "worse")]
        first = worse.head(EXAMPLES_SHOWN)
        rows, listed = among("row", first["candidate_row"])
        where = f"evaluator = {run.evaluators.index(row.evaluator)} AND {rows}"
        reasons = dict(run.stored.select("row, reason", "scores", where, listed))
        gate.examples = [
            one_line(f"{flip.case_id}: {reasons[flip.candidate_row] or 'got worse'}")
            for flip in first.itertuples()
        ]
        gate.more = len(worse) - len(first)
    return gate
