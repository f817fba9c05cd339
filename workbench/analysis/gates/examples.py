"""The cases that count against a gate, each as one line."""

from __future__ import annotations

from typing import Any

import pandas as pd

from workbench.run import Run
from workbench.store.runs import among
from workbench.text.wording import one_line


def marks_of(run: Run, evaluator: str) -> pd.DataFrame:
    marks = run.tables.marks
    return marks[marks["evaluator"] == run.evaluators.index(evaluator)]


def reason_lines(run: Run, marks: pd.DataFrame, named: bool = False) -> list[str]:
    """Each of these scores as a line: the case, what the agent said, and the reason."""
    outputs = run.stored.outputs(marks["row"])
    found = run.stored.select("row, evaluator, reason", "scores", *among("row", marks["row"]))
    reasons = {(row, evaluator): reason for row, evaluator, reason in found}
    lines = []
    for row, evaluator in zip(marks["row"], marks["evaluator"], strict=True):
        reason = one_line(reasons[row, evaluator] or "failed", 200)
        if row in outputs and outputs[row].text and not named:
            reason += f' (output: "{one_line(outputs[row].text, 100)}")'
        lines.append(example_line(run, row, f"({run.evaluators[evaluator]})" * named, reason))
    return lines


def example_line(run: Run, row: Any, source: str, reason: Any) -> str:
    plan = run.stored.plan
    agent, case, repeat = plan.place(int(row))
    where = [run.tables.case_ids[case], f"#{repeat + 1}" * (plan.repeats > 1)]
    where += [f"of {run.tables.agents[agent]}" * (len(run.agents) > 1), source]
    return f"{one_line(' '.join(where), 100)}: {one_line(reason, 320)}"
