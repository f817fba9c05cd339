"""The gates that hold a run against an earlier one, and which earlier run that is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.analysis.baseline_file import PURPOSE, load_baseline
from workbench.analysis.compare import Comparison
from workbench.analysis.compare_display import figures
from workbench.analysis.correcting import BY_EVALUATOR, BY_LABELS
from workbench.analysis.gates.limits import OTHERS, Limits, by_name
from workbench.analysis.gates.report import EXAMPLES_SHOWN, Gate, too_early
from workbench.analysis.gates.scores import gated_evaluators, readable
from workbench.analysis.pairing import shared_evaluators
from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK, RunReader
from workbench.analysis.selection import FAILURES_ONLY
from workbench.analysis.summary import with_score_bounds
from workbench.errors import InputError, choices
from workbench.records import EvaluatorSpec, digest
from workbench.stats.paired import FEWEST_CHANGES, paired
from workbench.store.runs import (
    StoredRun,
    names_of,
    runs_with_name,
    save_check,
    saved_checks,
    stored_runs,
)
from workbench.tables.git_files import as_file
from workbench.text.wording import counted, one_line

COMPARABLE = "The baseline can be compared"
LARGE_FALL = 0.25
"""With no `max_drop`, a fall of more than this share of the scale fails, however few the cases."""
DECLINE_LEVEL = 0.01
"""Stricter than a comparison's own, as a lucky first run would otherwise fail a job for good."""
LABEL_FALL_LEVEL = 0.1
"""A fall that only labels show counts against `max_drop` at this p."""


class Baseline(NamedTuple):
    run: RunReader
    passed_over: int = 0
    """How many later runs of its name did not hold."""
    first: RunReader | None = None
    """The first of a job's runs, against which a slow decline shows."""
    by_name: bool = False


def incomparable(why: str) -> Gate:
    return Gate(COMPARABLE, False, why, finding="The run could not be compared with a baseline")


def movement(row: Any) -> str:
    """A row of a comparison as "captured fell from 100% to 90%". A cost says which way is good."""
    before, after, *_ = figures(row)
    if before == after:
        return f"{row.evaluator} stayed at {after}"
    rose = row.diff > 0
    said = f"{row.evaluator} {'rose' if rose else 'fell'} from {before} to {after}"
    return (
        f"{said} ({'higher is worse' if rose else 'lower is better'})"
        if row.lower_is_better
        else said
    )


def baseline_gates(run: RunReader, baseline: Baseline, limits: Limits) -> list[Gate]:
    match = Match(baseline.run, run, limits)
    whole, gates = match.comparable, evaluators_against(match, baseline)
    more = []
    if baseline.passed_over:
        more.append(f"Passed over: {counted(baseline.passed_over, 'later run')} that did not hold.")
    if baseline.by_name and not (whole.passed and all(gate.passed for gate in gates.values())):
        more.append(f"If the change is meant, set accept to {run.id}.")
    return [replace(whole, found=" ".join([one_line(whole.found, 450), *more])), *gates.values()]


def evaluators_against(match: Match, baseline: Baseline) -> dict[str, Gate]:
    """Each evaluator's gate, which also fails on a slow decline that no single run shows."""
    gates, limits = dict(match.gates), match.limits
    decline = Match(baseline.first, match.run, limits).comparison if baseline.first else None
    if baseline.first and decline:
        for row in decline.table.query(f"verdict == 'worse' and p < {DECLINE_LEVEL}").itertuples():
            if row.evaluator in gates and gates[row.evaluator].passed:
                since = f"since the first run of its name ({baseline.first.id}), "
                gates[row.evaluator] = _no_worse(decline, row, limits, since=since)
    return gates


