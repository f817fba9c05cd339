"""Cases that were picked by their own scores, as when only the failures are run again.

Some of them failed by bad luck, so the same agent does better the next time: regression to the
mean. At most, if all of it was luck, their true rate is that of the run they were picked from.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from math import comb
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.analysis.pairing import in_same_script
from workbench.analysis.reader import AGENT_ERROR, RunReader
from workbench.errors import InputError
from workbench.records import Case, digest
from workbench.secrets import public_name
from workbench.stats.intervals import Z

SURE_LEVEL = 0.002
"""What is refused must be surer than what only widens an interval."""
MAX_SLICE_VALUES = 3
FAILURES_ONLY = (
    "only the cases that failed in another run, so its figures are not the agent's, and it can't "
    "show what broke among the others"
)


class Picked(NamedTuple):
    """How some of a run's cases differ from all of them."""

    shifts: dict[str, tuple[float, float]]
    """By evaluator: the mean of all less theirs, and the margin of error of the mean of all."""
    is_sure: bool
    all_failed: bool


def failed_cases(run: RunReader) -> np.ndarray:
    """For each case, whether any of its rows failed an evaluator, or got no answer.

    A script fails whole, since a turn can't be run without the others.
    """
    scores, rows = run.coded_scores, run.rows
    failed = [*scores["case"][scores["passed"] == 0], *rows["case"][rows["status"] == AGENT_ERROR]]
    return in_same_script(run, np.isin(np.arange(run.plan.cases), failed))


def failed_among(cases: Iterable[Case], run: RunReader) -> list[Case]:
    """Those of these cases that failed in a run, by their ids."""
    ids, called = {*run.case_ids[failed_cases(run)]}, f'the run "{run.name or run.id}"'
    if not ids:
        raise InputError(f"No case failed in {called}, so there is nothing to run again.")
    chosen = [case for case in cases if public_name(case.id) in ids]
    if missing := ids - {public_name(case.id) for case in chosen}:
        raise InputError(
            f'The case "{min(missing)}" failed in {called}, but is not among these cases. Pass '
            "the same ones, or run.cases."
        )
    return chosen


def picked(run: RunReader, kept: np.ndarray) -> Picked | None:
    """None, unless the `kept` cases look as if their scores in this run chose them."""
    if kept.all():
        return None
    scores, shifts, chance = run.coded_scores, {}, 1.0
    score = scores["passed"].where(run.gives_verdicts[scores["evaluator"]], scores["value"])
    case = scores["case"].to_numpy()
    for number, own in score.groupby(scores["evaluator"]):
        at = case[own.index]
        units = own.groupby([kept[at], run.clusters[at]]).mean().dropna()
        is_kept = units.index.get_level_values(0).to_numpy(bool)
        if not (is_kept.any() and (spread := units.std()) > 0) or is_kept.all():
            continue
        shift = own.mean() - own[kept[at]].mean()
        shifts[run.evaluators[number]] = shift, Z * spread / np.sqrt(len(units))
        errors = abs(units.mean() - units[is_kept].mean()) * np.sqrt(is_kept.sum()) / spread
        if errors > 1:  # Less than a standard error decides nothing.
            chance = min(chance, 2 * NormalDist().cdf(-errors / np.sqrt(1 - is_kept.mean())))
    failed = failed_cases(run)
    reached = run.reached[run.agent_numbers].any(axis=0)
    if failed[kept].all() and not failed[reached].all():
        is_slice = _is_failing_slice(run, kept, failed[reached].mean())
        return None if is_slice else Picked(shifts, True, True)
    if chance > 0.05 or _is_slice(run, kept):
        return None
    return Picked(shifts, chance * len(shifts) < SURE_LEVEL, False)


def _is_slice(run: RunReader, kept: np.ndarray) -> bool:
    """Whether they are a stretch of the file, or all those with a few values of one field."""
    return bool(np.ptp(np.flatnonzero(kept)) < kept.sum() or any(_slices_like(run, kept)))


