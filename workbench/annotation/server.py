"""The server behind raters' links. A link reaches one rater's share of one task, and no more."""

from __future__ import annotations

import base64
import hmac
import ipaddress
import json
import re
import secrets
import socket
from collections.abc import Iterator, Mapping
from typing import Any

import segno
from aiohttp import web
from filelock import FileLock

from workbench.annotation.session import Session, task_session
from workbench.annotation.task_display import framed
from workbench.errors import InputError, WorkbenchError
from workbench.loops import in_thread, run_sync
from workbench.markup import tag
from workbench.records import to_json
from workbench.store.runs import find_run
from workbench.store.tasks import StoredTask, stored_tasks, times_revoked
from workbench.store.workspace import Workspace
from workbench.views import bundle

DEFAULT_PORT = 8377
MAX_REQUEST_BYTES = 2**20
MAX_ACTIONS = 100
KEY_FILE = "links.key"
KEY_BYTES = 32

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

_running: dict[tuple[Workspace, str, int | None], Server] = {}


def start(workspace: Workspace, host: str, port: int | None, url: str | None) -> Server:
    """Return a server for the workspace's tasks: the one running there already, or a new one."""
    if (workspace, host, port) not in _running:
        _running[workspace, host, port] = Server(workspace, host, port, url)
    server = _running[workspace, host, port]
    if url:
        server.url = _checked_url(url)
    return server


class Links(Mapping[str, str]):
    """Each rater's link, by name. In a cell it shows them with their QR codes."""

    def __init__(self, task: StoredTask, server: Server) -> None:
        self.task, self.server = task, server

    def __getitem__(self, rater: str) -> str:
        rater = {name.casefold(): name for name in self.task.raters}[str(rater).casefold()]
        return f"{self.server.url}/label/{self.server.token(self.task, rater)}"

    def __iter__(self) -> Iterator[str]:
        return iter(self.task.raters)

    def __len__(self) -> int:
        return len(self.task.raters)

    def qr(self, rater: str) -> segno.QRCode:
        """Make a QR code of a rater's link.

        Args:
            rater: The rater's name.

        Returns:
            The code, which `.save("asha.png", scale=8)` writes to a file.
        """
        return segno.make_qr(self[rater])

    def stop(self) -> None:
        """Stop the server. The same links work when it is started again."""
        self.server.stop()

    def __repr__(self) -> str:
        width = max(map(len, self))
        return "\n".join(f"{rater:{width}}  {link}" for rater, link in self.items())

    def _repr_html_(self) -> str:
        cards = []
        for rater, link in self.items():
            picture = self.qr(rater).png_data_uri(scale=4)
            qr = tag("img", src=picture, alt="QR code", style="align-self:start;margin:0")
            anchor = tag(
                "a", link, class_="wb-small wb-text", href=link, target="_blank", rel="noreferrer"
            )
            cards.append(
                tag("div", tag("b", rater), qr, anchor, class_="wb-card wb-stack wb-tight")
            )
        notes = []
        if self.server.is_private:
            notes.append(
                "These links open on this computer only. For phones on your network, give its "
                'address there, as in .serve(host="192.168.1.20"), or use .packets(folder).'
            )
        foot = "Whoever has a link can label as that rater: clear this output before you share it."
        about = "Give each rater their own link. They work until .stop(), or the kernel stops."
        return framed(self.task.title, about, tag("div", cards, class_="wb-columns"), notes, foot)


class Server:
    def __init__(self, workspace: Workspace, host: str, port: int | None, url: str | None) -> None:
        self.workspace, self.key = workspace, _signing_key(workspace)
        self._requested = workspace, host, port
        self._tasks: dict[str, StoredTask] = {}
        self._sessions: dict[tuple[str, str], Session] = {}
        public = url and _checked_url(url)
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
        if _running.get(self._requested) is self:
            del _running[self._requested]
            run_sync(self._runner.cleanup())

    def token(self, task: StoredTask, rater: str) -> str:
        """Return the last part of a rater's link. It survives restarts, until it is revoked."""
        signed = to_json([task.id, rater, times_revoked(self.workspace, task.id, rater)])
        signature = hmac.digest(self.key, signed.encode(), "sha256")[:20]
        return (
            f"{task.id}-{task.raters.index(rater)}-{base64.b32encode(signature).decode().lower()}"
        )

    async def _start(self, listener: socket.socket) -> web.AppRunner:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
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
        title = self._tasks[session.queue.id].title
        data = session.heading() | {"title": title}
        page = bundle.page(f"{title} · {session.rater}", "label", data, connect="'self'")
        return _reply(page, "text/html")

    async def _sync(self, request: web.Request) -> web.Response:
        return await in_thread(
            self._sync_in_thread, request.match_info["token"], await request.read()
        )

    def _sync_in_thread(self, given: str, body: bytes) -> web.Response:
        try:
            if (session := self._session(given)) is None:
                return _json({"error": _GONE}, 404)
            return _json(session.sync(*_parse_body(body)))
        except InputError as error:
            return _json({"error": str(error)}, 400)
        except WorkbenchError:  # Its message names folders, which are no business of a rater's.
            return _json({"error": "The server can't save just now."}, 503)

    def _session(self, given: str) -> Session | None:
        """Return the session that a token opens, or None if it is not a valid one."""
        if not (found := _TOKEN.fullmatch(given)):
            return None
        id, number = found[1], int(found[2])
        if id not in self._tasks:
            for stored in stored_tasks(self.workspace, id):
                self._tasks[stored.id] = stored
        if (task := self._tasks.get(id)) is None or number >= len(task.raters):
            return None
        rater = task.raters[number]
        if not hmac.compare_digest(given, self.token(task, rater)):
            return None
        if (id, rater) not in self._sessions:
            session = task_session(find_run(self.workspace, task.run), task, rater)
            self._sessions.setdefault((id, rater), session)  # Another thread may have been first.
        return self._sessions[id, rater]


def _signing_key(workspace: Workspace) -> bytes:
    """Return the key that signs links. It is in no table, so no export can give a link away."""
    workspace.check_format()
    path = workspace.folder / KEY_FILE
    with workspace.explaining(), FileLock(workspace.folder / "links.lock"):
        path.touch(mode=0o600)
        if path.stat().st_size < KEY_BYTES:
            path.write_bytes(secrets.token_bytes(KEY_BYTES))
        return path.read_bytes()


def _parse_body(body: bytes) -> tuple[list[Any], set[str]]:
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


def _checked_url(url: str) -> str:
    if not re.match(r"https?://[^/\s]+", url):
        raise InputError(f'The url is "{url}". Expected one like "https://labels.example.org".')
    return url.rstrip("/")


def _listen(host: str, port: int | None) -> socket.socket:
    """Listen on the port given, or else on the default one, so that links last, or else on any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in [DEFAULT_PORT, 0] if port is None else [port]:
        try:
            return socket.create_server((host, each), family=family)
        except (OSError, OverflowError) as error:
            problem = error
    raise InputError(
        f"Can't listen on {host}, port {port or DEFAULT_PORT}: {problem}. The host must be an "
        "address of this machine, and the port must be free."
    )
