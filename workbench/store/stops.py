"""What a run was watching for, and where it stopped. Both are kept among its checks."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from workbench.store._sql import select
from workbench.store.runs import StoredRun, save_check, saved_checks

StopReason = Literal["clear", "budget", "interrupt", "pilot"]


@dataclass(frozen=True)
class Until:
    """What a run with `until="clear"` looked at, which its figures must allow for."""

    pairs: int = 1
    """How many comparisons were watched together."""
    gated: int = 0
    """How many agents were held to a `min_rate`."""
    baselines: list[str] = field(default_factory=list)
    """The ids of the other runs that it was compared with."""
    lower_is_better: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Stop:
    """The part of a stopped run on which its figures rest. A run that a fault stopped has none."""

    reason: StopReason
    order: list[int]
    """The positions of the cases, in the order in which they were taken."""
    reached: list[int]
    """For each agent, how many of those count."""
    beaten_by: list[int | None]
    """For each agent that was dropped, the one that was clearly better."""


def save_until(run: StoredRun, until: Until) -> None:
    save_check(run, {"until": asdict(until)})


def save_stop(run: StoredRun, stop: Stop | None) -> None:
    """None says that the run has gone on."""
    save_check(run, {"stop": stop and vars(stop)})


def until_of(run: StoredRun) -> Until | None:
    found = _latest(run, "until")
    return Until(**found) if found else None


def stop_of(run: StoredRun) -> Stop | None:
    found = None if run.finished else _latest(run, "stop")
    return Stop(**found) if found else None


def _latest(run: StoredRun, key: str) -> Any:
    return next((each[key] for each in reversed(saved_checks(run)) if key in each), None)


def complete_rows(run: StoredRun) -> set[int]:
    """The rows that have their output and every score, if only as an error."""
    wanted = len(run.plan.evaluators)
    scored = f"(SELECT count(*) FROM scores s WHERE s.run = {run.number} AND s.row = outputs.row)"
    return {row for (row,) in select(run, "row", "outputs", f"{scored} = {wanted}")}
