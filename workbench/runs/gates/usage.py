"""The gates on latency and cost."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from workbench.evaluators.parts import reaches
from workbench.runs.gates.examples import example_line
from workbench.runs.gates.limits import Limits
from workbench.runs.gates.report import EXAMPLES_SHOWN, Gate
from workbench.runs.run import Run
from workbench.runs.tables import AGENT_ERROR, OK
from workbench.stats.wording import counted, dollars, duration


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
        else:
            weights, total = run.tables.weights_of(usage["cost"]), usage["cost"].sum()
            mean = usage["cost"] @ weights / weights.sum()
            found = f"{dollars(mean)} a case, {dollars(total)} in all"
            yield Gate(name, reaches(most, mean), found)


def _latency(run: Run, name: str, latency: pd.Series, most: float) -> Gate:
    p50, p95 = (run.tables.quantile(latency, part) for part in (0.5, 0.95))
    found = f"{duration(p95)}, and half take at most {duration(p50)}"
    # A timeout has no latency of its own, and must not make the agent look quick.
    crashed, slow = run.tables.rows.query(f"status == {AGENT_ERROR}"), latency[latency > most]
    lost, late, answered = (run.tables.weights_of(each).sum() for each in (crashed, slow, latency))
    crashes = len(crashed)
    if reaches(most, p95) and not (crashes and late + lost > 0.05 * (answered + lost)):
        return Gate(name, True, found)
    found += f"; {counted(crashes, 'more case')} got no answer" * bool(crashes)
    slowest = slow.nlargest(EXAMPLES_SHOWN).items()
    examples = [example_line(run, row, "", duration(seconds)) for row, seconds in slowest]
    return Gate(name, False, found, examples, len(slow) - len(examples))
