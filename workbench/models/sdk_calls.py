"""Paces, retries and meters the model calls that users' code makes through a provider's own SDK.

Every SDK sends through httpx, aiohttp or requests, so those are wrapped. A wrapper acts only inside
a run's function or chain, and only on a request to a model. A refused request is sent again by
itself, so the function around it, and any tool that it has run, is never repeated. Inside a trace,
a request is only recorded.
"""

from __future__ import annotations

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from time import perf_counter
from typing import Any

import orjson

from workbench.errors import RunStopped, WorkbenchError
from workbench.loops import in_thread, run_sync
from workbench.messages.values import first_of
from workbench.models import failures
from workbench.models.backend import GaveUp, Unavailable, Unreachable
from workbench.models.calls import with_retries
from workbench.models.meter import Meter, current_meter, watched_meter
from workbench.models.sdk_usage import StreamUsage, charge
from workbench.secrets import public_url
from workbench.spans.recorder import Call, current, model_call
from workbench.spans.totals import FIGURES

_ENDPOINT = re.compile(
    r"/(chat/completions|completions|responses|messages|embeddings|api/chat|api/generate)$"
    r"|/models/(?P<model>[^/]+):(generateContent|streamGenerateContent)$"
)


class _Call:
    """One request to a model."""

    def __init__(self, meter: Meter, server: str, model: str) -> None:
        self.meter, self.server, self.model = meter, server, model
        self.who = f"{model} at {server}"
        self.is_paced = meter is watched_meter.get()
        self.span: Call | None = None
        self.owns_span = self.keeps_reply = False

    @classmethod
    def find(cls, method: Any, url: Any, body: Callable[[], Any]) -> _Call | None:
        meter, parent = watched_meter.get(), current()
        if parent and parent.is_sending:
            parent = None
        if meter is None and parent and not current_meter.get():
            meter = Meter()
        if meter is None or meter.has_ended or str(method).upper() != "POST":
            return None
        address = str(url).partition("?")[0]
        if not (endpoint := _ENDPOINT.search(address)):
            return None
        sent: dict[str, Any] = {}
        with suppress(ValueError, LookupError, TypeError, RuntimeError):  # Not JSON, or unread.
            sent = dict(given if isinstance(given := body(), dict) else orjson.loads(given))
        if not isinstance(model := endpoint["model"] or sent.get("model"), str):
            return None
        call = cls(meter, public_url(address[: endpoint.start()]), model)
        if parent:
            call.span = model_call(parent, model, _prompt_in(sent))
            call.owns_span = call.span is not parent
            call.keeps_reply = call.owns_span and not address.endswith("/embeddings")
        return call

    async def send(
        self,
        once: Callable[[], Awaitable[tuple[Any, int, bytes]]],
        unreachable: Any,
        broken: Any,
    ) -> Any:
        """The response for the SDK. `once` also gives its status and an error's body."""
        meter, last = self.meter, None

        async def attempt() -> None:
            nonlocal last
            try:
                last, status, body = await once()
            except unreachable as error:
                last = error
                raise Unreachable(f"Could not connect to {self.server}.") from None
            except broken as error:
                last = error
                raise Unavailable(f"The connection to {self.server} broke.") from None
            if status >= 400:
                said = body.decode(errors="replace")
                raise failures.from_response(self.who, status, said, last.headers)

        has_given_up = isinstance(meter.failure, GaveUp | RunStopped)
        if not self.is_paced or (meter.server == self.server and has_given_up):
            return self._noted(*await once())  # A trace's, or one that we have given up.
        meter.pay()
        meter.server, meter.failure = self.server, None
        try:
            await with_retries(self.who, attempt, meter)
        except WorkbenchError as failure:
            meter.failure = failure  # The user's code gets the SDK's own error, and may handle it.
            if self.span and self.owns_span:
                self.span.end(error=failure)
        if isinstance(last, Exception):
            raise last
        return last

    def send_blocking(self, once: Callable[[], Any], unreachable: Any, broken: Any) -> Any:
        def check_wanted() -> None:
            if self.meter.has_ended:
                raise asyncio.CancelledError

        if not self.is_paced:
            return self._noted(*once())
        return run_sync(self.send(lambda: in_thread(once), unreachable, broken), check_wanted)

    def _noted(self, response: Any, status: int, body: bytes) -> Any:
        if status >= 400 and self.span and self.owns_span:
            self.span.end()
            self.span.error = f"HTTP {status}: {body.decode(errors='replace')}"
        return response

    def charge(self, body: bytes) -> None:
        with suppress(ValueError):
            self.read(charge, self.meter, orjson.loads(body), self.model, self.server)
            self.meter.sdk_replies += 1
            if self.span and self.keeps_reply:
                self.span.result = body

    def stream(self) -> StreamUsage:
        self.meter.sdk_replies += 1
        return StreamUsage(self.meter, self.model, self.server)

    def read(self, reader: Callable[..., None], *args: Any) -> None:
        """Charge for some of the reply, and give the span what that added to the meter."""
        meter, span = self.meter, self.span
        before, last = [getattr(meter, name) for name in FIGURES], meter.last_reply
        with suppress(*(() if self.is_paced else (Exception,))):  # It must not break an app.
            reader(*args)
        if span is None:
            return
        for name, was in zip(FIGURES, before, strict=True):
            if (now := getattr(meter, name)) != was:
                setattr(span, name, (getattr(span, name) or 0) + now - (was or 0))
        if self.owns_span:  # An SDK may stop reading a stream after any piece.
            span.seconds = perf_counter() - span.began
        if self.keeps_reply and meter.last_reply and meter.last_reply is not last:
            span.result = meter.last_reply.text or span.result


