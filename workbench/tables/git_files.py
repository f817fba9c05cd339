"""JSON Lines files that git can merge: sorted, with one record to a line.

Git reports a conflict where two branches change neighbouring lines, or add lines at one place. So
a blank line parts the records, and `.gitattributes` has git keep both sides' lines. A record that
both changed is then there twice, which every reader refuses.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.errors import InputError, WorkbenchError
from workbench.records import dump_json
from workbench.tables.reader import read_json
from workbench.tables.writer import replacing

SEPARATOR = "\n\n"


def as_file(given: object) -> Path | None:
    """Return the path, if what was given in the place of a run is one of these files."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and given.endswith(".jsonl")):
        return Path(given).expanduser()
    return None


def write_records(records: Iterable[dict[str, Any]], path: Path) -> Path:
    """Write records in the order given, which the caller has made independent of history."""
    if path.suffix.lower() != ".jsonl":
        raise InputError(f"{path.name}: a file for git is JSON Lines, so end its name in .jsonl.")
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(dump_json(record) + SEPARATOR for record in records)
    _merge_by_union(path)
    return path


def _merge_by_union(path: Path) -> None:
    attributes = path.with_name(".gitattributes")
    pattern = re.sub(r"\s", "[[:space:]]", re.sub(r"[][*?\\]", r"\\\g<0>", path.name))
    start = f"/{pattern} ".encode()
    lines = attributes.read_bytes().splitlines(keepends=True) if attributes.is_file() else []
    if not any(line.startswith(start) for line in lines):
        with replacing(attributes) as draft:  # First, so that the user's own lines overrule it.
            draft.write_bytes(b"".join([start, b"merge=union\n", *lines]))


def records_in(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """Return each record, after the number of its line."""
    if not (records := read_json(path)):
        raise InputError(f"{path.name} is empty.")
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{path.name} line {number} is not a JSON object.")
    return records


@contextmanager
def reading_line(path: Path, number: int) -> Iterator[None]:
    """Turn whatever is wrong with a record into an error that names its line."""
    try:
        yield
    except (WorkbenchError, LookupError, TypeError, ValueError, AttributeError) as error:
        problem = f"it has no {error}." if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path.name} line {number}: {problem.rstrip('.')}. Mend or remove that line, or save "
            "the file again."
        ) from None
