"""Cheap marks that move when a workspace gains something, by which a panel knows to read again."""

from __future__ import annotations

from typing import NamedTuple

from workbench.store._sql import read
from workbench.store.workspace import Workspace


class Marks(NamedTuple):
    labels: int
    versions: int
    runs: int
    finished: int


def marks(workspace: Workspace) -> Marks:
    """Return the marks as they are now. A workspace that does not exist is not made."""
    if not workspace.path.exists():
        return Marks(0, 0, 0, 0)
    query = """SELECT (SELECT coalesce(max(rowid), 0) FROM labels),
        (SELECT count(*) FROM evaluators), count(*), coalesce(sum(finished), 0) FROM runs"""
    return Marks(*read(workspace, query)[0])
