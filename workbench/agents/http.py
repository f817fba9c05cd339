"""An agent at a URL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson

from workbench.agents.base import Agent, AgentFailed, BadCase, case_field, case_value
from workbench.agents.crashes import GATEWAY_ERRORS, Crashed, CrashRecovery
from workbench.agents.http_reader import ReplyReader
from workbench.agents.http_request import RequestTemplate
from workbench.agents.http_stream import Arrival
from workbench.agents.reply_paths import ReplyPaths
from workbench.agents.threads import CONVERSATION_ID, Thread, thread_of
from workbench.errors import InputError, RunStopped, WorkbenchError, one_or_more
from workbench.loops import DeadlineExceeded, run_sync, within
from workbench.messages.conversations import GREETING
from workbench.models.backend import GaveUp, Refused, Throttled, Unavailable, Unreachable
from workbench.models.calls import with_retries
from workbench.models.failures import explanation, retry_after_s, throttled
from workbench.models.http import Address, Response
from workbench.models.meter import Meter, current_meter
from workbench.models.prices import Pricing
from workbench.records import Case, Message, Output
from workbench.secrets import (
    MAX_SECRET_LENGTH,
    is_secret_name,
    redact,
    redact_error,
    remember_named,
)

VERIFY_TIMEOUT_S = 30.0


def http_agent(
    url: str,
    headers: Mapping[str, str] | None = None,
    *,
    request: Mapping[str, Any] | Sequence[Any] | str | None = None,
    reply: str | Mapping[str, str | Sequence[str]] | None = None,
    done: str | Literal[False] | None = None,
    kind: Literal["conversation", "general"] = "conversation",
    inputs: Mapping[str, Any] | None = None,
    fields: Sequence[str] = (),
    model: str | None = None,
    timeout: float | None = None,
) -> HttpAgent:
    """Make an agent that posts each case to a URL, and reads its JSON or its stream.

    Args:
        url: The address that takes the POST.
        headers: Sent with every request, such as `{"Authorization": ...}`.
        request: The JSON to post, as in `{"query": "{{input}}", "id": "{{conversation_id}}"}`.
            `{{messages}}` and the case's fields are filled in too, as they are in the URL and the
            headers. Without it, the body is made of `kind`, `inputs`, `fields` and `model`.
        reply: The path to the text in the reply, or in each event of a stream, such as
            "data.answer". Or a dict of paths: `text`, `tool_calls`, `input_tokens`,
            `output_tokens`, `cost`, `finish_reason`, `error`, `conversation_id`, and any step.
            Its `event` names the kind of event that holds the text.
        done: The name or data of the event that ends a stream, if it is not a usual one such as
            "[DONE]". False says that a stream is whole when the service closes it.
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
    if request is not None and (inputs or named or kind != "conversation"):
        raise InputError("request is the whole body. Put kind, inputs and fields in its template.")
    if not (done is None or done is False or (isinstance(done, str) and done)):
        raise InputError(f'done is {done!r}. Expected an event\'s name or data, such as "end".')
    template = RequestTemplate(url, headers, request)
    reader = ReplyReader(ReplyPaths.read(reply), done, is_custom=request is not None)
    return HttpAgent(template, reader, kind, dict(inputs or {}), named, model, timeout)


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


class _Request(NamedTuple):
    address: Address
    body: Any
    asked: list[Message]
    thread: Thread


class HttpAgent(Agent):
    def __init__(
        self,
        template: RequestTemplate,
        reader: ReplyReader,
        kind: str,
        inputs: dict[str, Any],
        fields: list[str],
        model: str | None,
        timeout: float | None,
    ) -> None:
        remember_named({name: value for name, value in inputs.items() if isinstance(value, str)})
        self.template, self.reader = template, reader
        self.address = address = template.address
        self.inputs, self.fields = inputs, fields
        self.model, self.timeout = model, timeout
        self.name = model or address.shown.partition("://")[2].rstrip("/")
        usual = ["input" if kind == "general" else "messages", *fields]
        self.needs = (*dict.fromkeys([*(usual if template.body is None else ()), *template.names]),)
        self.may_have_steps = bool(reader.reply.steps)
        self._gives_ids = CONVERSATION_ID in reader.reply.paths
        if self._gives_ids and CONVERSATION_ID not in self.needs:
            raise InputError("reply names a conversation_id. Send it back as {{conversation_id}}.")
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
            sent = self._send(self._request(case), self.timeout or VERIFY_TIMEOUT_S, Meter())
            return Verification(self.address.shown, output=run_sync(sent))
        except WorkbenchError as error:
            return Verification(self.address.shown, redact_error(str(error)))

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        request = self._request(case)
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
                return await self._send(request, timeout, meter)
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
        usual = self.address.shown, self.needs, inputs, self.model
        if not (self.template.names or self.reader.is_custom):
            return usual
        return *usual, self.template.settings(), self.reader.settings()

    def may_act(self) -> bool:
        return True

    def servers(self) -> list[str]:
        return [self.address.shown]

    def _request(self, case: Case) -> _Request:
        values = {name: case_value(case, name) for name in self.template.names}
        if "input" in values and case.input is None:
            raise BadCase("It has no message from the user to fill {{input}} with.")
        thread = thread_of(case.fields) or Thread()
        if self._gives_ids:
            values[CONVERSATION_ID] = thread.kept.get(self)
        body = self._body(case) if self.template.body is None else self.template.fill_body(values)
        return _Request(self.template.fill_address(values), body, case.messages, thread)

    def _body(self, case: Case) -> dict[str, Any]:
        sent = {name: v for name in self.fields if (v := case_field(case, name)) is not None}
        if isinstance(sent.get("inputs"), dict):
            sent = sent.pop("inputs") | sent
        asked = {self.needs[0]: case_value(case, self.needs[0])}
        return self.inputs | sent | asked | ({"model": self.model} if self.model else {})

    async def _send(self, request: _Request, timeout: float, meter: Meter) -> Output:
        arrival = Arrival(self.reader.done or None)
        response = await self._post(request, arrival, timeout, meter)
        try:
            if response.status != 200 and not (response.status == 201 and self.reader.is_custom):
                raise self._failure(response, meter)
            self._has_answered = True
            read = self.reader.read(response, arrival, request.asked)
        except WorkbenchError:
            _charge(meter, response.body)
            raise
        if self._gives_ids:
            if read.conversation_id is not None:
                request.thread.kept[self] = read.conversation_id
            elif self not in request.thread.kept:
                raise AgentFailed("The reply has no conversation_id where reply= says that it is.")
        output = read.output
        if output.cost is None and self._pricing:
            output.cost = self._pricing.cost(output.input_tokens, output.output_tokens)
        if output.cost is not None:
            output.cost += meter.cost or 0.0
        return output

    async def _post(
        self, request: _Request, arrival: Arrival, timeout: float, meter: Meter
    ) -> Response:
        try:
            return await within(
                arrival.post(request.address, request.body), timeout, meter.overtime
            )
        except DeadlineExceeded:
            did = "did not end its stream" if arrival.is_stream else "gave no reply"
            raise AgentFailed(f"The agent {did} in {timeout:g} s.") from None
        except Unreachable:
            raise
        except Unavailable as broken:
            # A stream that raises can't answer 500 any more, and is no more to be sent again.
            if arrival.is_stream and await self._recovery.is_up():
                last = b"".join(arrival.chunks)[-MAX_SECRET_LENGTH:].decode(errors="replace")
                last = redact(last, in_error=True)[-200:]
                raise AgentFailed(f"The stream broke off after {last!r}") from None
            raise Crashed(str(broken)) from None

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
