"""A person's decisions on generated cases, each written to a file as soon as it is made."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from filelock import FileLock

from workbench.errors import InputError, choices
from workbench.evaluators.checks.matching import validate
from workbench.records import Case, digest
from workbench.tables.case_file import CaseFile
from workbench.tables.case_rows import row_of
from workbench.tables.cases import Cases, load_cases

if TYPE_CHECKING:
    from workbench._typing import PathLike


Decision = Literal["accepted", "rejected", "pending"]


class CaseReview:
    """Accepted cases are in `path`, and rejected ones beside it, in `NAME.rejected.jsonl`.

    Whatever the two files already hold is kept, so a review goes on after a restart.
    """

    def __init__(self, cases: Cases, path: PathLike) -> None:
        self.path = Path(path).expanduser().resolve()
        self._drafts = {case.id: case for case in cases}
        self._accepted = CaseFile(self.path)
        self._rejected = CaseFile(self.path.with_name(f"{self.path.stem}.rejected.jsonl"))
        self._lock = FileLock(Path(tempfile.gettempdir()) / f"workbench-{digest(self.path)}.lock")
        self._refuse_reused_ids()

    @property
    def accepted(self) -> Cases:
        with self._lock:
            return Cases(self._accepted.read().values())

    @property
    def rejected(self) -> Cases:
        return self._decided("rejected")

    @property
    def pending(self) -> Cases:
        return self._decided("pending")

    def all(self) -> dict[str, tuple[Case, Decision]]:
        """Return every case as it now stands, with its decision, by id."""
        with self._lock:
            return {
                key: (case, decision)
                for decision, cases in self._by_decision()
                for key, case in cases.items()
            }

    def case(self, case_id: str) -> Case:
        """Return the case with this id, as it now stands."""
        if (found := self._find(str(case_id))) is None:
            raise InputError(f'No case has the id "{case_id}". {choices(str(case_id), self.all())}')
        return found

    def accept(self, case_id: str) -> None:
        """Accept a case, and write it to the file.

        Args:
            case_id: The case's id.
        """
        with self._lock:
            self._move(_marked(self.case(case_id), "accepted"), self._accepted)

    def reject(self, case_id: str) -> None:
        """Reject a case, and write it to the file of rejected cases.

        Args:
            case_id: The case's id.
        """
        with self._lock:
            self._move(_marked(self.case(case_id), "rejected"), self._rejected)

    def edit(self, case_id: str, /, **columns: Any) -> Case:
        """Change some columns of a case, and accept it.

        Args:
            case_id: The case's id.
            columns: The new values. None empties a column.

        Returns:
            The case as it was saved.
        """
        with self._lock:
            row = row_of(self.case(case_id))
            if "history" in columns:
                row.pop("input", None)
            elif "input" in columns and "history" in row:
                row["history"] = row["history"][:-1]
            review = "written" if row.get("review") == "written" else "edited"
            return self._keep(row | columns | {"id": case_id, "review": review}, self.case(case_id))

    def add(self, /, **columns: Any) -> Case:
        """Write a new case, and accept it.

        Args:
            columns: Those that `load_cases` knows, and any fields.

        Returns:
            The case as it was saved.
        """
        with self._lock:
            row = {"id": f"new-{os.urandom(5).hex()}"} | columns | {"review": "written"}
            if self._find(str(row["id"]).strip()):
                raise InputError(f'There is a case "{row["id"]}" already. Edit it instead.')
            return self._keep(row, Case(""))

    def _by_decision(self) -> list[tuple[Decision, dict[str, Case]]]:
        """Return the cases under each decision. For a case under several, the last counts."""
        rejected, accepted = self._rejected.read(), self._accepted.read()
        return [("pending", self._drafts), ("rejected", rejected), ("accepted", accepted)]

    def _find(self, key: str) -> Case | None:
        with self._lock:
            return next((each[key] for _, each in self._by_decision()[::-1] if key in each), None)

    def _decided(self, wanted: Decision) -> Cases:
        return Cases(case for case, decision in self.all().values() if decision == wanted)

    def _refuse_reused_ids(self) -> None:
        """Refuse new cases that reuse the ids of reviewed ones, and so would pass for reviewed."""
        shared = [
            (case, self._drafts[key])
            for key, (case, decision) in self.all().items()
            if decision != "pending" and key in self._drafts and not _is_by_hand(case)
        ]
        if shared and all(case.input != draft.input for case, draft in shared):
            raise InputError(
                f"The review in {self.path.name} holds other cases with the same ids, such as "
                f'"{shared[0][0].id}". Give the new cases ids of their own, or choose another file.'
            )

    def _keep(self, row: dict[str, Any], before: Case) -> Case:
        (case,) = load_cases([row])
        if not (case.input or "").strip() and not case.audio:
            raise InputError("The case needs a message from the user.")
        for name in "expected", "expected_tool_calls":
            if getattr(case, name) != getattr(before, name):
                validate(getattr(case, name), name, can_judge=True)
        self._move(case, self._accepted)
        return case

    def _move(self, case: Case, into: CaseFile) -> None:
        """Write a case to one file before it leaves the other, so that a crash can't lose it."""
        into.put(case)
        (self._rejected if into is self._accepted else self._accepted).discard(case.id)


def _is_by_hand(case: Case) -> bool:
    return case.fields.get("review") in ("edited", "written")


def _marked(case: Case, decision: Decision) -> Case:
    return case if _is_by_hand(case) else replace(case, fields=case.fields | {"review": decision})
