"""An output on its way to the store, and back from it.

Evaluators get the real output, and the store gets it without its credentials. So what comes back
from the store, or arrives as a recorded output, may not be the original.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import NamedTuple

from workbench.agents.base import Agent, AgentFailed, BadCase
from workbench.errors import InputError
from workbench.evaluators import redaction
from workbench.evaluators.base import Attempt, Evaluator
from workbench.media.kinds import find_damage
from workbench.messages import Unfinished, require_finished
from workbench.records import Case, Output, Status, as_record, item_hash, to_json
from workbench.secrets import HIDDEN, credentials_in, redact_error, redact_json
from workbench.store.files import with_names, without_credentials
from workbench.store.journal import current_journal
from workbench.store.runs import DELETED, IS_ORIGINAL, StoredRun
from workbench.tables.cells import plain

LARGEST_OUTPUT = 32 * 2**20
_FILE_CHANGED = (
    f"A credential in the output's file was replaced by {HIDDEN} when it was stored, so this is "
    "not the original. Evaluate the agent again."
)


class Produced(NamedTuple):
    status: Status
    output: Output | None = None
    record: str | None = None
    """The output as it is stored."""
    error: str | None = None
    was_down: bool = False
    """It failed because a server stayed unavailable."""
    stored: Output | None = None
    """The output that `record` holds, where that is not `output`."""
    is_marked: bool = False
    """`output` is a copy with a marker in it, such as `[hidden]`, and not the agent's own words."""
    has_changed_files: bool = False

    @classmethod
    def from_store(cls, run: StoredRun, status: Status, record: str, error: str | None) -> Produced:
        if not record:
            return cls(status, error=error)
        is_original = json.loads(record).get(IS_ORIGINAL) if IS_ORIGINAL in record else None
        return cls(
            status,
            run.output_from(record),
            record,
            error,
            is_marked=not is_original and redaction.has_marker(record),
            has_changed_files=is_original is False,
        )

    def item(self, case_hash: str) -> str | None:
        """People label what is stored, so that is what an item is a hash of."""
        output = self.stored or self.output
        return item_hash(case_hash, output) if output else None


def replayed(run: StoredRun, case: Case) -> Produced:
    """The case's own output, or else the error that was logged in its place."""
    if case.output is not None:
        try:
            require_finished(case.output.finish_reason, "The agent")
        except Unfinished as unfinished:
            return Produced("agent_error", error=str(unfinished))
        return recorded(run, case.output, is_fresh=False)
    error = case.fields.get("error") or "The case has no recorded output."
    return Produced("agent_error", error=redact_error(str(error)))


def recorded(run: StoredRun, output: Output, is_fresh: bool = True) -> Produced:
    """An output made ready to score, and to store. A fresh one's markers are its own words."""
    try:
        plain(values := as_record(output))
    except InputError as too_deep:
        return Produced("agent_error", error=f"The output {too_deep}.")
    if output.files:
        values["files"] = without_credentials(run.workspace, output.files)
    keeps_files = values.get("files") == output.files
    record = to_json(with_names(run.workspace, values))
    if len(record) > LARGEST_OUTPUT:
        return Produced("agent_error", error=f"The output is over {LARGEST_OUTPUT >> 20} MB.")
    clean, is_marked, stored = redact_json(record), redaction.has_marker(record), None
    if clean != record or output.files:
        stored = run.output_from(clean)
        _note_credentials(values)
        if problem := find_damage(stored.files or []):
            return Produced("agent_error", error=problem)
        output = replace(output, files=stored.files) if keeps_files else output
    if not keeps_files or (is_marked and is_fresh and clean == record):
        clean = to_json(json.loads(clean) | {IS_ORIGINAL: keeps_files})
    return Produced("ok", output, clean, stored=stored, is_marked=is_marked and not is_fresh)


class Originals:
    """Tells the engine where it would be working on something other than the original text."""

    def __init__(self, run: StoredRun) -> None:
        markers = HIDDEN, DELETED, "[cut: ", f'"{redaction.REDACTED}":'
        marked = " OR ".join(f"fields LIKE '%{m}%' OR record LIKE '%{m}%'" for m in markers)
        self._suspects = run.cases(p for (p,) in run.select("position", "cases", f"({marked})"))
        self._deleted = {p for p, case in self._suspects.items() if redaction.is_deleted(case)}

    def unanswerable(self, position: int, case: Case, agent: Agent | None) -> Produced | None:
        """An `error` in place of an output, if the agent would not get the original question."""
        if position not in self._suspects or case.fields.get(redaction.GRADE_AS_IS):
            return None
        if position in self._deleted:
            return Produced("error", error=redaction.WAS_DELETED)
        reason = agent and redaction.loss_in_case(case, agent.needs)
        return Produced("error", error=reason) if reason else None

    def ungradable(
        self, position: int, case: Case, produced: Produced, evaluator: Evaluator
    ) -> str | None:
        """The reason for an `error` in place of a score, if it would not be of the original."""
        if not (position in self._suspects or produced.is_marked or produced.has_changed_files):
            return None
        _note_credentials(as_record(case))
        if evaluator.kind == "human" or evaluator.left_out(case):
            return None
        as_is = case.fields.get(redaction.GRADE_AS_IS)
        if position in self._deleted and not as_is:
            return redaction.WAS_DELETED
        if produced.output is None or as_is or evaluator.not_applicable(case):
            return None
        if produced.has_changed_files and (evaluator.backends() or _reads_files(evaluator)):
            return _FILE_CHANGED
        return redaction.loss_for(evaluator, Attempt(case, produced.output), produced.is_marked)

    def loss_in_output(self, position: int, produced: Produced) -> str | None:
        """Why a stored output can't stand for the original in a run that is built on it."""
        case, output = self._suspects.get(position), produced.output
        if output is None or (case and case.fields.get(redaction.GRADE_AS_IS)):
            return None
        if case and (loss := redaction.loss_by_hook(case, output, {"output", "tool_calls"})):
            return loss
        parts = (output.text, output.turns(), output.steps) if produced.is_marked else ()
        return next(filter(None, (redaction.loss_in("output", part) for part in parts)), None)


def reusable_outputs(
    run: StoredRun, agent: str | None
) -> dict[tuple[int, int], Output | AgentFailed | BadCase]:
    """What an agent produced, by the case's position and the repeat, for a new run to build on.

    In place of an output stands the agent's own failure, or a `BadCase` that is not its fault.
    """
    originals = Originals(run)
    found: dict[tuple[int, int], Output | AgentFailed | BadCase] = {}
    rows = run.select("row, status, record, error", "outputs", run.plan.rows_of(agent))
    for row, status, record, error in rows:
        _, position, repeat = run.plan.place(row)
        produced = Produced.from_store(run, status, record, error)
        if loss := originals.loss_in_output(position, produced):
            found[position, repeat] = BadCase(loss)
        else:
            failure = AgentFailed if status == "agent_error" else BadCase
            found[position, repeat] = produced.output or failure(error)
    return found


def _note_credentials(values: object) -> None:
    if (journal := current_journal.get()) and (found := credentials_in(values)):
        journal.note_credentials(found)


def _reads_files(evaluator: Evaluator) -> bool:
    return bool(evaluator.reads() & {"output_files", "case"})