def _prompt_in(sent: dict[str, Any]) -> Any:
    prompt = first_of(sent, "messages", "input", "contents", "prompt")
    if system := first_of(sent, "system", "instructions"):
        turns = prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}]
        return [{"role": "system", "content": system}, *turns]
    return prompt


def install(only_imported: bool = False) -> None:
    for name in ("httpx", "httpx2", "aiohttp", "requests"):
        if name in sys.modules or not only_imported:
            _install(name)


@cache
def _install(name: str) -> None:
    wrappers = {
        "httpx": _wrap_httpx,
        "httpx2": _wrap_httpx,
        "aiohttp": _wrap_aiohttp,
        "requests": _wrap_requests,
    }
    with suppress(ImportError):
        wrappers[name](import_module(name))


def _wrap_httpx(httpx: Any) -> None:
    send, asend = httpx.Client.send, httpx.AsyncClient.send
    errors = (httpx.ConnectError, httpx.ConnectTimeout), (httpx.NetworkError, httpx.ProtocolError)

    @wraps(send)
    def watched_send(client: Any, request: Any, **options: Any) -> Any:
        if not (call := _Call.find(request.method, request.url, lambda: request.content)):
            return send(client, request, **options)

        def once() -> tuple[Any, int, bytes]:
            response = send(client, request, **options)
            return response, response.status_code, response.read() if response.is_error else b""

        return _metered_httpx(call, call.send_blocking(once, *errors))

    @wraps(asend)
    async def watched_asend(client: Any, request: Any, **options: Any) -> Any:
        if not (call := _Call.find(request.method, request.url, lambda: request.content)):
            return await asend(client, request, **options)

        async def once() -> tuple[Any, int, bytes]:
            response = await asend(client, request, **options)
            body = await response.aread() if response.is_error else b""
            return response, response.status_code, body

        return _metered_httpx(call, await call.send(once, *errors))

    httpx.Client.send, httpx.AsyncClient.send = watched_send, watched_asend


def _metered_httpx(call: _Call, response: Any) -> Any:
    if not response.is_success:
        return response
    if response.is_stream_consumed:
        call.charge(response.content)
        return response
    usage, pieces, apieces = call.stream(), response.iter_bytes, response.aiter_bytes

    def iter_bytes(*given: Any, **named: Any) -> Iterator[bytes]:
        for piece in pieces(*given, **named):
            call.read(usage.feed, piece)
            yield piece
        call.read(usage.end)

    async def aiter_bytes(*given: Any, **named: Any) -> AsyncIterator[bytes]:
        async for piece in apieces(*given, **named):
            call.read(usage.feed, piece)
            yield piece
        call.read(usage.end)

    response.iter_bytes, response.aiter_bytes = iter_bytes, aiter_bytes
    return response


def _wrap_aiohttp(aiohttp: Any) -> None:
    request = aiohttp.ClientSession._request

    async def watched(call: _Call, send: Callable[[], Awaitable[Any]]) -> Any:
        async def once() -> tuple[Any, int, bytes]:
            response = await send()
            return response, response.status, b"" if response.ok else await response.read()

        errors = aiohttp.ClientOSError, aiohttp.ServerDisconnectedError
        response = await call.send(once, aiohttp.ClientConnectorError, errors)
        read = response.read

        async def read_and_charge() -> bytes:
            response.read = read
            call.charge(body := await read())
            return body

        if response.ok:
            response.read = read_and_charge
        return response

    @wraps(request)
    def watched_request(session: Any, method: Any, str_or_url: Any, **options: Any) -> Any:
        call = _Call.find(method, str_or_url, lambda: options.get("json") or options["data"])
        if not call:
            return request(session, method, str_or_url, **options)
        return watched(call, lambda: request(session, method, str_or_url, **options))

    aiohttp.ClientSession._request = watched_request


def _wrap_requests(requests: Any) -> None:
    send = requests.Session.send

    @wraps(send)
    def watched_send(session: Any, request: Any, **options: Any) -> Any:
        if not (call := _Call.find(request.method, request.url, lambda: request.body)):
            return send(session, request, **options)

        def once() -> tuple[Any, int, bytes]:
            response = send(session, request, **options)
            return response, response.status_code, b"" if response.ok else response.content

        response = call.send_blocking(once, requests.ConnectionError, ())
        if response.ok and not options.get("stream"):
            call.charge(response.content)
        return response

    requests.Session.send = watched_send
