"""The workspace's `files` folder: clips, and files that agents made, each named by its bytes.

In memory a file is a path. In a stored record it is only a name, so a workspace can move.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from workbench.errors import RunStopped, WorkbenchError
from workbench.records import file_hash
from workbench.secrets import redact
from workbench.store.workspace import Workspace

MAX_REDACTED_BYTES = 32 * 2**20


def keep_file(workspace: Workspace, path: str | Path) -> Path:
    """Copy a file into the workspace, and return the copy's path."""
    try:
        name = file_hash(path)
    except OSError as error:
        raise WorkbenchError(f"The file {path} can't be read: {error.strerror}.") from None
    return _keep(workspace, name, Path(path).suffix, lambda draft: shutil.copyfile(path, draft))


def keep_bytes(workspace: Workspace, content: bytes, suffix: str) -> Path:
    name = hashlib.sha256(content).hexdigest()
    return _keep(workspace, name, suffix, lambda draft: draft.write_bytes(content))


def without_credentials(workspace: Workspace, paths: list[str]) -> list[str]:
    """These files, with a kept copy in place of each text file that holds a credential."""
    return [_redacted_copy(workspace, Path(path)) or path for path in paths]


def _redacted_copy(workspace: Workspace, path: Path) -> str | None:
    # A file that can't be read is reported later, by `keep_file`.
    with suppress(OSError, UnicodeDecodeError), path.open(encoding="utf-8", newline="") as file:
        if path.stat().st_size > MAX_REDACTED_BYTES or "\0" in (start := file.read(1024)):
            return None
        text = start + file.read()
        if (clean := redact(text)) != text:
            return str(keep_bytes(workspace, clean.encode(), path.suffix))
    return None


def kept_files(workspace: Workspace) -> list[Path]:
    return sorted(workspace.files.glob("[!.]*"))


def _keep(workspace: Workspace, name: str, suffix: str, write: Callable[[Path], Any]) -> Path:
    if re.fullmatch(r"\.\w{1,10}", suffix):
        name += suffix.lower()
    kept = workspace.files / name
    if not kept.exists():
        draft = kept.with_name(f".{os.urandom(8).hex()}")
        try:
            with workspace.explaining():
                _check_format_once(workspace)
                workspace.make_folder()
                workspace.files.mkdir(exist_ok=True)
                write(draft)
                draft.replace(kept)
        except WorkbenchError as error:  # Else it would count as the agent's failure.
            raise RunStopped(str(error)) from None
        finally:
            draft.unlink(missing_ok=True)
    return kept


@cache
def _check_format_once(workspace: Workspace) -> None:
    workspace.check_format()


def with_names(workspace: Workspace, record: dict[str, Any]) -> dict[str, Any]:
    """A case's or an output's record, ready to store: its files are kept, and named."""
    return _map_files(record, lambda path: keep_file(workspace, path).name)


def with_paths(workspace: Workspace, record: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `with_names`. No record can point outside the folder."""
    return _map_files(record, lambda name: str(workspace.files / Path(name).name))


def _map_files(record: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    if "audio" in record:
        record["audio"] = change(record["audio"])
    if "files" in record:
        record["files"] = [change(file) for file in record["files"]]
    if "output" in record:
        _map_files(record["output"], change)
    return record
