"""What an agent from pydantic-ai or the OpenAI Agents SDK needs from a run, whichever it is."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from workbench.agents.base import Agent, BadCase
from workbench.agents.callables import own_copy
from workbench.agents.chat import with_tool_results
from workbench.agents.fingerprint import fingerprint
from workbench.agents.mocks import Mocks
from workbench.agents.outputs import as_output
from workbench.agents.pauses import Decisions
from workbench.agents.threads import WORLD
from workbench.errors import InputError
from workbench.messages import to_openai
from workbench.models.meter import Meter, current_meter
from workbench.models.sdk_usage import charge
from workbench.records import Case, Message, Output
from workbench.spans.recorder import Call, current
from workbench.spans.snapshots import snapshot

DENIED = "The tool call was denied."


class Turn:
    """One answer: what the case mocks and decides, and the model calls that must be accounted."""

    def __init__(self, case: Case) -> None:
        self.mocks, self.decisions = Mocks(case), Decisions(case)
        self._meter = current_meter.get() or Meter()
        self._began, self._seen = 0.0, 0

    def before_model(self) -> None:
        self._began, self._seen = perf_counter(), self._meter.sdk_replies

    def after_model(self, model: str, prompt: Any, reply: Any, usage: Any) -> None:
        """Charge and record a call that was not seen as it was sent, such as one through boto3."""
        if self._meter.sdk_replies != self._seen:
            return
        counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        charge(own := Meter(), {"usage": counts}, model)
        assert own.last_reply
        self._meter.add(model, own.last_reply)
        if parent := current():
            call = parent.begin(model, "model", snapshot(prompt))
            call.began, call.cost = self._began, own.cost
            call.input_tokens, call.output_tokens = own.input_tokens, own.output_tokens
            call.end(reply)


class FrameworkAgent(Agent):
    is_users_code = True
    dependencies: str
    """The framework's word for what its tools are handed, and so the field that holds it."""

    def __init__(self, agent: Any) -> None:
        self.agent, self.name = agent, agent.name or "agent"

    @abstractmethod
    def history(self, messages: list[Message]) -> list[Any]:
        """Return the conversation in the framework's form. Raises `BadCase` if it has none."""

    @abstractmethod
    async def run(self, history: list[Any], dependencies: Any, turn: Turn) -> Any: ...

    def prepare(self, cases: Sequence[Case]) -> None:
        super().prepare(cases)
        for case in cases:
            if any(isinstance(message.get("content"), list) for message in case.messages):
                try:
                    self._history(case)
                except BadCase as error:
                    raise InputError(f'The case "{case.id}": {error}') from None

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        turn, given = Turn(case), case.fields.get(self.dependencies)
        dependencies = case.fields.get(WORLD) if given is None else own_copy(given)
        output = as_output(await self.run(self._history(case), dependencies, turn), case.messages)
        turn.decisions.note_in(output)
        return output

    def settings(self) -> Any:
        return fingerprint(self.agent)

    def _history(self, case: Case) -> list[Any]:
        return self.history(to_openai(with_tool_results(case.messages)))


def left_paused(call: Call | None) -> None:
    """Say that a tool's span only stopped to wait for a person, and did not run to its end."""
    if call:
        call.seconds = call.result = None


def unknown_part(part: dict[str, Any], role: str) -> BadCase:
    return BadCase(f'This agent can\'t be given a part of type "{part["type"]}" from the {role}.')
