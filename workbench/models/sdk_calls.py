"""Paces, retries and meters the model calls that users' code makes through a provider's own SDK.

Every SDK sends through httpx, aiohttp or requests, so those are wrapped. A wrapper acts only inside
a run's function or chain, and only on a request to a model. A refused request is sent again by
itself, so the function around it, and any tool that it has run, is never repeated.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from typing import Any

import orjson

from workbench.errors import RunStopped, WorkbenchError
from workbench.loops import in_thread, run_sync
from workbench.models import failures
from workbench.models.backend import GaveUp, Unavailable, Unreachable
from workbench.models.calls import with_retries
from workbench.models.meter import Meter, watched_meter
from workbench.models.sdk_usage import StreamUsage, charge
from workbench.secrets import public_url

_ENDPOINT = re.compile(
    r"/(chat/completions|completions|responses|messages|embeddings|api/chat|api/generate)$"
    r"|/models/(?P<model>[^/]+):(generateContent|streamGenerateContent)$"
)


class _Call:
    """One request to a model."""

    def __init__(self, meter: Meter, server: str, model: str) -> None:
        self.meter, self.server, self.model = meter, server, model
        self.who = f"{model} at {server}"

    @classmethod
    def find(cls, method: Any, url: Any, body: Callable[[], Any]) -> _Call | None:
        meter = watched_meter.get()
        if meter is None or meter.has_ended or str(method).upper() != "POST":
            return None
        address = str(url).partition("?")[0]
        if not (endpoint := _ENDPOINT.search(address)):
            return None
        model = endpoint["model"]
        if model is None:
            with suppress(ValueError, LookupError, TypeError, RuntimeError):  # Not JSON, or unread.
                sent = body()
                model = (sent if isinstance(sent, dict) else orjson.loads(sent))["model"]
        if not isinstance(model, str):
            return None
        return cls(meter, public_url(address[: endpoint.start()]), model)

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

        if meter.server == self.server and isinstance(meter.failure, GaveUp | RunStopped):
            return (await once())[0]  # The SDK is trying again what we have given up.
        meter.pay()
        meter.server, meter.failure = self.server, None
        try:
            await with_retries(self.who, attempt, meter)
        except WorkbenchError as failure:
            meter.failure = failure  # The user's code gets the SDK's own error, and may handle it.
        if isinstance(last, Exception):
            raise last
        return last

    def send_blocking(self, once: Callable[[], Any], unreachable: Any, broken: Any) -> Any:
        def check_wanted() -> None:
            if self.meter.has_ended:
                raise asyncio.CancelledError

        return run_sync(self.send(lambda: in_thread(once), unreachable, broken), check_wanted)

    def charge(self, body: bytes) -> None:
        with suppress(ValueError):
            charge(self.meter, orjson.loads(body), self.model, self.server)
            self.meter.sdk_replies += 1

    def stream(self) -> StreamUsage:
        self.meter.sdk_replies += 1
        return StreamUsage(self.meter, self.model, self.server)


@cache
def install() -> None:
    wrappers = {
        "httpx": _wrap_httpx,
        "httpx2": _wrap_httpx,
        "aiohttp": _wrap_aiohttp,
        "requests": _wrap_requests,
    }
    for name, wrap in wrappers.items():
        with suppress(ImportError):
            wrap(import_module(name))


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
            usage.feed(piece)
            yield piece
        usage.end()

    async def aiter_bytes(*given: Any, **named: Any) -> AsyncIterator[bytes]:
        async for piece in apieces(*given, **named):
            usage.feed(piece)
            yield piece
        usage.end()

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
