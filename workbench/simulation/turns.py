"""A run's conversations turn by turn: as a frame, and as cases for the next reply."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.agents.simulated_turns import fields_for_agent
from workbench.agents.threads import CONVERSATION_ID, END_STATE, IF_STATEFUL, REPLAY_HISTORY
from workbench.errors import InputError, choices
from workbench.evaluators.checks.calls import OPTIONAL_CALLS, not_made
from workbench.evaluators.steps import STEP
from workbench.messages.conversations import (
    GREETING,
    HANG_UP,
    HUNG_UP_WITH,
    NOTES,
    SIMULATED_TURN,
    UNFINISHED,
    calls_in,
    hang_up_tool,
    is_answered,
    messages_as_heard,
    noted,
    said_by,
    split_turns,
    turn_in_reason,
    turns_before,
    with_turn_prefix,
)
from workbench.messages.speakers import speaker_of
from workbench.records import SAMPLE_WEIGHT, Case, Message, Output, Span, ToolCall, digest
from workbench.run import Run, checked_run
from workbench.simulation.spoken_cases import EARLIER_AUDIO
from workbench.store.files import with_paths
from workbench.store.workspace import Workspace
from workbench.tables.case_file import CaseFile
from workbench.tables.cases import Cases
from workbench.tables.schema import DAMAGED, UNRECORDED
from workbench.text.wording import counted

if TYPE_CHECKING:
    import pandas as pd

CRITERIA = "The reply avoids this fault, which an earlier reply made at this point: {}"

_OF_THE_RECORD = {"spans", "steps", "error", DAMAGED, UNRECORDED, SAMPLE_WEIGHT, CONVERSATION_ID}
"""Fields that describe what was once recorded, and not what a new reply must do."""


class Fault(NamedTuple):
    turn: int | None
    reason: str
    needs: Sequence[str] = ()
    """What the evaluator that found it asks for."""


@dataclass
class Conversation:
    """One row of a run."""

    row: int
    agent: str
    case: Case
    repeat: int
    output: Output
    """If it was cut short, it holds what had been said, and `ended` is the row's status."""
    faults: list[Fault]
    is_simulated: bool
    error: str | None = None

    @cached_property
    def turns(self) -> list[list[Message]]:
        """One that broke off before a word was said has one turn, which is empty."""
        return split_turns(self.output.messages) or [[]]

    @cached_property
    def last_turn(self) -> int:
        """The last that was put to the agent."""
        return len(self.turns) if self.error else sum(map(is_answered, self.turns))

    @cached_property
    def errors(self) -> dict[int, str]:
        """By turn, why it broke off. Its user may have gone on, if it was traced."""
        if not self.error:
            return {}
        turns = [*enumerate(self.turns, 1)]
        traced = {n: why for n, t in turns if (why := noted("error", t) or noted(DAMAGED, t))}
        unfinished = (n for n, t in turns if any("finish_reason" in m for m in t))
        return traced or {next(unfinished, self.last_turn): self.error}

    @property
    def faulty_turns(self) -> list[int]:
        return sorted({fault.turn for fault in self.faults if fault.turn})

    def key_columns(self) -> dict[str, Any]:
        return {"agent": self.agent, "case_id": self.case.id, "repeat": self.repeat}

    def next_reply_case(self, turn: int) -> Case:
        """Return a case of all that the agent had been sent in this turn, and was held to."""
        if not (hasattr(turn, "__index__") and 1 <= turn <= self.last_turn):
            raise InputError(
                f"turn is {turn!r}, but the agent took turns 1 to {self.last_turn} in "
                f'"{self.case.id}".'
            )
        asked = takewhile(
            lambda each: speaker_of(each) not in ("assistant", "agent"), self.turns[turn - 1]
        )
        so_far = [*chain(*turns_before(turn, self.turns)), *asked]
        if audio := self._recording(turn):
            so_far = [{k: v for k, v in m.items() if k != NOTES} for m in so_far]
        history = messages_as_heard(so_far)
        if not said_by("user", history):
            history.append({"role": "user", "content": GREETING})
        reasons = [with_turn_prefix(None, f.reason) for f in self.faults if f.turn == turn]
        # What was expected of the whole conversation is asked of a turn only if it was missed.
        missed = {name for f in self.faults if f.turn in (turn, None) for name in f.needs}
        criteria, expected, key_points = (
            getattr(self.case, name) if missed & {name, "case"} else None
            for name in ("criteria", "expected", "key_points")
        )
        calls = self._calls_due(turn)
        told_apart = history, fields_for_agent(self.case), *([] if calls is None else [calls])
        return Case(
            f"{self.case.id}, turn {turn} ({digest(*told_apart)[:6]})",
            history,
            expected,
            "\n".join(filter(None, [criteria, *map(CRITERIA.format, reasons)])) or None,
            key_points,
            calls,
            audio=audio,
            evaluators=self.case.evaluators,
            fields=self._fields(turn),
        )

    def _recording(self, turn: int) -> str | None:
        """Return the user's recording, if the agent got that and not the line's transcript."""
        notes = notes_of("user", self.turns[turn - 1])
        was_played = "file" in notes and "stt_s" not in notes
        return self.output.files[notes["file"]] if self.output.files and was_played else None

    def _fields(self, turn: int) -> dict[str, Any]:
        fields = {k: v for k, v in self.case.fields.items() if k not in _OF_THE_RECORD}
        fields = fields_for_agent(self.case) | fields
        if turn < self.last_turn:
            fields.pop("expected_state", None)
        if turn > 1:
            fields.setdefault(REPLAY_HISTORY, IF_STATEFUL)
        if turn in self.errors and self.case.expected_tool_calls:
            # What it was about to call is unknown, so a reply may make any call still due.
            left = not_made(self.case.expected_tool_calls, calls_in(self.output.messages))
            due = self._calls_due(turn) or []
            fields[OPTIONAL_CALLS] = [call for call in left if call not in due]
        if earlier := [(n, file) for n in range(1, turn) if (file := self._recording(n))]:
            fields[EARLIER_AUDIO] = [{"turn": n, "audio": Path(file).name} for n, file in earlier]
        if self.is_simulated:
            fields[SIMULATED_TURN] = True
        if (hang_up := hang_up_tool(self.case, self.output)) != HANG_UP:
            fields[HUNG_UP_WITH] = hang_up
        return fields

    def _calls_due(self, turn: int) -> list[ToolCall] | None:
        """Return the part of the conversation's expected calls that falls to this turn."""
        if self.case.expected_tool_calls is None:
            return None
        made = [calls_in(each) for each in self.turns]
        own, later = made[turn - 1], [*chain(*made[turn:])]
        earlier = map(calls_in, turns_before(turn, self.turns))
        left = not_made(self.case.expected_tool_calls, [*chain(*earlier)])
        if turn == self.last_turn and turn not in self.errors:
            return left
        names = {call["name"] for call in own}
        # The agent's right calls are due, and so are those at which its other calls were tries.
        unmet = not_made(left, own)
        never = not_made(unmet, later)
        due = [c for c in left if c not in unmet or (c in never and c["name"] in names)]
        is_faulted = any(f.turn == turn and "expected_tool_calls" in f.needs for f in self.faults)
        if is_faulted and due and len(due) == len(own) and not not_made(due, own):
            return left[: left.index(due[-1]) + 1]  # They were right, but came too soon.
        return due


