"""Sending to an address that the user named, and to no other."""

from __future__ import annotations

import asyncio
import atexit
import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from copy import copy
from typing import Any, NamedTuple

import aiohttp
import orjson
from yarl import URL

from workbench.errors import InputError
from workbench.models.backend import Refused, Unavailable, Unreachable
from workbench.secrets import public_url, redact_error, remember_named

CONNECT_TIMEOUT_S = 5.0
MAX_REPLY_MB = 32

_sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, Any]] = {}


class Response(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str]

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


class Address:
    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        try:
            self.url = URL(url.strip())
        except ValueError:
            self.url = URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise InputError(
                f'"{redact_error(url)}" is not a web address. '
                "Expected one like http://localhost:8000/v1"
            )
        self.shown = public_url(str(self.url))
        given = {name: str(value).strip() for name, value in (headers or {}).items()}
        remember_named(given)
        for name, value in given.items():
            if not (name + value).isprintable():
                raise InputError(f"The header {name!r} holds a line break or a control character.")
        self.headers = given
        direct = self.url.host in ("localhost", "127.0.0.1", "::1", "0.0.0.0")
        direct = direct or urllib.request.proxy_bypass(self.url.host)
        self.proxy = None if direct else urllib.request.getproxies().get(self.url.scheme)

    def varied(self, url: URL, headers: Mapping[str, str]) -> Address:
        """Return this address with another path or query on its host, and more headers."""
        other = copy(self)
        other.url, other.headers = url, {**self.headers, **headers}
        return other

    async def post(self, payload: Any, watch: Callable[[bytes], None] | None = None) -> Response:
        """Send a form or bytes as they are, and all else as JSON. `watch` sees the reply arrive."""
        headers = self.headers
        if not isinstance(payload, bytes | aiohttp.FormData):
            payload, headers = orjson.dumps(payload), {"Content-Type": "application/json"} | headers
        return await self._send("POST", payload, headers, watch)

    async def get(self) -> Response:
        return await self._send("GET", None, self.headers, None)

    async def _send(
        self,
        method: str,
        payload: Any,
        headers: Mapping[str, str],
        watch: Callable[[bytes], None] | None,
    ) -> Response:
        session = await _session()
        try:
            async with session.request(
                method,
                self.url,
                data=payload,
                headers=headers,
                proxy=self.proxy,
                allow_redirects=False,
            ) as response:
                body = await self._read(response, watch)
                # Unlike aiohttp's own headers, a copy can be pickled.
                return Response(response.status, body, response.headers.copy())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = getattr(error, "strerror", None) or "no answer"
            raise Unreachable(f"Could not connect to {self.shown} ({cause}).") from None
        except aiohttp.ClientError as error:
            cause = type(error).__name__
            raise Unavailable(f"The connection to {self.shown} broke ({cause}).") from None

    async def _read(
        self, response: aiohttp.ClientResponse, watch: Callable[[bytes], None] | None
    ) -> bytes:
        chunks, size = [], 0
        while chunk := await response.content.readany():
            chunks.append(chunk)
            if watch:
                watch(chunk)
            size += len(chunk)
            if size > MAX_REPLY_MB * 2**20:
                raise Refused(f"{self.shown} sent a reply of over {MAX_REPLY_MB} MB.")
        return b"".join(chunks)


async def _session() -> aiohttp.ClientSession:
    """The running loop's connection pool. It closes when the loop shuts down its generators."""
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        keeper = _keep_session(loop)
        _sessions[loop] = (await anext(keeper), keeper)
    return _sessions[loop][0]


async def _keep_session(loop: asyncio.AbstractEventLoop) -> AsyncIterator[aiohttp.ClientSession]:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_TIMEOUT_S),
    )
    try:
        yield session
    finally:
        del _sessions[loop]
        await session.close()


@atexit.register
def _close_abandoned() -> None:
    """For a caller's own loop, if it never shut down its generators."""
    for loop, (_, keeper) in [*_sessions.items()]:
        if loop.is_closed():
            asyncio.run(keeper.aclose())
        elif not loop.is_running():
            loop.run_until_complete(keeper.aclose())
