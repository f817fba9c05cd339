"""Which of Colab's folders can hold a workspace, and which outlive the runtime."""

from __future__ import annotations

import os
from pathlib import Path

from workbench.errors import InputError

MOUNTS = Path("/proc/mounts")
DRIVE = Path("/content/drive")
"""Where Drive is mounted by custom."""
MOUNT = f'from google.colab import drive; drive.mount("{DRIVE}")'
BACK_UP = f'wb.backup_workspace("{DRIVE}/MyDrive/eval-workbench")'


def in_colab() -> bool:
    return "COLAB_RELEASE_TAG" in os.environ


def is_on_drive(folder: Path) -> bool:
    mounts = map(str.split, MOUNTS.read_text(errors="replace").splitlines())
    return any(kind == "fuse.drive" and folder.is_relative_to(at) for _, at, kind, *_ in mounts)


def check_workspace(folder: Path) -> None:
    """Refuse a workspace on Drive before anything is written, since SQLite is damaged there."""
    if in_colab() and (folder.is_relative_to(DRIVE) or is_on_drive(folder)):
        moving = f'    !cp -r "{folder}" /content/work\n' if folder.is_dir() else ""
        raise InputError(
            f"The workspace {folder} is on Google Drive, which can damage its database. Nothing "
            "was written. Work on the runtime's disk, and keep a copy on Drive:\n"
            f"{moving}    %env WORKBENCH_DIR=/content/work\n    {BACK_UP}"
        )


def check_backup(folder: Path) -> None:
    """Refuse a backup that would end with the runtime."""
    if in_colab() and not is_on_drive(folder):
        raise InputError(
            f"{folder} is not on a mounted Drive, so it would be lost with the runtime. "
            f"Run:\n    {MOUNT}\n    {BACK_UP}"
        )
