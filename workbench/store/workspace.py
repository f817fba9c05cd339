"""Finding and opening the workspace, which many processes may use at once."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.store import _sql, colab

FOLDER = ".workbench"
FILE = "workspace.sqlite"
BUSY_TIMEOUT_S = _sql.BUSY_TIMEOUT_S
"""How long a writer waits for another to finish."""

stand_in: ContextVar[Workspace | None] = ContextVar("workbench_stand_in", default=None)
"""Set on a cluster's worker, to a scratch folder."""


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def find(cls) -> Workspace:
        """`WORKBENCH_DIR`, or the nearest one in this repository, or a new one at its root."""
        if scratch := stand_in.get():
            return scratch
        if named := os.environ.get("WORKBENCH_DIR"):
            folder = Path(named).expanduser().resolve()
        else:
            here = Path.cwd()
            upwards = [here, *here.parents]
            root = next((folder for folder in upwards if (folder / ".git").exists()), here)
            within = upwards[: upwards.index(root) + 1]
            folder = next((f for f in within if (f / FOLDER).is_dir()), root) / FOLDER
        colab.check_workspace(folder)
        return cls(folder)

    @property
    def path(self) -> Path:
        return self.folder / FILE

    @property
    def files(self) -> Path:
        return self.folder / "files"

    def lock_file(self, run_id: str) -> Path:
        return self.folder / "locks" / run_id

    def starts_file(self, run_id: str) -> Path:
        """The log of the rows that a run has begun."""
        return self.folder / "locks" / f"{run_id}.starts"

    def make_folder(self) -> None:
        with self.explaining():
            if not self.folder.is_dir():
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / ".gitignore").write_text("*\n")

    def check_format(self) -> None:
        """Create or migrate the database, and refuse one that a newer release wrote."""
        _sql.connect(self).close()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn a failure of the disk or the database into an error that says what to do."""
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise WorkbenchError(
                f"The workspace {self.path} can't be used: {error}. It needs free space on a "
                "local disk, not a network or Drive mount. WORKBENCH_DIR chooses another folder."
            ) from error
