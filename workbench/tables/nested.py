"""Columns that lie within other columns, named by a path such as `answers.text[0]`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.tables.cells import json_or_text
from workbench.tables.grids import column_key

if TYPE_CHECKING:
    from workbench.tables.reader import Table

_STEP = re.compile(r"[^.\[\]]+")
_INDEX = re.compile(r"-?[0-9]{1,9}")


def lift_paths(table: Table, renames: Mapping[str, str]) -> None:
    """Give each path among `renames` a column of that name, if any row has something there.

    The value is moved, so that a reference answer is not also in a field that the agent gets.
    """
    by_key = {column_key(column): column for column in table.columns}
    found = []
    for path in renames:
        ends = [mark.start() for mark in re.finditer(r"[.\[]", path)]
        end = next((end for end in reversed(ends) if column_key(path[:end]) in by_key), None)
        if end and column_key(path) not in by_key:
            parent, steps = by_key[column_key(path[:end])], _STEP.findall(path[end:])
            if _lift(table, parent, steps, path):
                found.append((parent, steps))
    for parent, steps in found:
        for row in table.rows:
            if parent in row and (rest := _without(row.pop(parent), steps)) != {}:
                row[parent] = rest
    for parent in dict.fromkeys(parent for parent, _ in found):
        if not any(parent in row for row in table.rows) and parent not in renames:
            table.columns.remove(parent)
        elif column_key(parent) in renames.values() and parent not in renames:
            table.rename({parent: f"other_{parent}"})


def _lift(table: Table, parent: str, steps: list[str], path: str) -> bool:
    for row in table.rows:
        if isinstance(cell := row.get(parent), str):
            try:
                row[parent] = cell = json_or_text(cell.strip())
            except InputError as error:
                raise InputError(f'{row.where}: "{parent}" {error}.') from None
        if (value := _at(cell, steps)) is not None:
            row[path] = value
    if is_found := any(path in row for row in table.rows):
        table.columns.append(path)
    return is_found


def _at(value: Any, steps: list[str]) -> Any:
    for taken, step in enumerate(steps, 1):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step == "*":
            return [_at(item, steps[taken:]) for item in value]
        elif isinstance(value, list) and _INDEX.fullmatch(step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            return None
    return value


def _without(value: Any, steps: list[str]) -> Any:
    """Return an object without the key at a path. Lists stay whole, to keep their positions."""
    if not isinstance(value, dict) or not steps or steps[0] not in value:
        return value
    rest = _without(value[steps[0]], steps[1:]) if steps[1:] else {}
    return {
        k: rest if k == steps[0] else v for k, v in value.items() if k != steps[0] or rest != {}
    }
