"""`wb.win_rates`: who won a run of pairs, by its judge and by each person who labelled it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.findings import Findings, findings
from workbench.analysis.labels import for_estimates, labels_on
from workbench.analysis.reader import OK
from workbench.combining.pairwise.judging import credit
from workbench.errors import InputError
from workbench.evaluators.steps import PLACE
from workbench.records import Estimate
from workbench.run import Run, checked_run
from workbench.stats.pairwise import shares
from workbench.text.wording import percent_range

COLUMNS = ["rater", "kind", "n", "wins", "ties", "losses", "win_rate", "low", "high"]


def win_rates(run: Run) -> Findings:
    """One row a rater, for a run of pairs. A tie is half a win. Only blind labels count."""
    run = checked_run(run)
    specs = run.stored.plan.evaluators
    if not (specs and "sides" in (choice := specs[-1])):
        raise InputError("win_rates needs a run from wb.pairwise(run_a, run_b, judge).")
    tables, (a, b) = run.tables, choice["sides"]

    ratings: dict[tuple[str, str], dict[int, Any]] = defaultdict(dict)
    marks = tables.marks
    for mark in marks[
        (marks["evaluator"] == len(specs) - 1) & (marks["status"] == OK)
    ].itertuples():
        ratings[choice["model"], "llm"][mark.row] = mark.value
    history, _, items = labels_on(run)
    for label in for_estimates(run, history):
        if label.evaluator == choice["name"]:
            ratings[label.rater, "human"] |= {item.row: label.label for item in items[label.item]}

    rows, said = [], []
    for (rater, kind), given in ratings.items():
        case = tables.rows["case"].loc[[*given]].to_numpy()
        won = credit(np.array([*given.values()], float), tables.measures[PLACE].loc[[*given]])
        found = shares(np.zeros(len(won), int), case, won, tables.sample_weights[case], 1)
        rate = Estimate(*(float(figure[0]) for figure in found))
        rows.append((rater, kind, len(won), *(int((won == n).sum()) for n in (1, 0.5, 0)), *rate))
        better = f'"{b}"' if rate.low > 0.5 else f'"{a}"' if rate.high < 0.5 else None
        verdict = f"{better} is better" if better else "neither is clearly better"
        said.append(
            f'{rater} finds that {verdict}. The win rate of "{b}" is {percent_range(*rate)}.'
        )
    nothing = "No pair has a verdict yet. Label some with wb.widgets.label(run, rater=...)."
    return findings(pd.DataFrame(rows, columns=COLUMNS), said + _bias(run) if said else [nothing])


def _bias(run: Run) -> list[str]:
    summary = run.summary().set_index("evaluator")
    if "picks_first" not in summary.index or not summary.at["picks_first", "n"]:
        return []
    first = Estimate(*summary.loc["picks_first", ["mean", "low", "high"]])
    place = "first" if first.low > 0.5 else "second" if first.high < 0.5 else None
    bias = f"It favours the {place} place" if place else "It shows no clear position bias"
    return [
        f"The judge is consistent on {summary.at['consistent', 'mean']:.0%} of the pairs that it "
        f"saw. {bias}: its share of first replies is {percent_range(*first)}."
    ]