def _slices_like(run: RunReader, kept: np.ndarray) -> Iterator[int]:
    """For each field by which they are a slice, how many such slices it has."""
    for name in run.fields:
        column = run.fields[name].map(str)
        values = {*column[kept]}
        if len(values) <= MAX_SLICE_VALUES and not column[~kept].isin(values).any():
            yield comb(column.nunique(), len(values))


def _is_failing_slice(run: RunReader, kept: np.ndarray, failure_rate: float) -> bool:
    """Whether they are a slice by a field, and too many for any such slice to fail whole by luck.

    The fields beside recorded outputs don't count, as one may hold how those outputs fared.
    """
    if _is_recorded(run):
        return False
    luck = failure_rate ** len(np.unique(run.clusters[kept]))
    return any(slices * luck < 0.05 for slices in _slices_like(run, kept))


def _is_recorded(run: RunReader) -> bool:
    return run.plan.agents[run.agents[0]] == digest(None)


def refuse_picked(run: RunReader, agents: Collection[str], positions: Collection[int]) -> None:
    """Raise `InputError` if reusing these cases' outputs alone would carry their luck along."""
    kept = np.isin(np.arange(run.plan.cases), [*positions])
    for agent in agents:
        if (found := picked(run[agent], kept)) and found.is_sure:
            raise InputError(
                f'These cases seem picked by how "{agent}" scored in the run '
                f'"{run.name or run.id}". Those outputs had their share of luck, so any figure '
                "from them alone would mislead. Leave out reuse=, and they are answered afresh."
            )


def picked_side(run: RunReader, kept: np.ndarray, other: RunReader) -> Picked | None:
    """`picked`, for one side of a comparison, if the other's cases could have come from it."""
    if _is_recorded(run) and not _is_recorded(other) and failed_cases(run).all():
        return Picked({}, False, True)  # From a run, or from traces, whose rate we don't know.
    if kept.all() or _made(run) > other.stored.started:
        return None
    return picked(run, kept)


def _made(run: RunReader) -> str:
    """When its outputs were made, or "" if that was some time before it."""
    first = run.stored.origin_run()
    is_copy = run.plan.reused_from or run.plan.purpose or run.plan.is_recorded
    return first.started if first and not is_copy else ""


def allowing_for(found: Picked, table: pd.DataFrame, sign: int) -> pd.DataFrame:
    """A comparison's table, in which a verdict stands only if luck could not account for it.

    `sign` is -1 if the baseline's cases were picked, and 1 if the candidate's were.
    """
    table = table.copy()
    for row in table.query("n > 0").itertuples():
        shift, margin = found.shifts.get(row.evaluator, (0.0, 0.0))
        move = sign * shift
        if not found.shifts and row.verdict == ("better" if sign < 0 else "worse"):
            move = -row.diff  # With no rate to go back to, all of it could be luck.
        if move:
            for column, value in _widened(row, move, margin).items():
                table.loc[row.Index, column] = value
    return table


def _widened(row: Any, move: float, margin: float) -> dict[str, Any]:
    ends, end = {"low": row.low, "high": row.high}, "low" if move < 0 else "high"
    reach = np.hypot(np.nan_to_num(abs(ends[end] - row.diff), posinf=np.inf), margin)
    most = 1 if row.pass_fail else np.inf
    ends[end] = np.clip(row.diff + move + np.sign(move) * reach, -most, most)
    if move * row.diff < 0 and ends[end] * row.diff <= 0:
        return ends | {"verdict": "unclear", "p": 1.0, "p_alone": 1.0}
    return ends


def picked_note(found: Picked, side: str, some_edited: bool = False) -> str:
    why = f"These cases seem picked by their scores in the {side}"
    if some_edited:
        why = f"The cases that were not edited scored unlike the others in the {side}"
    elif found.all_failed:
        why = f"Every one of these cases failed in the {side}, as if picked for that"
    return (
        f"{why}. Luck alone would then move them, even for the same agent, so a verdict must go "
        "beyond that. For a fair one, run both agents afresh, and on the same, whole set of cases."
    )
