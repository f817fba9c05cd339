"""An agent at a URL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from workbench.agents.base import Agent, AgentFailed, case_value
from workbench.agents.crashes import GATEWAY_ERRORS, Crashed, CrashRecovery
from workbench.agents.http_reply import read_reply
from workbench.errors import InputError, RunStopped, WorkbenchError, one_or_more
from workbench.loops import DeadlineExceeded, run_sync, within
from workbench.messages.conversations import GREETING
from workbench.models.backend import GaveUp, Refused, Throttled, Unavailable, Unreachable
from workbench.models.calls import with_retries
from workbench.models.failures import explanation, retry_after_s, throttled
from workbench.models.http import Address, Response
from workbench.models.meter import Meter, current_meter
from workbench.models.prices import Pricing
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
    """Make an agent that posts each case to a URL.

    Args:
        url: The address that takes the POST.
        headers: Sent with every request, such as `{"Authorization": ...}`.
        kind: A "conversation" agent is sent `{"messages": [...]}`, and a "general" one
            `{"input": "..."}`.
        inputs: Added to every request's body.
        fields: The case's fields to add to the body. One called "inputs" holds an object, whose
            keys are added.
        model: Added to every request's body. It also names the agent, and prices its tokens.
        timeout: The seconds allowed for one reply. None is the run's `timeout`.

    Returns:
        An agent to pass to `wb.evaluate`. Its `verify()` sends one trial message.

    Example:
        >>> wb.http_agent("http://localhost:8000/chat", fields=["language"])
        <agent localhost:8000/chat>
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
        self._pricing = Pricing(model) if model else None
        if self._pricing:
            self._pricing.cost(0, 0)  # Reads the price list now, and not within a call's latency.
        self._recovery = CrashRecovery(address)

    def verify(self, message: str = GREETING) -> Verification:
        """Send one message, with no retry, to check that the agent is set up rightly.

        Args:
            message: What the user says.

        Returns:
            The reply, or what is wrong with it. It is true if the reply is well formed.
        """
        case = Case("verify", [{"role": "user", "content": message}])
        try:
            sent = self._send(self._body(case), self.timeout or VERIFY_TIMEOUT_S, Meter())
            return Verification(self.address.shown, output=run_sync(sent))
        except WorkbenchError as error:
            return Verification(self.address.shown, redact_error(str(error)))

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        body = self._body(case)
        meter = current_meter.get() or Meter()
        meter.pay()
        meter.server = self.address.shown
        timeout = self.timeout or meter.timeout
        delivered = meter.resent  # Requests that reached the agent, which may have acted on them.

        async def send() -> Output:
            nonlocal delivered
            meter.resent = max(meter.resent, delivered)
            delivered += 1
            try:
                return await self._send(body, timeout, meter)
            except (Throttled, Unreachable):
                delivered -= 1
                raise

        try:
            return await self._recovery.send(
                lambda: with_retries(self.address.shown, send, meter), meter
            )
        except GaveUp as error:
            raise AgentFailed(str(error)) from error  # Here the server is what is under test.

    def settings(self) -> Any:
        inputs = {name: value for name, value in self.inputs.items() if not is_secret_name(name)}
        return self.address.shown, self.needs, inputs, self.model

    def may_act(self) -> bool:
        return True

    def servers(self) -> list[str]:
        return [self.address.shown]

    def _body(self, case: Case) -> dict[str, Any]:
        sent = {name: case.fields[name] for name in self.fields if name in case.fields}
        if isinstance(sent.get("inputs"), dict):
            sent = sent.pop("inputs") | sent
        asked = {self.needs[0]: case_value(case, self.needs[0])}
        return self.inputs | sent | asked | ({"model": self.model} if self.model else {})

    async def _send(self, body: dict[str, Any], timeout: float, meter: Meter) -> Output:
        try:
            response = await within(self.address.post(body), timeout, meter.overtime)
        except DeadlineExceeded:
            raise AgentFailed(f"The agent gave no reply in {timeout:g} s.") from None
        except Unreachable:
            raise
        except Unavailable as broken:
            raise Crashed(str(broken)) from None
        try:
            if response.status != 200:
                raise self._failure(response, meter)
            self._has_answered = True
            output = read_reply(response.body)
        except WorkbenchError:
            _charge(meter, response.body)
            raise
        if output.cost is None and self._pricing:
            output.cost = self._pricing.cost(output.input_tokens, output.output_tokens)
        if output.cost is not None:
            output.cost += meter.cost or 0.0
        return output

    def _failure(self, response: Response, meter: Meter) -> WorkbenchError:
        """Return the error that a status other than 200 stands for."""
        said = f"The agent answered {response.status}, not 200: {explanation(response.text)}"
        if response.status == 429:
            return throttled(said, response.text, response.headers)
        if response.status == 503:
            return Unavailable(said, retry_after_s(response.headers))
        if response.status in GATEWAY_ERRORS:
            return Crashed(said)
        if response.status == 401 or (response.status == 403 and not self._has_answered):
            return RunStopped(f'{said} Check its headers, such as {{"Authorization": ...}}.')
        if response.status in (301, 302, 307, 308, 404, 405) and not self._has_answered:
            return RunStopped(
                f"{said} Check that {self.address.shown} is the path that takes POST."
            )
        if 400 <= response.status < 500:
            meter.failure = Refused(said)
        return AgentFailed(said)


def _charge(meter: Meter, body: bytes) -> None:
    """Add the cost that a failed reply states, if it states one."""
    with suppress(ValueError, LookupError, TypeError):
        if (cost := orjson.loads(body)["metrics"]["cost"]) >= 0:
            meter.cost = (meter.cost or 0.0) + cost
