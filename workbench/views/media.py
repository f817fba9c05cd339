"""Files in a view. A part names its file, and the browser is sent it only when it is shown."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.media.audio import AUDIO_TYPES, is_audio
from workbench.media.decks import is_deck
from workbench.media.images import data_url
from workbench.media.libreoffice import MAX_AT_ONCE
from workbench.media.rendering import is_visual, pictures
from workbench.records import digest

LARGEST_FILE_MB = 50
MAX_IN_A_PAGE_MB = 200

_NAMED = re.compile(rb'"file":"([0-9a-f]{24})"')
_offered: dict[str, Path] = {}
"""A browser can ask only for a file that a view has named to it."""


def file_part(file: str, whole: bool) -> dict[str, Any]:
    """With `whole`, the part holds the file, for a browser that can't ask for it."""
    path = Path(file)
    if not (is_audio(path) or is_visual(path)):
        return {"type": "attachment", "text": mimetypes.guess_type(path)[0] or "file"}
    _offered[key := digest(file)] = path
    kind = "audio" if is_audio(path) else "slides" if is_deck(path) else "image"
    if not whole:
        return {"type": kind, "file": key}
    try:
        return {"type": kind, "src": content(key)}
    except WorkbenchError as problem:
        return {"type": "attachment", "text": str(problem)}


def content(key: str) -> str:
    """An offered file as a data URL. A deck has one for each slide, with spaces between."""
    if (path := _offered.get(key)) is None or not path.is_file():
        raise WorkbenchError("The file is not in this workspace.")
    if is_visual(path):
        return " ".join(map(data_url, pictures(path)))
    if path.stat().st_size > LARGEST_FILE_MB * 2**20:
        raise WorkbenchError(f"The recording is over {LARGEST_FILE_MB} MB, too large to play here.")
    encoded = base64.b64encode(path.read_bytes()).decode()
    return f"data:{AUDIO_TYPES[path.suffix.lower()]};base64,{encoded}"


def render_together(files: Iterable[str | Path]) -> None:
    """Decks that are about to be shown render faster at once. A failure is reported when shown."""
    with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
        for deck in filter(is_deck, files):
            pool.submit(pictures, deck)


def named_in(json: bytes) -> list[str]:
    return [key.decode() for key in _NAMED.findall(json)]


def for_page(named: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each of these files, once, with its `content`, for as many as a page has room."""
    keys, room = [*dict.fromkeys(named)], MAX_IN_A_PAGE_MB * 2**20
    for place, key in enumerate(keys):
        if place % MAX_AT_ONCE == 0:
            render_together(_offered.get(each, "") for each in keys[place : place + MAX_AT_ONCE])
        try:
            urls = content(key)
        except WorkbenchError:
            continue
        if (room := room - len(urls)) < 0:
            break
        yield key, urls
