"""The failure modes that people have named, and the notes that they have put in each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from workbench.records import now
from workbench.secrets import redact
from workbench.store._sql import read, writing
from workbench.store.workspace import Workspace


class Naming(NamedTuple):
    """What a mode is called. A blank `name` stands for its most typical note."""

    name: str = ""
    fault: str = ""
    """One sentence on what goes wrong. No note on a sealed item had a part in a model's."""
    typed: bool = False
    """Whether a person wrote these."""
    judge: str | None = None
    """The name of the judge that was made from it."""


def save_modes(
    workspace: Workspace, names: Mapping[str, Naming], placed: Iterable[tuple[str, str, str]]
) -> None:
    """Store modes' namings by id, and each placed note's key, item and mode: all or none."""
    with writing(workspace) as db:
        query = (
            "SELECT max(at) FROM (SELECT at FROM mode_names UNION ALL SELECT at FROM mode_notes)"
        )
        at, (last,) = now(), db.execute(query).fetchone()
        if last and last >= at:  # A merged edit came from a clock that runs ahead.
            after = datetime.fromisoformat(last) + timedelta(microseconds=1)
            at = after.isoformat(timespec="microseconds")
        rows = [(id, at, redact(n.name), redact(n.fault), *n[2:]) for id, n in names.items()]
        db.executemany("INSERT INTO mode_names VALUES (?, ?, ?, ?, ?, ?)", rows)
        notes = ((note, at, item, mode) for note, item, mode in placed)
        db.executemany("INSERT INTO mode_notes VALUES (?, ?, ?, ?)", notes)


def read_modes(workspace: Workspace) -> tuple[dict[str, Naming], dict[str, str]]:
    """Return each mode's latest naming by its id, and each placed note's mode by its key."""
    named = read(workspace, "SELECT mode, name, fault, typed, judge FROM mode_names ORDER BY at")
    names = {id: Naming(name, fault, bool(typed), judge) for id, name, fault, typed, judge in named}
    return names, dict(read(workspace, "SELECT note, mode FROM mode_notes ORDER BY at"))


def revision(workspace: Workspace) -> tuple[int, ...]:
    """Return numbers that change with every label and every edit of a mode."""
    query = """SELECT (SELECT coalesce(max(rowid), 0) FROM labels),
        (SELECT count(*) FROM mode_names), (SELECT count(*) FROM mode_notes)"""
    return read(workspace, query)[0]
