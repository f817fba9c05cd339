"""The gate on recorded outputs that several vendors or models gave to the same cases."""

from __future__ import annotations

from collections import Counter, defaultdict

from workbench.analysis.gates.report import Gate
from workbench.analysis.reader import RunReader
from workbench.records import digest
from workbench.tables.grouping import group_key
from workbench.tables.schema import names_vendor


def pooling_gates(run: RunReader) -> list[Gate]:
    """A failed gate if an agent's recorded outputs are really those of several, or else none."""
    if run.plan.agents[run.agents[0]] != digest(None):
        return []
    columns = [*filter(names_vendor, run.fields.columns)]
    cases = [*run.stored.cases().values()] if columns else []
    has_content = any(case.messages or case.expected is not None for case in cases)
    for column in columns if has_content else ():
        by_case = defaultdict[str, Counter[str]](Counter)
        for case in cases:
            by_case[digest(case.messages, case.expected)][group_key(case.fields.get(column))] += 1
        # A log may repeat a question under two models by chance. A comparison does so evenly.
        shared = [n for n in by_case.values() if len(n) > 1 and len({*n.values()}) == 1]
        if 2 * sum(n.total() for n in shared) > len(cases):
            found = (
                f'the same cases are recorded for each "{column}", so a good one would hide a bad '
                "one. Evaluate each by itself, with cases.where, or give transcripts to "
                "wb.speech.compare_stt. To pool them, rename the column."
            )
            finding = f'The run pools the outputs of each "{column}"'
            return [Gate("The outputs are one agent's", False, found, finding=finding)]
    return []
