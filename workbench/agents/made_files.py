"""Files as outputs: saving what an agent returned, and noticing cases that share a path."""

from __future__ import annotations

import mimetypes
import os
import time
from base64 import b64decode
from collections import OrderedDict
from pathlib import Path
from typing import Any

from workbench.errors import RunStopped
from workbench.media.images import as_png
from workbench.media.kinds import keep_as_file
from workbench.messages import media_of
from workbench.records import Output
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace

MAX_REMEMBERED_PATHS = 20_000

_returned_at: OrderedDict[str, float] = OrderedDict()


def as_file(returned: Any) -> str | None:
    """Return the path of a Path, or of an object that is saved as a file, such as an image."""
    return os.fspath(returned) if isinstance(returned, os.PathLike) else keep_as_file(returned)


def with_images_as_parts(result: Any) -> Any:
    """Return a tool's result, with each image or figure in it turned into a message part."""
    several = result if isinstance(result, list | tuple) else [result]
    images = [as_png(each) for each in several]
    if not any(images):
        return result
    pairs = zip(several, images, strict=True)
    return [{"type": "image", "data": image} if image else each for each, image in pairs]


def with_images_as_files(output: Output) -> Output:
    """Save the images that a reply holds inline as its files. A linked one is never fetched."""
    media = media_of([turn for turn in output.messages if turn["role"] == "assistant"])
    files = [_inline_image(part) for part in media]
    if files and all(files) and len(output.messages) == 1:
        output.replay, output.messages = output.messages[0].get("replay"), []
    output.files = [file for file in files if file] or None
    return output


def _inline_image(part: dict[str, Any]) -> str | None:
    image = part.get("image_url") or ""
    url = image if isinstance(image, str) else image["url"]
    kind, found, content = url.partition(";base64,")
    if not (found and kind.startswith("data:")):
        return None
    suffix = mimetypes.guess_extension(kind.removeprefix("data:")) or ".png"
    return str(keep_bytes(Workspace.find(), b64decode(content), suffix))


def check_not_shared(files: list[str], started: float, workspace: Workspace) -> None:
    """Raise `RunStopped` if another case wrote one of these files since `started`."""
    for path in files_outside(files, workspace):
        check_one_writer(str(path), path.stat().st_mtime, started, time.time())


def files_outside(files: list[str], workspace: Workspace) -> set[Path]:
    """Return the existing files that are not the workspace's own copies."""
    paths = {Path(file).resolve() for file in files}
    return {path for path in paths if path.parent != workspace.files and path.is_file()}


def check_one_writer(path: str, modified: float, started: float, ended: float) -> None:
    """Note that a call returned this path, and raise `RunStopped` if an overlapping call did too.

    Both would be scored on the file of whichever wrote last.
    """
    if _returned_at.pop(path, 0) > started and modified >= started:
        raise RunStopped(
            f"Two cases wrote {path} at the same time, so neither's file can be trusted. Give "
            "each call a path of its own, as with tempfile.mkdtemp(), or pass concurrency=1. "
            "Then start a new run."
        )
    _returned_at[path] = ended
    if len(_returned_at) > MAX_REMEMBERED_PATHS:
        _returned_at.popitem(last=False)
