"""A person's decisions on generated cases, each written to a file as soon as it is made."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from workbench.errors import InputError, choices
from workbench.files.case_rows import row_of
from workbench.files.cases import Cases, load_cases, save_cases
from workbench.records import Case, digest

Decision = Literal["accepted", "rejected", "pending"]

SUFFIXES = (".jsonl", ".json", ".csv", ".tsv")


class CaseReview:
    """Accepted cases are in `path`, and rejected ones beside it, in `NAME.rejected.jsonl`.

    Whatever the two files already hold is kept, so a review goes on after a restart.
    """

    def __init__(self, cases: Any, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        if self.path.suffix.lower() not in SUFFIXES:
            raise InputError(
                f"{self.path.name}: a review is saved as {', '.join(SUFFIXES)}. For a workbook, "
                "call wb.save_cases afterwards."
            )
        self._drafts = {case.id: case for case in load_cases(getattr(cases, "cases", cases))}
        self._accepted = _CaseFile(self.path)
        self._rejected = _CaseFile(self.path.with_name(f"{self.path.stem}.rejected.jsonl"))
        self._lock = FileLock(Path(tempfile.gettempdir()) / f"workbench-{digest(self.path)}.lock")
        self.all()

    @property
    def accepted(self) -> Cases:
        return Cases(self._accepted.read().values())

    @property
    def rejected(self) -> Cases:
        return self._decided("rejected")

    @property
    def pending(self) -> Cases:
        return self._decided("pending")

    def all(self) -> dict[str, tuple[Case, Decision]]:
        """Every case by its id, as it now stands."""
        with self._lock:
            found: dict[str, tuple[Case, Decision]] = {}
            found |= {key: (case, "pending") for key, case in self._drafts.items()}
            found |= {key: (case, "rejected") for key, case in self._rejected.read().items()}
            return found | {key: (case, "accepted") for key, case in self._accepted.read().items()}

    def accept(self, case_id: str) -> None:
        with self._lock:
            self._move(_marked(self._case(case_id), "accepted"), self._accepted)

    def reject(self, case_id: str) -> None:
        with self._lock:
            self._move(_marked(self._case(case_id), "rejected"), self._rejected)

    def edit(self, case_id: str, /, **columns: Any) -> Case:
        """Change these columns, and accept the case. None empties a column."""
        with self._lock:
            row = row_of(self._case(case_id))
            if "history" in columns:
                row.pop("input", None)
            elif "input" in columns and "history" in row:
                row["history"] = row["history"][:-1]
            review = "written" if row.get("review") == "written" else "edited"
            return self._keep(row | columns | {"id": case_id, "review": review})

    def add(self, /, **columns: Any) -> Case:
        """Write a new case, from the columns that `load_cases` knows and any fields."""
        with self._lock:
            row = {"id": f"new-{os.urandom(5).hex()}"} | columns | {"review": "written"}
            if row["id"] in self.all():
                raise InputError(f'There is a case "{row["id"]}" already. Edit it instead.')
            return self._keep(row)

    def _decided(self, wanted: Decision) -> Cases:
        return Cases(case for case, decision in self.all().values() if decision == wanted)

    def _case(self, case_id: str) -> Case:
        if case_id not in (cases := self.all()):
            raise InputError(f'No case has the id "{case_id}". {choices(str(case_id), cases)}')
        return cases[case_id][0]

    def _keep(self, row: dict[str, Any]) -> Case:
        (case,) = load_cases([row])
        if not (case.input or "").strip() and not case.audio:
            raise InputError("The case needs a message from the user.")
        self._move(case, self._accepted)
        return case

    def _move(self, case: Case, into: _CaseFile) -> None:
        """It is written to one file before it leaves the other, so a crash can't lose it."""
        into.write(into.read() | {case.id: case})
        other = self._rejected if into is self._accepted else self._accepted
        if case.id in (held := other.read()):
            other.write({key: each for key, each in held.items() if key != case.id})


def _marked(case: Case, decision: Decision) -> Case:
    is_persons = case.fields.get("review") in ("edited", "written")
    return case if is_persons else replace(case, fields=case.fields | {"review": decision})


class _CaseFile:
    """A file of cases, read again whenever someone else has changed it. Empty, it is removed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cases: dict[str, Case] = {}
        self._seen: tuple[int, ...] | None = None
        self._is_foreign = False

    def read(self) -> dict[str, Case]:
        if (stamp := self._stamp()) != self._seen:
            self._cases = {case.id: case for case in load_cases(self._path)} if stamp else {}
            self._seen = stamp
            self._is_foreign = any("review" not in case.fields for case in self._cases.values())
        return self._cases

    def write(self, cases: dict[str, Case]) -> None:
        # A file from elsewhere may hold more than cases, such as a title or an agent's settings.
        if (
            self._is_foreign
            and not (copy := self._path.with_stem(f"{self._path.stem}.original")).exists()
        ):
            copy.write_bytes(self._path.read_bytes())
        if cases:
            save_cases(Cases(cases.values()), self._path)
        else:
            self._path.unlink()
        self._cases, self._seen, self._is_foreign = cases, self._stamp(), False

    def _stamp(self) -> tuple[int, ...] | None:
        if not self._path.exists() or not (stat := self._path.stat()).st_size:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size
