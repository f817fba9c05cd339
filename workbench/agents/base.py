"""The base class of agents, and the values of a case that an agent may ask for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence, Set
from itertools import pairwise
from typing import Any, TypeVar

from workbench.agents.mocks import MOCKS, checked_mocks, mocks_of
from workbench.agents.pauses import Decisions
from workbench.agents.threads import CONVERSATION_ID, Thread, new_id, new_thread
from workbench.errors import InputError, WorkbenchError, choices
from workbench.loops import run_sync
from workbench.messages import for_agent, read_messages
from workbench.messages.speakers import is_response
from workbench.models.backend import Backend
from workbench.records import Case, Message, Output, dump_json
from workbench.tables import schema
from workbench.text.names import USER_MESSAGE_NAMES

T = TypeVar("T")

HIDDEN_FROM_AGENTS = ("expected", "criteria", "key_points", "expected_tool_calls", "output", "case")
_OF_AN_OUTCOME = {
    *("error", *schema.MEASURES, "latency_ms", "finish_reason"),
    *("tool_calls", "output_tool_calls", "steps", "spans", "passed", "item", "redacted"),
    *(schema.DAMAGED, schema.UNRECORDED, schema.OUTLINE, schema.RESUMED),
    *(schema.PAUSED_CALLS, schema.PAUSE_DENIED),
}
"""What a trace, a log or a run's output says of how an earlier request went."""
_OF_A_RECORD = ("spans", "span_id", "latency_s", "latency_ms", schema.DAMAGED)


class AgentFailed(WorkbenchError):
    """The agent's own failure. Its message is shown without the exception's name."""


class BadCase(WorkbenchError):
    """No agent could answer this case, so its row is an `error`: its clip is corrupt, say."""


class Agent(ABC):
    """What a run asks for its outputs. Call one directly to try it on a message."""

    name: str = "agent"
    needs: tuple[str, ...] = ("messages",)
    """The names that it asks of each case."""
    is_users_code: bool = False
    """If so, it may hang or call a model out of our sight, and the engine guards against both."""
    caveat: str = ""
    """What a reader must know about its figures. A run shows it beneath them."""
    meters_itself: bool = False
    """If so, its job also pays for other calls, so its outputs must state their own usage."""
    may_have_steps: bool = True
    """Whether its outputs can hold `steps`, for evaluators that ask for them."""
    takes_whole_cases: bool = False
    """If so, it takes a case's turns by itself, and hides its fields from the agent within."""
    provider_is_under_test: bool = False
    """If so, a case that its provider keeps failing on is its own failure, and is not left out."""

    @abstractmethod
    async def answer(self, case: Case, repeat: int = 0) -> Output:
        """Anything raised becomes an `agent_error` row, unless it is a provider's failure."""

    def settings(self) -> Any:
        """Return what decides its outputs, as JSON values. Only their hash is stored."""
        return self.name

    def backends(self) -> list[Backend]:
        return []

    def servers(self) -> list[str]:
        """Return the servers that it calls, as far as they are known before it runs."""
        return [backend.server for backend in self.backends()]

    def may_act(self) -> bool:
        """Whether answering may have side effects, which a retry would repeat."""
        return self.is_users_code or bool(self.tool_names())

    def tool_names(self) -> set[str]:
        """Return the tools that it runs, as far as they are known before it runs."""
        return set()

    def mockable_tools(self) -> Collection[str]:
        """Return the tools for which it applies a case's mocks."""
        return ()

    def known_tools(self) -> Collection[str]:
        """Return every tool that it is seen to hold, against which names are checked for slips."""
        return {*self.tool_names(), *self.mockable_tools()}

    @property
    def keeps_history(self) -> bool:
        """Whether it remembers the earlier turns of a conversation by itself."""
        return CONVERSATION_ID in self.needs

    @property
    def has_hidden_state(self) -> bool:
        """Whether a turn may leave more behind than its messages show."""
        return self.keeps_history

    async def converse(self, case: Case, talk: Callable[[Thread], Awaitable[T]]) -> T:
        """Open a thread for the conversation that starts with `case`, which `talk` then holds."""
        with new_thread() as thread:
            return await talk(thread)

    def prepare(self, cases: Sequence[Case]) -> None:
        """Raise `InputError`, before any call is paid for, if these cases can't be answered."""
        known = names_for_agents(cases) | input_keys(cases) | {CONVERSATION_ID}
        for name in self.needs:
            if name in HIDDEN_FROM_AGENTS:
                raise InputError(
                    f'The agent "{self.name}" asks for "{name}", which an agent never gets: it '
                    "would see the answer. Ask for input, messages or a field."
                )
            if name not in known and any(
                name in case.fields for case in cases if _hides(case, name)
            ):
                raise InputError(
                    f'The agent "{self.name}" asks for "{name}", which in these cases tells how an '
                    "earlier request went, so an agent never gets it. If it is an input, rename "
                    f'that column to "case_{name}".'
                )
            if name not in known:
                hint = choices(name, known)
                if name in ("input", "messages"):
                    hint += ' Rename a column: columns={"yours": "input"}, or -c yours=input.'
                elif name in USER_MESSAGE_NAMES and "input" in known:
                    hint = 'For the user\'s message, ask for "input".'
                raise InputError(
                    f'The agent "{self.name}" asks for "{name}", which no case has. {hint}'
                )
        if "input" in self.needs and "messages" not in self.needs:
            for case in cases:
                if len(case.messages) > 1 and not (self.keeps_history and _can_be_said(case)):
                    raise InputError(
                        f'The agent "{self.name}" takes only the last message, but the case '
                        f'"{case.id}" has earlier turns. Ask for "messages": a parameter of that '
                        'name, or ("placeholder", "{messages}") in a prompt.'
                    )
        if self.may_act():
            self._check_mocks_and_decisions(cases)

    def _check_mocks_and_decisions(self, cases: Sequence[Case]) -> None:
        tools = None
        for case in (case for case in cases if case.fields):
            Decisions(case)
            if not (mocks := mocks_of(case.fields)) or MOCKS in map(str.casefold, self.needs):
                continue
            if not (tools := tools or self.mockable_tools()):
                raise InputError(
                    f'The case "{case.id}" has mocks, which can\'t be applied to "{self.name}", so '
                    "its real tools would run. Mocks reach the tools of wb.tool_agent, and "
                    "LangChain tools that the agent holds and calls with invoke. Any other agent "
                    f'must ask for "{MOCKS}" and apply them itself.'
                )
            checked_mocks(mocks, tools, f'"{MOCKS}" in the case "{case.id}"')

    def refuse_answers(self, read: Set[str]) -> None:  # noqa: B027
        """Raise `InputError` if it would be given a field that evaluators `read` as an answer."""

    def __call__(self, conversation: str | dict[str, Any] | list[Message], **fields: Any) -> Output:
        """Try the agent once, outside any run.

        Args:
            conversation: One message, a structured input, or a list of messages.
            fields: The case's other fields, for an agent that asks for them.

        Returns:
            The agent's output.
        """
        structured = isinstance(conversation, dict)
        if isinstance(conversation, dict):
            conversation = dump_json(conversation)
        if isinstance(conversation, str):
            conversation = [{"role": "user", "content": conversation}]
        case = Case("trial", read_messages(conversation), fields=fields, structured=structured)
        self.prepare([case])
        if len(case.messages) > 1 and "messages" not in self.needs and self.keeps_history:
            raise InputError(f'"{self.name}" keeps its own history. Try it on one message.')
        return run_sync(self.answer(case))

    def __repr__(self) -> str:
        return f"<agent {self.name}>"


