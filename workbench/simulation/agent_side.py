"""The agent under test, taking its turns in one conversation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.agents.base import Agent, AgentFailed, BadCase
from workbench.agents.mocks import MOCKS
from workbench.agents.pauses import Paused
from workbench.agents.simulated_turns import MAX_SILENT_STEPS, ends_turn, fields_for_agent
from workbench.agents.threads import CONVERSATION_ID, END_STATE
from workbench.agents.tool_loop import with_call_results
from workbench.engine import jobs
from workbench.errors import InputError, RunStopped
from workbench.messages.conversations import (
    GREETING,
    HUNG_UP_WITH,
    NOTES,
    UNLISTED_CALLS,
    calls_in,
    messages_as_heard,
    said_by,
)
from workbench.models.backend import GaveUp
from workbench.models.meter import step_meter
from workbench.records import Case, Message, Output, ToolCall
from workbench.spans.totals import total
from workbench.spans.trees import with_calls_seen

_HELLO = {"role": "user", "content": GREETING}


def prepare_agent(agent: Agent, cases: Sequence[Case], audio: str | None = None) -> None:
    """Refuse an agent that asks for what is hidden, or that could not follow a conversation."""

    trial = {CONVERSATION_ID: "trial"}

    def trials(messages: list[Message]) -> list[Case]:
        return [
            Case(case.id, messages, audio=audio, fields=fields_for_agent(case) | trial)
            for case in cases
        ]

    hidden = {name for case in cases for name in case.fields} - {MOCKS}
    hidden -= {name for case in cases for name in fields_for_agent(case)}
    try:
        agent.prepare(trials([_HELLO]))
    except InputError:
        if not (wanted := hidden.intersection(agent.needs)):
            raise
        raise InputError(
            f'The agent "{agent.name}" asks for "{min(wanted)}", but an agent never sees the '
            "persona or the scenario. It may ask for messages, conversation_id, and what a "
            'scenario puts in "agent_fields".'
        ) from None
    if "messages" not in agent.needs and not agent.keeps_history:
        raise InputError(
            f'The agent "{agent.name}" takes only the last message, so it would forget every '
            'earlier turn. Ask for "messages", or for "input" and "conversation_id" if it keeps '
            "its own history. A graph needs a checkpointer."
        )


class AgentSide:
    """Calls the agent for each of its turns in one conversation, and keeps its outputs."""

    def __init__(
        self, agent: Agent, case: Case, repeat: int, hang_up: str | None, thread_id: str
    ) -> None:
        self.agent, self.repeat, self.hang_up = agent, repeat, hang_up
        self.id = thread_id  # The case's id names the persona.
        self.fields = fields_for_agent(case) | {CONVERSATION_ID: self.id}
        self.outputs: list[Output] = []
        self.latencies: list[float] = []
        self.has_hung_up = False
        self._call_ids: set[Any] = set()

    async def reply(self, messages: list[Message]) -> list[Message]:
        """Return the messages that the agent adds. Its last one notes the turn's latency."""
        history = messages_as_heard(messages) or [_HELLO]
        added: list[Message] = []
        unlisted: list[ToolCall] = []
        latency_s = 0.0
        for _ in range(MAX_SILENT_STEPS):
            asked = Case(self.id, history + added, fields=self.fields)
            step = await self._step(asked, said_by("user", history[-1:]))
            self.outputs.append(step)
            latency_s += step.latency_s or 0.0
            added += with_call_results(step, asked, self._call_ids)
            listed = {*map(id, step.tool_calls)}
            seen = with_calls_seen(step.tool_calls, step.spans or [])
            unlisted += [call for call in seen if id(call) not in listed]
            self.has_hung_up = any(call["name"] == self.hang_up for call in calls_in(added))
            if ends_turn(step, self.hang_up):
                break
        self.latencies.append(latency_s)
        last_reply(added)[NOTES] = {"latency_s": latency_s}
        if unlisted:
            last_reply(added)[NOTES][UNLISTED_CALLS] = unlisted
        if self.has_hung_up:
            last_reply(added)[NOTES][HUNG_UP_WITH] = self.hang_up
        return added

    async def _step(self, case: Case, last_words: str) -> Output:
        try:
            with step_meter() as meter:
                step = await jobs.answer(self.agent, case, self.repeat, meter)
            if not any(message.get("role") == "assistant" for message in step.turns()):
                raise AgentFailed("The agent added no assistant message to the conversation.")
            return step
        except RunStopped:
            raise
        except Paused as pause:
            raise pause.at(f"in turn {len(self.latencies) + 1}") from None
        except Exception as error:
            kind = BadCase if isinstance(error, GaveUp | BadCase) else AgentFailed
            where = f'In turn {len(self.latencies) + 1}, after "{last_words:.200}"'
            raise kind(f"{where}: {jobs.cause(error)}") from None

    def named_steps(self) -> dict[str, Any]:
        """Return each step's values from every turn. Lists, such as of passages, are joined."""
        named: dict[str, Any] = {}
        for output in self.outputs:
            for name, value in (output.steps or {}).items():
                if name == END_STATE:
                    named[name] = value
                else:
                    each = value if isinstance(value, list) else [value]
                    named.setdefault(name, []).extend(each)
        return named

    def total(self, name: str) -> Any:
        """Return the sum of a figure over its outputs, or None if one of them lacks it."""
        return total([getattr(output, name) for output in self.outputs])


def last_reply(messages: list[Message]) -> Message:
    """Return the agent's last message with words, or else its last."""
    own = [message for message in messages if message["role"] == "assistant"]
    return next((m for m in reversed(own) if said_by("assistant", [m]).strip()), own[-1])
