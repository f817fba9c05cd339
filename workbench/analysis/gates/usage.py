"""The gates on latency and cost."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from workbench.analysis.gates.examples import example_line
from workbench.analysis.gates.limits import Limits
from workbench.analysis.gates.report import EXAMPLES_SHOWN, Gate
from workbench.analysis.reader import OK
from workbench.evaluators.parts import reaches
from workbench.run import Run
from workbench.text.wording import counted, dollars, duration

_FOR_EVER_S = 1e15
"""Infinity itself would make an interpolated percentile NaN."""


def usage_gates(run: Run, limits: Limits) -> Iterator[Gate]:
    if limits.max_latency is None and limits.max_cost_per_case is None:
        return
    usage = run.tables.usage[run.tables.rows["status"] == OK]

    def unknown(column: str) -> str | None:
        missing = usage[column].isna().sum()
        if missing or usage.empty:
            return f"not known for {missing:,} of {counted(len(usage), 'answer')}"
        return None

    if (most := limits.max_latency) is not None:
        name = f"95% of answers take at most {most:g} s"
        if gap := unknown("latency_s"):
            yield Gate(name, False, f"the latency is {gap}")
        else:
            yield _latency(run, name, usage["latency_s"], most)
    if (most := limits.max_cost_per_case) is not None:
        name = f"The agent costs at most ${most:g} a case"
        if gap := unknown("cost"):
            hint = "Give a price, as in wb.model(..., price=(0.15, 0.60))."
            yield Gate(name, False, f"the cost is {gap}. {hint}")
        elif lost := (run.tables.rows["status"] != OK).sum():
            found = f"the cost is not known for {counted(lost, 'case')} that got no answer"
            yield Gate(name, False, found)
        else:
            weights, total = run.tables.weights_of(usage["cost"]), usage["cost"].sum()
            mean = usage["cost"] @ weights / weights.sum()
            found = f"{dollars(mean)} a case, {dollars(total)} in all"
            yield Gate(name, reaches(most, mean), found)


def _latency(run: Run, name: str, latency: pd.Series, most: float) -> Gate:
    p50, p95 = (run.tables.quantile(latency, part) for part in (0.5, 0.95))
    found = f"{duration(p95)}, and half take at most {duration(p50)}"
    # A timeout has no latency of its own, and must not make the agent look quick.
    every = latency.reindex(run.tables.rows.index, fill_value=_FOR_EVER_S)
    if lost := len(every) - len(latency):
        found += f"; {counted(lost, 'more case')} got no answer, counted as too slow"
    if reaches(most, run.tables.quantile(every, 0.95)):
        return Gate(name, True, found)
    slow = latency[latency > most]
    slowest = slow.nlargest(EXAMPLES_SHOWN).items()
    examples = [example_line(run, row, "", duration(seconds)) for row, seconds in slowest]
    return Gate(name, False, found, examples, len(slow) - len(examples))
