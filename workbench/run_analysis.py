"""The analyses that take a run or its name: `compare`, `labels`, `agreement` and `alt_test`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from workbench.analysis.agent_diff import AgentDiff, agent_diff
from workbench.analysis.agreement import (
    Agreement,
    UsableLabels,
    alt_test_findings,
    labels_that_count,
    read_label_table,
)
from workbench.analysis.compare import Comparison
from workbench.analysis.findings import Findings
from workbench.analysis.labels import as_frame, label_rows
from workbench.errors import InputError
from workbench.run import Run, checked_run, run_of
from workbench.store.runs import runs_with_id_or_name
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import RunLike, TableLike


class RunComparison(Comparison):
    """`table` has each evaluator's verdict, `changed` the cases that moved, `left_out` the rest."""

    @cached_property
    def baseline(self) -> Run:
        return run_of(self.sides["baseline"])

    @cached_property
    def candidate(self) -> Run:
        return run_of(self.sides["candidate"])

    @cached_property
    def agent_diff(self) -> AgentDiff | None:
        """How the two agents differ, if both runs keep theirs."""
        return agent_diff(*self.sides.values())

    def __repr__(self) -> str:
        changed = [repr(self.agent_diff)] if self.agent_diff else []
        return "\n".join([super().__repr__(), *changed])


def compare(
    baseline: RunLike,
    candidate: RunLike | None = None,
    *,
    evaluators: str | Sequence[str] | None = None,
    lower_is_better: str | Sequence[str] = (),
    keep_edited: bool = False,
    answered_only: bool = False,
) -> RunComparison:
    """Is the candidate better or worse than the baseline, on the cases that both were given?

    A verdict holds however rows with no score would have fallen, and rests on people's labels where
    both sides have them.

    Args:
        baseline: A run, its name or `run["agent name"]`. Alone, two agents' run gives both sides.
        candidate: The other side.
        evaluators: The names of those to compare; otherwise, all that scored both sides.
        lower_is_better: The names of your own evaluators whose number is a cost.
        keep_edited: Also pair cases whose content changed under the same id.
        answered_only: Leave out the agents' errors, which otherwise count as failures.

    Returns:
        The comparison. Its `table` has each evaluator's verdict, `changed` the cases that moved,
        and `left_out` those that could not be paired.

    Example:
        >>> cases = [{"input": f"Question {n}"} for n in range(20)]
        >>> agents = {"old": lambda messages: "No.", "new": lambda messages: "Yes."}
        >>> run = wb.evaluate(cases, agents, {"agrees": lambda output: "Yes" in output})
        >>> wb.compare(run).table["verdict"].tolist()
        ['better']
    """
    old, new = _two_sides(baseline, candidate)
    return RunComparison(
        old.reader,
        new.reader,
        evaluators=evaluators,
        lower_is_better=lower_is_better,
        keep_edited=keep_edited,
        answered_only=answered_only,
    )


def diff_agents(baseline: RunLike, candidate: RunLike | None = None) -> AgentDiff:
    """What changed between two runs' agents: the model, prompt, tools or settings.

    Args:
        baseline, candidate: As for `compare`.

    Returns:
        Its `changes`, each a `part` with its text in the `baseline` and the `candidate`, and
        `notes` on what could not be seen. It is false if they are the same version.
    """
    found = agent_diff(*(run.reader for run in _two_sides(baseline, candidate)))
    if found is None:
        raise InputError(
            "One of the runs keeps nothing of its agent: its outputs were recorded or read from a "
            "file, or an earlier release made it."
        )
    return found


def _two_sides(baseline: RunLike, candidate: RunLike | None) -> tuple[Run, Run]:
    """Two runs of one agent each. A run of two agents may stand for both."""
    first = checked_run(baseline)
    if candidate is None and len(first.agents) == 2:
        return first[first.agents[0]], first[first.agents[1]]
    second = first if candidate is None else checked_run(candidate)
    for run in first, second:
        if len(run.agents) > 1:
            raise InputError(
                f"A run has {len(run.agents)} agents, and a side is one. Choose, as in "
                f'wb.compare(run["{run.agents[0]}"], run["{run.agents[1]}"]).'
            )
    if candidate is None:
        raise InputError("compare needs two runs, or one run of two agents.")
    return first, second


def labels(run: RunLike | None = None, *, history: bool = False) -> pd.DataFrame:
    """Each rater's latest labels and each judge version's verdicts, on a run's items or on all.

    Args:
        run: A run or its name. Without one, the whole workspace is read.
        history: Also give the labels that were replaced or withdrawn.

    Returns:
        One row a label or verdict. For its case, join it to `run.outputs` on `item`.
        `set_aside` flags a label that was given under another scale,
        or other criteria, than this run has. `edited` flags the verdicts of a version that came
        after labelling began. `variant` tells apart the rubrics of an item that has several.
    """
    reader = None if run is None else checked_run(run).reader
    return as_frame(label_rows(reader, history=history))


def agreement(labels: RunLike | TableLike, level: str | None = None) -> Agreement:
    """How well people agree with each other, and each version of each judge with them.

    Args:
        labels: A run or its name, or a table of `item rater kind label` (and `evaluator`, if there
            are several).
        level: `nominal`, `ordinal` or `interval`. Without it, the labels decide.

    Returns:
        The frames `humans`, `judges` and `disagreements`, with `sentences` that say what they
        mean, and `notes` on the labels that were left out.

    Example:
        >>> given = [
        ...     {"item": n, "rater": rater, "kind": kind, "label": n % 3 > 0}
        ...     for n in range(30)
        ...     for rater, kind in [("asha", "human"), ("concise", "llm")]
        ... ]
        >>> len(wb.agreement(given).disagreements)
        0
    """
    return Agreement(_counted(labels), level)


def alt_test(labels: RunLike | TableLike, epsilon: float, level: str | None = None) -> Findings:
    """May each judge stand in for a person? It needs two or more people's labels on 30 items.

    Args:
        labels: A run or its name, or a table of `item rater kind label`.
        epsilon: How much more often a person may do better, for the judge's lower cost: 0.2
            against experts, 0.1 against crowd workers.
        level: `nominal`, `ordinal` or `interval`. Without it, the labels decide.

    Returns:
        One row a version of a judge. `winning_rate` is the share of people whom it can replace,
        and passes at a half. `advantage` is how often it does at least as well as a person.
    """
    return alt_test_findings(_counted(labels), epsilon, level)


def run_or_frame(source: RunLike | TableLike) -> Run | pd.DataFrame:
    """Labels as a user gives them: a run or its name, or a frame, a file or a list of dicts."""
    if isinstance(source, Run | pd.DataFrame):
        return source
    if isinstance(source, str) and not Path(source).is_file():
        is_known = runs_with_id_or_name(Workspace.find(), source)
        if is_known or not Path(source).suffix:
            return checked_run(source)
    return read_label_table(source)


def _counted(labels: RunLike | TableLike) -> UsableLabels:
    source = run_or_frame(labels)
    return labels_that_count(source.reader if isinstance(source, Run) else source)
