"""Joining the traces of one session, each a question and its reply, into a conversation."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import partial
from itertools import chain, pairwise
from typing import Any

from workbench.errors import InputError
from workbench.messages.conversations import FOLLOWS, NO_REPLY, NOTES, split_turns
from workbench.messages.outlines import Outline, outline_of, turns_of
from workbench.messages.states import INSTRUCTIONS
from workbench.messages.tool_calls import with_name
from workbench.records import (
    SAMPLE_WEIGHT,
    Message,
    Output,
    Span,
    ToolCall,
    calls_in,
    dump_json,
    failure_mark,
    text_of,
)
from workbench.spans.trees import is_among, joined, with_calls_seen, with_unlisted
from workbench.spans.waiting import calls_waiting
from workbench.tables import schema, turns
from workbench.tables.case_rows import outlined, spans_in
from workbench.tables.column_types import READERS
from workbench.tables.grids import split_type
from workbench.tables.histories import Traced, followed, news_in, questions_in
from workbench.tables.reader import Row, Table
from workbench.tables.schema import DAMAGED, PAUSED_TRACE, RESUMED, UNRECORDED
from workbench.tables.times import TimeReader
from workbench.text.json_values import as_text

TRACE_IDS = "trace_ids"
"""The field by which deleting a trace finds the conversation that it is in."""
USAGE = "our usage"
"""The cell in which a joined session has the figures of its output."""
MAX_EARLIER_TURNS = 20
"""So that the histories of an endless session don't grow with its square."""
SESSIONS = schema.names_of("conversation_id", "sessions")
"""The fields that name a trace's session. The first that it has counts."""
NEVER_RUN = "Not run: the agent paused, and the user went on without resuming it."
"""The result of a call that waited at such a pause."""
_TOTALS = ("input_tokens", "output_tokens", "cost")
_OF_ONE_TURN = {*schema.types("logs"), "span_id", DAMAGED, RESUMED} - {"at"}
_OF_ONE_TURN |= {schema.PAUSED_CALLS, schema.PAUSE_DENIED}
_MASK = re.compile(r"\[\D+\]|<\D+>|[*#•]{2}|[xX]{4}|^\D*$")
"""What stands for many ids, as "[phone]" does. A pseudonym has digits, and no such mark."""


class Earlier:
    """What has been said in a session so far."""

    __slots__ = ("_has_spoken", "_turns")

    def __init__(self) -> None:
        self._turns: list[tuple[Any, str | None]] = []
        self._has_spoken = False

    def take_back(self, question: Message) -> None:
        """Forget the last turn if it left this question unanswered, since it is being resumed."""
        if self._turns and self._turns[-1][0] == question.get("content") and not self._has_spoken:
            self._turns.pop()

    def continued(
        self, asked: list[Message], reply: str | None, is_whole: bool, outline: Outline
    ) -> list[Message]:
        """Note a turn, and return its messages after the earlier turns, unless it has its own."""
        said, question = self._turns, asked[-1]
        self._has_spoken = has_spoken(reply, outline)
        if question["role"] != "user":  # It goes on from a tool's result.
            if said and reply:
                said[-1] = said[-1][0], reply
            return asked
        if said and not is_whole and all(turn["role"] in INSTRUCTIONS for turn in asked[:-1]):
            asked = asked[:-1]
            for user, assistant in said:
                asked.append({"role": "user", "content": user})
                if assistant:
                    asked.append({"role": "assistant", "content": assistant})
            asked.append(question)
        said.append((question.get("content"), reply))
        del said[:-MAX_EARLIER_TURNS]
        return asked


def join_sessions(table: Table) -> bool:
    """If a table has a row for each trace, give it one for each session, and return True."""
    _refuse_sampled_turns(table)
    columns = {*table.columns}
    has_turns = "history" in columns and "at" not in columns
    if not {"input", "output"} <= columns or has_turns or columns.isdisjoint((*SESSIONS, "at")):
        return False
    rows = table.rows
    if "at" in table.columns:
        times = TimeReader(row.get("at") for row in rows)
        try:
            rows = sorted(rows, key=lambda row: times.read(row.get("at"))[0])
        except ValueError as error:
            raise InputError(f'{table.name}: "{error}" is no time to put turns in order.') from None
    sessions: dict[Any, list[Row]] = defaultdict(list)
    for row in rows:
        if "output_details" in row:  # Where a saved case keeps its spans and usage.
            row.update(_cell(row, "output_details", "details"))
            del row["output_details"]
        sessions[_session(row) or id(row)].append(row)
    table.rows = [_joined(own) for own in sessions.values()]
    table.columns = list({column: None for row in table.rows for column in row})
    return True


