"""A run's conversations turn by turn: as a frame, and as cases for the next reply."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.agents.threads import REPLAY_HISTORY
from workbench.errors import InputError, choices
from workbench.messages.conversations import (
    GREETING,
    NOTES,
    calls_in,
    is_answered,
    messages_as_heard,
    said_by,
    split_turns,
    turn_in_reason,
    with_turn_prefix,
)
from workbench.records import Case, Message, Output, digest
from workbench.run import Run, checked_run
from workbench.simulation.agent_side import HIDDEN_STATE, fields_for_agent
from workbench.tables.case_file import CaseFile
from workbench.tables.cases import Cases

if TYPE_CHECKING:
    import pandas as pd

CRITERIA = "The reply avoids this fault, which an earlier reply made at this point: {}"


@dataclass
class Conversation:
    """One row of a run."""

    row: int
    agent: str
    case: Case
    repeat: int
    output: Output
    faults: list[tuple[int, str]]
    """Each turn that an evaluator named, with its reason."""

    @cached_property
    def turns(self) -> list[list[Message]]:
        return split_turns(self.output.messages)

    def key_columns(self) -> dict[str, Any]:
        return {"agent": self.agent, "case_id": self.case.id, "repeat": self.repeat}

    def next_reply_case(self, turn: int) -> Case:
        """Return a case of all that the agent had been sent when it took this turn."""
        answered = sum(map(is_answered, self.turns))
        if not (hasattr(turn, "__index__") and 1 <= turn <= answered):
            raise InputError(
                f'turn is {turn!r}, but the agent took turns 1 to {answered} in "{self.case.id}".'
            )
        asked = takewhile(lambda message: message["role"] != "assistant", self.turns[turn - 1])
        history = messages_as_heard([*(m for t in self.turns[: turn - 1] for m in t), *asked])
        if not said_by("user", history):
            history.append({"role": "user", "content": GREETING})
        reasons = [with_turn_prefix(None, reason) for named, reason in self.faults if named == turn]
        fields = fields_for_agent(self.case)
        name = f"{self.case.id}, turn {turn} ({digest(history, fields)[:6]})"
        if turn > 1 and notes_of("assistant", self.turns[0]).get(HIDDEN_STATE):
            fields[REPLAY_HISTORY] = True
        return Case(
            name,
            history,
            criteria="\n".join(map(CRITERIA.format, reasons)) or None,
            fields=fields,
        )


def conversations(
    run: Run, caller: str, rows: Iterable[int] | None = None
) -> Iterator[Conversation]:
    """Yield the conversations of a run, or of some rows. An error names `caller`."""
    run = checked_run(run)
    stored, plan = run.stored, run.stored.plan
    if not run.reader.has_conversations:
        raise InputError(
            f"{caller} needs whole conversations, from wb.simulate or wb.load_conversations, and "
            "this run has none."
        )
    outputs = stored.outputs(run.reader.rows.index if rows is None else rows)
    cases, agents = stored.cases({plan.place(row)[1] for row in outputs}), list(plan.agents)
    faults: dict[int, list[tuple[int, str]]] = {}
    for score in stored.scores(outputs, status="ok"):
        if not score.passed and (turn := turn_in_reason(score.reason)):
            faults.setdefault(score.row, []).append((turn, score.reason))
    for row, output in outputs.items():
        agent, position, repeat = plan.place(row)
        if output.ended:
            yield Conversation(
                row, agents[agent], cases[position], repeat, output, faults.get(row, [])
            )


def turn_cases(run: Run, case_id: str | None = None, turn: int | None = None) -> Cases:
    """Make a case for the next reply at each turn where an evaluator found fault.

    Args:
        run: A run from `simulate`, or of cases from `load_conversations`.
        case_id: Keep to this case's conversations.
        turn: Choose the turn yourself, counting from 1. It needs `case_id`.

    Returns:
        Cases that hold the conversation up to that turn, with the fault as their `criteria`.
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
    made = [
        each.next_reply_case(number)
        for each in held
        for number in ([turn] if turn is not None else sorted({n for n, _ in each.faults}))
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
        timings and the recordings.
    """
    import pandas as pd

    return pd.DataFrame(
        each.key_columns() | {"turn": number} | _turn_row(turn, each.output)
        for each in conversations(run, "turns")
        for number, turn in enumerate(each.turns, 1)
    )


def notes_of(role: str, turn: list[Message]) -> dict[str, Any]:
    return next((m[NOTES] for m in turn if m["role"] == role and NOTES in m), {})


def _turn_row(turn: list[Message], output: Output) -> dict[str, Any]:
    user, agent = notes_of("user", turn), notes_of("assistant", turn)
    row = {
        "input": said_by("user", turn) or None,
        "output": said_by("assistant", turn) or None,
        "tool_calls": calls_in(turn),
        "latency_s": agent.get("latency_s"),
    }
    if not output.files:
        return row
    stages = user.get("stt_s"), agent.get("latency_s"), agent.get("tts_s")
    return row | {
        "input_heard": user.get("heard"),
        "output_heard": agent.get("heard"),
        "unsaid": agent.get("unsaid"),
        "stt_s": stages[0],
        "tts_s": stages[2],
        "wait_s": None if None in stages else sum(stages),  # type: ignore[arg-type]
        "input_audio": output.files[user["file"]] if "file" in user else None,
        "output_audio": output.files[agent["file"]] if "file" in agent else None,
    }
