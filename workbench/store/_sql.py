"""Raw access to the database. Only the modules of this package may use it."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from filelock import FileLock

from workbench.errors import WorkbenchError
from workbench.memory import gc_paused
from workbench.records import to_json
from workbench.store.migrations import MIGRATIONS

if TYPE_CHECKING:
    from workbench.store.runs import Plan, StoredRun
    from workbench.store.workspace import Workspace

BUSY_TIMEOUT_S = 60
_Row = TypeVar("_Row", bound=NamedTuple)
_ORDER = {"cases": "position", "outputs": "row", "scores": "row, evaluator"}


def connect(workspace: Workspace) -> sqlite3.Connection:
    """Open the database, creating or migrating it if need be."""
    workspace.make_folder()
    with workspace.explaining():
        db = sqlite3.connect(
            workspace.path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
        )
        try:
            if format_of(db, workspace.path) < len(MIGRATIONS):
                with FileLock(workspace.folder / "migration.lock"):
                    db.execute("PRAGMA journal_mode = WAL")
                    migrate(db, workspace.path)
                    # A migration may have copied a whole table into the log.
                    db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        except BaseException:
            db.close()
            raise
        return db


def read(workspace: Workspace, query: str, *values: Any) -> list[Any]:
    with closing(connect(workspace)) as db, workspace.explaining():
        return db.execute(query, values).fetchall()


@contextmanager
def writing(workspace: Workspace) -> Iterator[sqlite3.Connection]:
    """One transaction, which is on the disk when the block ends."""
    with closing(connect(workspace)) as db, workspace.explaining(), transaction(db):
        yield db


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


def select(
    run: StoredRun,
    columns: str,
    table: Literal["cases", "outputs", "scores"],
    where: str = "1",
    *values: Any,
) -> list[Any]:
    """Read a run's rows in order. Reading a whole table of a deleted run is an error."""
    query = f"SELECT {columns} FROM {table} WHERE run = ? AND {where} ORDER BY {_ORDER[table]}"
    found = read(run.workspace, query, run.number, *values)
    if not found and where == "1":
        run.check_exists()
    return found


def select_as(
    kind: type[_Row], run: StoredRun, table: Literal["outputs", "scores"], *where: Any
) -> list[_Row]:
    """As `select`, for the columns that a named tuple has as its fields."""
    with gc_paused():
        found = select(run, ", ".join(kind._fields), table, *where)
        return [*map(tuple.__new__, repeat(kind), found)]  # Quicker than `_make`.


def among(column: str, wanted: Iterable[Any] | None) -> tuple[str, ...]:
    """A condition, and its value, for a column that holds one of these numbers or texts."""
    if wanted is None:
        return ("1",)
    listed = [each if isinstance(each, str) else int(each) for each in wanted]
    return f"{column} IN (SELECT value FROM json_each(?))", to_json(listed)


def listed(numbers: Iterable[int]) -> str:
    """A few numbers, written for `IN`."""
    return f"({', '.join(str(int(number)) for number in numbers)})"


def of_agents(plan: Plan, agents: Collection[str] | None) -> str:
    """A condition for the rows of these agents. None stands for all."""
    if agents is None or len(agents) == len(plan.agents):
        return "1"
    return f"row % {len(plan.agents)} IN {listed(map([*plan.agents].index, agents))}"


def all_of(*conditions: tuple[str, ...]) -> tuple[str, ...]:
    """Join conditions, each followed by its values, into one."""
    where = " AND ".join(text for text, *_ in conditions if text != "1")
    return where or "1", *(value for _, *values in conditions for value in values)
