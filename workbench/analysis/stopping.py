"""`until="clear"`: whether the cases so far settle a comparison, a ranking or a gate.

A quick look at the scores finds what may be clear. The last word is with the very comparison or
gate that the user will see, so that those always agree with the stop.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.analysis.compare import Comparison
from workbench.analysis.correcting import BY_EVALUATOR, pass_rates
from workbench.analysis.gates.baseline import Match, find_baseline
from workbench.analysis.gates.limits import OTHERS, Limits, by_name
from workbench.analysis.gates.scores import gated_evaluators
from workbench.analysis.reader import RunReader
from workbench.analysis.summary import flag_one_sided_skips, known_ends, with_score_bounds
from workbench.engine import Referee
from workbench.errors import InputError, choices
from workbench.stats.sequential import EARLY_LEVEL, p_above
from workbench.store.named_scores import as_given
from workbench.store.runs import StoredRun
from workbench.store.stops import Stop, Until


def referee_for(agents: Any, limits: Limits) -> Callable[[StoredRun], Referee]:
    """Check that there is a question to settle, and return what makes a run's referee."""
    is_gated = limits.baseline is not None or limits.min_rate is not None
    if not (is_gated or (isinstance(agents, Mapping) and len(agents) > 1)):
        raise InputError(
            'until="clear" needs a question to settle: two or more agents, a baseline to compare '
            "with, or a min_rate."
        )
    return partial(_Gates if is_gated else _Race, limits=limits)


class _Ends(NamedTuple):
    """Each case's mean score if its unscored rows are at their lowest, and at their highest.

    Both are by agent, case and figure, and are NaN where there is none. Higher is better.
    """

    low: np.ndarray
    high: np.ndarray


class _Referee:
    def __init__(self, stored: StoredRun, limits: Limits) -> None:
        self._run, self._limits = RunReader(stored), limits
        if not (scorers := gated_evaluators(self._run)):
            raise InputError('until="clear" needs an evaluator, whose scores it watches.')
        named = {*by_name(limits.min_rate), *by_name(limits.max_drop), *limits.lower_is_better}
        for name in named - {OTHERS, *scorers}:
            if not name.startswith(tuple(f"{each}." for each in scorers)):
                raise InputError(f'No evaluator scores "{name}". {choices(name, scorers)}')
        self.until = Until(lower_is_better=[*limits.lower_is_better])

    def _so_far(self, stop: Stop) -> RunReader:
        """The run, as it would be read if it stopped here."""
        stored = self._run.stored  # Its evaluators grow as functions return named scores.
        plan = replace(stored.plan, evaluators=[*stored.plan.evaluators])
        run = RunReader(replace(stored, plan=plan))
        run.stop, run.until = stop, self.until
        run.clusters, run.sample_weights = self._run.clusters, self._run.sample_weights
        return run

    def _ends(self, run: RunReader, scores: pd.DataFrame, evaluators: list[str]) -> _Ends:
        """Those of these evaluators, in `scores` of this run or of its baseline."""
        specs, costs = run.plan.evaluators, self.until.lower_is_better
        is_cost = np.array([bool(e.get("lower_is_better")) or e["name"] in costs for e in specs])
        scores = with_score_bounds(scores, specs, costs)
        own = scores["evaluator"].to_numpy()
        figure = pd.Index(evaluators).get_indexer(run.evaluators)[own]
        is_rate = run.gives_verdicts[own]
        low, high = (
            np.where(is_rate, scores[f"passed_{end}"], scores[f"value_{end}"])
            for end in ("low", "high")
        )
        flipped = is_cost[own] & ~is_rate
        ends = np.where(flipped, -high, low), np.where(flipped, -low, high)
        shape = len(run.agent_names), run.plan.cases, len(evaluators)
        return _by_case(shape, (scores["agent"], scores["case"], figure), ends)

    def _spans(self, run: RunReader) -> list[float | None]:
        """For each evaluator, the most that a case's score can change, if that is known."""
        ends = map(known_ends, run.plan.evaluators)
        return [
            1.0 if is_rate else own and own[1] - own[0]
            for own, is_rate in zip(ends, run.gives_verdicts, strict=True)
        ]

    def _is_ahead(self, low: np.ndarray, high: np.ndarray, span: float | None, tests: int) -> bool:
        """Whether one side, at its lowest, is clearly above another at its highest. By case."""
        change = low - high
        cases = np.flatnonzero(~np.isnan(change))
        run, change = self._run, change[cases]
        weight = run.sample_weights[cases]
        if np.isinf(change).any() or weight @ change <= 0:
            return False
        span = span or np.ptp([0, *low[cases], *high[cases]])
        total, amount = (np.bincount(run.clusters[cases], w) for w in (weight, weight * change))
        value = 0.5 + amount[total > 0] / total[total > 0] / (2 * span)
        return p_above(value, total[total > 0] / run.heaviest, 0.5) < EARLY_LEVEL / tests

    def _leads_on_any(self, low: np.ndarray, high: np.ndarray, run: RunReader) -> bool:
        """`_is_ahead` on any evaluator."""
        tests = self.until.pairs * len(run.evaluators)
        return any(
            self._is_ahead(low[:, number], high[:, number], span, tests)
            for number, span in enumerate(self._spans(run))
        )


