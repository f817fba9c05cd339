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
from contextlib import contextmanager, suppress
from typing import Any

import segno
from aiohttp import web
from filelock import FileLock

from workbench.annotation.session import Session, task_session
from workbench.annotation.task_display import framed
from workbench.errors import InputError, WorkbenchError
from workbench.loops import in_thread, run_sync
from workbench.markup import tag
from workbench.records import digest, to_json
from workbench.store.runs import find_run
from workbench.store.tasks import StoredTask, stored_tasks, times_revoked
from workbench.store.workspace import Workspace
from workbench.tables.writer import replacing
from workbench.views import bundle, media

DEFAULT_PORT = 8377
MAX_REQUEST_BYTES = 2**20
MAX_ACTIONS = 100
KEY_FILE = "links.key"
KEY_BYTES = 32
PORTS_FILE = "links.ports"

_TOKEN = re.compile(r"([0-9a-f]{12})-([0-9]{1,4})-[a-z2-7]{32}")
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}
_KEEP = {"Cache-Control": "private, max-age=31536000, immutable"}

_running: list[Server] = []


def start(workspace: Workspace, task: str, host: str, port: int | None, url: str | None) -> Server:
    """Serve a task, on a server that is running there already or on a new one."""
    key = _signing_key(workspace)
    (stored,) = (each for each in stored_tasks(workspace, task) if each.id == task)
    with _ports(workspace) as ports:
        wanted = ports.get(task) if port is None else port
        here = (each for each in _running if (each.workspace, each.host) == (workspace, host))
        if not (server := next((each for each in here if wanted in (None, 0, each.port)), None)):
            server = Server(workspace, key, host, _listen(host, wanted, port is None), url)
            _running.append(server)
        elif url:
            server.url = _checked_url(url)
        ports[task] = server.port
    server.tasks[task] = stored, {}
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
        """Stop serving this task. The same links work when it is served again."""
        self.server.stop(self.task.id)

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
    """One port. It answers only for the tasks that were served on it."""

    def __init__(
        self, workspace: Workspace, key: bytes, host: str, listener: socket.socket, url: str | None
    ) -> None:
        self.workspace, self.key, self.host = workspace, key, host
        self.tasks: dict[str, tuple[StoredTask, dict[str, Session]]] = {}
        """By id, each task and its raters' open sessions."""
        address, self.port = listener.getsockname()[:2]
        try:
            public = url and _checked_url(url)
            if ipaddress.ip_address(address).is_unspecified and not public:
                raise InputError(
                    f"A link can't name {host}, which is every address. Give as the host this "
                    "machine's address on the raters' network, or give the url that they will use."
                )
        except InputError:
            listener.close()
            raise
        self.is_private = ipaddress.ip_address(address).is_loopback and not public
        self.url = public or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
        self._runner = run_sync(self._start(listener))

    def stop(self, task: str) -> None:
        if self.tasks.pop(task, None) and not self.tasks:
            _running.remove(self)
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
        for path in "/label/{token}", "/label/{token}/":
            app.add_routes([web.get(path, self._handle), web.post(path, self._handle)])
        # No access log, since it would hold the links.
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    async def _handle(self, request: web.Request) -> web.Response:
        if "ping" in request.query:  # It needs no database, so it tells busy from unreachable.
            return _json({})
        return await in_thread(self._answer, request, await request.read())

    def _answer(self, request: web.Request, body: bytes) -> web.Response:
        is_page = request.method != "POST" and "file" not in request.query
        try:
            if found := self._session(request.match_info["token"]):
                task, session = found
                if is_page:
                    return _page(task, session, request)
                if request.method == "POST":
                    return _json(session.sync(*_parse_body(body), by_link=True))
                return _file(session, request.query.get("item", ""), request.query["file"])
            problem, status = "gone", 404
        except InputError as error:
            return _json({"error": str(error)}, 400)
        except WorkbenchError:  # Its message names folders, which are no business of a rater's.
            problem, status = "busy", 503
        if is_page:
            return _reply(bundle.page("Labelling", "link_problem", problem), "text/html", status)
        return _json({"problem": problem}, status)

    def _session(self, given: str) -> tuple[StoredTask, Session] | None:
        """Return the task and the session that a token opens, or None if it is not a valid one."""
        if not ((found := _TOKEN.fullmatch(given)) and (served := self.tasks.get(found[1]))):
            return None
        (task, sessions), number = served, int(found[2])
        if number >= len(task.raters):
            return None
        rater = task.raters[number]
        if not hmac.compare_digest(given, self.token(task, rater)):
            return None
        if rater not in sessions:
            session = task_session(find_run(self.workspace, task.run), task, rater)
            sessions.setdefault(rater, session)  # Another thread may have been first.
        return task, sessions[rater]


def _page(task: StoredTask, session: Session, request: web.Request) -> web.Response:
    data = session.heading() | {"title": task.title}
    page = bundle.page(f"{task.title} · {session.rater}", "label", data, connect="'self'")
    headers = {"Cache-Control": "private, no-cache", "ETag": f'W/"{digest(page)}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return web.Response(status=304, headers=_HEADERS | headers)
    return _reply(page, "text/html", headers=headers)


def _file(session: Session, item: str, key: str) -> web.Response:
    """Send a file that is on one of this rater's cards. Its key changes with its content."""
    if key in session.files_on(item):
        with suppress(WorkbenchError):
            return _reply(media.content(key, compact=True), "text/plain", headers=_KEEP)
    return _json({"problem": "unshown"}, 422)


@contextmanager
def _ports(workspace: Workspace) -> Iterator[dict[str, int]]:
    """Yield the port that each task's links name, and store any change."""
    path = workspace.folder / PORTS_FILE
    with workspace.explaining(), FileLock(workspace.folder / "links.lock"):
        ports = json.loads(path.read_bytes()) if path.exists() else {}
        yield ports
        with replacing(path) as draft:
            draft.write_text(to_json(ports))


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


def _reply(
    text: str, kind: str, status: int = 200, headers: dict[str, str] | None = None
) -> web.Response:
    headers = _HEADERS | (headers or {})
    response = web.Response(text=text, content_type=kind, status=status, headers=headers)
    if len(text) > 2000:
        response.enable_compression()
    return response


def _json(value: Any, status: int = 200) -> web.Response:
    return _reply(bundle.browser_json(value), "application/json", status)


def _checked_url(url: str) -> str:
    if not re.match(r"https?://[^/\s]+", url):
        raise InputError(f'The url is "{url}". Expected one like "https://labels.example.org".')
    return url.rstrip("/")


def _listen(host: str, port: int | None, is_remembered: bool) -> socket.socket:
    """Listen on the port given, or else on the default one, or else on any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in [DEFAULT_PORT, 0] if port is None else [port]:
        try:
            return socket.create_server((host, each), family=family)
        except (OSError, OverflowError) as error:
            problem = error
    advice = "The host must be an address of this machine, and the port must be free."
    if port and is_remembered:
        advice += (
            " This task's links name that port, so it may still be served by another notebook or "
            "terminal. Another port (port=, or --port) gives new links."
        )
    raise InputError(f"Can't listen on {host}, port {port or DEFAULT_PORT}: {problem}. {advice}")
