"""An output on its way to the store, and back from it.

Evaluators get the real output, and the store gets it without its credentials. So what comes back
from the store, or arrives as a recorded output, may not be the original.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

from workbench.agents.base import Agent, AgentFailed, BadCase
from workbench.errors import InputError
from workbench.evaluators import redaction
from workbench.evaluators.base import Attempt, Evaluator
from workbench.media.kinds import find_damage
from workbench.messages import Unfinished, require_finished
from workbench.messages.conversations import NO_REPLY, UNFINISHED, noted
from workbench.messages.unparsed import unparsed_call_error
from workbench.records import Case, Message, Output, Span, Status, as_record, item_hash, to_json
from workbench.secrets import HIDDEN, credentials_in, redact_error, redact_json
from workbench.spans.recorder import Tree, running
from workbench.spans.snapshots import snapshot, value_of
from workbench.spans.trees import FORM, as_stored, as_tree, joined, note_failures
from workbench.store.cases import positions_containing
from workbench.store.files import with_names, without_credentials
from workbench.store.journal import current_journal
from workbench.store.runs import DELETED, IS_ORIGINAL, OutputRecord, StoredRun
from workbench.tables.cells import plain
from workbench.tables.schema import DAMAGED, UNRECORDED

MAX_OUTPUT_BYTES = 32 * 2**20
_FILE_CHANGED = (
    f"A credential in the output's file was replaced by {HIDDEN} when it was stored, so this is "
    "not the original. Evaluate the agent again."
)

current_trees: ContextVar[list[Tree]] = ContextVar("workbench_trees")
"""What has been recorded for the row that is being answered: a tree for each call of its agent."""


class Produced(NamedTuple):
    """What came of asking for one output: the output and its stored form, or a failure."""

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
    spans: str | None = None
    """What the agent did inside, as it is stored."""

    @classmethod
    def from_store(cls, run: StoredRun, saved: OutputRecord) -> Produced:
        status, record, error = saved.status, saved.record, saved.error
        if not record:
            return cls(status, error=error, spans=saved.spans)
        is_original = json.loads(record).get(IS_ORIGINAL) if IS_ORIGINAL in record else None
        return cls(
            status,
            run.output_from(record, saved.spans),
            record,
            error,
            is_marked=(not is_original and redaction.has_marker(record))
            or redaction.has_marker(saved.spans or ""),
            has_changed_files=is_original is False,
            spans=saved.spans,
        )

    def item(self, case_hash: str) -> str | None:
        """Return the item's hash. It is of the stored output, since that is what people label."""
        output = self.stored or self.output
        return item_hash(case_hash, output) if output else None


async def answer_with_spans(agent: Agent, case: Case, repeat: int) -> Output:
    """Return an agent's output with the spans that it gave, or else with those recorded."""
    tree = Tree(agent.name)
    current_trees.get([]).append(tree)
    with running(tree.root):
        output = await agent.answer(case, repeat)
    output.spans = _checked_spans(output.spans) if output.spans else tree.spans()
    note_failures(output)
    return output


@contextmanager
def spans_apart() -> Iterator[None]:
    """For work that one row does for another. Its spans go with its output, or with its error."""
    token = current_trees.set(trees := list[Tree]())
    try:
        yield
    except Exception as error:
        vars(error)["span_trees"] = trees
        raise
    finally:
        current_trees.reset(token)


def taken_over(error: BaseException) -> BaseException:
    """Return an error from within `spans_apart`, having made its spans the current row's."""
    current_trees.get([]).extend(vars(error).get("span_trees", ()))
    return error


def spans_of(trees: list[Tree], error: str | None = None) -> list[Span] | None:
    """Return a row's trees as one. `error` is why the last was cut short, if it was."""
    if trees and error and not trees[-1].root.traceback:
        trees[-1].root.error = error
    found = [(tree.root.began, spans) for tree in trees if (spans := tree.spans())]
    return joined((began - found[0][0], spans) for began, spans in found) or None


def with_conversation(spans: list[Span] | None, said: list[Message] | None) -> list[Span] | None:
    """Return a failed row's spans, after one that keeps the conversation which it cut short."""
    if said is None:
        return spans
    kept = as_tree([{"name": UNFINISHED, "kind": "chain", "input": said}]) or []
    return joined([(0.0, kept), (0.0, spans or [])])


def failed(
    status: Status, error: str, spans: list[Span] | None, was_down: bool = False
) -> Produced:
    """Return a failure, with all that the agent did before it."""
    return Produced(
        status, error=error, was_down=was_down, spans=(spans and as_stored(spans)) or None
    )


def _unusable(output: Output, problem: str, spans: list[Span] | None) -> Produced:
    said = output.messages if output.ended else None
    return failed("agent_error", redact_error(problem), with_conversation(spans, said))


