"""Files as outputs: taking what an agent returned, and making sure that it is sound."""

from __future__ import annotations

import io
import mimetypes
import os
import time
from base64 import b64decode
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.errors import InputError, RunStopped, WorkbenchError
from workbench.media.decks import is_deck, read_deck, saved
from workbench.media.images import is_image, read_image
from workbench.messages import media_of
from workbench.records import Output
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace

REMEMBERED_PATHS = 20_000

_returned_at: OrderedDict[str, float] = OrderedDict()


def as_file(returned: Any) -> str | None:
    """The path of a Path, a python-pptx Presentation, a Pillow image or a matplotlib figure."""
    if isinstance(returned, os.PathLike):
        return os.fspath(returned)
    if hasattr(returned, "slide_layouts"):
        return str(keep_bytes(Workspace.find(), saved(returned), ".pptx"))
    content = _as_png(returned)
    return None if content is None else str(keep_bytes(Workspace.find(), content, ".png"))


def _as_png(returned: Any) -> bytes | None:
    content = io.BytesIO()
    if hasattr(returned, "getpixel"):
        (returned.convert("RGB") if returned.mode == "CMYK" else returned).save(content, "PNG")
    elif hasattr(returned, "savefig"):
        returned.savefig(content, format="png")
    else:
        return None
    return content.getvalue()


def with_images_as_parts(result: Any) -> Any:
    """A tool's result, with each Pillow image or matplotlib figure as a part of a message."""
    several = result if isinstance(result, list | tuple) else [result]
    images = [_as_png(each) for each in several]
    if not any(images):
        return result
    pairs = zip(several, images, strict=True)
    return [{"type": "image", "data": image} if image else each for each, image in pairs]


def with_images_as_files(output: Output) -> Output:
    """The images that a reply holds inline become its files. A linked one is never fetched."""
    media = media_of([turn for turn in output.messages if turn["role"] == "assistant"])
    files = [_inline_image(part) for part in media]
    if files and all(files) and len(output.messages) == 1:
        output.replay, output.messages = output.messages[0].get("replay"), []
    output.files = [file for file in files if file] or None
    return output


def _inline_image(part: dict[str, Any]) -> str | None:
    image = part.get("image_url") or ""
    kind, found, content = (image if isinstance(image, str) else image["url"]).partition(";base64,")
    if not (found and kind.startswith("data:")):
        return None
    suffix = mimetypes.guess_extension(kind.removeprefix("data:")) or ".png"
    return str(keep_bytes(Workspace.find(), b64decode(content), suffix))


def check_not_shared(files: list[str], started: float, workspace: Workspace) -> None:
    for path in outside(files, workspace):
        check_one_writer(str(path), path.stat().st_mtime, started, time.time())


def outside(files: list[str], workspace: Workspace) -> set[Path]:
    paths = {Path(file).resolve() for file in files}
    return {path for path in paths if path.parent != workspace.files and path.is_file()}


def check_one_writer(path: str, modified: float, started: float, ended: float) -> None:
    """Two calls that write one path at once would each be scored on whichever wrote last."""
    if _returned_at.pop(path, 0) > started and modified >= started:
        raise RunStopped(
            f"Two cases wrote {path} at the same time, so neither's file can be trusted. Give "
            "each call a path of its own, as with tempfile.mkdtemp(), or pass concurrency=1. "
            "Then start a new run."
        )
    _returned_at[path] = ended
    if len(_returned_at) > REMEMBERED_PATHS:
        _returned_at.popitem(last=False)


def damage(files: list[str]) -> str | None:
    """Why one of these decks or images can't be opened, if it can't."""
    for file in files:
        with suppress(WorkbenchError):  # A missing extra is for whatever needs the file to report.
            try:
                if is_deck(file):
                    read_deck(file)
                elif is_image(file):
                    read_image(file)
            except InputError as problem:
                return str(problem)
    return None