def _by_case(shape: tuple[int, ...], at: tuple[Any, ...], ends: tuple[Any, Any]) -> _Ends:
    """Average the repeats. A row whose figure is -1 is left out."""
    kept = (np.asarray(at[-1]) >= 0) & ~np.isnan(ends[0])
    cell = np.ravel_multi_index([np.asarray(each)[kept] for each in at], shape)
    count, low, high = (
        np.bincount(cell, weights, int(np.prod(shape))).reshape(shape)
        for weights in (None, np.asarray(ends[0])[kept], np.asarray(ends[1])[kept])
    )
    with np.errstate(invalid="ignore"):
        return _Ends(low / count, high / count)


def _verdicts(comparison: Comparison) -> set[str]:
    """Those that may stop a run. A test on labels is not made for being looked at again."""
    table = comparison.deciding
    return {*table["verdict"][table["basis"] == BY_EVALUATOR]}


class _Race(_Referee):
    """Holds a run's agents against each other."""

    def __init__(self, stored: StoredRun, limits: Limits) -> None:
        super().__init__(stored, limits)
        agents = len(stored.plan.agents)
        self.until = replace(self.until, pairs=agents * (agents - 1) // 2)

    def look(self, so_far: Stop, going: Collection[int]) -> Mapping[int, int | None]:
        run = self._so_far(so_far)
        scores = flag_one_sided_skips(run.planned_scores)
        low, high = ends = self._ends(run, scores, run.evaluators)
        if len(run.agents) == 2:
            is_apart = any(self._leads_on_any(low[a], high[b], run) for a, b in [(0, 1), (1, 0)])
            return dict.fromkeys(going) if is_apart and self._is_settled(run) else {}

        ranked, span = self._ranked_by(run, scores, ends)
        beaten: dict[int, int | None] = {}
        standing = np.nansum(ranked.low * run.sample_weights, axis=1)
        for winner, loser in permutations(sorted(going, key=lambda agent: -standing[agent]), 2):
            if (
                not beaten.keys() & {winner, loser}
                and self._is_ahead(ranked.low[winner], ranked.high[loser], span, self.until.pairs)
                and self._leads_on_any(low[winner], high[loser], run)
                and "worse" in _verdicts(Comparison(*(run[run.agents[n]] for n in (winner, loser))))
            ):
                beaten[loser] = winner
        return dict.fromkeys(going) | beaten if len(going) - len(beaten) == 1 else beaten

    def _is_settled(self, run: RunReader) -> bool:
        """One fall settles it. A gain does so once no other evaluator could hide a fall."""
        comparison = Comparison(*(run[agent] for agent in run.agents))
        verdicts, rows = _verdicts(comparison), comparison.deciding.query("n > 0").itertuples()
        return "worse" in verdicts or (
            "better" in verdicts and all(map(comparison.rules_out_fall, rows))
        )

    def _ranked_by(
        self, run: RunReader, scores: pd.DataFrame, ends: _Ends
    ) -> tuple[_Ends, float | None]:
        """The figure by which the leaderboard ranks, by agent and case, and its span."""
        if run.plan.evaluators[0].get("is_headline") or not run.has_rate.any():
            first = run.evaluators.index(gated_evaluators(run)[0])
            return _Ends(ends.low[..., first], ends.high[..., first]), self._spans(run)[first]
        rows = run.verdicts(scores=scores)
        at, passed = (rows["agent"], rows["case"]), (rows["passed_low"], rows["passed_high"])
        return _by_case(ends.low.shape[:2], at, passed), 1.0


class _Gates(_Referee):
    """Holds each agent to `min_rate` and `baseline`. It stops once one fails, or all pass."""

    def __init__(self, stored: StoredRun, limits: Limits) -> None:
        super().__init__(stored, limits)
        run = self._run
        self._baselines: list[RunReader] = []
        """One for each agent."""
        for agent in run.agents if limits.baseline is not None else ():
            baseline = find_baseline(run[agent], limits).run
            self._baselines.append(baseline)
            # Where functions return named scores, this run has yet to learn the names.
            expected = stored.plan
            if as_given(baseline.plan.evaluators) == as_given(expected.evaluators):
                expected = replace(expected, evaluators=baseline.plan.evaluators)
            to_be = RunReader(replace(stored, plan=expected), agent)
            if not (gate := Match(baseline, to_be, limits).comparable).passed:
                raise InputError(f"The baseline can't be compared: {gate.found}")
        self.until = replace(
            self.until,
            pairs=len(run.agents),
            gated=0 if limits.min_rate is None else len(run.agents),
            baselines=[baseline.stored.origin for baseline in self._baselines],
        )

    def look(self, so_far: Stop, going: Collection[int]) -> Mapping[int, int | None]:
        run = self._so_far(so_far)
        rates = pass_rates(run) if self._limits.min_rate is not None else None
        ends = self._ends(run, run.planned_scores, run.evaluators) if self._baselines else None
        ending: dict[int, int | None] = {}
        for agent in going:
            passed = []
            if rates is not None:
                own = rates[rates["agent"] == run.agents[agent]]
                own = own[own["evaluator"].isin(gated_evaluators(run))]
                passed.append(self._reaches_rates(own))
            if ends is not None:
                passed.append(self._holds(run, agent, ends))
            if False in passed or all(passed):
                ending[agent] = None
        return ending

    def _reaches_rates(self, rates: pd.DataFrame) -> bool | None:
        """Whether an agent's rates pass, or None if that is not settled."""
        least = by_name(self._limits.min_rate)
        limit = rates["evaluator"].map(lambda name: least.get(name, least.get(OTHERS, np.nan)))
        rates, limit = rates[limit.notna()], limit.dropna()
        is_own = rates["basis"] == BY_EVALUATOR
        if (is_own & (rates["high"] < limit)).any():
            return False
        has_all = len(rates) > 0 and least.keys() <= {OTHERS, *rates["evaluator"]}
        return True if has_all and (is_own & (rates["low"] >= limit)).all() else None

    def _holds(self, run: RunReader, agent: int, new: _Ends) -> bool | None:
        """False if an agent is clearly worse than its baseline, True if better, or else None."""
        baseline = self._baselines[agent]
        case = pd.Index(baseline.case_ids).get_indexer(self._run.case_ids)
        own = baseline.agent_numbers[0]
        ends = self._ends(baseline, baseline.planned_scores, run.evaluators)
        old = _Ends(*(np.where(case[:, None] < 0, np.nan, end[own, case]) for end in ends))
        if not (
            self._leads_on_any(old.low, new.high[agent], run)
            or self._leads_on_any(new.low[agent], old.high, run)
        ):
            return None
        part = run[run.agents[agent]]
        match = Match(baseline, part, self._limits)
        verdicts = _verdicts(match.comparison) if match.comparison else set()
        if "worse" in verdicts:
            return False
        return True if "better" in verdicts and match.holds else None
