"""An agent at a URL."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal

from workbench.agents.base import Agent, AgentFailed
from workbench.agents.contract import read_reply
from workbench.conversations import GREETING
from workbench.errors import InputError, RunStopped, WorkbenchError, one_or_more
from workbench.loops import run_sync
from workbench.models.backend import GaveUp, Throttled, Unavailable
from workbench.models.calls import with_retries
from workbench.models.failures import explanation, retry_after_s
from workbench.models.http import Address
from workbench.models.meter import Meter, current_meter
from workbench.records import Case, Output
from workbench.secrets import is_secret_name, redact_error, remember_named

VERIFY_TIMEOUT_S = 30.0


def http_agent(
    url: str,
    headers: Mapping[str, str] | None = None,
    *,
    kind: Literal["conversation", "general"] = "conversation",
    inputs: Mapping[str, Any] | None = None,
    fields: Sequence[str] = (),
    model: str | None = None,
    timeout: float | None = None,
) -> HttpAgent:
    """An agent that is posted `{"messages": [...]}`, or `{"input": "..."}` if it is "general".

    `inputs` and `model` are added to every request, and so are the case's `fields` that are named
    here. A field called "inputs" holds an object, whose keys are added. `timeout` is the seconds
    allowed for one reply, if not the run's.
    """
    if kind not in ("conversation", "general"):
        raise InputError(f'kind is {kind!r}. Expected "conversation" or "general".')
    named = one_or_more(fields)
    return HttpAgent(Address(url, headers), kind, dict(inputs or {}), named, model, timeout)


@dataclass(frozen=True)
class Verification:
    """What one trial request showed. It is true if the reply kept to the contract."""

    url: str
    error: str | None = None
    output: Output | None = None

    @property
    def ok(self) -> bool:
        return self.error is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.output is None:
            return f"{self.url} is not ready: {self.error}"
        calls = ", ".join(call["name"] for call in self.output.tool_calls) or "none"
        said = redact_error(self.output.text)[:200]
        return f"{self.url} is ready. It replied {said!r}; tool calls: {calls}."


class HttpAgent(Agent):
    may_have_steps = False

    def __init__(
        self,
        address: Address,
        kind: str,
        inputs: dict[str, Any],
        fields: list[str],
        model: str | None,
        timeout: float | None,
    ) -> None:
        remember_named({name: value for name, value in inputs.items() if isinstance(value, str)})
        self.address, self.inputs, self.fields = address, inputs, fields
        self.model, self.timeout = model, timeout
        self.name = model or address.shown.partition("://")[2].rstrip("/")
        self.needs = ("input" if kind == "general" else "messages", *fields)
        self._has_answered = False

    def verify(self, message: str = GREETING) -> Verification:
        """Send one message, once, and say what is wrong with the reply, if anything."""
        case = Case("verify", [{"role": "user", "content": message}])
        try:
            sent = self._send(self._body(case), self.timeout or VERIFY_TIMEOUT_S)
            return Verification(self.address.shown, output=run_sync(sent))
        except WorkbenchError as error:
            return Verification(self.address.shown, redact_error(str(error)))

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        body = self._body(case)
        meter = current_meter.get() or Meter()
        meter.pay()
        timeout = self.timeout or meter.timeout
        try:
            return await with_retries(self.address.shown, lambda: self._send(body, timeout))
        except GaveUp as error:
            if isinstance(error.__cause__, Throttled):
                raise
            raise AgentFailed(str(error)) from error  # Here the server is what is under test.

    def settings(self) -> Any:
        inputs = {name: value for name, value in self.inputs.items() if not is_secret_name(name)}
        return self.address.shown, self.needs, inputs, self.model

    def _body(self, case: Case) -> dict[str, Any]:
        sent = {name: case.fields[name] for name in self.fields if name in case.fields}
        if isinstance(sent.get("inputs"), dict):
            sent = sent.pop("inputs") | sent
        asked = {self.needs[0]: getattr(case, self.needs[0])}
        return self.inputs | sent | asked | ({"model": self.model} if self.model else {})

    async def _send(self, body: dict[str, Any], timeout: float) -> Output:
        began = monotonic()
        try:
            async with asyncio.timeout(timeout):
                response = await self.address.post(body)
        except TimeoutError:
            raise AgentFailed(f"The agent gave no reply in {timeout:g} s.") from None
        if response.status == 200:
            self._has_answered = True
            output = read_reply(response.body)
            if output.latency_s is None:
                output.latency_s = monotonic() - began
            return output

        said = f"The agent answered {response.status}, not 200: {explanation(response.text)}"
        if response.status == 429:
            raise Throttled(said, retry_after_s(response.headers))
        if response.status in (502, 503, 504):
            raise Unavailable(said)
        if response.status == 401 or (response.status == 403 and not self._has_answered):
            raise RunStopped(f'{said} Check its headers, such as {{"Authorization": ...}}.')
        if response.status in (301, 302, 307, 308, 404, 405) and not self._has_answered:
            raise RunStopped(f"{said} Check that {self.address.shown} is the path that takes POST.")
        raise AgentFailed(said)
