"""Files in a view. A part names its file, and the browser is sent it only when it is shown."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.media.audio import read_audio
from workbench.media.images import data_url
from workbench.media.kinds import RENDER_BATCH, kind_of, render_together
from workbench.records import digest

MAX_FILE_MB = 50
MAX_IN_A_PAGE_MB = 200
COMPACT_BITS_A_SECOND = 96_000

_NAMED = re.compile(rb'"file":"([0-9a-f]{24})"')
_offered: dict[str, Path] = {}
"""A browser can ask only for a file that a view has named to it."""


def file_part(file: str, whole: bool) -> dict[str, Any]:
    """Return a part that names a file or, with `whole`, holds it, for a browser that can't ask."""
    path = Path(file)
    if (kind := kind_of(path)) is None:
        return {"type": "attachment", "text": mimetypes.guess_type(path)[0] or "file"}
    key = digest(file)
    _offered[key] = path
    if not whole:
        return {"type": kind.name, "file": key}
    try:
        return {"type": kind.name, "src": content(key)}
    except WorkbenchError as problem:
        return {"type": "attachment", "text": str(problem)}


def content(key: str, compact: bool = False) -> str:
    """Return an offered file as a data URL. A deck has one for each slide, with spaces between.

    With `compact`, a recording is sent as MP3 where that halves it.
    """
    path = _offered.get(key)
    kind = kind_of(path) if path else None
    if not (path and kind and path.is_file()):
        raise WorkbenchError("The file is not in this workspace.")
    if kind.is_visual:
        return " ".join(map(data_url, kind.pictures(path)))
    if path.stat().st_size > MAX_FILE_MB * 2**20:
        raise WorkbenchError(f"The recording is over {MAX_FILE_MB} MB, too large to play here.")
    mime_type, sound = kind.mime_type(path), path.read_bytes()
    if compact:
        with suppress(WorkbenchError):  # Without the decoder, it goes as it is.
            decoded = read_audio(path, "The recording", None)
            if 2 * decoded.seconds * COMPACT_BITS_A_SECOND < 8 * len(sound):
                mime_type, sound = "audio/mpeg", decoded.mp3(COMPACT_BITS_A_SECOND)
    return f"data:{mime_type};base64,{base64.b64encode(sound).decode()}"


def named_in(json: bytes) -> list[str]:
    """Return the keys of the files that a view's JSON names."""
    return [key.decode() for key in _NAMED.findall(json)]


def for_page(named: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each file's key and `content`, once, until a page has no more room."""
    keys, room = [*dict.fromkeys(named)], MAX_IN_A_PAGE_MB * 2**20
    for place, key in enumerate(keys):
        if place % RENDER_BATCH == 0:
            render_together(_offered.get(each, "") for each in keys[place : place + RENDER_BATCH])
        try:
            urls = content(key)
        except WorkbenchError:
            continue
        room -= len(urls)
        if room < 0:
            break
        yield key, urls
