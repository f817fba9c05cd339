"""Which earlier run is the baseline, where a name stands for a series of them.

The runs are gone through in order, and each becomes the baseline only if it holds against the one
before. So a run that failed is never the baseline of its own second try, whether or not anybody
checked it at the time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.analysis.gates.baseline import Baseline, Match
from workbench.analysis.gates.limits import Limits
from workbench.analysis.reader import OK
from workbench.errors import InputError, choices
from workbench.records import digest
from workbench.run import Run, checked_run
from workbench.store.runs import StoredRun, names_of, save_check, saved_checks, stored_runs


def find_baseline(run: Run, limits: Limits) -> Baseline:
    """The side to compare one agent's run with."""
    wanted = limits.baseline
    if isinstance(wanted, str):
        if earlier := runs_named(run, wanted):
            return baseline_among(run, earlier, limits)
        others = stored_runs(run.stored.workspace, "id != ?", run.id)
        if not (named := [each for each in others if each.id == wanted]):
            named = [each for each in others if each.name == wanted and not each.finished]
        if not named:
            hint = choices(wanted, names_of(others) - {wanted})
            raise InputError(f'No other run is called "{wanted}". {hint}')
        wanted = Run(named[0])
    baseline = checked_run(wanted)
    if len(baseline.agents) > 1:
        baseline = baseline[run.agents[0]]
    if (baseline.id, baseline.agents) == (run.id, run.agents):
        raise InputError("The baseline is this very run. Choose an earlier one.")
    return Baseline(baseline)


def runs_named(run: Run, name: str | None) -> list[Run]:
    """The other finished runs of a name that have this run's agent, the oldest first.

    Of its own name, only those whose outputs were made before it.
    """
    found = stored_runs(run.stored.workspace, "name IS ? AND id != ? AND finished", name, run.id)
    if name == run.name:
        before = {each.id for each in found if each.started < run.stored.started}
        found = [each for each in found if before & {each.id, each.origin}]
    agent = run.agents[0]

    def has_agent(each: StoredRun) -> bool:
        # Under one name, a lone agent may have been renamed, as when its model changed.
        return agent in each.plan.agents or bool(name and len(each.plan.agents) == 1)

    return [
        Run(each, agent if agent in each.plan.agents else None)
        for each in reversed(found)
        if each.plan.purpose is None and has_agent(each)
    ]


def baseline_among(run: Run, earlier: Sequence[Run], limits: Limits) -> Baseline:
    """The newest of these runs that held, counting from the one that was accepted."""
    ids = [each.id for each in earlier]
    if limits.accept in ids:
        earlier = earlier[ids.index(limits.accept) :]
    elif limits.accept not in (None, run.id):
        raise InputError(
            f'accept is "{limits.accept}", which is no finished run of the baseline\'s name. '
            f"Expected an id, such as {ids[-1]}."
        )
    start = next((n for n, each in enumerate(earlier) if _scored_any(each)), len(earlier) - 1)
    earlier = earlier[start:]
    series = _Series(limits, is_own=run.name is not None and run.name == earlier[0].name)
    at = next((n for n in reversed(range(len(earlier))) if series.has_held(earlier[n])), 0)
    if series.has_fallen(earlier[at]):
        raise InputError(
            f"{earlier[at].id} did not hold, and the baseline that it failed has been deleted. "
            f"To start afresh, set accept to {run.id}."
        )
    for later in range(at + 1, len(earlier)):
        held = series.holds(earlier[later], earlier[at])
        save_check(earlier[later].stored, series.mark(earlier[later], "held" if held else "fell"))
        at = later if held else at
    alike = (each for each in earlier[:at] if _versions(each) == _versions(run))
    first = next(alike, None) if series.is_own else None
    return Baseline(earlier[at], len(earlier) - 1 - at, first, by_name=True)


@dataclass
class _Series:
    limits: Limits
    is_own: bool
    """Whether it is the checked run's own job. In another, a change of test starts afresh."""

    def holds(self, run: Run, baseline: Run) -> bool:
        if run.stored.plan.outputs_from == baseline.stored.origin:
            return Match(run, run, self.limits).holds
        match = Match(baseline, run, self.limits)
        if not (match.holds or (not self.is_own and match.is_another_test)):
            return False
        # One with too many rows unscored would fail whatever came after it.
        return not run.stored.has_errors() or Match(run, run, self.limits).holds

    def mark(self, run: Run, outcome: str) -> dict[str, str]:
        """Kept with a run, so that it outlasts its baseline, and is not compared every night."""
        asked = self.limits.as_record()
        bearing = ("max_drop", "lower_is_better", "min_mean", "max_mean", "accept")
        return {outcome: digest([run.agents, self.is_own, *map(asked.get, bearing)])}

    def has_held(self, run: Run) -> bool:
        return self.mark(run, "held") in saved_checks(run.stored)

    def has_fallen(self, run: Run) -> bool:
        return self.mark(run, "fell") in saved_checks(run.stored) and not self.has_held(run)


def _scored_any(run: Run) -> bool:
    return bool((run.tables.marks["status"] == OK).any()) or not run.evaluators


def _versions(run: Run) -> set[tuple[str, str]]:
    return {(spec["name"], spec["version"]) for spec in run.stored.plan.evaluators}
