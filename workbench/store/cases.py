"""Parts of a run's stored cases, which are far quicker to read than whole `Case` objects."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from workbench.store._sql import among, read, select
from workbench.store.runs import StoredRun


def case_hashes(run: StoredRun, positions: Iterable[int] | None = None) -> dict[int, str]:
    """By position, in order."""
    return dict(select(run, "position, hash", "cases", *among("position", positions)))


def case_contents(run: StoredRun, keys: Iterable[str]) -> list[str]:
    """Each case's hash, followed by its values for these keys of the record."""
    columns = ["hash", *(f"coalesce(json_extract(record, '$.{key}'), '')" for key in keys)]
    return [text for (text,) in select(run, " || ".join(columns), "cases")]


def case_fields(run: StoredRun) -> list[dict[str, Any]]:
    return json.loads(f"[{','.join(text for (text,) in select(run, 'fields', 'cases'))}]")


def case_records(run: StoredRun, positions: Iterable[int]) -> dict[int, dict[str, Any]]:
    """The cases as they are stored, without their fields, by position."""
    found = select(run, "position, record", "cases", *among("position", positions))
    records = json.loads(f"[{','.join(record for _, record in found)}]")
    return {position: record for (position, _), record in zip(found, records, strict=True)}


def field_names(run: StoredRun) -> list[str]:
    query = "SELECT DISTINCT json_each.key FROM cases, json_each(fields) WHERE run = ?"
    return [name for (name,) in read(run.workspace, query, run.number)]


def last_messages(run: StoredRun) -> list[str | None]:
    """The content of each case's last message: text, or JSON if it has several parts."""
    content = "json_extract(record, '$.messages[#-1].content')"
    return [text for (text,) in select(run, content, "cases")]


def names_evaluators(run: StoredRun) -> bool:
    """Whether any case names the evaluators that apply to it."""
    return bool(_positions(run, "json_extract(record, '$.evaluators') IS NOT NULL"))


def positions_with_ids(run: StoredRun, ids: Iterable[str]) -> list[int]:
    return _positions(run, *among("id", ids))


def positions_without_messages(run: StoredRun) -> list[int]:
    return _positions(run, "NOT json_array_length(record, '$.messages')")


def positions_containing(run: StoredRun, markers: Iterable[str]) -> list[int]:
    """The cases whose stored JSON holds any of these texts, in either ASCII case."""
    patterns = [f"%{marker}%" for marker in markers for _ in ("fields", "record")]
    either = ["fields LIKE ? OR record LIKE ?"] * (len(patterns) // 2)
    return _positions(run, f"({' OR '.join(either)})", *patterns)


def _positions(run: StoredRun, where: str, *values: Any) -> list[int]:
    return [position for (position,) in select(run, "position", "cases", where, *values)]
