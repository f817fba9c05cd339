"""`wb.delete_runs`."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError, choices
from workbench.run import Run
from workbench.secrets import public_name
from workbench.store.deletion import remove_runs
from workbench.store.runs import StoredRun, names_of, stored_runs
from workbench.store.workspace import Workspace
from workbench.traces.times import moment, parse_timezone

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import RunLike


def delete_runs(
    *runs: RunLike | Iterable[RunLike] | pd.DataFrame,
    id: str | Iterable[str] | None = None,
    name: str | Iterable[str] | None = None,
    older_than: str | date | timedelta | None = None,
) -> int:
    """Delete the runs that meet every condition.

    Their cases, outputs, scores, files, labelling tasks and cached answers leave the disk, unless
    another run holds them too. People's labels and judges' versions stay.

    Args:
        runs: Runs, or their ids or names, or lists of those, or rows of `list_runs()`.
        id: An id, or a list of them.
        name: A name, or a list of them. It stands for every run of that name, not only the newest.
        older_than: An age like "30 days", or a date, before which the run began.

    Returns:
        How many runs were deleted.
    """
    given = {"runs": runs or None, "id": id, "name": name}
    wanted = {kind: _flat(values) for kind, values in given.items() if values is not None}
    if not wanted and older_than is None:
        raise InputError(
            'Say which to delete, as in delete_runs("nightly") or older_than="30 days".'
        )
    before = None if older_than is None else moment(older_than, "older_than", parse_timezone(None))
    workspace = Workspace.find()
    stored = stored_runs(workspace)
    # Generated cases are in an unlisted run, which must be named to be deleted.
    by_age = None, "self-test", "sealed", "pilot"
    chosen = [run for run in stored if wanted or run.plan.purpose in by_age]
    for kind, values in wanted.items():
        matching = {run.id for value in values for run in _matching(value, kind, stored, workspace)}
        chosen = [run for run in chosen if run.id in matching]
    if before is not None:
        chosen = [run for run in chosen if datetime.fromisoformat(run.started) < before]
    # An agent lab's unlisted run on its sealed half goes with the last run of that version.
    ids = {run.id for run in chosen}
    names = {run.name for run in chosen} - {run.name for run in stored if run.id not in ids}
    twins = {("sealed", f"{name}, sealed") for name in names}
    chosen += [run for run in stored if run.id not in ids and (run.plan.purpose, run.name) in twins]
    if workspace.path.exists():
        remove_runs(workspace, chosen)
    return len(chosen)


def _flat(values: Any) -> list[Any]:
    if isinstance(values, str | Run | dict) or not hasattr(values, "__iter__"):
        return [values]
    if hasattr(values, "columns"):  # Some rows of `list_runs`.
        return [*values["id"]] if "id" in values.columns else [values]
    return [each for value in values for each in _flat(value)]


def _matching(
    value: Any, kind: str, stored: list[StoredRun], workspace: Workspace
) -> list[StoredRun]:
    if isinstance(value, Run):
        if len(value.agents) < len(value.stored.plan.agents):
            raise InputError(
                f'That is one agent\'s part of a run. To delete it all, pass its id, "{value.id}".'
            )
        value, kind = value.id, "id"
    if not isinstance(value, str):
        raise InputError(f"Expected a run, or its id or name, but got {value!r:.40}.")
    keys = ("id", "name") if kind == "runs" else (kind,)
    held = ["title" if key == "name" else key for key in keys]  # As `list_runs` shows it.
    if found := [run for run in stored if public_name(value) in (getattr(run, k) for k in held)]:
        return found
    raise InputError(
        f'No run in {workspace.folder} has the {" or ".join(keys)} "{value}", so nothing was '
        f"deleted. {choices(value, names_of(stored))}"
    )
