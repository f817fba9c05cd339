"""What a generation gives: the cases, the rejected drafts and the coverage, read from its run."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench import markup
from workbench.errors import InputError
from workbench.evaluators.redaction import is_deleted
from workbench.markup import tag
from workbench.records import Case, Output, as_record, case_from_record
from workbench.run import Run, load_run
from workbench.tables.case_rows import columns_of, row_of
from workbench.tables.cases import Cases
from workbench.text.json_values import as_text
from workbench.text.wording import counted, dollars

if TYPE_CHECKING:
    import pandas as pd

ACCEPTED = "accepted"
COUNTS = ("wanted", "accepted", "missing", "rejected")
OWN_COLUMNS = (*COUNTS, "reason", "verifier", "try")
_MAX_SHOWN_CELLS = 8


class Draft(NamedTuple):
    case: Case | None
    """None if the model wrote nothing readable."""
    verifier: str
    """The one that rejected it. Empty if it was accepted."""
    reason: str

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"case": self.case and as_record(self.case)}


def drafts_in(output: Output) -> list[Draft]:
    return [
        Draft(each["case"] and case_from_record(each["case"]), each["verifier"], each["reason"])
        for each in output.data
    ]


def accepted_case(drafts: list[Draft]) -> Case | None:
    """Return the case that filled a slot, if its last draft was accepted."""
    return None if drafts[-1].verifier else drafts[-1].case


def load_generated(id_or_name: str) -> Generated:
    """Load the result of an earlier generation, finished or not.

    Args:
        id_or_name: Its run's id or name.

    Returns:
        The accepted `cases`, with the `rejected` drafts, the `coverage` and any `shortfall`.
    """
    run = load_run(id_or_name)
    if run.evaluators != [ACCEPTED]:
        raise InputError(f'The run "{id_or_name}" generated no cases. Use wb.load_run for it.')
    return Generated(run)


class Generated:
    """The result of `generate`, `generate_from_documents` or `vary`.

    Attributes:
        cases: The cases that every verifier accepted.
        run: The run that wrote them, with its cost.
        dimensions: The names of the fields by which `coverage` is counted.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.slots = list(run.cases)
        """For each case that was wanted, one with only its fields."""
        outputs = run.stored.outputs().items()
        self._drafts = {row: drafts_in(output) for row, output in outputs if output.data}
        failed = run.stored.output_rows(status=("error", "agent_error", "n/a"))
        self._errors = {each.row: each.error for each in failed}
        first = next((slot for slot in self.slots if not is_deleted(slot)), self.slots[0])
        self.dimensions = [name for name in first.fields if name != "seed"]
        self.cases = Cases(filter(None, map(accepted_case, self._drafts.values())))

    @cached_property
    def rejected(self) -> pd.DataFrame:
        """One row for each rejected draft, with the `verifier` that turned it down and why."""
        import pandas as pd

        rows = [
            {"try": number, "verifier": draft.verifier, "reason": draft.reason}
            | (row_of(draft.case) if draft.case else self.slots[row].fields)
            | {"input": draft.case and draft.case.input}
            for row, drafts in self._drafts.items()
            for number, draft in enumerate(drafts, 1)
            if draft.verifier
        ]
        first = [*self.dimensions, "try", "verifier", "reason", "input"]
        return pd.DataFrame(rows, columns=list(dict.fromkeys(first + columns_of(rows))))

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """For each cell, the cases `wanted`, `accepted` and `missing`, and drafts `rejected`."""
        import pandas as pd

        return pd.DataFrame(self._cells, columns=[*self.dimensions, *COUNTS, "reason"])

    @property
    def shortfall(self) -> pd.DataFrame:
        """The rows of `coverage` in which a case is missing."""
        return self.coverage[self.coverage["missing"] > 0].reset_index(drop=True)

    @cached_property
    def _cells(self) -> list[dict[str, Any]]:
        cells: dict[tuple[Any, ...], dict[str, Any]] = {}
        for row, slot in enumerate(self.slots):
            if is_deleted(slot):  # It went with the trace that was its seed.
                continue
            values = {name: slot.fields[name] for name in self.dimensions}
            blank = values | dict.fromkeys(COUNTS, 0) | {"reason": ""}
            cell = cells.setdefault(tuple(values.values()), blank)
            drafts = self._drafts.get(row, [])
            filled = bool(drafts) and not drafts[-1].verifier
            cell["wanted"] += 1
            cell["accepted" if filled else "missing"] += 1
            cell["rejected"] += len(drafts) - 1 if filled else len(drafts)
            if not filled:
                unwritten = self._errors.get(row, "The run stopped before this case was done.")
                cell["reason"] = drafts[-1].reason if drafts else unwritten
        return list(cells.values())

    def _summary(self) -> list[str]:
        by = Counter(d.verifier for drafts in self._drafts.values() for d in drafts if d.verifier)
        headline = f"{len(self.cases):,} of {counted(len(self.slots), 'case')} accepted"
        lines = [headline + (f" · {dollars(self.run.cost)} spent" if self.run.cost else "")]
        if by:
            counts = ", ".join(f"{name} {count:,}" for name, count in by.most_common())
            lines.append(f"{counted(by.total(), 'draft')} rejected: {counts}")
        if self._errors or not self.run.finished:
            lines.append(
                "Unfinished. To go on, make the same call with "
                f"name={self.run.name or self.run.id!r}, resume=True."
            )
        return lines

    def _gaps(self) -> list[str]:
        short = [cell for cell in self._cells if cell["missing"]]
        gaps = [
            f"{', '.join(f'{name}={as_text(cell[name])}' for name in self.dimensions)}: "
            f"{cell['missing']} of {cell['wanted']} missing. Last reason: {cell['reason']:.160}"
            for cell in short[:_MAX_SHOWN_CELLS]
        ]
        if hidden := len(short) - len(gaps):
            gaps.append(f"and {counted(hidden, 'more cell')}: see .shortfall")
        return gaps

    def _saved(self) -> str:
        return f"Saved: wb.load_generated({self.run.name or self.run.id!r})"

    def __repr__(self) -> str:
        return "\n".join([*self._summary(), *(f"  {gap}" for gap in self._gaps()), self._saved()])

    def _repr_html_(self) -> str:
        headline, *rest = self._summary()
        gaps = [tag("div", gap) for gap in self._gaps()]
        return markup.without_math(
            tag("b", headline),
            [tag("div", line) for line in rest],
            tag("div", gaps, style=f"border-left:3px solid {markup.BAD};padding-left:8px"),
            markup.footer(self._saved()),
        )