def _checked_spans(given: object) -> list[Span]:
    if (spans := as_tree(value_of(snapshot(given)))) is None:
        raise AgentFailed(
            f"The spans of an Output are a list like {FORM}. A kind is chain, model, tool or "
            "retriever, and a parent is the position of an earlier span."
        )
    return spans


def replayed(run: StoredRun, case: Case) -> Produced:
    """Return a case's recorded output, or a failure if it is unfinished or missing."""
    if (output := case.output) is None:
        said = case.messages if noted(NO_REPLY, case.messages) else None
        if isinstance(damage := case.fields.get(DAMAGED), str) and not case.fields.get("error"):
            why = redact_error(f"The trace is damaged: {damage}.")
            return failed("error", why, with_conversation(None, said))
        why = redact_error(str(case.fields.get("error") or "The case has no recorded output."))
        spans = with_conversation(as_tree(case.fields.get("spans")), said)
        return failed("agent_error", why, spans)
    spans = None
    try:
        if output.spans:
            output = replace(output, spans=(spans := _checked_spans(output.spans)))
        require_finished(output.finish_reason, "The agent")
    except (Unfinished, AgentFailed) as problem:
        return _unusable(output, str(problem), spans)
    return recorded(run, output, is_fresh=False)


def recorded(run: StoredRun, output: Output, is_fresh: bool = True) -> Produced:
    """Return an output made ready to score, and to store.

    In a fresh output, a marker such as `[hidden]` is the agent's own text, and not a redaction.
    """
    if problem := unparsed_call_error(output):
        return _unusable(output, problem, output.spans)
    try:
        values = as_record(output)
        values.pop("spans", None)
        plain(values)
    except InputError as too_deep:
        return failed("agent_error", f"The output {too_deep}.", output.spans)
    if output.files:
        values["files"] = without_credentials(run.workspace, output.files)
    keeps_files = values.get("files") == output.files
    record = to_json(with_names(run.workspace, values))
    if len(record) > MAX_OUTPUT_BYTES:
        return failed(
            "agent_error", f"The output is over {MAX_OUTPUT_BYTES >> 20} MB.", output.spans
        )
    clean = redact_json(record)
    is_marked = redaction.has_marker(record)
    stored = None
    if clean != record or output.files:
        stored = run.output_from(clean)
        _note_credentials(values)
        if problem := find_damage(stored.files or []):
            return failed("agent_error", problem, output.spans)
        output = replace(output, files=stored.files) if keeps_files else output
    if not keeps_files or (is_marked and is_fresh and clean == record):
        clean = to_json(json.loads(clean) | {IS_ORIGINAL: keeps_files})
    spans = as_stored(output.spans) if output.spans else None
    if spans and redaction.has_marker(spans):
        is_marked = True
        _note_credentials(output.spans)
    is_marked = is_marked and not is_fresh
    return Produced("ok", output, clean, stored=stored, is_marked=is_marked, spans=spans)


class RedactionCheck:
    """Finds where an agent or evaluator would get redacted text in place of the original."""

    def __init__(self, run: StoredRun) -> None:
        markers = HIDDEN, DELETED, "[cut: ", f'"{redaction.REDACTED}":', f'"{UNRECORDED}":'
        self._marked_cases = run.cases(positions_containing(run, markers))
        self._deleted = {p for p, case in self._marked_cases.items() if redaction.is_deleted(case)}

    def unanswerable(self, position: int, case: Case, agent: Agent | None) -> Produced | None:
        """Return an `error` row if the agent would not get the original question."""
        if position not in self._marked_cases or case.fields.get(redaction.GRADE_AS_IS):
            return None
        if position in self._deleted:
            return Produced("error", error=redaction.WAS_DELETED)
        reason = agent and redaction.loss_in_case(case, agent.needs)
        return Produced("error", error=reason) if reason else None

    def ungradable(
        self, position: int, case: Case, produced: Produced, evaluator: Evaluator
    ) -> str | None:
        """Return why the evaluator would not be scoring the original, or None if it would."""
        if not (position in self._marked_cases or produced.is_marked or produced.has_changed_files):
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
        """Return why a stored output can't stand for the original in another run, or None."""
        case, output = self._marked_cases.get(position), produced.output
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
    redactions = RedactionCheck(run)
    found: dict[tuple[int, int], Output | AgentFailed | BadCase] = {}
    for saved in run.output_records(None if agent is None else [agent]):
        _, position, repeat = run.plan.place(saved.row)
        produced = Produced.from_store(run, saved)
        if loss := redactions.loss_in_output(position, produced):
            found[position, repeat] = BadCase(loss)
        else:
            failure = AgentFailed if saved.status == "agent_error" else BadCase
            found[position, repeat] = produced.output or failure(saved.error)
    return found


def _note_credentials(values: object) -> None:
    if (journal := current_journal.get()) and (found := credentials_in(values)):
        journal.note_credentials(found)


def _reads_files(evaluator: Evaluator) -> bool:
    return bool(evaluator.reads() & {"output_files", "case"})