class Match:
    """One agent's run against its baseline. `comparison` is None if there can't be one."""

    def __init__(self, baseline: RunReader, run: RunReader, limits: Limits) -> None:
        self.baseline, self.run, self.limits = baseline, run, limits
        self.comparison: Comparison | None = None
        self.why_not, self._sides = "", (baseline, run)
        try:
            self._specs = shared_evaluators(baseline, run, None)
            shared = [spec["name"] for spec in self._specs]
            for name in by_name(limits.max_drop).keys() - {OTHERS, *shared}:
                raise InputError(f'"{name}" is not being compared. {choices(name, shared)}')
            costs = _costs(run, self._specs, limits)
            self.comparison = Comparison(baseline, run, lower_is_better=costs)
        except InputError as error:
            self.why_not = str(error)

    @property
    def holds(self) -> bool:
        return self.comparable.passed and all(gate.passed for gate in self.gates.values())

    @property
    def is_another_test(self) -> bool:
        """Whether the evaluators or the cases have changed since the baseline."""
        return bool(not self.comparison or self._dropped or self._lost.any())

    @cached_property
    def _dropped(self) -> list[str]:
        return [
            name
            for name in gated_evaluators(self.baseline)
            if name not in gated_evaluators(self.run)
        ]

    @cached_property
    def _lost(self) -> np.ndarray:
        """For each of the baseline's cases, whether it has since been dropped or edited."""
        assert self.comparison
        left_out = self.comparison.left_out
        ids = left_out["case_id"][left_out["why"].isin(["only in the baseline", "edited"])]
        return pd.Index(self.baseline.case_ids).isin(ids)

    @cached_property
    def comparable(self) -> Gate:
        if not (comparison := self.comparison):
            return incomparable(self.why_not)
        baseline, cases = self.baseline, self.baseline.plan.cases
        called = f"{baseline.name or 'run'} ({baseline.id})"
        if baseline.plan.purpose == PURPOSE:
            called = str(baseline.name)
        crashed = baseline.rows["status"] == AGENT_ERROR
        if self._dropped:
            fault = (
                f"{called} has {', '.join(self._dropped)}, which this run lacks. If you renamed "
                f"or dropped it, score the baseline again: {_rescoring(baseline)}."
            )
        elif not (baseline.stored.finished or baseline.id == self.run.id):
            fault = f"{called} is unfinished. Resume it."
        elif baseline.plan.failures_of or self.run.plan.failures_of:
            fault = f"one of the runs has {FAILURES_ONLY}."
        elif any(picked.all_failed for picked in comparison.picked.values()):
            fault = "every paired case failed on one side, as if picked for that. Run every case."
        elif 2 * comparison.shared < cases:
            fault = f"only {comparison.shared:,} of the {cases:,} cases of {called} are paired."
        elif 2 * crashed.sum() > len(crashed):
            fault = f"the agent failed on most rows of {called}."
        else:
            found = f"{comparison.n:,} cases are paired with {called}."
            return Gate(COMPARABLE, True, " ".join([found, *comparison.notes]))
        return incomparable(fault)

    @cached_property
    def gates(self) -> dict[str, Gate]:
        """By evaluator. Each must hold in the comparison, and in each of `_scenarios`."""
        if not (comparison := self.comparison):
            return {}
        gates = {
            row.evaluator: _no_worse(comparison, row, self.limits)
            for row in comparison.table.itertuples()
        }
        costs = comparison.table["evaluator"][comparison.table["lower_is_better"]].tolist()
        for scenario, old, new in self._scenarios():
            scores = with_score_bounds(pd.concat([old, new], ignore_index=True), self._specs, costs)
            scores["evaluator"] = np.array(comparison.evaluators, object)[scores["evaluator"]]
            halves = scores.iloc[: len(old)], scores.iloc[len(old) :]
            table = paired(
                *halves, costs, None, comparison.looks, comparison.details, comparison.shares
            ).table
            table = table.assign(lower_is_better=table["evaluator"].isin(costs), basis=BY_EVALUATOR)
            for row in table.query("n > 0").itertuples():
                gate = _no_worse(comparison, row, self.limits, scenario=scenario)
                if gates[row.evaluator].passed and not gate.passed:
                    gates[row.evaluator] = gate
        unasked = comparison.details - by_name(self.limits.max_drop).keys()
        return {name: gate for name, gate in gates.items() if name not in unasked}

    def _scenarios(self) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
        """Both sides' scores, changed so that a fault or a missing case can't cover for a fall."""
        faults = (run.planned_scores["status"].isin([AGENT_ERROR, ERROR]) for run in self._sides)
        faulty = any(each.any() for each in faults)
        if not (faulty or self._lost.any()):
            return
        old, new = map(self._scores, self._sides)
        assert self.comparison
        unreached = self.comparison.left_out.query("why == 'not reached'")["case_id"]
        reached = ~pd.Index(self.baseline.case_ids).isin(unreached)
        old, new = old[reached[old["case"]]], new[reached[new["case"]]]
        lost = self._lost[old["case"]]
        new = new[(new["case_id"] >= 0) & ~self._lost[new["case_id"]]]
        dropped = ""
        if lost.any():
            gone = _unscored(old, lost & (old["status"] != NOT_APPLICABLE))[lost]
            new = pd.concat([new, gone])
            dropped = f"with {counted(self._lost.sum(), 'case')} dropped or edited, "
            yield dropped, old, new
        if self.baseline is self.run:  # It is asked only whether too many rows are unscored.
            return
        # The candidate is always whole: to leave out its faults would reward them.
        if faulty:
            yield f"{dropped}where the baseline answered, ", old[old["status"] == OK], new
        if (crashed := old["status"] == AGENT_ERROR).any():
            unknown = _unscored(old, crashed)[~crashed | old["evaluator"].isin(self._rated)]
            rows = counted((self.baseline.rows["status"] == AGENT_ERROR).sum(), "row")
            passing = f"had the baseline passed the {rows} that it failed to answer, "
            yield dropped + passing, unknown, new

    @property
    def _rated(self) -> np.ndarray:
        """The numbers of the compared evaluators that give verdicts."""
        assert self.comparison
        rated = self.comparison.table.query("pass_fail")["evaluator"]
        return np.flatnonzero(np.isin(self.comparison.evaluators, rated))

    def _scores(self, run: RunReader) -> pd.DataFrame:
        """A side's scores, with the cases and their clusters numbered as in the baseline."""
        first = self.baseline
        evaluator = pd.Index([spec["name"] for spec in self._specs]).get_indexer(run.evaluators)
        scores = run.planned_scores.assign(evaluator=evaluator[run.planned_scores["evaluator"]])
        case = pd.Index(first.case_ids).get_indexer(run.case_ids)[scores["case"]]
        weight = run.sample_weights[scores["case"]]
        scores = scores.assign(
            case=case, case_id=case, cluster=first.clusters[case], sample_weight=weight
        )
        return scores[scores["evaluator"] >= 0]


