"""An output on its way to the store, and back from it."""

from __future__ import annotations

from typing import NamedTuple

from workbench.agents.made_files import damage
from workbench.errors import InputError
from workbench.files.cells import plain
from workbench.records import Case, Output, Status, as_record, to_json
from workbench.secrets import redact, redact_error
from workbench.store.files import with_names
from workbench.store.runs import StoredRun

LARGEST_OUTPUT = 32 * 2**20


class Produced(NamedTuple):
    status: Status
    output: Output | None = None
    record: str | None = None
    """The output as it is stored."""
    error: str | None = None
    was_down: bool = False
    """It failed because a server stayed unavailable."""

    @classmethod
    def from_store(cls, run: StoredRun, status: Status, record: str, error: str | None) -> Produced:
        return cls(status, run.output_from(record) if record else None, record, error)


def replayed(run: StoredRun, case: Case) -> Produced:
    """The case's own output, or else the error that was logged in its place."""
    if case.output is not None:
        return recorded(run, case.output)
    error = case.fields.get("error") or "The case has no recorded output."
    return Produced("agent_error", error=redact_error(str(error)))


def recorded(run: StoredRun, output: Output) -> Produced:
    """An output made ready to store and to score, with any key hidden."""
    try:
        plain(values := as_record(output))
    except InputError as too_deep:
        return Produced("agent_error", error=f"The output {too_deep}.")
    record = to_json(with_names(run.workspace, values))
    if len(record) > LARGEST_OUTPUT:
        return Produced("agent_error", error=f"The output is over {LARGEST_OUTPUT >> 20} MB.")
    if (clean := redact(record)) != record or output.files:
        output = run.output_from(clean)
        if problem := damage(output.files or []):
            return Produced("agent_error", error=problem)
    return Produced("ok", output, clean)
