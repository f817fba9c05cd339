"""A user's function, chain or graph as an agent."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence, Set
from typing import Any

from workbench.agents.base import (
    HIDDEN_FROM_AGENTS,
    Agent,
    AgentFailed,
    case_value,
    input_keys,
    names_for_agents,
)
from workbench.agents.callables import (
    Function,
    UsersCode,
    own_copy,
)
from workbench.agents.chat import chat_agent
from workbench.agents.late_replies import with_late_reply
from workbench.agents.mocks import MOCKS, Mocks, mocks_of
from workbench.agents.outputs import REPLY_KEYS, as_output, without_echo
from workbench.agents.pauses import Decisions, without_pause
from workbench.agents.streams import is_stream, read_stream
from workbench.agents.threads import CONVERSATION_ID, WORLD, current_thread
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
    # Neither framework is imported unless it is in use.
    bases = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(agent).__mro__}
    if ("pydantic_ai", "AbstractAgent") in bases:
        from workbench.agents.pydantic_agent import PydanticAgent

        return PydanticAgent(agent)
    if ("agents", "Agent") in bases:
        from workbench.agents.openai_agent import OpenAIAgent

        return OpenAIAgent(agent)
    if hasattr(agent, "backend") and not hasattr(agent, "bound"):
        return chat_agent(agent)
    if code := users_code(agent):
        return CodeAgent(code)
    raise InputError(
        f"A {type(agent).__name__} is not an agent. Expected a function, a LangChain runnable or "
        "graph, an Agent of pydantic-ai or the OpenAI Agents SDK, wb.chat_agent(model, system), "
        "wb.http_agent(url), or None for recorded outputs."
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
        self._graph = getattr(code, "graph", None)

    @property
    def is_heavy(self) -> bool:
        """Whether to send it to a worker. One with a history or a world here must stay here."""
        if self._graph:  # LangGraph's markers don't survive pickling, so a copy can't run.
            return False
        if (thread := current_thread.get()) and (thread.has_world or self.keeps_history):
            return False
        return self.code.is_heavy and not {CONVERSATION_ID, WORLD} & {*self.needs}

    @property
    def keeps_history(self) -> bool:
        return super().keeps_history or bool(self._graph and self._graph.has_checkpointer)

    @property
    def has_hidden_state(self) -> bool:
        return super().keeps_history or bool(self._graph and self._graph.has_hidden_state)

    def mockable_tools(self) -> Collection[str]:
        from workbench.agents.langchain_tools import mockable_tools

        return mockable_tools(self._callee())

    def known_tools(self) -> Collection[str]:
        if "langchain_core.tools" not in sys.modules:  # It holds none, and that is slow to import.
            return ()
        from workbench.agents.langchain_tools import tools_in

        return tools_in(self._callee())

    def _callee(self) -> Any:
        return (
            self.code.function if isinstance(self.code, Function) else vars(self.code)["runnable"]
        )

    @property
    def is_one_call(self) -> bool:
        """Whether it is just a prompt and our model, so that its output says all that it did."""
        return not self.code.is_heavy

    def prepare(self, cases: Sequence[Case]) -> None:
        known = with_keys(names_for_agents(cases))
        required = self.code.required
        known |= {CONVERSATION_ID} & {*required}
        # A chain, a graph or several parameters take an object's keys. A lone one takes it whole.
        if len(required) > 1 or self.code.takes_dict:
            known |= input_keys(cases)
        wanted = [*required, *(name for name in self.code.optional if name in known)]
        self._sources = {name: name for name in wanted}
        lone_unknown = len(required) == 1 and required[0] not in {*known, *HIDDEN_FROM_AGENTS}
        if lone_unknown and not {self.usual_input, "messages"} & {*wanted}:
            self._sources[required[0]] = self.usual_input
        if self._graph and not any(case.structured for case in cases):
            self._sources |= dict.fromkeys(self._unfilled_questions(), self.usual_input)
        if not wanted:
            raise InputError(
                f'The agent "{self.name}" asks for nothing that the cases have. Name its '
                f"parameters after what it needs: {', '.join(sorted(known))}."
            )
        self.needs = tuple(self._sources.values())
        super().prepare(cases)
        if self._graph:
            self._graph.prepare(cases)

    def _unfilled_questions(self) -> list[str]:
        """Return the keys beside a graph's `messages` that are for the user's message too.

        A `query` or a `message` may be the graph's own work, unless its `input_schema` lists it.
        """
        unsure = {"query", "message"} & {*self.code.state_keys}
        names = {*USER_MESSAGE_NAMES} - unsure - {*self._sources}
        has_messages = self._sources.get("messages") == "messages"
        return [name for name in self.code.optional if has_messages and name in names]

    def refuse_answers(self, read: Set[str]) -> None:
        for name in self.code.state_keys:
            if name in self._sources and name in {*read, *REPLY_KEYS} - {"input"}:
                raise InputError(
                    f'The graph "{self.name}" has "{name}" in its state, and so do the cases, '
                    "where it may be the right answer. If it is, rename that column to "
                    '"expected", or any name that the state lacks. If the graph should get it, '
                    "list it in StateGraph(input_schema=)."
                )

    @offloadable
    async def answer(self, case: Case, repeat: int = 0) -> Output:
        if not self.code.is_heavy:  # A prompt and a model, with no tool or graph.
            return await self._answer(case, repeat)
        if mocks_of(case.fields) and MOCKS not in map(str.casefold, self.needs):
            from workbench.agents.langchain_tools import applied

            with applied(Mocks(case)):
                return await self._answer_unless_paused(case, repeat)
        return await self._answer_unless_paused(case, repeat)

    async def _answer_unless_paused(self, case: Case, repeat: int) -> Output:
        if self._graph:
            output = await self._answer(case, repeat, decisions := Decisions(case))
            decisions.note_in(output)
            return output
        if "langgraph.pregel" not in sys.modules:
            return await self._answer(case, repeat)
        from workbench.agents.graphs import unless_paused

        return await unless_paused(self._answer(case, repeat))

    async def _answer(self, case: Case, repeat: int, decisions: Decisions | None = None) -> Output:
        returned = without_pause(await self.call(case, repeat, decisions))
        if is_stream(returned):
            return await read_stream(returned, case.messages)
        returned = returned if self._graph else with_late_reply(returned)
        return as_output(without_echo(returned, case.input), case.messages)

    async def call(self, case: Case, repeat: int, decisions: Decisions | None = None) -> Any:
        values = {
            name: value if source == WORLD and current_thread.get() else own_copy(value)
            for name, source in self._sources.items()
            if (value := case_value(case, source)) is not None or name in self.code.required
        }
        turn = [(case, decisions)] if decisions else []  # Only a graph takes that.
        try:
            return await self.code.call(values, repeat, *turn)
        except KeyError as error:
            unsent = [name for name in self.code.optional if name not in values]
            if not (self._graph and error.args and error.args[0] in unsent):
                raise
            raise AgentFailed(
                f"KeyError: {error}. The graph was sent {', '.join(values)}. If it needs "
                f"{error} from its caller, give the case a field of that name."
            ) from error
        except (TypeError, AttributeError) as error:
            entrypoint = self._graph and self._graph.entrypoint
            if not (entrypoint and (advice := entrypoint.advice(values))):
                raise
            raise AgentFailed(f"{type(error).__name__}: {error}. {advice}") from error

    def settings(self) -> Any:
        return self.code.settings()