def _unscored(scores: pd.DataFrame, which: pd.Series) -> pd.DataFrame:
    blanked = {name: scores[name].mask(which) for name in ("passed", "value")}
    return scores.assign(status=scores["status"].mask(which, ERROR), **blanked)


def _rescoring(baseline: RunReader) -> str:
    if baseline.plan.purpose == PURPOSE:
        return "wb.load_run(path).rescore(evaluators).save_baseline(path)"
    name = f', name="{baseline.name}"' if baseline.name else ""
    return f'wb.load_run("{baseline.id}").rescore(evaluators{name})'


def _costs(run: RunReader, specs: list[EvaluatorSpec], limits: Limits) -> list[str]:
    """The evaluators whose number is said to be a cost, or shown to be by `max_mean`."""
    floors, caps = by_name(limits.min_mean), by_name(limits.max_mean)
    unknown = [
        name
        for spec in specs
        if (name := spec["name"]) not in floors
        and not spec.get("lower_is_better")
        and (name in caps or not spec.get("is_share"))
        and not run.gives_verdicts[run.evaluators.index(name)]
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

    def cases(run: RunReader, *statuses: int) -> set[str]:
        scores = run.scores_of(evaluator)
        return {*run.case_ids[scores["case"][scores["status"].isin(statuses)].unique()]}

    if not (now := cases(comparison.sides["candidate"], NOT_APPLICABLE)):
        return []
    now -= cases(comparison.sides["candidate"], OK, AGENT_ERROR)
    now -= {*comparison.left_out.query("why == 'edited'")["case_id"]}
    return sorted(now & cases(comparison.sides["baseline"], OK))


def _max_drop(row: Any, limits: Limits) -> float | None:
    drops = by_name(limits.max_drop)
    most = drops.get(row.evaluator, drops.get(OTHERS))
    if most is not None and row.pass_fail and most > 1:
        raise InputError(
            f'max_drop is {most:g} for "{row.evaluator}", which has a rate. Expected a share from '
            "0 to 1, such as 0.05 for 5 points."
        )
    return most


def _fault(row: Any, most: float | None, span: float | None) -> str | None:
    """Why a row of a comparison does not pass, if it doesn't."""
    way, sign = ("up", 1) if row.lower_is_better else ("down", -1)
    fall = sign * row.worst
    if row.regressed:
        return "worse" if row.verdict == "worse" else "may be worse"
    if most is not None:
        # Which items were labelled moves a corrected rate by itself, by more than most limits.
        seen = row.p_alone < LABEL_FALL_LEVEL or row.down - row.up + row.unscored > most * row.n
        is_luck = row.basis == BY_LABELS and not seen
        if fall > most + 1e-9 and not is_luck:
            return f"{way} too far" if sign * row.diff > most + 1e-9 else f"may be {way} too far"
    elif row.basis != BY_LABELS and fall > 1e-9:
        if row.clusters < FEWEST_CHANGES:
            return f"{way}, in too few cases to test (max_drop allows a fall)"
        if span and fall > LARGE_FALL * span:
            return f"{way} by over a quarter of its scale (max_drop allows more)"
    return None


def _no_worse(
    comparison: Comparison, row: Any, limits: Limits, *, since: str = "", scenario: str = ""
) -> Gate:
    """A `scenario`'s row decides the gate, but the rates that are shown are the runs' own."""
    name = f"{row.evaluator} (lower is better)" if row.lower_is_better else row.evaluator
    name += " is not clearly worse than the baseline"
    way = "up" if row.lower_is_better else "down"
    if (most := _max_drop(row, limits)) is not None:
        name += f", nor {way} by more than {_amount(most, row)}"
    unknown = f"{row.evaluator} could not be compared with the baseline"
    if lost := _turned_not_applicable(comparison, row.evaluator):
        found = f"now n/a on {counted(len(lost), 'case')} that the baseline scored"
        found += f", and {row.n:,} can still be compared"
        examples = [one_line(f"{case_id}: now n/a") for case_id in lost[:EXAMPLES_SHOWN]]
        finding = f"{row.evaluator} no longer applies to {counted(len(lost), 'case')}"
        return Gate(name, False, found, examples, len(lost) - len(examples), finding=finding)
    if not row.n:
        return Gate(name, False, "no case was scored on both sides", finding=unknown)
    if row.only_baseline > row.n:
        found = f"only {row.n:,} of the {row.n + row.only_baseline:,} cases that the baseline"
        return Gate(name, False, f"{found} scored have a score now", finding=unknown)
    seen = next(each for each in comparison.table.itertuples() if each.evaluator == row.evaluator)
    before, after, change, cases = figures(seen)
    fault = _fault(row, most, comparison.spans[row.evaluator])
    is_change = bool(fault and before != after and (seen.diff > 0) == row.lower_is_better)
    finding = movement(seen) if is_change or scenario else f"{row.evaluator} may have got worse"
    if since:
        finding += f", {since.removesuffix(', ')}"
    if seen.unscored:
        finding += f", with {counted(seen.unscored, 'score')} missing"
    if scenario:
        fall = f" by {_amount(abs(row.worst), row, 3)}" if np.isfinite(row.worst) else ""
        finding += f"; {scenario}it may be {way}{fall}"
    is_early = any(run.is_early[run.agent_numbers[0]] for run in comparison.sides.values())
    if is_early and not (fault or comparison.rules_out_fall(row, most)):
        fault = "not settled before the run stopped"
        finding = too_early(f"{row.evaluator} got worse")
    verdict = fault or row.verdict.replace("unclear", "no clear change")
    moved = f"from {before} to {after}, {change}; {cases}"
    found = f"{moved}. But {scenario}{verdict}" if scenario else f"{since}{verdict}: {moved}"
    gate = Gate(name, not fault, found)
    if fault:
        gate.finding, gate.is_change = finding, is_change
        flips, run = comparison.flips, comparison.sides["candidate"]
        worse = flips[(flips["evaluator"] == row.evaluator) & (flips["change"] == "worse")]
        first = worse.head(EXAMPLES_SHOWN)
        reasons = run.reasons(first["candidate_row"])
        number = run.evaluators.index(row.evaluator)
        said = (readable(run, number, reasons[at, number]) for at in first["candidate_row"])
        gate.examples = [
            one_line(f"{flip.case_id}: {reason or _got_worse(flip, row)}")
            for flip, reason in zip(first.itertuples(), said, strict=True)
        ]
        gate.more = len(worse) - len(first)
    return gate


def _amount(step: float, row: Any, digits: int = 6) -> str:
    return f"{100 * step:.{digits}g} points" if row.pass_fail else f"{step:.{digits}g}"


def _got_worse(flip: Any, row: Any) -> str:
    return "got worse" if row.pass_fail else f"from {flip.baseline:.3g} to {flip.candidate:.3g}"


def find_baseline(run: RunReader, limits: Limits) -> Baseline:
    """The side to compare one agent's run with."""
    wanted = limits.baseline
    if (path := as_file(wanted)) and (path.is_file() or not runs_named(run, str(wanted))):
        baseline = RunReader(load_baseline(path, run.workspace))
    elif isinstance(wanted, str):
        if earlier := runs_named(run, wanted):
            return baseline_among(run, earlier, limits)
        others = [each for each in stored_runs(run.workspace) if each.id != run.id]
        if not (named := [each for each in others if each.id == wanted]):
            named = [each for each in others if each.name == wanted and not each.finished]
        if not named:
            hint = choices(wanted, names_of(others) - {wanted})
            raise InputError(f'No other run is called "{wanted}". {hint}')
        baseline = RunReader(named[0])
    elif isinstance(wanted, RunReader):
        baseline = wanted
    else:
        kind = type(wanted).__name__
        raise InputError(f"Expected a run, from wb.evaluate, or its name, but got {kind}.")
    if len(baseline.agents) > 1:
        baseline = baseline[run.agents[0]]
    if (baseline.id, baseline.agents) == (run.id, run.agents):
        raise InputError("The baseline is this very run. Choose an earlier one.")
    return Baseline(baseline)


def runs_named(run: RunReader, name: str | None) -> list[RunReader]:
    """The other finished runs of a name that have this run's agent, the oldest first.

    Of its own name, only those whose outputs were made before it.
    """
    found = runs_with_name(run.workspace, name, finished_only=True)
    found = [each for each in found if each.id != run.id]
    if name == run.name:
        before = {each.id for each in found if each.started < run.stored.started}
        found = [each for each in found if before & {each.id, each.origin}]
    agent = run.agents[0]

    def has_agent(each: StoredRun) -> bool:
        # Under one name, a lone agent may have been renamed, as when its model changed.
        return agent in each.plan.agents or bool(name and len(each.plan.agents) == 1)

    return [
        RunReader(each, agent if agent in each.plan.agents else None)
        for each in reversed(found)
        if not (each.plan.purpose or each.plan.failures_of) and has_agent(each)
    ]


def baseline_among(run: RunReader, earlier: Sequence[RunReader], limits: Limits) -> Baseline:
    """The newest of these runs that held, counting from the one that was accepted.

    The runs are gone through in order, and each becomes the baseline only if it holds against the
    one before. So a run that failed is never the baseline of its own second try, whether or not
    anybody checked it at the time.
    """
    ids = [each.id for each in earlier]
    if limits.accept in ids:
        earlier = earlier[ids.index(limits.accept) :]
    elif limits.accept not in (None, run.id):
        raise InputError(
            f'accept is "{limits.accept}", which is no finished run of the baseline\'s name. '
            f"Expected an id, such as {ids[-1]}."
        )
    usable = (n for n, each in enumerate(earlier) if _can_be_baseline(each, limits))
    earlier = earlier[next(usable, len(earlier) - 1) :]
    series = _Series(limits, is_own=run.name is not None and run.name == earlier[0].name)
    at = next((n for n in reversed(range(len(earlier))) if series.has_held(earlier[n])), 0)
    if series.has_fallen(earlier[at]):
        raise InputError(
            f"{earlier[at].id} did not hold, and the baseline that it failed has been deleted. "
            f"To start afresh, set accept to {run.id}."
        )
    for later in range(at + 1, len(earlier)):
        held = series.holds(earlier[later], earlier[at])
        save_check(
            earlier[later].stored, series.check_record(earlier[later], "held" if held else "fell")
        )
        at = later if held else at
    alike = (each for each in earlier[:at] if _versions(each) == _versions(run))
    first = next(alike, None) if series.is_own else None
    return Baseline(earlier[at], len(earlier) - 1 - at, first, by_name=True)


@dataclass
class _Series:
    limits: Limits
    is_own: bool
    """Whether it is the checked run's own job. In another, a change of test starts afresh."""

    def holds(self, run: RunReader, baseline: RunReader) -> bool:
        """Whether a run may take over from this baseline."""
        if run.plan.outputs_from == baseline.stored.origin:
            return Match(run, run, self.limits).holds
        match = Match(baseline, run, self.limits)
        if not (match.holds or (not self.is_own and match.is_another_test)):
            return False
        return _can_be_baseline(run, self.limits)

    def check_record(self, run: RunReader, outcome: str) -> dict[str, str]:
        """The outcome as it is stored, so that it outlasts the baseline and is found once."""
        asked = self.limits.as_record()
        bearing = ("max_drop", "lower_is_better", "min_mean", "max_mean", "accept")
        return {outcome: digest([run.agents, self.is_own, *map(asked.get, bearing)])}

    def has_held(self, run: RunReader) -> bool:
        return self.check_record(run, "held") in saved_checks(run.stored)

    def has_fallen(self, run: RunReader) -> bool:
        return self.check_record(run, "fell") in saved_checks(run.stored) and not self.has_held(run)


def _can_be_baseline(run: RunReader, limits: Limits) -> bool:
    """One with too many rows crashed or unscored would fail whatever came after it."""
    status = run.coded_scores["status"]
    if run.evaluators and not (status == OK).any():
        return False
    return not status.isin([AGENT_ERROR, ERROR]).any() or Match(run, run, limits).holds


def _versions(run: RunReader) -> set[tuple[str, str]]:
    return {(spec["name"], spec["version"]) for spec in run.plan.evaluators}