def _session(row: Row) -> str:
    if not (name := next((name for name in SESSIONS if as_text(row.get(name))), None)):
        return ""
    if name in _masked_parts(row) and _MASK.search(as_text(row[name])):
        raise InputError(
            f'{row.where}: a redact hook masked "{name}" as "{as_text(row[name]):.60}", so one '
            "person's turns can't be told from another's. Have the hook give each id a pseudonym "
            "of its own, or drop that column to take each trace alone."
        )
    return as_text(row[name])


def _masked_parts(row: Row) -> list[str]:
    """Return the names of the parts that a redact hook changed."""
    return [part for part in as_text(row.get("redacted")).split(", ") if part]


def _cell(row: Row, name: str, type: schema.Type) -> Any:
    read, form = READERS[type]
    try:
        return read(row.get(name))
    except InputError as error:
        raise InputError(f'{row.where}: "{name}" {error}. Expected {form}.') from None


def _refuse_sampled_turns(table: Table) -> None:
    """Refuse turns that were drawn one by one, as their sessions would pass for whole."""
    columns = {split_type(column)[0]: column for column in table.columns}
    sessions = [columns[name] for name in SESSIONS if name in columns]
    if SAMPLE_WEIGHT in columns and "output" in columns:
        for row in table.rows:
            is_drawn = _cell(row, columns[SAMPLE_WEIGHT], "number") not in (None, 1)
            if is_drawn and any(as_text(row.get(name)) for name in sessions):
                raise InputError(
                    f'{row.where} is from a sample of turns (it has a "{SAMPLE_WEIGHT}"), so its '
                    "conversation may lack some. Sample whole conversations: "
                    "wb.sample(wb.load_conversations(traces))."
                )


def _usage(whole_turns: list[list[Row]]) -> dict[str, Any]:
    """Return a session's tokens and cost, and its slowest turn's latency, as `simulate` does.

    A figure that one trace lacks is not known for the whole.
    """
    spending = [row for parts in whole_turns for row in parts if not _called_no_model(row)]
    types, usage = schema.types("logs"), {}
    for name in _TOTALS if spending else ():
        if None not in (values := [_cell(row, name, types[name]) for row in spending]):
            usage[name] = sum(values)
    waits = [[_latency(row) for row in parts] for parts in whole_turns]
    if not any(None in each for each in waits):
        usage["latency_s"] = max(map(sum, waits))
    return usage


def _called_no_model(row: Row) -> bool:
    """Whether a trace's spans show that it spent nothing, as when it only resumed and ended."""
    if row.get(UNRECORDED) or any(as_text(row.get(name)) for name in _TOTALS):
        return False
    spans = spans_in(row.get("spans"))
    return spans is not None and all(span["kind"] != "model" for span in spans)


def _latency(row: Row) -> Any:
    if (seconds := _cell(row, "latency_s", "number")) is not None:
        return seconds
    return (ms := _cell(row, "latency_ms", "number")) and ms / 1000


def _as_turns(rows: list[Row]) -> list[list[Row]]:
    """Return the traces of each turn: any that paused or broke off, then the one that resumed."""
    found: list[list[Row]] = []
    for row in rows:
        if found and _resumes(row, found[-1]):
            found[-1].append(row)
        else:
            found.append([row])
    return found


def _resumes(row: Row, parts: list[Row]) -> bool:
    before = parts[-1]
    if before.get(DAMAGED) == PAUSED_TRACE:  # A pause before any model may show no question.
        return bool(row.get(RESUMED)) or not _asked(before)
    if not row.get(RESUMED):
        return False
    is_same = any(each.get("input") == row.get("input") for each in parts)
    if before.get("error") or before.get(DAMAGED):  # A history shows if the question was edited.
        return is_same or not (row.get("history") and _asked(before))
    # Some exports show a pause only as a turn that ended on a call, or on its result.
    is_open = not has_spoken(before.get("output"), _said(before, _calls([before])))
    return is_open and is_same


def has_spoken(reply: Any, said: list[Message]) -> bool:
    """Whether a trace has a reply that is no tool's result, by its messages or their outline."""
    return bool(reply) and not (said and said[-1].get("from_tool"))


