"""Cases that take several turns on one thread: a script's turns, and a history that is said again.

Each turn of a script is a case, with a row of its own. The first of them to start holds the whole
conversation, and the others take their outputs from it.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.agents.base import Agent, AgentFailed, BadCase, Wrapper, is_record
from workbench.agents.chat import with_tool_results
from workbench.agents.mocks import MOCKS, mocks_of
from workbench.agents.pauses import ON_PAUSE, Paused
from workbench.agents.simulated_turns import MAX_SILENT_STEPS, ends_turn, fields_for_agent
from workbench.agents.threads import CONVERSATION_ID, IF_STATEFUL, REPLAY_HISTORY, Thread
from workbench.agents.tool_loop import with_call_results
from workbench.engine import jobs
from workbench.engine.recording import spans_apart, taken_over
from workbench.errors import InputError, RunStopped
from workbench.evaluators.steps import CONVERSATION
from workbench.messages.conversations import (
    GREETING,
    HANG_UP,
    HUNG_UP_WITH,
    SIMULATED_TURN,
    calls_in,
    said_by,
)
from workbench.messages.speakers import is_response, speaker_of
from workbench.models.backend import GaveUp
from workbench.models.meter import BudgetSpent, step_meter
from workbench.records import Case, Message, Output
from workbench.spans.totals import total
from workbench.spans.trees import joined
from workbench.tables.schema import MEASURES
from workbench.tables.scripts import script_of, scripts_in
from workbench.text.json_values import as_text
from workbench.text.names import name_key

Outcome = Output | BaseException


def prepared(agent: Agent, cases: Sequence[Case]) -> Agent:
    """Check an agent against the cases, and return it, wrapped if any takes several turns."""
    if agent.takes_whole_cases:
        agent.prepare(cases)
        return agent
    if scripts := scripts_in(cases):
        scripts = {name: _with_earlier_fields(turns) for name, turns in scripts.items()}
        plain = [case for case in cases if script_of(case) is None]
        cases = [*plain, *(turn for turns in scripts.values() for turn in turns)]
    agent.prepare([*map(_as_seen, cases)])
    if "audio" in agent.needs and any(case.fields.get(SIMULATED_TURN) for case in cases):
        raise InputError(
            f'The agent "{agent.name}" takes audio, so a turn of a conversation must be said to '
            "it. Pass wb.spoken_to(agent, line), with the simulation's voice line."
        )
    if scripts and not ("messages" in agent.needs or agent.keeps_history):
        raise InputError(
            f'The agent "{agent.name}" takes only the last message, so it would forget the earlier '
            f'turns of "{min(scripts)}". Ask for "messages", or for "input" and '
            f'"{CONVERSATION_ID}" if it keeps its own history. A graph needs a checkpointer.'
        )
    if scripts or any(_needs_thread(agent, case) for case in cases):
        return Scripted(agent, scripts)
    return agent


def _with_earlier_fields(turns: list[Case]) -> list[Case]:
    """A field or a mock holds from its turn on. A decision on a pause is for its own turn alone."""
    fields: dict[str, Any] = {}
    whole = []
    for turn in turns:
        before, own = mocks_of(fields), mocks_of(turn.fields)
        fields = {k: v for k, v in fields.items() if name_key(k) != ON_PAUSE} | turn.fields
        if isinstance(before, dict) and isinstance(own, dict):
            fields = {k: v for k, v in fields.items() if name_key(k) != MOCKS}
            fields[MOCKS] = before | own
        whole.append(replace(turn, fields=fields))
    return whole


def _as_seen(case: Case) -> Case:
    """An agent sees no more of a simulation's turn than it did in the simulation."""
    if not case.fields.get(SIMULATED_TURN):
        return case
    return replace(case, fields=fields_for_agent(case))


def _needs_thread(agent: Agent, case: Case) -> bool:
    return bool(case.fields.get(SIMULATED_TURN)) or _is_replayed(agent, case)


def _is_replayed(agent: Agent, case: Case) -> bool:
    """A history that really happened may have left state. One that a user wrote is as it is."""
    if len(case.messages) < 2:
        return False
    if "messages" not in agent.needs:
        return agent.keeps_history
    wanted = as_text(case.fields.get(REPLAY_HISTORY)).strip().lower()
    if wanted == IF_STATEFUL or (not wanted and is_record(case)):
        return agent.has_hidden_state and speaker_of(case.messages[-1]) == "user"
    return wanted not in ("", "false", "no", "0", "0.0")


