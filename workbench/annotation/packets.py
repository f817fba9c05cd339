"""One offline HTML file a rater, and the file of labels that it hands back."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from workbench.annotation.session import task_session
from workbench.errors import InputError
from workbench.records import Label
from workbench.store.runs import StoredRun, find_run
from workbench.store.tasks import StoredTask, stored_tasks
from workbench.store.workspace import Workspace
from workbench.tables.writer import replacing
from workbench.views import bundle
from workbench.views.media import MAX_IN_A_PAGE_MB

MARKER = b'"workbench_packet"'
MAX_FILE_MB = 50

_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x20\\/:*?"<>|.]+')


def write_packets(run: StoredRun, task: StoredTask, folder: Path) -> dict[str, Path]:
    """Write each rater's packet, and return the paths by rater."""
    paths, taken = {}, set()
    for number, rater in enumerate(task.raters, 1):
        session = task_session(run, task, rater)
        data = session.heading() | {"title": task.title, "packet": session.packet_data()}
        stem = _NOT_IN_FILE_NAMES.sub("-", rater)[:50].strip("-")
        if not stem or stem.casefold() in taken:
            stem += f".{number}"
        taken.add(stem.casefold())
        paths[rater] = folder / f"{stem.lstrip('.')}-{task.id[:6]}.html"
        page = bundle.page(f"{task.title} · {rater}", "label", data)
        if len(page) > MAX_IN_A_PAGE_MB * 2**20:
            raise InputError(
                f"{rater}'s packet would be {len(page) >> 20:,} MB, and a browser can be trusted "
                f"with {MAX_IN_A_PAGE_MB}. Make a task of fewer items, or use task.serve()."
            )
        with replacing(paths[rater]) as draft:
            draft.write_text(page, encoding="utf-8")
    return paths


def handed_back(source: Any) -> tuple[list[Path], list[Path]]:
    """Return the packets' files in a path, a folder or a list of paths, and the other files."""
    named = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(each, str | os.PathLike) for each in named):
        return [], []
    packets, others = list[Path](), list[Path]()
    for path in (Path(each).expanduser() for each in named):
        if path.is_dir():
            for file in sorted(path.iterdir()):
                (packets if _is_handed_back(file) else others).append(file)
        elif _is_handed_back(path):
            packets.append(path)
        elif _opening(path).startswith(b"<!doctype html>"):
            raise InputError(
                f"{path.name} is a web page, and holds no labels. If it is a packet, ask the rater "
                'to press "Hand back" in it, and to send the .json file that it saves.'
            )
        elif named is source:
            raise InputError(f"{path} is not a file that a packet saved. Add a table by itself.")
    return packets, others


def _opening(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(200).removeprefix(b"\xef\xbb\xbf").lstrip()


def _is_handed_back(path: Path) -> bool:
    return (opening := _opening(path)).startswith(b"{") and MARKER in opening


def labels_from_packet(path: Path, workspace: Workspace) -> list[Label]:
    """Return the labels in a file that a packet handed back.

    The file gives only the answers and their order. How each item was picked comes from the stored
    task, and a label's time is when it was first read here, so a second reading gives the same.
    """
    if path.stat().st_size > MAX_FILE_MB * 2**20:
        raise InputError(f"{path.name} is over {MAX_FILE_MB} MB, too large for a packet's labels.")
    try:
        handed = json.loads(path.read_bytes())
        task_id, rater, actions = str(handed["task"]), handed["rater"], handed["actions"]
    except (ValueError, KeyError, RecursionError):
        raise InputError(
            f'{path.name} is damaged. Ask the rater to press "Hand back" again: the packet still '
            "holds their labels."
        ) from None
    if not (found := stored_tasks(workspace, task_id)):
        raise InputError(
            f"{path.name} belongs to the task {task_id:.40}, which is not in {workspace.folder}. "
            "Add it in the workspace that made the packets, or merge that workspace into this one."
        )
    try:
        session = task_session(find_run(workspace, found[0].run), found[0], rater)
        labels, refused = session.record_packet(actions)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    for number, action in enumerate(actions, 1):
        if action["id"] in refused:
            raise InputError(f"{path.name}, answer {number}: {refused[action['id']]}")
    return labels
