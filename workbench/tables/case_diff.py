"""`wb.diff_cases`: what changed between two versions of a set of cases."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from workbench import markup
from workbench.errors import InputError
from workbench.records import Case, digest, dump_json, file_hash
from workbench.secrets import redact
from workbench.tables.case_rows import columns_of, row_of
from workbench.tables.cases import Cases, cases_in, load_cases, read_case_table
from workbench.tables.cells import plain
from workbench.text.wording import counted, one_line

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import CasesLike

MAX_SHOWN = 200
_WIDTH = 100


class Change(NamedTuple):
    """A case that was added or removed, or one changed column of a case."""

    id: str
    change: Literal["added", "removed", "changed"]
    column: str | None
    old: Any
    new: Any


class CaseDiff:
    """The `changes`, and the ids that were `added`, `removed` or `changed`. False if none were."""

    def __init__(self, changes: list[Change], unchanged: int) -> None:
        self.changes, self.unchanged = changes, unchanged
        self.added, self.removed, self.changed = (
            [*dict.fromkeys(each.id for each in changes if each.change == kind)]
            for kind in ("added", "removed", "changed")
        )

    def __bool__(self) -> bool:
        return bool(self.changes)

    @property
    def headline(self) -> str:
        return (
            f"{counted(len(self.added), 'case')} added, {len(self.removed):,} removed, "
            f"{len(self.changed):,} changed, {self.unchanged:,} the same"
        )

    def to_frame(self) -> pd.DataFrame:
        """The changes as a frame.

        Returns:
            `id change column old new`. For an added or a removed case, the value is its whole row.
        """
        import pandas as pd

        return pd.DataFrame(self.changes, columns=Change._fields, dtype=object)

    def as_text(self, most: int | None = None) -> str:
        lines = [f"{self.headline}."]
        for id, change, column, old, new in self._shown(most):
            if change == "changed":
                lines.append(f"~ {id}, {column}: {old} -> {new}")
            else:
                lines.append(f"{'+' if change == 'added' else '-'} {id}: {old or new}")
        return "\n".join(lines + self._more(most))

    def __repr__(self) -> str:
        return self.as_text(MAX_SHOWN)

    def _repr_html_(self) -> str:
        table = markup.table(Change._fields, self._shown(MAX_SHOWN))
        return markup.card(self.headline, table, self._more(MAX_SHOWN))

    def _shown(self, most: int | None) -> list[list[str]]:
        return [
            [one_line(each.id), each.change, one_line(each.column or ""), *_excerpts(each)]
            for each in self.changes[:most]
        ]

    def _more(self, most: int | None) -> list[str]:
        more = len(self.changes[most:]) if most else 0
        return [f"... and {more:,} more, in .to_frame()."] if more else []


def _excerpts(change: Change) -> list[str]:
    """Both values as JSON, from just before the place where they first differ."""
    absent = "(none)" if change.column else ""
    texts = [absent if v is None else redact(dump_json(v)) for v in (change.old, change.new)]
    same = len(os.path.commonprefix(texts))  # noqa: RUF071
    start = same - 20 if same > _WIDTH - 30 else 0
    return [one_line("…" * bool(start) + text[start:], _WIDTH) if text else "" for text in texts]


def diff_cases(old: CasesLike, new: CasesLike) -> CaseDiff:
    """Find which cases were added, removed or changed, whatever their order and file format.

    Args:
        old, new: Anything that `load_cases` reads, or a file in git, as in "main:cases.jsonl".

    Returns:
        The changes, by id. A case that was only given another id, or that has no id and kept its
        conversation, counts as changed.

    Example:
        >>> old = [{"id": "a", "input": "Hi", "expected": "Hello"}]
        >>> wb.diff_cases(old, [old[0] | {"expected": "Namaste"}])
        0 cases added, 0 removed, 1 changed, 0 the same.
        ~ a, expected: "Hello" -> "Namaste"
    """
    with tempfile.TemporaryDirectory() as scratch:
        before, after = (_loaded(each, Path(scratch, str(n))) for n, each in enumerate([old, new]))
        was, now = ({case.id: _cells(case) for case in cases} for cases in (before, after))
    moved = _moved({id: was[id] for id in was.keys() - now}, {i: now[i] for i in now.keys() - was})
    changes = [
        Change(id, "removed", None, was[id], None) for id in was.keys() - now - {*moved.values()}
    ]
    unchanged = 0
    for id, row in now.items():
        if (earlier := was.get(moved.get(id, id))) is None:
            changes.append(Change(id, "added", None, None, row))
            continue
        found = [Change(id, "changed", "id", moved[id], id)] if id in moved else []
        for column in columns_of([earlier, row]) if digest(earlier) != digest(row) else ():
            if _differ(earlier.get(column), row.get(column)):
                found.append(Change(id, "changed", column, earlier.get(column), row.get(column)))
        changes += found
        unchanged += not found
    return CaseDiff(sorted(changes, key=lambda each: each.id), unchanged)


def _differ(old: Any, new: Any) -> bool:
    """As JSON does: true is not 1, and 1 is 1.0."""
    return old != new if {type(old), type(new)} <= {int, float} else digest(old) != digest(new)


def _cells(case: Case) -> dict[str, Any]:
    row = {name: value for name, value in plain(row_of(case)).items() if name != "id"}
    if case.audio:
        row["audio"] = f"{Path(case.audio).name} ({file_hash(case.audio)[:8]})"
    return row


def _moved(gone: dict[str, dict[str, Any]], come: dict[str, dict[str, Any]]) -> dict[str, str]:
    """For each new id, the old one of the only case on both sides with its conversation."""

    def by_conversation(rows: dict[str, dict[str, Any]]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for id, row in rows.items():
            if any(asked := [row.get(name) for name in ("input", "history", "audio")]):
                found.setdefault(digest(asked), []).append(id)
        return found

    was = by_conversation(gone)
    pairs = ((ids, was.get(key, [])) for key, ids in by_conversation(come).items())
    return {ids[0]: old[0] for ids, old in pairs if len(ids) == len(old) == 1}


def _loaded(source: CasesLike, scratch: Path) -> Cases:
    """Return the cases. A file of a revision is read as if it stood where it does now."""
    revision, _, name = source.partition(":") if isinstance(source, str) else ("", "", "")
    if len(revision) < 2 or not name or os.path.isfile(f"{revision}:{name}"):  # noqa: PTH113
        return load_cases(source)
    path = Path(name)
    command = ["git", "-C", path.parent, "show", "--end-of-options", f"{revision}:./{path.name}"]
    try:
        shown = subprocess.run(command, capture_output=True)  # type: ignore[arg-type]
    except OSError:
        raise InputError(f"{source} needs git, which is not installed.") from None
    if shown.returncode:
        raise InputError(
            f"git can't show {source}: {one_line(shown.stderr.decode(errors='replace'))}"
        )
    scratch.mkdir()
    (scratch / path.name).write_bytes(shown.stdout)
    table = read_case_table(scratch / path.name)
    table.folder = path.resolve().parent
    return cases_in(table)
