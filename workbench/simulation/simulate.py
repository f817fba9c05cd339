"""`wb.simulate`: `evaluate`, with an agent whose output is a whole conversation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from workbench.agents.base import Agent
from workbench.agents.code import CodeAgent, as_agent
from workbench.agents.simulated_turns import fields_for_agent
from workbench.agents.streams import TTFT
from workbench.agents.threads import Thread
from workbench.engine import AllRunOptions
from workbench.errors import InputError, check_count
from workbench.messages.conversations import (
    HANG_UP,
    NOTES,
    UNFINISHED,
    USER_STATUS,
    as_conversation,
    said_by,
)
from workbench.models.backend import Backend
from workbench.models.choose import as_backend
from workbench.records import Case, Message, Output
from workbench.run import Run, evaluate
from workbench.simulation.agent_side import AgentSide, last_reply, prepare_agent
from workbench.simulation.personas import RowsLike, paired
from workbench.simulation.turns import notes_of, wait_s
from workbench.simulation.user import CONTINUE, PROMPT, SimulatedUser
from workbench.store.files import keep_file
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import AgentLike, EvaluatorsLike, ModelLike
    from workbench.simulation.voice import Call, VoiceLine

MAX_TURNS = 500


def simulate(
    agent: AgentLike | Mapping[str, AgentLike],
    personas: RowsLike,
    scenarios: RowsLike,
    evaluators: EvaluatorsLike = (),
    *,
    user_model: ModelLike = None,
    max_turns: int = 10,
    first: str = "user",
    hang_up: str | None = HANG_UP,
    voice: VoiceLine | None = None,
    **options: Unpack[AllRunOptions],
) -> Run:
    """Have every persona talk to the agent in every scenario, and score each conversation.

    Args:
        agent: Any agent, or a dict of named ones. It never sees the persona or the scenario. With
            `voice`, it may be a function of `audio`, or a `wb.pipecat_agent`.
        personas: A table, or a list or dict, with `name`, `about`, `language`, `manner`, `facts`.
        scenarios: The same, with `name`, `goal`, `facts` and whatever the evaluators ask for.
        evaluators: As for `evaluate`. A judge reads the whole conversation.
        user_model: The model that plays the users.
        max_turns: The most turns that the agent gets.
        first: Who speaks first, the "user" or the "agent".
        hang_up: The tool with which the agent ends the conversation.
        voice: A `wb.voice_line(...)`, to pass every turn through speech.
        options: Those of `evaluate`. `timeout` is for each of the agent's turns.

    Returns:
        The run, in which each output is a whole conversation. `wb.turns` lists their turns.

    Example:
        >>> def agent(messages):
        ...     return "Which day suits you?"
        >>> personas = [{"name": "Asha", "about": "A farmer, in a hurry"}]
        >>> scenarios = [{"name": "booking", "goal": "Book a visit", "opening": "Hello"}]
        >>> run = wb.simulate(agent, personas, scenarios, user_model=wb.model(), max_turns=2)
        >>> run.outputs["case_id"].tolist()
        ['Asha / booking']
    """
    setup = SimulationSettings(as_backend(user_model), max_turns, first, hang_up, voice)
    return evaluate(paired(personas, scenarios), setup.around(agent), evaluators, **options)


@dataclass(frozen=True)
class SimulationSettings:
    """How conversations are held, whoever the agent is."""

    user: Backend
    max_turns: int
    first: str
    hang_up: str | None = HANG_UP
    voice: VoiceLine | None = None

    def __post_init__(self) -> None:
        check_count("max_turns", self.max_turns, MAX_TURNS)
        if self.first not in ("user", "agent"):
            raise InputError(f'first is {self.first!r}. Expected "user" or "agent".')
        if not isinstance(self.hang_up, str | None):
            raise InputError(f"hang_up is {self.hang_up!r:.60}. Expected the name of a tool.")
        if self.voice is not None and not hasattr(self.voice, "start_call"):
            raise InputError(
                f"voice is {self.voice!r:.60}. Expected wb.voice_line(voice, recogniser)."
            )

    def around(self, agent: Any) -> Any:
        """Return what `evaluate` takes in place of this agent, or of this dict of them."""
        if isinstance(agent, Mapping):
            return {name: Simulation(as_agent(each), self) for name, each in agent.items()}
        return Simulation(as_agent(agent), self)


class Simulation(Agent):
    """An agent whose output is a whole conversation between another agent and a user."""

    meters_itself = True

    def __init__(self, agent: Agent, setup: SimulationSettings) -> None:
        self.takes_audio = "audio" in (
            agent.code.required if isinstance(agent, CodeAgent) else agent.needs
        )
        if self.takes_audio:
            from workbench.simulation.audio_agents import as_audio_agent

            if not setup.voice:
                raise InputError(
                    f'The agent "{agent.name}" takes audio, so its callers need a voice and an '
                    "ear. Pass voice=wb.voice_line(voice, recogniser)."
                )
            agent = as_audio_agent(agent)
        self.agent, self.setup, self.name, self.caveat = agent, setup, agent.name, agent.caveat

    def prepare(self, cases: Sequence[Case]) -> None:
        prepare_agent(self.agent, cases, "turn.wav" if self.takes_audio else None)
        if self.setup.voice:
            self.setup.voice.prepare(cases)

    def settings(self) -> Any:
        setup = self.setup
        user = setup.user.version, PROMPT
        rules = setup.max_turns, setup.first, setup.hang_up, setup.voice and setup.voice.settings()
        return self.agent.settings(), user, rules

    def refuse_answers(self, read: Set[str]) -> None:
        if self.takes_audio:
            self.agent.refuse_answers(read)

    def tool_names(self) -> set[str]:
        return self.agent.tool_names()

    def known_tools(self) -> set[str]:
        return {*self.agent.known_tools()}

    def backends(self) -> list[Backend]:
        return [*self.agent.backends(), self.setup.user]

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        seen = Case(case.id, fields=fields_for_agent(case))
        return await self.agent.converse(seen, partial(self._hold, case, repeat))

    def _start(self, case: Case, repeat: int, thread: Thread) -> tuple[AgentSide, Call | None]:
        line, side = self.setup.voice, (self.agent, case, repeat, self.setup.hang_up, thread.id)
        if not (line and self.takes_audio):
            return AgentSide(*side), line.start_call(case, repeat) if line else None
        from workbench.simulation.audio_agents import AudioCall, AudioSide

        call = AudioCall(line, case, repeat)
        return AudioSide(call, *side), call

    async def _hold(self, case: Case, repeat: int, thread: Thread) -> Output:
        setup = self.setup
        agent, call = self._start(case, repeat, thread)
        user = SimulatedUser(setup.user, case, repeat, is_spoken=setup.voice is not None)
        messages: list[Message] = []
        try:
            ended = await self._talk(agent, user, call, messages)
        except Exception as error:
            for notes in (m[NOTES] for m in messages if "file" in m.get(NOTES, ())):
                assert call  # With no output to list the recordings, each message names its own.
                notes["audio"] = keep_file(Workspace.find(), call.files[notes["file"]]).name
            vars(error)[UNFINISHED] = messages
            raise

        output = as_conversation(messages, ended)
        output.steps = agent.named_steps() or None
        output.latency_s = max(agent.latencies)
        for figure in ("input_tokens", "output_tokens", "cost"):
            setattr(output, figure, agent.total(figure))
        output.measures = {"turns": len(agent.latencies)}
        if waits := [s for o in agent.outputs if (s := (o.measures or {}).get(TTFT)) is not None]:
            output.measures[TTFT] = max(waits)  # The slowest turn's, as its latency is.
        spent = user.spent.totals()
        if spent["input_tokens"] is not None:
            output.measures["user_tokens"] = spent["input_tokens"] + (spent["output_tokens"] or 0)
        if spent["cost"]:
            output.measures["user_cost"] = spent["cost"]
        if call:
            output.files = call.files
            output.measures |= call.measures()
        return output

    async def _talk(
        self, agent: AgentSide, user: SimulatedUser, call: Call | None, messages: list[Message]
    ) -> str:
        """Hold the conversation, adding to `messages`, and return how it ended."""
        heard, interrupted = None, False
        while True:
            if messages or self.setup.first == "user":
                # After the agent's last turn too, since that may be the one that met the goal.
                words, status = await user.reply(heard, interrupted)
                if status == CONTINUE and len(agent.latencies) == self.setup.max_turns:
                    return "max_turns"
                if words:
                    messages.append({"role": "user", "content": words})
                    if call:
                        await call.transmit_user(messages[-1])
                if status != CONTINUE:
                    return status

            asked = notes_of("user", messages[-1:])
            added = await agent.reply(messages)
            messages += added
            heard = said = said_by("assistant", added).strip()
            if call and said:
                heard, interrupted = await call.transmit_agent(
                    added, may_interrupt=not agent.has_hung_up
                )
            if call and (waited := wait_s(asked, last_reply(added)[NOTES])) is not None:
                agent.latencies[-1] = waited  # The caller also waits for the line.
            if agent.has_hung_up:
                last_reply(added)[NOTES][USER_STATUS] = await user.status_after_hang_up(heard)
                return "hung_up"
            if not said:
                return "no_reply"