def conversations(
    run: Run, caller: str, rows: Iterable[int] | None = None
) -> Iterator[Conversation]:
    """Yield the conversations of a run, or of some rows. An error names `caller`."""
    run = checked_run(run)
    stored, plan, reader = run.stored, run.stored.plan, run.reader
    if not reader.has_conversations:
        raise InputError(
            f"{caller} needs whole conversations, from wb.simulate or wb.load_conversations, and "
            "this run has none."
        )
    rows = reader.rows.index.tolist() if rows is None else [*rows]
    outputs = stored.outputs(rows)
    spans = stored.spans(row for row in rows if row not in outputs)
    cases, agents = stored.cases({plan.place(row)[1] for row in rows}), list(plan.agents)
    faults = defaultdict(list)
    for score in stored.scores(outputs, status="ok"):
        if not score.passed:
            needs = plan.evaluators[score.evaluator]["needs"]
            turn = turn_in_reason(score.reason)
            if turn is None and score.passed is not None and STEP + END_STATE in needs:
                turn = sum(map(is_answered, split_turns(outputs[score.row].messages)))
            if turn or score.passed is not None:
                faults[score.row].append(Fault(turn, score.reason, needs))
    for row in rows:
        agent, position, repeat = plan.place(row)
        case, error = cases[position], None
        said = None
        if (output := outputs.get(row)) is None:
            said = _said_before_failure(case, spans.get(row))
            output = Output(messages=said or [], files=_recordings(said or [], stored.workspace))
            output.ended, error = reader.failures.get(row), reader.rows["error"][row]
        if not output.ended:
            continue
        is_simulated = not (case.output or case.messages)
        held = Conversation(
            row, agents[agent], case, repeat, output, faults[row], is_simulated, error
        )
        if error and said is not None and output.ended != "error":
            for turn, why in held.errors.items():
                if why != noted(DAMAGED, held.turns[turn - 1]):
                    held.faults.append(Fault(turn, why))
        yield held


