"""`wb.alt_test`."""

from __future__ import annotations

from typing import Any

from workbench.analysis.agreement import labels_that_count
from workbench.analysis.findings import Findings, findings
from workbench.stats import alt_test as stats


def alt_test(labels: Any, epsilon: float, level: str | None = None) -> Findings:
    """May each judge stand in for a person? It needs two or more people's labels on 30 items.

    `labels` is a run, or a frame or file of `item rater kind label`. `epsilon` is how much more
    often a person may do better, for the judge's lower cost: 0.2 against experts, 0.1 against
    crowd workers. `winning_rate` is the share of people whom the judge can replace, and passes at
    a half. `advantage` is how often it does at least as well as a person.
    """
    found = labels_that_count(labels)
    table = stats.alt_test(found.labels, epsilon, level)
    said = list(table.pop("sentence"))
    if found.numbers:
        judges = zip(table["evaluator"], table["version"], strict=True)
        table["number"] = [found.numbers.get(judge) for judge in judges]
        said = [f"Version {n}: {each}" for n, each in zip(table["number"], said, strict=True)]
    return findings(
        table, [*(said or ["No judge has a verdict on a labelled item."]), *found.notes]
    )
