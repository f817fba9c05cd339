"""A copy of the workspace that keeps itself up to date, in a folder such as one on Drive.

Each process writes files of its own, so that several may share the folder. Labels are appended to
a log as they are given. Exports take longer, and alternate between two files, so that one is whole
if the machine ends while the other is being written.
"""

from __future__ import annotations

import atexit
import shutil
import threading
import time
import uuid
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.errors import InputError, WorkbenchError
from workbench.store import colab
from workbench.store._sql import connect
from workbench.store.labels import append_labels, labels_from, records_since
from workbench.store.transfer import Merged, merge_export, snapshot_of
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import PathLike

LOOK_EVERY_S = 1.0
EXPORT_EVERY_S = 30.0
_REST = 20
"""After an export, wait at least this many times as long as it took."""
_DAY_S = 86_400

_backups: dict[Workspace, Backup] = {}


def backup_workspace(folder: PathLike | None) -> Merged:
    """Bring in the work that a folder holds, and keep a copy there until this process ends.

    Call it at the top of a notebook whose disk does not last, as in Colab. Labels are copied as
    they are given, and the rest about every 30 s. Traces are left out, as from an export.

    Args:
        folder: Where to keep the copy, such as "/content/drive/MyDrive/eval-workbench". None stops.

    Returns:
        How many runs, labels and other rows were brought in, by kind.
    """
    workspace = Workspace.find()
    backup = None if folder is None else Backup(workspace, Path(folder).expanduser().resolve())
    if earlier := _backups.pop(workspace, None):
        earlier.stop()
    if backup is None:
        return Merged()
    merged = backup.restore()
    backup.start()
    _backups[workspace] = backup
    return merged


def back_up_labels(workspace: Workspace) -> None:
    """Copy new labels now, if there is a backup, so that a rater hears of a failure."""
    if backup := _backups.get(workspace):
        backup.copy_labels()


def warn_of_loss(workspace: Workspace) -> None:
    """Tell a rater, before the first label, if it would end with the runtime."""
    if colab.in_colab() and workspace not in _backups:
        warnings.warn(
            "Your labels will be lost when this Colab runtime ends. To keep them on your Drive, "
            f"run this in a cell:\n    {colab.MOUNT}\n    {colab.BACK_UP}",
            stacklevel=1,
        )


class Backup:
    def __init__(self, workspace: Workspace, folder: Path) -> None:
        colab.check_backup(folder)
        if folder.is_relative_to(workspace.folder):
            raise InputError(f"Expected a folder outside the workspace, not {folder}.")
        self.workspace, self.folder = workspace, folder
        self._id = uuid.uuid4().hex[:8]
        self._logged: set[str] = set()
        self._last_label = self._exports = 0
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="workbench-backup", daemon=True)

    def restore(self) -> Merged:
        """Merge the folder's exports, the newest first, since it knows what was deleted."""
        merged, is_new = Merged(), not self.workspace.path.exists()
        with self._explaining():
            self.folder.mkdir(parents=True, exist_ok=True)
            exports = [(file.stat().st_mtime, file) for file in self.folder.glob("workspace-*.wb")]
            for place, (at, file) in enumerate(sorted(exports, reverse=True)):
                try:
                    brought = merge_export(self.workspace, file, True, deleted_runs=False)
                except InputError as error:
                    warnings.warn(f"Left out of what was restored: {error}", stacklevel=3)
                    continue
                merged.update(brought)
                # Newer exports hold all of it, and a day on, nobody is writing it.
                if is_new and place > 1 and not brought.total() and time.time() - at > _DAY_S:
                    file.unlink()
            for log in self.folder.glob("labels-*.jsonl"):
                merged["labels"] += self._restore_labels(log)
        return merged

    def _restore_labels(self, log: Path) -> int:
        labels, broken = [], 0
        for line in filter(None, log.read_text(encoding="utf-8", errors="replace").split("\n")):
            try:
                labels += labels_from(f"[{line}]")
                self._logged.add(line)
            except (ValueError, TypeError, KeyError):
                broken += 1
        if broken:
            warnings.warn(f"{log}: {broken:,} of its lines could not be read.", stacklevel=4)
        return append_labels(self.workspace, labels)

    def start(self) -> None:
        self._db = connect(self.workspace)
        # Not closed by `stop`, since a rater's thread may be about to copy a last label.
        weakref.finalize(self, self._db.close).atexit = False
        self._exported = self._version()
        self.copy_labels()
        self._export()
        self._thread.start()
        atexit.register(self.stop)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self._stopping.set()
        self._thread.join()

    def copy_labels(self) -> None:
        with self._lock, self._explaining():
            with self.workspace.explaining():
                records, mark = records_since(self._db, self._last_label)
            if new := [record for record in records if record not in self._logged]:
                with (self.folder / f"labels-{self._id}.jsonl").open("a", encoding="utf-8") as log:
                    # The line break comes first, to end what a failed write left.
                    log.write("".join(f"\n{record}" for record in new))
            self._last_label = mark

    def _version(self) -> int:
        """A number that changes whenever anybody writes to the workspace."""
        with self._lock:
            return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def _export(self) -> None:
        began, version = time.monotonic(), self._version()
        file = self.folder / f"workspace-{self._id}-{self._exports % 2}.wb"
        try:
            with snapshot_of(self.workspace) as snapshot, self._explaining():
                shutil.copyfile(snapshot, file)
        finally:
            now = time.monotonic()
            self._due = now + max(EXPORT_EVERY_S, _REST * (now - began))
        self._exported, self._exports = version, self._exports + 1

    def _watch(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopping.wait(LOOK_EVERY_S)
            try:
                if self._version() != self._exported:
                    self.copy_labels()
                    if is_last or time.monotonic() >= self._due:
                        self._export()
            except WorkbenchError as error:
                warnings.warn(str(error), stacklevel=1)  # Python shows each one once.

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WorkbenchError(
                f"Your work is in the workspace, but its backup in {self.folder} can't be used: "
                f"{error.strerror}. Make room or mount it again, or go on without a backup: "
                "wb.backup_workspace(None)."
            ) from None