def _asked(row: Row) -> list[Message]:
    try:
        asked = turns.read_history(row["history"]) if row.get("history") else []
    except InputError as error:
        raise InputError(f"{row.where} {error}.") from None
    if "input" in row and not (asked and asked[-1].get("content") == row["input"]):
        asked.append({"role": "user", "content": as_text(row["input"])})
    return asked


def _calls(parts: list[Row]) -> list[ToolCall]:
    """Return a turn's calls: those that its last trace lists, and any others before that."""
    try:
        calls = turns.read_output_calls(parts[-1].get("output_tool_calls") or [])
    except InputError as error:
        raise InputError(f"{parts[-1].where} {error}.") from None
    if len(parts) == 1:
        return calls
    for row in parts[:-1]:
        calls = with_unlisted(calls, _calls([row]))
    return _with_denials(with_calls_seen(calls, _spans(parts)), parts)


def _spans(parts: list[Row]) -> list[Span]:
    return joined((0.0, spans_in(row.get("spans")) or []) for row in parts)


def _with_denials(calls: list[ToolCall], parts: list[Row]) -> list[ToolCall]:
    denied = [
        call
        for paused, resumed in pairwise(parts)
        for call in _named_at(paused, calls)
        if _was_denied(call, paused, resumed)
    ]
    return [call | failure_mark(any(call is each for each in denied)) for call in calls]


def _named_at(paused: Row, calls: list[ToolCall]) -> list[ToolCall]:
    """Return the calls that a pause named. Of several with one id, it is the one that waited."""
    named = []
    for id in as_text(paused.get(schema.PAUSED_CALLS)).split():
        if len(its := [call for call in calls if call.get("id") == id]) > 1:
            waiting = [each for each in calls_waiting(None, _spans([paused])) if each["id"] == id]
            its = [call for call in its if is_among(call, waiting)] or its
        named += its
    return named


def _said(row: Row, calls: list[ToolCall]) -> list[Message]:
    """Return the messages that a turn's last trace added, with the calls of the whole turn."""
    reply = as_text(row.get("output"))
    if cell := row.get(schema.OUTLINE):
        own = outlined(Output(reply, _calls([row])), cell, row).messages
        if outline := outline_of(own, reply, calls):
            return turns_of(outline, reply, calls)
    return Output(reply, calls).turns()


def _question(parts: list[Row]) -> list[Message]:
    return next(filter(None, map(_asked, parts)), [])


def _abandoned(parts: list[Row], later: list[list[Row]]) -> list[Message] | None:
    """Return what the agent did in a turn that paused, if the user then went on without it.

    None if it may yet be resumed, or may have done more than its spans show.
    """
    if not later or any(turn[0].get(RESUMED) for turn in later):
        return None
    spans, held = _spans(parts), _held(_question(parts), _question(later[0]))
    seen = dump_json(spans)
    if held is None or not spans or "[cut: " in seen:
        return None
    marks = [*map(text_of, held), *(call.get("id") or "" for call in calls_in(held))]
    if any(dump_json(text)[1:-1] not in seen for text in marks):
        return None  # It was resumed, in a request that we lack.
    calls = _with_denials(with_calls_seen([], spans), parts)
    unreported = [call for call in calls if "id" not in call]  # No model was sent their results.
    for call in calls_waiting({"messages": held}, spans):
        if run := next((run for run in unreported if is_among(call, [run])), None):
            unreported.remove(run)
            run |= with_name(run, [call]) | {"id": call["id"]}
        else:
            calls.append(call | {"output": NEVER_RUN, "failed": True})
    said = [turn for turn in held if turn.get("tool_calls")]  # Any other is a draft.
    if outline := outline_of(said, "", calls):
        return turns_of(outline, "", calls)
    return Output("", calls).turns() if calls else []


def _held(asked: list[Message], following: list[Message]) -> list[Message] | None:
    """Return the agent's messages of a turn, as the next turn's history has them, if it has any.

    None if that is no new question, or comes after some other one.
    """
    users = [at for at, turn in enumerate(following) if turn["role"] == "user"]
    if not asked or users[-1:] != [len(following) - 1]:
        return None
    if len(users) == 1:
        return []
    if text_of(following[users[-2]]) != text_of(asked[-1]):
        return None
    return [turn for turn in following[users[-2] :] if turn["role"] == "assistant"]