def _replay_of(case: Case) -> list[Case]:
    """Return a case for each turn of the user's. The last is the case itself."""
    turns: list[list[Message]] = [[]]
    for message in case.messages:
        if not is_response(message):
            turns[-1].append(message)
        elif turns[-1] or len(turns) == 1:
            if not any(each["role"] == "user" for each in turns[-1]):  # The agent spoke first.
                turns[-1].append({"role": "user", "content": GREETING})
            turns.append([])
    if not turns[-1]:
        raise BadCase("Its history can't be said again, since it does not end with the user.")
    *earlier, last = turns
    before = replace(case, audio=None, structured=None)
    return [*(replace(before, messages=each) for each in earlier), replace(case, messages=last)]


@dataclass
class _Talk:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By case, what no row has taken yet."""


class Scripted(Wrapper):
    """An agent in one run, which answers each of a conversation's turns after those before it."""

    def __init__(self, agent: Agent, scripts: dict[str, list[Case]]) -> None:
        super().__init__(agent)
        self._scripts, self.may_have_steps = scripts, agent.may_have_steps
        self._talks: dict[tuple[str, int], _Talk] = defaultdict(_Talk)

    def servers(self) -> list[str]:
        return []  # A row's wait for its conversation would be taken for a queue at the server.

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        if (script := script_of(case)) is not None:
            talk, turns = self._talks[script, repeat], self._scripts[script]
            async with talk.lock:
                if case.id not in talk.outcomes:
                    outcomes = await self._converse(turns, repeat)
                    talk.outcomes = {t.id: each for t, each in zip(turns, outcomes, strict=True)}
                outcome = talk.outcomes.pop(case.id)
            if not talk.outcomes:
                self._talks.pop((script, repeat), None)
        elif _needs_thread(self.agent, case):
            outcome = (await self._converse([case], repeat))[0]
        else:
            outcome = await self._step(case, repeat)
        if isinstance(outcome, BaseException):
            raise taken_over(outcome)
        return outcome

    async def _step(self, case: Case, repeat: int) -> Output:
        with step_meter() as meter:
            return await jobs.answer(self.agent, case, repeat, meter)

    async def _turn(self, turn: Case, asked: Case, repeat: int, call_ids: set[Any]) -> Output:
        """Return a reply. In a simulation's turn, that is all that it does until it speaks."""
        if not turn.fields.get(SIMULATED_TURN):
            return await self._step(asked, repeat)
        steps: list[Output] = []
        added: list[Message] = []
        for _ in range(MAX_SILENT_STEPS):
            so_far = replace(asked, messages=asked.messages + added)
            steps.append(step := await self._step(so_far, repeat))
            added += with_call_results(step, so_far, call_ids)
            if ends_turn(step, turn.fields.get(HUNG_UP_WITH, HANG_UP)):
                break
        if not (calls := calls_in(added)):
            return step
        whole = replace(step, text=said_by("assistant", added), tool_calls=calls, messages=added)
        for figure in MEASURES:
            setattr(whole, figure, total([getattr(each, figure) for each in steps]))
        whole.spans = joined((0.0, each.spans or []) for each in steps) or None
        return whole

    async def _converse(self, scored: list[Case], repeat: int) -> list[Outcome]:
        """Hold one conversation, and return what came of each of its `scored` turns."""
        first, *others = scored
        turns = [*_replay_of(first), *others] if _is_replayed(self.agent, first) else scored

        async def talk(thread: Thread) -> list[Outcome]:
            outcomes: list[Outcome] = []
            messages: list[Message] = []
            call_ids = {call.get("id") for call in calls_in(turns[0].messages)}
            for number, turn in enumerate(turns, 1):
                messages = [*messages, *turn.messages]
                fields = _as_seen(turn).fields | {CONVERSATION_ID: thread.id}
                asked = replace(turn, messages=with_tool_results(messages), fields=fields)
                try:
                    with spans_apart():
                        output = await self._turn(turn, asked, repeat, call_ids)
                except RunStopped:
                    raise
                except (Exception, BudgetSpent) as error:
                    return [*outcomes, error, *[_after(error, number)] * (len(turns) - number)]
                if number > 1:
                    output.steps = (output.steps or {}) | {CONVERSATION: messages}
                outcomes.append(output)
                messages = messages + with_call_results(output, asked, call_ids)
            return outcomes

        try:
            return (await self.agent.converse(_as_seen(turns[0]), talk))[-len(scored) :]
        except BadCase as error:  # Its world could not be set up, say.
            return [error] * len(scored)


def _after(error: BaseException, turn: int) -> BaseException:
    """Return the failure of the turns that were never reached, which is of the same kind."""
    if isinstance(error, Paused):
        return error.at(f"in turn {turn}, before this one")
    if not isinstance(error, Exception):
        return error
    kind = BadCase if isinstance(error, GaveUp | BadCase) else AgentFailed
    return kind(f"This turn was never reached. In turn {turn}: {jobs.cause(error)}")
