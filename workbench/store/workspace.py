"""Finding and opening the workspace, which many processes may use at once."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from workbench.errors import WorkbenchError
from workbench.store.migrations import MIGRATIONS

FOLDER = ".workbench"
FILE = "workspace.sqlite"
BUSY_TIMEOUT_S = 60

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
            return cls(Path(named).expanduser().resolve())
        here = Path.cwd()
        upwards = [here, *here.parents]
        root = next((folder for folder in upwards if (folder / ".git").exists()), here)
        within = upwards[: upwards.index(root) + 1]
        return cls(next((f for f in within if (f / FOLDER).is_dir()), root) / FOLDER)

    @property
    def path(self) -> Path:
        return self.folder / FILE

    @property
    def files(self) -> Path:
        return self.folder / "files"

    def make_folder(self) -> None:
        with self.explaining():
            if not self.folder.is_dir():
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / ".gitignore").write_text("*\n")

    def connect(self) -> sqlite3.Connection:
        self.make_folder()
        with self.explaining():
            db = sqlite3.connect(
                self.path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
            )
            try:
                if format_of(db, self.path) < len(MIGRATIONS):
                    with FileLock(self.folder / "migration.lock"):
                        db.execute("PRAGMA journal_mode = WAL")
                        migrate(db, self.path)
                        # A migration may have copied a whole table into the log.
                        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            except BaseException:
                db.close()
                raise
            return db

    def read(self, query: str, *values: Any) -> list[Any]:
        with closing(self.connect()) as db, self.explaining():
            return db.execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which is on the disk when the block ends."""
        with closing(self.connect()) as db, self.explaining(), transaction(db):
            yield db

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise WorkbenchError(
                f"The workspace {self.path} can't be used: {error}. It needs free space on a "
                "local disk, not a network or Drive mount. WORKBENCH_DIR chooses another folder."
            ) from error


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def format_of(db: sqlite3.Connection, path: Path) -> int:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise WorkbenchError(
            f"{path} was written by a newer eval-workbench (format {version}; this one reads up "
            f"to {len(MIGRATIONS)}). Upgrade to open it. Nothing in it was changed."
        )
    return version


def migrate(db: sqlite3.Connection, path: Path) -> None:
    with transaction(db):
        for statements in MIGRATIONS[format_of(db, path) :]:
            for statement in statements:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
