"""The server behind raters' links. A link reaches one rater's share of one task, and no more."""

from __future__ import annotations

import hmac
import ipaddress
import json
import re
import socket
from typing import Any

from aiohttp import web

from workbench.annotation.links import signing_key, token
from workbench.annotation.session import Session
from workbench.annotation.task_display import title
from workbench.annotation.tasks import Task
from workbench.errors import InputError, WorkbenchError
from workbench.loops import in_thread, run_sync
from workbench.store.tasks import stored_tasks
from workbench.store.workspace import Workspace
from workbench.views import bundle

USUAL_PORT = 8377
LARGEST_REQUEST = 2**20
MAX_ACTIONS = 100

_TOKEN = re.compile(r"([0-9a-f]{12})-([0-9]{1,4})-[a-z2-7]{32}")
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}
_GONE = "This link does not work any more. Ask the person who sent it for a new one."
_GONE_PAGE = (
    '<!doctype html><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="color-scheme" content="light dark"><title>Link not found</title>'
    f'<p style="font:18px/1.5 system-ui;margin:20vh auto;max-width:24em;padding:0 1em">{_GONE}'
)

_running: dict[tuple[Any, ...], Server] = {}


def start(workspace: Workspace, host: str, port: int | None, url: str | None) -> Server:
    """A server for the workspace's tasks. Running a cell again finds the one that it started."""
    if (workspace, host, port) not in _running:
        _running[workspace, host, port] = Server(workspace, host, port, url)
    server = _running[workspace, host, port]
    server.url = _public(url) if url else server.url
    return server


class Server:
    def __init__(self, workspace: Workspace, host: str, port: int | None, url: str | None) -> None:
        self.workspace, self.key = workspace, signing_key(workspace)
        self._asked = workspace, host, port
        self._tasks: dict[str, Task] = {}
        self._sessions: dict[tuple[str, str], Session] = {}
        public = url and _public(url)
        listener = _listen(host, port)
        address, port = listener.getsockname()[:2]
        if ipaddress.ip_address(address).is_unspecified and not public:
            listener.close()
            raise InputError(
                f"A link can't name {host}, which is every address. Give as the host this "
                "machine's address on the raters' network, or give the url that they will use."
            )
        self.is_private = ipaddress.ip_address(address).is_loopback and not public
        self.url = public or f"http://{f'[{host}]' if ':' in host else host}:{port}"
        self._runner = run_sync(self._start(listener))

    def stop(self) -> None:
        if _running.get(self._asked) is self:
            del _running[self._asked]
            run_sync(self._runner.cleanup())

    async def _start(self, listener: socket.socket) -> web.AppRunner:
        app = web.Application(client_max_size=LARGEST_REQUEST)
        app.add_routes(
            [web.get("/label/{token}", self._page), web.post("/label/{token}", self._sync)]
        )
        # No access log, since it would hold the links.
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    async def _page(self, request: web.Request) -> web.Response:
        if (session := await in_thread(self._session, request.match_info["token"])) is None:
            return _reply(_GONE_PAGE, "text/html", 404)
        named = title(self._tasks[session.queue.id])
        data = session.heading() | {"title": named}
        page = bundle.page(f"{named} · {session.rater}", "label", data, connect="'self'")
        return _reply(page, "text/html")

    async def _sync(self, request: web.Request) -> web.Response:
        return await in_thread(self._synced, request.match_info["token"], await request.read())

    def _synced(self, given: str, body: bytes) -> web.Response:
        try:
            if (session := self._session(given)) is None:
                return _json({"error": _GONE}, 404)
            return _json(session.sync(*_read(body)))
        except InputError as error:
            return _json({"error": str(error)}, 400)
        except WorkbenchError:  # Its message names folders, which are no business of a rater's.
            return _json({"error": "The server can't save just now."}, 503)

    def _session(self, given: str) -> Session | None:
        if not (found := _TOKEN.fullmatch(given)):
            return None
        id, number = found[1], int(found[2])
        if id not in self._tasks:
            for stored in stored_tasks(self.workspace, id):
                self._tasks[stored.id] = Task(self.workspace, stored)
        if (task := self._tasks.get(id)) is None or number >= len(task.raters):
            return None
        rater = task.raters[number]
        if not hmac.compare_digest(given, token(self.key, task, rater)):
            return None
        if (id, rater) not in self._sessions:
            self._sessions.setdefault((id, rater), task.labelling(rater))
        return self._sessions[id, rater]


def _read(body: bytes) -> tuple[list[Any], set[str]]:
    try:
        sent = json.loads(body)
        actions, have = sent["actions"], set(sent.get("have", ()))
        if len(actions) <= MAX_ACTIONS:
            return actions, have
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise InputError(f'Expected {{"actions": [...]}}, with up to {MAX_ACTIONS} actions.')


def _reply(text: str, kind: str, status: int = 200) -> web.Response:
    response = web.Response(text=text, content_type=kind, status=status, headers=_HEADERS)
    if len(text) > 2000:
        response.enable_compression()
    return response


def _json(value: Any, status: int = 200) -> web.Response:
    return _reply(bundle.browser_json(value), "application/json", status)


def _public(url: str) -> str:
    if not re.match(r"https?://[^/\s]+", url):
        raise InputError(f'The url is "{url}". Expected one like "https://labels.example.org".')
    return url.rstrip("/")


def _listen(host: str, port: int | None) -> socket.socket:
    """On the port given, or else on the usual one, so that links last, or else on any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in [USUAL_PORT, 0] if port is None else [port]:
        try:
            return socket.create_server((host, each), family=family)
        except (OSError, OverflowError) as error:
            problem = error
    raise InputError(
        f"Can't listen on {host}, port {port or USUAL_PORT}: {problem}. The host must be an "
        "address of this machine, and the port must be free."
    )
