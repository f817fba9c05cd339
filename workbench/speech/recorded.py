"""Transcripts that vendors made elsewhere, as agents that read them from the table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from workbench.agents.base import Agent, AgentFailed
from workbench.errors import InputError
from workbench.evaluators.base import Evaluator
from workbench.records import Case, Output, digest
from workbench.speech.clips import load_clips, with_replies_read
from workbench.speech.languages import refuse_unnamed_mixture
from workbench.speech.replies import transcript_in_cell
from workbench.speech.vendors import (
    BY_VENDOR,
    is_latency,
    reported_latency,
    transcript_column,
    vendors_of,
)
from workbench.speech.versions import degraded_copies
from workbench.tables.case_rows import failure_in
from workbench.tables.cases import Cases, load_cases
from workbench.tables.schema import names_vendor
from workbench.text.json_values import as_text

if TYPE_CHECKING:
    from workbench._typing import CasesLike


class ColumnRecogniser(Agent):
    """Gives the transcripts that a vendor made, from a column of the table.

    A blank is silence, unless its row has an error.
    """

    needs = ()
    may_have_steps = False
    meters_itself = True

    def __init__(self, column: str) -> None:
        self.name = self.column = column
        self._digest = ""

    def settings(self) -> Any:
        """Two sheets may have one name for the columns of different vendors."""
        return self.name, self._digest

    def prepare(self, cases: Sequence[Case]) -> None:
        self._digest = digest(sorted({as_text(self._cell(case)) for case in cases}))
        copies = degraded_copies(cases)
        if copies and all(self._cell(copy) == self._cell(clean) for copy, clean in copies):
            raise InputError(
                f'The transcripts of "{self.column}" are those of the clean clips, which degrade '
                "copied with their other fields. Have it transcribe the copies, or compare it on "
                "the clean clips alone."
            )
        for case in cases:
            try:
                transcript_in_cell(self._cell(case), case.expected)
            except AgentFailed:
                continue
            except InputError as error:
                raise InputError(
                    f'The reply of "{self.column}" for the clip "{case.id}" {error}. Put the '
                    "transcript alone in the cell."
                ) from None
            self._latency(case)

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        text = transcript_in_cell(self._cell(case), case.expected)
        if not text.strip() and (
            failure := failure_in(case.fields, self.column) or failure_in(case.fields)
        ):
            raise AgentFailed(failure)
        return Output(text.strip(), latency_s=self._latency(case))

    def _latency(self, case: Case) -> float | None:
        latency = reported_latency(case, self.column)
        if latency is None and self.column == transcript_column(case.fields):
            return reported_latency(case)
        return latency

    def _cell(self, case: Case) -> Any:
        return self._cells_of(case).get(self.column)

    def _cells_of(self, case: Case) -> Mapping[str, Any]:
        return case.fields


class VendorRecogniser(ColumnRecogniser):
    """The same, from a table that had a row for each vendor and clip."""

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        if self.column not in self._cells_of(case):
            raise AgentFailed(f'The table has no row of "{self.column}" for this clip.')
        return await super().answer(case, repeat)

    def _cells_of(self, case: Case) -> Mapping[str, Any]:
        return case.fields.get(BY_VENDOR) or {}


def recorded_recognisers(cases: Cases) -> dict[str, Agent] | None:
    """The agents whose transcripts these clips hold, or None for the clips' own outputs."""
    if vendors := vendors_of(cases):
        return {vendor: VendorRecogniser(vendor) for vendor in vendors}
    if any(case.output is not None for case in cases):
        return None
    columns = {name for case in cases for name in case.fields}
    if column := transcript_column(columns):
        return {column: ColumnRecogniser(column)}
    raise InputError(
        'No clip has a transcript in an "output" column. Give compare_stt recognisers, or the '
        "names of the columns that hold transcripts (in a shell, -c YOURS=output). There are: "
        f"{', '.join(sorted(columns)) or 'none'}."
    )


def check_clips(cases: Cases, evaluators: Sequence[Evaluator]) -> None:
    """Refuse a clip whose language is unclear, or whose vendors dispute a field that is read."""
    read = {name: each.name for each in evaluators for name in each.reads()}
    for case in cases:
        refuse_unnamed_mixture(case)
        for name in sorted(read.keys() - case.fields.keys()):
            own = {v: case.fields.get(f"{v}_{name}") for v in case.fields.get(BY_VENDOR, ())}
            given = [f'{vendor} has "{cell}"' for vendor, cell in own.items() if cell is not None]
            if given[1:] and not is_latency(name):
                raise InputError(
                    f'{read[name]} reads "{name}", in which the rows of the clip "{case.id}" '
                    f"differ: {', '.join(given):.200}. Give every vendor the same one."
                )


class ReadsTranscripts(Evaluator):
    """With no agent, such an evaluator has a table read as `compare_stt` would read it."""

    def read_recorded(
        self,
        source: CasesLike,
        evaluators: Sequence[Evaluator],
        columns: Mapping[str, str] | None = None,
        sheet: str | None = None,
    ) -> tuple[Cases, dict[str, Agent] | None] | None:
        source = [*source] if isinstance(source, Iterator) else source
        try:
            cases = load_cases(source, columns, sheet=sheet)
        except InputError:  # Its ids may repeat for each vendor, or its audio be elsewhere.
            cases = Cases()
        # Cases with an input are more than clips, and stay as they are unless vendors share them.
        has_input = any(case.messages for case in cases)
        if not has_input or any(names_vendor(name) for case in cases for name in case.fields):
            clips = load_clips(source, columns, sheet=sheet)
            cases = clips if vendors_of(clips) or not has_input else cases
        cases = with_replies_read(cases)
        check_clips(cases, evaluators)
        return cases, recorded_recognisers(cases)