class Wrapper(Agent):
    """An agent that has another give its answers, each of which is metered by itself."""

    meters_itself = True

    def __init__(self, agent: Agent) -> None:
        self.agent, self.name, self.caveat = agent, agent.name, agent.caveat
        self.provider_is_under_test = agent.provider_is_under_test

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.agent.needs

    @property
    def keeps_history(self) -> bool:
        return self.agent.keeps_history

    @property
    def has_hidden_state(self) -> bool:
        return self.agent.has_hidden_state

    async def converse(self, case: Case, talk: Callable[[Thread], Awaitable[T]]) -> T:
        return await self.agent.converse(case, talk)

    def settings(self) -> Any:
        return self.agent.settings()

    def backends(self) -> list[Backend]:
        return self.agent.backends()

    def may_act(self) -> bool:
        return self.agent.may_act()

    def tool_names(self) -> set[str]:
        return self.agent.tool_names()

    def known_tools(self) -> Collection[str]:
        return self.agent.known_tools()

    def refuse_answers(self, read: Set[str]) -> None:
        self.agent.refuse_answers(read)


def _can_be_said(case: Case) -> bool:
    """Whether a history can be replayed by saying the user's turns again, one at a time."""
    roles = ["assistant" if is_response(each) else each["role"] for each in case.messages]
    is_doubled = ("user", "user") in pairwise(roles)
    return roles[-1] == "user" and not is_doubled and {*roles} <= {"user", "assistant"}


def names_in(cases: Sequence[Case]) -> set[str]:
    """Return the names for which at least one of these cases has a value."""
    names = {name for case in cases for name, value in case.fields.items() if value is not None}
    if any(case.messages for case in cases):
        names |= {"input", "messages"}
    if any(case.audio for case in cases):
        names.add("audio")
    return names


def names_for_agents(cases: Sequence[Case]) -> set[str]:
    """Return the names that an agent can ask of at least one of these cases."""
    names = names_in(cases)
    doubtful = {name.removeprefix("case_") for name in names} & {*_OF_AN_OUTCOME, "model"}
    given = {name for name in doubtful if any(case_field(c, name) is not None for c in cases)}
    return names - doubtful | given


def case_field(case: Case, name: str) -> Any:
    """Return a field as an agent gets it. A record keeps its request's `cost` as `case_cost`."""
    return case.fields.get(f"case_{name}" if _hides(case, name) else name)


def _hides(case: Case, name: str) -> bool:
    """Whether the case is the record of an earlier request, and `name` is of that one's outcome."""
    if name == "model":  # An export names the model that answered.
        return "span_id" in case.fields
    return name in _OF_AN_OUTCOME and is_record(case)


def is_record(case: Case) -> bool:
    """Whether a case is a request that was once made: a trace, or a row of a log or of a run."""
    fields = case.fields
    return (
        any(mark in fields for mark in _OF_A_RECORD)
        or {"case_id", "repeat"} <= fields.keys()
        or ("at" in fields and (case.output is not None or "error" in fields))
    )


def input_keys(cases: Sequence[Case]) -> set[str]:
    """Return the keys of the inputs that are objects. An agent may ask for them by name."""
    values = (case.input_value for case in cases if case.structured)
    return {key for value in values if isinstance(value, dict) for key in value}


def case_value(case: Case, name: str) -> Any:
    """Return what an agent gets when it asks a case for `name`, or None."""
    if name == "messages":
        return for_agent(case.messages)
    if name == "input":
        return case.input_value
    if name == "audio":
        return case.audio
    if name == CONVERSATION_ID and case.fields.get(name) is None:
        return new_id()
    if case.structured and isinstance(given := case.input_value, dict) and name in given:
        return given[name] if name not in case.fields or _hides(case, name) else case.fields[name]
    return case_field(case, name)
