"""A user's function, chain or graph as an agent."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any

from workbench.agents.base import HIDDEN_FROM_AGENTS, Agent, case_value, input_keys, names_in
from workbench.agents.callables import (
    Function,
    State,
    UsersCode,
    own_copy,
)
from workbench.agents.chat import chat_agent
from workbench.agents.outputs import REPLY_KEYS, as_output
from workbench.errors import InputError
from workbench.models.offload import offloadable
from workbench.records import Case, Output
from workbench.tables.grids import with_keys
from workbench.text.names import USER_MESSAGE_NAMES


def users_code(code: Any) -> UsersCode | None:
    """Wrap a function, chain or graph. Return None for anything else."""
    if hasattr(code, "ainvoke"):
        from workbench.agents.chains import Chain  # LangChain is slow to import.

        return Chain(code)
    return Function(code) if callable(code) and not isinstance(code, type) else None


def as_agent(agent: Any) -> Agent:
    """Return the `Agent` for whatever a user passed as one."""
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
    """What a single parameter gets, if the cases have nothing of its name."""

    def __init__(self, code: UsersCode) -> None:
        self.code = code
        self.name = "agent" if code.name == "lambda" else code.name
        self._sources: dict[str, str] = {}
        """For each parameter, the name of the case's value that it gets."""

    @property
    def is_heavy(self) -> bool:
        """Whether to send it to a worker. One that keeps its own history must stay here."""
        return self.code.is_heavy and "conversation_id" not in self.needs

    @property
    def is_one_call(self) -> bool:
        """Whether it is just a prompt and our model, so that its output says all that it did."""
        return not self.code.is_heavy

    def prepare(self, cases: Sequence[Case]) -> None:
        known = with_keys(names_in(cases))
        required = self.code.required
        # A chain, a graph or several parameters take an object's keys. A lone one takes it whole.
        if len(required) > 1 or self.code.takes_dict:
            known |= input_keys(cases)
        wanted = [*required, *(name for name in self.code.optional if name in known)]
        self._sources = {name: name for name in wanted}
        lone_unknown = len(required) == 1 and required[0] not in {*known, *HIDDEN_FROM_AGENTS}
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
        for name in self.code.state_keys:
            if name in self._sources and name in {*read, *REPLY_KEYS} - {"input"}:
                raise InputError(
                    f'The graph "{self.name}" has "{name}" in its state, and so do the cases, '
                    "where it may be the right answer. If it is, rename that column to "
                    '"expected". If the graph should get it, list it in StateGraph(input_schema=).'
                )

    @offloadable
    async def answer(self, case: Case, repeat: int = 0) -> Output:
        returned = await self.call(case, repeat)
        if isinstance(returned, dict) and any(key in returned for key in REPLY_KEYS):
            returned = _without_echoed_input(returned, case)
        return as_output(returned, case.messages)

    async def call(self, case: Case, repeat: int) -> Any:
        values = {
            name: own_copy(value)
            for name, source in self._sources.items()
            if (value := case_value(case, source)) is not None or name in self.code.required
        }
        return await self.code.call(values, repeat)

    def settings(self) -> Any:
        return self.code.settings()


def _without_echoed_input(returned: dict[Any, Any], case: Case) -> dict[Any, Any]:
    """Drop the user's message, which comes back when a function returns its chain's result."""
    names = (*USER_MESSAGE_NAMES, "prompt")
    echoed = {
        key
        for key, value in returned.items()
        if str(key).endswith(names) and isinstance(value, str) and value == case.input
    }
    if not (case.input and echoed):
        return returned
    return State({key: value for key, value in returned.items() if key not in echoed})
