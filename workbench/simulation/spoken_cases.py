"""Cases put to an agent that takes audio, by calling it and saying the user's turns again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.agents.base import Agent, AgentFailed, Wrapper
from workbench.agents.code import as_agent
from workbench.agents.simulated_turns import fields_for_agent
from workbench.agents.threads import Thread
from workbench.errors import InputError
from workbench.evaluators.steps import CONVERSATION
from workbench.messages.conversations import (
    HANG_UP,
    HUNG_UP_WITH,
    NOTES,
    calls_in,
    messages_as_heard,
    said_by,
    split_turns,
)
from workbench.records import Case, Message, Output
from workbench.simulation.agent_side import prepare_agent
from workbench.simulation.audio_agents import AudioAgent, AudioCall, AudioSide, as_audio_agent
from workbench.simulation.voice import VoiceLine
from workbench.store.workspace import Workspace
from workbench.tables.scripts import script_of

if TYPE_CHECKING:
    from workbench._typing import AgentLike

EARLIER_AUDIO = "earlier_audio"
"""The field that lists the `turn` and `audio` of each recording before a case's own.

Each is a file's name, beside the case's `audio` or in the workspace, so that the case can move.
"""


def spoken_to(agent: AgentLike, line: VoiceLine) -> Agent:
    """Make an agent that takes audio answer cases, such as those of `wb.turn_cases`.

    Args:
        agent: A function of `audio`, or a `wb.pipecat_agent`.
        line: A `wb.voice_line(...)`, which speaks for the user and transcribes the agent.

    Returns:
        An agent for `wb.evaluate`. In one call it plays each of the user's turns that the case has
        a recording of, and says the others. It gives the last reply in words.
    """
    if not isinstance(line, VoiceLine):
        raise InputError(f"line is {line!r:.60}. Expected wb.voice_line(voice, recogniser).")
    return SpokenCases(as_audio_agent(as_agent(agent)), line)


class SpokenCases(Wrapper):
    """Its output is the last reply, in the agent's own words or as the line heard it."""

    takes_whole_cases = True

    def __init__(self, agent: AudioAgent, line: VoiceLine) -> None:
        super().__init__(agent)
        self.line = line

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("messages",)

    def settings(self) -> Any:
        return self.agent.settings(), self.line.settings()

    def prepare(self, cases: Sequence[Case]) -> None:
        for case in cases:
            if script_of(case) is not None or [m["role"] for m in case.messages[-1:]] != ["user"]:
                raise InputError(
                    f'The case "{case.id}" can\'t be said to "{self.name}". Expected an input, or '
                    "a history that ends with the user, and no script."
                )
            _recordings(case)
        prepare_agent(self.agent, cases, "turn.wav")
        self.line.prepare(cases)

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        seen = Case(case.id, fields=fields_for_agent(case))
        return await self.agent.converse(seen, partial(self._call, case, repeat))

    async def _call(self, case: Case, repeat: int, thread: Thread) -> Output:
        call = AudioCall(self.line, replace(case, fields=case.fields | {"interrupts": 0}), repeat)
        hang_up = case.fields.get(HUNG_UP_WITH, HANG_UP)
        side = AudioSide(call, self.agent, case, repeat, hang_up, thread.id)
        turns = split_turns(case.messages)
        recordings = _recordings(case) | {len(turns): case.audio}
        messages: list[Message] = []
        added: list[Message] = []
        for number, turn in enumerate(turns, 1):
            if side.has_hung_up:
                raise AgentFailed(f"It hung up in turn {number - 1} of {len(turns)}.")
            messages += added
            if words := said_by("user", turn):  # Or else the agent spoke first.
                messages.append({"role": "user", "content": words, NOTES: {}})
                if recording := recordings.get(number):
                    call.files.append(recording)
                else:
                    await call.transmit_user(messages[-1])
            added = await side.reply(messages)
        output = Output(said_by("assistant", added), calls_in(added))
        output.messages, output.latency_s = messages_as_heard(added), side.latencies[-1]
        for figure in ("input_tokens", "output_tokens", "cost"):
            setattr(output, figure, getattr(side.outputs[-1], figure))
        output.steps = side.outputs[-1].steps
        if turns[1:]:
            said = [{k: v for k, v in m.items() if k != NOTES} for m in messages]
            output.steps = (output.steps or {}) | {CONVERSATION: said}
        return output


def _recordings(case: Case) -> dict[int, str]:
    """Return the paths of a case's earlier recordings, by turn."""
    folders = [Path(case.audio).parent] if case.audio else []
    folders.append(Workspace.find().files)
    found = {}
    for each in case.fields.get(EARLIER_AUDIO) or ():
        paths = (folder / Path(each["audio"]).name for folder in folders)
        if (path := next(filter(Path.is_file, paths), None)) is None:
            raise InputError(
                f'The recording of turn {each["turn"]} of "{case.id}" is not in {folders[0]}. Copy '
                f'{each["audio"]} there, or remove "{EARLIER_AUDIO}" to have the turn spoken anew.'
            )
        found[each["turn"]] = str(path)
    return found
