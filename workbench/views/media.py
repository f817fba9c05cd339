"""Files in a view. A part names its file, and the browser is sent it only when it is shown."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.files.audio import AUDIO_TYPES, is_audio
from workbench.records import digest

LARGEST_FILE_MB = 50
MOST_IN_A_PAGE_MB = 200

_NAMED = re.compile(r'"file":"([0-9a-f]{24})"')
_offered: dict[str, Path] = {}
"""A browser can ask only for a file that a view has named to it."""


def file_part(file: str, whole: bool) -> dict[str, Any]:
    """With `whole`, the part holds the file, for a browser that can't ask for it."""
    path = Path(file)
    if not is_audio(path):
        return {"type": "attachment", "text": mimetypes.guess_type(path)[0] or "file"}
    _offered[key := digest(file)] = path
    if not whole:
        return {"type": "audio", "file": key}
    try:
        return {"type": "audio", "src": content(key)}
    except WorkbenchError as problem:
        return {"type": "attachment", "text": str(problem)}


def content(key: str) -> str:
    """An offered file as a data URL."""
    if (path := _offered.get(key)) is None or not path.is_file():
        raise WorkbenchError("The recording is not in this workspace.")
    if path.stat().st_size > LARGEST_FILE_MB * 2**20:
        raise WorkbenchError(f"The recording is over {LARGEST_FILE_MB} MB, too large to play here.")
    encoded = base64.b64encode(path.read_bytes()).decode()
    return f"data:{AUDIO_TYPES[path.suffix.lower()]};base64,{encoded}"


def for_page(json_texts: Iterable[str]) -> dict[str, str]:
    """Each file that these views name, once, for as many as a page has room."""
    held, room = {}, MOST_IN_A_PAGE_MB * 2**20
    for key in dict.fromkeys(key for text in json_texts for key in _NAMED.findall(text)):
        try:
            held[key] = content(key)
        except WorkbenchError:
            continue
        if (room := room - len(held[key])) < 0:
            break
    return held
