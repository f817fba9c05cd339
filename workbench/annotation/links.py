"""Raters' links. Each is signed with a key that is in no table, so no export can give one away."""

from __future__ import annotations

import base64
import hmac
import secrets
from collections.abc import Iterator, Mapping
from html import escape
from typing import TYPE_CHECKING

import segno
from filelock import FileLock

from workbench.annotation.task_display import framed, title
from workbench.records import to_json
from workbench.store.tasks import times_revoked
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench.annotation.server import Server
    from workbench.annotation.tasks import Task

KEY_FILE = "links.key"
KEY_BYTES = 32


def signing_key(workspace: Workspace) -> bytes:
    workspace.connect().close()  # It refuses a newer release's workspace.
    path = workspace.folder / KEY_FILE
    with workspace.explaining(), FileLock(workspace.folder / "links.lock"):
        path.touch(mode=0o600)
        if path.stat().st_size < KEY_BYTES:
            path.write_bytes(secrets.token_bytes(KEY_BYTES))
        return path.read_bytes()


def token(key: bytes, task: Task, rater: str) -> str:
    """The same at every start of the server, until it is revoked."""
    signed = to_json([task.id, rater, times_revoked(task.workspace, task.id, rater)])
    signature = base64.b32encode(hmac.digest(key, signed.encode(), "sha256")[:20]).decode().lower()
    return f"{task.id}-{task.raters.index(rater)}-{signature}"


class Links(Mapping[str, str]):
    """Each rater's link, by name. In a cell it shows them with their QR codes."""

    def __init__(self, task: Task, server: Server) -> None:
        self.task, self.server = task, server

    def __getitem__(self, rater: str) -> str:
        rater = {name.casefold(): name for name in self.task.raters}[str(rater).casefold()]
        return f"{self.server.url}/label/{token(self.server.key, self.task, rater)}"

    def __iter__(self) -> Iterator[str]:
        return iter(self.task.raters)

    def __len__(self) -> int:
        return len(self.task.raters)

    def qr(self, rater: str) -> segno.QRCode:
        """A rater's link as a QR code: `.save("asha.png", scale=8)`."""
        return segno.make_qr(self[rater])

    def stop(self) -> None:
        """Stop the server. The same links work when it is started again."""
        self.server.stop()

    def __repr__(self) -> str:
        width = max(map(len, self))
        return "\n".join(f"{rater:{width}}  {link}" for rater, link in self.items())

    def _repr_html_(self) -> str:
        cards = ""
        for rater, link in self.items():
            picture = self.qr(rater).png_data_uri(scale=4)
            cards += (
                f'<div class="wb-card wb-stack wb-tight"><b>{escape(rater)}</b>'
                f'<img src="{picture}" alt="QR code" style="align-self:start;margin:0">'
                f'<a class="wb-small wb-text" href="{escape(link)}" target="_blank" '
                f'rel="noreferrer">{escape(link)}</a></div>'
            )
        notes = []
        if self.server.is_private:
            notes.append(
                "These links open on this computer only. For phones on your network, give its "
                'address there, as in .serve(host="192.168.1.20"), or use .packets(folder).'
            )
        foot = "Whoever has a link can label as that rater: clear this output before you share it."
        about = "Give each rater their own link. They work until .stop(), or the kernel stops."
        return framed(
            title(self.task), about, f'<div class="wb-columns">{cards}</div>', notes, foot
        )
