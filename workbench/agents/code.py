"""A user's function, chain or graph as an agent."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any

from workbench.agents.base import NEVER_SHOWN, Agent, input_keys, names_in, shown
from workbench.agents.callables import (
    TAKES_THE_MESSAGE,
    State,
    UsersCode,
    own_copy,
    users_code,
)
from workbench.agents.chat import chat_agent
from workbench.agents.outputs import REPLY_KEYS, as_output
from workbench.errors import InputError
from workbench.models.heavy import movable
from workbench.records import Case, Output
from workbench.tables.grids import with_keys


def as_agent(agent: Any) -> Agent:
    if isinstance(agent, Agent):
        return agent
    if hasattr(agent, "backend") and not hasattr(agent, "bound"):
        return chat_agent(agent)
    if code := users_code(agent):
        return CodeAgent(code)
    raise InputError(
        f"A {type(agent).__name__} is not an agent. Expected a function, a LangChain runnable or "
        "graph, wb.chat_agent(model, system), wb.http_agent(url), or None for recorded outputs."
    )


class CodeAgent(Agent):
    is_users_code = True
    usual_input = "input"
    """What a lone parameter gets, if the cases have nothing of its name."""

    def __init__(self, code: UsersCode) -> None:
        self.code = code
        self.name = "agent" if code.name == "lambda" else code.name
        self._sources: dict[str, str] = {}

    @property
    def is_heavy(self) -> bool:
        """One that keeps its own history must meet every turn in the same process."""
        return self.code.is_heavy and "conversation_id" not in self.needs

    def prepare(self, cases: Sequence[Case]) -> None:
        known = with_keys(names_in(cases))
        required = self.code.required
        # A chain, a graph or several parameters take an object's keys. A lone one takes it whole.
        if len(required) > 1 or getattr(self.code, "takes_dict", False):
            known |= input_keys(cases)
        wanted = [*required, *(name for name in self.code.optional if name in known)]
        self._sources = {name: name for name in wanted}
        lone_unknown = len(required) == 1 and required[0] not in {*known, *NEVER_SHOWN}
        if lone_unknown and not {self.usual_input, "messages"} & {*wanted}:
            self._sources[required[0]] = self.usual_input
        if not wanted:
            raise InputError(
                f'The agent "{self.name}" asks for nothing that the cases have. Name its '
                f"parameters after what it needs: {', '.join(sorted(known))}."
            )
        self.needs = tuple(self._sources.values())
        super().prepare(cases)

    def refuse_answers(self, read: Set[str]) -> None:
        for name in self.code.unasked:
            if name in self._sources and name in {*read, *REPLY_KEYS} - {"input"}:
                raise InputError(
                    f'The graph "{self.name}" has "{name}" in its state, and so do the cases, '
                    "where it may be the right answer. If it is, rename that column to "
                    '"expected". If the graph should get it, list it in StateGraph(input_schema=).'
                )

    @movable
    async def answer(self, case: Case, repeat: int = 0) -> Output:
        returned = await self.call(case, repeat)
        if isinstance(returned, dict) and any(key in returned for key in REPLY_KEYS):
            # A function that returns what its chain or graph gave hands back the input too.
            names = (*TAKES_THE_MESSAGE, "prompt")
            inputs = {k: v for k, v in returned.items() if str(k).endswith(names)}
            echoed = {k for k, v in inputs.items() if isinstance(v, str) and v == case.input}
            if case.input and echoed:
                returned = State({k: v for k, v in returned.items() if k not in echoed})
        return as_output(returned, case.messages)

    async def call(self, case: Case, repeat: int) -> Any:
        values = {
            name: own_copy(value)
            for name, source in self._sources.items()
            if (value := shown(case, source)) is not None or name in self.code.required
        }
        return await self.code.call(values, repeat)

    def settings(self) -> Any:
        return self.code.settings()