def _was_denied(call: ToolCall, paused: Row, resumed: Row) -> bool:
    """Whether a call that a pause named was refused, and the graph did not run it all the same."""
    if as_text(resumed.get(schema.PAUSE_DENIED)).lower() not in ("true", "1", "1.0"):
        return False
    before, after = (
        [
            s
            for s in spans_in(row.get("spans")) or ()
            if (s["kind"], s["name"]) == ("tool", call["name"])
        ]
        for row in (paused, resumed)
    )
    # A tool that asks has to run again, to be told.
    return not after or any(span["seconds"] is None for span in before)


def _without(calls: list[ToolCall], earlier: list[ToolCall]) -> list[ToolCall]:
    """Return the calls less those that were answered earlier, each taken out once."""
    left = [*calls]
    for call in (each for each in earlier if each.get("output") is not None):
        key = call["name"], call["args"]
        if same := [each for each in left if (each["name"], each["args"]) == key]:
            left.remove(same[0])
    return left


def _with_notes(turn: list[Message], notes: dict[str, Any]) -> list[Message]:
    *before, last = turn or [{"role": "user", "content": ""}]
    return [*before, last | {NOTES: (last.get(NOTES) or {}) | notes}]


def _faults(parts: list[Row]) -> dict[str, Any]:
    """Return a turn's first error and damage. Resuming makes good a pause, and nothing else."""
    return {
        name: row[name]
        for row in reversed(parts)
        for name in ("error", DAMAGED)
        if row.get(name) and row[name] != PAUSED_TRACE
    }


def _conversation(whole_turns: list[list[Row]]) -> tuple[list[Message], dict[str, Any]]:
    """Return a session's messages, and its first error and damage, which mark the whole."""
    messages, traced, before = list[Message](), list[Traced](), list[ToolCall]()
    so_far: list[list[Message]] = []
    faults: dict[str, Any] = {}
    for done, parts in enumerate(whole_turns, 1):
        row, why = parts[-1], _faults(parts)
        turn = asked = _question(parts)
        if messages:
            parent = followed(asked, traced)
            known = [*chain(*so_far[: parent.number])]
            turn = news_in(asked, known, parent)
            if parent is not traced[-1]:
                turn = _with_notes(turn, {FOLLOWS: parent.number})
                ids = {call.get("id") for call in _calls(parts)}
                before = [call for call in before if call.get("id") in ids]
        is_paused = row.get(DAMAGED) == PAUSED_TRACE
        said = _abandoned(parts, whole_turns[done:]) if is_paused else None
        if said is None:
            why = {DAMAGED: PAUSED_TRACE} | why if is_paused else why
            calls = listed = _calls(parts)
            if parts[0].get(RESUMED):  # The last reply put a pause to the user, and has its calls.
                calls = _without(calls, before)
            before = listed
            said = _said(row, calls) if "output" in row or calls else []
        # The note closes the turn, so that the next question starts another.
        turn = [*turn, *said]
        messages += _with_notes(turn, {NO_REPLY: True, **why}) if why or is_paused else turn
        faults = why | faults
        reply, so_far = as_text(row.get("output")), split_turns(messages)
        traced.append(Traced(questions_in(asked), reply, len(so_far), partial(_spans, parts)))
    return messages, faults


def _joined(rows: list[Row]) -> Row:
    """Return a session's turns as one row, with the fields on which they agree."""
    ids = " ".join(as_text(row["id"]) for row in rows if row.get("id"))
    trees = [(0.0, tree) for row in rows if (tree := spans_in(row.get("spans")))]
    first, whole_turns = rows[0], _as_turns(rows)
    messages, faults = _conversation(whole_turns)
    cells = {
        column: value
        for column, value in first.items()
        if column == "at"
        or (column not in _OF_ONE_TURN and all(row.get(column, value) == value for row in rows))
    }
    cells |= faults
    if marks := [row[UNRECORDED] for row in rows if row.get(UNRECORDED)]:
        cells[UNRECORDED] = marks[0]
    if masked := {part for row in rows for part in _masked_parts(row)}:
        cells["redacted"] = ", ".join(sorted(masked))
    if trees:
        cells["spans"] = joined(trees)
    cells[USAGE] = _usage(whole_turns)
    cells |= {"id": _session(first) or as_text(first.get("id")), "history": messages}
    if not _session(first) and "span_id" in first:  # It is still one request of one trace.
        cells["span_id"] = first["span_id"]
    if ids not in ("", cells["id"]):
        cells[TRACE_IDS] = ids
    return Row(cells, first.source, first.number)