def _said_before_failure(case: Case, spans: list[Span] | None) -> list[Message] | None:
    """Return the conversation of a row that has no output, or None if it was not kept."""
    if recorded := case.output.messages if case.output else case.messages:
        return recorded
    if spans and spans[0]["name"] == UNFINISHED and isinstance(said := spans[0]["input"], list):
        return [message for message in said if isinstance(message, dict) and "role" in message]
    return None


def _recordings(said: list[Message], workspace: Workspace) -> list[str] | None:
    """Return the recordings that the messages of a failed row name, and number them afresh."""
    named = [m[NOTES] for m in said if "audio" in (m.get(NOTES) or ())]
    for number, notes in enumerate(named):
        notes["file"] = number
    return [with_paths(workspace, {"audio": notes["audio"]})["audio"] for notes in named] or None


def turn_cases(run: Run, case_id: str | None = None, turn: int | None = None) -> Cases:
    """Make a case for the next reply at each turn where an evaluator found fault, or it crashed.

    Args:
        run: A run from `simulate`, or of cases from `load_conversations`.
        case_id: Keep to this case's conversations.
        turn: Choose the turn yourself, counting from 1. It needs `case_id`.

    Returns:
        Cases that hold the conversation up to that turn, the scenario's fields and what was
        expected of the turn. The fault is in their `criteria`.
    """
    held = list(conversations(run, "turn_cases"))
    if case_id is not None:
        known = {each.case.id for each in held}
        if not (held := [each for each in held if each.case.id == case_id]):
            raise InputError(
                f'No conversation is called "{case_id}". {choices(str(case_id), known)}'
            )
    elif turn is not None:
        raise InputError("Say whose turn it is, as in turn_cases(run, case_id, turn).")
    if turn is None and (left := [x.case.id for x in held if x.faults and not x.faulty_turns]):
        warnings.warn(
            f"No case is made from {counted(len(left), 'failed conversation')}, in which no "
            f"evaluator named a turn: {', '.join(left[:10]):.300}. Choose a turn, as in "
            f'wb.turn_cases(run, "{left[0]}", turn=1).',
            stacklevel=2,
        )
    made = [
        each.next_reply_case(number)
        for each in held
        for number in ([turn] if turn is not None else each.faulty_turns)
    ]
    return Cases({case.id: case for case in made}.values())


def save_turn(run: Run, row: int, turn: int, path: Path) -> Cases:
    """Add one turn's case to a file, unless it is there, and return all that the file holds."""
    (held,) = conversations(run, "save_turn", [row])
    case, file = held.next_reply_case(turn), CaseFile(path)
    if case.id not in file.read():
        file.put(case)
    return Cases(file.read().values())


def turns(run: Run) -> pd.DataFrame:
    """List every turn of a run's conversations.

    Args:
        run: A run from `simulate`, or of cases from `load_conversations`.

    Returns:
        A frame with a row for each turn. If the turns were spoken, it also has what was heard, the
        timings and the recordings. A turn that broke off has its `error`.
    """
    import pandas as pd

    return pd.DataFrame(
        each.key_columns()
        | {"turn": number}
        | _turn_row(turn, each.output)
        | ({"error": each.errors[number]} if number in each.errors else {})
        for each in conversations(run, "turns")
        for number, turn in enumerate(each.turns, 1)
    )


def notes_of(role: str, turn: list[Message]) -> dict[str, Any]:
    return next((m[NOTES] for m in turn if m["role"] == role and NOTES in m), {})


def wait_s(user: dict[str, Any], agent: dict[str, Any]) -> float | None:
    """The silence that a caller sat through in one turn, from the notes on its two sides."""
    if "wait_s" in agent or agent.get("latency_s") is None:  # An audio agent's is measured.
        return agent.get("wait_s")
    return float((user.get("stt_s") or 0) + agent["latency_s"] + (agent.get("tts_s") or 0))


def _turn_row(turn: list[Message], output: Output) -> dict[str, Any]:
    user, agent = notes_of("user", turn), notes_of("assistant", turn)
    row = {
        "input": said_by("user", turn) or None,
        "output": said_by("assistant", turn) or None,
        "tool_calls": calls_in(turn),
        "latency_s": agent.get("latency_s"),
    }
    if not (output.files or "heard" in user or "heard" in agent):
        return row
    files = dict(enumerate(output.files or ()))
    return row | {
        "input_heard": user.get("heard"),
        "output_heard": agent.get("heard"),
        "unsaid": agent.get("unsaid"),
        "stt_s": user.get("stt_s"),
        "tts_s": agent.get("tts_s"),
        "wait_s": wait_s(user, agent),
        "input_audio": files.get(user.get("file", -1)),
        "output_audio": files.get(agent.get("file", -1)),
    }
